import { get, ofTable, post } from "../api.js";
import { steps } from "../charts.js";
import { action, ask, field, select } from "../controls.js";
import { h } from "../dom.js";
import { bytes, count, moment, time, words } from "../format.js";
import { panel } from "../panel.js";
import { here } from "../place.js";
import { card, empty, grid, pager } from "../widgets.js";

const PAGE = 20;

export function snapshots(table) {
  const { offset } = here().fields;
  function render({ snapshots: page, total, named, trend }) {
    if (total === 0) return card(null, empty("No snapshots yet", "The table's first write makes one."));
    return [card("Trends across snapshots", trends(trend)), card("Branches and tags", refs(table, named)), card("Snapshots", history(table, page), pager(offset, PAGE, total))];
  }
  return panel(() => get(ofTable(table, "/snapshots"), { offset, limit: PAGE }), render, 15);
}

function trends(trend) {
  function chart(title, key, format) {
    const known = trend.filter((own) => own[key] !== null);
    return known.length > 0 && steps(title, known.map((own) => own[key]), format, [known[0], known.at(-1)].map((own) => moment(own.committed_at)));
  }
  return [h("div.columns", chart("Data files", "data_files", count), chart("Delete files", "delete_files", count)), h("div.columns", chart("Rows", "rows", count), chart("Size", "bytes", bytes))];
}

function refs(table, named) {
  const all = named.flatMap((own) => [...own.branches.map((name) => ({ ...own, name, branch: true })), ...own.tags.map((name) => ({ ...own, name, branch: false }))]);
  const drop = ({ name, branch }) => async () =>
    (await ask(`Drop “${name}”?`, "Its snapshots stay until they expire.", "Drop")) && (await post(ofTable(table, "/refs"), { name, branch, drop: true })).summary;
  const columns = [
    ["Name", (own) => h("h3", own.name), ".name"],
    ["Kind", (own) => (own.branch ? "Branch" : "Tag")],
    ["Snapshot", (own) => h("code", own.id), ".minor"],
    ["Committed", (own) => time(own.committed_at)],
    ["", (own) => own.name !== "main" && action("Drop", drop(own)), ".number"],
  ];
  return grid(columns, all);
}

function history(table, page) {
  const name = ({ id }) => async () => {
    const fields = [field("Name", h("input", { name: "name", required: true })), field("Kind", select("kind", ["tag", "branch"]))];
    const form = await ask("Name this snapshot", "Expiry keeps a snapshot that has a tag or a branch.", "Create", fields);
    return form && (await post(ofTable(table, "/refs"), { name: form.name, branch: form.kind === "branch", at: id })).summary;
  };
  const rollBack = ({ id, committed_at: at }) => async () => {
    const text = `Queries then see it as it was on ${moment(at)}, without the later writes. Those stay until they expire, so another rollback can return to them.`;
    return (await ask(`Roll ${table} back?`, text, "Roll back")) && (await post(ofTable(table, "/rollback"), { snapshot: id })).summary;
  };
  const columns = [
    ["Committed", (own) => time(own.committed_at)],
    ["Operation", (own) => h("div.row", words(own.operation), [...own.branches, ...own.tags].map((ref) => h("span.badge.tone-accent", ref)))],
    ["Snapshot", (own) => h("code", own.id), ".minor"],
    ["Rows", (own) => count(own.rows), ".number"],
    ["Files", (own) => count(own.data_files), ".number"],
    ["", (own) => h("div.row", action("Tag or branch", name(own)), !own.branches.includes("main") && action("Roll back", rollBack(own)))],
  ];
  return grid(columns, page);
}
