// The mesh, one card for each channel. However large it is, a card draws only its busiest nodes.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { count, duration, number, perMinute } from "../lib/format.js";
import { capabilityLink, empty, heading, nodeLink, note, search, section, stats, table } from "../lib/parts.js";
import { channelCard, weight } from "./channel.js";

const MAX_CARDS = 60;
const MAX_LEADERS = 5;

export default async function map({ q = "" }, summary) {
  const topology = await get("topology");
  const { nodes, channels, calls, window_seconds: seconds } = topology;
  const head = heading("Map", `Who shares a channel, and who called whom in the last ${duration(seconds * 1000)}.`, search("Find a node or a channel", q));
  if (nodes.length === 0) {
    return [head, empty("No node has enrolled yet", note("Name a node in the policy, and start its sidecar with a join token."), command(summary, "join-token", "NODE"))];
  }
  const total = (member) => calls.reduce((sum, flow) => sum + flow[member], 0);
  const up = nodes.filter((node) => node.state === "serving" || node.state === "connected");
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const groups = groupsOf(topology).flatMap((group) => narrowed(group, q.trim().toLowerCase()));
  const shown = new Set(groups.toSorted((a, b) => weight(b.flows) - weight(a.flows)).slice(0, MAX_CARDS));
  const severalTenants = channels.some((channel) => channel.tenant !== channels[0].tenant);
  return [
    head,
    stats({
      "nodes up": `${number(up.length)} of ${number(nodes.length)}`,
      channels: number(channels.length),
      capabilities: number(nodes.reduce((sum, node) => sum + node.capabilities, 0)),
      "calls a minute": perMinute(total("calls"), seconds),
      "refusals a minute": perMinute(total("refused"), seconds),
    }),
    groups.length === 0 && empty("No node or channel has that name"),
    h("div", { class: "channels" }, groups.filter((group) => shown.has(group)).map((group) => channelCard(group, byName, seconds, severalTenants))),
    groups.length > MAX_CARDS && note(`${count(groups.length - MAX_CARDS, "quieter channel is", "quieter channels are")} left out. Search to find one.`),
    h("p", { class: "legend" }, Object.entries({ "swatch busy": "calls", "swatch dashed bad": "refusals", "dot good": "up", "dot quiet": "offline", "dot bad": "revoked" })
      .map(([look, label]) => h("span", {}, h("i", { class: look }), label))),
    h("div", { class: "pair" }, leaders("Most called", groups, "calls"), leaders("Most refused", groups, "refused")),
  ];
}

function leaders(title, groups, member) {
  const flows = groups.flatMap((group) => group.flows).filter((flow) => flow[member] > 0).sort((a, b) => b[member] - a[member]);
  return flows.length > 0 && section(title, null, table([["Caller"], ["Capability", "wide"], ["Times", "number"]], flows.slice(0, MAX_LEADERS),
    (flow) => [nodeLink(flow.caller), capabilityLink(flow.capability), number(flow[member])]));
}

// Gives each channel its flows. A refusal that names no channel goes to one that both ends share, if there is one.
function groupsOf({ nodes, channels, calls }) {
  const groups = channels.map((channel) => ({ ...channel, flows: [] }));
  const memberOf = new Map(nodes.map((node) => [node.name, []]));
  for (const group of groups) {
    for (const name of group.members) memberOf.get(name).push(group);
  }
  const outside = { name: "Across channels", aside: true, members: [], servers: [], flows: [] };
  for (const call of calls) {
    const flow = { ...call, server: call.capability.split("/")[0] };
    const shared = memberOf.get(flow.caller)?.find((group) => (flow.channel ? group.name === flow.channel : group.servers.includes(flow.server)));
    (shared ?? outside).flows.push(flow);
  }
  const alone = nodes.filter((node) => node.channels.length === 0 && node.capabilities === 0).map((node) => node.name);
  return [...groups, outside, { name: "On no channel", aside: true, members: alone, servers: [], flows: [] }]
    .filter((group) => group.members.length + group.servers.length + group.flows.length > 0);
}

// Keeps a channel that the search names, or else its nodes that it names, with those that they talk to.
function narrowed(group, text) {
  const named = (name) => name.toLowerCase().includes(text);
  if (named(group.name)) return [group];
  const members = group.members.filter(named);
  const servers = group.servers.filter(named);
  const flows = group.flows.filter((flow) => named(flow.caller) || named(flow.server));
  return members.length + servers.length + flows.length > 0 ? [{ ...group, members, servers, flows }] : [];
}
