"""A matrix in a figure. A large one is drawn in blocks, which keep its marks in sight."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import FuncNorm, LinearSegmentedColormap, to_rgb, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from toolkit.reports.matrices import (
    MARKS,
    CellKind,
    DenseMatrix,
    Matrix,
    Stride,
    extremes,
    is_heat_map,
    peaks,
    thumbnails,
    visible_kinds,
)
from toolkit.reports.panels import Strip
from toolkit.views.drawings.common import (
    FONT_SIZE,
    Drawing,
    Entries,
    Legend,
    Style,
    label_room,
    label_ticks,
    quiet_frame,
    room,
    shift,
)
from toolkit.views.lettering import lettered
from toolkit.views.pages import layers
from toolkit.views.palette import MIXED, MIXED_MARK, RAMPS, colour, kind_colours

_BLOCK = 1.6  # points; the least that a mark needs to survive printing and resampling
_SMALLEST_FONT, _SMALLEST_IN_PRINT = 5.0, 6.0
_SYMBOLS = {"hidden": "X", "accent": "o", "alert": "^", "expected": "v"}
_MOST_LABELS, _LONGEST_LABEL = 64, 18
_THUMBNAIL = 64  # blocks on a side of each head in a glance
_MOST_DOTS, _MOST_RINGS = 1500, 24
_AXIS_TONES = ("muted", "padding", "special", "accent", "sensitive", "alert")
_RINGED_TONES = ("changed", "expected", "alert")
_NAMED_TONES = ("sensitive", "special", "padding")


def drawing(matrix: Matrix, style: Style) -> Drawing:
    legend = Legend(_cell_entries(matrix, style) + _token_entries(matrix), style.width)
    across, down = legend.size
    bar = 0.85 if is_heat_map(matrix) else 0.0
    longest = max(matrix.shape)
    tall, wide = (
        _side(longest) * side / longest if _is_square(matrix) else _side(side)
        for side in matrix.shape
    )
    left, below = (_label_room(strip, style) for strip in (matrix.rows, matrix.columns))

    def draw(ax: Axes) -> None:
        _draw(ax, matrix, style)
        if bar:
            _colour_bar(ax, getattr(matrix, "unit", ""))
        legend.draw(ax, bar + 0.1)

    selectors = matrix.selectors if isinstance(matrix, DenseMatrix) else {}
    chosen = ", ".join(f"{name}: {options[0]}" for name, options in selectors.items())
    title = f"{matrix.title} ({chosen})" if chosen else matrix.title
    if style.width is None:
        below = max(below, down - tall + 0.1)
        return Drawing(title, draw, (wide, tall), left, bar + across, below)
    right = bar or 0.2
    fitted = style.width - left - right
    size = fitted, tall * fitted / wide if _is_square(matrix) else tall
    return Drawing(title, draw, size, left, right, below + down + 0.1)


def glance_drawing(matrix: DenseMatrix, style: Style) -> Drawing:
    """Every head as a small picture, with a row of them for each layer."""
    small = thumbnails(matrix, _THUMBNAIL)
    layer_count, heads = small.shape[:2]
    title = f"{matrix.title}: every head, {matrix.rows.title} down, {matrix.columns.title} across"
    legend = Legend(_cell_entries(replace(matrix, overlay=None), style), style.width)
    if is_heat_map(matrix):
        title += ", each scaled to its own largest value"
        sizes = np.abs(np.nan_to_num(small, posinf=0, neginf=0)).max(axis=(2, 3), keepdims=True)
        small = small / np.where(sizes > 0, sizes, 1)

    def draw(ax: Axes) -> None:
        image: dict[str, Any] = {"extent": (0, heads, layer_count, 0), "interpolation": "none"}
        if is_heat_map(matrix):
            _heat_map(ax, _tiled(small), image)
        else:
            colours = to_rgba_array(kind_colours(matrix.legend, style.categories))
            ax.imshow(colours[_tiled(small)], **image)
        is_gap = _tiled(np.ones_like(small)) == 0
        ax.imshow(is_gap[..., None] * to_rgba_array(colour("paper")), **image)
        quiet_frame(ax)
        ax.set(yticks=[], anchor="NW", frame_on=False)
        every = math.ceil(heads * 14 / room(ax)[0])  # so that the numbers do not touch
        axes = zip((ax.xaxis, ax.yaxis), [*matrix.selectors.items()][::-1], strict=False)
        for axis, (name, options) in axes:
            axis.set_ticks(np.arange(len(options))[::every] + 0.5, options[::every])
            axis.set_label_text(name, fontsize=FONT_SIZE, color=colour("faint"))
            axis.set_tick_params(length=0)
        legend.draw(ax)

    across = style.width - 0.55 if style.width else min(0.9 * heads, 7.5)
    size = across, across * layer_count / heads
    if style.width:
        return Drawing(title, draw, size, left=0.45, below=0.5 + legend.size[1])
    below = max(0.45, legend.size[1] - size[1])
    return Drawing(title, draw, size, left=0.45, right=legend.size[0], below=below)


def _tiled(small: np.ndarray) -> np.ndarray:
    """Layers × heads of small pictures as one, with zeros after each.

    A line drawn between them would hide each first column, which many heads attend to most.
    """
    gap = max(small.shape[-1] // 12, 1)
    spaced = np.pad(small, ((0, 0), (0, 0), (0, gap), (0, gap)))
    return spaced.swapaxes(1, 2).reshape(len(spaced) * spaced.shape[2], -1)


def _is_square(matrix: Matrix) -> bool:
    """Whether its cells are drawn square. A long thin matrix would then be unreadable."""
    return max(matrix.shape) < 1.5 * min(matrix.shape)


def _side(tokens: int) -> float:
    return min(max(0.19 * tokens, 1.2), max(4.6, tokens * 0.1)) if tokens <= _MOST_LABELS else 4.6


def _longest_label(style: Style) -> int:
    return min(int(style.width * 3), _LONGEST_LABEL) if style.width else _LONGEST_LABEL


def _label_room(strip: Strip, style: Style) -> float:
    last = f"{strip.first_number + len(strip):,}"
    labels = [*strip.labels, last] if len(strip) <= _MOST_LABELS else [last]
    return 0.4 + label_room(labels, _longest_label(style))


def _symbol(kind: CellKind, shade: str, style: Style) -> dict[str, Any] | None:
    """What tells a kind from others of its lightness in print: a relation's id, or a shape."""
    marker = f"${kind.value}$" if kind.tone == "category" else _SYMBOLS.get(kind.tone)
    is_light = np.dot(to_rgb(shade), (0.3, 0.59, 0.11)) > 0.53
    ink = "black" if is_light else "white"
    return {"marker": marker, "color": ink, "ls": "", "mew": 0} if style.width and marker else None


