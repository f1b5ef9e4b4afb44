// The marks of the floor plan. Each draws on a sheet, adds its key to `sheet.keys`, and returns any label,
// which lies `below` pixels under the mark's `x` and `y`.

import { stroke, ticks, within, write } from "./canvas.js";
import { distance, duration, receiverName } from "./dom.js";
import { isChanged } from "./health.js";

export const MARGIN = { left: 30, right: 8, top: 8, bottom: 22 }; // pixels, with room for the axes

export function rectangle({ toPixels, scale }, [[x0, y0], [x1, y1]]) {
  return [...toPixels([x0, y1]), (x1 - x0) * scale, (y1 - y0) * scale];
}

function disc(pen, [x, y], radius, fill, outline = null, width = 2) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: fill, strokeStyle: outline, lineWidth: width });
  if (fill) pen.fill();
  if (outline) pen.stroke();
}

/** Faintly, so that every mark stands out from it. `corners` are its lower left, lower right and upper left. */
function drawPicture({ pen, colours, toPixels, keys }, picture, corners, visible) {
  const [origin, right, top] = corners.map(toPixels);
  pen.save();
  pen.beginPath();
  pen.rect(...visible);
  pen.clip();
  pen.transform(right[0] - origin[0], right[1] - origin[1], origin[0] - top[0], origin[1] - top[1], ...top);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, 1, 1);
  if (document.documentElement.classList.contains("dark")) {
    Object.assign(pen, { globalCompositeOperation: "difference", fillStyle: "white" }).fillRect(0, 0, 1, 1);
  }
  Object.assign(pen, { globalCompositeOperation: "source-over", globalAlpha: 0.55, fillStyle: colours.floor }).fillRect(0, 0, 1, 1);
  pen.restore();
  keys.add("picture");
}

const lightPictures = new WeakMap();

/** The summed light of ordinary lamps, as a glow in the lamps' colour. */
function drawLight(sheet, light, visible) {
  const { pen, colours, keys } = sheet;
  if (!lightPictures.has(light)) {
    const canvas = Object.assign(document.createElement("canvas"), { width: light.shades[0].length, height: light.shades.length });
    const brush = Object.assign(canvas.getContext("2d"), { fillStyle: colours.lamp });
    light.shades.forEach((row, y) => row.forEach((shade, x) => Object.assign(brush, { globalAlpha: shade / 255 }).fillRect(x, y, 1, 1)));
    lightPictures.set(light, canvas);
  }
  pen.save();
  pen.beginPath();
  pen.rect(...visible);
  pen.clip();
  pen.globalAlpha = 0.45;
  pen.drawImage(lightPictures.get(light), ...rectangle(sheet, light.bounds));
  pen.restore();
  keys.add("light");
}

/** The part of the floor that is in view, with a grid and its axes in metres. */
export function drawFloor(sheet, floor, picture) {
  const { pen, colours, toPixels, toMetres, scale } = sheet;
  const low = toMetres([MARGIN.left, MARGIN.top + sheet.down]).map((edge, axis) => Math.max(edge, floor.bounds[0][axis]));
  const high = toMetres([MARGIN.left + sheet.across, MARGIN.top]).map((edge, axis) => Math.min(edge, floor.bounds[1][axis]));
  if (low[0] >= high[0] || low[1] >= high[1]) return;
  const [left, top, width, height] = rectangle(sheet, [low, high]);
  pen.fillStyle = colours.floor;
  pen.fillRect(left, top, width, height);
  if (picture) drawPicture(sheet, picture, floor.picture, [left, top, width, height]);
  if (floor.light) drawLight(sheet, floor.light, [left, top, width, height]);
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
  sheet.keys.add("wall");
  const corners = [[low[0], low[1]], [high[0], low[1]], [high[0], high[1]], [low[0], high[1]]];
  [[0, 1], [1, 0], [1, 1], [0, 0]].forEach(([end, axis], side) => {
    const inView = corners[side][axis] === floor.bounds[end][axis];
    if (inView) stroke(pen, [corners[side], corners[(side + 1) % 4]].map(toPixels), colours.soft, 2);
  });
}

/** Each rack is a list of its corners, since it may be turned. */
export function drawRacks(sheet, racks) {
  const { pen, colours, toPixels } = sheet;
  pen.fillStyle = colours.rack;
  for (const corners of racks) {
    pen.beginPath();
    for (const corner of corners) pen.lineTo(...toPixels(corner));
    pen.fill();
  }
  if (racks.length) sheet.keys.add("rack");
}

/** The walls that a fit found in the light, each as its two ends. They may reach past the floor, as lamps do. */
export function drawFoundWalls(sheet, { foundWalls, bounds }) {
  const { pen, colours, toPixels, keys } = sheet;
  pen.save();
  pen.beginPath();
  pen.rect(...rectangle(sheet, bounds));
  pen.clip();
  pen.lineCap = "butt";
  for (const [kind, dashes] of [["solid", []], ["glass", [5, 3]]]) {
    for (const ends of foundWalls[kind]) stroke(pen, ends.map(toPixels), colours[kind], 2.5, dashes);
    if (foundWalls[kind].length) keys.add(kind);
  }
  pen.restore();
}

