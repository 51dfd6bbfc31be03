/**
 * A scrolling list of linked items, shared by strips, tables and bars. Only the lines in view
 * exist as elements, so 100,000 items cost what twenty do.
 */

import { clamp, consume, el } from "./dom.js";
import { isLinked, linkedRuns, placeAt, placeCount } from "./places.js";

/** @import { Context, Place, Places } from "./types.js" */

// Browsers cap an element's height. Past this, one pixel of scrolling passes several of content.
const TALLEST = 8e6;

/**
 * @typedef {object} Layout
 * @property {number} lines
 * @property {number} lineHeight
 * @property {number} linesInView At most; the window may leave room for fewer.
 * @property {(line: number) => HTMLElement} drawLine Its items carry `data-index`.
 * @property {(index: number) => number} lineOf Negative for an item that is filtered out.
 * @property {(line: number) => number} firstOf
 * @property {number} [across] What the right arrow adds to the index, if lines hold several items.
 */

/**
 * @param {Context} context
 * @param {{title: string, places: Places, reading: HTMLElement, header?: HTMLElement,
 *   describe: (index: number) => string, chosen?: (index: number) => void, ofFindings?: boolean,
 *   isOpen?: (index: number) => boolean}} options With `isOpen`, an item opens something when it
 *   is `chosen`, and is not selected.
 */
