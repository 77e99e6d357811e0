// Small charts. Each has a text that says what it shows.

import { h, svg } from "./dom.js";

/** `parts` are pairs of a tone and a share of the whole. */
export function meter(parts, classes = "") {
  const part = ([tone, share]) => share > 0 && h(`span.tone-${tone}`, { style: { width: `${Math.min(share, 1) * 100}%` } });
  return h(`div.meter${classes}`, { "aria-hidden": "true" }, parts.map(part));
}

export function gauge(share, text, tone = "accent") {
  return h("div.gauge", meter([[tone, share]]), h("span", text));
}

function figure(title, note, picture, ends) {
  const caption = h("figcaption.row.spread", h("h3", title), h("span.muted.small", note));
  return h("figure.stack.tight", caption, picture, h("div.axis", ends.map((end) => h("span", end))));
}

/** Each bar has a `value`, a `text` and a `tone`. */
export function bars(title, note, all, ends) {
  const most = Math.max(1, ...all.map((bar) => bar.value));
  const bar = ({ value, text, tone }) => h("div", { title: text }, value > 0 && h(`span.tone-${tone}`, { style: { height: `${(value / most) * 100}%` } }));
  const label = all.filter(({ value }) => value !== 0).map(({ text }) => text).join("; ") || "nothing";
  return figure(title, note, h("div.bars", { role: "img", "aria-label": label }, all.map(bar)), ends);
}

/** Steps, since a value holds until the next. */
export function steps(title, values, format, ends) {
  const most = Math.max(1, ...values);
  const line = values.map((value, index) => `${index === 0 ? "M0 " : "V"}${100 - (value / most) * 100}H${index + 1}`).join("");
  const note = `${format(values.at(-1))} now, at most ${format(Math.max(...values))}`;
  const box = { viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": note };
  return figure(title, note, svg("svg.plot.tone-accent", box, svg("path.area", { d: `${line}V100H0Z` }), svg("path.stroke", { d: line })), ends);
}

/** One line for each file, from its least value to its greatest. */
export function ranges(title, note, all, tone, ends) {
  const height = Math.min(100 / all.length, 9);
  const top = (100 - height * all.length) / 2;
  const line = ([lower, upper], index) =>
    svg("rect", { x: lower * 99.5, width: (upper - lower) * 99.5 + 0.5, y: top + index * height, height: height * 0.7 });
  const box = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${note}` };
  return figure(title, note, svg(`svg.ranges.tone-${tone}`, box, all.map(line)), ends);
}
