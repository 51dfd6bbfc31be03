"""A tensor that refuses writes. torch has none, and a write that hides nothing must not seem to."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError

_WRITES = {"__setitem__", "__iand__", "__ior__", "__ixor__", "__iadd__", "__imul__"}


class ReadOnly(torch.Tensor):
    """Its views are read-only too. Whatever else is made from it is a plain tensor."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = func.__name__
        options = kwargs or {}
        in_place = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
        if isinstance(args[0] if in_place else options.get("out"), cls):
            raise InputError(
                "Writing into .sensitive would change no mask. Mark the secret in the prompt, pass "
                'spans=, or call .edit("mark_sensitive", example, [(start, end)]). For a copy of '
                "your own, call .clone()."
            )
        plain = func(*_each(args, _plain), **{k: _each(x, _plain) for k, x in options.items()})
        if not (args and isinstance(args[0], cls)):
            return plain
        return _each(plain, lambda value: _guarded(value, _plain(args[0])))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).clone().__reduce_ex__(protocol)


def read_only(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_subclass(ReadOnly)


def _plain(value: Any) -> Any:
    return value.as_subclass(torch.Tensor) if isinstance(value, ReadOnly) else value


def _guarded(value: Any, source: torch.Tensor) -> Any:
    if isinstance(value, np.ndarray) and not value.flags.owndata:
        value.flags.writeable = False
    dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    is_view = dense and value.untyped_storage() is source.untyped_storage()
    return read_only(value) if is_view else value


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_each(item, change) for item in value)
    return change(value)