def _cell_entries(matrix: Matrix, style: Style) -> Entries:
    entries: Entries = []
    for depth, layer in enumerate(layers(matrix)):
        colours = kind_colours(layer.legend, style.categories)
        for index in visible_kinds(layer):
            kind = layer.legend[index]
            name = kind.name
            if not depth:
                swatch = Patch(fc=colours[index], ec=colour("line"), lw=0.4)
                symbol = _symbol(kind, colours[index], style)
                entries.append(((swatch, Line2D([], [], **symbol)) if symbol else swatch, name))
            elif kind.tone in MARKS:
                entries.append((Patch(fc="none", ec=colours[index], lw=1.2), name))
    return entries


def _token_entries(matrix: Matrix) -> Entries:
    tones = {*matrix.rows.tones, *matrix.columns.tones}
    return [
        (Line2D([], [], color=colour(tone), lw=3, solid_capstyle="butt"), f"{tone} token")
        for tone in _NAMED_TONES
        if tone in tones
    ]


def _draw(ax: Axes, matrix: Matrix, style: Style) -> None:
    rows, columns = matrix.shape
    wide, tall = room(ax)
    square = _is_square(matrix)
    cells = np.array([tall / rows, wide / columns])
    cells[:] = cells.min() if square else cells
    stride: Stride = (int(np.ceil(_BLOCK / cells[0])), int(np.ceil(_BLOCK / cells[1])))
    window = range(rows), range(columns), stride
    image: dict[str, Any] = {
        "extent": (0, columns, rows, 0),
        "origin": "upper",
        "interpolation": "none",
        "aspect": "equal" if square else "auto",
    }
    for depth, layer in enumerate(layers(matrix)):
        if isinstance(layer, DenseMatrix) and is_heat_map(layer):
            _heat_map(ax, peaks(layer, *window), image)
            continue
        high, low = extremes(layer, *window)
        shades = kind_colours(layer.legend, style.categories)
        colours = to_rgba_array(shades)
        marks = np.array([kind.tone in MARKS for kind in layer.legend])
        if depth:
            _outline(ax, np.where(marks[high], high, -1), colours, matrix.shape)
        else:
            share = np.where(marks[high], MIXED_MARK, MIXED)[..., None]
            pixels = colours[high] + (colours[low] - colours[high]) * share
            ax.imshow((pixels * 255).round().astype(np.uint8), **image)
            for index in np.unique(high).tolist():
                symbol = _symbol(layer.legend[index], shades[index], style)
                if symbol and cells.min() >= 3:
                    y, x = np.nonzero(high == index)
                    ax.plot(x + 0.5, y + 0.5, ms=min(cells.min() * 0.7, 7), **symbol)
        if cells.min() < 3:
            _enlarge_rare_marks(ax, high, layer.legend, colours, matrix.shape)
    quiet_frame(ax)
    if cells.min() >= 5:
        lines = [[(0, y), (columns, y)] for y in range(1, rows)]
        lines += [[(x, 0), (x, rows)] for x in range(1, columns)]
        ax.add_collection(LineCollection(lines, colors="white", lw=0.5, alpha=0.6, zorder=1))
    _axis(ax, matrix.rows, cells[0], style, horizontal=False)
    _axis(ax, matrix.columns, cells[1], style, horizontal=True)
    ax.set(xlim=(0, columns), ylim=(rows, 0), anchor="NW")


