//! Which guards apply: those of the user, their roles, the protocol, the groups and the session, all together.

use std::borrow::Cow;

use tidegate_config::{Config, Guard, Principal, Protocol};
use tidegate_lake::{Masks, Table};
use tidegate_model::{ErrorKind, Result, TableName};

use crate::Router;
use crate::pipeline::Request;
use crate::route::{Route, groups_within_reach, matches_every_read, ruled_group};
use crate::session::{Identity, Settings};

/// Each with the words that name it in a message.
#[derive(Default)]
pub(crate) struct Stack<'a>(Vec<(Cow<'static, str>, Cow<'a, Guard>)>);

impl<'a> Stack<'a> {
    fn of_user(config: &'a Config, principal: &Principal, groups: impl FnOnce() -> Vec<&'a str>) -> Self {
        let mut stack = Self::default();
        if !config.guards.is_empty() {
            stack.add(config, config.guards_of(principal));
            let groups = groups().into_iter().flat_map(|group| config.group_and_fallbacks(group));
            stack.add(config, groups.flat_map(|(_, group)| &group.guards));
        }
        stack
    }

    /// Outside any session. Rules on the protocol count if they leave the user no unguarded one.
    pub fn of_principal(config: &'a Config, principal: &Principal) -> Self {
        let is_guarded = |group: &&str| config.group_and_fallbacks(group).any(|(_, group)| !group.guards.is_empty());
        Self::of_user(config, principal, || {
            let served = [Protocol::Postgres, Protocol::Flight, Protocol::Mcp]
                .into_iter()
                .chain(config.listen.mysql.map(|_| Protocol::MySql));
            let mut reach: Vec<_> = served.map(|own| groups_within_reach(config, principal, Some(("", own)))).collect();
            if !reach.iter().all(|groups| groups.iter().any(is_guarded)) {
                reach.clear();
            }
            [reach.concat(), groups_within_reach(config, principal, None)].concat()
        })
    }

    fn check_ungated(
        &self,
        config: &Config,
        client: (&Principal, Option<(&str, Protocol)>),
        table: &TableName,
    ) -> Result<()> {
        match self.find(|guard| guard.approvals.iter().any(|when| matches_every_read(when, config, client, table))) {
            Some(guard) => Err(ErrorKind::PermissionDenied
                .error(format!("{guard} shows table {table} only to a query that is approved"))),
            None => Ok(()),
        }
    }

    /// `groups` are those that the rules give. Choosing another takes none of their guards away.
    fn of_session(
        config: &'a Config,
        identity: &Identity,
        settings: &Settings,
        groups: impl FnOnce() -> Vec<&'a str>,
    ) -> Self {
        let mut stack = Self::of_user(config, &identity.principal, groups);
        let chosen = settings.group().into_iter().flat_map(|group| config.group_and_fallbacks(group));
        stack.add(config, chosen.flat_map(|(_, group)| &group.guards));
        stack.add(config, settings.guard_names());
        if identity.protocol == Protocol::Mcp {
            stack.add(config, &config.mcp.guards);
            let read_only = config.mcp.read_only.then(|| Guard::of_session(true, None, None));
            stack.0.extend(read_only.map(|guard| ("the config's [mcp]".into(), Cow::Owned(guard))));
        }
        stack.0.extend(settings.own_guard().map(|guard| ("the session".into(), Cow::Owned(guard))));
        stack
    }

    /// With the guards of every group that a statement of the session could go to. Masks come before the plan that decides.
    pub fn within_reach(config: &'a Config, identity: &Identity, settings: &Settings) -> Self {
        Self::of_session(config, identity, settings, || {
            let reach = |own: &String| groups_within_reach(config, &identity.principal, Some((own, identity.protocol)));
            identity.account.applications(settings.application(), config).iter().flat_map(reach).collect()
        })
    }

    fn add(&mut self, config: &'a Config, names: impl IntoIterator<Item = impl AsRef<str>>) {
        for (name, guard) in names.into_iter().filter_map(|name| config.guards.get_key_value(name.as_ref())) {
            if self.0.iter().all(|(_, known)| !std::ptr::eq(&**known, guard)) {
                self.0.push((format!("the guard \"{name}\"").into(), Cow::Borrowed(guard)));
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Guard)> {
        self.0.iter().map(|(name, guard)| (&**name, &**guard))
    }

    /// The name of the first guard of which that is true.
    pub fn find(&self, test: impl Fn(&Guard) -> bool) -> Option<&str> {
        self.iter().find(|(_, guard)| test(guard)).map(|(name, _)| name)
    }

    pub fn has_masks(&self) -> bool {
        self.find(|guard| !guard.masks.is_empty()).is_some()
    }

    pub fn masks(&self, table: &Table) -> Masks {
        Masks::of(table, self.iter().map(|(_, guard)| guard))
    }
}

impl Request {
    pub fn guards_within_reach(&self) -> Stack<'_> {
        Stack::within_reach(self.config(), &self.identity, &self.settings)
    }

    pub(super) fn applications(&self) -> Vec<String> {
        self.identity.account.applications(self.settings.application(), self.config())
    }

    /// For what would show a table's values without a query of it, which is what an approval holds.
    pub fn check_ungated(&self, table: &TableName) -> Result<()> {
        let (stack, Identity { principal, protocol, .. }) = (self.guards_within_reach(), &*self.identity);
        let check = |name: &String| stack.check_ungated(self.config(), (principal, Some((name, *protocol))), table);
        self.applications().iter().try_for_each(check)
    }

    pub(super) fn guards(&self, route: &Route) -> Stack<'_> {
        if self.is_native() {
            return self.guards_within_reach();
        }
        let config = self.config();
        Stack::of_session(config, &self.identity, &self.settings, || {
            let ruled =
                self.applications().into_iter().map(|application| ruled_group(config, &route.facts, &application));
            ruled.chain(config.groups.get_key_value(&route.group).map(|(name, _)| name.as_str())).collect()
        })
    }
}

impl Router {
    /// For a client of the served catalog, which reads and writes files by itself, past any guard.
    pub async fn check_catalog_call(
        &self,
        principal: &Principal,
        table: Option<&TableName>,
        writes: bool,
    ) -> Result<()> {
        let config = self.config();
        let stack = Stack::of_principal(&config, principal);
        // A commit can name another table's files.
        let bars_writes = |guard: &Guard| guard.read_only || !guard.masks.is_empty() || !guard.approvals.is_empty();
        if let Some(guard) = stack.find(bars_writes).filter(|_| writes) {
            return Err(ErrorKind::PermissionDenied.error(format!("{guard} allows no changes through the catalog")));
        }
        table.iter().try_for_each(|name| stack.check_ungated(&config, (principal, None), name))?;
        let Some(name) = table.filter(|_| stack.has_masks()) else { return Ok(()) };
        match self.lake.find_fresh_table(name).await? {
            Some(table) if !stack.masks(&table).is_empty() => Err(ErrorKind::PermissionDenied
                .error(format!("table {name} has masked columns, and its files would show them"))
                .with_hint("Query it through tidegate.")),
            _ => Ok(()),
        }
    }
}
