//! Which dialect a statement is in, and which group it belongs to. These are pure functions.

use tidegate_config::{Action, Condition, Config, DEFAULT_GROUP, Dialect, OneOrMore, Principal, Protocol, Rule};
use tidegate_model::{Error, ErrorKind, StatementKind, TableName};

use super::explanation::{GroupChoice, Route};
use super::facts::{Client, Facts, TableEstimate};

fn holds<T>(part: &Option<OneOrMore<T>>, test: impl Fn(&T) -> bool) -> bool {
    part.as_ref().is_none_or(|items| items.0.iter().any(test))
}

/// `connection` is the application and the protocol. Without it, a part that asks for either does not hold.
fn matches_client(
    when: &Condition,
    config: &Config,
    principal: &Principal,
    connection: Option<(&str, Protocol)>,
) -> bool {
    holds(&when.user, |pattern| pattern.matches(&principal.name))
        && holds(&when.role, |role| config.has_role(principal, role))
        && holds(&when.application, |pattern| connection.is_some_and(|(application, _)| pattern.matches(application)))
        && holds(&when.protocol, |protocol| connection.is_some_and(|(_, own)| own == *protocol))
}

/// The parts that can be judged before the statement is parsed.
fn matches_text(when: &Condition, config: &Config, client: &Client, statement: StatementKind) -> bool {
    matches_client(when, config, &client.principal, Some((&client.application, client.protocol)))
        && holds(&when.statement, |kind| *kind == statement)
}

fn matches(when: &Condition, config: &Config, facts: &Facts) -> bool {
    matches_as(when, config, facts, &facts.client.application, facts.estimate.bytes)
}

/// Had the statement that application name, and those bytes to scan.
pub(crate) fn matches_as(when: &Condition, config: &Config, facts: &Facts, application: &str, bytes: u64) -> bool {
    matches_client(when, config, &facts.client.principal, Some((application, facts.client.protocol)))
        && holds(&when.statement, |kind| *kind == facts.statement)
        && matches_plan(when, facts, bytes)
}

/// Whether no query of this client can read the table without meeting the condition.
pub(crate) fn matches_every_read(
    when: &Condition,
    config: &Config,
    (principal, connection): (&Principal, Option<(&str, Protocol)>),
    table: &TableName,
) -> bool {
    matches_client(when, config, principal, connection)
        && holds(&when.statement, |kind| *kind == StatementKind::Select)
        && holds(&when.table, |pattern| pattern.matches(&table.to_string()))
        && (when.shape.is_none() && when.health.is_none() && when.min_bytes.is_none() && when.max_bytes.is_none())
}

/// The group that the rules give the statement under that application name, whatever its session has chosen.
pub(crate) fn ruled_group<'a>(config: &'a Config, facts: &Facts, application: &str) -> &'a str {
    let group = |Rule { when, action }: &'a Rule| {
        let Action::Group(group) = action else { return None };
        matches_as(when, config, facts, application, facts.estimate.bytes).then_some(group.as_str())
    };
    config.rules.iter().find_map(group).unwrap_or(DEFAULT_GROUP)
}

/// Those that the rules could give to some statement of this client.
pub(crate) fn groups_within_reach<'a>(
    config: &'a Config,
    principal: &Principal,
    connection: Option<(&str, Protocol)>,
) -> Vec<&'a str> {
    let mut groups = Vec::new();
    for Rule { when, action } in
        config.rules.iter().filter(|rule| matches_client(&rule.when, config, principal, connection))
    {
        let Action::Group(group) = action else { continue };
        groups.push(group.as_str());
        if !when.needs_plan() && when.statement.is_none() {
            return groups;
        }
    }
    groups.push(DEFAULT_GROUP);
    groups
}

/// A part that asks for something unknown does not hold.
fn matches_plan(when: &Condition, facts: &Facts, bytes: u64) -> bool {
    let tables = || facts.tables.iter().map(|table| &table.table).chain(&facts.targets);
    let bytes = facts.shape.map(|_| bytes);
    holds(&when.table, |pattern| tables().any(|table| pattern.matches(table)))
        && holds(&when.shape, |shape| Some(*shape) == facts.shape)
        && when.min_bytes.is_none_or(|min| bytes.is_some_and(|bytes| bytes >= min.0))
        && when.max_bytes.is_none_or(|max| bytes.is_some_and(|bytes| bytes <= max.0))
        && holds(&when.health, |health| Some(*health) == facts.tables.iter().filter_map(TableEstimate::health).max())
}

