// Numbers and times as people read them. A missing one is a dash.

import { h } from "./dom.js";

const orDash = (format) => (value) => (value === null || value === undefined ? "–" : format(value));
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const relative = new Intl.RelativeTimeFormat("en");

export const count = orDash((value) => value.toLocaleString("en"));
export const cost = orDash((value) => (Math.abs(value) < 1000 ? significant.format(value) : count(Math.round(value))));
export const percent = orDash((share) => `${(share * 100).toFixed(share < 0.1 && share > 0 ? 1 : 0)}%`);

export const bytes = orDash((value) => {
  const power = Math.max(0, Math.min(5, Math.floor(Math.log2(Math.abs(value)) / 10)));
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power > 0 && Math.abs(scaled) < 100 ? 1 : 0)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
});

export const duration = orDash((ms) => {
  const [unit, length] = [["h", 3600e3], ["min", 60e3], ["s", 1e3]].find(([, least]) => ms >= least) ?? ["ms", 1];
  return `${(ms / length).toFixed(ms / length < 100 ? 1 : 0)}\u00a0${unit}`;
});

export function counted(number, noun, plural = `${noun}s`) {
  return `${count(number)} ${number === 1 ? noun : plural}`;
}

/** For a sentence of the server's, which may hold names. */
export function sentence(text) {
  return text.replace(/^[a-z]+(?![\w.])/, (word) => word[0].toUpperCase() + word.slice(1));
}

/** "small_files" becomes "Small files". */
export function words(name) {
  return sentence(name.replaceAll("_", " "));
}

export function day(text) {
  return new Date(text).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
}

export function moment(text) {
  return new Date(text).toLocaleString("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
}

export function time(text) {
  return h("time.nowrap", { datetime: text, title: text }, moment(text));
}

export function fromNow(text) {
  const seconds = (new Date(text) - Date.now()) / 1000;
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, least]) => Math.abs(seconds) >= least) ?? ["second", 1];
  return relative.format(Math.round(seconds / length), unit);
}
