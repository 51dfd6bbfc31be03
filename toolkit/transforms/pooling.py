"""One vector for each word, from a model's states for its tokens."""

from typing import Literal

import numpy as np
import torch

from toolkit.algorithms import alignment
from toolkit.core.errors import InputError, brief, check_choice

Pooling = Literal["first", "last", "mean"]


def pool(
    hidden: torch.Tensor, shape: tuple[int, int], ranges: np.ndarray, cells: np.ndarray, how: str
) -> torch.Tensor:
    """One vector for each range of tokens, from B×T×D states. An empty range gets zeros.

    Token `i` is cell `cells[i]` of the flattened batch, or is absent if that is negative.
    """
    check_choice("how", how, ("first", "last", "mean"))
    if not isinstance(hidden, torch.Tensor) or hidden.ndim != 3 or hidden.shape[:2] != shape:
        got = f"has shape {tuple(hidden.shape)}" if hasattr(hidden, "shape") else brief(hidden)
        raise InputError(
            f"hidden {got}. Give a {shape[0]} × {shape[1]} × D tensor, such as the "
            "last_hidden_state of a model run on this result's model_inputs."
        )
    tokens, words = alignment.chosen_tokens(ranges, how)
    is_present = cells[tokens] >= 0
    sources = torch.as_tensor(cells[tokens[is_present]], device=hidden.device)
    owners = torch.as_tensor(words[is_present], device=hidden.device)
    counts = np.bincount(words[is_present], minlength=len(ranges)).clip(1)
    # Sums of half-precision numbers overflow.
    picked = hidden.flatten(0, 1)[sources].to(torch.promote_types(hidden.dtype, torch.float32))
    total = picked.new_zeros(len(ranges), hidden.shape[2]).index_add(0, owners, picked)
    return (total / torch.as_tensor(counts[:, None], device=hidden.device)).to(hidden.dtype)