def _heat_map(ax: Axes, values: np.ndarray, image: dict[str, Any]) -> None:
    finite = values[np.isfinite(values)]
    peak = float(np.abs(finite).max(initial=0)) or 1.0
    signed = bool((finite < 0).any())
    stops = [*(RAMPS["negative"][0][::-1] if signed else ()), *RAMPS["positive"][0]]
    ramp = LinearSegmentedColormap.from_list("heat", stops).with_extremes(bad=(0, 0, 0, 0))
    roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
    # An exact zero, and NaN, show the ground, so that the smallest value differs from none.
    ground = to_rgba_array([colour("off"), colour("muted")])[np.isnan(values).astype(int)]
    ax.imshow(ground, **image)
    shown = np.ma.masked_equal(values.clip(-peak, peak), 0)
    ax.imshow(shown, cmap=ramp, norm=FuncNorm(roots, -peak * signed, peak), **image)


def _colour_bar(ax: Axes, unit: str) -> None:
    step = 14 / room(ax)[0]
    bar = ax.figure.colorbar(ax.images[-1], cax=ax.inset_axes((1 + step / 2, 0, step * 0.7, 1)))
    text, style = lettered(unit)
    bar.set_label(text, fontsize=FONT_SIZE, **style)
    bar.locator = MaxNLocator(4)
    bar.formatter = StrMethodFormatter("{x:.2g}")
    quiet_frame(bar.ax)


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
    marks = np.array([kind.tone in MARKS for kind in kinds])
    tones = np.array([kind.tone for kind in kinds])
    few = counts <= _MOST_RINGS
    dotted = marks & (few | ((counts[marks].sum() <= _MOST_DOTS) & (tones != "hidden")))
    for chosen, ring in ((dotted, False), (few & np.isin(tones, _RINGED_TONES), True)):
        blocks = np.argwhere(chosen[high])
        y, x = ((blocks + 0.5) * np.divide(shape, high.shape)).T
        shade = colours[high[chosen[high]]]
        if len(blocks) and ring:
            for edge, line in (("white", 3.5), (shade, 1.5)):
                ax.scatter(x, y, 160, fc="none", ec=edge, lw=line, zorder=3, clip_on=False)
        elif len(blocks):
            ax.scatter(x, y, 9, shade, marker="s", linewidths=0, zorder=3)


def _axis(ax: Axes, strip: Strip, cell: float, style: Style, *, horizontal: bool) -> None:
    axis = ax.xaxis if horizontal else ax.yaxis
    title, font = lettered(strip.title)
    axis.set_label_text(title, fontsize=FONT_SIZE, color=colour("faint"), **font)
    axis.set_tick_params(length=0, pad=7)
    if cell * 0.95 >= (_SMALLEST_IN_PRINT if style.width else _SMALLEST_FONT):
        size = min(cell * 0.95, FONT_SIZE)
        turn = 90 if horizontal else 0
        middles = [index + 0.5 for index in range(len(strip))]
        longest = int(_longest_label(style) * (FONT_SIZE / size if style.width else 1))
        label_ticks(axis, middles, strip.labels, longest, fontsize=size, rotation=turn)
    else:
        first = strip.first_number
        last = strip.first_number + len(strip) - 1
        locator = MaxNLocator(4 if style.width else 6, integer=True, steps=[1, 2, 5, 10])
        numbers = [n for n in locator.tick_values(first, last) if first <= n <= last]
        axis.set_ticks([n - first + 0.5 for n in numbers], [f"{n:,.0f}" for n in numbers])

    runs = []
    start = 0
    for tone, group in groupby(strip.tones):
        length = len(list(group))
        if tone in _AXIS_TONES:
            runs.append((_AXIS_TONES.index(tone), start, start + max(length, _BLOCK / cell)))
        start += length
    runs.sort()
    lines = [[(a, 0), (b, 0)] if horizontal else [(0, a), (0, b)] for _, a, b in runs]
    edge = ax.get_xaxis_transform() if horizontal else ax.get_yaxis_transform()
    outside = shift(ax, 0, -3 / 72) if horizontal else shift(ax, -3 / 72, 0)
    band = LineCollection(lines, colors=[colour(_AXIS_TONES[tone]) for tone, _, _ in runs], lw=3.5)
    band.set(transform=edge + outside, clip_on=False, capstyle="butt", in_layout=False)
    ax.add_collection(band, autolim=False)
