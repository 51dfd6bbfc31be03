"""A step's last panel as a matplotlib figure.

Figures are made without pyplot, so none is kept alive or shown a second time. A figure's layout
follows from its panel alone, never from measuring text, so it is quick and the same everywhere.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from toolkit.core.errors import InputError, brief
from toolkit.reports.matrices import Matrix
from toolkit.reports.panels import Bars, Strip, Table, Text
from toolkit.reports.report import Report, Step
from toolkit.views.drawings import bars, lines, matrix
from toolkit.views.drawings.common import Drawing, room
from toolkit.views.lettering import lettered
from toolkit.views.pages import choose_step
from toolkit.views.palette import category_colours, colour


class _NotebookFigure(Figure):
    """Shows as a picture even where pyplot was never imported to set that up."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()

    def __repr__(self) -> str:
        return super().__repr__().replace(type(self).__name__, "Figure")


def plot(
    report: Report, ax: Axes | None = None, *, example: int = 0, step: int | None = None
) -> Figure:
    """Draw on `ax`, or on a new figure of a fitting size. Returns the figure."""
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(
            f"ax is {brief(ax)}. Give one matplotlib Axes, or none for a new figure. "
            "The example and the step are given by name: plot(example=1, step=2)."
        )
    return plot_step(report.steps(example), step, ax)


def plot_step(steps: Sequence[Step], step: int | None, ax: Axes | None = None) -> Figure:
    drawing = _drawing(steps, choose_step(steps, step))
    if ax is None:
        ax, title = _new_axes(drawing)
    else:
        title = _wrapped(drawing.title, room(ax)[0] / 72)
    drawing.draw(ax)
    _, style = lettered(drawing.title)
    ax.set_title(title, loc="left", y=1, fontsize=10, color=colour("ink"), **style)
    return cast(Figure, ax.figure.figure)


def _new_axes(drawing: Drawing) -> tuple[Axes, str]:
    """Axes on a figure that has just the room for a drawing, and its title in lines that fit."""
    across, down = drawing.size
    wide = drawing.left + max(across + drawing.right, 3.5)
    title = _wrapped(drawing.title, wide - drawing.left - 0.1)
    tall = drawing.below + down + 0.18 * (title.count("\n") + 2)
    wide, tall = math.ceil(wide * 10) / 10, math.ceil(tall * 10) / 10
    figure = _NotebookFigure((wide, tall), facecolor=colour("paper"))
    figure.set_layout_engine("none")
    box = drawing.left / wide, drawing.below / tall, across / wide, down / tall
    return figure.add_axes(box), title


def _wrapped(title: str, inches: float) -> str:
    lines = textwrap.wrap(title, max(int(inches * 12), 20))
    return "\n".join(lettered(line)[0] for line in lines)


def _drawing(steps: Sequence[Step], chosen: int) -> Drawing:
    if not steps or not steps[chosen].panels:
        return lines.note(steps[chosen].sentence if steps else "There are no examples to show.")
    panel, categories = steps[chosen].panels[-1], category_colours(steps)
    match panel:
        case Matrix() if all(panel.shape):
            return matrix.drawing(panel, categories)
        case Bars() if len(panel.labels):
            return bars.drawing(panel, categories)
        case Table() if panel.columns:
            return lines.table(panel)
        case Strip() if len(panel):
            return lines.strip(panel, categories)
        case Text() if panel.text:
            return lines.text(panel, categories)
    return lines.note(f"{panel.title}: empty.")
