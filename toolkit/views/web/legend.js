/** The controls beside a matrix: selectors, a legend that filters, and a heat map's scale. */

import { counted, el, numeral, picker } from "./dom.js";
import { choiceOf, headOf } from "./heads.js";
import { HEAT_SCALES, MARK_TONES } from "./paint.js";

/** @import { Lens } from "./cells.js" */
/** @import { Context, CellKind, LayerData } from "./types.js" */

/** @type {(layers: LayerData[], context: Context, changed: () => void) => any} */
export function matrixLegend(layers, context, changed) {
  const memory = ((context.memory.legends ??= [])[context.laterMatrices] ??= {});
  const [base] = layers;
  /** @type {Set<string>} */
  const names = (memory.only ??= new Set());
  const selectors = (base.selectors ?? []).map(([name, options], which) =>
    picker(name, options, 0, (index) => {
      const choice = choiceOf(base, context.memory.head).with(which, index);
      context.chooseHead(headOf(base, choice));
    }),
  );
  const pickers = el("div.pickers", {}, ...selectors);
  const node = el("div.legend", {}, pickers);

  const scales = Object.keys(HEAT_SCALES);
  const [least, most, ramp] = [el("span"), el("span"), el("div.ramp")];
  memory.scale ??= scales[0];
  if (base.heat) {
    const rescale = (/** @type {number} */ index) => {
      memory.scale = scales[index];
      changed();
    };
    pickers.append(picker("scale", scales, scales.indexOf(memory.scale), rescale));
    const ends = el("div.ramp-ends", {}, least, el("span", {}, base.unit), most);
    node.append(el("div.scale", {}, ramp, ends));
  }

  const listed = layers.map((layer, index) =>
    layer.listed
      .map((kind) => layer.legend[kind])
      .filter(({ tone }) => !index || MARK_TONES.includes(tone)),
  );
  /** @type {(kind: CellKind, outlined: boolean) => HTMLElement} */
  function entry(kind, outlined) {
    const swatch = el(`i.swatch${outlined ? ".outlined" : ""}`, {
      style: `--tone:light-dark(${kind.colours})`,
    });
    const toggle = el(
      "button.kind",
      {
        type: "button",
        title: `${kind.reason} Click to show it alone.`,
        "aria-pressed": String(names.has(kind.name)),
      },
      swatch,
      el("bdi.kind-name", {}, kind.name),
      kind.changed && el("span.badge", {}, "new"),
      kind.value !== null && el("span.count", {}, `= ${kind.value}`),
    );
    toggle.addEventListener("click", () => {
      if (!names.delete(kind.name)) names.add(kind.name);
      for (const [other, { name }] of entries)
        other.setAttribute("aria-pressed", String(names.has(name)));
      changed();
    });
    return toggle;
  }
  const entries = new Map(
    listed.flatMap((own, index) => own.map((kind) => [entry(kind, index > 0), kind])),
  );
  const absent = base.legend.length - listed[0].length;
  const note = absent > 0 && el("span.count", {}, `${counted(absent, "other name")} with no cell here`);
  const group = { role: "group", "aria-label": "Legend and filter" };
  const kinds = node.appendChild(el("div.kinds.fits", group, ...entries.keys(), note));

  /** @param {number} index */
  const only = (index) => new Set(listed[index].filter(({ name }) => names.has(name)));
  return {
    node,
    kinds,
    only,
    scale: () => memory.scale,
    showChoice() {
      choiceOf(base, context.memory.head).forEach((index, which) => {
        /** @type {HTMLSelectElement} */ (selectors[which].lastChild).selectedIndex = index;
      });
    },
    /**
     * The kinds filtered for become the most salient, so that zooming out keeps them.
     * @type {(index: number) => Lens}
     */
    lens(index) {
      const { order: usual, legend } = layers[index];
      const wanted = only(index);
      const order = [...usual].sort(
        (a, b) => Number(wanted.has(legend[a])) - Number(wanted.has(legend[b])),
      );
      const ranks = order.map(() => 0);
      order.forEach((kind, rank) => (ranks[kind] = rank));
      return { order, ranks, choice: choiceOf(layers[index], context.memory.head) };
    },
    /** @type {(peak: number, signed: boolean) => void} */
    showRange(peak, signed) {
      const [positive, negative] = ["positive", "negative"].map((name) =>
        context.theme().get(name).split(" "),
      );
      const stops = [...(signed ? negative.reverse() : []), ...positive];
      ramp.style.background = `linear-gradient(to right, ${stops})`;
      [least.textContent, most.textContent] = [signed ? numeral(-peak) : "0", numeral(peak)];
    },
  };
}
