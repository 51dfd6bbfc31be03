"""Offsets that count UTF-16 units, as browsers and Java do, where Python counts characters."""

from bisect import bisect_left
from collections.abc import Callable

ADVICE = (
    "The offsets seem to count UTF-16 units, in which an emoji takes two. Convert each with "
    'len(text.encode("utf-16-le")[: 2 * offset].decode("utf-16-le")).'
)


def from_utf16(text: str) -> Callable[[int], int] | None:
    """What such an offset is in characters; None if the two are the same in this text."""
    if text.isascii() or max(text) <= "\uffff":
        return None
    wide = (position for position, character in enumerate(text) if character > "\uffff")
    units = [position + count for count, position in enumerate(wide)]
    return lambda offset: offset - bisect_left(units, offset)


def hint(text: str, start: int, end: int, quote: str | None = None) -> str:
    """The advice, if a span that does not fit the text would fit in those units."""
    if (converted := from_utf16(text)) is None or not 0 <= start <= end:
        return ""
    fits = converted(end) <= len(text) and quote in (None, text[converted(start) : converted(end)])
    return f" {ADVICE}" * fits
