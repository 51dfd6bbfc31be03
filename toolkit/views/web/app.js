/** The view: one page of panels, linked by what is hovered and what is selected. */

import { arcsPanel } from "./arcs.js";
import { barsPanel } from "./bars.js";
import { consume, el } from "./dom.js";
import { editor } from "./editor.js";
import { findingGroups } from "./findings.js";
import { choiceOf, headOf } from "./heads.js";
import { windowHeight } from "./layout.js";
import { matrixPanel } from "./matrix.js";
import { callMenu, figureMenu } from "./menus.js";
import { joined, linkedRuns, placeAt, placesIn, samePlace } from "./places.js";
import { presentButton } from "./present.js";
import { findingsOf, firstMarked, nextStop, secretsOf } from "./stops.js";
import { stripPanel } from "./strip.js";
import { tablePanel } from "./table.js";
import { textPanel } from "./text.js";
import { followTheme, themeOf } from "./theme.js";
import { pane, toolbar } from "./toolbar.js";

/** @import { Context, Head, Host, Outline, Page, Panel, Place, SelectOptions, Span } from "./types.js" */

const POINTER_REST = 180; // milliseconds
const FRAME_MARGIN = 28; // pixels around the bar and the panes
const NOTEBOOK_MARGIN = 60; // pixels of a notebook that stay in sight, for the cell's code
const LEAST_IN_NOTEBOOK = 380; // pixels; in a lower window, scrolling is better than a tiny matrix
const ROOMY_WINDOW = 900; // pixels of height, in which findings are open beside the panels

/** @type {Record<string, (data: any, context: Context) => Panel>} */
const PANELS = {
  text: textPanel,
  strip: stripPanel,
  table: tablePanel,
  bars: barsPanel,
  arcs: arcsPanel,
  matrix: matrixPanel,
};

/**
 * A place's characters; if it names none, those that the first panel links it to.
 * @type {(page: Page, place: Place) => Span | null}
 */
function charsOf(page, place) {
  if (place.chars) return place.chars;
  for (const places of page.panels.flatMap(placesIn)) {
    const ends = linkedRuns(places, place)
      .flatMap(([start, end]) => [placeAt(places, start), placeAt(places, end - 1)])
      .filter(({ chars }) => chars);
    if (ends.length) return ends.reduce(joined).chars ?? null;
  }
  return null;
}

/** @type {(page: Page) => Context["base"]} */
const baseOf = (page) => page.panels.findLast(({ type }) => type === "matrix")?.layers[0];

/** @type {(page: Page, place: Place) => boolean} */
const shows = (page, place) =>
  page.panels.flatMap(placesIn).some((places) => linkedRuns(places, place).length) ||
  Boolean(place.chars && page.panels.some(({ type }) => type === "text"));

/**
 * A span and its text, without the space that a token brings along.
 * @type {(page: Page, span: Span) => {span: Span, text: string}}
 */
function phraseOf(page, [start, end]) {
  const source = page.panels.find(({ type, editable }) => type === "text" && editable);
  const text =
    source &&
    Array.from(source.text)
      .slice(start - source.start, end - source.start)
      .join("");
  if (!text?.trim()) return { span: [start, end], text: text || `chars ${start}:${end}` };
  const [before, after] = [text.trimStart(), text.trimEnd()].map((x) => text.length - x.length);
  return { span: [start + before, end - after], text: text.trim() };
}

