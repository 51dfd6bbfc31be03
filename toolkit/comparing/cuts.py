"""Two lists of segments that hold the same subwords, and cut them at other places."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolkit.core.ragged import Ragged
from toolkit.masks.arrays import Arrays
from toolkit.reports.differences import difference_panel
from toolkit.reports.panels import Stack
from toolkit.reports.strips import id_strip
from toolkit.tokens.probe import Probe


@dataclass(frozen=True, eq=False)
class Cuts:
    """Each side's segments, without the tokens that the tokenizer adds."""

    probe: Probe
    a: Ragged
    b: Ragged

    def differences(self) -> Iterator[tuple[str, str, str]]:
        """For each cut that only one side has: where it is, and what each side does there."""
        for subword in np.setxor1d(self.a.bounds, self.b.bounds).tolist():
            starts = [
                f"segment {side.bounds.searchsorted(subword)} starts"
                if subword in side.bounds
                else ""
                for side in (self.a, self.b)
            ]
            yield f"subword {subword}", starts[0], starts[1]

    def panel(self) -> Stack:
        """The document's subwords, with each side's cuts marked under them."""
        strip = id_strip(self.probe, self.a.values, "a")
        marks = [np.where(side.positions == 0, "starts", "·") for side in (self.a, self.b)]
        return difference_panel(strip, replace(strip, title="b"), {"segment": (marks[0], marks[1])})


def other_cuts(a: Arrays, b: Arrays) -> Cuts | None:
    """None unless the two sides hold the same subwords in other rows."""
    ours, theirs = map(_own_ids, (a, b))
    if np.array_equal(ours.values, theirs.values) and np.setxor1d(ours.bounds, theirs.bounds).size:
        return Cuts(a.tokens.probe, ours, theirs)
    return None


def _own_ids(arrays: Arrays) -> Ragged:
    probe = arrays.tokens.probe
    rows = []
    for row in range(len(arrays)):
        ids = arrays.ids.values(row, arrays.real(row)).tolist()
        start = len(probe.prefix)
        end = len(ids) - len(probe.suffix)
        is_framed = (*ids[:start], *ids[end:]) == (*probe.prefix, *probe.suffix)
        rows.append(ids[start:end] if is_framed else ids)
    return Ragged.from_lists(rows)
