"""Which items of a panel have a finding, without comparing every item with every finding."""

from collections.abc import Sequence

import numpy as np

from toolkit.core.findings import SEVERITIES, Finding
from toolkit.core.places import Places

_EXAMPLE = 2**40  # further than any offset, so that each example has its own stretch of numbers


def finding_places(findings: Sequence[Finding]) -> Places:
    places = [finding.place for finding in findings]
    return Places.of(
        len(places),
        [place.example for place in places],
        chars=[place.chars or (0, 0) for place in places],
        tokens=[place.tokens or (0, 0) for place in places],
        words=[place.words or (0, 0) for place in places],
    )


def severities(items: Places, findings: Sequence[Finding]) -> np.ndarray:
    """For each item, 0 if no finding is linked to it, else 1 + the worst one's severity.

    An item with no range stands for its whole example, and so has all of that example's findings.
    """
    worst = np.zeros(len(items), np.int32)
    if not findings:
        return worst
    found = finding_places(findings)
    levels = np.array([SEVERITIES.index(finding.severity) + 1 for finding in findings], np.int32)
    kinds = [(items.chars, found.chars), (items.tokens, found.tokens), (items.words, found.words)]
    for ours, theirs in kinds:
        item, finding = _candidates(items.example, ours, found.example, theirs)
        linked = np.ones(len(item), bool)
        for a, b in ((a[item], b[finding]) for a, b in kinds):
            linked &= ~(_applies(a) & _applies(b)) | ((a[:, 0] < b[:, 1]) & (b[:, 0] < a[:, 1]))
        np.maximum.at(worst, item[linked], levels[finding[linked]])
    whole = ~np.any([_applies(ours) for ours, _ in kinds], axis=0)
    for level in np.unique(levels):
        worst[whole & np.isin(items.example, found.example[levels == level])] = level
    return worst


def _applies(ranges: np.ndarray) -> np.ndarray:
    return ranges[:, 0] < ranges[:, 1]


def _candidates(
    our_examples: np.ndarray, ours: np.ndarray, their_examples: np.ndarray, theirs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of indices in one example, among which are all the pairs whose ranges overlap."""
    ours = ours + our_examples[:, None] * _EXAMPLE
    theirs = theirs + their_examples[:, None] * _EXAMPLE
    items, findings = np.flatnonzero(_applies(ours)), np.flatnonzero(_applies(theirs))
    items = items[np.argsort(ours[items, 0], kind="stable")]
    first = np.searchsorted(np.maximum.accumulate(ours[items, 1]), theirs[findings, 0], "right")
    counts = (np.searchsorted(ours[items, 0], theirs[findings, 1]) - first).clip(0)
    positions = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    return items[positions], np.repeat(findings, counts)
