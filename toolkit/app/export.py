"""Notebooks as offline pages, in which every view can be stepped through with no kernel.

The notebook is run, since a stored one holds only a picture of each view. In its kernel,
`store_views` turns each widget that is displayed into HTML that holds all of the view's steps.
nbconvert then writes the page, with the views' script and without the scripts that it would fetch.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import ipywidgets as widgets
from IPython import get_ipython
from jinja2 import pass_context
from jinja2.runtime import Context
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from toolkit.app.explore import Explorer
from toolkit.app.refresh import WIDGET, read_notebook, run_notebook
from toolkit.core.errors import InputError
from toolkit.core.saving import write_file
from toolkit.views.display import views_in
from toolkit.views.export import fragment, head

_FIRST_CELL = "__import__('toolkit.app.export').app.export.store_views()"
_LINK = re.compile(r"(?<=\]\()[^()\s#]+\.ipynb(?=[#)])")
_NO_CONTROLS = (
    "<p><em>The controls need a running notebook. This is the view they open on.</em></p>"
)
_TEMPLATE = """
{%- extends "lab/index.html.j2" -%}
{%- block html_head_js -%}<link rel="icon" href="data:,">{%- endblock -%}
{%- block html_head_js_mathjax -%}{%- endblock -%}
{%- block html_head_js_mermaidjs -%}{%- endblock -%}
{%- block html_head_css -%}
<style>
main { max-width: 1200px; margin: auto; }
.jp-OutputArea-output .highlight pre { font-family: var(--jp-code-font-family); }
</style>
{{ resources.views_head }}
{%- endblock -%}
{%- block data_html scoped -%}
  {%- if output.metadata.holds_views -%}
    <div class="jp-OutputArea-output">{{ output.data["text/html"] }}</div>
  {%- else -%}
    {{ super() }}
  {%- endif -%}
{%- endblock -%}
"""


def export(notebooks: Sequence[Path], folder: Path) -> Iterator[Path]:
    """Run each notebook and write its page into `folder`. Yields each page once it is written."""
    pages = _page_names(notebooks)
    read = {path: read_notebook(path)[1] for path in pages}  # before the long wait
    folder.mkdir(parents=True, exist_ok=True)
    for path, notebook in read.items():
        notebook.cells.insert(0, new_code_cell(_FIRST_CELL))
        run_notebook(notebook, path.parent, f"{path} was not exported")
        del notebook.cells[0]
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = list(_without_stand_ins(cell.outputs))
            else:
                cell.source = _linked_to_pages(cell.source, path.parent, pages)
        write_file(folder / pages[path], _page(notebook, path).encode(errors="backslashreplace"))
        yield folder / pages[path]


class _Exporter(HTMLExporter):
    @pass_context
    def markdown2html(self, context: Context, source: str) -> str:
        # To embed images, nbconvert closes each open tag at the next blank line. That would put a
        # solution outside its <details>, so it is done only in the cells that have an image.
        self.embed_images = "![" in source or "<img" in source
        return super().markdown2html(context, source)


def _page(notebook: NotebookNode, path: Path) -> str:
    exporter = _Exporter(raw_template=_TEMPLATE)
    exporter.exclude_input_prompt = True
    exporter.exclude_output_prompt = True
    metadata = {"name": path.stem, "path": str(path.parent)}
    page, _ = exporter.from_notebook_node(notebook, {"metadata": metadata, "views_head": head()})
    return page


def _page_names(notebooks: Sequence[Path]) -> dict[Path, str]:
    owners: dict[str, Path] = {}
    for path in notebooks:
        name = f"{path.stem}.html"
        owner = owners.setdefault(name, path)
        if owner.resolve() != path.resolve():
            raise InputError(
                f"{owner} and {path} would both become {name}. Export them to different folders."
            )
    return {path: name for name, path in owners.items()}


def _linked_to_pages(markdown: str, folder: Path, pages: dict[Path, str]) -> str:
    """Each link to a notebook that is exported too leads to that notebook's page."""
    names = {path.resolve(): quote(name) for path, name in pages.items()}
    return _LINK.sub(
        lambda link: names.get((folder / unquote(link[0])).resolve(), link[0]), markdown
    )


def _without_stand_ins(outputs: Sequence[NotebookNode]) -> Iterator[NotebookNode]:
    """Leave out the picture that stands in for a view, where the page holds the view itself."""
    is_stand_in = False
    for output in outputs:
        if not is_stand_in:
            yield output
        metadata = output.get("metadata", {})
        is_stand_in = "holds_views" in metadata and "picture_follows" in metadata


def store_views() -> None:
    """From now on, this kernel adds the HTML of its views to each widget that it displays."""
    shell: Any = get_ipython()
    shell.display_pub.register_hook(_with_views)
    shell.displayhook.register_hook(_with_views)


def _with_views(message: dict[str, Any]) -> dict[str, Any]:
    content = message["content"]
    if model := content.get("data", {}).get(WIDGET):
        widget = widgets.widget_serialization["from_json"](f"IPY_MODEL_{model['model_id']}", None)
        parts = [fragment(view.result, view.example, view.step) for view in views_in(widget)]
        if isinstance(widget, Explorer):
            notes = [child.value for child in widget.children if isinstance(child, widgets.HTML)]
            parts = [_NO_CONTROLS, *notes, *parts]
        if parts:
            content["data"] = {"text/html": "\n".join(parts)}
            content["metadata"] = content["metadata"] | {"holds_views": True}
    return message
