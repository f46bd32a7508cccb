// What the charts share: a time axis, lines, marks and a cursor.

import { html, svg } from "./dom.js";
import { clock } from "./format.js";

export const MARGIN = { left: 92, right: 64, top: 12, bottom: 22 };
const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200,
  86400, 2 * 86400, 7 * 86400, 14 * 86400];
const TICK_WIDTH = 80;

export const scale = (from, to, low, high) => (value) =>
  low + ((value - from) / (to - from || 1)) * (high - low);

export const text = (x, y, content, attributes = {}) => svg("text", { x, y, ...attributes }, content);

export const canvas = (width, height, label, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, children);

export const legend = (entries) =>
  html("p", { class: "legend" }, entries.map(([style, name]) =>
    html("span", {}, html("i", { class: style }), name)));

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

// One stretch of time drawn at one width, so that stacked charts line up.
export class Timeline {
  constructor(points, width, cursorX) {
    this.points = points;
    this.width = width;
    this.right = width - MARGIN.right;
    this.from = points[0].time;
    this.to = points.at(-1).time;
    this.x = scale(this.from, this.to, MARGIN.left, this.right);
    const distance = (point) => Math.abs(this.x(point.time) - cursorX);
    this.pointed = cursorX !== null;
    // The point that the legends quote: the one under the cursor, or else the newest.
    this.focus = this.pointed
      ? points.reduce((best, point) => (distance(point) < distance(best) ? point : best))
      : points.at(-1);
  }

  chart(height, label, ...children) {
    const x = this.x(this.focus.time);
    const cursor = this.pointed &&
      svg("line", { class: "cursor", x1: x, x2: x, y1: MARGIN.top, y2: height - MARGIN.bottom });
    return canvas(this.width, height, label, this.axis(height), svg("g", {}, children), cursor);
  }

  axis(height) {
    const least = ((this.to - this.from) * TICK_WIDTH) / (this.right - MARGIN.left);
    const step = TICK_STEPS_S.find((seconds) => seconds >= least) ?? least;
    const zone = 60 * new Date(1000 * this.to).getTimezoneOffset();
    const ticks = [];
    for (let t = Math.ceil((this.from - zone) / step) * step + zone; t <= this.to; t += step) {
      ticks.push(text(this.x(t), height - 6, clock(t, step), { "text-anchor": "middle" }));
    }
    return svg("g", {}, ticks);
  }

  grid(y, top, format, parts) {
    return Array.from({ length: parts + 1 }, (_, i) => (top * i) / parts).map((value) => [
      svg("line", { class: "grid", x1: MARGIN.left, x2: this.right, y1: y(value), y2: y(value) }),
      text(MARGIN.left - 8, y(value) + 4, format(value), { "text-anchor": "end" }),
    ]);
  }

  // A mark that came after the newest point is drawn at the right edge.
  marks(marks, height) {
    return marks.filter((mark) => mark.time >= this.from).map((mark) => {
      const x = this.x(Math.min(mark.time, this.to));
      return svg("g", { class: `mark ${mark.kind}` },
        svg("title", {}, `${clock(mark.time)} ${mark.kind}: ${mark.message}`),
        svg("line", { x1: x, x2: x, y1: MARGIN.top, y2: height - MARGIN.bottom }),
        svg("path", { d: `M${x - 5} ${MARGIN.top - 9}h10l-5 9z` }));
    });
  }
}
