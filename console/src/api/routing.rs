//! Groups, engines and rules, and the route of any statement.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_config::{Action, Principal, Proof, Protocol};
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_router::{EngineStatus, GroupStatus, Login, Route};
use tidegate_state::Traffic;

use super::call::Call;
use super::endpoint::Nothing;

#[derive(Serialize, JsonSchema)]
pub(super) struct Routing {
    engines: Vec<EngineView>,
    groups: Vec<GroupView>,
    rules: Vec<RuleView>,
}

#[derive(Serialize, JsonSchema)]
struct EngineView {
    #[serde(flatten)]
    status: EngineStatus,
    traffic: TrafficView,
}

#[derive(Serialize, JsonSchema)]
struct GroupView {
    #[serde(flatten)]
    status: GroupStatus,
    traffic: TrafficView,
}

#[derive(Serialize, JsonSchema)]
struct RuleView {
    when: String,
    /// None if it rejects.
    group: Option<String>,
}

/// Of all routers, in the last 24 hours. Quantiles are good to 5%.
#[derive(Serialize, JsonSchema)]
struct TrafficView {
    queries: u64,
    failed: u64,
    median_ms: Option<f64>,
    p95_ms: Option<f64>,
    mean_queued_ms: f64,
    cost: f64,
}

pub(super) async fn show(call: Call, _: Nothing) -> Result<Routing> {
    let all = call.state.traffic(call.now() - TimeDelta::days(1)).await?;
    let traffic = |is_own: &dyn Fn(&(String, String)) -> bool| {
        let mut sum = Traffic::default();
        all.iter().filter(|(key, _)| is_own(key)).for_each(|(_, part)| sum.add(part));
        TrafficView {
            queries: sum.queries,
            failed: sum.failed,
            median_ms: sum.quantile_ms(0.5),
            p95_ms: sum.quantile_ms(0.95),
            mean_queued_ms: sum.queued.as_secs_f64() * 1e3 / sum.queries.max(1) as f64,
            cost: sum.cost,
        }
    };
    let engine = |status: EngineStatus| EngineView { traffic: traffic(&|(_, engine)| *engine == status.name), status };
    let group = |status: GroupStatus| GroupView { traffic: traffic(&|(group, _)| *group == status.name), status };
    let config = call.router.config();
    let rules = config.rules.iter().map(|rule| RuleView {
        when: rule.when.to_string(),
        group: if let Action::Group(name) = &rule.action { Some(name.clone()) } else { None },
    });
    Ok(Routing {
        engines: call.router.engine_statuses().into_iter().map(engine).collect(),
        groups: call.router.group_statuses().into_iter().map(group).collect(),
        rules: rules.collect(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Question {
    /// It is planned, and not run.
    sql: String,
    /// The user that rules see. By default the caller, with their own grants.
    user: Option<String>,
    #[serde(default)]
    application: String,
    /// postgres, flight, mysql or mcp.
    protocol: Option<String>,
}

pub(super) async fn explain(call: Call, Question { sql, user, application, protocol }: Question) -> Result<Route> {
    let principal = match user {
        None => call.principal()?.clone(),
        Some(name) if call.sees_values => Principal { name, proof: Proof::Operator },
        Some(_) => {
            return Err(ErrorKind::PermissionDenied.error("user: only an admin without masks may ask as another"));
        }
    };
    let unknown = || ErrorKind::InvalidParameter.error("protocol: write postgres, flight, mysql or mcp");
    let protocol = protocol.map_or(Some(Protocol::Postgres), |name| Protocol::named(&name)).ok_or_else(unknown)?;
    let mut session =
        call.router.open_session(Login { principal, catalog: None, application, protocol, settings: Vec::new() })?;
    session.explain_route(&sql).await.map_err(|error: Error| error.about("sql"))
}
