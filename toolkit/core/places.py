"""Places: where something lies in an example. They link panels, findings and selections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from toolkit.algorithms.ranges import NONE as NONE

Span = tuple[int, int]
Range = Sequence[int] | np.ndarray  # a start and an end, of any integer type


@dataclass(frozen=True)
class Place:
    """End-exclusive ranges in one example; None where a range does not apply.

    Attributes:
        example: its number, from 0.
        chars: characters of its text.
        tokens: columns of the padded batch, so `input_ids[example, slice(*tokens)]` holds them.
        words: word numbers.
    """

    example: int = 0
    chars: Span | None = None
    tokens: Span | None = None
    words: Span | None = None


def place_of(
    example: int, chars: Range = (0, 0), tokens: Range = (0, 0), words: Range = (0, 0)
) -> Place:
    """A place from plain ranges; an empty range does not apply."""
    ranges = ((int(a), int(b)) if a < b else None for a, b in (chars, tokens, words))
    return Place(example, *ranges)


@dataclass(frozen=True, eq=False)
class Places:
    """One place for each item of a panel, held as columns so that 100,000 of them are cheap.

    `example` has shape N and the others N×2. An empty range means that it does not apply.
    Two places are linked when they are in one example, have a kind of range in common, and
    overlap in every kind of range that both have.
    """

    example: np.ndarray
    chars: np.ndarray
    tokens: np.ndarray
    words: np.ndarray

    @classmethod
    def of(
        cls,
        count: int,
        example: ArrayLike,
        *,
        chars: ArrayLike | None = None,
        tokens: ArrayLike | None = None,
        words: ArrayLike | None = None,
    ) -> "Places":
        """`count` places; `example` is one number for all of them, or one for each."""
        columns = (
            np.zeros((count, 2), np.int64)
            if ranges is None
            else np.asarray(ranges, np.int64).reshape(count, 2)
            for ranges in (chars, tokens, words)
        )
        return cls(np.broadcast_to(np.asarray(example, np.int64), (count,)), *columns)

    @classmethod
    def listing(cls, places: Sequence[Place]) -> "Places":
        return cls.of(
            len(places),
            [place.example for place in places],
            chars=[place.chars or (0, 0) for place in places],
            tokens=[place.tokens or (0, 0) for place in places],
            words=[place.words or (0, 0) for place in places],
        )

    def __len__(self) -> int:
        return len(self.example)

    def __getitem__(self, index: int) -> Place:
        ranges = (column[index].tolist() for column in (self.chars, self.tokens, self.words))
        return Place(int(self.example[index]), *((a, b) if a < b else None for a, b in ranges))

    def take(self, items: slice | np.ndarray) -> "Places":
        return Places(self.example[items], self.chars[items], self.tokens[items], self.words[items])


def unit_ranges(indices: ArrayLike) -> np.ndarray:
    """The range that holds just each index: [3, -100] gives [[3, 4], [0, 0]]."""
    return inclusive_ranges(indices, indices)


def inclusive_ranges(first: ArrayLike, last: ArrayLike) -> np.ndarray:
    """End-exclusive ranges from first and last indices; empty where `first` is negative."""
    first = np.asarray(first, np.int64)
    last = np.asarray(last, np.int64)
    return np.where((first >= 0)[:, None], np.stack([first, last + 1], axis=1), 0)
