"""The one reading of a batch that someone else made. Checks and proofs share its feed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from transformers import PreTrainedTokenizerBase

from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, brief
from toolkit.core.places import NONE
from toolkit.core.ragged import ByRow, Ragged
from toolkit.masks.documents import Packing, read_packing
from toolkit.masks.feed import Feed
from toolkit.masks.user_mask import UserMask, hidden_text, previous, read_mask, real_tokens
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.borders import Borders
from toolkit.tokens.chats.template import Template
from toolkit.tokens.probe import NoTokenizer, Probe, probe_of

UserBatch = Mapping[str, Any] | ArrayLike  # model arguments, or only the ids
LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
SOUNDS = ("input_features", "input_values")
ROLLOUT_KEYS = ("prompt_ids", "prompt_mask", "completion_ids", "completion_mask", "tool_mask")
_FOR_EACH_TOKEN = (
    *("input_ids", "attention_mask", "labels", "position_ids", "token_type_ids", "shift_labels"),
    *("decoder_input_ids", *LOSS_MASKS, *ROLLOUT_KEYS),
)
_OTHER_NUMBERS = ("cu_seq_lens_q", "cu_seq_lens_k", "start_positions", "end_positions")
_CACHES = ("cache", "past_key_values", "encoder_outputs", "inputs_embeds")


@dataclass(frozen=True, eq=False, kw_only=True)
class FedBatch(ByRow):
    """What a model is fed. Arrays are B×T.

    Attributes:
        inputs: the model's arguments.
        real: false on padding.
        masked_text: the real tokens that a padding mask hides.
    """

    inputs: Mapping[str, Any]
    probe: Probe
    ids: np.ndarray
    mask: UserMask
    real: np.ndarray
    masked_text: np.ndarray
    packing: Packing

    @cached_property
    def feed(self) -> Feed:
        """The ids as they are. Padding may be anywhere in such a batch, so a column marks it."""
        probe = self.probe
        ids = self.ids
        rows = Ragged.from_lengths(ids.ravel(), np.full(len(ids), ids.shape[1]))
        names = [
            "".join(probe.labels(row[flags][:12].tolist())).replace("␣", " ")
            if probe.size
            else f"example {example}"
            for example, (row, flags) in enumerate(zip(ids, self.real, strict=True))
        ]
        tokens = (
            TokenBatch.of_ids(probe, rows, texts=names)
            .with_column("special", np.isin(rows.values, probe.special_ids), False, "special")
            .with_column("padding", ~self.real.ravel(), True, "padding")
        )
        return Feed(tokens, inputs=self.inputs)


def read_batch(tokenizer: PreTrainedTokenizerBase | None, inputs: Mapping[str, Any]) -> FedBatch:
    """`inputs` are those of `as_tensors`. With no tokenizer, only the mask shows the padding."""
    ids = inputs["input_ids"].long().cpu().numpy().copy()
    mask = read_mask(inputs.get("attention_mask"), ids.shape, inputs["input_ids"].device)
    probe = NoTokenizer() if tokenizer is None else probe_of(tokenizer)
    real = mask.keys
    masked_text = np.zeros(ids.shape, bool)
    if tokenizer is not None:
        stops = stop_ids(tokenizer)
        given = inputs.get("labels")
        fits = given is not None and given.shape == ids.shape
        labels = table_of(inputs, "labels") if fits else None
        masks = [x for key in LOSS_MASKS if (x := table_of(inputs, key)) is not None]
        kept = masks if labels is None else [labels == ids, *masks]
        labelled = np.all(kept, axis=0) if kept else masked_text
        # Padding that a collator chose for masking is still padding.
        was_padding = (ids == tokenizer.mask_token_id) & (labels == probe.pad_id)
        unmasked = np.where(was_padding, probe.pad_id or 0, ids)
        masked_text = hidden_text(unmasked, mask, probe.pad_id, stops, labelled)
        real = real_tokens(unmasked, mask, probe.pad_id, [tokenizer.bos_token_id], stops)
        real |= masked_text
        is_pad = ids == probe.pad_id
        if probe.pad_id in stops and mask.keys.all() and not (is_pad & previous(is_pad)).any():
            real |= is_pad & labelled  # a row that is cut from a stream may start with a stop
    return FedBatch(
        inputs=inputs,
        probe=probe,
        ids=ids,
        mask=mask,
        real=real,
        masked_text=masked_text,
        packing=read_packing(inputs, real, mask.cells),
    )


def stop_ids(tokenizer: PreTrainedTokenizerBase) -> set[int]:
    """End-of-text, and the tokens with which the chat template ends an assistant's turn."""
    template = Template(tokenizer)
    ends = ("assistant", None), ("assistant", "user"), ("call", None), ("call", "tool")
    stops = [Borders(template).stop(*end) for end in ends] if template else []
    spelled = (template.probe.ids(stop.text) for stop in stops if not stop.is_borrowed)
    found = template.probe.eos_id, *(ids[0] for ids in spelled if len(ids) == 1)
    return {token for token in found if token is not None}


