"""The one grammar of tags: from an entity to its tags and back, and which orders are legal.

A tag is O, or a letter and a type, as in B-LOC or B_LOC. A letter may open an entity (B), close one
(E or L), do both (S or U) or do neither (I or M). Word segmentation uses the letters with no type.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

from toolkit.core.errors import InputError

Scheme = Literal["BIO", "BIOES", "BILOU", "IO"]
Entity = tuple[int, int, str]  # start, end and type

# For each scheme, the letters of an entity's first, inner and last token, and of a lone one.
LETTERS = {"BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "IO": "IIII"}
# How strictly tags are read: an I- may open an entity (IOB1), only a B- may, or it must end too.
LOOSE, OPENED, CLOSED = range(3)
STRICTNESS = {"IO": LOOSE, "BIO": OPENED, "BIOES": CLOSED, "BILOU": CLOSED}
_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?")
_USUAL_LETTER = str.maketrans("MLU", "IES")


def is_tag(label: str) -> bool:
    """Whether it is O, or a tag's letter with or without a type."""
    return label == "O" or _TAG.fullmatch(label) is not None


@lru_cache(maxsize=4096)
def parts_of(tag: Any) -> tuple[str, str]:
    """A tag's letter, as B, I, E or S, and its type.

    >>> parts_of("L-LOC"), parts_of("NOUN")
    (('E', 'LOC'), ('O', ''))
    """
    found = _TAG.fullmatch(tag) if isinstance(tag, str) else None
    return (found[1].translate(_USUAL_LETTER), found[2]) if found and found[2] else ("O", "")


def entity_type(label: str) -> str:
    """The type that a label marks; "" if it is no tag of an entity.

    >>> [entity_type(label) for label in ("B-LOC", "I_PER", "O", "B", "NOUN")]
    ['LOC', 'PER', '', '', '']
    """
    found = _TAG.fullmatch(label)  # not through the cache, since any text is asked about
    return (found and found[2]) or ""


def tag_names(types: Iterable[str], scheme: str) -> tuple[str, ...]:
    return (
        "O",
        *(f"{letter}-{name}" for name in types for letter in dict.fromkeys(LETTERS[scheme])),
    )


def are_tags(names: Iterable[Any]) -> bool:
    """Whether these labels mark entities, as parts of speech do not."""
    others = [name for name in names if isinstance(name, str) and name != "O"]
    return bool(others) and all(map(entity_type, others))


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
    """Tags in a forbidden order mark no entity, as in seqeval's strict mode.

    >>> entities_in(["B-PER", "I-PER", "O", "I-LOC"], OPENED)
    [(0, 2, 'PER')]
    """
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


def word_tags(firsts: Sequence[Any], lasts: Sequence[Any]) -> list[Any]:
    """Each word's tag, from those of its first and last subwords.

    The first decides, since some taggers learned no other. One that learned them all closes an
    entity on the last, so that counts too, unless the next word continues the entity.

    >>> word_tags(["B-LOC", "O"], ["E-LOC", "B-PER"])
    ['S-LOC', 'O']
    """
    tags, parts = list(firsts), map(parts_of, [*firsts, "O"])
    for word, ((letter, name), following) in enumerate(pairwise(parts)):
        goes_on = following in (("I", name), ("E", name))
        if letter in "BI" and parts_of(lasts[word]) == ("E", name) and not goes_on:
            tags[word] = f"{'S' if letter == 'B' else 'E'}-{name}"
    return tags


class SubwordTags:
    """Label ids over a word's subwords, which must mark the same entities as the words did.

    Only the first subword may open an entity, and only the last may close it. Labels that are no
    tags are repeated.

    >>> tags = SubwordTags(["B-LOC", "I-LOC", "E-LOC", "S-LOC"])
    >>> tags.on_subword(3, is_first=True, is_last=False), tags.of_word(0, 2)
    (0, 3)
    """

    def __init__(self, names: Sequence[str]) -> None:
        # A bare "S" is a tag only where every name is one, as in word segmentation.
        only_tags = "B" in names and all(map(is_tag, names))
        self._names = names
        self._parts = {  # whether it opens an entity, whether it closes one, and the rest of it
            number: (name[0] in "BSU", name[0] in "ELSU", name[1:])
            for number, name in enumerate(names)
            if entity_type(name) or (only_tags and name != "O")
        }
        self._numbers = {parts: number for number, parts in self._parts.items()}

    def on_subword(self, label: int, is_first: bool, is_last: bool) -> int:
        """The label of one subword of a word that has this label."""
        if label not in self._parts:
            return label
        opens, closes, rest = self._parts[label]
        wanted = opens and is_first, closes and is_last, rest
        if wanted not in self._numbers and rest.startswith("-"):
            name = self._names[label]
            letter = "B" if wanted[0] else "I" if not wanted[1] else "L" if name[0] == "U" else "E"
            raise InputError(
                f"With how='all', {name!r} continues as {letter + rest!r}, which is not in "
                "label_names. Add it, or use how='first'."
            )
        return label if wanted == self._parts[label] else self._numbers.get(wanted, label)

    def of_word(self, first: int, last: int) -> int:
        """The way back: the first subword's tag, which closes its entity if the last one's does."""
        if first not in self._parts or last not in self._parts:
            return first
        opens, closes, rest = self._parts[first]
        return self._numbers.get((opens, closes or self._parts[last][1], rest), first)
