/** A button that sends files to the kernel in pieces. Its other side is `app/open_file.py`. */

import { el } from "./dom.js";

const PIECE = 2 ** 21; // bytes; Jupyter's server drops a message of over 10 MiB

/** @type {(context: {model: any, el: HTMLElement}) => () => void} */
function render({ model, el: node }) {
  const chooser = el("input", { type: "file", multiple: true, hidden: true, onchange: upload });
  const open = el("button", { type: "button", onclick: () => chooser.click() }, "Open a file");
  open.className = "jupyter-widgets jupyter-button widget-button";
  const progress = el("progress", { hidden: true, "aria-label": "Upload" });
  node.append(chooser, open, progress);

  /** @type {(accepted: boolean) => void} */
  let answer = () => {};
  model.on("msg:custom", (/** @type {any} */ { accepted }) => answer(accepted));
  /** @type {(message: object, buffers?: ArrayBuffer[]) => Promise<boolean>} */
  const send = (message, buffers = []) =>
    new Promise((resolve) => {
      answer = resolve;
      model.send(message, undefined, buffers);
    });

  /** @param {File[]} files */
  async function transfer(files) {
    if (!(await send({ begin: files.map(({ name }) => name) }))) return;
    for (const [index, file] of files.entries()) {
      for (let start = 0; start < file.size; start += PIECE) {
        const piece = await file.slice(start, start + PIECE).arrayBuffer();
        if (!(await send({ file: index }, [piece]))) return;
        progress.value += piece.byteLength;
      }
    }
    await send({ end: true });
  }

  async function upload() {
    /** @type {File[]} */
    const files = [...chooser.files];
    chooser.value = ""; // so that the same file can be chosen again
    if (!files.length) return;
    const max = files.reduce((sum, { size }) => sum + size, 1);
    Object.assign(progress, { hidden: false, value: 0, max });
    open.disabled = true;
    try {
      await transfer(files);
    } catch (error) {
      await send({ failure: String(error) });
    } finally {
      [progress.hidden, open.disabled] = [true, false];
    }
  }

  // A user who comes back, by tab, window or pointer, may have corrected the file meanwhile.
  const returned = () => node.offsetParent && model.send({ returned: true });
  const watcher = new IntersectionObserver(([{ isIntersecting }]) => {
    node.closest(".widget-vbox")?.addEventListener("pointerenter", returned);
    if (isIntersecting) returned();
  });
  watcher.observe(node);
  window.addEventListener("focus", returned);
  return () => {
    watcher.disconnect();
    window.removeEventListener("focus", returned);
  };
}

export default { render };
