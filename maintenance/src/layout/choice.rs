//! Which layout a table is to have: the policy's, else its declared sort order, else the one that its queries call for.
//!
//! The worker replaces a learned layout only by one that is clearly better for the present queries and also over the whole
//! history, and that pays for its rewrite. A workload that swings never passes the second test twice. One that
//! drifts is waited for until it has settled, so that the layout changes once and not at each stage.

use std::sync::Arc;

use iceberg::spec::{NullOrder, PartitionSpec, Schema, SortDirection, SortField, Transform};
use tidegate_config::{LayoutChoice, Policy};
use tidegate_lake::TableVersion;
use tidegate_lake::scan::path_to;
use tidegate_model::{Column, KeySource, Layout, SortColumn};

use super::design::Forecast;
use super::fit::pays;
use super::study::{MIN_QUERIES, WORTHWHILE, too_few_queries};
use super::{Design, Score, Workload};
use crate::notes::Notes;

/// What a challenger may cost, of the incumbent's cost.
const CLEARLY: f64 = 0.8;
/// And the share of a partition that it must save at least.
const LEAST_SAVING: f64 = 0.05;

#[derive(Debug, Clone)]
pub(crate) struct Choice {
    pub design: Arc<Design>,
    /// It comes from a study, and the table has not been given it yet.
    pub is_new: bool,
    /// A better layout that the worker would not change to yet, and why.
    pub deferred: Option<String>,
    /// Why the queries do not decide.
    pub remark: Option<String>,
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.design.layout)?;
        if let Some(Forecast { before, after, .. }) = self.design.forecast.filter(|_| self.is_new) {
            write!(
                f,
                "; queries would read {:.1}% of their columns, not {:.1}%",
                after.bytes * 100.0,
                before.bytes * 100.0
            )?;
        }
        self.remark.iter().try_for_each(|remark| write!(f, " ({remark})"))?;
        let filtered: Vec<&str> = self.design.bloom_filters.iter().map(|column| &*column.name).collect();
        if filtered.is_empty() { Ok(()) } else { write!(f, "; Bloom filters on {}", filtered.join(", ")) }
    }
}

impl Choice {
    fn of(design: Design, is_new: bool) -> Self {
        Self { design: Arc::new(design), is_new, deferred: None, remark: None }
    }
}

/// `bar` says why the last study's layout cannot be given a trial that the policy requires, or has failed it.
pub(crate) fn choose(
    version: &TableVersion,
    policy: &Policy,
    workload: &Workload,
    notes: &Notes,
    (is_by_person, bar): (bool, Option<String>),
) -> Choice {
    let choice = choose_order(version, policy, workload, notes, (is_by_person, bar));
    let studied = notes.study.iter().flat_map(|study| &study.bloom_filters).find(|(id, _)| *id == choice.design.id());
    let latest = studied.filter(|_| !choice.is_new).and_then(|(_, columns)| {
        Design { bloom_filters: columns.clone(), ..Design::clone(&choice.design) }.under(policy).renewed(version)
    });
    Choice { design: latest.map_or(choice.design.clone(), Arc::new), ..choice }
}

fn choose_order(
    version: &TableVersion,
    policy: &Policy,
    workload: &Workload,
    notes: &Notes,
    (is_by_person, bar): (bool, Option<String>),
) -> Choice {
    let renewed = |design: &Design| design.under(policy).renewed(version);
    let (adopted, best) = (
        notes.design.as_ref().and_then(renewed),
        notes.study.as_ref().and_then(|study| renewed(study.best.as_ref().ok()?)),
    );
    let plain = |layout: Option<Layout>| Choice::of(Design::plain(layout.unwrap_or(Layout::BinPack)), false);
    if let Some(columns) = pinned_zorder(policy, version) {
        let is_it = |design: &Design| design.is_pinned() && design.layout.cell_columns() == columns;
        let found = adopted
            .filter(is_it)
            .map(|design| Choice::of(design, false))
            .or(best.filter(is_it).map(|design| Choice::of(design, true)));
        // Its cuts come with the first study.
        return found.unwrap_or_else(|| plain(Some(Layout::ZOrder { columns, key: Vec::new(), is_pinned: true })));
    }
    let fallback = |why: Option<String>| Choice { remark: why, ..plain(declared(version)) };
    match (pinned_sort(policy, version), policy.layout) {
        (Some(layout), _) => return plain(Some(layout)),
        (_, LayoutChoice::BinPack) => return plain(None),
        (_, LayoutChoice::Declared) => return fallback(None),
        _ if !is_left_to_queries(version, policy) => return fallback(Some("replace_sort_order is off".into())),
        _ if notes.lessons.is_futile(workload) => {
            return fallback(Some("sorting gained these queries nothing over bin-packing".into()));
        }
        _ => {}
    }
    let (adopted, best) = (adopted.filter(|design| !design.is_pinned()), best.filter(|design| !design.is_pinned()));
    let why_none = || match &notes.study {
        _ if workload.queries < MIN_QUERIES => Some(too_few_queries(workload.queries)),
        _ if bar.is_some() => bar.clone(),
        study => study.as_ref().and_then(|study| study.best.clone().err()),
    };
    let best = best.filter(|_| bar.is_none());
    let Some(adopted) = adopted else {
        return best.map_or_else(|| fallback(why_none()), |best| Choice::of(best, true));
    };
    let scored = notes
        .study
        .as_ref()
        .and_then(|study| Some((study.incumbent.filter(|(id, _)| *id == adopted.id())?.1, study.unordered)));
    let Some((present, unordered)) = scored else { return Choice::of(adopted, false) };
    let is_useless =
        present.cost > unordered.cost * WORTHWHILE && present.steady_cost > unordered.steady_cost * WORTHWHILE;
    match best
        .and_then(|best| Some((best.forecast?.after, best)))
        .filter(|(score, _)| score.cost <= present.cost * WORTHWHILE)
    {
        None if is_useless => fallback(why_none()),
        None => Choice::of(adopted, false),
        Some((score, best)) => {
            let deferred = objection(score, present, unordered, workload, policy, notes).map(|why| {
                format!("{} would read {:.0}% less, but {why}", best.layout, 100.0 * (1.0 - score.cost / present.cost))
            });
            let is_new = is_by_person || deferred.is_none();
            Choice { deferred, ..Choice::of(if is_new { best } else { adopted }, is_new) }
        }
    }
}

