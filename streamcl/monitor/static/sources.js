// A row for each source that is in alarm or silent. They are in order of name, so none moves.

import { command } from "./commands.js";
import { hint, html } from "./dom.js";
import { amount, counted, reading, when } from "./format.js";
import { legend, line, smallPlot } from "./plot.js";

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
  const ends = [trace.times[0], trace.times.at(-1)].map((time) => when(time, now));
  return smallPlot([300, 96], `${feature}: measured and expected`, [0, points.length - 1], values, ends,
    (x, y) => fields.map((field) => line(points, field, x, y)));
}
