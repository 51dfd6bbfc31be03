"""Rows of unequal length in one flat array, so that a whole batch is one NumPy operation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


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
        bounds = running_total(lengths_of(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int64, bounds[-1]), bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.bounds[row] : self.bounds[row + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each value's index within its row."""
        return np.arange(len(self.values)) - np.repeat(self.bounds[:-1], self.lengths)

    def like(self, values: np.ndarray) -> "Ragged":
        """Other values in the same rows."""
        return Ragged(values, self.bounds)

    def take(self, rows: np.ndarray) -> "Ragged":
        picked = expand(self.bounds[rows], self.bounds[rows + 1])
        return picked.like(self.values[picked.values])

    def where(self, flags: np.ndarray) -> Iterable[tuple[int, int]]:
        """The row and position of each flagged value."""
        flat = np.flatnonzero(flags)
        rows = np.searchsorted(self.bounds, flat, side="right") - 1
        return zip(rows.tolist(), (flat - self.bounds[rows]).tolist(), strict=True)

    def padded(self, fill: int) -> np.ndarray:
        """The rows, padded on the right."""
        filled = np.arange(self.lengths.max(initial=0)) < self.lengths[:, None]
        table = np.full(filled.shape, fill, self.values.dtype)
        table[filled] = self.values
        return table

    def tolist(self) -> list[list[Any]]:
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.bounds.tolist())]


def lengths_of(items: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(len, items), np.int64, len(items))


def running_total(counts: ArrayLike) -> np.ndarray:
    """Where each run begins, and where the last ends.

    >>> running_total([2, 3]).tolist()
    [0, 2, 5]
    """
    counts = np.asarray(counts)
    total = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=total[1:])
    return total


def expand(starts: np.ndarray, ends: np.ndarray) -> Ragged:
    """The numbers in each range.

    >>> expand(np.array([5, 0]), np.array([7, 1])).tolist()
    [[5, 6], [0]]
    """
    bounds = running_total(ends - starts)
    return Ragged(np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], ends - starts), bounds)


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
    return replace(
        value, **{x.name: take_rows(getattr(value, x.name), rows) for x in fields(value)}
    )


class ByRow:
    """A dataclass whose lists, arrays and ragged fields hold one entry for each row."""

    def take(self, rows: np.ndarray) -> Self:
        return take_fields(self, rows)
