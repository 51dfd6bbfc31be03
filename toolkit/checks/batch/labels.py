"""What a batch's labels are for. It does not say, so that is told from the labels and the model."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from toolkit.checks.batch.padding import following
from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.models.traits import Traits
from toolkit.tokens.probe import probe_of

# Next tokens, masked tokens, a tag for each token, a decoder's target, or none for tokens.
Task = Literal["next", "masked", "tags", "target", "none"]
LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
_FEW_CLASSES = 256  # tags stay below this, and token ids soon pass it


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


def labels_of(
    inputs: Mapping[str, Any],
    ids: np.ndarray,
    tokenizer: Any,
    traits: Traits | None,
    shifts: bool | None,
) -> tuple[np.ndarray | None, Task]:
    """The labels that the loss reads, not shifted, and their task."""
    masks = [mask for key in LOSS_MASKS if (mask := table_of(inputs, key)) is not None]
    labels: np.ndarray | None
    if (next_tokens := table_of(inputs, "shift_labels")) is not None:
        labels, task = _unshifted(next_tokens), "next"
    elif masks and "labels" not in inputs:
        labels, task = ids, "next"
    else:
        labels, task = _given(inputs, ids, tokenizer, traits)
        if labels is not None and task == "next" and shifts is False:
            labels = _unshifted(labels)
    if labels is not None and masks and task != "target":
        labels = np.where(np.all(masks, axis=0), labels, NONE)
    return labels, task  # type: ignore[return-value]


def _unshifted(next_tokens: np.ndarray) -> np.ndarray:
    return np.pad(next_tokens, ((0, 0), (1, 0)), constant_values=NONE)[:, :-1]


def _given(
    inputs: Mapping[str, Any], ids: np.ndarray, tokenizer: Any, traits: Traits | None
) -> tuple[np.ndarray | None, Task]:
    given = inputs.get("labels")
    if given is None or given.ndim != 2 or given.is_floating_point() or given.shape[1] == 0:
        return None, "none"
    labels = given.long().cpu().numpy().copy()
    if len(labels) != len(ids):
        raise InputError(
            f"labels has {len(labels):,} rows, and input_ids has {len(ids):,}. Give one for each."
        )
    if (traits and traits.encoder_decoder) or "decoder_input_ids" in inputs:
        return labels, "target"
    if labels.shape != ids.shape:
        if traits and traits.predicts_next:
            raise InputError(
                f"labels has shape {labels.shape}, and input_ids has {ids.shape}. A causal model "
                "needs one label for each token, and shifts them itself."
            )
        return (labels, "target") if labels.max() >= _FEW_CLASSES else (None, "none")
    if traits and traits.predicts_next:
        return labels, "next"
    # Labels that were wrongly left on padding say nothing about the task.
    used = (labels != NONE) & (ids != probe_of(tokenizer).pad_id)
    masks_tokens = tokenizer.mask_token_id is not None
    if masks_tokens and (ids[used] == tokenizer.mask_token_id).any():
        return labels, "masked"
    if (labels[used] == ids[used]).all():
        return labels, "masked" if masks_tokens or traits else "next"
    if not (traits and traits.classes) and _mostly_own_tokens(labels, ids, used, masks_tokens):
        return labels, "next"
    if traits or labels.max() < _FEW_CLASSES:
        return labels, "tags"
    # Token ids that are not the input's: a target that has the same width.
    ends = (labels == tokenizer.eos_token_id).any(axis=1).all()
    return labels, "target" if ends or ((labels != NONE) & ~used).any() else "tags"


def _mostly_own_tokens(
    labels: np.ndarray, ids: np.ndarray, used: np.ndarray, masks_tokens: bool
) -> bool:
    """Whether most rows' labels are that row's ids: in place, shifted, or somewhere else in it."""
    votes = []
    for row in np.flatnonzero(used.sum(axis=1) > 1):
        own, next_ids = labels[row][labels[row] != NONE], following(ids[row : row + 1])[0]
        varied = len(np.unique(own)) > 1
        in_place = (labels[row] == ids[row]).sum() > 0.8 * len(own) and not masks_tokens
        shifted = (labels[row] == next_ids)[:-1][used[row, :-1]].all()
        elsewhere = (
            len(own) > 2
            and own[:4].tobytes() in ids[row].tobytes()
            and np.isin(own, ids[row]).all()
        )
        votes.append(bool(varied and (in_place or shifted or elsewhere)))
    return 2 * sum(votes) > len(votes)
