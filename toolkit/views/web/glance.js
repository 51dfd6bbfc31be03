/** Every layer and head of a matrix as a small picture. A click, or an arrow key, opens one. */

import { clamp, el } from "./dom.js";
import { heatColouring } from "./paint.js";
import { rgb } from "./theme.js";

/** @import { Context, GlanceData, LayerData } from "./types.js" */

const [SMALLEST_THUMBNAIL, LARGEST_THUMBNAIL, GLANCE_MARGIN, GLANCE_GAP] = [12, 64, 40, 2];
/** @type {Record<string, number[]>} */
const GLANCE_MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/**
 * @type {(data: GlanceData, layer: LayerData, legend: any, context: Context) =>
 *   {place: (room: number, side: HTMLElement) => number, paint: () => void}}
 */
export function glancePart({ shape, values }, layer, legend, context) {
  const [layers, heads, height, width] = shape;
  /** @type {[string, string[]][]} */
  const selectors = layer.selectors;
  const hasLayers = selectors.length > 1;
  /** @param {number} index */
  const choiceAt = (index) => (hasLayers ? [Math.floor(index / heads), index % heads] : [index]);

  const thumbnails = Array.from({ length: layers * heads }, (_, index) => {
    const choice = choiceAt(index);
    const name = selectors.map(([what, all], which) => `${what} ${all[choice[which]]}`).join(", ");
    const attributes = { type: "button", title: name, "aria-label": name };
    const thumbnail = el("button.thumbnail", attributes, el("canvas", { width, height }));
    thumbnail.addEventListener("click", () => legend.choose(choice));
    thumbnail.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
      const move = GLANCE_MOVES[event.key];
      if (!move) return;
      const down = clamp(Math.floor(index / heads) + move[0], 0, layers - 1);
      const next = thumbnails[down * heads + clamp((index % heads) + move[1], 0, heads - 1)];
      next.click();
      next.focus();
      event.preventDefault();
      event.stopPropagation();
    });
    return thumbnail;
  });
  const [headName, headNumbers] = selectors[selectors.length - 1];
  const title = `${hasLayers ? `${selectors[0][0]} ↓, ` : ""}${headName} →`;
  const node = el(
    "div.glance",
    { role: "group", style: `grid-template-columns:repeat(${heads + 1},auto)` },
    el("span.glance-title", {}, title),
    el("span"),
    ...headNumbers.map((number) => el("span", {}, number)),
    ...thumbnails.flatMap((thumbnail, index) =>
      index % heads
        ? [thumbnail]
        : [el("span", {}, hasLayers ? selectors[0][1][index / heads] : ""), thumbnail],
    ),
  );

  /** A heat map is scaled to its own largest value, as it is when it is opened. */
  function paintThumbnails() {
    const theme = context.theme();
    const heat = heatColouring(1, legend.scale(), theme);
    const shades = layer.legend.map((kind) => rgb(kind.colours[Number(theme.dark)]));
    thumbnails.forEach((thumbnail, index) => {
      const own = Array.from(values.subarray(index * height * width, (index + 1) * height * width));
      const peak = Math.max(0, ...own.filter(Number.isFinite).map(Math.abs)) || 1;
      const image = new ImageData(width, height);
      image.data.fill(255);
      own.forEach((value, at) =>
        image.data.set(layer.heat ? heat(value / peak, 0) : shades[value], at * 4),
      );
      thumbnail.firstChild.getContext("2d").putImageData(image, 0, 0);
    });
  }

  let paintedFor = "";
  return {
    /**
     * Several layers lie at the top of the matrix's `side`, if the panel has the `room`. Otherwise
     * the pictures lie above the matrix. Gives the width that the side then needs, or 0.
     */
    place(room, side) {
      const isBeside = room >= 900 && layers > 1;
      const across = ((isBeside ? room * 0.42 : room) - GLANCE_MARGIN) / heads - GLANCE_GAP;
      const fitting = Math.floor(Math.min(across, (isBeside ? 440 : 220) / layers));
      const size = clamp(fitting, SMALLEST_THUMBNAIL, LARGEST_THUMBNAIL);
      node.style.setProperty("--tk-thumbnail", `${size}px`);
      const needed = isBeside ? Math.max(heads * (size + GLANCE_GAP) + GLANCE_MARGIN, 264) : 0;
      side.style.flexBasis = side.style.maxWidth = isBeside ? `${needed - 20}px` : "";
      const parent = /** @type {HTMLElement} */ (isBeside ? side : side.parentElement);
      if (node.parentElement !== parent) parent.prepend(node);
      return needed;
    },
    paint() {
      const style = `${context.theme().dark} ${legend.scale()}`;
      if (style !== paintedFor) paintThumbnails();
      paintedFor = style;
      const chosen = String(legend.lens(0).choice);
      thumbnails.forEach((thumbnail, index) => {
        const isChosen = String(choiceAt(index)) === chosen;
        thumbnail.setAttribute("aria-pressed", String(isChosen));
        thumbnail.tabIndex = isChosen ? 0 : -1;
      });
    },
  };
}
