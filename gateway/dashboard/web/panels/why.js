// What irca why says of an id: the cause of a refusal, the chain of calls, and the records.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { clock, sentence, words } from "../lib/format.js";
import { capabilityLink, facts, link, nodeLink, note, quiet, reasonBadge, section, table, title } from "../lib/parts.js";
import { panel } from "../lib/route.js";
import { timeline } from "./timeline.js";

// Each answer costs the gateway a search of its logs, so one is kept for a while.
const KEEP_MS = 10_000;
let last = {};

export default async function why({ name: id }, summary) {
  if (last.id !== id || Date.now() - last.time > KEEP_MS) last = { id, answer: await get("api/why", { id }), time: Date.now() };
  const { refusal, chain, trail, truncated, unreadable } = last.answer;
  const trace = refusal && trail.find((record) => record.id === id)?.trace_id;
  return [
    title(refusal ? "Refusal" : chain ? "Call" : "Trail", h("code", {}, id)),
    refusal && [
      h("p", { class: "cause" }, sentence(refusal.cause)),
      facts({
        Caller: refusal.caller && nodeLink(refusal.caller),
        "Asked for": refusal.capability && capabilityLink(refusal.capability),
        "Was told": [reasonBadge(refusal.reason), " ", refusal.told],
        "Refused by": `${refusal.by} at ${clock(refusal.time)}`,
        See: refusal.capability?.includes("/") && [
          link(panel("explain", refusal.capability, refusal.caller), "what the policy says"),
          trace && [" · ", link(panel("why", trace), "its whole chain")],
        ],
      }),
    ],
    chain && section("Timeline", null, timeline(chain)),
    section("Records", trail.length, table([["Time", "optional"], ["Event"], ["What", "wide"]], trail, cells)),
    truncated && note("These are the first records only."),
    unreadable > 0 && note(`${unreadable} more lines are damaged: see irca audit verify.`),
    section("In a terminal", null, command(summary, "why", id)),
  ];
}

function cells(record) {
  const { caller, capability, outcome, reason, detail, purpose, actor, disclosed, policy_digest } = record;
  const what = [caller, capability].filter(Boolean).join(" → ") || (policy_digest && `policy ${policy_digest.slice(0, 19)}`);
  const more = [outcome, reason, detail, purpose, actor && `for ${actor}`, disclosed].filter(Boolean).join(" · ");
  return [quiet(clock(record.time)), h("span", { class: "whole", title: `${record.log} #${record.seq}` }, words(record.event)), [what, more && h("div", { class: "soft" }, more)]];
}
