import { post } from "../api.js";
import { field, select } from "../controls.js";
import { h } from "../dom.js";
import { cost, duration } from "../format.js";
import { panel } from "../panel.js";
import { engineVerdicts, scanGrid, sentSql } from "../parts/route.js";
import { changed, here } from "../place.js";
import { card, empty, facts, notice } from "../widgets.js";
import { routingHeading } from "./routing.js";

export function explain() {
  const { fields } = here();
  const answer = panel(async () => (here().fields.sql ? post("/routing/explain", here().fields) : null), render, 0);
  function send(event) {
    event.preventDefault();
    history.replaceState(null, "", changed(Object.fromEntries(new FormData(form))));
    answer.reload();
  }
  const sendOnControlEnter = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && send(event);
  const form = h(
    "form.card.stack",
    { onsubmit: send },
    field("SQL", h("textarea", { name: "sql", rows: 4, required: true, spellcheck: "false", onkeydown: sendOnControlEnter }, fields.sql)),
    h(
      "div.row.filters",
      field("User", h("input", { name: "user", value: fields.user, placeholder: "You" })),
      field("Application", h("input", { name: "application", value: fields.application, placeholder: "None" })),
      field("Protocol", select("protocol", [["postgres", "Postgres"], ["flight", "Flight SQL"], ["mysql", "MySQL"], ["mcp", "MCP"]], fields.protocol)),
      h("button.primary", "Explain"),
    ),
  );
  return [routingHeading("Explain a route"), form, answer];
}

function render(route) {
  if (!route) return card(null, empty("Where would it go?", "Write a statement above. It is planned and routed, and nothing runs."));
  const rules = { rule: `${route.rule.number} (${route.rule.when})`, session: "None: the session chose", no_rule: "None matched" };
  const predicted = (own) => (own.group === route.group ? "" : `in ${own.group}, `) + `${duration(own.predicted_ms)}, cost ${cost(own.predicted_cost)}`;
  return [
    route.refusal && notice("bad", `It would be refused: ${route.refusal}`),
    route.approval && notice("warn", `It would wait for an approval, by ${route.approval.guard} (${route.approval.rule}).`),
    route.cached && notice("good", "The result cache has the answer, so nothing would run."),
    card(
      route.engine ? `It would go to ${route.engine}` : "No engine would run it",
      facts({ Rule: rules[route.rule.kind], Group: route.group, Statement: route.statement, Shape: route.shape, Guards: route.guards.join(", ") }),
      engineVerdicts(route.engines.map((own) => ({ ...own, predicted: predicted(own) }))),
    ),
    scanGrid(route.tables),
    sentSql(route.sql),
  ];
}
