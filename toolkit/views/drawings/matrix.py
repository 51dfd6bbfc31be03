"""A matrix in a figure, or every head of one at a glance. `cells` and `axes` draw the parts."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from toolkit.reports.axis_names import axes_of, is_a_list
from toolkit.reports.matrices import DenseMatrix, Matrix, is_heat_map, thumbnails
from toolkit.views.drawings.axes import AxisNames, Labels, labels_for
from toolkit.views.drawings.cells import draw_cells, draw_heat, legend_entries, shades_of
from toolkit.views.drawings.common import (
    FONT_SIZE,
    Drawing,
    Entries,
    Legend,
    Style,
    label_ticks,
    quiet_frame,
    room,
)
from toolkit.views.lettering import lettered, ruler, shortened
from toolkit.views.palette import colour

_THUMBNAIL = 64  # blocks on a side of each head in a glance
_MOST_TOKENS = 64  # a figure with no given width grows to name so many
_ROW = 0.102  # inches, the least that a name needs
_DEEPEST_AXIS = 1.9  # inches
_AXIS_SHARE = 0.42  # the most of a given width that the rows' names take
_BAR = 0.4  # inches, for a colour bar under the matrix
_SIDE_BAR = 0.95  # and for one beside it
_NAMED_TONES = ("sensitive", "special", "padding")


def drawing(matrix: Matrix, style: Style) -> Drawing:
    rows, columns = axes_of(matrix)
    tall, wide = _natural_size(matrix)
    widest = min(style.width * _AXIS_SHARE, _DEEPEST_AXIS) if style.width else _DEEPEST_AXIS

    @cache
    def labels(side: int, points: float) -> Labels:
        return labels_for((rows, columns)[side], points, (widest, _DEEPEST_AXIS)[side] * 72)

    def depth(side: int, inches: float) -> float:
        """The inches beside an axis, with a little to spare."""
        return labels(side, round(inches * 72, 3)).depth / 70

    # Long names make the matrix smaller, which may change what is named.
    left = 0.0
    while True:
        if style.width:
            fitted = style.width - left - 0.15
            tall = tall * fitted / wide if _is_square(matrix) else tall
            wide = fitted
        needed = depth(0, tall)
        if needed <= left:
            break
        left = needed + 0.02
    is_square = _is_square(matrix)
    if is_a_list(rows) and tall < _ROW * len(rows) <= _ROW * _MOST_TOKENS:
        tall = _ROW * len(rows)  # so that each row has its own name
        is_square = False
        left = depth(0, tall) + 0.02
        wide = style.width - left - 0.15 if style.width else wide
    smallest = 72 * min(tall / len(rows), wide / len(columns))
    legend = Legend(legend_entries(matrix, style, smallest) + _token_entries(matrix), style.width)
    across, down = legend.size
    under = depth(1, wide) + 0.02
    bar = 0.0
    if is_heat_map(matrix):
        bar = _BAR if style.width else _SIDE_BAR

    def draw(ax: Axes) -> None:
        cell = np.divide(room(ax)[::-1], matrix.shape)
        if is_square:
            cell[:] = cell.min()
        draw_cells(ax, matrix, cell, style, "equal" if is_square else "auto")
        quiet_frame(ax)
        lengths = (cell * matrix.shape).tolist()
        for side, length in enumerate(lengths):
            named = labels(side, round(length, 3))
            ax.add_artist(AxisNames(ax, named, style, horizontal=side == 1))
        ax.set(xlim=(0, len(columns)), ylim=(len(rows), 0), anchor="NW")
        if isinstance(matrix, DenseMatrix) and bar:
            _colour_bar(ax, matrix.unit, lengths, under if style.width else None)
        legend.draw(ax, under + bar if style.width else bar + 0.1)

    if style.width:
        return Drawing(_title(matrix), draw, (wide, tall), left, 0.15, under + bar + down + 0.05)
    below = max(under, down - tall + 0.1)
    return Drawing(_title(matrix), draw, (wide, tall), left, bar + across, below)


def _title(matrix: Matrix) -> str:
    if not isinstance(matrix, DenseMatrix) or not matrix.selectors:
        return matrix.title
    choice = matrix.choice or (0,) * len(matrix.selectors)
    selected = zip(matrix.selectors.items(), choice, strict=True)
    facts = [f"{name} {options[option]}" for (name, options), option in selected]
    if matrix.marked is not None and matrix.marked[choice]:
        facts.append(matrix.mark)
    return f"{matrix.title} ({', '.join(facts)})"


def _is_square(matrix: Matrix) -> bool:
    """Whether its cells are drawn square. A long thin matrix would then be unreadable."""
    return max(matrix.shape) < 1.5 * min(matrix.shape)


def _natural_size(matrix: Matrix) -> tuple[float, float]:
    """Its inches down and across, where no width is given."""
    rows, columns = matrix.shape
    if not _is_square(matrix):
        return _side(rows), _side(columns)
    cell = _side(max(rows, columns)) / max(rows, columns)
    return rows * cell, columns * cell


def _side(tokens: int) -> float:
    if tokens > _MOST_TOKENS:
        return 4.6
    return float(np.clip(0.19 * tokens, 1.2, max(4.6, tokens * _ROW)))


def _token_entries(matrix: Matrix) -> Entries:
    tones = {*matrix.rows.tones, *matrix.columns.tones}
    return [
        (Line2D([], [], color=colour(tone), lw=3, solid_capstyle="butt"), f"{tone} token")
        for tone in _NAMED_TONES
        if tone in tones
    ]


def _colour_bar(ax: Axes, unit: str, lengths: list[float], under: float | None) -> None:
    """Beside the matrix, or so many inches `under` it. `lengths` are the matrix's, in points."""
    tall, wide = lengths
    if under is None:
        box = (1 + 7 / wide, 0.0, 10 / wide, 1.0)
    else:
        box = (12 / wide, -(under * 72 + 5) / tall, 1 - 24 / wide, 5 / tall)
    image = ax.images[-1]
    direction = "vertical" if under is None else "horizontal"
    bar = ax.figure.colorbar(image, cax=ax.inset_axes(box), orientation=direction)
    least, peak = image.get_clim()
    ticks = [least, 0, peak] if least else [0, peak / 4, peak]  # evenly spaced, on this scale
    bar.set_ticks(ticks, labels=[f"{tick:.2g}" for tick in ticks])
    quiet_frame(bar.ax)
    bar.ax.tick_params(labelsize=7, length=2, pad=1)
    text, font = lettered(shortened(unit, (tall if under is None else wide) + 12, ruler(7)))
    bar.set_label(text, fontsize=7, labelpad=1, **font)


