/** A table that can be searched, sorted by a column, and narrowed to the rows with findings. */

import { button, copyText, counted, direction, el, frame, legible, numeral, ruler } from "./dom.js";
import { choiceOf, headOf } from "./heads.js";
import { itemList } from "./items.js";
import { placeCount } from "./places.js";

/** @import { Cell, Column, Context, Panel, Room, TableData } from "./types.js" */

const MOST_CHIPS = 60; // in one cell; more would not fit any screen
const [CHIP_MARGIN, CELL_MARGIN] = [12, 18];
const [BRIEF_HEIGHT, TALLEST_TABLE] = [180, 520]; // pixels
const NARROWEST_MESSAGE = 240; // pixels
const FLAGS = ["", "info", "warning", "error"];

/**
 * Case, accents and the marks for a space do not count in a search.
 * @param {string} text
 */
const folded = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[␣▁]/g, " ").toLowerCase();

/** @type {(column: Column, row: number) => Cell} */
function cellAt({ cells, ranges }, row) {
  if (!ranges) return cells[row];
  const run = cells.slice(ranges[2 * row], ranges[2 * row + 1]);
  return Array.isArray(run) ? run : run.join(" ");
}

/** @param {Cell} cell */
const cellText = (cell) => (Array.isArray(cell) ? cell.join(" ") : String(cell));

/**
 * The rows in the order of a column. Cells with no value come last, either way.
 * @type {(rows: number[], column: Column, isDescending: boolean) => number[]}
 */
function sortedBy(rows, column, isDescending) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const sign = isDescending ? -1 : 1;
  const items = rows.map((row) => {
    const text = cellText(cellAt(column, row));
    const number = Number(text.replaceAll(",", "").replace("inf", "Infinity"));
    return { row, text, number, isBlank: Number(!text || (column.numeric && isNaN(number))) };
  });
  items.sort(
    (a, b) =>
      a.isBlank - b.isBlank ||
      sign * (column.numeric ? a.number - b.number : compare(a.text, b.text)),
  );
  return items.map(({ row }) => row);
}

/**
 * Tokens that do not fit the cell's width are counted, so that the rest stay whole.
 * @type {(cell: Cell, column: Column, fit?: (labels: string[]) => number) => HTMLElement}
 */
function cellNode(cell, column, fit = () => 0) {
  const spec = `div.cell${column.numeric ? ".number" : ""}${column.changed ? ".added" : ""}`;
  const attributes = { title: cellText(cell) };
  if (!Array.isArray(cell)) return el(spec, attributes, el("bdi", {}, String(cell)));
  const chips = cell.slice(0, fit(cell)).map((label) => el("bdi.chip", {}, legible(label)));
  const more =
    cell.length > chips.length && el("bdi.count", {}, `+${numeral(cell.length - chips.length)}`);
  return el(spec, attributes, el("span.chips", { dir: direction(cell) }, ...chips, more));
}

/** @type {(labels: string[], room: number, measure: (text: string) => number) => number} */
function chipsThatFit(labels, room, measure) {
  let [used, beforeCount] = [0, 1];
  for (const [index, label] of labels.entries()) {
    used += measure(legible(label)) + CHIP_MARGIN;
    if (used > room) return beforeCount;
    if (used < room - 30) beforeCount = index + 1;
  }
  return labels.length;
}

/**
 * Wide enough for its heading, its first cells, and the longest of the others.
 * @type {(column: Column, count: number, measure: (text: string) => number) => number}
 */
function columnWidth(column, count, measure) {
  const { name, cells, ranges } = column;
  // Of whole numbers, the longest is the least or the greatest.
  if (!ranges && cells instanceof Int32Array) {
    const ends = [Math.min, Math.max].map((pick) => cells.reduce((a, b) => pick(a, b), 0));
    return columnWidth({ ...column, cells: ends }, 2, measure);
  }
  let [width, longest] = [measure(name), 0];
  for (let row = 0; row < count; row++) {
    let length = 0;
    for (let i = ranges?.[2 * row] ?? row; i < (ranges?.[2 * row + 1] ?? row + 1); i++)
      length += String(cells[i]).length + 2;
    if (row > 200 && length <= longest) continue;
    longest = Math.max(longest, length);
    const cell = cellAt(column, row);
    const isList = Array.isArray(cell);
    const parts = isList ? cell.slice(0, MOST_CHIPS) : [String(cell).slice(0, 200)];
    const padding = isList ? CHIP_MARGIN : 0;
    width = Math.max(
      width,
      parts.reduce((sum, part) => sum + measure(legible(part)) + padding, 0),
    );
  }
  return width + CELL_MARGIN;
}

