//! The programs that can rewrite a table's files, each timed doing so once.

use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use tidegate_lake::Table;
use tidegate_model::{ByteSize, Context, ErrorKind, Result};

use super::{Contest, SORT_KEY, TARGET_FILE_BYTES};
use crate::duckdb::{DuckDb, quoted, read_parquet};
use crate::measure::{self, Usage, require};
use crate::site::CATALOG;
use crate::snapshots::{data_files, roll_back};
use crate::spark::Spark;
use crate::trino::OwnClient;

#[derive(Clone, Copy, PartialEq)]
pub enum Rewriter {
    Tidegate,
    Spark,
    Trino,
    /// On the bare files.
    DuckDb,
    FileCopy,
}

impl Rewriter {
    pub fn name(self) -> &'static str {
        ["tidegate", "Spark", "Trino", "DuckDB", "a file copy"][self as usize]
    }
}

impl Contest<'_> {
    /// Gives the new files too, and leaves the table as it was.
    pub async fn rewrite(&self, by: Rewriter, table: &Arc<Table>, sorts: bool) -> Result<(Usage, Vec<String>)> {
        let (inputs, name, shared) = (data_files(table).await?, &table.name, &self.venue.shared);
        let timed = |seconds| Usage { seconds, peak_memory: ByteSize(0) };
        let output = |number: usize| format!("{}/copy-{number}.parquet", self.venue.site.path().display());
        let usage = match by {
            Rewriter::Tidegate => measure::child(&mut self.compaction(table, &shared.toml(), sorts)?)?,
            Rewriter::Spark => {
                let order = format!(", strategy => 'sort', sort_order => '{SORT_KEY}'");
                let call = format!(
                    "CALL {CATALOG}.system.rewrite_data_files(table => '{name}', options => map('rewrite-all', 'true', \
                     'max-concurrent-file-group-rewrites', '2'){})",
                    if sorts { &order } else { "" }
                );
                timed(Spark::open(shared)?.time(call).await?)
            }
            Rewriter::Trino => {
                let mut trino = OwnClient::start(shared)?;
                trino.ask(&format!("SET SESSION {CATALOG}.target_max_file_size = '{TARGET_FILE_BYTES}B'")).await?;
                let order = if sorts { quoted(SORT_KEY) } else { String::new() };
                trino.ask(&format!("ALTER TABLE {name} SET PROPERTIES sorted_by = ARRAY[{order}]")).await?;
                timed(trino.ask(&format!("ALTER TABLE {name} EXECUTE optimize")).await?.seconds)
            }
            Rewriter::DuckDb => {
                let mut duckdb = DuckDb::open(&self.options.libduckdb)?;
                let order = if sorts { format!("ORDER BY {SORT_KEY}") } else { String::new() };
                let (rows, path, started) = (read_parquet(&inputs), quoted(&output(0)), Instant::now());
                let format = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1";
                duckdb.run(&format!("COPY (FROM {rows} {order}) TO {path} ({format})"))?;
                return Ok((timed(started.elapsed().as_secs_f64()), vec![output(0)]));
            }
            Rewriter::FileCopy => {
                let (outputs, started) = (Vec::from_iter((0..inputs.len()).map(output)), Instant::now());
                for (from, to) in inputs.iter().zip(&outputs) {
                    std::fs::copy(from, to).and_then(|_| File::open(to)?.sync_all()).context(ErrorKind::Io, to)?;
                }
                return Ok((timed(started.elapsed().as_secs_f64()), outputs));
            }
        };
        let outputs = data_files(&self.venue.lake.fresh_table(name).await?).await?;
        require(outputs.iter().all(|path| !inputs.contains(path)), &format!("{} left a file as it was", by.name()))?;
        roll_back(&self.venue.lake, table).await?;
        Ok((usage, outputs))
    }
}
