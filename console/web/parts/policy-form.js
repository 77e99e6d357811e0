// A form for the keys of one scope. An empty field inherits, and each says from where.

import { isAdmin, post } from "../api.js";
import { select, toast } from "../controls.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { reloadAll } from "../panel.js";
import { items } from "../widgets.js";
import { GROUPS } from "./policy-keys.js";

export function scopeName(scope) {
  return scope === "*" ? "all tables" : scope;
}

export function valueText(value) {
  return fieldText(value) || (value === null ? "unset" : "none");
}

function fieldText(value) {
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

function origin({ source, scope }) {
  return { default: "the default", file: `the file, for ${scopeName(scope)}`, edit: `an edit, for ${scopeName(scope)}`, table: `the table's ${scope}` }[source];
}

function parse(text, kind) {
  if (kind === "list") return text === "none" ? [] : text.split(",").map((part) => part.trim()).filter(Boolean);
  if (kind === "switch") return text === "true";
  return kind === "number" && Number.isFinite(Number(text)) ? Number(text) : text;
}

export function policyForm({ scope, settings, layers, edited }) {
  const rows = new Map();

  function row([key, label, kind, help]) {
    const chain = layers.filter((layer) => layer.key === key);
    const own = chain.find((layer) => layer.scope === scope);
    const inherited = valueText(chain.findLast((layer) => layer !== own)?.value ?? null);
    const initial = own ? valueText(own.value) : "";
    const attributes = { id: `key-${key}`, disabled: !isAdmin(), "aria-describedby": `help-${key}` };
    const choices = kind === "switch" ? ["true", "false"] : Array.isArray(kind) && kind;
    const control = choices
      ? select(key, [["", `Inherit (${inherited})`], ...choices.map((value) => [value, value])], initial, attributes)
      : h("input", { ...attributes, name: key, value: initial, placeholder: inherited, autocomplete: "off" });
    const [inForce, problem] = [settings.find((setting) => setting.key === key), h("p.small.toned.tone-bad", { role: "alert" })];
    const overridden = chain.filter((layer) => layer.scope !== inForce.scope).toReversed();
    rows.set(key, { control, initial, kind, problem });
    return h(
      "div.setting",
      h("div", h("label", { for: attributes.id }, h("b", label)), " ", h("code.muted", key), h("p.muted.small", { id: `help-${key}` }, help)),
      h("div.field", control, problem),
      h(
        "div.small",
        h(`p${own ? ".toned.tone-accent" : ""}`, h("b", valueText(inForce.value)), ` from ${origin(inForce)}`),
        overridden.map((layer) => h("p.muted", h("s", valueText(layer.value)), ` from ${origin(layer)}`)),
      ),
    );
  }

  const changes = () => [...rows].filter(([, { control, initial }]) => control.value.trim() !== initial);

  async function save(event) {
    event.preventDefault();
    const edit = { scope, set: {}, unset: [] };
    for (const [key, { control, kind }] of changes()) {
      const text = control.value.trim();
      if (text === "" && edited.includes(key)) edit.unset.push(key);
      // Null hides what the file sets here.
      else edit.set[key] = text === "" ? null : parse(text, kind);
    }
    try {
      const { version } = await post("/policies", edit);
      toast("good", version ? `Saved as version ${version.version}.` : "Nothing changed.");
      reloadAll();
    } catch (error) {
      const [, culprit] = changes().find(([key]) => error.message.includes(`.${key}: `)) ?? [];
      if (!culprit) return toast("bad", error.message);
      culprit.problem.textContent = error.message;
      culprit.control.setAttribute("aria-invalid", "true");
      culprit.control.closest("details").open = true;
      culprit.control.focus();
    }
  }

  function update(event) {
    rows.get(event?.target.name)?.problem.replaceChildren();
    event?.target.removeAttribute("aria-invalid");
    tally.textContent = changes().length > 0 ? `${counted(changes().length, "change")} to ${scopeName(scope)}` : "An empty field inherits its value.";
    button.disabled = changes().length === 0;
    button.parentElement?.classList.toggle("savebar", !button.disabled);
  }

  const listed = new Set(Object.values(GROUPS).flat().map(([key]) => key));
  const others = settings.filter(({ key }) => !listed.has(key)).map(({ key }) => [key, "", "text", ""]);
  const groups = Object.entries({ ...GROUPS, "Properties of new tables": others }).filter(([, keys]) => keys.length > 0);
  const isSet = ([key]) => layers.some((layer) => layer.key === key && layer.source !== "default");
  const section = ([title, keys], index) => h("details.card", { open: index === 0 || keys.some(isSet) }, h("summary", h("b", title)), items(keys, row));
  const [tally, button] = [h("span.muted"), h("button.primary", "Save")];
  const form = h("form.stack", { onsubmit: save, oninput: update }, groups.map(section), isAdmin() && h("div.card.row.spread", tally, button));
  update();
  return form;
}
