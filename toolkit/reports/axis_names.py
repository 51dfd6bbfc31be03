"""The names along a matrix's axis, at any scale. The widget and the figures both draw these.

Tokens are named where they fit, else words, else the parts that the matrix is about. Where even
those do not fit, neighbours share a name. Lengths are counted in the strip's items, and a `pitch`
is the number of items that one line of text covers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from toolkit.core.places import unit_ranges
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Strip

LANES = 3  # brackets side by side, for spans that overlap
_WORD_DRIFT = 1.5  # lines that a word's name may lie from the word
_PART_DRIFT = 12  # the same for a part, so that twelve in one corner are all named
_JOINED = 8  # items that are spelled in one name; no axis has room for more
_FEWEST_LINES = 4
_MOST_LINES = 1024
_RUNG = 1.2  # the ratio between the pitches of a ladder
_MARKUP = re.compile(r"<\|\w+\|>|↵")  # of a chat template, which would crowd out the role
_LOOSE_MARK = re.compile(r" (?=[,.;:!?](?: |$))")  # the space that tokenizing put before it
_CUT_CHARACTER = re.compile(r".‹[2-9]/\d›|‹1/\d›")


@dataclass(frozen=True, eq=False)
class Names:
    """Labels that do not overlap if a line of text covers at most `pitch` items.

    Attributes:
        noun: what is named, such as "words" or "secrets".
        ranges: N×2, the items under each label's bracket.
        at: where each label's middle lies. The middle of item 0 is 0.5.
        lanes: how far out each bracket lies, from 0.
    """

    pitch: float
    noun: str
    labels: Sequence[str]
    ranges: np.ndarray
    at: np.ndarray
    lanes: np.ndarray


@dataclass(frozen=True, eq=False)
class _Level:
    """Things that an axis could name, in the order of their middles.

    With `is_text`, neighbours that touch read as one text. Otherwise they are listed with commas.
    """

    noun: str
    labels: Sequence[str]
    ranges: np.ndarray
    is_text: bool = True

    @cached_property
    def middles(self) -> np.ndarray:
        return self.ranges.mean(axis=1)


def axes_of(matrix: Matrix) -> tuple[Strip, Strip]:
    """The rows and the columns. Under an overlay, they have its parts."""
    if not isinstance(matrix, DenseMatrix) or matrix.overlay is None:
        return matrix.rows, matrix.columns
    rows = replace(matrix.rows, parts=matrix.overlay.rows.parts or matrix.rows.parts)
    columns = replace(matrix.columns, parts=matrix.overlay.columns.parts or matrix.columns.parts)
    return rows, columns


def is_a_list(strip: Strip) -> bool:
    """Whether its items are neither tokens nor words, but such as phrases or layers."""
    return strip.ids is None and not strip.places.words.any()


def names_at(strip: Strip, pitch: float) -> Names:
    """The finest names that fit."""
    if pitch <= 1:
        items = np.arange(len(strip))
        lanes = np.zeros_like(items)
        return Names(1, "tokens", strip.labels, unit_ranges(items), items + 0.5, lanes)
    words = _words(strip)
    return _fitting(words, _parts(strip, words), len(strip), pitch)


def ladder(strip: Strip) -> list[Names]:
    """The names for every scale at which tokens do not fit, finest first."""
    words = _words(strip)
    parts = _parts(strip, words)
    rungs = []
    lines = min(len(strip) / 1.1, _MOST_LINES)
    while lines >= _FEWEST_LINES:
        rungs.append(_fitting(words, parts, len(strip), len(strip) / lines))
        lines /= _RUNG
    return rungs


def _fitting(words: _Level, parts: _Level | None, length: int, pitch: float) -> Names:
    def fits(middles: np.ndarray, drift: float) -> bool:
        if len(middles) * pitch > length:
            return False
        return np.abs(spread(middles, pitch, length) - middles).max() <= drift * pitch

    lines = max(int(length / pitch), 1)
    if not words.is_text:
        parts = words
    if fits(words.middles, _WORD_DRIFT):
        level = words
    elif parts is None:
        # Stretches of text only say where one is, so every other line is enough.
        level = _shared(replace(words, noun="text"), length / max(lines // 2, 1))
    elif fits(parts.middles, _PART_DRIFT):
        level = parts
    else:
        stretch = length / lines
        while stretch > 1 and fits(parts.middles[_firsts(parts, stretch / _RUNG)], _PART_DRIFT / 3):
            stretch /= _RUNG
        level = _shared(parts, stretch)
    at = spread(np.maximum.accumulate(level.middles), pitch, length)
    return Names(pitch, level.noun, level.labels, level.ranges, at, _lanes(level.ranges))


def spread(middles: np.ndarray, sizes: float | np.ndarray, length: float) -> np.ndarray:
    """Ascending middles, moved as little as it takes for things of those sizes not to overlap.

    >>> spread(np.array([0.5, 5.0, 5.0]), 2, 10).tolist()
    [1.0, 4.0, 6.0]
    """
    sizes = np.broadcast_to(sizes, middles.shape)
    packed = sizes.cumsum() - sizes / 2
    slack = middles - packed
    pushed_on = np.maximum.accumulate(slack)
    pushed_back = np.minimum.accumulate(slack[::-1])[::-1]
    return packed + ((pushed_on + pushed_back) / 2).clip(0, length - sizes.sum())


def _firsts(level: _Level, stretch: float) -> np.ndarray:
    """The first thing in each stretch of that length that has any."""
    return np.flatnonzero(np.diff(level.middles // stretch, prepend=-1))


def _shared(level: _Level, stretch: float) -> _Level:
    """One name for all that lie in each stretch of that length."""
    firsts = _firsts(level, stretch)
    starts = np.minimum.reduceat(level.ranges[:, 0], firsts)
    ends = np.maximum.reduceat(level.ranges[:, 1], firsts)
    touches = ((level.ranges[1:, 0] == level.ranges[:-1, 1]) & level.is_text).tolist()
    labels = []
    for first, end in pairwise([*firsts.tolist(), len(level.labels)]):
        label = level.labels[first]
        for index in range(first + 1, min(end, first + _JOINED)):
            label += (" " if touches[index - 1] else ", ") + level.labels[index]
        label = _LOOSE_MARK.sub("", label)
        labels.append(label + "…" if end - first > _JOINED else label)
    return _Level(level.noun, labels, np.column_stack([starts, ends]))


def _lanes(ranges: np.ndarray) -> np.ndarray:
    """Shorter brackets lie nearer to the matrix."""
    lanes = np.zeros(len(ranges), np.int64)
    if (ranges[1:, 0] >= ranges[:-1, 1]).all():
        return lanes
    depth = np.zeros(ranges.max(), np.int64)
    for index in np.argsort(ranges[:, 1] - ranges[:, 0], kind="stable").tolist():
        under = slice(*ranges[index])
        lanes[index] = depth[under].max()
        depth[under] = lanes[index] + 1
    return lanes.clip(max=LANES - 1)


def _words(strip: Strip) -> _Level:
    """The words that the strip's places give, or else those that its tokens spell."""
    if strip.ids is None:
        items = unit_ranges(np.arange(len(strip)))
        if is_a_list(strip):
            return _Level("groups", strip.labels, items, is_text=False)
        return _Level("words", strip.labels, items)
    labels = strip.labels
    numbers = strip.places.words
    if numbers.any():
        goes_on = (numbers[1:, 0] == numbers[:-1, 0]) & (numbers[1:, 1] > 0) & (numbers[:-1, 1] > 0)
    elif any(label.startswith("␣") for label in labels):
        goes_on = np.array([b[:1].isalnum() and a[-1:] != "↵" for a, b in pairwise(labels)], bool)
    else:
        goes_on = np.array([label.startswith("##") for label in labels[1:]], bool)
    is_added = np.zeros(len(strip), bool) if strip.is_added is None else strip.is_added
    goes_on &= ~is_added[1:] & ~is_added[:-1]
    goes_on |= is_added[1:] & (strip.ids[1:] == strip.ids[:-1])  # padding has one name
    starts = np.flatnonzero(np.append(True, ~goes_on))[: len(strip)]
    edges = [*starts.tolist(), len(strip)]
    words = [
        labels[start] if is_added[start] else _spelled(labels[start:end])
        for start, end in pairwise(edges)
    ]
    return _Level("words", words, np.column_stack([starts, edges[1:]]))


