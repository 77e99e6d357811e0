//! `tidegate serve`: its roles, its ports and its probes.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use crate::commands::assert_fails;
use crate::harness::{Server, Site};

fn http_status(address: SocketAddr, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response.split(' ').nth(1).unwrap().to_owned()
}

#[tokio::test]
async fn the_server_is_ready_only_while_a_catalog_answers() {
    let site = Site::new("");
    let catalog = site.path().join("catalog.db");
    std::fs::create_dir(&catalog).unwrap();
    let server = site.serve().await;
    assert_eq!(http_status(server.http, "/healthz"), "200");
    assert_eq!(http_status(server.http, "/readyz"), "503");
    std::fs::remove_dir(&catalog).unwrap();
    assert_eq!(http_status(server.http, "/readyz"), "200");
}

#[test]
fn a_taken_port_is_named_by_its_listener() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let site = Site::new("");
    let config = std::fs::read_to_string(site.config_path()).unwrap();
    let config = config.replace("flight = \"127.0.0.1:0\"", &format!("flight = \"{address}\""));
    std::fs::write(site.config_path(), config).unwrap();
    assert_fails(&site.run(&["serve"]), 1, &format!("the flight listener cannot bind to {address}"));
}

#[tokio::test]
async fn a_worker_process_compacts_what_a_router_process_wrote() {
    let site = Site::new("[policy]\nmode = 'auto'\n[maintenance]\ninterval = '50ms'");
    let router = Server::start(site.command(&["serve", "--role", "router"])).await;
    let client = router.connect().await;
    client.run("CREATE SCHEMA s; CREATE TABLE s.t (id int)").await;
    for id in 1..=8 {
        client.run(&format!("INSERT INTO s.t VALUES ({id})")).await;
    }
    assert_eq!(site.json(&["inspect", "s.t"])["profile"]["data_files"], 8);

    let mut worker = tokio::process::Command::from(site.command(&["serve", "--role", "worker"]));
    let _worker = worker.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let compacted = async {
        while client.rows("SELECT 1 FROM tidegate.events").await.is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), compacted).await.expect("the worker did nothing");
    assert_eq!(site.json(&["inspect", "s.t"])["profile"]["data_files"], 1);
    assert_eq!(client.rows("SELECT sum(id) FROM s.t").await, ["36"]);
}
