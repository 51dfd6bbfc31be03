"""Faults in a batch's mask and positions. What hangs on the model is measured, if it is given."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.reading import Reading
from toolkit.checks.batch.token_checks import flagged
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place
from toolkit.masks.mask import additive
from toolkit.masks.user_batch import runnable
from toolkit.models.forward import (
    TOLERANCE,
    changes,
    device_of,
    evaluating,
    other_ids,
    reader_of,
    states,
)
from toolkit.models.traits import mean_change, rounding

_MEASURE = "Pass model= to measure it."
_ADDITIVE = "Give a B×1×T×T mask with 0 where a token may attend and the dtype's minimum elsewhere."


def mask_faults(read: Reading, model: Any) -> Iterator[Finding]:
    ids = read.ids
    if read.traits is None or ids.min() < 0 or ids.max() >= read.traits.vocabulary:
        model = None  # on a GPU, an id past the embeddings would end the process
    misread = list(_coding(read, model))
    yield from misread
    yield from _empty_rows(read)
    yield from _attended_padding(read)
    if any(finding.severity == "error" for finding in misread):
        model = None
    yield from _packing(read, model)
    yield from _positions(read, model)


def _states(read: Reading, model: Any, **changed: Any) -> list[torch.Tensor]:
    inputs = read.inputs | changed
    if read.mask.coding == "rule" and callable(inputs["attention_mask"]):
        inputs["attention_mask"] = _additive(read, model)  # no model takes a bare function
    with evaluating(model):
        return states(reader_of(model), runnable(inputs, device_of(model)))


def _additive(read: Reading, model: Any) -> torch.Tensor:
    allowed = torch.from_numpy(read.mask.cells | np.eye(read.ids.shape[1], dtype=bool))[:, None]
    return additive(allowed, model.dtype)


def _only(layers: list[torch.Tensor], flags: np.ndarray) -> list[torch.Tensor]:
    return [layer[torch.as_tensor(flags, device=layer.device)][None] for layer in layers]


def _coding(read: Reading, model: Any) -> Iterator[Finding]:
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
        message = f"SDPA reads a bool 4D mask, and eager attention adds it and leaks. {_MEASURE}"
    else:
        return
    if model is not None and severity != "error":
        if _is_honoured(read, model):
            return
        severity, message = "error", f"Measured: this model does not honour the mask. {_ADDITIVE}"
    yield Finding("mask_not_additive", severity, message, Place(0))


def _is_honoured(read: Reading, model: Any) -> bool:
    """Whether the mask gives the same states as its additive form."""

    def as_meant(mask: Any) -> Any:
        if isinstance(mask, Mapping):
            return {kind: as_meant(part) for kind, part in mask.items()}
        if mask.ndim == 3:
            return _additive(read, model)
        return additive(mask, model.dtype)

    try:
        given = _states(read, model)
        meant = _states(read, model, attention_mask=as_meant(read.inputs["attention_mask"]))
    except InputError:
        return False
    assert read.mask.cells is not None
    used = read.real & read.mask.cells.any(axis=2)
    # One leaking token among many would vanish in a mean.
    shares = changes(meant, given).transpose(1, 0, 2)[:, used]
    return bool((shares <= (1e-3 if model.dtype.itemsize > 2 else rounding(model))).all())


def _empty_rows(read: Reading) -> Iterator[Finding]:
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


def _attended_padding(read: Reading) -> Iterator[Finding]:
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


def _packing(read: Reading, model: Any) -> Iterator[Finding]:
    documents, mask = read.documents, read.mask
    later = (documents > 0) & read.real
    if not later.any():
        return
    fix = "Pass an additive block-diagonal 4D mask, or no mask and use_cache=False."
    severity: Severity = "warning"
    if mask.cells is not None:
        crossings = (mask.cells[row] & read.apart(row) & real for row, real in enumerate(read.real))
        later = np.stack([cells.any(axis=1) for cells in crossings]) & read.real
        message = f"The mask lets packed documents attend to each other. {fix}"
    elif model is not None:
        # Swapping every other document moves its neighbours, if they see it.
        swapped = np.where(documents % 2 == 0, other_ids(read.ids, model), read.ids)
        after = _states(read, model, input_ids=torch.from_numpy(swapped))
        later &= (changes(_states(read, model), after) > TOLERANCE).any(axis=1) & (
            documents % 2 > 0
        )
        message = f"Measured: this model lets packed documents change each other. {fix}"
    elif mask.dimensions == 2:
        message = f"With a 2D mask, documents see each other though positions restart. {fix}"
    else:
        severity = "info"
        message = (
            "Only position_ids keep these packed documents apart, which some models honour, and "
            f"only with use_cache=False. {_MEASURE}"
        )
    for place, _, _ in flagged(later):
        yield Finding("packed_documents_attend", severity, message, place)


def _positions(read: Reading, model: Any) -> Iterator[Finding]:
    begin, columns = read.real.argmax(axis=1), np.arange(read.ids.shape[1])
    shifted = begin > 0
    if read.positions is not None:
        shifted &= ((read.positions == columns) | (columns > begin[:, None])).all(axis=1)
    for example in np.flatnonzero(shifted).tolist():
        severity: Severity = "info" if read.positions is None else "warning"
        message = (
            f"Positions count the {counted(begin[example], 'token')} of left padding, which "
            "changes the outputs of a model with learned positions. Pad on the right, or pass "
            "position_ids that start at the first real token."
        )
        if model is not None:
            if not _shift_matters(read, model, example):
                continue
            severity, message = "warning", f"Measured: {message[0].lower()}{message[1:]}"
        elif severity == "info":
            message += f" {_MEASURE}"
        place = Place(example, tokens=(0, int(begin[example])))
        yield Finding("positions_ignore_padding", severity, message, place)


def _shift_matters(read: Reading, model: Any, example: int) -> bool:
    """Whether the row's text gives other states behind its padding than it does alone."""
    row, real = slice(example, example + 1), read.real[example : example + 1]
    arrays = {"input_ids": read.ids[row], "attention_mask": real}
    alone = {name: array[real][None] for name, array in arrays.items()}
    if read.positions is not None:
        arrays["position_ids"] = read.positions[row]
    with evaluating(model):
        padded, unpadded = (
            states(
                reader_of(model),
                {k: torch.tensor(x, device=device_of(model)).long() for k, x in inputs.items()},
            )
            for inputs in (arrays, alone)
        )
    return mean_change(unpadded, _only(padded, real)) > rounding(model)
