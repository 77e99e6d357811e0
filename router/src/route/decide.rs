//! The decisions in routing, as pure functions.

use std::time::Duration;

use tidegate_config::{EngineSettings, Pattern, Protocol, Rule, Strategy};
use tidegate_model::ByteSize;

use super::{Route, TableEstimate};

pub(super) struct Caller<'a> {
    pub user: &'a str,
    pub application: &'a str,
    pub protocol: Protocol,
}

pub(super) fn first_match(rules: &[Rule], caller: &Caller<'_>, tables: &[TableEstimate]) -> Option<usize> {
    let matches = |pattern: &Option<Pattern>, text: &str| pattern.as_ref().is_none_or(|pattern| pattern.matches(text));
    rules.iter().position(|Rule { when, .. }| {
        matches(&when.user, caller.user)
            && matches(&when.application, caller.application)
            && when.protocol.is_none_or(|protocol| protocol == caller.protocol)
            && (when.table.is_none() || tables.iter().any(|table| matches(&when.table, &table.table)))
    })
}

/// All the limits of the engine that the query is past, in words.
pub(super) fn exceeded_limits(engine: &EngineSettings, route: &Route) -> Option<String> {
    let (files, bytes) = (route.estimate.files, ByteSize(route.estimate.bytes));
    let mut limits = Vec::new();
    limits.extend(
        engine
            .max_files
            .filter(|max| files > *max)
            .map(|max| format!("{files} files to scan are over its max_files of {max}")),
    );
    limits.extend(
        engine
            .max_bytes
            .filter(|max| bytes > *max)
            .map(|max| format!("{bytes} to scan are over its max_bytes of {max}")),
    );
    limits.extend(route.tables.iter().filter_map(|table| {
        let (health, least) = (table.assessment.as_ref()?.health, engine.min_health?);
        (health > least).then(|| format!("{} is {health}, below its min_health of {least}", table.table))
    }));
    limits.dedup();
    (!limits.is_empty()).then(|| limits.join("; "))
}

pub(super) struct Load {
    pub running: usize,
    /// For this query's shape. None ranks first, so that every engine gets measured.
    pub latency: Option<Duration>,
}

/// Ties keep the order of the group's list.
pub(super) fn rank<T>(engines: &mut [T], strategy: Strategy, load: impl Fn(&T) -> Load) {
    match strategy {
        Strategy::Cost => {}
        Strategy::Latency => engines.sort_by_cached_key(|engine| load(engine).latency),
        Strategy::Throughput => engines.sort_by_cached_key(|engine| load(engine).running),
    }
}
