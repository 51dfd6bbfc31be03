/** A run of tokens, or a stack of runs, wrapped like text. The tokens of one word touch. */

import { counted, direction, el, frame, legible, quoted, ruler } from "./dom.js";
import { itemList } from "./items.js";
import { placeAt, placeText } from "./places.js";

/** @import { Context, Panel, StripData } from "./types.js" */

const ADDED_TONES = ["special", "padding"];
const NAMED_TONES = ["sensitive", ...ADDED_TONES];
const [CHIP_PADDING, PIECE_GAP, CHIP_GAP, WORD_GAP] = [10, 1, 3, 7];

/**
 * A token as the reader chose to have it spelled.
 * @type {(strip: StripData, index: number, context: Context) => string}
 */
export const spelling = (strip, index, context) =>
  legible((context.memory.raw && strip.pieces ? strip.pieces : strip.labels)[index]);

/**
 * The tones that need explaining, as a key.
 * @type {(strips: StripData[], context: Context) => HTMLElement}
 */
export function toneKey(strips, context) {
  const used = NAMED_TONES.filter((tone) => strips.some((strip) => strip.tones.includes(tone)));
  const swatch = (/** @type {string} */ tone) =>
    el("i.swatch", { style: `--tone:${context.colour(tone)}` });
  return el("div.key", {}, ...used.map((tone) => el("span", {}, swatch(tone), tone)));
}

/** @type {(data: StripData, context: Context) => Panel} */
export function stripPanel(data, context) {
  const count = data.labels.length;
  const strips = data.stack ?? [data];
  const key = toneKey(strips, context);
  if (data.changed?.includes(1)) key.append(el("span", {}, el("i.swatch.changed"), "changed"));
  const { node, reading } = frame("strip", data.title, [
    // These fold long stretches away, so their items are not their tokens.
    ...(data.stack || data.heat ? [] : [el("span.count", {}, counted(count, "token"))]),
    key,
  ]);
  const list = itemList(context, { ...data, reading, describe });
  const isText = (/** @type {number} */ index) => !ADDED_TONES.includes(data.tones[index]);
  const dir = direction(data.labels.filter((_, index) => isText(index)));
  node.append(list.node);

  /** @param {number} index */
  function describe(index) {
    const parts = [
      ...strips.flatMap(({ title, labels, ids }) => [
        (data.stack ? `${title} ` : "") + quoted(legible(labels[index])),
        ids && (ids[index] >= 0 || !(data.stack || data.heat)) && `id ${ids[index]}`,
      ]),
      placeText(placeAt(data.places, index)),
      NAMED_TONES.includes(data.tones[index]) && data.tones[index],
      data.notes?.[index],
      data.flags?.[index] && "has a finding",
    ];
    return parts.filter(Boolean).join(" · ");
  }

  /**
   * The space after a token: none inside a word, and more between words.
   * @param {number} index
   */
  function gapAfter(index) {
    const { places } = data;
    const [own, next] = [index * 7 + 5, index * 7 + 12]; // where the two ranges of words begin
    if (places[own] >= places[own + 1]) return CHIP_GAP;
    return places[next] < Math.min(places[next + 1], places[own + 1]) ? PIECE_GAP : WORD_GAP;
  }

  /** @type {(strip: StripData, index: number) => HTMLElement} */
  function chip(strip, index) {
    const tone = strip.tones[index];
    const colour = context.colour(tone, (strip.names ?? strip.notes)?.[index]);
    const style = `--tone:${colour};--heat:${strip.heat?.[index] ?? 0}`;
    return el("bdi.chip", { "data-tone": tone, style }, spelling(strip, index, context));
  }

  /** @type {(index: number, width: number) => HTMLElement} */
  const token = (index, width) =>
    el(
      `span.token${data.changed?.[index] ? ".changed" : ""}`,
      {
        "data-index": index,
        "data-flag": data.flags?.[index] || null,
        style: `width:${width}px;margin-inline-end:${gapAfter(index)}px`,
      },
      ...strips.map((strip) => chip(strip, index)),
      data.notes && el("bdi.note", {}, data.notes[index]),
    );

  /**
   * Words written the other way keep their own order, as they do in running text.
   * @type {(start: number, end: number, widths: Int32Array) => HTMLElement}
   */
  function drawLine(start, end, widths) {
    const names = data.stack?.map(({ title }) => el("bdi", {}, title));
    const line = el("div.line", { dir }, names && el("span.margin", {}, ...names));
    /** @type {HTMLElement | null} */
    let run = null;
    for (let index = start; index < end; index++) {
      const label = data.labels[index].replace(/‹.*?›/g, "");
      // Punctuation and pieces of a character go with the word that they are in.
      const inWord = index > start && gapAfter(index - 1) === PIECE_GAP && !/\p{L}/u.test(label);
      const own = /\p{L}/u.test(label) && isText(index) ? direction([label]) : dir;
      if (!inWord)
        run = own === dir ? null : (run ?? line.appendChild(el("span.run", { dir: own })));
      (run ?? line).append(token(index, widths[index]));
      run?.style.setProperty("margin-inline-start", `${gapAfter(index)}px`);
    }
    return line;
  }

  function draw() {
    const [wide, small] = [12, 10].map((size) => ruler(`${size}px ${context.theme().font}`));
    const names = data.stack?.map(({ title }) => wide(title) + CHIP_PADDING) ?? [0];
    const margin = Math.min(Math.max(...names), node.clientWidth / 3);
    const room = node.clientWidth - 24 - margin;
    node.style.setProperty("--tk-margin", `${margin}px`);
    const widths = new Int32Array(count);
    /** @type {number[]} */
    const starts = [];
    for (let index = 0, used = Infinity; index < count; index++) {
      let text = 0;
      for (const x of strips) text = Math.max(text, wide(spelling(x, index, context)) + CHIP_PADDING);
      widths[index] = Math.min(Math.max(text, small(data.notes?.[index] ?? "") + 4), room);
      if (used + widths[index] > room) {
        starts.push(index);
        used = 0;
      }
      used += widths[index] + gapAfter(index);
    }
    list.arrange({
      lines: starts.length,
      lineHeight: data.stack ? strips.length * 24 + 14 : data.notes ? 42 : 28,
      linesInView: Math.ceil((data.heat ? 9 : 6) / Math.sqrt(strips.length)),
      across: dir === "rtl" ? -1 : 1,
      firstOf: (line) => starts[line],
      lineOf: (index) => starts.findLastIndex((start) => start <= index),
      drawLine: (line) => drawLine(starts[line], starts[line + 1] ?? count, widths),
    });
  }

  return { node, draw, light: list.light, reveal: list.reveal, resume: list.resume };
}
