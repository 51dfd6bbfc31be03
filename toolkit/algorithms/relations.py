"""Computes a relation matrix: cell [i, j] holds the relation from token i's span to token j's.

A relation's head has a range of rows, and its tail a range of columns. So it is a rectangle,
(top, bottom, left, right), and the matrix is those rectangles painted in order. `spans.span_tokens`
gives the ranges. Where a function takes `zeros`, that makes the array, so it can be on any device.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

import numpy as np

from toolkit.algorithms.mask_rules import Array

Span = tuple[int, int]
Zeros = Callable[[tuple[int, ...]], Array]


def _integer_zeros(shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, np.int64)


def areas(rectangles: np.ndarray) -> np.ndarray:
    """How many cells each rectangle has.

    >>> areas(np.array([[0, 2, 1, 4]])).tolist()
    [6]
    """
    return (rectangles[:, 1] - rectangles[:, 0]) * (rectangles[:, 3] - rectangles[:, 2])


def painting_order(rectangles: np.ndarray) -> np.ndarray:
    """The order in which the relation with the fewest cells wins a cell, and then the earliest.

    >>> painting_order(np.array([[0, 1, 0, 1], [0, 2, 0, 2]])).tolist()
    [1, 0]
    """
    return areas(rectangles).argsort(kind="stable")[::-1]


def paint(relations: np.ndarray, shape: tuple[int, int], zeros: Zeros = _integer_zeros) -> Array:
    """B×T×T ids for a B×T batch, from rows of (example, top, bottom, left, right, id) in order.

    >>> paint(np.array([[0, 0, 1, 1, 3, 7]]), (1, 3)).tolist()
    [[[0, 7, 7], [0, 0, 0], [0, 0, 0]]]
    """
    count, width = shape
    matrix = zeros((count, width, width))
    for example, top, bottom, left, right, relation_id in relations.tolist():
        matrix[example, top:bottom, left:right] = relation_id
    return matrix


def head_mask(
    matrix: Array, head_count: int, chosen: Sequence[int], zeros: Zeros = _integer_zeros
) -> Array:
    """B×H×T×T: each example's matrix on the chosen attention heads, and zeros on the others.

    >>> head_mask(np.array([[[7]]]), head_count=2, chosen=[1]).tolist()
    [[[[0]], [[7]]]]
    """
    mask = zeros((len(matrix), head_count, *matrix.shape[1:]))
    mask[:, chosen] = matrix[:, None]
    return mask


def token_word_spans(
    offsets: Sequence[Span], words: Sequence[Hashable], text: str = ""
) -> np.ndarray:
    """For each token, the characters of its whole word; without white space, if the text is given.

    >>> token_word_spans([(0, 1), (1, 6), (6, 7)], [0, 1, 1], "a heron").tolist()
    [[0, 1], [2, 7], [2, 7]]
    """
    whole: dict[Hashable, Span] = {}
    for word, (start, end) in zip(words, offsets, strict=True):
        if start < end:
            first, last = whole.get(word, (start, end))
            whole[word] = (first if first < start else start), (last if last > end else end)
    edges: list[int] = []
    for word, own in zip(words, offsets, strict=True):
        start, end = whole.get(word, own)
        if letters := text[start:end].strip():
            start = text.index(letters, start)
            end = start + len(letters)
        edges += start, end
    return np.array(edges, np.int64).reshape(-1, 2)


def first_match(words: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """The rule that relation-aware BART was trained with, as rows of (rectangle, relation).

    A token takes its word's span, widened to the first head span that contains it or, if that
    leaves it unchanged, to the first such tail span. A cell holds the relation between exactly its
    two tokens' spans. `words` has each token's word span, and `relations` is N×4 in characters.

    >>> first_match(np.array([[0, 1], [2, 7], [2, 7]]), np.array([[0, 1, 2, 7]])).tolist()
    [[0, 1, 1, 3, 0]]
    """
    by_head: dict[Span, dict[Span, int]] = {}
    for number, (head_start, head_end, tail_start, tail_end) in enumerate(relations.tolist()):
        by_head.setdefault((head_start, head_end), {}).setdefault((tail_start, tail_end), number)
    all_tails = dict.fromkeys(tail for tails in by_head.values() for tail in tails)
    as_head = _widened(words, list(by_head))
    as_tail = _widened(words, list(all_tails))
    spans = np.where((as_head == words).all(axis=1, keepdims=True), as_tail, as_head).tolist()

    changes = [token for token in range(1, len(spans)) if spans[token] != spans[token - 1]]
    runs: dict[Span, list[Span]] = defaultdict(list)
    for first, end in pairwise([0, *changes, len(spans)]):
        if first < end and spans[first][0] < spans[first][1]:
            runs[tuple(spans[first])].append((first, end))
    found = [
        (*rows, *columns, number)
        for head, tails in by_head.items()
        for tail, number in tails.items()
        for rows in runs[head]
        for columns in runs[tail]
    ]
    return np.array(found, np.int64).reshape(-1, 5)


def _widened(words: np.ndarray, candidates: list[Span]) -> np.ndarray:
    """Each word's span, or the first of the candidates that contains it."""
    widened = words.copy()
    # An empty word is a trimmed space. It is inside a span only if it is off that span's edges.
    is_empty = words[:, 0] == words[:, 1]
    starts = words[:, 0] - is_empty
    ends = words[:, 1] + is_empty
    for start, end in reversed(candidates):
        widened[(start <= starts) & (ends <= end)] = start, end
    return widened
