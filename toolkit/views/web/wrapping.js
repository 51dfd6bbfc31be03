/**
 * Where words and arcs lie when the text is wrapped. An arc between two lines runs to the edge of
 * one and comes in at the edge of the other. Such pieces are drawn as one where they have the same
 * name, span and direction. Positions count from where a line begins.
 */

import { clamp, quoted } from "./dom.js";

/** @import { ArcsData, Span } from "./types.js" */

/**
 * @typedef {{left: number, right: number, level: number}} Stretch It is given a level from 1.
 * @typedef {Stretch & {span: string}} Bracket
 * @typedef {{x: number, bracket?: Bracket}} End With no bracket, it is at the line's edge.
 * @typedef {Stretch & {arcs: number[], from: End, to: End, label: string, middle: number}} Piece
 * @typedef {{words: number[], brackets: Bracket[], pieces: Piece[]}} Line
 * @typedef {(text: string) => number} Measure
 */

// In pixels.
const WORD_SPACE = 7;
const LABEL_MARGIN = 12;
const WIDEST_SPREAD = 90; // between two words, for the sake of a name; a longer one overhangs
const QUOTED_LETTERS = 18; // of the phrase at an arc's other end

/**
 * Shorter stretches first, each at the lowest level that is free all along it.
 * @param {Stretch[]} stretches
 */
function stack(stretches) {
  /** @type {Stretch[][]} */
  const levels = [];
  for (const one of stretches.toSorted((a, b) => a.right - a.left - (b.right - b.left))) {
    const isClear = (/** @type {Stretch} */ other) =>
      other.right <= one.left || one.right <= other.left;
    const free = levels.findIndex((others) => others.every(isClear));
    one.level = free < 0 ? levels.push([]) : free + 1;
    levels[one.level - 1].push(one);
  }
}

/** @type {(data: ArcsData, arc: number, end: number) => Span} */
const wordsAt = ({ ends }, arc, end) => [ends[arc * 4 + end * 2], ends[arc * 4 + end * 2 + 1]];

/** @param {Span} span */
const middleWord = ([start, end]) => (start + end - 1) >> 1;

/**
 * The phrase at an arc's head (0) or tail (1).
 * @type {(data: ArcsData, arc: number, end: number) => string}
 */
export const phraseAt = (data, arc, end) => data.labels.slice(...wordsAt(data, arc, end)).join(" ");

/**
 * Each word's line and edges. Words move apart where the name of an arc between them needs room.
 * @type {(data: ArcsData, width: number, ofWord: Measure, ofName: Measure) =>
 *   {line: number, left: number, right: number}[]}
 */
function placeWords(data, width, ofWord, ofName) {
  /** @type {[number, number][][]} */
  const needs = data.labels.map(() => []);
  data.names.forEach((name, arc) => {
    const ends = [0, 1].map((end) => middleWord(wordsAt(data, arc, end)));
    const room = Math.min(ofName(name) + 2 * LABEL_MARGIN, WIDEST_SPREAD);
    if (ends[0] !== ends[1]) needs[Math.max(...ends)].push([Math.min(...ends), room]);
  });
  /** @type {ReturnType<typeof placeWords>} */
  const boxes = [];
  let line = 0;
  data.labels.forEach((word, index) => {
    const wide = ofWord(word);
    let left = (boxes.at(-1)?.right ?? 0) + WORD_SPACE;
    for (const [other, room] of needs[index]) {
      const box = boxes[other];
      if (box.line === line) left = Math.max(left, (box.left + box.right - wide) / 2 + room);
    }
    if (index && left + wide > width - WORD_SPACE) {
      line++;
      left = WORD_SPACE;
    }
    boxes.push({ line, left, right: left + wide });
  });
  return boxes;
}

/**
 * @type {(data: ArcsData, width: number, ofWord: Measure, ofName: Measure) =>
 *   {lines: Line[], middles: number[]}}
 */
export function wrapArcs(data, width, ofWord, ofName) {
  const boxes = placeWords(data, width, ofWord, ofName);
  /** @type {Line[]} */
  const lines = [];
  boxes.forEach(({ line }, word) =>
    (lines[line] ??= { words: [], brackets: [], pieces: [] }).words.push(word),
  );

  /**
   * A span has a bracket on each of its lines. Its arcs end on the one over its middle word.
   * @param {Span} words
   */
  function anchorOf(words) {
    const span = String(words);
    for (const { line, left, right } of boxes.slice(...words)) {
      const bracket = lines[line].brackets.find((other) => other.span === span);
      if (bracket) bracket.right = Math.max(bracket.right, right);
      else lines[line].brackets.push({ span, left, right, level: 0 });
    }
    const { line } = boxes[middleWord(words)];
    const bracket = /** @type {Bracket} */ (lines[line].brackets.find((x) => x.span === span));
    return { line, bracket, x: (bracket.left + bracket.right) / 2 };
  }

  /** @type {(line: number, arcs: number[], from: End, to: End, label: string) => void} */
  function addPiece(line, arcs, from, to, label) {
    const half = ofName(label) / 2 + 2;
    const reach = Math.sign(to.x - from.x) * (half + 8);
    let middle = (from.x + to.x) / 2;
    if (!to.bracket) middle = from.x + reach;
    if (!from.bracket) middle = to.x - reach;
    middle = clamp(middle, half, width - half);
    const left = Math.min(from.x, to.x, middle - half);
    const right = Math.max(from.x, to.x, middle + half);
    lines[line].pieces.push({ arcs, from, to, label, middle, left, right, level: 0 });
  }

  /** @type {(arc: number, end: number) => string} */
  function briefly(arc, end) {
    const letters = Array.from(phraseAt(data, arc, end));
    const rest = letters.length > QUOTED_LETTERS ? "…" : "";
    return quoted(letters.slice(0, QUOTED_LETTERS).join("") + rest);
  }

  /** @type {Map<string, {line: number, from: End, to: End, arcs: number[]}>} */
  const crossing = new Map();
  /** @type {(line: number, arc: number, from: End, to: End) => void} */
  function addCrossing(line, arc, from, to) {
    const key = JSON.stringify([line, data.names[arc], data.lost?.[arc], from, to]);
    if (!crossing.get(key)?.arcs.push(arc)) crossing.set(key, { line, from, to, arcs: [arc] });
  }

  data.names.forEach((name, arc) => {
    const head = anchorOf(wordsAt(data, arc, 0));
    const tail = anchorOf(wordsAt(data, arc, 1));
    const side = Math.sign(tail.line - head.line || tail.x - head.x);
    // An arc leaves a little to one side of a bracket's middle, clear of the arrows that come in.
    head.x += side ? side * 4 : -5;
    tail.x += side ? 0 : 5;
    if (head.line === tail.line) return addPiece(head.line, [arc], head, tail, name);
    const [out, back] = side > 0 ? [width, 0] : [0, width];
    addCrossing(head.line, arc, head, { x: out });
    addCrossing(tail.line, arc, { x: back }, tail);
  });
  for (const { line, from, to, arcs } of crossing.values()) {
    const other = from.bracket ? `to ${briefly(arcs[0], 1)}` : `from ${briefly(arcs[0], 0)}`;
    const more = arcs.length > 1 ? ` and ${arcs.length - 1} more` : "";
    addPiece(line, arcs, from, to, `${data.names[arcs[0]]}, ${other}${more}`);
  }
  for (const { brackets, pieces } of lines) {
    stack(brackets);
    stack(pieces);
  }
  return { lines, middles: boxes.map(({ left, right }) => (left + right) / 2) };
}
