"""What the checks know of one batch, and how a report says what was compared."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from toolkit.checks.batch.meaning import Reading
from toolkit.checks.batch.spelled import spell
from toolkit.checks.batch.withholding import blanked
from toolkit.checks.tally_report import in_example
from toolkit.comparing.expected import Expectation, Fault
from toolkit.core.errors import counted
from toolkit.core.findings import KINDS, Finding, at_least
from toolkit.core.places import NONE, Place
from toolkit.core.ragged import take_fields
from toolkit.models.token_loss import TokenLosses

# The facts that stand for a comparison, in the words of a report.
COMPARISONS = {
    "own text": "ids with their own text",
    "input tokens": "the mask with the padding",
    "next tokens": "labels with their tokens",
    "trained chats": "labels with the chats' answers",
    "expected ids": "each token with expected=",
    "a model of text": "rows with themselves alone on a model",
    "collated ids": "batches with the rows that the collator was given",
    "records": "rows with their records",
    "a source": "the data with every record of source=",
    "a gradient": "the positions that get a gradient with the labels",
    "measured targets": "the gradient's targets with the labels",
}
_LONGEST_RUN = 120  # characters that are shown of a run of trained or of untrained tokens
_MOST_RUNS = 24


@dataclass(eq=False)
class Inspection:
    """One batch with its findings. A trainer's checks add their own to those of the batch.

    Attributes:
        facts: what the batch has and what was compared, in the words of `needs` in kinds.toml.
        private: true on the rows that may hold a secret, and so are never spelled.
        faults: the comparisons behind some of the findings, which a view can draw.
        gaps: sentences on what was given and could not be checked.
        records: B×T, the number of each token's record.
    """

    read: Reading
    findings: list[Finding]
    facts: set[str]
    unread: tuple[str, ...]
    private: np.ndarray
    faults: list[Fault] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    expectation: Expectation | None = None
    losses: TokenLosses | None = None
    records: np.ndarray | None = None

    @property
    def shown(self) -> Reading:
        """The only reading whose tokens may be spelled."""
        return blanked(self.read, self.private)

    def add(self, found: Iterable[Finding | Fault]) -> None:
        for item in found:
            if isinstance(item, Fault):
                self.faults.append(item)
            self.findings.append(item.finding if isinstance(item, Fault) else item)

    def record_at(self, place: Place) -> int | None:
        """The record that a place lies in, or that its row starts with."""
        if self.records is None:
            return None
        row = self.records[place.example]
        number = int(row[min(place.tokens[0], len(row) - 1) if place.tokens else 0])
        return None if number == NONE else number

    def of_row(self, row: int) -> "Inspection":
        """The same for one row, which does not hold on to the others."""
        rows = np.array([row])
        faults = (x for x in self.faults if x.finding.example == row)
        return replace(
            self,
            read=self.read.row(row),
            findings=[in_example(x, 0) for x in self.findings if x.example == row],
            faults=[x._replace(finding=in_example(x.finding, 0)) for x in faults],
            losses=self.losses and take_fields(self.losses, rows),
            private=self.private[rows],
            records=None if self.records is None else self.records[rows],
        )


def kinds_checked(facts: set[str], found: Iterable[str]) -> list[str]:
    """The kinds that were `found`, or that these facts rule out."""
    return sorted({*found, *(name for name, kind in KINDS.items() if facts & {*kind.needs})})


def verdict(findings: Iterable[Finding], gaps: Collection[str]) -> str:
    """One of the three answers. A finding that is only an info is no fault."""
    kinds = dict.fromkeys(finding.kind for finding in at_least(findings, "warning"))
    if kinds:
        return f"Found {counted(len(kinds), 'kind')} of fault: {', '.join(kinds)}."
    return "Not everything could be checked." if gaps else "No fault found."


def scope(facts: set[str], possible: Mapping[str, str], gaps: Iterable[str]) -> list[str]:
    """What was compared, and which `possible` comparisons were not, each with its hint."""
    done = [words for name, words in COMPARISONS.items() if name in facts]
    left = [COMPARISONS[name] + hint for name, hint in possible.items() if name not in facts]
    lines = [f"Compared: {'; '.join(done) or 'nothing'}."]
    if left:
        lines.append(f"Not compared: {'; '.join(left)}.")
    return lines + [f"Not checked: {gap}" for gap in gaps]


def decoded_row(read: Reading, row: int) -> str:
    """A row's text, with what is trained in ⟦brackets⟧. A tag stands after its token."""
    labels = read.ids[row] if read.labels is None else read.labels[row]
    is_target = read.task == "target"
    trained = np.zeros_like(read.real[row]) if is_target else read.trained[row]
    tokens = []
    for column in np.flatnonzero(read.real[row] | trained):
        piece = spell(read.probe, read.ids[row, column : column + 1])
        if trained[column] and read.task == "tags":
            piece += b"/%d" % labels[column]
        tokens.append((trained[column], piece))
    if is_target:
        tokens.append((True, spell(read.probe, labels[read.trained[row]])))
    runs = []
    for is_trained, run in groupby(tokens, lambda token: token[0]):
        text = b"".join(piece for _, piece in run).decode(errors="replace")
        if len(text) > _LONGEST_RUN:
            text = f"{text[: _LONGEST_RUN // 2]} … {text[-_LONGEST_RUN // 2 :]}"
        runs.append(f"⟦{text}⟧" if is_trained else text)
    if len(runs) > _MOST_RUNS:
        runs[_MOST_RUNS:] = [" …"]
    return repr("".join(runs))
