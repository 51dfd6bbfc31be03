/** The controls beside a matrix: selectors, a legend that filters, and a heat map's scale. */

import { counted, el, numeral } from "./dom.js";
import { HEAT_SCALES, MARK_TONES } from "./paint.js";

/** @import { Lens } from "./cells.js" */
/** @import { Context, CellKind, LayerData } from "./types.js" */

/**
 * @type {(name: string, options: string[], chosen: number, choose: (index: number) => void) =>
 *   HTMLElement}
 */
function picker(name, options, chosen, choose) {
  const select = el(
    "select.input",
    { "aria-label": name },
    ...options.map((text) => el("option", {}, text)),
  );
  select.selectedIndex = chosen;
  select.addEventListener("change", () => choose(select.selectedIndex));
  return el("label.picker", {}, el("span", {}, name), select);
}

/** @type {(layers: LayerData[], context: Context, changed: () => void) => any} */
export function matrixLegend(layers, context, changed) {
  const memory = ((context.memory.legends ??= [])[context.laterMatrices] ??= {});
  const [base] = layers;
  /** @type {Set<string>} */
  const names = (memory.only ??= new Set());
  /** @type {Map<string, string>} */
  const options = (memory.options ??= new Map());
  const node = el("div.legend");

  /** @type {(layer: LayerData) => number[]} */
  const choiceOf = (layer) =>
    (layer.selectors ?? []).map((/** @type {[string, string[]]} */ [name, all]) =>
      Math.max(all.indexOf(options.get(name) ?? ""), 0),
    );
  choiceOf(base).forEach((chosen, which) => {
    const [name, all] = base.selectors[which];
    node.append(picker(name, all, chosen, (index) => options.set(name, all[index]) && changed()));
  });

  const scales = Object.keys(HEAT_SCALES);
  const [least, most, ramp] = [el("span"), el("span"), el("div.ramp")];
  memory.scale ??= scales[0];
  if (base.heat) {
    node.append(
      picker(
        "scale",
        scales,
        scales.indexOf(memory.scale),
        (index) => (memory.scale = scales[index]) && changed(),
      ),
      el("div", {}, ramp, el("div.ramp-ends", {}, least, el("span", {}, base.unit), most)),
    );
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
    listed.flatMap((kinds, index) => kinds.map((kind) => [entry(kind, index > 0), kind])),
  );
  const absent = base.legend.length - listed[0].length;
  node.append(
    el("div.kinds", { role: "group", "aria-label": "Legend and filter" }, ...entries.keys()),
    absent ? el("div.count", {}, `${counted(absent, "other name")} with no cell here`) : "",
  );

  /** @param {number} index */
  const only = (index) => new Set(listed[index].filter(({ name }) => names.has(name)));
  return {
    node,
    only,
    scale: () => memory.scale,
    /** @param {number[]} choice One option of each selector. */
    choose(choice) {
      choice.forEach((index, which) => {
        const [name, all] = base.selectors[which];
        options.set(name, all[index]);
        node.querySelectorAll("select")[which].selectedIndex = index;
      });
      changed();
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
      return { order, ranks, choice: choiceOf(layers[index]) };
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
