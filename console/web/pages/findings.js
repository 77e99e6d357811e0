import { get } from "../api.js";
import { choice, filters, textFilter } from "../controls.js";
import { h } from "../dom.js";
import { sentence, words } from "../format.js";
import { panel } from "../panel.js";
import { here, href } from "../place.js";
import { badge, card, empty, grid, heading, pager, problems, tableLink } from "../widgets.js";

const PAGE = 50;
const PLAN = ["Plan the fix"];
// By kind: where its fix is, as a label and a view of the table.
const FIXES = {
  small_files: PLAN,
  delete_debt: PLAN,
  disorder: PLAN,
  regression: ["See the gains", "queries"],
  manifests: PLAN,
  snapshot_backlog: PLAN,
  partition_explosion: ["See the partitions", "files"],
  skew: ["See the partitions", "files"],
  orphans: PLAN,
  overdue_erasure: ["See the snapshots", "snapshots"],
  vanished_ref: ["See the snapshots", "snapshots"],
};

const KINDS = Object.keys(FIXES);

export function fixLink(table, { kind }) {
  const [label, tab] = FIXES[kind] ?? PLAN;
  return h("a.nowrap", { href: href(["tables", table], { tab }) }, label);
}

export function findings() {
  const columns = [
    ["Severity", (own) => badge(own.severity)],
    ["Table", (own) => tableLink(own.table), ".name"],
    ["Finding", (own) => [h("h3", words(own.kind)), h("span.muted", own.evidence)], ".prose"],
    ["Fix", (own) => [h("div", sentence(own.fix)), fixLink(own.table, own)], ".prose"],
  ];
  function list({ findings: rows, total, problems: unlisted, fields }) {
    const none = Object.keys(fields).length > 0
      ? empty("No finding matches", "Try fewer words, or any severity and kind.")
      : empty("No findings", "No table has anything wrong with it. To hear when that changes, add a webhook to tidegate.toml:", h("pre", '[webhooks.ops]\nurl = "https://hooks.example.com/…"'));
    return [problems(unlisted), card(null, total > 0 ? [grid(columns, rows), pager(fields.offset, PAGE, total)] : none)];
  }
  return [
    heading("Findings", "What is wrong with each table, the most severe first."),
    filters(textFilter("Table", "search", "Part of a name"), choice("Severity", "severity", ["critical", "high", "medium", "low"]), choice("Kind", "kind", KINDS)),
    panel(async ({ fields } = here()) => ({ ...(await get("/findings", { ...fields, limit: PAGE })), fields }), list),
  ];
}
