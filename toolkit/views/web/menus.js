/** The two menus that need a kernel: the Python call, and saving a figure. */

import { button, copyText, el, fromBase64, picker } from "./dom.js";

/** @import { Host, Outline, Page } from "./types.js" */

/** @type {Record<string, number | null>} */
const FIGURE_WIDTHS = {
  "For a screen": null,
  "One column, 3.3 inches": 3.3,
  "Two columns, 6.9 inches": 6.9,
};

/**
 * A button with a sheet that opens under it, over the panels. Escape or a click elsewhere closes it.
 * @type {(text: string, name: string, opened: () => void, signal: AbortSignal) =>
 *   {node: HTMLElement, sheet: HTMLElement, open: (isOpen: boolean) => void}}
 */
function menu(text, name, opened, signal) {
  const sheet = el("div.sheet", { role: "group", "aria-label": text });
  const toggle = button(text, name, () => open(sheet.hidden));
  const node = el("span.menu", {}, toggle, sheet);

  /** @param {boolean} isOpen */
  function open(isOpen) {
    sheet.hidden = !isOpen;
    toggle.setAttribute("aria-expanded", String(isOpen));
    if (isOpen) opened();
  }

  open(false);
  node.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Escape" || sheet.hidden) return;
    event.stopPropagation();
    open(false);
    toggle.focus();
  });
  const closeUnlessInside = (/** @type {Event} */ event) =>
    event.composedPath().includes(node) || open(false);
  document.addEventListener("pointerdown", closeUnlessInside, { signal });
  return { node, sheet, open };
}

/** @type {(ask: Host["ask"], signal: AbortSignal) => any} */
export function callMenu(ask, signal) {
  const source = el("pre.code", { tabindex: 0, "aria-label": "Python call" });
  const copied = el("span.count", { role: "status" });
  const { node, sheet, open } = menu("Python", "Show the Python call", load, signal);
  sheet.append(source, el("div.call", {}, button("Copy", "Copy the Python call", copy), copied));

  async function load() {
    copied.textContent = "";
    source.textContent = await ask({ what: "code" }).catch(() => "");
  }

  async function copy() {
    if (sheet.hidden) open(true);
    await load();
    if (source.textContent) copied.textContent = await copyText(source);
  }

  return {
    node,
    copy,
    /** @type {(outline: Outline, fresh: boolean) => void} */
    show(outline, fresh) {
      node.hidden = !outline.code;
      if (fresh && outline.code && !sheet.hidden) load();
    },
  };
}

/** @type {(name: string, base64: string) => void} */
function download(name, base64) {
  const address = URL.createObjectURL(new Blob([fromBase64(base64)]));
  el("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** @type {(ask: Host["ask"], shown: () => object, signal: AbortSignal) => any} */
export function figureMenu(ask, shown, signal) {
  const { node, sheet, open } = menu("Save figure", "Save figure", fill, signal);
  const widths = Object.keys(FIGURE_WIDTHS);
  /** @type {{name: string, request: object}[]} */
  let figures = [];
  let panel = 0;
  let width = 0;

  /** @param {string} format */
  async function save(format) {
    const { name, request } = figures[panel];
    const form = { width: FIGURE_WIDTHS[widths[width]], format };
    open(false);
    const file = await ask({ what: "figure", ...request, ...form, shown: shown() }).catch(() => null);
    const words = name.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["figure"];
    if (file) download(`${words.slice(0, 8).join("-")}.${format}`, file);
  }

  function fill() {
    const titles = figures.map(({ name }) => name);
    const formats = ["svg", "pdf", "png"].map((format) =>
      button(format.toUpperCase(), `Save as ${format.toUpperCase()}`, () => save(format)),
    );
    sheet.replaceChildren(
      picker("Panel", titles, panel, (index) => (panel = index)),
      picker("Width", widths, width, (index) => (width = index)),
      el("div.formats", {}, ...formats),
    );
  }

  return {
    node,
    /** @param {Page} page */
    show(page) {
      figures = page.panels.map(({ title, step, number }) => ({
        name: title,
        request: { step, panel: number, all_heads: false },
      }));
      page.panels.forEach(({ title, glance }, index) => {
        const request = { ...figures[index].request, all_heads: true };
        if (glance) figures.push({ name: `${title}, all heads`, request });
      });
      panel = page.panels.findLastIndex(({ step }) => step === page.step);
      node.hidden = panel < 0;
      open(false);
    },
  };
}