/**
 * The widths with the widest cut down, so that together they fit. Tokens give way last.
 * @type {(widths: number[], columns: Column[], room: number) => number[]}
 */
function fitted(widths, columns, room) {
  const shares = columns.map((column) => (Array.isArray(cellAt(column, 0)) ? 2.5 : 1));
  for (let cap = room; ; cap -= 4) {
    const cut = widths.map((width, index) => Math.min(width, cap * shares[index]));
    if (cap <= 84 || cut.reduce((sum, width) => sum + width, 0) <= room) return cut;
  }
}

/** @type {(text: string, room: number, measure: (text: string) => number) => number} */
function linesNeeded(text, room, measure) {
  let [lines, used] = [1, 0];
  for (const word of text.split(" ")) {
    if (used && used + measure(word) > room) [lines, used] = [lines + 1, 0];
    lines += Math.floor(measure(word) / room);
    used = (used + measure(`${word} `)) % (measure(word) > room ? room : Infinity);
  }
  return lines;
}

/**
 * The Python that the row chosen last offers, and a button that copies it. The first table of a
 * page that offers any shows the line, and the others write to it.
 * @type {(data: TableData, context: Context) => {node?: HTMLElement, show: (row: number) => void}}
 */
function codeLine({ code }, { memory, signal }) {
  const { offer } = memory;
  if (offer?.signal === signal) return { show: (row) => offer.write(code[row]) };
  const [line, copied] = [el("code"), el("span.count", { role: "status" })];
  const copy = button("Copy", "Copy this Python", async () => {
    copied.textContent = await copyText(line);
  });
  /** @param {string} text */
  function write(text) {
    [line.textContent, memory.code, copied.textContent] = [text, text, ""];
  }
  write(code.includes(memory.code) ? memory.code : code[0]);
  memory.offer = { signal, write };
  const label = el("span.count", {}, "Records of this kind:");
  return { node: el("div.offer", {}, label, line, copy, copied), show: (row) => write(code[row]) };
}

/**
 * Beside a matrix with selectors, such as layer and head, a table that has a column for each opens
 * its row's choice.
 * @type {(data: TableData, context: Context) =>
 *   {isOpen: (row: number) => boolean, chosen: (row: number) => void} | undefined}
 */
