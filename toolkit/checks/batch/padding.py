"""Which tokens of someone else's batch are padding.

The batch does not say, and its mask may be the very thing that is wrong. So padding is judged from
the ids and the mask together.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from toolkit.masks.user_batch import UserMask


def previous(flags: Any) -> np.ndarray:
    """The value of the token before each one."""
    return np.pad(flags, ((0, 0), (1, 0)))[:, :-1]


def following(flags: np.ndarray) -> np.ndarray:
    return np.pad(flags, ((0, 0), (0, 1)))[:, 1:]


def after_last(flags: np.ndarray) -> np.ndarray:
    return ~np.maximum.accumulate(flags[:, ::-1], axis=1)[:, ::-1]


def real_tokens(
    ids: np.ndarray,
    mask: UserMask,
    pad: int | None,
    starts: Collection[int],
    stops: Collection[int | None],
) -> np.ndarray:
    """Padding is what a padding mask hides, and a run of padding ids at either end."""
    return np.stack(
        [_real(row, mask, n, pad, pad in starts, pad in stops) for n, row in enumerate(ids)]
    )


def _real(
    ids: np.ndarray, mask: UserMask, example: int, pad: int | None, starts: bool, stops: bool
) -> np.ndarray:
    seen = mask.keys[example]
    real = seen.copy() if mask.cells is None else np.ones(len(ids), bool)
    text = np.flatnonzero(ids != pad)
    if not len(text):
        return real & (starts or stops) & seen & (seen.sum() == 1)
    start, end = text[0], text[-1] + 1

    # Where padding is also the start or the stop token, the one next to the text may be meant.
    def joined(query: int, key: int, column: int) -> bool:
        cells = mask.of(example)
        return bool(cells[query, key] and cells[column, column])

    # Two that are seen, in a row that cannot be padded or whose padding is hidden, are doubled.
    hides_padding = not mask.keys.all()
    if stops and end < len(ids) and joined(end, end - 1, end):
        end += 2 if seen[end:].sum() == 2 and hides_padding and mask.cells is None else 1
    if starts and start and joined(start, start - 1, start - 1):
        start -= 2 if seen[:start].sum() == 2 and (len(mask.keys) == 1 or hides_padding) else 1
    real[:start] = real[end:] = False
    return real


def hidden_text(
    ids: np.ndarray,
    mask: UserMask,
    pad: int | None,
    stops: Collection[int | None],
    labelled: np.ndarray,
) -> np.ndarray:
    """The tokens that a padding mask hides, though they are not padding."""
    hidden = ~mask.keys & mask.keys.any(axis=1, keepdims=True)
    if mask.dimensions != 2 or mask.coding == "additive" or not hidden.any():
        return np.zeros(ids.shape, bool)
    trailing = after_last(mask.keys)
    inside = hidden & ~trailing & np.maximum.accumulate(mask.keys, axis=1)
    fillers = np.unique(ids[hidden])
    if len(fillers) > 1:  # a collator pads with one id, though not always with the tokenizer's
        at_ends = np.concatenate([ids[:, end][hidden[:, end]] for end in (0, -1)])
        return hidden & (ids != (pad if pad in fillers or not len(at_ends) else at_ends[0]))
    if fillers[0] not in stops:
        return inside & (ids != pad) & ~previous(inside) & ~following(inside)
    if (mask.keys & (ids == fillers[0])).any() or (inside & previous(inside)).any():
        return np.zeros(ids.shape, bool)  # not made from the ids, or padded in the middle
    # The stop token is hidden wherever it stands, and its label shows where a text ends with it.
    ending = trailing & ~previous(trailing) & labelled
    only_that_one = not (trailing & labelled & ~ending).any() and (trailing & ~labelled).any()
    return inside | (ending & (inside.any() or only_that_one))
