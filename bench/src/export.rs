//! The server's memory while a slow client reads a large table, beside the same for a tenth of the table.

use std::process::Stdio;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_model::{ByteSize, Context, ErrorKind, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::Instant;

use crate::measure::require;
use crate::server::Server;
use crate::site::Site;

const MAX_GROWTH: f64 = 1.25;
/// Long enough for a server that buffered to take in the whole table.
const FIRST_PAUSE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 50_000_000)]
    rows: u64,
    /// How fast the client reads.
    #[arg(long, default_value_t = 1_000_000)]
    rows_per_second: u64,
}

/// The numbers of rows, as they arrive.
type Arrivals = BoxStream<'static, Result<u64>>;

pub async fn run(options: Options) -> Result<()> {
    let site = Site::new()?;
    let toml = format!("policy.mode = 'off'\n{}", site.catalog());
    let sizes = [options.rows / 10, options.rows];
    let loader = Server::over(&toml, "public").await?;
    for rows in sizes {
        let columns = "n AS id, n / 7.0::float8 AS amount, 'customer ' || n AS name";
        let sql = format!("CREATE TABLE rows_{rows} AS SELECT {columns} FROM generate_series(1, {rows}::bigint) n");
        loader.connect().await?.ask(&sql).await?;
    }
    drop(loader);

    println!("peak memory of the server\n{:<10}{:>12}{:>12}{:>8}", "rows", sizes[0], sizes[1], "ratio");
    let mut grown = Vec::new();
    for protocol in ["postgres", "flight", "mysql"] {
        let small = peak_memory(&toml, protocol, sizes[0], &options).await?;
        let large = peak_memory(&toml, protocol, sizes[1], &options).await?;
        let ratio = large.0 as f64 / small.0 as f64;
        println!("{protocol:<10}{:>12}{:>12}{ratio:>7.2}x", small.to_string(), large.to_string());
        grown.extend((ratio > MAX_GROWTH).then_some(protocol));
    }
    require(grown.is_empty(), &format!("memory grew over {MAX_GROWTH} times: {}", grown.join(", ")))
}

/// Of a new server.
async fn peak_memory(toml: &str, protocol: &str, rows: u64, options: &Options) -> Result<ByteSize> {
    let (server, sql) = (Server::over(toml, "public").await?, format!("SELECT * FROM public.rows_{rows}"));
    let session = server.connect().await?;
    let mut arrivals = match protocol {
        "postgres" => session.stream(&sql).await?.map_ok(|_| 1).boxed(),
        "flight" => server.over_flight(&sql).await?.map_ok(|batch| batch.num_rows() as u64).boxed(),
        _ => over_mysql(server.port(protocol)?, &sql)?,
    };
    let (start, mut count, mut paced) = (Instant::now() + FIRST_PAUSE, 0, 0);
    while let Some(more) = arrivals.try_next().await? {
        count += more;
        if count >= paced {
            tokio::time::sleep_until(start + Duration::from_secs_f64(count as f64 / options.rows_per_second as f64))
                .await;
            paced = count + 10_000;
        }
    }
    require(count == rows, &format!("{protocol} gave {count} rows of {rows}"))?;
    server.peak_memory()
}

/// Through MariaDB's command-line client, which prints a line for each row.
fn over_mysql(port: u16, sql: &str) -> Result<Arrivals> {
    let mut command = tokio::process::Command::new("mariadb");
    command.args(["--no-defaults", "--batch", "--quick", "--skip-column-names", "--host=127.0.0.1"]);
    command.arg(format!("--port={port}")).args(["--execute", sql]).stdout(Stdio::piped());
    let mut client = command.spawn().context(ErrorKind::Io, "cannot run mariadb")?;
    let output = client.stdout.take().ok_or("it has no output").context(ErrorKind::Io, "mariadb")?;
    let lines = stream::try_unfold(BufReader::new(output), |mut output| async {
        let bytes = output.fill_buf().await.context(ErrorKind::Io, "mariadb")?;
        let (length, lines) = (bytes.len(), bytes.iter().filter(|byte| **byte == b'\n').count() as u64);
        output.consume(length);
        Ok((length > 0).then_some((lines, output)))
    });
    Ok(lines.boxed())
}
