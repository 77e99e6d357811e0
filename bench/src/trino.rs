//! Queries routed to Trino through the Postgres endpoint, beside Trino's own client.

use std::num::NonZeroUsize;
use std::process::Stdio;

use tidegate_cli::tpch;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::measure::{Ratio, Timings, require};
use crate::rig::{LakeOptions, SharedLake};
use crate::server::{Answer, Row, Server};
use crate::site::CATALOG;

const GREATEST_RATIO: f64 = 1.05;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    lake: LakeOptions,
    /// Of TPC-H. Trino must accept their text as it is.
    #[arg(long, value_name = "NUMBER", value_delimiter = ',', default_value = "1,3,6,12")]
    queries: Vec<NonZeroUsize>,
    /// Rounds before the timed ones, in which Trino's JVM compiles.
    #[arg(long, default_value_t = 6)]
    warm_up: usize,
    #[arg(long, default_value = "40")]
    rounds: NonZeroUsize,
    /// Gives Trino's client the SQL that tidegate generates, which leaves only the cost of the router.
    #[arg(long)]
    same_sql: bool,
}

/// One query, and each side's seconds in each round.
struct Contest {
    name: String,
    sql: String,
    their_sql: String,
    ours: Vec<f64>,
    theirs: Vec<f64>,
}

pub async fn run(options: Options) -> Result<()> {
    SharedLake::with(&options.lake, async |lake| compare(lake, &options).await).await
}

async fn compare(lake: &SharedLake, options: &Options) -> Result<()> {
    let server = Server::start(lake, &format!("[engines.trino]\ntype = 'trino'\nurl = '{}'", lake.rig.trino)).await?;
    let (session, mut client) = (server.connect().await?, OwnClient::start(lake)?);
    let mut contests = Vec::new();
    for (name, sql) in queries(options)? {
        let (ours, theirs) = (session.ask(&sql).await?, client.ask(&sql).await?);
        let sent = session.ask(LAST_SENT).await?.rows.concat().pop().flatten();
        let sent = sent.ok_or_else(|| ErrorKind::Internal.error(format!("{name} did not run on Trino")))?;
        require(agree(ours.rows, theirs.rows), &format!("{name} has no rows, or different ones"))?;
        let their_sql = if options.same_sql { sent } else { sql.clone() };
        contests.push(Contest { name, sql, their_sql, ours: Vec::new(), theirs: Vec::new() });
    }
    for round in 0..options.warm_up + options.rounds.get() {
        for contest in &mut contests {
            let (ours, theirs) = if round % 2 == 0 {
                (session.ask(&contest.sql).await?.seconds, client.ask(&contest.their_sql).await?.seconds)
            } else {
                let theirs = client.ask(&contest.their_sql).await?.seconds;
                (session.ask(&contest.sql).await?.seconds, theirs)
            };
            if round >= options.warm_up {
                contest.ours.push(ours);
                contest.theirs.push(theirs);
            }
        }
    }

    println!("TPC-H at scale {}, {} rounds: median (range)", options.lake.scale, options.rounds);
    println!("{:<8}{:>26}{:>26}{:>24}", "query", "Trino's client", "tidegate", "ratio (95% interval)");
    let mut slower = Vec::new();
    for Contest { name, ours, theirs, .. } in contests {
        let ratio = Ratio::of(&ours, &theirs);
        println!("{name:<8}{:>26.3}{:>26.3}{ratio:>24}", Timings::of(theirs), Timings::of(ours));
        slower.extend((ratio.median > GREATEST_RATIO).then_some(name));
    }
    require(slower.is_empty(), &format!("over {GREATEST_RATIO} times as long as Trino's client: {}", slower.join(", ")))
}

const LAST_SENT: &str = "SELECT sent_sql FROM tidegate.queries WHERE engine = 'trino' ORDER BY started_at DESC LIMIT 1";

/// A lookup shows the cost of each query, and a large result that of each row.
fn queries(options: &Options) -> Result<Vec<(String, String)>> {
    let mut queries = vec![
        ("lookup".into(), "SELECT o_orderkey, o_orderdate, o_totalprice FROM orders WHERE o_orderkey = 1027".into()),
        ("export".into(), "SELECT * FROM orders WHERE o_orderdate < DATE '1992-07-01'".into()),
    ];
    let all = tpch::queries(options.lake.scale);
    for number in &options.queries {
        let sql = all.get(number.get() - 1).ok_or_else(|| ErrorKind::Config.error("TPC-H has 22 queries"))?;
        queries.push((format!("Q{number}"), sql.trim().trim_end_matches(';').to_owned()));
    }
    Ok(queries)
}

/// Trino rounds averages and quotients to fewer digits than tidegate, so decimals are compared to Trino's last one.
pub fn agree(mut ours: Vec<Row>, mut theirs: Vec<Row>) -> bool {
    let is_rounded = |ours: &str, theirs: &str| {
        let decimals = theirs.split_once('.')?.1.len();
        let difference = (ours.parse::<f64>().ok()? - theirs.parse::<f64>().ok()?).abs();
        Some(ours.len() > theirs.len() && difference <= 0.51 * 0.1_f64.powi(decimals as i32))
    };
    let same = |pair: (&Option<String>, &Option<String>)| match pair {
        (Some(ours), Some(theirs)) => ours == theirs || is_rounded(ours, theirs) == Some(true),
        (ours, theirs) => ours == theirs,
    };
    ours.sort();
    theirs.sort();
    let same_row = |(ours, theirs): (&Row, &Row)| ours.len() == theirs.len() && ours.iter().zip(theirs).all(same);
    !ours.is_empty() && ours.len() == theirs.len() && ours.iter().zip(&theirs).all(same_row)
}

pub struct OwnClient {
    queries: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl OwnClient {
    pub fn start(lake: &SharedLake) -> Result<Self> {
        let mut command = Command::new(&lake.rig.python);
        command.args(["-c", include_str!("trino_client.py"), &lake.rig.trino, CATALOG, &lake.namespace]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().context(ErrorKind::Io, lake.rig.python.display())?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (queries, answers) = pipes.ok_or_else(|| ErrorKind::Io.error("Python has no pipes"))?;
        Ok(Self { queries, answers: BufReader::new(answers).lines(), _process: process })
    }

    pub async fn ask(&mut self, sql: &str) -> Result<Answer> {
        let (subject, line) = ("Trino's client failed", format!("{}\n", serde_json::Value::from(sql)));
        self.queries.write_all(line.as_bytes()).await.context(ErrorKind::Io, subject)?;
        let answer = self.answers.next_line().await.context(ErrorKind::Io, subject)?.unwrap_or_default();
        let (seconds, rows) = serde_json::from_str(&answer).context(ErrorKind::Io, subject)?;
        Ok(Answer { seconds, rows })
    }
}
