// The cards beside the charts. Each is false while it has nothing to say.

import { command } from "./commands.js";
import { hint, html, table } from "./dom.js";
import { amount, count, isRegressor, moment, percent, scoreFormat } from "./format.js";

const listing = (title, about, heads, rows) => rows.length > 0 && [
  html("h3", {}, title), hint(about), html("div", { class: "scroll" }, table(heads, rows)),
];

export const sensors = ({ report }) => listing("Suspect sensors",
  "Found with no labels. Each has looked broken for this many readings in a row.",
  ["feature", "source", "fault", "readings"],
  report.suspects.map((suspect) =>
    [suspect.feature, suspect.source, suspect.reason.replaceAll("_", " "), count(suspect.readings)]));

export function classes({ report, labels, forgetting_alert }) {
  const isLost = (score) => score.forgetting > forgetting_alert;
  const rows = report.classes.map((score, i) => [score, labels[i]])
    .sort(([one], [other]) => isLost(other) - isLost(one))
    .map(([score, label]) => [
      [label, isLost(score) && [" ", html("span", { class: "badge bad" }, "forgetting")]],
      count(score.count), ...[score.recall, score.precision, score.retained_recall].map(percent),
    ]);
  return listing("Classes",
    "Recall and precision are of late. Retained is the recall on samples held back from the whole past.",
    ["class", "samples", "recall", "precision", "retained"], rows);
}

export const targets = ({ report }) => listing("Targets",
  "Mean absolute errors, each in its target's own unit.",
  ["target", "recent", "baseline", "retained"],
  report.targets.map((target) => [
    target.name, ...[target.recent_error, target.baseline_error, target.retained_error].map(amount),
  ]));

export function tasks(model) {
  const { tasks: names, matrix } = model.report;
  return listing("Tasks",
    "Each row holds every task's score as that row's task closed, or now if it is open.",
    ["after", ...names], matrix.map((scores, i) => [names[i], ...scores.map(scoreFormat(model))]));
}

export function snapshots(model, access) {
  const { best_snapshot: best, commands } = model;
  const rows = [...model.snapshots].reverse().map((each) => [
    each.name === best?.name ? html("b", {}, each.name, " (best)") : each.name,
    moment(each.time, model.now), scoreFormat(model)(each.retained),
  ]);
  const heads = ["snapshot", "taken", isRegressor(model) ? "retained error" : "retained"];
  if (!rows.length) return [html("h3", {}, "Snapshots"), hint("There is none yet, so nothing can be rolled back.")];
  return [
    listing("Snapshots", "What the model can be rolled back to. A rollback can be undone.", heads, rows),
    hint(best ? "If it goes wrong, this pauses learning and restores the best:" : "Add one of their names to this command:"),
    command(commands.rollback ?? commands.snapshots, access),
  ];
}

export function marks(model) {
  if (!model.marks.length) return hint("None is on record.");
  return [...model.marks].reverse().map((mark) => html("p", { class: "event" },
    html("time", {}, moment(mark.time, model.now)),
    html("span", {}, html("b", { class: mark.kind }, mark.kind), " ", mark.message)));
}
