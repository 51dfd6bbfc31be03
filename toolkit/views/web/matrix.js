/**
 * The matrix panel. Cells, axes and highlights each have a canvas, so that hovering repaints only
 * the highlights.
 */

import { LABELLED_CELL, guttersOf, paintAxis, paintFocus, paintRuns, paintTag } from "./axes.js";
import { Camera } from "./camera.js";
import { cellsOf, explain } from "./cells.js";
import { button, el, frame, numeral, penFor, quoted } from "./dom.js";
import { attachGestures } from "./gestures.js";
import { glancePart } from "./glance.js";
import { headChooser, headName } from "./heads.js";
import { matrixLegend } from "./legend.js";
import {
  heatColouring,
  kindColouring,
  paintBlocks,
  paintOutlines,
  paintRareMarks,
  paintValues,
  shadesOf,
} from "./paint.js";
import { linkedRuns, placeAt } from "./places.js";
import { spelling, toneKey } from "./strip.js";

/** @import { Context, MatrixData, Panel, Place, Room } from "./types.js" */

// In pixels.
const MARGIN = 8;
const READABLE_CELL = 14;
const LEAST_STAGE = 200;
const STEADY_WIDTH = 480;
const TITLE_ROW = 36;
const COLUMN_GAP = 16;
const LEGEND_BELOW = 130; // with the explanation of a cell
// The share of the width that a matrix may take beside the other panels, and beside its heads.
const WIDTH_SHARE = 0.64;
const WIDTH_SHARE_BY_HEADS = 0.42;
const MATRIX_HINT = "Point at a cell to see why it has its value.";
const ZOOM_HINT = " Double-click to zoom.";

