"""The shapes that a text's relations come in, for files and for calls alike."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_JSON_KEY = re.compile(r"\s*[(\[]?\s*(-?\d+)\s*[-,:_ ]\s*(-?\d+)\s*[)\]]?\s*")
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


def first_of(record: Mapping[str, Any], names: Sequence[str]) -> Any:
    for name in names:
        if name in record:
            return record[name]
    return None
