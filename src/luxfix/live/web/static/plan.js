// The floor from above: lamps, racks, what has been driven, and each receiver.

import { labeller, prepare, shortened, stroke, ticks, write } from "./canvas.js";
import { byId, duration, receiverName, setText } from "./dom.js";

const MARGIN = { left: 30, right: 8, top: 8, bottom: 22 }; // pixels, with room for the axes
const MOST_ZOOM = 200;
const TAP_PX = 24;
const ROOM_FOR_NAME_PX = 140; // with less than this square of floor for each receiver, only the chosen one is named

export class Plan {
  #canvas = byId("plan");
  #zoom = 1;
  #centre = null; // in metres; null is the middle of the floor
  #following = false;
  #scene = null;

  /** `choose` is called with the name of a receiver that is tapped. */
  constructor(choose) {
    byId("zoom-in").onclick = () => this.#zoomBy(1.5);
    byId("zoom-out").onclick = () => this.#zoomBy(1 / 1.5);
    byId("zoom-all").onclick = () => {
      this.#follow(false);
      this.#zoomBy(0);
    };
    byId("follow").onclick = () => {
      this.#follow(!this.#following);
      this.#zoomBy(this.#following && this.#zoom === 1 ? 2 : 1);
    };
    this.#canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoomBy(Math.exp(-Math.sign(event.deltaY) * Math.min(0.3, Math.abs(event.deltaY) / 100)), [event.offsetX, event.offsetY]);
    }, { passive: false });
    this.#listenToPointers(choose);
  }

  /** `scene` has the floor, the receivers with their trails, the chosen one, the lamps' health and the cells driven. */
  show(scene) {
    this.#scene = scene;
    const [[x0, y0], [x1, y1]] = scene.floor.bounds;
    byId("plan-box").style.setProperty("--floor-shape", (x1 - x0) / (y1 - y0));
    if (this.#following && scene.chosen?.position) this.#centre = scene.chosen.position.slice(0, 2);
    this.#draw();
  }

  #follow(following) {
    this.#following = following;
    byId("follow").setAttribute("aria-pressed", following);
  }

  /** Pixels per metre, and the conversions both ways. */
  #view() {
    const [[x0, y0], [x1, y1]] = this.#scene.floor.bounds;
    const across = this.#canvas.clientWidth - MARGIN.left - MARGIN.right;
    const down = this.#canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    const scale = this.#zoom * 0.97 * Math.min(across / (x1 - x0), down / (y1 - y0));
    const centre = this.#centre ?? [(x0 + x1) / 2, (y0 + y1) / 2];
    const middle = [MARGIN.left + across / 2, MARGIN.top + down / 2];
    return {
      scale, centre, across, down,
      toPixels: ([x, y]) => [middle[0] + (x - centre[0]) * scale, middle[1] - (y - centre[1]) * scale],
      toMetres: ([x, y]) => [centre[0] + (x - middle[0]) / scale, centre[1] - (y - middle[1]) / scale],
    };
  }

  #zoomBy(factor, about = null) {
    const held = about && this.#view().toMetres(about);
    this.#zoom = Math.min(MOST_ZOOM, Math.max(0.5, this.#zoom * factor));
    if (factor === 0) [this.#zoom, this.#centre] = [1, null];
    if (held && !this.#following) this.#moveTo(held, about);
    this.#canvas.classList.toggle("zoomed", this.#zoom > 1); // until then, a swipe scrolls the page
    this.#draw();
  }

  /** Bring a place on the floor under a pixel. */
  #moveTo(place, pixel) {
    const { centre, toMetres } = this.#view();
    this.#centre = toMetres(pixel).map((now, axis) => centre[axis] + place[axis] - now);
  }

  #listenToPointers(choose) {
    const canvas = this.#canvas;
    const down = new Map();
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    let travelled = 0;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      down.set(event.pointerId, [event.offsetX, event.offsetY]);
      travelled = 0;
    };
    canvas.onpointermove = (event) => {
      const [before, now] = [down.get(event.pointerId), [event.offsetX, event.offsetY]];
      const [x, y] = this.#view().toMetres(now);
      setText(byId("pointer"), `x ${x.toFixed(2)}, y ${y.toFixed(2)} m`);
      if (!before) return;
      down.set(event.pointerId, now);
      travelled += apart(before, now);
      const other = [...down.values()].find((pixel) => pixel !== now);
      if (other) {
        this.#zoomBy(apart(now, other) / apart(before, other) || 1, other);
      } else if (travelled > TAP_PX / 4 && (event.pointerType === "mouse" || this.#zoom > 1)) {
        this.#follow(false);
        this.#moveTo(this.#view().toMetres(before), now);
        this.#draw();
      }
    };
    canvas.onpointerup = (event) => {
      down.delete(event.pointerId);
      const { toPixels } = this.#view();
      const gap = ({ position }) => (position ? apart(toPixels(position), [event.offsetX, event.offsetY]) : Infinity);
      const [nearest] = [...this.#scene.receivers].sort((a, b) => gap(a) - gap(b));
      if (travelled < TAP_PX && nearest && gap(nearest) < TAP_PX) choose(nearest.name);
    };
    canvas.onpointercancel = (event) => down.delete(event.pointerId);
    canvas.onpointerleave = () => setText(byId("pointer"), "");
  }

  #draw() {
    const { floor, receivers, trails, chosen, health, coverage } = this.#scene;
    const sheet = { ...prepare(this.#canvas), ...this.#view() };
    const { pen, colours } = sheet;
    if (!(sheet.scale > 0)) return;
    const label = labeller(pen, colours.floor);
    drawFloor(sheet, floor);
    pen.save();
    pen.beginPath();
    pen.rect(MARGIN.left, 0, sheet.width, MARGIN.top + sheet.down);
    pen.clip();
    if (coverage) drawCoverage(sheet, floor, coverage);
    pen.fillStyle = colours.rack;
    for (const box of floor.racks) pen.fillRect(...rectangle(sheet, box));
    for (const receiver of receivers) drawTrail(sheet, trails.get(receiver.name) ?? [], receiver, receiver === chosen);
    const lampLabels = floor.lamps.map((lamp) => drawLamp(sheet, lamp, health.get(lamp.channel)));
    const placed = receivers.filter((receiver) => receiver.position).sort((a, b) => (a === chosen) - (b === chosen));
    const [, , across, down] = rectangle(sheet, floor.bounds);
    const roomForEach = (count) => Math.sqrt((across * down) / count);
    const crowded = roomForEach(placed.length) < ROOM_FOR_NAME_PX;
    const named = (receiver) => receiver === chosen || !crowded;
    const names = placed.map((receiver) => drawReceiver(sheet, receiver, named(receiver) ? 1 : 0.6)).filter((_, index) => named(placed[index]));
    // Where labels would overlap, lamps that have something wrong come first, and then the chosen receiver.
    const healthy = roomForEach(floor.lamps.length) < ROOM_FOR_NAME_PX / 4 ? [] : lampLabels.filter((lamp) => !lamp.urgent);
    for (const { text, x, y, colour } of [...lampLabels.filter((lamp) => lamp.urgent), ...names.reverse(), ...healthy]) {
      const half = pen.measureText(text).width / 2;
      const inView = x > MARGIN.left && x < sheet.width && y > -26 && y < MARGIN.top + sheet.down + 26;
      const within = (value, low, high) => Math.min(Math.max(value, low), high);
      if (text && inView) label(text, within(x, MARGIN.left + half, sheet.width - half), within(y, 7, MARGIN.top + sheet.down - 7), colour);
    }
    pen.restore();
  }
}

function rectangle({ toPixels, scale }, [[x0, y0], [x1, y1]]) {
  return [...toPixels([x0, y1]), (x1 - x0) * scale, (y1 - y0) * scale];
}

function disc(pen, [x, y], radius, fill, outline = null, width = 2) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: fill, strokeStyle: outline, lineWidth: width });
  if (fill) pen.fill();
  if (outline) pen.stroke();
}

