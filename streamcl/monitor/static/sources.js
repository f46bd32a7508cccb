// A row for each source that is in alarm or silent. They are in order of name, so none moves.

import { command } from "./commands.js";
import { hint, html, svg } from "./dom.js";
import { amount, counted, reading, when } from "./format.js";
import { canvas, legend, line, scale, text } from "./plot.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [300, 96, 62, 18];

export function sources(model, access) {
  const { alarms, silent, sources_in_alarm, sources_silent } = model.report;
  const names = [...new Set([...alarms, ...silent].map(({ source }) => source))].sort();
  const unlisted = sources_in_alarm > alarms.length || sources_silent > silent.length;
  return names.length > 0 && [
    html("h3", {}, "Sources that need attention"),
    alarms.some(({ trace }) => trace) && legend([["measured", "measured"], ["expected", "expected"]]),
    names.map((name) => row(name, model, access)),
    unlisted && hint("There are more than can be listed."),
  ];
}

function row(name, { report, commands, now }, access) {
  const [alarm, silence] = [report.alarms, report.silent]
    .map((listed) => listed.find(({ source }) => source === name));
  return html("div", { class: "source" },
    html("p", { class: "badges" },
      html("strong", {}, name),
      alarm && html("span", { class: "badge bad" }, `alarm since ${when(alarm.since, now)}`),
      silence && html("span", { class: "badge warn" }, `silent since ${when(silence.since, now)}`)),
    alarm && [
      hint(`Anomaly ${amount(alarm.anomaly)}, for ${counted(alarm.readings, "reading")}.`),
      html("div", { class: "causes" }, alarm.causes.map((feature) => cause(feature, alarm, now))),
      command(commands.accept[report.alarms.indexOf(alarm)], access),
    ]);
}

// The service leaves out the readings where they are not to be shown.
function cause(feature, { measured, expected, trace }, now) {
  return html("div", {},
    html("p", {}, html("b", {}, feature), Object.hasOwn(measured, feature) &&
      ` is ${reading(measured[feature])}, expected ${reading(expected[feature])}`),
    trace && Object.hasOwn(trace.measured, feature) && plot(feature, trace, now));
}

// Readings are evenly spaced, since their times may step back.
function plot(feature, trace, now) {
  const fields = ["expected", "measured"];
  const points = trace.times.map((_, time) =>
    ({ time, expected: trace.expected[feature][time], measured: trace.measured[feature][time] }));
  const values = fields.flatMap((field) => trace[field][feature]).filter((value) => value !== null);
  if (!values.length) return null;
  const ends = [Math.min(...values), Math.max(...values)];
  const [x, y] = [scale(0, points.length - 1, LEFT, WIDTH - 2), scale(...ends, HEIGHT - BOTTOM, 6)];
  return canvas(WIDTH, HEIGHT, `${feature}: measured and expected`,
    ends.map((value) => [
      svg("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
      text(LEFT - 4, y(value) + 4, reading(value), { "text-anchor": "end" }),
    ]),
    text(LEFT, HEIGHT - 2, when(trace.times[0], now)),
    text(WIDTH, HEIGHT - 2, when(trace.times.at(-1), now), { "text-anchor": "end" }),
    fields.map((field) => line(points, field, x, y)));
}
