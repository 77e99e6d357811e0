import { get } from "../api.js";
import { gauge } from "../charts.js";
import { choice, filters, textFilter } from "../controls.js";
import { h } from "../dom.js";
import { bytes, count } from "../format.js";
import { panel } from "../panel.js";
import { changed, here } from "../place.js";
import { badge, card, empty, grid, heading, pager, problems, tableLink, toneOf } from "../widgets.js";

const PAGE = 50;

export function tables() {
  function list({ tables: rows, total, problems: unlisted, fields }) {
    const none = fields.search || fields.health ? empty("No table matches", "Try fewer words, or any health.") : noTables();
    return [problems(unlisted), card(null, total > 0 ? [tableGrid(rows, fields), pager(fields.offset, PAGE, total)] : none)];
  }
  const load = async ({ fields } = here()) => ({ ...(await get("/tables", { ...fields, limit: PAGE })), fields });
  return [
    heading("Tables", "Every table of every catalog, the worst first."),
    filters(textFilter("Search", "search", "Part of a name"), choice("Health", "health", ["critical", "warning", "healthy"])),
    panel(load, list),
  ];
}

/** With the page's `fields`, its headings sort it. */
export function tableGrid(rows, fields) {
  function sortable(title, key, cell, classes) {
    if (!fields) return [title, cell, classes];
    const isSorted = (fields.sort ?? "health") === key;
    const isAscending = ["health", "name"].includes(key) !== Boolean(fields.reverse);
    const link = h("a", { href: changed({ sort: key, reverse: isSorted && !fields.reverse, offset: null }) }, title, isSorted && (isAscending ? " ↑" : " ↓"));
    return [link, cell, classes, { "aria-sort": isSorted && (isAscending ? "ascending" : "descending") }];
  }
  const columns = [
    sortable("Table", "name", (row) => tableLink(row.name), ".name"),
    sortable("Health", "health", (row) => badge(row.health ?? (row.error ? "unreadable" : "unassessed"))),
    ["Score", (row) => row.health && gauge(row.score / 100, row.score, toneOf(row.health)), ".minor"],
    sortable("Rows", "rows", (row) => count(row.profile?.rows), ".number.minor"),
    sortable("Size", "bytes", (row) => bytes(row.profile?.bytes), ".number.minor"),
    sortable("Files", "files", (row) => count(row.profile?.data_files), ".number"),
    ["Worst finding", (row) => h("span.muted.clamp", row.error ?? row.findings[0]?.evidence ?? "None"), ".prose.minor"],
  ];
  return grid(columns, rows);
}

export function noTables() {
  const example = h("pre", "CREATE SCHEMA shop;\nCREATE TABLE shop.sales AS SELECT 1 AS id;");
  return empty("No tables yet", "Add a catalog to tidegate.toml, run “tidegate demo” for a sample lake, or make a table from any Postgres client:", example);
}
