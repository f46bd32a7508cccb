// The charts of one model.

import { hint, html, svg } from "./dom.js";
import { amount, clock, compact, isRegressor, percent, scoreFormat, shortened } from "./format.js";
import { MARGIN, canvas, legend, line, roundUp, scale, text } from "./plot.js";

// From nothing lost to half, in colours that stay apart for colour-blind readers.
const RAMP = [[58, 128, 194], [156, 200, 226], [250, 214, 165], [236, 124, 86], [178, 24, 43]];
const SCORES = ["recent", "retained", "baseline"];

const highest = (points, fields) =>
  Math.max(0, ...points.flatMap((point) => fields.map((field) => point[field] ?? 0)));

function colour(lost) {
  const place = Math.min(Math.max(2 * lost, 0), 1) * (RAMP.length - 1);
  const [low, high] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  return `rgb(${low.map((value, i) => Math.round(value + (high[i] - value) * (place % 1)))})`;
}

export function sparkline(model) {
  const [width, height, { points }] = [200, 52, model];
  const fields = ["recent", "retained"];
  const x = scale(points[0]?.time, points.at(-1)?.time, 2, width - 2);
  const y = scale(0, isRegressor(model) ? highest(points, fields) : 1, height - 2, 2);
  return canvas(width, height, "Recent and retained scores over time",
    svg("rect", { class: "backdrop", width, height, rx: 4 }),
    fields.map((field) => line(points, field, x, y)));
}

export function scoreChart(model, timeline) {
  const [height, { points, focus }] = [220, timeline];
  const top = isRegressor(model) ? roundUp(highest(points, SCORES)) : 1;
  const y = scale(0, top, height - MARGIN.bottom, MARGIN.top);
  const tick = isRegressor(model) ? amount : (value) => `${100 * value}%`;
  const kinds = new Set(model.marks.filter((m) => m.time >= timeline.from).map((m) => m.kind));
  return [
    legend([
      ...SCORES.map((field) => [field, `${field} ${scoreFormat(model)(focus[field])}`]),
      ...[...kinds].map((kind) => [`flag ${kind}`, kind]),
      ...(timeline.pointed ? [["cursor", clock(focus.time)]] : []),
    ]),
    timeline.chart(height, "Recent, retained and baseline scores over time",
      timeline.grid(y, top, tick, 4),
      timeline.marks(model.marks, height),
      [...SCORES].reverse().map((field) => line(points, field, timeline.x, y))),
  ];
}

export function heatMap(model, timeline) {
  const { periods } = model;
  const { points, focus, x } = timeline;
  if (!periods.length) return hint("Rows appear once enough samples have been held back.");
  const rowHeight = Math.max(13, Math.min(32, Math.floor(190 / periods.length)));
  const height = MARGIN.top + rowHeight * periods.length + MARGIN.bottom;
  const format = scoreFormat(model);
  const edges = points.map(({ time }, i) => Math.round(x((time + (points[i - 1]?.time ?? time)) / 2)));
  const rows = periods.map((period, row) => {
    const y = MARGIN.top + row * rowHeight;
    const middle = y + rowHeight / 2 + 3;
    const lost = losses(model, row).slice(-points.length);
    return svg("g", { class: "period" },
      lost.map((share, i) => share !== null && svg("rect", {
        x: edges[i], width: (edges[i + 1] ?? timeline.right) - edges[i], y, height: rowHeight - 1,
        fill: colour(share),
      })),
      text(MARGIN.left - 8, middle, periodName(period, periods), { "text-anchor": "end" }),
      text(timeline.right + 8, middle, format(focus.periods[row]), { class: "value" }));
  });
  return [
    html("p", { class: "legend" },
      html("span", {}, "all kept", html("i", { class: "ramp" }),
        isRegressor(model) ? "error doubled, or worse" : "half or more lost"),
      html("span", { class: "hint" },
        `left: its task or samples · right: its ${isRegressor(model) ? "error" : "accuracy"}`)),
    timeline.chart(height, "The score of each period over time",
      rows, timeline.marks(model.marks, height)),
  ];
}

// At each point, the share of a period's skill that is gone. It is measured from the period's best
// until then, or from its score at closing where that is worse, so that luck is not held against it.
function losses(model, row) {
  const skill = (score) => (isRegressor(model) ? 1 / Math.max(score, 1e-300) : score);
  const { reference } = model.periods[row];
  const ceiling = reference === null ? Infinity : skill(reference);
  let best = 0;
  return model.points.map(({ periods }) => {
    if (periods[row] === null) return null;
    best = Math.min(ceiling, Math.max(best, skill(periods[row])));
    return best && 1 - skill(periods[row]) / best;
  });
}

function periodName(period, periods) {
  const alone = periods.filter((other) => other.task === period.task).length === 1;
  const isTask = alone && (periods.length > 1 || period.task !== "default");
  return isTask ? shortened(period.task, 13) : `${compact(period.start)}–${compact(period.end)}`;
}

export function throughputChart(timeline) {
  const [height, { points }] = [96, timeline];
  const fields = ["samples", "predictions"];
  const rates = points.map((point, i) => {
    const [from, to] = i ? [points[i - 1], point] : points;
    const rate = (field) => Math.max(0, to[field] - from[field]) / (to.time - from.time || 1);
    return { time: point.time, samples: rate("samples"), predictions: rate("predictions") };
  });
  const focus = rates[points.indexOf(timeline.focus)];
  const top = roundUp(highest(rates, fields));
  const y = scale(0, top, height - MARGIN.bottom, MARGIN.top);
  const quoted = (field) => (timeline.pointed ? `: ${compact(focus[field])}` : "");
  return [
    legend(fields.map((field) => [field, `${field} a second${quoted(field)}`])),
    timeline.chart(height, "Samples and predictions a second",
      timeline.grid(y, top, compact, 2), fields.map((field) => line(rates, field, timeline.x, y))),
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
