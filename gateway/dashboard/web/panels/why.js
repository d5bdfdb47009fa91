// What irca why says of an id: the cause of a refusal, the chain of calls, and the records.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { clock, sentence, words } from "../lib/format.js";
import { capabilityLink, facts, link, nodeLink, note, quiet, reasonBadge, section, table, title } from "../lib/parts.js";
import { panel } from "../lib/route.js";
import { timeline } from "./timeline.js";

// An answer costs the gateway a search of its logs, so it is asked for again only while records are due, and not for long.
const MAX_SEARCHES = 5;
let last = {};
addEventListener("hashchange", () => (last = {}));

const isOpen = (step) => step.outcome === "granted" || step.outcome === "running" || step.calls?.some(isOpen);

async function explanation(id) {
  if (last.id !== id) last = { id, searches: 0, due: true };
  const search = last;
  if (search.due && search.searches++ < MAX_SEARCHES) [search.due, search.answer] = [false, get("api/why", { id })];
  const answer = await search.answer.catch((error) => {
    search.due = true;
    throw error;
  });
  search.due = answer.chain?.some(isOpen);
  return answer;
}

export default async function why({ name: id }, summary) {
  const { refusal, chain, trail, truncated, unreadable, unanswered } = await explanation(id);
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
    chain && (!refusal || chain.length > 1 || chain[0].calls || chain[0].approval) && section("Timeline", null, timeline(chain)),
    section("Records", trail.length, table([["Time"], ["Event"], ["What", "fill"]], trail, cells)),
    truncated && note("These are the first records only."),
    unanswered && note(`These gateways did not answer, and their records are missing: ${unanswered.join(", ")}.`),
    unreadable > 0 && note(`${unreadable} more lines are damaged: see irca audit verify.`),
    section("In a terminal", null, command(summary, "why", id)),
  ];
}

function cells(record) {
  const { caller, capability, outcome, reason, detail, purpose, actor, disclosed, policy_digest } = record;
  const what = [record.event !== "advertised" && caller, capability].filter(Boolean).join(" → ") || (policy_digest && `policy ${policy_digest.slice(0, 19)}`);
  const more = [outcome, reason, detail, purpose, actor && `for ${actor}`, disclosed].filter(Boolean).join(" · ");
  return [quiet(clock(record.time)), h("span", { title: `${record.log} #${record.seq}` }, words(record.event)), [what, more && h("div", { class: "soft" }, more)]];
}
