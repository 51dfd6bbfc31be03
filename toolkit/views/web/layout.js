/**
 * Fitting a step into its window. A matrix lies at the top left, so that it stays in its place from
 * step to step. The other panels lie beside it or under it, and scroll if they must.
 */

import { el } from "./dom.js";

/** @import { Panel } from "./types.js" */

// In pixels.
const NARROWEST_BESIDE = 640; // of a step whose matrix has the other panels beside it
const LEAST_HEIGHT = 230; // of a step, however low the window is
const LEAST_BOX = 38; // of a part that scrolls and has no lines
const LEAST_PANEL = 110; // of a panel that shares the height with a matrix

// Shares of the height, where a text or a strip beside them has one.
const MAIN_WEIGHT = 3; // for the main panel, a table and arcs
const LEGEND_WEIGHT = 6;

/**
 * The height in which a node can be seen at once: that of the notebook, or else of the window.
 * @param {HTMLElement} node
 */
export function windowHeight(node) {
  const notebook = node.closest(".jp-WindowedPanel-outer");
  return Math.min(notebook?.clientHeight || Infinity, innerHeight);
}

/**
 * Take `excess` pixels from the parts that can scroll. Each starts at one line, and whichever has
 * least for its weight gets the next.
 * @type {(boxes: HTMLElement[], excess: number, weightOf: (box: HTMLElement) => number) => void}
 */
function shorten(boxes, excess, weightOf) {
  // A part with lines shows whole ones, under whatever lies above them.
  const parts = boxes.map((box) => {
    const wish = box.offsetHeight;
    const share = Math.min(Number(box.dataset.least ?? LEAST_BOX), wish);
    return { box, wish, share, line: Number(box.dataset.line ?? 4), weight: weightOf(box) };
  });
  let room = parts.reduce((sum, { wish, share }) => sum + wish - share, -excess);
  const growthOf = (/** @type {(typeof parts)[0]} */ { line, wish, share }) =>
    Math.min(line, wish - share);
  for (;;) {
    const growing = parts.filter((part) => 0 < growthOf(part) && growthOf(part) <= room);
    const [next] = growing.sort((a, b) => a.share / a.weight - b.share / b.weight);
    if (!next) break;
    room -= growthOf(next);
    next.share += growthOf(next);
  }
  for (const { box, wish, share } of parts)
    if (share < wish) box.style.setProperty("--tk-share", `${share}px`);
}

/** The panels of one step. */
export function board() {
  const others = el("div.others");
  const node = el("div.panels");
  /** @type {Panel[]} */
  let matrices = [];
  /** @type {Panel[]} */
  let rest = [];

  return {
    node,
    /** What holds the panels that are not matrices. */
    others,
    /** @param {Panel[]} panels */
    show(panels) {
      matrices = panels.filter((panel) => panel.node.matches(".tk-matrix"));
      rest = panels.filter((panel) => !matrices.includes(panel));
      others.replaceChildren(...rest.map((panel) => panel.node));
      node.replaceChildren(...matrices.map((panel) => panel.node), others);
    },
    /** @param {number} room The height that there is. */
    draw(room) {
      const height = Math.max(Math.floor(room), LEAST_HEIGHT);
      const isBeside = matrices.length === 1 && node.offsetWidth >= NARROWEST_BESIDE;
      const columns = Math.max(matrices.length, 1);
      node.classList.toggle("tk-beside", isBeside);
      node.style.setProperty("--tk-matrices", String(columns));
      node.style.maxHeight = "";
      const width = node.offsetWidth / columns;
      const reserved = rest.length * LEAST_PANEL;
      for (const panel of [...matrices, ...rest]) panel.draw({ width, height, reserved, isBeside });

      /** @type {HTMLElement[]} */
      const boxes = [...node.querySelectorAll(".tk-fits")];
      for (const box of boxes) box.style.removeProperty("--tk-share");
      const main = matrices.length ? undefined : rest.at(-1)?.node;
      const weightOf = (/** @type {HTMLElement} */ box) => {
        if (box.matches(".tk-kinds")) return LEGEND_WEIGHT;
        return box.matches(".tk-arc-scroller, .tk-table *") || main?.contains(box) ? MAIN_WEIGHT : 1;
      };
      if (node.offsetHeight > height) shorten(boxes, node.offsetHeight - height, weightOf);
      // The legend took more than was reckoned, so the matrix or its heads give way.
      const over = node.offsetHeight - height;
      for (const panel of over > 0 ? matrices : [])
        panel.draw({ width, height, reserved: reserved + over + 4, isBeside });
      node.style.maxHeight = `${height}px`;
    },
  };
}
