"""The values of a record's fields: lists, spans and relations, in the spellings that people use."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from toolkit.core import utf16
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Relation
from toolkit.core.places import Span
from toolkit.core.relations import (
    SPAN_ENDS,
    SPAN_STARTS,
    as_triple,
    first_of,
    from_nested,
    quoted_answers,
    span_type,
    spelled_span,
)

_QUOTES = ("entity_value", "text", "value")
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d++)(\s++(?=['"\d-]))?""")


def as_list(value: Any, field: str) -> Sequence[Any]:
    """A list from a list, an array, a mapping of columns, or a table's cell."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, str):
        value = parse_cell(value, field)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping) and all(is_list(column) for column in value.values()):
        if len(set(map(len, value.values()))) <= 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    elif isinstance(value, list):
        return value
    raise InputError(f"The {field} are {brief(value)}. Give a list. {_ignore(field)}")


def as_strings(value: Any, field: str) -> list[str]:
    items = list(as_list(value, field))
    if not all(isinstance(item, str) for item in items):
        bad = next(item for item in items if not isinstance(item, str))
        raise InputError(f"One of the {field} is {brief(bad)}. Give strings. {_ignore(field)}")
    return items


def as_labels(value: Any) -> list[str] | list[int]:
    items = as_list(value, "labels")
    # A cell such as "3 0 0" has no types, so digits there are ids.
    ids = isinstance(value, str) and None not in map(_whole, value.split())
    if not ids and all(isinstance(item, str) for item in items):
        return list(items)
    numbers = [number for number in map(_whole, items) if number is not None]
    if len(numbers) < len(items):
        raise InputError(f"The labels are {brief(items)}. Give all names, or all whole numbers.")
    return numbers


def as_spans(value: Any, field: str, within: Sequence[str]) -> list[Span]:
    """Ranges of `within`, which is a text or a list of words."""
    return [_span(item, field, within) for item in as_list(value, field)]


def are_spans(value: Any) -> bool:
    """Whether a value is meant as a list of spans, whatever they count."""

    def is_span(item: Any) -> bool:
        edges: list[Any] = []
        if isinstance(item, Mapping):
            edges = [first_of(item, SPAN_STARTS), first_of(item, SPAN_ENDS)]
        elif is_list(item) and (len(item) == 2 or (len(item) > 2 and isinstance(item[2], str))):
            edges = list(item[:2])
        return bool(edges) and None not in map(_whole, edges)

    if isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
        return False
    try:
        items = (
            as_list(value, "spans") if is_list(value) or isinstance(value, str | Mapping) else ()
        )
    except InputError:
        return False
    return len(items) > 0 and is_span(items[0])


def as_clusters(value: Any, words: Sequence[str]) -> list[list[Span]]:
    """Coreference clusters, whose mentions by custom name their last word."""
    return [
        [_span(pair, "mentions", words, inclusive=True) for pair in as_list(cluster, "mentions")]
        for cluster in as_list(value, "mentions")
    ]


def span_types(value: Any) -> list[str] | None:
    """None unless every span has a type."""
    types = [span_type(span) for span in as_list(value, "spans")]
    return None if None in types else [name for name in types if name]


def as_answers(value: Any, context: str) -> list[Span]:
    """Spans, or SQuAD's answers, each a text and where it starts."""
    listed = quoted_answers(parse_cell(value, "answers") if isinstance(value, str) else value)
    spans = []
    for item in as_list(listed, "answers"):
        if (
            isinstance(item, Mapping)
            and isinstance(quote := item.get("text"), str)
            and (start := _whole(item.get("answer_start"))) is not None
        ):
            item = {"start": start, "end": start + len(quote), "text": quote}
        spans.append(_span(item, "answers", context))
    return spans


def as_relations(value: Any, text: str, spans: Any) -> list[Relation]:
    """Relations. An end is a span, or the `id` of one of the record's `spans`."""
    if isinstance(value, str):
        value = parse_cell(value, "relations")
    entities = [] if spans is None else as_list(spans, "spans")
    by_id = {
        str(item["id"]): item for item in entities if isinstance(item, Mapping) and "id" in item
    }

    def span(end: Any) -> Span:
        if isinstance(end, str | int):
            end = by_id.get(str(end)) or spelled_span(end)
        return _span(end, "relations", text)

    relations = []
    for item in as_list(from_nested(value), "relations"):
        if (parts := as_triple(item)) is None or not isinstance(parts[2], str):
            raise InputError(
                f"One of the relations is {brief(item)}. Give [[start, end], [start, end], name]. "
                + _ignore("relations")
            )
        relations.append((span(parts[0]), span(parts[1]), parts[2]))
    return relations


def _span(item: Any, field: str, within: Sequence[str], inclusive: bool = False) -> Span:
    start = end = quote = None
    if isinstance(item, Mapping):
        start, end = _whole(first_of(item, SPAN_STARTS)), _whole(first_of(item, SPAN_ENDS))
        quote = first_of(item, _QUOTES)
    elif is_list(item) and (len(item) == 2 or (len(item) == 3 and isinstance(item[2], str))):
        start, end = _whole(item[0]), _whole(item[1])
    if start is None or end is None:
        raise InputError(
            f"One of the {field} has {brief(item)} for a span. Give [start, end] in whole numbers. "
            + _ignore(field)
        )
    end += inclusive
    if not 0 <= start <= end <= len(within):
        size = counted(len(within), "character" if isinstance(within, str) else "word")
        raise InputError(
            f"One of the {field} runs from {start} to {end}, in {size}. Count from 0, and put the "
            f"end just past the last one.{_hint(within, start, end, quote)}"
        )
    if isinstance(within, str) and isinstance(quote, str) and within[start:end] != quote:
        raise InputError(
            f"One of the {field} quotes {brief(quote)}, but the text has "
            f"{brief(within[start:end])} from {start} to {end}. Correct the offsets."
            f"{_hint(within, start, end, quote)}"
        )
    return start, end


def _hint(within: Sequence[str], start: int, end: int, quote: Any) -> str:
    quoted = quote if isinstance(quote, str) else None
    return utf16.hint(within, start, end, quoted) if isinstance(within, str) else ""


def parse_cell(cell: str, field: str) -> Any:
    """A list as JSON, Python or NumPy prints it, or with spaces between its items."""
    cell = cell.strip()
    if not (cell.startswith(("[", "{")) and (cell.endswith(("]", "}")) or cell[1:2] in "'\"[{")):
        return cell.split()
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    # NumPy prints no commas, and Python would read ['a' 'b'] as the one word "ab".
    with_commas = _ITEM.sub(lambda item: item[1] + ("," if item[2] else ""), cell)
    try:
        with warnings.catch_warnings(action="error"):
            return ast.literal_eval(with_commas)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"The {field} are {brief(cell)}. Write the list as JSON.") from error


def _whole(value: Any) -> int | None:
    """12 from 12, 12.0 or "12"; None from anything else."""
    if type(value) is int:
        return value
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else None
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return int(float(value))
    return None


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _ignore(field: str) -> str:
    return f'If that field holds something else, pass fields={{"{field}": None}}.'
