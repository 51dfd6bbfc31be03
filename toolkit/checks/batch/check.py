"""What a check is: a function from a batch's reading to findings, which says what it looks for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from toolkit.checks.batch.reading import Reading
from toolkit.core.findings import Finding
from toolkit.core.places import Place

Find = Callable[[Reading], Iterator[Finding]]


@dataclass(frozen=True)
class Check:
    """Its `kinds` count as checked only where it `applies`."""

    find: Find
    kinds: tuple[str, ...]
    applies: Callable[[Reading], object]


def check(
    *kinds: str, when: Callable[[Reading], object] = lambda read: True
) -> Callable[[Find], Check]:
    return lambda find: Check(find, kinds, when)


def flagged(flags: np.ndarray) -> Iterator[tuple[Place, int, int]]:
    """For each row with a flag: the place of its first run of them, its column, and their count."""
    for example in np.flatnonzero(flags.any(axis=1)).tolist():
        first = int(flags[example].argmax())
        length = int(np.append(flags[example, first:], False).argmin())
        yield Place(example, tokens=(first, first + length)), first, int(flags[example].sum())
