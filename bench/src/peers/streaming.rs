//! A large result, read as fast as the client can, beside the same rows from PostgreSQL.

use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use tidegate_model::Result;

use super::Contest;
use super::score::Side;
use crate::measure::require;
use crate::server::{Server, Session};

const ROWS_PER_SCALE: f64 = 1e7;
const COLUMNS: &str = "n AS id, (n % 99991 / 100.0)::numeric(12, 2) AS amount, \
    DATE '2020-01-01' + (n % 2000)::int AS day, 'customer ' || n % 50000 AS name";
const QUERY: &str = "SELECT * FROM streamed";

impl Contest<'_> {
    pub async fn streaming(&mut self) -> Result<()> {
        let rows = (self.options.scale * ROWS_PER_SCALE) as i64;
        let server = Server::over(&format!("policy.mode = 'off'\n{}", self.venue.site.catalog()), "public").await?;
        let sessions = [server.connect().await?, Session::open(&self.venue.shared.rig.postgres).await?];
        let fill = format!("TABLE streamed AS SELECT {COLUMNS} FROM generate_series(1, {rows}::bigint) n");
        sessions[0].ask(&format!("CREATE {fill}")).await?;
        sessions[1].ask(&format!("SET temp_buffers = '1GB'; CREATE TEMPORARY {fill}")).await?;
        let samples = format!("{QUERY} WHERE id % 9973 = 0 ORDER BY id");
        require(sessions[0].ask(&samples).await?.rows == sessions[1].ask(&samples).await?.rows, "the rows differ")?;

        let mut sides = [Side::new("tidegate", None), Side::new("PostgreSQL", Some(1.0)), Side::new("tidegate", None)];
        for _ in 0..self.options.rounds.get() {
            for (place, side) in sides.iter_mut().enumerate() {
                let (started, mut sum) = (Instant::now(), 0);
                match sessions.get(place) {
                    Some(session) => session.each_row(QUERY, |id| sum += id.parse().unwrap_or(0)).await?,
                    None => {
                        let mut batches = server.over_flight(QUERY).await?;
                        while let Some(batch) = batches.try_next().await? {
                            sum += batch.column(0).as_primitive::<Int64Type>().values().iter().sum::<i64>();
                        }
                    }
                }
                side.seconds.push(started.elapsed().as_secs_f64());
                require(sum == rows * (rows + 1) / 2, "a row is missing")?;
            }
        }
        let [ours, postgres, flight] = sides;
        self.score.report(&format!("{rows} rows, Postgres wire"), [&ours, &postgres]);
        self.score.report(&format!("{rows} rows, Flight"), [&flight, &Side { must: Some(5.0), ..postgres }]);
        Ok(())
    }
}
