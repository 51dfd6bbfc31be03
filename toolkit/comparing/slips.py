"""The usual slips in hand-written preprocessing. One is named only if it explains every entry.

For each slip, the right array is put through that slip, and the outcome must be the given array.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from toolkit.comparing.comparison import Compared, Rows, differ
from toolkit.core.places import NONE
from toolkit.masks.arrays import MATRICES

Slips = Iterator[tuple[str, np.ndarray]]  # what to say of an array, and what it would then be
_MOST_TOKENS = 8192  # a longer matrix is compared band by band, and is never held whole
_WORD_RULES = (r"\S+", r"\w+|[^\w\s]")


def slip_of(compared: Compared) -> str:
    """The start of a sentence on what is wrong with the array."""
    kind = compared.a.kind
    said = "differs"
    if kind in MATRICES and len(compared.columns[0]) <= _MOST_TOKENS:
        said = _matrix_slip(compared)
    elif kind in ("values", "positions"):
        given, right = compared.both()
        if compared.name == "labels":
            return _label_slip(compared, given, right)
        slips = _value_slips if kind == "values" else _position_slips
        outcomes = slips(compared, given, right)
        said = next((said for said, outcome in outcomes if np.array_equal(given, outcome)), said)
    return f"{compared.name} {said}"


def _matrix_slip(compared: Compared) -> str:
    everything = np.arange(len(compared.columns[0]))
    given, right = compared.cells(everything, everything)
    row = compared.columns[0].searchsorted(compared.entries[0].index[0])
    for said, outcome in _matrix_slips(compared, given, right):
        if differ(given[:, row], outcome[:, row]).any():  # one row rules most slips out
            continue
        if not differ(given, outcome)[:, compared.queries].any():
            return said
    return "differs"


def _shifts(rows: Rows) -> Iterator[tuple[str, int]]:
    """What is easily left out when tokens are counted, and how many tokens it is."""
    probe = rows.b.tokens.probe
    if probe.prefix:
        yield (
            f"is shifted, because {' '.join(probe.labels(probe.prefix))} was not counted",
            len(probe.prefix),
        )
    if len(rows.columns) and rows.columns[0] > 0:
        yield "is shifted, because the padding on the left was not counted", int(rows.columns[0])


def _matrix_slips(compared: Compared, given: np.ndarray, right: np.ndarray) -> Slips:
    is_mask = compared.b.kind == "mask"
    yield "is transposed", right.swapaxes(1, 2)
    if is_mask:
        yield "is inverted, open where it should be closed", ~right
    for said, count in _shifts(compared.rows):
        # The last rows and columns of a mask have nothing to take their place.
        shifted = right.copy() if is_mask else np.zeros_like(right)
        shifted[:, :-count, :-count] = right[:, count:, count:]
        yield said, shifted
    for first, at in _by_word(compared):
        if np.array_equal(first, at) or given[:, :, at[-1] + 1 :].any():
            continue  # it would change nothing, or there are cells past the last word's number
        by_word = np.zeros_like(right)
        by_word[:, at[:, None], at] = right[:, first[:, None], first]
        yield "is indexed by word, and not by token", by_word


def _value_slips(compared: Compared, given: np.ndarray, right: np.ndarray) -> Slips:
    blank = compared.blank
    if right.dtype == bool:
        yield "is inverted", ~right
    if blank is None or right.dtype == object:
        return
    yield from _other_blank(given, right)
    for said, count in _shifts(compared.rows):
        yield said, np.append(right[count:], np.full(count, blank, right.dtype))
    for first, at in _by_word(compared):
        by_word = np.full_like(right, blank)
        by_word[at] = right[first]
        yield "is indexed by word, and not by token", by_word


def _position_slips(compared: Compared, given: np.ndarray, right: np.ndarray) -> Slips:
    yield from _other_blank(given, right)
    for said, count in _shifts(compared.rows):
        yield said, np.where(right == NONE, NONE, right - count)
    if len(right) > 1:
        for start in (0, *compared.rows.columns[: len(compared.rows.b.tokens.probe.prefix) + 1]):
            yield "counts words, and not tokens", start + np.arange(len(right))
    word_ids = compared.rows.b.named.get("word_ids")
    if word_ids is not None:
        ours, theirs = compared.rows.matched
        words = word_ids.values(compared.rows.other_row, theirs)
        yield "gives each word's first subword", ours[_firsts(words)]
        yield "gives each word's last subword", ours[::-1][_firsts(words[::-1])]


def _other_blank(given: np.ndarray, right: np.ndarray) -> Slips:
    is_blank = right == NONE
    if is_blank.sum() > 1:
        filler = given[is_blank][0]
        yield f"has {filler} in place of {NONE}", np.where(is_blank, filler, right)


def _by_word(compared: Compared) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each word's first token, and where word numbers would put it, among the compared columns."""
    rows = compared.rows
    theirs = compared.columns[1]
    start = int(compared.columns[0].searchsorted(rows.columns[:1]).sum())
    for words in _word_numbers(rows, theirs):
        first = _firsts(words)
        for offset in {0, start, start + len(rows.b.tokens.probe.prefix)}:
            if offset + len(first) <= len(theirs):
                yield first, offset + np.arange(len(first))


