// What the pages are made of.

import { h } from "./dom.js";
import { count, words } from "./format.js";
import { changed, href } from "./place.js";

const TONES = {
  good: ["healthy", "committed", "applied", "approved", "done", "up", "taken"],
  warn: ["warning", "medium", "high", "pending", "queued", "awaiting_approval", "cancelling"],
  bad: ["critical", "unreadable", "failed", "rejected", "down"],
  accent: ["running", "planning"],
};

export function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "muted";
}

export function badge(state) {
  return h(`span.badge.tone-${toneOf(state)}`, words(state));
}

export function heading(title, lead, ...actions) {
  document.title = `${title} · tidegate`;
  return h("header.row.spread", h("div", h("h1", title), lead && h("p.muted", lead)), h("div.row", actions));
}

/** `title` may be a list: the title, and what stands at its right. */
export function card(title, ...body) {
  const [name, ...asides] = [title].flat();
  return h("section.card.stack", name && h("div.row.spread", h("h2", name), asides), body);
}

export function stat(label, value, note) {
  return h("div.card.stat", h("span.muted", label), h("strong", value), note && h("span.muted.small", note));
}

export function notice(tone, ...body) {
  return h(`div.notice.row.spread.tone-${tone}`, { role: tone === "bad" && "alert" }, body);
}

export function problems(all) {
  return all.map((problem) => notice("bad", problem));
}

export function empty(title, advice, ...more) {
  return h("div.empty", h("h3", title), h("p", advice), more);
}

/** A fact whose value is missing is left out. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => ![null, undefined, "", false].includes(value));
  return h("dl.facts", known.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export function items(entries, render) {
  return h("ul.items", entries.map((entry) => h("li.stack.tight", { "data-item": entry.id }, render(entry))));
}

export function tabs(label, links, current) {
  const tab = ([name, address]) => h("a", { href: address, "aria-current": name === current && "page" }, name);
  return h("nav.tabs", { "aria-label": label }, Object.entries(links).map(tab));
}

/** A column is its title, a function from a row to its cell, and optionally its classes and its heading's attributes. */
export function grid(columns, rows) {
  const shown = columns.filter(Boolean);
  const head = ([title, , classes = "", attributes]) => h(`th${classes}`, { scope: "col", ...attributes }, title || h("span.unseen", "Actions"));
  const line = (row) => h("tr", { "data-item": row.id ?? row.name }, shown.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row))));
  const isWordy = shown.some(([, , classes]) => classes === ".prose");
  return h("div.scroll", h(isWordy ? "table.wordy" : "table", h("thead", h("tr", shown.map(head))), h("tbody", rows.map(line))));
}

export function tableLink(name, fields) {
  return name ? h("a", { href: href(["tables", name], fields) }, name) : "–";
}

export function pager(offset, size, total) {
  const from = Number(offset ?? 0);
  if (from >= total && total > 0) location.replace(changed({ offset: Math.floor((total - 1) / size) * size || null }));
  const link = (label, to) => h("a.button.quiet", { href: changed({ offset: to || null }) }, label);
  return (
    (total > size || from > 0) &&
    h(
      "div.row.spread",
      h("span.muted", `${count(Math.min(from + 1, total))} to ${count(Math.min(from + size, total))} of ${count(total)}`),
      h("div.row", from > 0 && link("Previous", Math.max(0, from - size)), from + size < total && link("Next", from + size)),
    )
  );
}

export function olderPager(after, next) {
  const link = (label, to) => h("a.button.quiet", { href: changed({ after: to }) }, label);
  return Boolean(after || next) && h("div.row", after && link("Latest", null), next && link("Older", next));
}
