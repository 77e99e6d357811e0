//! Catalogs and stores across a network.

mod faults;
mod logins;
mod minio;
mod proxy;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use chrono::{DateTime, TimeDelta, Utc};
use tidegate_lake::Lake;
use tidegate_model::{Clock, Host, TableName};

use crate::harness::{Server, Site};

/// A served catalog whose table `s.t` has one row.
struct Origin {
    url: String,
    server: Server,
    _site: Site,
}

impl Origin {
    async fn start() -> Self {
        let site = Site::new("[policy]\nmode = 'off'");
        let server = site.serve().await;
        server.connect().await.run("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 0 AS n").await;
        Self { url: format!("http://{}/iceberg", server.http), server, _site: site }
    }
}

fn far_table() -> TableName {
    TableName::new("far", "s", "t")
}

#[derive(Debug, Default)]
struct SkippingClock {
    minutes_ahead: AtomicI64,
}

impl SkippingClock {
    fn skip(&self, minutes: i64) {
        self.minutes_ahead.fetch_add(minutes, SeqCst);
    }

    fn lake(self: &Arc<Self>, site: &Site) -> Lake {
        Lake::open(&site.config(), Host { clock: self.clone(), ..Host::system() }).unwrap()
    }
}

impl Clock for SkippingClock {
    fn now(&self) -> DateTime<Utc> {
        Host::system().clock.now() + TimeDelta::minutes(self.minutes_ahead.load(SeqCst))
    }
}

/// What a `tidegate check` that must fail says about one subject.
async fn failed_check(site: &Site, subject: &str) -> String {
    let mut command = tokio::process::Command::from(site.command(&["check", "--json"]));
    let output = command.env("AWS_EC2_METADATA_DISABLED", "true").output().await.unwrap();
    let report: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let verdict = report.iter().find(|verdict| verdict["subject"] == subject).unwrap();
    assert!(output.status.code() == Some(1) && verdict["ok"] == false, "{report:?}");
    verdict["detail"].as_str().unwrap().to_owned()
}

/// Nothing listens on this port of loopback while the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
