//! Writers against maintenance, with faults, lost answers and crashes, and every retained snapshot held to a model.
//!
//! A seed picks the format version, the policy, the writes, and the calls at which rivals run and faults strike.

mod model;
mod schedule;
mod writes;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tidegate_lake::Validation::{self, *};

use schedule::Simulation;

/// How often each thing happened, or the first thing that went wrong.
type Outcome = Result<BTreeMap<String, u64>, String>;

fn run(seed: u64, waived: Option<Validation>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(Simulation::run(seed, waived)).map_err(|problem| format!("seed {seed}: {problem}"))
}

/// Stops at the first seed that fails.
fn run_all(seeds: std::ops::Range<u64>, waived: Option<Validation>) -> Outcome {
    let (next, total) = (AtomicU64::new(seeds.start), Mutex::new(Outcome::Ok(BTreeMap::new())));
    let work = || {
        while let seed = next.fetch_add(1, SeqCst)
            && seed < seeds.end
            && total.lock().is_ok()
        {
            match (run(seed, waived), &mut *total.lock()) {
                (Ok(counts), Ok(total)) => {
                    counts.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count)
                }
                (Err(problem), total @ Ok(_)) => *total = Err(problem),
                (_, Err(_)) => {}
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get() * 2).for_each(|_| _ = scope.spawn(work))
    });
    total.into_inner()
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

#[test]
#[ignore = "takes minutes"]
fn no_seed_loses_or_resurrects_a_row() {
    let first = setting("TIDEGATE_TEST_FIRST_SEED").unwrap_or(0);
    let seeds = setting("TIDEGATE_TEST_SEEDS").unwrap_or(200);
    let counts = run_all(first..first + seeds, None).unwrap();
    println!("{counts:#?}");
    let landed = [
        "compact",
        "deletes",
        "manifests",
        "undo",
        "expiry",
        "statistics",
        "swept",
        "crash",
        "late commit",
        "vanished ref",
    ];
    assert!(seeds < 200 || landed.iter().all(|what| counts.contains_key(*what)), "the seeds show too little");
}

#[test]
fn a_few_seeds_lose_no_row() {
    run_all(0..6, None).unwrap();
}

/// Each search starts at a seed that is known to show it, and goes on from there if the schedule has changed.
#[test]
#[ignore = "takes minutes"]
fn it_fails_without_any_one_of_the_commit_validations() {
    let cases = [
        (TableUuid, 6),
        (BranchHead, 2),
        (Deadline, 9),
        (Ancestry, 11),
        (InputsLive, 2),
        (NoNewDeletes, 9),
        (NoNewTargets, 31),
        (ManifestsLive, 37),
        (SameFormat, 1866),
        (KnownRefs, 1),
        (SourceKept, 8),
        (DeletesKept, 80),
    ];
    for (validation, seed) in cases {
        let outcome = run(seed, Some(validation)).and_then(|_| run_all(0..1000, Some(validation)));
        println!(
            "without {validation:?}, {}",
            outcome.expect_err(&format!("nothing went wrong without {validation:?}"))
        );
    }
}
