// Each source's latest forecasts, beside what then happened.

import { hint, html, svg } from "./dom.js";
import { amount, count, counted, reading, when } from "./format.js";
import { canvas, legend, line, scale, text } from "./plot.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [340, 130, 56, 18];
const STYLES = ["earlier", "latest"];

export function horizon({ leads }) {
  const last = counted(leads.at(-1), "step");
  return `forecaster of ${leads.length > 1 ? `${count(leads[0])} to ${last}` : last} ahead`;
}

export const forecasts = ({ report, now }) => report.forecasts.length > 0 && [
  html("h3", {}, "Forecasts, worst first"),
  report.forecasts.some(({ curves }) => curves.length) && legend([["measured", "measured"],
    ...STYLES.map((style) => [style, `${style} forecast, with its 90% interval`])]),
  html("div", { class: "causes" }, report.forecasts.map((forecast) => html("div", {},
    html("p", {}, html("strong", {}, forecast.target), ` of ${forecast.source}`),
    hint(verdict(forecast)),
    forecast.curves.length > 0 && plot(forecast, now)))),
];

function verdict({ error, baseline, baseline_error }) {
  if (error === null) return "Too few forecasts have been scored yet.";
  const outcome = error > baseline_error ? "loses to" : "beats";
  return `An error of ${amount(error)} ${outcome} repeating ${baseline}, at ${amount(baseline_error)}.`;
}

function plot({ target, measured, curves }, now) {
  const all = [measured, ...curves];
  const ends = (numbers) => [Math.min(...numbers), Math.max(...numbers)];
  const times = ends(all.flatMap((curve) => curve.times));
  const values = ends(all.flatMap((curve) => [...curve.values, ...curve.lower, ...curve.upper]));
  if (!values.every(Number.isFinite)) return null;
  const [x, y] = [scale(...times, LEFT, WIDTH - 4), scale(...values, HEIGHT - BOTTOM, 6)];
  const path = (curve, style) =>
    line(curve.times.map((time, i) => ({ time, [style]: curve.values[i] })), style, x, y);
  const edge = (curve, side) => curve.times.map((time, i) => `${x(time)},${y(curve[side][i])}`);
  return canvas(WIDTH, HEIGHT, `${target}: measured and forecast`,
    values.map((value) => [
      svg("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      text(LEFT - 4, y(value) + 4, reading(value), { "text-anchor": "end" }),
    ]),
    text(LEFT, HEIGHT - 2, when(times[0], now)),
    text(WIDTH, HEIGHT - 2, when(times[1], now), { "text-anchor": "end" }),
    path(measured, "measured"),
    curves.map((curve, i) => [
      svg("polygon", {
        class: `interval ${STYLES[i]}`,
        points: [...edge(curve, "lower"), ...edge(curve, "upper").reverse()].join(" "),
      }),
      path(curve, STYLES[i]),
    ]));
}