/** @type {(data: MatrixData, context: Context) => Panel} */
export function matrixPanel(data, context) {
  const strips = [data.rows, data.columns];
  const shape = strips.map((strip) => strip.labels.length);
  const size = el("span.count", {}, shape.map(numeral).join(" × "));
  const chosenHead = el("span.chosen-head");
  const { node, reading } = frame("matrix", data.title, [chosenHead, size]);
  const titleRow = node.firstChild;
  const plate = node.appendChild(el("div.plate", {}, titleRow));
  if (shape.includes(0)) {
    plate.append(el("div.empty", {}, "There are no cells."));
    return { node, draw() {}, light() {}, reveal() {}, resume() {} };
  }

  // Matrices of one shape share a camera: they move together, and keep their zoom across steps.
  const cameras = (context.memory.cameras ??= new Map());
  if (!cameras.has(String(shape))) cameras.set(String(shape), new Camera(shape));
  /** @type {Camera} */
  const camera = cameras.get(String(shape));
  const legend = matrixLegend(data.layers, context, restyle);
  const layers = data.layers.map((layer, index) =>
    cellsOf(layer, (window) => context.patch({ ...window, layer: index }), restyle),
  );
  const [axes, plot, glass] = ["axes", "cells", "glass"].map((name) => el(`canvas.${name}`));
  const label = `${data.title}. Arrow keys move, Enter selects, plus and minus zoom.`;
  const [map, viewport] = [el("canvas"), el("i.viewport")];
  const overview = el("div.overview", { title: "Overview. Click or drag to move." }, map, viewport);
  const attributes = { tabindex: 0, role: "application", "aria-label": label };
  const stage = el("div.stage", attributes, axes, plot, glass, overview);
  axes.role = "img";
  const zoomer = (/** @type {number} */ factor) => () => {
    camera.zoomBy(factor);
    const centre = focused ?? data.focus;
    if (centre) camera.centreOn(centre.map((index) => index + 0.5));
    moved();
  };
  const zooms = [
    button("+", "Zoom in", zoomer(2)),
    button("−", "Zoom out", zoomer(0.5)),
    button("Fit", "Show it all", zoomer(0)),
  ];
  const navigator = el("div.zooms", {}, ...zooms);
  const gallery = data.glance
    ? glancePart(data.glance, data.layers[0], legend, context)
    : data.per_head
      ? headChooser(paintWhole, context)
      : null;
  legend.kinds.append(toneKey(strips, context));
  const side = el("div.side", {}, gallery?.node, el("div.notes", {}, legend.node, reading));
  titleRow.append(navigator);
  plate.append(stage);
  node.append(side);

  /** @type {number[] | null} */
  let pointed = null;
  /**
   * The cell that was clicked or revealed, which the zoom buttons close in on.
   * @type {number[] | null}
   */
  let focused = null;
  /** @type {Place[][]} */
  let [hovered, selected] = [[], []];
  let isCellSelected = false;
  let [gutters, peak, frameRequest] = [[0, 0], 0, 0];

  /** @type {(canvas: HTMLCanvasElement, camera: Camera, main: boolean) => void} */
  function paintCells(canvas, camera, main) {
    const [pen, theme] = [penFor(canvas, camera.size[1], camera.size[0]), context.theme()];
    data.layers.forEach((layer, index) => {
      const lens = legend.lens(index);
      const blocks = layers[index].sample(camera.box, camera.stride, lens, main);
      if (layer.heat)
        return paintBlocks(pen, blocks, camera, heatColouring(peak, legend.scale(), theme), theme);
      const shades = shadesOf(layer.legend, lens.order, legend.only(index), theme);
      if (index) paintOutlines(pen, blocks, camera, shades);
      else paintBlocks(pen, blocks, camera, kindColouring(shades, theme), theme);
      if (!index) paintValues(pen, blocks, camera, shades, theme);
      paintRareMarks(pen, blocks, camera, shades, theme, main ? 5 : 3);
    });
  }

  /**
   * All the cells, in a square with that side.
   * @type {(canvas: HTMLCanvasElement, side: number) => void}
   */
  function paintWhole(canvas, side) {
    const whole = new Camera(shape);
    const longest = Math.max(...camera.size);
    whole.size = camera.size.map((own) => Math.max(Math.round((own * side) / longest), 16));
    paintCells(canvas, whole, false);
  }

  /**
   * A cleared pen over the whole stage, with its origin at the first cell.
   * @param {HTMLCanvasElement} canvas
   */
  function stagePen(canvas) {
    const pen = penFor(
      canvas,
      gutters[0] + camera.size[1] + MARGIN,
      gutters[1] + camera.size[0] + MARGIN,
    );
    pen.translate(gutters[0], gutters[1]);
    return pen;
  }

  function paintGlass() {
    if (!gutters[0]) return;
    const [pen, theme] = [stagePen(glass), context.theme()];
    const picked = isCellSelected ? focused : null;
    strips.forEach((strip, axis) => {
      /**
       * A cell of this matrix lights one row and one column, and two places the rows of the first
       * and the columns of the second. One place lights all that it is linked to.
       */
      const runsOf = (/** @type {Place[]} */ places, /** @type {number[] | null} */ cell) =>
        cell && !cell.includes(-1)
          ? [/** @type {[number, number]} */ ([cell[axis], cell[axis] + 1])]
          : (places.length === 2 ? [places[axis]] : places).flatMap((place) =>
              linkedRuns(strip.places, place),
            );
      paintRuns(
        pen,
        runsOf(selected, picked),
        axis,
        gutters[axis],
        camera,
        theme.get("focus"),
      );
      paintRuns(pen, runsOf(hovered, pointed), axis, gutters[axis], camera, theme.get("ink"));
    });
    for (const cell of [picked, pointed]) if (cell) paintFocus(pen, cell, camera, theme);
    const cell = pointed ?? picked;
    cell?.forEach((index, axis) => {
      if (index < 0) return;
      paintTag(
        pen,
        spelling(strips[axis], index, context),
        axis,
        index,
        gutters[axis],
        camera,
        theme,
      );
    });
    read(cell);
  }

  function paint() {
    cancelAnimationFrame(frameRequest);
    frameRequest = 0;
    paintCells(plot, camera, true);
    const pen = stagePen(axes);
    const said = strips.map((strip, number) => {
      const axis = { number, strip, ladder: data.names.at(-number) ?? [], gutter: gutters[number] };
      const [title, ...labels] = paintAxis(pen, axis, camera, context);
      return `${title}: ${labels.join(" · ")}`;
    });
    axes.ariaLabel = said.join("\n");
    paintGlass();
    const [top, left, height, width] = [...camera.corner, ...camera.span].map(
      (n, i) => `${(100 * n) / shape[i % 2]}%`,
    );
    Object.assign(viewport.style, { top, left, height, width });
    zooms[0].disabled = camera.zoom >= camera.deepest;
    zooms[1].disabled = zooms[2].disabled = camera.zoom === 1;
    stage.classList.toggle("tk-zoomed", camera.zoom > 1);
    plot.dataset.window = [...camera.corner, ...camera.span].join(" ");
  }

  function moved() {
    camera.dispatchEvent(new Event("move"));
  }

  /** Repaint after a change to what the cells hold or how they are coloured. */
  function restyle() {
    if (!gutters[0] || context.signal.aborted) return;
    if (data.layers[0].heat) {
      const { box, stride } = data.layers[0].first;
      const values = layers[0].sample(box, stride, legend.lens(0)).high.filter(Number.isFinite);
      peak = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
      legend.showRange(
        peak,
        values.some((value) => value < 0),
      );
    }
    legend.showChoice();
    if (data.glance) chosenHead.textContent = headName(data.layers[0], legend.lens(0).choice);
    gallery?.paint();
    if (!navigator.hidden) paintWhole(map, Math.min(...gutters) - 2 * MARGIN);
    paint();
  }

  /** @param {Room} room */
  function draw({ width, height, reserved, isBeside }) {
    const share = data.glance ? WIDTH_SHARE_BY_HEADS : WIDTH_SHARE;
    const wide = isBeside ? width * share : width - COLUMN_GAP;
    const below = isBeside ? 0 : LEGEND_BELOW + reserved;
    const tall = Math.max(height - TITLE_ROW - below, LEAST_STAGE);
    gutters = guttersOf([tall, wide], Math.max(...shape), context);
    const [left, top] = gutters;
    const cells = [Math.floor(tall) - top - MARGIN, Math.floor(wide) - left - MARGIN];
    camera.resize(cells);
    Object.assign(plot.style, { left: `${left}px`, top: `${top}px` });
    // What lies beside the matrix stays in its place too, if another step has more tokens.
    const taken = left + Math.max(camera.size[1], Math.min(...cells, STEADY_WIDTH)) + MARGIN;
    plate.style.width = `${taken}px`;
    const beside = isBeside ? width - taken - COLUMN_GAP : width;
    side.classList.toggle("tk-abreast", Boolean(gallery?.fit(beside, height - MARGIN - reserved)));
    navigator.hidden = camera.deepest === 1;
    restyle();
  }

  /** @param {number[] | null} cell */
  function read(cell) {
    const tokens = (cell ?? []).map((index, axis) => {
      if (index < 0) return null;
      const [strip, tone] = [strips[axis], strips[axis].tones[index]];
      const note = ["sensitive", "special", "padding"].includes(tone) ? ` ${tone}` : "";
      return el(
        "span.end",
        {},
        `${strip.title} ${numeral(strip.first + index)} `,
        el("b", {}, quoted(spelling(strip, index, context))),
        note,
      );
    });
    const reasons = (cell && !cell.includes(-1) ? layers : []).map((cells, index) => {
      const [row, column] = /** @type {number[]} */ (cell);
      const [value, reason] = explain(data.layers[index], cells, legend.lens(index), row, column);
      return el("div.reason", {}, el("b", {}, `${value}. `), reason);
    });
    const next = el(
      "div",
      {},
      el("div.ends", {}, ...tokens),
      ...reasons,
      !cell && MATRIX_HINT + (navigator.hidden ? "" : ZOOM_HINT),
    );
    // A live region that is rewritten is read out again.
    if (next.textContent !== reading.textContent) reading.replaceChildren(next);
  }

  /** @type {(cell: number[]) => Place[]} */
  const placesOf = (cell) =>
    cell.flatMap((index, axis) => (index < 0 ? [] : [placeAt(strips[axis].places, index)]));

  const putCursor = attachGestures({
    stage,
    plot,
    overview,
    camera,
    moved,
    snap(cell) {
      const { stride } = camera;
      const box = cell.flatMap((index, axis) => {
        const start = index - (index % stride[axis]);
        return [start, Math.min(start + stride[axis], shape[axis])];
      });
      const { high, width } = layers[0].sample(box, [1, 1], legend.lens(0));
      let best = (cell[0] - box[0]) * width + cell[1] - box[2];
      high.forEach((value, at) => Math.abs(value) > Math.abs(high[best]) && (best = at));
      return [box[0] + Math.floor(best / width), box[2] + (best % width)];
    },
    point(cell) {
      if (String(cell) === String(pointed)) return;
      pointed = cell;
      context.hover(cell ? placesOf(cell) : []);
    },
    choose(cell, extend) {
      const chosen = placesOf(cell);
      focused = cell.includes(-1) ? null : cell;
      context.select(chosen[0], { extend, also: chosen[1] });
    },
  });
  const repaint = () => (frameRequest ||= requestAnimationFrame(paint));
  camera.addEventListener("move", repaint, { signal: context.signal });
  context.signal.addEventListener("abort", () => cancelAnimationFrame(frameRequest));

  return {
    node,
    draw,
    light(nowHovered, nowSelected) {
      [hovered, selected] = [nowHovered, nowSelected];
      if (!selected.length) focused = null;
      // Two places are a cell, whichever step or panel they were chosen in.
      const ends = selected.length === 2 ? strips : [];
      const runs = ends.map((strip, axis) => linkedRuns(strip.places, selected[axis])[0]);
      isCellSelected = runs.length > 0 && runs.every(Boolean);
      const holds = (/** @type {number} */ index, /** @type {number} */ axis) =>
        runs[axis][0] <= index && index < runs[axis][1];
      if (isCellSelected && !focused?.every(holds)) focused = runs.map(([first]) => first);
      paintGlass();
    },
    followHead: restyle,
    resume(places) {
      const at = strips.map(
        (strip, axis) => linkedRuns(strip.places, places[axis] ?? places[0])[0],
      );
      if (at.some(Boolean)) putCursor(at.map((run) => run?.[0] ?? 0));
    },
    reveal(place, gently) {
      if (gently || !gutters[0]) return;
      const runs = strips.map((strip) => linkedRuns(strip.places, place)[0]);
      if (!runs.some(Boolean)) return;
      // Close enough to read the tokens, but never so close that the place overflows the view.
      const cell = Math.min(...camera.cell);
      // Where each token can be told from the next, the whole matrix says more than a part.
      const readable = cell < LABELLED_CELL / 2 ? READABLE_CELL / cell : 1;
      const fitting = runs.map((run, axis) =>
        run ? (0.8 * camera.span[axis]) / (run[1] - run[0]) : Infinity,
      );
      camera.zoomBy(Math.min(readable, ...fitting));
      const middle = runs.map((run, axis) =>
        run ? (run[0] + run[1]) / 2 : camera.corner[axis] + camera.span[axis] / 2,
      );
      camera.centreOn(middle);
      focused = middle.map(Math.floor);
      moved();
    },
  };
}
