"""A batch against the result of one of our own transforms, which says what it should be."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toolkit.checks.batch.chat_checks import free_tokens
from toolkit.checks.batch.id_checks import first_difference
from toolkit.checks.batch.label_checks import answer_positions
from toolkit.checks.batch.meaning import Difference, Expected, Found, Reading
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.feed import Feed, is_source
from toolkit.reports.differences import blocks_of, equal_items


def expected_feed(expected: Any) -> Feed:
    if not is_source(expected):
        raise InputError(
            f"expected is {brief(expected)}. Give a transform's result with the same rows as the "
            "batch, such as that of tk.align_words or tk.encode_chats."
        )
    return expected._feed_()


def differences_from(read: Reading, expected: Any) -> Found:
    """Padding may differ, and the result's rows may be packed in the batch."""
    feed = expected_feed(expected)
    tokens, free = feed.tokens, free_tokens(read) if read.task == "next" else ~read.real
    labels = None if feed.labels is None else tokens.real(feed.labels)
    types = tokens.real("token_type_ids") if "token_type_ids" in tokens.columns else None
    answers = _answers_of(expected, feed) if "start_positions" in read.inputs else None
    for number, (row, columns) in enumerate(_parts(read, len(tokens))):
        fed, ids = read.text_ids[row, columns].tolist(), tokens.ids[number]
        own_labels = None if labels is None else labels[number]
        shown = Expected(columns, ids, own_labels, feed.label_names)
        ours, theirs = equal_items(blocks_of(fed, ids.tolist()))
        found = []
        if fed != ids.tolist():
            place, said = first_difference(read, row, columns, fed, ids.tolist())
            found.append(Finding("ids_differ", "warning", said, place))
        if own_labels is not None:
            found += differing_labels(read, feed, row, columns[ours], own_labels[theirs], free[row])
        yield from (Difference(finding, shown) for finding in found)
        if types is not None and read.types is not None:
            yield from _numbers("type id", read.types, row, columns[ours], types[number][theirs])
        if found:  # all that follows would differ for the same cause
            continue
        if feed.positions is not None and (positions := read.packing.positions) is not None:
            own = feed.positions[number] + positions[row, columns].min(initial=2**62)
            yield from _numbers("position", positions, row, columns, own)
        if feed.mask is not None:
            yield from _cells(read, row, columns, feed.mask.cells(number, ours, ours))
        if answers is not None:
            yield from differing_answer(read, row, columns[answers[number]].tolist())


def _parts(read: Reading, count: int) -> list[tuple[int, np.ndarray]]:
    """The row and the columns that stand for each of the result's rows."""
    rows = list(enumerate(map(np.flatnonzero, read.real)))
    if count == len(rows):
        return rows
    documents = read.documents()
    if count != len(documents):
        packed = f" that hold {len(documents):,} documents" * (len(documents) > len(rows))
        raise InputError(
            f"expected has {counted(count, 'row')}, and the batch has {len(rows):,}{packed}. "
            "Make both from the same examples, in the same order."
        )
    return documents


def differing_labels(
    read: Reading, feed: Feed, row: int, columns: np.ndarray, right: np.ndarray, free: np.ndarray
) -> Iterator[Finding]:
    if read.labels is None or read.task == "target":
        message = "The batch has no label for each token, and the expected result has."
        yield Finding("labels_differ", "warning", message, Place(row))
        return
    fed = read.labels[row, columns]
    if read.task == "tags":  # the usual recipe labels the lone ▁ before a word, and we its letters
        ids = read.ids[row, columns].clip(0, read.probe.size - 1)
        is_blank = read.probe.blank(ids) & (right == NONE)
        early = np.flatnonzero(is_blank[:-1] & (fed[:-1] == right[1:]) & (fed[:-1] != NONE))
        fed[early], fed[early + 1] = NONE, right[early + 1]
    if not (wrong := np.flatnonzero((fed != right) & ~free[columns])).size:
        return
    first, column = wrong[0], int(columns[wrong[0]])
    ours, theirs = label_texts(read, [fed[first], right[first]], feed.label_names)
    token = read.probe.labels([int(read.ids[row, column])])[0]
    message = (
        f"{_pattern(read, feed, fed, right)}: {theirs} expected, {ours} found at token {column} "
        f"({token}), and {counted(len(wrong), 'label')} in all."
    )
    yield Finding("labels_differ", "warning", message, Place(row, tokens=(column, column + 1)))


