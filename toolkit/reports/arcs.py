"""Relations as arcs over the words of their text."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from toolkit.core.places import Places, Span
from toolkit.reports.panels import Arcs, Strip, Tone

_MOST_ARCS = 400
_CONTEXT = 4  # words beside a span that are kept; a longer stretch becomes an ellipsis


def arcs_over(
    text: str, heads: Places, tails: Places, names: Sequence[str], lost: np.ndarray, row: int
) -> Arcs:
    """An arc for each relation, between the characters of its head and its tail."""
    title = "Arcs"
    count = min(len(names), _MOST_ARCS)
    if count < len(names):
        title += f" (the first {count:,} of {len(names):,})"
    spans = np.hstack([heads.chars, tails.chars])[:count].reshape(-1, 2)
    words = np.array(_words(text, spans.ravel().tolist()), np.int64).reshape(-1, 2)
    in_a_span = np.zeros(len(words), bool)
    for start, end in _ranges(words, spans):
        in_a_span[start:end] = True
    is_near = np.convolve(in_a_span, np.ones(2 * _CONTEXT + 1))[_CONTEXT:-_CONTEXT] > 0
    kept = is_near | np.append(True, is_near[:-1])
    words = words[kept]
    is_near = is_near[kept]
    labels = [text[a:b] if near else "…" for (a, b), near in zip(words, is_near, strict=True)]
    tones: list[Tone] = ["accent" if on else "plain" for on in in_a_span[kept]]
    line = Strip("Words", labels, tones, Places.of(len(words), row, chars=words))
    ends = _ranges(words, spans).reshape(-1, 4)
    shown = slice(count)
    return Arcs(title, line, names[shown], heads.take(shown), tails.take(shown), ends, lost[shown])


def _words(text: str, edges: Sequence[int]) -> list[Span]:
    """The text, parted at white space and at those edges. A blank text is one word."""
    cuts = pairwise(sorted({0, *edges, len(text)}))
    found = [word.span() for a, b in cuts for word in re.compile(r"\S+").finditer(text, a, b)]
    return found or [(0, len(text))]


def _ranges(words: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each span's words; the nearest one for a span that has none."""
    first = words[:, 1].searchsorted(spans[:, 0], "right").clip(max=len(words) - 1)
    return np.column_stack([first, np.maximum(words[:, 0].searchsorted(spans[:, 1]), first + 1)])
