//! Compaction of TPC-H `lineitem`: sorting, bin-packing, and applying deletes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use iceberg::spec::Schema;
use tidegate_config::MaintenanceSettings;
use tidegate_lake::manifest::{Content, FileEntry};
use tidegate_lake::write::TableWriter;
use tidegate_lake::{Table, TableVersion};
use tidegate_model::{ByteSize, Context, ErrorKind, Result};

use super::rewriters::Rewriter::{self, *};
use super::score::Side;
use super::{Contest, Peer, SORT_KEY};
use crate::duckdb::{self, read_parquet};
use crate::measure::require;
use crate::snapshots::data_files;

/// How much larger than a peer's the output may be, for the times to be comparable.
const SIZE_TOLERANCE: f64 = 1.1;
/// One row in so many is deleted.
const DELETED_EVERY: usize = 20;

struct Case<'a> {
    title: String,
    table: Arc<Table>,
    sorts: bool,
    /// Which of the stored rows are not deleted, for DuckDB.
    live: String,
    peers: &'a [(Rewriter, Option<f64>)],
    rounds: usize,
}

impl Contest<'_> {
    pub async fn pack(&mut self) -> Result<()> {
        let peers = [(Spark, Some(4.0)), (Trino, None), (DuckDb, None)];
        self.compare(self.case("bin-packing small files", self.small_files(), &peers).await?).await.map(drop)
    }

    pub async fn pack_large(&mut self) -> Result<()> {
        let peers = [(Spark, Some(15.0)), (Trino, None), (DuckDb, None), (FileCopy, None)];
        self.compare(self.case("bin-packing large files", self.large_files(), &peers).await?).await.map(drop)
    }

    pub async fn sort(&mut self) -> Result<()> {
        let peers = [(Spark, Some(4.0)), (Trino, None), (DuckDb, Some(1.0))];
        let case = Case { sorts: true, ..self.case("sorting", self.small_files(), &peers).await? };
        self.score.small_sort = Some(self.compare(case).await?);
        Ok(())
    }

    pub async fn sort_large(&mut self) -> Result<()> {
        let (scale, rounds) = (self.options.scale * 10.0, self.options.large_rounds.get());
        let table = self.lineitem("lineitem", (scale, self.small_files() * 10), true).await?;
        let (title, peers) =
            (format!("sorting, scale {scale}"), &[(Spark, Some(4.0)), (Trino, None), (DuckDb, Some(1.0))]);
        let (rows, seconds) =
            self.compare(Case { title, table, sorts: true, live: "true".into(), peers, rounds }).await?;
        if let Some((small_rows, small_seconds)) = self.score.small_sort {
            let (growth, bound) = (seconds / small_seconds, rows * rows.ln() / (small_rows * small_rows.ln()));
            println!("  tidegate's time has grown {growth:.1} times, and n log n {bound:.1} times");
            self.score.expect(growth <= bound, "the growth of the sort");
        }
        Ok(())
    }

    pub async fn deletes(&mut self) -> Result<()> {
        let peers = [(Spark, Some(4.0))];
        for is_by_key in [false, true] {
            let (title, column) = match is_by_key {
                true => ("equality deletes", "l_orderkey"),
                false => ("position deletes", "file_row_number"),
            };
            let case = self.case(title, self.small_files(), &peers).await?;
            let files = if is_by_key { self.by_key(&case.table).await? } else { by_position(&case.table).await? };
            let table =
                self.venue.lake.append(&case.table, &files.into_iter().map(Arc::new).collect::<Vec<_>>()).await?;
            self.compare(Case { table, live: format!("{column} % {DELETED_EVERY} <> 0"), ..case }).await?;
        }
        Ok(())
    }

    /// One file that deletes every twentieth order.
    async fn by_key(&self, table: &Arc<Table>) -> Result<Vec<FileEntry>> {
        let version = table.current();
        let key = version.schema.as_struct().fields()[0].clone();
        let keys = Int64Array::from_iter_values((0..=(6e6 * self.options.scale) as i64).step_by(DELETED_EVERY));
        let keys = RecordBatch::try_from_iter([(&key.name, Arc::new(keys) as ArrayRef)]);
        let schema = Schema::builder().with_fields([key.clone()]).build().context(ErrorKind::Internal, &key.name)?;
        let version = TableVersion { schema: Arc::new(schema), ..version };
        let mut writer = TableWriter::new(&version, u64::MAX, self.venue.lake.host())?;
        writer.write(&keys.context(ErrorKind::Internal, &key.name)?).await?;
        let deleting = |file: &Arc<FileEntry>| FileEntry {
            content: Content::EqualityDeletes,
            equality_ids: vec![key.id],
            ..FileEntry::clone(file)
        };
        Ok(writer.finish().await?.iter().map(deleting).collect())
    }

    async fn case<'a>(&self, title: &str, files: i32, peers: &'a [(Rewriter, Option<f64>)]) -> Result<Case<'a>> {
        let (scale, rounds) = (self.options.scale, self.options.rounds.get());
        let table = self.lineitem(&title.replace([' ', '-'], "_"), (scale, files), true).await?;
        Ok(Case { title: format!("{title}, scale {scale}"), table, sorts: false, live: "true".into(), peers, rounds })
    }

    /// Gives the rows and tidegate's median.
    async fn compare(&mut self, case: Case<'_>) -> Result<(f64, f64)> {
        let (mut duckdb, inputs) = (duckdb::DuckDb::open(&self.options.libduckdb)?, data_files(&case.table).await?);
        let expected = digest(&mut duckdb, &inputs, &case.live)?;
        let takes_part = |by| (by != Spark || self.has(Peer::Spark)) && (by != Trino || self.has(Peer::Trino));
        let rewriters = [(Tidegate, None)].into_iter().chain(case.peers.iter().copied());
        let rewriters = rewriters.filter(|(by, _)| takes_part(*by));
        let mut sides: Vec<_> = rewriters.map(|(by, must)| (by, Side::new(by.name(), must), 0)).collect();
        let (mut peak, warm_up) =
            (ByteSize(0), self.lineitem(&format!("{}_warm", case.table.name.table), (0.2, 40), true).await?);
        for round in 0..case.rounds {
            // No bound is set beside Trino, and its rounds would take as long as all the others.
            for (by, side, bytes) in sides.iter_mut().filter(|(by, ..)| round == 0 || *by != Trino) {
                if round == 0 && matches!(by, Spark | Trino) {
                    self.rewrite(*by, &warm_up, case.sorts).await?;
                }
                let (usage, outputs) = self.rewrite(*by, &case.table, case.sorts).await?;
                require(
                    digest(&mut duckdb, &outputs, "true")? == expected,
                    &format!("{} changed the rows", by.name()),
                )?;
                if case.sorts && *by == Tidegate {
                    require(is_sorted(&mut duckdb, &outputs)?, "tidegate's files are not in order")?;
                }
                (*bytes, peak) = (size_of(&outputs)?, peak.max(usage.peak_memory));
                side.seconds.push(usage.seconds);
                side.remark = format!("{} in {} files", ByteSize(*bytes), outputs.len());
                outputs.iter().try_for_each(|path| std::fs::remove_file(path).context(ErrorKind::Io, path))?;
            }
        }
        sides[0].1.remark += &format!(", from {} in {}; peak memory {peak}", ByteSize(size_of(&inputs)?), inputs.len());
        self.score.report(&case.title, sides.iter().map(|(_, side, _)| side));
        let is_comparable = |bytes: u64| sides[0].2 as f64 <= bytes as f64 * SIZE_TOLERANCE;
        for (by, ..) in sides.iter().filter(|(_, side, bytes)| side.must.is_some() && !is_comparable(*bytes)) {
            self.score.expect(false, &format!("{}: the size of the output, beside {}", case.title, by.name()));
        }
        self.score.expect(peak <= MaintenanceSettings::default().memory_limit, &format!("{}: peak memory", case.title));
        Ok((
            case.table.current().live_files().await?.data.iter().map(|file| file.rows as f64).sum(),
            sides[0].1.median(),
        ))
    }
}

