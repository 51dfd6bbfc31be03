"""Computes where a long document is cut into segments that a model can hold.

The document is one run of subwords. Each has two flags: whether a word ends with it, and whether a
sentence does. A segment ends at the last sentence end that fits, or else at the last word end, or
else where its room runs out.
"""

from bisect import bisect_left, bisect_right

import numpy as np

from toolkit.algorithms.alignment import chosen_tokens, word_ids
from toolkit.algorithms.ranges import NONE, as_ranges


def cut_points(
    sentence_ends: np.ndarray, word_ends: np.ndarray, room: int, overlap: int = 0
) -> np.ndarray:
    """For each segment: where its context starts, where its own subwords start, and its end.

    The context repeats the whole words, up to `overlap` subwords, that come just before it.

    >>> cut_points(np.array([0, 1, 0, 0, 1], bool), np.ones(5, bool), room=4).tolist()
    [[0, 0, 2], [2, 2, 5]]
    """
    size = len(word_ends)
    sentences = [0, *(sentence_ends.nonzero()[0] + 1).tolist()]
    words = [0, *(word_ends.nonzero()[0] + 1).tolist(), size]
    segments = []
    context = 0
    start = 0
    while start < size:
        # The context gives way to the first new word, which it must never force to be cut.
        first_word_end = words[bisect_right(words, start)]
        earliest = max(start - overlap, first_word_end - room, context)
        context = min(words[bisect_left(words, earliest)], start)

        limit = min(context + room, size)
        end = sentences[bisect_right(sentences, limit) - 1]
        if end <= start:
            end = words[bisect_right(words, limit) - 1]
        if end <= start:
            end = limit
        segments.append((context, start, end))
        start = end
    return np.array(segments, np.int64).reshape(-1, 3)


def run_ends(numbers: np.ndarray) -> np.ndarray:
    """True on the last subword of each word or sentence, from each subword's number of one.

    >>> run_ends(np.array([0, 1, 1])).tolist()
    [True, False, True]
    """
    is_end = np.empty(len(numbers), bool)
    is_end[:-1] = numbers[1:] != numbers[:-1]
    is_end[-1:] = True
    return is_end


def subword_words(ranges: np.ndarray, subword_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each subword's word, and whether a word ends with it, from each word's range of subwords.

    A subword between words, such as a lone ▁, goes with the word after it, or else the last word.

    >>> words, ends = subword_words(np.array([[0, 1], [2, 3]]), 3)
    >>> words.tolist(), ends.tolist()
    ([0, 1, 1], [True, False, True])
    """
    subwords, claimants = chosen_tokens(ranges, "all")
    words = word_ids(ranges, subword_count)
    words[words == NONE] = len(ranges)
    words = np.minimum.accumulate(words[::-1])[::-1]
    words[words == len(ranges)] = claimants.max(initial=NONE)
    is_end = run_ends(words)
    goes_on = subwords + 1 < ranges[claimants, 1]  # a second word may share this subword
    is_end[subwords[goes_on]] = False
    return words, is_end


def mention_subwords(ranges: np.ndarray, mentions: np.ndarray) -> np.ndarray:
    """Each mention's range of subwords, from its range of words. It is NONE if it has none.

    >>> mention_subwords(np.array([[0, 1], [1, 3], [3, 4]]), np.array([[1, 3]])).tolist()
    [[1, 4]]
    """
    kept = np.flatnonzero(ranges[:, 0] < ranges[:, 1])  # a tokenizer may erase a word
    first, end = kept.searchsorted(mentions).T
    starts = np.append(ranges[kept, 0], 0)
    ends = np.append(0, np.maximum.accumulate(ranges[kept, 1]))
    subwords = as_ranges(starts[first], ends[end])
    subwords[first >= end] = NONE
    return subwords
