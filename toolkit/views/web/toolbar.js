/** The top of a view: the headline, the example, and the steps. */

import { button, clamp, el, numeral } from "./dom.js";

/** @import { Host, Outline, Page } from "./types.js" */

const LISTED_EXAMPLES = 200; // around the one in view; the number box reaches the rest

/** @type {(host: Host, respell: (raw: boolean) => void) => any} */
export function toolbar(host, respell) {
  let [examples, steps, listedFrom] = [0, 0, 0];
  const goToExample = (/** @type {number} */ index) =>
    host.go({ example: clamp(index, 0, examples - 1) });
  const stepBy = (/** @type {number} */ by) =>
    steps && host.go({ step: clamp(host.position().step + by, 0, steps - 1) });

  const headline = el("div.headline");
  const raw = el("input", { type: "checkbox", onchange: () => respell(raw.checked) });
  const rawLabel = el(
    "label.check",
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
  const picker = el("div.examples", {}, el("span.count", {}, "Example"), number, total, names);
  const tabs = el("div.tabs", { role: "tablist", "aria-label": "Steps" });
  const [back, forth] = [
    button("‹", "Previous step", () => stepBy(-1)),
    button("›", "Next step", () => stepBy(1)),
  ];
  const stepper = el("div.stepper", {}, back, forth, tabs);
  const sentence = el("div.sentence", { "aria-live": "polite" });

  return {
    node: el("div.toolbar", {}, el("div.top", {}, headline, rawLabel, picker), stepper, sentence),
    stepBy,
    /** @type {(outline: Outline, page: Page) => void} */
    show(outline, page) {
      [examples, steps] = [outline.examples.length, page.titles.length];
      headline.textContent = headline.title = outline.headline;
      sentence.textContent = page.sentence;
      rawLabel.hidden = !page.panels.some((panel) => panel.pieces ?? panel.rows?.pieces);

      picker.hidden = examples < 2;
      Object.assign(number, { value: page.example, max: examples - 1 });
      total.textContent = `up to ${numeral(examples - 1)}`;
      number.hidden = total.hidden = examples <= LISTED_EXAMPLES;
      listedFrom = clamp(page.example - LISTED_EXAMPLES / 2, 0, examples - LISTED_EXAMPLES);
      const listed = outline.examples.slice(listedFrom, listedFrom + LISTED_EXAMPLES);
      names.replaceChildren(
        ...listed.map((name, i) => el("option", {}, `${listedFrom + i}: ${name}`)),
      );
      names.selectedIndex = page.example - listedFrom;

      const focused = tabs.contains(document.activeElement);
      const buttons = page.titles.map((title, step) => {
        const state = {
          "aria-selected": String(step === page.step),
          tabindex: step === page.step ? 0 : -1,
        };
        const attributes = {
          type: "button",
          role: "tab",
          ...state,
          onclick: () => host.go({ step }),
        };
        return el("button.tab", attributes, title);
      });
      tabs.replaceChildren(...buttons);
      if (focused) buttons[page.step]?.focus({ preventScroll: true });
      stepper.hidden = steps < 2;
      // A disabled button would drop the keyboard's focus out of the view.
      back.setAttribute("aria-disabled", String(page.step === 0));
      forth.setAttribute("aria-disabled", String(page.step >= steps - 1));
    },
  };
}
