/** The entry point in a notebook: the view, wired to the traits and messages of `widget.py`. */

import { mount } from "./app.js";
import { coverPicture, storedPictures, storeStandIn } from "./keeping.js";
import { unpack } from "./packets.js";

/** @import { Host } from "./types.js" */

const [KERNEL_PATIENCE, PICTURE_REST] = [2500, 400]; // milliseconds

/** @type {WeakMap<object, Promise<any>>} */
const unpacked = new WeakMap();

/**
 * A trait's packet, which is read once.
 * @type {(model: any, name: string) => Promise<any>}
 */
function packetOf(model, name) {
  const bytes = model.get(name);
  if (!unpacked.has(bytes)) unpacked.set(bytes, unpack(bytes));
  return /** @type {Promise<any>} */ (unpacked.get(bytes));
}

/** @type {(context: {model: any, el: HTMLElement}) => () => void} */
function render({ model, el: node }) {
  const lifetime = new AbortController();
  // Every view of one model hears every answer, so each marks its own requests.
  const sender = Math.random().toString(36).slice(2);
  const pictureId = `${sender}-picture`;
  const waiting = new Map();
  let [sent, version, timer, resting] = [0, 0, 0, 0];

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
    // Spelled as the kernel spells it, or that would send it back, perhaps after a later one.
    if (changes.selection)
      changes.selection = { chars: null, tokens: null, words: null, ...changes.selection };
    for (const [name, value] of Object.entries(changes)) model.set(name, value);
    if (String(Object.values(host.position())) !== before) expectKernel();
    model.save_changes();
  }

  /** @type {Host} */
  const host = {
    live: true,
    position: () => ({ example: model.get("example"), step: model.get("step") }),
    go: set,
    keepHead: ({ layer = null, head = null, ..._options }) => set({ layer, head, _options }),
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
    const pageBytes = model.get("_page");
    const [whole, page] = await Promise.all([packetOf(model, "_outline"), packetOf(model, "_page")]);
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

  /** The stored picture follows the view, once that has come to rest. */
  function redrawPicture() {
    clearTimeout(resting);
    const request = { what: "picture", id: pictureId };
    const isStored = model.get("_outputs").length > 1; // the first is the bare view's own id
    if (isStored) resting = setTimeout(() => model.send(request), PICTURE_REST);
  }

  /**
   * A page that was reloaded drops the kernel's updates of an output, so the view stores them.
   * @param {DataView} [packet]
   */
  async function storePicture(packet) {
    const picture = packet && (await unpack(packet));
    if (picture) for (const { replace } of storedPictures(model)) replace(picture);
  }

  model.on("change:_page", update);
  model.on("change:_page", redrawPicture);
  const followHead = () =>
    view.showHead({ ...model.get("_options"), layer: model.get("layer"), head: model.get("head") });
  for (const event of ["change:layer", "change:head", "change:_options"]) {
    model.on(event, followHead);
    model.on(event, redrawPicture);
  }
  model.on("change:selection", () => view.setSelection(model.get("selection")));
  model.on(
    "msg:custom",
    (/** @type {any} */ { id, problem }, /** @type {DataView[]} */ buffers) => {
      if (id === pictureId) storePicture(buffers[0]);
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
  followHead();
  update();
  coverPicture(node, model, lifetime.signal);
  storeStandIn(model);
  const latest = model.get("_current_picture");
  if (storedPictures(model).some(({ picture }) => !latest || !picture?.endsWith(latest)))
    redrawPicture();
  return () => {
    clearTimeout(timer);
    clearTimeout(resting);
    lifetime.abort();
  };
}

export default { render };
