// Recording drives, and calibrating from them.

import { byId, counted, duration, fillRows, receiverName, say, setText } from "./dom.js";
import { command, fileLink, Refusal } from "./server.js";

const LAMPS_NAMED = 8;

export class Drives {
  #ticked = new Map(); // the user's own choices
  #state = null;
  #chosen = null;
  #findings = "";
  #models = "";

  constructor() {
    byId("record").onclick = () => (this.#state.recording ? this.#send("stop") : this.#send("record", { receiver: this.#chosen.name }));
    byId("cancel").onclick = () => this.#send("cancel");
    byId("models").onchange = ({ target }) => this.#send("use", { model: target.value });
    byId("mark").onsubmit = (event) => {
      event.preventDefault();
      const { x, y } = event.target.elements;
      this.#send("mark", { x: x.valueAsNumber, y: y.valueAsNumber });
    };
    byId("calibrate").onsubmit = (event) => {
      event.preventDefault();
      const height = byId("height").value === "" ? null : byId("height").valueAsNumber;
      const drives = this.#selected().map((drive) => drive.name);
      this.#send("calibrate", { drives, height, update: event.submitter?.value === "update" });
    };
  }

  async #send(name, details) {
    try {
      await command(name, details);
      say(byId("refusal"), "");
    } catch (error) {
      say(byId("refusal"), error instanceof Refusal ? error.message : "luxfix did not answer. Try again.");
    }
  }

  /** Drives recorded since luxfix started are used unless unticked. Of older ones alone, the last is. */
  #selected() {
    const { drives } = this.#state;
    const usual = (drive) => (drives.some((other) => other.fresh) ? drive.fresh : drive === drives[0]);
    return drives.filter((drive) => this.#ticked.get(drive.name) ?? usual(drive));
  }

  /** Returns which cells the ticked drives cover, and in which the cart roughly is; or null if the plan need not show that. */
  show(site, state, chosen) {
    [this.#state, this.#chosen] = [state, chosen];
    const selected = this.#selected();
    this.#showRecording(site, state, selected);
    this.#showCalibration(site, state, selected);
    this.#showModels(site, state.models);
    setText(byId("folder"), `Drives and models are saved in ${state.folder}`);

    const wanted = selected.length > 0 && (state.recording || !site.model || this.#ticked.size > 0);
    const bits = selected.reduce((union, drive) => union | BigInt(drive.cells), 0n);
    const driven = wanted && site.floor?.cells.length ? site.floor.cells.map((_, cell) => Boolean((bits >> BigInt(cell)) & 1n)) : null;
    byId("coverage").hidden = !driven;
    if (driven) {
      const share = driven.filter(Boolean).length / driven.length;
      byId("covered").value = share;
      setText(byId("covered-share"), `${site.model ? "" : "roughly "}${Math.round(100 * share)}% of the floor`);
    }
    setText(byId("advice"), advice(site, wanted ? selected : []));
    return driven && { driven, here: state.recording && !site.model ? state.drives[0].lastCell : null };
  }

  #showRecording(site, { recording, recordingError, drives, receivers }, selected) {
    const button = byId("record");
    setText(button, recording ? "Stop recording" : drives.length ? "Record another" : "Record a drive");
    button.className = recording ? "stop" : site.model || selected.length ? "" : "next";
    button.disabled = !recording && !this.#chosen;
    const who = recording && receivers.length > 1 && receiverName(recording.receiver);
    const parts = recording ? [who, duration(recording.seconds), recording.marks && counted(recording.marks, "point")] : [];
    setText(byId("recording"), parts.filter(Boolean).join(" · "));
    say(byId("recording-error"), recordingError);
    byId("marking").hidden = !recording;
    fillRows(byId("drives"), "drive-row", drives, (row, drive) => {
      const box = row.querySelector("input");
      box.checked = selected.includes(drive);
      box.onchange = () => this.#ticked.set(drive.name, box.checked);
      setText(row.querySelector(".name"), drive.name);
      setText(row.querySelector(".rows"), counted(drive.rows, "row"));
      row.querySelector("a").href = fileLink(drive.name);
    });
  }

  #showCalibration(site, { calibration, recording }, selected) {
    const running = calibration?.state === "running";
    byId("fit").hidden = running;
    byId("update").hidden = running || !site.predicts;
    byId("cancel").hidden = byId("working").hidden = !running;
    byId("fit").disabled = byId("update").disabled = !selected.length;
    byId("fit").className = !site.model && selected.length && !recording ? "next" : "";
    byId("height").placeholder = site.height ?? "";
    if (running) {
      if (calibration.share == null) byId("progress").removeAttribute("value");
      else byId("progress").value = calibration.share;
      setText(byId("stage"), `${calibration.stage} · ${duration(calibration.seconds)}`);
    }
    say(byId("outcome"), running ? "" : calibration?.message, { done: "good", failed: "bad" }[calibration?.state] ?? "");

    const findings = calibration?.findings ?? "";
    if (findings === this.#findings) return;
    this.#findings = findings;
    Object.assign(byId("findings-box"), { hidden: !findings, open: true });
    // Sentences wrap. The lines between them are a table, whose columns are aligned with spaces.
    const blocks = findings.match(/^.*(\.|: .*)$|(^(?!.*(\.|: .*)$).+\n?)+/gm) ?? [];
    const element = (text) => Object.assign(document.createElement(text.includes("\n") ? "pre" : "p"), { textContent: text });
    byId("findings").replaceChildren(...blocks.map(element));
  }

  #showModels({ model }, names) {
    const menu = byId("models");
    const key = JSON.stringify([model, names]);
    if (key === this.#models) return;
    this.#models = key;
    const given = model && !model.saved;
    const first = model?.saved ? [] : [Object.assign(new Option(given ? model.name : "none", "", true, true), { disabled: true })];
    menu.replaceChildren(...first, ...names.map((name) => new Option(name, name, false, model?.saved && name === model.name)));
    byId("choice").hidden = !names.length;
    Object.assign(byId("model-link"), { hidden: !model?.saved, href: fileLink(model?.name ?? "") });
  }
}

function advice(site, drives) {
  const unplaced = site.floor?.lamps.length ? "" : " With no lamp table, log the wheels or mark four points near the corners.";
  if (!drives.length) return site.model ? "" : `Keep the receiver level, and pass under every lamp and along the walls.${unplaced}`;
  const columns = new Set(drives.flatMap((drive) => drive.passed));
  const passed = new Set(site.columns.filter(({ name }) => columns.has(name)).map(({ channel }) => channel));
  const missed = [...new Set(site.columns.map(({ channel }) => channel))].filter((channel) => !passed.has(channel));
  if (!missed.length) return unplaced.trim();
  const more = missed.length > LAMPS_NAMED ? ` and ${missed.length - LAMPS_NAMED} more` : "";
  return `Still to pass under: ${missed.slice(0, LAMPS_NAMED).join(", ")}${more}.${unplaced}`;
}
