/** Building elements and measuring text. Strings only ever become text nodes, never markup. */

/**
 * `el("button.primary", { onclick }, "Go")` has the class `tk-primary`.
 * @param {string} spec
 * @param {Record<string, any>} attributes
 * @param {...(Node | string | null | undefined | false)} children
 * @returns {any}
 */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.map((name) => `tk-${name}`).join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @type {(text: string, name: string, onclick: (event: MouseEvent) => void) => HTMLButtonElement}
 */
export const button = (text, name, onclick) =>
  el("button.button", { type: "button", title: name, "aria-label": name, onclick }, text);

/**
 * A named menu.
 * @type {(name: string, options: string[], chosen: number, choose: (index: number) => void) =>
 *   HTMLElement}
 */
export function picker(name, options, chosen, choose) {
  const items = options.map((text) => el("option", {}, text));
  const select = el("select.input", { "aria-label": name }, ...items);
  select.selectedIndex = chosen;
  select.addEventListener("change", () => choose(select.selectedIndex));
  return el("label.picker", {}, el("span", {}, name), select);
}

/**
 * A panel's title, its tools, and a line that reads out the item under the pointer or cursor.
 * @param {string} type
 * @param {string} title
 * @param {Node[]} tools
 */
export function frame(type, title, tools = []) {
  const reading = el("div.reading", { "aria-live": "polite" });
  const head = el("div.panel-head", {}, el("div.title", { title }, title), ...tools, reading);
  return { node: el(`section.panel.${type}`, { "aria-label": title }, head), reading };
}

/**
 * The rows and the columns that each arrow key moves by.
 * @type {Record<string, number[]>}
 */
export const ARROWS = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/**
 * How much a node is magnified, as it is in a presentation. The pointer's position and a node's
 * box on the screen are magnified too, and its layout is not.
 * @param {Element} node
 */
export const scaleOf = (node) => Number(node.closest(".tk-view")?.getAttribute("data-scale") ?? 1);

/** @param {string} base64 */
export function fromBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** @type {(value: number) => string} */
export const numeral = (value) =>
  Number.isInteger(value) || Math.abs(value) >= 1000
    ? Math.round(value).toLocaleString("en-US")
    : Math.abs(value) < 0.001
      ? value.toExponential(2)
      : String(Number(value.toPrecision(3)));

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Text in quotes that cannot reorder the sentence around it.
 * @param {string} text
 */
export const quoted = (text) => `“\u2068${text}\u2069”`;

/**
 * A token's label, with a circle to carry a leading combining mark.
 * @param {string} label
 */
export const legible = (label) => (/^\p{M}/u.test(label) ? `◌${label}` : label);

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/g;

/**
 * An invisible letter with the direction of the last one in a line, if it has one. What is put
 * between the two stays beside that line's last word.
 * @param {string} text
 */
export function directionMark(text) {
  const letter = text.match(/\p{L}(?=[^\p{L}\n]*$)/u)?.[0] ?? "";
  if (/\p{Script=Arabic}/u.test(letter)) return "\u061c";
  return letter && (direction([letter]) === "rtl" ? "\u200f" : "\u200e");
}

/**
 * The direction in which most of the letters are written.
 * @param {string[]} labels
 */
export function direction(labels) {
  const letters = labels.slice(0, 500).join("").replace(/\P{L}/gu, "");
  return (letters.match(RIGHT_TO_LEFT)?.length ?? 0) * 2 > letters.length ? "rtl" : "ltr";
}

/**
 * A function that gives a text's width in pixels.
 * @param {string} font
 */
export function ruler(font) {
  const pen = el("canvas").getContext("2d");
  const widths = new Map();
  pen.font = font;
  const letter = pen.measureText("0").width;
  const isMonospaced = pen.measureText("i").width === letter;
  return (/** @type {string} */ text) => {
    if (isMonospaced && /^[ -~]*$/.test(text)) return Math.ceil(text.length * letter);
    if (!widths.has(text)) widths.set(text, Math.ceil(pen.measureText(text).width));
    return /** @type {number} */ (widths.get(text));
  };
}

/**
 * Size a canvas for the screen's density, and give a cleared pen that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function penFor(canvas, width, height) {
  const density = devicePixelRatio * scaleOf(canvas);
  const [wide, tall] = [width, height].map((side) => Math.round(side * density));
  if (canvas.width !== wide || canvas.height !== tall) [canvas.width, canvas.height] = [wide, tall];
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.reset();
  pen.scale(wide / width, tall / height);
  return pen;
}

/**
 * Put a node's text on the clipboard, and say how that went.
 * @param {HTMLElement} node
 */
export async function copyText(node) {
  try {
    await navigator.clipboard.writeText(node.textContent ?? "");
    return "Copied.";
  } catch {
    // A page that is not served securely has no clipboard.
    getSelection()?.selectAllChildren(node);
    return "Press Ctrl+C to copy it.";
  }
}

/**
 * Keep a key press from the notebook and the page.
 * @param {Event} event
 */
export function consume(event) {
  event.preventDefault();
  event.stopPropagation();
}
