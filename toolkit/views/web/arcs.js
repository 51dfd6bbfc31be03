/** Arcs over a line of words. An arc links to its head and tail, and so to its cells. */

import { clamp, consume, counted, direction, el, frame, quoted, ruler } from "./dom.js";
import { isLinked, placeAt } from "./places.js";

/** @import { ArcsData, Context, Panel, Place } from "./types.js" */

const [RISE, WORD_SPACE, LABEL_MARGIN] = [17, 8, 14]; // pixels

/** @type {(tag: string, attributes: Record<string, any>, ...children: any[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** @type {(data: ArcsData, context: Context) => Panel} */
export function arcsPanel(data, context) {
  const { labels, names, ends, levels } = data;
  const tally = el("span.count", {}, counted(names.length, "relation"));
  const { node, reading } = frame("arcs", data.title, [tally]);
  const label = `${data.title}. Arrow keys move, Enter selects.`;
  const dir = direction(labels);
  const scroller = el("div.arc-scroller", { tabindex: 0, role: "group", "aria-label": label, dir });
  node.append(scroller);
  /** @type {SVGElement[][]} */
  let [arcs, words] = [[], []];
  let cursor = -1;

  /** @type {(arc: number) => Place[]} */
  const endsOf = (arc) => [placeAt(data.heads, arc), placeAt(data.tails, arc)];
  /** @type {(arc: number, end: number) => number} */
  const wordOf = (arc, end) => (ends[arc * 4 + end * 2] + ends[arc * 4 + end * 2 + 1] - 1) >> 1;
  /**
   * Two places are a cell, which links to the arc from its row to its column.
   * @type {(arc: number, places: Place[]) => boolean}
   */
  const isLit = (arc, places) =>
    places.length === 2
      ? isLinked(data.heads, arc, places[0]) && isLinked(data.tails, arc, places[1])
      : places.some((at) => isLinked(data.heads, arc, at) || isLinked(data.tails, arc, at));

  /** Each word's middle. Words move apart where the name of an arc between them needs the room. */
  function middles() {
    const [wide, small] = [13, 10].map((size) => ruler(`${size}px ${context.theme().font}`));
    /** @type {[number, number][][]} */
    const needs = labels.map(() => []);
    names.forEach((name, arc) => {
      const [first, last] = [wordOf(arc, 0), wordOf(arc, 1)].sort((a, b) => a - b);
      if (first < last) needs[last].push([first, small(name) + LABEL_MARGIN + 8]);
    });
    /** @type {number[]} */
    const found = [];
    let edge = 0;
    labels.forEach((word, index) => {
      const spaced = needs[index].map(([first, room]) => found[first] + room);
      found.push(Math.max(edge + WORD_SPACE + wide(word) / 2, ...spaced));
      edge = found[index] + wide(word) / 2;
    });
    const width = edge + WORD_SPACE;
    return { width, xs: dir === "rtl" ? found.map((x) => width - x) : found };
  }

  function draw() {
    const { width, xs } = middles();
    const base = Math.max(...levels) * RISE + 10;
    arcs = names.map((name, arc) => {
      const [from, to] = [xs[wordOf(arc, 0)], xs[wordOf(arc, 1)]];
      const [side, top] = [to >= from ? 1 : -1, base - levels[arc] * RISE];
      const [head, tail] = [from + side * 4, from === to ? to + 16 : to - side * 3];
      const turn = side * Math.min(6, Math.abs(tail - head) / 2);
      const path = `M${head},${base}V${top + 6}q0,-6 ${turn},-6H${tail - turn}q${turn},0 ${turn},6`;
      return svg(
        "g",
        { class: "tk-arc", "data-arc": arc, style: `--tone:${context.colour("category", name)}` },
        svg("path", { d: `${path}V${base}m-3,-5l3,5l3,-5` }),
        svg("text", { x: (head + tail) / 2, y: top + 3 }, name),
      );
    });
    words = labels.map((word, index) =>
      svg(
        "text",
        { class: "tk-word", "data-tone": data.tones[index], x: xs[index], y: base + 15 },
        word,
      ),
    );
    scroller.replaceChildren(svg("svg", { width, height: base + 24 }, ...arcs, ...words));
    scroller.scrollTop = scroller.scrollHeight;
  }

  /** @param {number} arc */
  function point(arc) {
    const spelled = (/** @type {number} */ end) =>
      quoted(labels.slice(ends[arc * 4 + end], ends[arc * 4 + end + 1]).join(" "));
    reading.textContent = arc < 0 ? "" : `${spelled(0)} → ${spelled(2)}: ${names[arc]}`;
    context.hover(arc < 0 ? [] : endsOf(arc));
  }

  /** @param {number} arc */
  function choose(arc) {
    const [head, tail] = endsOf((cursor = arc));
    context.select(head, { also: tail });
  }

  /** @param {number} arc */
  function scrollTo(arc) {
    if (!arcs[arc]) return;
    const [view, { left, right }] = [scroller, arcs[arc]].map((x) => x.getBoundingClientRect());
    if (left < view.left || right > view.right) scroller.scrollLeft += left - view.left - 40;
  }

  /** @type {(event: any) => number} */
  const arcUnder = (event) => Number(event.target.closest("[data-arc]")?.dataset.arc ?? -1);
  scroller.addEventListener("pointermove", (/** @type {Event} */ event) => point(arcUnder(event)));
  scroller.addEventListener("pointerleave", () => point(-1));
  scroller.addEventListener("blur", () => point(-1));
  scroller.addEventListener("click", (/** @type {Event} */ event) => {
    if (arcUnder(event) >= 0) choose(arcUnder(event));
  });
  scroller.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
    const moves = { ArrowRight: cursor + 1, ArrowLeft: cursor - 1, Home: 0, End: names.length };
    const to = /** @type {Record<string, number>} */ (moves)[event.key];
    if (to !== undefined) {
      scrollTo((cursor = clamp(to, 0, names.length - 1)));
      point(cursor);
    } else if ((event.key === "Enter" || event.key === " ") && cursor >= 0) choose(cursor);
    else return;
    consume(event);
  });

  return {
    node,
    draw,
    light(hovered, selected) {
      arcs.forEach((arc, index) => {
        arc.classList.toggle("tk-lit", isLit(index, hovered));
        arc.classList.toggle("tk-selected", isLit(index, selected));
      });
      const lit = [...hovered, ...selected];
      words.forEach((word, index) =>
        word.classList.toggle(
          "tk-lit",
          lit.some((place) => isLinked(data.places, index, place)),
        ),
      );
    },
    reveal: (place) => scrollTo(names.findIndex((_, arc) => isLit(arc, [place]))),
    resume(places) {
      cursor = names.findIndex((_, arc) => isLit(arc, places));
    },
  };
}
