"""From characters to tokens: the one look-up behind words, relation spans and mentions.

A span's tokens run from the first to the last non-blank token that overlaps one of its non-space
characters. A span that is only white space takes the blank tokens that overlap it.

The texts of a batch are laid end to end and only non-space characters are counted. "Shares a
non-space character" is then plain overlap, and two binary searches place every span at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.tokens.probe import Probe

# No white space lies past U+3000, so a look-up clipped to this table is right for every character.
_IS_SOLID = np.array([not chr(code).isspace() for code in range(0x3002)])


class Characters:
    """Texts laid end to end. `solid_before[i]` counts the non-space characters before `i`."""

    def __init__(self, texts: Sequence[str]) -> None:
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        self.codes = Ragged.from_lengths(codes, lengths_of(texts))
        self.solid = _IS_SOLID.take(codes, mode="clip")
        self.solid_before = running_total(self.solid)

    def absolute(self, spans: Ragged) -> np.ndarray:
        """Each text's spans, counted from the start of the first text."""
        return spans.values + np.repeat(self.codes.bounds[:-1], spans.lengths)[:, None]


@dataclass(frozen=True, eq=False)
class Tokenized:
    """Texts and their own tokens: none added, none cut off."""

    probe: Probe
    characters: Characters
    ids: Ragged
    offsets: Ragged
    word_ids: Sequence[Sequence[int | None]] = ()

    @classmethod
    def of(cls, probe: Probe, texts: Sequence[str], encodings: Sequence[Any]) -> "Tokenized":
        ids = Ragged.from_lists([encoding.ids for encoding in encodings])
        pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
        offsets = np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(ids.values))
        return cls(probe, Characters(texts), ids, ids.like(offsets.reshape(-1, 2)))

    @cached_property
    def solid_tokens(self) -> "Intervals":
        """The non-blank tokens, measured in non-space characters."""
        ranks = self.characters.solid_before[self.characters.absolute(self.offsets)]
        return Intervals(ranks, ~self.probe.blank(self.ids.values))

    def tokens_of(self, spans: Ragged) -> Ragged:
        """The range of tokens of each text's character spans; (0, 0) for a span with none."""
        return spans.like(self.tokens_at(spans.rows, spans.values))

    def tokens_at(self, texts: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The same for spans in any order, each in the text with that number."""
        chars = spans + self.characters.codes.bounds[texts, None]
        ranks = self.characters.solid_before[chars]
        found = self.solid_tokens.overlapping(ranks)
        white = ranks[:, 0] == ranks[:, 1]
        if white.any():
            offsets = self.characters.absolute(self.offsets)
            blanks = Intervals(offsets, self.probe.blank(self.ids.values))
            found[white] = blanks.overlapping(chars[white])
        none = found[:, 0] == found[:, 1]
        found -= self.ids.bounds[texts, None]
        found[none] = 0
        return found


class Intervals:
    """The chosen, non-empty ones among ranges that run from left to right."""

    def __init__(self, ranges: np.ndarray, chosen: np.ndarray) -> None:
        self.numbers = np.flatnonzero(chosen & (ranges[:, 0] < ranges[:, 1]))
        self.starts = ranges[:, 0][self.numbers]
        self.ends = np.maximum.accumulate(ranges[:, 1][self.numbers])

    def overlapping(self, spans: np.ndarray) -> np.ndarray:
        """For each span, the range from the first to the last that overlaps it, or (0, 0)."""
        found = np.zeros_like(spans)
        if len(self.numbers):
            first = np.searchsorted(self.ends, spans[:, 0], side="right")
            last = np.searchsorted(self.starts, spans[:, 1], side="left") - 1
            some = (first <= last) & (spans[:, 0] < spans[:, 1])
            found[:, 0] = self.numbers.take(first, mode="clip") * some
            found[:, 1] = (self.numbers.take(last, mode="clip") + 1) * some
        return found
