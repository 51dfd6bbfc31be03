"""A transform's arguments: what it declares about them, and the call that a result keeps.

With its call, a result can be sliced or edited, and can give its own code.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from toolkit.core.example import Example
from toolkit.core.ragged import take_rows
from toolkit.tokens.loading import tokenizer_code

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declaration:
    """What slicing, collators, audits and controls need to know about a transform.

    Attributes:
        per_example: the arguments, besides the input, that have a value for each example. None
            where the transform does not say.
        input_names: other keys under which a collator's row may hold the input.
        other_names: other keys for its further arguments, each with the argument's own name.
        labels_are_classes: its labels are not token ids, so a language model must not get them.
        takes_records: it reads a collator's rows itself, whatever their keys.
        one_at_a_time: it takes one example, which becomes several rows.
        kinds: its findings, besides those on odd tokens and truncation.
        rule: gives its mask rule, where that reads only the columns of `to_dict`.
        steers: its rows hold relations, which `heads`, `bias` and `restrict` steer by.
    """

    per_example: tuple[str, ...] | None = None
    input_names: tuple[str, ...] = ("text",)
    other_names: Mapping[str, str] = field(default_factory=dict)
    labels_are_classes: bool = False
    takes_records: bool = False
    one_at_a_time: bool = False
    kinds: tuple[str, ...] = ()
    rule: Callable[[], Any] | None = None
    steers: bool = False


def declared(**facts: Any) -> Callable[[Function], Function]:
    """A decorator that gives a transform its `Declaration`."""

    def declare(function: Function) -> Function:
        vars(function)["declaration"] = Declaration(**facts)
        return function

    return declare


def declaration_of(transform: Any) -> Declaration:
    return getattr(getattr(transform, "func", transform), "declaration", Declaration())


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
        """Make the call again."""
        return self.function(self.tokenizer, **self.arguments)

    def with_arguments(self, **changes: object) -> "Call":
        """The same call, with `changes` to its arguments."""
        return replace(self, arguments={**self.arguments, **changes})

    def take(self, rows: np.ndarray) -> "Call | None":
        """The call that gives only the examples at these `rows`; None if no call does."""
        declaration, (first, *others) = declaration_of(self.function), self.arguments
        if declaration.one_at_a_time:
            return None
        names = [first, *(others if declaration.per_example is None else declaration.per_example)]
        kept = self.arguments.keys() & names
        return self.with_arguments(**{x: take_rows(self.arguments[x], rows) for x in kept})

    def source(self) -> str:
        """Python that repeats the call. A tokenizer that no code is known for is `tokenizer`."""
        parameters = inspect.signature(self.function).parameters
        (_, first), *options = ((name, _plain(value)) for name, value in self.arguments.items())
        lines = [tokenizer_code(self.tokenizer)]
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
    if isinstance(value, FunctionType):
        return _Code(value.__name__ if value.__name__.isidentifier() else "rule")
    if hasattr(value, "call"):  # another result
        return _Code(value.call.source() if value.call else "result")
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value
