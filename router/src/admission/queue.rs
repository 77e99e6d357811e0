//! Who runs next. This is plain data: no clock, no task and no lock.
//!
//! A statement needs a slot in its group and a slot on one of its engines. Among those that could have both, the highest
//! priority goes first, and then the earliest arrival. A group that has lost [`PATIENCE`] slots to higher priorities gets
//! the next one, so it keeps a share of a saturated engine however much urgent work arrives.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

const PATIENCE: u32 = 8;

/// A statement's place in the order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Ticket {
    pub priority: Reverse<i32>,
    pub arrival: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Load {
    pub running: usize,
    pub queued: usize,
    pub capacity: usize,
}

impl Default for Load {
    fn default() -> Self {
        Self { running: 0, queued: 0, capacity: usize::MAX }
    }
}

impl Load {
    pub fn is_full(self) -> bool {
        self.running >= self.capacity
    }

    /// How much longer a statement is expected to take beside those that are running.
    pub fn slowdown(self) -> f64 {
        1.0 + (self.running as f64 / self.capacity as f64).min(1.0)
    }
}

#[derive(Debug)]
pub(super) struct Claim<T> {
    pub group: String,
    /// Any of them will do, the first best. It counts as queued for the first.
    pub engines: Vec<String>,
    pub owner: T,
}

/// Groups and engines go by name, so what is running and waiting outlives a change of config.
#[derive(Debug)]
pub(super) struct Queue<T> {
    pub groups: HashMap<String, Load>,
    pub engines: HashMap<String, Load>,
    waiting: BTreeMap<Ticket, Claim<T>>,
    /// The group and the engine of each.
    running: HashMap<Ticket, (String, String)>,
    times_overtaken: HashMap<String, u32>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (groups, engines, waiting, running, times_overtaken) = Default::default();
        Self { groups, engines, waiting, running, times_overtaken }
    }
}

fn adjust(loads: &mut HashMap<String, Load>, name: &str, change: impl FnOnce(&mut Load)) {
    match loads.get_mut(name) {
        Some(load) => change(load),
        None => change(loads.entry(name.to_owned()).or_default()),
    }
}

fn has_room(loads: &HashMap<String, Load>, name: &str) -> bool {
    loads.get(name).is_none_or(|load| !load.is_full())
}

impl<T> Queue<T> {
    /// The position of the claim's first engine that it could run on now.
    pub fn room_for(&self, claim: &Claim<T>) -> Option<usize> {
        let position = claim.engines.iter().position(|engine| has_room(&self.engines, engine));
        position.filter(|_| has_room(&self.groups, &claim.group))
    }

    pub fn start(&mut self, ticket: Ticket, mut claim: Claim<T>, position: usize) -> T {
        let engine = claim.engines.swap_remove(position);
        adjust(&mut self.groups, &claim.group, |load| load.running += 1);
        adjust(&mut self.engines, &engine, |load| load.running += 1);
        self.running.insert(ticket, (claim.group, engine));
        claim.owner
    }

    pub fn wait(&mut self, ticket: Ticket, claim: Claim<T>) {
        self.count_queued(&claim, |load| load.queued += 1);
        self.waiting.insert(ticket, claim);
    }

    /// Gives up a slot, or a place in the queue.
    pub fn leave(&mut self, ticket: Ticket) {
        if let Some((group, engine)) = self.running.remove(&ticket) {
            adjust(&mut self.groups, &group, |load| load.running -= 1);
            adjust(&mut self.engines, &engine, |load| load.running -= 1);
        }
        self.stop_waiting(ticket);
    }

    /// Starts the statement whose turn it is, if any can run. Gives its owner and the position of its engine.
    pub fn start_next(&mut self) -> Option<(T, usize)> {
        let mut heads: Vec<(Ticket, &Claim<T>, usize)> = Vec::new();
        for (ticket, claim) in &self.waiting {
            if heads.iter().all(|(_, head, _)| head.group != claim.group) {
                heads.extend(self.room_for(claim).map(|position| (*ticket, claim, position)));
            }
        }
        let overdue =
            |claim: &Claim<T>| self.times_overtaken.get(&claim.group).copied().filter(|lost| *lost >= PATIENCE);
        let (ticket, winner, position) =
            *heads.iter().min_by_key(|(ticket, claim, _)| (Reverse(overdue(claim)), *ticket))?;
        for (other, claim, _) in &heads {
            if other.priority > ticket.priority && claim.engines.contains(&winner.engines[position]) {
                *self.times_overtaken.entry(claim.group.clone()).or_default() += 1;
            }
        }
        self.times_overtaken.remove(&winner.group);
        let claim = self.stop_waiting(ticket)?;
        Some((self.start(ticket, claim, position), position))
    }

    fn stop_waiting(&mut self, ticket: Ticket) -> Option<Claim<T>> {
        let claim = self.waiting.remove(&ticket)?;
        self.count_queued(&claim, |load| load.queued -= 1);
        Some(claim)
    }

    fn count_queued(&mut self, claim: &Claim<T>, change: fn(&mut Load)) {
        adjust(&mut self.groups, &claim.group, change);
        claim.engines.iter().take(1).for_each(|engine| adjust(&mut self.engines, engine, change));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order in which one slot serves these arrivals, each a group and its priority.
    fn order(arrivals: &[(&str, i32)]) -> Vec<u64> {
        let mut queue = Queue::default();
        queue.engines.insert("e".into(), Load { capacity: 1, ..Load::default() });
        for (arrival, (group, priority)) in (0..).zip(arrivals) {
            let ticket = Ticket { priority: Reverse(*priority), arrival };
            queue.wait(ticket, Claim { group: (*group).into(), engines: vec!["e".into()], owner: ticket });
        }
        let mut served = Vec::new();
        while let Some((ticket, _)) = queue.start_next() {
            assert!(queue.start_next().is_none());
            served.push(ticket.arrival);
            queue.leave(ticket);
        }
        assert_eq!(queue.engines["e"], Load { capacity: 1, ..Load::default() });
        served
    }

    #[test]
    fn priority_goes_first_and_then_arrival() {
        assert_eq!(order(&[("low", -1), ("a", 0), ("high", 5), ("b", 0), ("a", 0), ("high", 5)]), [2, 5, 1, 3, 4, 0]);
    }

    #[test]
    fn equal_priorities_are_served_strictly_by_arrival() {
        let arrivals = [&[("a", 0); 20][..], &[("b", 0)]].concat();
        assert_eq!(order(&arrivals), Vec::from_iter(0..21));
    }

    #[test]
    fn no_group_starves() {
        let arrivals = [&[("low", 0), ("low", 0), ("middle", 1)][..], &[("high", 2); 40]].concat();
        let served = order(&arrivals);
        let turn = |arrival| served.iter().position(|served| *served == arrival).unwrap();
        assert_eq!((turn(2), turn(0), turn(1)), (8, 9, 18));
    }
}
