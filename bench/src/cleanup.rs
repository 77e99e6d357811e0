//! Expiry and orphan removal, beside Spark's `expire_snapshots` and `remove_orphan_files`.

use std::collections::BTreeSet;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tidegate_config::Config;
use tidegate_lake::{Lake, Rewrite, Stamp, Table};
use tidegate_model::{ByteSize, Context, ErrorKind, Host, Namespace, Operation, Result, TableName};

use crate::measure::{self, Ratio, Timings, Usage, require};
use crate::placeholder;
use crate::rig::SharedLake;
use crate::server::tidegate;
use crate::site::{CATALOG, Site};
use crate::spark::Spark;

const COMMITS: u64 = 50;
const LEAST_SPEED: f64 = 5.0;
/// For ten times the files.
const GREATEST_GROWTH: f64 = 12.5;
const MEMORY_LIMIT: ByteSize = ByteSize::mib(512);
const WARM_UP_ROUNDS: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    /// The rig's folder.
    #[arg(long, default_value = "/var/tmp/tidegate-rig")]
    rig: PathBuf,
    /// A REST catalog that can keep tables in local folders, and that the rig's Spark has been pointed at.
    #[arg(long, default_value = "http://127.0.0.1:8480/iceberg")]
    catalog: String,
    /// How many files go in the larger run. The smaller has a tenth of them.
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(5000..))]
    files: u64,
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
}

struct Bench {
    site: Site,
    config: PathBuf,
    lake: Lake,
    spark: Spark,
    namespace: String,
}

pub async fn run(options: Options) -> Result<()> {
    let (site, host) = (Site::new()?, Host::system());
    let mut shared = SharedLake::new(&options.rig, &host)?;
    shared.rig.rest.clone_from(&options.catalog);
    let path =
        site.write("tidegate.toml", &shared.toml_with("policy.snapshot_max_age = '0s'\npolicy.reader_grace = '0s'"))?;
    let (config, spark) = (Config::load(Some(&path))?, Spark::open(&shared)?);
    let bench = Bench { site, config: path, lake: Lake::open(&config, host)?, spark, namespace: shared.namespace };
    let (catalog, namespace) = (bench.lake.catalog(CATALOG)?, Namespace::from_dotted(&bench.namespace));
    catalog.create_namespace(&namespace, Default::default()).await?;
    let outcome = bench.compare(&options).await;
    outcome.and(catalog.drop_namespace(&namespace).await)
}

impl Bench {
    async fn compare(&self, options: &Options) -> Result<()> {
        println!("{:<10}{:>8}{:>28}{:>24}{:>26}{:>13}", "", "files", "Spark", "tidegate", "speed", "peak memory");
        let mut verdict = Ok(());
        for operation in [Operation::Expire, Operation::Orphans] {
            for _ in 0..WARM_UP_ROUNDS {
                self.once(operation, options.files / 10, true).await?;
            }
            let mut medians = Vec::new();
            for files in [options.files / 10, options.files] {
                let (mut theirs, mut ours, mut memory) = (Vec::new(), Vec::new(), ByteSize(0));
                for _ in 0..options.rounds.get() {
                    theirs.push(self.once(operation, files, true).await?.seconds);
                    let usage = self.once(operation, files, false).await?;
                    ours.push(usage.seconds);
                    memory = memory.max(usage.peak_memory);
                }
                let (speed, ours) = (Ratio::of(&theirs, &ours), Timings::of(ours));
                println!(
                    "{operation:<10}{files:>8}{:>28}{ours:>24}{speed:>26}{:>13}",
                    Timings::of(theirs),
                    memory.to_string()
                );
                verdict = verdict.and(require(speed.median >= LEAST_SPEED, "it is not five times as fast as Spark"));
                verdict = verdict.and(require(memory < MEMORY_LIMIT, "it takes 512 MiB or more"));
                medians.push(ours.median);
            }
            verdict =
                verdict.and(require(medians[1] <= medians[0] * GREATEST_GROWTH, "it grows faster than the files"));
        }
        verdict
    }

    /// On a new table, of which exactly `files` data files must go.
    async fn once(&self, operation: Operation, files: u64, by_spark: bool) -> Result<Usage> {
        let name = TableName::new(CATALOG, &self.namespace, &format!("t{:x}", self.lake.host().entropy.bits()));
        let folder = self.site.path().join(&name.table);
        let table = placeholder::create(&self.lake, &name, Some(format!("file://{}", folder.display()))).await?;
        let work = async {
            let kept = self.fill(&table, operation, files).await?;
            let usage = match by_spark {
                true => self.with_spark(operation, &name).await?,
                false => {
                    let arguments = ["maintain", &name.to_string(), "--only", operation.name(), "--config"];
                    measure::child(tidegate()?.args(arguments).arg(&self.config))?
                }
            };
            let mut left = BTreeSet::new();
            table.storage().list(&table.data_folder(), |file| _ = left.insert(file.location)).await?;
            require(left == kept, "other files are left than those that the table needs").map(|()| usage)
        };
        let usage = work.await;
        self.lake.drop_table(&name).await?;
        std::fs::remove_dir_all(&folder).context(ErrorKind::Io, folder.display()).and(usage)
    }

    /// For an expiry, a rewrite has replaced the files by a hundredth as many. For a sweep, as many again are in use.
    async fn fill(&self, table: &Arc<Table>, operation: Operation, files: u64) -> Result<BTreeSet<String>> {
        let appended: Vec<_> = (0..files).map(|number| placeholder::entry(table, number)).collect();
        let others = files..files + if operation == Operation::Expire { files / 100 } else { files };
        let others: Vec<_> = others.map(|number| placeholder::entry(table, number)).collect();
        for file in appended.iter().chain(&others) {
            make_old(Path::new(&table.storage().local_path(&file.path).unwrap_or_default()))
                .context(ErrorKind::Io, &file.path)?;
        }
        let mut head = table.clone();
        for commit in appended.chunks((files / COMMITS) as usize) {
            head = self.lake.append(table, commit).await?;
        }
        let kept = if operation == Operation::Expire { &others } else { &appended }
            .iter()
            .map(|file| file.path.clone())
            .collect();
        if operation == Operation::Expire {
            self.lake
                .replace(
                    &Rewrite {
                        start: head.current(),
                        inputs: head.current().live_files().await?.data,
                        outputs: others,
                    },
                    &Stamp::new(self.lake.host()),
                )
                .await?;
        }
        Ok(kept)
    }

    async fn with_spark(&self, operation: Operation, name: &TableName) -> Result<Usage> {
        let (procedure, older_than) = match operation {
            Operation::Expire => ("expire_snapshots", ", older_than => TIMESTAMP '2200-01-01 00:00:00'"),
            _ => ("remove_orphan_files", ""),
        };
        let sql =
            format!("CALL {CATALOG}.system.{procedure}(table => '{name}', max_concurrent_deletes => 4{older_than})");
        Ok(Usage { seconds: self.spark.time(sql).await?, peak_memory: ByteSize(0) })
    }
}

fn make_old(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    File::create(path)?.set_modified(SystemTime::now() - Duration::from_secs(30 * 86_400))
}
