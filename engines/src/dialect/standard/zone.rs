//! Time zones. The SQL carries the zone's whole history, so the answer depends neither on an engine's copy of the zone
//! database nor on its choice where clocks change.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::timezone::Tz;
use chrono::{DateTime, Offset, TimeZone};
use parking_lot::Mutex;

use crate::dialect::Operand;

/// The years 1800 to 2100, outside which the database has no changes.
const HISTORY: std::ops::Range<i64> = -5_364_662_400..4_133_980_800;
const DAY: i64 = 86_400;

/// From this second on, the zone is so many seconds ahead of UTC.
#[derive(Clone, Copy)]
struct Era {
    start: i64,
    offset: i64,
}

pub(super) fn conversion(name: &str, arguments: &[Operand]) -> Option<String> {
    let (sign, value, zone) = match (name, arguments) {
        ("pg_to_local", [_, zone]) => ('+', "@utc($1)", zone),
        ("pg_from_local", [_, zone]) => ('-', "$1", zone),
        _ => return None,
    };
    // A local time that is skipped takes the offset from before, and one that is repeated the offset from after.
    let in_local_time = |era: &Era| Era { start: era.start + if sign == '-' { era.offset } else { 0 }, ..*era };
    let offset = search(&eras(zone.text()?)?.iter().map(in_local_time).collect::<Vec<_>>());
    Some(format!("@from_micros(@let(moment, @micros({value}), moment {sign} 1000000 * @long({offset})))"))
}

fn search(eras: &[Era]) -> String {
    match eras.split_at(eras.len() / 2) {
        ([], only) => only.iter().map(|era| era.offset.to_string()).collect(),
        (earlier, later) => {
            let start = later.first().map_or(0, |era| era.start * 1_000_000);
            format!("CASE WHEN moment < {start} THEN {} ELSE {} END", search(earlier), search(later))
        }
    }
}

fn eras(name: &str) -> Option<Arc<[Era]>> {
    static KNOWN: LazyLock<Mutex<HashMap<String, Arc<[Era]>>>> = LazyLock::new(Mutex::default);
    if let Some(known) = KNOWN.lock().get(name) {
        return Some(known.clone());
    }
    // Arrow also reads offsets, with the opposite sign to PostgreSQL's.
    let zone: Tz = name.parse().ok().filter(|_| name.starts_with(char::is_alphabetic))?;
    let offset = |second: i64| {
        let instant = DateTime::from_timestamp(second, 0).unwrap_or_default();
        i64::from(zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc())
    };
    let mut eras = vec![Era { start: HISTORY.start, offset: offset(HISTORY.start) }];
    for day in HISTORY.step_by(DAY as usize) {
        let current = eras.last()?.offset;
        if offset(day + DAY) != current {
            let start = (day..=day + DAY).step_by(60).find(|second| offset(*second) != current)?;
            let start = (start - 60..=start).find(|second| offset(*second) != current)?;
            eras.push(Era { start, offset: offset(start) });
        }
    }
    Some(KNOWN.lock().entry(name.to_owned()).or_insert(eras.into()).clone())
}
