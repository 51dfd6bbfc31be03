"""A part of a batch against the ids and labels that it should have, by the one comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from toolkit.checks.batch.meaning import Reading
from toolkit.checks.tally_report import in_example
from toolkit.comparing.expected import Expectation, Fault
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place
from toolkit.core.ragged import Ragged
from toolkit.masks.arrays import Array, Arrays
from toolkit.tokens.batch import TokenBatch

Differences = Iterator[Finding | Fault]


class Part(NamedTuple):
    """The columns of a row that one text fills."""

    row: int
    columns: np.ndarray

    def finding(self, kind: str, message: str, severity: Severity = "warning") -> Finding:
        """A finding on the whole part, which is placed at its last token."""
        last = int(self.columns.max(initial=0))
        return Finding(kind, severity, message, Place(self.row, tokens=(last, last + 1)))


def id_differences(
    read: Reading, part: Part, ids: list[int], origin: str, severity: Severity = "warning"
) -> Differences:
    """`origin` names where the right `ids` come from."""
    fed = read.text_ids[part].tolist()
    if fed == ids:
        return
    start = fed[:-1] if fed[-1:] == ids[-1:] else fed  # a cut may keep the closing token
    if len(fed) < len(ids) and (start == ids[: len(start)] or fed == ids[-len(fed) :]):
        message = (
            f"{origin.capitalize()} has {counted(len(ids), 'token')}, and only {len(fed):,} reach "
            "the model. Raise max_length, or leave out what does not fit."
        )
        yield part.finding("truncated", message)
    else:
        yield from _faults(read, part, ids, origin, {}, {}, severity)


def value_differences(
    read: Reading,
    part: Part,
    name: str,
    table: np.ndarray,
    right: np.ndarray,
    origin: str,
    free: np.ndarray | bool = False,
    names: Sequence[str] = (),
) -> Differences:
    """The batch's `table` against the `right` value of each token of the part, unless `free`."""
    fed = table[part]
    right = np.where(free, fed, right)
    if np.array_equal(fed, right):
        return
    wanted = Array(
        kind="values",
        rows=right[None],
        begin=np.zeros(1, np.int64),
        names=dict(enumerate(names)),
        holds_tokens=name == "labels" and read.task == "next",
    )
    given = replace(wanted, rows=table[[part.row]], free=np.zeros_like(read.real[:1]))
    ids = read.text_ids[part].tolist()
    yield from _faults(read, part, ids, origin, {name: given}, {name: wanted}, "warning")


def _faults(
    read: Reading,
    part: Part,
    ids: list[int],
    origin: str,
    given: dict[str, Array],
    wanted: dict[str, Array],
    severity: Severity,
) -> Iterator[Fault]:
    own = read.row(part.row)
    tokens = own.feed.tokens
    fed = Arrays(tokens=tokens, named=given, true_ids=tokens.ids.like(own.text_ids.ravel()))
    rows = Ragged.from_lengths(np.array(ids, np.int64), np.array([len(ids)]))
    right = Arrays(tokens=TokenBatch.of_ids(read.probe, rows), named=wanted)
    for fault in Expectation(fed, right, [(0, part.columns)]).faults:
        message = f"The batch differs from {origin}. {fault.finding.message}"
        finding = replace(fault.finding, severity=severity, message=message)
        yield fault._replace(finding=in_example(finding, part.row))


def dropped_prompt(read: Reading, part: Part, right: np.ndarray) -> np.ndarray:
    """The tokens of a part whose label a language model's batch may rightly lack."""
    is_dropped = ~read.trained[part]
    free = read.opens_document[part] | np.isin(read.ids[part], read.placeholders)
    if read.chats.is_chat.any():  # the chat rule judges which labels a chat may lack
        return free | is_dropped
    if (right[1:] != NONE).all():  # nothing has said yet where the prompt ends
        free |= np.logical_and.accumulate(is_dropped)
    return free
