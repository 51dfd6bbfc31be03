"""Reading a model's predictions for a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, counted


def predicted_ids(
    predictions: Any, shape: tuple[int, int], names: Sequence[str] | None
) -> np.ndarray:
    """B×T label ids, from those or from B×T×C scores."""
    try:
        given = torch.as_tensor(predictions).detach()
    except (TypeError, ValueError, RuntimeError):
        given = torch.zeros(())
    if given.shape[:2] != shape or given.ndim != 2 + given.is_floating_point():
        raise InputError(
            f"predictions is {brief(predictions)}. Give {shape[0]} × {shape[1]} label ids, or "
            f"{shape[0]} × {shape[1]} × C scores, padded as input_ids is."
        )
    if given.ndim == 3 and names and given.shape[2] != len(names):
        raise InputError(
            f"predictions has {counted(given.shape[2], 'score')} for each token, and there are "
            f"{len(names)} label_names. Give the names that the model knows."
        )
    return (given.argmax(-1) if given.ndim == 3 else given).cpu().numpy()
