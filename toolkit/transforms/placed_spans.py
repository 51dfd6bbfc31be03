"""A batch's spans on its tokens: what became of each, and the findings on that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from toolkit.core import utf16
from toolkit.core.arguments import as_list, checked_names, checked_spans, given_or_own
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Span, place_of
from toolkit.core.ragged import Ragged, expand, lengths_of
from toolkit.core.tags import LETTERS, are_tags, parts_of, tag_names
from toolkit.records.values import SPAN_ENDS, SPAN_STARTS, first_of, span_type
from toolkit.tokens.edges import cut_token, trimmed, utf16_findings


class Fate(NamedTuple):
    """What happened to a span: a word for its table, and any finding."""

    outcome: str
    kind: str = ""
    severity: Severity = "warning"
    message: str = ""


@dataclass(frozen=True, eq=False)
class PlacedSpans:
    """Examples are those of the whole call. Spans and tokens are numbered through all of them."""

    texts: Sequence[str]
    chars: Ragged
    types: Sequence[str]
    ranges: np.ndarray
    winners: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray
    word_spans: Sequence[Sequence[Span] | None]
    merges_neighbours: bool  # as the scheme IO does

    @property
    def kept(self) -> np.ndarray:
        """The spans that keep their tokens."""
        return np.flatnonzero(self.winners == np.arange(len(self.winners)))

    @cached_property
    def _covered(self) -> dict[int, Span]:
        """The characters that each kept span's tokens give back."""
        kept = self.kept
        first, last = self.ranges[kept].T
        columns = kept, self.chars.rows[kept], self.offsets[first, 0], self.offsets[last - 1, 1]
        return {
            number: trimmed(self.texts[example], start, end)
            for number, example, start, end in np.stack(columns, axis=1).tolist()
        }

    @cached_property
    def _is_exact(self) -> list[bool]:
        spans = map(tuple, self.chars.values.tolist())
        return [self._covered.get(number) == span for number, span in enumerate(spans)]

    def numbers(self, example: int) -> range:
        return range(*self.chars.bounds[example : example + 2].tolist())

    def fates(self, example: int) -> list[Fate]:
        edges = {edge for span in self.word_spans[example] or () for edge in span}
        kept = (n for n in self.numbers(example) if self.winners[n] == n and self.merges_neighbours)
        ends = {(self.ranges[n, 1], self.types[n]) for n in kept}
        return [self._fate(self.texts[example], n, edges, ends) for n in self.numbers(example)]

    def _fate(
        self, text: str, number: int, word_edges: Collection[int], ends: Collection[object]
    ) -> Fate:
        start, end = self.chars.values[number].tolist()
        subject = f"The {self.types[number]} span {brief(text[start:end])} ({start} to {end})"
        if (winner := self.winners[number]) < 0:
            return Fate(
                "lost: no token",
                "span_lost",
                "warning",
                f"{subject} has no token. Check its offsets.",
            )
        if winner != number:
            rival = (
                f"the {self.types[winner]} span {brief(text[slice(*self.chars.values[winner])])}"
            )
            message = (
                f"{subject} shares a token with {rival}, which is at least as long and wins. A "
                "token has one tag: train nested spans apart, or keep one layer."
            )
            return Fate(f"lost to {rival}", "span_lost", "warning", message)
        if (self.ranges[number, 0], self.types[number]) in ends:
            message = f"{subject} joins the one before it, since IO marks no start. Use BIO."
            return Fate("joined to the one before", "span_lost", "warning", message)
        if self._is_exact[number]:
            return Fate("exact")
        covered = self._covered[number]
        if message := cut_token(text, (start, end), covered, word_edges):
            outcome = f"widened to {brief(text[slice(*covered)])}"
            return Fate(
                outcome, "span_cuts_token", "warning", f"The {self.types[number]} span {message}"
            )
        message = f"{subject} comes back from its tokens as {brief(text[slice(*covered)])}."
        is_narrower = start <= covered[0] and covered[1] <= end
        return Fate("trimmed" if is_narrower else "widened", "span_adjusted", "info", message)

    def findings(self, example: int) -> Iterator[tuple[int, Finding]]:
        """Each with the first token of its span."""
        numbers = self.numbers(example)
        for found in utf16_findings(self.texts[example], self.chars[example].tolist(), example):
            yield int(self.ranges[numbers[0], 0]), found
        if not self.merges_neighbours and all(self._is_exact[numbers.start : numbers.stop]):
            return
        for number, fate in zip(numbers, self.fates(example), strict=True):
            if fate.kind:
                place = place_of(example, self.chars.values[number])
                yield (
                    int(self.ranges[number, 0]),
                    Finding(fate.kind, fate.severity, fate.message, place),
                )


FIRST, INNER, LAST, LONE = range(4)


