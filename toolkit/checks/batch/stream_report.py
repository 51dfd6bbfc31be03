"""The report on a run of batches. Its examples are the worst rows; its counts cover all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from toolkit.checks.batch.report import BatchReport
from toolkit.checks.tally_report import (
    GradedKind,
    Mention,
    TallyReport,
    graded_kind,
    in_example,
    worst_first,
)
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, at_least, badness
from toolkit.core.places import Place, Places
from toolkit.reports.panels import Table
from toolkit.reports.report import Move, Step

_KEPT = 20


class ListedRow(NamedTuple):
    """One row of one batch, both counted from 0, with the report on that row alone."""

    batch: int
    row: int
    report: BatchReport


@dataclass
class BatchesTally:
    """What is remembered of a run of batches. It has a bounded size."""

    batches: int = 0
    total: int | None = None
    interrupted: bool = False
    rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    findings: Counter[GradedKind] = field(default_factory=Counter)
    checked: set[str] = field(default_factory=lambda: {"bad_batch"})
    unread: set[str] = field(default_factory=set)
    worst: list[ListedRow] = field(default_factory=list)
    first_refusal: tuple[int, str] | None = None  # a batch's number, and the cause

    def add(self, report: BatchReport) -> None:
        read = report._reading_
        labelled = read.real if read.task != "target" else read.trained
        self.tokens.update(
            real=int(read.real.sum()),
            padding=int((~read.real).sum()),
            trained=int((read.trained & labelled).sum()),
            could_be_trained=int(labelled.sum()) * (read.labels is not None),
        )
        self.findings.update(map(graded_kind, report.findings))
        self.checked.update(report.checked)
        self.unread.update(report.unread)
        found: dict[int, list[Finding]] = {} if self.worst else {0: []}  # one row, even if clean
        for finding in report.findings:
            found.setdefault(finding.example, []).append(finding)
        known: list[tuple[list[Finding], Any]] = [(row.report.findings, row) for row in self.worst]
        known += [(findings, row) for row, findings in found.items()]
        ranked = sorted(known, key=lambda x: badness(x[0]), reverse=True)
        self.worst = [
            row
            if isinstance(row, ListedRow)
            else ListedRow(self.batches, row, report._of_row_(row))
            for findings, row in worst_first(ranked, _KEPT, lambda x: map(graded_kind, x[0]))
            if findings or len(ranked) == 1
        ]
        self.batches, self.rows = self.batches + 1, self.rows + len(read.ids)

    def add_refused(self, cause: str) -> None:
        self.first_refusal = self.first_refusal or (self.batches, cause)
        self.findings["error", "bad_batch"] += 1
        self.batches += 1


class BatchesReport(TallyReport):
    """What a run of batches holds. `findings` and the steps are those of the `worst` rows."""

    _columns_ = ("batch", "row", "severity", "kind", "message")

    def __init__(self, seen: BatchesTally, notes: Sequence[str]) -> None:
        super().__init__(seen.findings)
        self._seen, self._notes = seen, notes

    @property
    def worst(self) -> list[ListedRow]:
        """The listed rows with a warning or an error, each with `batch`, `row` and `report`."""
        return [row for row in self._seen.worst if at_least(row.report.findings, "warning")]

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

    def _unchecked_(self) -> str | None:
        cause = "The check was interrupted, so some batches are unchecked"
        return cause if self._seen.interrupted else None

    def _mentions_(self) -> Iterator[Mention]:
        for number, (batch, row, report) in enumerate(self._seen.worst):
            where, cells = f"in batch {batch}, row {row}", {"batch": batch, "row": row}
            yield from (Mention(in_example(x, number), where, cells) for x in report.findings)
        if self._seen.first_refusal:
            batch, cause = self._seen.first_refusal
            finding = Finding("bad_batch", "error", f"In batch {batch}: {cause}", Place(0))
            yield Mention(finding, "first seen", {"batch": batch})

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

    def _example_names_(self) -> Sequence[str]:
        return [f"batch {batch}, row {row}" for batch, row, _ in self._seen.worst]

    def _story_(self, example: int) -> list[Step]:
        worst = self._seen.worst
        move = Move(example, 0, np.zeros(1, np.int64))
        steps = worst[example].report.steps()
        steps = [replace(step, panels=[move(panel) for panel in step.panels]) for step in steps]
        rows = {
            "where": self._example_names_(),
            "findings": [", ".join(x.kind for x in report.findings) for _, _, report in worst],
        }
        places = Places.of(len(worst), np.arange(len(worst)))
        tables = [
            self._counts_table_(),
            Table("Worst first; choose a row to open it", rows, places),
        ]
        summary = " ".join(self._summary_()[1:])
        main = next(step for step in steps if step.main)
        if self.counts:
            chosen = self._example_step_(example, main.sentence, main.panels)
            first = [Step("Findings", summary, tables, main=True, overall=True), chosen]
        else:
            first = [Step("Findings", summary, main.panels, main=True)]
        return [*first, *(replace(step, main=False) for step in steps)]
