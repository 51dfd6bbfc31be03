"""From spans to tags. Every token of a span is tagged, and of two that overlap the longer wins."""

from collections.abc import Sequence

import numpy as np

from toolkit.core.errors import InputError
from toolkit.core.ragged import expand
from toolkit.core.tags import LETTERS, parts_of
from toolkit.transforms.spans.placed import PlacedSpans

FIRST, INNER, LAST, LONE = range(4)


def winners(chars: np.ndarray, ranges: np.ndarray, tokens: int) -> np.ndarray:
    """For each span, itself if it keeps its tokens, else the span that took one; -1 if it has none.

    `ranges` counts the tokens of all texts, end to end.
    """
    result = np.where(ranges[:, 0] < ranges[:, 1], np.arange(len(ranges)), -1)
    by_start = np.flatnonzero(result >= 0)[np.argsort(ranges[result >= 0, 0], kind="stable")]
    if (ranges[by_start[1:], 0] >= ranges[by_start[:-1], 1]).all():
        return result
    owners = np.full(tokens, -1)
    for span in np.argsort(chars[:, 0] - chars[:, 1], kind="stable").tolist():
        wanted = owners[slice(*ranges[span])]
        if (rival := wanted.max(initial=-1)) >= 0:
            result[span] = rival
        else:
            wanted[:] = span
    return result


def tag_ids(placed: PlacedSpans, names: Sequence[str], scheme: str) -> np.ndarray:
    """Each token's tag, from its span's type and from where in that span it lies."""
    tokens = expand(*placed.ranges[placed.kept].T)
    is_first, is_last = tokens.positions == 0, tokens.positions == tokens.lengths[tokens.rows] - 1
    places = np.select([is_first & is_last, is_first, is_last], [LONE, FIRST, LAST], INNER)
    spans = placed.kept[tokens.rows]
    ids = _tag_table(placed.types, names, scheme)[spans, places]
    if (ids < 0).any():
        span, place = spans[ids < 0][0], places[ids < 0][0]
        tag = f"{LETTERS[scheme][place]}-{placed.types[span]}"
        raise InputError(
            f"Example {placed.chars.rows[span]} needs the tag {tag!r}, which is not in "
            "label_names. Add it, or pass the scheme that they are in."
        )
    labels = np.full(len(placed.ids), names.index("O"))
    labels[tokens.values] = ids
    return labels


def _tag_table(types: Sequence[str], names: Sequence[str], scheme: str) -> np.ndarray:
    """For each span, the ids of its first, inner, last and lone tags; -1 where there is none."""
    numbers = {parts_of(name): number for number, name in enumerate(names)}
    rows = {
        x: [numbers.get(parts_of(f"{letter}-{x}"), -1) for letter in LETTERS[scheme]]
        for x in set(types)
    }
    return np.array([rows[name] for name in types], np.int64).reshape(-1, 4)
