/** Places, and the rule that links them. It is the rule of `core/places.py`. */

/** @import { Place, Places, Span } from "./types.js" */

const RANGES = /** @type {const} */ (["chars", "tokens", "words"]);

/** @param {Places} places */
export const placeCount = (places) => places.length / 7;

/** @type {(places: Places, index: number) => Place} */
export function placeAt(places, index) {
  /** @type {Place} */
  const place = { example: places[index * 7] };
  RANGES.forEach((name, kind) => {
    const at = index * 7 + 1 + kind * 2;
    place[name] = places[at] < places[at + 1] ? [places[at], places[at + 1]] : null;
  });
  return place;
}

/**
 * Linked places share an example and a kind of range, and overlap in every kind that both have.
 * Two places with no range at all both stand for their example.
 * @type {(places: Places, index: number, place: Place) => boolean}
 */
export function isLinked(places, index, place) {
  if (places[index * 7] !== place.example) return false;
  let shared = false;
  let bare = true;
  for (let kind = 0; kind < 3; kind++) {
    const start = places[index * 7 + 1 + kind * 2];
    const end = places[index * 7 + 2 + kind * 2];
    const range = place[RANGES[kind]];
    if (range || start < end) bare = false;
    if (!range || start >= end) continue;
    if (start >= range[1] || range[0] >= end) return false;
    shared = true;
  }
  return shared || bare;
}

/**
 * The runs of neighbouring items linked to a place.
 * @type {(places: Places, place: Place) => Span[]}
 */
export function linkedRuns(places, place) {
  /** @type {Span[]} */
  const runs = [];
  for (let index = 0; index < placeCount(places); index++) {
    if (!isLinked(places, index, place)) continue;
    const last = runs.at(-1);
    if (last?.[1] === index) last[1]++;
    else runs.push([index, index + 1]);
  }
  return runs;
}

/**
 * The smallest place that holds both.
 * @type {(first: Place, second: Place) => Place}
 */
export function joined(first, second) {
  if (first.example !== second.example) return second;
  /** @type {Place} */
  const place = { example: first.example };
  for (const name of RANGES) {
    const [a, b] = [first[name], second[name]];
    place[name] = a && b ? [Math.min(a[0], b[0]), Math.max(a[1], b[1])] : null;
  }
  return RANGES.some((name) => place[name]) ? place : second;
}

/** @type {(first?: Place | null, second?: Place | null) => boolean} */
export const samePlace = (first, second) =>
  first?.example === second?.example &&
  RANGES.every((name) => String(first?.[name] ?? "") === String(second?.[name] ?? ""));

/**
 * Such as "chars 3:8 · token 1".
 * @param {Place} place
 */
export function placeText(place) {
  const parts = RANGES.map((name) => {
    const range = place[name];
    if (!range) return "";
    const single = range[1] - range[0] === 1;
    return single ? `${name.slice(0, -1)} ${range[0]}` : `${name} ${range[0]}:${range[1]}`;
  });
  return parts.filter(Boolean).join(" · ");
}

/**
 * Every list of places in a panel's data.
 * @type {(panel: any) => Places[]}
 */
export const placesIn = (panel) =>
  panel.type === "matrix" ? [panel.rows.places, panel.columns.places] : [panel.places];
