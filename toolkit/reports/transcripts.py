"""Trained text in a line that a notebook can store."""

from collections.abc import Sequence

import numpy as np

from toolkit.core.places import Span
from toolkit.tokens.pieces import visible

_MOST_SPANS, _CONTEXT, _TRAINED = 4, 32, 64  # the last two count characters


def runs_of(flags: np.ndarray) -> list[Span]:
    """The range of each run of true flags.

    >>> runs_of(np.array([0, 1, 1, 0, 1], bool))
    [(1, 3), (4, 5)]
    """
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def trained_text(text: str, spans: Sequence[Span]) -> str:
    """The text with each span in ⟦ ⟧. Of a long stretch, only what is near a bracket is kept.

    >>> trained_text("When? At dawn.", [(6, 14)])
    'When? ⟦At dawn.⟧'
    """
    parts, end = [], 0
    for start, stop in spans[:_MOST_SPANS]:
        before, trained, end = text[end:start], text[start:stop], stop
        if len(trained) > _TRAINED:
            trained = f"{trained[: _TRAINED // 2]}…{trained[-_TRAINED // 2 :]}"
        parts += [before if len(before) <= _CONTEXT else f"…{before[-_CONTEXT:]}", f"⟦{trained}⟧"]
    parts.append(text[end : end + _CONTEXT] + "…" * (len(text) - end > _CONTEXT))
    return " ".join(map(visible, "".join(parts).split(" ")))
