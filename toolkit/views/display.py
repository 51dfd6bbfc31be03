"""What a notebook shows for a report: the widget, then a picture with the text form.

They are two outputs because one that holds both reopens, without its kernel, with no picture.
The widget comes first, so that the browser draws it while the kernel draws the picture. It hides
the picture for as long as it is alive, and has it drawn again after each change. Only the picture
changes, which nbval skips. `web/keeping.js` is the browser's side.
"""

import base64
import io
import textwrap
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from IPython.display import display, update_display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from toolkit.reports.report import Report
from toolkit.views.lettering import lettered
from toolkit.views.palette import colour
from toolkit.views.widget import View

WIDGET_TEXT = "Run this cell for the interactive view."
_DPI = 100
_LETTERS_PER_INCH = 13  # of the sentence over a picture
_LINE = 0.19  # inches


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
        view: Any = next(views_in(widget), None)
        if view is not None:
            view._show_in_(widget.model_id, redraw)
        model = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        data = {"text/plain": WIDGET_TEXT, "application/vnd.jupyter.widget-view+json": model}
        display(data, raw=True, metadata={"picture_follows": True})
        picture = {} if view is None else _picture(view)
    finally:
        display(words | picture, raw=True, display_id=name)


def views_in(widget: Any) -> Iterator[View]:
    """The widget if it is a view, and the views in it if it is a box."""
    if isinstance(widget, View):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from views_in(child)


def _pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    figure.set_dpi(_DPI)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def _caption(sentence: str, width: float) -> Figure:
    """A step's sentence as a picture, since a stored output shows either a picture or text."""
    lines = textwrap.wrap(sentence, int(width * _LETTERS_PER_INCH)) or [""]
    # A figure's width in pixels is rounded down.
    figure = Figure((width + 0.1 / _DPI, _LINE * (len(lines) + 0.5)), facecolor=colour("paper"))
    for number, line in enumerate(reversed(lines)):
        text, style = lettered(line)
        height = _LINE * (number + 0.45)
        written = figure.text(0.06, height, text, color=colour("ink"), fontsize=9.5, **style)
        written.set_transform(figure.dpi_scale_trans)
    return figure


def _picture(view: View) -> dict[str, str]:
    """The view's step as an output's data; empty if there is nothing to draw or drawing fails."""
    try:
        if not (steps := view._steps_of_(view.result, view.example)):
            return {}
        pixels = _pixels(view._figure_())
        caption = _pixels(_caption(steps[view.step].sentence, pixels.shape[1] / _DPI))
        image = Image.fromarray(np.vstack([caption, pixels]))
        png = io.BytesIO()
        # A palette makes the stored picture about a third of the size.
        image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE).save(png, "png")
    except Exception as error:
        warnings.warn(f"The report's picture could not be drawn: {error!r}", stacklevel=2)
        return {}
    encoded = base64.b64encode(png.getvalue()).decode()
    view._cover_(encoded)
    return {"image/png": encoded}
