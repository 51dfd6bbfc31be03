"""Faults in a batch of pairs: two texts in a row, a question's answer, or chosen and rejected."""

from collections.abc import Iterator

import numpy as np

from toolkit.checks.batch.check import check, flagged
from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import InputError
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place


@check("pair_identical", when=lambda read: read.is_preference)
def identical_pairs(read: Reading) -> Iterator[Finding]:
    rows, half = (
        [ids[real] for ids, real in zip(read.ids, read.real, strict=True)],
        len(read.ids) // 2,
    )
    for row in (row for row in range(half) if np.array_equal(rows[row], rows[row + half])):
        message = (
            f"This chosen row and the rejected row {row + half} are the same, so the pair teaches "
            "nothing. If truncation cut off where they part, raise max_length."
        )
        yield Finding("pair_identical", "warning", message, Place(row))


def _takes_types(read: Reading) -> bool:
    gives_them = "token_type_ids" in read.tokenizer.model_input_names
    reads_them = read.traits is None or read.traits.token_types > 1
    return gives_them and reads_them and any(read.probe.steady.encode("a", "a").type_ids)


@check("pair_types_missing", when=_takes_types)
def missing_types(read: Reading) -> Iterator[Finding]:
    untyped = read.second_text & (True if read.types is None else read.types == 0)
    for place, first, _ in flagged(untyped):
        message = (
            f"The second text, from token {first}, has the type of the first, so the model cannot "
            "tell them apart. Call tokenizer(first, second), and keep its token_type_ids."
        )
        yield Finding("pair_types_missing", "warning", message, place)


@check(
    "answer_outside_context",
    when=lambda read: {"start_positions", "end_positions"} <= read.inputs.keys(),
)
def misplaced_answers(read: Reading) -> Iterator[Finding]:
    starts, ends = (read.inputs[f"{x}_positions"].flatten().tolist() for x in ("start", "end"))
    if not len(starts) == len(ends) == len(read.ids):
        raise InputError(
            f"There are {len(starts)} start_positions and {len(ends)} end_positions for "
            f"{len(read.ids)} rows. Give one of each for each row."
        )
    for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if NONE not in (start, end) and (
            fault := _fault_of_answer(read, row, int(start), int(end))
        ):
            message = (
                f"The answer from {start} to {end} {fault}. Give its first and last token, "
                "not its characters, or the classification token's if the row lacks it."
            )
            yield Finding("answer_outside_context", "warning", message, Place(row))


def _fault_of_answer(read: Reading, row: int, start: int, end: int) -> str:
    real, second = read.real[row], read.second_text[row]
    if start > end:
        return "is reversed"
    if start < 0 or end >= len(real) or not (real[start] and real[end]):
        return "lies outside the row's text"
    if start == end and read.ids[row, start] == read.tokenizer.cls_token_id:
        return ""
    # A tokenizer that ends on its classification token is given the context first.
    if read.probe.prefix and second.any() and not second[start : end + 1].all():
        return "lies in the question" if start < second.argmax() else "runs past the context"
    return ""


CHECKS = (identical_pairs, missing_types, misplaced_answers)
