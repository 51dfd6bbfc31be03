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
