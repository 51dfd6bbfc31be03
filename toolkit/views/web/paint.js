/** Painting blocks of cells. The canvas is the size of the screen's, whatever the matrix's is. */

import { clamp, el } from "./dom.js";
import { blend, inkOn, rgb } from "./theme.js";

/** @import { Camera } from "./camera.js" */
/** @import { Blocks, CellKind, Theme } from "./types.js" */

/**
 * @typedef {object} Shade How to draw one rank.
 * @property {CellKind} kind
 * @property {number[]} colour
 * @property {boolean} mark Whether it must be seen at any scale.
 * @property {boolean} dimmed Whether the legend filters it out.
 *
 * @typedef {(high: number, low: number) => number[]} Colouring
 * @typedef {CanvasRenderingContext2D} Pen
 */

export const MARK_TONES = ["hidden", "category", "changed", "expected", "alert"];
const RINGED_TONES = ["changed", "expected", "alert"];
const QUIET_TONES = ["off", "padding", "muted"];
const [MOST_DOTS, MOST_RINGS] = [1500, 24];

/**
 * From a share of the peak to a position on the ramp.
 * @type {Record<string, (share: number) => number>}
 */
export const HEAT_SCALES = {
  "square root": Math.sqrt,
  linear: (share) => share,
  "log, six decades": (share) => 1 + Math.log10(share) / 6,
};

/** @type {(legend: CellKind[], order: number[], only: Set<CellKind>, theme: Theme) => Shade[]} */
export function shadesOf(legend, order, only, theme) {
  return order.map((index) => {
    const kind = legend[index];
    const [colour, dimmed] = [
      rgb(kind.colours[Number(theme.dark)]),
      only.size > 0 && !only.has(kind),
    ];
    const mark = only.has(kind) || (!dimmed && MARK_TONES.includes(kind.tone));
    return {
      kind,
      mark,
      dimmed,
      colour: dimmed ? blend(colour, rgb(theme.get("off")), 0.88) : colour,
    };
  });
}

/** @type {(shades: Shade[], theme: Theme) => Colouring} */
export function kindColouring(shades, theme) {
  const [plain, marked] = ["mixed", "mixed-mark"].map((name) => Number(theme.get(name)));
  return (high, low) => {
    const { colour, mark } = shades[high];
    return high === low ? colour : blend(colour, shades[low].colour, mark ? marked : plain);
  };
}

/**
 * Only an exact zero has the background's colour.
 * @type {(peak: number, scale: string, theme: Theme) => Colouring}
 */
export function heatColouring(peak, scale, theme) {
  const [positive, negative] = ["positive", "negative"].map((name) => {
    const stops = theme.get(name).split(" ").map(rgb);
    return Array.from({ length: 256 }, (_, level) => {
      const at = (level / 255.001) * (stops.length - 1);
      return blend(stops[Math.floor(at)], stops[Math.floor(at) + 1], at % 1);
    });
  });
  const [zero, missing] = ["off", "muted"].map((name) => rgb(theme.get(name)));
  return (value) => {
    if (!value) return value === 0 ? zero : missing;
    const position = clamp(HEAT_SCALES[scale](Math.abs(value) / (peak || 1)), 0, 1);
    return (value > 0 ? positive : negative)[Math.round(position * 255)];
  };
}

/**
 * Where each block starts and ends along both axes, in pixels.
 * @type {(blocks: Blocks, camera: Camera) => number[][]}
 */
function blockEdges({ height, width, box, stride }, camera) {
  return [height, width].map((count, axis) =>
    Array.from({ length: count + 1 }, (_, i) =>
      camera.pixel(axis, Math.min(box[axis * 2] + i * stride[axis], box[axis * 2 + 1])),
    ),
  );
}

/** @type {(width: number, height: number, colourAt: (at: number) => number[]) => ImageData} */
export function imageOf(width, height, colourAt) {
  const image = new ImageData(width, height);
  const { data } = image;
  for (let at = 0; at < width * height; at++) {
    const colour = colourAt(at);
    for (let channel = 0; channel < 3; channel++) data[at * 4 + channel] = colour[channel];
    data[at * 4 + 3] = 255;
  }
  return image;
}

/**
 * @type {(pen: Pen, blocks: Blocks, camera: Camera, colouring: Colouring, theme: Theme) => void}
 */
export function paintBlocks(pen, blocks, camera, colouring, theme) {
  const { width, height, high, low, box, stride } = blocks;
  const image = imageOf(width, height, (at) => colouring(high[at], low[at]));
  const small = el("canvas", { width, height });
  small.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  const [tall, wide] = camera.cell.map((cell, axis) => cell * stride[axis]);
  const [top, left] = [camera.pixel(0, box[0]), camera.pixel(1, box[2])];
  pen.drawImage(small, left, top, width * wide, height * tall);
  // A last block that is short would be cut to less than a pixel, and the last row matters.
  const [bottom, right] = [camera.pixel(0, box[1]), camera.pixel(1, box[3])];
  if (stride[0] > 1)
    pen.drawImage(small, 0, height - 1, width, 1, left, bottom - 2, width * wide, 2);
  if (stride[1] > 1)
    pen.drawImage(small, width - 1, 0, 1, height, right - 2, top, 2, height * tall);
  if (stride[0] > 1 && stride[1] > 1)
    pen.drawImage(small, width - 1, height - 1, 1, 1, right - 2, bottom - 2, 2, 2);

  const [ys, xs] = blockEdges(blocks, camera);
  pen.fillStyle = theme.get("paper");
  pen.globalAlpha = 0.55;
  if (camera.cell[0] >= 8)
    for (const y of ys.slice(1, -1)) pen.fillRect(0, Math.round(y), camera.size[1], 1);
  if (camera.cell[1] >= 8)
    for (const x of xs.slice(1, -1)) pen.fillRect(Math.round(x), 0, 1, camera.size[0]);
  pen.globalAlpha = 1;
}

