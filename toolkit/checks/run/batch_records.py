"""Which records a trainer's batch was made from, and how it differs from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from toolkit.checks.batch.inspection import Inspection
from toolkit.checks.batch.meaning import Reading
from toolkit.checks.run.collation import class_differences, collation_differences, given_rows
from toolkit.checks.run.record_checks import Comparer, fields_of, own_example
from toolkit.checks.run.row_comparison import Differences, Part
from toolkit.checks.run.source_index import SourceIndex, label_of
from toolkit.comparing.expected import Fault
from toolkit.core.errors import brief
from toolkit.core.example import Example
from toolkit.core.findings import KINDS, Finding, at_least
from toolkit.core.places import NONE, Place

# One cause gives one finding: each of these kinds is left out of a row that has one of the others.
_EXPLAINED = {
    "truncated": {"answer_cut", "no_trained_tokens", "pair_identical"},
    "ids_differ": {"double_bos", "double_stop", "id_out_of_vocabulary", "unknown_token"},
    "labels_differ": {name for name, kind in KINDS.items() if kind.step == "Trained"}
    | {"id_out_of_vocabulary", "label_visible"},
}


class Placed(NamedTuple):
    """Where a record is in a batch, and the text that its row kept. A pair has two parts."""

    number: int
    parts: list[Part]
    kept: Example | None


@dataclass
class BatchRecords:
    """`found` has how the batch differs from the collator's rows, and `lost` the rows it lacks."""

    placed: list[Placed] = field(default_factory=list)
    found: list[Finding | Fault] = field(default_factory=list)
    lost: list[int] = field(default_factory=list)
    facts: set[str] = field(default_factory=set)


def batch_records(read: Reading, rows: list[tuple[int, Any]], comparer: Comparer) -> BatchRecords:
    """`rows` are what the collator was given, with their records' numbers."""
    records = BatchRecords()
    given = [given_rows(read, number, row) for number, row in rows]
    if not (given and all(given)):
        _place_by_text(records, read, rows, comparer)
        return records
    every = [x for own in given for x in own]
    records.found += collation_differences(read, every, records.facts)
    for (number, row), own in zip(rows, given, strict=True):
        parts = [x.part for x in own if x.part is not None]
        if len(parts) < len(own):
            records.lost.append(number)
            continue
        row_number, columns = parts[0]
        documents = np.split(columns, np.flatnonzero(read.opens_document[parts[0]][1:]) + 1)
        if "seq_lengths" in row or ("position_ids" in row and len(documents) > 1):  # it was packed
            records.placed += [Placed(number, [Part(row_number, x)], None) for x in documents]
        else:
            real = [Part(part.row, part.columns[read.real[part]]) for part in parts]
            records.placed.append(Placed(number, real, own_example(row)))
    return records


def _place_by_text(
    records: BatchRecords, read: Reading, rows: list[tuple[int, Any]], comparer: Comparer
) -> None:
    """For a collator that tokenizes. The rows whose text is not found are taken in their order."""
    examples = [own_example(row) for _, row in rows]
    documents = [Part(*document) for document in read.documents()]
    units = [[part] for part in documents]
    if len(documents) == 2 * len(rows) and any(x and x.rejected is not None for x in examples):
        units = [documents[n :: len(rows)] for n in range(len(rows))]
    index = SourceIndex([(n, x) for n, x in enumerate(examples) if x is not None], comparer)
    places: dict[int, list[Part]] = {}
    strays = []
    for parts in units:
        found = index.find(read, parts[0])
        if (claimed := index.claim(found)) is not None:
            places[index.numbers[claimed]] = parts
        elif found:
            message = "The collator repeats a row that it was given once."
            records.found.append(parts[0].finding("ids_differ", message))
        else:
            strays.append(parts)
    others = [n for n in range(len(rows)) if n not in places]
    if len(strays) == len(others):
        places.update(zip(others, strays, strict=True))
    elif strays:
        records.placed += [Placed(NONE, parts, None) for parts in strays]
    else:
        records.lost += [rows[n][0] for n in others]
    for n, parts in places.items():
        number, row = rows[n]
        records.placed.append(Placed(number, parts, examples[n]))
        if isinstance(row, dict) and read.task == "none":
            records.found += class_differences(read, parts[0], row, records.facts)


def compare_with_records(
    inspection: Inspection, records: BatchRecords, comparer: Comparer, index: SourceIndex | None
) -> int:
    """Add all differences to the inspection, and say how many records were compared.

    A row's record is that of the source's `index`, if there is one, or else the text that it kept.
    """
    read = inspection.read
    inspection.facts |= records.facts
    _add_unexplained(inspection, records.found)
    inspection.records = np.full(read.ids.shape, NONE)
    compared = 0
    for number, parts, kept in sorted(records.placed, key=lambda x: x.parts[0].columns[:1].sum()):
        candidates = [] if kept is None else [(number, kept)]
        if index is not None:
            found = index.find(read, parts[0], kept)
            candidates = [(index.numbers[x], index.examples[x]) for x in found]
            number = NONE
        differences = []
        for record, example in candidates:  # records of one text may differ in their labels
            number = record
            differences = [
                *comparer.differences(read, parts, example, inspection.facts, index is not None)
            ]
            if index is not None:
                differences += _class_differences(inspection, parts[0].row, example, index)
            if not differences:
                break
        compared += bool(candidates)
        _add_unexplained(inspection, differences)
        for row, columns in parts:
            is_first = (inspection.records[row] == NONE).all()
            inspection.records[row, 0 if is_first else columns[:1].sum() :] = number
    if compared and compared == len(records.placed):
        inspection.facts.add("records")
    return compared


def _class_differences(
    inspection: Inspection, row: int, example: Example, index: SourceIndex
) -> Differences:
    read = inspection.read
    label = label_of(example)
    fed = read.inputs.get("label" if "desirable" in fields_of(example) else "labels")
    if label is None or fed is None or np.shape(fed) != (len(read.ids),):
        return
    if read.traits and read.traits.classes == 1:  # a score, which may be scaled
        return
    if (right := index.classes.get(label)) is None:
        inspection.gaps.append(
            "Some labels of source= are neither names nor numbers of the model's classes, so they "
            "were not compared. Give the source the classes that are fed."
        )
    else:
        inspection.facts.add("record labels")
        if (found := torch.as_tensor(fed)[row].item()) != right:
            message = (
                f"The record's label {brief(label)} is class {right}, and its row is fed {found}. "
                "Check that the labels are mapped, sorted and filtered with their texts."
            )
            yield Finding("labels_differ", "warning", message, Place(row))


def _add_unexplained(inspection: Inspection, found: Iterable[Finding | Fault]) -> None:
    known = {(x.example, x.kind) for x in at_least(inspection.findings, "warning")}
    for item in found:
        finding = item.finding if isinstance(item, Fault) else item
        causes = {finding.kind, *_EXPLAINED.get(finding.kind, ())}
        if known.isdisjoint((finding.example, kind) for kind in causes):
            inspection.add([item])


def dropped(numbers: Iterable[int | None], cause: str) -> Iterator[Finding]:
    message = f"The record never reaches the model. {cause}"
    return (Finding("records_dropped", "warning", message, Place(0), n) for n in numbers)
