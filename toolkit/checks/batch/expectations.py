"""A batch against the result of one of our own transforms, which says what it should be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolkit.checks.batch.batch_arrays import batch_arrays
from toolkit.checks.batch.chat_checks import free_tokens
from toolkit.checks.batch.meaning import Reading
from toolkit.comparing.expected import Expectation, OnTokens, arrays_of
from toolkit.comparing.reading import read_array, usual_name
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.masks.arrays import MASK, RELATIONS, Array, Arrays, RuleArray
from toolkit.transforms.result import Result


def expectation_of(read: Reading, shown: Reading, expected: Result | OnTokens) -> Expectation:
    """Padding may differ, and the expected rows may be packed in the batch."""
    masks = [x for name, x in arrays_of(expected).named.items() if usual_name(name, x) == MASK]
    is_causal = read.traits.causal if read.traits else not any(map(_looks_ahead, masks))
    given = batch_arrays(read, shown, is_causal)
    right = arrays_of(expected, given)
    parts = _parts(read, len(right))
    named = dict(given.named)
    for key in _misshapen(read, given, right):
        read_array(given, key, read.inputs[key])  # its error gives the shapes that fit

    # Padding that is attended to or trained on has findings of its own.
    named["attention_mask"] = replace(named["attention_mask"], free=~read.real)
    if MASK in named and read.mask.cells is None:  # the model is given that one in its place
        del named["attention_mask"]
    if "labels" in named:
        free = free_tokens(read) if read.task == "next" else False
        named["labels"] = replace(named["labels"], free=free | ~read.real)
    if "position_ids" in named and "position_ids" in right.named:
        positions = _from_the_expected_start(named["position_ids"], right, parts)
        named["position_ids"] = replace(named["position_ids"], rows=positions)
    return Expectation(replace(given, named=named), right, parts, hides=given.is_private)


def missing_labels(expectation: Expectation) -> Iterator[Finding]:
    labels = expectation.expected.named.get("labels")
    has_ids = labels is not None and labels.dtype != object
    if has_ids and "labels" not in expectation.given.named:
        message = "The batch has no label for each token, and the expected result has."
        yield Finding("labels_differ", "warning", message, Place(0))


def _misshapen(read: Reading, given: Arrays, right: Arrays) -> list[str]:
    """The keys that are named for a matrix or a word map of `right`, and could not be read."""
    wanted = (
        {"words_from_tokens", "first_subword", "last_subword", "word_ids"} if right.words else set()
    )
    if RELATIONS in right.named:
        wanted |= {RELATIONS, "input_commonsense_relations"}
    return sorted(
        (wanted | ({MASK} & right.named.keys())) & (read.inputs.keys() - given.named.keys())
    )


def _looks_ahead(mask: Array) -> bool:
    if isinstance(mask, RuleArray):
        reach = mask.mask.reach()
        return bool((reach.values > reach.positions + 1).any())
    return any(np.triu(mask.rows[row], 1).any() for row in range(len(mask.rows)))


def _from_the_expected_start(
    positions: Array, right: Arrays, parts: Sequence[tuple[int, np.ndarray]]
) -> np.ndarray:
    """Models start their positions at several numbers, and another check judges the start."""
    table = np.array(positions.rows)
    for number, (row, columns) in enumerate(parts):
        expected = right.named["position_ids"].values(number, right.real(number))
        if len(columns) and len(expected):
            table[row, columns] += expected.min() - table[row, columns].min()
    return table


def _parts(read: Reading, count: int) -> list[tuple[int, np.ndarray]]:
    """The row and the columns that stand for each of the result's rows."""
    rows = list(enumerate(map(np.flatnonzero, read.real)))
    if count == len(rows):
        return rows
    documents = read.documents()
    if count != len(documents):
        packed = f" that hold {len(documents):,} documents" if len(documents) > len(rows) else ""
        raise InputError(
            f"expected has {counted(count, 'row')}, and the batch has {len(rows):,}{packed}. "
            "Make both from the same examples, in the same order."
        )
    return documents
