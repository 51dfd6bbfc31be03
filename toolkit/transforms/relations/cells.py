"""Which cells each relation gets. A rectangle is (top, bottom, left, right), end exclusive."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from toolkit.core.places import Span


def areas(rectangles: np.ndarray) -> np.ndarray:
    return (rectangles[:, 1] - rectangles[:, 0]) * (rectangles[:, 3] - rectangles[:, 2])


def narrowest_last(rectangles: np.ndarray) -> np.ndarray:
    """The order to paint in, so that the fewest cells win, and then the earliest given."""
    return np.argsort(areas(rectangles), kind="stable")[::-1]


def word_spans(offsets: np.ndarray, words: Sequence[int | None], text: str | None) -> np.ndarray:
    """For each token, the characters of its word; without white space, if the text is known."""
    _, word = np.unique(np.array(words, np.int64), return_inverse=True)
    filled = offsets[:, 0] < offsets[:, 1]
    starts, ends = np.full(len(word), np.iinfo(np.int64).max), np.zeros(len(word), np.int64)
    np.minimum.at(starts, word[filled], offsets[filled, 0])
    np.maximum.at(ends, word[filled], offsets[filled, 1])
    spans = np.stack([starts[word], ends[word]], axis=1)
    spans = np.where(spans[:, :1] < spans[:, 1:], spans, offsets)
    for token, (start, end) in enumerate(spans.tolist()):
        if text and (bare := text[start:end].strip()):
            start = text.index(bare, start)
            spans[token] = start, start + len(bare)
    return spans


def first_match(words: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """The rule that relation-aware BART was trained with, as rows of (rectangle, relation).

    A token takes its word's span, widened to the first head span that contains it or, if that
    leaves it unchanged, to the first such tail span. A cell holds the relation between exactly
    its two tokens' spans. `words` has each token's word span, and `relations` is N×4.
    """
    grouped: dict[Span, dict[Span, int]] = {}
    for number, (a, b, c, d) in enumerate(relations.tolist()):
        grouped.setdefault((a, b), {}).setdefault((c, d), number)
    by_head = _widened(words, list(grouped))
    by_tail = _widened(words, list(dict.fromkeys(t for tails in grouped.values() for t in tails)))
    spans = np.where((by_head == words).all(axis=1, keepdims=True), by_tail, by_head)

    starts = np.flatnonzero(np.diff(spans, axis=0, prepend=-1).any(axis=1)).tolist()
    runs: dict[Span, list[Span]] = defaultdict(list)
    for start, end in zip(starts, [*starts[1:], len(spans)], strict=False):
        if spans[start, 0] < spans[start, 1]:
            runs[tuple(spans[start].tolist())].append((start, end))
    found = [
        (*rows, *columns, number)
        for head, tails in grouped.items()
        for tail, number in tails.items()
        for rows in runs[head]
        for columns in runs[tail]
    ]
    return np.array(found, np.int64).reshape(-1, 5)


def _widened(words: np.ndarray, candidates: list[Span]) -> np.ndarray:
    widened = words.copy()
    start, end = words.T
    for a, b in reversed(candidates):
        # The strict tests keep an empty word, which is a trimmed space, off a span's edges.
        widened[(a <= start) & (end <= b) & (start < b) & (a < end)] = a, b
    return widened
