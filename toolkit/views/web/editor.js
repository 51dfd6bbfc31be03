/** The bar that applies a report's edits to the spans that were selected last. */

import { button, counted, el } from "./dom.js";

/** @import { Edit, Outline, Page, Span } from "./types.js" */

/** @type {(ask: (request: {what: string, [key: string]: any}) => Promise<any>) => any} */
export function editor(ask) {
  const picked = el("span.picks");
  const name = el("input.input", { placeholder: "name", "aria-label": "Name", size: 12 });
  const actions = el("span.actions");
  const quietly = (/** @type {Promise<any>} */ request) => request.catch(() => {});
  const undo = button("Undo", "Undo", () => quietly(ask({ what: "undo" })));
  const node = el("div.editor", { hidden: true }, picked, name, actions, undo);
  /** @type {Edit[]} */
  let edits = [];
  /** @type {{span: Span, text: string}[]} */
  let picks = [];
  let example = 0;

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
    const chips = picks.flatMap(({ text }, index) => {
      const onclick = () => {
        picks.splice(index, 1);
        refresh();
      };
      const attributes = { type: "button", title: `${text}: click to drop it`, onclick };
      return [index ? "→" : "", el("button.pick", attributes, el("bdi.chip", {}, text))];
    });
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
    /** @type {(outline: Outline, page: Page, fresh: boolean) => void} */
    show(outline, page, fresh) {
      if (fresh || page.example !== example) picks = [];
      [edits, example] = [page.editable ? outline.edits : [], page.example];
      node.hidden = !edits.length;
      name.hidden = !edits.some((edit) => edit.needs_label);
      undo.hidden = !outline.undo;
      actions.replaceChildren(
        ...edits.map((edit) => button(edit.title, edit.title, () => apply(edit))),
      );
      refresh();
    },
    /**
     * Spans may overlap. One that `grew` from the span before, or repeats it, takes its place.
     * @type {(spans: {span: Span, text: string}[], grew: boolean) => void}
     */
    pick(spans, grew) {
      if (grew || String(picks.at(-1)?.span) === String(spans[0].span)) picks.pop();
      picks.push(...spans);
      refresh();
    },
    clear() {
      picks = [];
      refresh();
    },
  };
}
