"""The base of reports on more than memory holds: they count every finding, and list a few."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from toolkit.core.findings import SEVERITIES, Finding, Severity
from toolkit.reports.panels import Table
from toolkit.reports.report import Panel, Report, Step, digest, findings_table

GradedKind = tuple[Severity, str]  # one kind of finding may come in several severities
Item = TypeVar("Item")
graded_kind: Callable[[Finding], GradedKind] = attrgetter("severity", "kind")


def worst_first(
    ranked: Iterable[Item], keep: int, kinds_of: Callable[[Item], Iterable[Hashable]]
) -> list[Item]:
    """The first `keep`, and the first one of each other kind, so that every kind can be opened."""
    kept: list[Item] = []
    seen: set[Hashable] = set()
    for item in ranked:
        if len(kept) < keep or not seen.issuperset(kinds_of(item)):
            kept.append(item)
            seen.update(kinds_of(item))
    return kept


def by_severity(counts: Counter[GradedKind]) -> dict[GradedKind, int]:
    return dict(sorted(counts.items(), key=lambda x: (-SEVERITIES.index(x[0][0]), x[0][1])))


class Mention(NamedTuple):
    """One listed finding: where it is in words, and as cells of `to_frame`."""

    finding: Finding
    where: str
    cells: Mapping[str, Any]


class TallyReport(Report):
    """Its counts cover all that was seen. Its `findings` and steps are those of what is listed."""

    _columns_: Sequence[str]  # of `to_frame`
    _how_to_list_ = ""

    def __init__(self, found: Counter[GradedKind]) -> None:
        self._found = by_severity(found)

    @abstractmethod
    def _mentions_(self) -> Iterable[Mention]:
        """The listed findings, each in the example that shows it, with one of every kind."""

    def _graded_counts_(self) -> Mapping[GradedKind, int]:
        return self._found

    def _times_(self, kind: GradedKind) -> str:
        return f"{self._found[kind]:,}"

    @property
    def counts(self) -> Counter[str]:
        """All findings by kind, listed or not, the most severe first."""
        counts: Counter[str] = Counter()
        for (_, kind), count in self._found.items():
            counts[kind] += count
        return counts

    def _failing_(self, level: Severity, ignored: set[str]) -> list[GradedKind]:
        severities = SEVERITIES[SEVERITIES.index(level) :]
        return [x for x in self._found if x[0] in severities and x[1] not in ignored]

    def _faults_(self, level: Severity, ignored: set[str]) -> tuple[int, list[str]]:
        kinds = self._failing_(level, ignored)
        return sum(self._found[kind] for kind in kinds), [*map(self._described, kinds)]

    @cached_property
    def _first(self) -> dict[GradedKind, Mention]:
        return {graded_kind(x.finding): x for x in reversed([*self._mentions_()])}

    def _described(self, kind: GradedKind) -> str:
        finding, where, _ = self._first[kind]
        return f"{kind[0]} {kind[1]}: {self._times_(kind)}, as {where}: {finding.message}"

    def __repr__(self) -> str:
        digests = ", ".join(f"{name} #{digest(array)}" for name, array in self._arrays_().items())
        kinds = [*map(self._described, self._found)] or ["no findings"]
        return "\n  ".join(filter(None, [*self._summary_(), digests, *kinds]))

    def _find_(self) -> Iterator[Finding]:
        return (mention.finding for mention in self._mentions_())

    def _counts_table_(self, **more: Counter[GradedKind]) -> Table:
        """A row opens the first listed finding of its kind."""
        kinds = list(self._found)
        columns: dict[str, Sequence[object]] = {
            "kind": [kind for _, kind in kinds],
            "severity": [severity for severity, _ in kinds],
            "findings": list(self._found.values()),
            **{name: [counts[kind] for kind in kinds] for name, counts in more.items()},
        }
        return findings_table("Counts by kind", columns, [self._first[x].finding for x in kinds])

    def _example_step_(self, example: int, sentence: str, panels: Sequence[Panel]) -> Step:
        """An example's first step: `panels`, and each of its causes once."""
        found = [x.finding for x in self._mentions_() if x.finding.example == example]
        counts = Counter((finding.kind, finding.message) for finding in found)
        firsts = {(finding.kind, finding.message): finding for finding in reversed(found)}
        columns: dict[str, Sequence[object]] = {
            "kind": [kind for kind, _ in counts],
            "times": list(counts.values()),
            "message": [message for _, message in counts],
        }
        table = findings_table("Its findings", columns, [firsts[x] for x in counts], wraps=True)
        return Step("Example", sentence, [*panels, table] if found else panels)

    def _table_(self) -> Mapping[str, Any]:
        """A row for each listed finding, and one for each kind's unlisted rest."""
        rows = [{**vars(finding), **cells} for finding, _, cells in self._mentions_()]
        unlisted = Counter(self._found) - Counter((x["severity"], x["kind"]) for x in rows)
        for (severity, kind), count in unlisted.items():
            message = f"{count:,} more, not listed. {self._how_to_list_}".strip()
            rows.append({"severity": severity, "kind": kind, "message": message})
        # As objects, or pandas would make floats of numbers that stand beside a None.
        return {name: np.array([row.get(name) for row in rows], object) for name in self._columns_}


def in_example(finding: Finding, example: int) -> Finding:
    return replace(finding, place=replace(finding.place, example=example))
