// The line charts of one model.

import { hint, svg } from "./dom.js";
import {
  amount, compact, isForecaster, isRegressor, moment, percent, scoreFormat, shortened,
} from "./format.js";
import { canvas, legend, line, roundUp, scale, text } from "./plot.js";
import { BOTTOM, TOP, TOTALS } from "./timeline.js";

const ANOMALY_TOP = 4; // A wild reading must not flatten the line at which the alarm starts.
const LATEST_S = 2; // The history trails the present by up to this, which is not idleness.

const highest = (points, fields) =>
  Math.max(0, ...points.flatMap((point) => fields.map((field) => point[field] ?? 0)));

function topOf(model, points, fields) {
  if (model.has_alarms) return highest(points, fields) > 2 ? ANOMALY_TOP : 2;
  return isRegressor(model) ? roundUp(highest(points, fields)) : 1;
}

const clipped = (y, top) => (value) => y(Math.min(value, top));
const cursorKey = (model, { pointed, focus }) =>
  (pointed ? [["cursor", moment(focus.time, model.now)]] : []);

// The latest changes, evenly spaced.
export function sparkline(model) {
  const [width, height] = [200, 36];
  const fields = model.has_alarms ? ["anomaly"] : ["recent", "retained"];
  const known = model.points.filter((point) => fields.some((field) => point[field] !== null));
  const points = [...known, ...known.slice(-1)].map((point, time) => ({ ...point, time }));
  const top = topOf(model, points, fields);
  const [x, y] = [scale(0, points.length - 1, 2, width - 2), scale(0, top, height - 2, 2)];
  return canvas(width, height, "The latest scores",
    svg("rect", { class: "backdrop", width, height, rx: 4 }),
    fields.map((field) => line(points, field, x, clipped(y, top))));
}

export function scoreChart(model, timeline) {
  const [height, { focus }] = [220, timeline];
  const fields = model.has_alarms ? ["anomaly", "threshold"] : ["recent", "retained", "baseline"]
    .filter((field) => field !== "retained" || !isForecaster(model));
  const points = timeline.points.map((point) => ({ ...point, threshold: 1 }));
  const top = topOf(model, points, fields);
  const y = scale(0, top, height - BOTTOM, TOP);
  const isShare = !isRegressor(model) && !model.has_alarms;
  const format = model.has_alarms ? amount : scoreFormat(model);
  const key = (field) => (field === "threshold" ? "the alarm starts" : `${field} ${format(focus[field])}`);
  const kinds = new Set(timeline.shown(model.marks).map((mark) => mark.kind));
  return [
    legend([
      ...fields.map((field) => [field, key(field)]),
      ...[...kinds].map((kind) => [`flag ${kind}`, kind]),
      ...cursorKey(model, timeline),
    ]),
    timeline.chart(height, `Over time: ${fields.join(", ")}`,
      timeline.grid(y, top, isShare ? (value) => `${100 * value}%` : amount, 4),
      timeline.marks(model.marks, height),
      [...fields].reverse().map((field) => line(points, field, timeline.x, clipped(y, top)))),
  ];
}

// A rate holds for the time since the point before, so it is drawn as steps.
export function throughputChart(model, timeline) {
  const [height, { points }] = [96, timeline];
  const isFresh = points.length > 2 && !points.at(-3).outage &&
    points.at(-1).time - points.at(-2).time < LATEST_S;
  const ratesOf = (point) => (isFresh && point === points.at(-1) ? points.at(-2) : point).rates;
  const steps = points.slice(1).flatMap((point, i) =>
    [points[i].time, point.time].map((time) => ({ ...ratesOf(point), time })));
  const { readings } = model.report;
  const fields = !model.takes_labels ? ["readings"]
    : TOTALS.filter((field) => field !== "readings" || readings > model.samples_total);
  const top = roundUp(highest(steps, fields));
  const y = scale(0, top, height - BOTTOM, TOP);
  const key = (field) => [field, `${field} a second: ${compact(ratesOf(timeline.focus)[field])}`];
  return [
    legend([...fields.map(key), ...cursorKey(model, timeline)]),
    timeline.chart(height, `A second: ${fields.join(", ")}`,
      timeline.grid(y, top, compact, 2),
      [...fields].reverse().map((field) => line(steps, field, timeline.x, y))),
  ];
}

export function sigmaChart(layers, width) {
  if (!layers.length) return hint("There are no sigmas to show.");
  const rowHeight = 22;
  const x = scale(0, Math.max(1, ...layers.map((layer) => layer.p90)), 84, width - 52);
  return canvas(width, rowHeight * layers.length, "Sigma of each layer", layers.map((layer, row) => {
    const y = rowHeight * (row + 0.5);
    return svg("g", {},
      text(0, y + 4, shortened(layer.layer, 13)),
      svg("line", { class: "track", x1: x(0), x2: width - 52, y1: y, y2: y }),
      svg("line", { class: "range", x1: x(layer.p10), x2: x(layer.p90), y1: y, y2: y }),
      svg("circle", { class: "median", cx: x(layer.p50), cy: y, r: 5 }),
      text(width, y + 4, percent(layer.p50), { class: "value", "text-anchor": "end" }));
  }));
}
