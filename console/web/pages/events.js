import { get, url } from "../api.js";
import { choice, field, filters, textFilter } from "../controls.js";
import { h } from "../dom.js";
import { panel } from "../panel.js";
import { eventGrid, noEvents } from "../parts/events.js";
import { here } from "../place.js";
import { card, empty, heading, olderPager } from "../widgets.js";

const OPERATIONS = "compact deletes manifests statistics expire orphans erase undo simulate learn alert approve reject hold lapse refuse tag branch rollback release reload";

export function events() {
  function list({ events: rows, next, fields }) {
    const file = (format, label) => h("a.button.quiet", { href: url("/events/export", { ...fields, after: null, format }), download: "" }, label);
    const none = Object.keys(fields).length > 0 ? empty("No event matches", "Give a whole name, such as lake.sales or lake.sales.orders, or widen the filters.") : noEvents();
    const exports = rows.length > 0 && h("div.row", file("csv", "Export CSV"), file("jsonl", "Export JSON Lines"));
    return card(null, rows.length > 0 ? eventGrid(rows) : none, h("div.row.spread", h("div", olderPager(fields.after, next)), exports));
  }
  return [
    heading("Events", "All that maintenance did, guards refused and people decided."),
    filters(
      textFilter("Table or namespace", "table", "lake.sales.orders"),
      choice("Operation", "operation", OPERATIONS.split(" ")),
      choice("Outcome", "outcome", ["committed", "failed", "noted", "applied"]),
      choice("Trigger", "trigger", ["worker", "command", "approval", "guard"]),
      field("Since", h("input", { type: "date", name: "since", value: here().fields.since })),
    ),
    panel(async ({ fields } = here()) => ({ ...(await get("/events", { ...fields, limit: 30 })), fields }), list),
  ];
}
