/** Which part of a matrix is in view. Pairs are [rows, columns], or [y, x] in pixels. */

import { clamp } from "./dom.js";

const LARGEST_CELLS = [40, 64]; // pixels, of a small matrix in a low window and in a tall one
const ZOOMED_CELL = 32; // pixels, at the greatest zoom
const SMALLEST_BLOCK = 1.75; // pixels; a mark any smaller is lost among its neighbours

export class Camera extends EventTarget {
  zoom = 1;
  corner = [0, 0];
  size = [1, 1];

  /** @param {number[]} shape */
  constructor(shape) {
    super();
    this.shape = shape;
  }

  /**
   * Cells are square, unless that would make a long thin matrix unreadable.
   * @param {number[]} room
   */
  resize(room) {
    const [rows, columns] = this.shape;
    const largest = clamp(room[0] / 14, LARGEST_CELLS[0], LARGEST_CELLS[1]);
    const fits = room.map((pixels, axis) => Math.min(pixels / this.shape[axis], largest));
    const least = Math.min(...fits);
    const square = Math.max(rows, columns) < 1.5 * Math.min(rows, columns);
    const side = (/** @type {number} */ fit) => (fit >= 12 ? Math.floor(fit) : fit);
    // The short side of a thin matrix needs no more than room for its labels.
    const oblong = (/** @type {number} */ fit) => Math.min(fit, Math.max(ZOOMED_CELL, least));
    this.size = fits.map((fit, axis) =>
      Math.round(side(square ? least : oblong(fit)) * this.shape[axis]),
    );
    this.zoomBy(1);
  }

  get cell() {
    return this.size.map((side, axis) => {
      const fitted = side / this.shape[axis];
      return Math.min(fitted * this.zoom, Math.max(fitted, ZOOMED_CELL));
    });
  }

  /** How many rows and columns are in view. */
  get span() {
    return this.cell.map((cell, axis) => this.size[axis] / cell);
  }

  /** The greatest zoom; none if the cells are already large. */
  get deepest() {
    const zoom = Math.max(
      ...this.size.map((side, axis) => (ZOOMED_CELL * this.shape[axis]) / side),
    );
    return zoom < 2 ? 1 : zoom;
  }

  /** A power of two, so that blocks nest from one zoom to the next. */
  get stride() {
    return this.cell.map((cell) => 2 ** Math.max(0, Math.ceil(Math.log2(SMALLEST_BLOCK / cell))));
  }

  /** The cells in view, widened to whole blocks. */
  get box() {
    const { span, stride } = this;
    return this.corner.flatMap((start, axis) => [
      Math.floor(start / stride[axis]) * stride[axis],
      Math.min(Math.ceil((start + span[axis]) / stride[axis]) * stride[axis], this.shape[axis]),
    ]);
  }

  /** @type {(axis: number, index: number) => number} */
  pixel(axis, index) {
    return (index - this.corner[axis]) * this.cell[axis];
  }

  /** @param {number[]} point */
  cellAt(point) {
    return point.map((pixel, axis) =>
      clamp(Math.floor(this.corner[axis] + pixel / this.cell[axis]), 0, this.shape[axis] - 1),
    );
  }

  /** @param {number[]} corner */
  moveTo(corner) {
    const { span } = this;
    this.corner = corner.map((start, axis) => clamp(start, 0, this.shape[axis] - span[axis]));
  }

  /** @param {number[]} middle */
  centreOn(middle) {
    this.moveTo(middle.map((index, axis) => index - this.span[axis] / 2));
  }

  /**
   * Keep what is under `point` where it is.
   * @param {number} factor
   */
  zoomBy(factor, point = this.size.map((side) => side / 2)) {
    const fixed = point.map((pixel, axis) => this.corner[axis] + pixel / this.cell[axis]);
    this.zoom = clamp(this.zoom * factor, 1, this.deepest);
    this.moveTo(fixed.map((index, axis) => index - point[axis] / this.cell[axis]));
  }

  /**
   * Move as little as will bring a cell into view.
   * @param {number[]} cell
   */
  follow(cell) {
    this.moveTo(
      cell.map((index, axis) => clamp(this.corner[axis], index + 1 - this.span[axis], index)),
    );
  }
}
