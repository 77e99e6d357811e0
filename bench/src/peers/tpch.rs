//! TPC-H, routed between the embedded engines, beside DuckDB by itself.

use tidegate_cli::tpch;
use tidegate_model::{Context, ErrorKind, Result};

use super::Contest;
use super::score::Side;
use crate::measure::require;
use crate::server::Row;

const FILES_PER_SCALE: f64 = 2.0;
const MEMORY_LIMIT: &str = "8GiB";

impl Contest<'_> {
    pub async fn tpch(&mut self) -> Result<()> {
        let scale = self.options.scale * 10.0;
        let tables = self.venue.load_tpch(scale, (scale * FILES_PER_SCALE).ceil() as i32).await?;
        let library = std::path::absolute(&self.options.libduckdb).context(ErrorKind::Config, "--libduckdb")?;
        let routing = format!(
            "engines.datafusion = {{ type = 'datafusion', memory_limit = '{MEMORY_LIMIT}' }}\n\
             engines.duckdb = {{ type = 'duckdb', library = '{}', memory_limit = '{MEMORY_LIMIT}' }}\n\
             groups.default = {{ engines = ['datafusion', 'duckdb'], strategy = 'latency' }}",
            library.display()
        );
        let (server, mut duckdb, queries) =
            (self.server(&routing).await?, self.duckdb_over(&tables)?, tpch::queries(scale));
        duckdb.run(&format!("SET memory_limit = '{MEMORY_LIMIT}'"))?;
        let mut sides = [Side::new("tidegate", None), Side::new("DuckDB", Some(1.0))];
        let mut alone = [Side::new("tidegate's DataFusion, cold", None), Side::new("tidegate's DuckDB, cold", None)];
        // The router learns from these runs, as it would by exploring over a longer time.
        for (side, engine) in alone.iter_mut().zip(["datafusion", "duckdb"]) {
            let (session, mut seconds) = (server.connect().await?, 0.0);
            session.ask(&format!("SET tidegate.engine = {engine}")).await?;
            for (number, sql) in (1..).zip(&queries) {
                match session.ask(sql).await {
                    Ok(answer) => seconds += answer.seconds,
                    Err(error) => side.remark += &format!("without Q{number} ({}) ", error.message),
                }
            }
            side.seconds.push(seconds);
        }
        for table in &tables {
            duckdb.run(&format!("SELECT count(*) FROM {}", table.name.table))?;
        }
        let session = server.connect().await?;
        for _ in 0..self.options.large_rounds.get() {
            let mut totals = [0.0; 2];
            for (number, sql) in (1..).zip(&queries) {
                let (ours, theirs) = (session.ask(sql).await?, duckdb.ask(sql)?);
                eprintln!("Q{number}: {:.2} s, DuckDB {:.2} s", ours.seconds, theirs.seconds);
                totals = [totals[0] + ours.seconds, totals[1] + theirs.seconds];
                require(are_close(ours.rows, theirs.rows), &format!("Q{number} has no rows, or different ones"))?;
            }
            sides.iter_mut().zip(totals).for_each(|(side, total)| side.seconds.push(total));
        }
        self.score.report(&format!("TPC-H, scale {scale}"), sides.iter().chain(&alone));
        Ok(())
    }
}

/// DuckDB divides in floats, and tidegate in decimals.
fn are_close(mut ours: Vec<Row>, mut theirs: Vec<Row>) -> bool {
    let exact = |row: &Row| Vec::from_iter(row.iter().flatten().filter(|cell| !cell.contains('.')).cloned());
    ours.sort_by_key(exact);
    theirs.sort_by_key(exact);
    let fraction = |cell: &Option<String>| cell.as_ref().filter(|text| text.contains('.'))?.parse::<f64>().ok();
    let is_close = |(ours, theirs): (&Option<String>, &Option<String>)| {
        ours == theirs
            || fraction(ours).zip(fraction(theirs)).is_some_and(|(a, b)| (a - b).abs() <= 1e-6 + 1e-12 * a.abs())
    };
    let (ours, theirs) = (ours.concat(), theirs.concat());
    !ours.is_empty() && ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close)
}
