"""What shows of rectangles that are painted over each other.

A rectangle is (top, bottom, left, right), end exclusive. They are visited from the uppermost down.
The area taken so far is kept as bands of rows, each with its columns as the bits of an integer.
Equal neighbours merge, so nested rectangles cost no more than separate ones.
"""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np


def _bands(rectangles: np.ndarray) -> Iterator[tuple[int, int, int, int, int]]:
    """For each band of each rectangle: its index, top, bottom, free columns and taken ones."""
    tops, taken = [0], [0]

    def band_from(row: int) -> int:
        band = bisect_right(tops, row) - 1
        if tops[band] < row:
            band += 1
            tops.insert(band, row)
            taken.insert(band, taken[band - 1])
        return band

    for index, (top, bottom, left, right) in reversed(list(enumerate(rectangles[:, :4].tolist()))):
        if top >= bottom or left >= right:
            continue
        columns, first, end = (1 << right) - (1 << left), band_from(top), band_from(bottom)
        for band in range(first, end):
            yield index, tops[band], tops[band + 1], columns & ~taken[band], columns & taken[band]
            taken[band] |= columns
        for band in range(end, max(first - 1, 0), -1):
            if taken[band] == taken[band - 1]:
                del tops[band], taken[band]


def visible_pieces(rectangles: np.ndarray) -> np.ndarray:
    """Pieces that do not overlap, each as (top, bottom, left, right, index of its rectangle)."""
    pieces = []
    for index, top, bottom, free, _ in _bands(rectangles):
        while right := free.bit_length():
            left = (free ^ ((1 << right) - 1)).bit_length()
            pieces.append((top, bottom, left, right, index))
            free &= (1 << left) - 1
    return np.array(pieces, np.int64).reshape(-1, 5)


def contest(rectangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each rectangle: the cells it keeps, and which one took its last lost cell, or -1."""
    kept, last_lost = [0] * len(rectangles), {}
    for index, top, bottom, free, lost in _bands(rectangles):
        kept[index] += (bottom - top) * free.bit_count()
        if lost:
            last_lost[index] = bottom - 1, lost.bit_length() - 1
    rivals = np.full(len(rectangles), -1)
    tops, bottoms, lefts, rights = rectangles[::-1, :4].T.astype(np.int32, order="C")
    for index, (row, column) in last_lost.items():
        over = (tops <= row) & (row < bottoms) & (lefts <= column) & (column < rights)
        rivals[index] = len(rectangles) - 1 - over.argmax()
    return np.array(kept, np.int64), rivals
