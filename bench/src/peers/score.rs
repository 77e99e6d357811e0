//! Prints each side's times beside tidegate's, and remembers the bounds that were missed.

use tidegate_model::Result;

use crate::measure::{Timings, require};

#[derive(Default)]
pub struct Score {
    misses: Vec<String>,
    /// Of the sort at the small scale: its rows, and tidegate's median.
    pub small_sort: Option<(f64, f64)>,
}

/// One contestant's seconds in each round.
#[derive(Default)]
pub struct Side {
    pub name: &'static str,
    pub seconds: Vec<f64>,
    /// How many times as fast as this side tidegate must be.
    pub must: Option<f64>,
    pub remark: String,
}

impl Side {
    pub fn new(name: &'static str, must: Option<f64>) -> Self {
        Self { name, must, ..Self::default() }
    }

    pub fn median(&self) -> f64 {
        Timings::of(self.seconds.clone()).median
    }
}

impl Score {
    /// tidegate is the first side. One that did not run is left out.
    pub fn report<'a>(&mut self, work: &str, sides: impl IntoIterator<Item = &'a Side>) {
        println!("\n{work:<34}{:>34}{:>8}{:>22}", "median (range)", "rounds", "tidegate's speed");
        let mut ours = None;
        for side in sides.into_iter().filter(|side| !side.seconds.is_empty()) {
            let speed = side.median() / *ours.get_or_insert(side.median());
            let must = side.must.map_or_else(String::new, |must| format!("(must be {must:.2}x) "));
            let (times, rounds) = (Timings::of(side.seconds.clone()).in_fitting_unit(), side.seconds.len());
            println!("  {:<32}{times:>34}{rounds:>8}{speed:>21.2}x  {must}{}", side.name, side.remark);
            self.expect(side.must.is_none_or(|must| speed >= must), &format!("{work}, beside {}", side.name));
        }
    }

    pub fn expect(&mut self, holds: bool, what: &str) {
        self.misses.extend((!holds).then(|| what.to_owned()));
    }

    pub fn verdict(self) -> Result<()> {
        require(self.misses.is_empty(), &format!("these miss their bounds:\n  {}", self.misses.join("\n  ")))
    }
}
