/** Moving about a matrix with a pointer and with the keyboard. */

import { LABELLED_CELL } from "./axes.js";
import { ARROWS, clamp, consume, scaleOf } from "./dom.js";

/** @import { Camera } from "./camera.js" */

/**
 * @typedef {object} Target
 * @property {HTMLElement} stage What takes the events: the cells and their axes.
 * @property {HTMLElement} plot The cells.
 * @property {HTMLElement} overview
 * @property {Camera} camera
 * @property {() => void} moved
 * @property {(cell: number[]) => number[]} snap The cell that gives its block its colour.
 * @property {(cell: number[] | null) => void} point -1 for the column on a row's label, and so on.
 * @property {(cell: number[], extend: boolean) => void} choose
 */

/**
 * Returns a function that puts the keyboard's cursor on a cell.
 * @param {Target} target
 */
export function attachGestures({ stage, plot, overview, camera, moved, snap, point, choose }) {
  /** @type {{from: number[], corner: number[], far: boolean} | null} */
  let drag = null;
  /** @type {number[] | null} */
  let cursor = null;

  /** @type {(event: MouseEvent, node?: HTMLElement) => number[]} */
  function pointOf(event, node = plot) {
    const { top, left } = node.getBoundingClientRect();
    return [event.clientY - top, event.clientX - left].map((pixels) => pixels / scaleOf(node));
  }

  /** @param {MouseEvent} event */
  function cellUnder(event) {
    const at = pointOf(event);
    if (at.every((pixel) => pixel < 0) || at.some((pixel, axis) => pixel >= camera.size[axis]))
      return null;
    const cell = camera.cellAt(at).map((index, axis) => (at[axis] < 0 ? -1 : index));
    return cell.includes(-1) ? cell : snap(cell);
  }

  stage.addEventListener("pointerdown", (event) => {
    if (event.button || overview.contains(/** @type {Node} */ (event.target))) return;
    drag = { from: pointOf(event), corner: camera.corner, far: false };
    stage.setPointerCapture(event.pointerId);
  });
  stage.addEventListener("pointermove", (event) => {
    if (!drag) return point(cellUnder(event));
    const { from, corner } = drag;
    const shift = pointOf(event).map((pixel, axis) => pixel - from[axis]);
    if (!(drag.far ||= Math.hypot(...shift) > 4)) return;
    camera.moveTo(corner.map((start, axis) => start - shift[axis] / camera.cell[axis]));
    moved();
  });
  stage.addEventListener("pointerup", (event) => {
    const cell = drag && !drag.far && cellUnder(event);
    drag = null;
    if (!cell) return;
    cursor = cell.map((index) => Math.max(index, 0));
    choose(cell, event.shiftKey);
  });
  stage.addEventListener("pointercancel", () => (drag = null));
  stage.addEventListener("pointerleave", () => point(null));
  stage.addEventListener("blur", () => point(null));
  stage.addEventListener("dblclick", (event) => {
    const cell = cellUnder(event);
    camera.zoomBy(event.shiftKey ? 1 / 4 : 4, pointOf(event));
    if (cell && !cell.includes(-1)) camera.follow(cell);
    moved();
  });
  // A plain wheel scrolls the notebook until the matrix has been clicked. A pinch sets ctrlKey.
  const wheel = (/** @type {WheelEvent} */ event) => {
    const wanted = event.ctrlKey || event.metaKey || stage.matches(":focus");
    const [before, amount] = [
      camera.zoom,
      event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 4 : 1),
    ];
    if (wanted) camera.zoomBy(2 ** clamp(-amount / 200, -1, 1), pointOf(event));
    if (wanted && (camera.zoom > 1 || before > 1 || event.ctrlKey)) consume(event);
    if (camera.zoom !== before) moved();
  };
  stage.addEventListener("wheel", wheel, { passive: false });

  const steer = (/** @type {PointerEvent} */ event) => {
    if (event.buttons !== 1) return;
    overview.setPointerCapture(event.pointerId);
    const sides = [overview.clientHeight, overview.clientWidth];
    camera.centreOn(
      pointOf(event, overview).map((pixel, axis) => (pixel / sides[axis]) * camera.shape[axis]),
    );
    moved();
  };
  overview.addEventListener("pointerdown", steer);
  overview.addEventListener("pointermove", steer);

  /**
   * Where a key takes the cursor, if it is a key that does.
   * @type {(event: KeyboardEvent) => number[] | undefined}
   */
  function destination({ key, altKey }) {
    const from = cursor ?? camera.corner.map(Math.ceil);
    const leap = camera.span.map((count) => Math.max(Math.floor(count) - 1, 1));
    if (key in ARROWS)
      return from.map(
        (index, axis) => index + (cursor ? ARROWS[key][axis] * (altKey ? leap[axis] : 1) : 0),
      );
    if (key === "PageUp" || key === "PageDown")
      return [from[0] + (key === "PageUp" ? -leap[0] : leap[0]), from[1]];
    if (key === "Home" || key === "End") return key === "Home" ? [0, 0] : camera.shape;
  }

  stage.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey) return;
    const to = destination(event);
    const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[event.key];
    if (to) {
      cursor = to.map((index, axis) => clamp(index, 0, camera.shape[axis] - 1));
      const smallest = Math.min(...camera.cell);
      if (smallest < LABELLED_CELL / 2) camera.zoomBy((LABELLED_CELL * 1.4) / smallest);
      camera.follow(cursor);
      point(cursor);
      if (event.shiftKey) choose(cursor, true);
    } else if (factor !== undefined) {
      camera.zoomBy(factor);
      if (cursor) camera.centreOn(cursor.map((index) => index + 0.5));
    } else if ((event.key === "Enter" || event.key === " ") && cursor) choose(cursor, false);
    else return;
    consume(event);
    moved();
  });
  return (/** @type {number[]} */ cell) => (cursor = cell);
}
