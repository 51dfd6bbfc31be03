"""What a model cannot be given, said before it fails or, worse, does not."""

from collections.abc import Sequence

import numpy as np

from toolkit.core.errors import InputError
from toolkit.masks.mask import Mask
from toolkit.models.mask_forms import MaskForm
from toolkit.models.traits import Traits


def check_mask(mask: Mask, traits: Traits, form: MaskForm) -> None:
    form.require()
    if mask.rule.hides_secrets:
        check_causal(traits)
    mask.check(traits.heads)
    if form.looks_ahead:
        return
    reach = mask.reach()
    for example, query in reach.where(reach.values > reach.positions + 1):
        first = int(mask.tokens.layout.begin[example])
        raise InputError(
            f"{traits.name} cannot honour this mask. It lets token {first + query} of example "
            f"{example} see token {first + reach[example][query] - 1}, and this model hides later "
            "tokens whatever the mask says. Use another model, such as GPT-2 or Llama."
        )


def check_label_names(names: Sequence[str] | None, traits: Traits) -> None:
    ours, theirs = {name: n for n, name in enumerate(names or ())}, traits.label_ids
    same_task = ours.keys() <= theirs.keys() or theirs.keys() <= ours.keys()
    for name in (name for name in ours if same_task and ours[name] != theirs.get(name, ours[name])):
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
    check_ids(ids, traits.vocabulary)


def check_ids(ids: np.ndarray, vocabulary: int) -> None:
    for example, column in np.argwhere((ids < 0) | (ids >= vocabulary))[:1].tolist():
        raise InputError(
            f"Token {column} of example {example} has the id {ids[example, column]}, and the model "
            f"has embeddings for ids 0 to {vocabulary - 1}. Use the model's own tokenizer, or call "
            "model.resize_token_embeddings(len(tokenizer)) after adding tokens."
        )