function rowsAsHeads({ columns }, { base, memory, chooseHead }) {
  const selectors = base?.selectors ?? [];
  const named = selectors.flatMap(([name]) => columns.filter((column) => column.name === name));
  if (!base || !named.length || named.length !== selectors.length) return;
  const choiceAt = (/** @type {number} */ row) =>
    selectors.map(([, options], which) => options.indexOf(cellText(cellAt(named[which], row))));
  return {
    isOpen: (row) => String(choiceAt(row)) === String(choiceOf(base, memory.head)),
    chosen: (row) => choiceAt(row).includes(-1) || chooseHead(headOf(base, choiceAt(row))),
  };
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
  // A table that begins with the same columns is this one, on another step or with other options.
  const name = String(data.columns.slice(0, 2).map((column) => column.name));
  const searches = (context.memory.searches ??= new Map());
  const before = searches.get(name);
  search.value = before?.text ?? "";
  const tools = [tally];
  if (count > 5 || search.value) tools.push(search);
  if (!data.severities.length && data.flags.some(Boolean) && data.flags.includes(0)) {
    tools.push(el("label.check", {}, only, "only rows with findings"));
    only.checked = Boolean(before?.only);
  }
  const { node, reading } = frame("table", data.title, tools);
  /** @type {{by: string, isDescending: boolean} | undefined} */
  let order = before?.order;
  const names = data.columns.map((column) => {
    const title = `Sort by ${column.name}`;
    const sorter = el("button.sorter", { type: "button", title }, cellNode(column.name, column));
    sorter.firstChild.title = title;
    sorter.addEventListener("click", () => sortBy(column));
    return sorter;
  });
  const header = el("div.row.header", {}, el("div.flag"), ...names);
  const offer = data.code.length ? codeLine(data, context) : null;
  const opening = rowsAsHeads(data, context);
  const options = { reading, header, describe, chosen: offer?.show, ...opening };
  const list = itemList(context, { ...data, ...options, ofFindings: data.severities.length > 0 });
  node.append(list.node, offer?.node ?? "");

  /** @type {string[] | undefined} */
  let haystack;
  /** @type {number[] | undefined} */
  let widths;
  /** @type {number[]} */
  let shown = [];
  /** @type {((labels: string[]) => number)[]} */
  let fits = [];
  let lineHeight = 26;
  let tallest = 0;
  node.classList.toggle("tk-wraps", data.wraps);

  /** @param {number} index */
  const textsOf = (index) => data.columns.map((column) => cellText(cellAt(column, index)));

  /** @param {number} index */
  function describe(index) {
    return textsOf(index)
      .flatMap((text, i) => (text ? [`${data.columns[i].name} \u2068${text}\u2069`] : []))
      .join(" · ");
  }

  /** @param {number} line */
  function drawLine(line) {
    const [index, severity] = [shown[line], FLAGS[data.flags[shown[line]]]];
    const flag = el("div.flag", { "data-severity": severity || null, title: severity || null });
    const cells = data.columns.map((column, i) => cellNode(cellAt(column, index), column, fits[i]));
    return el("div.row", { "data-index": index }, flag, ...cells);
  }

  function filter() {
    const query = folded(search.value).trim();
    if (query) haystack ??= Array.from({ length: count }, (_, i) => folded(textsOf(i).join("\n")));
    shown = [];
    for (let index = 0; index < count; index++) {
      const found = !query || haystack?.[index].includes(query);
      if (found && (!only.checked || data.flags[index])) shown.push(index);
    }
    const sorted = data.columns.findIndex((column) => column.name === order?.by);
    if (order && sorted >= 0) shown = sortedBy(shown, data.columns[sorted], order.isDescending);
    const way = order?.isDescending ? "descending" : "ascending";
    names.forEach((sorter, index) => (sorter.dataset.sorted = index === sorted ? way : ""));
    tally.textContent =
      (shown.length < count ? `${numeral(shown.length)} of ` : "") + counted(count, "row");
    list.arrange({
      lines: shown.length,
      lineHeight,
      linesInView: Math.ceil(tallest / lineHeight),
      drawLine,
      lineOf: (index) => shown.indexOf(index),
      firstOf: (line) => shown[line],
    });
  }

  /**
   * Numbers are sorted with the largest first, and text from A. The next click turns the order
   * round, and the third ends it.
   * @param {Column} column
   */
  function sortBy({ name: by, numeric }) {
    if (order?.by !== by) order = { by, isDescending: numeric };
    else order = order.isDescending === numeric ? { by, isDescending: !numeric } : undefined;
    refilter();
  }

  function refilter() {
    searches.set(name, { text: search.value, only: only.checked, order });
    list.node.scrollTop = 0;
    filter();
  }

  /** @param {Room} room */
  function draw(room) {
    tallest = Math.min(room.height, context.brief ? BRIEF_HEIGHT : TALLEST_TABLE);
    const measure = ruler(`12px ${context.theme().font}`);
    widths ??= data.columns.map((column) => columnWidth(column, count, measure));
    const columns = [18, ...fitted(widths, data.columns, node.clientWidth - 40)];
    if (data.wraps) {
      const others = widths.slice(0, -1).map((width) => Math.min(width, 220));
      const rest = node.clientWidth - 36 - others.reduce((sum, width) => sum + width, 0);
      // A message that would be squeezed goes under the rest of its row.
      const isUnder = rest < NARROWEST_MESSAGE && others.length > 0;
      const last = isUnder ? node.clientWidth - 36 : rest;
      const first = isUnder ? fitted(others, data.columns, last) : others;
      const used = first.reduce((sum, width) => sum + width, 0);
      columns.splice(1, Infinity, ...first, Math.max(node.clientWidth - 36 - used, 0));
      node.classList.toggle("tk-under", isUnder);
      const cells = [...data.columns[others.length].cells].map(cellText);
      const prose = ruler(`12px ${context.theme().get("sans")}`);
      const lines = cells.map((cell) => linesNeeded(cell, last - CELL_MARGIN, prose));
      // In a list, the start of a message is enough: its example has all of it.
      const most = lines.reduce((a, b) => Math.max(a, b), 1);
      const kept = context.brief ? Math.min(most, 2) : most;
      lineHeight = 9 + 17 * (kept + Number(isUnder));
      node.style.setProperty("--tk-lines", String(kept + Number(kept === most)));
    }
    fits = columns
      .slice(1)
      .map((width) => (labels) => chipsThatFit(labels, width - CELL_MARGIN, measure));
    node.style.setProperty("--tk-columns", columns.map((width) => `${width}px`).join(" "));
    node.style.setProperty("--tk-width", `${columns.reduce((sum, width) => sum + width)}px`);
    filter();
    if (opening) queueMicrotask(followHead); // by then the table has been given its height
  }

  function followHead() {
    const row = opening && shown.find(opening.isOpen);
    if (row !== undefined) list.scrollTo(row);
    list.mark();
  }

  search.addEventListener("input", refilter);
  only.addEventListener("input", refilter);
  return {
    node,
    draw,
    light: list.light,
    resume: list.resume,
    reveal: (place, gently) => gently || list.reveal(place),
    followHead,
  };
}
