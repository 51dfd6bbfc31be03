/** The findings, grouped by kind. A group lists its findings when opened, a batch at a time. */

import { counted, el, numeral } from "./dom.js";
import { placeAt } from "./places.js";

/** @import { FindingGroup, Outline, Place } from "./types.js" */

const FINDINGS_BATCH = 100;

/**
 * @type {(group: FindingGroup, several: boolean, visit: (place: Place) => void) =>
 *   HTMLDetailsElement}
 */
function findingGroup({ kind, severity, messages, places }, several, visit) {
  const list = el("div.finding-list");
  const more = el("button.button", { type: "button" });
  const summary = el(
    "summary",
    {},
    el("span.severity", { "data-severity": severity }, severity),
    el("b", {}, kind),
    el("span.count", {}, numeral(messages.length)),
    el("span.preview", {}, messages[0]),
  );
  const group = el("details.finding-group", {}, summary, list);
  let listed = 0;

  function extend() {
    const batch = messages.slice(listed, listed + FINDINGS_BATCH).map((message, i) => {
      const place = placeAt(places, listed + i);
      const where = several && el("span.count", {}, `example ${place.example}`);
      return el(
        "button.finding",
        { type: "button", onclick: () => visit(place) },
        where,
        el("span", {}, message),
      );
    });
    listed += batch.length;
    more.textContent = `Show more (${counted(messages.length - listed, "finding")} left)`;
    list.append(...batch, more);
    if (listed === messages.length) more.remove();
    return batch[0];
  }
  more.addEventListener("click", () => extend().focus());
  group.addEventListener("toggle", () => listed || extend());
  return group;
}

/**
 * @type {(outline: Outline, opened: Map<string, boolean>, visit: (place: Place) => void) =>
 *   HTMLElement[]}
 */
export function findingGroups({ findings, examples }, opened, visit) {
  const few = findings.reduce((sum, { messages }) => sum + messages.length, 0) <= 4;
  return findings.map((data) => {
    const group = findingGroup(data, examples.length > 1, visit);
    group.open = opened.get(data.kind) ?? few;
    group.firstChild?.addEventListener("click", () => opened.set(data.kind, !group.open));
    return group;
  });
}
