"""Computes an extractive answer's labels in each window, and the best answer from a model's scores.

An answer is a range of its context's tokens, and so is a window.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def holds_answer(answers: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Whether each window holds all of its answer.

    >>> holds_answer(np.array([[3, 5], [3, 5]]), np.array([[0, 4], [3, 7]])).tolist()
    [False, True]
    """
    first, end = answers.T
    return (first < end) & (windows[:, 0] <= first) & (end <= windows[:, 1])


def answer_positions(
    answers: np.ndarray, windows: np.ndarray, first_tokens: np.ndarray, classifiers: np.ndarray
) -> np.ndarray:
    """Each answer's first and last token in its row, where the window begins at `first_tokens`.

    A row that lacks the whole answer points at its classification token, such as [CLS].

    >>> answers, windows = np.array([[3, 5], [3, 5]]), np.array([[0, 4], [3, 7]])
    >>> answer_positions(answers, windows, np.array([4, 4]), np.array([0, 0])).tolist()
    [[0, 0], [4, 5]]
    """
    shifts = first_tokens - windows[:, 0]
    positions = answers - [0, 1] + shifts[:, None]
    return np.where(holds_answer(answers, windows)[:, None], positions, classifiers[:, None])


def best_span(starts: np.ndarray, ends: np.ndarray, longest: int) -> tuple[float, int, int]:
    """The highest sum of a start's and an end's score within `longest` tokens, and those tokens.

    >>> best_span(np.array([5.0, 1, 0]), np.array([0, 0, 9.0]), longest=2)
    (10.0, 1, 2)
    """
    before = min(longest, len(starts)) - 1
    padded = np.pad(starts, (before, 0), constant_values=-np.inf)
    starts_in_reach = sliding_window_view(padded, before + 1)  # one row for each end
    totals = starts_in_reach.max(axis=1) + ends
    last = int(totals.argmax())
    first = last - before + int(starts_in_reach[last].argmax())
    return float(totals[last]), max(first, 0), last
