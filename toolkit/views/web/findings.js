/** The findings, grouped by kind. A group lists its findings when opened, a batch at a time. */

import { counted, el, numeral } from "./dom.js";
import { placeAt } from "./places.js";

/** @import { FindingGroup, Outline, Place } from "./types.js" */

const FINDINGS_BATCH = 100;

/**
 * @type {(group: FindingGroup, several: boolean, visit: (place: Place) => void) =>
 *   HTMLDetailsElement}
 */
function findingGroup({ kind, severity, total, messages, places }, several, visit) {
  /**
   * The findings of one example that say the same are listed once.
   * @type {Map<string, number[]>}
   */
  const alike = new Map();
  messages.forEach((message, index) => {
    const key = `${places[index * 7]} ${message}`;
    if (!alike.get(key)?.push(index)) alike.set(key, [index]);
  });
  const causes = [...alike.values()];
  const list = el("div.finding-list");
  const more = el("button.button", { type: "button" });
  const summary = el(
    "summary",
    {},
    el("span.severity", { "data-severity": severity }, severity),
    el("b", {}, kind),
    el("span.count", {}, numeral(total)),
  );
  const group = el("details.finding-group", {}, summary, list);
  const rest = total - messages.length;
  const unlisted = rest ? el("div.count", {}, `and ${numeral(rest)} in records not listed`) : "";
  let listed = 0;

  function extend() {
    const batch = causes.slice(listed, listed + FINDINGS_BATCH).map((indices) => {
      const place = placeAt(places, indices[0]);
      const where = several && el("span.count", {}, `example ${place.example}`);
      return el(
        "button.finding",
        { type: "button", onclick: () => visit(place) },
        where,
        el("span", {}, messages[indices[0]]),
        indices.length > 1 && el("span.count", {}, `${numeral(indices.length)} times`),
      );
    });
    listed += batch.length;
    more.textContent = `Show more (${counted(causes.length - listed, "finding")} left)`;
    list.append(...batch, more);
    if (listed === causes.length) more.replaceWith(unlisted);
    return batch[0];
  }
  more.addEventListener("click", () => extend().focus());
  group.addEventListener("toggle", () => listed || extend());
  return group;
}

/**
 * @type {(outline: Outline, opened: Map<string, boolean>, visit: (place: Place) => void,
 *   hasRoom: boolean) => HTMLElement[]}
 */
export function findingGroups({ findings, examples }, opened, visit, hasRoom) {
  const few = hasRoom && findings.reduce((sum, { messages }) => sum + messages.length, 0) <= 4;
  return findings.map((data) => {
    const group = findingGroup(data, examples.length > 1, visit);
    group.open = opened.get(data.kind) ?? few;
    group.firstChild?.addEventListener("click", () => opened.set(data.kind, !group.open));
    return group;
  });
}
