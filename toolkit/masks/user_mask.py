"""What the mask of someone else's batch says, and which of its tokens are padding.

The batch does not name its padding, and its mask may be the very thing that is wrong. So padding
is judged from the ids and the mask together.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.attention.flex_attention import create_mask

from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.core.ragged import ByRow
from toolkit.masks.mask import BAND

CLOSED = -1000  # an additive value at or below this hides its key; -10,000 is an old favourite
Coding = Literal["bool", "0/1", "additive", "rule"]


@dataclass(frozen=True, eq=False)
class UserMask(ByRow):
    """What a mask was meant to say, which is not always what a model will read.

    `keys` is B×T, true on tokens that anything may see. `cells` is B×T×T, true where any head or
    layer may attend, or None for a padding mask.
    """

    dimensions: int  # 0 without a mask
    coding: Coding
    keys: np.ndarray
    cells: np.ndarray | None = None

    @property
    def alone(self) -> np.ndarray:
        """B×T, true on tokens that see no other, and that no other sees."""
        if self.cells is None:
            return np.zeros(self.keys.shape, bool)
        return (self.cells.sum(axis=1) <= 1) & (self.cells.sum(axis=2) <= 1)

    def of(self, example: int) -> np.ndarray:
        """T×T, before a causal model hides later tokens."""
        if self.cells is not None:
            return self.cells[example]
        return np.broadcast_to(self.keys[example], self.keys.shape[1:] * 2)


def read_mask(mask: Any, shape: tuple[int, int], device: torch.device) -> UserMask:
    batch, width = shape
    if mask is None:
        return UserMask(0, "0/1", np.ones(shape, bool))
    if isinstance(mask, Mapping) and mask:
        parts = [read_mask(part, shape, device) for part in mask.values()]
        check_size((batch, width, width), 1)
        cells: Any = np.any([[part.of(row) for row in range(batch)] for part in parts], axis=0)
        return UserMask(parts[0].dimensions, parts[0].coding, np.any(cells, axis=1), cells)
    if callable(rule := getattr(mask, "mask_mod", mask)):
        cells = _cells_of_rule(rule, shape, device)
        return UserMask(4, "rule", np.any(cells, axis=1), cells)
    fits = isinstance(mask, torch.Tensor) and mask.ndim in (2, 3, 4) and mask.shape[-1] == width
    if (
        not fits
        or len(mask) not in (1, batch)
        or (mask.ndim > 2 and mask.shape[-2] not in (1, width))
    ):
        given = f"has shape {tuple(mask.shape)}" if hasattr(mask, "shape") else f"is {brief(mask)}"
        raise InputError(
            f"attention_mask {given}, and input_ids is {batch} × {width}. Give a B×T, B×T×T or "
            "B×H×T×T mask, or a mask_mod function."
        )
    coding = _coding(mask)
    opened = (mask > CLOSED if coding == "additive" else mask != 0).cpu().numpy()
    if mask.ndim == 2:
        return UserMask(2, coding, np.broadcast_to(opened, shape))
    check_size((batch, width, width), 1)
    cells = np.broadcast_to(opened.any(axis=1) if mask.ndim == 4 else opened, (*shape, width))
    return UserMask(mask.ndim, coding, np.any(cells, axis=1), cells)


def _coding(mask: torch.Tensor) -> Coding:
    if mask.dtype == torch.bool:
        return "bool"
    if (mask < 0).any():
        return "additive"
    if mask.ndim == 2 or not mask.is_floating_point():
        return "0/1"
    if not mask.any() or ((mask != 0) & (mask != 1)).any():
        return "additive"
    # A bias of 1 on some heads is all 0 and 1 too, but leaves tokens' own cells at 0.
    heads = mask.ndim == 4 and mask.shape[1] > 1
    return "additive" if heads and not mask.diagonal(0, 2, 3).any(-1).all() else "0/1"


def _cells_of_rule(rule: Any, shape: tuple[int, int], device: torch.device) -> np.ndarray:
    batch, width = shape
    check_size((batch, width, width), 1)
    check_size((width, width), 8)  # the checks keep several tables of this size
    cells = np.empty((*shape, width), bool)
    height = max(BAND // (batch * width), 1)
    for top in range(0, width, height):

        def band(b: Tensor, h: Tensor, q: Tensor, k: Tensor, top: int = top) -> Tensor:
            return rule(b, h, q + top, k)

        try:
            made = create_mask(band, batch, 1, min(height, width - top), width, device)
        except Exception as error:  # the function is the caller's
            raise InputError(
                f"The attention_mask function failed ({brief(error)}). Give a mask_mod(batch, "
                "head, query, key) whose tensors are on the device of input_ids."
            ) from error
        cells[:, top : top + height] = made[:, 0].bool().cpu().numpy()
    return cells


def previous(flags: ArrayLike) -> np.ndarray:
    """The value of the token before each one.

    >>> previous([[5, 6, 7]]).tolist()
    [[0, 5, 6]]
    """
    table = np.asarray(flags)
    return np.concatenate([np.zeros_like(table[:, :1]), table[:, :-1]], axis=1)


def following(flags: np.ndarray) -> np.ndarray:
    """The value of the token after each one."""
    return np.concatenate([flags[:, 1:], np.zeros_like(flags[:, :1])], axis=1)


def after_last(flags: np.ndarray) -> np.ndarray:
    """True after each row's last flag."""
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
    start = text[0]
    end = text[-1] + 1

    # Where padding is also the start or the stop token, the one next to the text may be meant.
    def joined(query: int, key: int, column: int) -> bool:
        cells = mask.of(example)
        return bool(cells[query, key] and cells[column, column])

    # Two of them are a doubled token, and not padding, where the mask hides the real padding.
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
    if (inside & previous(inside)).any():  # it is padded in the middle
        return np.zeros(ids.shape, bool)
    if (mask.keys & (ids == fillers[0])).any():  # the mask was not made from the ids
        return inside
    # The stop token is hidden wherever it stands, and its label shows where a text ends with it.
    ending = trailing & ~previous(trailing) & labelled
    only_that_one = not (trailing & labelled & ~ending).any() and (trailing & ~labelled).any()
    return inside | (ending & (inside.any() or only_that_one))
