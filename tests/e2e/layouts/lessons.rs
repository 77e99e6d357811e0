//! What is measured after a rewrite, and what follows from it.

use std::time::Duration;

use tidegate_model::{FindingKind, Layout, Operation};

use super::*;

impl Fixture {
    /// Lookups of `key` that scanned that share of the table, and took those milliseconds to plan and to run.
    async fn measure(&self, share: f64, [planning, query]: [u64; 2]) {
        let mut queries = self.lookups("key", 30, 0..0).await;
        for own in &mut queries {
            own.access.scanned.bytes = (own.access.table_bytes as f64 * share) as u64;
            (own.planning, own.duration) = (Some(Duration::from_millis(planning)), Some(Duration::from_millis(query)));
        }
        self.state.observe(&queries).await.unwrap();
    }
}

#[tokio::test]
async fn real_queries_before_and_after_are_held_against_the_prediction() {
    let fixture = table("mode = 'off'", 20).await;
    let ask = async |first: i64| {
        let server = fixture.site.serve().await;
        let client = server.connect().await;
        for id in first..first + 30 {
            client.rows(&format!("SELECT count(*) FROM s.t WHERE key = {}", value("key", id))).await;
        }
        server.stop().await;
    };
    ask(0).await;
    fixture.compact().await;
    assert!(fixture.site.json(&["inspect", "s.t"])["cycles"][0]["actual"].is_null());
    ask(100).await;
    let cycle = fixture.maintainer().inspect(&fixture.name).await.unwrap().cycles.remove(0);
    let actual = cycle.actual.unwrap();
    assert!(cycle.before.scanned > 0.95 && (0.7..1.3).contains(&(cycle.predicted.scanned / actual.scanned)), "{cycle}");
    assert!([cycle.before, cycle.predicted, actual].iter().all(|own| own.planning_ms > 0.0 && own.query_ms > 0.0));
    assert_eq!(fixture.site.json(&["events", "--operation", "learn"]).as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_gain_that_falls_short_corrects_the_next_estimate() {
    let fixture = table("", 20).await;
    fixture.measure(1.0, [1, 100]).await;
    fixture.compact().await;
    let predicted = async || fixture.simulate().await.candidates.last().unwrap().score.files;
    let before = predicted().await;
    fixture.measure(0.5, [1, 50]).await;
    fixture.maintainer().inspect(&fixture.name).await.unwrap();
    assert!(predicted().await > before * 1.5);
}

#[tokio::test]
async fn sorting_stops_where_it_gained_nothing_and_a_regression_is_a_finding() {
    let fixture = table("", 20).await;
    fixture.measure(0.6, [1, 100]).await;
    fixture.compact().await;
    fixture.measure(0.9, [1, 200]).await;
    let inspection = fixture.maintainer().inspect(&fixture.name).await.unwrap();
    assert_eq!(inspection.choice, "bin-pack (sorting gained these queries nothing over bin-packing)");
    let finding = inspection.assessment.finding(FindingKind::Regression).unwrap();
    assert!(finding.evidence.ends_with("like queries scan 1.5 times as much of the table"), "{finding:?}");
    assert!(finding.fix.ends_with(&format!("tidegate undo {}", inspection.cycles[0].event)));

    fixture.look_up("text", 200, 0..0).await;
    assert_ne!(fixture.maintainer().inspect(&fixture.name).await.unwrap().layout, Layout::BinPack);
}

#[tokio::test]
async fn manifests_are_merged_sooner_where_that_sped_planning_up() {
    for (planning_after, is_sooner) in [(5, true), (50, false)] {
        let fixture = Fixture::new("[policy]\nmax_manifests = 16", commits(17, 10, rows)).await;
        fixture.measure(1.0, [50, 100]).await;
        let merge = Request { only: vec![Operation::Manifests], ..Request::default() };
        fixture.maintainer().maintain(&fixture.name, merge).await.unwrap();
        fixture.measure(1.0, [planning_after, 100]).await;
        for commit in 0..9 {
            fixture.append(rows(commit..commit + 1)).await;
        }
        let assessment = fixture.maintainer().inspect(&fixture.name).await.unwrap().assessment;
        assert_eq!(assessment.finding(FindingKind::Manifests).is_some(), is_sooner);
    }
}

#[tokio::test]
async fn retention_is_recommended_by_how_far_back_queries_go() {
    let fixture = Fixture::new("", commits(1, 10, rows)).await;
    fixture.look_up("key", 60, 0..10).await;
    assert_eq!(
        fixture.simulate().await.advice,
        ["60 sampled queries read no earlier snapshot: consider lowering snapshot_max_age to 1day"]
    );
    let mut traveller = fixture.lookups("key", 1, 0..0).await;
    traveller[0].access.travelled = Some(Duration::from_secs(110 * 3600));
    fixture.state.observe(&traveller).await.unwrap();
    assert!(fixture.simulate().await.advice[0].ends_with("raising snapshot_max_age to 10days"));
}

#[tokio::test]
async fn a_layout_is_not_judged_by_a_few_files_or_by_a_few_of_its_queries() {
    let partly = table("mode = 'auto'\npayback_margin = 1000\nmanifests = false", 10).await;
    for commit in 0..6 {
        partly.append(rows(ROWS + commit..ROWS + commit + 1)).await;
    }
    partly.measure(1.0, [1, 100]).await;
    assert!(partly.work().await);
    partly.measure(1.0, [1, 100]).await;

    let imported = table("", 20).await;
    imported.measure(0.6, [1, 100]).await;
    let mut logged = imported.lookups("text", 600, 0..0).await;
    logged.iter_mut().for_each(|query| query.source = tidegate_state::Source::Logs);
    imported.state.observe(&logged).await.unwrap();
    imported.compact().await;
    imported.measure(0.9, [1, 200]).await;

    for fixture in [partly, imported] {
        let inspection = fixture.maintainer().inspect(&fixture.name).await.unwrap();
        assert!(inspection.cycles[0].actual.is_some() && inspection.layout != Layout::BinPack, "{inspection:?}");
        assert!(inspection.assessment.finding(FindingKind::Regression).is_none());
    }
}
