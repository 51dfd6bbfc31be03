"""Computes which word each token belongs to, and which tokens get a word's label.

The words are joined into a text, which is tokenized once. `spans.span_tokens` then gives each
word's range of tokens, and everything here follows from those ranges. In the examples, "a heron"
has the tokens `a hero ##n`, so its ranges are (0, 1) and (1, 3).
"""

from typing import TypeVar

import numpy as np

from toolkit.algorithms.ranges import NONE, as_ranges, numbers_in, run_numbers

Column = TypeVar("Column", int, np.ndarray)  # of one row, or of each


def word_spans(sizes: np.ndarray, space_after: np.ndarray) -> np.ndarray:
    """Each word's characters in the joined text, from its size and whether a space follows it.

    >>> word_spans(np.array([1, 5, 1]), np.array([True, False, False])).tolist()  # "a heron."
    [[0, 1], [2, 7], [7, 8]]
    """
    ends = (sizes + space_after).cumsum() - space_after
    return as_ranges(ends - sizes, ends)


def edge_subwords(ranges: np.ndarray, how: str) -> np.ndarray:
    """Each word's "first" or "last" token, or NONE for a word that has no token.

    >>> edge_subwords(np.array([[0, 1], [1, 3], [0, 0]]), "last").tolist()
    [0, 2, -100]
    """
    starts = ranges[:, 0]
    ends = ranges[:, 1]
    tokens = starts if how == "first" else ends - 1
    return np.where(starts < ends, tokens, NONE)


def chosen_tokens(ranges: np.ndarray, how: str) -> tuple[np.ndarray, np.ndarray]:
    """Each word's "first" token, its "last", or else all of them; and the word of each.

    >>> tokens, words = chosen_tokens(np.array([[0, 1], [1, 3]]), "all")
    >>> tokens.tolist(), words.tolist()
    ([0, 1, 2], [0, 1, 1])
    """
    if how in ("first", "last"):
        tokens = edge_subwords(ranges, how)
        words = (tokens != NONE).nonzero()[0]
        return tokens[words], words
    starts = ranges[:, 0]
    ends = ranges[:, 1]
    return numbers_in(starts, ends), run_numbers(ends - starts)


def word_ids(ranges: np.ndarray, token_count: int, how: str = "all") -> np.ndarray:
    """Each chosen token's word, and NONE on the others. Of two words, the first gets a token.

    >>> word_ids(np.array([[0, 1], [1, 3]]), 3).tolist()
    [0, 1, 1]
    >>> word_ids(np.array([[0, 1], [1, 3]]), 3, "first").tolist()
    [0, 1, -100]
    """
    tokens, words = chosen_tokens(ranges, how)
    owners = np.full(token_count, NONE)
    owners[tokens] = words
    np.minimum.at(owners, tokens, words)
    return owners


def outvoted_words(ranges: np.ndarray, token_count: int, how: str) -> np.ndarray:
    """The words that lose one of their chosen tokens to an earlier word.

    >>> outvoted_words(np.array([[0, 1], [0, 2]]), 2, "first").tolist()
    [1]
    """
    tokens, words = chosen_tokens(ranges, how)
    return np.unique(words[word_ids(ranges, token_count, how)[tokens] != words])


def token_labels(labels: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each token, the label of the word that `owners` names, or else NONE.

    >>> token_labels(np.array([7, 8]), np.array([0, 1, NONE])).tolist()
    [7, 8, -100]
    """
    has_word = owners != NONE
    result = owners.astype(labels.dtype)
    result[has_word] = labels[owners[has_word]]
    return result


def start_and_stop(
    begin: Column, end: Column, added_before: int, added_after: int
) -> tuple[Column, Column]:
    """The tokens that a parser reads before and after the words of rows from `begin` to `end`.

    The start is the last token that was added before the text, or else the row's final token. The
    stop is the first token that was added after the text, or else the row's first token.

    >>> start_and_stop(0, 5, added_before=1, added_after=1)  # [CLS] a hero ##n [SEP]
    (0, 4)
    """
    start = begin + added_before - 1 if added_before else end - 1
    stop = end - added_after if added_after else begin
    return start, stop


def predicted_words(
    ids: np.ndarray,
    begins_word: np.ndarray,
    is_blank: np.ndarray,
    is_gold: np.ndarray,
    opens: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The way back where no words were given: each word's predicted label, first and last token.

    `ids` has a predicted label for each token. `is_gold` says if it is the right one, and `opens`
    if it opens an entity. A tagger that learned only first subwords gives noise on the others, so
    a word is read as a whole. Where all of its tokens are right, each is read by itself.

    >>> no = np.zeros(3, bool)
    >>> labels, first, last = predicted_words(np.array([0, 1, 0]), np.arange(3) < 2, no, no, no)
    >>> labels.tolist(), first.tolist(), last.tolist()
    ([0, 1, 0], [0, 1], [0, 2])
    """
    follows_blank = np.append(True, is_blank)[:-1]
    begins_word = begins_word | follows_blank
    words = np.cumsum((begins_word | is_blank) & ~follows_blank)
    is_alone = np.bincount(words, ~is_gold)[words] == 0
    # A tagger that was trained on the tokenizer's word_ids() puts a word's label on its lone ▁.
    takes_from_blank = follows_blank & ~is_alone & np.append(False, opens)[:-1]
    labels = np.where(takes_from_blank, np.roll(ids, 1), ids)
    kept = np.flatnonzero(is_alone | ~is_blank)
    is_first = (begins_word | is_alone)[kept]
    return labels, kept[is_first], kept[np.roll(is_first, -1)]
