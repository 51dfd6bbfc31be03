"""What an audit remembers. It has a bounded size, and the tallies of parts add up exactly.

Sums are of integers. Lists keep their first items in an order that depends only on the items, so
neither the way a corpus was cut nor the order of adding changes the result.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any

from toolkit.core.example import BadRecord, Example
from toolkit.core.findings import SEVERITIES, Finding, Severity, badness, worst_first

Kind = tuple[Severity, str]
BAD_RECORD: Kind = ("error", "bad_record")
UNREAD_FIELD: Kind = ("warning", "unread_field")
Cause = tuple[Severity, str, str]  # a kind and a message
MOST_CAUSES = 300  # of each kind


@dataclass(frozen=True)
class Case:
    """An example, its length in tokens before any cut, and its findings, all placed in example 0.

    `text` is what their characters count in: it has no markers, and may be the words joined.
    """

    example: Example
    text: str
    length: int
    findings: Sequence[Finding]

    @cached_property
    def kinds(self) -> Counter[Kind]:
        return Counter((finding.severity, finding.kind) for finding in self.findings)

    @cached_property
    def rank(self) -> tuple[Any, ...]:
        """Most errors first, then most warnings, most info, the longest and the earliest."""
        example = self.example
        counts = (-count for count in badness(self.findings))
        place = (example.source or "", example.line or 0)
        return *counts, -self.length, *place, _Spelling(example)


@dataclass(frozen=True, eq=False)
class _Spelling:
    """Breaks the last ties. It is costly, so it is spelled out only when it is compared."""

    example: Example

    def __lt__(self, other: "_Spelling") -> bool:
        return repr(self.example) < repr(other.example)


@dataclass(frozen=True)
class Coverage:
    """The formats and fields that were read, those that were not, and the kinds looked for."""

    formats: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()
    unread: frozenset[str] = frozenset()
    checked: frozenset[str] = frozenset()

    def __or__(self, other: "Coverage") -> "Coverage":
        return Coverage(**{name: ours | getattr(other, name) for name, ours in vars(self).items()})


@dataclass(frozen=True)
class Tally:
    """Counts over every record, and lists of a few.

    Attributes:
        keep: how many cases and bad records to list.
        lengths: examples, by their length in tokens. Documents, which are segmented, are apart.
        subwords: words, by their number of subwords.
        transforms: examples, by each transform that ran on them.
        findings: findings, by kind. A bad record counts as one.
        affected: records that have a finding, by kind.
        coverage: what was read and looked for.
        chat_tokens: the tokens of chats, after any cut, by role and by whether they are trained.
        causes: findings, by kind and message. `shortest` says which are kept.
    """

    keep: int
    lengths: Counter[int] = field(default_factory=Counter)
    document_lengths: Counter[int] = field(default_factory=Counter)
    subwords: Counter[int] = field(default_factory=Counter)
    transforms: Counter[str] = field(default_factory=Counter)
    findings: Counter[Kind] = field(default_factory=Counter)
    affected: Counter[Kind] = field(default_factory=Counter)
    cases: Sequence[Case] = ()
    bad_records: Sequence[BadRecord] = ()
    interrupted: bool = False
    coverage: Coverage = field(default_factory=Coverage)
    chat_tokens: Counter[tuple[str, bool]] = field(default_factory=Counter)
    causes: Counter[Cause] = field(default_factory=Counter)

    @property
    def examples(self) -> int:
        return self.lengths.total() + self.document_lengths.total()

    def kinds(self) -> list[Kind]:
        """The kinds that were found, the most severe first."""
        return sorted(self.findings, key=lambda kind: (-SEVERITIES.index(kind[0]), kind[1]))

    def cut_at(self, limit: int) -> tuple[int, int]:
        """How many examples are longer than `limit`, and how many tokens lie past it."""
        over = [(length - limit, count) for length, count in self.lengths.items() if length > limit]
        return sum(count for _, count in over), sum(extra * count for extra, count in over)

    @property
    def records(self) -> int:
        return self.examples + self.findings[BAD_RECORD]

    def after_rows(self, count: int) -> "Tally":
        """The tally of a block of a data set, given how many rows come before the block."""

        def moved(record: Any) -> Any:
            return replace(record, line=record.line + count)

        cases = [replace(case, example=moved(case.example)) for case in self.cases]
        return replace(self, cases=cases, bad_records=list(map(moved, self.bad_records)))

    def __add__(self, other: "Tally") -> "Tally":
        keep = min(self.keep, other.keep)
        return Tally(
            keep,
            self.lengths + other.lengths,
            self.document_lengths + other.document_lengths,
            self.subwords + other.subwords,
            self.transforms + other.transforms,
            self.findings + other.findings,
            self.affected + other.affected,
            worst([*self.cases, *other.cases], keep),
            earliest([*self.bad_records, *other.bad_records], keep),
            self.interrupted or other.interrupted,
            self.coverage | other.coverage,
            self.chat_tokens + other.chat_tokens,
            shortest(self.causes + other.causes),
        )


def worst(cases: Iterable[Case], keep: int) -> list[Case]:
    return worst_first(sorted(cases, key=lambda case: case.rank), keep, lambda case: case.findings)


def shortest(causes: Counter[Cause]) -> Counter[Cause]:
    """Each kind's shortest messages. Keeping the commonest would make counts hang on the order."""
    if len(causes) <= MOST_CAUSES:
        return causes
    ordered = sorted(causes, key=lambda cause: (cause[:2], len(cause[2]), cause[2]))
    kinds = groupby(ordered, lambda cause: cause[:2])
    return Counter({x: causes[x] for _, group in kinds for x in islice(group, MOST_CAUSES)})


def earliest(records: Iterable[BadRecord], keep: int) -> list[BadRecord]:
    """The first `keep` by file and line. A fault of the whole file has no line, and leads."""
    return sorted(
        records,
        key=lambda bad: (bad.source or "", -1 if bad.line is None else bad.line, bad.message),
    )[:keep]
