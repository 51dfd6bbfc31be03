"""Reading typed spans, and the names of their tags."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from toolkit.core import utf16
from toolkit.core.arguments import as_list, checked_names, checked_spans, given_or_own
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.core.ragged import Ragged, lengths_of
from toolkit.core.tags import LETTERS, are_tags, parts_of, tag_names
from toolkit.records.values import SPAN_ENDS, SPAN_STARTS, first_of, span_type

_FORM = "a list of (start, end, type)"


def typed_spans(examples: Sequence[Example], given: Any) -> list[list[Any]] | None:
    """Each example's (start, end, type); None if no example has spans."""
    rows = given_or_own(given, examples, "spans")
    if all(row is None for row in rows):
        return None
    for number, (item, row) in enumerate(zip(examples, rows, strict=True)):
        if row is None:
            raise InputError(
                f"Example {number} has no spans, but others have. Give it [] for none."
            )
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


def checked_chars(
    rows: Sequence[Sequence[Any]], texts: Sequence[str], name: str = "span"
) -> Ragged:
    try:
        return checked_spans(
            [[x[:2] for x in row] for row in rows], lengths_of(texts), name, "character"
        )
    except InputError as error:
        outside = (
            utf16.hint(text, *span[:2])
            for text, row in zip(texts, rows, strict=True)
            for span in row
            if all(isinstance(edge, Integral) for edge in span[:2]) and span[1] > len(text)
        )
        raise InputError(f"{error}{next(outside, '')}") from None


def names_for(types: Sequence[str], label_names: Any, scheme: str) -> tuple[str, ...]:
    """The tags' names. Bare types are spelled out in the scheme."""
    if "" in types:
        raise InputError("A span's type is empty. Give each span a name for its type.")
    if label_names is None:
        return tag_names(sorted(set(types)), scheme)
    names = checked_names(label_names, "label_names")
    if "O" not in names:
        if are_tags(names):
            raise InputError("label_names lacks 'O', the tag of all other text. Add it.")
        return tag_names(names, scheme)
    letters = {name[0] for name in names if parts_of(name)[1]}
    if not letters <= {*LETTERS[scheme], "M"} or any(
        x != "O" and not parts_of(x)[1] for x in names
    ):
        fitting = [x for x in LETTERS if letters and letters <= {*LETTERS[x], "M"}][:1]
        advice = (
            f"Pass scheme={fitting[0]!r}." if fitting else "Give names such as 'O' and 'B-PER'."
        )
        raise InputError(f"label_names is {brief(list(names))}, which is not {scheme}. {advice}")
    return names
