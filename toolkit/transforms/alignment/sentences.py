"""Reading sentences: from words, spacing and labels to a text and each word's characters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from numbers import Integral
from types import NoneType
from typing import Any

import numpy as np

from toolkit.core.arguments import (
    as_list,
    check_words,
    checked_names,
    checked_spans,
    example_words,
    for_each,
    is_listlike,
    texts_of,
)
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Example
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.core.words import join_words


@dataclass(frozen=True)
class Sentences:
    words: list[list[str]]
    texts: list[str]
    spans: Ragged
    labels: list[list[Any]] | None
    label_names: tuple[str, ...] | None
    arguments: dict[str, Any]  # the same input as plain arguments


def read_sentences(
    sentences: Any, space_after: Any, text: Any, word_spans: Any, labels: Any, label_names: Any
) -> Sentences:
    expected = "a list of words (text.split(), say), a tk.Example, or a list of those"
    single = isinstance(sentences, Example)
    items = [sentences] if single else as_list(sentences, "sentences", expected)
    if items and not (isinstance(items[0], Example) or is_listlike(items[0])):
        items, single = [items], True
    words = [item[:] if type(item) is list else _words(item, n) for n, item in enumerate(items)]
    try:
        "".join(chain.from_iterable(words)).encode()
    except (TypeError, UnicodeEncodeError):
        check_words(words, "example")

    if (text is None) != (word_spans is None) and not any(isinstance(x, Example) for x in items):
        raise InputError("text and word_spans go together. Give both, or neither.")
    if space_after is not None and word_spans is not None:
        raise InputError("space_after and word_spans each fix the spacing. Give only one of them.")
    flags = _each_word(words, items, single, "space_after", space_after)
    own = _each_word(words, items, single, "word_spans", word_spans) if flags is None else None
    texts, spans = _joined(words, flags) if own is None or None in own else ([], None)
    if own is not None:
        written = for_each(items, single, "text", text)
        texts = texts_of([texts[n] if row is None else written[n] for n, row in enumerate(own)])
        own = [spans[n].tolist() if spans and row is None else row for n, row in enumerate(own)]
        spans = checked_spans(own, lengths_of(texts), "word span", "character")
    assert spans is not None

    brought = {tuple(x.label_names) for x in items if isinstance(x, Example) and x.label_names}
    names = brought.pop() if len(brought) == 1 and labels is None else None
    if label_names is not None:
        names = checked_names(label_names, "label_names")
    tags = _each_word(words, items, single, "labels", labels)
    if tags is not None:
        _check_labels(tags, names)
    arguments = {
        "sentences": words,
        "space_after": flags,
        "text": None if own is None else texts,
        "word_spans": own,
        "labels": tags,
        "label_names": None if label_names is None else names,
    }
    return Sentences(words, texts, spans, tags, names, arguments)


def _words(item: Any, example: int) -> list[Any]:
    if isinstance(item, Example) and (item := example_words(item)) is None:
        raise InputError(
            f"Example {example} has no words. Give it words=, or read them as a field."
        )
    return as_list(item, f"Example {example}", "a list of words")


def _each_word(
    words: Sequence[Sequence[str]], items: Sequence[Any], single: bool, name: str, given: Any
) -> list[Any] | None:
    """An argument with one value for each word; None if no example has it."""
    rows = for_each(items, single, name, given)
    if set(map(type, rows)) <= {NoneType}:
        return None
    for example, row in enumerate(rows):
        if row is not None:
            rows[example] = row = as_list(row, f"{name} of example {example}", "one for each word")
            if len(row) != len(words[example]):
                raise InputError(
                    f"Example {example} has {counted(len(words[example]), 'word')} but "
                    f"{counted(len(row), 'entry', 'entries')} in {name}. Give one for each word."
                )
    return rows


def _joined(words: Sequence[Sequence[str]], flags: Any) -> tuple[list[str], Ragged]:
    """Each sentence's text, and each word's characters in it."""
    for example, row in enumerate(flags or ()):
        if row is not None and row.count(True) + row.count(False) < len(row):
            word = next(number for number, space in enumerate(row) if space not in (0, 1))
            raise InputError(
                f"space_after is {brief(row[word])} for word {word} of example {example}. "
                "Give True or False."
            )
    counts = lengths_of(words)
    sizes = np.fromiter(map(len, chain.from_iterable(words)), np.int64, counts.sum())
    spaced = sizes + 1
    if flags is not None:
        rows = (row or [True] * len(own) for row, own in zip(flags, words, strict=True))
        spaced = sizes + np.fromiter(chain.from_iterable(rows), bool, len(sizes))
    before = running_total(spaced)
    starts = before[:-1] - np.repeat(before[running_total(counts)[:-1]], counts)
    spans = Ragged.from_lengths(np.stack([starts, starts + sizes], axis=1), counts)
    return list(map(join_words, words, flags or repeat(None))), spans


def _check_labels(labels: Sequence[Any], names: tuple[str, ...] | None) -> None:
    if None in labels:
        raise InputError(
            f"Example {labels.index(None)} has no labels, but others have. Label every example "
            "(-100 leaves a word out), or none."
        )
    flat = list(chain.from_iterable(labels))
    typed = all(issubclass(kind, str | Integral) for kind in set(map(type, flat)))
    distinct = set(flat) if typed else flat
    named = names is None and any(isinstance(label, str) for label in distinct)

    def fault(label: Any) -> str:
        if isinstance(label, str):
            return "" if names is None or label in names else "Add it to label_names."
        if not isinstance(label, Integral) or (int(label) < 0 and label != NONE):
            return "Give a name, an id from 0, or -100 to leave the word out."
        if names is not None and int(label) >= len(names):
            return f"There are only {len(names)} label_names, with ids from 0."
        return "Give all labels as names, or all as ids." if named and label != NONE else ""

    if any(map(fault, distinct)):
        example, word, label = next(
            (n, i, x) for n, row in enumerate(labels) for i, x in enumerate(row) if fault(x)
        )
        raise InputError(
            f"Word {word} of example {example} has the label {brief(label)}. {fault(label)}"
        )


def label_ids(labels: Sequence[Sequence[Any]], names: Sequence[str] | None) -> np.ndarray | None:
    """The id of every word's label, over all examples; None for names whose ids are not known."""
    flat = list(chain.from_iterable(labels))
    if names is None and any(isinstance(label, str) for label in flat):
        return None
    ids = {name: number for number, name in enumerate(names or ())}
    return np.array([ids.get(label, label) for label in flat], np.int64)
