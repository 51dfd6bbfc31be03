/**
 * A matrix's cells at any scale, as `reports/matrices.py` gives them: each block keeps its most and
 * least salient kind. A rule is worked out here, so moving about never waits for the kernel.
 */

import { numeral } from "./dom.js";

/** @import { Blocks, Box, LayerData, Patch, Stride } from "./types.js" */

/**
 * @typedef {object} Lens What to look at.
 * @property {number[]} order The legend's indices, from the least salient to the most.
 * @property {number[]} ranks Each kind's position in that order.
 * @property {number[]} choice One option of each selector.
 *
 * @typedef {object} Cells
 * @property {(box: Box, stride: Stride, lens: Lens, fetch?: boolean) => Blocks} sample
 * @property {(row: number, column: number, lens: Lens) => boolean} knows False while only the
 *   block around the cell has arrived.
 * @property {(row: number, column: number) => string | undefined} [note]
 * @property {() => number | undefined} [floor] If the values are rounded, the least that is kept.
 */

/** @type {(box: Box, stride: Stride) => Blocks} */
function emptyBlocks(box, stride) {
  const height = Math.ceil((box[1] - box[0]) / stride[0]);
  const width = Math.ceil((box[3] - box[2]) / stride[1]);
  const [high, low] = [-1, Infinity].map((value) => new Float32Array(height * width).fill(value));
  return { box, stride, height, width, high, low };
}

/** @type {(blocks: Blocks, at: number, high: number, low?: number) => void} */
function include(blocks, at, high, low = high) {
  if (high > blocks.high[at]) blocks.high[at] = high;
  if (low < blocks.low[at]) blocks.low[at] = low;
}

/** @type {(data: LayerData) => Cells} */
function classCells({ rows, columns, table, width: classes, future }) {
  /** @type {Cells["sample"]} */
  function sample(box, stride, { ranks }) {
    const blocks = emptyBlocks(box, stride);
    const [top, bottom, left, right] = box;
    const causal = future !== null;
    const [most, least] = [new Int32Array(classes), new Int32Array(classes)];
    for (let y = 0; y < blocks.height; y++) {
      const [first, end] = [top + y * stride[0], Math.min(top + (y + 1) * stride[0], bottom)];
      const seen = new Set();
      most.fill(-1);
      least.fill(ranks.length);
      // Going up the band, a column on the diagonal meets just the rows passed so far.
      for (let row = end - 1; row >= first; row--) {
        if (!seen.has(rows[row])) {
          seen.add(rows[row]);
          for (let kind = 0; kind < classes; kind++) {
            const rank = ranks[table[rows[row] * classes + kind]];
            most[kind] = Math.max(most[kind], rank);
            least[kind] = Math.min(least[kind], rank);
          }
        }
        if (causal && left <= row && row < right) {
          const at = y * blocks.width + Math.floor((row - left) / stride[1]);
          include(blocks, at, most[columns[row]], least[columns[row]]);
        }
      }
      for (let x = 0; x < blocks.width; x++) {
        const [from, to] = [left + x * stride[1], Math.min(left + (x + 1) * stride[1], right)];
        const [at, past] = [y * blocks.width + x, causal ? Math.min(to, first) : to];
        for (let column = from, previous = -1; column < past; column++) {
          if (columns[column] === previous) continue;
          previous = columns[column];
          include(blocks, at, most[previous], least[previous]);
        }
        if (causal && to - 1 > first) include(blocks, at, ranks[future]);
      }
    }
    return blocks;
  }
  return { sample, knows: () => true };
}

/**
 * The pieces do not overlap, so a block shows background when they leave some of it bare.
 * @type {(data: LayerData) => Cells}
 */
function rectangleCells({ pieces, kinds, notes }) {
  /** @type {Cells["sample"]} */
  function sample(box, stride, { ranks }) {
    const blocks = emptyBlocks(box, stride);
    const [[tall, wide], rows, columns] = [stride, box[1] - box[0], box[3] - box[2]];
    const covered = new Float64Array(blocks.high.length);
    /**
     * How much of a range lies in one block.
     * @type {(start: number, end: number, block: number, size: number) => number}
     */
    const part = (start, end, block, size) =>
      Math.min(end, (block + 1) * size) - Math.max(start, block * size);
    for (let i = 0; i < pieces.length; i += 5) {
      const [top, bottom] = [
        Math.max(pieces[i] - box[0], 0),
        Math.min(pieces[i + 1] - box[0], rows),
      ];
      const [left, right] = [
        Math.max(pieces[i + 2] - box[2], 0),
        Math.min(pieces[i + 3] - box[2], columns),
      ];
      if (top >= bottom || left >= right) continue;
      for (let y = Math.floor(top / tall); y * tall < bottom; y++) {
        for (let x = Math.floor(left / wide); x * wide < right; x++) {
          include(blocks, y * blocks.width + x, ranks[kinds[pieces[i + 4]]]);
          covered[y * blocks.width + x] += part(top, bottom, y, tall) * part(left, right, x, wide);
        }
      }
    }
    for (let y = 0, at = 0; y < blocks.height; y++) {
      for (let x = 0; x < blocks.width; x++, at++) {
        if (covered[at] < part(0, rows, y, tall) * part(0, columns, x, wide))
          include(blocks, at, ranks[0]);
      }
    }
    return blocks;
  }

  /** @type {(row: number, column: number) => string | undefined} */
  function note(row, column) {
    for (let i = 0; i < pieces.length; i += 5) {
      const inside =
        pieces[i] <= row &&
        row < pieces[i + 1] &&
        pieces[i + 2] <= column &&
        column < pieces[i + 3];
      if (inside) return notes[pieces[i + 4]];
    }
  }
  return { sample, note, knows: () => true };
}

