"""The input of `align_words`: each sentence as a text, its words' characters and their labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from toolkit.algorithms import alignment, tags
from toolkit.algorithms.ranges import NONE
from toolkit.core.arguments import (
    as_list,
    check_words,
    checked_names,
    checked_spans,
    example_words,
    given_or_own,
    texts_of,
)
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Example
from toolkit.core.ragged import ByRow, Ragged, bounds_of, lengths_of
from toolkit.core.words import join_words
from toolkit.transforms.inputs.typed_spans import check_renaming

Rows = Sequence[Any] | None  # an argument with an entry for each example, not yet checked


@dataclass(eq=False)
class Sentences:
    """Words in their texts. `has_own_spans` if the caller said where they lie."""

    words: list[list[str]]
    texts: list[str]
    spans: Ragged
    has_own_spans: bool


@dataclass(eq=False)
class Labels(ByRow):
    """Each row's words' labels: as they were given, and as ids if those are known."""

    given: list[list[Any]]
    ids: Ragged | None


def read_sentences(
    examples: Sequence[Example],
    space_after: Rows = None,
    text: Rows = None,
    word_spans: Rows = None,
) -> Sentences:
    words = [x.words if type(x.words) is list else _words(x, n) for n, x in enumerate(examples)]
    try:
        texts = list(map(" ".join, words))
        "".join(texts).encode()
    except (TypeError, UnicodeEncodeError):
        check_words(words, "example")
        raise
    has_only_one = bool(text) != bool(word_spans)
    if has_only_one and all(example.text is None for example in examples):
        raise InputError("text and word_spans go together. Give both, or neither.")
    if space_after is not None and word_spans is not None:
        raise InputError("space_after and word_spans each fix the spacing. Give only one of them.")

    if (flags := _each_word(words, examples, "space_after", space_after)) is not None:
        texts = list(map(join_words, words, _checked_flags(flags)))
        return Sentences(words, texts, _word_spans(words, flags), False)
    if (own := _each_word(words, examples, "word_spans", word_spans)) is None:
        return Sentences(words, texts, _word_spans(words, None), False)

    written = given_or_own(text, examples, "text")
    for number, row in enumerate(own):
        if row is None:
            written[number] = texts[number]
            own[number] = _word_spans([words[number]], None).values.tolist()
    texts = texts_of(written)
    spans = checked_spans(own, lengths_of(texts), "word span", "character")
    return Sentences(words, texts, spans, True)


def read_labels(
    examples: Sequence[Example],
    sentences: Sentences,
    labels: Rows,
    label_names: Iterable[str] | None,
    rename: Mapping[str, str | None] | None = None,
) -> tuple[Labels | None, tuple[str, ...] | None]:
    """The labels, if there are any, and the names behind their ids, if those are known."""
    brought = None
    if labels is None and (label_names is None or rename is not None):
        distinct = {tuple(example.label_names) for example in examples if example.label_names}
        brought = distinct.pop() if len(distinct) == 1 else None
    names = brought if label_names is None else checked_names(label_names, "label_names")
    given = _each_word(sentences.words, examples, "labels", labels)
    if rename is not None:
        check_renaming(rename)
        given = given and _renamed_rows(given, rename, brought)
        if brought and label_names is None:
            kept = (_renamed(name, rename) for name in brought)
            names = tuple(dict.fromkeys(name for name in kept if isinstance(name, str)))
    if given is None and labels is None:
        return None, names
    given = list(labels or ()) if given is None else given
    ids = _label_ids(given, names)
    return Labels(given, None if ids is None else sentences.spans.like(ids)), names


def _renamed_rows(
    rows: list[Any], rename: Mapping[str, str | None], names: tuple[str, ...] | None
) -> list[Any]:
    """Each row's labels under their new names. `names` are those behind labels that are ids."""
    if _label_ids(rows, names) is not None and names is None and {*chain(*rows)} - {NONE}:
        raise InputError(
            "rename= changes names, and these labels are ids whose names are not known. Give the "
            "labels as names."
        )
    by_id = dict(enumerate(names or ()))
    new = {label: _renamed(by_id.get(label, label), rename) for label in {*chain(*rows)}}
    return [[new[label] for label in row] for row in rows]


