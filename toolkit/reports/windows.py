"""Windows of a matrix at any scale, in memory that grows with the window's pixels, not its cells.

Zoomed out, a block of cells becomes one pixel. Sampling or averaging would lose a single hidden
column among thousands, so a block keeps its most and its least salient kind. It is mixed when
they differ.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from toolkit.core.rectangles import visible_pieces
from toolkit.reports.matrices import CellKind, DenseMatrix, Matrix, RectangleMatrix

Stride = tuple[int, int]  # rows and columns in one block

MARKS = ("hidden", "category", "expected", "alert")  # tones that must be seen at any scale
_SALIENCE = ("padding", "off", "muted", "plain", "on", "special", "sensitive", "accent", *MARKS)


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
    high, low = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    if high.size and isinstance(matrix, RectangleMatrix):
        high, low = _rectangle_extremes(matrix, rows, columns, stride, ranks)
    elif high.size:
        starts = np.arange(0, len(columns), stride[1])
        for index, band in enumerate(_bands(rows, stride)):
            if isinstance(matrix, DenseMatrix):
                cells = ranks[matrix.kinds(band, columns, choice).astype(np.intp)]
                most, least = cells.max(0), cells.min(0)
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
    shape, (tall, wide) = _blocks(rows, columns, stride), stride
    high, low = np.zeros(shape, np.int32), np.full(shape, len(ranks), np.int32)
    ys = np.minimum(np.arange(shape[0] + 1) * tall, len(rows))
    xs = np.minimum(np.arange(shape[1] + 1) * wide, len(columns))
    bare = np.outer(np.diff(ys), np.diff(xs))

    pieces = visible_pieces(matrix.rectangles)
    corner = [rows.start, rows.start, columns.start, columns.start]
    boxes = (pieces[:, :4] - corner).clip(0, [len(rows), len(rows), len(columns), len(columns)])
    piece_ranks = ranks[matrix.rectangles[pieces[:, 4], 4]]
    for (top, bottom, left, right), rank in zip(boxes.tolist(), piece_ranks, strict=True):
        if top < bottom and left < right:
            y0, y1, x0, x1 = top // tall, -(-bottom // tall), left // wide, -(-right // wide)
            blocks = np.s_[y0:y1, x0:x1]
            high[blocks] = np.maximum(high[blocks], rank)
            low[blocks] = np.minimum(low[blocks], rank)
            heights = np.diff(ys[y0 : y1 + 1].clip(top, bottom))
            bare[blocks] -= heights[:, None] * np.diff(xs[x0 : x1 + 1].clip(left, right))
    high[bare > 0] = np.maximum(high[bare > 0], ranks[0])
    low[bare > 0] = np.minimum(low[bare > 0], ranks[0])
    return high, low