def _word_numbers(rows: Rows, columns: np.ndarray) -> Iterator[np.ndarray]:
    """The word of each of those tokens of `b`, for each way in which its words may be counted."""
    if "word_ids" in rows.b.named:
        yield rows.b.named["word_ids"].values(rows.other_row, columns)
        return
    text = rows.b.tokens.texts[rows.other_row]
    chars = rows.b.strip(rows.other_row, columns, "").places.chars
    splits = [[word.start() for word in re.finditer(rule, text)] for rule in _WORD_RULES]
    if rows.a.words is not None:
        splits.append(_starts_in(text, rows.a.words[rows.row]))
    for starts in splits:
        numbers = np.searchsorted(starts, chars[:, 1]) - 1
        yield np.where(chars[:, 0] < chars[:, 1], numbers, NONE)


def _starts_in(text: str, words: Sequence[str]) -> list[int]:
    starts = []
    end = 0
    for word in words:
        starts.append(max(text.find(word, end), end))
        end = starts[-1] + len(word)
    return starts


def _firsts(words: np.ndarray) -> np.ndarray:
    """The index of each word's first token.

    >>> _firsts(np.array([-100, 0, 1, 1, -100])).tolist()
    [1, 2]
    """
    numbers, firsts = np.unique(words, return_index=True)
    return firsts[numbers >= 0]


def _label_slip(compared: Compared, given: np.ndarray, right: np.ndarray) -> str:
    blank = str(NONE) if right.dtype == object else NONE
    has_label = given != blank
    needs_label = right != blank
    ours = given[has_label]
    theirs = right[needs_label]
    on_the_right_tokens = np.array_equal(has_label, needs_label)
    shifts = {}
    if compared.b.holds_tokens:  # each label is its own token, so only their places can be off
        shifts["one token"] = [(has_label, needs_label), (given, right)]
    else:
        if on_the_right_tokens and compared.rows.b.words is not None:
            shifts["one word"] = [(ours, theirs)]
        shifts["one token"] = [(given, right)]
    for unit, pairs in shifts.items():
        for a, b in pairs:
            for when, late, early in ("late", a, b), ("early", b, a):
                if np.array_equal(late[1:], early[:-1]) and len(set(early[:-1].tolist())) > 1:
                    return f"Your labels are {unit} {when}"
    if compared.b.holds_tokens:
        return "Your labels differ"
    if np.array_equal(given[needs_label], theirs):
        return "Your labels are also on tokens that should have none, such as later subwords"
    if len(theirs) > 1 and np.array_equal(ours[: len(theirs)], theirs) and not on_the_right_tokens:
        return "Your labels are one for each word, but lie on one token after another"
    if np.array_equal(ours, right[has_label]):
        return "Your labels leave out some tokens"
    pairs_of_ids = set(zip(given.tolist(), right.tolist(), strict=True))
    is_renamed = len(pairs_of_ids) == len(set(given.tolist())) == len(set(right.tolist()))
    if on_the_right_tokens and is_renamed and sum(a != b for a, b in pairs_of_ids) > 1:
        return "Your labels number the names in another order"
    return "Your labels differ"
