"""The one error that bad input raises, and helpers for its messages."""

import reprlib
from collections.abc import Sequence
from numbers import Integral
from typing import Any

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


class InputError(ValueError):
    """Input that cannot be given a meaning. The message names the cause, the place and the fix."""


def brief(value: object) -> str:
    """A value's repr, cut to fit in a message."""
    return _SHORT.repr(value)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`counted(1, "word")` is "1 word"; `counted(2000, "word")` is "2,000 words"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{name} is {brief(value)}. Use one of: {', '.join(map(repr, choices))}.")


def check_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} is {brief(value)}. Give a whole number of at least {minimum}.")
    return int(value)
