"""Findings are matched to items by the rule that `Places` states."""

import numpy as np

from toolkit.core.findings import SEVERITIES, Finding
from toolkit.core.places import Places
from toolkit.views.pages import severities


def random_places(random, count):
    def ranges():
        starts = random.integers(0, 12, count)
        return np.column_stack([starts, starts + random.choice([0, 0, 1, 2, 9], count)])

    return Places.of(
        count, random.integers(0, 3, count), chars=ranges(), tokens=ranges(), words=ranges()
    )


def has_finding(item, place):
    ours, theirs = ((p.chars, p.tokens, p.words) for p in (item, place))
    common = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and b]
    overlap = common and all(set(range(*a)) & set(range(*b)) for a, b in common)
    return item.example == place.example and (overlap or not any(ours))


def test_each_item_gets_the_worst_finding_linked_to_it():
    random = np.random.default_rng(0)
    for _ in range(200):
        items, places = (random_places(random, int(random.integers(0, 15))) for _ in range(2))
        findings = [
            Finding("kind", SEVERITIES[random.integers(3)], "", places[i])
            for i in range(len(places))
        ]
        expected = [
            max(
                (
                    SEVERITIES.index(f.severity) + 1
                    for f in findings
                    if has_finding(items[i], f.place)
                ),
                default=0,
            )
            for i in range(len(items))
        ]
        assert severities(items, findings).tolist() == expected
