"""Places for a report that shows other reports' steps, and tables about all of its examples."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from toolkit.core.places import Places, unit_ranges
from toolkit.reports.matrices import Matrix
from toolkit.reports.panels import Stack, Strip, Text

_FAR = 2**30  # past any example's tokens


def unlinked(count: int, example: int | Sequence[int]) -> Places:
    """Places that link to nothing. One with no range would stand for its whole example."""
    return Places.of(count, example, tokens=unit_ranges(_FAR + np.arange(count)))


@dataclass(frozen=True)
class Move:
    """Places a result's panel in `example` of another report.

    The result's own examples may be the segments of one document, which begin at the characters
    `starts`, and of which one is `shown`.
    """

    example: int
    shown: int
    starts: np.ndarray

    def __call__(self, part: Any) -> Any:
        if isinstance(part, Places):
            chars = part.chars + self.starts[part.example, None]
            return replace(part, example=np.full(len(part), self.example), chars=chars)
        if isinstance(part, Stack):
            return replace(part, strips=[*map(self, part.strips)])
        values = {field.name: getattr(part, field.name) for field in fields(part)}
        changes = {
            name: self(value)
            for name, value in values.items()
            if isinstance(value, Places | Strip | Matrix)
        }
        if isinstance(part, Text):
            changes |= {"start": part.start + int(self.starts[self.shown]), "editable": False}
        return replace(part, **changes)