/// That of the session's group, or else of the group that the rules give without a plan.
pub(crate) fn dialect(config: &Config, client: &Client, statement: StatementKind) -> Dialect {
    let by_rule = || {
        config.rules.iter().find_map(|Rule { when, action }| match action {
            Action::Group(group) if !when.needs_plan() && matches_text(when, config, client, statement) => Some(group),
            _ => None,
        })
    };
    let group = client.group.as_ref().or_else(by_rule).map_or(DEFAULT_GROUP, String::as_str);
    config.groups.get(group).map_or(Dialect::Postgres, |group| group.dialect)
}

/// The first rule that matches decides. A session's own group overrides the rule's group, but never a rejection.
pub(super) fn apply(config: &Config, facts: Facts) -> Route {
    let matched = config.rules.iter().enumerate().find(|(_, Rule { when, action })| {
        // Routing must never change what a statement means.
        let keeps_dialect = match action {
            Action::Group(group) => config.groups.get(group).is_some_and(|group| group.dialect == facts.dialect),
            Action::Reject(_) => true,
        };
        keeps_dialect && matches(when, config, &facts)
    });
    let cite = |index: usize, rule: &Rule| GroupChoice::Rule { number: index + 1, when: rule.when.to_string() };
    let (group, choice) = match (matched, &facts.client.group) {
        (Some((index, rule @ Rule { action: Action::Reject(message), .. })), _) => {
            let rejection = ErrorKind::PermissionDenied.error(message);
            let hint = format!("Routing rule {} rejected the statement.", index + 1);
            return Route::new(String::new(), cite(index, rule), facts, Some(rejection.with_hint(hint)));
        }
        (_, Some(group)) => (group.clone(), GroupChoice::Session),
        (Some((index, rule @ Rule { action: Action::Group(group), .. })), None) => (group.clone(), cite(index, rule)),
        (None, None) => (DEFAULT_GROUP.to_owned(), GroupChoice::NoRule),
    };
    let objection = objection(config, &group, &facts);
    Route::new(group, choice, facts, objection)
}

/// Why the group will not have the statement, whatever its engines could do.
fn objection(config: &Config, name: &str, facts: &Facts) -> Option<Error> {
    let is_gone = |what: &str, name: &str| {
        let error = ErrorKind::UndefinedObject.error(format!("the session's {what} \"{name}\" is not in the config"));
        Some(error.with_hint(format!("It was removed after the session chose it. SET tidegate.{what} anew.")))
    };
    let Some(group) = config.groups.get(name) else { return is_gone("group", name) };
    let (statement, dialect) = (facts.statement, group.dialect);
    let permissions = config.permissions(&facts.client.principal);
    let denied = |what: &str, name: &str| {
        Some(ErrorKind::PermissionDenied.error(format!("permission denied for {what} {name}")))
    };
    // An engine can be chosen from the statement's own groups, and from any that the user could have chosen.
    let may_use = |engine: &String| {
        let open = config.groups.keys().filter(|other| *other == name || permissions.may_choose_group(other));
        let mut pools = open.flat_map(|other| config.group_and_fallbacks(other)).flat_map(|(_, group)| &group.engines);
        permissions.is_administrator() || pools.any(|own| own == engine)
    };
    match &facts.client.engine {
        _ if facts.is_introspection() => None,
        _ if facts.client.group.is_some() && !permissions.may_choose_group(name) => denied("group", name),
        // Native text is not checked against the grants on tables.
        _ if dialect.is_native() && !facts.is_internal && !permissions.is_granted_group(name) => denied("group", name),
        _ if !group.accepts(statement) => {
            let problem = format!("the group \"{name}\" does not accept {statement} statements");
            Some(ErrorKind::PermissionDenied.error(problem))
        }
        _ if facts.is_internal => None,
        _ if dialect != facts.dialect => {
            Some(ErrorKind::Unsupported.error(format!("the group \"{name}\" takes only the {dialect} dialect")))
        }
        Some(engine) if !config.engines.contains_key(engine) => is_gone("engine", engine),
        Some(engine) if !may_use(engine) => denied("engine", engine),
        _ => None,
    }
}
