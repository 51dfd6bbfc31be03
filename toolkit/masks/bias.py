"""A bias on attention: named rectangles of cells, and how they are to steer a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, check_integer
from toolkit.core.limits import check_size


@dataclass(frozen=True, eq=False)
class Bias:
    """`rectangles` has (row, top, bottom, left, right, id) in the batch's columns, as painted.

    `names[i]` has the id `i + 1`. `heads`, `weights` and `restrict` are the caller's options, which
    only a model can check.
    """

    rectangles: np.ndarray
    names: tuple[str, ...]
    binary: bool = False  # the matrix shows every id as 1
    heads: Any = None
    weights: Any = None
    restrict: bool = False


def paint(shape: tuple[int, int], rectangles: np.ndarray, device: Any = "cpu") -> torch.Tensor:
    """B×T×T int64, from rows of (example, top, bottom, left, right, value) painted in order."""
    size = (*shape, shape[1])
    on_cpu = torch.device(device).type == "cpu"  # where NumPy's zeros and slices are far cheaper
    canvas: Any = (
        np.zeros(size, np.int64) if on_cpu else torch.zeros(size, dtype=torch.int64, device=device)
    )
    for example, top, bottom, left, right, value in rectangles.tolist():
        canvas[example, top:bottom, left:right] = value
    return torch.as_tensor(canvas)


def on_heads(matrix: torch.Tensor, num_heads: int, heads: Any) -> torch.Tensor:
    """B×H×T×T: each example's matrix on the chosen heads, and zeros on the others."""
    check_integer("num_heads", num_heads, 1)
    chosen = [check_integer("A head", h, 0) for h in as_list(heads, "heads", "a list, such as [0]")]
    if max(chosen, default=0) >= num_heads:
        raise InputError(
            f"There is no head {max(chosen)} among {num_heads}. Give 0 to {num_heads - 1}."
        )
    shape = (len(matrix), num_heads, *matrix.shape[1:])
    check_size(shape, matrix.element_size())
    mask = matrix.new_zeros(shape)
    mask[:, chosen] = matrix[:, None]
    return mask
