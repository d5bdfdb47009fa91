// How many calls there are, and how long they take.

import { get } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { duration, number, perMinute } from "../lib/format.js";
import { capabilityLink, empty, heading, link, note, quiet, reasonBadge, rest, section, stats, table } from "../lib/parts.js";
import { href } from "../lib/route.js";

const COLUMNS = [["Capability", "wide"], ["Calls", "number"], ["Failed", "number optional"], ["Refused", "number"], ["Median", "number optional"], ["p95", "number"], ["p99", "number optional"]];

export default async function rates() {
  const { series: points, step_seconds: stepSeconds, window_seconds: seconds, total, capabilities, reasons, incomplete } = await get("api/rates");
  const head = heading("Rates", `From the audit records of the last ${duration(seconds * 1000)}. Latency runs from dispatch to the end of the answer.`);
  if (![total, ...points].some((counts) => counts.calls + counts.refused > 0)) return [head, empty("No call yet", note("Rates and latencies appear with the first one."))];

  const rate = (label, tone, n) => ({ label, tone, value: (point) => (Math.max(n(point), 0) * 60) / stepSeconds });
  const some = (n) => (n ? number(n) : quiet("–"));
  return [
    head,
    incomplete && h("div", { class: "warning" }, "Records came faster than they were counted, so these figures are too low."),
    stats({
      "calls a minute": perMinute(total.calls, seconds), "refusals a minute": perMinute(total.refused, seconds), failed: number(total.failed),
      median: duration(total.p50_ms), "95th percentile": duration(total.p95_ms),
    }),
    h("div", { class: "pair" },
      chart({ title: "Calls a minute", points, stepSeconds, format: number, bars: true,
        series: [rate("answered", "busy", (p) => p.calls - p.failed), rate("failed", "wait", (p) => p.failed), rate("refused", "bad", (p) => p.refused)] }),
      chart({ title: "Latency", points, stepSeconds, format: duration,
        series: [{ label: "p95", tone: "quiet", value: (p) => p.p95_ms }, { label: "median", tone: "busy", value: (p) => p.p50_ms }] })),
    h("div", { class: "pair uneven" },
      section("Capabilities", capabilities.total, table(COLUMNS, capabilities.rows,
        (c) => [capabilityLink(c.name), some(c.calls), some(c.failed), some(c.refused), duration(c.p50_ms), duration(c.p95_ms), duration(c.p99_ms)]), rest(capabilities)),
      reasons.total > 0 && section("Refusals", total.refused, table([["Reason"], ["Count", "number"]], reasons.rows,
        (r) => [link(href({ view: "decisions", only: "refusals", q: r.name }), reasonBadge(r.name)), number(r.refused)]))),
  ];
}
