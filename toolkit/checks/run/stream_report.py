"""The report on a run of batches. Its examples are the worst rows; its counts cover all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from toolkit.checks.batch.batch_report import BatchReport
from toolkit.checks.batch.inspection import Inspection, decoded_row, kinds_checked, scope, verdict
from toolkit.checks.run.stops import StopCount
from toolkit.checks.tally_report import (
    GradedKind,
    Listing,
    Mention,
    TallyReport,
    graded_kind,
    in_example,
    listing_of,
    worst_first,
)
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, at_least, badness
from toolkit.core.places import Place, Places
from toolkit.reports.panels import Table
from toolkit.reports.report import Move, Step

_KEPT = 20
_OF_EVERY_BATCH = {"collated ids", "collated labels", "records", "record labels"}
_COLUMNS = ("data", "record", "batch", "row", "severity", "kind", "message")


class ListedRow(NamedTuple):
    """One row of one batch, both counted from 0, with the report on that row alone."""

    batch: int
    row: int
    report: BatchReport


class _Row(NamedTuple):
    batch: int
    row: int
    inspection: Inspection


@dataclass
class BatchesTally:
    """What is remembered of a run of batches. It has a bounded size.

    Attributes:
        data: what its batches are called, if they are not the training data's.
        general: the first findings of each kind that no row shows.
        facts: what any batch had, or was compared with. `lacking` is what some batch lacked.
        possible: the comparisons that this call can make, each with a hint for where it did not.
        checked: kinds that were looked for beside those that the facts rule out.
        gaps: what was given and could not be checked, which makes `assert_clean` fail.
        others: the tallies of a trainer's evaluation data.
    """

    data: str = ""
    batches: int = 0
    total: int | None = None
    interrupted: bool = False
    rows: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    findings: Counter[GradedKind] = field(default_factory=Counter)
    checked: set[str] = field(default_factory=lambda: {"bad_batch"})
    unread: set[str] = field(default_factory=set)
    facts: set[str] = field(default_factory=set)
    lacking: set[str] = field(default_factory=set)
    possible: Mapping[str, str] = field(default_factory=dict)
    stops: StopCount = field(default_factory=StopCount)
    worst: list[_Row] = field(default_factory=list)
    general: list[Mention] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    others: list["BatchesTally"] = field(default_factory=list)

    def add(self, inspection: Inspection) -> None:
        read = inspection.read
        labelled = read.real if read.task != "target" else read.trained
        self.tokens.update(
            real=int(read.real.sum()),
            padding=int((~read.real).sum()),
            trained=int((read.trained & labelled).sum()),
            could_be_trained=0 if read.labels is None else int(labelled.sum()),
        )
        self.findings.update(map(graded_kind, inspection.findings))
        self.facts |= inspection.facts
        self.lacking |= _OF_EVERY_BATCH - inspection.facts
        self.unread.update(inspection.unread)
        self.stops.add(inspection)
        for gap in inspection.gaps:
            self.add_gap(gap)
        rows = sorted({finding.example for finding in inspection.findings})
        if not rows and not self.worst:  # one row is kept, even of a clean run
            rows = [0]
        known = self.worst + [_Row(self.batches, row, inspection.of_row(row)) for row in rows]
        known.sort(key=lambda x: badness(x.inspection.findings), reverse=True)
        self.worst = worst_first(known, _KEPT, lambda x: map(graded_kind, x.inspection.findings))
        self.batches += 1
        self.rows += len(read.ids)

    def add_gap(self, sentence: str) -> None:
        if sentence not in self.gaps:
            self.gaps.append(sentence)

    def add_refused(self, cause: str) -> None:
        finding = Finding("bad_batch", "error", cause, Place(0))
        self.add_general([finding], batch=self.batches)
        self.batches += 1

    def add_general(self, findings: Iterable[Finding], batch: int | None = None) -> None:
        for finding in findings:
            self.findings[graded_kind(finding)] += 1
            if sum(graded_kind(x[0]) == graded_kind(finding) for x in self.general) < _KEPT:
                self.general.append(self.mention(finding, batch))

    def add_counted(self, report: TallyReport, skipped: set[str]) -> None:
        """Add another report's findings, except those of the `skipped` kinds."""
        listing = listing_of(report)
        self.findings.update({x: n for x, n in listing.counts.items() if x[1] not in skipped})
        listed = (finding for finding in listing.findings if finding.kind not in skipped)
        self.general += [self.mention(replace(x, place=Place(0)), None) for x in listed]

    def mention(self, finding: Finding, batch: int | None, row: int | None = None) -> Mention:
        cells = {"data": self.data or None, "batch": batch, "row": row}
        return Mention(finding, f"in {self.where(finding.record, batch, row)}", cells)

    def where(self, record: int | None, batch: int | None, row: int | None) -> str:
        """In words, such as "record 7 (batch 0, row 1)"."""
        place = ", ".join(f"{k} {n}" for k, n in (("batch", batch), ("row", row)) if n is not None)
        if record is not None:
            place = f"record {record} ({place})" if place else f"record {record}"
        return " of ".join(filter(None, [place, self.data])) or "the run"

    def extent(self) -> str:
        batches = counted(self.batches, "batch", "batches")
        saw = f"Of {self.data}, saw" if self.data else "Saw"
        rows = counted(self.rows, "row")
        if self.batches == self.total:
            return f"{saw} all {batches}, with {rows}."
        total = "an unknown number" if self.total is None else f"{self.total:,}"
        return f"{saw} the first {batches} of {total}, with {rows}. Pass limit=None for all."


