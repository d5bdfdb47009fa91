// Every capability that is registered, whoever may see it.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, capabilityLink, empty, heading, note, rest, search, table, tags } from "../lib/parts.js";

const COLUMNS = [["Capability", "wide"], ["Effect"], ["Channels", "optional"], ["Trust", "optional"], ["Pin", "optional"], ["State"]];

export default async function catalogue({ q }) {
  const found = await get("api/catalogue", { q });
  const head = heading("Catalogue", `${count(found.total, "definition")}${q ? " found" : ", as their servers describe them"}.`, search("Name, words, channel or state", q));
  if (found.total === 0) {
    return [head, q ? empty("Nothing has all of those words") : empty("Nothing is offered yet", note("A sidecar registers what its server offers when it starts."))];
  }
  const cells = (entry) => [
    [capabilityLink(entry.capability), h("div", { class: "description" }, entry.description)],
    badge(entry.effect), tags(entry.channels), entry.trust, entry.pin, badge(entry.state),
  ];
  return [head, table(COLUMNS, found.rows, cells), rest(found, "Search to find the others.")];
}
