"""What a collator made, against the rows that it was given.

Each row's ids are looked for in the batch, so padding, packing and another order change nothing.
A collator may also add special tokens around a row, mask tokens, and drop a prompt's labels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from toolkit.checks.batch.meaning import Reading
from toolkit.checks.run.row_comparison import (
    Differences,
    Part,
    dropped_prompt,
    id_differences,
    value_differences,
)
from toolkit.comparing.comparison import unequal
from toolkit.core.arguments import plain
from toolkit.core.errors import brief
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import LOSS_MASKS

_ORIGIN = "the row that the collator was given"
_ANSWERS = ("chosen_ids", "rejected_ids", "completion_ids")  # TRL keeps these apart from the prompt


@dataclass(eq=False)
class GivenRow:
    """One sequence of a record's row, without its own padding. A preference pair has two.

    Attributes:
        columns: the row as the collator got it.
        on_tokens: those of its labels, loss masks and type ids that it has.
        part: where it is in the batch, once that is known.
    """

    record: int
    columns: Mapping[str, Any]
    ids: list[int]
    on_tokens: dict[str, np.ndarray]
    part: Part | None = None


def given_rows(read: Reading, record: int, row: object) -> list[GivenRow]:
    """Nothing for a row that has no flat list of ids."""
    if not isinstance(row, Mapping):
        return []
    ids = _flat(row.get("input_ids"))
    if not len(ids):
        prompt = _flat(row.get("prompt_ids")).tolist()
        answers = (_flat(row.get(name)).tolist() for name in _ANSWERS)
        return [GivenRow(record, row, prompt + answer, {}) for answer in answers if answer]
    if read.task == "target" and "labels" not in row:  # the collator cuts its targets out of them
        return []
    mask = _flat(row.get("attention_mask"))
    real = np.flatnonzero(mask) if len(mask) == len(ids) else np.arange(len(ids))
    kept = slice(real.min(initial=len(ids)), real.max(initial=-1) + 1)
    names = [*LOSS_MASKS, "token_type_ids"]
    if read.task not in ("target", "none"):
        names.append("labels")
    on_tokens = {}
    for name in names:
        if len(values := _flat(row.get(name))):
            on_tokens[name] = np.append(values, np.full(len(ids), NONE))[kept]  # it may be short
    ids = ids[kept]
    if read.task == "masked" and "labels" in on_tokens:  # it may have been masked before
        labels = on_tokens.pop("labels")
        ids = np.where(labels == NONE, ids, labels)
    return [GivenRow(record, row, ids.tolist(), on_tokens)]


def _flat(values: object) -> np.ndarray:
    """Empty for what is no list of whole numbers, such as tags by name."""
    try:
        return np.array(plain(values), np.int64).ravel()
    except (TypeError, ValueError):
        return np.zeros(0, np.int64)


def collation_differences(read: Reading, rows: list[GivenRow], facts: set[str]) -> Differences:
    """Sets each row's `part`, and adds what could be compared to `facts`."""
    unclaimed = _place(read, rows, facts)
    for row, columns in read.documents():
        part = Part(row, columns[unclaimed[row, columns]])
        fed = read.text_ids[part].tolist()
        if {*fed} <= {*read.probe.special_ids}:
            continue
        waiting = [x for x in rows if x.part is None]
        if any(x.ids == fed for x in rows):
            yield part.finding("ids_differ", "The collator repeats a row that it was given once.")
        elif waiting:
            nearest = min(waiting, key=lambda x: Levenshtein.distance(x.ids, fed))
            nearest.part = part
        else:
            message = "The collator made these tokens from none of the rows that it was given."
            yield part.finding("ids_differ", message)
    for given in rows:
        if given.part is not None:
            yield from _differences(read, given, given.part, facts)
    facts.add("collated ids")


