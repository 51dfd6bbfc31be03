/** Every layer and head of a matrix as a small picture. A click, or an arrow key, opens one. */

import { ARROWS, clamp, consume, el } from "./dom.js";
import { headName, headOf } from "./heads.js";
import { heatColouring, imageOf } from "./paint.js";
import { rgb } from "./theme.js";

/** @import { Context, Gallery, GlanceData, LayerData } from "./types.js" */

// In pixels.
const SMALLEST_THUMBNAIL = 8;
const LARGEST_THUMBNAIL = 96;
const GLANCE_GAP = 2;
const GLANCE_MARGIN = { left: 24, top: 38 }; // for the numbers and the title
const LEGEND_ROOM = { width: 196, height: 140 }; // beside the pictures, or under them

/** @type {(data: GlanceData, layer: LayerData, legend: any, context: Context) => Gallery} */
export function glancePart({ shape, values, levels }, layer, legend, context) {
  const [layers, heads, height, width] = shape;
  const selectors = layer.selectors ?? [];
  const hasLayers = selectors.length > 1;
  /** @param {number} index */
  const choiceAt = (index) => (hasLayers ? [Math.floor(index / heads), index % heads] : [index]);

  const thumbnails = Array.from({ length: layers * heads }, (_, index) => {
    const choice = choiceAt(index);
    const name = headName(layer, choice);
    const attributes = { type: "button", title: name, "aria-label": name };
    const thumbnail = el("button.thumbnail", attributes, el("canvas", { width, height }));
    thumbnail.classList.toggle("tk-steered", Boolean(layer.marked?.[index]));
    thumbnail.addEventListener("click", () => context.chooseHead(headOf(layer, choice)));
    thumbnail.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
      const move = ARROWS[event.key];
      if (!move) return;
      const down = clamp(Math.floor(index / heads) + move[0], 0, layers - 1);
      const next = thumbnails[down * heads + clamp((index % heads) + move[1], 0, heads - 1)];
      next.click();
      next.focus();
      consume(event);
    });
    return thumbnail;
  });
  const [across, headNumbers] = selectors[selectors.length - 1];
  const title = `${hasLayers ? `${selectors[0][0]} ↓, ` : ""}${across} →`;
  const key = layer.marked?.includes(1) && el("span.steered-key", {}, layer.mark);
  const node = el(
    "div.glance",
    { role: "group", style: `grid-template-columns:auto repeat(${heads},var(--tk-thumbnail))` },
    el("span.glance-title", {}, title, key),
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
    const coded = levels && Array.from(levels, (level) => heat(level, 0));
    thumbnails.forEach((thumbnail, index) => {
      const own = values.subarray(index * height * width, (index + 1) * height * width);
      const colours = layer.heat ? coded : shades;
      let peak = 0;
      for (const value of colours ? [] : own)
        if (Number.isFinite(value)) peak = Math.max(peak, Math.abs(value));
      const colourAt = (/** @type {number} */ at) =>
        colours ? colours[own[at]] : heat(own[at] / (peak || 1), 0);
      thumbnail.firstChild.getContext("2d").putImageData(imageOf(width, height, colourAt), 0, 0);
    });
  }

  /** @type {(wide: number, tall: number) => number} */
  const sizeIn = (wide, tall) =>
    Math.min((wide - GLANCE_MARGIN.left) / heads, (tall - GLANCE_MARGIN.top) / layers) - GLANCE_GAP;

  let paintedFor = "";
  return {
    node,
    fit(wide, tall) {
      const beside = sizeIn(wide - LEGEND_ROOM.width, tall);
      const above = sizeIn(wide, tall - LEGEND_ROOM.height);
      const size = clamp(Math.floor(Math.max(beside, above)), SMALLEST_THUMBNAIL, LARGEST_THUMBNAIL);
      node.style.setProperty("--tk-thumbnail", `${size}px`);
      return beside > above;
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
