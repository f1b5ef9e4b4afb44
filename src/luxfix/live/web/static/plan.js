// The floor from above: lamps, racks, walls, what has been driven, and each receiver.

import { labeller, prepare, within } from "./canvas.js";
import { byId, clock, say } from "./dom.js";
import * as marks from "./marks.js";
import { hasFault } from "./receivers.js";
import { readPicture } from "./server.js";

const { MARGIN } = marks;
const MOST_ZOOM = 200;
const TAP_PX = 24;
const ROOM_FOR_NAME_PX = 140; // with less than this square of floor for each receiver, only the chosen one and a few faults are named
const BEYOND_LAMPS_M = 0.75; // of floor outside the plan's bounds, where no walls are known
// These are always explained, since a key that came with the first fault would push the fleet's rows down.
const SERVICE_KEYS = ["faulty-lamp", "ok", "degraded", "stale", "beyond", "trail", "stretch"];

/** How far a receiver's fix is outside the floor, in metres, or 0 if that is too little to tell. */
export function offPlan(floor, { position, radius }) {
  if (!floor || !position) return 0;
  const [low, high] = floor.bounds;
  const beyond = Math.hypot(...low.map((_, axis) => position[axis] - within(position[axis], low[axis], high[axis])));
  return beyond > (floor.walls ? Math.min(radius, BEYOND_LAMPS_M) : BEYOND_LAMPS_M) ? beyond : 0;
}

export class Plan {
  #canvas = byId("plan");
  #zoom = 1;
  #centre = null; // in metres; null is the middle of the floor
  #following = false;
  #scene = null;
  #picture = null;
  #keys = new Set(); // of the marks drawn so far. None is taken away, or the plan would jump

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

  /** `scene` has the floor, the receivers with their trails, the chosen one, the lamps' health and what calibration adds. */
  show(scene) {
    this.#scene = scene;
    const [[x0, y0], [x1, y1]] = scene.floor.bounds;
    const across = this.#canvas.clientWidth - MARGIN.left - MARGIN.right - TAP_PX;
    const height = (across * (y1 - y0)) / (x1 - x0) + MARGIN.top + MARGIN.bottom + TAP_PX;
    byId("plan-box").style.setProperty("--floor-height", `${Math.round(height)}px`);
    if (this.#following && scene.chosen?.position) this.#centre = scene.chosen.position.slice(0, 2);
    this.#draw();
  }

  /** The site has changed, perhaps to that of another luxfix. */
  async reset({ floor, model }) {
    this.#keys = new Set(model ? SERVICE_KEYS : []);
    if (floor?.light) this.#keys.delete("faulty-lamp"); // summed light does not show which lamp has changed
    this.#picture = floor?.picture ? await readPicture().catch(() => null) : null;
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
    const scale = this.#zoom * Math.min((across - TAP_PX) / (x1 - x0), (down - TAP_PX) / (y1 - y0));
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
      this.#explain([event.offsetX, event.offsetY]);
    };
    canvas.onpointermove = (event) => {
      const [before, now] = [down.get(event.pointerId), [event.offsetX, event.offsetY]];
      this.#explain(now);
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
    canvas.onpointerleave = (event) => event.pointerType === "mouse" && say(byId("pointer"), "");
  }

  /** Say what is under the pointer: a place, or why the fixes there were not ok. */
  #explain(pixel) {
    const { toPixels, toMetres } = this.#view();
    const isNear = (place) => Math.hypot(...toPixels(place).map((value, axis) => value - pixel[axis])) < TAP_PX / 2;
    const stretch = this.#scene.stretches.find(({ places }) => places.some(isNear));
    const [x, y] = toMetres(pixel);
    say(byId("pointer"), stretch ? `${clock(stretch.start)}: ${stretch.reason}` : `x ${x.toFixed(2)}, y ${y.toFixed(2)} m`);
  }

  #draw() {
    const { floor, review, receivers, trails, chosen, stretches, health, coverage, points, short } = this.#scene;
    const sheet = { ...prepare(this.#canvas), ...this.#view(), keys: this.#keys };
    const { pen, colours } = sheet;
    if (!(sheet.scale > 0)) return;
    marks.drawFloor(sheet, floor, floor.picture && this.#picture);
    pen.save();
    pen.beginPath();
    pen.rect(MARGIN.left, 0, sheet.width, MARGIN.top + sheet.down);
    pen.clip();
    const kindOf = (cell) => (cell === coverage.here ? "here" : coverage.driven[cell] ? "covered" : "uncovered");
    if (coverage) marks.drawCells(sheet, floor.cells, floor.cellSize, kindOf);
    if (review) marks.drawCells(sheet, review.gaps, review.cellSize, () => "uncovered");
    marks.drawRacks(sheet, floor.racks);
    marks.drawFoundWalls(sheet, floor);
    for (const receiver of receivers) marks.drawTrail(sheet, trails.get(receiver.name) ?? [], receiver, receiver === chosen);
    // The latest has its reason beside it, and the others under the pointer.
    const [latest = {}] = stretches.map((stretch) => marks.drawStretch(sheet, stretch));
    const lamps = floor.lamps.map((lamp) => marks.drawLamp(sheet, lamp, short.lamp(lamp.name), health.get(lamp.name)));
    if (review) marks.drawNewMap(sheet, review);
    const isOutside = (place) => marks.atEdge(sheet, sheet.toPixels(place));
    const measured = points.filter((point) => point.wild || !isOutside(point.place)).map((point) => marks.drawPoint(sheet, point));

    // The chosen receiver is drawn last and named first, and then those that have a fault.
    const rank = (receiver) => (receiver === chosen ? 2 : Number(hasFault(receiver)));
    const placed = receivers.filter((receiver) => receiver.position).sort((a, b) => rank(a) - rank(b));
    const [, , across, down] = marks.rectangle(sheet, floor.bounds);
    const roomForEach = (count) => Math.sqrt((across * down) / count);
    const haveRoom = (least) => roomForEach(placed.filter((each) => rank(each) >= least).length) >= ROOM_FOR_NAME_PX;
    const leastNamed = [0, 1].find(haveRoom) ?? 2;
    const names = placed.map((receiver) => {
      const [name, named] = [short.receiver(receiver.name), rank(receiver) >= leastNamed];
      if (isOutside(receiver.position)) return receiver === chosen || receiver.offPlan ? marks.drawBeyond(sheet, receiver, name) : {};
      const label = marks.drawReceiver(sheet, receiver, name, named ? 1 : 0.6);
      return named ? label : {};
    });
    pen.restore();

    const label = labeller(pen, colours.floor, MARGIN.left, chosen?.position && !isOutside(chosen.position) ? [sheet.toPixels(chosen.position)] : []);
    const healthy = roomForEach(floor.lamps.length) < ROOM_FOR_NAME_PX / 4 ? [] : lamps.filter((lamp) => !lamp.urgent);
    const bottom = MARGIN.top + sheet.down;
    for (const { text, x, y, below, colour } of [...lamps.filter((lamp) => lamp.urgent), ...names.reverse(), ...measured, latest, ...healthy]) {
      const inView = x > MARGIN.left && x < sheet.width && y > 0 && y < bottom;
      const fits = y + below === within(y + below, 7, bottom - 7); // or else it goes to the mark's other side
      if (text && inView) label(text, x, fits ? y + below : y - below, colour);
    }
    for (const item of byId("plan-keys").children) item.hidden = !this.#keys.has(item.firstElementChild.classList[1]);
    if (this.#canvas.clientHeight !== sheet.height) this.#draw(); // the key has taken or freed a line
  }
}
