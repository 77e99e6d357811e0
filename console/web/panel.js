// A part of a page that loads its data, shows a failure, and keeps itself current.

import { h, nodes } from "./dom.js";
import { notice } from "./widgets.js";

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

/** `every` is in seconds, or gives them for the data. With 0 it loads again only when told to. */
export function panel(load, render, every = 5) {
  const element = h("div.panel", h("p.muted", { role: "status" }, "Loading…"));
  let shown, timer, latest = 0;

  async function reload() {
    clearTimeout(timer);
    const turn = ++latest;
    let pause = typeof every === "function" ? 5 : every;
    try {
      const data = await load();
      if (turn !== latest) return;
      if (typeof every === "function") pause = every(data);
      if (JSON.stringify(data) !== shown) show(render(data));
      shown = JSON.stringify(data);
    } catch (error) {
      if (turn !== latest) return;
      // Several parts of a page tend to fail for one cause.
      const isTold = [...document.querySelectorAll(".panel")].some((own) => own !== element && own.dataset.failure === error.message);
      if (isTold || element.dataset.failure !== error.message) show(!isTold && failure(error, reloadAll), isTold ? "" : error.message);
      shown = null;
    }
    if (pause > 0) wait(pause);
  }

  function wait(seconds) {
    const isBusy = () => document.hidden || (!getSelection().isCollapsed && element.contains(getSelection().anchorNode));
    timer = setTimeout(() => element.isConnected && (isBusy() ? wait(seconds) : reload()), seconds * 1000);
  }

  // New data must not take the keyboard's place away, or close what the reader has opened.
  function show(content, failed = "") {
    element.dataset.failure = failed;
    const all = (selector) => [...element.querySelectorAll(selector)];
    const [focused, place] = [document.activeElement, all(FOCUSABLE).indexOf(document.activeElement)];
    const [opened, scrolled] = [all("details").map((own) => own.open), all(".scroll").map((own) => own.scrollLeft)];
    const item = (own) => `${own?.closest("[data-item]")?.dataset.item} ${own?.textContent}`;
    const focusedItem = item(focused);
    element.replaceChildren(...nodes(content));
    all("details").forEach((own, index) => (own.open = opened[index] ?? own.open));
    all(".scroll").forEach((own, index) => (own.scrollLeft = scrolled[index] ?? 0));
    if (place >= 0) [all(FOCUSABLE)[place], ...all(FOCUSABLE)].find((own) => item(own) === focusedItem)?.focus({ preventScroll: true });
  }

  element.reload = reload;
  reload();
  return element;
}

export function reloadAll() {
  document.querySelectorAll(".panel").forEach((own) => own.reload());
}

export function failure(error, retry) {
  return notice("bad", h("span", error.message), h("button.quiet", { type: "button", onclick: retry }, "Try again"));
}
