/** Arcs over wrapped words. An arc links to its head and tail, and so to its cells. */

import { clamp, consume, counted, direction, el, frame, quoted, ruler, scaleOf } from "./dom.js";
import { isLinked, placeAt } from "./places.js";
import { phraseAt, wrapArcs } from "./wrapping.js";

/** @import { ArcsData, Context, Panel, Place } from "./types.js" */
/** @import { End, Line, Piece } from "./wrapping.js" */

// In pixels.
const RISE = 15; // from one level of arcs to the next
const BRACKET_RISE = 4;
const WORD_LINE = 24;
const SCROLL_BAR = 16;

/** @type {(tag: string, attributes: Record<string, any>, ...children: any[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** @type {(data: ArcsData, context: Context) => Panel} */
export function arcsPanel(data, context) {
  const { labels, names } = data;
  const tally = el("span.count", {}, counted(names.length, "relation"));
  const { node, reading } = frame("arcs", data.title, [tally]);
  const label = `${data.title}. Arrow keys move, Enter selects.`;
  const dir = direction(labels);
  const scroller = el("div.arc-scroller.fits", { tabindex: 0, role: "group", "aria-label": label });
  node.append(scroller);
  /** @type {SVGElement[][]} */
  let [arcs, words] = [[], []];
  let cursor = -1;

  /** @type {(arc: number) => Place[]} */
  const endsOf = (arc) => [placeAt(data.heads, arc), placeAt(data.tails, arc)];
  /**
   * Two places are a cell, which links to the arc from its row to its column.
   * @type {(arc: number, places: Place[]) => boolean}
   */
  const isLit = (arc, places) =>
    places.length === 2
      ? isLinked(data.heads, arc, places[0]) && isLinked(data.tails, arc, places[1])
      : places.some((at) => isLinked(data.heads, arc, at) || isLinked(data.tails, arc, at));

  /**
   * Draw one line of words with its brackets and arcs, and give where the next one begins.
   * @type {(line: Line, top: number, middles: number[], across: (x: number) => number,
   *   brackets: SVGElement) => number}
   */
  function drawLine(line, top, middles, across, brackets) {
    const floor = top + Math.max(0, ...line.pieces.map(({ level }) => level)) * RISE + 12;
    const base = floor + Math.max(0, ...line.brackets.map(({ level }) => level)) * BRACKET_RISE;
    for (const { left, right, level } of line.brackets) {
      const d = `M${across(left)},${base - level * BRACKET_RISE + 3}v-3H${across(right)}v3`;
      brackets.append(svg("path", { class: "tk-extent", d }));
    }
    for (const word of line.words) {
      const attributes = { x: across(middles[word]), y: base + 12, direction: dir };
      const look = { class: "tk-word", "data-tone": data.tones[word] };
      words.push(svg("text", { ...attributes, ...look }, labels[word]));
    }

    /** @param {End} end */
    const footOf = ({ bracket }) => base - (bracket?.level ?? 0) * BRACKET_RISE;
    /** @param {Piece} piece */
    function pathOf({ from, to, level }) {
      const [head, tail] = [across(from.x), across(to.x)];
      const y = floor - level * RISE + 2;
      const turn = clamp((tail - head) / 2, -5, 5);
      const up = from.bracket ? `M${head},${footOf(from)}V${y + 5}q0,-5 ${turn},-5` : `M${head},${y}`;
      const down = `H${tail - turn}q${turn},0 ${turn},5V${footOf(to) - 1}m-3,-5l3,5l3,-5`;
      return up + (to.bracket ? down : `H${tail}`);
    }
    for (const piece of line.pieces) {
      const at = { x: across(piece.middle), y: floor - piece.level * RISE - 1 };
      for (const arc of piece.arcs)
        arcs[arc].append(svg("path", { d: pathOf(piece) }), svg("text", at, piece.label));
    }
    return base + WORD_LINE - 6;
  }

  function draw() {
    const width = node.clientWidth - SCROLL_BAR;
    const [ofWord, ofName] = [14, 11].map((size) => ruler(`${size}px ${context.theme().get("sans")}`));
    const { lines, middles } = wrapArcs(data, width, ofWord, ofName);
    const across = (/** @type {number} */ x) => (dir === "rtl" ? width - x : x);
    const brackets = svg("g", {});
    words = [];
    arcs = names.map((name, arc) => {
      const style = `--tone:${context.colour("category", name)}`;
      const look = data.lost?.[arc] ? "tk-arc tk-lost" : "tk-arc";
      return svg("g", { class: look, "data-arc": arc, style });
    });
    let height = 0;
    for (const line of lines) height = drawLine(line, height, middles, across, brackets);
    scroller.replaceChildren(svg("svg", { width, height }, brackets, ...arcs, ...words));
  }

  /** @param {number} arc */
  function point(arc) {
    const [head, tail] = arc < 0 ? [] : [0, 1].map((end) => quoted(phraseAt(data, arc, end)));
    const caveat = data.lost?.[arc] ? ", which has no cell" : "";
    reading.textContent = arc < 0 ? "" : `${head} → ${tail}: ${names[arc]}${caveat}`;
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
    const view = scroller.getBoundingClientRect();
    const { top, bottom } = arcs[arc].children[0].getBoundingClientRect();
    // The words under an arc matter more than its top.
    const below = (bottom - view.bottom) / scaleOf(node) + WORD_LINE;
    if (top < view.top || below > 0) scroller.scrollTop += below;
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
    reveal(place) {
      // Of the arcs at this place, the one that is pointed at or selected comes first.
      const linked = [...names.keys()].filter((arc) => isLit(arc, [place]));
      scrollTo(linked.find((arc) => arcs[arc]?.matches(".tk-lit, .tk-selected")) ?? linked[0]);
    },
    resume(places) {
      cursor = names.findIndex((_, arc) => isLit(arc, places));
    },
  };
}
