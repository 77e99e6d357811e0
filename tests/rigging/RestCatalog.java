import java.io.Reader;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/**
 * Serves Apache Iceberg's own REST servlet over its JDBC catalog. Iceberg's launcher for that servlet listens on every
 * interface, which is the only reason for this one. Arguments: host, port, and a file of catalog properties.
 */
public class RestCatalog {
    public static void main(String[] arguments) throws Exception {
        Properties file = new Properties();
        try (Reader reader = Files.newBufferedReader(Path.of(arguments[2]))) {
            file.load(reader);
        }
        Map<String, String> settings = new HashMap<>();
        file.stringPropertyNames().forEach(key -> settings.put(key, file.getProperty(key)));
        JdbcCatalog catalog = new JdbcCatalog();
        catalog.initialize("rig", settings);

        ServletContextHandler handler = new ServletContextHandler();
        handler.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(catalog)), "/*");
        Server server = new Server(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])));
        server.setHandler(handler);

        // By default Jetty refuses %1F, which joins the levels of a namespace, and %2F in a name.
        handler.getServletHandler().setDecodeAmbiguousURIs(true);
        HttpConnectionFactory http = server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class);
        http.getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);

        server.start();
        server.join();
    }
}
