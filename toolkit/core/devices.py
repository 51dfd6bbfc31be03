"""Choosing a device, and moving batches to it."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from operator import is_
from types import CellType, FunctionType
from typing import Any, TypeVar, overload

import torch
from torch.nn.attention.flex_attention import BlockMask

from toolkit.core.errors import InputError, brief

Device = torch.device | str | int | None
Moved = TypeVar("Moved")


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


@overload
def to_device(batch: Mapping[str, Any], device: Device = None) -> dict[str, Any]: ...
@overload
def to_device(batch: Moved, device: Device = None) -> Moved: ...
def to_device(batch: object, device: Device = None) -> object:
    """A copy of a batch or a result with its tensors, at any depth, on the device.

    A mapping comes back as a dictionary, except a model's output, which keeps its class. A
    `BlockMask` or a `mask_mod` takes along the tensors that its function closes over.

    Args:
        batch: a tensor, a result, or any nesting of mappings, lists and tuples that holds them.
        device: where to put them. The default is CUDA when there is one.
    """
    return _moved(batch, resolve_device(device))


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Mapping):
        items = {key: _moved(item, device) for key, item in value.items()}
        return type(value)(**items) if is_dataclass(value) else items
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_moved(item, device) for item in value])
    if isinstance(value, FunctionType | partial):
        return _moved_function(value, device)
    if not _can_move(value):
        return value
    moved = value.to(device)
    if isinstance(moved, BlockMask):
        moved.mask_mod = _moved(moved.mask_mod, device)
    return moved


def _can_move(value: Any) -> bool:
    """A module or a tokenizer's output has `to` as well, but would move in place."""
    in_place = isinstance(value, torch.nn.Module | Mapping | type)
    return not in_place and callable(getattr(value, "to", None))


def _moved_function(function: Any, device: torch.device, outer: tuple[Any, ...] = ()) -> Any:
    """The function, or a copy of it if it closes over tensors that are elsewhere."""

    def move(value: Any) -> Any:
        if isinstance(value, FunctionType | partial) and value not in (function, *outer):
            return _moved_function(value, device, (function, *outer))
        if type(value) in (list, tuple):
            items = [move(item) for item in value]
            return value if all(map(is_, items, value)) else type(value)(items)
        return value.to(device) if _can_move(value) else value

    if isinstance(function, partial):
        keywords = {name: move(value) for name, value in function.keywords.items()}
        return partial(move(function.func), *move(function.args), **keywords)
    held = (function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ()))
    if (moved := move(held)) is held:
        return function
    cells = tuple(map(CellType, moved[1:]))
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, moved[0], cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
