"""The input of `relation_matrices`: relations, in each form that they are accepted in."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from toolkit.algorithms.spans import overlapping
from toolkit.core.arguments import (
    as_list,
    check_text,
    check_words,
    checked_names,
    checked_spans,
    example_words,
    given_or_own,
    texts_of,
)
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example, Relation
from toolkit.core.ragged import Ragged, lengths_of
from toolkit.core.words import locate_words, words_as_text
from toolkit.masks.feed import Annotation
from toolkit.records.transform_input import one_or_many
from toolkit.records.values import as_triple, from_nested, spelled_span
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.probe import Probe
from toolkit.transforms.inputs.treebanks import moved, syntactic_words

_FORMS = "a list of (head span, tail span, name), or {head span: {tail span: name}}"


def listed_texts(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    """The texts, and whether the caller gave just one."""
    items, single = one_or_many(arguments["texts"], "texts")
    relations = arguments["relations"]
    if arguments["unit"] == "words" and not single and _is_one_sentence(items, relations):
        return [items], True
    return items, single or (isinstance(relations, Mapping) and len(items) == 1)


def _is_one_sentence(items: Sequence[Any], relations: Any) -> bool:
    """A list of strings is a sentence's words, unless each has a list of relations of its own."""
    if not items or not all(isinstance(item, str) for item in items):
        return False
    if isinstance(relations, list | tuple) and relations:
        first = as_triple(relations[0])
        return first is not None and isinstance(first[2], str)
    return isinstance(relations, Mapping) or not any(" " in item for item in items)


def read_relations(
    probe: Probe,
    written: Sequence[Example],
    relations: Any = None,
    unit: str = "characters",
    as_written: bool = False,
) -> tuple[list[Example], list[list[Relation]]]:
    """The examples as they are fed, and the relations of each in the characters of that text."""
    given = given_or_own(relations, written, "relations")
    listed = [listed_relations(row, number) for number, row in enumerate(given)]
    fed = list(written) if as_written else syntactic_words(probe, written)
    for number, example in enumerate(fed):
        if unit == "words" or (example.text is None and example_words(example) is not None):
            fed[number] = with_words(example, number)
            listed[number] = from_word_numbers(listed[number], fed[number], number)
        elif example is not written[number]:
            listed[number] = moved(listed[number], written[number], example, number)
    return fed, listed


def annotation_of(tokens: TokenBatch, examples: Sequence[Example]) -> Annotation:
    """The examples' own relations, such as a treebank's arcs, on the tokens of their words.

    A relation is left out if one of its words has no token, or if they lie in several windows.
    """
    fed, listed = read_relations(tokens.probe, examples)
    chars, kinds, names = checked_relations(listed, lengths_of(texts_of(fed)), None)
    columns = tokens.word_columns
    edges = chars.like(np.zeros_like(chars.values))  # each span's first word and its last
    for number in np.flatnonzero(chars.lengths).tolist():
        spans = np.array(with_words(fed[number], number).word_spans, np.int64).reshape(-1, 2)
        every = np.ones(len(spans), bool)
        ranges = overlapping(np.maximum.accumulate(spans), every, chars[number].reshape(-1, 2))
        words = ranges - np.array([0, 1]) + columns.bounds[tokens.example_rows[number].start]
        words[ranges[:, 0] == ranges[:, 1]] = -1
        edges[number][:] = words.reshape(-1, 4)
    rows = np.append(columns.rows, -1)[edges.values]
    ranges = np.vstack([columns.values, [0, 0]])[edges.values]
    is_held = np.all((rows == rows[:, :1]) & (ranges[..., 1] > 0), axis=1)
    held = np.flatnonzero(is_held)
    held = held[rows[held, 0].argsort(kind="stable")]
    rectangles = ranges[held][:, [0, 1, 2, 3], [0, 1, 0, 1]]
    by_row = Ragged.from_lengths(rectangles, np.bincount(rows[held, 0], minlength=len(tokens)))
    return Annotation(tokens, by_row, by_row.like(kinds.values[held]), names)


def listed_relations(given: Any, example: int) -> list[Relation]:
    """One text's relations as a list of (head, tail, name); their spans are not yet checked."""
    if given is None:
        return []
    is_list = type(given) is list
    listed = as_list(
        given if is_list else from_nested(given), f"The relations of example {example}", _FORMS
    )
    plain = set(map(type, listed)) <= {tuple} and set(map(len, listed)) <= {3}
    if plain and (is_list or not isinstance(given, Mapping)):
        return listed
    for number, relation in enumerate(listed):
        if (parts := as_triple(relation)) is None:
            raise InputError(
                f"Example {example} has the relation {brief(relation)}. For each text, give "
                f"{_FORMS}."
            )
        listed[number] = spelled_span(parts[0]), spelled_span(parts[1]), parts[2]
    return listed


def checked_relations(
    relations: Sequence[Sequence[Relation]], sizes: np.ndarray, names: Iterable[str] | None
) -> tuple[Ragged, Ragged, tuple[str, ...]]:
    """Each relation's four character offsets, the index of its name, and the names."""
    ends: list[list[Any]] = [list(chain.from_iterable(row)) for row in relations]
    used: list[Any] = []
    for parts in ends:  # every third part is a name
        used += parts[2::3]
        del parts[2::3]
    spans = checked_spans(ends, sizes, "relation span", "character")
    chars = Ragged(spans.values.reshape(-1, 4), spans.bounds // 2)
    if not all(issubclass(kind, str) for kind in set(map(type, used))):
        for example, row in enumerate(relations):
            for _, _, name in row:
                check_text(name, f"The name of example {example}'s relation")
    known = checked_names(sorted(set(used)) if names is None else names, "names")
    index = {name: number for number, name in enumerate(known)}
    kinds = np.fromiter(map(index.get, used, repeat(-1)), np.int64, len(used))
    if unknown := list(chars.where(kinds < 0)):
        example, number = unknown[0]
        raise InputError(
            f"Example {example} has the relation name {brief(relations[example][number][2])}, "
            f"which is not among the names {brief(known)}. Add it to them, or leave it out."
        )
    return chars, chars.like(kinds), known


def with_words(example: Example, number: int) -> Example:
    """The example with its words' characters. A text with no words is parted at white space."""
    words = example_words(example)
    text = example.text
    if words is None:
        words = texts_of([example])[0].split()
    words = as_list(words, f"Example {number}", "a list of words")
    check_words([words], f"example {number}, list")
    if text is None:
        text, spans = words_as_text(words)
        return Example(text=text, words=words, word_spans=spans)
    own = example.word_spans or locate_words(words, text)
    if own is None:
        raise InputError(f"The words of example {number} do not spell its text. Give word_spans.")
    return Example(text=text, words=words, word_spans=own)


def from_word_numbers(
    relations: Sequence[Relation], example: Example, number: int
) -> list[Relation]:
    """Relations in characters, from those that count the example's words."""
    own = example.word_spans or ()
    ends = [span for relation in relations for span in relation[:2]]
    ranges = checked_spans([ends], [len(own)], "relation span", "word", first=number).values
    if (ranges[:, 0] == ranges[:, 1]).any():
        raise InputError(
            f"A relation of example {number} has a span with no word. The end is exclusive, so "
            "word 3 alone is (3, 4)."
        )
    return [
        ((own[a][0], own[b - 1][1]), (own[c][0], own[d - 1][1]), name)
        for (a, b), (c, d), name in relations
    ]
