//! A circuit breaker, which keeps statements away from an engine that is down.
//!
//! It opens when a probe is refused, or after three statements in a row could not reach the engine. A probe that succeeds
//! after a rest makes it half open, and the next statement then closes it or opens it again. The rest doubles each time,
//! since an engine may answer probes and still fail statements.

use chrono::{DateTime, TimeDelta, Utc};

const FAILURES_TO_OPEN: u32 = 3;
const FIRST_REST: TimeDelta = TimeDelta::seconds(1);
const LONGEST_REST: TimeDelta = TimeDelta::seconds(30);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Breaker {
    Closed { failures: u32 },
    Open { cause: String, until: DateTime<Utc>, rest: TimeDelta },
    HalfOpen { rest: TimeDelta },
}

impl Default for Breaker {
    fn default() -> Self {
        Self::Closed { failures: 0 }
    }
}

impl Breaker {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Closed { .. } => "closed",
            Self::Open { .. } => "open",
            Self::HalfOpen { .. } => "half-open",
        }
    }

    /// Why statements must stay away, if they must.
    pub fn cause(&self) -> Option<&str> {
        if let Self::Open { cause, .. } = self { Some(cause) } else { None }
    }

    pub fn note_answer(&mut self) {
        *self = Self::default();
    }

    pub fn note_failure(&mut self, cause: String, now: DateTime<Utc>) {
        match self {
            Self::Closed { failures } if *failures + 1 < FAILURES_TO_OPEN => *failures += 1,
            _ => self.open(cause, now),
        }
    }

    pub fn open(&mut self, cause: String, now: DateTime<Utc>) {
        let (until, rest) = match *self {
            Self::Closed { .. } => (now + FIRST_REST, FIRST_REST),
            Self::Open { until, rest, .. } => (until, rest),
            Self::HalfOpen { rest } => {
                let rest = LONGEST_REST.min(rest * 2);
                (now + rest, rest)
            }
        };
        *self = Self::Open { cause, until, rest };
    }

    pub fn note_good_probe(&mut self, now: DateTime<Utc>) {
        if let Self::Open { until, rest, .. } = *self
            && now >= until
        {
            *self = Self::HalfOpen { rest };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_on_a_run_of_failures_and_rests_longer_after_a_relapse() {
        let at = |seconds| DateTime::UNIX_EPOCH + TimeDelta::seconds(seconds);
        let mut breaker = Breaker::default();
        let fail = |breaker: &mut Breaker, times, now| (0..times).for_each(|_| breaker.note_failure("x".into(), now));
        fail(&mut breaker, 2, at(0));
        breaker.note_answer();
        fail(&mut breaker, 2, at(0));
        assert_eq!(breaker.name(), "closed");
        fail(&mut breaker, 1, at(0));
        breaker.note_good_probe(at(0));
        assert_eq!(breaker.cause(), Some("x"));
        breaker.note_good_probe(at(1));
        assert_eq!(breaker.name(), "half-open");

        fail(&mut breaker, 1, at(1));
        breaker.note_good_probe(at(2));
        assert_eq!(breaker.name(), "open");
        breaker.note_good_probe(at(3));
        breaker.note_answer();
        assert_eq!(breaker, Breaker::default());
    }
}
