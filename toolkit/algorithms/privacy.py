"""Computes a privacy mask, under which public tokens cannot look at secret ones.

The text is cut at each secret's edges, and each piece is tokenized by itself. So no public token,
and no public token's hidden state, depends on what a secret says. They do depend on how many secret
tokens there are, and where. The last token sees the secrets, and so does all that follows it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from toolkit.algorithms.mask_rules import Array, causal
from toolkit.algorithms.ranges import merged

Span = tuple[int, int]
Fault = tuple[str, int]  # what is wrong with a marker, and its position


def may_attend(
    q: Array, k: Array, query_is_secret: Array, key_is_secret: Array, query_is_last: Array
) -> Array:
    """The privacy rule. It is causal, and only a secret or the last token sees a secret.

    >>> q, k = np.arange(4)[:, None], np.arange(4)
    >>> is_secret = np.array([False, True, False, False])
    >>> may_attend(q, k, is_secret[q], is_secret[k], q == 3).astype(int).tolist()
    [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]]
    """
    return causal(q, k) & (~key_is_secret | query_is_secret | query_is_last)


def last_tokens(row_ends: np.ndarray, is_completion: np.ndarray) -> np.ndarray:
    """True on each prompt's last token and on its completion, in rows that lie end to end.

    >>> last_tokens(np.array([2, 5]), np.arange(5) == 4).astype(int).tolist()
    [0, 1, 0, 1, 1]
    """
    is_last = is_completion.copy()
    is_last[:-1] |= is_completion[1:]
    is_last[row_ends[row_ends > 0] - 1] = True
    return is_last


def secret_ranges(
    markers: Iterable[tuple[int, bool]], size: int
) -> tuple[tuple[Span, ...], tuple[Fault, ...]]:
    """The secrets and the misplaced markers, from each marker's position and whether it opens.

    A secret that is never closed runs to the end of the text, which is at `size`.

    >>> secret_ranges([(2, True), (4, False), (7, True)], size=9)
    (((2, 4), (7, 9)), (('unclosed_marker', 7),))
    """
    secrets = []
    faults = []
    opened = 0
    depth = 0
    for position, opens in markers:
        if opens and depth:
            faults.append(("nested_marker", position))
        elif opens:
            opened = position
        elif not depth:
            faults.append(("stray_marker", position))
        elif depth == 1:
            secrets.append((opened, position))
        depth = depth + 1 if opens else max(depth - 1, 0)
    if depth:
        secrets.append((opened, size))
        if not faults or faults[-1][0] != "nested_marker":
            faults.append(("unclosed_marker", opened))
    return tuple((start, end) for start, end in merged(secrets) if start < end), tuple(faults)


def absorb_spaces(
    text: str, secrets: Sequence[Span], cuts: Sequence[int], fixed: int | None = None
) -> tuple[tuple[Span, ...], tuple[int, ...]]:
    """The secrets and the cuts, after each secret has taken the space before it, as tokens do.

    A secret that begins at the position `fixed` takes no space.

    >>> absorb_spaces("I am Bo, hi", secrets=[(5, 7)], cuts=[5, 7])
    (((4, 7),), (4, 7))
    """
    starts = [start for start, _ in secrets if start != fixed]
    moved = {start: start - 1 for start in starts if text[start - 1 : start] == " "}
    wider = [(moved.get(start, start), end) for start, end in secrets]
    return tuple(wider), tuple([moved.get(cut, cut) for cut in cuts])


def secret_pieces(secrets: Sequence[Span], cuts: Sequence[int]) -> list[bool]:
    """For each piece between the cuts, whether it is secret. All of its tokens get that flag.

    A piece is secret if an odd number of the secrets' edges lie at or before its start.

    >>> secret_pieces(secrets=[(4, 7)], cuts=[4, 7])
    [False, True, False]
    """
    edges = [edge for secret in secrets for edge in secret]
    if edges == list(cuts):  # as is usual, so public and secret pieces take turns
        return [False, True] * len(secrets) + [False]
    return [False] + [bisect_right(edges, cut) % 2 == 1 for cut in cuts]


def trainable_tokens(sensitive: np.ndarray, completion: np.ndarray) -> np.ndarray:
    """True on the tokens whose loss does not depend on a secret, and on a public completion.

    A token is predicted from the position before it, so the token after a secret gets no loss. A
    completion sees the secrets by design. Rows may lie end to end: a first token is never trained.

    >>> sensitive = np.array([False, True, False, False, True, False])
    >>> completion = np.array([False, False, False, False, True, True])
    >>> trainable_tokens(sensitive, completion).astype(int).tolist()
    [1, 0, 0, 1, 0, 1]
    """
    follows_secret = np.zeros_like(sensitive)
    follows_secret[1:] = sensitive[:-1]
    return ~sensitive & (completion | ~follows_secret)
