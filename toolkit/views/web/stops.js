/** The places that a view opens on, and that the keyboard jumps between. */

import { placeAt, placeCount, samePlace } from "./places.js";

/** @import { Outline, Page, Place } from "./types.js" */

/** @type {(page: Page) => Place[]} */
export function secretsOf(page) {
  const axes = page.panels.map((panel) => panel.rows ?? panel);
  const { tones, places, type } = axes.find(({ tones }) => tones?.includes("sensitive")) ?? {};
  /** @type {string[]} */
  const all = tones ?? [];
  const opens = (/** @type {number} */ i) => type === "text" || all[i - 1] !== "sensitive";
  return all.flatMap((tone, i) => (tone === "sensitive" && opens(i) ? [placeAt(places, i)] : []));
}

/**
 * The first item of a text or a strip that has the tone which matters most there. A text that
 * begins before its example opens where the example does.
 * @type {(panel: any, example: number) => Place | undefined}
 */
export function firstMarked({ tones = [], places, start }, example) {
  if (start < 0) return { example, chars: [0, 1] };
  const marked = ["alert", "accent", "category"].map((tone) => tones.indexOf(tone));
  const index = marked.find((first) => first >= 0);
  return index === undefined ? undefined : placeAt(places, index);
}

/** @type {(outline: Outline, wanted?: (severity: string) => boolean) => Place[]} */
export const findingsOf = (outline, wanted = () => true) =>
  outline.findings
    .filter(({ severity }) => wanted(severity))
    .flatMap(({ places }) =>
      Array.from({ length: placeCount(places) }, (_, i) => placeAt(places, i)),
    );

/** @type {(a: Place, b: Place) => number} */
function order(a, b) {
  const kind = /** @type {const} */ (["chars", "tokens", "words"]).find((x) => a[x] && b[x]);
  const ranged = (/** @type {Place} */ at) => Number(Boolean(at.chars || at.tokens || at.words));
  const along = kind ? (a[kind]?.[0] ?? 0) - (b[kind]?.[0] ?? 0) : ranged(a) - ranged(b);
  return a.example - b.example || along;
}

/**
 * The stop after a place, or before it, going round at the ends.
 * @type {(stops: Place[], from: Place | undefined, example: number, forward: boolean) =>
 *   Place | undefined}
 */
export function nextStop(stops, from, example, forward) {
  const sorted = stops.toSorted((a, b) => (forward ? order(a, b) : order(b, a)));
  if (!from) return sorted.find((stop) => stop.example === example) ?? sorted[0];
  const at = sorted.findLastIndex((stop) => samePlace(stop, from));
  const past = sorted.find((stop) => order(stop, from) * (forward ? 1 : -1) > 0);
  return (at < 0 ? past : sorted[at + 1]) ?? sorted[0];
}
