//! From a query's text to its engine, with a template for its plan and without.

use std::sync::Arc;
use std::time::Instant;

use tidegate_config::{Config, Principal, Proof, Protocol};
use tidegate_lake::Lake;
use tidegate_model::{Host, Result};
use tidegate_router::{Login, Router, Session};
use tidegate_state::State;

use super::score::Side;
use super::{Contest, lookup};
use crate::measure::require;

const QUERIES: usize = 2000;

fn report(number: usize) -> String {
    format!(
        "SELECT o_orderpriority, count(*), sum(l_extendedprice * (1 - l_discount)) FROM orders JOIN lineitem ON \
         l_orderkey = o_orderkey WHERE l_partkey < {number} AND l_shipmode IN ('AIR', 'MAIL') AND o_orderdate >= \
         DATE '1995-01-{:02}' GROUP BY 1 ORDER BY 1",
        number % 28 + 1
    )
}

impl Contest<'_> {
    pub async fn deciding(&mut self) -> Result<()> {
        let (scale, orders) = (self.options.scale, self.venue.name("orders"));
        self.maintained().await?;
        crate::tpch_table::create(&self.venue.lake, &orders, scale, 4, self.venue.local_files("orders")).await?;
        let mut sessions = [self.session("64MiB").await?, self.session("0B").await?];
        let shapes: [(_, &(dyn Fn(usize) -> String + Sync)); 2] =
            [("deciding on a lookup", &|number| lookup("lineitem", scale, number)), ("deciding on a join", &report)];
        for (title, query) in shapes {
            let mut sides = [Side::new("tidegate", None), Side::new("planning afresh", Some(5.0))];
            for round in 0..self.options.rounds.get() {
                let (queries, mut routes) = (Vec::from_iter((round * QUERIES..).take(QUERIES).map(query)), Vec::new());
                for (side, session) in sides.iter_mut().zip(&mut sessions) {
                    let (started, mut own) = (Instant::now(), Vec::new());
                    for sql in &queries {
                        own.push(session.explain_route(sql).await?);
                    }
                    side.seconds.push(started.elapsed().as_secs_f64() / QUERIES as f64);
                    routes.push(Vec::from_iter(own.iter().map(ToString::to_string)));
                }
                require(routes[0] == routes[1], "the routes differ")?;
            }
            self.score.report(title, &sides);
        }
        Ok(())
    }

    /// Of a router in this process.
    async fn session(&self, plans: &str) -> Result<Session> {
        let (shared, folder) = (&self.venue.shared, self.venue.site.path());
        let toml = format!("state.url = 'sqlite://{}/{plans}.db'\ncache.plans = '{plans}'\n", folder.display());
        let config = Config::parse(&(toml + &shared.toml()), &folder.join("tidegate.toml"))?;
        let (lake, state) = (Lake::open(&config, Host::system())?, State::open(&config.state, Host::system()).await?);
        Router::start(&config, Arc::new(lake), state).await?.open_session(Login {
            principal: Principal { name: "bench".into(), proof: Proof::Operator },
            catalog: None,
            application: String::new(),
            protocol: Protocol::Postgres,
            settings: vec![("search_path".into(), shared.namespace.clone())],
        })
    }
}