def winners(chars: np.ndarray, ranges: np.ndarray, tokens: int) -> np.ndarray:
    """For each span, itself if it keeps its tokens, else the span that took one; -1 if it has none.

    `ranges` counts the tokens of all texts, end to end.
    """
    result = np.where(ranges[:, 0] < ranges[:, 1], np.arange(len(ranges)), -1)
    by_start = np.flatnonzero(result >= 0)[np.argsort(ranges[result >= 0, 0], kind="stable")]
    if (ranges[by_start[1:], 0] >= ranges[by_start[:-1], 1]).all():
        return result
    owners = np.full(tokens, -1)
    for span in np.argsort(chars[:, 0] - chars[:, 1], kind="stable").tolist():
        wanted = owners[slice(*ranges[span])]
        if (rival := wanted.max(initial=-1)) >= 0:
            result[span] = rival
        else:
            wanted[:] = span
    return result


def tag_ids(placed: PlacedSpans, names: Sequence[str], scheme: str) -> np.ndarray:
    """Each token's tag, from its span's type and from where in that span it lies."""
    tokens = expand(*placed.ranges[placed.kept].T)
    is_first, is_last = tokens.positions == 0, tokens.positions == tokens.lengths[tokens.rows] - 1
    places = np.select([is_first & is_last, is_first, is_last], [LONE, FIRST, LAST], INNER)
    spans = placed.kept[tokens.rows]
    ids = _tag_table(placed.types, names, scheme)[spans, places]
    if (ids < 0).any():
        span, place = spans[ids < 0][0], places[ids < 0][0]
        tag = f"{LETTERS[scheme][place]}-{placed.types[span]}"
        raise InputError(
            f"Example {placed.chars.rows[span]} needs the tag {tag!r}, which is not in "
            "label_names. Add it, or pass the scheme that they are in."
        )
    labels = np.full(len(placed.ids), names.index("O"))
    labels[tokens.values] = ids
    return labels


def _tag_table(types: Sequence[str], names: Sequence[str], scheme: str) -> np.ndarray:
    """For each span, the ids of its first, inner, last and lone tags; -1 where there is none."""
    numbers = {parts_of(name): number for number, name in enumerate(names)}
    rows = {
        x: [numbers.get(parts_of(f"{letter}-{x}"), -1) for letter in LETTERS[scheme]]
        for x in set(types)
    }
    return np.array([rows[name] for name in types], np.int64).reshape(-1, 4)


_FORM = "a list of (start, end, type)"


def typed_spans(examples: Sequence[Example], given: Any) -> list[list[Any]] | None:
    """Each example's (start, end, type); None if no example has spans."""
    rows = given_or_own(given, examples, "spans")
    if all(row is None for row in rows):
        return None
    for number, (item, row) in enumerate(zip(examples, rows, strict=True)):
        if row is None:
            raise InputError(
                f"Example {number} has no spans, but others have. Give it [] for none."
            )
        listed = as_list(row, f"spans of example {number}", _FORM)
        if row is item.spans and item.span_labels is not None:
            if len(item.span_labels) != len(listed):
                raise InputError(f"Example {number} needs one of span_labels for each span.")
            listed = [(*span, name) for span, name in zip(listed, item.span_labels, strict=True)]
        is_plain = all(type(x) is tuple and len(x) == 3 and type(x[2]) is str for x in listed)
        rows[number] = listed if is_plain else [_typed(span, number) for span in listed]
    return rows


def _typed(span: Any, example: int) -> tuple[Any, ...]:
    parts = span
    if isinstance(span, Mapping):
        parts = first_of(span, SPAN_STARTS), first_of(span, SPAN_ENDS), span_type(span)
    if not isinstance(parts, list | tuple) or len(parts) != 3 or not isinstance(parts[2], str):
        raise InputError(
            f"Example {example} has the span {brief(span)}. For each text, give {_FORM}."
        )
    return tuple(parts)


def checked_chars(
    rows: Sequence[Sequence[Any]], texts: Sequence[str], name: str = "span"
) -> Ragged:
    try:
        return checked_spans(
            [[x[:2] for x in row] for row in rows], lengths_of(texts), name, "character"
        )
    except InputError as error:
        outside = (
            utf16.hint(text, *span[:2])
            for text, row in zip(texts, rows, strict=True)
            for span in row
            if all(isinstance(edge, Integral) for edge in span[:2]) and span[1] > len(text)
        )
        raise InputError(f"{error}{next(outside, '')}") from None


def names_for(types: Sequence[str], label_names: Any, scheme: str) -> tuple[str, ...]:
    """The tags' names. Bare types are spelled out in the scheme."""
    if "" in types:
        raise InputError("A span's type is empty. Give each span a name for its type.")
    if label_names is None:
        return tag_names(sorted(set(types)), scheme)
    names = checked_names(label_names, "label_names")
    if "O" not in names:
        if are_tags(names):
            raise InputError("label_names lacks 'O', the tag of all other text. Add it.")
        return tag_names(names, scheme)
    letters = {name[0] for name in names if parts_of(name)[1]}
    if not letters <= {*LETTERS[scheme], "M"} or any(
        x != "O" and not parts_of(x)[1] for x in names
    ):
        fitting = [x for x in LETTERS if letters and letters <= {*LETTERS[x], "M"}][:1]
        advice = (
            f"Pass scheme={fitting[0]!r}." if fitting else "Give names such as 'O' and 'B-PER'."
        )
        raise InputError(f"label_names is {brief(list(names))}, which is not {scheme}. {advice}")
    return names