def glance_drawing(matrix: DenseMatrix, style: Style) -> Drawing:
    """Every head as a small picture, with a row of them for each layer."""
    small = thumbnails(matrix, _THUMBNAIL)
    layer_count, heads = small.shape[:2]
    title = f"{matrix.title}: every head, {matrix.rows.title} down, {matrix.columns.title} across"
    entries = legend_entries(replace(matrix, overlay=None), style, side=0)
    outline: dict[str, Any] = {"fc": "none", "ec": colour("heat"), "lw": 1.4}
    marked = [] if matrix.marked is None else np.argwhere(matrix.marked.reshape(-1, heads)).tolist()
    if marked:
        entries.append((Patch(**outline), matrix.mark))
    legend = Legend(entries, style.width)
    if is_heat_map(matrix):
        title += ", each scaled to its own largest value"
        sizes = np.abs(np.nan_to_num(small, posinf=0, neginf=0)).max(axis=(2, 3), keepdims=True)
        small = small / np.where(sizes > 0, sizes, 1)

    def draw(ax: Axes) -> None:
        image: dict[str, Any] = {"extent": (0, heads, layer_count, 0), "interpolation": "none"}
        if is_heat_map(matrix):
            draw_heat(ax, _tiled(small), image)
        else:
            ax.imshow(to_rgba_array(shades_of(matrix, style))[_tiled(small)], **image)
        is_gap = _tiled(np.ones_like(small)) == 0
        ax.imshow(is_gap[..., None] * to_rgba_array(colour("paper")), **image)
        tall, wide = np.divide(small.shape[2:], np.divide(is_gap.shape, small.shape[:2]))
        for layer, head in marked:
            ax.add_patch(Rectangle((head, layer), wide, tall, clip_on=False, **outline))
        quiet_frame(ax)
        ax.set(yticks=[], anchor="NW", frame_on=False)
        side = min(np.divide(room(ax), (heads, layer_count)))
        axes = zip((ax.xaxis, ax.yaxis), reversed([*matrix.selectors.items()]), strict=False)
        for axis, (name, options) in axes:
            every = math.ceil((max(map(ruler(FONT_SIZE), options)) + 5) / side)
            middles = (np.arange(len(options)) + 0.5).tolist()
            label_ticks(axis, middles[::every], [[option] for option in options[::every]])
            axis.set_label_text(name, fontsize=FONT_SIZE, color=colour("faint"))
            axis.set_tick_params(length=0)
        legend.draw(ax, 0.45 if style.width else 0.1)

    across = style.width - 0.6 if style.width else min(0.9 * heads, 7.5)
    size = across, across * layer_count / heads
    if style.width:
        return Drawing(title, draw, size, left=0.5, below=0.5 + legend.size[1])
    below = max(0.45, legend.size[1] - size[1])
    return Drawing(title, draw, size, left=0.5, right=legend.size[0], below=below)


def _tiled(small: np.ndarray) -> np.ndarray:
    """Layers × heads of small pictures as one, with zeros after each.

    A line drawn between them would hide each first column, which many heads attend to most.
    """
    below, beside = (max(side // 12, 1) for side in small.shape[2:])
    spaced = np.pad(small, ((0, 0), (0, 0), (0, below), (0, beside)))
    return spaced.swapaxes(1, 2).reshape(len(spaced) * spaced.shape[2], -1)
