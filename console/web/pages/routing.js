import { get } from "../api.js";
import { gauge } from "../charts.js";
import { h } from "../dom.js";
import { cost, count, duration } from "../format.js";
import { panel } from "../panel.js";
import { href } from "../place.js";
import { badge, card, empty, grid, heading, tabs } from "../widgets.js";

export function routingHeading(tab) {
  return [
    heading("Routing", "A rule picks a group, and the group picks an engine."),
    tabs("Views of the routing", { "Engines and groups": href("routing"), "Explain a route": href(["routing", "explain"]) }, tab),
  ];
}

export function routing() {
  return [routingHeading("Engines and groups"), panel(() => get("/routing"), render, 2)];
}

function render({ engines, groups, rules }) {
  const load = ({ running, max_running: most }) => (most ? gauge(running / most, `${running}/${most}`) : gauge(0, running));
  const use = (filter) => [
    ["Running", load],
    ["Queued", (own) => count(own.queued), ".number"],
    ["Queries", (own) => h("a", { href: href("queries", { [filter]: own.name }) }, count(own.traffic.queries)), ".number"],
    ["Failed", (own) => count(own.traffic.failed), ".number"],
    ["Median", (own) => duration(own.traffic.median_ms), ".number"],
    ["95th pct.", (own) => duration(own.traffic.p95_ms), ".number"],
    ["Mean wait", (own) => duration(own.traffic.mean_queued_ms), ".number"],
    ["Cost", (own) => cost(own.traffic.cost), ".number"],
  ];
  const engineColumns = [
    ["Engine", (own) => [h("h3", own.name), h("span.muted.small", own.problem ?? own.type)], ".name"],
    ["State", (own) => badge(own.problem ? "down" : "up")],
    ...use("engine"),
  ];
  const groupColumns = [
    ["Group", (own) => [h("h3", own.name), h("span.muted.small", own.engines.join(", "), own.fallback && `; else ${own.fallback}`)], ".name"],
    ["Strategy", (own) => own.strategy],
    ...use("group"),
  ];
  const ruleColumns = [
    ["Rule", (own) => rules.indexOf(own) + 1],
    ["When", (own) => h("code", own.when), ".prose"],
    ["Then", (own) => own.group ?? badge("rejected")],
  ];
  const example = h("pre", '[[rules]]\nwhen = { application = "superset*" }\ngroup = "dashboards"');
  const period = () => h("span.muted.small", "Load on this server now, and traffic of the last 24 hours");
  return [
    card(["Engines", period()], grid(engineColumns, engines)),
    card(["Groups", period()], grid(groupColumns, groups)),
    card("Rules", rules.length > 0 ? grid(ruleColumns, rules) : empty("No rules", "Every statement goes to the group “default”. Add rules to tidegate.toml:", example)),
  ];
}
