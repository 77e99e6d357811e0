//! Writes that meet a lost connection, or another writer.

use serde_json::Value as Json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};

use super::writer::Writer;
use crate::harness::Rig;

/// An UPDATE on its way to an engine. Sending lets it through, and dropping cuts its connection.
type Held = (String, oneshot::Sender<()>);

/// A URL that leads to `upstream`.
async fn hold_updates(upstream: &str) -> (String, mpsc::UnboundedReceiver<Held>) {
    let (scheme, address) = upstream.split_once("://").unwrap();
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), address.to_owned());
    let (url, (sender, receiver)) =
        (format!("{scheme}://{}", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(&address).await.unwrap(), sender.clone()));
        }
    });
    (url, receiver)
}

async fn relay(mut client: TcpStream, mut engine: TcpStream, held: mpsc::UnboundedSender<Held>) {
    let ((mut requests, mut to_client), (mut answers, mut to_engine)) = (client.split(), engine.split());
    let forward = async {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = requests.read(&mut buffer).await {
            let text = String::from_utf8_lossy(&buffer[..length]);
            if let Some(start) = text.find("UPDATE ") {
                let (release, released) = oneshot::channel();
                held.send((text[start..].to_owned(), release)).ok()?;
                released.await.ok()?;
            }
            to_engine.write_all(&buffer[..length]).await.ok()?;
        }
        Some(())
    };
    tokio::select! {
        _ = forward => {}
        _ = tokio::io::copy(&mut answers, &mut to_client) => {}
    }
}

async fn run_on_trino(sql: String) {
    let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
    let mut request = http.post(format!("{}/v1/statement", Rig::get().trino)).body(sql);
    loop {
        let page: Json = request.header("X-Trino-User", "tester").send().await.unwrap().json().await.unwrap();
        assert!(page["error"].is_null(), "{}", page["error"]["message"]);
        let Some(next) = page["nextUri"].as_str() else { return };
        request = http.get(next);
    }
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_write_whose_answer_is_lost_is_not_repeated_and_is_seen_when_it_lands() {
    let (trino, mut held) = hold_updates(&Rig::get().trino).await;
    let writer = Writer::through(&trino, &Rig::get().spark).await;
    writer.reader.run("CREATE TABLE t AS SELECT 1 AS n").await;
    let client = writer.client("trino").await;
    let lose = async { held.recv().await.unwrap().0 };
    let ((code, message), sent) = tokio::join!(client.error("UPDATE t SET n = n + 1"), lose);
    assert_eq!(code, "40003", "{message}");
    assert!(held.is_empty());

    assert_eq!(writer.reader.rows("SELECT n FROM t").await, ["1"]);
    run_on_trino(sent).await;
    assert_eq!(writer.reader.rows("SELECT n FROM t").await, ["2"]);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn sparks_count_is_true_or_absent_when_another_writer_commits_first() {
    let (spark, mut held) = hold_updates(&Rig::get().spark).await;
    let writer = Writer::through(&Rig::get().trino, &spark).await;
    writer.reader.run("CREATE TABLE t AS SELECT 1 AS id, 0 AS n").await;
    let mut session = writer.tags("spark").await;
    for (inserted, tag) in [(2, "UPDATE 1"), (1, "UPDATE")] {
        let overtake = async {
            let (_, release) = held.recv().await.unwrap();
            writer.reader.run(&format!("INSERT INTO t VALUES ({inserted}, 0)")).await;
            release.send(()).unwrap();
        };
        let (outcome, ()) = tokio::join!(session.run("UPDATE t SET n = n + 1 WHERE id = 1"), overtake);
        assert_eq!(outcome, Ok(tag.into()));
    }
    assert_eq!(writer.reader.rows("SELECT * FROM t ORDER BY id, n").await, ["1|1", "1|2", "2|0"]);
}
