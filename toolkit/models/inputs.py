"""From a feed to the keyword arguments that a model reads correctly. Collators add the labels.

What a model cannot be given is refused here, since the model might misread it without any error.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError
from toolkit.masks.feed import Feed
from toolkit.masks.mask import Mask
from toolkit.models.forward import device_of, evaluating, reader_of, states
from toolkit.models.mask_forms import MaskForm
from toolkit.models.steering import steered_mask
from toolkit.models.traits import Traits, mask_form_of, traits_of
from toolkit.models.types import Model


def model_inputs(feed: Feed, model: Model, *, check: bool = True) -> dict[str, Any]:
    """With a mask and an encoder-decoder, this runs the encoder, so that nothing else is masked."""
    traits = traits_of(model)
    device = device_of(model)
    if check:
        check_label_names(feed.label_names, traits)
    if feed.mask is None and feed.bias is None:
        return padded_inputs(feed, traits, device)
    inputs = reader_inputs(feed, model)
    if traits.rebuilds_itself:  # only a run shows whether it takes a mask at this length
        with evaluating(model):
            states(reader_of(model), inputs)
    if not traits.encoder_decoder:
        return inputs
    encoded = reader_of(model)(**inputs, return_dict=True)
    return _Reusable(padded_inputs(Feed(feed.tokens), traits, device), encoder_outputs=encoded)


class _Reusable(dict[str, Any]):
    """Gives each call its own `encoder_outputs`, since beam search repeats their rows in place."""

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return copy.copy(value) if name == "encoder_outputs" else value

    def __iter__(self) -> Iterator[str]:  # without this, `**` does not ask `__getitem__`
        return super().__iter__()

    def __or__(self, other: Any) -> Any:
        return _Reusable({**self, **other})

    def copy(self) -> "_Reusable":
        return _Reusable(self)


def reader_inputs(feed: Feed, model: Model, *, assume_looks_ahead: bool = False) -> dict[str, Any]:
    """The arguments of the part that reads `input_ids`: the encoder, if there is a decoder too.

    `assume_looks_ahead` accepts a mask that shows later tokens, for a proof that will measure
    whether the model honours it.
    """
    traits = replace(traits_of(model), decoder_start=None)
    device = device_of(model)
    if feed.mask is None and feed.bias is None:
        return padded_inputs(feed, traits, device)
    form = mask_form_of(model)
    if assume_looks_ahead:
        form = replace(form, looks_ahead=True)
    return masked_inputs(feed, traits, form, device)


def masked_inputs(
    feed: Feed, traits: Traits, form: MaskForm, device: torch.device | str
) -> dict[str, Any]:
    """Inputs with the feed's mask or bias, in the form that the model honours."""
    if feed.mask is not None:
        check_mask(feed.mask, traits, form)
    # Some models count positions from the 2D mask, which a 4D one replaces.
    inputs = padded_inputs(feed, traits, device, always_number=True)
    layout = feed.tokens.layout
    begin = torch.tensor(layout.begin, device=device)
    if feed.bias is not None:
        real = inputs["attention_mask"].bool()[:, None]
        allowed = real if feed.mask is None else feed.mask.dense(device)
        return inputs | {"attention_mask": steered_mask(feed.bias, allowed, begin, traits, form)}
    assert feed.mask is not None
    if form.back_end == "flex_attention":
        empty = torch.tensor(layout.padded(feed.mask.reach(), 0) == 0, device=device)
        return inputs | {"attention_mask": form.blocks(feed.mask.mask_mod(device), begin, empty)}
    return inputs | {"attention_mask": form.additive(feed.mask.dense(device)[:, None], begin)}


def padded_inputs(
    feed: Feed, traits: Traits, device: torch.device | str, *, always_number: bool = False
) -> dict[str, Any]:
    """Ids and a padding mask, with position ids and decoder inputs where they are needed."""
    tokens = feed.tokens
    layout = feed.tokens.layout
    ids = tokens.padded_ids()
    check_fit(ids, traits)
    arrays = {"input_ids": ids, "attention_mask": layout.real}
    padded_left = np.flatnonzero((layout.begin > 0) & (layout.lengths > 0))
    if len(padded_left) and not traits.pads_left:
        raise InputError(
            f"Example {padded_left[0]} is padded on the left, which changes what {traits.name} "
            "computes for its real tokens. Pad on the right, with padding_side='right'."
        )
    positions = feed.positions or tokens.ids.like(tokens.ids.positions)
    has_own_positions = not np.array_equal(positions.values, tokens.ids.positions)
    if has_own_positions and traits.first_position is None:
        raise InputError(
            f"{traits.name} takes no position ids, so it would ignore these. Use another model, or "
            "pass position_ids that count on from 0."
        )
    if has_own_positions and positions.values.max() >= (traits.capacity or np.inf):
        raise InputError(
            f"One position is {positions.values.max():,}, and {traits.name} holds "
            f"{traits.capacity:,}. Count position_ids from 0."
        )
    needs_positions = has_own_positions or len(padded_left) > 0 or always_number
    if needs_positions and traits.first_position is not None:
        arrays["position_ids"] = layout.padded(positions, 0) + traits.first_position
    if "token_type_ids" in tokens.columns and traits.token_types:
        arrays["token_type_ids"] = tokens.padded("token_type_ids")
    if traits.decoder_start is not None:
        arrays["decoder_input_ids"] = np.full((len(ids), 1), traits.decoder_start)
    traits.tables.check(arrays)
    return {name: torch.from_numpy(x.astype(np.int64)).to(device) for name, x in arrays.items()}


def check_mask(mask: Mask, traits: Traits, form: MaskForm) -> None:
    form.require()
    if mask.rule.hides_secrets:
        check_causal(traits)
    mask.check(traits.heads)
    if form.looks_ahead:
        return
    reach = mask.reach()
    if ahead := list(reach.where(reach.values > reach.positions + 1)):
        example, query = ahead[0]
        first = int(mask.tokens.layout.begin[example])
        raise InputError(
            f"{traits.name} cannot honour this mask. It lets token {first + query} of example "
            f"{example} see token {first + reach[example][query] - 1}, and this model hides later "
            "tokens whatever the mask says. Use another model, such as GPT-2 or Llama."
        )


def check_label_names(names: Sequence[str] | None, traits: Traits) -> None:
    ours = {name: n for n, name in enumerate(names or ())}
    theirs = traits.label_ids
    same_task = ours.keys() <= theirs.keys() or theirs.keys() <= ours.keys()
    differing = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    if same_task and differing:
        name = differing[0]
        raise InputError(
            f"{name!r} is label {ours[name]} in label_names and {theirs[name]} in {traits.name}'s "
            f"label2id. Pass label_names={sorted(theirs, key=theirs.__getitem__)}, load the model "
            "with your own id2label and label2id, or pass check=False."
        )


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
            "overflow='truncate', or cut the text into segments or windows."
        )
