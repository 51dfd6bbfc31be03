/**
 * A matrix's axes: their names, and a band that marks the tokens' tones. Where tokens do not fit,
 * the names are those of `reports/axis_names.py`. The pen's origin is the matrix's top left corner.
 */

import { clamp, numeral, ruler } from "./dom.js";
import { spelling } from "./strip.js";

/** @import { Camera } from "./camera.js" */
/** @import { Axis, Context, Names, Span, Theme } from "./types.js" */

// In pixels.
export const LABELLED_CELL = 9; // the least height of a line of labels
const ROOMY_LINE = 14; // one that is used if as much can be named
const LARGEST_LABEL = 14;
const BAND = 5;
const LABEL_GAP = 11; // between the cells and a token
const LANE = 4; // between brackets that overlap
const LEADER = 9; // from a bracket to its name
const AXIS_TITLE = 16;
const LONGEST_TAG = 104;
const BAND_TONES = ["muted", "padding", "special", "category", "accent", "sensitive", "alert"];

/**
 * The room beside the rows and above the columns, in a stage of that height and width. It is the
 * same for the matrix of every step.
 * @type {(room: number[], count: number, context: Context) => number[]}
 */
export function guttersOf([tall, wide], count, context) {
  const shares = [Math.min(wide * 0.22, tall * 0.36), Math.min(wide, tall) * 0.27];
  const most = shares.map((share) => Math.round(clamp(share, 96, 210)));
  const measure = ruler(`${LARGEST_LABEL - 1}px ${context.theme().font}`);
  const widest = Math.max(24, ...context.longLabels.map(measure));
  const tight = most.map((limit) => Math.min(widest + LABEL_GAP + AXIS_TITLE, limit));
  const cell = (Math.min(wide - tight[0], tall - tight[1]) - 2 * LANE) / count;
  return cell < LABELLED_CELL ? most : tight;
}

/**
 * Set the largest font, up to `size`, in which all the labels have room. Some may never have.
 * @type {(pen: CanvasRenderingContext2D, labels: string[], room: number, size: number,
 *   family: string) => void}
 */
function fitFont(pen, labels, room, size, family) {
  pen.font = `${size}px ${family}`;
  const widest = Math.max(1, ...labels.map((label) => pen.measureText(label).width));
  pen.font = `${clamp((size * room) / widest, Math.min(size, 11), size)}px ${family}`;
}

/** @param {number} line The pixels from one label to the next. */
const labelSize = (line) => clamp(line * 0.5 + 5, LABELLED_CELL, LARGEST_LABEL);

/**
 * The finest names that fit. None if the tokens do, or if the zoom is far past the finest.
 * @type {(ladder: Names[], cell: number) => Names | undefined}
 */
function namesAt(ladder, cell) {
  if (cell >= LABELLED_CELL || !ladder.length || ladder[0].pitch * cell > 4 * LABELLED_CELL) return;
  const [tight, roomy] = [LABELLED_CELL, ROOMY_LINE].map(
    (line) => ladder.find(({ pitch }) => pitch * cell >= line) ?? ladder[ladder.length - 1],
  );
  const isAsGood = roomy.noun === tight.noun && roomy.labels.length === tight.labels.length;
  return isAsGood || tight.noun === "text" ? roomy : tight;
}

