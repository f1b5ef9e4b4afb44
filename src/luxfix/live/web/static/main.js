// Asks luxfix for its state, shows it, and only then asks again. So nothing queues up for a slow browser.

import { History, showSpectrum } from "./charts.js";
import { byId, fillRows, say, setText } from "./dom.js";
import { Drives } from "./drive.js";
import { Plan } from "./plan.js";
import { showReceivers, showSignals } from "./receivers.js";
import { readState, Refusal } from "./server.js";

const FRAME_MS = 100;
const RETRY_MS = 1000;
const SOURCE_TONES = { live: "good", waiting: "", ended: "", failed: "bad" }; // any other state is a warning

let site = null; // what seldom changes: the floor, the columns and the model. It is sent only when it does
let state = null;
let heard = 0; // when the state came
let chosenName = sessionStorage.getItem("receiver");
const trails = new Map();
const plan = new Plan(choose);
const history = new History();
const drives = new Drives();

function choose(name) {
  chosenName = name;
  sessionStorage.setItem("receiver", name);
}

function take(fresh) {
  if (fresh.site) trails.clear();
  [site, state, heard] = [fresh.site ?? site, fresh, performance.now()];
  for (const { name, trail } of state.receivers) trails.set(name, [...(trails.get(name) ?? []), ...trail].slice(-site.trailLength));
  for (const name of trails.keys()) if (!state.receivers.some((receiver) => receiver.name === name)) trails.delete(name);
  chosenName ??= state.chosen; // the first choice is luxfix's, and then stays
  const chosen = state.receivers.find((receiver) => receiver.name === state.chosen);
  history.add(JSON.stringify([state.chosen, site.columns]), chosen?.stale ? null : state.signals?.measured);
}

/** While luxfix does not answer, every receiver is stale and grows older. */
function show(offline = false) {
  const silence = (performance.now() - heard) / 1000;
  const aged = (receiver) => ({ ...receiver, stale: true, age: receiver.age + silence, fixAge: receiver.fixAge + silence });
  const receivers = offline ? state.receivers.map(aged) : state.receivers;
  const chosen = receivers.find((receiver) => receiver.name === state.chosen);
  const health = new Map(state.health.map((lamp) => [lamp.channel, lamp]));
  setText(byId("source-name"), state.source.name);
  setText(byId("model-name"), site.model ? `${site.model.name} · ${site.model.method}, ${site.model.dims}D` : "no model yet");
  showReceivers(receivers, chosen, choose);
  const ranked = history.ranked(site.columns.length);
  showSignals(site, chosen, state.signals, health, ranked, receivers.length > 1);
  const coverage = drives.show(site, state, chosen);
  for (const [name, on] of Object.entries({ located: site.model, mapped: site.floor, covering: coverage })) {
    document.body.classList.toggle(name, Boolean(on));
  }
  byId("plan-card").hidden = !site.floor;
  byId("follow").hidden = !site.model;
  showSpectrum(state.spectrum);
  history.draw(site.columns.map((column) => column.name), ranked);
  if (site.floor) plan.show({ floor: site.floor, receivers, trails, chosen, health, coverage });
  byId("messages-card").hidden = !state.messages.length;
  fillRows(byId("messages"), "message-row", state.messages, (row, { time, text }) => {
    setText(row.firstElementChild, new Date(1000 * time).toLocaleTimeString());
    setText(row.lastElementChild, text);
  });
}

function announce(word, tone, message) {
  say(byId("source-state"), word, tone);
  say(byId("banner"), message, tone);
  document.body.classList.toggle("offline", word === "offline");
}

async function refresh() {
  try {
    const query = { site: site?.version ?? "", after: state?.cursor ?? 0, ...(chosenName !== null && { receiver: chosenName }) };
    take(await readState(query));
  } catch (error) {
    announce("offline", "bad", error instanceof Refusal ? error.message : "luxfix does not answer, so nothing here is current. Trying again…");
    if (state) show(true);
    return RETRY_MS;
  }
  announce(state.source.state, SOURCE_TONES[state.source.state] ?? "warn", state.source.message);
  show();
  return FRAME_MS;
}

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => document.documentElement.classList.toggle("dark", system.matches !== (localStorage.getItem("inverted") === "true"));
  byId("theme").onclick = () => {
    localStorage.setItem("inverted", localStorage.getItem("inverted") !== "true");
    apply();
  };
  system.onchange = apply;
  apply();
}

followTheme();
for (;;) {
  const started = performance.now();
  const pause = await refresh();
  await new Promise((resolve) => setTimeout(resolve, started + pause - performance.now()));
  await new Promise(requestAnimationFrame); // a hidden tab gets no frames, and so asks for nothing
}
