"""The base of reports on more than memory holds: they count every finding, and list a few."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from toolkit.core.errors import counted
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


def in_example(finding: Finding, example: int) -> Finding:
    return replace(finding, place=replace(finding.place, example=example))


class Mention(NamedTuple):
    """One listed finding: where it is in words, and as cells of `to_frame`."""

    finding: Finding
    where: str
    cells: Mapping[str, object]


class Listing:
    """The counts of all findings, and the few findings that are listed.

    Args:
        mentions: the listed findings, each in the example that shows it, with one of every kind.
        records: how many records have each kind, where that is known.
    """

    def __init__(
        self,
        counts: Counter[GradedKind],
        mentions: Iterable[Mention],
        records: Counter[GradedKind] | None = None,
    ) -> None:
        self.counts = by_severity(counts)
        self.mentions = list(mentions)
        self.findings = [mention.finding for mention in self.mentions]
        self._records = records
        self._first = {graded_kind(x.finding): x for x in reversed(self.mentions)}

    def failing(self, level: Severity, ignored: set[str]) -> list[GradedKind]:
        severities = SEVERITIES[SEVERITIES.index(level) :]
        return [x for x in self.counts if x[0] in severities and x[1] not in ignored]

    def described(self, kind: GradedKind) -> str:
        """One line on a kind: how often it was found, and its first finding."""
        severity, name = kind
        times = f"{self.counts[kind]:,}"
        if self._records is not None and name != "bad_record":
            times += f" in {counted(self._records[kind], 'record')}"
        first = self._first[kind]
        return f"{severity} {name}: {times}, as {first.where}: {first.finding.message}"

    def counts_table(self) -> Table:
        """A row opens the first listed finding of its kind."""
        columns: dict[str, Sequence[object]] = {
            "kind": [kind for _, kind in self.counts],
            "severity": [severity for severity, _ in self.counts],
            "findings": list(self.counts.values()),
        }
        if self._records is not None:
            columns["records"] = [self._records[kind] for kind in self.counts]
        opened = [self._first[kind].finding for kind in self.counts]
        return findings_table("Counts by kind", columns, opened)

    def example_step(self, example: int, sentence: str, panels: Sequence[Panel]) -> Step:
        """An example's first step: `panels`, and each of its causes once."""
        found = [finding for finding in self.findings if finding.example == example]
        counts = Counter((finding.kind, finding.message) for finding in found)
        firsts = {(finding.kind, finding.message): finding for finding in reversed(found)}
        columns: dict[str, Sequence[object]] = {
            "kind": [kind for kind, _ in counts],
            "times": list(counts.values()),
            "message": [message for _, message in counts],
        }
        table = findings_table("Its findings", columns, [firsts[x] for x in counts], wraps=True)
        return Step("Example", sentence, [*panels, table] if found else panels)

    def table(self, columns: Sequence[str], advice: str = "") -> dict[str, np.ndarray]:
        """A row for each listed finding, and one with that `advice` for each kind's other ones."""
        rows = [{**vars(finding), **cells} for finding, _, cells in self.mentions]
        unlisted = Counter(self.counts) - Counter(map(graded_kind, self.findings))
        for (severity, kind), count in unlisted.items():
            message = f"{count:,} more, not listed. {advice}".strip()
            rows.append({"severity": severity, "kind": kind, "message": message})
        # As objects, or pandas would make floats of numbers that stand beside a None.
        return {name: np.array([row.get(name) for row in rows], object) for name in columns}


class TallyReport(Report):
    """Its counts cover all that was seen. Its `findings` and steps are those of what is listed."""

    @property
    @abstractmethod
    def _listing(self) -> Listing: ...

    @property
    def counts(self) -> Counter[str]:
        """All findings by kind, listed or not, the most severe first."""
        counts: Counter[str] = Counter()
        for (_, kind), count in self._listing.counts.items():
            counts[kind] += count
        return counts

    def _faults_(self, level: Severity, ignored: set[str]) -> tuple[int, list[str]]:
        listing = self._listing
        kinds = listing.failing(level, ignored)
        return sum(listing.counts[kind] for kind in kinds), [*map(listing.described, kinds)]

    def _find_(self) -> Iterator[Finding]:
        return iter(self._listing.findings)

    def __repr__(self) -> str:
        digests = ", ".join(f"{name} #{digest(array)}" for name, array in self._arrays_().items())
        kinds = [*map(self._listing.described, self._listing.counts)] or ["no findings"]
        return "\n  ".join(filter(None, [*self._summary_(), digests, *kinds]))


def listing_of(report: TallyReport) -> Listing:
    """For a report that takes another's findings over, as a trainer's does its source's."""
    return report._listing
