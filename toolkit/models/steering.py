"""Relations as a bias on chosen attention heads of a stock encoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief, counted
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
    added = table[:, kinds].to(form.dtype).transpose(0, 1).contiguous()
    allowed = allowed[:, None].expand(added.shape)
    if bias.restrict:
        allowed = allowed & ((kinds > 0)[:, None] | ~chosen)
    itself = torch.eye(width, dtype=torch.bool, device=allowed.device)
    return form.additive(allowed | itself, begin, added)


def checked_steering(
    bias: Bias, traits: Traits, form: MaskForm
) -> tuple[torch.Tensor, torch.Tensor]:
    """A flag for each head, and heads × names of weights, if this model can be steered."""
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
    weights = bias.weights
    if weights is None:
        weights = 0.0 if bias.restrict else 1.0
    numbers = _biases(weights, bias.names, form.dtype)
    heads = bias.heads
    if heads is None:
        heads = range(traits.heads) if numbers.ndim == 2 else [0]
    heads = as_list(heads, "heads", "a list, such as [0]")
    chosen = on_heads(torch.ones((1, 1, 1), dtype=torch.bool), traits.heads, heads).flatten()
    if numbers.ndim == 1:
        return chosen, torch.where(chosen.to(numbers.device)[:, None], numbers, 0)
    if not len(numbers) == len(heads) == chosen.sum():
        raise InputError(
            f"bias has {counted(len(numbers), 'row')} for {counted(int(chosen.sum()), 'head')}. "
            "Give one row for each of heads=, and name each head once. Without heads=, give a row "
            "for each head of the model."
        )
    rows = torch.tensor(heads, dtype=torch.int64, device=numbers.device)
    return chosen, numbers.new_zeros(traits.heads, len(bias.names)).index_add(0, rows, numbers)


def _biases(bias: Any, names: Sequence[str], dtype: torch.dtype) -> torch.Tensor:
    """One number for each name, or a row of those for each head."""
    if isinstance(bias, Mapping) and (odd := [name for name in names if name not in bias]):
        raise InputError(f"bias has no number for {odd[0]!r}. Give one for each name, or 0.")
    try:
        if isinstance(bias, Mapping):
            numbers = _stacked([bias[name] for name in names]).movedim(0, -1)
        else:
            numbers = _stacked(bias)
        rows = numbers.shape[:1] if numbers.ndim > 1 else ()
        numbers = numbers.expand(*rows, len(names))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"bias is {brief(bias)}. Give one number, a dictionary from names to numbers, or a "
            f"list or tensor with one number for each of {brief(list(names))}, or a row of those "
            "for each head."
        ) from None
    if not numbers.detach().to(dtype).isfinite().all():
        raise InputError(
            f"bias is {brief(bias)}, which is not finite in {dtype}. Give a smaller number; "
            "restrict=True hides unrelated tokens altogether."
        )
    return numbers


def _stacked(values: Any) -> torch.Tensor:
    """Nested lists as one float tensor, through which gradients reach any tensor in them."""
    if not isinstance(values, list | tuple) or not values:
        return torch.as_tensor(values).float()
    parts = [_stacked(value) for value in values]
    # A parameter of shape (1,) is one number, and not a row.
    pairs = zip(parts, values, strict=True)
    parts = [x.squeeze(0) if isinstance(given, torch.Tensor) else x for x, given in pairs]
    device = next((x.device for x in parts if x.device.type != "cpu"), "cpu")
    return torch.stack(torch.broadcast_tensors(*(part.to(device) for part in parts)))
