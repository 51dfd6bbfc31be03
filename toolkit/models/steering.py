"""Relations as a bias on chosen attention heads of a stock encoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.masks.feed import Bias, on_heads, paint
from toolkit.models.mask_forms import MaskForm
from toolkit.models.traits import Traits
from toolkit.models.types import AdditiveMask


def steered_mask(
    bias: Bias, allowed: torch.Tensor, begin: torch.Tensor, traits: Traits, form: MaskForm
) -> AdditiveMask:
    """The B×H×T×T additive mask. `allowed` is B×T×T, or B×1×T for a padding mask."""
    chosen, weights = checked_steering(bias, traits, form)
    chosen = chosen.to(allowed.device)[:, None, None]
    batch, _, width = allowed.shape
    check_size((batch, traits.heads, width, width), form.dtype.itemsize)
    kinds = paint((batch, width), bias.rectangles, allowed.device)
    table = torch.nn.functional.pad(weights.to(allowed.device), (1, 0))  # id 0 is no relation
    added = torch.where(chosen, table[kinds].to(form.dtype)[:, None], 0)
    allowed = allowed[:, None].expand(added.shape)
    if bias.restrict:
        allowed = allowed & ((kinds > 0)[:, None] | ~chosen)
    itself = torch.eye(width, dtype=torch.bool, device=allowed.device)
    return form.additive(allowed | itself, begin, added)


def checked_steering(
    bias: Bias, traits: Traits, form: MaskForm
) -> tuple[torch.Tensor, torch.Tensor]:
    """A flag for each head and a weight for each name, if this model can be steered."""
    form.require()
    if traits.causal:
        raise InputError(
            f"{traits.name} is causal, so every relation to a later token would be lost. "
            "Steer an encoder, such as BERT, RoBERTa or BART's."
        )
    if form.back_end not in ("eager", "sdpa"):
        raise InputError(
            f"The attention back end {form.back_end!r} may give every head the same mask. "
            "Call model.set_attn_implementation('sdpa') first."
        )
    flag = torch.ones((1, 1, 1), dtype=torch.bool)
    chosen = on_heads(flag, traits.heads, [0] if bias.heads is None else bias.heads).flatten()
    weights = bias.weights
    if weights is None:
        weights = 0.0 if bias.restrict else 1.0
    return chosen, _biases(weights, bias.names, form.dtype)


def _biases(bias: Any, names: Sequence[str], dtype: torch.dtype) -> torch.Tensor:
    if isinstance(bias, Mapping):
        if odd := [name for name in names if name not in bias]:
            raise InputError(f"bias has no number for {odd[0]!r}. Give one for each name, or 0.")
        bias = [bias[name] for name in names]
    try:
        if isinstance(bias, list | tuple) and any(isinstance(x, torch.Tensor) for x in bias):
            device = next(x.device for x in bias if isinstance(x, torch.Tensor))
            numbers = torch.stack([torch.as_tensor(x, device=device).reshape(()) for x in bias])
        else:
            numbers = torch.as_tensor(bias)
        numbers = numbers.float().expand(len(names))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"bias is {brief(bias)}. Give one number, a dictionary from names to numbers, or a "
            f"list or tensor with one number for each of {brief(list(names))}."
        ) from None
    if not numbers.detach().to(dtype).isfinite().all():
        raise InputError(
            f"bias is {brief(bias)}, which is not finite in {dtype}. Give a smaller number; "
            "restrict=True hides unrelated tokens altogether."
        )
    return numbers