/** The part of the floor that is in view, with a grid and its axes in metres. */
function drawFloor(sheet, floor) {
  const { pen, colours, toPixels, toMetres, scale } = sheet;
  const low = toMetres([MARGIN.left, MARGIN.top + sheet.down]).map((edge, axis) => Math.max(edge, floor.bounds[0][axis]));
  const high = toMetres([MARGIN.left + sheet.across, MARGIN.top]).map((edge, axis) => Math.min(edge, floor.bounds[1][axis]));
  if (low[0] >= high[0] || low[1] >= high[1]) return;
  const [left, top, width, height] = rectangle(sheet, [low, high]);
  pen.fillStyle = colours.floor;
  pen.fillRect(left, top, width, height);
  ticks(low[0], high[0], 56 / scale).forEach((metres, index) => {
    const [x] = toPixels([metres, 0]);
    stroke(pen, [[x, top], [x, top + height]], colours.line);
    write(pen, index ? `${metres}` : `${metres} m`, x, top + height + 12, colours.soft);
  });
  for (const metres of ticks(low[1], high[1], 56 / scale)) {
    const [, y] = toPixels([0, metres]);
    stroke(pen, [[left, y], [left + width, y]], colours.line);
    write(pen, `${metres}`, left - 7, y, colours.soft, "right");
  }
  if (!floor.walls) return;
  const corners = [[low[0], low[1]], [high[0], low[1]], [high[0], high[1]], [low[0], high[1]]];
  [[0, 1], [1, 0], [1, 1], [0, 0]].forEach(([end, axis], side) => {
    const inView = corners[side][axis] === floor.bounds[end][axis];
    if (inView) stroke(pen, [corners[side], corners[(side + 1) % 4]].map(toPixels), colours.soft, 2);
  });
}

