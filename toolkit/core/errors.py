"""The one error that bad input raises, and helpers for its messages."""

import re
import reprlib
import unicodedata
from collections.abc import Collection, Sequence
from itertools import islice
from numbers import Integral, Real
from typing import Any

import regex

from toolkit.core.markers import MARKERS, resembles_marker

WITHHELD = "(withheld: it may hold a secret)"
_LONGEST = 60  # characters of one quotation
_INVISIBLE = regex.compile(r"[\p{C}\p{Z}\p{M}\p{Default_Ignorable_Code_Point}\u2800]+")
# The forms in which a message holds its input: another library's words, a string, or a number of
# several digits that is a value and not a count. An option stays, and so does advice, which has
# double quotes as in fields={"notes": None}.
_QUOTATION = re.compile(
    r"""
      (?P<option> \ is\ '?[-\w]*'?\.\ (?: Use\ one\ of:\ [^.]* | Give\ a\ whole\ number\ of )
                | (?i: pass | use | with | or )\ \w+='\w+' )
    | “ (?P<foreign> .* (?=”) | .* ) ”?
    | (?<!\w) ' (?P<string> (?:[^'\\]|\\.)* ) '
    | (?<![\w"]) " (?P<advice> [^"']* ) "
    | " (?:[^"\\]|\\.)* "
    | (?: (?<=[\[{]) | (?<=[,:]\ ) | (?<=\bis\ ) | (?<=\bare\ ) | (?<=\bhas\ ) )
      -?\d[\d.]*\d (?= [\]}] | ,(?!\d) | \.(?!\d) | \ for\  )
    """,
    re.VERBOSE | re.DOTALL,
)
_WORD = re.compile(r"\w+|[^\x00-\x7f]")


class _Short(reprlib.Repr):
    """Short reprs whose strings keep both their quotation marks, so that they can be withheld."""

    def repr_bytes(self, value: bytes, level: int) -> str:
        return f"{counted(len(value), 'byte')} to decode"

    repr_bytearray = repr_bytes

    def repr_str(self, value: str, level: int) -> str:
        if value not in MARKERS and resembles_marker(value):
            return WITHHELD
        if len(value) > _LONGEST - 2:
            value = f"{value[:27]}...{value[-28:]}"
        return repr(value)

    def repr_instance(self, value: object, level: int) -> str:
        name = type(value).__name__
        if isinstance(value, str):
            return self.repr_str(str(value), level)
        if isinstance(value, BaseException):
            return f"{name}({', '.join(self.repr1(x, level - 1) for x in value.args)})"
        shown = super().repr_instance(value, level)
        is_cut = len(shown) >= _LONGEST and ("'" in shown or '"' in shown)
        return f"{name}(...)" if is_cut or resembles_marker(shown) else shown


_SHORT = _Short()
_SHORT.maxother = _LONGEST


class InputError(ValueError):
    """Input that cannot be given a meaning. The message names the cause, the place and the fix."""


def brief(value: object) -> str:
    """A value's repr, cut to fit in a message. One that shows a secret's marker is withheld."""
    shown = _SHORT.repr(value)
    return WITHHELD if WITHHELD in shown else shown


def legible(text: str) -> str:
    """A text's `brief`, or its code points if nothing of it can be seen.

    >>> legible("a"), legible("\\xad\\xad")
    ("'a'", 'U+00AD SOFT HYPHEN')
    """
    if not _INVISIBLE.fullmatch(text):
        return brief(text)
    named = (f"U+{ord(x):04X} {unicodedata.name(x, '')}".strip() for x in dict.fromkeys(text))
    return " + ".join(islice(named, 3))


def without_quotations(message: str, names: Collection[str], content: str) -> str:
    """The message without the strings and numbers that it quotes. Its cause, place and fix stay.

    Args:
        names: the quoted strings that may stay, such as the names of fields.
        content: the input's text. Another library's message, which stands between “ and ”, loses
            each word that is found in it.
    """
    folded = content.casefold()

    def word_or_gap(word: re.Match[str]) -> str:
        return "…" if word[0] not in names and word[0].casefold() in folded else word[0]

    def replacement(match: re.Match[str]) -> str:
        if match["foreign"] is not None:
            return f"“{_WORD.sub(word_or_gap, match['foreign'])}”"
        if match["option"] or match["advice"] is not None or match["string"] in names:
            return match[0]
        return "(withheld)"

    safe = _QUOTATION.sub(replacement, message)
    note = " Quotations are withheld, since the input may hold a secret."
    return safe if safe == message or note in safe else safe + note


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
    # An array cannot be compared with a choice, and 1 must not pass for True.
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return
    raise InputError(f"{name} is {brief(value)}. Use one of: {', '.join(map(repr, choices))}.")


def check_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < minimum:
        raise InputError(f"{name} is {brief(value)}. Give a whole number of at least {minimum}.")
    return int(value)
