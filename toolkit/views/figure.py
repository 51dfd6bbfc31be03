"""One panel of a step as a matplotlib figure.

Figures are made without pyplot, so none is kept alive or shown a second time. A figure's layout
follows from its panel alone, never from measuring text, so it is quick and the same everywhere.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from numbers import Real
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes

from toolkit.core.errors import InputError, brief
from toolkit.core.findings import Finding
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Arcs, Bars, Stack, Strip, Table, Text
from toolkit.reports.report import Panel, Step
from toolkit.views.drawings import bars, matrix, sheets
from toolkit.views.drawings.common import Drawing, Style, room
from toolkit.views.lettering import lettered
from toolkit.views.pages import choose, choose_step
from toolkit.views.palette import category_colours, colour

_NARROWEST, _WIDEST = 2.5, 50  # inches


class Figure(matplotlib.figure.Figure):
    """Shows as a picture even where pyplot was never imported to set that up."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        # Publishers refuse Type 3 fonts, which matplotlib embeds by default.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot(
    steps: Sequence[Step],
    ax: Axes | None = None,
    step: int | str | None = None,
    panel: int | str | None = None,
    width: float | None = None,
    *,
    findings: Sequence[Finding] = (),
) -> matplotlib.figure.Figure:
    """Draw on `ax`, or on a new figure of a fitting size. Returns the figure."""
    _check(ax, width)
    chosen = choose_step(steps, step)
    if steps and (panels := steps[chosen].panels):
        number = -1 if panel is None else choose("panel", panel, [x.title for x in panels], "step")
        drawing = _drawing(panels[number], Style(category_colours(steps), width, findings))
    else:
        sentence = steps[chosen].sentence if steps else "There are no examples to show."
        drawing = sheets.Sheet().drawing(sentence)
    if ax is None:
        ax, title = _new_axes(drawing, width)
    else:
        title = _wrapped(drawing.title, room(ax)[0] / 72)
    drawing.draw(ax)
    _, style = lettered(drawing.title)
    ax.set_title(title, loc="left", y=1, fontsize=9 if width else 10, color=colour("ink"), **style)
    return ax.figure.figure


def _check(ax: Any, width: Any) -> None:
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(
            f"ax is {brief(ax)}. Give one matplotlib Axes, or none for a new figure. "
            "The example and the step are given by name: plot(example=1, step=2)."
        )
    if width is not None and ax is not None:
        raise InputError("width sizes a new figure, and ax has its size already. Give only one.")
    if width is not None and not (
        isinstance(width, Real) and _NARROWEST <= float(width) <= _WIDEST
    ):
        raise InputError(f"width is {brief(width)}. Give inches, from {_NARROWEST} to {_WIDEST}.")


def _new_axes(drawing: Drawing, width: float | None) -> tuple[Axes, str]:
    """Axes on a figure that has just the room for a drawing, and its title in lines that fit."""
    across, down = drawing.size
    wide = width or math.ceil((drawing.left + max(across + drawing.right, 3.5)) * 10) / 10
    title = _wrapped(drawing.title, wide - drawing.left - 0.1)
    tall = math.ceil((drawing.below + down + 0.18 * (title.count("\n") + 2)) * 10) / 10
    figure = Figure((wide, tall), facecolor=colour("paper"))
    figure.set_layout_engine("none")
    across = min(across, wide - drawing.left)
    box = drawing.left / wide, drawing.below / tall, across / wide, down / tall
    return figure.add_axes(box), title


def _wrapped(title: str, inches: float) -> str:
    lines = textwrap.wrap(title, max(int(inches * 12), 16))
    return "\n".join(lettered(line)[0] for line in lines)


def _drawing(panel: Panel, style: Style) -> Drawing:
    match panel:
        case DenseMatrix(at_a_glance=True) if panel.values.size:
            return matrix.glance_drawing(panel, style)
        case Matrix() if all(panel.shape):
            return matrix.drawing(panel, style)
        case Bars() if len(panel.labels):
            return bars.drawing(panel, style)
        case Arcs():
            return sheets.arcs_drawing(panel, style)
        case Table() if panel.columns:
            return sheets.table_drawing(panel, style)
        case Strip() if len(panel):
            return sheets.strips_drawing(panel.title, [panel], style)
        case Stack() if len(panel.places):
            return sheets.strips_drawing(panel.title, panel.strips, style)
        case Text() if panel.text:
            return sheets.text_drawing(panel, style)
    return sheets.Sheet().drawing(f"{panel.title}: empty.")
