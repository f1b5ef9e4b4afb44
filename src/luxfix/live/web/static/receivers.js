// The list of receivers, and the chosen one's signals.

import { byId, distance, duration, engineering, fillRows, receiverName, say, setText } from "./dom.js";

const STATUS_TONES = { ok: "good", degraded: "warn", no_fix: "bad" };
const HEALTH_TONES = { ok: "good", unseen: "", dead: "bad" }; // any other state is a warning
const MOST_ROWS = 12; // of signals, unless all are asked for
const FAINT = 0.02; // of the strongest signal: below it, a ratio to the model is mostly noise

function statusOf({ stale, status, clipped }) {
  if (stale) return ["stale", ""];
  if (status) return [status.replace("_", " "), STATUS_TONES[status]];
  return clipped ? ["clipping", "bad"] : ["sending", "good"];
}

function poseOf({ position, radius, heading, speed, stale, status, fixAge }) {
  if (!position) return "";
  const place = position.map((value, axis) => `${"xyz"[axis]} ${value.toFixed(2)}`).join(", ");
  if (stale || status === "no_fix") return `Last seen ${duration(fixAge)} ago at ${place} m`;
  const parts = [
    `${place} m`,
    radius != null && `± ${distance(radius)}`,
    heading != null && `heading ${Math.round(heading)}°`,
    speed != null && `${speed.toFixed(1)} m/s`,
  ];
  return parts.filter(Boolean).join(" · ");
}

export function showReceivers(receivers, chosen, choose) {
  byId("no-receivers").hidden = receivers.length > 0;
  const counts = new Map();
  fillRows(byId("receivers"), "receiver-row", receivers, (row, receiver) => {
    const [name, badge, rate, pose, reason] = row.children;
    const [status, tone] = statusOf(receiver);
    counts.set(status, (counts.get(status) ?? 0) + 1);
    row.onclick = () => choose(receiver.name);
    row.dataset.tone = tone;
    row.classList.toggle("stale", receiver.stale);
    row.setAttribute("aria-pressed", receiver === chosen);
    setText(name, receiverName(receiver.name));
    setText(badge, status);
    setText(rate, receiver.stale ? `silent for ${duration(receiver.age)}` : receiver.rate ? `${Number(receiver.rate.toPrecision(2))} Hz` : "");
    setText(pose, poseOf(receiver));
    setText(reason, receiver.stale ? "" : receiver.reason);
  });
  setText(byId("fleet-summary"), receivers.length > 1 ? [...counts].sort().map(([status, count]) => `${count} ${status}`).join(", ") : "");
}

function healthOf(lamp) {
  if (!lamp) return ["", ""];
  const share = ["dim", "bright"].includes(lamp.state) ? ` ${Math.round(100 * lamp.gain)}%` : "";
  return [lamp.state + share, HEALTH_TONES[lamp.state] ?? "warn"];
}

let fullScale = 0;

export function showSignals(site, chosen, signals, health, ranked, several) {
  const list = byId("signals");
  const [measured, expected] = [signals?.measured ?? [], signals?.expected ?? []];
  const strongest = Math.max(0, ...measured, ...expected);
  // The scale sinks slowly, so that the bars are seen to fall when the light does.
  fullScale = Math.max(strongest, Math.min(0.998 * fullScale, 10 * strongest));
  const share = (value) => `${(100 * Math.max(0, value ?? 0)) / (1.03 * fullScale || 1)}%`;
  list.classList.toggle("stale", Boolean(chosen?.stale));
  list.classList.toggle("compared", site.predicts);
  byId("expected-key").hidden = !site.predicts;
  setText(byId("signals-of"), several && chosen ? receiverName(chosen.name) : "");
  say(byId("signals-note"), site.model && !site.predicts ? `A ${site.model.method} model does not predict signals. A twin does.` : "");
  // Of many columns, those with a fault are listed, and then the strongest.
  const brief = site.columns.length > MOST_ROWS && !byId("all-signals").checked;
  const faulty = (index) => !["good", ""].includes(healthOf(health.get(site.columns[index].channel))[1]);
  const first = ranked.map(({ column }) => column).sort((a, b) => faulty(b) - faulty(a));
  const shown = brief ? first.slice(0, MOST_ROWS).sort((a, b) => a - b) : [...site.columns.keys()];
  byId("more-signals").hidden = site.columns.length <= MOST_ROWS;
  setText(byId("signal-count"), `Show all ${site.columns.length}`);
  fillRows(list, "signal-row", shown, (row, index) => {
    const column = site.columns[index];
    const [name, bar, value, ratio, badge] = row.children;
    const [reading, model] = [measured[index], expected[index]];
    setText(name, column.name);
    name.title = column.name;
    bar.firstElementChild.style.width = share(reading);
    bar.lastElementChild.style.left = share(model);
    bar.lastElementChild.hidden = model == null;
    setText(value, engineering(reading));
    const excess = reading != null && model > FAINT * strongest ? Math.round(100 * (reading / model - 1)) : null;
    setText(ratio, excess === null ? "" : `${excess > 0 ? "+" : excess < 0 ? "−" : ""}${Math.abs(excess)}%`);
    const [state, tone] = healthOf(health.get(column.channel));
    setText(badge, state);
    badge.dataset.tone = tone;
  });
}
