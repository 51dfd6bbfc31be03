"""Computes what shows of rectangles that are painted over each other, without painting a cell.

This tells which relation lost its cells to which, in a text too long for a T×T matrix. A rectangle
is (top, bottom, left, right), and they are visited from the last painted to the first. The area
taken so far is kept as bands of rows, each with its columns as the bits of one integer.
"""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np


def visible_pieces(rectangles: np.ndarray) -> np.ndarray:
    """Pieces that do not overlap, each as (top, bottom, left, right, number of its rectangle).

    >>> visible_pieces(np.array([[0, 1, 0, 3], [0, 1, 0, 1]])).tolist()
    [[0, 1, 0, 1, 1], [0, 1, 1, 3, 0]]
    """
    pieces = []
    for number, top, bottom, free, _ in _bands(rectangles):
        while right := free.bit_length():
            left = (free ^ ((1 << right) - 1)).bit_length()
            pieces.append((top, bottom, left, right, number))
            free &= (1 << left) - 1
    return np.array(pieces, np.int64).reshape(-1, 5)


def contest(rectangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each rectangle: how many cells it keeps, and which one took its last lost cell, or -1.

    >>> kept, rivals = contest(np.array([[0, 1, 0, 3], [0, 1, 0, 1]]))
    >>> kept.tolist(), rivals.tolist()
    ([2, 1], [1, -1])
    """
    kept = [0] * len(rectangles)
    last_lost = {}
    for number, top, bottom, free, lost in _bands(rectangles):
        kept[number] += (bottom - top) * free.bit_count()
        if lost:
            last_lost[number] = bottom - 1, lost.bit_length() - 1
    rivals = np.full(len(rectangles), -1)
    tops, bottoms, lefts, rights = rectangles[::-1, :4].T.astype(np.int32, order="C")
    for number, (row, column) in last_lost.items():
        covers = (tops <= row) & (row < bottoms) & (lefts <= column) & (column < rights)
        rivals[number] = len(rectangles) - 1 - covers.argmax()
    return np.array(kept, np.int64), rivals


def _bands(rectangles: np.ndarray) -> Iterator[tuple[int, int, int, int, int]]:
    """For each band of each rectangle: its number, top, bottom, free columns and taken ones."""
    tops = [0]
    taken = [0]

    def band_from(row: int) -> int:
        band = bisect_right(tops, row) - 1
        if tops[band] < row:
            band += 1
            tops.insert(band, row)
            taken.insert(band, taken[band - 1])
        return band

    for number, (top, bottom, left, right) in reversed(list(enumerate(rectangles[:, :4].tolist()))):
        if top >= bottom or left >= right:
            continue
        columns = (1 << right) - (1 << left)
        first = band_from(top)
        end = band_from(bottom)
        for band in range(first, end):
            yield number, tops[band], tops[band + 1], columns & ~taken[band], columns & taken[band]
            taken[band] |= columns
        # Equal neighbours merge, so that nested rectangles cost no more than separate ones.
        for band in range(end, max(first - 1, 0), -1):
            if taken[band] == taken[band - 1]:
                del tops[band], taken[band]
