// The heat map: how much of its own earlier score each period has left.

import { hint, html, svg } from "./dom.js";
import { compact, isRegressor, moment, scoreFormat, shortened } from "./format.js";
import { text } from "./plot.js";
import { BOTTOM, TOP } from "./timeline.js";

// From nothing lost to half, in colours that stay apart for colour-blind readers.
const RAMP = [[58, 128, 194], [156, 200, 226], [250, 214, 165], [236, 124, 86], [178, 24, 43]];
const UNLEARNED = "#98a2b0";
const SHADES = 16;
const PRESENT_WIDTH = 12; // However long the span, the present has this many pixels.

export function heatMap(model, timeline) {
  const { periods } = model;
  const { points, focus, x, left, right, narrow } = timeline;
  if (!periods.length) return hint("Rows appear once enough samples have been held back.");
  const rowHeight = Math.max(13, Math.min(32, Math.floor(190 / periods.length)));
  const height = TOP + rowHeight * periods.length + BOTTOM;
  const edges = points.map(({ time }) => Math.round(Math.min(x(time), right - PRESENT_WIDTH)));
  const fills = periods.map((_, row) => colours(model, row).slice(-points.length));
  const rows = periods.map((period, row) => {
    const y = TOP + row * rowHeight;
    const middle = y + rowHeight / 2 + 3;
    const changes = [...fills[row].keys()].filter((i) => fills[row][i] !== fills[row][i - 1]);
    return svg("g", { class: "period" },
      changes.map((i, n) => fills[row][i] && svg("rect", {
        x: edges[i], width: (edges[changes[n + 1]] ?? right) - edges[i], y, height: rowHeight - 1,
        fill: fills[row][i],
      })),
      narrow
        ? text(0, middle, periodName(period, periods), { class: "inset" })
        : text(left - 4, middle, periodName(period, periods), { "text-anchor": "end" }),
      text(right + 4, middle, scoreFormat(model)(focus.periods[row]).replace("100.0%", "100%"), { class: "value" }));
  });
  const score = isRegressor(model) ? "error" : "accuracy";
  return [
    html("p", { class: "legend" },
      html("span", {}, "all kept", html("i", { class: "ramp" }),
        isRegressor(model) ? "error doubled, or worse" : "half or more lost"),
      fills.flat().includes(UNLEARNED) && html("span", {}, html("i", { class: "unlearned" }), "never learned well"),
      html("span", { class: "hint" },
        `left: its task or samples · right: its ${score} ${timeline.pointed ? `at ${moment(focus.time, model.now)}` : "now"}`)),
    timeline.chart(height, "The score of each period over time",
      rows, timeline.marks(model.marks, height)),
  ];
}

// Once closed, a period is held to its score at closing, which no lost history can hide. An accuracy
// is also held to its best since, up to the whole model's best. Errors vary too much by luck for that.
function colours(model, row) {
  const skill = (score) => (isRegressor(model) ? 1 / Math.max(score, 1e-300) : score);
  const { reference, end } = model.periods[row];
  const undone = model.samples_total - model.report.samples;
  let [own, whole] = [0, 0];
  return model.points.map(({ periods, retained, samples }) => {
    if (retained !== null) whole = Math.max(whole, skill(retained));
    if (periods[row] === null) return null;
    own = Math.max(own, skill(periods[row]));
    const closed = reference !== null && samples >= end + undone ? skill(reference) : 0;
    const best = (isRegressor(model) && closed) || Math.max(closed, Math.min(own, whole || own));
    const isUnlearned = best <= whole * (isRegressor(model) ? 0.2 : 0.6);
    return isUnlearned ? UNLEARNED : shade(1 - skill(periods[row]) / best);
  });
}

function shade(lost) {
  const share = Math.round(SHADES * Math.min(Math.max(2 * lost, 0), 1)) / SHADES;
  const place = share * (RAMP.length - 1);
  const [low, high] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  return `rgb(${low.map((value, i) => Math.round(value + (high[i] - value) * (place % 1)))})`;
}

function periodName(period, periods) {
  const alone = periods.filter((other) => other.task === period.task).length === 1;
  const isTask = alone && (periods.length > 1 || period.task !== "default");
  return isTask ? shortened(period.task, 13) : `${compact(period.start)}–${compact(period.end)}`;
}