def table_of(inputs: Mapping[str, Any], key: str) -> np.ndarray | None:
    """A value for each token, if the batch has that key."""
    if (table := inputs.get(key)) is None:
        return None
    if table.shape != (shape := inputs["input_ids"].shape):
        raise InputError(
            f"{key} has shape {tuple(table.shape)}, and input_ids has {tuple(shape)}. "
            "Pad them alike."
        )
    return (table != 0 if key in LOSS_MASKS else table.long()).cpu().numpy().copy()


def as_tensors(batch: Any, name: str) -> dict[str, Any]:
    """A new dictionary whose lists and arrays are tensors with a batch dimension.

    A rollout's prompts and completions are joined as `input_ids`. A speech batch has none.
    """
    if isinstance(batch, list) and batch and isinstance(batch[0], Mapping):
        raise InputError(
            f"{name} is a list of records. Give what a collator makes of them. A trainer that "
            "generates its own text, as GRPO does, has no such batch before it runs."
        )
    if isinstance(batch, list | torch.Tensor | np.ndarray):
        batch = {"input_ids": batch}
    items = batch.items() if isinstance(batch, Mapping) else ()
    tensors = {key: value for key, value in items if value is not None}
    is_rollout = "input_ids" not in tensors and {"prompt_ids", "completion_ids"} <= tensors.keys()
    main = "prompt_ids" if is_rollout else "input_ids"
    if is_speech(tensors):
        main = "labels"
    if main not in tensors:
        raise InputError(f"{name} is {brief(batch)}. Give a dictionary that holds {main}.")
    for key in *_FOR_EACH_TOKEN, *_OTHER_NUMBERS, *SOUNDS:
        value = tensors.get(key)
        if value is None or (key == "attention_mask" and _is_composite(value)):
            continue
        if key in ROLLOUT_KEYS and key not in LOSS_MASKS and not is_rollout:
            continue
        try:
            tensors[key] = torch.as_tensor(value).detach()
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{key} is {brief(value)}. Give numbers in rows of one length, as a collator or "
                "tokenizer(texts, padding=True) does."
            ) from None
    ids = tensors[main]
    if ids.ndim not in (1, 2) or not ids.numel() or ids.is_floating_point():
        choices = " For multiple choice, give each choice a row, and no model."
        raise InputError(
            f"{main} has shape {tuple(ids.shape)} and type {ids.dtype}. Give B×T whole "
            f"numbers, with at least one token.{choices if ids.ndim == 3 else ''}"
        )
    if ids.long().max() >= 2**32:
        raise InputError(f"{main} holds {ids.max().item()}, which is no token's id. Give ids.")
    if ids.ndim == 1:
        rows = {k: v for k in _FOR_EACH_TOKEN if isinstance(v := tensors.get(k), torch.Tensor)}
        tensors |= {key: row[None] for key, row in rows.items() if row.ndim <= 1}
    return _joined(tensors) if is_rollout else tensors


def is_speech(inputs: Mapping[str, Any]) -> bool:
    return "input_ids" not in inputs and any(key in inputs for key in SOUNDS)


def _joined(rollout: dict[str, Any]) -> dict[str, Any]:
    """TRL's keys for a rollout, with the model's arguments that it makes of them."""
    prompt = rollout["prompt_ids"]
    completion = rollout["completion_ids"]
    owners = {"prompt_mask": prompt, "completion_mask": completion, "tool_mask": completion}
    masks = [rollout.get(key, torch.ones_like(ids)) != 0 for key, ids in owners.items()]
    for (key, ids), mask in zip(owners.items(), masks, strict=True):
        if mask.shape != ids.shape or ids.shape[:-1] != prompt.shape[:-1]:
            raise InputError(
                f"{key} has shape {tuple(mask.shape)}, prompt_ids has {tuple(prompt.shape)}, and "
                f"completion_ids has {tuple(completion.shape)}. Give each prompt a completion, and "
                "pad each mask as its ids."
            )
    return rollout | {
        "input_ids": torch.cat([prompt, completion], 1),
        "attention_mask": torch.cat(masks[:2], 1).long(),
        "completion_mask": torch.cat([torch.zeros_like(masks[0]), masks[1] & masks[2]], 1),
    }


def target_inputs(labels: torch.Tensor, probe: Probe) -> dict[str, Any]:
    """A decoder's labels as a batch of their own, so that they can be read as text."""
    is_used = labels != NONE
    return {"input_ids": labels.where(is_used, probe.pad_id or 0), "attention_mask": is_used}


def runnable(inputs: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """The inputs on a model's device, without labels. Swapped ids must be able to reach it."""
    for key in _CACHES:
        if key in inputs:
            raise InputError(
                f"The inputs hold {key}, which does not change when a token is swapped. Leave it "
                "out; for a steered encoder-decoder, give model.get_encoder() and its inputs."
            )
    if "input_ids" not in inputs:
        raise InputError("The inputs are sound, which has no tokens to swap. Give input_ids.")
    kept = {k: v for k, v in inputs.items() if k != "labels" and not k.startswith("decoder_")}
    return to_device(kept, device)


def _is_composite(mask: Any) -> bool:
    return isinstance(mask, Mapping) or callable(mask) or hasattr(mask, "mask_mod")
