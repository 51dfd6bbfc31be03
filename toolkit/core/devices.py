"""Choosing a device, and moving batches to it."""

from collections.abc import Mapping
from typing import Any

import torch

from toolkit.core.errors import InputError, brief


def available_devices() -> list[str]:
    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cpu", *cuda, *(["mps"] if torch.backends.mps.is_available() else [])]


def resolve_device(device: Any) -> torch.device:
    """The device, checked to exist. None is CUDA when there is one, else the CPU."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except Exception as error:  # torch raises another type for each missing back end
        raise InputError(
            f"There is no device {brief(device)} on this machine. "
            f"Use one of: {', '.join(available_devices())}."
        ) from error


def to_device(batch: Any, device: Any = None) -> Any:
    """A copy of a batch or a result with its tensors, at any depth, on the device.

    The default is CUDA when there is one. A mapping comes back as a dictionary.
    """
    return _moved(batch, resolve_device(device))


def _moved(value: Any, device: torch.device) -> Any:
    from toolkit.core.encoded import Encoded

    if isinstance(value, torch.Tensor | Encoded):
        return value.to(device)
    if isinstance(value, Mapping):
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_moved(item, device) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value
