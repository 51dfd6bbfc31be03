"""The values of a record's fields: lists, spans and relations, in the spellings that people use."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from toolkit.core.arguments import is_listlike
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Relation
from toolkit.core.places import Span
from toolkit.core.words import utf16_hint

_JSON_KEY = re.compile(r"\s*[(\[]?\s*(-?\d+)\s*[-,:_ ]\s*(-?\d+)\s*[)\]]?\s*")
SPAN_STARTS = ("start", "start_position", "start_offset", "start_char", "begin")
SPAN_ENDS = ("end", "end_position", "end_offset", "end_char")
_SPAN_TYPES = ("label", "labels", "type", "entity_type", "entity_group", "entity", "tag")
_PARTS = (
    ("head_span", "head", "from_id", "source", "subject", "h"),
    ("child_span", "tail", "to_id", "target", "object", "t"),
    ("name", "label", "type", "relation"),
)
_QUOTES = ("entity_value", "text", "value")
# A string or a number, and any space that parts it from the next. A string that is never closed
# matches too, since a search that failed would start again at each escaped quote inside it.
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\d++)(\s++(?=['"\d-]))?""")
_MAX_PRINTED = 1_000_000
MAX_DEPTH = 100
TOO_DEEP = f"The record nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."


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
    ids = isinstance(value, str) and None not in map(whole_number, value.split())
    if not ids and all(isinstance(item, str) for item in items):
        return list(items)
    numbers = [number for number in map(whole_number, items) if number is not None]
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
        return bool(edges) and None not in map(whole_number, edges)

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
    """Each span's type; None unless every span has one."""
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
            and (start := whole_number(item.get("answer_start"))) is not None
        ):
            item = {"start": start, "end": start + len(quote), "text": quote}
        spans.append(_span(item, "answers", context))
    return spans


def as_relations(value: Any, within: Sequence[str], spans: Any) -> list[Relation]:
    """Relations. An end is a range of `within`, or the `id` of one of the record's `spans`."""
    if isinstance(value, str):
        value = parse_cell(value, "relations")
    entities = [] if spans is None else as_list(spans, "spans")
    by_id = {
        str(item["id"]): item for item in entities if isinstance(item, Mapping) and "id" in item
    }

    def span(end: Any) -> Span:
        if isinstance(end, str | int):
            end = by_id.get(str(end)) or spelled_span(end)
        return _span(end, "relations", within)

    relations = []
    for item in as_list(from_nested(value), "relations"):
        if (parts := as_triple(item)) is None or not isinstance(parts[2], str):
            raise InputError(
                f"One of the relations is {brief(item)}. Give [[start, end], [start, end], name]. "
                + _ignore("relations")
            )
        relations.append((span(parts[0]), span(parts[1]), parts[2]))
    return relations


def from_nested(value: Any) -> Any:
    """`{head: {tail: name}}` as a list of triples. Anything else is given back."""
    if isinstance(value, Mapping) and all(isinstance(tails, Mapping) for tails in value.values()):
        return [(head, *tail) for head, tails in value.items() for tail in tails.items()]
    return value


def as_triple(relation: Any) -> tuple[Any, ...] | None:
    """(head, tail, name), from those three, from five flat values, or from named parts."""
    if isinstance(relation, Mapping):
        return tuple(first_of(relation, names) for names in _PARTS)
    if isinstance(relation, list | tuple) or getattr(relation, "ndim", 0) > 0:
        if len(relation) == 5:
            return tuple(relation[:2]), tuple(relation[2:4]), relation[4]
        return tuple(relation) if len(relation) == 3 else None
    return None


def names_both_ends(record: Mapping[Any, Any]) -> bool:
    """Whether it has the keys of a relation's head and tail."""
    heads, tails, _ = _PARTS
    return any(head in record and tail in record for head, tail in zip(heads, tails, strict=True))


def spelled_span(end: Any) -> Any:
    """(0, 5) from "(0, 5)", since JSON's keys are strings. Anything else is given back."""
    spelled = _JSON_KEY.fullmatch(end) if isinstance(end, str) else None
    return (int(spelled[1]), int(spelled[2])) if spelled else end


