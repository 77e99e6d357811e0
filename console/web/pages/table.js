import { get, ofTable, post } from "../api.js";
import { bars, gauge } from "../charts.js";
import { action } from "../controls.js";
import { h } from "../dom.js";
import { bytes, count, counted, duration, percent, sentence, time, words } from "../format.js";
import { panel } from "../panel.js";
import { eventGrid, noEvents } from "../parts/events.js";
import { jobs, planSteps } from "../parts/jobs.js";
import { keyRanges } from "../parts/key-ranges.js";
import { snapshots } from "../parts/snapshots.js";
import { columnUse } from "../parts/table-use.js";
import { here, href } from "../place.js";
import { badge, card, empty, facts, grid, heading, items, stat, tabs } from "../widgets.js";
import { approvalCard } from "./approvals.js";
import { fixLink } from "./findings.js";
import { policyAt } from "./policies.js";

const VIEWS = new Map([
  ["summary", summary],
  ["files", (name) => [keyRanges(name), panel(() => get(ofTable(name)), files, 15)]],
  ["queries", (name) => panel(() => get(ofTable(name)), (portrait) => [columnUse(portrait), gains(portrait)], 15)],
  ["snapshots", snapshots],
  ["policy", policyAt],
]);

export function table(name) {
  const view = VIEWS.has(here().fields.tab) ? here().fields.tab : "summary";
  const links = [...VIEWS.keys()].map((tab) => [words(tab), href(["tables", name], { tab: tab !== "summary" && tab })]);
  const start = (label, path, classes) => action(label, () => post(ofTable(name, path)), classes);
  return [
    heading(name, h("a", { href: href("tables") }, "All tables"), start("Dry run", "/dry-run", ".primary"), start("Maintain", "/maintain"), start("Simulate", "/simulate")),
    jobs(name),
    tabs("Views of the table", Object.fromEntries(links), words(view)),
    VIEWS.get(view)(name),
  ];
}

function summary(name) {
  const history = ({ events }) =>
    card(["Events", h("a", { href: href("events", { table: name }) }, "All of this table")], events.length > 0 ? eventGrid(events, false) : noEvents());
  return [
    panel(() => get(ofTable(name)), verdict, 10),
    panel(() => get("/approvals", { table: name }), ({ approvals }) => approvals.map(approvalCard)),
    keyRanges(name),
    panel(() => get("/events", { table: name, limit: 8 }), history),
  ];
}

function verdict({ table: name, assessment, profile, choice, advice, plan, commits_last_hour: commits }) {
  const finding = (own) => [
    h("div.row", badge(own.severity), h("h3", words(own.kind))),
    h("p", own.evidence),
    h("p.muted", `Fix: ${own.fix}. `, !fixLink(name, own).hash.endsWith(encodeURIComponent(name)) && fixLink(name, own)),
  ];
  const none = empty("Nothing is wrong", "No finding lowers this table's score.");
  return [
    h(
      "div.stats",
      h("div.card.stat", { role: "group", "aria-label": "Health" }, h("span.muted", "Score"), h("strong", `${assessment.score} / 100`), badge(assessment.health)),
      stat("Rows", count(profile.rows), `${counted(commits, "commit")} in the last hour`),
      stat("Size", bytes(profile.bytes), `in ${counted(profile.partitions, "partition")}`),
      stat("Data files", count(profile.data_files), `at a target of ${bytes(profile.target_file_size)}`),
    ),
    h(
      "div.columns",
      card("Why this score", assessment.findings.length > 0 ? items(assessment.findings, finding) : none),
      card("Layout and plan", h("p", sentence(choice)), planSteps(plan), advice.map((text) => h("p.muted", `Advice: ${text}`))),
    ),
  ];
}

function files({ file_sizes: classes, partitions, profile, files_with_deletes: burdened }) {
  const bar = ({ around, files: value }) => ({
    value,
    text: `about ${bytes(around)}: ${counted(value, "file")}`,
    tone: around * 4 < profile.target_file_size * 3 || around > profile.target_file_size * 2 ? "warn" : "good",
  });
  const ends = [0, 3, 6, 9, 12].map((index) => bytes(classes[index].around));
  const debt = facts({
    "Delete files": `${count(profile.delete_files)}, of which ${count(profile.equality_delete_files)} by equality`,
    "Deleted rows": gauge(profile.deleted_rows / Math.max(1, profile.rows), percent(profile.deleted_rows / Math.max(1, profile.rows)), "warn"),
    "Files with deletes": gauge(burdened / Math.max(1, profile.data_files), count(burdened), "warn"),
    "Needless files": gauge(profile.surplus_files / Math.max(1, profile.data_files), count(profile.surplus_files), "warn"),
    Manifests: count(profile.manifests),
    Snapshots: count(profile.snapshots),
  });
  return [
    h("div.columns", card(null, bars("File sizes", `the target is ${bytes(profile.target_file_size)}`, classes.map(bar), ends)), card("Delete debt and metadata", debt)),
    card("Partition skew", skew(partitions, profile)),
  ];
}

function skew(partitions, profile) {
  if (profile.partitions < 2) return h("p.muted", "The table has no more than one partition, so it has no skew.");
  const ratio = (profile.largest_partition_bytes / Math.max(1, profile.median_partition_bytes)).toFixed(1);
  const columns = [
    ["Partition", (own) => own.name || `Number ${partitions.indexOf(own) + 1}`, ".name"],
    ["Share of the table", (own) => gauge(own.bytes / profile.bytes, percent(own.bytes / profile.bytes))],
    ["Size", (own) => bytes(own.bytes), ".number"],
    ["Files", (own) => count(own.files), ".number"],
  ];
  return [h("p.muted", `The largest of ${count(profile.partitions)} is ${ratio} times the median of ${bytes(profile.median_partition_bytes)}.`), grid(columns, partitions)];
}

function gains({ cycles }) {
  const change = (key, format) => (own) => [`${format(own.before[key])} → `, own.actual ? h("b", format(own.actual[key])) : `${format(own.predicted[key])} predicted`];
  const columns = [
    ["When", (own) => time(own.ended)],
    ["Rewrite", (own) => `${own.operation}: ${own.layout}`, ".prose"],
    ["Share scanned", change("scanned", percent), ".number"],
    ["Query time", change("query_ms", duration), ".number"],
  ];
  const none = h("p.muted", "Once a table that has recorded queries is rewritten, its queries before and after are compared here.");
  return card("What rewrites gained", cycles.length > 0 ? grid(columns, cycles.toReversed()) : none);
}