export function itemList(context, options) {
  const { title, places, reading, header, describe, chosen, ofFindings, isOpen } = options;
  const content = el("div.lines");
  const spacer = el("div.spacer", {}, content);
  const label = `${title}. Arrow keys move, Enter selects.`;
  const node = el(
    "div.scroller.fits",
    { tabindex: 0, role: "group", "aria-label": label },
    header,
    spacer,
  );
  /** @type {Layout | undefined} */
  let layout;
  /** @type {Place[][]} */
  let [hovered, selected] = [[], []];
  let [cursor, pointed, from, to] = [-1, -1, 0, 0];
  // In a list of examples, the one in view is marked and scrolled to.
  const own = linkedRuns(places, { example: context.example })[0];
  const here = !ofFindings && own && own[1] - own[0] === 1 && placeCount(places) > 1 ? own[0] : -1;

  /** @param {Layout} layout */
  function extent({ lines, lineHeight, linesInView }) {
    const whole = lines * lineHeight;
    const room = node.clientHeight - (header?.offsetHeight ?? 0);
    const view = clamp(room, lineHeight, Math.min(lines, linesInView) * lineHeight);
    return { whole, view, ratio: whole > TALLEST ? (whole - view) / (TALLEST - view) : 1 };
  }

  function fill(again = false) {
    if (!layout) return;
    const { view, ratio } = extent(layout);
    const { lines, lineHeight, drawLine } = layout;
    const offset = node.scrollTop * ratio;
    const first = clamp(Math.floor(offset / lineHeight) - 4, 0, lines);
    const last = Math.min(Math.ceil((offset + view) / lineHeight) + 4, lines);
    content.style.top = `${node.scrollTop - offset + first * lineHeight}px`;
    if (!again && first === from && last === to) return;
    /** @type {(start: number, end: number) => HTMLElement[]} */
    const drawn = (start, end) =>
      Array.from({ length: end - start }, (_, i) => drawLine(start + i));
    if (again || first >= to || last <= from) content.replaceChildren(...drawn(first, last));
    else {
      // The lines that stay in view are kept, so an ordinary scroll draws only one or two.
      for (; from < first; from++) content.firstChild.remove();
      for (; to > last; to--) content.lastChild.remove();
      content.prepend(...drawn(first, from));
      content.append(...drawn(to, last));
    }
    [from, to] = [first, last];
    mark();
  }

  function mark() {
    for (const item of content.querySelectorAll("[data-index]")) {
      const index = Number(item.dataset.index);
      const linked = (/** @type {Place} */ place) => isLinked(places, index, place);
      item.classList.toggle("tk-lit", index === pointed || hovered.some(linked));
      item.classList.toggle("tk-selected", isOpen ? isOpen(index) : selected.some(linked));
      item.classList.toggle("tk-here", index === here);
      item.classList.toggle("tk-cursor", index === cursor);
    }
  }

  /** @param {number} index */
  function scrollTo(index, centre = true) {
    const line = layout?.lineOf(index) ?? -1;
    if (!layout || line < 0) return;
    const { view, ratio } = extent(layout);
    const [top, offset] = [line * layout.lineHeight, node.scrollTop * ratio];
    const nearest = clamp(offset, top + layout.lineHeight - view, top);
    if (nearest === offset) return;
    const above = Math.floor((view / layout.lineHeight - 1) / 2) * layout.lineHeight;
    node.scrollTop = (centre ? top - above : nearest) / ratio;
    fill();
  }

  /** @param {number} index */
  function point(index) {
    if (index === pointed) return;
    pointed = index;
    reading.textContent = reading.title = index < 0 ? "" : describe(index);
    context.hover(index < 0 || isOpen ? [] : [placeAt(places, index)]);
  }

  /** @param {boolean} extend */
  function choose(extend) {
    chosen?.(cursor);
    if (!isOpen) context.select(placeAt(places, cursor), { extend });
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    if (!layout?.lines || event.target !== node) return;
    const { lines, lineHeight, lineOf, firstOf, across } = layout;
    const linesInView = Math.floor(extent(layout).view / lineHeight);
    const fresh = cursor < 0 || lineOf(cursor) < 0;
    const down = (/** @type {number} */ by) => firstOf(clamp(lineOf(cursor) + by, 0, lines - 1));
    const last = across ? placeCount(places) - 1 : firstOf(lines - 1);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowDown: down(1),
      ArrowUp: down(-1),
      PageDown: down(linesInView),
      PageUp: down(-linesInView),
      Home: firstOf(0),
      End: last,
      ...(across && { ArrowRight: cursor + across, ArrowLeft: cursor - across }),
    };
    if (event.key in moves) {
      cursor = fresh && event.key !== "End" ? firstOf(0) : clamp(moves[event.key], 0, last);
      scrollTo(cursor, false);
      point(cursor);
      if (event.shiftKey && !isOpen) context.select(placeAt(places, cursor), { extend: true });
    } else if ((event.key === "Enter" || event.key === " ") && !fresh) choose(false);
    else return;
    consume(event);
  }

  /** @param {any} event */
  const indexUnder = (event) => Number(event.target.closest("[data-index]")?.dataset.index ?? -1);
  node.addEventListener("scroll", () => fill());
  node.addEventListener("keydown", press);
  node.addEventListener("pointermove", (/** @type {Event} */ event) => point(indexUnder(event)));
  node.addEventListener("pointerleave", () => point(-1));
  node.addEventListener("blur", () => point(-1));
  node.addEventListener("click", (/** @type {MouseEvent} */ event) => {
    if (indexUnder(event) < 0) return;
    cursor = indexUnder(event);
    choose(event.shiftKey);
  });

  return {
    node,
    scrollTo,
    mark,
    /** @param {Layout} next */
    arrange(next) {
      const first = !layout;
      layout = next;
      const { lines, lineHeight, linesInView } = next;
      const above = header?.offsetHeight ?? 0;
      spacer.style.height = `${Math.min(lines * lineHeight, TALLEST)}px`;
      node.style.setProperty("--tk-line-height", `${lineHeight}px`);
      node.style.setProperty("--tk-most", `${linesInView * lineHeight + above}px`);
      Object.assign(node.dataset, { line: lineHeight, least: lineHeight + above });
      fill(true);
      // By then the list has been given its height.
      if (first && here >= 0) queueMicrotask(() => scrollTo(here));
    },
    /** @type {(hovered: Place[], selected: Place[]) => void} */
    light(nowHovered, nowSelected) {
      [hovered, selected] = [nowHovered, nowSelected];
      mark();
    },
    /** @param {Place} place */
    reveal(place) {
      const [run] = linkedRuns(places, place);
      if (run) scrollTo(run[0]);
    },
    /** @param {Place[]} at */
    resume([place]) {
      cursor = linkedRuns(places, place)[0]?.[0] ?? cursor;
      if (cursor >= 0) scrollTo(cursor, false);
      mark();
    },
  };
}
