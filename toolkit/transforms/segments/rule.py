"""Where a document is cut."""

import numpy as np


def cut_points(
    sentence_ends: np.ndarray, word_ends: np.ndarray, room: int, overlap: int = 0
) -> np.ndarray:
    """Rows of (context start, start, end), from one flag a subword for each kind of end.

    A segment ends at the last sentence end that fits, else at the last word end, else where its
    room runs out. Its context is the whole words, up to `overlap` subwords, just before it.
    """
    size = len(word_ends)
    sentences, words = (np.flatnonzero(np.r_[True, flags]) for flags in (sentence_ends, word_ends))
    words = np.append(words, size)
    rows, context, start = [], 0, 0
    while start < size:
        # Context gives way to the first new word, which it must never force to be cut.
        word_end = words[np.searchsorted(words, start, side="right")]
        earliest = max(start - overlap, word_end - room, context)
        context = min(words[np.searchsorted(words, earliest)], start)
        limit = min(context + room, size)
        fitting = (
            ends[np.searchsorted(ends, limit, side="right") - 1] for ends in (sentences, words)
        )
        end = next((end for end in fitting if end > start), limit)
        rows.append((context, start, end))
        start = end
    return np.array(rows, np.int64).reshape(-1, 3)
