"""Checks on what callers pass, shared by the transforms. Each failure names the example."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from numbers import Integral
from operator import index
from typing import Any

import numpy as np

from toolkit.core.errors import InputError, brief, counted, described
from toolkit.core.example import Example, FilledArguments, WrittenArguments
from toolkit.core.limits import MAX_RECORD, TOO_LONG
from toolkit.core.ragged import Ragged, bounds_of

_UNORDERED = frozenset({set, frozenset, dict, bytes})  # a span cannot be one of these


def is_listlike(value: Any) -> bool:
    if type(value) in (list, str):  # the usual two, which need none of the slower tests
        return type(value) is list
    # A set has no order to keep, and a frame iterates over its column names.
    unordered = isinstance(value, str | bytes | bytearray | Mapping | set | frozenset)
    scalar = getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not (unordered or scalar or hasattr(value, "columns"))


def as_list(value: Any, name: str, expected: str = "a list") -> list[Any]:
    """A new list from a list, tuple, array, tensor, series or generator."""
    if type(value) is list:
        return value[:]
    if not is_listlike(value):
        raise InputError(f"{name} is {brief(value)}. Give {expected}.")
    return value.tolist() if hasattr(value, "tolist") else list(value)


def as_batch(value: Any, name: str) -> tuple[list[Any], bool]:
    """One text or many, as a list, and whether it was one."""
    if isinstance(value, str | Example):
        return [value], True
    if not is_listlike(value):
        raise InputError(
            f"{name} is {described(value)}. Give a string, a tk.Example, or a list of them."
        )
    return as_list(value, name), False


def one_each(given: Any, count: int, name: str) -> list[Any]:
    """A list with one entry for each example."""
    entries = as_list(given, name, "a list with one entry for each example")
    if len(entries) != count:
        raise InputError(
            f"{name} has {counted(len(entries), 'entry', 'entries')} for "
            f"{counted(count, 'example')}. Give one entry for each example."
        )
    for number, entry in enumerate(entries):
        first = entry[0] if isinstance(entry, (list, tuple)) and entry else None
        if isinstance(entry, (str, dict)) or isinstance(first, dict):  # a text, a chat or tools
            check_length(entry, f"Entry {number} of {name}")
    return entries


def check_length(value: object, where: str) -> None:
    """Refuse a text, or any nesting of texts, that is past the limit of one record."""
    size = 0
    waiting = [value]
    for _ in range(MAX_RECORD):  # a list that holds itself would never end
        if not waiting:
            return
        item = waiting.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, list | tuple) and set(map(type, item)) == {str}:  # words
            size += sum(map(len, item)) + len(item) - 1
        elif isinstance(item, list | tuple):
            waiting += item
        if size > MAX_RECORD:
            break
    raise InputError(f"{where}: {TOO_LONG}")


def given_or_own(given: Any, examples: Sequence[Example], field: str) -> list[Any]:
    """For each example, its entry in `given` if that has one, else its own field."""
    if given is None:
        return [getattr(example, field, None) for example in examples]
    pairs = zip(given, examples, strict=True)
    return [getattr(example, field, None) if x is None else x for x, example in pairs]


def texts_of(items: Sequence[Any]) -> list[str]:
    """Each item's text, checked."""
    texts: list[Any] = [item.text if isinstance(item, Example) else item for item in items]
    for number, text in enumerate(texts):
        if not (isinstance(text, str) and text.isascii() and len(text) <= MAX_RECORD):
            if text is None and isinstance(example := items[number], Example):
                texts[number] = _joined_words(example, number)
            check_text(texts[number], f"Example {number}")
    return texts


def _joined_words(example: Example, number: int) -> str:
    if (words := example_words(example)) is None:
        is_chat = example.messages is not None
        advice = "Give a chat to tk.encode_chats." if is_chat else "Give it one, or leave it out."
        raise InputError(f"Example {number} has no text. {advice}")
    return " ".join(map(str, words))


