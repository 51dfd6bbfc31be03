"""Computes with runs and ranges of numbers, so that the other files need no loop over a batch."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

NONE = -100  # PyTorch's losses skip this label


def running_total(lengths: ArrayLike) -> np.ndarray:
    """Where each run begins when runs of these lengths lie end to end, and where the last ends.

    >>> running_total([2, 3]).tolist()
    [0, 2, 5]
    """
    lengths = np.asarray(lengths)
    total = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=total[1:])
    return total


def run_numbers(lengths: np.ndarray) -> np.ndarray:
    """The run that each item is in, when runs of these lengths lie end to end.

    >>> run_numbers(np.array([2, 3])).tolist()
    [0, 0, 1, 1, 1]
    """
    return np.arange(len(lengths)).repeat(lengths)


def numbers_in(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The numbers in each range, end to end.

    >>> numbers_in(np.array([5, 0]), np.array([7, 1])).tolist()
    [5, 6, 0]
    """
    lengths = ends - starts
    shifts = (ends - lengths.cumsum()).repeat(lengths)
    return np.arange(len(shifts)) + shifts


def as_ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """N×2 ranges, from N starts and N ends.

    >>> as_ranges(np.array([5, 0]), np.array([7, 1])).tolist()
    [[5, 7], [0, 1]]
    """
    ranges = np.empty((len(starts), 2), np.int64)
    ranges[:, 0] = starts
    ranges[:, 1] = ends
    return ranges


def merged(ranges: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
    """The ranges in order, with those that touch or overlap made one.

    >>> merged([(4, 6), (0, 2), (2, 3)])
    [(0, 3), (4, 6)]
    """
    result: list[tuple[int, int]] = []
    for start, end in sorted(map(tuple, ranges)):
        if result and start <= result[-1][1]:
            earlier_start, earlier_end = result.pop()
            result.append((earlier_start, max(earlier_end, end)))
        else:
            result.append((start, end))
    return result
