// What waits for an operator, and what operators have stopped.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { badge, capabilityLink, empty, facts, heading, link, nodeLink, note, rest, section } from "../lib/parts.js";
import { panel } from "../lib/route.js";

let answer;

export default async function pending(_, summary) {
  // A button must not come to copy another's command: cards hold still under the pointer, and their ids keep the focus from straying.
  const held = matchMedia("(hover)").matches && document.querySelector("#pending-view .item:hover");
  if (!held) answer = await get("api/pending");
  const { calls, definitions, rejected, revoked } = answer;
  const item = (id, title, body, ...commands) => h("article", { id, class: "item card" }, h("div", {}, h("h3", {}, title), body), h("div", {}, commands));
  const list = (title, page, draw) => page.total > 0 && section(title, page.total, page.rows.map(draw), rest(page));

  const call = (c) => item(`call-${c.id}`, [badge("pending"), capabilityLink(c.capability)],
    facts({ Caller: nodeLink(c.caller), For: c.actor, Purpose: c.purpose, Waits: `from ${clock(c.filed)} to ${clock(c.expires)}`, Arguments: "Only approvers see them, with irca pending, except those in disclose" }),
    command(summary, "pending"), command(summary, "approve", c.id), command(summary, "reject", c.id));
  const definition = (d) => item(`definition-${d.id}`, [badge(d.rejected ? "rejected" : "held"), capabilityLink(d.capability)],
    note("Hidden from every caller until it is approved. ", link(panel("definition", d.id), "See what changed")),
    command(summary, "approve", d.id), !d.rejected && command(summary, "reject", d.id));
  const denial = (d) => item(`revoked-${d.kind}-${d.name}`, [badge("revoked"), d.kind, h("span", { class: "name" }, d.name)],
    facts({ Of: d.node, Until: d.expires && clock(d.expires) }), command(summary, "unrevoke", d.kind, d.name));

  const lists = [list("Calls that wait", calls, call), list("Definitions that wait", definitions, definition), list("Rejected definitions", rejected, definition), list("Revoked", revoked, denial)];
  return [
    heading("Pending and revoked", held ? "Held still while you point at a card." : `This page changes nothing: run the commands in a terminal${summary.data_dir ? "" : ", with your directory in IRCA_DATA"}.`),
    lists.some(Boolean) ? lists : empty("Nothing waits, and nothing is revoked"),
  ];
}
