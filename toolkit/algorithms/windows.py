"""Computes the windows of a long text: rows that a model can hold, and that share some tokens.

For tagging, each token is *owned* by one row, where it is labelled and predicted. In any other row
it is only context. For questions, windows slide along at a fixed step, as a tokenizer's do.
"""

from itertools import pairwise

import numpy as np

from toolkit.algorithms.ranges import numbers_in, run_numbers

IN_A_WORD, IN_AN_ENTITY, FREE = range(3)  # how good a place for a cut is, from worst to best


def cut_places(begins_word: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """How good it is to cut before each token. `entities` are ranges of tokens.

    >>> cut_places(np.array([True, True, False, True]), np.array([[1, 4]])).tolist()
    [2, 2, 0, 1]
    """
    places = np.where(begins_word, FREE, IN_A_WORD)
    starts, ends = entities.T
    inside = numbers_in(np.minimum(starts + 1, ends), ends)
    places[inside] = np.minimum(places[inside], IN_AN_ENTITY)
    return places


def cut_windows(places: np.ndarray, bounds: np.ndarray, room: int, overlap: int) -> np.ndarray:
    """Rows of (text, start, first owned token, end of the owned tokens, end).

    Text `n` has the tokens from `bounds[n]` to `bounds[n + 1]`. A cut goes to the last of the best
    places that fit, and half of the overlap lies on each side of it.

    >>> cut_windows(np.full(6, FREE), np.array([0, 6]), room=4, overlap=2).tolist()
    [[0, 0, 0, 3, 4], [0, 2, 3, 6, 6]]
    """
    after = overlap // 2
    before = overlap - after
    rows = []
    for text, (start, text_end) in enumerate(pairwise(bounds.tolist())):
        owned = start
        while text_end - start > room:
            earliest = start + before + 1
            latest = start + room - after
            cut = latest - int(places[earliest : latest + 1][::-1].argmax())
            rows.append((text, start, owned, cut, cut + after))
            start = cut - before
            owned = cut
        rows.append((text, start, owned, text_end, text_end))
    return np.array(rows, np.int64).reshape(-1, 5)


def window_tokens(
    starts: np.ndarray, owned: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens of all rows, end to end, and whether each is only context.

    `owned` has the range of tokens that each row owns.

    >>> owned = np.array([[0, 2], [2, 3]])
    >>> tokens, is_context = window_tokens(np.array([0, 1]), owned, np.array([2, 3]))
    >>> tokens.tolist(), is_context.tolist()
    ([0, 1, 1, 2], [False, False, True, False])
    """
    tokens = numbers_in(starts, ends)
    rows = run_numbers(ends - starts)
    return tokens, (tokens < owned[:, 0][rows]) | (tokens >= owned[:, 1][rows])


def owning_rows(windows: np.ndarray, tokens: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """The row that owns each of these tokens, each of which is in that one of the `texts`.

    >>> windows = np.array([[0, 0, 0, 3, 4], [0, 2, 3, 6, 6]])
    >>> owning_rows(windows, np.array([2, 3]), np.array([0, 0])).tolist()
    [0, 1]
    """
    rows = windows[:, 2].searchsorted(tokens, "right") - 1
    last_rows = windows[:, 0].searchsorted(texts, "right") - 1
    return np.minimum(rows, last_rows)  # an empty text begins where the next one does


def window_counts(sizes: np.ndarray, rooms: np.ndarray, overlap: int) -> np.ndarray:
    """How many sliding windows each text needs, where each row has that much room for it.

    >>> window_counts(np.array([3, 7]), np.array([4, 4]), overlap=1).tolist()
    [1, 2]
    """
    steps = np.maximum(rooms - overlap, 1)
    left_over = np.maximum(sizes - rooms, 0)
    return 1 + (left_over + steps - 1) // steps


def sliding_windows(
    sizes: np.ndarray, rooms: np.ndarray, counts: np.ndarray, overlap: int, side: str = "right"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's text, start and end, for the first `counts` windows of each text.

    With `side="left"` they slide from the text's end to its start.

    >>> texts, starts, ends = sliding_windows(np.array([7]), np.array([4]), np.array([2]), 1)
    >>> starts.tolist(), ends.tolist()
    ([0, 3], [4, 7])
    """
    texts = run_numbers(counts)
    sizes = sizes[texts]
    rooms = rooms[texts]
    starts = numbers_in(counts * 0, counts) * (rooms - overlap)
    ends = np.minimum(starts + rooms, sizes)
    if side == "left":
        return texts, sizes - ends, sizes - starts
    return texts, starts, ends