class BatchesReport(TallyReport):
    """What a run of batches holds. `findings` and the steps are those of the `worst` rows."""

    def __init__(self, seen: BatchesTally) -> None:
        self._seen = seen
        self._tallies = [seen, *seen.others]
        self._general = [mention for tally in self._tallies for mention in tally.general]
        rows = [(tally, row) for tally in self._tallies for row in tally.worst]
        rows.sort(key=lambda x: badness(x[1].inspection.findings), reverse=True)
        self._first_row = rows[0] if rows else None
        faulty = [x for x in rows if x[1].inspection.findings]
        if not faulty and not self._general:  # a clean run shows one of its rows
            faulty = rows[:1]
        self._rows = faulty
        self._reports = [BatchReport(row.inspection) for _, row in faulty]
        self._gaps = [*dict.fromkeys(gap for tally in self._tallies for gap in tally.gaps)]
        self._facts = seen.facts - seen.lacking

    @cached_property
    def _listing(self) -> Listing:
        counts = sum((tally.findings for tally in self._tallies), Counter())
        return Listing(counts, self._mentions())

    def _table_(self) -> Mapping[str, np.ndarray]:
        return self._listing.table(_COLUMNS)

    @property
    def worst(self) -> list[ListedRow]:
        """The listed rows with a warning or an error, each with `batch`, `row` and `report`."""
        return [
            ListedRow(row.batch, row.row, report)
            for (_, row), report in zip(self._rows, self._reports, strict=True)
            if at_least(report.findings, "warning")
        ]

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
        return tokens["padding"] / max(tokens["real"] + tokens["padding"], 1)

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were looked for. No other kind is ruled out."""
        return kinds_checked(self._facts, [*self._seen.checked, *self.counts])

    @property
    def unread(self) -> list[str]:
        """The batches' keys, and a trainer's dropped columns, that were not used."""
        return sorted(self._seen.unread)

    def coverage(self) -> list[str]:
        """In sentences: how much was seen, what was compared and what was not."""
        group = torch.distributed
        processes = group.get_world_size() if group.is_available() and group.is_initialized() else 1
        sentences = [tally.extent() for tally in self._tallies]
        if processes > 1:
            sentences.append(f"That is only what one of {processes} processes was given.")
        sentences += [*scope(self._facts, self._seen.possible, self._gaps), *self._seen.notes]
        return [*sentences, f"Not read: {', '.join(self.unread)}."] if self.unread else sentences

    def _unchecked_(self) -> str | None:
        return " ".join(self._gaps).rstrip(".") or None

    def _mentions(self) -> Iterator[Mention]:
        for number, (tally, (batch, row, inspection)) in enumerate(self._rows):
            for finding in self._reports[number].findings:
                numbered = replace(finding, record=inspection.record_at(finding.place))
                yield tally.mention(in_example(numbered, number), batch, row)
        for number, mention in enumerate(self._general, len(self._rows)):
            yield mention._replace(finding=in_example(mention.finding, number))

    def _summary_(self) -> list[str]:
        share = self.trained_share
        trained = (
            "No token has a label" if share is None else f"{share:.1%} of real tokens are trained"
        )
        lines = [
            verdict(self.findings, self._gaps),
            *self.coverage(),
            f"{trained}, and {self.padding_share:.1%} of all are padding.",
        ]
        if self._first_row:
            tally, (batch, row, inspection) = self._first_row
            where = tally.where(None, batch, row)
            lines.append(f"In {where}, with what is ⟦trained⟧: {decoded_row(inspection.shown, 0)}")
        return lines

    def _example_names_(self) -> Sequence[str]:
        """The listed rows, and then each finding that no row shows."""
        names = []
        for tally, (batch, row, inspection) in self._rows:
            place = inspection.findings[0].place if inspection.findings else Place(0)
            names.append(tally.where(inspection.record_at(place), batch, row))
        return [*names, *(x.where.removeprefix("in ") for x in self._general)]

    def _story_(self, example: int) -> list[Step]:
        steps = []
        main = Step("", "This finding is about no single row.", [])
        if example < len(self._rows):
            move = Move(example, 0, np.zeros(1, np.int64))
            steps = self._reports[example].steps()
            steps = [replace(x, panels=[move(panel) for panel in x.panels]) for x in steps]
            main = next(step for step in steps if step.main)
        summary = " ".join([verdict(self.findings, self._gaps), *self.coverage()])
        names = self._example_names_()
        first = [Step("Findings", summary, main.panels, main=True)]
        if self.counts:
            own = ([x.kind for x in self.findings if x.example == n] for n in range(len(names)))
            rows = {"where": names, "findings": [*map(", ".join, own)]}
            places = Places.of(len(names), np.arange(len(names)))
            tables = [self._listing.counts_table(), Table("Choose a row to open it", rows, places)]
            chosen = self._listing.example_step(example, main.sentence, main.panels)
            first = [Step("Findings", summary, tables, main=True, overall=True), chosen]
        return [*first, *(replace(step, main=False) for step in steps)]


def refresh(report: BatchesReport, seen: BatchesTally) -> None:
    """Bring a report up to date with its tally, which grows while a run is watched."""
    report.__dict__ = vars(BatchesReport(seen))
