// Each source's latest forecasts, beside what then happened.

import { hint, html, svg } from "./dom.js";
import { amount, count, counted, when } from "./format.js";
import { legend, line, smallPlot } from "./plot.js";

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
  const times = all.flatMap((curve) => curve.times);
  const values = all.flatMap((curve) => [...curve.values, ...curve.lower, ...curve.upper]);
  const ends = [Math.min(...times), Math.max(...times)].map((time) => when(time, now));
  return smallPlot([340, 130], `${target}: measured and forecast`, times, values, ends, (x, y) => {
    const path = (curve, style) =>
      line(curve.times.map((time, i) => ({ time, [style]: curve.values[i] })), style, x, y);
    const edge = (curve, side) => curve.times.map((time, i) => `${x(time)},${y(curve[side][i])}`);
    return [path(measured, "measured"), curves.map((curve, i) => [
      svg("polygon", {
        class: `interval ${STYLES[i]}`,
        points: [...edge(curve, "lower"), ...edge(curve, "upper").reverse()].join(" "),
      }),
      path(curve, STYLES[i]),
    ])];
  });
}
