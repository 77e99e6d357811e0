//! The engines and groups as they are now, for those who watch the router.

use schemars::JsonSchema;
use serde::Serialize;
use tidegate_config::Principal;

use crate::Router;
use crate::admission::Load;
use crate::guard::Stack;

#[derive(Serialize, JsonSchema)]
pub struct Occupancy {
    pub running: usize,
    pub queued: usize,
    pub max_running: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct EngineStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// Why it is down. None while it is up.
    pub problem: Option<String>,
    #[serde(flatten)]
    pub load: Occupancy,
}

#[derive(Serialize, JsonSchema)]
pub struct GroupStatus {
    pub name: String,
    pub engines: Vec<String>,
    pub strategy: String,
    pub fallback: Option<String>,
    #[serde(flatten)]
    pub load: Occupancy,
}

impl From<Load> for Occupancy {
    fn from(Load { running, queued, capacity }: Load) -> Self {
        Self { running, queued, max_running: Some(capacity).filter(|limit| *limit < usize::MAX) }
    }
}

impl Router {
    pub fn engine_statuses(&self) -> Vec<EngineStatus> {
        let setup = self.setup();
        let statuses = setup.engines.by_name.values().map(|member| EngineStatus {
            name: member.name.clone(),
            kind: member.settings.kind.to_string(),
            problem: member.monitor.breaker().cause().map(str::to_owned),
            load: self.admission.load(&member.name).into(),
        });
        statuses.collect()
    }

    pub fn group_statuses(&self) -> Vec<GroupStatus> {
        let config = self.config();
        let statuses = config.groups.iter().map(|(name, group)| GroupStatus {
            name: name.clone(),
            engines: group.engines.clone(),
            strategy: group.strategy.to_string(),
            fallback: group.fallback.clone(),
            load: self.admission.group_load(name).into(),
        });
        statuses.collect()
    }

    pub fn result_cache_size(&self) -> u64 {
        self.setup().results.size()
    }

    /// Whether any column could be masked for them.
    pub fn has_masks_for(&self, principal: &Principal) -> bool {
        Stack::of_principal(&self.config(), principal).has_masks()
    }
}
