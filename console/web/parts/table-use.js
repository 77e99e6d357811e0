import { gauge } from "../charts.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { changed, here } from "../place.js";
import { card, empty, grid, tabs } from "../widgets.js";

const ALL = "All engines";

export function columnUse({ columns, columns_by_engine: byEngine, queries, queries_on_record: recorded, queries_by_agents: byAgents }) {
  if (queries === 0) {
    return card("How its columns are used", empty("No queries yet", "Query the table through tidegate, or import a log with “tidegate workload import”. Its layout is chosen from them."));
  }
  const engine = Object.keys(byEngine).find((name) => name === here().fields.engine);
  const links = [[ALL, changed({ engine: null })], ...Object.keys(byEngine).map((name) => [name, changed({ engine: name })])];
  const use = (title, key) => [title, (own) => gauge(own[key] / queries, count(own[key]), key === "filtered" ? "good" : "accent")];
  const uses = [["Column", (own) => h("code", own.column.name), ".name"], use("Selected", "projected"), use("Filtered", "filtered"), use("Joined", "joined"), use("Grouped", "grouped")];
  const note = `In ${count(queries)} of ${count(recorded)} recorded scans, ${count(byAgents)} of them by agents`;
  return card(["How its columns are used", h("span.muted.small", note)], tabs("Engines", Object.fromEntries(links), engine ?? ALL), grid(uses, engine ? byEngine[engine] : columns));
}
