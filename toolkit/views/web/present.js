/** Presenting: the view fills the screen, magnified, and the arrow keys change the step. */

import { button, consume } from "./dom.js";

// The view is laid out for a window of at least this size, and magnified to the screen's.
const SLIDE = { width: 853, height: 480 };

/** @type {Record<string, number>} */
const SLIDE_KEYS = { ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1 };

/**
 * @type {(root: HTMLElement, stepBy: (by: number, from: Node) => void, draw: () => void,
 *   signal: AbortSignal) => HTMLElement}
 */
export function presentButton(root, stepBy, draw, signal) {
  const isPresenting = () => root.classList.contains("tk-presenting");
  const toggle = button("Present", "Present", () => (isPresenting() ? leave() : enter()));
  toggle.classList.add("tk-present");
  let hasScreen = false;

  function magnify() {
    if (!isPresenting()) return;
    const scale = Math.max(Math.min(innerWidth / SLIDE.width, innerHeight / SLIDE.height), 1);
    root.dataset.scale = String(scale);
    root.style.setProperty("--tk-scale", String(scale));
    draw();
  }

  /** @param {boolean} presenting */
  function become(presenting) {
    const holder = /** @type {HTMLElement} */ (root.parentElement);
    // The notebook keeps its length, and so its scroll position.
    holder.style.minHeight = presenting ? `${root.offsetHeight}px` : "";
    root.classList.toggle("tk-presenting", presenting);
    toggle.textContent = toggle.title = toggle.ariaLabel = presenting ? "Leave" : "Present";
    // A popover lies above the whole page, whatever its ancestors clip.
    root.popover = presenting ? "manual" : null;
    if (presenting) root.showPopover();
    root.focus({ preventScroll: true });
  }

  async function enter() {
    // A frame may not be allowed the screen. The view then fills the frame.
    await document.documentElement.requestFullscreen?.().catch(() => {});
    hasScreen = Boolean(document.fullscreenElement);
    become(true);
    magnify();
  }

  function leave() {
    if (!isPresenting()) return;
    if (hasScreen && document.fullscreenElement) document.exitFullscreen();
    delete root.dataset.scale;
    become(false);
    draw();
  }

  /** @param {any} event */
  function press(event) {
    if (!isPresenting() || event.target.matches("input, select")) return;
    if (event.key === "Escape") leave();
    else if (event.key in SLIDE_KEYS) stepBy(SLIDE_KEYS[event.key], event.target);
    else return;
    consume(event);
  }

  // Before the panels and the notebook get the key, and also if nothing has the focus.
  addEventListener("keydown", press, { capture: true, signal });
  addEventListener("resize", magnify, { signal });
  document.addEventListener("fullscreenchange", () => document.fullscreenElement || leave(), {
    signal,
  });
  return toggle;
}