/** `kindOf` a cell's number is "here", "covered" or "uncovered". */
export function drawCells(sheet, cells, [across, down], kindOf) {
  const { pen, colours } = sheet;
  Object.assign(pen, { fillStyle: colours.good, strokeStyle: colours.warn, lineWidth: 1 });
  pen.setLineDash([3, 4]);
  cells.forEach(([x, y], cell) => {
    const [left, top, width, height] = rectangle(sheet, [[x - across / 2, y - down / 2], [x + across / 2, y + down / 2]]);
    const [gap, kind] = [Math.min(3, width / 8), kindOf(cell)];
    pen.globalAlpha = { here: 0.7, covered: 0.22, uncovered: Math.min(0.6, width / 60) }[kind];
    pen[kind === "uncovered" ? "strokeRect" : "fillRect"](left + gap, top + gap, width - 2 * gap, height - 2 * gap);
    sheet.keys.add(kind);
  });
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}

/** A new model's map: its lamps, and where it found its drives. */
export function drawNewMap({ pen, colours, toPixels, keys }, { lamps, path }) {
  for (const place of path) disc(pen, toPixels(place), 1.6, colours.fresh);
  for (const place of lamps) disc(pen, toPixels(place), 10, null, colours.fresh);
  if (lamps.length) keys.add("new-lamp");
  if (path.length) keys.add("new-path");
}

export function drawLamp({ pen, colours, toPixels, scale, keys }, lamp, name, health) {
  const [x, y] = toPixels(lamp.position);
  const size = Math.min(8, Math.max(3, scale / 8));
  const urgent = isChanged(health);
  pen.globalAlpha = 0.22;
  if (health?.state !== "dead") disc(pen, [x, y], 1.9 * size, colours.lamp);
  pen.globalAlpha = 1;
  disc(pen, [x, y], size, health?.state === "dead" ? colours.floor : colours.lamp, urgent ? colours.bad : null);
  keys.add(urgent ? "faulty-lamp" : "lamp");
  return { text: name + (urgent ? `: ${health.state}` : ""), x, y, below: 1.9 * size + 8, colour: urgent ? colours.bad : colours.soft, urgent };
}

export function drawPoint(sheet, { name, place, wild }) {
  const { pen, colours, toPixels, keys } = sheet;
  const [x, y] = atEdge(sheet, toPixels(place)) ?? toPixels(place);
  const colour = wild ? colours.bad : colours.ink;
  stroke(pen, [[x - 6, y], [x + 6, y], null, [x, y - 6], [x, y + 6]], colour, 2);
  keys.add(wild ? "wild-point" : "point");
  return { text: wild ? `${name}: check it` : name, x, y, below: -14, colour };
}

/** Fixes that were not ok, which stay when the trail has faded. */
export function drawStretch({ pen, colours, toPixels, keys }, { places, reason }) {
  const pixels = places.map(toPixels);
  pen.fillStyle = colours.warn;
  for (const [x, y] of pixels) pen.fillRect(x - 2.5, y - 2.5, 5, 5);
  if (!pixels.length) return {};
  keys.add("stretch");
  const [x, y] = pixels[Math.floor(pixels.length / 2)];
  return { text: reason.split(";")[0], x, y, below: 17, colour: colours.warn };
}

/** Where the edge of the view is nearest to a pixel outside it; null for one inside. */
export function atEdge({ across, down }, [x, y]) {
  const inside = (gap) => [within(x, MARGIN.left + gap, MARGIN.left + across - gap), within(y, MARGIN.top + gap, MARGIN.top + down - gap)];
  return inside(0).every((value, axis) => value === [x, y][axis]) ? null : inside(12);
}

/** A receiver outside the view is a triangle at the edge, which points to it. */
export function drawBeyond(sheet, receiver, name) {
  const { pen, colours, toPixels, keys } = sheet;
  const pixel = toPixels(receiver.position);
  const [x, y] = atEdge(sheet, pixel);
  const angle = Math.atan2(pixel[1] - y, pixel[0] - x);
  const colour = receiver.stale ? colours.soft : receiver.status === "ok" && !receiver.offPlan ? colours.ok : colours.warn;
  stroke(pen, [0, 2.4, -2.4, 0].map((turn) => [x + 9 * Math.cos(angle + turn), y + 9 * Math.sin(angle + turn)]), colour);
  pen.fillStyle = colour;
  pen.fill();
  keys.add("beyond");
  const text = receiverName(name) + (receiver.offPlan ? `: ${distance(receiver.offPlan)} off the plan` : "");
  return { text, x, y, below: -19, colour };
}

/** A trail fades with age, and is broken where there was no fix. */
export function drawTrail({ pen, colours, toPixels, keys }, trail, receiver, chosen) {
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
    keys.add("trail");
  }
  pen.globalAlpha = 1;
}

/** A receiver that is silent or has no fix is only an empty ring where it was last seen. */
export function drawReceiver({ pen, colours, toPixels, scale, keys }, receiver, name, size) {
  const [x, y] = toPixels(receiver.position);
  if (receiver.stale || receiver.status === "no_fix") {
    disc(pen, [x, y], 6 * size, colours.floor, colours.soft);
    keys.add("stale");
    const text = `${receiverName(name)}: last seen ${duration(receiver.fixAge)} ago`;
    return { text, x, y, below: -17, colour: colours.soft };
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
    keys.add(receiver.heading != null ? "faces" : "moves");
  }
  disc(pen, [x, y], 7 * size, colour, colours.card, 2 * size);
  keys.add(receiver.status);
  return { text: receiver.offPlan ? `${receiverName(name)}: off the plan` : name, x, y, below: -26, colour: colours.ink };
}
