"""Faults in a batch's positions and packed documents. What hangs on the model is measured."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import torch

from toolkit.checks.batch.check import check, flagged
from toolkit.checks.batch.mask_checks import MEASURE
from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place
from toolkit.masks.user_batch import UserMask
from toolkit.models.forward import TOLERANCE, changes, other_ids
from toolkit.models.traits import mean_change, rounding


@check("packed_documents_attend")
def attending_documents(read: Reading) -> Iterator[Finding]:
    mask = read.mask
    documents = read.documents if mask.cells is not None else read.new_document.cumsum(axis=1)
    later = (documents > 0) & read.real
    if not later.any():
        return
    fix = "Pass an additive block-diagonal 4D mask, or no mask and use_cache=False."
    severity: Severity = "warning"
    if mask.cells is not None:
        rows = enumerate(zip(mask.cells, read.real, strict=True))
        crossings = (cells & read.apart(row) & real for row, (cells, real) in rows)
        later = np.stack([cells.any(axis=1) for cells in crossings]) & read.real
        message = f"The mask lets packed documents attend to each other. {fix}"
    elif read.trials:
        later &= documents % 2 > 0
        later &= read.trials.verdict(
            f"packing, {sorted(read.inputs)}", lambda: _documents_leak(read, documents)
        )
        message = f"Measured: this model lets packed documents change each other. {fix}"
    elif mask.dimensions == 2:
        message = f"With a 2D mask, documents see each other though positions restart. {fix}"
    else:
        severity = "info"
        message = (
            "Only position_ids keep these packed documents apart, which some models honour, and "
            f"only with use_cache=False. {MEASURE}"
        )
    for place, _, _ in flagged(later):
        yield Finding("packed_documents_attend", severity, message, place)


def _documents_leak(read: Reading, documents: np.ndarray) -> bool:
    """Swapping every other document moves its neighbours, if they see it. That is two passes."""
    assert read.trials is not None
    swapped = np.where(documents % 2 == 0, other_ids(read.ids, read.trials.model), read.ids)
    before = read.trials.states(read.inputs, read.mask)
    after = read.trials.states(read.inputs, read.mask, input_ids=torch.from_numpy(swapped))
    moved = changes(before, after).max(axis=1) > TOLERANCE
    return bool((moved & read.real & (documents % 2 > 0)).any())


@check("boundaries_disagree", when=lambda read: len(read.starts) > 1)
def disagreeing_boundaries(read: Reading) -> Iterator[Finding]:
    reported = np.zeros((len(read.ids), 1), bool)
    for (one, ours), (other, theirs) in combinations(read.starts.items(), 2):
        # Positions that run on, and a mask that parts nothing, have findings of their own.
        compared = np.broadcast_to(~reported, ours.shape)
        for name, starts in (one, ours), (other, theirs):
            if not name.startswith("cu_"):
                compared = compared & starts.any(axis=1, keepdims=True)
        differing = (ours != theirs) & compared
        for place, first, _ in flagged(differing):
            names = (one, other) if ours[place.example][first] else (other, one)
            message = (
                f"{names[0]} starts a document at token {first}, and {names[1]} does not. Build "
                "both from the same lengths, after any truncation."
            )
            yield Finding("boundaries_disagree", "warning", message, place)
        reported[differing.any(axis=1)] = True


@check("positions_run_on")
def positions_running_on(read: Reading) -> Iterator[Finding]:
    restarts = read.starts.get("position_ids", np.zeros(read.ids.shape, bool))
    running = read.new_document & ~restarts.any(axis=1, keepdims=True) & (read.documents == 0)
    message = (
        "Positions do not restart with this packed document, which changes the outputs of a model "
        "with learned positions. Pass position_ids that start again in each document."
    )
    yield from _if_they_matter(read, "positions_run_on", running, message)


@check("positions_misnumbered", when=lambda read: read.positions is not None)
def misnumbered_positions(read: Reading) -> Iterator[Finding]:
    assert read.positions is not None
    first = read.real & (read.real.cumsum(axis=1) == 1)
    known = read.traits.first_position if read.traits else None
    expected = [0, (read.probe.pad_id or 0) + 1] if known is None else [known]
    wrong = first & ~np.isin(read.positions, expected) & ~_counts_padding(read)[:, None]
    message = (
        f"The positions do not start at {expected[0]}, where "
        f"{'most models start' if known is None else 'this model starts'} them. Count from there, "
        "or leave position_ids out."
    )
    yield from _if_they_matter(read, "positions_misnumbered", wrong, message)


def _if_they_matter(read: Reading, kind: str, flags: np.ndarray, message: str) -> Iterator[Finding]:
    if not flags.any():
        return
    severity: Severity = "info"
    if not read.trials:
        message = f"{message} {MEASURE}"
    elif read.trials.verdict(kind, lambda: _renumbering_matters(read, flags)):
        severity, message = "warning", f"Measured: {message[0].lower()}{message[1:]}"
    else:
        return
    yield from (Finding(kind, severity, message, place) for place, _, _ in flagged(flags))


def _renumbering_matters(read: Reading, flags: np.ndarray) -> bool:
    """Whether the model gives other states when each document is numbered as it would be alone."""
    trials = read.trials
    if trials is None or trials.traits.first_position is None:
        return False
    count = read.real.cumsum(axis=1) - 1
    positions = (count - np.maximum.accumulate(count * read.new_document, axis=1)).clip(0)
    renumbered = torch.from_numpy(positions + trials.traits.first_position)
    both = (trials.states(read.inputs, read.mask, **x) for x in ({}, {"position_ids": renumbered}))
    shares = changes(*both).max(axis=1)[read.real & flags.any(axis=1, keepdims=True)]
    return bool(
        (shares > (1e-3 if trials.model.dtype.itemsize > 2 else rounding(trials.model))).any()
    )


def _counts_padding(read: Reading) -> np.ndarray:
    begin, columns = read.real.argmax(axis=1), np.arange(read.ids.shape[1])
    if read.positions is None:
        return begin > 0
    return (begin > 0) & ((read.positions == columns) | (columns > begin[:, None])).all(axis=1)


@check("positions_ignore_padding")
def positions_counting_padding(read: Reading) -> Iterator[Finding]:
    begin, rows = read.real.argmax(axis=1), np.flatnonzero(_counts_padding(read)).tolist()
    if rows and read.trials:
        question, most = f"padding, {read.positions is None}", max(rows, key=begin.__getitem__)
        rows *= read.trials.verdict(question, lambda: _shift_matters(read, most))
    for example in rows:
        severity: Severity = "info" if read.positions is None else "warning"
        message = (
            f"Positions count the {counted(begin[example], 'token')} of left padding, which "
            "changes the outputs of a model with learned positions. Pad on the right, or pass "
            "position_ids that start at the first real token."
        )
        if read.trials:
            severity, message = "warning", f"Measured: {message[0].lower()}{message[1:]}"
        elif severity == "info":
            message += f" {MEASURE}"
        place = Place(example, tokens=(0, int(begin[example])))
        yield Finding("positions_ignore_padding", severity, message, place)


def _shift_matters(read: Reading, example: int) -> bool:
    """Whether the row's text gives other states behind its padding than it does alone."""
    assert read.trials is not None
    row, real = slice(example, example + 1), read.real[example : example + 1]
    arrays = {"input_ids": read.ids[row], "attention_mask": real}
    alone = {name: array[real][None] for name, array in arrays.items()}
    if read.positions is not None:
        arrays["position_ids"] = read.positions[row]
    padded, unpadded = (
        read.trials.states(
            {k: torch.tensor(x).long() for k, x in given.items()}, UserMask(2, "0/1", real)
        )
        for given in (arrays, alone)
    )
    kept = [layer[torch.as_tensor(real, device=layer.device)][None] for layer in padded]
    return mean_change(unpadded, kept) > rounding(read.trials.model)


CHECKS = (
    attending_documents,
    disagreeing_boundaries,
    positions_running_on,
    misnumbered_positions,
    positions_counting_padding,
)