function drawCoverage(sheet, { cells, cellSize: [across, down] }, { driven, here }) {
  const { pen, colours } = sheet;
  Object.assign(pen, { fillStyle: colours.good, strokeStyle: colours.warn, lineWidth: 1 });
  pen.setLineDash([3, 4]);
  cells.forEach(([x, y], cell) => {
    const [left, top, width, height] = rectangle(sheet, [[x - across / 2, y - down / 2], [x + across / 2, y + down / 2]]);
    const gap = Math.min(3, width / 8);
    pen.globalAlpha = cell === here ? 0.7 : driven[cell] ? 0.22 : 0.6;
    pen[driven[cell] ? "fillRect" : "strokeRect"](left + gap, top + gap, width - 2 * gap, height - 2 * gap);
  });
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}

function drawLamp({ pen, colours, toPixels, scale }, lamp, health) {
  const [x, y] = toPixels(lamp.position);
  const size = Math.min(8, Math.max(3, scale / 8));
  const urgent = Boolean(health) && !["ok", "unseen"].includes(health.state);
  pen.globalAlpha = 0.22;
  if (health?.state !== "dead") disc(pen, [x, y], 1.9 * size, colours.lamp);
  pen.globalAlpha = 1;
  disc(pen, [x, y], size, health?.state === "dead" ? colours.floor : colours.lamp, urgent ? colours.bad : null);
  const text = shortened(lamp.name) + (urgent ? `: ${health.state}` : "");
  return { text, x, y: y + 1.9 * size + 8, colour: urgent ? colours.bad : colours.soft, urgent };
}

/** A trail fades with age, and is broken where there was no fix. */
function drawTrail({ pen, colours, toPixels }, trail, receiver, chosen) {
  const STRETCH = 20; // points drawn at one opacity
  for (let start = 0; start < trail.length - 1; ) {
    const sure = trail[start + 1]?.[2];
    let end = start + 1;
    while (end + 1 < trail.length && end - start < STRETCH && trail[end + 1]?.[2] === sure) end++;
    pen.globalAlpha = (chosen ? 0.9 : 0.45) * (0.12 + (0.88 * end) / trail.length);
    pen.lineCap = "butt";
    const colour = receiver.stale ? colours.soft : sure ? colours.ok : colours.warn;
    stroke(pen, trail.slice(start, end + 1).map((point) => point && toPixels(point)), colour, chosen ? 2.5 : 1.5);
    start = end;
  }
  pen.globalAlpha = 1;
}

/** A receiver that is silent or has no fix is only an empty ring where it was last seen. */
function drawReceiver({ pen, colours, toPixels, scale }, receiver, size) {
  const [x, y] = toPixels(receiver.position);
  const name = shortened(receiver.name);
  if (receiver.stale || receiver.status === "no_fix") {
    disc(pen, [x, y], 6 * size, colours.floor, colours.soft);
    const text = `${receiverName(name)}: ${receiver.stale ? "silent" : "no fix"} for ${duration(receiver.stale ? receiver.age : receiver.fixAge)}`;
    return { text, x, y: y - 17, colour: colours.soft };
  }
  const colour = receiver.status === "ok" ? colours.ok : colours.warn;
  const radius = (receiver.radius ?? 0) * scale;
  pen.globalAlpha = 0.14;
  disc(pen, [x, y], radius, colour);
  pen.globalAlpha = 0.6;
  disc(pen, [x, y], radius, null, colour, 1);
  pen.globalAlpha = 1;
  // A solid arrow is the way that it faces. Where that is unknown, an open one is the way that it moves.
  const bearing = receiver.heading ?? receiver.course;
  if (bearing != null) {
    const at = (turn, reach) => {
      const angle = ((bearing + turn) * Math.PI) / 180;
      return [x + size * reach * Math.cos(angle), y - size * reach * Math.sin(angle)];
    };
    stroke(pen, [at(-34, 12), at(0, 19), at(34, 12)], colour, 2.5 * size);
    pen.fillStyle = colour;
    if (receiver.heading != null) pen.fill();
  }
  disc(pen, [x, y], 7 * size, colour, colours.card, 2 * size);
  return { text: name, x, y: y - 26, colour: colours.ink };
}
