"""What an audit remembers. Only the numbers of flagged records grow, and tallies add up exactly.

Sums are of integers. Lists keep their first items in an order that depends only on the items, so
the way a corpus was cut does not change the result. In `a + b`, b's records are numbered after a's.

All that an audit shows or saves comes from its tally, and a record enters one only `withheld` if
it may hold a secret.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import numpy as np

from toolkit.algorithms.tags import LOOSE
from toolkit.checks.tally_report import GradedKind, graded_kind, worst_first
from toolkit.core.errors import WITHHELD
from toolkit.core.example import BadRecord, Example
from toolkit.core.findings import KINDS, SEVERITIES, Finding, Severity, withheld

BAD_RECORD: GradedKind = ("error", "bad_record")
BROKE_OFF = "A file could not be read to its end"
Cause = tuple[Severity, str, str]  # a kind, and what went wrong
_ADVICE = {name: f"{x.cause} {x.fix}" for name, x in KINDS.items()}  # true of any such finding
MOST_CAUSES, COMMON_CAUSES = 300, 12  # of each kind: how many are counted, and how many are shown


@dataclass(frozen=True, eq=False)
class Audited:
    """An example, its length in tokens before any cut, and its findings, all placed in example 0.

    Attributes:
        text: what their characters count in. It may be the words joined.
        private: the example, if it is withheld. The other fields then spell nothing of it.
        record: its record's number; None in a file from before records had one.
    """

    example: Example
    text: str
    length: int
    findings: Sequence[Finding]
    private: Example | None = field(default=None, repr=False)
    record: int | None = None

    def withheld(self) -> "Audited":
        """The same with nothing of its text, for an example that may hold a secret."""
        place = Example(source=self.example.source, line=self.example.line)
        found = [*map(withheld, self.findings)]
        return Audited(place, WITHHELD, self.length, found, self.example, self.record)

    @cached_property
    def kinds(self) -> Counter[GradedKind]:
        return Counter(map(graded_kind, self.findings))

    @cached_property
    def causes(self) -> list[Cause]:
        return [*map(cause_of, self.findings)]

    @cached_property
    def rank(self) -> tuple[Any, ...]:
        """Most errors first, then most warnings, most info, the longest and the earliest."""
        counts = dict.fromkeys(reversed(SEVERITIES), 0)
        for (severity, _), count in self.kinds.items():
            counts[severity] -= count
        return *counts.values(), *rank_by_length(self.example, self.length, self.record)

    def __lt__(self, other: "Audited") -> bool:
        """Breaks the last ties, which is costly and rare."""
        return repr(self.private or self.example) < repr(other.private or other.example)


def rank_by_length(example: Example, length: int, record: int | None) -> tuple[int, str, int, int]:
    """Of examples with equal findings, the longest comes first, and then the earliest."""
    return -length, example.source or "", example.line or 0, record or 0


def cause_of(finding: Finding) -> Cause:
    """A finding that names no cause has its kind's. A user's own kind has its message."""
    cause = finding.cause or _ADVICE.get(finding.kind, finding.message)
    return finding.severity, finding.kind, cause


@dataclass(frozen=True)
class Tally:
    """Counts over every record, and lists of a few.

    Attributes:
        keep: how many examples and bad records to list.
        lengths: examples, by their length in tokens. Documents, which are segmented, are apart.
        subwords: words, by their number of subwords.
        transforms: examples, by each transform that ran on them.
        findings: findings, by kind. A bad record counts as one.
        affected: records that have a finding, by kind.
        chat_tokens: the tokens of chats, after any cut, by role and by whether they are trained.
        causes: findings, by cause.
        listed: the `keep` worst examples, and the worst of each other kind and cause.
        bad_records: the first `keep`, and the first of each other cause.
        flagged: a kind, and the numbers of some records that have it.
        size: how many numbers its records take. A table's row takes one, even if it is one word.
        gaps: the reasons, if any, why `flagged` and `size` do not cover the corpus.
        formats: those that were read. Likewise the `fields`, the `unread` and the kinds `checked`.
        files: the full paths of the files that the records came from, which nothing may overwrite.
        strictness: how strictly tags were read, which is as strictly as any of them calls for.
        stricter: the tally of the same records with their tags read one step more strictly, in case
            another part of the corpus calls for that. None if that would change nothing.
    """

    keep: int
    lengths: Counter[int] = field(default_factory=Counter)
    document_lengths: Counter[int] = field(default_factory=Counter)
    subwords: Counter[int] = field(default_factory=Counter)
    transforms: Counter[str] = field(default_factory=Counter)
    findings: Counter[GradedKind] = field(default_factory=Counter)
    affected: Counter[GradedKind] = field(default_factory=Counter)
    chat_tokens: Counter[tuple[str, bool]] = field(default_factory=Counter)
    causes: Counter[Cause] = field(default_factory=Counter)
    listed: list[Audited] = field(default_factory=list)
    bad_records: list[BadRecord] = field(default_factory=list)
    flagged: list[tuple[GradedKind, np.ndarray]] = field(default_factory=list)
    size: int = 0
    gaps: set[str] = field(default_factory=set)
    formats: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)
    checked: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    interrupted: bool = False
    strictness: int = LOOSE
    stricter: "Tally | None" = None

    @property
    def examples(self) -> int:
        return self.lengths.total() + self.document_lengths.total()

    def cut_at(self, limit: int) -> tuple[int, int]:
        """How many examples are longer than `limit`, and how many tokens lie past it."""
        over = [(length - limit, count) for length, count in self.lengths.items() if length > limit]
        return sum(count for _, count in over), sum(extra * count for extra, count in over)

    def numbers(self, kinds: Collection[GradedKind]) -> np.ndarray:
        """The records that have any of these kinds, in order."""
        parts = [numbers for kind, numbers in self.flagged if kind in kinds]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *parts]))

    def after_rows(self, before: int) -> "Tally":
        """The tally of a block of a data set, given how many rows come `before` the block."""

        def moved(record: Any) -> Any:
            return record and replace(record, line=record.line + before)

        listed = [
            replace(x, example=moved(x.example), private=moved(x.private)) for x in self.listed
        ]
        bad = [*map(moved, self.bad_records)]
        stricter = self.stricter and self.stricter.after_rows(before)
        return replace(self, listed=listed, bad_records=bad, stricter=stricter)

    def _numbered_from(self, first: int) -> "Tally":
        def moved(items: list[Any]) -> list[Any]:
            return [x if x.record is None else replace(x, record=x.record + first) for x in items]

        return replace(
            self,
            listed=moved(self.listed),
            bad_records=moved(self.bad_records),
            flagged=[(kind, numbers + first) for kind, numbers in self.flagged],
        )

    def __add__(self, other: "Tally") -> "Tally":
        return self._sum(other, max(self.strictness, other.strictness))

    def _at(self, strictness: int) -> "Tally":
        if self.stricter is None or self.strictness >= strictness:
            return self
        return self.stricter._at(strictness)

    def _sum(self, other: "Tally", strictness: int) -> "Tally":
        """The sum of the two, with the tags of both read so strictly."""
        first = self._at(strictness)
        second = other._at(strictness)
        both: dict[str, Any] = {"keep": min(first.keep, second.keep), "strictness": strictness}
        both["stricter"] = None
        if first.stricter or second.stricter:
            both["stricter"] = first._sum(second, strictness + 1)
        if first.size:
            second = second._numbered_from(first.size)
        for name in vars(first).keys() - both.keys():
            ours = getattr(first, name)
            theirs = getattr(second, name)
            both[name] = ours | theirs if isinstance(ours, set | bool) else ours + theirs
        both["causes"] = shortest(both["causes"])
        return Tally(**both).listing(both["causes"])

    def listing(self, causes: Collection[Cause]) -> "Tally":
        """The same, with only these `causes` sure to have a listed record."""
        bad = worst_first(
            sorted(self.bad_records, key=_file_order),
            self.keep,
            lambda record: [x for x in [(*BAD_RECORD, record.message)] if x in causes],
        )
        return replace(self, listed=worst(self.listed, self.keep, causes), bad_records=bad)

    def common_causes(self) -> dict[Cause, int]:
        """Those that are shown, with their counts, the commonest of each kind first."""
        return _first_of_each_kind(self.causes, COMMON_CAUSES, lambda cause: -self.causes[cause])


def worst(examples: Iterable[Audited], keep: int, causes: Collection[Cause]) -> list[Audited]:
    ranked = sorted(examples, key=lambda audited: (audited.rank, audited))
    return worst_first(ranked, keep, lambda x: [*x.kinds, *filter(causes.__contains__, x.causes)])


def _file_order(bad: BadRecord) -> tuple[str, int, int, str]:
    """A fault of the whole file has no line, and comes first."""
    return bad.source or "", -1 if bad.line is None else bad.line, bad.record or 0, bad.message


def shortest(causes: Counter[Cause]) -> Counter[Cause]:
    """Each kind's shortest causes. Which are the commonest so far would depend on the order."""
    return _first_of_each_kind(causes, MOST_CAUSES, lambda cause: len(cause[2]))


def _first_of_each_kind(
    causes: Counter[Cause], count: int, rank: Callable[[Cause], int]
) -> Counter[Cause]:
    ordered = sorted(causes, key=lambda cause: (cause[:2], rank(cause), cause[2]))
    kinds = groupby(ordered, lambda cause: cause[:2])
    return Counter({x: causes[x] for _, group in kinds for x in islice(group, count)})
