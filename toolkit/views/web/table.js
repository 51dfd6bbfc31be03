/** A table that can be searched and narrowed to the rows with findings. */

import { clamp, counted, direction, el, frame, legible, numeral, ruler } from "./dom.js";
import { itemList } from "./items.js";
import { placeCount } from "./places.js";

/** @import { Column, Context, Panel, TableData } from "./types.js" */

const MOST_CHIPS = 60; // in one cell; more would not fit any screen
const FLAGS = ["", "info", "warning", "error"];

/**
 * Case, accents and the marks for a space do not count in a search.
 * @param {string} text
 */
const folded = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[␣▁]/g, " ").toLowerCase();

/** @param {string | string[]} cell */
const cellText = (cell) => (typeof cell === "string" ? cell : cell.join(" "));

/** @type {(cell: string | string[], column: Column) => HTMLElement} */
function cellNode(cell, column) {
  const spec = `div.cell${column.numeric ? ".number" : ""}${column.changed ? ".added" : ""}`;
  const attributes = { title: cellText(cell) };
  if (typeof cell === "string") return el(spec, attributes, el("bdi", {}, cell));
  const chips = cell.slice(0, MOST_CHIPS).map((label) => el("bdi.chip", {}, legible(label)));
  const more = cell.length > MOST_CHIPS && `+${numeral(cell.length - MOST_CHIPS)}`;
  return el(spec, attributes, el("span.chips", { dir: direction(cell) }, ...chips, more));
}

/**
 * Wide enough for its heading and its longest cells.
 * @type {(column: Column, measure: (text: string) => number) => number}
 */
function columnWidth({ name, cells }, measure) {
  let [width, longest] = [measure(name) + 6, 0];
  cells.forEach((cell, index) => {
    const length = typeof cell === "string" ? cell.length : cell.join("  ").length;
    if (index > 200 && length <= longest) return;
    longest = Math.max(longest, length);
    const parts = typeof cell === "string" ? [cell.slice(0, 200)] : cell.slice(0, MOST_CHIPS);
    const padding = typeof cell === "string" ? 0 : 13;
    width = Math.max(
      width,
      parts.reduce((sum, part) => sum + measure(legible(part)) + padding, 0),
    );
  });
  return width + 22;
}

/**
 * The widths with the widest cut down, so that together they fit.
 * @type {(widths: number[], room: number) => number[]}
 */
function fitted(widths, room) {
  let cap = room;
  while (cap > 140 && widths.reduce((sum, width) => sum + Math.min(width, cap), 0) > room) cap -= 4;
  return widths.map((width) => clamp(width, 0, cap));
}

/** @type {(data: TableData, context: Context) => Panel} */
export function tablePanel(data, context) {
  const count = placeCount(data.places);
  const tally = el("span.count");
  const search = el("input.input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the table",
  });
  const only = el("input", { type: "checkbox" });
  const tools = [tally];
  if (count > 1) tools.push(search);
  if (data.flags.some(Boolean)) tools.push(el("label.check", {}, only, "only rows with findings"));
  const { node, reading } = frame("table", data.title, tools);
  const names = data.columns.map((column) => cellNode(column.name, column));
  const header = el("div.row.header", {}, el("div.flag"), ...names);
  const list = itemList(context, { ...data, reading, header, describe });
  node.append(list.node);

  /** @type {string[] | undefined} */
  let haystack;
  /** @type {number[] | undefined} */
  let widths;
  /** @type {number[]} */
  let shown = [];

  /** @param {number} index */
  function describe(index) {
    const cells = data.columns.filter(({ cells }) => cells[index].length);
    return cells
      .map(({ name, cells }) => `${name} \u2068${cellText(cells[index])}\u2069`)
      .join(" · ");
  }

  /** @param {number} line */
  function drawLine(line) {
    const [index, severity] = [shown[line], FLAGS[data.flags[shown[line]]]];
    const flag = el("div.flag", { "data-severity": severity || null, title: severity || null });
    const cells = data.columns.map((column) => cellNode(column.cells[index], column));
    return el("div.row", { "data-index": index }, flag, ...cells);
  }

  function filter() {
    const query = folded(search.value).trim();
    if (query) {
      const row = (/** @type {number} */ index) =>
        data.columns.map(({ cells }) => cellText(cells[index]));
      haystack ??= Array.from({ length: count }, (_, index) => folded(row(index).join("\n")));
    }
    shown = [];
    for (let index = 0; index < count; index++) {
      const found = !query || haystack?.[index].includes(query);
      if (found && (!only.checked || data.flags[index])) shown.push(index);
    }
    tally.textContent =
      (shown.length < count ? `${numeral(shown.length)} of ` : "") + counted(count, "row");
    list.arrange({
      lines: shown.length,
      lineHeight: 26,
      linesInView: 12,
      drawLine,
      lineOf: (index) => shown.indexOf(index),
      firstOf: (line) => shown[line],
    });
  }

  function draw() {
    const measure = ruler(`12px ${context.theme().font}`);
    widths ??= data.columns.map((column) => columnWidth(column, measure));
    const columns = [18, ...fitted(widths, node.clientWidth - 40)];
    node.style.setProperty("--tk-columns", columns.map((width) => `${width}px`).join(" "));
    node.style.setProperty("--tk-width", `${columns.reduce((sum, width) => sum + width)}px`);
    filter();
  }

  for (const control of [search, only]) {
    control.addEventListener("input", () => {
      list.node.scrollTop = 0;
      filter();
    });
  }
  return { node, draw, light: list.light, reveal: (place, gently) => gently || list.reveal(place) };
}
