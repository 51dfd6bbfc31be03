"""Where words and spans lie in a text, counted in characters or, by mistake, in UTF-16 units."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

from toolkit.core.places import Span

# Scripts that are written without spaces, for a character class of the `regex` package.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
UTF16_ADVICE = (
    "The offsets seem to count UTF-16 units, in which an emoji takes two. Convert each with "
    'len(text.encode("utf-16-le")[: 2 * offset].decode("utf-16-le")).'
)


def join_words(words: Sequence[str], space_after: Sequence[bool] | None = None) -> str:
    """The text of the words. By default one space stands between them."""
    if space_after is None:
        return " ".join(words)
    pairs = zip(words, space_after, strict=True)
    return "".join([f"{word} " if space else word for word, space in pairs])


def words_as_text(words: Sequence[str]) -> tuple[str, list[Span]]:
    """The words with a space between them, and each one's characters.

    >>> words_as_text(["a", "heron"])
    ('a heron', [(0, 1), (2, 7)])
    """
    spans = []
    start = 0
    for word in words:
        end = start + len(word)
        spans.append((start, end))
        start = end + 1
    return join_words(words), spans


def locate_words(words: Sequence[str], text: str) -> list[Span] | None:
    """Each word's characters, or None unless the words and white space spell the whole text."""
    spans = []
    end = 0
    for word in words:
        start = text.find(word, end)
        if start != end and (start < 0 or not text[end:start].isspace()):
            return None
        end = start + len(word)
        spans.append((start, end))
    return None if text[end:].strip() else spans


def from_utf16(text: str) -> Callable[[int], int] | None:
    """From a browser's or Java's offset to characters; None if they are the same in this text."""
    if text.isascii() or max(text) <= "\uffff":
        return None
    wide = (position for position, character in enumerate(text) if character > "\uffff")
    units = [position + count for count, position in enumerate(wide)]
    return lambda offset: offset - bisect_left(units, offset)


def from_utf8(text: str) -> Callable[[int], int]:
    """From an offset in bytes, as Go and Rust count, to characters."""
    starts = list(accumulate((len(character.encode()) for character in text), initial=0))
    return lambda offset: bisect_right(starts, offset) - 1


def utf16_hint(text: str, start: int, end: int, quote: str | None = None) -> str:
    """The advice, if a span that does not fit the text would fit in those units."""
    if (converted := from_utf16(text)) is None or not 0 <= start <= end:
        return ""
    fits = converted(end) <= len(text) and quote in (None, text[converted(start) : converted(end)])
    return f" {UTF16_ADVICE}" if fits else ""
