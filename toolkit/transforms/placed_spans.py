"""Typed spans on their tokens: each token's tag, and what became of each span.

Every token of a span is tagged, and of two spans that share a token the longer wins.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from toolkit.core.arguments import as_list, checked_names, checked_spans, given_or_own
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged, expand, lengths_of
from toolkit.core.tags import LETTERS, Entity, are_tags, entity_type, parts_of, tag_names
from toolkit.core.words import utf16_hint
from toolkit.records.values import SPAN_ENDS, SPAN_STARTS, first_of, span_type
from toolkit.tokens.edges import cut_token, trimmed
from toolkit.tokens.lookup import Tokenized

_FORM = "a list of (start, end, type)"
FIRST, INNER, LAST, LONE = range(4)  # where a token lies in its span, as in `LETTERS`


class Outcome(NamedTuple):
    """What became of a span: a few words for its table, and any finding."""

    became: str
    kind: str = ""
    message: str = ""


_EXACT = Outcome("exact")


class PlacedSpans:
    """The spans of a whole call. Spans and tokens are numbered through all of its examples.

    Attributes:
        ranges: each span's tokens.
        winners: for each span, itself if it keeps them, else one that took some; -1 if it has none.
    """

    def __init__(
        self,
        texts: Sequence[str],
        word_spans: Sequence[Sequence[Span] | None],
        tokens: Tokenized,
        chars: Ragged,
        types: Sequence[str],
        scheme: str,
    ) -> None:
        self.texts, self.chars, self.types, self.scheme = texts, chars, types, scheme
        self.ids, self._offsets, self._word_spans = tokens.ids, tokens.offsets.values, word_spans
        self.ranges = tokens.tokens_of(chars).values + tokens.ids.bounds[chars.rows, None]
        self.winners = _winners(chars.values, self.ranges, len(tokens.ids.values))
        self.kept = np.flatnonzero(self.winners == np.arange(len(self.winners)))

    def tag_ids(self, names: Sequence[str]) -> np.ndarray:
        """Each token's tag, from its span's type and from where in that span it lies."""
        letters, tokens = LETTERS[self.scheme], expand(*self.ranges[self.kept].T)
        is_first = tokens.positions == 0
        is_last = tokens.positions == tokens.lengths[tokens.rows] - 1
        places = np.select([is_first & is_last, is_last, is_first], [LONE, LAST, FIRST], INNER)
        numbers = {parts_of(name): number for number, name in enumerate(names)}
        tags = {x: [numbers.get(parts_of(f"{y}-{x}"), -1) for y in letters] for x in {*self.types}}
        spans = self.kept[tokens.rows]
        ids = np.array([tags[x] for x in self.types], np.int64).reshape(-1, 4)[spans, places]
        for span, place in zip(spans[ids < 0], places[ids < 0], strict=True):
            tag = f"{letters[place]}-{self.types[span]}"
            lacking = dict.fromkeys(x for x in sorted(tags) if max(tags[x]) < 0)
            other = "pass the scheme that they are in"
            if self.types[span] in lacking:
                other = f"to fit a model, rename or drop types with rename={lacking}"
            raise InputError(
                f"Example {self.chars.rows[span]} needs the tag {tag!r}, which is not in "
                f"label_names. Add it, or {other}."
            )
        labels = np.full(len(self.ids.values), names.index("O"))
        labels[tokens.values] = ids
        return labels

    @cached_property
    def entities(self) -> list[Entity]:
        """Each span as its tokens give it back; as it was given, if it has none of its own."""
        chars, (first, end) = self.chars.values.copy(), self.ranges[self.kept].T
        chars[self.kept] = np.column_stack([self._offsets[first, 0], self._offsets[end - 1, 1]])
        spans = zip(self.chars.rows.tolist(), chars.tolist(), self.types, strict=True)
        return [(*trimmed(self.texts[example], *span), name) for example, span, name in spans]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        outcomes = [_EXACT] * len(self.types)
        is_changed = self.winners != np.arange(len(outcomes))
        given = zip(self.chars.values.tolist(), self.entities, strict=True)
        is_changed |= np.array([(a, b) != entity[:2] for (a, b), entity in given], bool)
        for number in np.flatnonzero(is_changed).tolist():
            outcomes[number] = self._outcome(number)
        in_order = self.kept[np.argsort(self.ranges[self.kept, 0])] if self.scheme == "IO" else ()
        for a, b in pairwise(in_order):
            is_alike = self.chars.rows[a] == self.chars.rows[b] and self.types[a] == self.types[b]
            if is_alike and self.ranges[a, 1] == self.ranges[b, 0]:
                message = "joins the one before it, since IO marks no start. Use BIO."
                outcomes[b] = self._lost(b, "joined to the one before", message)
        return outcomes

    @cached_property
    def _word_edges(self) -> list[set[int]]:
        return [{edge for span in spans or () for edge in span} for spans in self._word_spans]

    def written(self, number: int) -> str:
        return self.texts[self.chars.rows[number]][slice(*self.chars.values[number])]

    def _named(self, number: int) -> str:
        return f"{self.types[number]} span {brief(self.written(number))}"

    def _lost(self, number: int, became: str, cause: str) -> Outcome:
        start, end = self.chars.values[number]
        return Outcome(became, "span_lost", f"The {self._named(number)} ({start} to {end}) {cause}")

    def _outcome(self, number: int) -> Outcome:
        if (winner := self.winners[number]) < 0:
            return self._lost(number, "lost: no token", "has no token. Check its offsets.")
        if winner != number:
            cause = (
                f"shares a token with the {self._named(winner)}, which is at least as long and "
                "wins. A token has one tag: train nested spans apart, or keep one layer."
            )
            return self._lost(number, f"lost to the {self._named(winner)}", cause)
        example, (start, end) = self.chars.rows[number], self.chars.values[number].tolist()
        text, (first, last, name) = self.texts[example], self.entities[number]
        back = brief(text[first:last])
        if cause := cut_token(text, (start, end), (first, last), self._word_edges[example]):
            return Outcome(f"widened to {back}", "span_cuts_token", f"The {name} span {cause}")
        return Outcome(
            "trimmed" if start <= first and last <= end else "widened",
            "span_adjusted",
            f"The {self._named(number)} ({start} to {end}) comes back from its tokens as {back}.",
        )


def _winners(chars: np.ndarray, ranges: np.ndarray, tokens: int) -> np.ndarray:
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


def renamed(rows: list[list[Any]] | None, names: Any) -> list[list[Any]] | None:
    """Spans under the `names` of their types, without those whose name is None."""
    pairs = names.items() if isinstance(names, Mapping) else [(None, None)]
    if not all(isinstance(old, str) and isinstance(new, str | None) for old, new in pairs):
        raise InputError(
            f'rename is {brief(names)}. Give a mapping such as {{"PERSON": "PER", "DATE": None}}.'
        )
    named = ([(start, end, names.get(x, x)) for start, end, x in row] for row in rows or ())
    return rows and [[span for span in row if span[2] is not None] for row in named]


def checked_chars(
    rows: Sequence[Sequence[Any]], texts: Sequence[str], name: str = "span"
) -> Ragged:
    try:
        return checked_spans(
            [[x[:2] for x in row] for row in rows], lengths_of(texts), name, "character"
        )
    except InputError as error:
        outside = (
            utf16_hint(text, *span[:2])
            for text, row in zip(texts, rows, strict=True)
            for span in row
            if all(isinstance(edge, Integral) for edge in span[:2]) and span[1] > len(text)
        )
        raise InputError(f"{error}{next(outside, '')}") from None


def names_for(types: Sequence[str], label_names: Any, scheme: str) -> tuple[str, ...]:
    """The tags' names. Bare types are spelled out in the scheme.

    >>> names_for(["PER"], None, "BIO")
    ('O', 'B-PER', 'I-PER')
    """
    if "" in types:
        raise InputError("A span's type is empty. Give each span a name for its type.")
    if label_names is None:
        return tag_names(sorted(set(types)), scheme)
    names = checked_names(label_names, "label_names")
    if "O" not in names:
        if are_tags(names):
            raise InputError("label_names lacks 'O', the tag of all other text. Add it.")
        return tag_names(names, scheme)
    letters = {name[0] for name in names if entity_type(name)}
    if not letters <= {*LETTERS[scheme], "M"} or any(
        x != "O" and not entity_type(x) for x in names
    ):
        fitting = [x for x in LETTERS if letters and letters <= {*LETTERS[x], "M"}][:1]
        advice = (
            f"Pass scheme={fitting[0]!r}." if fitting else "Give names such as 'O' and 'B-PER'."
        )
        raise InputError(f"label_names is {brief(list(names))}, which is not {scheme}. {advice}")
    return names
