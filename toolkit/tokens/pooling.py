"""From one vector a token to one vector a word."""

from typing import Any, Literal

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, check_choice
from toolkit.core.ragged import Ragged, expand

Pooling = Literal["first", "last", "mean"]


def chosen_tokens(ranges: np.ndarray, how: str) -> Ragged:
    """Of each word's range of tokens: the first, the last, or else all of them."""
    start, end = ranges.T
    if how == "first":
        return expand(start, np.minimum(start + 1, end))
    return expand(np.maximum(end - 1, start) if how == "last" else start, end)


def pool(
    hidden: Any, shape: tuple[int, int], ranges: np.ndarray, cells: np.ndarray | None, how: str
) -> torch.Tensor:
    """One vector for each range of tokens, from B×T×D states; zeros for an empty range.

    Token `i` is cell `cells[i]` of the flattened batch (cell `i` without `cells`), or is absent
    if that is negative.
    """
    check_choice("how", how, ("first", "last", "mean"))
    if not isinstance(hidden, torch.Tensor) or hidden.ndim != 3 or hidden.shape[:2] != shape:
        got = f"has shape {tuple(hidden.shape)}" if hasattr(hidden, "shape") else brief(hidden)
        raise InputError(
            f"hidden {got}. Give a {shape[0]} × {shape[1]} × D tensor, such as the "
            "last_hidden_state of a model run on this result's model_inputs."
        )
    tokens = chosen_tokens(ranges, how)
    sources = tokens.values if cells is None else cells[tokens.values]
    words, sources = tokens.rows[sources >= 0], sources[sources >= 0]
    counts = np.bincount(words, minlength=len(ranges)).clip(1)
    word, source, count = (
        torch.as_tensor(x, device=hidden.device) for x in (words, sources, counts)
    )
    # Sums of half-precision numbers overflow.
    picked = hidden.flatten(0, 1)[source].to(torch.promote_types(hidden.dtype, torch.float32))
    total = picked.new_zeros(len(ranges), hidden.shape[2]).index_add(0, word, picked)
    return (total / count[:, None]).to(hidden.dtype)
