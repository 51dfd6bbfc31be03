"""A batch's spans on its tokens: what became of each, and the findings on that."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from toolkit.core.errors import brief
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Span, place_of
from toolkit.core.ragged import Ragged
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
