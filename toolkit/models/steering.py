"""Relations as a bias on chosen attention heads of a stock encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.masks.user_batch import runnable
from toolkit.models.forward import device_of, evaluating, reader_of, states
from toolkit.models.inputs import first_columns, padded
from toolkit.models.mask_forms import MaskForm
from toolkit.models.traits import Traits, back_end, mask_form_of, traits_of
from toolkit.transforms.relations.result import RelationMatrices, on_heads, painted


@dataclass(frozen=True, eq=False)
class Steering:
    """`chosen` has a flag for each head, and `biases` a number for each relation name."""

    chosen: torch.Tensor
    biases: torch.Tensor
    restrict: bool

    def inputs(
        self, ids: np.ndarray, real: np.ndarray, kinds: torch.Tensor, traits: Traits, form: MaskForm
    ) -> dict[str, Any]:
        """`kinds` is B×T×T: 0 for no relation, else one more than the index of its name."""
        device, (batch, width) = kinds.device, ids.shape
        inputs = padded(ids, real, traits, device, always_number=True)
        check_size((batch, traits.heads, width, width), form.dtype.itemsize)
        chosen = self.chosen.to(device)[:, None, None]
        table = torch.nn.functional.pad(self.biases.to(device), (1, 0))
        bias = torch.where(chosen, table[kinds].to(form.dtype)[:, None], 0)
        allowed = inputs["attention_mask"].bool()[:, None, None, :].expand(bias.shape)
        if self.restrict:
            allowed = allowed & ((kinds > 0)[:, None] | ~chosen)
        return inputs | {
            "attention_mask": form.additive(allowed, first_columns(real, device), bias)
        }


def steered_inputs(
    result: RelationMatrices, model: Any, *, heads: Any, bias: Any, restrict: bool
) -> dict[str, Any]:
    """With an encoder-decoder this runs the encoder, so that the bias reaches nothing else."""
    steering = steering_of(model, result.names, heads, bias, restrict)
    ids, real, traits = result._ids(), result._layout.real, traits_of(model)
    kinds = named_cells(result, device_of(model))
    inputs = steering.inputs(ids, real, kinds, traits, mask_form_of(model))
    if traits.rebuilds_itself:
        with evaluating(model):
            states(reader_of(model), runnable(inputs, kinds.device))
    if not traits.encoder_decoder:
        return inputs
    inputs.pop("decoder_input_ids", None)
    encoded = reader_of(model)(**inputs, return_dict=True)
    return padded(ids, real, traits, kinds.device) | {"encoder_outputs": encoded}


def named_cells(result: RelationMatrices, device: Any) -> torch.Tensor:
    """Like `dense`, but it tells names apart even where the result is binary."""
    cells, relation = result._rectangles[:, :5], result._rectangles[:, 5]
    rectangles = np.column_stack([cells, result._kinds.values[relation] + 1])
    return painted(result._layout.real.shape, rectangles, device)


def steering_of(model: Any, names: Sequence[str], heads: Any, bias: Any, restrict: Any) -> Steering:
    """The options, checked against the model."""
    mask_form_of(model).require()
    traits = traits_of(model)
    if traits.causal:
        raise InputError(
            f"{traits.name} is causal, so every relation to a later token would be lost. "
            "Steer an encoder, such as BERT, RoBERTa or BART's."
        )
    if back_end(model) not in ("eager", "sdpa"):
        raise InputError(
            f"The attention back end {back_end(model)!r} may give every head the same mask. "
            "Call model.set_attn_implementation('sdpa') first."
        )
    flag = torch.ones((1, 1, 1), dtype=torch.bool)
    chosen = on_heads(flag, traits.heads, [0] if heads is None else heads).flatten()
    if bias is None:
        bias = 0.0 if restrict else 1.0
    return Steering(chosen, _biases(bias, names, mask_form_of(model).dtype), bool(restrict))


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
