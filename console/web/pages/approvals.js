import { get, post } from "../api.js";
import { action, choice, filters } from "../controls.js";
import { h } from "../dom.js";
import { bytes, time } from "../format.js";
import { panel } from "../panel.js";
import { jobs, planSteps } from "../parts/jobs.js";
import { here, href } from "../place.js";
import { badge, card, empty, facts, heading, pager, tableLink } from "../widgets.js";

const PAGE = 20;

export function approvals() {
  const none = () => empty("Nothing is waiting", "In “recommend” mode the worker's plans come here, and so do statements that a guard holds.", h("a.button", { href: href("policies") }, "See the policies"));
  const list = ({ approvals: all, total }) => (total > 0 ? [all.map(approvalCard), pager(here().fields.offset, PAGE, total)] : card(null, none()));
  const which = choice("Show", "all", [["true", "Also decided ones"]]);
  which.querySelector("option").textContent = "Pending";
  return [heading("Approvals", "Plans and statements that wait for a person.", filters(which)), jobs(null), panel(() => get("/approvals", { ...here().fields, limit: PAGE }), list, 3)];
}

export function approvalCard({ id, table, status, proposed_at: at, plan, statement }) {
  const decide = (verb) => async () => (await post(`/approvals/${id}/${verb}`)).event?.note;
  const element = card(
    [h("span", statement ? `A statement by ${statement.user}` : ["A plan for ", tableLink(table)]), h("div.row", h("span.muted.small", time(at)), badge(status))],
    statement ? heldStatement(statement) : planSteps(plan),
    status === "pending" && h("div.row", action("Approve", decide("approve"), ".primary"), action("Reject", decide("reject"))),
  );
  element.dataset.item = id;
  return element;
}

// The text is the submitter's, who must not be able to hide or reorder a part of it.
function visible(text) {
  return text.replace(/[^\P{C}\n\t]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
}

function heldStatement({ sql, parameters, guard, rule, bytes: estimate, protocol, expires_at: until, route, plan }) {
  return [
    h("pre", visible([sql, ...parameters.map((value, index) => `$${index + 1} = ${value}`)].join("\n"))),
    facts({ "Held by": `${guard} (${rule})`, Scans: bytes(estimate), Over: protocol, Expires: time(until) }),
    h("details", h("summary", "Its route and plan"), h("pre", visible(`${route}\n\n${plan}`))),
  ];
}