/// A delete file for each data file, as Spark writes them.
async fn by_position(table: &Arc<Table>) -> Result<Vec<FileEntry>> {
    let positions = |file: Arc<FileEntry>| (file.clone(), (0..file.rows).step_by(DELETED_EVERY).collect());
    let deleted: Vec<_> = table.current().live_files().await?.data.into_iter().map(positions).collect();
    table.write_positions("bench", &deleted).await
}

/// The count of the rows that are `live`, and the sum of their hashes.
fn digest(duckdb: &mut duckdb::DuckDb, files: &[String], live: &str) -> Result<Option<String>> {
    duckdb
        .run(&format!("SELECT count(*) || ' ' || sum(hash(*COLUMNS('l_'))) FROM {} WHERE {live}", read_parquet(files)))
}

/// Within each file, and with no two files overlapping.
fn is_sorted(duckdb: &mut duckdb::DuckDb, files: &[String]) -> Result<bool> {
    let mut ranges = Vec::new();
    for file in files {
        let rows = read_parquet(std::slice::from_ref(file));
        let steps = format!("SELECT {SORT_KEY} AS key, key < lag(key) OVER () AS descends FROM {rows}");
        let row =
            duckdb.ask(&format!("SELECT min(key), max(key), count(*) FILTER (descends) FROM ({steps})"))?.rows.concat();
        ranges.push(row.into_iter().filter_map(|cell| cell?.parse().ok()).collect::<Vec<i64>>());
    }
    ranges.sort();
    Ok(ranges.iter().all(|range| matches!(range[..], [_, _, 0])) && ranges.windows(2).all(|two| two[0][1] <= two[1][0]))
}

fn size_of(paths: &[String]) -> Result<u64> {
    paths.iter().map(|path| std::fs::metadata(path).map(|file| file.len()).context(ErrorKind::Io, path)).sum()
}
