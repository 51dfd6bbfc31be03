/** What a saved notebook keeps of a view: its picture, and a note in the dead widget's place. */

const WIDGET = "application/vnd.jupyter.widget-view+json";
const STAND_IN = {
  model_name: "LabelModel",
  model_module: "@jupyter-widgets/controls",
  model_module_version: "2.0.0",
  state: { value: "Run this cell for the interactive view.", _dom_classes: ["tk-stand-in"] },
};

/**
 * Hide the picture in the output after this one, which stands in when there is no kernel. A rule
 * does it, since the picture may come later than the view.
 * @type {(node: HTMLElement, model: any, signal: AbortSignal) => void}
 */
export function coverPicture(node, model, signal) {
  const style = node.appendChild(document.createElement("style"));
  const cover = () => {
    const pictures = model.get("_picture").map((/** @type {string} */ end) => `img[src$="${end}"]`);
    const output = `.jp-OutputArea-child:has(.tk-view) + .jp-OutputArea-child:has(${pictures})`;
    style.textContent = `${output} { display: none !important }`;
  };
  cover();
  model.on("change:_picture", cover);
  signal.addEventListener("abort", () => style.remove());
}

/**
 * Each picture that the notebook stores of this view, and a way to replace it.
 * @type {(model: any) => {picture?: string, replace: (picture: object) => void}[]}
 */
export function storedPictures(model) {
  const notebook = model.widget_manager?.context?.model;
  if (!notebook?.getMetadata) return []; // not JupyterLab or Notebook 7
  return [...notebook.cells].flatMap(({ outputs }) =>
    Array.from({ length: Math.max((outputs?.length ?? 0) - 1, 0) }, (_, i) => i).flatMap((i) => {
      const { data, metadata } = outputs.get(i);
      if (!metadata.picture_follows || !model.get("_outputs").includes(data[WIDGET]?.model_id))
        return [];
      const output = outputs.get(i + 1).toJSON();
      const { "image/png": picture, ...words } = output.data;
      const replace = (/** @type {any} */ next) =>
        next["image/png"] !== picture && outputs.set(i + 1, { ...output, data: { ...words, ...next } });
      return [{ picture, replace }];
    }),
  );
}

/**
 * Without its kernel, a widget reopens as "model not found" unless the notebook's metadata has a
 * model under its id. So a label is stored there, and a live widget takes precedence over it.
 * A style in the picture's output could hide the error too, but nbval compares HTML.
 * @param {any} model
 */
export function storeStandIn(model) {
  const notebook = model.widget_manager?.context?.model;
  if (!notebook?.getMetadata) return; // not JupyterLab or Notebook 7
  const shown = new Set();
  for (const { outputs } of notebook.cells) {
    for (let i = 0; i < (outputs?.length ?? 0); i++)
      shown.add(outputs.get(i).data[WIDGET]?.model_id);
  }
  const format = WIDGET.replace("view", "state");
  const saved = notebook.getMetadata("widgets")?.[format] ?? { version_major: 2, version_minor: 0 };
  const state = Object.fromEntries(
    Object.entries(saved.state ?? {}).filter(
      ([id, { state }]) => shown.has(id) || !state?._dom_classes?.includes("tk-stand-in"),
    ),
  );
  /** @type {string[]} */
  const ours = model.get("_outputs");
  const missing = ours.filter((id) => shown.has(id) && !(id in state));
  for (const id of missing) state[id] = STAND_IN;
  if (missing.length) notebook.setMetadata("widgets", { [format]: { ...saved, state } });
}