def _place(read: Reading, rows: list[GivenRow], facts: set[str]) -> np.ndarray:
    """Give each row that stands whole in the batch its part. B×T flags on the tokens left over."""
    unclaimed = read.real.copy()
    for row, ids in enumerate(read.text_ids.tolist()):
        column = 0
        while column < len(ids):
            starting = (x for x in rows if x.part is None and x.ids[:1] == [ids[column]])
            fits = [x for x in starting if x.ids == ids[column : column + len(x.ids)]]
            length = max((len(x.ids) for x in fits), default=1)
            if fits:
                part = Part(row, np.arange(column, column + length))
                equals = [x for x in fits if len(x.ids) == length]
                # Rows with the same ids may differ in their labels.
                same = (x for x in equals if not any(_differences(read, x, part, facts)))
                next(same, equals[0]).part = part
                unclaimed[part] = False
            column += length
    return unclaimed


def _differences(read: Reading, given: GivenRow, part: Part, facts: set[str]) -> Differences:
    ids = given.ids
    came_shifted = "shift_labels" in read.inputs or read.shifts is False
    if came_shifted and len(part.columns) == len(ids) - 1:  # the last token is only a label
        ids = ids[:-1]
    if changed := [*id_differences(read, part, ids, _ORIGIN)]:
        yield from changed
        return
    on_tokens = {name: values[: len(ids)] for name, values in given.on_tokens.items()}
    if read.types is not None and "token_type_ids" in on_tokens:
        right = on_tokens["token_type_ids"]
        yield from value_differences(read, part, "token_type_ids", read.types, right, _ORIGIN)
    if read.task in ("next", "tags") and on_tokens.keys() - {"token_type_ids"}:
        facts.add("collated labels")
        yield from _label_differences(read, part, on_tokens)
    yield from class_differences(read, part, given.columns, facts)


def _label_differences(read: Reading, part: Part, given: dict[str, np.ndarray]) -> Differences:
    assert read.labels is not None
    right = given.get("labels", read.ids[part])
    for name in given.keys() & {*LOSS_MASKS}:
        right = np.where(given[name] == 0, NONE, right)
    free = np.zeros(len(right), bool)
    if read.task == "next":
        free = dropped_prompt(read, part, right)
        if read.shifts is False and (read.inputs["labels"].cpu().numpy()[part] == right).all():
            return  # they were shifted before the collator got them
    yield from value_differences(read, part, "labels", read.labels, right, _ORIGIN, free)


def class_differences(
    read: Reading, part: Part, row: Mapping[str, Any], facts: set[str]
) -> Iterator[Finding]:
    """A row's class or score, its answer's positions, or its decoder's target."""
    pairs = {}
    if read.task == "target" and read.labels is not None and len(_flat(row.get("labels"))):
        target = [x for x in _flat(row["labels"]).tolist() if x != NONE]
        pairs["labels"] = read.labels[part.row, read.trained[part.row]].tolist(), target
    names = ["label", "start_positions", "end_positions"]
    if read.task == "none":
        names[0] = "labels" if "labels" in row else "label"
    for name in filter(row.__contains__, names):
        other = "labels" if name == "label" and read.task == "none" else name
        try:
            fed = torch.as_tensor(read.inputs.get(name, read.inputs.get(other)))
            right = torch.as_tensor(row[name]).to(fed)
        except (TypeError, ValueError, RuntimeError):  # it is not fed, or is a name
            continue
        is_moved = name.endswith("_positions") and part.columns[:1].any()
        if fed.shape == (len(read.ids), *right.shape) and not is_moved:
            pairs[name] = fed[part.row].tolist(), right.tolist()
    for name, (found, wanted) in pairs.items():
        facts.add("collated labels")
        if any(unequal(found, wanted)):
            message = (
                f"The batch differs from {_ORIGIN}. Its {name!r} is {brief(found)}, where "
                f"{brief(wanted)} is expected."
            )
            yield Finding("labels_differ", "warning", message, Place(part.row))
