//! A tidegate whose sessions are pinned to one engine, on the rig's catalog, and a way to read command tags.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Client, Rig, Server, Site};

pub struct Writer {
    pub server: Server,
    pub namespace: String,
    /// Pinned to the embedded engine.
    pub reader: Client,
    pub site: Site,
}

impl Writer {
    pub async fn start() -> Self {
        Self::through(&Rig::get().trino, &Rig::get().spark).await
    }

    /// Other engines' commits may go unseen for an hour, and results are cached: its own writes must show regardless.
    pub async fn through(trino: &str, spark: &str) -> Self {
        let rig = Rig::get();
        let site = Site::new(&format!(
            "[policy]\nmode = 'off'\n[cache]\nresults = '16MiB'\n[engines.datafusion]\ntype = 'datafusion'
            [engines.trino]\ntype = 'trino'\nurl = '{trino}'\ncatalogs.shared = 'lake'
            [engines.spark]\ntype = 'spark'\nurl = '{spark}'\ncatalogs.shared = 'lake'\n{}",
            rig.catalog_toml("shared").replace("\"0s\"", "\"1h\""),
        ));
        let (server, namespace) = (site.serve().await, format!("test_{:016x}", rand::random::<u64>()));
        let reader = server.connect_with("dbname=shared").await;
        reader.run(&format!("CREATE SCHEMA {namespace}; SET search_path = {namespace}")).await;
        reader.run("SET tidegate.engine = 'datafusion'").await;
        Self { server, namespace, reader, site }
    }

    fn pin(&self, engine: &str) -> String {
        format!("SET search_path = {}; SET tidegate.engine = '{engine}'", self.namespace)
    }

    pub async fn client(&self, engine: &str) -> Client {
        let client = self.server.connect_with("dbname=shared").await;
        client.run(&self.pin(engine)).await;
        client
    }

    pub async fn tags(&self, engine: &str) -> Tags {
        let mut tags = Tags::connect(self.server.postgres, "tester", "shared").await;
        assert_eq!(tags.run(&self.pin(engine)).await, Ok("SET".into()));
        tags
    }
}

/// Drivers keep only the number in a command tag, and make one up where there is none.
pub struct Tags(TcpStream);

impl Tags {
    pub async fn connect(address: SocketAddr, user: &str, database: &str) -> Self {
        let mut session = Self(TcpStream::connect(address).await.unwrap());
        session.send(b"", &format!("\0\x03\0\0user\0{user}\0database\0{database}\0\0")).await;
        session.outcome().await.unwrap();
        session
    }

    /// The last tag, or the SQLSTATE and the message.
    pub async fn run(&mut self, sql: &str) -> Result<String, (String, String)> {
        self.send(b"Q", &format!("{sql}\0")).await;
        self.outcome().await
    }

    async fn send(&mut self, kind: &[u8], body: &str) {
        self.0.write_all(&[kind, &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()).await.unwrap();
    }

    async fn outcome(&mut self) -> Result<String, (String, String)> {
        let mut outcome = Ok(String::new());
        loop {
            let kind = self.0.read_u8().await.unwrap();
            let mut body = vec![0; self.0.read_u32().await.unwrap() as usize - 4];
            self.0.read_exact(&mut body).await.unwrap();
            let text = String::from_utf8_lossy(&body);
            let field = |code| text.split('\0').find_map(|field| field.strip_prefix(code)).unwrap().to_owned();
            match kind {
                b'C' => outcome = Ok(text.trim_end_matches('\0').to_owned()),
                b'E' => outcome = Err((field('C'), field('M'))),
                b'Z' => return outcome,
                _ => {}
            }
        }
    }
}
