"""Computes tags from entities and entities from tags, and which orders of tags are legal.

A tag is O, or a letter and a type, as in B-LOC or B_LOC. A letter may open an entity (B), close one
(E or L), do both (S or U) or do neither (I or M). Word segmentation uses the letters with no type.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np

from toolkit.algorithms.alignment import token_labels
from toolkit.algorithms.ranges import NONE, numbers_in, run_numbers

Entity = tuple[int, int, str]  # start, end and type
Label = str | int | None  # only a string can be a tag

# For each scheme, the letters of an entity's inner, first and last token, and of a lone one.
LETTERS = {"BIO": "IBIB", "BIOES": "IBES", "BILOU": "IBLU", "IO": "IIII"}
# How strictly tags are read: an I- may open an entity (IOB1), only a B- may, or it must end too.
LOOSE, OPENED, CLOSED = range(3)
STRICTNESS = {"IO": LOOSE, "BIO": OPENED, "BIOES": CLOSED, "BILOU": CLOSED}
MISSING = -1  # stands for a tag that is needed and is not among the names
_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?")
_USUAL_LETTER = str.maketrans("MLU", "IES")


def is_tag(label: str) -> bool:
    """Whether it is O, or a tag's letter with or without a type.

    >>> is_tag("B"), is_tag("NOUN")
    (True, False)
    """
    return label == "O" or _TAG.fullmatch(label) is not None


def entity_type(label: str) -> str:
    """The type that a label marks, or "" if it is no tag of an entity.

    >>> [entity_type(label) for label in ("B-LOC", "I_PER", "O", "B", "NOUN")]
    ['LOC', 'PER', '', '', '']
    """
    found = _TAG.fullmatch(label)
    return (found and found[2]) or ""


@lru_cache(maxsize=4096)
def parts_of(tag: Label) -> tuple[str, str]:
    """A tag's letter, as B, I, E or S, and its type.

    >>> parts_of("L-LOC"), parts_of("NOUN")
    (('E', 'LOC'), ('O', ''))
    """
    if isinstance(tag, str) and (name := entity_type(tag)):
        return tag[0].translate(_USUAL_LETTER), name
    return "O", ""


def tag_names(types: Iterable[str], scheme: str) -> tuple[str, ...]:
    """Every tag of those types in that scheme, in the order of their ids.

    >>> tag_names(["LOC"], "BIOES")
    ('O', 'B-LOC', 'I-LOC', 'E-LOC', 'S-LOC')
    """
    letters = scheme.replace("O", "")
    return "O", *(f"{letter}-{name}" for name in types for letter in letters)


def are_tags(labels: Iterable[Label]) -> bool:
    """Whether these labels mark entities, as parts of speech do not.

    >>> are_tags(["O", "B-LOC"]), are_tags(["NOUN"])
    (True, False)
    """
    others = [label for label in labels if isinstance(label, str) and label != "O"]
    return bool(others) and all(map(entity_type, others))


def span_winners(spans: np.ndarray, ranges: np.ndarray, token_count: int) -> np.ndarray:
    """For each span: itself if it keeps its range of tokens, a span that took some, or else -1.

    A token has one tag. So the span with the most characters goes first, and takes only free ones.

    >>> span_winners(np.array([[0, 3], [0, 8]]), np.array([[0, 1], [0, 2]]), 2).tolist()
    [1, 1]
    """
    starts = ranges[:, 0]
    ends = ranges[:, 1]
    winners = np.where(starts < ends, np.arange(len(ranges)), -1)
    if not np.count_nonzero(np.sort(starts)[1:] < np.sort(ends)[:-1]):  # no two overlap
        return winners
    owners = np.full(token_count, -1)
    for span in (spans[:, 0] - spans[:, 1]).argsort(kind="stable").tolist():
        wanted = owners[starts[span] : ends[span]]
        if (rival := wanted.max(initial=-1)) >= 0:
            winners[span] = rival
        else:
            wanted[:] = span
    return winners


def span_tags(ranges: np.ndarray, ids: np.ndarray, outside: int, token_count: int) -> np.ndarray:
    """Each token's tag, from ranges that do not overlap. Other tokens get the tag `outside`.

    `ids` has each range's tag for an inner, a first, a last and a lone token, as `LETTERS` does.

    >>> span_tags(np.array([[1, 3]]), np.array([[2, 1, 2, 1]]), 0, 4).tolist()  # O B I O
    [0, 1, 2, 0]
    """
    starts = ranges[:, 0]
    ends = ranges[:, 1]
    tokens = numbers_in(starts, ends)
    spans = run_numbers(ends - starts)
    tags = np.full(token_count, outside)
    tags[tokens] = ids[spans, _places(tokens, ranges[spans])]
    return tags


def strictness_of(rows: Iterable[Sequence[Label]], names: Iterable[Label] = ()) -> int:
    """The strictest reading that some tag calls for. IOB1 has a B- only after the same type.

    >>> strictness_of([["I-LOC", "B-LOC"]]) == LOOSE, strictness_of([["O", "B-LOC"]]) == OPENED
    (True, True)
    """
    rows = list(rows)
    if any(parts_of(tag)[0] in "ES" for tag in {*names, *chain.from_iterable(rows)}):
        return CLOSED
    for row in rows:
        for (_, earlier), (letter, name) in pairwise(map(parts_of, ["O", *row])):
            if letter == "B" and earlier != name:
                return OPENED
    return LOOSE


def entities_in(tags: Sequence[Label], strictness: int) -> list[Entity]:
    """The entities that tags mark. Tags in a forbidden order mark none, as in strict seqeval.

    >>> entities_in(["B-PER", "I-PER", "O", "I-LOC"], OPENED)
    [(0, 2, 'PER')]
    """
    entities = []
    start = 0
    open_type = ""
    for position, (letter, name) in enumerate(map(parts_of, [*tags, "O"])):
        goes_on = letter in "IE" and name == open_type
        if open_type and not goes_on:
            if strictness < CLOSED:
                entities.append((start, position, open_type))
            open_type = ""
        if letter in "BS" or (letter == "I" and not goes_on and strictness == LOOSE):
            start = position
            open_type = name
        if letter in "ES" and open_type:
            entities.append((start, position + 1, name))
            open_type = ""
    return entities


def illegal_tags(tags: Sequence[Label], strictness: int) -> Iterator[tuple[int, str]]:
    """The position of each tag that its scheme forbids, and if its entity is unopened or unclosed.

    >>> list(illegal_tags(["O", "I-LOC"], OPENED))
    [(1, 'unopened')]
    """
    if strictness == LOOSE:
        return
    parts = map(parts_of, ["O", *tags, "O"])
    for position, ((earlier_letter, earlier), (letter, name)) in enumerate(pairwise(parts)):
        is_open = earlier_letter in "BI"
        goes_on = letter in "IE" and is_open and name == earlier
        if letter in "IE" and not goes_on:
            yield position, "unopened"
        elif strictness == CLOSED and is_open and not goes_on:
            yield position - 1, "unclosed"


def subword_tags(
    labels: np.ndarray, ranges: np.ndarray, owners: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """A label for every subword, from each word's label and range, and each subword's word.

    Only a word's first subword may open an entity, and only its last may close it. A label that is
    no tag is repeated.

    >>> names = ["B-LOC", "I-LOC", "E-LOC", "S-LOC"]
    >>> subword_tags(np.array([3]), np.array([[0, 3]]), np.array([0, 0, 0]), names).tolist()
    [0, 1, 2]
    """
    roles = _roles(names)
    numbers = {role: number for number, role in roles.items()}
    table = np.arange(len(names))[:, None].repeat(4, axis=1)  # inner, first, last and lone
    for number, (opens, closes, rest) in roles.items():
        if_lacking = MISSING if rest.startswith("-") else number
        wanted = [(False, False, rest), (opens, False, rest), (False, closes, rest)]
        for place, role in enumerate(wanted):
            if role != roles[number]:
                table[number, place] = numbers.get(role, if_lacking)

    tags = token_labels(labels, owners)
    tokens = np.flatnonzero(tags != NONE)
    tags[tokens] = table[tags[tokens], _places(tokens, ranges[owners[tokens]])]
    return tags


def word_tags(firsts: Sequence[int], lasts: Sequence[int], names: Sequence[str]) -> list[int]:
    """The way back: each word's first subword's label, which closes its entity if the last does.

    >>> word_tags([0], [2], ["B-LOC", "I-LOC", "E-LOC", "S-LOC"])
    [3]
    """
    roles = _roles(names)
    numbers = {role: number for number, role in roles.items()}
    labels = list(firsts)
    for word, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        if first in roles and last in roles:
            opens, closes, rest = roles[first]
            labels[word] = numbers.get((opens, closes or roles[last][1], rest), first)
    return labels


def predicted_tags(firsts: Sequence[Label], lasts: Sequence[Label]) -> list[Label]:
    """Each word's tag, from what a tagger predicts for its first and its last subword.

    The first decides, since some taggers learned no other. One that learned them all closes an
    entity on the last, so that counts too, unless the next word continues the entity.

    >>> predicted_tags(["B-LOC", "O"], ["E-LOC", "B-PER"])
    ['S-LOC', 'O']
    """
    tags = list(firsts)
    parts = map(parts_of, [*firsts, "O"])
    for word, ((letter, name), following) in enumerate(pairwise(parts)):
        goes_on = following in (("I", name), ("E", name))
        if letter in "BI" and parts_of(lasts[word]) == ("E", name) and not goes_on:
            tags[word] = f"S-{name}" if letter == "B" else f"E-{name}"
    return tags


def _places(tokens: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Where each token lies in its range: 0 if inner, 1 if first, 2 if last, and 3 if alone."""
    is_first = tokens == ranges[:, 0]
    is_last = tokens == ranges[:, 1] - 1
    return is_first + 2 * is_last


def _roles(names: Sequence[str]) -> dict[int, tuple[bool, bool, str]]:
    """For each tag's id: whether it opens an entity, whether it closes one, and the rest of it."""
    # A bare "S" is a tag only where every name is one, as in word segmentation.
    only_tags = "B" in names and all(map(is_tag, names))
    return {
        number: (name[0] in "BSU", name[0] in "ELSU", name[1:])
        for number, name in enumerate(names)
        if entity_type(name) or (only_tags and name != "O")
    }
