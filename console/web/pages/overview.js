import { get } from "../api.js";
import { bars, meter } from "../charts.js";
import { h } from "../dom.js";
import { bytes, cost, count, counted, day } from "../format.js";
import { panel } from "../panel.js";
import { eventGrid, noEvents } from "../parts/events.js";
import { href } from "../place.js";
import { badge, card, heading, notice, problems, stat, toneOf } from "../widgets.js";
import { noTables, tableGrid } from "./tables.js";

export function overview() {
  const latest = ({ events }) => card(["Latest changes", h("a", { href: href("events") }, "All events")], events.length > 0 ? eventGrid(events) : noEvents());
  return [
    heading("Overview", "What is hurting, what tidegate did about it, and what that saved in the last 30 days."),
    panel(() => get("/overview"), summary),
    panel(() => get("/events", { limit: 5, outcome: "committed" }), latest),
  ];
}

function summary({ health, worst, days, savings, pending_approvals: pending, is_paused: isPaused, problems: unlisted }) {
  const total = Object.values(health).reduce((sum, own) => sum + own);
  const hurting = health.critical + health.warning + health.unreadable;
  return [
    problems(unlisted),
    isPaused && notice("warn", "All maintenance is paused.", h("a", { href: href("policies") }, "Go to the policies")),
    pending > 0 && notice("accent", `${counted(pending, "approval is", "approvals are")} waiting.`, h("a", { href: href("approvals") }, "Review")),
    h(
      "div.stats",
      stat("Tables that need care", count(hurting), `of ${counted(total, "table")}`),
      stat("Bytes not scanned", bytes(savings.bytes_not_scanned), `for ${bytes(savings.bytes_rewritten)} rewritten`),
      stat("Storage reclaimed", bytes(savings.bytes_reclaimed), "by expiry and orphan removal"),
      stat("Estimated cost saved", roughly(savings.cost_saved), `net of rewriting, at ${savings.price_per_tib} per TiB`),
    ),
    card(["Tables by health", h("a", { href: href("tables") }, "All tables")], total > 0 ? [healthBar(health, total), tableGrid(worst)] : noTables()),
    card("Activity", activity(days), h("details", h("summary", "How the savings are estimated"), h("p.muted", savings.method))),
  ];
}

function roughly(amount) {
  return amount !== 0 && Math.abs(amount) < 0.01 ? "About 0" : cost(amount);
}

function healthBar(health, total) {
  const states = ["unreadable", "critical", "warning", "healthy", "unassessed"].filter((state) => health[state] > 0);
  const filter = (state) => ({ health: state.startsWith("un") ? null : state });
  return h(
    "div.stack.tight",
    meter(states.map((state) => [toneOf(state), health[state] / total]), ".tall"),
    h("div.row", states.map((state) => h("a", { href: href("tables", filter(state)) }, badge(state), ` ${count(health[state])}`))),
  );
}

function activity(days) {
  const chart = (title, key, format, tone) => {
    const all = days.map((own) => ({ value: own[key], text: `${day(own.day)}: ${format(own[key])}`, tone }));
    return bars(title, format(all.reduce((sum, { value }) => sum + value, 0)), all, [day(days[0].day), "Today"]);
  };
  return h(
    "div.columns.narrow",
    chart("Queries", "queries", count, "accent"),
    chart("Maintenance operations", "operations", count, "warn"),
    chart("Bytes not scanned", "bytes_not_scanned", bytes, "good"),
  );
}
