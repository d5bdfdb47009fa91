// One capability, with each definition that is registered for it.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { badge, capabilityName, facts, json, link, nodeLink, quiet, section, tags, title } from "../lib/parts.js";
import { href } from "../lib/route.js";

const PINS = {
  pinned: "this is the pinned definition",
  listed: "its digest is approved, or listed in the policy",
  auto: "changes need no review",
  new: "it came after the node's first catalogue",
  changed: "it differs from the pinned definition",
};

export default async function capability({ name }, summary) {
  const definitions = await get("api/capability", { name });
  const isRevoked = definitions[0].state === "revoked";
  const version = (d) => h("section", {},
    h("p", { class: "prose" }, d.description),
    facts({
      State: [badge(d.state), d.state === "held" && [" ", link(href({ view: "pending" }), "review it")]],
      Pin: [d.pin, quiet(`: ${PINS[d.pin]}`)],
      Effect: [badge(d.effect), quiet(` with ${d.binding} DETs`)],
      Node: nodeLink(name.split("/")[0]), Trust: d.trust, Publisher: d.publisher,
      Channels: tags(d.channels),
      Roles: d.roles.length > 0 && d.roles.map((roles) => h("div", {}, quiet("one of "), tags(roles))),
      Digest: h("code", {}, d.digest),
      See: link(href({ view: "reach", side: "capability", of: name }), "who can reach it"),
    }),
    h("details", {}, h("summary", {}, "Definition"), json(d.definition)));
  return [
    title("Capability", capabilityName(name)),
    definitions.map(version),
    section(isRevoked ? "To allow it again" : "To stop every call to it", null, command(summary, isRevoked ? "unrevoke" : "revoke", "capability", name)),
  ];
}
