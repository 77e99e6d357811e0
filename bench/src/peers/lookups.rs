//! Lookups in a maintained table: beside other engines, and beside a compaction.

use std::process::Stdio;
use std::time::{Duration, Instant};

use tidegate_model::{Context, ErrorKind, Result};

use super::score::Side;
use super::{Contest, Peer, lookup};
use crate::measure::{Timings, require};
use crate::snapshots::roll_back;
use crate::trino::{OwnClient, agree};

/// In a round, whose figure is their median.
const LOOKUPS: usize = 100;
const TRINO_WARM_UP: usize = 150;
const IDLE_LOOKUPS: usize = 1500;
const PAUSE: Duration = Duration::from_millis(1);

fn percentile_99(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds.get(seconds.len() * 99 / 100).copied().unwrap_or(f64::NAN)
}

impl Contest<'_> {
    pub async fn lookups(&mut self) -> Result<()> {
        let (table, server, scale) = (self.maintained().await?, self.server("").await?, self.options.scale);
        let (session, mut duckdb) = (server.connect().await?, self.duckdb_over(&[table])?);
        let mut queries = (0..).map(|number| lookup("lineitem", scale, number));
        let mut trino = self.has(Peer::Trino).then(|| OwnClient::start(&self.venue.shared)).transpose()?;
        for sql in queries.by_ref().take(TRINO_WARM_UP) {
            session.ask(&sql).await?;
            duckdb.ask(&sql)?;
            if let Some(trino) = &mut trino {
                trino.ask(&sql).await?;
            }
        }
        let mut sides = [Side::new("tidegate", None), Side::new("DuckDB", Some(5.0)), Side::new("Trino", Some(30.0))];
        for _ in 0..self.options.rounds.get() {
            let (queries, mut answers) = (Vec::from_iter(queries.by_ref().take(LOOKUPS)), [const { Vec::new() }; 3]);
            for sql in &queries {
                answers[0].push(session.ask(sql).await?);
            }
            answers[1] = queries.iter().map(|sql| duckdb.ask(sql)).collect::<Result<_>>()?;
            for sql in &queries {
                let Some(trino) = &mut trino else { break };
                answers[2].push(trino.ask(sql).await?);
            }
            for (side, own) in sides.iter_mut().zip(&answers).filter(|(_, own)| !own.is_empty()) {
                let is_same = own.iter().zip(&answers[0]).all(|(own, ours)| agree(ours.rows.clone(), own.rows.clone()));
                require(is_same, &format!("{} finds other rows", side.name))?;
                side.seconds.push(Timings::of(own.iter().map(|answer| answer.seconds).collect()).median);
            }
        }
        self.score.report("a lookup", &sides);

        let other = self.lineitem("other", (scale, self.small_files()), true).await?;
        let mut sides = [Side::new("during a sort", None), Side::new("when idle", Some(1.0 / 3.0))];
        let mut ask = async || {
            tokio::time::sleep(PAUSE).await;
            let started = Instant::now();
            let answer = session.ask(&queries.next().unwrap_or_default()).await?;
            require(!answer.rows.is_empty(), "a lookup found nothing").map(|()| started.elapsed().as_secs_f64())
        };
        for _ in 0..self.options.rounds.get() {
            let (mut idle, mut busy) = (Vec::new(), Vec::new());
            for _ in 0..IDLE_LOOKUPS {
                idle.push(ask().await?);
            }
            let mut command = self.compaction(&other, &self.venue.shared.toml(), true)?;
            let mut compactor = command.stdout(Stdio::null()).spawn().context(ErrorKind::Io, "tidegate")?;
            let status = loop {
                match compactor.try_wait().context(ErrorKind::Io, "tidegate")? {
                    Some(status) => break status,
                    None => busy.push(ask().await?),
                }
            };
            require(status.success(), "the compaction failed")?;
            roll_back(&self.venue.lake, &other).await?;
            sides.iter_mut().zip([busy, idle]).for_each(|(side, seconds)| side.seconds.push(percentile_99(seconds)));
        }
        self.score.report("99th percentile of lookups", &sides);
        Ok(())
    }
}
