"""Matrix panels. Each keeps a rule, and builds only the window that is asked for, at any scale.

Zoomed out, a block of cells becomes one pixel. Sampling or averaging would lose a single hidden
column among thousands, so a block keeps its most and its least salient kind. It is mixed when
they differ. Memory grows with the window's pixels, not its cells.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from toolkit.algorithms.rectangles import visible_pieces
from toolkit.reports.panels import Strip, Tone

Stride = tuple[int, int]  # rows and columns in one block

# Tones that must be seen at any scale.
MARKS = ("hidden", "category", "changed", "expected", "alert")
_SALIENCE = ("padding", "off", "muted", "plain", "on", "special", "sensitive", "accent", *MARKS)


@dataclass(frozen=True)
class CellKind:
    """One entry of a legend: what such cells hold, and why. `changed` if this step made them.

    `value` is None for a kind whose cells hold several values.
    """

    name: str
    tone: Tone
    value: int | None
    reason: str
    changed: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Matrix(ABC):
    """Cells between two strips of tokens. The strips' titles name the axes."""

    title: str
    rows: Strip
    columns: Strip
    legend: Sequence[CellKind]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @abstractmethod
    def kinds(self, rows: range, columns: range) -> np.ndarray:
        """Each cell's index in the legend, for a window of neighbouring rows and columns."""

    def band_extremes(
        self, band: range, columns: range, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's highest and lowest rank of a kind, over a band of rows."""
        cells = ranks[self.kinds(band, columns)]
        return cells.max(0), cells.min(0)

    def reason(self, row: int, column: int) -> str:
        """Why the cell has its value."""
        return self.legend[self.kinds(range(row, row + 1), range(column, column + 1))[0, 0]].reason


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassMatrix(Matrix):
    """A cell's kind is `table[row class, column class]`.

    In a causal matrix, `future` is the kind of every cell whose column comes after its row.
    """

    row_classes: np.ndarray
    column_classes: np.ndarray
    table: np.ndarray
    future: int | None = None

    def kinds(self, rows: range, columns: range) -> np.ndarray:
        row = np.asarray(rows, np.int64)[:, None]
        column = np.asarray(columns, np.int64)
        kinds = self.table[self.row_classes[row], self.column_classes[column]]
        return kinds if self.future is None else np.where(column > row, self.future, kinds)

    def band_extremes(
        self, band: range, columns: range, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        table = ranks[self.table[np.unique(self.row_classes[band.start : band.stop])]]
        classes = self.column_classes[columns.start : columns.stop]
        most = table.max(0)[classes]
        least = table.min(0)[classes]
        if self.future is not None:
            # Only the columns that the diagonal crosses need their cells looked at.
            first, last = (max(edge - columns.start, 0) for edge in (band.start, band.stop))
            crossed = ranks[self.kinds(band, columns[first:last])]
            most[first:last] = crossed.max(0)
            least[first:last] = crossed.min(0)
            most[last:] = least[last:] = ranks[self.future]
        return most, least


@dataclass(frozen=True, eq=False, kw_only=True)
class RectangleMatrix(Matrix):
    """Rectangles painted in order over the legend's first kind, so a later one wins.

    Each row of `rectangles` is (top, bottom, left, right, kind), end exclusive. `notes` has one
    sentence for each, which is the reason for its cells. With `per_head`, a view lets one choose
    the attention heads that get a copy.
    """

    rectangles: np.ndarray
    notes: Sequence[str]
    per_head: bool = False

    def kinds(self, rows: range, columns: range) -> np.ndarray:
        window = np.zeros((len(rows), len(columns)), np.int32)
        corner = [rows.start, rows.start, columns.start, columns.start, 0]
        for top, bottom, left, right, kind in (self.rectangles - corner).clip(0).tolist():
            window[top:bottom, left:right] = kind
        return window

    def reason(self, row: int, column: int) -> str:
        top, bottom, left, right, _ = self.rectangles.T
        over = np.flatnonzero((top <= row) & (row < bottom) & (left <= column) & (column < right))
        return self.notes[over[-1]] if len(over) else self.legend[0].reason


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseMatrix(Matrix):
    """A measured array, with one leading dimension for each selector (layer, head).

    Integer `values` are indices in the legend. Float `values` are a heat map of `unit`, with an
    empty legend. `overlay` is a matrix of the same shape whose marked
    cells are outlined on top. `focus` is the cell that zooming closes in on. With `at_a_glance`,
    every choice of the selectors is drawn small, and a click on one opens it. `choice` has the
    option of each selector to show instead, and `marked` is true for the choices that are `mark`.
    """

    values: np.ndarray
    selectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unit: str = ""
    overlay: Matrix | None = None
    focus: tuple[int, ...] | None = None
    at_a_glance: bool = False
    choice: tuple[int, ...] = ()
    marked: np.ndarray | None = None
    mark: str = "steered"

    def kinds(self, rows: range, columns: range, choice: Sequence[int] = ()) -> np.ndarray:
        """The window's values, for one option of each selector (by default its own choice)."""
        plane = self.values[tuple(choice) or self.choice or (0,) * len(self.selectors)]
        return plane[rows.start : rows.stop, columns.start : columns.stop]

    def reason(self, row: int, column: int, choice: Sequence[int] = ()) -> str:
        value = self.kinds(range(row, row + 1), range(column, column + 1), choice)[0, 0]
        own = self.legend[value].reason if self.legend else f"The {self.unit} is {value:.3g}."
        return f"{own} {self.overlay.reason(row, column)}" if self.overlay else own


def in_use(legend: Sequence[CellKind], values: np.ndarray) -> tuple[list[CellKind], np.ndarray]:
    """The legend without the kinds that no cell has, and the cells numbered to match."""
    kept: list[CellKind] = []
    values = values.astype(np.uint8)
    for kind in legend:  # several times as fast as a look-up for each of millions of cells
        if (values == len(kept)).any():
            kept.append(kind)
        else:
            values -= values > len(kept)
    return kept, values


def salience_order(legend: Sequence[CellKind]) -> np.ndarray:
    """The legend's indices, from the least salient kind to the most."""
    keys = [(_SALIENCE.index(kind.tone), kind.changed) for kind in legend]
    return np.array(sorted(range(len(legend)), key=keys.__getitem__), np.int64)


def extremes(
    matrix: Matrix,
    rows: range,
    columns: range,
    stride: Stride,
    *,
    choice: Sequence[int] = (),
    order: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The most and the least salient kind in each block. Blocks at the far edges may be short."""
    order = salience_order(matrix.legend) if order is None else order
    ranks = np.argsort(order).astype(np.int32)
    shape = _blocks(rows, columns, stride)
    high = np.zeros(shape, np.int32)
    low = np.zeros(shape, np.int32)
    if high.size and isinstance(matrix, RectangleMatrix):
        high, low = _rectangle_extremes(matrix, rows, columns, stride, ranks)
    elif high.size:
        starts = np.arange(0, len(columns), stride[1])
        for index, band in enumerate(_bands(rows, stride)):
            if isinstance(matrix, DenseMatrix):
                cells = ranks[matrix.kinds(band, columns, choice).astype(np.intp)]
                most = cells.max(0)
                least = cells.min(0)
            else:
                most, least = matrix.band_extremes(band, columns, ranks)
            high[index] = np.maximum.reduceat(most, starts)
            low[index] = np.minimum.reduceat(least, starts)
    return order[high], order[low]


def peaks(
    matrix: DenseMatrix, rows: range, columns: range, stride: Stride, *, choice: Sequence[int] = ()
) -> np.ndarray:
    """The value furthest from zero in each block of a heat map; NaN if the block has one."""
    result = np.zeros(_blocks(rows, columns, stride), np.float32)
    starts = np.arange(0, len(columns), stride[1])
    for index, band in enumerate(_bands(rows, stride) if result.size else ()):
        cells = matrix.kinds(band, columns, choice)
        most = np.maximum.reduceat(cells.max(0), starts)
        least = np.minimum.reduceat(cells.min(0), starts)
        result[index] = np.where(-least > most, least, most)
    return result


def thumbnails(matrix: DenseMatrix, side: int) -> np.ndarray:
    """Layers × heads × rows × columns, each in at most `side` blocks a side.

    A block has the value furthest from zero in a heat map, and else the most salient kind.
    """
    rows, columns = map(range, matrix.shape)
    stride = math.ceil(len(rows) / side), math.ceil(len(columns) / side)
    choices = list(np.ndindex(matrix.values.shape[:-2]))
    if is_heat_map(matrix):
        small = [peaks(matrix, rows, columns, stride, choice=choice) for choice in choices]
    else:
        small = [extremes(matrix, rows, columns, stride, choice=choice)[0] for choice in choices]
    return np.reshape(small, (-1, matrix.values.shape[-3], *small[0].shape))


def is_heat_map(matrix: Matrix) -> bool:
    return isinstance(matrix, DenseMatrix) and matrix.values.dtype.kind == "f"


def visible_kinds(matrix: Matrix) -> list[int]:
    """The legend's indices, less the names that belong only to other examples of the batch."""
    if not isinstance(matrix, RectangleMatrix):
        return list(range(len(matrix.legend)))
    used = set(matrix.rectangles[visible_pieces(matrix.rectangles)[:, 4], 4].tolist())
    return [i for i, kind in enumerate(matrix.legend) if i in used or kind.tone != "category"]


def _blocks(rows: range, columns: range, stride: Stride) -> tuple[int, int]:
    return len(rows[:: stride[0]]), len(columns[:: stride[1]])


def _bands(rows: range, stride: Stride) -> Iterator[range]:
    return (rows[start : start + stride[0]] for start in range(0, len(rows), stride[0]))


def _rectangle_extremes(
    matrix: RectangleMatrix, rows: range, columns: range, stride: Stride, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shape = _blocks(rows, columns, stride)
    tall, wide = stride
    high = np.zeros(shape, np.int32)
    low = np.full(shape, len(ranks), np.int32)
    ys = np.minimum(np.arange(shape[0] + 1) * tall, len(rows))
    xs = np.minimum(np.arange(shape[1] + 1) * wide, len(columns))
    bare = np.outer(np.diff(ys), np.diff(xs))

    pieces = visible_pieces(matrix.rectangles)
    corner = [rows.start, rows.start, columns.start, columns.start]
    boxes = (pieces[:, :4] - corner).clip(0, [len(rows), len(rows), len(columns), len(columns)])
    piece_ranks = ranks[matrix.rectangles[pieces[:, 4], 4]]
    for (top, bottom, left, right), rank in zip(boxes.tolist(), piece_ranks, strict=True):
        if top < bottom and left < right:
            y0 = top // tall
            y1 = math.ceil(bottom / tall)
            x0 = left // wide
            x1 = math.ceil(right / wide)
            blocks = np.s_[y0:y1, x0:x1]
            high[blocks] = np.maximum(high[blocks], rank)
            low[blocks] = np.minimum(low[blocks], rank)
            heights = np.diff(ys[y0 : y1 + 1].clip(top, bottom))
            bare[blocks] -= heights[:, None] * np.diff(xs[x0 : x1 + 1].clip(left, right))
    high[bare > 0] = np.maximum(high[bare > 0], ranks[0])
    low[bare > 0] = np.minimum(low[bare > 0], ranks[0])
    return high, low
