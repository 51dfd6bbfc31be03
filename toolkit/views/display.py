"""What a notebook shows for a report: a picture with the text form, then the widget.

They are two outputs because one output that holds both reopens, without its kernel, as "model not
found" and no picture. The widget hides the picture for as long as it is alive.
"""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from IPython.display import display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from toolkit.reports.report import Report
from toolkit.views.figure import plot_step
from toolkit.views.widget import View

WIDGET_TEXT = "Run this cell for the interactive view."
_DPI = 100


def show(report: Report | None, widget: Any = None, *, text: str | None = None) -> None:
    """Display a report, then `widget`: a box that holds its `View`, or by default a new `View`.

    `text` stands in for the report's repr. With a `widget`, the report may be None.
    """
    bundle, picture = {"text/plain": repr(report) if text is None else text}, ""
    try:
        widget = View(report) if widget is None and report is not None else widget
        views = list(_views(widget))
        if report is not None and (picture := _picture(report, views[0] if views else None)):
            bundle["image/png"] = picture
    finally:
        display(bundle, raw=True)
    for view in views:
        view.cover(picture)
    model = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display(
        {"text/plain": WIDGET_TEXT, "application/vnd.jupyter.widget-view+json": model}, raw=True
    )


def _views(widget: Any) -> Iterator[View]:
    if isinstance(widget, View):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from _views(child)


def _picture(report: Report, view: View | None) -> str:
    """The view's step as a PNG in base64; empty if there is nothing to draw or drawing fails."""
    try:
        if view and view.result is report:
            steps, step = view.steps_of(report, view.example), view.step
        else:
            steps, step = report.steps(), None
        if not steps:
            return ""
        canvas, png = FigureCanvasAgg(plot_step(steps, step)), io.BytesIO()
        canvas.figure.set_dpi(_DPI)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        # A palette makes the stored picture about a third of the size.
        image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE).save(png, "png")
    except Exception as error:
        warnings.warn(f"The report's picture could not be drawn: {error!r}", stacklevel=2)
        return ""
    return base64.b64encode(png.getvalue()).decode()
