//! Working through a group's engines and then its fallbacks', until one takes the statement. Nothing here does I/O.

use tidegate_config::{Config, GroupSettings};
use tidegate_model::{Error, ErrorKind};

use super::explanation::{Route, Standing, Verdict};
use super::rank::{self, Offer};

impl Route {
    /// The position of the best engine that is still open. `offer` describes an engine, for a group.
    pub(crate) fn best(
        &mut self,
        config: &Config,
        offer: impl Fn(&str, (&str, &GroupSettings)) -> Option<Offer>,
    ) -> Option<usize> {
        while self.refusal.is_none() {
            if let Some(position) = self.engines.iter().position(|verdict| verdict.standing == Standing::Open) {
                return Some(position);
            }
            let (name, group) = config.group_and_fallbacks(&self.group).nth(self.groups_tried)?;
            let pool = match &self.only_engine {
                Some(_) if self.groups_tried > 0 => return None,
                Some(engine) => std::slice::from_ref(engine),
                None if group.accepts(self.facts.statement) => &group.engines[..],
                None => &[],
            };
            let is_out = |engine: &String| {
                self.engines
                    .iter()
                    .any(|it| it.engine == *engine && matches!(it.standing, Standing::Out | Standing::Unaffordable))
            };
            let offers = pool.iter().filter(|engine| !is_out(engine)).filter_map(|engine| offer(engine, (name, group)));
            let offers = offers.collect();
            self.consider(offers, name, group);
            self.groups_tried += 1;
        }
        None
    }

    fn consider(&mut self, offers: Vec<Offer>, name: &str, group: &GroupSettings) {
        let (facts, mut eligible) = (&self.facts, Vec::new());
        for offer in offers {
            // A session that insists on an engine gets to try it.
            let outage = offer.outage.as_ref().filter(|_| self.only_engine.is_none());
            let unfit = offer.exceeded_limits(facts).or_else(|| outage.map(|cause| format!("is down: {cause}")));
            let too_dear = || offer.exceeded_ceiling(group, facts).filter(|_| !facts.is_introspection());
            let unaffordable = || Some((Standing::Unaffordable, self.terms.objection_to(offer.cost(facts))?));
            let unfit = unfit.map(|reason| (Standing::Out, reason)).or_else(unaffordable);
            match unfit.or_else(|| Some((Standing::OutOfGroup, too_dear()?))) {
                Some((standing, reason)) => self.engines.push(Verdict::new(offer, name, facts, standing, reason)),
                None => eligible.push(offer),
            }
        }
        let explores = rank::rank(&mut eligible, group, facts);
        for (position, offer) in eligible.into_iter().enumerate() {
            let verdict = Verdict::new(offer, name, facts, Standing::Open, "was waiting for a slot".to_owned());
            self.engines.push(Verdict { explores: explores && position == 0, ..verdict });
        }
    }

    /// `best`, and then the open engines that would do nearly as well if they had a slot first.
    pub(crate) fn with_stand_ins(&self, best: usize, group: &GroupSettings) -> Vec<usize> {
        let stands_in = |position: &usize| {
            let Verdict { standing, offer, .. } = &self.engines[*position];
            *standing == Standing::Open && offer.can_stand_in(&self.engines[best].offer, group, &self.facts)
        };
        std::iter::once(best).chain((best + 1..self.engines.len()).filter(stands_in)).collect()
    }

    /// The other open engines stay open, in case this one fails.
    pub(crate) fn take(&mut self, position: usize, group: &GroupSettings, sql: Option<&str>) {
        let (name, is_best) = (self.engines[position].engine.clone(), self.is_first_open(position));
        for (other, verdict) in self.engines.iter_mut().enumerate().filter(|(_, it)| it.standing == Standing::Open) {
            verdict.taken = other == position;
            verdict.reason = match &self.only_engine {
                Some(_) if self.facts.is_internal => {
                    "only it runs EXPLAIN ANALYZE, and reads views and metadata tables".to_owned()
                }
                Some(_) => "the session set tidegate.engine".to_owned(),
                None if other < position => "had no free slot".to_owned(),
                None if other > position && verdict.offer.misses_target(group) => {
                    "is predicted to miss the latency target".to_owned()
                }
                None if other > position => format!("ranks after {name}"),
                None if !is_best => "the first to have a free slot".to_owned(),
                None if verdict.explores => "a close runner-up, explored to keep its prediction true".to_owned(),
                None => rank::merit(&verdict.offer, group).to_owned(),
            };
        }
        (self.engine, self.sql) = (Some(name), sql.map(str::to_owned));
    }

    fn is_first_open(&self, position: usize) -> bool {
        self.engines[..position].iter().all(|verdict| verdict.standing != Standing::Open)
    }

    pub(crate) fn pass_over(&mut self, position: usize, reason: String) {
        let verdict = &mut self.engines[position];
        (verdict.standing, verdict.taken, verdict.reason) = (Standing::Out, false, reason);
    }

    /// Leaves the group for its fallback, which may have some of the same engines.
    pub(crate) fn pass_over_group(&mut self, reason: &str) {
        for verdict in self.engines.iter_mut().filter(|verdict| verdict.standing == Standing::Open) {
            (verdict.standing, verdict.reason) = (Standing::OutOfGroup, reason.to_owned());
        }
    }

    /// The error for a statement that no engine took.
    pub(crate) fn failure(&self) -> Error {
        if let Some(refusal) = &self.refusal {
            return refusal.clone();
        }
        let reasons: Vec<String> = self.engines.iter().map(|it| format!("{}: {}", it.engine, it.reason)).collect();
        let (reasons, what) = (reasons.join("; "), if self.facts.is_write() { "statement" } else { "query" });
        if self.engines.iter().any(|verdict| verdict.standing == Standing::Unaffordable) {
            let error = ErrorKind::OverLimit.error(format!("the {what} is refused, by its predicted cost ({reasons})"));
            return error.with_hint("Filter it further, so that it scans less.");
        }
        if self.facts.is_internal {
            return ErrorKind::NoEngine.error(format!("the one engine for this {what} cannot take it ({reasons})"));
        }
        if self.only_engine.is_some() && self.engines.iter().all(|verdict| verdict.standing == Standing::Out) {
            return ErrorKind::Unsupported.error(format!("the session's engine cannot run this {what} ({reasons})"));
        }
        let is_hopeless = self.engines.iter().all(|verdict| verdict.is_unable);
        let kind = if is_hopeless { ErrorKind::Unsupported } else { ErrorKind::NoEngine };
        kind.error(format!("no engine of the group \"{}\" can run this {what} ({reasons})", self.group))
    }
}