/** @type {(pen: CanvasRenderingContext2D, text: string, room: number) => string} */
function shortened(pen, text, room) {
  if (pen.measureText(text).width <= room + 1) return text;
  const letters = Array.from(text).slice(0, 120);
  while (letters.length > 1 && pen.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return `${letters.join("")}…`;
}

/**
 * A rectangle given along and across an axis.
 * @type {(pen: CanvasRenderingContext2D, axis: number, along: number, length: number, across:
 *   number, depth: number) => void}
 */
function fillAlong(pen, axis, along, length, across, depth) {
  if (axis) pen.fillRect(along, across, length, depth);
  else pen.fillRect(across, along, depth, length);
}

/**
 * A run of rows or columns as a start and a length, at least two pixels long.
 * @type {(camera: Camera, axis: number, run: Span) => Span | null}
 */
function stretch(camera, axis, run) {
  const side = camera.size[axis];
  const [start, end] = run.map((index) => clamp(camera.pixel(axis, index), 0, side));
  return start < end
    ? [Math.min(Math.round(start), side - 2), Math.max(Math.round(end) - Math.round(start), 2)]
    : null;
}

/** @type {(pen: CanvasRenderingContext2D, axis: Axis, camera: Camera, theme: Theme) => void} */
function paintBands(pen, { number, strip }, camera, theme) {
  const [first, end] = camera.box.slice(number * 2, number * 2 + 2);
  for (const tone of BAND_TONES) {
    pen.fillStyle = theme.get(tone);
    for (let start = first; start < end; start++) {
      if (strip.tones[start] !== tone) continue;
      const from = start;
      while (start < end && strip.tones[start] === tone) start++;
      const band = stretch(camera, number, [from, start]);
      if (band) fillAlong(pen, number, ...band, -BAND - 2, BAND);
    }
  }
}

/**
 * Write a label that ends, or on the columns' axis begins, `gap` pixels from the cells.
 * @type {(pen: CanvasRenderingContext2D, axis: Axis, text: string, along: number, gap: number) =>
 *   string}
 */
function writeLabel(pen, { number, gutter }, text, along, gap) {
  const label = shortened(pen, text, gutter - gap - AXIS_TITLE);
  pen.save();
  if (number) pen.rotate(-Math.PI / 2);
  pen.textAlign = number ? "left" : "right";
  pen.fillText(label, number ? gap : -gap, along);
  pen.restore();
  return label;
}

/**
 * Name the tokens in view, or as many as there are lines for. Gives what was written.
 * @type {(pen: CanvasRenderingContext2D, axis: Axis, camera: Camera, context: Context) => string[]}
 */
function paintTokens(pen, axis, camera, context) {
  const { number, strip } = axis;
  const theme = context.theme();
  const [first, end] = camera.box.slice(number * 2, number * 2 + 2);
  const every = Math.ceil(LABELLED_CELL / camera.cell[number]);
  const indices = [];
  for (let index = Math.ceil(first / every) * every; index < end; index += every) {
    const along = camera.pixel(number, index + 0.5);
    if (0 <= along && along <= camera.size[number]) indices.push(index);
  }
  const labels = indices.map((index) => spelling(strip, index, context));
  const room = axis.gutter - LABEL_GAP - AXIS_TITLE;
  const family = strip.ids ? theme.font : theme.get("sans"); // only tokens are monospaced
  fitFont(pen, labels, room, labelSize(camera.cell[number]), family);
  const fits = (/** @type {string} */ label) => pen.measureText(label).width < camera.cell[1] - 2;
  const isUpright = number === 1 && labels.every(fits);
  return indices.map((index, which) => {
    const isQuiet = ["padding", "muted", "special"].includes(strip.tones[index]);
    pen.fillStyle = theme.get(isQuiet ? "faint" : "ink");
    const along = camera.pixel(number, index + 0.5);
    if (!isUpright) return writeLabel(pen, axis, labels[which], along, LABEL_GAP);
    pen.textAlign = "center";
    pen.fillText(labels[which], along, -LABEL_GAP - 6);
    return labels[which];
  });
}

/**
 * Each name in view, with a leader to a bracket over its extent. Gives what was written.
 * @type {(pen: CanvasRenderingContext2D, axis: Axis, names: Names, camera: Camera, theme: Theme) =>
 *   string[]}
 */
function paintNames(pen, axis, { labels, ranges, at, lanes, pitch }, camera, theme) {
  const { number } = axis;
  const side = camera.size[number];
  const line = pitch * camera.cell[number];
  const outermost = LABEL_GAP + LANE * lanes.reduce((a, b) => Math.max(a, b), 0);
  /** @param {number[][]} points Each along the axis, and then out from the cells. */
  function trace(points) {
    pen.beginPath();
    for (const [along, out] of points) pen.lineTo(number ? along : -out, number ? -out : along);
    pen.stroke();
  }
  pen.fillStyle = theme.get("ink");
  pen.strokeStyle = theme.get("faint");

  const inView = labels.flatMap((label, index) => {
    const extent = stretch(camera, number, [ranges[index * 2], ranges[index * 2 + 1]]);
    return extent ? [{ label, index, extent, along: camera.pixel(number, at[index]) }] : [];
  });
  const texts = inView.map(({ label }) => label);
  const room = axis.gutter - outermost - LEADER - AXIS_TITLE;
  fitFont(pen, texts, room, clamp(line, LABELLED_CELL, 13), theme.get("sans"));
  // Under a zoom, a name whose place is past an edge comes in, and pushes its neighbours along.
  let edge = -line / 2;
  for (const name of inView) edge = name.along = Math.max(name.along, edge + line);
  edge = side + line / 2;
  for (const name of inView.toReversed()) edge = name.along = Math.min(name.along, edge - line);

  return inView.flatMap(({ label, index, extent: [start, length], along }) => {
    if (along < 0) return [];
    const out = LABEL_GAP + LANE * lanes[index] - 0.5;
    const inset = length > 4 ? 1.5 : 0.5;
    const [from, to] = [start + inset, start + length - inset];
    trace([[from, out - 3], [from, out], [to, out], [to, out - 3]]);
    trace([[(from + to) / 2, out], [(from + to) / 2, outermost + 1], [along, outermost + LEADER - 2]]);
    return [writeLabel(pen, axis, label, along, outermost + LEADER)];
  });
}

/**
 * Paint an axis, and give what it says: its title, and then its labels.
 * @type {(pen: CanvasRenderingContext2D, axis: Axis, camera: Camera, context: Context) => string[]}
 */
export function paintAxis(pen, axis, camera, context) {
  const { number, strip, ladder, gutter } = axis;
  const theme = context.theme();
  const names = namesAt(ladder, camera.cell[number]);
  pen.textBaseline = "middle";
  paintBands(pen, axis, camera, theme);
  const written = names
    ? paintNames(pen, axis, names, camera, theme)
    : paintTokens(pen, axis, camera, context);

  let title = names ? `${strip.title} (${names.noun})` : strip.title;
  if (camera.span[number] < strip.labels.length - 0.5) {
    const [first, end] = camera.box.slice(number * 2, number * 2 + 2);
    title += ` ${numeral(strip.first + first)}–${numeral(strip.first + end - 1)}`;
  }
  const side = camera.size[number];
  pen.save();
  pen.font = `11px ${theme.get("sans")}`;
  pen.fillStyle = theme.get("faint");
  pen.textAlign = "center";
  title = shortened(pen, title, side + gutter / 2);
  const middle = Math.min(side / 2, side - pen.measureText(title).width / 2);
  if (!number) pen.rotate(-Math.PI / 2);
  pen.fillText(title, number ? middle : -middle, 7 - gutter);
  pen.restore();
  return [title, ...written];
}

/**
 * Light up runs of rows or columns, labels included.
 * @type {(pen: CanvasRenderingContext2D, runs: Span[], axis: number, gutter: number, camera:
 *   Camera, colour: string) => void}
 */
export function paintRuns(pen, runs, axis, gutter, camera, colour) {
  const from = camera.cell[axis] >= LABELLED_CELL ? AXIS_TITLE - 2 - gutter : -BAND - 2;
  pen.fillStyle = colour;
  for (const run of runs) {
    const band = stretch(camera, axis, run);
    if (!band) continue;
    pen.globalAlpha = 0.13;
    fillAlong(pen, axis, ...band, from, camera.size[1 - axis] - from);
    pen.globalAlpha = 0.55;
    for (const edge of [band[0], band[0] + band[1]])
      fillAlong(pen, axis, edge, 1, 0, camera.size[1 - axis]);
  }
  pen.globalAlpha = 1;
}

/** @type {(pen: CanvasRenderingContext2D, cell: number[], camera: Camera, theme: Theme) => void} */
export function paintFocus(pen, cell, camera, theme) {
  const [down, across] = cell.map((index, axis) => stretch(camera, axis, [index, index + 1]));
  if (!down || !across) return;
  const box = [across[0] - 1, down[0] - 1, across[1] + 3, down[1] + 3];
  pen.beginPath();
  pen.rect(box[0], box[1], box[2], box[3]);
  Object.assign(pen, { strokeStyle: theme.get("paper"), lineWidth: 4 }).stroke();
  Object.assign(pen, { strokeStyle: theme.get("ink"), lineWidth: 2 }).stroke();
}

/**
 * Name one token on an axis that has no room to name them all.
 * @type {(pen: CanvasRenderingContext2D, label: string, axis: number, index: number, gutter:
 *   number, camera: Camera, theme: Theme) => void}
 */
export function paintTag(pen, label, axis, index, gutter, camera, theme) {
  const along = camera.pixel(axis, index + 0.5);
  if (camera.cell[axis] >= LABELLED_CELL || along < 0 || along > camera.size[axis]) return;
  Object.assign(pen, { font: `11px ${theme.font}`, textBaseline: "middle", textAlign: "left" });
  const text = shortened(pen, label, axis ? LONGEST_TAG : gutter - 18);
  const wide = pen.measureText(text).width + 10;
  const [x, y] = axis
    ? [Math.min(along - wide / 2, camera.size[1] - wide + 6), -17]
    : [-8 - wide, along];
  pen.beginPath();
  pen.roundRect(x, y - 8, wide, 16, 4);
  Object.assign(pen, { fillStyle: theme.get("ink") }).fill();
  Object.assign(pen, { fillStyle: theme.get("paper") }).fillText(text, x + 5, y);
}
