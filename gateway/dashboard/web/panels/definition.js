// A held definition, beside the accepted one that it would replace.

import { get } from "../lib/api.js";
import { command } from "../lib/command.js";
import { h } from "../lib/dom.js";
import { capabilityName, note, section, title } from "../lib/parts.js";

const linesOf = (value) => (value ? JSON.stringify(value, null, 2).split("\n") : []);

// Marks the lines that the other side lacks.
function marked(lines, others, tone) {
  const known = new Set(others);
  return h("pre", {}, lines.map((line) => [known.has(line) ? line : h(tone === "bad" ? "del" : "ins", { class: tone }, line), "\n"]));
}

export default async function definition({ name: id }, summary) {
  const { definitions, rejected, accepted } = await get("api/pending", { id });
  const [held] = [...definitions.rows, ...rejected.rows];
  if (!held) return note("This definition no longer waits.");
  const [before, after] = [linesOf(accepted), linesOf(held.definition)];
  return [
    title(held.rejected ? "Rejected definition" : "Held definition", capabilityName(held.capability)),
    accepted ? section("Accepted", null, marked(before, after, "bad")) : note("No definition of this name has been accepted."),
    section("Offered now", null, marked(after, accepted ? before : after, "good")),
    section("To decide", null, command(summary, "approve", id), !held.rejected && command(summary, "reject", id)),
  ];
}
