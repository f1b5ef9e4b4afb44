// Recording drives, and calibrating from them.

import { byId, counted, distance, duration, fillRows, listed, receiverName, say, setText } from "./dom.js";
import { isChanged } from "./health.js";
import { command, fileLink, Refusal } from "./server.js";

const PURPOSES = ["calibrate", "update"];

export class Drives {
  #state = null;
  #chosen = null;
  #models = "";
  #commands = Promise.resolve(); // each waits for the one before
  #unconfirmed = new Map(); // ticks that luxfix has yet to report back
  #inspecting = false; // whether the user has changed a tick, and so wants to see what the drives cover

  constructor() {
    // The second click of a double click would land on whatever the first has put there.
    for (const card of ["drive-card", "review-card"]) {
      byId(card).addEventListener("click", (event) => {
        if (event.detail < 2 || !event.target.closest("button")) return;
        event.preventDefault();
        event.stopPropagation();
      }, true);
    }
    byId("record").onclick = () => this.#send("record", { receiver: this.#chosen.name });
    byId("stop").onclick = () => this.#send("stop");
    byId("cancel").onclick = () => this.#send("cancel");
    byId("fit").onclick = () => this.#calibrate("calibrate");
    byId("update").onclick = () => this.#calibrate("update");
    byId("take").onclick = () => this.#send("decide", { take: true });
    byId("leave").onclick = () => this.#send("decide", { take: false });
    byId("height").oninput = ({ target }) => target.validity.valid && this.#send("set_height", { height: numberIn(target) });
    byId("models").onchange = async ({ target }) => {
      await this.#send("use", { model: target.value });
      this.#models = ""; // if it was refused, the menu goes back to the model in use
    };
    byId("mark").onsubmit = async (event) => {
      event.preventDefault();
      const { x, y } = event.target.elements;
      if (await this.#send("mark", { x: numberIn(x), y: numberIn(y) })) event.target.reset();
    };
  }

  /** Resolves to whether luxfix did as asked. */
  #send(name, details) {
    this.#commands = this.#commands.then(() => command(name, details)).then(
      () => "",
      (error) => (error instanceof Refusal ? error.message : "luxfix did not answer. Try again."),
    ).then((refusal) => {
      say(byId("refusal"), refusal);
      if (refusal) byId("refusal").scrollIntoView({ block: "nearest" });
      return !refusal;
    });
    return this.#commands;
  }

  #calibrate(purpose) {
    if (!byId("height").reportValidity()) return;
    const drives = this.#ticked(purpose).map((drive) => drive.name);
    this.#send("calibrate", { drives, height: numberIn(byId("height")), update: purpose === "update" });
  }

  #isTicked(drive, purpose) {
    const key = `${purpose} ${drive.name}`;
    if (this.#unconfirmed.get(key) === drive.ticks[purpose]) this.#unconfirmed.delete(key);
    return this.#unconfirmed.get(key) ?? drive.ticks[purpose];
  }

  #ticked(purpose) {
    return this.#state.drives.filter((drive) => this.#isTicked(drive, purpose));
  }

  async #tick(drive, purpose, ticked) {
    this.#inspecting = true;
    this.#unconfirmed.set(`${purpose} ${drive.name}`, ticked);
    if (!(await this.#send("tick", { drive: drive.name, purpose, ticked }))) this.#unconfirmed.clear();
  }

  /** Returns what the plan should show: the measured points, and which cells the drives cover, or null. */
  show(site, state, chosen, short) {
    [this.#state, this.#chosen] = [state, chosen];
    this.#showRecording(site, state);
    this.#showCalibration(site, state);
    this.#showModels(site, state.models);
    setText(byId("folder"), `Drives and models are saved in ${state.folder}`);

    // Once lamps have changed, what the old drives covered no longer counts.
    const changed = state.health.some(isChanged);
    const selected = this.#ticked(changed ? "update" : "calibrate");
    const wanted = selected.length > 0 && !site.review && (state.recording || !site.model || this.#inspecting);
    const bits = selected.reduce((union, drive) => union | BigInt(drive.cells), 0n);
    const driven = wanted && site.floor?.cells.length ? site.floor.cells.map((_, cell) => Boolean((bits >> BigInt(cell)) & 1n)) : null;
    byId("coverage").hidden = !driven;
    if (driven) {
      const share = driven.filter(Boolean).length / driven.length;
      byId("covered").value = share;
      setText(byId("covered-share"), `${site.model ? "" : "roughly "}${Math.round(100 * share)}% of the floor`);
    }
    setText(byId("advice"), advice(site, wanted ? selected : [], short));
    const mixes = changed && this.#ticked("calibrate").some((drive) => !this.#isTicked(drive, "update"));
    say(byId("changed"), mixes ? "Lamps have changed. Record a new drive and press Update, or untick the older drives before you calibrate." : "");
    const here = state.recording && !site.model ? state.drives[0]?.lastCell : null;
    return { points: this.#showPoints(state), coverage: driven && { driven, here } };
  }

  #showRecording(site, { recording, recordingError, drives, receivers }) {
    const button = byId("record");
    setText(button, drives.length > Boolean(recording) ? "Record another" : "Record a drive");
    button.className = site.model || recording || this.#ticked("calibrate").length ? "" : "next";
    button.disabled = Boolean(recording) || !this.#chosen || this.#chosen.stale;
    byId("stop").hidden = byId("marking").hidden = !recording;
    const silent = recording && receivers.find(({ name }) => name === recording.receiver)?.stale;
    const who = recording && receivers.length > 1 && receiverName(recording.receiver);
    const parts = recording ? [who, duration(recording.seconds), recording.marks && counted(recording.marks, "point")] : [];
    setText(byId("recording"), parts.filter(Boolean).join(" · "));
    say(byId("recording-error"), recordingError || (silent && "The receiver is silent, so nothing is being recorded. Stop the cart until it is back.") || "");
    byId("drives-box").hidden = !drives.length;
    byId("drives-box").classList.toggle("updates", site.predicts);
    fillRows(byId("drives"), "drive-row", drives, (row, drive) => {
      row.querySelectorAll("input").forEach((box, index) => {
        box.checked = this.#isTicked(drive, PURPOSES[index]);
        box.ariaLabel = `${PURPOSES[index]} from ${drive.name}`;
        box.onchange = () => this.#tick(drive, PURPOSES[index], box.checked);
      });
      setText(row.querySelector(".rows"), drive.rows.toLocaleString("en"));
      setText(row.querySelector("a"), drive.name);
      row.querySelector("a").href = fileLink(drive.name);
    });
  }

  /** Lists the measured points of the drives that are ticked, and returns them. */
  #showPoints({ drives }) {
    const used = drives.filter((drive) => PURPOSES.some((purpose) => this.#isTicked(drive, purpose))).reverse();
    const points = used.flatMap((drive) => drive.points.map((point) => ({ ...point, drive: drive.name })));
    points.forEach((point, index) => (point.name = `P${index + 1}`));
    byId("points-box").hidden = !points.length;
    fillRows(byId("points"), "point-row", points, (row, point) => {
      const fields = [...row.querySelectorAll("input")];
      const correct = (place) => this.#send("correct", { drive: point.drive, row: point.row, ...place });
      fields.forEach((field, axis) => {
        showNumber(field, point.place[axis], `${point.drive} ${point.row}`);
        field.onchange = () => fields.every((each) => each.reportValidity()) && correct({ x: numberIn(fields[0]), y: numberIn(fields[1]) });
      });
      row.querySelector("button").onclick = () => correct({});
      row.classList.toggle("flagged", point.wild);
      row.title = `In ${point.drive}`;
      setText(row.firstElementChild, point.name);
      setText(row.querySelector(".miss"), point.miss == null ? "–" : `${point.wild ? "⚠ " : ""}${distance(point.miss)}`);
    });
    const wild = points.filter((point) => point.wild).map(({ name, place }) => `${name} (${place.join(", ")})`);
    say(byId("wild"), wild.length ? `The light puts the receiver far from ${listed(wild)}. Check the numbers, or remove the point.` : "");
    return points;
  }

  #showCalibration(site, { calibration, recording, height }) {
    const running = calibration?.state === "running";
    const busy = running || Boolean(site.review && !site.review.savedAs);
    byId("update").hidden = !site.predicts;
    byId("working").hidden = !running;
    byId("fit").disabled = busy || !this.#ticked("calibrate").length;
    byId("update").disabled = busy || !this.#ticked("update").length;
    byId("models").disabled = busy;
    byId("fit").className = !site.model && !byId("fit").disabled && !recording ? "next" : "";
    byId("height").placeholder = site.sceneHeight ?? "";
    showNumber(byId("height"), height, "");
    if (running) {
      if (calibration.share == null) byId("progress").removeAttribute("value");
      else byId("progress").value = calibration.share;
      setText(byId("stage"), `${calibration.stage} · ${duration(calibration.seconds)}`);
    }
    say(byId("outcome"), running ? "" : calibration?.message, calibration?.state === "failed" ? "bad" : "");
  }

  #showModels({ model, given }, names) {
    const key = JSON.stringify([model, given, names]);
    if (key === this.#models) return;
    this.#models = key;
    const first = given === null ? (model ? [] : [Object.assign(new Option("none", ""), { disabled: true })]) : [new Option(`${given} (at the start)`, "")];
    byId("models").replaceChildren(...first, ...names.map((name) => new Option(name)));
    byId("models").value = model?.file ?? "";
    byId("choice").hidden = !names.length;
    Object.assign(byId("model-link"), { hidden: !model?.file, href: fileLink(model?.file ?? "") });
  }
}

const numberIn = (field) => (field.value === "" ? null : field.valueAsNumber);

/** Put luxfix's value in a field when it is news, and never under the user's hands. `of` says whose it is. */
function showNumber(field, value, of) {
  const shown = `${of} ${value}`;
  if (field.dataset.shown === shown || field === document.activeElement) return;
  field.dataset.shown = shown;
  field.value = value ?? "";
}

function advice(site, drives, short) {
  if (new Set(site.columns.map(({ channel }) => channel)).size === 1) {
    return "To map ordinary lamps, drive all over the floor. Send x and y with each reading, or use a lamp table and the wheels, and mark the start.";
  }
  const unplaced = site.floor?.lamps.length ? "" : " With no lamp table, log the wheels or mark four points near the corners.";
  if (!drives.length) return site.model ? "" : `Keep the receiver level, and pass under every lamp and along the walls.${unplaced}`;
  const columns = new Set(drives.flatMap((drive) => drive.passed));
  const passed = new Set(site.columns.filter(({ name }) => columns.has(name)).map(({ channel }) => channel));
  const missed = [...new Set(site.columns.map(({ channel }) => channel))].filter((channel) => !passed.has(channel));
  return missed.length ? `Still to pass under: ${listed(missed.map(short))}.${unplaced}` : unplaced.trim();
}
