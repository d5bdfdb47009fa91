// What surrounds a view, and what stands in for it without a credential.

import { command } from "./lib/command.js";
import { h } from "./lib/dom.js";
import { clock, number, sentence } from "./lib/format.js";
import { badge, empty, note } from "./lib/parts.js";
import { href } from "./lib/route.js";

export function frame(views, current, summary, live) {
  const tab = (view, i) =>
    h("a", { href: href({ view }), "aria-current": view === current && "page", "aria-keyshortcuts": i + 1, title: `Press ${i + 1}` },
      sentence(view), view === "pending" && summary?.pending > 0 && badge(number(summary.pending), "wait"));
  return [
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), h("strong", {}, "irca"), h("span", { class: "soft name" }, summary?.trust_domain)),
    h("nav", { "aria-label": "Views" }, views.map(tab)),
    views.length > 0 && h("div", { class: "session" },
      summary && h("span", { class: "soft optional", title: `The link of operator ${summary.operator} works until ${clock(summary.expires)}` }, `read-only · revision ${summary.revision}`),
      h("span", { role: "status" }, live ? badge("live", "good") : badge("no answer from the gateway", "bad"))),
  ];
}

export function warnings({ policy_error, rollback }) {
  const warning = (title, text) => text && h("div", { class: "warning", role: "alert" }, h("strong", {}, title), h("pre", {}, text));
  return h("div", {}, warning("The policy file is not in force, and the last good one is.", policy_error), warning("The store seems to be an old copy.", rollback));
}

export const locked = (refusal) =>
  empty("Open the link that the gateway gives you", note(sentence(refusal.message)), command(null, "dashboard --data DIR"));
