"""The cells of a matrix in a figure. A large one is drawn in blocks, which keep its marks in sight.

Lengths here are in points.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import FuncNorm, LinearSegmentedColormap, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from toolkit.reports.matrices import (
    MARKS,
    CellKind,
    DenseMatrix,
    Matrix,
    Stride,
    extremes,
    is_heat_map,
    peaks,
    visible_kinds,
)
from toolkit.views.drawings.axes import LEAST_MARK
from toolkit.views.drawings.common import Entries, Style
from toolkit.views.pages import layers
from toolkit.views.palette import (
    MIXED,
    MIXED_MARK,
    RAMPS,
    apart_in_grey,
    colour,
    grey,
    kind_colours,
)

_SYMBOLS = {"hidden": "X", "accent": "o", "alert": "^", "expected": "v"}
_RINGED_TONES = ("changed", "expected", "alert")
_MOST_DOTS = 1500
_MOST_RINGS = 24
_MOST_CHIPS = 1000
_CHIP = 7.5  # the side of a square that holds a relation's number


def shades_of(matrix: Matrix, style: Style) -> list[str]:
    """Each kind's colour. In print, no two that lack a number have the same grey."""
    shades = kind_colours(matrix.legend, style.categories)
    if style.width:
        unnamed = [n for n, kind in enumerate(matrix.legend) if kind.tone != "category"]
        for index, shade in zip(unnamed, apart_in_grey([shades[n] for n in unnamed]), strict=True):
            shades[index] = shade
    return shades


def legend_entries(matrix: Matrix, style: Style, side: float) -> Entries:
    """`side` is that of a cell. Small cells have no shapes, so their entries have none."""
    entries: Entries = []
    for depth, layer in enumerate(layers(matrix)):
        shades = shades_of(layer, style)
        symbols = _symbols(layer.legend, shades, style)
        ids = [(kind.value or 0) if kind.tone == "category" else 0 for kind in layer.legend]
        for index in sorted(visible_kinds(layer), key=ids.__getitem__):
            kind = layer.legend[index]
            swatch = Patch(fc=shades[index], ec=colour("line"), lw=0.4)
            symbol = symbols[index] if side >= _CHIP or kind.tone == "category" else None
            if depth and kind.tone not in MARKS:
                continue
            if depth and not (symbol and kind.tone == "category"):
                entries.append((Patch(fc="none", ec=shades[index], lw=1.2), kind.name))
            elif symbol:
                entries.append(((swatch, Line2D([], [], ms=5.5, **symbol)), kind.name))
            else:
                entries.append((swatch, kind.name))
    return entries


def draw_cells(ax: Axes, matrix: Matrix, cell: np.ndarray, style: Style, aspect: str) -> None:
    """`cell` has a cell's height and width."""
    rows, columns = matrix.shape
    tall, wide = np.ceil(LEAST_MARK / cell).astype(int).tolist()
    stride: Stride = (tall, wide)
    window = range(rows), range(columns), stride
    side = cell.min()
    image: dict[str, Any] = {
        "extent": (0, columns, rows, 0),
        "origin": "upper",
        "interpolation": "none",
        "aspect": aspect,
    }
    for depth, layer in enumerate(layers(matrix)):
        if isinstance(layer, DenseMatrix) and is_heat_map(layer):
            draw_heat(ax, peaks(layer, *window), image)
            continue
        high, low = extremes(layer, *window)
        shades = shades_of(layer, style)
        symbols = _symbols(layer.legend, shades, style)
        colours = to_rgba_array(shades)
        is_mark = np.array([kind.tone in MARKS for kind in layer.legend])
        if depth:
            _outline(ax, np.where(is_mark[high], high, -1), colours, matrix.shape)
        else:
            share = np.where(is_mark[high], MIXED_MARK, MIXED)[..., None]
            pixels = colours[high] + (colours[low] - colours[high]) * share
            ax.imshow((pixels * 255).round().astype(np.uint8), **image)
        if side < 3:
            _enlarge_rare_marks(ax, high, layer.legend, colours, matrix.shape)
        if not depth and side >= _CHIP:
            for index in np.unique(high).tolist():
                if symbol := symbols[index]:
                    y, x = np.nonzero(high == index)
                    ax.plot(x + 0.5, y + 0.5, ms=min(side * 0.7, 7), **symbol)
        elif style.width:
            _number_regions(ax, high, layer, cell, style, at_corner=depth > 0)
    if side >= 5:
        lines = [[(0, y), (columns, y)] for y in range(1, rows)]
        lines += [[(x, 0), (x, rows)] for x in range(1, columns)]
        ax.add_collection(LineCollection(lines, colors="white", lw=0.5, alpha=0.6, zorder=1))


def draw_heat(ax: Axes, values: np.ndarray, image: dict[str, Any]) -> None:
    finite = values[np.isfinite(values)]
    peak = float(np.abs(finite).max(initial=0)) or 1.0
    is_signed = bool((finite < 0).any())
    stops = list(RAMPS["positive"][0])
    if is_signed:
        stops = [*reversed(RAMPS["negative"][0]), *stops]
    ramp = LinearSegmentedColormap.from_list("heat", stops).with_extremes(bad=(0, 0, 0, 0))
    roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
    # An exact zero, and NaN, show the ground, so that the smallest value differs from none.
    ground = to_rgba_array([colour("off"), colour("muted")])[np.isnan(values).astype(int)]
    ax.imshow(ground, **image)
    shown = np.ma.masked_equal(values.clip(-peak, peak), 0)
    ax.imshow(shown, cmap=ramp, norm=FuncNorm(roots, -peak if is_signed else 0, peak), **image)


