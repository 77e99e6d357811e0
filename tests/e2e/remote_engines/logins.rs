//! TLS and credentials, which a terminator in front of the real engine checks, and what `tidegate check` advises.

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::deployment::{Deployment, Remote};
use super::proxy::Proxy;
use super::relay::{Relay, certified_server};
use crate::harness::Site;

const SECRET: &str = "s3cret";

/// What `tidegate check` says of the engine `remote`.
async fn verdict(toml: String) -> String {
    let site = Site::new(&toml);
    let mut command = tokio::process::Command::from(site.command(&["check", "--json"]));
    let output = command.env("RUST_LOG", "debug").output().await.unwrap();
    let (report, log) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(!report.contains(SECRET) && !log.contains(SECRET), "{report}{log}");
    let Ok(verdicts) = serde_json::from_str::<Vec<serde_json::Value>>(&report) else { return log };
    let verdict = verdicts.iter().find(|verdict| verdict["subject"] == "engine remote").unwrap();
    format!("{} {}", verdict["ok"], verdict["detail"].as_str().unwrap())
}

async fn assert_advises(toml: String, words: &str) {
    let verdict = verdict(toml).await;
    assert!(!verdict.starts_with("true") && verdict.contains(words), "expected {words}: {verdict}");
}

/// `login` is the engine's keys, and `authorization` the header that they must give.
async fn logs_in_over_tls(remote: Remote, login: &str, authorization: &'static str) {
    let proxy = Proxy::start(remote);
    proxy.handle(move |call| async move {
        // As in Trino, this one page is public.
        let is_allowed = call.header("authorization") == authorization || call.path == "/v1/info";
        if is_allowed { call.forward().await } else { StatusCode::UNAUTHORIZED.into_response() }
    });
    let (authority, tls) = certified_server(if remote == Remote::Trino { "http/1.1" } else { "h2" });
    let port = Relay::start(proxy.relay.port, Some(tls)).port;
    let url = match remote {
        Remote::Trino => format!("https://127.0.0.1:{port}"),
        Remote::Spark => format!("sc://127.0.0.1:{port}/;use_ssl=true"),
    };
    let folder = tempfile::tempdir().unwrap();
    let trusting = |name: &str, pem: &str| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        format!("ca_file = '{}'\n", folder.path().join(name).display())
    };
    let (ours, strangers) = (trusting("ours.pem", &authority), trusting("other.pem", &certified_server("h2").0));

    assert_advises(remote.toml(&url, &format!("{strangers}{login}")), "ca_file must name the authority").await;
    assert_eq!(proxy.count(|_| true), 0, "the credentials went to a server that is not trusted");
    assert_advises(remote.toml(&url, &ours), "give the engine a token").await;
    let wrong = login.replace(SECRET, "s3cret-wrong");
    assert_advises(remote.toml(&url, &format!("{ours}{wrong}")), "its password or token").await;

    let toml = remote.toml(&url, &format!("{ours}{login}"));
    assert!(verdict(toml.clone()).await.starts_with(&format!("true {remote:?} 4")));
    let deployment = Deployment::start(&toml).await;
    assert_eq!(deployment.native().await.rows("SELECT 1").await, ["1"]);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_takes_a_password_over_tls() {
    logs_in_over_tls(Remote::Trino, "user = 'ann'\npassword = 's3cret'", "Basic YW5uOnMzY3JldA==").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_takes_a_token_over_tls() {
    logs_in_over_tls(Remote::Trino, "user = 'ann'\ntoken = 's3cret'", "Bearer s3cret").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_takes_a_token_over_tls() {
    logs_in_over_tls(Remote::Spark, "token = 's3cret'", "Bearer s3cret").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn credentials_follow_no_redirect_and_no_next_uri_elsewhere() {
    let (proxy, elsewhere) = (Proxy::start(Remote::Trino), Proxy::start(Remote::Trino));
    let toml = Remote::Trino.toml(&proxy.url(), "user = 'ann'\ntoken = 's3cret'");
    let target = elsewhere.url();
    proxy.handle(move |call| {
        let location = format!("{target}{}", call.path);
        async { (StatusCode::TEMPORARY_REDIRECT, [("location", location)]).into_response() }
    });
    assert_advises(toml.clone(), &format!("set the engine's url to {}", elsewhere.url())).await;

    let target = elsewhere.url();
    proxy.handle(move |call| {
        let target = target.clone();
        async move {
            let page = axum::body::to_bytes(call.forward().await.into_body(), usize::MAX).await.unwrap();
            String::from_utf8_lossy(&page).replace(Remote::Trino.url(), &target).into_response()
        }
    });
    assert!(verdict(toml).await.starts_with("true"));
    assert_eq!(elsewhere.count(|_| true), 0);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn check_names_the_catalogs_that_an_engine_has() {
    for remote in [Remote::Trino, Remote::Spark] {
        let toml = remote.toml(remote.url(), "catalogs.lake = 'iceberg'");
        let advice = "no catalog named \"iceberg\"\nhint: set the engine's catalogs.lake to one of its catalogs: ";
        assert_advises(toml, advice).await;
    }
}

#[tokio::test]
async fn check_says_how_to_reach_an_engine() {
    let engine =
        |kind: &str, url: &str, keys: &str| format!("[engines.remote]\ntype = '{kind}'\nurl = '{url}'\n{keys}");
    // Bound but not listening, so the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (closed, mute) = (closed.local_addr().unwrap(), mute.local_addr().unwrap());
    for (kind, scheme) in [("trino", "http"), ("spark", "sc")] {
        assert_advises(engine(kind, &format!("{scheme}://{closed}"), ""), "check that it is running").await;
        let impatient = engine(kind, &format!("{scheme}://{mute}"), "response_timeout = '200ms'");
        assert_advises(impatient, "did not answer within 200ms").await;
    }
    let secure = format!("https://{closed}");
    assert_advises(engine("trino", &secure, "ca_file = 'absent.pem'"), "cannot read the ca_file").await;
    assert_advises(engine("trino", &secure, "ca_file = 'tidegate.toml'"), "holds no certificate").await;
}

#[test]
fn a_remote_engines_keys_are_validated() {
    let parse = |kind: &str, url: &str, keys: &str| {
        let toml = format!("[engines.e]\ntype = '{kind}'\nurl = '{url}'\n{keys}");
        tidegate_config::Config::parse(&toml, "t.toml".as_ref())
    };
    for (kind, url, keys, problem) in [
        ("trino", "sc://host", "", "url: expected a URL that starts with http"),
        ("trino", "https://ann:s3cret@host", "", "url: this URL cannot hold a user"),
        ("spark", "http://host", "", "url: expected sc://HOST:PORT"),
        ("spark", "sc://", "", "url: expected sc://HOST:PORT"),
        ("spark", "sc://host/;token=s3cret", "", "url: expected sc://HOST:PORT"),
        ("spark", "sc://host", "token = 's3cret'", "token: would cross the network unencrypted"),
        ("spark", "sc://host/;use_ssl=true", "password = 's3cret'", "password: does not apply"),
        ("trino", "http://host", "user = 'a'\npassword = 's3cret'", "password: would cross the network"),
        ("trino", "https://host", "password = 's3cret'", "password: a password needs a user"),
        ("trino", "https://host", "user = 'a'\npassword = 's3cret'\ntoken = 't'", "token: give only one"),
        ("trino", "https://host", "token = \"s3cret\\n\"", "token: must be ASCII"),
        ("trino", "http://host", "ca_file = 'ca.pem'", "ca_file: has no use without TLS"),
        ("trino", "http://host", "connect_timeout = '0s'", "connect_timeout: must be longer"),
        ("trino", "http://host", "max_running = 0", "max_running: must be at least 1"),
        ("trino", "http://host", "price_per_hour = nan", "price_per_hour: must be"),
        ("trino", "http://host", "price_per_tib = -1.0", "price_per_tib: must be"),
        ("trino", "http://host", "memory_limit = '1GiB'", "memory_limit: does not apply"),
    ] {
        let message = parse(kind, url, keys).unwrap_err().message;
        assert!(message.contains(problem) && !message.contains(SECRET), "{url} {keys}: {message}");
    }
    for (url, address) in [("sc://host", "http://host:15002/"), ("sc://[::1]:443/;use_ssl=true", "https://[::1]/")] {
        assert_eq!(parse("spark", url, "").unwrap().engines["e"].address().unwrap().as_str(), address);
    }
    assert!(!format!("{:?}", parse("spark", "sc://localhost", "token = 's3cret'").unwrap()).contains(SECRET));
}
