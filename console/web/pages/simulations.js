import { get, ofTable, post } from "../api.js";
import { gauge } from "../charts.js";
import { action, ask } from "../controls.js";
import { h } from "../dom.js";
import { bytes, count, counted, duration, percent, sentence, time } from "../format.js";
import { panel } from "../panel.js";
import { jobs } from "../parts/jobs.js";
import { changed, here, href } from "../place.js";
import { card, empty, facts, grid, heading, items, tableLink } from "../widgets.js";

const SIDE_BY_SIDE = 3;

export function simulations() {
  return [heading("Simulations", "What a table's queries would read under other layouts."), jobs(null), panel(() => get("/simulations", { table: here().fields.table }), render)];
}

function render({ simulations: all }) {
  if (all.length === 0) {
    return card(null, empty("No simulations yet", "Open a table that has recorded queries, and choose Simulate. It reads a sample, and changes nothing.", h("a.button", { href: href("tables") }, "Choose a table")));
  }
  const chosen = here().fields.compare?.split(",") ?? all.slice(0, 2).map(({ id }) => id);
  function toggle({ id }) {
    const isShown = chosen.includes(id);
    const next = isShown ? chosen.filter((other) => other !== id) : [...chosen, id].slice(-SIDE_BY_SIDE);
    return h("a.button", { href: changed({ compare: next.join(",") || "none" }) }, isShown ? "Remove" : "Compare");
  }
  const best = (own) => own.candidates.find((candidate) => candidate.is_chosen)?.score.bytes;
  const columns = [
    ["Table", (own) => tableLink(own.table), ".name"],
    ["When", (own) => time(own.at), ".minor"],
    ["Queries", (own) => count(own.queries), ".number.minor"],
    ["Read then", (own) => percent(own.current?.bytes), ".number"],
    ["If rewritten", (own) => percent(best(own)), ".number"],
    ["", toggle, ".number"],
  ];
  const shown = all.filter(({ id }) => chosen.includes(id));
  return [shown.length > 0 && h("div.columns", shown.map(simulationCard)), card("All simulations", grid(columns, all))];
}

function layoutName({ kind, key = [], columns = [], cells }) {
  const names = (parts) => parts.map((part) => part.name ?? part.column.name).join(", ");
  return { bin_pack: "Bin-pack", sort: `Sort by ${names(key)}`, zorder: `Z-order by ${names(columns)}`, cut_tree: `${cells} cells on ${names(columns)}` }[kind];
}

function simulationCard({ table, at, current, candidates, choice, payback, advice, trial, held_out: heldOut, sampled_rows: rows }) {
  const options = [{ name: "The files as they were", score: current }, ...candidates.map((own) => ({ ...own, name: layoutName(own.layout) + (own.is_adopted ? ", as adopted" : "") }))];
  function option({ name, score, is_chosen: isChosen }) {
    const share = (value) => gauge(value, percent(value), isChosen ? "good" : score === current ? "warn" : "accent");
    return [h("div.row", h("h3", name), isChosen && h("span.badge.tone-good", "Chosen")), facts({ "In files": share(score.files), "In row groups": share(score.bytes) })];
  }
  async function tryOnBranch() {
    const text = "It writes the layout to a temporary branch, replays recorded scans there and on main, and removes the branch.";
    return (await ask(`Try it on a branch of ${table}?`, text, "Start the trial")) && post(ofTable(table, "/simulate"), { branch: true });
  }
  const replayed = (own) => `${counted(own.files, "file")}, ${bytes(own.bytes)}, ${duration(own.milliseconds)}`;
  const verdict = (own) => own.objection ?? (own.pays ? "it pays" : "it does not pay yet");
  return card(
    [tableLink(table), h("span.muted.small", time(at))],
    current && [h("p.muted", `The share of the table that a query reads, by ${count(rows)} sampled rows and ${count(heldOut)} held-out queries.`), items(options, option)],
    facts({
      Choice: sentence(choice),
      Payback: payback && `Saves ${bytes(payback.savings)} of scanning, for a rewrite that costs like ${bytes(payback.cost)}: ${verdict(payback)}`,
      "On main": trial && replayed(trial.main),
      "On the branch": trial && replayed(trial.candidate),
      Advice: advice.join("; "),
    }),
    candidates.some((own) => own.is_chosen) && h("div", action("Try on a branch", tryOnBranch)),
  );
}
