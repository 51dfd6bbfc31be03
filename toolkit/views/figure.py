"""One panel of a step as a matplotlib figure.

Figures are made without pyplot, so none is kept alive or shown a second time. A figure's layout
is worked out before anything is drawn, so it is quick.
"""

import io
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes

from toolkit.core.errors import InputError, brief
from toolkit.core.findings import Finding, at_least, by_kind
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Arcs, Bars, Stack, Strip, Table, Text
from toolkit.reports.report import Panel, Step
from toolkit.views.drawings import arcs, bars, matrix, table, text
from toolkit.views.drawings.common import FLAG, Drawing, Style, room
from toolkit.views.drawings.sheet import Sheet
from toolkit.views.lettering import LINE, lettered_lines, ruler, wrapped
from toolkit.views.pages import choose, choose_step
from toolkit.views.palette import category_colours, colour

_NARROWEST = 2.5  # inches
_WIDEST = 50
_MARGIN = 0.1
_FINDING_SIZE = 7.0  # of the font
_FINDING_LINES = 6  # of one message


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
    """Draw on `ax`, or on a new figure of a fitting size. Returns the figure.

    The warnings and errors among `findings` are marked where they lie, and named.
    """
    _check(ax, width)
    chosen = choose_step(steps, step)
    findings = at_least(findings, "warning")
    if steps and (panels := steps[chosen].panels):
        titles = [each.title for each in panels]
        number = -1 if panel is None else choose("panel", panel, titles, "step")
        drawing = _drawing(panels[number], Style(category_colours(steps), width, findings))
    else:
        sentence = steps[chosen].sentence if steps else "There are no examples to show."
        drawing = Sheet().drawing(sentence)
    if ax is None:
        return _new_figure(drawing, width, findings)
    # Axes that were given have no room for the messages.
    kinds = "".join(f" {FLAG} {kind}" for kind in by_kind(findings))
    drawing.draw(ax)
    _set_title(ax, wrapped(drawing.title + kinds, room(ax)[0], ruler(10)), 10, 0)
    return ax.figure.figure


def _check(ax: object, width: object) -> None:
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(
            f"ax is {brief(ax)}. Give one matplotlib Axes, or none for a new figure. "
            "The example and the step are given by name: plot(example=1, step=2)."
        )
    if width is None:
        return
    if ax is not None:
        raise InputError("width sizes a new figure, and ax has its size already. Give only one.")
    if not isinstance(width, Real) or not _NARROWEST <= float(width) <= _WIDEST:
        raise InputError(f"width is {brief(width)}. Give inches, from {_NARROWEST} to {_WIDEST}.")


def _new_figure(drawing: Drawing, width: float | None, findings: Sequence[Finding]) -> Figure:
    """A figure with just the room for a drawing, its title above and the findings below."""
    across, down = drawing.size
    wide = width or math.ceil((drawing.left + max(across + drawing.right, 3.5)) * 10) / 10
    across = min(across, wide - drawing.left)
    line = (wide - 2 * _MARGIN) * 72
    size = 9 if width else 10
    title = wrapped(drawing.title, line, ruler(size))
    notes = _finding_lines(findings, line)
    below = drawing.below
    if notes:
        below += len(notes) * _FINDING_SIZE * LINE / 72 + _MARGIN
    tall = below + down + len(title) * size * LINE / 72 + 0.18
    figure = Figure((wide, math.ceil(tall * 50) / 50), facecolor=colour("paper"))
    figure.set_layout_engine("none")
    tall = figure.get_figheight()
    ax = figure.add_axes((drawing.left / wide, below / tall, across / wide, down / tall))
    drawing.draw(ax)
    _set_title(ax, title, size, (_MARGIN - drawing.left) / across)
    if notes:
        words, font = lettered_lines(notes)
        font |= {"fontsize": _FINDING_SIZE, "color": colour("alert"), "va": "bottom"}
        figure.text(_MARGIN / wide, _MARGIN / 2 / tall, words, **font)
    return figure


def _set_title(ax: Axes, lines: list[str], size: float, left: float) -> None:
    words, font = lettered_lines(lines)
    ax.set_title(words, loc="left", x=left, y=1, fontsize=size, color=colour("ink"), **font)


def _finding_lines(findings: Sequence[Finding], points: float) -> list[str]:
    """Each kind with its first message, in lines of that length."""
    lines = []
    for kind, (first, *others) in by_kind(findings).items():
        more = f" (and {len(others):,} more)" if others else ""
        note = f"{FLAG} {kind}{more}: {first.message}"
        lines += wrapped(note, points, ruler(_FINDING_SIZE), _FINDING_LINES)
    return lines


def _drawing(panel: Panel, style: Style) -> Drawing:
    match panel:
        case DenseMatrix(at_a_glance=True, choice=()) if panel.values.size:
            return matrix.glance_drawing(panel, style)
        case Matrix() if all(panel.shape):
            return matrix.drawing(panel, style)
        case Bars() if len(panel.labels):
            return bars.drawing(panel, style)
        case Arcs():
            return arcs.drawing(panel, style)
        case Table() if panel.columns:
            return table.drawing(panel, style)
        case Strip() if len(panel):
            return text.strips_drawing(panel.title, [panel], style)
        case Stack() if len(panel.places):
            return text.strips_drawing(panel.title, panel.strips, style)
        case Text() if panel.text:
            return text.text_drawing(panel, style)
    return Sheet().drawing(f"{panel.title}: empty.")
