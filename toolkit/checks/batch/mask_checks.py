"""Faults in a batch's mask. What hangs on the model is measured, if it is given."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.check import check, flagged
from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place
from toolkit.masks.mask import additive
from toolkit.models.forward import changes
from toolkit.models.traits import rounding

MEASURE = "Pass model= to measure it."
_ADDITIVE = "Give a B×1×T×T mask with 0 where a token may attend and the dtype's minimum elsewhere."


@check("mask_not_additive")
def misread_masks(read: Reading) -> Iterator[Finding]:
    mask = read.mask
    severity: Severity
    if mask.dimensions == 2 and mask.coding == "additive":
        severity = "error"
        message = (
            "A 2D mask is read as 1 or 0, so this additive one is read inverted. Give 1 and 0."
        )
    elif mask.dimensions == 4 and mask.coding == "0/1":
        severity = "error"
        message = f"A 4D mask is added to the scores, so 0 and 1 hide nothing. {_ADDITIVE}"
    elif mask.dimensions == 3:
        severity, message = "warning", f"Stock models misread a 3D mask, or fail on it. {_ADDITIVE}"
    elif mask.dimensions == 4 and mask.coding == "bool":
        severity = "info"
        message = f"SDPA reads a bool 4D mask, and eager attention adds it and leaks. {MEASURE}"
    else:
        return
    if read.trials and severity != "error":
        if read.trials.verdict(f"mask, {mask.dimensions}", lambda: _is_honoured(read)):
            return
        severity, message = "error", f"Measured: this model does not honour the mask. {_ADDITIVE}"
    yield Finding("mask_not_additive", severity, message, Place(0))


def _is_honoured(read: Reading) -> bool:
    """Whether the mask gives the same states as its additive form."""
    assert read.trials is not None
    trials, model = read.trials, read.trials.model

    def as_meant(mask: Any) -> Any:
        if isinstance(mask, Mapping):
            return {kind: as_meant(part) for kind, part in mask.items()}
        if mask.ndim == 3:
            return trials.additive(read.mask)
        return additive(mask, model.dtype)

    try:
        given = trials.states(read.inputs, read.mask)
        meant = trials.states(
            read.inputs, read.mask, attention_mask=as_meant(read.inputs["attention_mask"])
        )
    except InputError:
        return False
    assert read.mask.cells is not None
    used = read.real & read.mask.cells.any(axis=2)
    # One leaking token among many would vanish in a mean.
    shares = changes(meant, given).transpose(1, 0, 2)[:, used]
    return bool((shares <= (1e-3 if model.dtype.itemsize > 2 else rounding(model))).all())


@check("empty_attention_row")
def empty_rows(read: Reading) -> Iterator[Finding]:
    mask, given = read.mask, read.inputs.get("attention_mask")
    if mask.cells is None:
        empty = np.broadcast_to(~mask.keys.any(axis=1, keepdims=True), read.ids.shape)
    else:
        # An empty row of padding is harmless, unless minus infinity turns it into NaN.
        infinite = isinstance(given, torch.Tensor) and bool(given.isneginf().any())
        empty = ~mask.cells.any(axis=2) & (read.real | infinite)
    for place, _, count in flagged(empty):
        message = (
            f"{counted(count, 'token')} may attend to nothing, which gives NaN, or attention to "
            "every token, hidden ones too. Let each token attend to itself."
        )
        yield Finding("empty_attention_row", "warning", message, place)


@check("padding_attended")
def attended_padding(read: Reading) -> Iterator[Finding]:
    mask, real = read.mask, read.real
    if mask.cells is None:
        seen = mask.keys & real.any(axis=1, keepdims=True)
    else:
        seen = (mask.cells & real[:, :, None]).any(axis=1)
    for place, _, count in flagged(seen & ~real):
        exposed = (seen & ~real & ~read.trailing)[place.example].any()
        # Labels that copy the ids only suggest a causal model, so a wrong mask is still a warning.
        sure = read.traits is not None or mask.dimensions == 0
        severity: Severity = "warning"
        message = f"The mask does not hide {counted(count, 'padding token')}. "
        if read.causal and sure and mask.cells is None and not exposed:
            severity, message = "info", f"{message}A causal model never sees those after the text."
        else:
            message += "Pass the attention_mask that the tokenizer gives, with 0 on padding."
        yield Finding("padding_attended", severity, message, place)


@check("text_masked", when=lambda read: read.mask.dimensions == 2)
def masked_text(read: Reading) -> Iterator[Finding]:
    for place, first, count in flagged(read.masked_text):
        token = int(read.ids[place.example, first])
        cause = (
            "Padding is the same token, so a mask made by input_ids != pad_token_id hides it too."
            if token == read.probe.pad_id
            else "The mask may be padded or cut otherwise than input_ids."
        )
        message = (
            f"The mask hides {counted(count, 'real token')}, from token {first} "
            f"({read.probe.labels([token])[0]}). {cause} Build the mask from each row's length."
        )
        yield Finding("text_masked", "warning", message, place)


@check("model_fails", when=lambda read: read.trials)
def failing_model(read: Reading) -> Iterator[Finding]:
    assert read.trials is not None
    if cause := read.trials.failure(read.inputs, read.mask):
        width, room = read.ids.shape[1], read.trials.traits.capacity
        fix = "Check the batch's keys, shapes and types against its forward method."
        if room is not None and width > room:
            fix = f"The batch is {width:,} tokens wide, and it holds {room:,}. Set max_length."
        message = f"{read.trials.traits.name} fails on this batch ({cause}). {fix}"
        yield Finding("model_fails", "error", message, Place(0))


GATES = (misread_masks, failing_model)
CHECKS = (*GATES, empty_rows, attended_padding, masked_text)