def _symbols(
    legend: Sequence[CellKind], shades: Sequence[str], style: Style
) -> list[dict[str, Any] | None]:
    """What tells each kind from the others in print: a relation's id, or a shape."""
    ids = [kind.value for kind in legend if kind.tone == "category"]
    has_own_ids = len(set(ids)) == len(ids) and None not in ids
    symbols: list[dict[str, Any] | None] = []
    for index, (kind, shade) in enumerate(zip(legend, shades, strict=True)):
        marker = _SYMBOLS.get(kind.tone)
        if kind.tone == "category":
            marker = f"${kind.value if has_own_ids else index}$"
        ink = "black" if grey(shade) > 0.53 else "white"
        symbol = {"marker": marker, "color": ink, "ls": "", "mew": 0}
        symbols.append(symbol if style.width and marker else None)
    return symbols


def _number_regions(
    ax: Axes, kinds: np.ndarray, matrix: Matrix, cell: np.ndarray, style: Style, *, at_corner: bool
) -> None:
    """One number on each region of a relation, as large as its neighbours let it be."""
    is_named = np.array([kind.tone == "category" for kind in matrix.legend])
    padded = np.pad(kinds, 1, constant_values=-1)
    is_corner = (kinds != padded[:-2, 1:-1]) & (kinds != padded[1:-1, :-2])
    corners = np.argwhere(is_named[kinds] & is_corner)
    if not 0 < len(corners) <= _MOST_CHIPS:
        return
    named = kinds[tuple(corners.T)]
    sides = [
        (np.argmax(padded[y + 1 :, x + 1] != kind), np.argmax(padded[y + 1, x + 1 :] != kind))
        for (y, x), kind in zip(corners, named, strict=True)
    ]
    places = corners if at_corner else corners + np.array(sides) / 2
    places = places * np.divide(matrix.shape, kinds.shape)
    distances = np.abs((places[:, None] - places) * cell).max(axis=2)
    np.fill_diagonal(distances, np.inf)
    sizes = distances.min(axis=1).clip(max=5 if at_corner else _CHIP)
    shades = shades_of(matrix, style)
    symbols = _symbols(matrix.legend, shades, style)
    y, x = places.T
    look: dict[str, Any] = {"linewidths": 0, "zorder": 5, "clip_on": False}
    ax.scatter(x, y, sizes**2, [shades[kind] for kind in named], marker="s", **look)
    for kind in np.unique(named).tolist():
        if symbol := symbols[kind]:
            own = named == kind
            areas = (sizes[own] * 0.78) ** 2
            ax.scatter(x[own], y[own], areas, symbol["color"], marker=symbol["marker"], **look)


def _outline(ax: Axes, kinds: np.ndarray, colours: np.ndarray, shape: tuple[int, int]) -> None:
    """Draw the border of each region of one kind; -1 is no kind."""
    padded = np.pad(kinds, 1, constant_values=-1)
    scale = np.divide(shape, kinds.shape)[::-1]
    for step in ((1, 0), (0, 1)):
        after = padded[1:, 1:]
        before = padded[1 - step[0] :, 1 - step[1] :]
        before = before[: after.shape[0], : after.shape[1]]
        y, x = np.nonzero(after != before)
        starts = np.column_stack([x, y])
        lines = np.stack([starts, starts + step], axis=1) * scale
        edge = colours[np.maximum(after, before)[y, x]]
        for shade, thickness, layer in ("white", 2.6, 3), (edge, 1.1, 4):  # seen on any cell
            border = LineCollection(list(lines), colors=shade, lw=thickness, zorder=layer)
            ax.add_collection(border).set_clip_on(False)


def _enlarge_rare_marks(
    ax: Axes,
    high: np.ndarray,
    kinds: Sequence[CellKind],
    colours: np.ndarray,
    shape: tuple[int, int],
) -> None:
    counts = np.bincount(high.ravel(), minlength=len(kinds))
    is_mark = np.array([kind.tone in MARKS for kind in kinds])
    tones = np.array([kind.tone for kind in kinds])
    is_rare = counts <= _MOST_RINGS
    is_sparse = (counts[is_mark].sum() <= _MOST_DOTS) & (tones != "hidden")
    dotted = is_mark & (is_rare | is_sparse)
    ringed = is_rare & np.isin(tones, _RINGED_TONES)
    for chosen, is_ring in (dotted, False), (ringed, True):
        blocks = np.argwhere(chosen[high])
        y, x = ((blocks + 0.5) * np.divide(shape, high.shape)).T
        shade = colours[high[chosen[high]]]
        if len(blocks) and is_ring:
            for edge, line in ("white", 3.5), (shade, 1.5):
                ax.scatter(x, y, 160, fc="none", ec=edge, lw=line, zorder=3, clip_on=False)
        elif len(blocks):
            ax.scatter(x, y, 9, shade, marker="s", linewidths=0, zorder=3)
