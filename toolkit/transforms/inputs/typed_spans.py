"""The input of `align_spans`: each text's (start, end, type), and the names of the tags."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

from toolkit.algorithms.tags import LETTERS, are_tags, entity_type, tag_names
from toolkit.core.arguments import as_list, checked_names, checked_spans, given_or_own
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.core.ragged import Ragged, lengths_of
from toolkit.core.words import utf16_hint
from toolkit.records.values import SPAN_ENDS, SPAN_STARTS, first_of, span_type

_FORM = "a list of (start, end, type)"


def typed_spans(examples: Sequence[Example], given: Any) -> list[list[Any]] | None:
    """Each example's (start, end, type); None if no example has spans."""
    rows = given_or_own(given, examples, "spans")
    if given is None and all(row is None for row in rows):
        return None
    for number, (item, row) in enumerate(zip(examples, rows, strict=True)):
        if row is None:
            raise InputError(f"Example {number} has None for its spans. Give it [] for none.")
        listed = as_list(row, f"spans of example {number}", _FORM)
        if row is item.spans and item.span_labels is not None:
            if len(item.span_labels) != len(listed):
                raise InputError(f"Example {number} needs one of span_labels for each span.")
            listed = [(*span, name) for span, name in zip(listed, item.span_labels, strict=True)]
        is_plain = all(type(x) is tuple and len(x) == 3 and type(x[2]) is str for x in listed)
        rows[number] = listed if is_plain else [_typed(span, number) for span in listed]
    return rows


def _typed(span: Any, example: int) -> tuple[Any, ...]:
    parts = span
    if isinstance(span, Mapping):
        parts = first_of(span, SPAN_STARTS), first_of(span, SPAN_ENDS), span_type(span)
    if not isinstance(parts, list | tuple) or len(parts) != 3 or not isinstance(parts[2], str):
        raise InputError(
            f"Example {example} has the span {brief(span)}. For each text, give {_FORM}."
        )
    return tuple(parts)


def check_renaming(names: object) -> None:
    pairs = names.items() if isinstance(names, Mapping) else [(None, None)]
    if not all(isinstance(old, str) and isinstance(new, str | None) for old, new in pairs):
        raise InputError(
            f'rename is {brief(names)}. Give a mapping such as {{"PERSON": "PER", "DATE": None}}.'
        )


def renamed(rows: list[list[Any]] | None, names: Any) -> list[list[Any]] | None:
    """Spans under the `names` of their types, without those whose name is None."""
    check_renaming(names)
    named = ([(start, end, names.get(x, x)) for start, end, x in row] for row in rows or ())
    return rows and [[span for span in row if span[2] is not None] for row in named]


def checked_chars(
    rows: Sequence[Sequence[Any]], texts: Sequence[str], name: str = "span"
) -> Ragged:
    try:
        return checked_spans(
            [[x[:2] for x in row] for row in rows], lengths_of(texts), name, "character"
        )
    except InputError as error:
        outside = (
            utf16_hint(text, *span[:2])
            for text, row in zip(texts, rows, strict=True)
            for span in row
            if all(isinstance(edge, Integral) for edge in span[:2]) and span[1] > len(text)
        )
        raise InputError(f"{error}{next(outside, '')}") from None


def names_for(
    types: Sequence[str], label_names: Iterable[str] | None, scheme: str
) -> tuple[str, ...]:
    """The tags' names. Bare types are spelled out in the scheme.

    >>> names_for(["PER"], None, "BIO")
    ('O', 'B-PER', 'I-PER')
    """
    if "" in types:
        raise InputError("A span's type is empty. Give each span a name for its type.")
    if label_names is None:
        return tag_names(sorted(set(types)), scheme)
    return _in_scheme(checked_names(label_names, "label_names"), scheme)


@lru_cache(maxsize=16)
def _in_scheme(names: tuple[str, ...], scheme: str) -> tuple[str, ...]:
    if "O" not in names:
        if are_tags(names):
            raise InputError("label_names lacks 'O', the tag of all other text. Add it.")
        return tag_names(names, scheme)
    letters = {name[0] for name in names if entity_type(name)}
    has_others = any(name != "O" and not entity_type(name) for name in names)
    if has_others or not letters <= {*LETTERS[scheme], "M"}:
        fitting = [x for x in LETTERS if letters and letters <= {*LETTERS[x], "M"}][:1]
        advice = (
            f"Pass scheme={fitting[0]!r}." if fitting else "Give names such as 'O' and 'B-PER'."
        )
        raise InputError(f"label_names is {brief(list(names))}, which is not {scheme}. {advice}")
    return names
