/** What lies around the panels: the headline, the choice of example, and the steps. */

import { button, clamp, el, numeral } from "./dom.js";
import { board } from "./layout.js";

/** @import { Host, Outline, Page } from "./types.js" */

const LISTED_EXAMPLES = 200; // around the one in view; the number box reaches the rest

/**
 * A row of tabs for some of the steps, and the sentence of the one in view.
 * @param {Host} host
 */
function stepper(host) {
  let [first, end, current] = [0, 0, 0];
  /** @param {number} by */
  function stepBy(by) {
    // The view may already be on its way to another step.
    const { step } = host.position();
    const from = first <= step && step < end ? step : current;
    if (first < end) host.go({ step: clamp(from + by, first, end - 1) });
  }
  const tabs = el("div.tabs", { role: "tablist" });
  const [back, forth] = [
    button("‹", "Previous step", () => stepBy(-1)),
    button("›", "Next step", () => stepBy(1)),
  ];
  const row = el("div.stepper", {}, back, forth, tabs);
  const sentence = el("div.sentence", { "aria-live": "polite" });

  const caption = el("div.caption", {}, sentence);

  return {
    node: el("div", {}, row, caption),
    stepBy,
    /** @param {Page} page */
    show({ step, titles, overall, sentence: words, captions }) {
      [first, end] = step < overall ? [0, overall] : [overall, titles.length];
      [current, sentence.textContent] = [step, words];
      // The longest sentence over a matrix sets the height of all, so that the matrix stays put.
      const unseen = captions.map((text) => el("div.unseen", { "data-text": text }));
      while (sentence.nextSibling) sentence.nextSibling.remove();
      caption.append(...unseen);
      const focused = tabs.contains(document.activeElement);
      const buttons = titles.slice(first, end).map((title, index) => {
        const number = first + index;
        const attributes = {
          type: "button",
          role: "tab",
          "data-number": number,
          "aria-selected": String(number === step),
          tabindex: number === step ? 0 : -1,
          onclick: () => host.go({ step: number }),
        };
        return el("button.tab", attributes, title);
      });
      tabs.replaceChildren(...buttons);
      tabs.ariaLabel = step < overall ? "Steps of all examples" : "Steps";
      if (focused) buttons[step - first]?.focus({ preventScroll: true });
      row.hidden = titles.length < 2;
      back.hidden = forth.hidden = overall > 0;
      // A disabled button would drop the keyboard's focus out of the view.
      back.setAttribute("aria-disabled", String(step === first));
      forth.setAttribute("aria-disabled", String(step >= end - 1));
    },
  };
}

/**
 * One step at a time, under its tabs. A view has one of these, or two side by side.
 * @type {(host: Host, name: string, heading: string) => any}
 */
export function pane(host, name, heading) {
  const steps = stepper(host);
  const panels = board();
  const node = el(`div.pane.${name}`, {}, el("div.heading", {}, heading), steps.node, panels.node);
  return { ...steps, node, panels };
}

/** @type {(host: Host, respell: (raw: boolean) => void, tools: Node[]) => any} */
export function toolbar(host, respell, tools) {
  let [examples, listedFrom] = [0, 0];
  const goToExample = (/** @type {number} */ index) =>
    host.go({ example: clamp(index, 0, examples - 1) });

  const headline = el("div.headline");
  const raw = el("input", { type: "checkbox", onchange: () => respell(raw.checked) });
  const rawLabel = el(
    "label.check.raw",
    { title: "Spell tokens as the vocabulary does" },
    raw,
    "raw pieces",
  );
  const number = el("input.input.example-number", {
    type: "number",
    min: 0,
    "aria-label": "Example number",
  });
  const names = el("select.input.example-name", { "aria-label": "Example" });
  const total = el("span.count");
  const commit = () => {
    number.value = clamp(Math.round(number.valueAsNumber) || 0, 0, examples - 1);
    goToExample(number.valueAsNumber);
  };
  number.addEventListener("change", commit);
  // In JupyterLab, Enter alone does not commit a box.
  number.addEventListener(
    "keydown",
    (/** @type {KeyboardEvent} */ { key }) => key === "Enter" && commit(),
  );
  names.addEventListener("change", () => goToExample(listedFrom + names.selectedIndex));
  const chooser = el("div.examples", {}, number, total, names);

  return {
    node: el("div.top", {}, headline, rawLabel, chooser, el("div.tools", {}, ...tools)),
    /** @type {(outline: Outline, page: Page) => void} */
    show(outline, page) {
      examples = outline.examples.length;
      headline.textContent = headline.title = outline.headline;
      // It keeps its room, or the bar might wrap otherwise and move the panels.
      const hasPieces = page.panels.some((panel) => panel.pieces ?? panel.rows?.pieces);
      rawLabel.style.visibility = hasPieces ? "" : "hidden";

      chooser.hidden = examples < 2;
      Object.assign(number, { value: page.example, max: examples - 1 });
      total.textContent = `up to ${numeral(examples - 1)}`;
      number.hidden = total.hidden = examples <= LISTED_EXAMPLES;
      listedFrom = clamp(page.example - LISTED_EXAMPLES / 2, 0, examples - LISTED_EXAMPLES);
      const listed = outline.examples.slice(listedFrom, listedFrom + LISTED_EXAMPLES);
      names.replaceChildren(
        ...listed.map((name, i) => el("option", {}, `${listedFrom + i}: ${name}`)),
      );
      names.selectedIndex = page.example - listedFrom;
    },
  };
}
