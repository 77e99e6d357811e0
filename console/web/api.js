// The admin API, which is all that the pages know of the server.

import { query } from "./place.js";

export const session = { has_logins: false, user: null, role: "anyone" };

export function isAdmin() {
  return session.role === "admin";
}

export function url(path, fields = {}) {
  return `api/v1${path}${query(fields)}`;
}

export function ofTable(name, rest = "") {
  return `/tables/${encodeURIComponent(name)}${rest}`;
}

export function get(path, fields) {
  return call(url(path, fields));
}

export function post(path, body = {}) {
  return call(url(path), { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
}

async function call(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server cannot be reached. Check that tidegate is running.");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if ([401, 429].includes(response.status) && session.role !== "anyone") dispatchEvent(new Event("loggedout"));
  const { message = `The server answered ${response.status}.`, hint } = body?.error ?? {};
  throw new Error(hint ? `${message}\n${hint}` : message);
}