def span_type(span: Any) -> str | None:
    """A span's type, if it has one. Label Studio gives a list of them."""
    if isinstance(span, dict | Mapping):
        name = first_of(span, _SPAN_TYPES)
    else:
        name = span[2] if len(span) == 3 else None
    if isinstance(name, list) and all(isinstance(each, str) for each in name):
        name = "+".join(name)
    return str(name) if isinstance(name, str | int) and name != "" else None


def quoted_answers(value: Any) -> Any:
    """SQuAD's answers as a list, where a data set has one of them, or columns of them."""
    if not isinstance(value, Mapping):
        return value
    texts = value.get("text", "")
    starts = value.get("answer_start", "")
    if not (is_listlike(texts) and is_listlike(starts) and len(texts) == len(starts)):
        return [value]
    return [
        {"text": text, "answer_start": start} for text, start in zip(texts, starts, strict=True)
    ]


def first_of(record: Mapping[str, Any], names: Sequence[str]) -> Any:
    for name in names:
        if record.get(name) is not None:
            return record[name]
    return None


def _span(item: Any, field: str, within: Sequence[str], inclusive: bool = False) -> Span:
    start = end = quote = None
    if isinstance(item, dict | Mapping):
        start = whole_number(first_of(item, SPAN_STARTS))
        end = whole_number(first_of(item, SPAN_ENDS))
        quote = first_of(item, _QUOTES)
    elif is_list(item) and (len(item) == 2 or (len(item) == 3 and isinstance(item[2], str))):
        start = whole_number(item[0])
        end = whole_number(item[1])
    if start is None or end is None:
        raise InputError(
            f"One of the {field} has {brief(item)} for a span. Give [start, end] in whole numbers. "
            + _ignore(field)
        )
    if inclusive:
        end += 1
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
    return utf16_hint(within, start, end, quoted) if isinstance(within, str) else ""


def as_flag(value: Any) -> bool | None:
    """True or False, also as a table spells them; None for anything else."""
    return {"true": True, "false": False}.get(str(value).strip().lower())


def parse_cell(cell: str, field: str) -> Any:
    """A list as JSON, Python or NumPy prints it, or with spaces between its items.

    >>> parse_cell("['a' 'b']", "words"), parse_cell("a b", "words")
    (['a', 'b'], ['a', 'b'])
    """
    cell = cell.strip()
    if not (cell.startswith(("[", "{")) and (cell.endswith(("]", "}")) or cell[1:2] in "'\"[{")):
        return cell.split()
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints no commas, and Python would read ['a' 'b'] as the one word "ab".
    with_commas = _ITEM.sub(lambda item: item[1] + ("," if item[2] else ""), cell)
    if with_commas.count(",") > _MAX_PRINTED:  # Python's parser takes a kilobyte for each item.
        raise InputError(
            f"The {field} are printed as a list past the limit of {_MAX_PRINTED:,} items. "
            "Write the list as JSON."
        )
    try:
        with warnings.catch_warnings(action="error"):
            return ast.literal_eval(with_commas)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"The {field} are {brief(cell)}. Write the list as JSON.") from error


def check_depth(value: Any) -> None:
    """Refuse a value that nests so deeply that code which walks it would exhaust the stack."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        # Each group is taken once, so that one which holds itself does not multiply.
        groups = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not groups:
            return
        level = []
        for group in groups.values():
            level += group.values() if isinstance(group, dict) else group
    raise InputError(TOO_DEEP)


def may_be_too_deep(spelled: str) -> bool:
    """Whether JSON has enough brackets to need `check_depth`, which is far slower than counting."""
    return len(spelled) > 2 * MAX_DEPTH and spelled.count("[") + spelled.count("{") > MAX_DEPTH


def whole_number(value: Any) -> int | None:
    """12 from 12, 12.0 or "12"; None from anything else."""
    if type(value) is int:
        return value
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else None
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return int(float(value))
    return None


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _ignore(field: str) -> str:
    return f'If that field holds something else, pass fields={{"{field}": None}}.'
