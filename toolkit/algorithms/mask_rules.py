"""Computes attention masks. A mask is a rule: may the query at `q` attend to the key at `k`?

The rules use only comparisons, & and |, so they take NumPy arrays and PyTorch tensors alike. With
a column of queries and a row of keys, a rule gives the whole T×T mask:

>>> q, k = np.arange(3)[:, None], np.arange(3)
>>> causal(q, k).astype(int).tolist()
[[1, 0, 0], [1, 1, 0], [1, 1, 1]]
"""

from typing import Any, TypeAlias

import numpy as np

from toolkit.algorithms.ranges import running_total

Array: TypeAlias = Any  # a NumPy array, or a PyTorch tensor on any device


def causal(q: Array, k: Array) -> Array:
    """Each token sees itself and earlier ones.

    >>> causal(1, np.arange(3)).tolist()
    [True, True, False]
    """
    return k <= q


def full(q: Array, k: Array) -> Array:
    """Each token sees every token.

    >>> full(1, np.arange(3)).tolist()
    [True, True, True]
    """
    return k >= 0


def sliding_window(q: Array, k: Array, size: int) -> Array:
    """Each token sees the `size` tokens that end with itself.

    >>> sliding_window(2, np.arange(4), size=2).tolist()
    [False, True, True, False]
    """
    return causal(q, k) & (k > q - size)


def prefix(q: Array, k: Array, length: Array) -> Array:
    """The first `length` tokens are seen by all, and the others are causal.

    >>> prefix(0, np.arange(3), length=2).tolist()
    [True, True, False]
    """
    return causal(q, k) | (k < length)


def documents(q: Array, k: Array, start: Array) -> Array:
    """Each token sees itself and the earlier tokens of its document, which begins at `start`.

    >>> documents(2, np.arange(4), start=1).tolist()
    [False, True, True, False]
    """
    return causal(q, k) & (k >= start)


def document_starts(lengths: np.ndarray) -> np.ndarray:
    """For each token of packed documents, where its document begins.

    >>> document_starts(np.array([2, 3])).tolist()
    [0, 0, 2, 2, 2]
    """
    return running_total(lengths)[:-1].repeat(lengths)


def document_positions(lengths: np.ndarray) -> np.ndarray:
    """For each token of packed documents, its position in its own document.

    >>> document_positions(np.array([2, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    starts = document_starts(lengths)
    return np.arange(len(starts)) - starts


def mask_by_class(rows: Array, classes: Array, examples: Array, positions: Array) -> Array:
    """B×T×T, for a causal rule under which all queries of one class see the same keys.

    `rows[c, b]` says which keys of example `b` a query of class `c` may see. Copying those rows is
    much quicker than asking the rule about each cell. `classes` is B×T, `examples` counts to B,
    and `positions` counts to T.

    >>> rows = np.array([[[True, False]], [[True, True]]])  # class 0 may not see token 1
    >>> mask_by_class(rows, np.array([[1, 0]]), np.arange(1), np.arange(2)).astype(int).tolist()
    [[[1, 0], [1, 0]]]
    """
    mask = rows[classes, examples[:, None]]
    mask &= causal(positions[:, None], positions)
    return mask


def open_runs(mask: np.ndarray) -> np.ndarray:
    """A mask in little space: (query, start, end) for each run of keys that a query may see.

    >>> open_runs(np.array([[True, False, True], [False, True, True]])).tolist()
    [[0, 0, 1], [0, 2, 3], [1, 1, 3]]
    """
    framed = np.zeros((len(mask), mask.shape[1] + 2), bool)
    framed[:, 1:-1] = mask
    flat = framed.ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1])
    queries, edges = np.divmod(changes, framed.shape[1])
    return np.column_stack([queries[::2], edges.reshape(-1, 2)])