fn objection(
    new: Score,
    old: Score,
    unordered: Score,
    workload: &Workload,
    policy: &Policy,
    notes: &Notes,
) -> Option<&'static str> {
    // Queries that come and go never settle, and are no drift.
    let is_drifting = |mix| workload.has_moved_on_from(mix) && !workload.has_long_known(mix);
    match old.cost - new.cost {
        saving if new.cost > old.cost * CLEARLY || saving < unordered.cost * LEAST_SAVING => {
            Some("that is too little to change for")
        }
        _ if new.steady_cost > old.steady_cost * CLEARLY => Some("the queries may yet swing back"),
        _ if notes.study.as_ref().is_some_and(|study| is_drifting(study.mix())) => {
            Some("the queries are still changing")
        }
        saving if !pays(saving, workload, policy, &notes.lessons) => Some("that would not pay for the rewrite"),
        _ => None,
    }
}

pub(super) fn is_left_to_queries(version: &TableVersion, policy: &Policy) -> bool {
    policy.layout == LayoutChoice::Auto
        && pinned_sort(policy, version).is_none()
        && pinned_zorder(policy, version).is_none()
        && (policy.replace_sort_order || declared(version).is_none())
}

/// The columns of `sort_by` and of `zorder_by`. Fails with the first name that is no column to order by.
pub(crate) fn from_policy<'a>(policy: &'a Policy, schema: &Schema) -> Result<(Vec<SortColumn>, Vec<Column>), &'a str> {
    let column = |name: &'a str| {
        let can_order = |field: &&iceberg::spec::NestedFieldRef| {
            field.field_type.is_primitive() && path_to(schema.as_struct(), field.id).is_some()
        };
        Ok::<_, &str>(Column {
            field_id: schema.field_by_name(name).filter(can_order).ok_or(name)?.id,
            name: name.to_owned(),
        })
    };
    let sort_column = |(name, descending): (&'a str, bool)| {
        Ok(SortColumn { descending, nulls_first: !descending, ..SortColumn::ascending(column(name)?) })
    };
    let key = policy.sort_by().map(sort_column).collect::<Result<_, &str>>()?;
    Ok((key, policy.zorder_by.iter().map(|name| column(name.trim())).collect::<Result<_, _>>()?))
}

pub(super) fn pinned_sort(policy: &Policy, version: &TableVersion) -> Option<Layout> {
    let (key, _) = from_policy(policy, &version.schema).ok()?;
    (!key.is_empty()).then_some(Layout::Sort { key, source: KeySource::Policy })
}

pub(super) fn pinned_zorder(policy: &Policy, version: &TableVersion) -> Option<Vec<Column>> {
    let (key, columns) = from_policy(policy, &version.schema).ok()?;
    (key.is_empty() && !columns.is_empty()).then_some(columns)
}

/// An order that names a dropped column cannot be kept, and counts as none.
pub(super) fn declared(version: &TableVersion) -> Option<Layout> {
    let order = version.table.metadata().default_sort_order();
    let sort_column = |field: &SortField| {
        Some(SortColumn {
            column: version.column(field.source_id)?,
            transform: field.transform.to_string(),
            descending: field.direction == SortDirection::Descending,
            nulls_first: field.null_order == NullOrder::First,
        })
    };
    let fields = order.fields.iter().filter(|field| field.transform != Transform::Void);
    let key = fields.map(sort_column).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())?;
    Some(Layout::Sort { key, source: KeySource::SortOrder { id: order.order_id } })
}

/// Whether this transform of the column has one value throughout each partition of `spec`.
pub(crate) fn is_constant(spec: &PartitionSpec, field_id: i32, transform: &str) -> bool {
    let mut fields = spec.fields().iter().filter(|field| field.source_id == field_id);
    fields.any(|field| field.transform == Transform::Identity || field.transform.to_string() == transform)
}
