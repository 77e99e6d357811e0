//! The least that a statement can cost: `SELECT 1` and a cached result, under pgbench.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use tidegate_model::{Context, ErrorKind, Result};

use super::Contest;
use super::score::Side;
use crate::measure::require;
use crate::server::Session;

const SECONDS: &str = "2";
const DASHBOARD: &str = "SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, count(*) AS lines FROM lineitem \
    WHERE l_shipdate BETWEEN DATE '1995-01-01' AND DATE '1995-12-31' GROUP BY 1, 2 ORDER BY 1, 2";

impl Contest<'_> {
    pub async fn pgbench(&mut self) -> Result<()> {
        self.lineitem("lineitem", (self.options.scale, 4), true).await?;
        let (plain, caching) = (self.server("").await?, self.server("cache.results = '256MiB'").await?);
        let (postgres, (_bouncer, bounced)) = (self.venue.shared.rig.postgres.clone(), self.start_bouncer().await?);
        let (ours, cached) = (plain.settings()?, caching.settings()?);
        for (sql, sides) in [("SELECT 1", &[&postgres, &bounced][..]), (DASHBOARD, &[&cached, &cached])] {
            let expected = Session::open(&ours).await?.ask(sql).await?.rows;
            for side in sides {
                require(Session::open(side).await?.ask(sql).await?.rows == expected, "the answers differ")?;
            }
        }
        for clients in [1, 8] {
            let mut sides = [
                (Side::new("tidegate", None), &ours, "SELECT 1"),
                (Side::new("PgBouncer", Some(1.0)), &bounced, "SELECT 1"),
                (Side::new("PostgreSQL", None), &postgres, "SELECT 1"),
                (Side::new("tidegate", None), &cached, DASHBOARD),
                (Side::new("its SELECT 1", Some(0.5)), &cached, "SELECT 1"),
            ];
            for _ in 0..self.options.rounds.get() {
                for (side, settings, sql) in &mut sides {
                    side.seconds.push(1.0 / self.rate(settings, sql, clients)?);
                    side.remark = format!("{:.0} a second", 1.0 / side.median());
                }
            }
            let sides = sides.map(|(side, ..)| side);
            self.score.report(&format!("SELECT 1, clients: {clients}"), &sides[..3]);
            self.score.report(&format!("a cached dashboard, clients: {clients}"), &sides[3..]);
        }
        Ok(())
    }

    /// Statements a second.
    fn rate(&self, settings: &str, sql: &str, clients: u32) -> Result<f64> {
        let mut command = Command::new("pgbench");
        command.args(["--no-vacuum", "--time", SECONDS, "--client", &clients.to_string(), "--file"]);
        command.arg(self.venue.site.write("script.sql", sql)?).arg(settings).stderr(Stdio::inherit());
        let output = command.output().context(ErrorKind::Io, "cannot run pgbench")?;
        let text = String::from_utf8_lossy(&output.stdout);
        let rate = text.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        rate.filter(|_| output.status.success()).ok_or(&text).context(ErrorKind::Internal, "pgbench failed")
    }

    /// In front of the rig's PostgreSQL. Gives the way to it too.
    async fn start_bouncer(&self) -> Result<(tokio::process::Child, String)> {
        let postgres: tokio_postgres::Config =
            self.venue.shared.rig.postgres.parse().context(ErrorKind::Config, "the rig's PostgreSQL")?;
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let address = free.context(ErrorKind::Io, "no port is free")?;
        let (port, upstream) = (address.port(), postgres.get_ports().first().copied().unwrap_or_default());
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={upstream} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
        );
        let mut command = tokio::process::Command::new("pgbouncer");
        if std::fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0) {
            command.args(["--user", "nobody"]);
        }
        command.arg("--quiet").arg(self.venue.site.write("pgbouncer.ini", &config)?).kill_on_drop(true);
        let mut bouncer = command.spawn().context(ErrorKind::Io, "cannot run pgbouncer")?;
        while TcpStream::connect(address).is_err() {
            require(matches!(bouncer.try_wait(), Ok(None)), "pgbouncer has ended")?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok((bouncer, format!("host=127.0.0.1 port={port} user=postgres dbname=postgres")))
    }
}