/** @type {(parent: HTMLElement, host: Host, signal: AbortSignal) => any} */
export function mount(parent, host, signal) {
  /** @type {Context["memory"]} */
  const memory = { head: {} };
  const opened = new Map();
  const root = el("div.view", { tabindex: -1, "aria-busy": "true" });
  const call = callMenu(ask, signal);
  const figure = figureMenu(ask, shownHead, signal);
  const present = presentButton(root, stepBy, draw, signal);
  const respell = (/** @type {boolean} */ raw) => {
    memory.raw = raw;
    draw();
  };
  const top = toolbar(host, respell, host.live ? [call.node, figure.node, present] : [present]);
  const edits = editor(ask);
  const [list, own] = [pane(host, "list", "All examples"), pane(host, "own", "One example")];
  const [body, findings] = [el("div.panes"), el("div.findings")];
  const problem = el("div.problem", { role: "alert" });
  root.append(top.node, problem, body, findings);
  root.classList.toggle("tk-filling", Boolean(host.fillsWindow));
  parent.append(root);
  if (host.fillsWindow) root.focus();

  /** @type {Outline | undefined} */
  let outline;
  /**
   * The step in view. With two side by side, it has the panels of both.
   * @type {Page}
   */
  let page;
  /** @type {Panel[]} */
  let panels = [];
  /** @type {Place[][]} */
  let [hovered, selected] = [[], []];
  /**
   * Where a selection that grows began.
   * @type {Place | undefined}
   */
  let anchor;
  /**
   * Where the keyboard was last, which outlasts a change of step.
   * @type {Place[]}
   */
  let cursor = [];
  /**
   * Where each panel scrolls to, once the page has a width.
   * @type {(Place | undefined)[]}
   */
  let openings = [];
  let resting = 0;
  /** @type {HTMLElement | undefined} */
  let stepped;
  let awaited = false; // an example that was chosen in the list, and has yet to come into sight
  let theme = themeOf(root);
  let lifetime = new AbortController();
  let width = 0;
  let height = 0; // of the window, less what else must be in sight
  let requests = 0;
  let unseen = false; // a selection that has yet to be scrolled to

  const settle = () => root.setAttribute("aria-busy", String(requests > 0 || !outline));
  const light = () => panels.forEach((panel) => panel.light(hovered, selected));

  /** @type {Host["ask"]} */
  async function ask(request) {
    const askedOf = outline;
    requests++;
    settle();
    try {
      return await host.ask(request);
    } catch (error) {
      if (askedOf === outline) problem.textContent = /** @type {Error} */ (error).message;
      throw error;
    } finally {
      requests--;
      // An answer often leads straight to the next request.
      setTimeout(settle);
    }
  }

  /** A view that fills its window also has its findings in sight. */
  function heightForPanes() {
    const above = top.node.offsetHeight + FRAME_MARGIN;
    if (!root.matches(".tk-filling, .tk-presenting"))
      return Math.max(windowHeight(root) - above - NOTEBOOK_MARGIN, LEAST_IN_NOTEBOOK);
    return root.clientHeight - above - problem.offsetHeight - findings.offsetHeight;
  }

  function draw() {
    width = root.clientWidth;
    height = heightForPanes();
    theme = themeOf(root);
    if (!width) {
      // Hidden, perhaps for less than a frame: a new observation reports any return.
      resizes.disconnect();
      return resizes.observe(gauge);
    }
    for (const { node, panels: board } of [list, own]) {
      if (node.parentNode) board.draw(height - (board.node.offsetTop - node.offsetTop));
    }
    light();
    openings.forEach((place, index) => place && panels[index].reveal(place, true));
    openings = [];
    if (unseen && selected[0]?.example === page.example) {
      unseen = false;
      for (const panel of panels) panel.reveal(selected[0]);
    }
  }

  function bringExampleIntoSight() {
    if (!awaited || selected[0]?.example !== page.example) return;
    awaited = false;
    own.node.scrollIntoView({ block: "nearest" });
  }

  /**
   * Change the step of the side that a node is in.
   * @type {(by: number, from: Node) => void}
   */
  function stepBy(by, from) {
    const side = !own.node.parentNode || list.node.contains(from) ? list : own;
    side.stepBy(by);
  }

  /** The head that the step's matrix shows, also if the reader has chosen none. */
  function shownHead() {
    const base = baseOf(page);
    return base ? headOf(base, choiceOf(base, memory.head)) : {};
  }

  /** @param {Head} head */
  function showHead(head) {
    memory.head = head;
    for (const panel of panels) panel.followHead?.();
  }

  /** @type {(place: Place | null, origin?: Panel, options?: SelectOptions) => void} */
  function select(place, origin, { extend, also, editable = true } = {}) {
    if (place && extend && anchor) place = joined(anchor, place);
    else anchor = place ?? undefined;
    selected = place ? [place, ...(also && !extend ? [also] : [])] : [];
    unseen = Boolean(place && (place.example !== page.example || !width));
    if (!place) edits.clear();
    else if (!unseen) {
      for (const panel of panels) if (panel !== origin) panel.reveal(place);
      const spans = selected.flatMap(({ chars }) => (chars ? [phraseOf(page, chars)] : []));
      if (origin && editable && place.chars) edits.pick(spans, Boolean(extend));
    }
    light();
  }

  /**
   * Select a finding's place, on a step that shows it.
   * @param {Place} place
   */
  async function visit(place) {
    const { example } = place;
    let { step } = page;
    try {
      const first = example === page.example ? page : await ask({ what: "page", example, step });
      const others = [...first.titles.keys()].filter((index) => index !== first.step).reverse();
      const ranged = place.chars || place.tokens || place.words;
      step = first.step;
      for (const other of ranged && !first.overall && !shows(first, place) ? others : []) {
        if (!shows(await ask({ what: "page", example, step: other }), place)) continue;
        step = other;
        break;
      }
    } catch {
      return; // `ask` has shown the problem.
    }
    select(place);
    cursor = [place];
    if (example === page.example) for (const panel of panels) panel.resume(cursor);
    unseen ||= step !== page.step;
    host.go({ example, step, selection: place });
    body.scrollIntoView({ block: "nearest" });
  }

  /** @type {(data: any, index: number) => Panel} */
  function build(data, index) {
    const { example } = page;
    const { step, number } = data;
    const categories = new Map(
      page.categories.map(([name, ...colours]) => [name, `light-dark(${colours})`]),
    );
    const panel = PANELS[data.type](data, {
      example,
      longLabels: page.long_labels,
      brief: step < page.overall && page.panels.filter((other) => other.step === step).length > 1,
      laterMatrices: page.panels.slice(index + 1).filter(({ type }) => type === "matrix").length,
      memory,
      signal: lifetime.signal,
      theme: () => theme,
      colour: (tone, name = "") =>
        ["category", "context"].includes(tone)
          ? (categories.get(name) ?? "var(--tk-category)")
          : `var(--tk-${tone})`,
      charsOf: (place) => charsOf(page, place),
      base: baseOf(page),
      chooseHead(head) {
        showHead({ ...memory.head, ...head });
        host.keepHead?.(memory.head);
      },
      patch: (request) => ask({ what: "patch", example, step, panel: number, ...request }),
      hover(places) {
        hovered = places;
        if (places.length && panel.node.querySelector(":focus-visible")) cursor = places;
        light();
        // The other panels scroll to where the pointer rests, unless they have a selection in view.
        clearTimeout(resting);
        resting = setTimeout(() => {
          const place = !selected.length && hovered.at(-1);
          if (place) for (const other of panels) if (other !== panel) other.reveal(place, true);
        }, POINTER_REST);
      },
      select(place, options) {
        select(place, panel, options);
        cursor = [place, ...(options?.also ? [options.also] : [])];
        host.go({ example: place.example, selection: selected[0] });
        awaited = step < page.overall;
        bringExampleIntoSight();
      },
    });
    return panel;
  }

  // Jupyter gets chords such as Ctrl+S. It would take a bare x as "cut this cell".
  const isChord = (/** @type {KeyboardEvent} */ { key, ctrlKey, metaKey, altKey, shiftKey }) =>
    ctrlKey || metaKey || altKey || (shiftKey && key === "Enter");
  // Notebook 7 takes keys on their way down to the view, unless their target has this attribute.
  const claimKey = (/** @type {any} */ event) => {
    if (root.contains(event.target))
      event.target.toggleAttribute("data-lm-suppress-shortcuts", !isChord(event));
  };
  window.addEventListener("keydown", claimKey, { capture: true, signal });
  root.addEventListener("keydown", (/** @type {any} */ event) => {
    if (isChord(event)) return;
    event.stopPropagation();
    if (event.target.matches("input, select")) return;
    const by = { ArrowLeft: -1, "[": -1, ArrowRight: 1, "]": 1 }[/** @type {string} */ (event.key)];
    if (by) stepBy(by, event.target);
    else if (event.key.toLowerCase() === "n" && outline) {
      const stops = [...findingsOf(outline), ...secretsOf(page)];
      const stop = nextStop(stops, selected[0], page.example, !event.shiftKey);
      if (stop) visit(stop);
    } else if (event.key === "c" && host.live && outline?.code) call.copy();
    else if (event.key === "Escape") {
      getSelection()?.removeAllRanges();
      select(null);
      host.go({ selection: null });
    } else return;
    consume(event);
  });
  // Drawing changes the height, which an observer may not do to what it observes.
  const gauge = root.appendChild(el("div"));
  const refit = () => {
    if (root.clientWidth !== width || heightForPanes() !== height) requestAnimationFrame(draw);
  };
  const resizes = new ResizeObserver(refit);
  resizes.observe(gauge);
  addEventListener("resize", refit, { signal });
  findings.addEventListener("toggle", () => requestAnimationFrame(refit), { capture: true });
  // A step that the reader chooses comes into sight, if part of it would lie under the window.
  body.addEventListener("click", (/** @type {any} */ { target }) => {
    if (target.closest(".tk-stepper button")) stepped = target.closest(".tk-pane");
  });
  followTheme(root, draw, signal);
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    lifetime.abort();
  });

  return {
    /** @type {(outline: Outline, page: Page) => void} */
    show(nextOutline, nextPage) {
      const fresh = nextOutline !== outline;
      if (fresh || nextPage.example !== page.example) memory.cameras = undefined;
      const before = page?.panels ?? [];
      const sides = [nextPage, ...(nextPage.beside ?? [])].toSorted((a, b) => a.step - b.step);
      const all = sides.flatMap(({ step, panels }) =>
        panels.map((data, number) => ({ ...data, step, number })),
      );
      // The list stays where it was scrolled to, while the example beside it changes.
      const scrollers = () => [...list.panels.node.querySelectorAll(".tk-scroller")];
      const isSameList = !fresh && all[0]?.step === before[0]?.step;
      const scrolled = isSameList ? scrollers().map(({ scrollTop }) => scrollTop) : [];
      [outline, page, hovered] = [nextOutline, { ...nextPage, panels: all }, []];
      if (!unseen && selected[0]?.example !== page.example) [selected, anchor] = [[], undefined];
      const focus = /** @type {HTMLElement | null} */ (document.activeElement);
      const focusedPanel = panels.findIndex((panel) => panel.node.contains(focus));
      const hadFocus = root.contains(focus);
      lifetime.abort();
      lifetime = new AbortController();
      problem.textContent = "";
      top.show(outline, page);
      if (host.live) {
        edits.show(outline, page, fresh);
        call.show(outline, fresh);
        figure.show(page);
      }
      const hasRoom = !host.fillsWindow || innerHeight >= ROOMY_WINDOW;
      if (fresh) findings.replaceChildren(...findingGroups(outline, opened, visit, hasRoom));
      panels = page.panels.map(build);
      for (const each of [list, own]) {
        const side = sides.find(({ step }) => step < page.overall === (each === list));
        if (!side) each.node.remove();
        else if (!each.node.parentNode) body[each === list ? "prepend" : "append"](each.node);
        if (side) each.show(side);
        each.panels.show(panels.filter((_, i) => all[i].step === side?.step));
      }
      root.classList.toggle("tk-split", sides.length > 1);
      findings.hidden = page.overall > 0; // the list has them all
      // The editor sits under the text, so that its buttons are beside what was selected.
      const source =
        panels[page.panels.findIndex(({ editable }) => editable && nextOutline.edits.length)];
      if (source) source.node.after(edits.node);
      else own.panels.others.append(edits.node);
      Object.assign(root.dataset, { example: page.example, step: page.step });
      const faults = findingsOf(outline, (severity) => severity !== "info");
      const stops = [...faults.filter((at) => at.chars || at.tokens), ...secretsOf(page)];
      const opening = stops.find((at) => at.example === page.example);
      const isRanged = selected.some((at) => at.chars || at.tokens || at.words);
      const openingOf = (/** @type {any} */ data) => opening ?? firstMarked(data, page.example);
      openings = isRanged ? [] : page.panels.map(openingOf);
      draw();
      scrolled.forEach((top, index) => scrollers()[index]?.scrollTo(0, top));
      if (width && cursor[0]?.example === page.example)
        for (const panel of panels) panel.resume(cursor);
      // A matrix keeps the zoom that it had on the step before.
      const [place] = width ? selected : [];
      if (place)
        panels.forEach((panel, i) => panel.reveal(place, page.panels[i].type === "matrix"));
      if (hadFocus && !root.contains(document.activeElement)) {
        const alike = (/** @type {string} */ key) =>
          panels[page.panels.findIndex((data) => data[key] === before[focusedPanel]?.[key])];
        const same =
          alike("title") ?? alike("type") ?? panels[Math.min(focusedPanel, panels.length - 1)];
        const heir = (same ?? source)?.node.querySelector("[tabindex]") ?? root;
        (focus?.matches(".tk-editor :enabled:not([hidden])") ? focus : heir).focus({
          preventScroll: true,
        });
      }
      stepped?.scrollIntoView({ block: "nearest" });
      stepped = undefined;
      bringExampleIntoSight();
      settle();
    },
    showHead,
    /**
     * A selection made outside the view.
     * @param {Place | null} place
     */
    setSelection(place) {
      if (samePlace(place, selected[0])) return;
      if (outline) select(place);
      else [selected, unseen] = [place ? [place] : [], true];
    },
    /** @param {string} message */
    complain(message) {
      problem.textContent = message;
      refit();
    },
  };
}
