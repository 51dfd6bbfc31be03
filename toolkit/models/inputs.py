"""Keyword arguments that a model reads correctly. They hold no labels: collators add those."""

from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief
from toolkit.models.forward import device_of
from toolkit.models.mask_forms import MaskForm
from toolkit.models.traits import Traits, back_end, mask_form_of, traits_of
from toolkit.transforms.privacy.result import PrivacyMasks, dense_mask
from toolkit.transforms.result import Result


def plain_inputs(result: Result, model: Any) -> dict[str, Any]:
    """Ids and a padding mask, with position ids and decoder inputs where they are needed."""
    return padded(result._ids(), result._layout.real, traits_of(model), device_of(model))


def masked_inputs(masks: PrivacyMasks, model: Any) -> dict[str, Any]:
    """The same, with the privacy mask in the form that this model honours."""
    form, traits = mask_form_of(model).require(), traits_of(model)
    ids, real, device = masks._ids(), masks._layout.real, device_of(model)
    if back_end(model) != "flex_attention":
        return private(ids, masks._roles(), traits, form, device)
    check_causal(traits)
    inputs = padded(ids, real, traits, device, always_number=True)
    begin, rule = first_columns(real, device), masks.to(device).mask_mod()
    return inputs | {"attention_mask": form.blocks(rule, begin, real.shape[1])}


def padded(
    ids: np.ndarray, real: np.ndarray, traits: Traits, device: Any, *, always_number: bool = False
) -> dict[str, Any]:
    """Some models count positions from the 2D mask, so `always_number` goes with a 4D one."""
    check_fit(ids, traits)
    arrays = {"input_ids": ids, "attention_mask": real}
    left = np.flatnonzero(real.argmax(axis=1))
    if len(left) and not traits.pads_left:
        raise InputError(
            f"Example {left[0]} is padded on the left, which changes what {traits.name} computes "
            "for its real tokens. Pad on the right, with padding_side='right'."
        )
    if traits.first_position is not None and (len(left) or always_number):
        arrays["position_ids"] = (real.cumsum(axis=1) - 1) * real + traits.first_position
    if traits.decoder_start is not None:
        arrays["decoder_input_ids"] = np.full((len(ids), 1), traits.decoder_start)
    return {name: torch.tensor(x, dtype=torch.long, device=device) for name, x in arrays.items()}


def private(
    ids: np.ndarray, roles: np.ndarray, traits: Traits, form: MaskForm, device: Any
) -> dict[str, Any]:
    check_causal(traits)
    real = roles != 0
    inputs = padded(ids, real, traits, device, always_number=True)
    allowed = dense_mask(torch.as_tensor(roles, device=device))[:, None]
    return inputs | {"attention_mask": form.additive(allowed, first_columns(real, device))}


def first_columns(real: np.ndarray, device: Any) -> torch.Tensor:
    return torch.as_tensor(real.argmax(axis=1), device=device)


def check_causal(traits: Traits) -> None:
    if traits.encoder_decoder or not traits.causal:
        cause = (
            "has a decoder that reads every token of the prompt, secrets too"
            if traits.encoder_decoder
            else "reads in both directions, and this mask would cut each token off from later ones"
        )
        raise InputError(
            f"A privacy mask is for causal models. {traits.name} {cause}. Use a decoder-only "
            "model, such as one loaded with AutoModelForCausalLM."
        )


def check_fit(ids: np.ndarray, traits: Traits) -> None:
    """Refuse what would crash the model, or run it at positions that it never learned."""
    if not ids.size:
        raise InputError("There are no tokens to give the model. Give a text that is not empty.")
    if traits.capacity is not None and ids.shape[1] > traits.capacity:
        raise InputError(
            f"The batch is {ids.shape[1]:,} tokens wide, and {traits.name} holds "
            f"{traits.capacity:,} positions. Pass max_length={traits.capacity} with "
            "overflow='truncate', or split the text with tk.segment_document."
        )
    check_ids(ids, traits.vocabulary)


def check_ids(ids: np.ndarray, vocabulary: int) -> None:
    for example, column in np.argwhere((ids < 0) | (ids >= vocabulary))[:1].tolist():
        raise InputError(
            f"Token {column} of example {example} has the id {ids[example, column]}, and the model "
            f"has embeddings for ids 0 to {vocabulary - 1}. Use the model's own tokenizer, or call "
            "model.resize_token_embeddings(len(tokenizer)) after adding tokens."
        )


def checked_masks(masks: Any) -> PrivacyMasks:
    if not isinstance(masks, PrivacyMasks):
        given = type(masks).__name__ if isinstance(masks, Result) else brief(masks)
        raise InputError(
            f"masks is {given}. Give the model first, then the result of tk.privacy_masks."
        )
    return masks
