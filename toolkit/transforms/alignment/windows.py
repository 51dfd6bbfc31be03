"""An alignment cut into windows. Each word belongs to the row that has its first token."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.core.ragged import Ragged
from toolkit.core.tags import Entity
from toolkit.tokens.batch import TokenBatch, Words
from toolkit.transforms.entities import windows


def in_windows(
    whole: TokenBatch, entities: Sequence[Sequence[Entity]], overlap: int
) -> tuple[TokenBatch, np.ndarray]:
    """The rows, and for each the range of its example's words that it owns."""
    assert whole.words is not None
    words, ids = whole.words.tokens, whole.own_ids
    ranges = words.values + ids.bounds[words.rows, None]
    firsts = np.maximum.accumulate(ranges[:, 0])  # a word with no token stays with the one before
    starts = np.zeros(len(ids.values) + 1, bool)
    # A lone ▁ belongs to no word, and is cut off with the word after it.
    starts[np.append(0, np.maximum.accumulate(ranges[:, 1]))] = True
    marked = [
        (firsts[first + a], ranges[first + a : first + b, 1].max())
        for first, found in zip(words.bounds.tolist(), entities, strict=False)
        for a, b, _ in found
    ]
    places = windows.cut_places(starts[:-1], np.array(marked, np.int64).reshape(-1, 2))
    cuts = windows.windows_of(ids.like(places), whole.layout, overlap)
    examples, start, owned, _, end = cuts.T
    is_first = np.diff(examples, prepend=-1) > 0
    bounds = np.where(
        is_first,
        words.bounds[examples],
        firsts.searchsorted(owned).clip(words.bounds[examples], words.bounds[examples + 1]),
    )
    bounds = np.append(bounds, len(firsts))
    rows = Ragged(ranges, bounds)
    own = (ranges - start[rows.rows, None]).clip(0, (end - start)[rows.rows, None]) * (
        words.values[:, 1:] > 0
    )
    numbers = np.column_stack([bounds[:-1], bounds[1:]]) - words.bounds[examples, None]
    texts = [
        whole.words.texts[x][a:b]
        for x, (a, b) in zip(examples.tolist(), numbers.tolist(), strict=True)
    ]
    row_words = Words(texts, rows.like(whole.words.chars.values), rows.like(own))
    return replace(windows.windowed(whole, cuts), words=row_words), numbers
