"""Tagging schemes: from an entity to its tags and back, and which orders of tags are legal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

Scheme = Literal["BIO", "BIOES", "BILOU", "IO"]
Entity = tuple[int, int, str]  # start, end and type

# For each scheme, the letters of an entity's first, inner and last token, and of a lone one.
LETTERS = {"BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "IO": "IIII"}
# How strictly tags are read: an I- may open an entity (IOB1), only a B- may, or it must end too.
LOOSE, OPENED, CLOSED = range(3)
STRICTNESS = {"IO": LOOSE, "BIO": OPENED, "BIOES": CLOSED, "BILOU": CLOSED}
_TAG = re.compile(r"([BIMELSU])[-_](.+)")


@lru_cache(maxsize=4096)
def parts_of(tag: Any) -> tuple[str, str]:
    """ "L-LOC" gives ("E", "LOC"): B, I, E or S, and the type. Anything else is ("O", "")."""
    found = _TAG.fullmatch(tag) if isinstance(tag, str) else None
    return (
        ({"M": "I", "L": "E", "U": "S"}.get(found[1], found[1]), found[2]) if found else ("O", "")
    )


def tag_names(types: Iterable[str], scheme: str) -> tuple[str, ...]:
    return (
        "O",
        *(f"{letter}-{name}" for name in types for letter in dict.fromkeys(LETTERS[scheme])),
    )


def are_tags(names: Iterable[Any]) -> bool:
    """Whether these labels mark entities, as parts of speech do not."""
    others = [name for name in names if isinstance(name, str) and name != "O"]
    return bool(others) and all(parts_of(name)[1] for name in others)


def strictness_of(rows: Iterable[Sequence[Any]], names: Iterable[Any] = ()) -> int:
    """The strictest reading that some tag calls for. IOB1 has a B- only after the same type."""
    rows = list(rows)
    if any(parts_of(name)[0] in "ES" for name in {*names, *(tag for row in rows for tag in row)}):
        return CLOSED
    pairs = (pair for row in rows for pair in pairwise(["O", *row]))
    opens = (
        parts_of(tag)[0] == "B" and parts_of(last)[1] != parts_of(tag)[1] for last, tag in pairs
    )
    return OPENED if any(opens) else LOOSE


def entities_in(tags: Sequence[Any], strictness: int) -> list[Entity]:
    """Tags in a forbidden order mark no entity, as in seqeval's strict mode."""
    entities, start, open_type = [], 0, ""
    for position, (letter, name) in enumerate(map(parts_of, [*tags, "O"])):
        goes_on = letter in "IE" and name == open_type
        if open_type and not goes_on:
            if strictness < CLOSED:
                entities.append((start, position, open_type))
            open_type = ""
        if letter in "BS" or (letter == "I" and not goes_on and strictness == LOOSE):
            start, open_type = position, name
        if letter in "ES" and open_type:
            entities.append((start, position + 1, name))
            open_type = ""
    return entities


def illegal_tags(tags: Sequence[Any], strictness: int) -> Iterator[tuple[int, str]]:
    """The position of each tag that its scheme forbids there, and what is wrong with it."""
    before = "O", ""
    for position, (letter, name) in enumerate(map(parts_of, [*tags, "O"] if strictness else ())):
        is_open = before[0] in "BI"
        goes_on = letter in "IE" and is_open and name == before[1]
        if letter in "IE" and not goes_on:
            yield position, "continues an entity that nothing has opened"
        elif strictness == CLOSED and is_open and not goes_on:
            yield position - 1, "leaves its entity open"
        before = letter, name
