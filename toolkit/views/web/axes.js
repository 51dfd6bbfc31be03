/**
 * A matrix's axes: tokens where there is room, positions where there is not, and a band that
 * marks the tokens' tones. The pen's origin is the matrix's top left corner.
 */

import { clamp, numeral, ruler } from "./dom.js";
import { spelling } from "./strip.js";

/** @import { Camera } from "./camera.js" */
/** @import { Context, Span, StripData, Theme } from "./types.js" */

export const LABELLED_CELL = 8; // pixels that a row needs for its token to be written
const [BAND, LABEL_GAP, AXIS_TITLE, LONGEST_LABEL] = [5, 11, 18, 104];
const BAND_TONES = ["muted", "padding", "special", "category", "accent", "sensitive", "alert"];

/**
 * The room beside an axis, in pixels.
 * @type {(strip: StripData, context: Context) => number}
 */
export function gutterOf(strip, context) {
  const measure = ruler(`11px ${context.theme().font}`);
  let widest = measure(numeral(strip.first + strip.labels.length));
  for (let index = 0; index < strip.labels.length && widest < LONGEST_LABEL; index++) {
    widest = Math.max(widest, measure(spelling(strip, index, context)));
  }
  return Math.min(widest, LONGEST_LABEL) + LABEL_GAP + AXIS_TITLE;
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

/**
 * @type {(pen: CanvasRenderingContext2D, strip: StripData, axis: number, gutter: number, camera:
 *   Camera, context: Context) => void}
 */
export function paintAxis(pen, strip, axis, gutter, camera, context) {
  const theme = context.theme();
  const [cell, side] = [camera.cell[axis], camera.size[axis]];
  const [first, end] = camera.box.slice(axis * 2, axis * 2 + 2);
  for (const tone of BAND_TONES) {
    pen.fillStyle = theme.get(tone);
    for (let start = first; start < end; start++) {
      if (strip.tones[start] !== tone) continue;
      const from = start;
      while (start < end && strip.tones[start] === tone) start++;
      const band = stretch(camera, axis, [from, start]);
      if (band) fillAlong(pen, axis, ...band, -BAND - 2, BAND);
    }
  }

  /**
   * @type {(text: string, along: number, across: number, turned: boolean, align: CanvasTextAlign)
   *   => void}
   */
  const write = (text, along, across, turned, align) => {
    pen.save();
    pen.translate(axis ? along : across, axis ? across : along);
    if (turned) pen.rotate(-Math.PI / 2);
    pen.textAlign = align;
    pen.fillText(text, 0, 0);
    pen.restore();
  };
  const labelled = cell >= LABELLED_CELL;
  Object.assign(pen, {
    font: `${labelled ? Math.min(11, cell + 1) : 10}px ${theme.font}`,
    textBaseline: "middle",
  });
  const power = 10 ** Math.floor(Math.log10(50 / cell));
  const every = labelled ? 1 : ([1, 2, 5].find((n) => n * power * cell >= 50) ?? 10) * power;
  const numbered = Math.ceil((strip.first + first) / every) * every - strip.first;
  for (let index = numbered; index < end; index += every) {
    const along = camera.pixel(axis, index + 0.5);
    if (along < 0 || along > side) continue;
    const quiet = !labelled || ["padding", "muted", "special"].includes(strip.tones[index]);
    const text = labelled ? spelling(strip, index, context) : numeral(strip.first + index);
    pen.fillStyle = theme.get(quiet ? "faint" : "ink");
    write(
      shortened(pen, text, gutter - LABEL_GAP - AXIS_TITLE),
      along,
      -LABEL_GAP - (axis && !labelled ? 4 : 0),
      axis === 1 && labelled,
      !axis ? "right" : labelled ? "left" : along > side - 14 ? "right" : "center",
    );
  }
  const inView = [first, end - 1].map((index) => numeral(strip.first + index));
  const range = camera.span[axis] < strip.labels.length - 0.5 ? ` ${inView.join("–")}` : "";
  Object.assign(pen, { font: `11px ${theme.get("sans")}`, fillStyle: theme.get("faint") });
  const title = shortened(pen, strip.title + range, side + gutter / 2);
  const middle = Math.min(side / 2, side - pen.measureText(title).width / 2);
  const numbers = axis ? 44 : 28 + 7 * inView[1].length;
  write(
    title,
    middle,
    labelled ? 7 - gutter : Math.max(7 - gutter, -numbers),
    axis === 0,
    "center",
  );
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
  const text = shortened(pen, label, axis ? LONGEST_LABEL : gutter - 18);
  const wide = pen.measureText(text).width + 10;
  const [x, y] = axis
    ? [Math.min(along - wide / 2, camera.size[1] - wide + 6), -17]
    : [-8 - wide, along];
  pen.beginPath();
  pen.roundRect(x, y - 8, wide, 16, 4);
  Object.assign(pen, { fillStyle: theme.get("ink") }).fill();
  Object.assign(pen, { fillStyle: theme.get("paper") }).fillText(text, x + 5, y);
}
