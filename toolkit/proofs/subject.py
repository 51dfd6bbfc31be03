"""What a proof is about: a result or a user's own batch, as a feed and the model's arguments."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.core.errors import InputError
from toolkit.masks.feed import Feed, feed_of, is_source
from toolkit.masks.user_batch import UserMask, as_tensors, read_mask, runnable, user_tokens
from toolkit.models.forward import device_of, embeddings_of
from toolkit.models.inputs import reader_inputs
from toolkit.models.refusals import check_ids
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.probe import NoTokenizer, Probe, probe_of


def subject_of(
    model: Any, given: Any, tokenizer: Any, *, trusting: bool = False, **options: Any
) -> Feed:
    """A feed whose `inputs` are those of the part of the model that reads `input_ids`.

    `options` are those of a result's `model_inputs`, and `trusting` is that of `reader_inputs`.
    """
    known = list(inspect.signature(given.model_inputs).parameters)[1:] if is_source(given) else []
    if odd := [name for name in options if name not in known]:
        raise InputError(f"{type(given).__name__} has no option {odd[0]}. It takes {known}.")
    if not is_source(given):
        return _user_feed(model, given, tokenizer)
    feed = feed_of(given, options.get("check", True))
    if steering := {name: options[name] for name in options.keys() & {"heads", "bias", "restrict"}}:
        feed = feed.steered(**steering)
    return replace(feed, inputs=reader_inputs(feed, model, trusting=trusting))


def _user_feed(model: Any, batch: Any, tokenizer: Any) -> Feed:
    probe = NoTokenizer() if tokenizer is None else probe_of(load_tokenizer(tokenizer))
    device, given = device_of(model), as_tensors(batch, "inputs")
    ids = given["input_ids"].cpu().numpy().astype(np.int64)
    check_ids(ids, len(embeddings_of(model)))
    inputs = runnable(given, device)
    mask = read_mask(inputs.get("attention_mask"), ids.shape, device)
    return Feed(user_tokens(probe, ids, _real(ids, mask, probe)), inputs=inputs)


def _real(ids: np.ndarray, mask: UserMask, probe: Probe) -> np.ndarray:
    """Padding is what nothing may see, even if it sees itself to keep its row from being empty."""
    return mask.keys if probe.pad_id is None else mask.keys & ~(mask.alone & (ids == probe.pad_id))
