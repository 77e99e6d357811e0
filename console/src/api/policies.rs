//! Policies: what holds at a scope and why, edits, and their history.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tidegate_config::{LAKE, Mode, Setting};
use tidegate_maintenance::PolicyEdit;
use tidegate_model::{Operation, Result};
use tidegate_router::conceal_event;
use tidegate_state::{Cursor, Event, EventSearch, PolicyChange, PolicyVersion};

use super::call::Call;
use super::paging::Limit;

/// Among which the last operation is looked for.
const EVENTS_READ: u32 = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AtScope {
    /// A table, a namespace or a catalog. By default the whole lake, which is `*`.
    scope: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PolicyView {
    scope: String,
    exists: bool,
    /// Each key's value in force.
    settings: Vec<Setting>,
    /// The defaults, and then all that is set at the scope and around it, the widest first.
    layers: Vec<Setting>,
    /// The keys with an edit at this scope, which `unset` takes back.
    edited: Vec<String>,
    /// All that set something.
    scopes: Vec<String>,
    is_paused: bool,
    last_run: Option<Event>,
    /// From when the worker may act. None if it is paused, or not in `auto` mode.
    next_run: Option<DateTime<Utc>>,
}

pub(super) async fn show(call: Call, AtScope { scope }: AtScope) -> Result<PolicyView> {
    let (maintainer, config) = (call.maintainer(), call.router.config());
    let (scope, policies) = (maintainer.full_scope(scope), call.state.policies(&config.policy).await?);
    let search = EventSearch { scope: if scope == LAKE { String::new() } else { scope.clone() }, ..Default::default() };
    let events = call.state.search_events(&search, Cursor::default(), EVENTS_READ).await?.items;
    let mut last_run = events.into_iter().find(|event| event.operation.parse::<Operation>().is_ok());
    last_run.iter_mut().filter(|_| !call.sees_values).for_each(conceal_event);
    let (settings, edits) = (maintainer.settings_at(&scope, &policies).await?, call.state.policy_edits().await?);
    let is_excluded = settings.iter().any(|setting| setting.key == "mode" && setting.value == "off");
    let acts = policies.at(&scope).mode == Mode::Auto && !is_excluded && !policies.is_paused();
    Ok(PolicyView {
        exists: maintainer.scope_exists(&scope).await?,
        layers: policies.layers(&scope),
        edited: edits.entries().filter(|(own, ..)| *own == scope).map(|(_, key, _)| key.to_owned()).collect(),
        scopes: policies.document().scopes().map(str::to_owned).collect(),
        is_paused: policies.is_paused(),
        next_run: policies.at(&scope).next_opening(call.now()).filter(|_| acts),
        last_run,
        settings,
        scope,
    })
}

#[derive(Serialize, JsonSchema)]
struct Version {
    version: i64,
    at: DateTime<Utc>,
    author: String,
    cause: String,
    changes: Vec<PolicyChange>,
}

impl From<PolicyVersion> for Version {
    fn from(PolicyVersion { version, at, author, cause, changes, .. }: PolicyVersion) -> Self {
        Self { version, at, author, cause, changes }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Revision {
    /// None if nothing changed.
    version: Option<Version>,
}

async fn revise(call: &Call, edit: PolicyEdit) -> Result<Revision> {
    Ok(Revision { version: call.maintainer().edit_policies(edit, &call.actor()).await?.map(Version::from) })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Edit {
    scope: Option<String>,
    /// By key, as the config file would have them.
    set: BTreeMap<String, Json>,
    unset: Vec<String>,
}

pub(super) async fn edit(call: Call, Edit { scope, set, unset }: Edit) -> Result<Revision> {
    let scope = call.maintainer().full_scope(scope);
    revise(&call, PolicyEdit::Change { scope, set: set.into_iter().collect(), unset }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pause {
    paused: bool,
}

pub(super) async fn pause(call: Call, Pause { paused }: Pause) -> Result<Revision> {
    revise(&call, PolicyEdit::Pause(paused)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToVersion {
    /// 0 is the time before any.
    version: i64,
}

pub(super) async fn roll_back(call: Call, ToVersion { version }: ToVersion) -> Result<Revision> {
    revise(&call, PolicyEdit::Rollback(version)).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Latest {
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct History {
    versions: Vec<Version>,
}

pub(super) async fn history(call: Call, Latest { limit }: Latest) -> Result<History> {
    Ok(History { versions: call.state.policy_history(limit.0).await?.into_iter().rev().map(Version::from).collect() })
}
