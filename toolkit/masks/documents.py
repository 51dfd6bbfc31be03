"""Packed documents and trees in a batch that someone else made.

A document's positions start from the beginning. A tree's branch goes back to a later position, and
may see the tokens before that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError
from toolkit.core.ragged import ByRow


@dataclass(frozen=True, eq=False)
class Packing(ByRow):
    """Arrays are B×T.

    Attributes:
        positions: the batch's own position ids, if it has any.
        branches: numbers that go up wherever positions go back, or a 2D mask counts on.
        starts: for each of position_ids, attention_mask and cu_seq_lens that the batch has, the
            tokens where it starts a new document.
    """

    positions: np.ndarray | None
    branches: np.ndarray
    starts: dict[str, np.ndarray]

    @cached_property
    def new_document(self) -> np.ndarray:
        """True where anything starts a document or a branch, other than a row's first."""
        return np.any([np.diff(self.branches, prepend=0) > 0, *self.starts.values()], axis=0)

    def apart(self, row: int, cells: np.ndarray | None) -> np.ndarray:
        """T×T, given the row's mask: where the key is not of the query's document or branch."""
        others = self.branches[row, :, None] != self.branches[row]
        if cells is None or self.positions is None or not others.any():
            return others
        positions = self.positions[row]
        documents = self.starts["position_ids"][row].cumsum()
        on_its_path = cells & (documents[:, None] == documents) & (positions < positions[:, None])
        first = documents == 0
        later = cells.any(axis=1) & (documents > 0)
        if documents.max() > 1 and cells[np.ix_(later, first)].all():  # a prefix that all share
            on_its_path |= cells & first
        return others & ~on_its_path


def read_packing(inputs: Mapping[str, Any], real: np.ndarray, cells: np.ndarray | None) -> Packing:
    positions = _positions_of(inputs)
    mask = inputs.get("attention_mask")
    starts = {}
    branches = np.zeros(real.shape, bool)
    if positions is not None:
        branches = steps_of(positions, real) <= 0
        first = positions[np.arange(len(real)), real.argmax(axis=1)][:, None]
        starts["position_ids"] = branches & (positions <= first)
    if cells is not None:
        starts["attention_mask"] = np.stack(list(map(_block_starts, cells, real)))
    elif isinstance(mask, torch.Tensor) and mask.shape == real.shape and (mask > 1).any():
        starts["attention_mask"] = steps_of(mask.long().cpu().numpy(), real, first=0) > 0
        branches = branches | starts["attention_mask"]
    for key in ("cu_seq_lens_q", "cu_seq_lens_k"):
        if key in inputs:
            edges = inputs[key].flatten().cpu().numpy()
            flags = np.zeros(real.size, bool)
            # They count the batch's tokens from end to end, with its padding or without.
            unpadded = edges.max(initial=0) == real.sum()
            counted = np.flatnonzero(real) if unpadded else np.arange(real.size)
            flags[counted[edges[(edges >= 0) & (edges < len(counted))]]] = True
            starts[key] = flags.reshape(real.shape)
    later = real & (real.cumsum(axis=1) > 1)
    return Packing(positions, branches.cumsum(axis=1), {k: x & later for k, x in starts.items()})


def steps_of(values: np.ndarray, real: np.ndarray, first: int = 1) -> np.ndarray:
    """How far each real token's value is past the one before. The others get `first`.

    >>> steps_of(np.array([[0, 1, 9, 0]]), np.array([[True, True, False, True]])).tolist()
    [[1, 1, 1, -1]]
    """
    steps = np.full(values.shape, first)
    steps[real] = np.diff(values[real], prepend=0)
    return np.where(real.cumsum(axis=1) > 1, steps, first)


def _positions_of(inputs: Mapping[str, Any]) -> np.ndarray | None:
    positions = inputs.get("position_ids")
    shape = tuple(inputs["input_ids"].shape)
    if positions is None or positions.ndim > 2:  # more dimensions number images and video
        return None
    try:
        return np.broadcast_to(positions.long().cpu().numpy(), shape)
    except ValueError:
        raise InputError(
            f"position_ids has shape {tuple(positions.shape)}, and input_ids has {shape}. "
            "Give one position for each token."
        ) from None


def _block_starts(cells: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Where no token from here on sees an earlier one."""
    columns = np.arange(len(real))
    seen = cells & real
    earliest = np.where(real & seen.any(axis=1), seen.argmax(axis=1), len(real))
    starts = (np.minimum.accumulate(earliest[::-1])[::-1] >= columns) & (earliest < len(real))
    return starts & ~starts[real].all()  # tokens that each see only themselves are no documents
