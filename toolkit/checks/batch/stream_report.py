"""The report on a run of batches. Its examples are the worst rows; its counts cover all."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from toolkit.checks.batch.report import BatchReport
from toolkit.core.errors import check_choice, counted
from toolkit.core.findings import SEVERITIES, Finding, Severity, badness, worst_first
from toolkit.core.places import Place, Places
from toolkit.reports.panels import Table
from toolkit.reports.placing import Move, unlinked
from toolkit.reports.report import Report, Step

_KEPT = 20


class Row(NamedTuple):
    """One row of one batch, both counted from 0, with the report on that row alone."""

    batch: int
    row: int
    report: BatchReport


@dataclass
class Seen:
    """What is remembered of a run of batches. It has a bounded size."""

    batches: int = 0
    total: int | None = None
    interrupted: bool = False
    rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    findings: Counter[tuple[Severity, str]] = field(default_factory=Counter)
    checked: set[str] = field(default_factory=lambda: {"bad_batch"})
    unread: set[str] = field(default_factory=set)
    worst: list[Row] = field(default_factory=list)
    first_refusal: str = ""

    def add(self, report: BatchReport) -> None:
        read = report.reading
        labelled = read.real if read.task != "target" else read.trained
        self.tokens.update(
            real=int(read.real.sum()),
            padding=int((~read.real).sum()),
            trained=int((read.trained & labelled).sum()),
            could_be_trained=int(labelled.sum()) * (read.labels is not None),
        )
        self.findings.update((finding.severity, finding.kind) for finding in report.findings)
        self.checked.update(report.checked)
        self.unread.update(report.unread)
        found: dict[int, list[Finding]] = {} if self.worst else {0: []}  # one row, even if clean
        for finding in report.findings:
            found.setdefault(finding.example, []).append(finding)
        known: list[tuple[list[Finding], Any]] = [(row.report.findings, row) for row in self.worst]
        known += [(findings, row) for row, findings in found.items()]
        ranked = sorted(known, key=lambda x: badness(x[0]), reverse=True)
        self.worst = [
            row if isinstance(row, Row) else Row(self.batches, row, report.of_row(row))
            for findings, row in worst_first(ranked, _KEPT, lambda item: item[0])
            if findings or len(ranked) == 1
        ]
        self.batches, self.rows = self.batches + 1, self.rows + len(read.ids)

    def add_refused(self, cause: str) -> None:
        self.first_refusal = self.first_refusal or f"batch {self.batches}: {cause}"
        self.findings["error", "bad_batch"] += 1
        self.batches += 1


class BatchesReport(Report):
    """What a run of batches holds. `findings` and the steps are those of the `worst` rows."""

    def __init__(self, seen: Seen, notes: Sequence[str]) -> None:
        self._seen, self._notes = seen, notes
        self._kinds = sorted(seen.findings, key=lambda kind: (-SEVERITIES.index(kind[0]), kind[1]))

    @property
    def counts(self) -> Counter[str]:
        """The findings in all the batches that were seen, by kind, the most severe first."""
        counts: Counter[str] = Counter()
        for kind in self._kinds:
            counts[kind[1]] += self._seen.findings[kind]
        return counts

    @property
    def worst(self) -> list[Row]:
        """The listed rows, each with `batch`, `row` and `report`. Findings' examples index this."""
        return list(self._seen.worst)

    @property
    def trained_share(self) -> float | None:
        """The share of real tokens that the loss reads; None if no batch has token labels."""
        tokens = self._seen.tokens
        return (
            tokens["trained"] / tokens["could_be_trained"] if tokens["could_be_trained"] else None
        )

    @property
    def padding_share(self) -> float:
        """The share of all tokens that is padding."""
        tokens = self._seen.tokens
        return tokens["padding"] / (tokens["real"] + tokens["padding"])

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were looked for. No other kind is ruled out."""
        return sorted(self._seen.checked)

    @property
    def unread(self) -> list[str]:
        """The batches' keys, and a trainer's dropped columns, that were not used."""
        return sorted(self._seen.unread)

    def coverage(self) -> list[str]:
        """In sentences: how much was seen, what was measured, and what was not read."""
        seen, batches = self._seen, counted(self._seen.batches, "batch", "batches")
        part = f"all {batches}" if seen.batches == seen.total else f"the first {batches}"
        if seen.batches != seen.total:
            part += " of an unknown number" if seen.total is None else f" of {seen.total:,}"
        rest = " It was interrupted." if seen.interrupted else " Pass limit=None for the rest."
        return [
            f"Saw {part}, with {counted(seen.rows, 'row')}.{rest * (seen.batches != seen.total)}",
            *self._notes,
            f"Not read: {', '.join(self.unread)}." if self.unread else "Every key was read.",
        ]

    def assert_clean(self, level: Severity = "warning") -> None:
        """Raise AssertionError for any finding of that `level` or worse, or after an interrupt."""
        check_choice("level", level, SEVERITIES)
        if self._seen.interrupted:
            raise AssertionError("The check was interrupted, so some batches are unchecked.")
        if kinds := [x for x in self._kinds if SEVERITIES.index(x[0]) >= SEVERITIES.index(level)]:
            count = counted(sum(self._seen.findings[kind] for kind in kinds), "finding")
            headline = f"{count} of severity {level} or worse:"
            raise AssertionError("\n  ".join([headline, *map(self._describe, kinds)]))

    def _describe(self, kind: tuple[Severity, str]) -> str:
        instances = (
            f"batch {batch}, row {row}: {finding.message}"
            for batch, row, report in self._seen.worst
            for finding in report.findings
            if (finding.severity, finding.kind) == kind
        )
        instance = next(instances, self._seen.first_refusal)
        return f"{kind[0]} {kind[1]}: {self._seen.findings[kind]:,}, as in {instance}"

    def _summary_(self) -> list[str]:
        share = self.trained_share
        trained = (
            "No token has a label" if share is None else f"{share:.1%} of real tokens are trained"
        )
        return [
            f"BatchesReport: {counted(self._seen.findings.total(), 'finding')} in "
            f"{counted(self._seen.batches, 'batch', 'batches')}",
            f"{trained}, and {self.padding_share:.1%} of all are padding.",
            *self.coverage(),
        ]

    def __repr__(self) -> str:
        return "\n  ".join(
            [*self._summary_(), *([*map(self._describe, self._kinds)] or ["no findings"])]
        )

    def _find_(self) -> Iterator[Finding]:
        for index, (_, _, report) in enumerate(self._seen.worst):
            yield from (replace(x, place=replace(x.place, example=index)) for x in report.findings)
        if self._seen.first_refusal:
            yield Finding("bad_batch", "error", f"In {self._seen.first_refusal}", Place(0))

    def _example_names_(self) -> Sequence[str]:
        return [f"batch {batch}, row {row}" for batch, row, _ in self._seen.worst]

    def _story_(self, example: int) -> list[Step]:
        worst = self._seen.worst
        move = Move(example, 0, np.zeros(1, np.int64))
        steps = worst[example].report.steps()
        steps = [replace(step, panels=[move(panel) for panel in step.panels]) for step in steps]
        counts: dict[str, Sequence[object]] = {
            "kind": [kind for _, kind in self._kinds],
            "severity": [severity for severity, _ in self._kinds],
            "findings": [self._seen.findings[kind] for kind in self._kinds],
        }
        first = [
            next((x.example for x in self.findings if x.kind == kind), example)
            for _, kind in self._kinds
        ]
        rows = {
            "where": self._example_names_(),
            "findings": [", ".join(x.kind for x in report.findings) for _, _, report in worst],
        }
        tables = [
            Table("Counts by kind", counts, unlinked(len(first), first)),
            Table(
                "Worst first; choose a row to open it",
                rows,
                Places.of(len(worst), np.arange(len(worst))),
            ),
        ]
        chosen = next(step for step in steps if step.main).panels
        panels = [*(tables if self._kinds else ()), *chosen]
        overview = Step("Findings", " ".join(self._summary_()[1:]), panels, main=True)
        return [overview, *(replace(step, main=False) for step in steps)]

    def _table_(self) -> Mapping[str, Any]:
        """A row for each listed finding, and one for each kind's unlisted rest."""
        rows: list[tuple[Any, ...]] = [
            (batch, row, finding.severity, finding.kind, finding.message)
            for batch, row, report in self._seen.worst
            for finding in report.findings
        ]
        unlisted = self._seen.findings - Counter(row[2:4] for row in rows)
        rows += [
            (None, None, *kind, f"{count:,} more, not listed.") for kind, count in unlisted.items()
        ]
        names = "batch", "row", "severity", "kind", "message"
        return {name: np.array([row[n] for row in rows], object) for n, name in enumerate(names)}
