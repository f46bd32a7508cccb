// Polls the service, and keeps the page in step with it and with the reader's choices.

import { byId, hint, html, show } from "./dom.js";
import { count } from "./format.js";
import { card, showCharts, showModel } from "./model.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;

const state = { model: null, spanS: Infinity, cursorX: null, round: 0 };

async function ask(path, query) {
  const url = `${path}?${new URLSearchParams(query)}`;
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return reply.json();
}

function chosenName() {
  return new URLSearchParams(`name=${location.hash.slice(1)}`).get("name");
}

async function load() {
  const service = await ask("api/models", { find: byId("find").value });
  for (const name of [chosenName(), service.models[0]?.name].filter(Boolean)) {
    const model = await ask("api/model", { name });
    if (model) return { service, model };
  }
  return { service, model: null };
}

async function refresh() {
  const round = ++state.round;
  const loaded = await load().catch(() => null);
  if (round !== state.round) return; // A later choice has overtaken this answer.
  document.body.classList.toggle("stale", !loaded);
  if (!loaded) {
    show("service", "Not answering");
    show("alarms", alarm("The service does not answer. What is shown is the last that it said."));
    return;
  }
  state.model = loaded.model;
  showService(loaded.service);
  byId("model").hidden = !state.model;
  if (state.model) showModel(state.model);
  redraw();
}

const alarm = (message) => html("p", { class: "banner bad" }, message);
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

function showService({ ready, total, found, models, rejected, storage_failing, failed_models }) {
  show("service", ready ? `Live · ${counted(total, "model")}` : "Recovering its state…",
    rejected > 0 && ` · ${counted(rejected, "request")} refused`);
  show("alarms",
    storage_failing && alarm("The state folder cannot be written, so learning is refused."),
    failed_models.map(([name, cause]) => alarm(`The model ${name} was set aside: ${cause}`)));
  byId("empty").hidden = !ready || total > 0;
  byId("layout").hidden = total === 0;
  show("models",
    models.map((model) => card(model, model.name === state.model?.name)),
    found === 0 && hint("No name matches."),
    found > models.length && hint(`${count(found - models.length)} more: search to find them.`));
}

function redraw() {
  if (state.model) showCharts(state.model, state.spanS, state.cursorX);
}

function point(cursorX) {
  state.cursorX = cursorX;
  redraw();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

for (const chart of ["scores", "heat", "throughput"].map(byId)) {
  chart.addEventListener("pointermove", (e) => point(e.clientX - chart.getBoundingClientRect().x));
  chart.addEventListener("pointerleave", () => point(null));
}
const buttons = [...byId("spans").children];
for (const button of buttons) {
  button.addEventListener("click", () => {
    buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
    state.spanS = Number(button.dataset.seconds);
    redraw();
  });
}
byId("find").addEventListener("input", refresh);
addEventListener("hashchange", refresh);
addEventListener("resize", redraw);
poll();
