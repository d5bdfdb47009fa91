// The latest decisions, newest first. The records of one call make one row.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { between, clock, duration } from "../lib/format.js";
import { badge, capabilityName, choice, empty, heading, link, note, quiet, reasonBadge, search, table } from "../lib/parts.js";
import { here, panel } from "../lib/route.js";

const MAX_ROWS = 200;
const COLUMNS = [["Time", "time optional"], ["Decision", "decision"], ["Caller", "caller clip"], ["Capability", "target clip"], ["Detail", "optional clip"], ["Took", "number took optional"]];

let stream = {}; // what has been read under one filter

export default async function decisions({ only, caller, q = "", open, paused }) {
  const filter = JSON.stringify([only, caller]);
  if (stream.filter !== filter) stream = { filter, rows: [] };
  // Rows must not move from under the pointer or the keyboard.
  const isPointedAt = matchMedia("(hover)").matches && document.querySelector("#decisions-view tbody:hover");
  const held = paused || open || isPointedAt || document.querySelector("#decisions-view tbody :focus-visible");
  if (!held || !stream.next) await advance(stream, { only, caller });

  const text = q.trim().toLowerCase();
  const rows = stream.rows.filter((row) => [row.state, row.reason, row.caller, row.capability, row.detail, row.id, row.trace_id].join(" ").toLowerCase().includes(text));
  return [
    heading("Decisions", held ? "Held still while you read." : "As they reach this gateway. Open one for its cause or its chain.",
      caller && h("a", { class: "button", href: here({ caller: "" }), "aria-label": `Stop showing only ${caller}` }, `${caller} ×`),
      choice("only", only, [["All", ""], ["Refusals", "refusals"]]),
      h("a", { class: "button", href: here({ paused: paused ? "" : "1" }), "aria-keyshortcuts": "p" }, paused ? "Resume" : "Pause"),
      search("Filter these rows", q)),
    rows.length > 0 ? table(COLUMNS, rows, cells) : empty("No decision to show", note("Calls and refusals appear here within seconds. For older ones, use irca audit show.")),
  ];
}

async function advance(stream, filter) {
  const after = stream.next;
  const { records, next, gap } = await get("api/decisions", { ...filter, after });
  if (stream.next !== after) return; // another drawing was faster
  stream.next = next;
  if (gap) stream.rows = [];
  for (const record of records) absorb(stream.rows, record);
  stream.rows = stream.rows.sort((a, b) => between(a.time, b.time)).slice(0, MAX_ROWS);
}

// A call that needs approval is refused by its ingress, and then by the gateway, whose answer the caller gets.
const isFilingOf = (row, record) => record.event === "refused" && row.state === "granted" && row.id === record.parent && row.caller === record.caller;

function absorb(rows, record) {
  const { event, time } = record;
  const earlier = (state, member) => record[member] && rows.findLast((row) => row.state === state && row[member] === record[member]);
  if (event === "completed") {
    const row = earlier("running", "id");
    if (row) Object.assign(row, { state: record.outcome, took: between(row.dispatched, time) });
  } else if (event !== "granted" || record.params_digest) { // a DET for a session, or for many reads, is no call
    const row = { ...record, state: event === "dispatched" ? "running" : event, dispatched: time };
    const grant = earlier("granted", "det") || rows.find((other) => isFilingOf(other, record));
    if (grant) Object.assign(grant, row, { time: grant.time });
    else if (record.reason !== "approval_required" || record.log === "gateway") rows.unshift({ ...row, key: `${record.log}-${record.seq}-${time}` });
  }
}

function cells(row) {
  const isRefusal = row.state === "refused";
  const id = isRefusal ? row.id : (row.trace_id ?? row.id ?? row.approval_id);
  const verdict = isRefusal ? reasonBadge(row.reason) : badge(row.state);
  const detail = [row.count && `${row.count} ${row.detail}`, row.detail, row.purpose, row.actor && `for ${row.actor}`, row.outcome].find(Boolean);
  return [
    quiet(clock(row.time)),
    id ? link(panel("why", id), verdict) : verdict,
    h("span", { class: "name" }, row.parent && row.trace_id && quiet("↳ "), row.caller),
    capabilityName(row.capability),
    quiet(detail),
    row.took !== undefined && quiet(duration(row.took)),
  ];
}
