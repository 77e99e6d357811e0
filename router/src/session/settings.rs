//! A session's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_config::{Config, Principal, Protocol};
use tidegate_model::{Error, ErrorKind, Result, nearest_spelling};
use tidegate_sql::Zone;
use tidegate_sql::system::Setting;
use tidegate_sql::text::{DateOrder, Style, quote_identifier, split_names};

use super::definitions::{DEFINITIONS, Definition, REPORTED, Takes, duration};
use super::guarded::{GUARDS, TIGHTENING};

/// An application may keep values of its own, under names with a dot.
const MAX_CUSTOM: usize = 1000;
pub(super) const TRANSACTION_MODES: [&str; 3] =
    ["transaction_isolation", "transaction_read_only", "transaction_deferrable"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    user: String,
    /// Only those that were set, by their proper names.
    values: BTreeMap<String, String>,
    schemas: Vec<String>,
    style: Style,
}

fn definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
}

fn unrecognized(name: &str) -> Error {
    let nearest = nearest_spelling(name, DEFINITIONS.iter().map(|setting| setting.name)).unwrap_or_default();
    let error = ErrorKind::UndefinedObject.error(format!("unrecognized configuration parameter \"{name}\""));
    error.with_hint(format!("The nearest is \"{nearest}\"."))
}

fn proper_name(name: &str) -> Result<String> {
    let is_custom = name.contains('.') && !name.to_lowercase().starts_with("tidegate.");
    definition(name)
        .map(|own| own.name.to_owned())
        .or_else(|| is_custom.then(|| name.to_lowercase()))
        .ok_or_else(|| unrecognized(name))
}

impl Settings {
    pub fn new(user: &str, protocol: Protocol) -> Self {
        let style = Style { has_mysql_literals: protocol == Protocol::MySql, ..Style::default() };
        let mut settings = Self { user: user.to_owned(), values: BTreeMap::new(), schemas: Vec::new(), style };
        settings.derive("search_path");
        settings
    }

    /// The values of a `SET` as one text.
    pub fn join(name: &str, values: &[String]) -> String {
        let item = |value: &String| {
            if name.eq_ignore_ascii_case("search_path") { quote_identifier(value) } else { value.clone() }
        };
        values.iter().map(item).collect::<Vec<_>>().join(", ")
    }

    pub fn set(&mut self, name: &str, value: &str, config: &Config, principal: &Principal) -> Result<()> {
        let (name, own) = (proper_name(name)?, definition(name));
        let check_among = |what: &str, names: Vec<&str>| match value.is_empty() || names.contains(&value) {
            true => Ok(()),
            false => {
                let error = ErrorKind::InvalidParameter.error(format!("there is no {what} named \"{value}\""));
                Err(error.with_hint(format!("The {what}s are: {}.", names.join(", "))))
            }
        };
        let denied =
            |what: &str| Err(ErrorKind::PermissionDenied.error(format!("permission denied for {what} {value}")));
        match own.map(|own| own.takes) {
            Some(Takes::Engine) => check_among("engine", config.engines.keys().map(String::as_str).collect())?,
            Some(Takes::Group) if !value.is_empty() && !config.permissions(principal).may_choose_group(value) => {
                return denied("group");
            }
            Some(Takes::Group) => check_among("group", config.groups.keys().map(String::as_str).collect())?,
            Some(Takes::Role) if value != self.user && (value, name.as_str()) != ("none", "role") => {
                return denied("role");
            }
            None if self.values.len() >= MAX_CUSTOM => {
                return Err(ErrorKind::TooLarge.error(format!("a session can hold at most {MAX_CUSTOM} settings")));
            }
            _ => {}
        }
        let value = own.map_or_else(|| Ok(value.to_owned()), |own| own.normalized(value, self.value(own.name)))?;
        match own.map(|own| own.takes) {
            Some(Takes::Guards) => return self.tighten(GUARDS, Some(self.with_guards(value.split(','), config)?)),
            // Leaving the group again takes none of its guards away.
            Some(Takes::Group) => {
                let guards = config.group_and_fallbacks(&value).flat_map(|(_, group)| &group.guards);
                let all = Some(self.with_guards(guards.map(String::as_str), config)?).filter(|all| !all.is_empty());
                self.tighten(GUARDS, all)?;
            }
            _ if TIGHTENING.contains(&name.as_str()) => return self.tighten(&name, Some(value)),
            _ => {}
        }
        self.values.insert(name.clone(), value);
        self.derive(&name);
        Ok(())
    }

    fn tighten(&mut self, name: &str, value: Option<String>) -> Result<()> {
        let mut next = self.clone();
        next.values.remove(name);
        next.values.extend(value.map(|value| (name.to_owned(), value)));
        self.check_tightened_by(&next).map(|()| *self = next)
    }

