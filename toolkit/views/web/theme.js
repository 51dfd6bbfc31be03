/** Following the page's theme, and colours as numbers for the canvases. */

/** @import { Theme } from "./types.js" */

/**
 * Keep `root.dataset.theme` in step with JupyterLab, VS Code, Colab or else the system.
 * @type {(root: HTMLElement, changed: () => void, signal: AbortSignal) => void}
 */
export function followTheme(root, changed, signal) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const update = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
    const stated = vscodeThemeKind ?? document.documentElement.getAttribute("theme");
    const dark = jpThemeLight
      ? jpThemeLight === "false"
      : stated
        ? /dark|contrast$/.test(stated)
        : system.matches;
    const theme = dark ? "dark" : "light";
    if (root.dataset.theme === theme) return;
    root.dataset.theme = theme;
    changed();
  };
  const observer = new MutationObserver(update);
  observer.observe(document.body, { attributes: true });
  observer.observe(document.documentElement, { attributes: true });
  system.addEventListener("change", update, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
  update();
}

/** @type {(root: HTMLElement) => Theme} */
export function themeOf(root) {
  const style = getComputedStyle(root);
  const known = new Map();
  const get = (/** @type {string} */ name) => {
    if (!known.has(name)) known.set(name, style.getPropertyValue(`--tk-${name}`).trim());
    return known.get(name);
  };
  return { dark: root.dataset.theme === "dark", font: get("mono"), get };
}

/** @type {(hex: string) => number[]} */
export const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

/** @type {(first: number[], second: number[], share: number) => number[]} */
export const blend = (first, second, share) => first.map((x, i) => x + (second[i] - x) * share);

/**
 * Black or white, whichever reads on the colour.
 * @type {(colour: number[]) => string}
 */
export const inkOn = ([red, green, blue]) =>
  0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#000000" : "#ffffff";
