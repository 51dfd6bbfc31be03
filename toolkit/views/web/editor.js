/** The bar that applies a report's edits to the spans selected last, and shows the Python call. */

import { button, copyText, counted, el } from "./dom.js";

/** @import { Edit, Outline, Page, Span } from "./types.js" */

/** @type {(ask: (request: {what: string, [key: string]: any}) => Promise<any>) => any} */
export function editor(ask) {
  const picked = el("span.picks");
  const name = el("input.input", { placeholder: "name", "aria-label": "Name", size: 12 });
  const actions = el("span.actions");
  const quietly = (/** @type {Promise<any>} */ request) => request.catch(() => {});
  const undo = button("Undo", "Undo", () => quietly(ask({ what: "undo" })));
  const source = el("pre.code", { tabindex: 0, "aria-label": "Python call", hidden: true });
  const toggle = button("Python", "Show the Python call", () => {
    source.hidden = !source.hidden;
    showCode();
  });
  const copied = el("span.count", { role: "status" });
  const call = el("span.call", {}, copied, toggle, button("Copy", "Copy the Python call", copy));
  const node = el(
    "div.editor",
    { hidden: true },
    el("div.editor-bar", {}, picked, name, actions, undo, call),
    source,
  );
  /** @type {Edit[]} */
  let edits = [];
  /** @type {{span: Span, text: string}[]} */
  let picks = [];
  let example = 0;

  async function showCode() {
    toggle.setAttribute("aria-expanded", String(!source.hidden));
    if (!source.hidden) source.textContent = await quietly(ask({ what: "code" }));
  }

  async function copy() {
    const code = await quietly(ask({ what: "code" }));
    if (!code) return;
    source.textContent = code;
    copied.textContent = await copyText(source);
  }

  /** @param {Edit} edit */
  const ready = (edit) => picks.length >= edit.spans && (!edit.needs_label || name.value.trim());

  /** @param {Edit} edit */
  function apply(edit) {
    const spans = picks.slice(-edit.spans).map(({ span }) => span);
    const label = edit.needs_label ? name.value.trim() : "";
    quietly(ask({ what: "edit", name: edit.name, example, spans, label }));
  }

  function refresh() {
    const needed = Math.max(0, ...edits.map((edit) => edit.spans));
    picks = picks.slice(-needed);
    const chips = picks.flatMap(({ text }, index) => [
      index ? "→" : "",
      el("bdi.chip", { title: text }, text),
    ]);
    const missing = needed - picks.length;
    const wanted =
      needed === 1
        ? "some text"
        : picks.length
          ? counted(missing, "more span")
          : counted(needed, "span");
    picked.replaceChildren(
      ...chips,
      missing ? el("span.count", {}, `To edit, select ${wanted}.`) : "",
    );
    edits.forEach((edit, index) => (actions.children[index].disabled = !ready(edit)));
  }

  name.addEventListener("input", refresh);
  name.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
    const edit = event.key === "Enter" && edits.find((each) => each.needs_label && ready(each));
    if (edit) apply(edit);
  });

  return {
    node,
    copy,
    /** @type {(outline: Outline, page: Page, fresh: boolean) => void} */
    show(outline, page, fresh) {
      if (fresh || page.example !== example) picks = [];
      [edits, example] = [page.editable ? outline.edits : [], page.example];
      node.hidden = !edits.length && !outline.code;
      [picked.hidden, call.hidden, copied.textContent] = [!edits.length, !outline.code, ""];
      name.hidden = !edits.some((edit) => edit.needs_label);
      undo.hidden = !outline.undo;
      actions.replaceChildren(
        ...edits.map((edit) => button(edit.title, edit.title, () => apply(edit))),
      );
      refresh();
      if (fresh) showCode();
    },
    /**
     * A span that overlaps the one before corrects it.
     * @type {(span: Span, text: string) => void}
     */
    pick(span, text) {
      const last = picks.at(-1)?.span;
      if (last && last[0] < span[1] && span[0] < last[1]) picks.pop();
      picks.push({ span, text });
      refresh();
    },
    clear() {
      picks = [];
      refresh();
    },
  };
}
