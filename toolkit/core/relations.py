"""The shapes that a text's relations, spans and answers come in, for files and for calls alike."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.core.arguments import is_listlike

_JSON_KEY = re.compile(r"\s*[(\[]?\s*(-?\d+)\s*[-,:_ ]\s*(-?\d+)\s*[)\]]?\s*")
SPAN_STARTS = ("start", "start_position", "start_offset", "start_char", "begin")
SPAN_ENDS = ("end", "end_position", "end_offset", "end_char")
_SPAN_TYPES = ("label", "labels", "type", "entity_type", "entity_group", "entity", "tag")
_PARTS = (
    ("head_span", "head", "from_id", "source", "subject"),
    ("child_span", "tail", "to_id", "target", "object"),
    ("name", "label", "type", "relation"),
)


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


def spelled_span(end: Any) -> Any:
    """(0, 5) from "(0, 5)", since JSON's keys are strings. Anything else is given back."""
    spelled = _JSON_KEY.fullmatch(end) if isinstance(end, str) else None
    return (int(spelled[1]), int(spelled[2])) if spelled else end


def span_type(span: Any) -> str | None:
    """A span's type, if it has one. Label Studio gives a list of them."""
    if isinstance(span, Mapping):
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
    texts, starts = value.get("text", ""), value.get("answer_start", "")
    if not (is_listlike(texts) and is_listlike(starts) and len(texts) == len(starts)):
        return [value]
    return [
        {"text": text, "answer_start": start} for text, start in zip(texts, starts, strict=True)
    ]


def first_of(record: Mapping[str, Any], names: Sequence[str]) -> Any:
    for name in names:
        if name in record:
            return record[name]
    return None
