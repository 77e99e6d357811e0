// Dry runs, simulations and maintenance that were started from the console, with their progress.

import { get, post } from "../api.js";
import { action } from "../controls.js";
import { h } from "../dom.js";
import { bytes, counted, sentence, words } from "../format.js";
import { panel, reloadAll } from "../panel.js";
import { href } from "../place.js";
import { badge, card, items, notice } from "../widgets.js";
import { healthChange, result } from "./events.js";

const TITLES = { dry_run: "Dry run", simulate: "Simulation", trial: "Trial", maintain: "Maintenance", approve: "Approved plan", undo: "Undo" };
const RECENT_MS = 15 * 60e3;
const dismissed = new Set();
const watched = new Set();

const isActive = ({ status }) => ["queued", "running"].includes(status);

/** Those under way, and the latest that has ended: of one table, or else if it was seen running. */
export function jobs(table) {
  async function load() {
    const { jobs: all } = await get("/jobs", { table });
    const isNews = (job) => watched.has(job.id) || (table && Date.now() - new Date(job.started_at) < RECENT_MS);
    all.filter(isActive).forEach(({ id }) => watched.add(id));
    return all.filter((job, index) => isActive(job) || (index === 0 && isNews(job) && !dismissed.has(job.id)));
  }
  let active = [];
  function render(shown) {
    const now = shown.filter(isActive).map(({ id }) => id);
    if (active.some((id) => !now.includes(id))) queueMicrotask(reloadAll);
    active = now;
    return shown.map((job) => jobCard(job, table));
  }
  return panel(load, render, (shown) => (shown.some(isActive) ? 0.4 : 5));
}

function jobCard(job, table) {
  function dismiss() {
    dismissed.add(job.id);
    reloadAll();
  }
  const close = isActive(job) ? action("Stop", () => post(`/jobs/${job.id}/cancel`), ".quiet") : h("button.quiet", { onclick: dismiss }, "Dismiss");
  const element = card([TITLES[job.action] + (table ? "" : ` of ${job.table}`), h("div.row", badge(job.status), close)], jobBody(job));
  element.dataset.item = job.id;
  return element;
}

function jobBody({ id, table, action: kind, status, phase, progress, plan, events, simulation, error }) {
  if (status === "queued") return h("p.muted", "Another job has to end first.");
  if (status === "running") return h("label.stack.tight", h("span.muted", `${words(phase)}…`), h("progress", { value: progress }));
  if (error) return notice(status === "failed" ? "bad" : "muted", error);
  if (simulation) return h("p", `${sentence(simulation.choice)}. `, h("a", { href: href("simulations", { table }) }, "Compare the layouts"));
  if (kind !== "dry_run" && events.length > 0) return items(events, (own) => h("div.row", h("h3", words(own.operation)), h("span", result(own)), healthChange(own)));
  const approve = action("Approve and run", () => post(`/jobs/${id}/approve`), ".primary");
  return [planSteps(plan), kind === "dry_run" && plan.steps.length > 0 && h("div.row", approve, h("span.muted", "Nothing has been changed. An approval covers these files and no others."))];
}

export function planSteps({ steps, skipped }) {
  const step = ({ action: what, reason, files, bytes: size, paths = [] }) => [
    h("h3", sentence(what)),
    h("p.muted", `Why: ${reason}`),
    paths.length > 0 && h("details", h("summary", `${counted(files, "file")}, ${bytes(size)}`), h("pre", paths.join("\n"), files > paths.length && "\n…")),
  ];
  return [steps.length > 0 ? items(steps, step) : h("p.muted", "There is nothing to do."), skipped.map(({ operation, reason }) => h("p.muted", `Skips ${operation}: ${reason}`))];
}