    /// Puts one setting back as it was in `initial`, or all but the transaction's own and the guards.
    pub fn restore(&mut self, name: Option<&str>, initial: &Self) -> Result<()> {
        let Some(name) = name.map(proper_name).transpose()? else {
            let stays = |name: &str| TRANSACTION_MODES.contains(&name) || TIGHTENING.contains(&name);
            let kept: Vec<_> = self.values.extract_if(.., |name, _| stays(name)).collect();
            self.clone_from(initial);
            self.values.extend(kept);
            return Ok(());
        };
        if TIGHTENING.contains(&name.as_str()) {
            return self.tighten(&name, initial.values.get(&name).cloned());
        }
        match initial.values.get(&name) {
            Some(value) => self.values.insert(name.clone(), value.clone()),
            None => self.values.remove(&name),
        };
        self.derive(&name);
        Ok(())
    }

    /// So that a change of the defaults leaves the transaction that is under way as it is.
    pub(super) fn fix_transaction_modes(&mut self) {
        for name in TRANSACTION_MODES {
            self.values.insert(name.to_owned(), self.value(name).to_owned());
        }
    }

    fn derive(&mut self, changed: &str) {
        let value = self.value(changed);
        match changed {
            // A schema named after the user would cost each query a further look-up, so it must be named outright.
            "search_path" => {
                self.schemas = split_names(value, ',').into_iter().filter(|name| name != "$user").collect()
            }
            "TimeZone" => self.style.zone = Zone::for_session(value).map(|(zone, _)| zone).unwrap_or_default(),
            "DateStyle" if value.ends_with("DMY") => self.style.date_order = DateOrder::Dmy,
            "DateStyle" if value.ends_with("YMD") => self.style.date_order = DateOrder::Ymd,
            "DateStyle" => self.style.date_order = DateOrder::Mdy,
            _ => {}
        }
    }

    /// Whether the name is meant for tidegate, and not for an engine.
    pub fn is_ours(name: &str) -> bool {
        name.starts_with("tidegate.") || definition(name).is_some()
    }

    /// None unless it was set.
    pub(super) fn own_value(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// By its proper name.
    pub fn value(&self, name: &str) -> &str {
        match self.values.get(name) {
            Some(value) => value,
            None if name == "session_authorization" => &self.user,
            None if TRANSACTION_MODES.contains(&name) => self.value(&format!("default_{name}")),
            None => definition(name).map_or("", |own| own.default),
        }
    }

    /// The setting's proper name, and its value.
    pub fn get(&self, name: &str) -> Result<(String, &str)> {
        let proper =
            proper_name(name).ok().filter(|proper| definition(proper).is_some() || self.values.contains_key(proper));
        proper.map(|proper| (proper.clone(), self.value(&proper))).ok_or_else(|| unrecognized(name))
    }

    pub fn all(&self, initial: &Self) -> Vec<Setting> {
        let custom = self.values.keys().map(String::as_str).filter(|name| definition(name).is_none());
        let setting = |name: &str| Setting {
            name: name.to_owned(),
            value: self.value(name).to_owned(),
            initial: initial.value(name).to_owned(),
            is_fixed: definition(name).is_some_and(|own| own.takes == Takes::Nothing),
        };
        let mut all: Vec<_> = DEFINITIONS.iter().map(|own| own.name).chain(custom).map(setting).collect();
        all.sort_by_key(|setting| setting.name.to_lowercase());
        all
    }

    pub fn reported(&self) -> impl Iterator<Item = (&'static str, String)> {
        REPORTED.into_iter().map(|name| (name, self.value(name).to_owned()))
    }

    pub fn application(&self) -> &str {
        self.value("application_name")
    }

    pub fn search_path(&self) -> &[String] {
        &self.schemas
    }

    pub fn has_chosen_schema(&self) -> bool {
        self.values.contains_key("search_path")
    }

    pub fn style(&self) -> &Style {
        &self.style
    }

    pub fn timeout(&self) -> Option<Duration> {
        duration(self.values.get("statement_timeout")?).filter(|timeout| !timeout.is_zero())
    }

    pub fn is_read_only(&self) -> bool {
        self.value("transaction_read_only") == "on"
    }

    pub fn repeats_reads(&self) -> bool {
        self.value("transaction_isolation") == "repeatable read"
    }

    pub fn engine(&self) -> Option<&str> {
        Some(self.value("tidegate.engine")).filter(|name| !name.is_empty())
    }

    pub fn group(&self) -> Option<&str> {
        Some(self.value("tidegate.group")).filter(|name| !name.is_empty())
    }
}