/**
 * Write each cell's value in it, so that colour is not the only sign.
 * @type {(pen: Pen, blocks: Blocks, camera: Camera, shades: Shade[], theme: Theme) => void}
 */
export function paintValues(pen, blocks, camera, shades, theme) {
  if (Math.min(...camera.cell) < 16) return;
  const [ys, xs] = blockEdges(blocks, camera);
  Object.assign(pen, {
    font: `${clamp(Math.min(...camera.cell) * 0.45, 10, 18)}px ${theme.font}`,
    textAlign: "center",
    textBaseline: "middle",
    globalAlpha: 0.85,
  });
  blocks.high.forEach((rank, at) => {
    const { kind, colour, dimmed } = shades[rank];
    if (dimmed || kind.value === null || QUIET_TONES.includes(kind.tone)) return;
    const [y, x] = [Math.floor(at / blocks.width), at % blocks.width];
    pen.fillStyle = inkOn(colour);
    pen.fillText(
      String(kind.value),
      (xs[x] + xs[x + 1] + 1) / 2,
      (ys[y] + ys[y + 1]) / 2 + 1,
      camera.cell[1] - 4,
    );
  });
  pen.globalAlpha = 1;
}

/**
 * Draw rare, tiny marks larger, and ring the faults and changes.
 * @type {(pen: Pen, blocks: Blocks, camera: Camera, shades: Shade[], theme: Theme, dot: number) =>
 *   void}
 */
export function paintRareMarks(pen, blocks, camera, shades, theme, dot) {
  if (Math.min(...camera.cell) >= dot) return;
  const [ys, xs] = blockEdges(blocks, camera);
  const counts = shades.map(() => 0);
  for (const rank of blocks.high) counts[rank]++;
  const total = counts.reduce((sum, count, rank) => sum + (shades[rank].mark ? count : 0), 0);
  /** @type {number[]} */
  const found = [];
  blocks.high.forEach((rank, at) => {
    const { mark, kind } = shades[rank];
    const rare = counts[rank] <= MOST_RINGS || (total <= MOST_DOTS && kind.tone !== "hidden");
    if (mark && rare) found.push(at);
  });
  for (const at of found.sort((a, b) => blocks.high[a] - blocks.high[b])) {
    const [row, column, rank] = [Math.floor(at / blocks.width), at % blocks.width, blocks.high[at]];
    const [y, x] = [(ys[row] + ys[row + 1]) / 2, (xs[column] + xs[column + 1]) / 2];
    const colour = `rgb(${shades[rank].colour})`;
    if (RINGED_TONES.includes(shades[rank].kind.tone) && counts[rank] <= MOST_RINGS) {
      pen.beginPath();
      pen.arc(x, y, dot * 2, 0, 2 * Math.PI);
      Object.assign(pen, { strokeStyle: theme.get("paper"), lineWidth: dot }).stroke();
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 }).stroke();
    }
    pen.fillStyle = colour;
    pen.fillRect(Math.round(x - dot / 2), Math.round(y - dot / 2), dot, dot);
  }
}

/**
 * Outline each region of marks, leaving the cells under it in sight.
 * @type {(pen: Pen, blocks: Blocks, camera: Camera, shades: Shade[]) => void}
 */
export function paintOutlines(pen, blocks, camera, shades) {
  const { high, width, height } = blocks;
  const [ys, xs] = blockEdges(blocks, camera).map((edges) => edges.map(Math.round));
  const line = Math.min(...camera.cell) >= 8 ? 2 : 1;
  high.forEach((rank, at) => {
    if (!shades[rank].mark) return;
    const [y, x] = [Math.floor(at / width), at % width];
    const [wide, tall] = [xs[x + 1] - xs[x], ys[y + 1] - ys[y]];
    pen.fillStyle = `rgb(${shades[rank].colour})`;
    if (y === 0 || high[at - width] !== rank) pen.fillRect(xs[x], ys[y], wide, line);
    if (y === height - 1 || high[at + width] !== rank)
      pen.fillRect(xs[x], ys[y + 1] - line, wide, line);
    if (x === 0 || high[at - 1] !== rank) pen.fillRect(xs[x], ys[y], line, tall);
    if (x === width - 1 || high[at + 1] !== rank) pen.fillRect(xs[x + 1] - line, ys[y], line, tall);
  });
}
