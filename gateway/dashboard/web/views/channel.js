// One card of the map: callers on the left, servers on the right, and a wire for each pair that has talked.

import { h, svg } from "../lib/dom.js";
import { count, number, perMinute } from "../lib/format.js";
import { badge, dot, quiet, toneOf } from "../lib/parts.js";
import { panel } from "../lib/route.js";

const MAX_ROWS = 6;
const MAX_WIRES = 12;
const MAX_SQUARES = 1200;

export const weight = (flows) => flows.reduce((sum, flow) => sum + flow.calls + flow.refused, 0);

export function channelCard(group, nodes, seconds, showTenant) {
  const wires = [...Map.groupBy(group.flows, (flow) => `${flow.caller} ${flow.server}`).values()].sort((a, b) => weight(b) - weight(a));
  const offering = new Set(group.servers);
  const callers = side(wires.map(([flow]) => flow.caller), group.members.filter((name) => !offering.has(name)));
  const servers = side(wires.map(([flow]) => flow.server), group.servers);
  const all = new Set([...group.members, ...group.servers]);
  const others = [...all].filter((name) => !callers.includes(name) && !servers.includes(name));
  const calls = group.flows.reduce((sum, flow) => sum + flow.calls, 0);
  const column = (names, nobody) => h("ul", {}, names.length ? names.map((name) => row(name, nodes.get(name))) : h("li", { class: "nobody" }, nobody));

  return h("section", { class: `channel card${group.aside ? " aside" : ""}` },
    h("header", {},
      h("h2", {}, !group.aside && quiet(showTenant && group.tenant, "#"), group.name),
      group.revoked && badge("revoked"),
      quiet([all.size > 0 && count(all.size, "node"), calls > 0 && `${perMinute(calls, seconds)} calls/min`].filter(Boolean).join(" · ") || "no shared channel")),
    h("div", { class: "wiring" }, column(callers, "no caller"), drawing(wires, callers, servers), column(servers, "no server")),
    others.length > 0 && squares(others.map((name) => nodes.get(name))));
}

// The busiest come first to a side, and then stand by name so that they keep their places.
const side = (busy, idle) => [...new Set([...busy, ...idle])].slice(0, MAX_ROWS).sort();

// A long name loses its middle, since those of a fleet differ at the end.
const label = (name) => h("span", { class: "name" }, h("span", { class: "clip" }, [...name].slice(0, -4).join("")), h("span", {}, [...name].slice(-4).join("")));

function row(name, node) {
  if (!node) return h("li", { class: "absent", title: `No node is called ${name}` }, h("span", {}, label(name)));
  return h("li", {}, h("a", { href: panel("node", name), title: `${name} is ${node.state}` }, dot(node.state), label(name)));
}

function drawing(wires, callers, servers) {
  const rows = Math.max(callers.length, servers.length, 1);
  const level = (names, name) => 10 * (names.indexOf(name) + 0.5 + (rows - names.length) / 2);
  const drawn = wires.filter(([flow]) => callers.includes(flow.caller) && servers.includes(flow.server)).slice(0, MAX_WIRES);
  const paths = drawn.sort(([a], [b]) => a.caller.localeCompare(b.caller) || a.server.localeCompare(b.server)).map((flows) => {
    const [{ caller, server }] = flows;
    const refused = flows.reduce((sum, flow) => sum + flow.refused, 0);
    const calls = weight(flows) - refused;
    const path = (look, n, shift) => {
      const [from, to] = [level(callers, caller) + shift, level(servers, server) + shift];
      return n > 0 && svg("path", { class: look, d: `M0,${from}C50,${from} 50,${to} 100,${to}`, "stroke-width": Math.min(1 + Math.log10(n), 4).toFixed(1) });
    };
    return svg("g", {}, svg("title", {}, `${caller} to ${server}: ${count(calls, "call")}, ${number(refused)} refused`),
      path("wire busy", calls, 0), path("pulse busy", calls, 0), path("refusals bad", refused, calls > 0 ? 1.6 : 0));
  });
  return h("div", {}, svg("svg", { viewBox: `0 0 100 ${10 * rows}`, preserveAspectRatio: "none" }, paths));
}

// The rest are one square each. Tab passes over them, since the search finds any node.
const squares = (nodes) =>
  h("footer", {}, quiet(`${number(nodes.length)} more`), h("div", { class: "squares" }, nodes.slice(0, MAX_SQUARES).map(({ name, state }) =>
    h("a", { class: toneOf(state), href: panel("node", name), title: `${name} is ${state}`, tabindex: -1 }))));
