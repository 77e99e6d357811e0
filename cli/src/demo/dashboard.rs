//! The workload: a dashboard's panels, refreshed through the Postgres endpoint like any other client's.

use std::net::SocketAddr;
use std::time::Duration;

use chrono::{Days, NaiveDate};
use tidegate_model::{Context, Error, ErrorKind, Host, Result};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::sample_lake::{CUSTOMERS, SIZE};

pub const APPLICATION: &str = "dashboard";
pub const REFRESHES: u64 = SIZE.refreshes;
pub const QUERY_COUNT: u64 = REFRESHES * PANELS.len() as u64;

pub struct Panel {
    pub table: &'static str,
    /// The query of the nth refresh.
    sql: fn(u64) -> String,
}

pub const PANELS: [Panel; 3] = [
    Panel { table: "web.events", sql: customer_activity },
    Panel { table: "tpch.orders", sql: customer_orders },
    Panel { table: "tpch.lineitem", sql: weekly_shipments },
];

fn customer(refresh: u64) -> u64 {
    refresh * 7919 % CUSTOMERS as u64 + 1
}

fn customer_activity(refresh: u64) -> String {
    format!(
        "SELECT kind, count(*), max(duration_ms) FROM web.events WHERE customer_id = {} GROUP BY kind ORDER BY kind",
        customer(refresh)
    )
}

fn customer_orders(refresh: u64) -> String {
    format!(
        "SELECT o_orderkey, o_orderdate, o_totalprice FROM tpch.orders WHERE o_custkey = {} \
         ORDER BY o_orderdate DESC, o_orderkey LIMIT 10",
        customer(refresh)
    )
}

fn weekly_shipments(refresh: u64) -> String {
    let monday = NaiveDate::from_ymd_opt(1993, 1, 4).unwrap_or_default() + Days::new(refresh * 35);
    format!(
        "SELECT l_shipmode, count(*), sum(l_extendedprice) FROM tpch.lineitem \
         WHERE l_shipdate >= DATE '{monday}' AND l_shipdate < DATE '{}' GROUP BY l_shipmode ORDER BY l_shipmode",
        monday + Days::new(7)
    )
}

#[derive(Debug)]
pub struct Answer {
    pub sql: String,
    pub rows: Vec<Vec<Option<String>>>,
    pub latency: Duration,
}

pub struct Dashboard(Client);

impl Dashboard {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let mut config = tokio_postgres::Config::new();
        config.hostaddr(address.ip()).port(address.port()).user("demo").dbname("lake").application_name(APPLICATION);
        let (client, connection) = config.connect(NoTls).await.context(ErrorKind::Unavailable, address)?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    /// Runs all of the panel's refreshes, one after another.
    pub async fn replay(&self, panel: &Panel, host: &Host) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for sql in (0..REFRESHES).map(panel.sql) {
            let start = host.clock.now();
            let messages = self.0.simple_query(&sql).await.map_err(|error| failure(&sql, &error))?;
            let latency = (host.clock.now() - start).to_std().unwrap_or_default();
            answers.push(Answer { sql, rows: messages.iter().filter_map(row_values).collect(), latency });
        }
        Ok(answers)
    }
}

fn row_values(message: &SimpleQueryMessage) -> Option<Vec<Option<String>>> {
    let SimpleQueryMessage::Row(row) = message else { return None };
    Some((0..row.len()).map(|column| row.get(column).map(str::to_owned)).collect())
}

fn failure(sql: &str, error: &tokio_postgres::Error) -> Error {
    let reason = error.as_db_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
    ErrorKind::Internal.error(reason).about(sql)
}
