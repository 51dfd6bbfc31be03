"""Computes which tokens a span of characters has. Words, entities and relations all use this.

A span's tokens run from the first to the last token that shares a letter with it, where a letter
is any character but white space. A blank token, such as a lone ▁, shares no letter, so it never
takes the label of the word after it.

`offsets` is what a tokenizer gives: each token's range of characters.
"""

import numpy as np

from toolkit.algorithms.ranges import numbers_in, running_total

# No white space lies past U+3000, so the last entry stands for all later characters.
_IS_LETTER = np.array([not chr(code).isspace() for code in range(0x3002)], np.int64)


def count_letters(text: str) -> np.ndarray:
    """How many letters lie before each character, and in the whole text.

    >>> count_letters("a bc").tolist()
    [0, 1, 1, 2, 3]
    """
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return running_total(_IS_LETTER.take(codes, mode="clip"))


def span_tokens(
    letters: np.ndarray, offsets: np.ndarray, is_blank: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    """Each span's range of tokens, or (0, 0) if it has none.

    Counted in letters, "shares a letter" is plain overlap. A span that is only white space takes
    the blank tokens that overlap it.

    >>> offsets = np.array([[0, 1], [2, 6], [6, 7]])  # a hero ##n
    >>> words = np.array([[0, 1], [2, 7]])
    >>> span_tokens(count_letters("a heron"), offsets, np.zeros(3, bool), words).tolist()
    [[0, 1], [1, 3]]
    """
    counted = letters[spans]
    ranges = overlapping(letters[offsets], ~is_blank, counted)
    only_space = (counted[:, 0] == counted[:, 1]).nonzero()[0]
    if len(only_space):
        ranges[only_space] = overlapping(offsets, is_blank, spans[only_space])
    return ranges


def overlapping(items: np.ndarray, is_wanted: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each span, the range from the first to the last wanted item that overlaps it, or (0, 0).

    The items are ranges that run from left to right, so two binary searches place every span.

    >>> items = np.array([[0, 2], [2, 4], [4, 6]])
    >>> overlapping(items, np.ones(3, bool), np.array([[1, 3], [7, 9]])).tolist()
    [[0, 2], [0, 0]]
    """
    numbers, starts, ends = _wanted(items, is_wanted)
    span_starts = spans[:, 0]
    span_ends = spans[:, 1]
    first = ends.searchsorted(span_starts, "right")
    last = starts.searchsorted(span_ends) - 1
    found = (first <= last) & (span_starts < span_ends)
    ranges = np.zeros((len(spans), 2), np.int64)
    ranges[:, 0][found] = numbers[first[found]]
    ranges[:, 1][found] = numbers[last[found]] + 1
    return ranges


def bare_characters(letters: np.ndarray, offsets: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """The positions of the letters that no token covers. They can be a sign of wrong offsets.

    >>> bare_characters(count_letters("a bc"), np.array([[2, 3]]), np.zeros(1, bool)).tolist()
    [0, 3]
    """
    _, starts, ends = _wanted(letters[offsets], ~is_blank)
    gap_starts = np.concatenate([letters[:1], ends])
    gap_ends = np.concatenate([starts, letters[-1:]])
    gaps = (gap_starts < gap_ends).nonzero()[0]
    if not len(gaps):
        return gaps
    return letters.searchsorted(numbers_in(gap_starts[gaps], gap_ends[gaps]), "right") - 1


def covered_characters(offsets: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """The way back: the characters of each range of tokens, or (0, 0) for an empty range.

    >>> covered_characters(np.array([[0, 1], [2, 6], [6, 7]]), np.array([[1, 3]])).tolist()
    [[2, 7]]
    """
    found = ranges[:, 0] < ranges[:, 1]
    characters = np.zeros((len(ranges), 2), np.int64)
    characters[found, 0] = offsets[ranges[found, 0], 0]
    characters[found, 1] = offsets[ranges[found, 1] - 1, 1]
    return characters


def _wanted(items: np.ndarray, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers, starts and ends of the wanted items that are not empty. Ends never go back."""
    starts = items[:, 0]
    ends = items[:, 1]
    numbers = (is_wanted & (starts < ends)).nonzero()[0]
    return numbers, starts[numbers], np.maximum.accumulate(ends[numbers])
