// The time axis that the charts share, with its marks and its cursor. It ends at the present.
// A long idle spell is drawn as a narrow band, so that it leaves room for what happened.

import { svg } from "./dom.js";
import { clock, duration, moment } from "./format.js";
import { canvas, gridLine, scale, text } from "./plot.js";

const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200,
  86400, 2 * 86400, 7 * 86400, 14 * 86400];
const TICK_WIDTH = 76;
const NARROW = 560; // Under this width, the margins leave no room for the periods' names.
const BAND = { leastS: 30, leastShare: 0.2, most: 4, width: 64 };
export const TOTALS = ["samples", "predictions", "readings"];
export const [TOP, BOTTOM] = [12, 22];

// Each point gains `rates`, for the time since the one before.
function withRates(points) {
  return points.map((point, i) => {
    const from = points[i - 1] ?? point;
    const rate = (field) =>
      (from.outage ? null : Math.max(0, point[field] - from[field]) / (point.time - from.time || 1));
    return { ...point, rates: Object.fromEntries(TOTALS.map((field) => [field, rate(field)])) };
  });
}

// The last `spanS` seconds, beginning with the model as it was at their start.
function latest(points, spanS) {
  const from = points.at(-1).time - spanS;
  const first = points.findIndex((point) => point.time > from);
  return first ? [{ ...points[first - 1], time: from }, ...points.slice(first)] : points;
}

// The idle spells that would crowd out the rest, in order of time.
function bands(points) {
  const spells = [];
  points.slice(1).forEach((point, i) => {
    if (Object.values(point.rates).some(Boolean)) return;
    const [{ time, outage }, last] = [points[i], spells.at(-1)];
    if (last?.to === time && last.outage === outage) last.to = point.time;
    else spells.push({ from: time, to: point.time, outage });
  });
  const length = ({ from, to }) => to - from;
  let restS = points.at(-1).time - points[0].time;
  const long = spells.sort((a, b) => length(b) - length(a)).slice(0, BAND.most).filter((spell) => {
    const isLong = length(spell) >= Math.max(BAND.leastS, BAND.leastShare * restS);
    if (isLong) restS -= length(spell);
    return isLong;
  });
  return [long.sort((a, b) => a.from - b.from), restS];
}

export class Timeline {
  constructor(points, spanS, width, cursorTime) {
    this.points = latest(withRates(points), spanS);
    this.width = width = Math.max(width, 200); // It is 0 while the page is being laid out.
    this.narrow = width < NARROW;
    [this.left, this.right] = this.narrow ? [36, width - 38] : [92, width - 64];
    [this.from, this.to] = [this.points[0].time, this.points.at(-1).time];
    this.layOut();
    this.pointed = cursorTime !== null;
    // The point that the legends quote: the one under the cursor, or else the newest.
    this.focus = this.pointed ? this.nearest(({ time }) => time - cursorTime) : this.points.at(-1);
  }

  // Cuts the axis into pieces, each with a scale of its own.
  layOut() {
    const [idle, busyS] = bands(this.points);
    const room = this.right - this.left;
    const bandWidth = busyS > 1e-3 ? Math.min(BAND.width, room / 2 / idle.length) : room;
    this.pace = (room - (idle.length && bandWidth * idle.length)) / (busyS || 1);
    const edges = [this.from, ...idle.flatMap(({ from, to }) => [from, to]), this.to];
    let left = this.left;
    this.pieces = edges.slice(1).map((to, i) => {
      const [from, isIdle] = [edges[i], i % 2 === 1];
      const width = isIdle ? bandWidth : this.pace * (to - from);
      left += width;
      return { from, to, isIdle, outage: idle[(i - 1) / 2]?.outage, left: left - width, right: left };
    });
    this.x = (time) => {
      const piece = this.pieces.find(({ to }) => time <= to) ?? this.pieces.at(-1);
      return scale(piece.from, piece.to, piece.left, piece.right)(Math.min(time, this.to));
    };
  }

  nearest(distance) {
    const far = (point) => Math.abs(distance(point));
    return this.points.reduce((best, point) => (far(point) <= far(best) ? point : best));
  }

  timeAt(x) {
    return this.nearest(({ time }) => this.x(time) - x).time;
  }

  // The time of the point that lies `steps` from the focus.
  timeAfter(steps) {
    const place = this.points.indexOf(this.focus) + steps;
    return this.points[Math.max(0, Math.min(place, this.points.length - 1))].time;
  }

  chart(height, label, ...children) {
    const x = this.x(this.focus.time);
    const cursor = this.pointed &&
      svg("line", { class: "cursor", x1: x, x2: x, y1: TOP, y2: height - BOTTOM });
    return canvas(this.width, height, label, this.axis(height), svg("g", {}, children), cursor);
  }

  axis(height) {
    const label = (x, y, words) => text(x, y, words, { "text-anchor": "middle" });
    const idle = this.pieces.filter((piece) => piece.isIdle);
    const shaded = idle.map(({ from, to, outage, left, right }) => svg("g", { class: "idle" },
      svg("rect", { x: left, width: right - left, y: TOP, height: height - TOP - BOTTOM }),
      [outage ? "no data" : "idle", duration(to - from)].map((words, line) =>
        label((left + right) / 2, height - BOTTOM - 20 + 13 * line, words))));
    const least = TICK_WIDTH / this.pace;
    const step = TICK_STEPS_S.find((seconds) => seconds >= least) ?? least;
    const zone = 60 * new Date(1000 * this.to).getTimezoneOffset();
    const [ticks, taken] = [[], []];
    for (const { from, to } of this.pieces.filter((piece) => !piece.isIdle)) {
      // A piece that is too short to hold a round time shows when it began.
      const round = Math.ceil((from - zone) / step) * step + zone;
      for (let t = round <= to ? round : from; t <= to; t += step) {
        if (taken.some((x) => Math.abs(x - this.x(t)) < TICK_WIDTH * 0.95)) continue;
        taken.push(this.x(t));
        const isDated = step < 86400 && clock(t, 86400) !== clock(this.to, 86400);
        ticks.push(label(this.x(t), height - 6, isDated ? moment(t, this.to) : clock(t, step)));
      }
    }
    const isFree = taken.every((x) => this.right - x > BAND.width / 2 - 1);
    return svg("g", {}, shaded, ticks, isFree && text(this.right + 4, height - 6, "now"));
  }

  grid(y, top, format, parts) {
    return Array.from({ length: parts + 1 }, (_, i) => (top * i) / parts)
      .map((value) => gridLine(this.left, this.right, y(value), format(value)));
  }

  // A flapping sensor would cover the charts, so its events are only listed.
  shown(marks) {
    return marks.filter(({ time, kind }) => time >= this.from && !["suspect", "cleared"].includes(kind));
  }

  marks(marks, height) {
    return this.shown(marks).map((mark) => {
      const x = this.x(mark.time);
      return svg("g", { class: `mark ${mark.kind}` },
        svg("title", {}, `${clock(mark.time)} ${mark.kind}: ${mark.message}`),
        svg("line", { x1: x, x2: x, y1: TOP, y2: height - BOTTOM }),
        svg("path", { d: `M${x - 5} ${TOP - 9}h10l-5 9z` }));
    });
  }
}
