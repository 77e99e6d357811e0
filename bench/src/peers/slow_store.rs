//! The same work on MinIO, with the delay of a cloud's store added to each request, and with the requests counted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidegate_model::{Context, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::score::Side;
use super::{Contest, lookup};
use crate::measure::{self, Timings, require};
use crate::server::Server;
use crate::snapshots::roll_back;

const DELAYS: [(&str, Duration); 2] = [("20 ms added", Duration::from_millis(20)), ("none added", Duration::ZERO)];
const METHODS: [&str; 5] = ["GET", "HEAD", "PUT", "POST", "DELETE"];
const LOOKUPS: usize = 100;
const DIGEST: &str =
    "SELECT count(*), sum(l_orderkey * l_linenumber), sum(l_extendedprice), sum(length(l_comment)) FROM";

type Counts = Arc<Mutex<BTreeMap<&'static str, usize>>>;

struct Proxy {
    /// The config's catalog, with its storage behind this proxy.
    toml: String,
    counts: Counts,
    _accepting: JoinSet<()>,
}

impl Proxy {
    async fn start(contest: &Contest<'_>, delay: Duration) -> Result<Self> {
        let (shared, counts, mut accepting) = (&contest.venue.shared, Counts::default(), JoinSet::new());
        let listener = TcpListener::bind("127.0.0.1:0").await.context(ErrorKind::Io, "no port is free")?;
        let address = listener.local_addr().context(ErrorKind::Io, "no port is free")?.to_string();
        let (store, own_counts) = (shared.rig.s3("endpoint").trim_start_matches("http://").to_owned(), counts.clone());
        let toml = shared.toml().replace(&store, &address);
        accepting.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, store.clone(), delay, own_counts.clone()));
            }
        });
        Ok(Self { toml, counts, _accepting: accepting })
    }

    /// Since the last call.
    async fn requests(&self) -> Result<String> {
        let counts = std::mem::take(&mut *self.counts.lock().await);
        require(!counts.is_empty(), "no request came through the proxy")?;
        Ok(Vec::from_iter(counts.iter().map(|(method, count)| format!("{count} {method}"))).join(", "))
    }
}

/// A client sends no request before it has the last one's answer, so each begins a read.
async fn relay(mut client: TcpStream, store: String, delay: Duration, counts: Counts) -> std::io::Result<()> {
    let mut store = TcpStream::connect(store).await?;
    client.set_nodelay(true).and(store.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut answers, mut to_store)) = (client.split(), store.split());
    let forward = async {
        let mut buffer = vec![0; 1 << 18];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            let begins = |method: &&str| {
                buffer[..length].strip_prefix(method.as_bytes()).is_some_and(|rest| rest.starts_with(b" /"))
            };
            if let Some(method) = METHODS.into_iter().find(begins) {
                *counts.lock().await.entry(method).or_default() += 1;
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
            }
            to_store.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = forward => ended,
        ended = tokio::io::copy(&mut answers, &mut to_client) => ended.map(drop),
    }
}

impl Contest<'_> {
    pub async fn slow_store(&mut self) -> Result<()> {
        let (scale, namespace) = (self.options.scale, &self.venue.shared.namespace);
        let proxies = [Proxy::start(self, DELAYS[0].1).await?, Proxy::start(self, DELAYS[1].1).await?];
        let small = self.lineitem("small", (scale, self.small_files()), false).await?;
        let large = self.lineitem("large", (scale, self.large_files()), false).await?;
        let digest = async |table: &str| {
            let server = Server::start(&self.venue.shared, "").await?;
            server.connect().await?.ask(&format!("{DIGEST} {table}")).await.map(|answer| answer.rows)
        };
        let expected = digest("large").await?;
        let works = [
            ("bin-packing large files", &large, false),
            ("bin-packing small files", &small, false),
            ("sorting", &small, true),
        ];
        for (title, table, sorts) in works {
            let mut sides = DELAYS.map(|(name, _)| Side::new(name, None));
            for _ in 0..self.options.large_rounds.get() {
                for (side, proxy) in sides.iter_mut().zip(&proxies) {
                    roll_back(&self.venue.lake, table).await?;
                    side.seconds.push(measure::child(&mut self.compaction(table, &proxy.toml, sorts)?)?.seconds);
                    side.remark = proxy.requests().await?;
                    require(digest(&table.name.table).await? == expected, "the rows have changed")?;
                }
            }
            self.score.report(&format!("{title} on MinIO"), &sides);
        }

        let (mut first, mut later) = (Vec::new(), Vec::new());
        for ((name, _), proxy) in DELAYS.iter().zip(&proxies) {
            let server = Server::over(&proxy.toml, namespace).await?;
            let session = server.connect().await?;
            for (sides, numbers) in [(&mut first, 0..1), (&mut later, 1..1 + LOOKUPS)] {
                let mut seconds = Vec::new();
                for number in numbers {
                    seconds.push(session.ask(&lookup("small", scale, number)).await?.seconds);
                }
                let (seconds, remark) = (vec![Timings::of(seconds).median], proxy.requests().await?);
                sides.push(Side { seconds, remark, ..Side::new(name, None) });
            }
        }
        self.score.report("a server's first lookup on MinIO", &first);
        self.score.report(&format!("each of its next {LOOKUPS}"), &later);
        Ok(())
    }
}