def _renamed(label: str | int, rename: Mapping[str, str | None]) -> str | int:
    """A whole label or a tag's type is renamed. With no name, a tag is O and any other left out.

    >>> [_renamed(x, {"PERSON": "PER", "DATE": None}) for x in ("B-PERSON", "I-DATE", "DATE")]
    ['B-PER', 'O', -100]
    """
    if not isinstance(label, str):
        return label
    if label in rename:
        return rename[label] or NONE
    old = tags.entity_type(label)
    if not old or old not in rename:
        return label
    new = rename[old]
    return "O" if new is None else label.removesuffix(old) + new


def _words(example: Example, number: int) -> list[Any]:
    if (words := example_words(example)) is None:
        raise InputError(
            f"Example {number} has no words. Give a list of words, such as text.split(), or read "
            "them as a field."
        )
    return as_list(words, f"Example {number}", "a list of words")


def _each_word(
    words: Sequence[Sequence[str]], examples: Sequence[Example], name: str, given: Rows
) -> list[Any] | None:
    """An argument with one value for each word; None if no example has it."""
    rows = given_or_own(given, examples, name)
    is_given = False
    for example, row in enumerate(rows):
        if row is not None:
            is_given = True
            rows[example] = row = as_list(row, f"{name} of example {example}", "one for each word")
            if len(row) != len(words[example]):
                raise InputError(
                    f"Example {example} has {counted(len(words[example]), 'word')} but "
                    f"{counted(len(row), 'entry', 'entries')} in {name}. Give one for each word."
                )
    return rows if is_given else None


def _checked_flags(flags: list[Any]) -> list[Any]:
    for example, row in enumerate(flags):
        if row is not None and row.count(True) + row.count(False) < len(row):
            word = next(number for number, space in enumerate(row) if space not in (0, 1))
            raise InputError(
                f"space_after is {brief(row[word])} for word {word} of example {example}. "
                "Give True or False."
            )
    return flags


def _word_spans(words: Sequence[Sequence[str]], flags: Rows) -> Ragged:
    """Each word's characters in the text that joins its sentence. By default, spaces join it."""
    bounds = bounds_of(words)
    sizes = np.fromiter(map(len, chain.from_iterable(words)), np.int64, bounds.item(-1))
    space_after = np.array(1)
    if flags is not None:
        rows = (row or [True] * len(own) for row, own in zip(flags, words, strict=True))
        space_after = np.fromiter(chain.from_iterable(rows), np.int64, len(sizes))
    spans = Ragged(alignment.word_spans(sizes, space_after), bounds)
    if len(words) == 1:
        return spans
    return spans.by_row(np.append(spans.values[:, 0], 0)[bounds])


def _label_ids(labels: list[Any], names: tuple[str, ...] | None) -> np.ndarray | None:
    """Each label's id, checked. None if they are names whose ids are not known."""
    if None in labels:
        raise InputError(
            f"Example {labels.index(None)} has no labels. Label every example "
            "(-100 leaves a word out), or none."
        )
    flat = list(chain.from_iterable(labels))
    can_be_hashed = all(issubclass(kind, (str, Integral)) for kind in set(map(type, flat)))
    distinct = set(flat) if can_be_hashed else flat
    lack_ids = names is None and any(isinstance(label, str) for label in distinct)
    if any(_fault(label, names, lack_ids) for label in distinct):
        for example, row in enumerate(labels):
            for word, label in enumerate(row):
                if fault := _fault(label, names, lack_ids):
                    raise InputError(
                        f"Word {word} of example {example} has the label {brief(label)}. {fault}"
                    )
    if lack_ids:
        return None
    ids = {name: number for number, name in enumerate(names or ())}
    return np.fromiter(map(ids.get, flat, flat), np.int64, len(flat))


def _fault(label: object, names: tuple[str, ...] | None, others_are_names: bool) -> str:
    """What to do about this label, or "" if it is right."""
    if isinstance(label, str):
        is_known = names is None or label in names
        return "" if is_known else "Add it to label_names, or give it one of them with rename=."
    if not isinstance(label, Integral) or (int(label) < 0 and label != NONE):
        return "Give a name, an id from 0, or -100 to leave the word out."
    if names is not None and int(label) >= len(names):
        return f"There are only {len(names)} label_names, with ids from 0."
    return "Give all labels as names, or all as ids." if others_are_names and label != NONE else ""
