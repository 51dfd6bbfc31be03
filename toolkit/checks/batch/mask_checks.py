"""A batch's mask and positions against its padding and its documents.

Some faults matter to one model and not to another. They are doubts, which `trials` can settle.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
import torch

from toolkit.checks.batch.meaning import Doubt, Found, Reading, flagged
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place
from toolkit.masks.documents import steps_of

_MEASURE = "Pass model= to measure it."
_ADDITIVE = "Give a B×1×T×T mask with 0 where a token may attend and the dtype's minimum elsewhere."


def _doubt(kind: str, is_likely: bool, message: str, place: Place) -> Doubt:
    confirmed = Finding(kind, "warning", f"Measured on this model. {message}", place)
    if is_likely:
        return Doubt(replace(confirmed, message=message), confirmed)
    return Doubt(Finding(kind, "info", f"{message} {_MEASURE}", place), confirmed)


def misread_masks(read: Reading) -> Found:
    def finding(severity: Severity, message: str) -> Finding:
        return Finding("mask_not_additive", severity, message, Place(0))

    form = read.mask.dimensions, read.mask.coding
    misread = finding("error", f"Measured: this model does not honour the mask. {_ADDITIVE}")
    if form == (2, "additive"):
        message = "A 2D mask is read as 1 or 0, so this additive one is read inverted."
        yield finding("error", f"{message} Give 1 and 0.")
    elif form == (4, "0/1"):
        message = "A 4D mask is added to the scores, so 0 and 1 hide nothing."
        yield finding("error", f"{message} {_ADDITIVE}")
    elif form == (4, "bool"):
        message = "SDPA reads a bool 4D mask, and eager attention adds it and leaks."
        yield Doubt(finding("info", f"{message} {_MEASURE}"), misread)
    elif read.mask.dimensions == 3:
        message = "Stock models misread a 3D mask, or fail on it."
        yield Doubt(finding("warning", f"{message} {_ADDITIVE}"), misread)


def empty_rows(read: Reading) -> Found:
    mask = read.mask
    given = read.inputs.get("attention_mask")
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


def attended_padding(read: Reading) -> Found:
    mask = read.mask
    real = read.real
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
            severity = "info"
            message += "A causal model never sees those after the text."
        else:
            message += "Pass the attention_mask that the tokenizer gives, with 0 on padding."
        yield Finding("padding_attended", severity, message, place)


def masked_text(read: Reading) -> Found:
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


def attending_documents(read: Reading) -> Found:
    kind = "packed_documents_attend"
    cells = read.mask.cells
    fix = "Pass an additive block-diagonal 4D mask, or no mask and use_cache=False."
    if cells is not None:
        for row in np.flatnonzero(read.packing.branches.any(axis=1)).tolist():
            real = read.real[row]
            crossing = cells[row] & read.packing.apart(row, cells[row]) & real & real[:, None]
            for place, query, _ in flagged(crossing.any(axis=1)[None]):
                message = (
                    f"The mask lets token {query} attend to token {crossing[query].argmax()}, of "
                    f"another packed document: {counted(int(crossing.sum()), 'such cell')}. {fix}"
                )
                yield Finding(kind, "warning", message, replace(place, example=row))
        return
    has_mask = read.mask.dimensions == 2
    message = f"With a 2D mask, documents see each other though positions restart. {fix}"
    if not has_mask:
        message = (
            "Only position_ids keep these packed documents apart, which some models honour, and "
            "only with use_cache=False."
        )
    measured = f"Measured: this model lets packed documents change each other. {fix}"
    for place, _, _ in flagged((read.packing.new_document.cumsum(axis=1) > 0) & read.real):
        unsure = _doubt(kind, has_mask, message, place).finding
        yield Doubt(unsure, Finding(kind, "warning", measured, place))


def disagreeing_boundaries(read: Reading) -> Found:
    reported = np.zeros((len(read.ids), 1), bool)
    for (one, ours), (other, theirs) in combinations(read.packing.starts.items(), 2):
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
    for side in "qk":
        edges, stated = (read.inputs.get(f"{x}_{side}") for x in ("cu_seq_lens", "max_length"))
        longest = 0 if edges is None else np.diff(edges.flatten().tolist()).max(initial=0)
        if stated is not None and int(stated) < longest and not reported.any():
            message = (
                f"max_length_{side} is {int(stated)}, and cu_seq_lens_{side} has a document of "
                f"{longest} tokens, which FlashAttention would not read whole. Give the longest."
            )
            yield Finding("boundaries_disagree", "warning", message, Place(0))
            return


def positions_running_on(read: Reading) -> Found:
    running = read.packing.new_document & ~read.packing.branches.any(axis=1, keepdims=True)
    if read.packing.positions is not None and read.mask.cells is None:
        running &= ~read.packing.starts["position_ids"]
    message = (
        "Positions do not restart with this packed document, which changes the outputs of a model "
        "with learned positions. Pass position_ids that start again in each document."
    )
    yield from (_doubt("positions_run_on", False, message, x) for x, _, _ in flagged(running))


def misnumbered_positions(read: Reading) -> Found:
    positions = read.packing.positions
    real = read.real
    assert positions is not None
    known = read.traits.first_position if read.traits else None
    usual = [0, (read.probe.pad_id or 0) + 1] if known is None else [known]
    opens = real & ((real.cumsum(axis=1) == 1) | read.packing.starts["position_ids"])
    first = opens & ~(_counts_padding(read)[:, None] & (real.cumsum(axis=1) == 1))
    unusual = first & ~np.isin(positions, usual)
    # One that counts the padding between two tokens goes on as its column does.
    columns = np.broadcast_to(np.arange(real.shape[1]), real.shape)
    steps = steps_of(positions, real)
    skips = ~opens & (steps != 1) & (steps != steps_of(columns, real))
    if (cells := read.mask.cells) is not None:
        for row, token in np.argwhere(skips):  # a tree's branch counts on from what it sees
            seen = positions[row, :token][(cells[row, token] & real[row])[:token]]
            skips[row, token] = positions[row, token] - 1 not in seen
    if len(np.unique(positions[first])) > 1 and not unusual[first].all():
        skips |= unusual
        unusual = np.zeros_like(unusual)
    for place, column, _ in flagged(skips):
        message = (
            f"Token {column} has the position {positions[place.example, column]}, which neither "
            "follows on from the token before, nor starts a document as the others do. Count each "
            "document's tokens one by one."
        )
        yield Finding("positions_misnumbered", "warning", message, place)
    message = (
        f"The positions do not start at {usual[0]}, where "
        f"{'most models start' if known is None else 'this model starts'} them. Count from there, "
        "or leave position_ids out."
    )
    yield from (_doubt("positions_misnumbered", False, message, x) for x, _, _ in flagged(unusual))


def _counts_padding(read: Reading) -> np.ndarray:
    """For each row, whether its first real token has the position of its column, and not 0."""
    begin = read.real.argmax(axis=1)
    columns = np.arange(read.ids.shape[1])
    if (positions := read.packing.positions) is None:
        return begin > 0
    return (begin > 0) & ((positions == columns) | (columns > begin[:, None])).all(axis=1)


def positions_counting_padding(read: Reading) -> Found:
    for row in np.flatnonzero(_counts_padding(read)).tolist():
        begin = int(read.real[row].argmax())
        message = (
            f"Positions count the {counted(begin, 'token')} of left padding, which changes the "
            "outputs of a model with learned positions. Pad on the right, or pass position_ids "
            "that start at the first real token."
        )
        is_given = read.packing.positions is not None
        yield _doubt("positions_ignore_padding", is_given, message, Place(row, tokens=(0, begin)))
