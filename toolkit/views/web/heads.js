/** Which layer and head a matrix shows, and the choice of the heads that get a matrix. */

import { button, clamp, copyText, el } from "./dom.js";

/** @import { Context, Gallery, Head, LayerData } from "./types.js" */

const USUAL_HEADS = 12;
const MOST_HEADS = 128;
const HEAD_PICTURE = 56; // pixels

/**
 * One option of each selector: the reader's, where this matrix has it, or else the matrix's own.
 * @type {(layer: LayerData, wanted: Head) => number[]}
 */
export const choiceOf = (layer, wanted) =>
  (layer.selectors ?? []).map(([name, options], which) => {
    const index = wanted[name] ?? Infinity;
    return index < options.length ? index : layer.choice[which];
  });

/** @type {(layer: LayerData, choice: number[]) => Head} */
export const headOf = (layer, choice) =>
  Object.fromEntries((layer.selectors ?? []).map(([name], which) => [name, choice[which]]));

/**
 * Such as "layer 4, head 11, steered".
 * @type {(layer: LayerData, choice: number[]) => string}
 */
export function headName(layer, choice) {
  const selectors = layer.selectors ?? [];
  const parts = selectors.map(([name, options], which) => `${name} ${options[choice[which]]}`);
  const flat = selectors.reduce((at, [, options], which) => at * options.length + choice[which], 0);
  if (layer.marked?.[flat]) parts.push(layer.mark);
  return parts.join(", ");
}

/**
 * Every head as a small picture: the matrix if the head is chosen, and blank if it is not. Under
 * them is the Python that makes this choice.
 * @type {(paintWhole: (canvas: HTMLCanvasElement, side: number) => void, context: Context) =>
 *   Gallery}
 */
export function headChooser(paintWhole, context) {
  /** @type {{count: number, chosen: Set<number>}} */
  const state = (context.memory.heads ??= { count: USUAL_HEADS, chosen: new Set([0]) });
  const limits = { type: "number", min: 1, max: MOST_HEADS, value: state.count };
  const number = el("input.input.head-count", limits);
  const toggles = el("div.head-toggles.fits", { role: "group", "aria-label": "Chosen heads" });
  const code = el("code");
  const copied = el("span.count", { role: "status" });
  const copy = button("Copy", "Copy this Python", async () => {
    copied.textContent = await copyText(code);
  });
  const node = el(
    "div.heads",
    {},
    el("label.check", {}, "A click chooses a head, or drops it. Number of heads", number),
    toggles,
    el("div.offer", {}, code, copy, copied),
  );

  /** @param {number} head */
  function flip(head) {
    if (!state.chosen.delete(head)) state.chosen.add(head);
    paint();
  }

  function paint() {
    while (toggles.children.length > state.count) toggles.lastChild.remove();
    for (let head = toggles.children.length; head < state.count; head++) {
      const attributes = { type: "button", "aria-label": `head ${head}`, onclick: () => flip(head) };
      toggles.append(el("button.head", attributes, el("canvas"), String(head)));
    }
    [...toggles.children].forEach((toggle, head) => {
      toggle.setAttribute("aria-pressed", String(state.chosen.has(head)));
      if (state.chosen.has(head)) paintWhole(toggle.firstChild, HEAD_PICTURE);
      else toggle.firstChild.getContext("2d").reset();
    });
    const heads = [...state.chosen].filter((head) => head < state.count).sort((a, b) => a - b);
    code.textContent = `result.head_mask(${state.count}, heads=[${heads.join(", ")}])`;
    copied.textContent = "";
  }

  number.addEventListener("input", () => {
    state.count = clamp(Math.round(number.valueAsNumber) || 1, 1, MOST_HEADS);
    paint();
  });
  return { node, paint, fit: () => false };
}
