// Polls the service, and keeps the page in step with it and with the reader's choices.

import { choose, chosen } from "./address.js";
import { command, copy } from "./commands.js";
import { banner, byId, hint, html, show, showCard } from "./dom.js";
import { counted } from "./format.js";
import { showList } from "./list.js";
import { showCharts, showModel } from "./model.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
const KEY_STEPS = {
  ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity,
};

const state = { model: null, timeline: null, cursorTime: null, round: 0 };
const spans = [...byId("spans").children];

async function ask(path, query) {
  const url = `${path}?${new URLSearchParams({ ...query, host: location.hostname })}`;
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return reply.json();
}

async function load() {
  const service = await ask("api/models", { find: chosen().find });
  // The first choice is made for the reader, and then stays, whatever models come.
  if (!chosen().name && service.models.length) choose({ name: service.models[0].name });
  const { name } = chosen();
  return { service, name, model: name ? await ask("api/model", { name }) : null };
}

async function refresh() {
  const round = ++state.round;
  const loaded = await load().catch(() => null);
  if (round !== state.round) return; // A later choice has overtaken this answer.
  const isLive = Boolean(loaded?.service.ready);
  document.body.classList.toggle("stale", !isLive);
  if (!isLive) {
    document.title = `${loaded ? "recovering" : "not answering"} · streamcl`;
    show("service", loaded ? "Recovering its state…" : "Not answering");
    show("alarms", !loaded &&
      banner("bad", "The service does not answer. What is shown is the last that it said."));
    return;
  }
  const { service, name, model } = loaded;
  state.model = model;
  showService(service, name);
  byId("model").hidden = !model;
  showCard("missing", Boolean(name) && !model && missing(name, service));
  if (model) showModel(model, service.access);
  redraw();
}

function showService(service, name) {
  const { total, rejected, storage_failing, failed_models } = service;
  show("service", `Live · ${counted(total, "model")}`,
    rejected > 0 && ` · ${counted(rejected, "request")} refused`);
  show("alarms",
    storage_failing && banner("bad", "The state folder cannot be written, so learning is refused."),
    failed_models.map(([model, cause]) => banner("bad", `The model ${model} was set aside: ${cause}`)));
  const isEmpty = total === 0;
  [byId("empty").hidden, byId("layout").hidden] = [!isEmpty, isEmpty];
  show("first-command", isEmpty && command(service.first_command, service.access));
  showList(service, name);
  const [worst] = service.models.filter(({ alerts }) => alerts.length);
  document.title = [
    storage_failing && "storage failing",
    failed_models.length > 0 && `${counted(failed_models.length, "model")} set aside`,
    worst && `${worst.alerts[0].name}: ${worst.name}`,
    "streamcl",
  ].filter(Boolean).join(" · ");
}

const missing = (name, { failed_models }) => [
  html("h2", {}, `There is no model named ${name}`),
  hint(failed_models.some(([model]) => model === name)
    ? "It was set aside, for the cause that is given above."
    : "It may have been dropped, or not yet made. In a fleet, another worker may have it."),
];

function redraw() {
  const span = spans.find((button) => button.dataset.span === chosen().span) ?? spans.at(-1);
  spans.forEach((button) => button.setAttribute("aria-pressed", button === span));
  state.timeline = state.model && showCharts(state.model, Number(span.dataset.seconds), state.cursorTime);
}

function point(cursorTime) {
  state.cursorTime = cursorTime ?? null;
  redraw();
}

async function showChosen() {
  state.cursorTime = null;
  await refresh();
  // On a phone the list is above the model, and elsewhere beside it.
  if (byId("models").getBoundingClientRect().right < innerWidth / 2) scrollTo(0, 0);
  else byId(state.model ? "model" : "missing").scrollIntoView();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

for (const chart of document.querySelectorAll(".timed")) {
  const follow = ({ clientX }) => point(state.timeline?.timeAt(clientX - chart.getBoundingClientRect().x));
  chart.addEventListener("pointerdown", follow);
  chart.addEventListener("pointermove", follow);
  // A finger's cursor stays until something else is touched.
  chart.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && point(null));
  chart.addEventListener("blur", ({ relatedTarget }) => relatedTarget?.matches(".timed") || point(null));
  chart.addEventListener("keydown", (event) => {
    if (event.key === "Escape") point(null);
    if (!(event.key in KEY_STEPS)) return;
    event.preventDefault();
    point(state.timeline?.timeAfter(KEY_STEPS[event.key]));
  });
}
for (const button of spans) {
  button.addEventListener("click", () => {
    choose({ span: button.dataset.span });
    redraw();
  });
}
// The address's fragment names the model, so the link must not change it.
byId("skip").addEventListener("click", (event) => {
  event.preventDefault();
  byId("model").focus();
});
byId("find").value = chosen().find;
byId("find").addEventListener("input", ({ target }) => {
  choose({ find: target.value });
  refresh();
});
addEventListener("popstate", () => { byId("find").value = chosen().find; });
addEventListener("hashchange", showChosen);
addEventListener("click", copy);
addEventListener("resize", redraw);
poll();
