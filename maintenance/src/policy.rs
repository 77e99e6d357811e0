//! Showing and editing the policies, for commands and the console alike.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;
use tidegate_config::{LAKE, Mode, Policies, PolicyDocument, Setting, Source};
use tidegate_lake::Table;
use tidegate_model::{ByteSize, ErrorKind, Namespace, Result};
use tidegate_state::PolicyVersion;

use crate::Maintainer;

pub enum PolicyEdit {
    /// `unset` takes earlier edits back.
    Change {
        scope: String,
        set: Vec<(String, Json)>,
        unset: Vec<String>,
    },
    Rollback(i64),
    Pause(bool),
}

impl Maintainer {
    /// Makes a version of the file's policies, if they have changed. Its author is the file.
    pub async fn note_policy_file(&self) -> Result<()> {
        let author = self.config.file.display().to_string();
        self.state.revise_policies(&self.config.policy, &author, "the config file", |_| Ok(())).await.map(drop)
    }

    /// None if it changes nothing.
    pub async fn edit_policies(&self, edit: PolicyEdit, author: &str) -> Result<Option<PolicyVersion>> {
        self.note_policy_file().await?;
        let (file, mut restored) = (&self.config.policy, PolicyDocument::default());
        let is_odd = |scope: &str| scope != LAKE && scope.split('.').any(|part| matches!(part, "" | "*"));
        let cause = match &edit {
            PolicyEdit::Change { scope, set, .. } if !set.is_empty() && is_odd(scope) => {
                let problem = format!("scope: \"{scope}\" is not the name of a catalog, a namespace or a table");
                return Err(ErrorKind::Config
                    .error(problem)
                    .with_hint("A scope covers all that is in it, without a `*`."));
            }
            PolicyEdit::Change { set, .. } => if set.is_empty() { "unset" } else { "set" }.to_owned(),
            PolicyEdit::Pause(false) if file.get(LAKE, "paused") == Some(&Json::Bool(true)) => {
                let problem = format!("{} has paused = true; remove it there", self.config.file.display());
                return Err(ErrorKind::WrongState.error(problem));
            }
            PolicyEdit::Pause(is_paused) => if *is_paused { "pause" } else { "resume" }.to_owned(),
            PolicyEdit::Rollback(version) => {
                restored = file.edits_to(&self.state.policy_version(*version).await?.in_force());
                restored.unset(LAKE, "paused");
                format!("rollback to version {version}")
            }
        };
        let apply = |edits: &mut PolicyDocument| {
            let before = edits.clone();
            match &edit {
                PolicyEdit::Change { scope, set, unset } => {
                    if let Some(key) = unset.iter().find(|key| !edits.unset(scope, key)) {
                        return Err(ErrorKind::UndefinedObject.error(format!("no edit sets {key} for {scope}")));
                    }
                    set.iter().for_each(|(key, value)| edits.set(scope, key, value.clone()));
                }
                PolicyEdit::Pause(true) => edits.set(LAKE, "paused", true.into()),
                PolicyEdit::Pause(false) => _ = edits.unset(LAKE, "paused"),
                // A pause is no part of what is rolled back.
                PolicyEdit::Rollback(_) => {
                    *edits = restored.clone();
                    before.get(LAKE, "paused").into_iter().for_each(|paused| edits.set(LAKE, "paused", paused.clone()));
                }
            }
            // Only what changes is checked, so that an edit for a catalog that has since gone cannot block a pause.
            self.config.check_policy_edits(&before.edits_to(edits))
        };
        self.state.revise_policies(file, author, &cause, apply).await
    }

    /// A name that does not start with a catalog's is in the default catalog.
    pub fn full_scope(&self, scope: Option<String>) -> String {
        match scope.filter(|scope| !scope.is_empty() && scope != LAKE) {
            None => LAKE.into(),
            Some(scope) if scope.split('.').next().is_some_and(|first| self.config.catalogs.contains_key(first)) => {
                scope
            }
            Some(scope) => format!("{}.{scope}", self.lake.default_catalog()),
        }
    }

    async fn table_at(&self, scope: &str) -> Result<Option<Arc<Table>>> {
        match scope.matches('.').count() {
            ..2 => Ok(None),
            _ => self.lake.find_fresh_table(&self.lake.recall_table_name(scope).await?).await,
        }
    }

    pub async fn scope_exists(&self, scope: &str) -> Result<bool> {
        let Some((catalog, path)) = scope.split_once('.') else { return Ok(true) };
        Ok(self.table_at(scope).await?.is_some()
            || self.lake.catalog(catalog)?.namespace_properties(&Namespace::from_dotted(path)).await?.is_some())
    }

    /// Each key's value in force at the scope.
    pub async fn settings_at(&self, scope: &str, policies: &Policies) -> Result<Vec<Setting>> {
        let mut settings = policies.explain(scope);
        self.table_at(scope).await?.inspect(|table| apply_own(table, policies, &mut settings));
        Ok(settings)
    }
}

/// Shows where the table's own properties, or an exclusion, decide.
fn apply_own(table: &Table, policies: &Policies, settings: &mut [Setting]) {
    let policy = policies.for_table(&table.name);
    let exclusion = settings.iter().find(|setting| setting.key == "exclude").cloned();
    for setting in settings {
        let (property, least) = match setting.key.as_str() {
            "snapshot_max_age" => ("history.expire.max-snapshot-age-ms", policy.snapshot_max_age.as_millis()),
            "min_snapshots" => ("history.expire.min-snapshots-to-keep", policy.min_snapshots as u128),
            "target_file_size" if setting.value.is_null() => ("write.target-file-size-bytes", 0),
            "mode"
                if policy.mode == Mode::Off
                    && setting.value != "off"
                    && let Some(exclusion) = &exclusion =>
            {
                *setting = Setting { key: "mode".into(), value: "off".into(), ..exclusion.clone() };
                continue;
            }
            _ => continue,
        };
        let Some(own) = table.property::<u64>(property).ok().flatten().filter(|own| u128::from(*own) > least) else {
            continue;
        };
        setting.value = match setting.key.as_str() {
            "snapshot_max_age" => humantime::format_duration(Duration::from_millis(own)).to_string().into(),
            "target_file_size" => ByteSize(own).to_string().into(),
            _ => own.into(),
        };
        (setting.source, setting.scope) = (Source::Table, Some(property.into()));
    }
}
