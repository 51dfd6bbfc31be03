/** The entry point in a notebook: the view, wired to the traits and messages of `widget.py`. */

import { mount } from "./app.js";
import { unpack } from "./packets.js";

/** @import { Host, Outline } from "./types.js" */

const KERNEL_PATIENCE = 2500; // milliseconds

/**
 * Hide the picture in the output before this one, which stands in when there is no kernel.
 * @type {(node: HTMLElement, model: any, signal: AbortSignal) => void}
 */
function coverPicture(node, model, signal) {
  /** @type {Element | null | undefined} */
  let covered;
  const cover = () => {
    const [before, ending] = [
      node.closest(".jp-OutputArea-child")?.previousElementSibling,
      model.get("_picture"),
    ];
    if (!ending || !before?.querySelector("img")?.src.endsWith(ending)) return;
    covered = before;
    covered.classList.add("tk-covered");
  };
  // The node is rendered before it joins the page, and gets a size when it does.
  const arrivals = new ResizeObserver(
    () => covered || requestAnimationFrame(() => signal.aborted || cover()),
  );
  arrivals.observe(node);
  signal.addEventListener("abort", () => {
    arrivals.disconnect();
    covered?.classList.remove("tk-covered");
  });
}

/** @type {(context: {model: any, el: HTMLElement}) => () => void} */
function render({ model, el: node }) {
  const lifetime = new AbortController();
  // Every view of one model hears every answer, so each marks its own requests.
  const sender = Math.random().toString(36).slice(2);
  const waiting = new Map();
  /** @type {{bytes: any, value: Promise<Outline>} | undefined} */
  let outline;
  let [sent, version, timer] = [0, 0, 0];

  function expectKernel() {
    clearTimeout(timer);
    timer = setTimeout(
      () => view.complain("Waiting for the kernel. If it has stopped, run this cell again."),
      KERNEL_PATIENCE,
    );
  }

  function heardKernel() {
    if (timer) view.complain("");
    clearTimeout(timer);
    timer = 0;
  }

  /** @param {Record<string, any>} changes */
  function set(changes) {
    const before = String(Object.values(host.position()));
    for (const [name, value] of Object.entries(changes)) model.set(name, value);
    if (String(Object.values(host.position())) !== before) expectKernel();
    model.save_changes();
  }

  /** @type {Host} */
  const host = {
    live: true,
    position: () => ({ example: model.get("example"), step: model.get("step") }),
    go: set,
    ask: (request) =>
      new Promise((resolve, reject) => {
        const id = `${sender}-${sent++}`;
        waiting.set(id, { resolve, reject });
        expectKernel();
        model.send({ ...request, id, version });
      }),
  };
  const view = mount(node, host, lifetime.signal);

  async function update() {
    const [outlineBytes, pageBytes] = [model.get("_outline"), model.get("_page")];
    if (!outline || outline.bytes !== outlineBytes)
      outline = { bytes: outlineBytes, value: unpack(outlineBytes) };
    const [whole, page] = await Promise.all([outline.value, unpack(pageBytes)]);
    if (
      pageBytes !== model.get("_page") ||
      whole.version !== page.version ||
      lifetime.signal.aborted
    )
      return;
    version = page.version;
    heardKernel();
    view.show(whole, page);
  }

  model.on("change:_page", update);
  model.on("change:selection", () => view.setSelection(model.get("selection")));
  model.on(
    "msg:custom",
    (/** @type {any} */ { id, problem }, /** @type {DataView[]} */ buffers) => {
      const request = waiting.get(id);
      if (id && !request) return;
      waiting.delete(id);
      heardKernel();
      if (!id) view.complain(problem);
      else if (problem) request.reject(new Error(problem));
      else request.resolve(unpack(buffers[0]));
    },
  );
  view.setSelection(model.get("selection"));
  update();
  coverPicture(node, model, lifetime.signal);
  return () => {
    clearTimeout(timer);
    lifetime.abort();
  };
}

export default { render };
