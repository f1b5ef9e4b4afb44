// What the floor plan and the charts share.

const COLOURS = ["card", "floor", "line", "rack", "solid", "glass", "ink", "soft", "ok", "good", "warn", "bad", "lamp", "fresh", "series"];

/** Clear a canvas, and return a pen that draws in CSS pixels, with the size and the theme's colours. */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round", lineCap: "round" });
  const style = getComputedStyle(canvas);
  const colours = Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  return { pen, width, height, colours };
}

/** Round values from `low` to `high`, at least `gap` apart. */
export function ticks(low, high, gap) {
  const power = 10 ** Math.floor(Math.log10(gap));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= gap);
  const first = Math.ceil(low / step);
  const count = Math.max(0, Math.floor(high / step) - first + 1) || 0;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** A line through the points, which a null breaks. */
export function stroke(pen, points, colour, width = 1, dashes = []) {
  pen.beginPath();
  points.forEach((point, index) => point && (points[index - 1] ? pen.lineTo(...point) : pen.moveTo(...point)));
  Object.assign(pen, { strokeStyle: colour, lineWidth: width });
  pen.setLineDash(dashes);
  pen.stroke();
  pen.setLineDash([]);
}

export const within = (value, low, high) => Math.min(Math.max(value, low), high);

/** Text that would cross an edge of the canvas is moved inside it. */
export function write(pen, text, x, y, colour, align = "center", halo = null) {
  const { width } = pen.measureText(text);
  const left = within(x - width * { left: 0, center: 0.5, right: 1 }[align], 1, pen.canvas.clientWidth - width - 1);
  const place = [left, within(y, 7, pen.canvas.clientHeight - 7)];
  Object.assign(pen, { textAlign: "left", fillStyle: colour });
  if (halo) {
    Object.assign(pen, { strokeStyle: halo, lineWidth: 3.5 });
    pen.strokeText(text, ...place);
  }
  pen.fillText(text, ...place);
}

/** Writes centred labels between `left` and the right edge, and leaves out any that would cover an earlier one or a dot. */
export function labeller(pen, halo, left = 0, dots = []) {
  const taken = dots.map(([x, y]) => ({ x, y, half: 7 }));
  return (text, wanted, y, colour) => {
    const half = pen.measureText(text).width / 2 + 2;
    const x = within(wanted, left + half, pen.canvas.clientWidth - half);
    if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 13)) return false;
    taken.push({ x, y, half });
    write(pen, text, x, y, colour, "center", halo);
    return true;
  };
}
