/** The stopwatches of `views.py`, which run in JupyterLab's page. */

/** The seconds until a cell has painted what `selector` finds, and the bytes that it received. */
window.timeCell = async ([code, selector]) => {
  const cell = panel.content.widgets[0],
    kernel = panel.sessionContext.session.kernel;
  const frame = () => new Promise(requestAnimationFrame);
  const found = (root) =>
    root.querySelector(selector) ||
    [...root.querySelectorAll("*")].some((node) => node.shadowRoot && found(node.shadowRoot));
  cell.model.outputs.clear();
  cell.model.sharedModel.setSource(code);
  await frame();
  const messages = [],
    keep = (_, { msg, direction }) => direction === "recv" && messages.push(msg);
  kernel.anyMessage.connect(keep);
  const start = performance.now(),
    run = jupyterapp.commands.execute("notebook:run-cell");
  while (!found(cell.outputArea.node)) {
    if (cell.model.outputs.toJSON().some((output) => output.traceback)) throw Error(code);
    if (performance.now() - start > 180_000) throw Error(`Nothing was painted by ${code}`);
    await frame();
  }
  await frame();
  await frame();
  const seconds = (performance.now() - start) / 1000;
  await run;
  kernel.anyMessage.disconnect(keep);
  const size = ({ buffers = [], ...rest }) => new Blob([JSON.stringify(rest), ...buffers]).size;
  return [seconds, messages.reduce((sum, message) => sum + size(message), 0)];
};

/** For 60 gestures, the milliseconds from each event to the end of the frame that shows it. */
window.timeEvents = async (node, gesture) => {
  const box = node.getBoundingClientRect(),
    times = [];
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  for (let i = 1; i <= 60; i++) {
    await painted();
    const at = {
      clientX: box.x + (box.width * i) / 130,
      clientY: box.y + box.height * (0.5 + i / 130),
    };
    const start = performance.now();
    if (gesture === "scroll") node.scrollTop += 60;
    else if (gesture === "jump") node.scrollTop += 9973;
    else if (gesture === "hover")
      node.dispatchEvent(new PointerEvent("pointermove", { ...at, bubbles: true }));
    else
      node.dispatchEvent(
        new WheelEvent("wheel", { ...at, bubbles: true, ctrlKey: true, deltaY: -8 }),
      );
    await painted();
    times.push(performance.now() - start);
  }
  return times;
};
