"""Which cells each relation gets. A rectangle is (top, bottom, left, right), end exclusive."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import numpy as np

from toolkit.core.errors import brief, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Span, place_of
from toolkit.core.ragged import ByRow, Ragged, lengths_of
from toolkit.core.rectangles import contest
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.edges import covered_chars, cut_token, utf16_findings


def areas(rectangles: np.ndarray) -> np.ndarray:
    return (rectangles[:, 1] - rectangles[:, 0]) * (rectangles[:, 3] - rectangles[:, 2])


def narrowest_last(rectangles: np.ndarray) -> np.ndarray:
    """The order to paint in, so that the fewest cells win, and then the earliest given.

    >>> narrowest_last(np.array([[0, 1, 0, 1], [0, 2, 0, 2]])).tolist()
    [1, 0]
    """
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


@dataclass(frozen=True, eq=False)
class PlacedRelations(ByRow):
    """Relations are numbered through the whole batch."""

    tokens: TokenBatch
    names: tuple[str, ...]
    binary: bool
    chars: Ragged  # for each relation: head start and end, tail start and end
    kinds: Ragged  # its index in the names
    own_ranges: Ragged  # the same four numbers in own tokens
    matches: list[np.ndarray] | None  # with collisions="first": what `first_match` found
    words: list[Example | None]  # the examples whose words and their spans are known

    def _as_columns(self, rows: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        return self.tokens.layout.columns(np.repeat(rows, 2), ranges.reshape(-1, 2)).reshape(-1, 4)

    @cached_property
    def spans(self) -> Ragged:
        """Each relation's head and tail, as columns of the batch."""
        return self.chars.like(self._as_columns(self.chars.rows, self.own_ranges.values))

    @cached_property
    def rectangles(self) -> np.ndarray:
        """Rows of (example, top, bottom, left, right, relation) in painting order."""
        if self.matches is None:
            relation = narrowest_last(self.spans.values)
            rows, cells = self.chars.rows[relation], self.spans.values[relation]
        else:
            found = np.concatenate([np.zeros((0, 5), np.int64), *self.matches])
            rows = np.repeat(np.arange(len(self.tokens)), lengths_of(self.matches))
            cells = self._as_columns(rows, found[:, :4])
            relation = found[:, 4] + self.chars.bounds[rows]
        return np.column_stack([rows, cells, relation])[areas(cells) > 0]

    def with_ids(self, binary: bool) -> np.ndarray:
        """The rectangles, each with its id in place of its relation."""
        rectangles = self.rectangles.copy()
        rectangles[:, 5] = 1 if binary else self.kinds.values[rectangles[:, 5]] + 1
        return rectangles

    @cached_property
    def outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """For each relation: the cells that it keeps, and one that it competes with, or -1."""
        order = narrowest_last(self.spans.values)
        by_example = self.spans.like(order[np.argsort(self.spans.rows[order], kind="stable")])
        kept, rivals = np.zeros((2, len(order)), np.int64)
        for relations in map(by_example.__getitem__, np.flatnonzero(by_example.lengths).tolist()):
            kept[relations], over = contest(self.spans.values[relations])
            rivals[relations] = np.where(over >= 0, relations[over], -1)
        if self.matches is not None:
            found = self.rectangles
            kept = np.bincount(found[:, 5], areas(found[:, 1:5]), len(order)).astype(np.int64)
        return kept, rivals

    def describe(self, relation: int) -> str:
        example, chars = self.chars.rows[relation], self.chars.values[relation]
        name = self.names[self.kinds.values[relation]]
        head, tail = (brief(self.tokens.texts[example][a:b]) for a, b in (chars[:2], chars[2:]))
        return f"{name!r} from {head} to {tail}"

    def findings(self) -> Iterable[Finding]:
        kept, rivals = self.outcome
        for relation in np.flatnonzero((kept == 0) | (rivals >= 0)).tolist():
            chars, spans = self.chars.values[relation], self.spans.values[relation]
            place = place_of(int(self.chars.rows[relation]), chars[:2], spans[:2])
            subject = f"The relation {self.describe(relation)}"
            if rivals[relation] >= 0:
                message = (
                    f"{subject} competes for cells with {self.describe(rivals[relation])}, and "
                    f"keeps {counted(kept[relation], 'cell')}."
                )
                yield Finding("relation_collision", "info", message, place)
            if kept[relation] == 0:
                message = f"{subject} has no cell: {self._why_lost(relation)}"
                yield Finding("relation_lost", "warning", message, place)

    def edge_findings(self) -> Iterator[Finding]:
        """Spans whose tokens hold more than they do, each reported once."""
        offsets, chars = self.tokens.offsets, self.chars.values.reshape(-1, 2)
        assert isinstance(offsets, Ragged)
        rows, ranges = np.repeat(self.chars.rows, 2), self.own_ranges.values.reshape(-1, 2)
        covered = covered_chars(offsets, rows, ranges)
        is_wider = (covered[:, 0] < chars[:, 0]) | (covered[:, 1] > chars[:, 1])
        is_wider &= ranges[:, 1] > 0
        wider = np.unique(np.column_stack([rows, chars, covered])[is_wider], axis=0).tolist()
        for row, group in groupby(wider, itemgetter(0)):
            text, words = self.tokens.texts[row], self.words[row]
            edges = {edge for span in (words and words.word_spans) or () for edge in span}
            for _, start, end, first, last in group:
                if message := cut_token(text, (start, end), (first, last), edges):
                    message = f"The span {message} For word numbers, pass unit='words'."
                    place = place_of(row, (start, end))
                    yield Finding("span_cuts_token", "warning", message, place)
        for row, text in enumerate(self.tokens.texts):
            if self.words[row] is None and not text.isascii():
                yield from utf16_findings(text, self.chars[row].reshape(-1, 2).tolist(), row)

    def _why_lost(self, relation: int) -> str:
        if areas(self.own_ranges.values[[relation]]) == 0:
            return "one of its spans has no token. Check its offsets."
        if areas(self.spans.values[[relation]]) == 0:
            return "one of its spans was cut off. Raise max_length."
        if self.matches is not None:
            return "no token takes exactly its spans under collisions='first'. Try 'narrowest'."
        return "other relations took them all. Merge their names, or use one matrix for each."

    def cut_off(self, example: int) -> list[str]:
        lost = (areas(self.own_ranges[example]) > 0) & (areas(self.spans[example]) == 0)
        return [counted(int(lost.sum()), "relation")]
