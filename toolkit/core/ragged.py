"""Rows of unequal length in one flat array, so that a whole batch is one NumPy operation."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from toolkit.algorithms import padding
from toolkit.algorithms.ranges import numbers_in, run_numbers, running_total
from toolkit.core.limits import check_size


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[bounds[i]:bounds[i + 1]]`."""

    values: np.ndarray
    bounds: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: ArrayLike) -> "Ragged":
        return cls(values, running_total(lengths))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        bounds = bounds_of(rows)
        return cls(np.fromiter(chain.from_iterable(rows), np.int64, bounds.item(-1)), bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.bounds[row] : self.bounds[row + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return run_numbers(self.lengths)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each value's index within its row."""
        return self.like(np.arange(len(self.values))).by_row(self.bounds).values

    def like(self, values: np.ndarray) -> "Ragged":
        """Other values in the same rows."""
        return Ragged(values, self.bounds)

    def end_to_end(self, bounds: np.ndarray) -> np.ndarray:
        """These positions or ranges, counted through rows that lie end to end at those `bounds`.

        >>> Ragged.from_lists([[1], [0, 2]]).end_to_end(np.array([0, 10, 13])).tolist()
        [1, 10, 12]
        """
        if len(bounds) == 2:
            return self.values
        return (self.values.T + bounds[:-1].repeat(self.lengths)).T

    def by_row(self, bounds: np.ndarray) -> "Ragged":
        """The way back from `end_to_end`. The empty range (0, 0) stays as it is."""
        if len(bounds) == 2:
            return self
        return self.like(np.maximum(self.end_to_end(-bounds), 0))

    def take(self, rows: np.ndarray) -> "Ragged":
        picked = expand(self.bounds[rows], self.bounds[rows + 1])
        return picked.like(self.values[picked.values])

    def where(self, flags: np.ndarray) -> Iterable[tuple[int, int]]:
        """The row and position of each flagged value."""
        flat = flags.nonzero()[0]
        if not len(flat):
            return ()
        rows = self.bounds.searchsorted(flat, "right") - 1
        return zip(rows.tolist(), (flat - self.bounds[rows]).tolist(), strict=True)

    def padded(self, fill: int) -> np.ndarray:
        """The rows, padded on the right."""
        lengths = self.lengths
        width = int(lengths.max(initial=0))
        check_size((len(lengths), width, *self.values.shape[1:]), self.values.itemsize)
        return padding.pad(self.values, np.arange(width) < lengths[:, None], fill)

    def tolist(self) -> list[list[Any]]:
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.bounds.tolist())]


def lengths_of(items: Sequence[Sized]) -> np.ndarray:
    return np.fromiter(map(len, items), np.int64, len(items))


def bounds_of(items: Sequence[Sized]) -> np.ndarray:
    """Where each item begins when they lie end to end, and where the last ends."""
    return np.fromiter(accumulate(map(len, items), initial=0), np.int64, len(items) + 1)


def expand(starts: np.ndarray, ends: np.ndarray) -> Ragged:
    """A row with the numbers in each range.

    >>> expand(np.array([5, 0]), np.array([7, 1])).tolist()
    [[5, 6], [0]]
    """
    return Ragged.from_lengths(numbers_in(starts, ends), ends - starts)


def take_rows(value: Any, rows: np.ndarray) -> Any:
    """Those rows of a list, an array, or whatever has `take`. Anything else is shared by all."""
    if isinstance(value, list):
        return [value[row] for row in rows.tolist()]
    if isinstance(value, np.ndarray):
        return value[rows]
    if isinstance(value, dict):
        return {name: take_rows(item, rows) for name, item in value.items()}
    return value.take(rows) if is_dataclass(value) and hasattr(value, "take") else value


def take_fields(value: Any, rows: np.ndarray) -> Any:
    """A dataclass with only those rows in each of its fields."""
    names = [field.name for field in fields(value) if field.init]
    return replace(value, **{name: take_rows(getattr(value, name), rows) for name in names})


class ByRow:
    """A dataclass whose lists, arrays and ragged fields hold one entry for each row."""

    def take(self, rows: np.ndarray) -> Self:
        return take_fields(self, rows)
