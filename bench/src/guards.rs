//! A lookup under all four guards, beside the same on a server that has none.

use std::num::NonZeroUsize;

use tidegate_model::Result;

use crate::measure::{Ratio, Timings, require};
use crate::server::Server;
use crate::site::Site;

const GREATEST_RATIO: f64 = 1.05;
const ROWS: usize = 1_000_000;
const WARM_UP: usize = 200;
const GUARDS: &str = r#"
groups.default = { engines = ["datafusion"], guards = ["reading", "budget", "private", "watched"] }
guards.reading.read_only = true
guards.budget = { max_bytes = "1GiB", max_cost = 1, max_time = "1m", session_bytes = "100TiB" }
guards.private.hash_key = "the key of the benchmark"
guards.private.masks = [
    { columns = "*email", with = "hash" },
    { columns = ["phone", "ssn"], with = "redact" },
    { property = "pii", with = "hide" },
]
guards.watched.approvals = [{ table = "*.payroll" }, { min_bytes = "500MiB" }]
"#;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "2000")]
    rounds: NonZeroUsize,
}

pub async fn run(options: Options) -> Result<()> {
    let site = Site::new()?;
    let toml = format!("policy.mode = 'off'\n{}", site.catalog());
    let servers = [Server::over(&toml, "public").await?, Server::over(&(toml + GUARDS), "public").await?];
    let sessions = [servers[0].connect().await?, servers[1].connect().await?];
    let columns = "n AS id, 'customer ' || n AS name, n || '@example.com' AS email, (n * 1999)::text AS phone";
    let fill = format!("CREATE TABLE people AS SELECT {columns} FROM generate_series(1, {ROWS}) n ORDER BY n");
    sessions[0].ask(&fill).await?;

    println!("{:<20}{:>12}{:>12}{:>24}", "columns", "no guards", "guarded", "ratio");
    let mut worst = 0f64;
    for (title, columns, masked) in [("none masked", "id, name", 0), ("hashed, redacted", "id, name, email, phone", 2)]
    {
        let mut seconds: [Vec<f64>; 2] = Default::default();
        for round in 0..WARM_UP + options.rounds.get() {
            let sql = format!("SELECT {columns} FROM people WHERE id = {}", round * 7919 % ROWS + 1);
            let mut cells: [Vec<Option<String>>; 2] = Default::default();
            for side in [round % 2, 1 - round % 2] {
                let answer = sessions[side].ask(&sql).await?;
                seconds[side].extend((round >= WARM_UP).then_some(answer.seconds));
                cells[side] = answer.rows.concat();
            }
            let same: Vec<bool> = cells[0].iter().zip(&cells[1]).map(|(plain, guarded)| plain == guarded).collect();
            require(same == [vec![true; 2], vec![false; masked]].concat(), "other values than the masked ones differ")?;
        }
        let ratio = Ratio::of(&seconds[1], &seconds[0]);
        let [plain, guarded] = seconds.map(|all| format!("{:.3} ms", Timings::of(all).median * 1e3));
        println!("{title:<20}{plain:>12}{guarded:>12}{ratio:>24}");
        worst = worst.max(ratio.median);
    }
    require(worst < GREATEST_RATIO, "the guards add 5% or more")
}
