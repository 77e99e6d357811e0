// The frame, and the page that the address names.

import { get, post, session } from "./api.js";
import { select, toast, toasts } from "./controls.js";
import { h, nodes, svg } from "./dom.js";
import { approvals } from "./pages/approvals.js";
import { events } from "./pages/events.js";
import { explain } from "./pages/explain.js";
import { findings } from "./pages/findings.js";
import { login } from "./pages/login.js";
import { overview } from "./pages/overview.js";
import { policies } from "./pages/policies.js";
import { queries, query } from "./pages/queries.js";
import { routing } from "./pages/routing.js";
import { simulations } from "./pages/simulations.js";
import { table } from "./pages/table.js";
import { tables } from "./pages/tables.js";
import { failure } from "./panel.js";
import { here, href } from "./place.js";
import { card, empty, heading } from "./widgets.js";

// By the address's first step: a name, an icon, and the page for the second step.
const SECTIONS = new Map([
  ["", ["Overview", "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z", overview]],
  ["tables", ["Tables", "M4 5h16v14H4zM4 10h16M10 10v9", (name) => (name ? table(name) : tables())]],
  ["findings", ["Findings", "M12 4l9 16H3zM12 10v4M12 17v.1", findings]],
  ["routing", ["Routing", "M3 12h6l5-6h7M9 12l5 6h7M18 3l3 3-3 3M18 15l3 3-3 3", (tab) => (tab === "explain" ? explain() : routing())]],
  ["queries", ["Queries", "M5 7l5 5-5 5M13 17h6", (id) => (id ? query(id) : queries())]],
  ["simulations", ["Simulations", "M5 20v-9M12 20V4M19 20v-5", simulations]],
  ["approvals", ["Approvals", "M4 13l5 5L20 6", approvals]],
  ["events", ["Events", "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7v5l3 2", events]],
  ["policies", ["Policies", "M4 7h16M4 17h16M9 4v6M15 14v6", policies]],
]);

const main = h("main.stack", { tabindex: -1 });
const navigation = h("nav", { "aria-label": "Sections" });

function showPage() {
  const [section, rest] = here().steps;
  const link = ([step, [name, icon]]) =>
    h("a", { href: href(step), "aria-current": step === section && "page" }, svg("svg.icon", { viewBox: "0 0 24 24" }, svg("path", { d: icon })), name);
  navigation.replaceChildren(...[...SECTIONS].map(link));
  main.replaceChildren(...nodes((SECTIONS.get(section)?.[2] ?? missing)(rest)));
}

function missing() {
  return [heading("Not found"), card(null, empty("There is no such page", "The link may have been cut short.", h("a.button", { href: href("") }, "Go to the overview")))];
}

function frame() {
  function setTheme({ target }) {
    localStorage.setItem("theme", target.value);
    document.documentElement.dataset.theme = target.value;
  }
  const themes = [["system", "System theme"], ["light", "Light"], ["dark", "Dark"]];
  const logOut = () => post("/session/end").then(start, (error) => toast("bad", error.message));
  const footer = h(
    "footer",
    session.has_logins && h("div.row.spread", h("span.muted", `${session.user}, ${session.role}`), h("button.quiet", { onclick: logOut }, "Log out")),
    select("theme", themes, document.documentElement.dataset.theme, { "aria-label": "Theme", class: "quiet", onchange: setTheme }),
    h("a.muted", { href: "api/v1/openapi.json" }, `API of version ${session.version}`),
  );
  const brand = h("a.brand", { href: href("") }, h("img", { src: "web/icon.svg", alt: "", width: 26, height: 26 }), "tidegate");
  return [h("button.skip", { onclick: () => main.focus() }, "Skip to the content"), h("div.frame", h("div.rail", h("aside.side", brand, navigation, footer)), main), toasts];
}

async function start() {
  try {
    Object.assign(session, await get("/session"));
  } catch (error) {
    return document.body.replaceChildren(h("main.login", failure(error, start)));
  }
  document.body.replaceChildren(...(session.role === "anyone" ? [login(start)] : frame()));
  if (main.isConnected) showPage();
}

addEventListener("hashchange", () => {
  if (!main.isConnected) return;
  showPage();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("loggedout", () => {
  session.role = "anyone";
  start();
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
start();
