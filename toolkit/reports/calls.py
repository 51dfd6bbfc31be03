"""A result keeps the call that made it, so that an edit can give a new result and its code."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.core.example import Example


@dataclass(frozen=True)
class Edit:
    """An edit that a report allows: it takes `spans` character spans, and perhaps a name."""

    name: str
    title: str
    spans: int
    needs_label: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    """`function(tokenizer, **arguments)`. The first argument after the tokenizer is the input."""

    function: Callable[..., Any]
    tokenizer: Any
    arguments: Mapping[str, Any]

    def run(self) -> Any:
        return self.function(self.tokenizer, **self.arguments)

    def with_arguments(self, **changes: Any) -> "Call":
        return replace(self, arguments={**self.arguments, **changes})

    def source(self) -> str:
        """Python that repeats the call. A tokenizer that was not given by name is `tokenizer`."""
        parameters = inspect.signature(self.function).parameters
        (_, first), *options = ((name, _plain(value)) for name, value in self.arguments.items())
        lines = [repr(self.tokenizer) if isinstance(self.tokenizer, str) else "tokenizer"]
        lines.append(repr(first))
        lines += [
            f"{name}={value!r}"
            for name, value in options
            if value != _plain(parameters[name].default)
        ]
        return f"tk.{self.function.__name__}(\n" + "".join(f"    {x},\n" for x in lines) + ")"


class _Code(str):
    __repr__ = str.__str__


def _plain(value: Any) -> Any:
    """The value in built-in types, whose repr needs no import."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Example):
        given = (
            f"{k}={_plain(x)!r}" for k, x in vars(value).items() if k != "origin" and x is not None
        )
        return _Code(f"tk.Example({', '.join(given)})")
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value
