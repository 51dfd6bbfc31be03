/** The entry point of an exported page: each view, wired to the packets that `export.py` stored. */

import { mount } from "./app.js";
import { fromBase64 } from "./dom.js";
import { unpack } from "./packets.js";

/** @import { Host, Page } from "./types.js" */

/** @param {HTMLElement} holder The element that holds one report's packets. */
async function openStored(holder) {
  /** @param {...(string | number)} name */
  function stored(...name) {
    const packet = holder.querySelector(`[data-packet="${name.join("-")}"]`);
    return unpack(fromBase64(packet?.textContent ?? ""));
  }

  /** @type {{example: number, value: Promise<{main: number, pages: Page[]}>} | undefined} */
  let story;
  /**
   * The steps that were in view last.
   * @type {number[]}
   */
  let inView = [];

  /**
   * A step of an example, or its main step if it has no such one. `steps_in_view`, in `pages.py`,
   * has the rule for the step beside it.
   * @type {(example: number, step: number) => Promise<Page>}
   */
  async function storedPage(example, step) {
    if (story?.example !== example) story = { example, value: stored("story", example) };
    const { main, pages } = await story.value;
    const { overall } = pages[0];
    const page = pages[step] ?? (overall && step >= 0 ? pages[overall] : null) ?? pages[main];
    const others = page.step < overall ? pages.slice(overall) : pages.slice(0, overall);
    const beside = others.find((other) => inView.includes(other.step)) ?? others[0];
    return { ...page, beside: beside ? [beside] : [] };
  }

  const outline = await stored("outline");
  let place = { example: outline.opening, step: -1 };

  /** @type {Host} */
  const host = {
    live: false,
    fillsWindow: holder.parentElement?.matches(".tk-whole-page"),
    position: () => place,
    async go(to) {
      const wanted = { example: to.example ?? place.example, step: to.step ?? place.step };
      if (place.step >= 0 && wanted.example === place.example && wanted.step === place.step) return;
      place = wanted;
      const page = await storedPage(wanted.example, wanted.step);
      if (place !== wanted) return;
      place.step = page.step;
      inView = [page, ...(page.beside ?? [])].map(({ step }) => step);
      view.show(outline, page);
    },
    ask: ({ what, example, step, panel, layer, choice }) =>
      what === "page"
        ? storedPage(example, step)
        : stored(what, example, step, panel, layer, ...choice),
  };
  const view = mount(holder, host, new AbortController().signal);
  host.go({ step: outline.opening_step });
}

for (const holder of document.querySelectorAll("div.tk-stored"))
  openStored(/** @type {HTMLElement} */ (holder));
