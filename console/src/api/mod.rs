//! The admin API under `/api/v1`, which is all that the web pages use. `docs/console.md` gives its rules.

mod approvals;
mod call;
mod endpoint;
mod events;
mod failure;
mod jobs;
mod openapi;
mod overview;
mod paging;
mod policies;
mod queries;
mod routing;
mod session;
mod snapshots;
mod tables;

use std::sync::Arc;

pub(crate) use call::Call;
use call::Role::{Admin, Anyone, Viewer};
use endpoint::Api;
pub(crate) use failure::Failure;
pub(crate) use overview::HealthCounts;

use crate::Console;

const BASE: &str = "/api/v1";

pub(crate) fn routes(console: &Arc<Console>) -> axum::Router {
    let mut api = Api::new(console.clone());
    api.get("/session", Anyone, "Who is logged in", session::show);
    api.post("/session", Anyone, "Log in, and get a cookie", session::log_in);
    api.post("/session/end", Anyone, "Log out", session::log_out);
    api.get("/overview", Viewer, "The lake's health, and 30 days of activity and savings", overview::show);
    api.get("/tables", Viewer, "Tables with their health", tables::list);
    api.get("/findings", Viewer, "Findings, the most severe first", tables::findings);
    api.get("/tables/{table}", Viewer, "A table's assessment, files and use", tables::show);
    api.get("/tables/{table}/key-ranges", Viewer, "Its files along a column, before and now", tables::key_ranges);
    api.get("/tables/{table}/snapshots", Viewer, "Its snapshots, refs and trends", snapshots::list);
    api.post("/tables/{table}/refs", Admin, "Create or drop a tag or a branch", snapshots::change_ref);
    api.post("/tables/{table}/rollback", Admin, "Make an earlier snapshot the current one", snapshots::roll_back);
    api.post("/tables/{table}/dry-run", Admin, "Start a dry run", jobs::dry_run);
    api.post("/tables/{table}/maintain", Admin, "Start maintenance", jobs::maintain);
    api.post("/tables/{table}/simulate", Admin, "Start a simulation", jobs::simulate);
    api.get("/jobs", Viewer, "This server's jobs, the latest first", jobs::list);
    api.get("/jobs/{id}", Viewer, "A job's progress and result", jobs::show);
    api.post("/jobs/{id}/approve", Admin, "Start what a dry run showed", jobs::approve);
    api.post("/jobs/{id}/cancel", Admin, "Ask a job to stop", jobs::cancel);
    api.get("/simulations", Viewer, "Simulations, the latest first", jobs::simulations);
    api.get("/approvals", Viewer, "Statements and plans that wait for a person", approvals::list);
    api.post("/approvals/{id}/approve", Admin, "Start a plan, or let a statement run", approvals::approve);
    api.post("/approvals/{id}/reject", Admin, "Turn a plan or a statement down", approvals::reject);
    api.get("/events", Viewer, "Events, the latest first", events::list);
    api.get("/events/export", Viewer, "All events that match, as a file", events::export);
    api.post("/events/{id}/undo", Admin, "Start to reverse a rewrite", jobs::undo);
    api.get("/routing", Viewer, "Groups, engines and rules, with a day's traffic", routing::show);
    api.post("/routing/explain", Viewer, "Where a statement would go, and why", routing::explain);
    api.get("/queries", Viewer, "Recorded statements, the latest first", queries::list);
    api.get("/queries/live", Viewer, "Statements under way on this server", queries::live);
    api.get("/queries/{id}", Viewer, "A statement, and why it went where it did", queries::show);
    api.post("/queries/{id}/cancel", Admin, "Cancel a statement", queries::cancel);
    api.get("/policies", Viewer, "The policy at a scope, and where each value is from", policies::show);
    api.post("/policies", Admin, "Set values, or take edits back", policies::edit);
    api.post("/policies/pause", Admin, "Stop all maintenance, or let it go on", policies::pause);
    api.get("/policies/history", Viewer, "Versions of the policies, the latest first", policies::history);
    api.post("/policies/rollback", Admin, "Put an earlier version back in force", policies::roll_back);
    api.finish()
}
