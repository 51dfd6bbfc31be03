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
const LEAST_PANEL = 76; // one line with its title
const MAIN_WEIGHT = 3; // the main panel, tables, arcs and a legend get so many shares of the height

/**
 * The height in which a node can be seen at once: that of the notebook, or else of the window.
 * @param {HTMLElement} node
 */
export function windowHeight(node) {
  const notebook = node.closest(".jp-WindowedPanel-outer, .jp-Notebook-outer");
  return Math.min(notebook?.clientHeight || Infinity, innerHeight);
}

/**
 * Take `excess` pixels from the parts that can scroll. Those that ask for little keep it all.
 * @type {(boxes: HTMLElement[], excess: number, weightOf: (box: HTMLElement) => number) => void}
 */
function shorten(boxes, excess, weightOf) {
  const wishes = boxes.map((box) => ({ box, height: box.offsetHeight, weight: weightOf(box) }));
  wishes.sort((a, b) => a.height / a.weight - b.height / b.weight);
  let room = wishes.reduce((sum, { height }) => sum + height, -excess);
  let weights = wishes.reduce((sum, { weight }) => sum + weight, 0);
  for (const { box, height, weight } of wishes) {
    // A part with lines shows whole ones, under whatever lies above them.
    const line = Number(box.dataset.line ?? 1);
    const least = Number(box.dataset.least ?? LEAST_BOX);
    const spare = Math.max((room * weight) / weights - least, 0);
    const share = least + Math.floor(spare / line) * line;
    if (share < height) box.style.setProperty("--tk-share", `${share}px`);
    room -= Math.min(share, height);
    weights -= weight;
  }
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
      const weightOf = (/** @type {HTMLElement} */ box) =>
        box.matches(".tk-kinds, .tk-arc-scroller, .tk-table *") || main?.contains(box) ? MAIN_WEIGHT : 1;
      if (node.offsetHeight > height) shorten(boxes, node.offsetHeight - height, weightOf);
      node.style.maxHeight = `${height}px`;
    },
  };
}
