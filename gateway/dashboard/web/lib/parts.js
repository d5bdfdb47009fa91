// The pieces that views and panels share.

import { h } from "./dom.js";
import { number, words } from "./format.js";
import { here, panel } from "./route.js";

const TONES = {
  good: ["serving", "connected", "available", "answered", "executed", "repeated", "approved", "allow", "unrevoked"],
  wait: ["held", "new", "changed", "pending", "approval", "approval_requested", "would_refuse", "unknown", "critical"],
  bad: ["revoked", "rejected", "refused", "failed", "not_sent", "deny", "hidden", "diverged", "policy_rejected"],
  busy: ["running", "granted", "write", "depends"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "quiet";

// A state is always said in words too, never by colour alone.
export const badge = (state, tone = toneOf(state)) => state && h("span", { class: `badge ${tone}` }, words(state));

export const dot = (state) => h("span", { class: `dot ${toneOf(state)}`, role: "img", "aria-label": state });

export const tags = (names) => (names.length ? names.map((name) => h("span", { class: "tag" }, name)) : quiet("none"));

export const quiet = (...text) => h("span", { class: "soft" }, text);

export const note = (...text) => h("p", { class: "soft" }, text);

export const link = (target, ...text) => h("a", { href: target, "aria-current": target === location.hash && "true" }, text);

export const nodeLink = (name) => h("a", { class: "name", href: panel("node", name) }, name);

export function capabilityName(name = "") {
  const slash = name.indexOf("/") + 1;
  return h("span", { class: "name" }, quiet(name.slice(0, slash)), h("wbr"), name.slice(slash));
}

export const capabilityLink = (name) => link(panel("capability", name), capabilityName(name));

export const heading = (title, lead, ...controls) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), note(lead)), h("div", { class: "controls" }, controls));

export const section = (title, total, ...body) =>
  h("section", {}, h("h2", {}, title, total !== null && h("span", { class: "total" }, number(total))), body);

export const empty = (title, ...body) => h("div", { class: "empty" }, h("h2", {}, title), body);

export const search = (label, value) =>
  h("input", { id: "search", type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", value, autocomplete: "off", spellcheck: "false" });

// Links that each set one part of the route: options are [label, value] pairs.
export const choice = (name, chosen, options, also = {}) =>
  h("div", { class: "choice" }, options.map(([label, value]) => h("a", { href: here({ ...also, [name]: value }), "aria-current": (chosen ?? "") === value && "true" }, label)));

// Columns are [title, class] pairs, and cells(row) gives a row's contents. A row that moves needs a key.
export function table(columns, rows, cells) {
  const cell = (tag) => (content, i) => h(tag, { class: columns[i][1] }, content);
  return h("table", { class: "card" },
    h("thead", {}, h("tr", {}, columns.map(([title]) => title).map(cell("th")))),
    h("tbody", {}, rows.map((row) => h("tr", { id: row.key }, cells(row).map(cell("td"))))));
}

export const rest = (page, advice = "") => page.total > page.rows.length && note(`These are the first ${number(page.rows.length)} of ${number(page.total)}. ${advice}`);

export const facts = (byLabel) =>
  h("dl", {}, Object.entries(byLabel).filter(([, value]) => value).map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));

export const stats = (byLabel) =>
  h("div", { class: "stats card" }, Object.entries(byLabel).map(([label, value]) => h("div", {}, h("strong", {}, value), quiet(label))));

export const json = (value) => h("pre", {}, JSON.stringify(value, null, 2));

export const reasonTone = (reason) => (reason === "approval_required" ? "wait" : "bad");

export const reasonBadge = (reason) => badge(reason, reasonTone(reason));

export const title = (kind, ...name) => h("header", {}, quiet(kind), h("h2", {}, name));
