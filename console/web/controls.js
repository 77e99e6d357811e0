// Buttons that change something, questions before they do, and the forms that filter a list.

import { isAdmin } from "./api.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { reloadAll } from "./panel.js";
import { changed, here } from "./place.js";
import { notice } from "./widgets.js";

export const toasts = h("div.toasts", { "aria-live": "polite" });

/** A failure stays until it is dismissed. */
export function toast(tone, text) {
  const shown = notice(tone, h("span", text), h("button.quiet", { onclick: () => shown.remove() }, "Dismiss"));
  toasts.append(shown);
  if (tone !== "bad") setTimeout(() => shown.remove(), 6000);
}

/** Only admins get one. `work` may give a text that says what it did. */
export function action(label, work, classes = "") {
  async function run({ currentTarget: button }) {
    if (button.hasAttribute("aria-disabled")) return;
    button.setAttribute("aria-disabled", "true");
    try {
      const result = await work();
      if (typeof result === "string") toast("good", result);
    } catch (error) {
      toast("bad", error.message);
    }
    button.removeAttribute("aria-disabled");
    reloadAll();
  }
  return isAdmin() && h(`button${classes}`, { type: "button", onclick: run }, label);
}

/** Gives the form's values, or null if the answer is no. */
export function ask(title, text, yes, ...fields) {
  return new Promise((resolve) => {
    const buttons = h("div.row", h("button.primary", { value: "yes" }, yes), h("button", { value: "", formnovalidate: true, autofocus: fields.length === 0 }, "Cancel"));
    const form = h("form.stack", { method: "dialog" }, h("h2", title), h("p.muted", text), fields, buttons);
    const dialog = h("dialog.card", { "aria-label": title }, form);
    dialog.addEventListener("close", () => {
      resolve(dialog.returnValue === "yes" ? Object.fromEntries(new FormData(form)) : null);
      dialog.remove();
    });
    document.body.append(dialog);
    dialog.showModal();
  });
}

export function field(label, control, classes = "") {
  return h(`label.field${classes}`, h("span", label), control);
}

/** `choices` are values, or pairs of a value and its label. One that is given and not among them is added. */
export function select(name, choices, value = "", attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, words(choice)]));
  if (value && !pairs.some(([own]) => own === value)) pairs.push([value, value]);
  return h("select", { name, ...attributes }, pairs.map(([own, label]) => h("option", { value: own, selected: own === value }, label)));
}

export function choice(label, name, choices) {
  return field(label, select(name, [["", "All"], ...choices], here().fields[name]));
}

export function textFilter(label, name, placeholder) {
  return field(label, h("input", { type: "search", name, placeholder, value: here().fields[name] }), ".wide");
}

/** Puts its values in the address, from which the panels read them. */
export function filters(...controls) {
  let timer;
  function apply() {
    if (!form.isConnected) return;
    history.replaceState(null, "", changed({ ...Object.fromEntries(new FormData(form)), offset: null, after: null }));
    reloadAll();
  }
  function soon(event) {
    event.preventDefault();
    clearTimeout(timer);
    timer = setTimeout(apply, 150);
  }
  const form = h("form.row.filters", { role: "search", oninput: soon, onsubmit: soon }, controls);
  return form;
}
