"""Computes where tokens go in a B×T batch: truncation, added tokens and padding.

A padded row is [padding] prefix, the kept tokens of its text, suffix [padding]. The prefix and the
suffix are what a tokenizer adds, such as [CLS] and [SEP]. Rows come laid end to end.
"""

from collections.abc import Sequence

import numpy as np

from toolkit.algorithms.ranges import as_ranges


def truncate(sizes: np.ndarray, room: np.ndarray, side: str) -> tuple[np.ndarray, np.ndarray]:
    """How many tokens each text loses at its start, and how many it keeps, when cut on that side.

    >>> skipped, kept = truncate(np.array([2, 5]), np.array([3, 3]), "left")
    >>> skipped.tolist(), kept.tolist()
    ([0, 2], [2, 3])
    """
    kept = np.minimum(sizes, room)
    skipped = sizes - kept if side == "left" else np.zeros(len(sizes), np.int64)
    return skipped, kept


def first_columns(lengths: np.ndarray, width: int, side: str) -> np.ndarray:
    """The column where each row begins, when it is padded on that side.

    >>> first_columns(np.array([2, 3]), 3, "left").tolist()
    [1, 0]
    """
    return width - lengths if side == "left" else np.zeros(len(lengths), np.int64)


def token_mask(begin: np.ndarray, end: np.ndarray, width: int) -> np.ndarray:
    """B×T, true from each row's `begin` to its `end`.

    >>> token_mask(np.array([1, 0]), np.array([3, 3]), 3).astype(int).tolist()
    [[0, 1, 1], [1, 1, 1]]
    """
    columns = np.arange(width)
    return (begin[:, None] <= columns) & (columns < end[:, None])


def pad(values: np.ndarray, is_token: np.ndarray, fill: object) -> np.ndarray:
    """The values, in order, on the cells that `is_token` flags, and `fill` on the others.

    >>> pad(np.array([5, 6, 7]), np.array([[False, True], [True, True]]), 0).tolist()
    [[0, 5], [6, 7]]
    """
    table = np.empty(is_token.shape + values.shape[1:], values.dtype)
    table.fill(fill)
    table[is_token] = values
    return table


def write_added_tokens(ids: np.ndarray, starts: np.ndarray, added: Sequence[int]) -> None:
    """Write a prefix or a suffix into `ids`, at each of the `starts`.

    >>> ids = np.array([0, 5, 0, 6])
    >>> write_added_tokens(ids, np.array([0, 2]), [101])
    >>> ids.tolist()
    [101, 5, 101, 6]
    """
    for number, token in enumerate(added):
        ids[number:][starts] = token


def as_columns(
    ranges: np.ndarray, skipped: np.ndarray, kept: np.ndarray, text_begin: np.ndarray
) -> np.ndarray:
    """Ranges of a text's tokens as columns of its padded row, or (0, 0) where none is kept.

    >>> as_columns(np.array([[1, 4], [3, 4]]), skipped=0, kept=3, text_begin=1).tolist()
    [[2, 4], [0, 0]]
    """
    starts = np.maximum(ranges[:, 0] - skipped, 0)
    ends = np.minimum(ranges[:, 1] - skipped, kept)
    columns = as_ranges(starts + text_begin, ends + text_begin)
    columns[starts >= ends] = 0
    return columns
