"""Packed documents and trees in a batch that someone else made."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError


def positions_of(inputs: Mapping[str, Any]) -> np.ndarray | None:
    """B×T position ids, if there are any."""
    positions, shape = inputs.get("position_ids"), tuple(inputs["input_ids"].shape)
    if positions is None or positions.ndim > 2:  # more dimensions number images and video
        return None
    try:
        return np.broadcast_to(positions.long().cpu().numpy(), shape)
    except ValueError:
        raise InputError(
            f"position_ids has shape {tuple(positions.shape)}, and input_ids has {shape}. "
            "Give one position for each token."
        ) from None


def documents_of(inputs: Mapping[str, Any], real: np.ndarray) -> np.ndarray:
    """B×T document numbers. One starts where positions start again, or a 2D mask counts on."""
    starts, positions = np.zeros(real.shape, bool), positions_of(inputs)
    mask = inputs.get("attention_mask")
    numbered = isinstance(mask, torch.Tensor) and mask.shape == real.shape and (mask > 1).any()
    for example, row in enumerate(real):
        columns = np.flatnonzero(row)
        if positions is not None:
            starts[example, columns[1:]] = np.diff(positions[example, columns]) <= 0
        if numbered and mask is not None:
            starts[example, columns[1:]] |= np.diff(mask[example].long().cpu().numpy()[columns]) > 0
    return starts.cumsum(axis=1)


def kept_apart(
    documents: np.ndarray, positions: np.ndarray | None, real: np.ndarray, cells: np.ndarray | None
) -> np.ndarray:
    """T×T for one row: where the key is in another document, which the query should not see.

    A tree restarts its positions too, but each branch sees only positions before its own. And a
    key is shared on purpose if some query sees it past tokens that it does not see.
    """
    others = documents[:, None] != documents
    if cells is None or positions is None or not others.any():
        return others
    columns, both_real = np.arange(len(real)), real & real[:, None]
    seen, passed_over = cells & others & both_real, np.tril(~cells & others & both_real)
    last_passed = (len(real) - 1 - passed_over[:, ::-1].argmax(axis=1)) * passed_over.any(axis=1)
    shared = (seen & (columns < last_passed[:, None])).any(axis=0)
    out_of_order = (seen & ~shared & (positions >= positions[:, None])).any(axis=1)
    leaking = np.isin(documents, documents[out_of_order])
    return others & (~cells | (leaking[:, None] & ~shared))


def document_starts(
    inputs: Mapping[str, Any], real: np.ndarray, cells: np.ndarray | None
) -> dict[str, np.ndarray]:
    """For each key that can part documents: B×T flags where it starts a row's later ones."""
    starts, count = {}, real.cumsum(axis=1)
    if (positions := positions_of(inputs)) is not None:
        first = positions[np.arange(len(real)), real.argmax(axis=1)][:, None]
        restarts = (
            np.diff(
                documents_of({k: inputs[k] for k in ("input_ids", "position_ids")}, real), prepend=0
            )
            > 0
        )
        starts["position_ids"] = restarts & (positions <= first)  # a tree's branches start later
    if cells is not None:
        starts["attention_mask"] = np.stack(list(map(_block_starts, cells, real)))
    elif (
        numbered := documents_of({k: x for k, x in inputs.items() if k != "position_ids"}, real)
    ).any():
        starts["attention_mask"] = np.diff(numbered, prepend=0) > 0
    for key in ("cu_seq_lens_q", "cu_seq_lens_k"):
        if key in inputs:
            edges, flags = inputs[key].flatten().cpu().numpy(), np.zeros(real.size, bool)
            # They count the batch's tokens from end to end, with its padding or without.
            counted = (
                np.flatnonzero(real) if edges.max(initial=0) == real.sum() else np.arange(real.size)
            )
            flags[counted[edges[(edges >= 0) & (edges < len(counted))]]] = True
            starts[key] = flags.reshape(real.shape)
    return {key: flags & real & (count > 1) for key, flags in starts.items()}


def _block_starts(cells: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Where no token from here on sees an earlier one."""
    columns, seen = np.arange(len(real)), cells & real
    earliest = np.where(real & seen.any(axis=1), seen.argmax(axis=1), len(real))
    starts = (np.minimum.accumulate(earliest[::-1])[::-1] >= columns) & (earliest < len(real))
    return starts & ~starts[real].all()  # tokens that each see only themselves are no documents
