// The page of one model, and its card in the list.

import { heatMap, scoreChart, sigmaChart, sparkline, throughputChart } from "./charts.js";
import { byId, hint, html, show, table } from "./dom.js";
import {
  amount, clock, count, duration, isRegressor, percent, scoreFormat, signedPercent,
} from "./format.js";
import { Timeline } from "./plot.js";

const DAY_S = 86400;

function badges(model) {
  const names = model.alerts.map((alert) => [severity(alert), alert.name]);
  if (model.frozen) names.push(["warn", "frozen"]);
  if (!names.length) names.push(model.forgetting === null ? ["", "measuring"] : ["good", "retaining"]);
  return names.map(([style, name]) => html("span", { class: `badge ${style}` }, name));
}

const severity = (alert) => (alert.name === "forgetting" ? "bad" : "warn");

export function card(model, selected) {
  const suffix = isRegressor(model) ? " error" : "";
  const figure = (field) => html("span", {},
    html("b", { class: field }, scoreFormat(model)(model[field])), ` ${field}${suffix}`);
  return html("a",
    { class: "card", href: `#${encodeURIComponent(model.name)}`, "aria-current": selected },
    html("div", { class: "row" }, html("strong", {}, model.name), badges(model)[0]),
    sparkline(model),
    html("div", { class: "row hint" }, figure("recent"), figure("retained")));
}

export function showModel(model) {
  show("title", html("h2", {}, model.name), badges(model), hint(facts(model).join(" · ")));
  show("alerts", model.alerts.map((alert) =>
    html("p", { class: `banner ${severity(alert)}` }, alert.advice)));
  show("figures", figures(model));
  byId("sensors").hidden = model.report.suspects.length === 0;
  show("sensors", sensors(model.report));
  show("parts", isRegressor(model) ? targets(model.report) : classes(model));
  show("sigma", sigmaChart(model.report.sigma, byId("sigma").clientWidth));
  byId("tasks").hidden = model.report.tasks.length < 2;
  show("tasks", tasks(model));
  show("marks", marks(model));
}

export function showCharts(model, spanS, cursorX) {
  // The charts end at the last change, so that an idle model's story stays in view.
  const points = model.points.filter((point) => model.points.at(-1).time - point.time <= spanS);
  if (points.length < 2) {
    for (const id of ["scores", "heat", "throughput"]) show(id, hint("Drawn as samples arrive."));
    return;
  }
  const timeline = new Timeline(points, byId("scores").clientWidth, cursorX);
  show("scores", scoreChart(model, timeline));
  show("heat", heatMap(model, timeline));
  show("throughput", throughputChart(timeline));
}

function facts(model) {
  const { report } = model;
  const ago = (what, time) => time !== null && `${what} ${duration(model.now - time)} ago`;
  return [
    model.kind ?? "no label yet",
    `${count(report.samples)} samples`,
    report.readings > report.samples && `${count(report.readings)} readings`,
    report.observed > 0 && `${count(report.observed)} observed and unlabelled`,
    report.task !== "default" && `task ${report.task}`,
    model.pending_labels > 0 && `${count(model.pending_labels)} awaiting labels`,
    report.free_capacity !== null && `${percent(report.free_capacity)} of weights free`,
    model.idle && "idle, kept on disk",
    ago("last sample", model.last_sample_time),
    ago("checkpoint", model.checkpoint_time),
  ].filter(Boolean);
}

function figures(model) {
  const score = isRegressor(model) ? "error" : "accuracy";
  const format = scoreFormat(model);
  const alert = `${100 * model.forgetting_alert}%`;
  return [
    [`recent_${score}`, format, "On the latest samples, each answered before it was learned."],
    [`baseline_${score}`, format, "What just repeating the last label scores. The mark to beat."],
    [`retained_${score}`, format, "On samples from the whole past that were never learned from."],
    ["backward_transfer", signedPercent, "How past periods have fared since. Below 0 is worse."],
    ["forgetting", percent, `The worst drop of any period, beyond chance. Act above ${alert}.`],
  ].map(([field, formatted, meaning]) => {
    const value = model.report[field];
    const alarming = field === "forgetting" && value > model.forgetting_alert;
    const reason = model.report.reasons[field];
    return html("div", { class: "card" },
      html("h3", {}, field.replace("_", " ")),
      html("b", { class: alarming ? "alarming" : field.split("_")[0] }, formatted(value)),
      hint(value === null && reason ? `Not known: ${reason}` : meaning));
  });
}

function sensors(report) {
  const rows = report.suspects.map((suspect) =>
    [suspect.feature, suspect.source, suspect.reason.replaceAll("_", " "), count(suspect.readings)]);
  return [
    html("h3", {}, "Suspect sensors"),
    hint("Found with no labels. Each has looked broken for this many readings in a row."),
    html("div", { class: "scroll" }, table(["feature", "source", "fault", "readings"], rows)),
  ];
}

function classes({ report, labels }) {
  const share = (value) => [html("progress", { value: value ?? 0 }), percent(value)];
  const rows = report.classes.map((score, i) =>
    [labels[i], count(score.count), share(score.recall), percent(score.precision)]);
  return [
    html("h3", {}, "Classes"),
    hint("Of late: how much of each class was caught, and how often that answer was right."),
    html("div", { class: "scroll" }, table(["class", "samples", "recall", "precision"], rows)),
  ];
}

function targets(report) {
  const rows = report.targets.map((target) => [
    target.name, ...[target.recent_error, target.baseline_error, target.retained_error].map(amount),
  ]);
  return [
    html("h3", {}, "Targets"),
    hint("Mean absolute errors, each in its target's own unit."),
    html("div", { class: "scroll" }, table(["target", "recent", "baseline", "retained"], rows)),
  ];
}

function tasks(model) {
  const { tasks: names, matrix } = model.report;
  const rows = matrix.map((scores, i) => [names[i], ...scores.map(scoreFormat(model))]);
  return [
    html("h3", {}, "Tasks"),
    hint("Each row holds every task's score as that row's task closed, or now if it is open."),
    html("div", { class: "scroll" }, table(["after", ...names], rows)),
  ];
}

function marks(model) {
  if (!model.marks.length) return hint("No drift, boundary or rollback so far.");
  return [...model.marks].reverse().map((mark) => html("p", { class: "event" },
    html("time", {}, clock(mark.time, model.now - mark.time >= DAY_S ? DAY_S : 0)),
    html("span", {}, html("b", { class: mark.kind }, mark.kind), " ", mark.message)));
}
