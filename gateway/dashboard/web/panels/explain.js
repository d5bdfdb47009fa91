// What the policy says of one caller and one capability, line by line.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { badge, capabilityLink, nodeLink, note, quiet, section, table, title } from "../lib/parts.js";

export default async function explain({ name, by }) {
  const { outcome, message, steps } = await get("api/explain", { from: by, to: name });
  return [
    title("What the policy says", nodeLink(by), quiet("→"), capabilityLink(name)),
    h("p", {}, badge(outcome), " ", message && `${sentence(message)}.`),
    table([["Topic"], ["Finding", "fill"], ["Lines", "number"]], steps, (step) => [quiet(step.topic), step.text, quiet(step.lines.join(", ") || "default")]),
    note("The policy knows nothing of what is pinned, revoked or down."),
    section("To try it with arguments", null, command(null, "policy explain", by, name, "{}")),
  ];
}
