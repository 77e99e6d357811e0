import { get, post } from "../api.js";
import { action, choice, filters, textFilter } from "../controls.js";
import { h } from "../dom.js";
import { bytes, cost, count, duration, time } from "../format.js";
import { panel } from "../panel.js";
import { engineVerdicts, scanGrid, sentSql } from "../parts/route.js";
import { here, href } from "../place.js";
import { badge, card, empty, facts, grid, heading, notice, olderPager, stat } from "../widgets.js";

const scanned = (own) => own.scans.reduce((sum, scan) => sum + scan.bytes, 0);
const state = (own) => badge(own.phase ?? (own.error === null ? "done" : "failed"));

function cancelButton({ id, phase }) {
  async function cancel() {
    const after = await post(`/queries/${id}/cancel`);
    if (after.phase) return "The statement has been told to stop.";
    return after.error === null ? "The statement finished first." : "The statement was cancelled.";
  }
  return phase && phase !== "cancelling" && action("Cancel", cancel);
}

function queryGrid(rows, isLive) {
  const columns = [
    ["Statement", (own) => h("a.clamp", { href: href(["queries", own.id]) }, h("code", own.sql.slice(0, 400))), ".prose"],
    ["State", state],
    ["Started", (own) => time(own.started_at), ".minor"],
    ["User", (own) => [own.user, h("div.muted.small", own.application)], ".minor"],
    ["Engine", (own) => [own.is_cached ? "the cache" : own.engine || "–", h("div.muted.small", own.group)], ".nowrap.minor"],
    ["Scanned", (own) => bytes(scanned(own)), ".number.minor"],
    ["Time", (own) => duration(own.duration_ms), ".number"],
    isLive && ["", cancelButton, ".number"],
  ];
  return grid(columns, rows);
}

export function queries() {
  const live = ({ queries: rows }) => card("Running now", rows.length > 0 ? queryGrid(rows, true) : h("p.muted", "Nothing is running on this server."));
  function past({ queries: rows, next, fields }) {
    const none = Object.keys(fields).length > 0
      ? empty("No query matches", next ? "None of these 10,000 does. Look at older ones, or widen the search." : "Try fewer words, or any engine.")
      : empty("No queries yet", "Send one to the Postgres, Flight SQL, MySQL or MCP endpoint, and it shows here with its route.");
    return card("Past", rows.length > 0 ? queryGrid(rows) : none, olderPager(fields.after, next));
  }
  const names = (all) => all.map(({ name }) => [name, name]);
  const form = ({ engines, groups }) =>
    filters(textFilter("Search", "search", "SQL, user, application or id"), choice("Group", "group", groups), choice("Engine", "engine", engines), choice("State", "failed", [["true", "Failed"]]));
  return [
    heading("Queries", "Open one to see why it went where it did."),
    panel(() => get("/queries/live"), live, 1),
    panel(() => get("/routing").then(({ engines, groups }) => ({ engines: names(engines), groups: names(groups) })), form, 0),
    panel(async ({ fields } = here()) => ({ ...(await get("/queries", { ...fields, limit: 30 })), fields }), past),
  ];
}

export function query(id) {
  return [heading("Query", [h("a", { href: href("queries") }, "All queries"), ` · ${id}`]), panel(() => get(`/queries/${encodeURIComponent(id)}`), details, (own) => (own.phase ? 1 : 0))];
}

function details(own) {
  const taken = own.reason ? [{ engine: own.engine, taken: true, reason: own.reason }] : [];
  const again = href(["routing", "explain"], { sql: own.sql, application: own.application, protocol: own.protocol });
  const rule = own.rule ?? (own.session_group ? "None: the session chose its group" : own.statement && "None matched");
  return [
    own.error !== null && notice("bad", own.error),
    card(["Statement", h("div.row", state(own), cancelButton(own))], h("pre", own.sql), h("p.muted", `By ${own.user} over ${own.protocol}`, own.application && `, from ${own.application}`, ", on ", time(own.started_at))),
    h(
      "div.stats",
      stat("Time", duration(own.duration_ms), `${duration(own.planning_ms)} planning, ${duration(own.queued_ms)} queued`),
      stat("On the engine", duration(own.engine_ms), `${duration(own.predicted_ms)} predicted`),
      stat("Scanned", bytes(scanned(own)), "after pruning"),
      stat("Rows", count(own.rows), `at a cost of ${cost(own.cost)}`),
    ),
    card(
      [own.engine ? `Why it went to ${own.engine}` : "Why no engine ran it", h("a", { href: again }, "Where would it go now?")],
      own.is_cached && h("p", "The result cache had the answer, so nothing ran."),
      own.statement === null && h("p", "It did not get as far as the rules."),
      facts({ Rule: rule, Group: own.group, "Pinned engine": own.session_engine, Statement: own.statement, Shape: own.shape }),
      engineVerdicts([...taken, ...own.passed_over]),
    ),
    scanGrid(own.scans),
    sentSql(own.sent_sql),
  ];
}
