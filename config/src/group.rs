//! `[groups.NAME]`: a pool of engines, and the terms on which statements use it.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::StatementKind;

use crate::{Config, EngineKind, Invalid, OneOrMore, Protocol, duration, server};

const MAX_EXPLORATION: f64 = 0.25;

/// How a group ranks its eligible engines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The cheapest that is predicted to meet the latency target.
    #[default]
    Cost,
    /// The one that is predicted to finish first.
    Latency,
    /// The one with the largest share of its slots free.
    Throughput,
}

/// The language that a group's statements are written in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Postgres,
    Trino,
    Spark,
}

impl Dialect {
    /// Whether text in it goes to an engine as it was written.
    pub fn is_native(self) -> bool {
        self != Self::Postgres
    }

    pub fn runs_on(self, kind: EngineKind) -> bool {
        matches!(
            (self, kind),
            (Self::Postgres, _) | (Self::Trino, EngineKind::Trino) | (Self::Spark, EngineKind::Spark)
        )
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Unless the config defines it, the group `default` holds all engines, DataFusion first. Among kinds of statements,
/// `TRUNCATE` is a `delete` and `CREATE TABLE AS` is `ddl`; `other` is native text of no other kind, such as `CALL`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupSettings {
    /// The pool, which it needs; its order breaks ties.
    pub engines: Vec<String>,
    /// How it [ranks the eligible engines](routing.md#strategies): `"cost"`, `"latency"` or `"throughput"`.
    pub strategy: Strategy,
    /// The group to try when no engine here can take a statement, or the queue is full.
    pub fallback: Option<String>,
    /// `"trino"` or `"spark"` [passes SQL through as written](routing.md#native-dialects).
    pub dialect: Dialect,
    /// The kinds that it accepts: `"select"`, `"insert"`, `"update"`, `"delete"`, `"merge"`, `"ddl"`, `"other"`.
    pub statements: Option<OneOrMore<StatementKind>>,
    /// Higher goes first when statements wait for an engine.
    pub priority: i32,
    /// Statements at once.
    pub max_running: Option<usize>,
    /// Statements waiting for a slot.
    pub max_queued: usize,
    /// How long a statement may wait for a slot.
    #[serde(deserialize_with = "duration::required")]
    pub queue_timeout: Duration,
    /// From getting a slot to the last row.
    #[serde(deserialize_with = "duration::optional")]
    pub run_timeout: Option<Duration>,
    /// The time that `cost` tries to stay within, and that exploration respects.
    #[serde(deserialize_with = "duration::optional")]
    pub latency_target: Option<Duration>,
    /// Passes over an engine whose predicted cost for a statement is higher.
    pub max_cost: Option<f64>,
    /// The largest share of queries that may go to a runner-up; from 0 to 0.25.
    pub exploration: f64,
    /// A list of [guards](guards.md) for its statements.
    #[serde(deserialize_with = "crate::one_or_more::any_number")]
    #[schemars(with = "OneOrMore<String>")]
    pub guards: Vec<String>,
    /// Addresses whose sessions start in this group.
    listen: GroupListen,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct GroupListen {
    /// For the Postgres wire protocol.
    #[serde(deserialize_with = "server::some_address")]
    postgres: Option<SocketAddr>,
    /// For Flight SQL.
    #[serde(deserialize_with = "server::some_address")]
    flight: Option<SocketAddr>,
    /// For MySQL's protocol.
    #[serde(deserialize_with = "server::some_address")]
    mysql: Option<SocketAddr>,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl GroupSettings {
    pub(crate) fn of(engines: Vec<String>) -> Self {
        Self {
            engines,
            strategy: Strategy::Cost,
            fallback: None,
            dialect: Dialect::Postgres,
            statements: None,
            priority: 0,
            max_running: None,
            max_queued: 1000,
            queue_timeout: Duration::from_secs(300),
            run_timeout: None,
            latency_target: None,
            max_cost: None,
            exploration: 0.05,
            guards: Vec::new(),
            listen: GroupListen::default(),
        }
    }

    pub fn accepts(&self, kind: StatementKind) -> bool {
        self.statements.as_ref().is_none_or(|kinds| kinds.0.contains(&kind))
    }

    /// The listeners of its own.
    pub fn endpoints(&self) -> impl Iterator<Item = (Protocol, SocketAddr)> + use<> {
        let GroupListen { postgres, flight, mysql } = self.listen;
        let endpoints = [(Protocol::Postgres, postgres), (Protocol::Flight, flight), (Protocol::MySql, mysql)];
        endpoints.into_iter().filter_map(|(protocol, address)| Some((protocol, address?)))
    }

    pub(crate) fn validate(&self, name: &str, config: &Config) -> Result<(), Invalid> {
        let is_zero = |limit: Option<Duration>| limit.is_some_and(|limit| limit.is_zero());
        let mistakes = [
            ("engines", self.engines.is_empty(), "a group needs at least one engine"),
            ("max_running", self.max_running == Some(0), "must be at least 1"),
            ("queue_timeout", self.queue_timeout.is_zero(), "must be longer than zero; max_queued = 0 forbids waiting"),
            ("run_timeout", is_zero(self.run_timeout), "must be longer than zero; leave it out for no limit"),
            ("latency_target", is_zero(self.latency_target), "must be longer than zero"),
            (
                "max_cost",
                self.max_cost.is_some_and(|max| !(0.0..f64::INFINITY).contains(&max)),
                "must be a number, and not negative",
            ),
            ("exploration", !(0.0..=MAX_EXPLORATION).contains(&self.exploration), "must be from 0 to 0.25"),
        ];
        if let Some((key, _, problem)) = mistakes.into_iter().find(|(_, is_made, _)| *is_made) {
            return Err(Invalid::at(&["groups", name, key], problem));
        }
        self.validate_pool(name, config)?;
        self.validate_fallback(name, config)
    }

    fn validate_pool(&self, name: &str, config: &Config) -> Result<(), Invalid> {
        let path = ["groups", name, "engines"];
        for (position, engine) in self.engines.iter().enumerate() {
            Invalid::unless_defined(&path, "engine", engine, &config.engines)?;
            if self.engines[..position].contains(engine) {
                return Err(Invalid::at(&path, format!("`{engine}` is listed twice")));
            }
            let (kind, dialect) = (config.engines[engine].kind, self.dialect);
            if !dialect.runs_on(kind) {
                let problem = format!("`{engine}` is a {kind} engine, and cannot run the {dialect} dialect");
                return Err(Invalid::at(&path, problem));
            }
        }
        Ok(())
    }

    fn validate_fallback(&self, name: &str, config: &Config) -> Result<(), Invalid> {
        let Some(fallback) = &self.fallback else { return Ok(()) };
        let path = ["groups", name, "fallback"];
        Invalid::unless_defined(&path, "group", fallback, &config.groups)?;
        if config.group_and_fallbacks(fallback).take(config.groups.len()).any(|(group, _)| group == name) {
            return Err(Invalid::at(&path, format!("the fallbacks of `{name}` lead back to it")));
        }
        match config.groups[fallback].dialect {
            theirs if theirs == self.dialect => Ok(()),
            theirs => Err(Invalid::at(&path, format!("`{fallback}` takes the {theirs} dialect, not {}", self.dialect))),
        }
    }
}
