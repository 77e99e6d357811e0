import { get, post } from "../api.js";
import { action, ask, field } from "../controls.js";
import { h } from "../dom.js";
import { fromNow, time } from "../format.js";
import { panel } from "../panel.js";
import { result } from "../parts/events.js";
import { policyForm, scopeName, valueText } from "../parts/policy-form.js";
import { here, href } from "../place.js";
import { card, empty, facts, heading, items, notice, tableLink } from "../widgets.js";

export function policies() {
  const { scope = "" } = here().fields;
  function open(event) {
    event.preventDefault();
    location.hash = href("policies", Object.fromEntries(new FormData(event.target)));
  }
  const chooser = h("form.row.filters", { onsubmit: open }, field("Scope", h("input", { name: "scope", value: scope, placeholder: "The whole lake" })), h("button", "Open"));
  return [heading("Policies", "What maintenance may do, and when. The narrowest scope that sets a key wins.", chooser), policyAt(scope)];
}

export function policyAt(scope) {
  const load = () => get("/policies", { scope });
  // Without what changes by itself, which would wipe a form that is being filled in.
  const keys = (all) => all.filter(({ key }) => key !== "paused");
  const settings = () => load().then((own) => ({ scope: own.scope, edited: own.edited.filter((key) => key !== "paused"), settings: keys(own.settings), layers: keys(own.layers) }));
  return [h("div.columns", panel(load, runs, 15), panel(() => get("/policies/history", { limit: 50 }), versions, 15)), panel(settings, policyForm, 0)];
}

function runs({ scope, exists, scopes, is_paused: isPaused, last_run: last, next_run: next }) {
  const link = (own) => h("a", { href: href("policies", { scope: own !== "*" && own }), "aria-current": own === scope && "page" }, scopeName(own));
  const steps = scope === "*" ? [] : scope.split(".").map((_, index, parts) => parts.slice(0, index + 1).join("."));
  const idle = isPaused ? "None while paused" : "None by itself, as the mode is not “auto”";
  const upcoming = next && (new Date(next) - Date.now() < 5000 ? "As soon as a table needs it" : [time(next), `, ${fromNow(next)}`]);
  return card(
    [`Policy of ${scopeName(scope)}`, action(isPaused ? "Resume maintenance" : "Pause all maintenance", () => post("/policies/pause", { paused: !isPaused }), ".quiet")],
    isPaused && notice("warn", "All maintenance is paused."),
    !exists && notice("warn", `There is no ${scope} yet. Its policy applies once there is.`),
    facts({
      Inherits: h("div.row", "defaults", ["*", ...steps].map((own) => [h("span.muted", "›"), link(own)])),
      "Last run": last ? [h("div", time(last.at), `: ${last.operation} of `, tableLink(last.table)), h("div.muted", result(last))] : "None yet",
      "Next run": upcoming ?? idle,
      "Scopes with settings": scopes.length > 0 && h("div.row", scopes.map(link)),
    }),
  );
}

function versions({ versions: all }) {
  const change = ({ scope, key, before, after }) => h("p.small", `${scopeName(scope)}: `, h("code", key), ` ${valueText(before)} → ${valueText(after)}`);
  function entry({ version, at, author, cause, changes }) {
    async function rollBack() {
      if (!(await ask(`Roll back to before version ${version}?`, "This undoes it and every later version, at all scopes, as a new version.", "Roll back"))) return null;
      const revision = await post("/policies/rollback", { version: version - 1 });
      return revision.version ? `Rolled back, as version ${revision.version.version}.` : "Nothing changed.";
    }
    return [
      h("div.row.spread", h("h3", `Version ${version}: ${cause}`), action("Roll back", rollBack, ".quiet")),
      changes.map(change),
      h("p.muted.small", time(at), `, by ${author}`),
    ];
  }
  const list = (some) => items(some.map((own) => ({ ...own, id: own.version })), entry);
  const none = empty("No changes yet", "All values are the defaults. Each change below becomes a version that can be rolled back.");
  return card("History", all.length > 0 ? [list(all.slice(0, 2)), all.length > 2 && h("details", h("summary", "Earlier versions"), list(all.slice(2)))] : none);
}
