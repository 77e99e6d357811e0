import { post } from "../api.js";
import { action, ask } from "../controls.js";
import { h } from "../dom.js";
import { sentence, time, words } from "../format.js";
import { href } from "../place.js";
import { badge, empty, grid, tableLink } from "../widgets.js";

export function result(event) {
  return sentence(event.summary ?? event.note ?? event.error ?? event.outcome);
}

export function healthChange({ health_before: before, health_after: after }) {
  return before && after && before !== after && h("span.nowrap", badge(before), " → ", badge(after));
}

function undoButton({ id, table, operation, outcome }) {
  async function undo() {
    if (!(await ask(`Undo this rewrite of ${table}?`, "Its old files come back, and later writes stay.", "Undo"))) return;
    await post(`/events/${id}/undo`);
    location.hash = href(["tables", table]);
  }
  return outcome === "committed" && ["compact", "deletes"].includes(operation) && action("Undo", undo);
}

export function eventGrid(events, withTable = true) {
  const columns = [
    ["Operation", (own) => [h("h3.nowrap", words(own.operation)), h("span.muted.small", time(own.at))]],
    withTable && ["Table", (own) => tableLink(own.table), ".name"],
    ["Result", (own) => [h("div", result(own)), h("div.muted.small.clamp", { title: own.reason }, own.reason)], ".prose"],
    ["Outcome", (own) => healthChange(own) || badge(own.outcome)],
    ["By", (own) => h("span", { title: own.actor }, own.trigger === "worker" ? "the worker" : own.actor), ".muted.nowrap.minor"],
    ["", undoButton, ".number"],
  ];
  return grid(columns, events);
}

export function noEvents() {
  return empty("No events yet", "Maintain a table, approve a plan, or set the mode to “auto”, and what was done shows here.");
}
