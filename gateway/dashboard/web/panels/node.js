// One node: what the policy grants it, its instances, and its recent calls.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { count, duration, number } from "../lib/format.js";
import { badge, capabilityLink, facts, link, nodeLink, note, section, table, tags, title } from "../lib/parts.js";
import { href } from "../lib/route.js";

const MAX_FLOWS = 20;

export default async function node({ name }, summary) {
  const { nodes, calls } = await get("topology");
  const found = nodes.find((node) => node.name === name);
  if (!found) return [title("Node", name), note("No node of this name has enrolled.")];
  const flows = (heading, rows, columns, ends) => rows.length > 0 && section(heading, rows.length,
    table([...columns, ["Calls", "number"], ["Refused", "number"], ["Median", "number optional"]], rows.slice(0, MAX_FLOWS),
      (flow) => [...ends(flow), number(flow.calls), number(flow.refused), duration(flow.p50_ms)]));
  return [
    title("Node", name, badge(found.state)),
    facts({
      Tenant: found.in_policy ? found.tenant : badge("not in the policy", "bad"),
      Channels: tags(found.channels), Roles: tags(found.roles), Trust: found.trust, Publisher: found.publisher,
      Offers: found.capabilities > 0 && link(href({ view: "catalogue", q: `${name}/` }), count(found.capabilities, "capability", "capabilities")),
      See: [link(href({ view: "reach", of: name }), "what it can reach"), " · ", link(href({ view: "decisions", caller: name }), "its decisions")],
    }),
    section("Instances", found.instances.length, table([["Id"], ["Address"], ["State"]], found.instances,
      (instance) => [h("code", {}, instance.id), h("code", {}, instance.address), badge(instance.state)])),
    flows("Calls that it made", calls.filter((flow) => flow.caller === name), [["To", "wide"]], (flow) => [capabilityLink(flow.capability)]),
    flows("Calls that it got", calls.filter((flow) => flow.capability.startsWith(`${name}/`)), [["From"], ["To"]], (flow) => [nodeLink(flow.caller), capabilityLink(flow.capability)]),
    found.state !== "revoked" && section("To cut it off", null, command(summary, "revoke", "node", name)),
  ];
}
