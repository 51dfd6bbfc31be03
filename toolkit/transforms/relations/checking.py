"""Reading relations, in each form that they are accepted in."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from toolkit.core.arguments import as_list, check_text, checked_names, checked_spans
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Relation
from toolkit.core.ragged import Ragged, lengths_of

_JSON_KEY = re.compile(r"\s*[(\[]\s*(-?\d+)\s*,\s*(-?\d+)\s*[)\]]\s*")
_FORMS = "a list of (head span, tail span, name), or {head span: {tail span: name}}"


def listed_relations(given: Any, example: int) -> list[Relation]:
    """One text's relations as a list of (head, tail, name); their spans are not yet checked."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        for tails in given.values():
            if not isinstance(tails, Mapping):
                raise InputError(
                    f"Example {example} has the relations {brief(given)}. Give {_FORMS}."
                )
        return [
            (_span_key(head), _span_key(tail), name)
            for head, tails in given.items()
            for tail, name in tails.items()
        ]
    listed = as_list(given, f"The relations of example {example}", _FORMS)
    if set(map(type, listed)) <= {tuple} and set(map(len, listed)) <= {3}:
        return listed
    return [_triple(relation, example) for relation in listed]


def _triple(relation: Any, example: int) -> Any:
    if isinstance(relation, list | tuple) and len(relation) == 3:
        return tuple(relation)
    if isinstance(relation, list | tuple) and len(relation) == 5:
        return tuple(relation[:2]), tuple(relation[2:4]), relation[4]
    raise InputError(
        f"Example {example} has the relation {brief(relation)}. For each text, give {_FORMS}."
    )


def _span_key(key: Any) -> Any:
    spelled = _JSON_KEY.fullmatch(key) if isinstance(key, str) else None
    return (int(spelled[1]), int(spelled[2])) if spelled else key


def checked_relations(
    relations: Sequence[Sequence[Relation]], sizes: np.ndarray, names: Any
) -> tuple[Ragged, Ragged, tuple[str, ...]]:
    """Each relation's four character offsets, the index of its name, and the names."""
    ends = [[span for head, tail, _ in row for span in (head, tail)] for row in relations]
    spans = checked_spans(ends, sizes, "relation span", "character").values.reshape(-1, 4)
    chars = Ragged.from_lengths(spans, lengths_of(relations))
    used = [name for row in relations for _, _, name in row]
    if not all(issubclass(kind, str) for kind in set(map(type, used))):
        for example, number in chars.where(np.array([not isinstance(x, str) for x in used])):
            check_text(relations[example][number][2], f"The name of example {example}'s relation")
    known = checked_names(sorted(set(used)) if names is None else names, "names")
    index = {name: number for number, name in enumerate(known)}
    kinds = np.array([index.get(name, -1) for name in used], np.int64)
    for example, number in chars.where(kinds < 0):
        raise InputError(
            f"Example {example} has the relation name {brief(relations[example][number][2])}, "
            f"which is not among the names {brief(known)}. Add it to them, or leave it out."
        )
    return chars, chars.like(kinds), known
