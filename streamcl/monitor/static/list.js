// The list of models, those in trouble first.

import { linkTo } from "./address.js";
import { sparkline } from "./charts.js";
import { byId, hint, html, show } from "./dom.js";
import { amount, count, isForecaster, isRegressor, scoreFormat } from "./format.js";

export const severity = (alert) => (alert.urgent ? "bad" : "warn");

export function badges(model) {
  const names = model.alerts.map((alert) => [severity(alert), alert.name]);
  if (!names.length) names.push(calm(model));
  if (model.frozen) names.push(["warn", "frozen"]);
  return html("span", { class: "badges" },
    names.map(([style, name]) => html("span", { class: `badge ${style}` }, name)));
}

function calm(model) {
  if (model.has_alarms) return model.anomaly === null ? ["", "learning normal"] : ["good", "normal"];
  if (isForecaster(model) && model.recent !== null) {
    return model.recent > 1 ? ["warn", "loses to naive"] : ["good", "beats naive"];
  }
  return model.forgetting === null ? ["", "measuring"] : ["good", "retaining"];
}

export function showList({ models, found, troubled, total }, selected) {
  const focused = byId("models").querySelector("a:focus")?.hash;
  show("troubled", troubled > 0 && `${count(troubled)} of ${count(total)} in trouble`);
  show("models",
    models.map((model) => card(model, model.name === selected)),
    found === 0 && hint("No name matches."),
    found > models.length && hint(`${count(found - models.length)} more: search to find them.`));
  // The focus follows its model when the order changes.
  [...byId("models").children].find((link) => focused && link.hash === focused)
    ?.focus({ preventScroll: true });
}

function card(model, selected) {
  const figure = (field, format, suffix = "") => html("span", {},
    html("b", { class: field }, format(model[field])), ` ${field}${suffix}`);
  const figures = model.has_alarms ? figure("anomaly", amount)
    : isForecaster(model) ? figure("recent", amount, " error over naive") : [
    figure("recent", scoreFormat(model), isRegressor(model) ? " error" : ""),
    figure("retained", scoreFormat(model)),
  ];
  return html("a", { class: "card", href: linkTo(model.name), "aria-current": selected },
    html("div", { class: "heading" }, html("strong", {}, model.name), badges(model)),
    sparkline(model),
    html("div", { class: "row hint" }, figures));
}
