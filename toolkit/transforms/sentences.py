"""Reading sentences as a text and each word's characters, and checking their annotations."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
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
    given_or_own,
    texts_of,
)
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.core.tags import illegal_tags
from toolkit.core.words import join_words

Locate = Callable[[int], Place]
_BRACKET = re.compile("-[LR][RSC]B-")  # as the Penn Treebank spells them
_LONGEST_WORD = 4  # in parts between spaces, as Vietnamese has them


@dataclass(frozen=True)
class Sentences:
    words: list[list[str]]
    texts: list[str]
    spans: Ragged
    labels: Ragged | None  # as they were given
    label_names: tuple[str, ...] | None
    has_own_spans: bool


def read_sentences(
    examples: Any, space_after: Any, text: Any, word_spans: Any, labels: Any, label_names: Any
) -> Sentences:
    words = [x.words if type(x.words) is list else _words(x, n) for n, x in enumerate(examples)]
    try:
        spaced = list(map(" ".join, words))
        "".join(spaced).encode()
    except (TypeError, UnicodeEncodeError):
        check_words(words, "example")
        raise

    has_own = any(x.text is not None for x in examples) if text or word_spans else True
    if (text is None) != (word_spans is None) and not has_own:
        raise InputError("text and word_spans go together. Give both, or neither.")
    if space_after is not None and word_spans is not None:
        raise InputError("space_after and word_spans each fix the spacing. Give only one of them.")
    flags = _each_word(words, examples, "space_after", space_after)
    own = _each_word(words, examples, "word_spans", word_spans) if flags is None else None
    texts = spaced if flags is None else list(map(join_words, words, _checked_flags(flags)))
    spans = _word_spans(words, flags) if own is None or None in own else None
    if own is not None:
        written = given_or_own(text, examples, "text")
        texts = texts_of([texts[n] if row is None else written[n] for n, row in enumerate(own)])
        own = [spans[n].tolist() if spans and row is None else row for n, row in enumerate(own)]
        spans = checked_spans(own, lengths_of(texts), "word span", "character")
    assert spans is not None

    brought = {tuple(x.label_names) for x in examples if x.label_names}
    names = brought.pop() if len(brought) == 1 and labels is None else None
    if label_names is not None:
        names = checked_names(label_names, "label_names")
    tags = _each_word(words, examples, "labels", labels)
    checked = None if tags is None else spans.like(_checked_labels(tags, names))
    return Sentences(words, texts, spans, checked, names, own is not None)


def _words(example: Example, number: int) -> list[Any]:
    if (words := example_words(example)) is None:
        raise InputError(
            f"Example {number} has no words. Give a list of words, such as text.split(), or read "
            "them as a field."
        )
    return as_list(words, f"Example {number}", "a list of words")


def _each_word(
    words: Sequence[Sequence[str]], examples: Sequence[Example], name: str, given: Any
) -> list[Any] | None:
    """An argument with one value for each word; None if no example has it."""
    rows = given_or_own(given, examples, name)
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


def _checked_flags(flags: list[Any]) -> list[Any]:
    for example, row in enumerate(flags):
        if row is not None and row.count(True) + row.count(False) < len(row):
            word = next(number for number, space in enumerate(row) if space not in (0, 1))
            raise InputError(
                f"space_after is {brief(row[word])} for word {word} of example {example}. "
                "Give True or False."
            )
    return flags


def _word_spans(words: Sequence[Sequence[str]], flags: Any) -> Ragged:
    """Each word's characters in the text that joins them.

    >>> _word_spans([["a", "heron", "."]], [[True, False, False]]).tolist()
    [[[0, 1], [2, 7], [7, 8]]]
    """
    counts = lengths_of(words)
    sizes = np.fromiter(map(len, chain.from_iterable(words)), np.int64, counts.sum())
    spaced = sizes + 1
    if flags is not None:
        rows = (row or [True] * len(own) for row, own in zip(flags, words, strict=True))
        spaced = sizes + np.fromiter(chain.from_iterable(rows), bool, len(sizes))
    before = running_total(spaced)
    starts = before[:-1] - np.repeat(before[running_total(counts)[:-1]], counts)
    return Ragged.from_lengths(np.stack([starts, starts + sizes], axis=1), counts)


def _checked_labels(labels: Sequence[Any], names: tuple[str, ...] | None) -> np.ndarray:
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
    return np.array(flat, object)


def label_ids(labels: Sequence[Any], names: Sequence[str] | None) -> np.ndarray | None:
    """Each label's id; None for names whose ids are not known.

    >>> label_ids(["B-PER", -100, 0], ["O", "B-PER"]).tolist()
    [1, -100, 0]
    """
    if names is None and any(isinstance(label, str) for label in labels):
        return None
    ids = {name: number for number, name in enumerate(names or ())}
    return np.array([ids.get(label, label) for label in labels], np.int64)


def tag_findings(
    words: Sequence[str], tags: Sequence[Any], strictness: int, locate: Locate
) -> Iterator[Finding]:
    numbers = [number for number, tag in enumerate(tags) if isinstance(tag, str)]
    for position, fault in illegal_tags([tags[number] for number in numbers], strictness):
        word = numbers[position]
        cause = (
            f"has the tag {tags[word]!r}, which {fault}. Other tags here follow a scheme that "
            "forbids that, so it marks no entity. Correct it."
        )
        message = f"Word {word}, {brief(words[word])}, {cause}"
        yield Finding("illegal_tags", "warning", message, locate(word), cause=f"A word {cause}")


def misplaced_words(
    text: str, words: Sequence[str], spans: Sequence[Sequence[int]], locate: Locate
) -> Iterator[Finding]:
    """Words may share characters, as "in" and "dem" do in "im", and quotes may be rewritten."""
    for number, (word, span) in enumerate(zip(words, spans, strict=True)):
        written = text[span[0] : span[1]]
        if written == word or spans[max(number - 1, 0) : number + 2].count(span) > 1:
            continue
        if _letters(written) != _letters(_BRACKET.sub("", word)) or (
            word.strip() and not written.strip()
        ):
            message = (
                f"Word {number}, {brief(word)}, has the span {tuple(span)}, where the text has "
                f"{brief(written)}. Correct word_spans; the end is exclusive."
            )
            yield Finding("word_misplaced", "warning", message, locate(number))


def pairs_as_words(sentences: Sequence[Sequence[str]]) -> Iterator[Finding]:
    """A word may hold spaces, as "New York" does, but not as many as a sentence."""
    for row, words in enumerate(sentences):
        if len(words) == 2 and max(len(word.split()) for word in words) > _LONGEST_WORD:
            message = (
                f"{brief(words[0])} and {brief(words[1])} were taken as two words of one text, "
                "with no separator and no type ids. For a pair of texts, use tk.encode_pairs."
            )
            yield Finding("pair_as_words", "warning", message, Place(row))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
