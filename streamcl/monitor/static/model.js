// The page of one model.

import { scoreChart, sigmaChart, throughputChart } from "./charts.js";
import { command } from "./commands.js";
import { banner, byId, hint, html, show, showCard } from "./dom.js";
import { forecasts, horizon } from "./forecast.js";
import {
  amount, count, counted, duration, isForecaster, isRegressor, percent, scoreFormat, signedPercent,
} from "./format.js";
import { heatMap } from "./heat.js";
import { badges, severity } from "./list.js";
import { sources } from "./sources.js";
import * as tables from "./tables.js";
import { Timeline } from "./timeline.js";

const paragraph = (...children) => html("p", {}, children);
const ago = (model, time) => `${duration(model.now - time)} ago`;

export function showModel(model, access) {
  byId("model").classList.toggle("unlabelled", !model.takes_labels);
  byId("model").classList.toggle("forecaster", isForecaster(model));
  show("title", html("h2", {}, model.name), badges(model), hint(facts(model).join(" · ")));
  show("alerts",
    model.alerts.map((alert) =>
      banner(severity(alert), paragraph(alert.advice), remedy(alert, model, access))),
    model.frozen && banner("warn",
      paragraph("Learning is paused. To resume it:"), command(model.commands.resume, access)));
  show("figures", model.has_alarms ? alarmFigures(model) : learnerFigures(model));
  show("scores-about", scoresAbout(model));
  for (const id of ["sensors", "tasks"]) showCard(id, tables[id](model));
  showCard("sources", sources(model, access));
  showCard("forecasts", forecasts(model));
  showCard("parts", !isForecaster(model) && tables[isRegressor(model) ? "targets" : "classes"](model));
  show("snapshots", tables.snapshots(model, access));
  show("marks", tables.marks(model));
  show("sigma", sigmaChart(model.report.sigma, byId("sigma").clientWidth));
}

// Returns their timeline, or null if there is nothing to draw yet.
export function showCharts(model, spanS, cursorTime) {
  if (model.points.length < 2) {
    for (const id of ["scores", "heat", "throughput"]) show(id, hint("Drawn as samples arrive."));
    return null;
  }
  const timeline = new Timeline(model.points, spanS, byId("scores").clientWidth, cursorTime);
  show("scores", scoreChart(model, timeline));
  show("heat", heatMap(model, timeline));
  show("throughput", throughputChart(model, timeline));
  return timeline;
}

function remedy(alert, model, access) {
  const { best_snapshot: best, commands } = model;
  const falls = model.alerts.filter(({ name }) => ["forgetting", "collapse"].includes(name));
  if (alert !== falls.at(-1)) return null;
  const none = model.snapshots.length
    ? "None of its snapshots is known to be sound, so choose one by its time."
    : "It has no snapshot to roll back to.";
  return [
    best ? [
      paragraph("If the labels are wrong, pause learning and restore ", html("strong", {}, best.name),
        `, taken ${ago(model, best.time)}. Resume once they are right again:`),
      command(commands.rollback, access),
    ] : paragraph(none),
    paragraph("If they are right, and the world has changed, take the present as the new reference:"),
    command(commands.accept_drift, access),
  ];
}

function facts(model) {
  const { report } = model;
  const since = (what, time) => time !== null && `${what} ${ago(model, time)}`;
  const relied = Object.entries(report.relies_on).sort((a, b) => b[1] - a[1]).slice(0, 3);
  return [
    isForecaster(model) ? horizon(model) : model.kind ?? "no label yet",
    model.takes_labels && counted(report.samples, "sample"),
    report.readings > model.samples_total && counted(report.readings, "reading"),
    report.observed > 0 && `${count(report.observed)} observed and unlabelled`,
    model.unknown_inputs_total > 0 && counted(model.unknown_inputs_total, "unusable input"),
    report.task !== "default" && `task ${report.task}`,
    model.pending_labels > 0 && `${count(model.pending_labels)} awaiting labels`,
    report.free_capacity !== null && `${percent(report.free_capacity)} of weights free`,
    relied.length > 0 && `relies on ${relied.map(([name, share]) => `${name} (${percent(share)})`).join(", ")}`,
    model.idle && "idle, kept on disk",
    since("last sample", model.last_sample_time),
    since("checkpoint", model.checkpoint_time),
  ].filter(Boolean);
}

function scoresAbout(model) {
  if (isForecaster(model)) {
    return [html("h3", {}, "Error over the naive forecast's"), hint("Above 1, the model loses.")];
  }
  const [title, about] = model.has_alarms
    ? ["How far from normal", "The highest anomaly score of any source. Higher peaks are cut off."]
    : ["Following the present, keeping the past",
      "When retained gets worse while recent holds, the new is being learned at the cost of the old."];
  return [html("h3", {}, title), hint(about)];
}

function figure(report, field, format, meaning, isAlarming = false) {
  const [value, reason] = [report[field], report.reasons[field]];
  return html("div", { class: "card" },
    html("h3", {}, field.replaceAll("_", " ")),
    html("b", { class: isAlarming ? "alarming" : field.match(/^(recent|baseline|retained)/)?.[0] ?? "" },
      format(value)),
    hint(value === null && reason ? `Not known: ${reason}` : meaning));
}

function learnerFigures(model) {
  if (isForecaster(model)) return forecastFigures(model);
  const [score, format] = [isRegressor(model) ? "error" : "accuracy", scoreFormat(model)];
  const alert = model.forgetting_alert;
  return [
    [`recent_${score}`, format, "On the latest samples, each answered before it was learned."],
    [`baseline_${score}`, format, "What just repeating the last label scores."],
    [`retained_${score}`, format, "On samples from the whole past that were never learned from."],
    ["backward_transfer", signedPercent, "How past periods have fared since. Below 0 is worse."],
    ["forgetting", percent, `The worst fall, beyond chance. Act above ${100 * alert}%.`, model.forgetting > alert],
    isRegressor(model)
      ? ["interval_coverage", percent, "The share of targets inside their 90% interval."]
      : ["calibration_error", percent, "The gap between confidence and accuracy."],
  ].map((row) => figure(model.report, ...row));
}

const forecastFigures = ({ report, against_naive }) => [
  ["error_over_naive", amount, `${against_naive}.`, report.error_over_naive > 1],
  ["interval_coverage", percent, "The share of readings inside their 90% interval."],
].map((row) => figure(report, ...row));

const alarmFigures = ({ report }) => [
  ["anomaly", amount, "The highest score of any source. An alarm starts at 1.", report.anomaly >= 1],
  ["sources_in_alarm", count, "Machines that are not running as they normally do.", report.sources_in_alarm > 0],
  ["sources_silent", count, "Machines that have stopped sending readings.", report.sources_silent > 0],
  ["sources_learning", count, "Machines whose normal running is still being learned."],
  ["sources", count, "All the machines that are watched."],
].map((row) => figure(report, ...row));