def _pattern(read: Reading, feed: Feed, fed: np.ndarray, right: np.ndarray) -> str:
    """What explains all the differences of a row, if anything does."""
    has, should = fed != NONE, right != NONE
    ours, theirs = fed[has], right[should]
    if read.task == "next":  # each label is its own token, so only their places can be off
        shifts = {"one token": (has, should)}
    else:
        by_word = feed.tokens.words is not None and np.array_equal(has, should)
        shifts = {"one word": (ours, theirs)} if by_word else {}
        shifts["one token"] = fed, right
    for unit, (a, b) in shifts.items():
        for when, late, early in ("late", a, b), ("early", b, a):
            if np.array_equal(late[1:], early[:-1]) and len(set(early[:-1].tolist())) > 1:
                return f"Your labels are {unit} {when}"
    if read.task == "next":
        return "Your labels differ"
    if len(theirs) > 1 and np.array_equal(ours[: len(theirs)], theirs) and (has != should).any():
        return "Your labels are one for each word, but lie on one token after another"
    if np.array_equal(fed[should], theirs):
        return "Your labels are also on tokens that should have none, such as later subwords"
    if np.array_equal(ours, right[has]):
        return "Your labels leave out some tokens"
    pairs = set(zip(fed.tolist(), right.tolist(), strict=True))
    is_renamed = len(pairs) == len(set(fed.tolist())) == len(set(right.tolist()))
    if np.array_equal(has, should) and is_renamed and sum(a != b for a, b in pairs) > 1:
        return "Your labels number the names in another order"
    return "Your labels differ"


def label_texts(read: Reading, labels: Sequence[int], names: Sequence[str] | None) -> list[str]:
    """Labels as people read them: by name, as tokens, or as numbers."""
    if names is None and read.task != "tags":
        tokens = read.probe.labels([int(label) for label in labels])
        return [str(NONE) if x == NONE else text for x, text in zip(labels, tokens, strict=True)]
    return [names[x] if names and 0 <= x < len(names) else str(x) for x in labels]


def _numbers(name: str, table: np.ndarray, row: int, columns: np.ndarray, right: Any) -> Found:
    for first in np.flatnonzero(table[row, columns] != right)[:1]:
        column = int(columns[first])
        message = f"Token {column} has the {name} {table[row, column]}, and not {right[first]}."
        kind = "positions_misnumbered" if name == "position" else "ids_differ"
        yield Finding(kind, "warning", message, Place(row, tokens=(column, column + 1)))


def _cells(read: Reading, row: int, columns: np.ndarray, right: np.ndarray) -> Found:
    fed = read.mask.of(row)[np.ix_(columns, columns)]
    if read.mask.cells is None:  # the model makes the rest of it
        documents = read.opens_document[row, columns].cumsum()
        is_causal = read.traits.causal if read.traits else not np.triu(right, 1).any()
        fed = (np.tril(fed) if is_causal else fed) & (documents[:, None] == documents)
    wrong = np.argwhere(fed != right)
    for query, key in columns[wrong[:1]].tolist():
        message = (
            f"Token {query} {'may' if fed[tuple(wrong[0])] else 'may not'} attend to token {key}, "
            f"unlike in the expected mask, and {counted(len(wrong), 'cell')} in all differ. "
            "expected.model_inputs(model) gives the mask."
        )
        yield Finding("mask_differs", "warning", message, Place(row, tokens=(query, query + 1)))


def _answers_of(expected: Any, feed: Feed) -> np.ndarray | None:
    """B×2: the first and last real token of each row's answer, if the result has answers."""
    try:
        edges = [expected.start_positions.tolist(), expected.end_positions.tolist()]
    except (AttributeError, InputError):
        return None
    return (np.array(edges) - feed.tokens.layout.begin).T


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
