//! Kinds of queries that have ended. Decay alone would have a layout serve them for weeks, at the cost of the others.
//!
//! A kind has ended once it has been missed for two half-lives, and for twice as long as any kind that came back. So a
//! workload that swings loses a kind only in its first long absence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::TimeDelta;
use tidegate_state::Observation;

use super::workload::shape;

/// A kind is missed when so many of its queries fail to come, which is no chance.
const MISSED: f64 = 20.0;

/// `sample` has the oldest first.
pub(super) fn without_ended(mut sample: Vec<Observation>, half_life: Duration) -> Vec<Observation> {
    let mut places = BTreeMap::<_, Vec<usize>>::new();
    sample.iter().enumerate().for_each(|(place, query)| places.entry(shape(&query.access)).or_default().push(place));
    // How long only others came after a kind's `count`th query, at `from`, if it was missed.
    let absence = |count: usize, from: usize, to: usize| {
        (count as f64 / (from + 1) as f64 * (to - from) as f64 >= MISSED && count as f64 >= MISSED)
            .then(|| sample[to].at - sample[from + 1].at)
    };
    let returns = places.values().flat_map(|own| own.windows(2).zip(1..));
    let longest = returns.filter_map(|(pair, count)| absence(count, pair[0], pair[1])).max().unwrap_or_default();
    let patience = TimeDelta::from_std(half_life.saturating_mul(2)).unwrap_or(TimeDelta::MAX).max(longest * 2);
    let has_ended = |own: &[usize]| absence(own.len(), own[own.len() - 1], sample.len() - 1) > Some(patience);
    let ended: BTreeSet<_> = places.iter().filter(|(_, own)| has_ended(own)).map(|(kind, _)| kind).collect();
    sample.retain(|query| !ended.contains(&shape(&query.access)));
    sample
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use tidegate_model::{Column, Filter, FilterOperator, TableAccess};

    use super::*;

    /// Each letter is a day of so many queries on that column. Gives the columns that are left.
    fn left(days: &str, per_day: usize) -> String {
        let query = |(day, letter): (i64, u8)| {
            let column = Column { field_id: letter.into(), name: char::from(letter).into() };
            let access =
                TableAccess { filters: vec![Filter::hiding(column, FilterOperator::Eq, 1)], ..Default::default() };
            vec![Observation { at: DateTime::UNIX_EPOCH + TimeDelta::days(day), access, ..Default::default() }; per_day]
        };
        let sample = without_ended((0..).zip(days.bytes()).flat_map(query).collect(), Duration::from_secs(36 * 3600));
        let names: BTreeSet<_> = sample.iter().map(|query| query.access.filters[0].column.name.as_str()).collect();
        names.into_iter().collect()
    }

    #[test]
    fn a_kind_ends_after_two_half_lives_unless_kinds_come_back_or_it_was_rare() {
        assert_eq!([left("aaabbbb", 20), left("aaabbbbb", 20), left("aaabbbbb", 2)], ["ab", "b", "ab"]);
        assert_eq!([left("aabbbbaabbbbbbbbb", 20), left("aabbbbaabbbbbbbbbb", 20)], ["ab", "b"]);
    }
}
