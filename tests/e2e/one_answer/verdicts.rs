//! Puts queries to the engine under test, and reports every one that it declines or answers otherwise.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::answer::Answer;
use super::deployment::Deployment;

/// A remote engine spends most of a small query waiting.
const REMOTE_SESSIONS: usize = 3;

pub struct Case {
    /// Where the query comes from: a file and a line, or a seed.
    pub place: String,
    pub sql: String,
    pub expected: Answer,
    pub in_order: bool,
}

impl Case {
    pub fn difference(&self, actual: &Answer) -> String {
        format!("DIFFERS {}: {}\n  expected {}\n  but got  {actual}", self.place, self.sql, self.expected)
    }

    fn one_line(&self) -> String {
        self.sql.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// Fails if an answer differs, or if the engine declines more than that share of the cases.
///
/// `TIDEGATE_TEST_ONLY` keeps the cases whose place or SQL contains it, or one of its parts between `|||`.
pub async fn judge(deployment: &Deployment, mut cases: Vec<Case>, may_decline: f64) {
    let allowance = (cases.len() as f64 * may_decline) as usize;
    if let Ok(only) = std::env::var("TIDEGATE_TEST_ONLY") {
        cases.retain(|case| only.split("|||").any(|part| case.place.contains(part) || case.one_line().contains(part)));
    }
    let (mut differences, mut declines) = (Vec::new(), Vec::new());
    for (case, answer) in cases.iter().zip(answers(deployment, &cases).await) {
        match answer.refusal() {
            _ if case.expected.agrees(&answer, case.in_order) => {}
            Some(reason) => declines.push(format!("DECLINED {}: {}\n  {reason}", case.place, case.one_line())),
            None => differences.push(case.difference(&answer)),
        }
    }
    let (name, differing, declined) = (deployment.engine.name(), differences.len(), declines.len());
    let summary = format!("{name}: of {} queries, {differing} differ and {declined} are declined", cases.len());
    println!("{}\n{}\n{summary}", declines.join("\n"), differences.join("\n"));
    assert!(differing == 0 && declined <= allowance, "{summary}; it may decline {allowance}");
    deployment.assert_pin_held().await;
}

async fn answers(deployment: &Deployment, cases: &[Case]) -> Vec<Answer> {
    let next = &AtomicUsize::new(0);
    let session = move |_| async move {
        let (client, mut answers) = (deployment.pinned().await, Vec::new());
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(case) = cases.get(index) else { return answers };
            answers.push((index, Answer::of(&client, &case.sql).await));
        }
    };
    let sessions = if deployment.engine.is_remote() { REMOTE_SESSIONS } else { 1 };
    let mut answers = futures::future::join_all((0..sessions).map(session)).await.concat();
    answers.sort_by_key(|(index, _)| *index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
