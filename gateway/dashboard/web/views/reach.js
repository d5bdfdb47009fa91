// Who can reach what, as the gateway would decide it now.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { badge, capabilityName, choice, dot, empty, heading, link, note, quiet, rest, search, section, table, tags } from "../lib/parts.js";
import { here, panel } from "../lib/route.js";

const MAX_CHOICES = 200;

export default async function reach({ side, of, q = "" }) {
  const ofCapability = side === "capability";
  const choices = await (ofCapability ? capabilities(q) : callers(q));
  const head = heading("Reach", "Who can call what now, by the test that the gateway itself applies.",
    choice("side", side, [["By caller", ""], ["By capability", "capability"]], { of: "" }), search(ofCapability ? "Find a capability" : "Find a caller", q));
  const chosen = of ?? choices.rows[0]?.name;
  if (!chosen) return [head, empty(q ? "Nothing has that name" : "Nothing to reach yet", !q && note("Nodes and their capabilities show here once they enrol."))];

  const ways = await get("api/reach", ofCapability ? { to: chosen } : { from: chosen });
  const other = (way) => link(panel("explain", way.capability, way.caller), ofCapability ? h("span", { class: "name" }, way.caller) : capabilityName(way.capability));
  const list = (title, page, last) => page.total > 0 && section(title, page.total,
    table([[ofCapability ? "Caller" : "Capability", "half"], ["Effect", "optional narrow"], [last]], page.rows,
      (way) => [other(way), badge(way.effect), way.cause ? quiet(sentence(way.cause)) : tags([way.channel])]),
    rest(page));
  return [head, h("div", { class: "split" },
    h("nav", { class: "picker card", "aria-label": ofCapability ? "Capabilities" : "Callers" },
      choices.rows.map(({ name, state }) => h("a", { href: here({ of: name }), "aria-current": name === chosen && "true" }, dot(state), h("span", { class: "name" }, name))),
      rest(choices)),
    h("div", {},
      list(ofCapability ? `Can call ${chosen}` : `${chosen} can call`, ways.open, "On channel") || section(ofCapability ? `Nobody can call ${chosen}` : `${chosen} can call nothing`, null),
      list("Permitted, but not now", ways.blocked, "Because"),
      list(ofCapability ? "Cannot see it" : "Hidden from it", ways.hidden, "Because")))];
}

async function callers(text) {
  const { nodes } = await get("topology");
  const found = nodes.filter((node) => node.name.includes(text.trim().toLowerCase())).sort((a, b) => (a.capabilities > 0) - (b.capabilities > 0));
  return { rows: found.slice(0, MAX_CHOICES), total: found.length };
}

async function capabilities(q) {
  const { rows, total } = await get("api/catalogue", { q });
  return { rows: rows.map((entry) => ({ name: entry.capability, state: entry.state })), total };
}