def _spelled(pieces: Sequence[str]) -> str:
    """
    >>> _spelled(["hero", "##ine"]), _spelled(["␣caf", "é‹1/2›", "é‹2/2›"])
    ('heroine', 'café')
    """
    word = pieces[0] + "".join(piece.removeprefix("##") for piece in pieces[1:])
    if "‹" in word:
        word = _CUT_CHARACTER.sub("", word)
    return word.replace("␣", " ").strip() or pieces[0]


def _parts(strip: Strip, words: _Level) -> _Level | None:
    """The strip's parts, as far as it holds them."""
    if strip.parts is None:
        return None
    own = strip.places.tokens
    wanted = strip.parts.places.tokens
    if not own.any():
        own = strip.places.chars
        wanted = strip.parts.places.chars
    items = np.flatnonzero(own[:, 0] < own[:, 1])
    first = np.maximum.accumulate(own[items, 1]).searchsorted(wanted[:, 0], "right")
    last = np.maximum.accumulate(own[items, 0]).searchsorted(wanted[:, 1])
    held = np.flatnonzero((first < last) & (wanted[:, 0] < wanted[:, 1]))
    if not len(held):
        return None
    ranges = np.column_stack([items[first[held]], items[last[held] - 1] + 1])
    order = np.argsort(ranges.sum(axis=1), kind="stable")
    numbers = held[order].tolist()
    if strip.parts.labels is None:
        labels = _first_words(ranges[order], words)
    else:
        labels = [strip.parts.labels[number] for number in numbers]
    if strip.parts.are_numbered:
        labels = [f"{number}: {label}" for number, label in zip(numbers, labels, strict=True)]
    return _Level(strip.parts.noun, labels, ranges[order])


def _first_words(ranges: np.ndarray, words: _Level) -> list[str]:
    firsts = words.ranges[:, 1].searchsorted(ranges[:, 0], "right").tolist()
    ends = words.ranges[:, 0].searchsorted(ranges[:, 1]).tolist()
    labels = []
    for first, end in zip(firsts, ends, strict=True):
        text = " ".join(words.labels[first : min(end, first + _JOINED)])
        text = " ".join(_MARKUP.sub(" ", text).split()) or text
        text = _LOOSE_MARK.sub("", text)
        labels.append(text + "…" if end - first > _JOINED else text)
    return labels
