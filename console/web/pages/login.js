import { post } from "../api.js";
import { field } from "../controls.js";
import { h } from "../dom.js";
import { heading, notice } from "../widgets.js";

export function login(done) {
  const problem = h("div.stack");
  function send(event) {
    event.preventDefault();
    post("/session", Object.fromEntries(new FormData(event.target))).then(done, (error) => problem.replaceChildren(notice("bad", error.message)));
  }
  const form = h(
    "form.card.stack",
    { onsubmit: send },
    h("img", { src: "web/icon.svg", alt: "", width: 36, height: 36 }),
    heading("Log in", "With a user of tidegate's config. For a token, leave the user empty."),
    field("User", h("input", { name: "user", autocomplete: "username", autofocus: true })),
    field("Password or token", h("input", { name: "password", type: "password", autocomplete: "current-password", required: true })),
    h("button.primary", "Log in"),
    problem,
  );
  return h("main.login", form);
}
