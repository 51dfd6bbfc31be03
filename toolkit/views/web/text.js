/**
 * Text with marked spans. It stays ordinary text, so the browser shapes, orders and selects it.
 * Long text is cut into blocks, which get their marks when they come into view.
 *
 * Offsets here count UTF-16 units, as the browser does. Places count characters, as Python does.
 */

import { clamp, consume, directionMark, el, frame, quoted, scaleOf } from "./dom.js";
import { placeAt, placeCount, placeText } from "./places.js";

/** @import { Context, Panel, Place, Span, TextData } from "./types.js" */
/** @typedef {{index: number, start: number, end: number}} Mark */
/** @typedef {{start: number, end: number, node: HTMLElement, glow?: HTMLElement}} Block */

const BLOCK_LENGTH = 3000;
const PROSE_LINE = 28; // pixels, as in the stylesheet

/**
 * Conversions between offsets and characters.
 * @type {(text: string, first: number) => Record<string, (at: number) => number>}
 */
function offsetsOf(text, first) {
  const pairs = Array.from(text.matchAll(/[\u{10000}-\u{10ffff}]/gu), (match) => match.index);
  /**
   * How many pairs pass a test that holds for the first few.
   * @param {(i: number) => boolean} test
   */
  const leading = (test) => {
    let [low, high] = [0, pairs.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (test(middle)) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  return {
    toChar: (offset) => first + offset - leading((i) => pairs[i] < offset),
    toOffset: (char) =>
      clamp(char - first + leading((i) => pairs[i] - i < char - first), 0, text.length),
  };
}

/**
 * Blocks end at a line end if they can, else at a space.
 * @type {(text: string) => Block[]}
 */
function blocksOf(text) {
  const blocks = [];
  for (let start = 0, end = 0; start < text.length; start = end) {
    const piece = text.slice(start, start + BLOCK_LENGTH).replace(/[\ud800-\udbff]$/, "");
    const cut = piece.lastIndexOf("\n") + 1 || piece.lastIndexOf(" ") + 1 || piece.length;
    end = text.length - start > BLOCK_LENGTH ? start + cut : text.length;
    blocks.push({ start, end, node: el("div.block", {}, text.slice(start, end)) });
  }
  return blocks;
}

/**
 * The part of a block between two offsets.
 * @type {(block: Block, start: number, end: number) => Range}
 */
function rangeIn(block, start, end) {
  const range = new Range();
  const walker = document.createTreeWalker(block.node, NodeFilter.SHOW_TEXT);
  for (let at = block.start; at < end && walker.nextNode();) {
    const node = /** @type {Text} */ (walker.currentNode);
    if (at <= Math.max(start, block.start)) range.setStart(node, clamp(start - at, 0, node.length));
    range.setEnd(node, clamp(end - at, 0, node.length));
    at += node.length;
  }
  return range;
}

/**
 * How much text lies inside `parent` before a point.
 * @type {(parent: Node, node: Node, offset: number) => number}
 */
function textBefore(parent, node, offset) {
  const range = new Range();
  range.selectNodeContents(parent);
  const side = range.comparePoint(node, offset);
  if (side === 0) range.setEnd(node, offset);
  return side < 0 ? 0 : range.toString().length;
}

/** @type {(data: TextData, context: Context) => Panel} */
export function textPanel(data, context) {
  const { text, editable } = data;
  const { toChar, toOffset } = offsetsOf(text, data.start);
  const words = new Intl.Segmenter(undefined, { granularity: "word" }).segment(text);
  const blocks = blocksOf(text);
  const dividers = new Map(data.dividers.map(([at, name]) => [toOffset(data.start + at), name]));
  const { node, reading } = frame("text", data.title);
  const label = `${data.title}. Arrow keys move by word, Enter selects.`;
  const body = el("div.prose.fits", { tabindex: 0, role: "group", "aria-label": label });
  Object.assign(body.dataset, { line: PROSE_LINE, least: PROSE_LINE + 8 });
  body.classList.toggle("tk-tall", data.is_main);
  for (const block of blocks) body.append(block.node);
  node.append(text ? body : el("div.empty", {}, "The text is empty."));

  /**
   * The marks that overlap a stretch. The narrowest is first, since that is the one that shows.
   * @type {(from: number, to: number) => Mark[]}
   */
  function marksIn(from, to) {
    const [first, last, marks] = [toChar(from), toChar(to), /** @type {Mark[]} */ ([])];
    for (let index = 0; index < placeCount(data.places); index++) {
      const start = data.places[index * 7 + 1];
      const end = data.places[index * 7 + 2];
      if (start < end && start < last && first < end)
        marks.push({ index, start: toOffset(start), end: toOffset(end) });
    }
    return marks.sort((a, b) => a.end - a.start - (b.end - b.start));
  }
  /** @type {Place[][]} */
  let [hovered, selected] = [[], []];
  /** @type {Span | undefined} */
  let cursor;
  let pointed = "";

  /** @param {Block} block */
  function decorate(block) {
    if (block.glow) return;
    const inside = marksIn(block.start, block.end);
    const edges = inside.flatMap(({ start, end }) =>
      [start, end].map((at) => clamp(at, block.start, block.end)),
    );
    const breaks = [...dividers.keys()].filter((at) => block.start < at && at < block.end);
    const cuts = [...new Set([block.start, block.end, ...edges, ...breaks])].sort((a, b) => a - b);
    const pieces = cuts.slice(1).map((end, i) => {
      const over = inside.filter((mark) => mark.start < end && cuts[i] < mark.end);
      if (!over.length) return text.slice(cuts[i], end);
      // A context only underlines, so it leaves the fill to any other mark.
      const fills = over.filter(({ index }) => data.tones[index] !== "context");
      const [top, line] = [fills[0] ?? over[0], over.find((mark) => !fills.includes(mark))];
      const colourOf = (/** @type {Mark} */ { index }) =>
        context.colour(data.tones[index], data.labels[index]);
      const ending = over.filter((mark) => mark.end === end);
      const names = new Set(ending.map(({ index }) => data.labels[index]));
      const tag = [...names].filter(Boolean).join(", ") || null;
      const attributes = {
        style: `--tone:${colourOf(top)};--line:${colourOf(line ?? top)}`,
        "data-tone": data.tones[top.index],
        "data-label": tag,
        "data-direction": tag && directionMark(text.slice(Math.max(block.start, end - 200), end)),
      };
      return el(
        `span.mark${fills.length > 1 ? ".nested" : ""}`,
        attributes,
        text.slice(cuts[i], end),
      );
    });
    const divided = pieces.flatMap((piece, i) => {
      const name = dividers.get(cuts[i]);
      return name === undefined ? [piece] : [el("span.divider", { "data-name": name }), piece];
    });
    block.node.replaceChildren(...divided, (block.glow = el("div.glow")));
  }

  /** @type {(place: Place) => Span | null} */
  function spanOf(place) {
    const chars = place.example === context.example && context.charsOf(place);
    if (!chars) return null;
    const [start, end] = chars.map(toOffset);
    return start < end ? [start, end] : null;
  }

  /**
   * Where labels link their marks: all the marks with the label of the narrowest one at a place.
   * @type {(place: Place) => Span[]}
   */
  function namesakes(place) {
    const span = data.links_labels && spanOf(place);
    const own = span && marksIn(...span).find(({ start, end }) => start <= span[0] && span[1] <= end);
    const name = own && data.labels[own.index];
    const marks = name ? marksIn(0, text.length) : [];
    return marks.filter(({ index }) => data.labels[index] === name).map((x) => [x.start, x.end]);
  }

  function draw() {
    const scale = scaleOf(node);
    const alike = (hovered.length ? hovered : selected).flatMap(namesakes);
    body.classList.toggle("tk-singled", alike.length > 0);
    const spans = [
      ...alike.map((span) => ({ span, spec: "i.namesake" })),
      ...selected.map((place) => ({ span: spanOf(place), spec: "i.selected" })),
      ...hovered.map((place) => ({ span: spanOf(place), spec: "i.lit" })),
    ];
    for (const block of blocks) {
      const boxes = [];
      for (const { span, spec } of spans) {
        if (!block.glow || !span || span[0] >= block.end || span[1] <= block.start) continue;
        const corner = block.node.getBoundingClientRect();
        for (const { x, y, width, height } of rangeIn(block, ...span).getClientRects()) {
          const position = `left:${(x - corner.x) / scale}px;top:${(y - corner.y) / scale}px`;
          const style = `${position};width:${width / scale}px;height:${height / scale}px`;
          if (width) boxes.push(el(spec, { style }));
        }
      }
      if (boxes.length || block.glow?.firstChild) block.glow?.replaceChildren(...boxes);
    }
  }

  /** @param {Span | null} span */
  function scrollTo(span) {
    const block = span && blocks.find(({ end }) => span[0] < end);
    if (!block) return;
    decorate(block);
    const view = body.getBoundingClientRect();
    const { top, bottom } = rangeIn(block, span[0], span[0] + 1).getBoundingClientRect();
    if (top >= view.top && bottom <= view.bottom) return;
    const centred = body.scrollTop + (top - view.top - view.height / 2) / scaleOf(node) + 10;
    body.scrollTop = Math.round(centred / PROSE_LINE) * PROSE_LINE;
  }

  /** @type {(span: Span) => Place} */
  const placeOf = ([start, end]) => ({
    example: context.example,
    chars: [toChar(start), toChar(end)],
  });

  /** @type {(offset: number) => Span | undefined} */
  function wordAt(offset) {
    const word = words.containing(offset);
    return word && [word.index, word.index + word.segment.length];
  }

  /**
   * The narrowest mark under the pointer, else the word there.
   * @param {MouseEvent} event
   */
  function under({ clientX: x, clientY: y, target }) {
    const block = blocks.find(({ node }) => node.contains(/** @type {Node} */ (target)));
    const caret = document.caretPositionFromPoint?.(x, y);
    const range = caret ? null : document.caretRangeFromPoint?.(x, y);
    const [parent, within] = caret
      ? [caret.offsetNode, caret.offset]
      : [range?.startContainer, range?.startOffset];
    if (!block || !parent) return;
    // A caret lies between two characters, and the pointer may be on either, or on neither.
    const after = block.start + textBefore(block.node, parent, within ?? 0);
    const offset = [after, after - 1].find((at) => {
      const word = at >= block.start && at < block.end && wordAt(at);
      const boxes = word ? [...rangeIn(block, ...word).getClientRects()] : [];
      return boxes.some(
        (box) => box.left <= x && x <= box.right && box.top - 4 <= y && y <= box.bottom + 4,
      );
    });
    if (offset === undefined) return;
    const near = marksIn(offset - 1, offset + 2); // a character may take two units
    const mark = near.find(({ start, end }) => start <= offset && offset < end);
    return mark ? placeAt(data.places, mark.index) : placeOf(/** @type {Span} */ (wordAt(offset)));
  }

  /** @param {Place} [place] */
  function point(place) {
    if (pointed === String(place?.chars)) return;
    pointed = String(place?.chars);
    const span = place && spanOf(place);
    const over = span ? marksIn(...span).filter((x) => x.start <= span[0] && span[1] <= x.end) : [];
    const names = over.map(
      ({ index }) => data.labels[index] || (data.tones[index] === "sensitive" && "sensitive"),
    );
    // Characters before the example's own have no number that Python would know.
    const where = place && (place.chars?.[0] ?? 0) >= 0 && placeText(place);
    const parts = span ? [quoted(text.slice(...span).slice(0, 200)), where, ...new Set(names)] : [];
    reading.textContent = reading.title = parts.filter(Boolean).join(" · ");
    context.hover(place ? [place] : []);
  }

  /**
   * A drag selects exactly its characters, and a click what is under it.
   * @param {MouseEvent} event
   */
  function release(event) {
    const selection = getSelection();
    const range = selection?.rangeCount ? selection.getRangeAt(0) : null;
    const start = range ? textBefore(body, range.startContainer, range.startOffset) : 0;
    const end = range ? textBefore(body, range.endContainer, range.endOffset) : 0;
    const place = start < end ? placeOf([start, end]) : under(event);
    if (!place) return;
    cursor = spanOf(place) ?? cursor;
    context.select(place, { editable, extend: event.shiftKey && start >= end });
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    const forward = event.key === "ArrowRight" || event.key === "Home";
    if (forward || event.key === "ArrowLeft" || event.key === "End") {
      const from = event.key.startsWith("Arrow") && cursor ? cursor : [text.length, 0];
      let next = wordAt(forward ? from[1] : from[0] - 1);
      while (next && !text.slice(...next).trim()) next = wordAt(forward ? next[1] : next[0] - 1);
      cursor = next ?? cursor;
      if (!cursor) return;
      scrollTo(cursor);
      point(placeOf(cursor));
      if (event.shiftKey) context.select(placeOf(cursor), { editable, extend: true });
    } else if ((event.key === "Enter" || event.key === " ") && cursor) {
      context.select(placeOf(cursor), { editable });
    } else return;
    consume(event);
  }

  const watcher = new IntersectionObserver(
    (entries) => {
      const seen = new Set(
        entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target),
      );
      blocks.filter((block) => seen.has(block.node)).forEach(decorate);
      draw();
    },
    { root: body, rootMargin: "200px" },
  );
  for (const block of blocks.slice(1)) watcher.observe(block.node);
  blocks.slice(0, 1).forEach(decorate);
  context.signal.addEventListener("abort", () => watcher.disconnect());

  body.addEventListener("pointermove", (/** @type {MouseEvent} */ event) =>
    point(event.buttons ? undefined : under(event)),
  );
  body.addEventListener("pointerleave", () => point());
  body.addEventListener("blur", () => point());
  body.addEventListener("keydown", press);
  body.addEventListener("mousedown", (/** @type {MouseEvent} */ event) => {
    if (event.button) return;
    if (!event.shiftKey) getSelection()?.removeAllRanges();
    // A drag may end anywhere on the page.
    document.addEventListener("mouseup", release, { once: true, signal: context.signal });
  });

  return {
    node,
    draw,
    reveal(place) {
      scrollTo(spanOf(place));
      draw();
    },
    resume([place]) {
      cursor = spanOf(place) ?? cursor;
      scrollTo(cursor ?? null);
    },
    light(nowHovered, nowSelected) {
      [hovered, selected] = [nowHovered, nowSelected];
      draw();
    },
  };
}
