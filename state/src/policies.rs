//! The history of the policies. A version holds what the config file said, and the edits that lay over it.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tidegate_config::{Policies, PolicyDocument};
use tidegate_model::{ErrorKind, Result};

use crate::{State, from_json, stored, to_json};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyVersion {
    pub version: i64,
    pub at: DateTime<Utc>,
    pub author: String,
    pub cause: String,
    pub changes: Vec<PolicyChange>,
    pub file: PolicyDocument,
    pub edits: PolicyDocument,
}

/// Null stands for a key that is not set at the scope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyChange {
    pub scope: String,
    pub key: String,
    pub before: Json,
    pub after: Json,
}

impl PolicyVersion {
    pub fn in_force(&self) -> PolicyDocument {
        self.file.with_edits(&self.edits)
    }
}

impl State {
    /// This process's file, under the latest edits.
    pub async fn policies(&self, file: &PolicyDocument) -> Result<Policies> {
        Policies::new(file, &self.policy_edits().await?)
    }

    pub async fn policy_edits(&self) -> Result<PolicyDocument> {
        Ok(self.policy_history(1).await?.pop().unwrap_or_default().edits)
    }

    /// The latest `limit` versions, oldest first.
    pub async fn policy_history(&self, limit: u32) -> Result<Vec<PolicyVersion>> {
        let select = sqlx::query_scalar("SELECT record FROM policy_versions ORDER BY version DESC LIMIT $1");
        stored(select.bind(i64::from(limit)).fetch_all(&self.pool).await)?.into_iter().rev().map(from_json).collect()
    }

    /// Version 0 sets nothing, so that the first can be rolled back too.
    pub async fn policy_version(&self, version: i64) -> Result<PolicyVersion> {
        if version == 0 {
            return Ok(PolicyVersion::default());
        }
        let select = sqlx::query_scalar("SELECT record FROM policy_versions WHERE version = $1").bind(version);
        let missing = || ErrorKind::UndefinedObject.error(format!("there is no policy version {version}"));
        from_json(stored(select.fetch_optional(&self.pool).await)?.ok_or_else(missing)?)
    }

    /// Adds a version of `file` and of what `edit` makes of the latest edits, unless both are as they were.
    pub async fn revise_policies(
        &self,
        file: &PolicyDocument,
        author: &str,
        cause: &str,
        edit: impl Fn(&mut PolicyDocument) -> Result<()>,
    ) -> Result<Option<PolicyVersion>> {
        loop {
            let latest = self.policy_history(1).await?.pop().unwrap_or_default();
            let mut edits = latest.edits.clone();
            edit(&mut edits)?;
            if (&latest.file, &latest.edits) == (file, &edits) {
                return Ok(None);
            }
            let before = latest.in_force();
            let change = |(scope, key, after): (&str, &str, &Json)| PolicyChange {
                scope: scope.into(),
                key: key.into(),
                before: before.get(scope, key).cloned().unwrap_or_default(),
                after: after.clone(),
            };
            let next = PolicyVersion {
                version: latest.version + 1,
                at: self.host.clock.now(),
                author: author.into(),
                cause: cause.into(),
                changes: before.edits_to(&file.with_edits(&edits)).entries().map(change).collect(),
                file: file.clone(),
                edits,
            };
            let insert = sqlx::query("INSERT INTO policy_versions VALUES ($1, $2) ON CONFLICT DO NOTHING");
            // Of two authors at once, the later one starts again from the earlier one's version.
            if stored(insert.bind(next.version).bind(to_json(&next)?).execute(&self.pool).await)?.rows_affected() == 1 {
                return Ok(Some(next));
            }
        }
    }
}
