// A chain of calls against time, each under the one that it was made for.

import { h, svg } from "../lib/dom.js";
import { between, duration } from "../lib/format.js";
import { badge, capabilityName, quiet, reasonBadge, reasonTone, toneOf } from "../lib/parts.js";

const flatten = (steps, depth = 0) => steps.flatMap((step) => [{ ...step, depth }, ...flatten(step.calls ?? [], depth + 1)]);

export function timeline(chain) {
  const steps = flatten(chain);
  const origin = steps.map((step) => step.start).reduce((a, b) => (between(a, b) < 0 ? b : a));
  const length = Math.max(...steps.map((step) => between(origin, step.end ?? step.start)), 0.01);
  const percent = (ms) => (99 * Math.max(ms, 0)) / length;

  function row(step) {
    const took = step.end && between(step.start, step.end);
    const from = percent(between(origin, step.start));
    const width = step.outcome === "running" ? 100 - from : Math.max(percent(took ?? 0), 1);
    const { approval } = step;
    const remarks = [step.purpose, step.depth === 0 && step.actor && `for ${step.actor}`, approval?.operator ? `${approval.state} by ${approval.operator}` : step.cause].filter(Boolean);
    return h("li", { "aria-level": step.depth + 1 },
      Array.from({ length: step.depth }, () => h("i", { class: "indent" })),
      h("div", {},
        h("div", { class: "step" }, h("span", {}, h("span", { class: "name" }, step.caller), quiet(" → "), capabilityName(step.capability)),
          step.reason ? reasonBadge(step.reason) : badge(step.outcome), quiet(took > 0 && duration(took))),
        remarks.length > 0 && h("div", { class: "soft" }, remarks.join(" · "))),
      svg("svg", { "aria-hidden": "true" }, svg("rect", { class: step.reason ? reasonTone(step.reason) : toneOf(step.outcome), x: `${from}%`, width: `${width}%`, height: "100%", rx: 3 })));
  }
  return h("div", { class: "timeline card" }, h("ol", {}, steps.map(row)), h("div", { class: "span" }, h("span", {}, "0"), h("span", {}, duration(length))));
}
