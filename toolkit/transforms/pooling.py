"""One vector or one number for each word, from those of its tokens."""

from typing import Literal

import numpy as np
import torch

from toolkit.algorithms import alignment
from toolkit.core.errors import InputError, brief, check_choice

Pooling = Literal["first", "last", "mean", "sum"]


def pool(
    hidden: torch.Tensor, shape: tuple[int, int], ranges: np.ndarray, cells: np.ndarray, how: str
) -> torch.Tensor:
    """One entry for each range of tokens, from B×T×D states or B×T values; 0 for an empty range.

    Token `i` is cell `cells[i]` of the flattened batch, or is absent if that is negative.
    """
    check_choice("how", how, ("first", "last", "mean", "sum"))
    _check_shape(hidden, shape)
    tokens, words = alignment.chosen_tokens(ranges, how)
    is_present = cells[tokens] >= 0
    sources = torch.as_tensor(cells[tokens[is_present]], device=hidden.device)
    owners = torch.as_tensor(words[is_present], device=hidden.device)
    picked = hidden.flatten(0, 1)[sources]
    if hidden.is_floating_point():  # sums of half-precision numbers overflow
        picked = picked.to(torch.promote_types(hidden.dtype, torch.float32))
    else:
        picked = picked.long()
    total = picked.new_zeros(len(ranges), *hidden.shape[2:]).index_add(0, owners, picked)
    if how == "mean":
        counts = np.bincount(words[is_present], minlength=len(ranges)).clip(1)
        divisors = torch.as_tensor(counts, device=hidden.device)
        total = total / (divisors[:, None] if hidden.ndim == 3 else divisors)
    return total.to(hidden.dtype) if hidden.is_floating_point() else total


def _check_shape(hidden: object, shape: tuple[int, int]) -> None:
    batch, width = shape
    wanted = f"Give a tensor of {batch} × {width} × D states, or of {batch} × {width} values."
    if not isinstance(hidden, torch.Tensor):
        raise InputError(f"hidden is {brief(hidden)}. {wanted}")
    if hidden.ndim in (2, 3) and hidden.shape[:2] == shape:
        return
    advice = "Run the model on this result's model_inputs."
    if hidden.ndim == 3 and hidden.shape[:2] == (batch, 1):
        advice = (
            "An encoder-decoder, such as T5, gives its decoder's states as last_hidden_state. "
            "Take its encoder_last_hidden_state."
        )
    elif hidden.shape[:2] == (batch, width - 1):
        advice = (
            "The first token has no prediction, so put a column of zeros before the others, with "
            "torch.nn.functional.pad(values, (1, 0))."
        )
    raise InputError(f"hidden has the shape {tuple(hidden.shape)}. {wanted} {advice}")
