// What the charts share: scales, lines and legends.

import { html, svg } from "./dom.js";
import { reading } from "./format.js";

export const scale = (from, to, low, high) => (value) =>
  low + ((value - from) / (to - from || 1)) * (high - low);

export const text = (x, y, content, attributes = {}) => svg("text", { x, y, ...attributes }, content);

export const canvas = (width, height, label, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, children);

export const legend = (entries) =>
  html("p", { class: "legend" }, entries.map(([style, name]) =>
    html("span", {}, html("i", { class: style }), name)));

// A small plot that names only the ends of its axes. `draw` gets the scales of `times` and `values`.
export function smallPlot([width, height], label, times, values, timeLabels, draw) {
  const [left, bottom] = [62, 18];
  const ends = (numbers) => [Math.min(...numbers), Math.max(...numbers)];
  if (!ends(values).every(Number.isFinite)) return null;
  const [x, y] = [scale(...ends(times), left, width - 4), scale(...ends(values), height - bottom, 6)];
  return canvas(width, height, label,
    ends(values).map((value) => gridLine(left, width, y(value), reading(value))),
    text(left, height - 2, timeLabels[0]),
    text(width, height - 2, timeLabels[1], { "text-anchor": "end" }),
    draw(x, y));
}

export const gridLine = (left, right, y, label) => [
  svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }),
  text(left - 4, y + 4, label, { "text-anchor": "end" }),
];

// The smallest round number that is at least `value`, and whose quarters are round too.
export function roundUp(value) {
  if (!(value > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value * (1 - 1e-9));
}

// A path through `field` of each point, with a gap wherever it is null.
export function line(points, field, x, y) {
  const steps = points.map((point, i) => {
    if (point[field] === null) return "";
    const at = `${x(point.time).toFixed(1)} ${y(point[field]).toFixed(1)}`;
    return i && points[i - 1][field] !== null ? `L${at}` : `M${at}h0`;
  });
  return svg("path", { class: `line ${field}`, d: steps.join("") });
}