def example_words(example: Example) -> Sequence[str] | None:
    if example.words is None and example.sentences is not None:
        return list(chain.from_iterable(example.sentences))
    return example.words


def check_text(text: Any, where: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"{where} is {described(text)}, not text. Give a string, or leave it out.")
    if len(text) > MAX_RECORD:
        raise InputError(f"{where}: {TOO_LONG}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{where} has a lone surrogate, U+{ord(text[error.start]):04X}, at character "
            f"{error.start}, which no tokenizer can read. Decode the source with its real "
            "encoding, or remove that character."
        ) from None


def check_words(sentences: Sequence[Sequence[Any]], unit: str) -> None:
    for number, words in enumerate(sentences):
        for position, word in enumerate(words):
            check_text(word, f"Word {position} of {unit} {number}")


def checked_spans(
    rows: Sequence[Sequence[Any]],
    sizes: Sequence[int] | np.ndarray,
    name: str,
    unit: str,
    first: int = 0,
) -> Ragged:
    """Each example's (start, end) pairs as N×2 values.

    `sizes` counts each example's `unit`s, and messages number the examples from `first`.
    """
    flat = list(chain.from_iterable(rows))
    try:
        if not _UNORDERED.isdisjoint(map(type, flat)):
            raise TypeError
        for row, size in zip(rows, np.asarray(sizes).tolist(), strict=True):
            for start, end in row:
                if not 0 <= start <= end <= size:
                    raise ValueError
        numbers = np.fromiter(map(index, chain.from_iterable(flat)), np.int64, 2 * len(flat))
    except (TypeError, ValueError):
        raise InputError(next(_span_faults(rows, sizes, name, unit, first))) from None
    return Ragged(numbers.reshape(-1, 2), bounds_of(rows))


def _span_faults(
    rows: Sequence[Sequence[Any]],
    sizes: Sequence[int] | np.ndarray,
    name: str,
    unit: str,
    first: int,
) -> Iterator[str]:
    for example, (row, size) in enumerate(zip(rows, sizes, strict=True), first):
        for span in row:
            pair = span.tolist() if hasattr(span, "tolist") else span
            if not is_span(pair):
                yield (
                    f"Example {example} has the {name} {brief(span)}. "
                    "Give each as a pair of whole numbers, (start, end)."
                )
            elif not 0 <= pair[0] <= pair[1] <= size:
                start, end = pair
                fault = "is reversed" if start > end else f"lies outside its {counted(size, unit)}"
                yield (
                    f"In example {example}, the {name} ({start}, {end}) {fault}. Give (start, end) "
                    f"with 0 <= start <= end <= {size}; the end is exclusive."
                )


def is_span(value: Any) -> bool:
    return (
        isinstance(value, list | tuple | np.ndarray)
        and len(value) == 2
        and all(isinstance(number, Integral) and abs(int(number)) < 2**63 for number in value)
    )


def checked_names(names: Any, argument: str) -> tuple[str, ...]:
    """Distinct names, whose order gives their ids."""
    listed = as_list(names, argument, "a list of names, in the order of their ids")
    for position, name in enumerate(listed):
        if not (type(name) is str and name.isascii()):
            check_text(name, f"{argument}[{position}]")
    if len(set(listed)) < len(listed):
        twice = next(name for name in listed if listed.count(name) > 1)
        raise InputError(f"{argument} lists {twice!r} twice. List each name once.")
    return tuple(listed)


def plain(value: Any) -> Any:
    """A copy in built-in types. A frame, for one, holds a chat as a NumPy array."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | Mapping):
        if isinstance(value, FilledArguments | WrittenArguments):  # the type tells whose nulls
            return type(value)(plain(dict(value)))
        return {key: x if type(x) is str else plain(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "model_dump"):  # a message object of an API's client
        return value.model_dump(exclude_none=True)
    return plain(value.tolist()) if hasattr(value, "tolist") else value
