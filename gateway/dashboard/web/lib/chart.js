// A chart over time. Its drawing stretches to fit, so its labels are HTML around it.

import { h, svg } from "./dom.js";
import { clock } from "./format.js";

const MIN_SLOTS = 36;

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * unit >= value);
}

// Each series is {label, tone, value(point)}. Bars are stacked; lines break where a value is missing.
export function chart({ title, points, stepSeconds, series, format, bars }) {
  const values = points.map((point) => series.map((s) => s.value(point)));
  const height = (at) => at.reduce((sum, value = 0) => (bars ? sum + value : Math.max(sum, value)), 0);
  const top = roundUp(Math.max(...values.map(height)) || 1);
  const slots = Math.max(points.length, MIN_SLOTS);
  const x = (i) => slots - points.length + i;
  const y = (value) => 100 - (100 * value) / top;

  const bar = (at, i, n) => `M${x(i) + 0.1},${y(height(at.slice(0, n)))}V${y(height(at.slice(0, n + 1)))}h0.8V${y(height(at.slice(0, n)))}z`;
  const line = (at, i, n) => (at[n] === undefined ? "" : `${values[i - 1]?.[n] === undefined ? "M" : "L"}${x(i) + 0.5},${y(at[n])}h0`);
  const paths = series.map((s, n) => svg("path", { class: `${bars ? "bars" : "line"} ${s.tone}`, d: values.map((at, i) => (bars ? bar : line)(at, i, n)).join("") }));
  const reading = (at, i) => [clock(points[i].time), ...series.map((s, n) => `${s.label} ${format(at[n])}`)].join(", ");
  const readings = values.map((at, i) => svg("rect", { class: "reading", x: x(i), width: 1, height: 100 }, svg("title", {}, reading(at, i))));

  return h("figure", { class: "chart card" },
    h("figcaption", {}, h("h2", {}, title), h("span", { class: "legend" }, series.map((s) => h("span", {}, h("i", { class: `swatch ${s.tone}` }), s.label)))),
    h("div", { class: "scale" }, [top, top / 2, 0].map((value) => h("span", {}, format(value)))),
    svg("svg", { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: "none", role: "img", "aria-label": points.length ? `${title}: ${reading(values.at(-1), points.length - 1)}` : title },
      svg("path", { class: "grid", d: [0, 50, 100].map((level) => `M0,${level}H${slots}`).join("") }), paths, readings),
    h("div", { class: "span" }, h("span", {}, `${Math.round((slots * stepSeconds) / 60)} min ago`), h("span", {}, "now")));
}
