//! Routing: a rule picks a group, the engines' limits decide which are eligible, and the group's strategy ranks those.

mod decide;
mod explanation;

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use tidegate_config::{DEFAULT_GROUP, Strategy};
use tidegate_engines::PreparedQuery;
use tidegate_model::Result;
use tidegate_sql::QueryPlan;

use decide::{Caller, Load};
pub use explanation::Route;
use explanation::{GroupChoice, TableEstimate, Verdict};

use crate::engines::Member;
use crate::pipeline::Request;

type Chosen = (Arc<Member>, Box<dyn PreparedQuery>);

impl Request {
    /// The group for a statement that reads no table.
    pub fn group(&self) -> (&str, GroupChoice) {
        self.group_for(&[])
    }

    fn group_for(&self, tables: &[TableEstimate]) -> (&str, GroupChoice) {
        let caller = Caller {
            user: &self.identity.user,
            application: self.settings.application(),
            protocol: self.identity.protocol,
        };
        let rules = &self.router.config.rules;
        match (self.settings.group(), decide::first_match(rules, &caller, tables)) {
            (Some(group), _) => (group, GroupChoice::Session),
            (None, Some(index)) => {
                (&rules[index].group, GroupChoice::Rule { number: index + 1, when: rules[index].when.to_string() })
            }
            (None, None) => (DEFAULT_GROUP, GroupChoice::NoRule),
        }
    }

    pub async fn route(&self, plan: &Arc<QueryPlan>) -> Result<(Route, Option<Chosen>)> {
        let tables: Vec<_> = plan.scans.iter().map(TableEstimate::of).collect();
        let (group, rule) = self.group_for(&tables);
        let mut route = Route::new(group, rule, plan.scanned(), tables);
        let engines = &self.router.engines;
        let only = match self.settings.engine() {
            _ if reads_view(plan) => Some((&engines.embedded_member, "only it reads views and metadata tables")),
            Some(name) => engines.by_name.get(name).map(|member| (member, "the session set tidegate.engine")),
            None => None,
        };
        if let Some((member, reason)) = only {
            route.is_pinned = true;
            let chosen = self.choose(plan, vec![member], group, reason, &mut route).await?;
            return Ok((route, chosen));
        }
        let groups = &self.router.config.groups;
        let chain = std::iter::successors(groups.get_key_value(group), |(_, group)| {
            groups.get_key_value(group.fallback.as_ref()?)
        });
        for (name, group) in chain.collect::<Vec<_>>() {
            let mut members: Vec<_> = group.engines.iter().filter_map(|name| engines.by_name.get(name)).collect();
            members.retain(|member| route.engines.iter().all(|verdict| verdict.engine != member.name));
            decide::rank(&mut members, group.strategy, |member| Load {
                running: member.running(),
                latency: member.latency(self.statement.fingerprint()),
            });
            let reason = match group.strategy {
                Strategy::Cost => "the first eligible engine in the group's list",
                Strategy::Latency => "the fastest eligible engine for this query's shape, or one not yet tried",
                Strategy::Throughput => "the least busy eligible engine",
            };
            if let Some(chosen) = self.choose(plan, members, name, reason, &mut route).await? {
                return Ok((route, Some(chosen)));
            }
        }
        Ok((route, None))
    }

    /// Takes the first of the ranked engines that is eligible, and gives every one its verdict.
    async fn choose(
        &self,
        plan: &Arc<QueryPlan>,
        ranked: Vec<&Arc<Member>>,
        group: &str,
        reason: &str,
        route: &mut Route,
    ) -> Result<Option<Chosen>> {
        if ranked.iter().any(|member| member.settings.min_health.is_some()) {
            self.assess_tables(plan, route).await?;
        }
        let mut chosen: Option<Chosen> = None;
        for member in ranked {
            let passed_over = match (decide::exceeded_limits(&member.settings, route), &chosen) {
                (Some(limits), _) => Some(limits),
                (None, Some((winner, _))) => Some(format!("ranks after {}", winner.name)),
                (None, None) => match member.engine.prepare(plan).await {
                    Ok(prepared) => {
                        (route.engine, route.sql) = (Some(member.name.clone()), prepared.sql().map(str::to_owned));
                        chosen = Some((member.clone(), prepared));
                        None
                    }
                    Err(declined) => Some(declined.0),
                },
            };
            let (taken, reason) = (passed_over.is_none(), passed_over.unwrap_or_else(|| reason.to_owned()));
            route.engines.push(Verdict { engine: member.name.clone(), group: group.to_owned(), taken, reason });
        }
        Ok(chosen)
    }

    /// Reads all manifests of a snapshot that is new to us, so it is done only for engines that ask for health.
    async fn assess_tables(&self, plan: &QueryPlan, route: &mut Route) -> Result<()> {
        for (scan, estimate) in plan.scans.iter().zip(&mut route.tables) {
            let table = &scan.table.version.table;
            let target_file_size = table.target_file_size(&self.router.config.policy.for_table(&table.name));
            estimate.assessment = Some(self.router.health.assess(&scan.table.version, target_file_size).await?);
        }
        Ok(())
    }
}

fn reads_view(plan: &QueryPlan) -> bool {
    let stop_at_view = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan)
            if datafusion::datasource::source_as_provider(&scan.source)
                .is_ok_and(|table| table.is::<datafusion::catalog::MemTable>()) =>
        {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    matches!(plan.analyzed.apply_with_subqueries(stop_at_view), Ok(TreeNodeRecursion::Stop))
}
