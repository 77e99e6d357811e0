// The parts of a route's explanation, for a statement that ran and for one that might.

import { gauge } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, percent, sentence } from "../format.js";
import { badge, card, grid, tableLink } from "../widgets.js";

export function engineVerdicts(verdicts) {
  const columns = [
    ["Engine", (own) => h("h3.nowrap", own.engine)],
    ["Verdict", (own) => badge(own.taken ? "taken" : "passed_over")],
    ["Reason", (own) => sentence(own.reason), ".prose"],
    verdicts[0]?.predicted && ["Predicted", (own) => own.predicted, ".number"],
  ];
  return verdicts.length > 0 && grid(columns, verdicts);
}

export function scanGrid(scans) {
  const columns = [
    ["Table", (own) => tableLink(own.table), ".name"],
    scans.some((own) => own.health) && ["Health", (own) => own.health && badge(own.health)],
    scans[0]?.filtered && ["Filtered on", (own) => [...new Set(own.filtered)].join(", ") || "–"],
    scans[0]?.table_bytes > 0 && ["Share of the table", (own) => own.table_bytes > 0 && gauge(own.bytes / own.table_bytes, percent(own.bytes / own.table_bytes))],
    ["Files", (own) => count(own.files), ".number"],
    ["Bytes", (own) => bytes(own.bytes), ".number"],
  ];
  return scans.length > 0 && card("Left to scan after pruning", grid(columns, scans));
}

export function sentSql(sql) {
  return sql && card(null, h("details", h("summary", "The SQL for the engine"), h("pre", sql)));
}
