"""A batch against the result of one of our own transforms, which says what it should be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolkit.checks.batch.batch_arrays import batch_arrays
from toolkit.checks.batch.chat_checks import free_tokens
from toolkit.checks.batch.label_checks import answer_positions
from toolkit.checks.batch.meaning import Found, Reading
from toolkit.comparing.comparison import Compared, Rows
from toolkit.comparing.expected import Expectation, OnTokens, arrays_of, finding_of
from toolkit.comparing.reading import read_array, usual_name
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.arrays import MASK, RELATIONS, Array, Arrays, RuleArray
from toolkit.masks.feed import Feed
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


def missing_labels(expectation: Expectation) -> Found:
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


def differing_labels(
    read: Reading, feed: Feed, row: int, columns: np.ndarray, right: np.ndarray, free: np.ndarray
) -> Iterator[Finding]:
    """The labels at those columns of a row, against the `right` ones of a record's result."""
    assert read.labels is not None
    shape = read.ids.shape
    words = None if feed.tokens.words is None else feed.tokens.words.texts
    arrays = Arrays(tokens=read.feed.tokens, named={}, words=words)
    labels = Array(
        kind="values",
        rows=read.labels,
        begin=arrays.tokens.layout.begin,
        names=dict(enumerate(feed.label_names or ())),
        holds_tokens=read.task != "tags" and not feed.label_names,
    )
    whole_row = np.full(shape[1], NONE)
    whole_row[columns] = right
    compared = Compared(
        Rows(arrays, row, columns, arrays, row, columns),
        "labels",
        replace(labels, free=np.broadcast_to(free, shape)),
        replace(labels, rows=np.broadcast_to(whole_row, shape)),
    )
    if compared.entries:
        yield finding_of(compared)


def label_texts(read: Reading, labels: Sequence[int], names: Sequence[str] | None) -> list[str]:
    """Labels as people read them: by name, as tokens, or as numbers."""
    if names is None and read.task != "tags":
        tokens = read.probe.labels([int(label) for label in labels])
        return [str(NONE) if x == NONE else text for x, text in zip(labels, tokens, strict=True)]
    return [names[x] if names and 0 <= x < len(names) else str(x) for x in labels]


def differing_answer(read: Reading, row: int, right: list[int]) -> Found:
    if (fed := list(answer_positions(read)[row])) != right:
        ours, theirs = (
            brief(read.tokenizer.decode(read.ids[row, max(start, 0) : end + 1].tolist()))
            for start, end in (fed, right)
        )
        message = (
            f"Your answer is tokens {fed[0]} to {fed[1]} ({ours}), and {right[0]} to {right[1]} "
            f"({theirs}) is expected."
        )
        place = Place(row, tokens=(right[0], right[1] + 1))
        yield Finding("labels_differ", "warning", message, place)
