"""What a notebook shows for a report: the widget, then a picture with the text form.

They are two outputs because one that holds both reopens, without its kernel, with no picture.
The widget comes first, so that the browser draws it while the kernel draws the picture. It hides
the picture for as long as it is alive, and has it drawn again after each change. Only the picture
changes, which nbval skips. `web/keeping.js` is the browser's side.
"""

import base64
import io
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from IPython.display import display, update_display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from toolkit.reports.report import Report
from toolkit.views.figure import plot
from toolkit.views.widget import View

WIDGET_TEXT = "Run this cell for the interactive view."
_DPI = 100


def show(report: Report | None, widget: Any = None, *, text: str | None = None) -> None:
    """Display a report in `widget`: a box that holds its `View`, or by default a new `View`.

    `text` stands in for the report's repr. With a `widget`, the report may be None.
    """
    name = uuid.uuid4().hex
    picture: dict[str, str] = {}

    def redraw() -> dict[str, str]:
        picture = _picture(view)
        update_display(words | picture, raw=True, display_id=name)
        return picture

    words = {"text/plain": repr(report) if text is None else text}
    try:
        widget = View(report) if widget is None and report is not None else widget
        view: Any = next(_views(widget), None)
        if view is not None:
            view._show_in_(widget.model_id, redraw)
        model = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        data = {"text/plain": WIDGET_TEXT, "application/vnd.jupyter.widget-view+json": model}
        display(data, raw=True, metadata={"picture_follows": True})
        picture = {} if view is None else _picture(view)
    finally:
        display(words | picture, raw=True, display_id=name)


def _views(widget: Any) -> Iterator[View]:
    if isinstance(widget, View):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from _views(child)


def _picture(view: View) -> dict[str, str]:
    """The view's step as an output's data; empty if there is nothing to draw or drawing fails."""
    try:
        if not (steps := view._steps_of_(view.result, view.example)):
            return {}
        canvas, png = FigureCanvasAgg(plot(steps, step=view.step)), io.BytesIO()
        canvas.figure.set_dpi(_DPI)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        # A palette makes the stored picture about a third of the size.
        image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE).save(png, "png")
    except Exception as error:
        warnings.warn(f"The report's picture could not be drawn: {error!r}", stacklevel=2)
        return {}
    encoded = base64.b64encode(png.getvalue()).decode()
    view._cover_(encoded)
    return {"image/png": encoded}
