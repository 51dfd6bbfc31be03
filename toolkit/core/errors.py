"""The one error that bad input raises, and helpers for its messages."""

import reprlib
import unicodedata
from collections.abc import Sequence
from itertools import islice
from numbers import Integral, Real
from typing import Any

import regex

WITHHELD = "(withheld: it may hold a secret)"
_OPENINGS = ("<", "＜", "lt;", "60;", "3c")  # a "<", however it is escaped
_AFTER_OPENING = regex.compile(rf"(?s)(?:{'|'.join(_OPENINGS)}).{{0,60}}?(?:sensitive){{e<=2}}")
_BEFORE_BRACKET = regex.compile(r"""sensitive\s?[^\w\s.,;:!?'"’”-]""")
_INVISIBLE = regex.compile(r"[\p{C}\p{Z}\p{M}\p{Default_Ignorable_Code_Point}\u2800]+")


class _Short(reprlib.Repr):
    """Errors end up in logs, so they show neither bytes nor what follows a secret's marker."""

    def repr_bytes(self, value: bytes, level: int) -> str:
        return f"{counted(len(value), 'byte')} to decode"

    repr_bytearray = repr_bytes

    def repr_str(self, value: str, level: int) -> str:
        before, marker, secret = value.partition("<sensitive>")
        return super().repr_str(f"{before}{marker}…" if secret else value, level)


_SHORT = _Short()
_SHORT.maxstring = _SHORT.maxother = 60


class InputError(ValueError):
    """Input that cannot be given a meaning. The message names the cause, the place and the fix."""


def brief(value: object) -> str:
    """A value's repr, cut to fit in a message."""
    return _SHORT.repr(value)


def legible(text: str) -> str:
    """A text's `brief`, or its code points if nothing of it can be seen.

    >>> legible("a"), legible("\\xad\\xad")
    ("'a'", 'U+00AD SOFT HYPHEN')
    """
    if not _INVISIBLE.fullmatch(text):
        return brief(text)
    named = (f"U+{ord(x):04X} {unicodedata.name(x, '')}".strip() for x in dict.fromkeys(text))
    return " + ".join(islice(named, 3))


def resembles_marker(text: str) -> bool:
    """Whether it holds anything like a secret's marker, however that is misspelt."""
    folded = text.casefold()
    if "sensitive" in folded and _BEFORE_BRACKET.search(folded):
        return True
    return any(map(folded.__contains__, _OPENINGS)) and bool(_AFTER_OPENING.search(folded))


def shown_name(name: str) -> str:
    """A field's or a role's name, which may be a record's text: a table may lack its header."""
    return WITHHELD if resembles_marker(name) else name


def described(value: object) -> str:
    """What stands in a text's place, without its content, which may be private."""
    shown = isinstance(value, bytes | bytearray | Real | None)
    return brief(value) if shown else f"of type {type(value).__name__}"


def cause_of_error(error: Exception) -> str:
    """Another library's error, as its type and its first line.

    >>> cause_of_error(ValueError("too long\\nin frame 3")), cause_of_error(MemoryError())
    ('ValueError: too long', 'MemoryError')
    """
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])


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