/** @type {(outer: Box, inner: Box) => boolean} */
const holds = (outer, inner) =>
  outer[0] <= inner[0] && inner[1] <= outer[1] && outer[2] <= inner[2] && inner[3] <= outer[3];

/**
 * Give each block that a patch covers the patch's values.
 * @type {(blocks: Blocks, patch: Patch, ranks: number[] | null) => void}
 */
function resample(blocks, patch, ranks) {
  const { high, low } = patch;
  const width = Math.ceil((patch.box[3] - patch.box[2]) / patch.stride[1]);
  /** For each block along an axis, the patch's blocks under it; null if it has not all of them. */
  const [ys, xs] = [blocks.height, blocks.width].map((length, axis) =>
    Array.from({ length }, (_, i) => {
      const start = blocks.box[axis * 2] + i * blocks.stride[axis];
      const end = Math.min(start + blocks.stride[axis], blocks.box[axis * 2 + 1]);
      const [first, last, size] = [
        patch.box[axis * 2],
        patch.box[axis * 2 + 1],
        patch.stride[axis],
      ];
      return start < first || end > last
        ? null
        : [Math.floor((start - first) / size), Math.ceil((end - first) / size)];
    }),
  );
  ys.forEach((down, y) =>
    xs.forEach((across, x) => {
      if (!down || !across) return;
      const at = y * blocks.width + x;
      [blocks.high[at], blocks.low[at]] = [ranks ? -1 : 0, Infinity];
      for (let row = down[0]; row < down[1]; row++) {
        for (let i = row * width + across[0]; i < row * width + across[1]; i++) {
          if (ranks) include(blocks, at, ranks[high[i]], ranks[(low ?? high)[i]]);
          else if (Math.abs(high[i]) > Math.abs(blocks.high[at]) || Number.isNaN(high[i]))
            blocks.high[at] = high[i];
        }
      }
    }),
  );
}

/**
 * A matrix with no rule: a coarse patch of the whole, and a fine one of the part in view.
 * @type {(data: LayerData, request: (window: object) => Promise<Patch>, arrived: () => void) =>
 *   Cells}
 */
function windowCells(data, request, arrived) {
  /** @type {(order: number[], choice: number[]) => string} */
  const keyOf = (order, choice) => `${order};${choice}`;
  /** @type {{key: string, whole: Patch, fine?: Patch}} */
  let held = { key: keyOf(data.order, data.choice), whole: data.first };
  let waiting = false;

  /** One request at a time; when it arrives, the next drawing asks for what it needs by then. */
  async function refine(
    /** @type {Box} */ box,
    /** @type {Stride} */ stride,
    /** @type {Lens} */ lens,
  ) {
    const { order, choice } = lens;
    const key = keyOf(order, choice);
    const serves = (/** @type {Patch=} */ patch) =>
      patch && holds(patch.box, box) && patch.stride.every((size, axis) => size <= stride[axis]);
    if (waiting || (key === held.key && (serves(held.whole) || serves(held.fine)))) return;
    waiting = true;
    try {
      const { first } = data;
      const window = key === held.key ? { box, stride } : { box: first.box, stride: first.stride };
      const patch = await request({ ...window, order, choice });
      if (patch.levels) patch.high = Float32Array.from(patch.high, (code) => patch.levels[code]);
      if (key === held.key) held.fine = patch;
      else held = { key, whole: patch };
    } catch {
      return; // The view has shown the problem.
    } finally {
      waiting = false;
    }
    arrived();
  }

  const patches = () => (held.fine ? [held.whole, held.fine] : [held.whole]);
  return {
    sample(box, stride, lens, fetch = false) {
      if (fetch) refine(box, stride, lens);
      const blocks = emptyBlocks(box, stride);
      for (const patch of patches()) resample(blocks, patch, data.heat ? null : lens.ranks);
      return blocks;
    },
    floor: () => patches().find(({ floor }) => floor)?.floor,
    knows: (row, column) =>
      patches().some(
        ({ box, stride }) =>
          stride[0] * stride[1] === 1 && holds(box, [row, row + 1, column, column + 1]),
      ),
  };
}

/** @type {typeof windowCells} */
export function cellsOf(data, request, arrived) {
  if (data.type === "classes") return classCells(data);
  return data.type === "rectangles" ? rectangleCells(data) : windowCells(data, request, arrived);
}

/**
 * Such as "= 0.213"; or "≈ 0.21" where the values are rounded, and "≈ 0" at their floor.
 * @type {(value: number, floor?: number) => string}
 */
function amount(value, floor) {
  if (!Number.isFinite(value)) return `= ${value}`;
  if (!floor || !value) return `= ${numeral(value)}`;
  return `≈ ${Math.abs(value) <= floor ? 0 : numeral(Number(value.toPrecision(2)))}`;
}

/**
 * A cell's value and the reason for it.
 * @type {(data: LayerData, cells: Cells, lens: Lens, row: number, column: number) => string[]}
 */
export function explain(data, cells, lens, row, column) {
  const [value] = cells.sample([row, row + 1, column, column + 1], [1, 1], lens).high;
  const caveat = cells.knows(row, column, lens)
    ? ""
    : "This is the strongest cell nearby; zoom in for each one.";
  if (data.heat) return [`${data.unit} ${amount(value, cells.floor?.())}`, caveat];
  const kind = data.legend[lens.order[value]];
  return [
    kind.value === null ? kind.name : `${kind.name} = ${kind.value}`,
    `${cells.note?.(row, column) ?? kind.reason} ${caveat}`.trim(),
  ];
}
