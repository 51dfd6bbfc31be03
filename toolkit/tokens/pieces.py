"""From a vocabulary's pieces (`Ġcaf`, `Ã©`, `▁`, `<0xC3>`) to what people read."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

# Byte-level vocabularies spell a printable byte as itself and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(_OTHERS)
}
_BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")
_MARKS = {" ": "␣", "\n": "↵", "\t": "⇥"}
_JOINERS = "\u200c\u200d"


def piece_bytes(piece: str, byte_level: bool) -> bytes:
    """The UTF-8 that a piece stands for.

    >>> piece_bytes("Ġa", byte_level=True), piece_bytes("▁a", byte_level=False)
    (b' a', b' a')
    """
    if byte_level and all(character in BYTE_OF for character in piece):
        return bytes(BYTE_OF[character] for character in piece)
    if fallback := _BYTE_FALLBACK.fullmatch(piece):
        return bytes.fromhex(fallback[1])
    return piece.replace("▁", " ").encode()


def visible(text: str) -> str:
    """Text with nothing invisible in it: " a\\n" gives "␣a↵"."""
    if text.isascii() and text.isprintable():
        return text.replace(" ", "␣")
    shown = "".join(
        _MARKS.get(character)
        or (
            character
            if character.isprintable() or (character in _JOINERS and position > 0)
            else f"‹U+{ord(character):04X}›"
        )
        for position, character in enumerate(text)
    )
    return f"◌{shown}" if text and unicodedata.category(text[0]).startswith("M") else shown


def readable(tokens: Sequence[bytes]) -> list[str]:
    """A label for each token of a run. A character cut in two reads "é‹1/2›" and "é‹2/2›"."""
    texts = {token: token.decode(errors="replace") for token in set(tokens) if token}
    whole = {token: visible(text) for token, text in texts.items() if "\ufffd" not in text}
    labels: list[str] = []
    for is_whole, run in groupby(tokens, whole.__contains__):
        pieces = [*run]
        labels += [whole[x] for x in pieces] if is_whole else _cut_labels(pieces)
    return labels


def _cut_labels(tokens: Sequence[bytes]) -> list[str]:
    text = b"".join(tokens).decode(errors="surrogateescape")
    cuts = [0, *accumulate(map(len, tokens))]
    edges = [0, *accumulate(len(c.encode(errors="surrogateescape")) for c in text)]

    def part(character: int, token: int) -> str:
        first = bisect_right(cuts, edges[character]) - 1
        parts = bisect_left(cuts, edges[character + 1]) - first
        return f"‹{token - first + 1}/{parts}›" if parts > 1 else ""

    labels = []
    for token, (start, end) in enumerate(pairwise(cuts)):
        first = bisect_right(edges, start) - 1
        last = bisect_left(edges, end) - 1
        if start == end:
            label = ""
        elif first < last and (head := part(first, token)):
            label = visible(text[first]) + head + visible(text[first + 1 : last + 1])
        else:
            label = visible(text[first : last + 1])
        label += part(last, token) if start < end else ""
        labels.append(re.sub(r"‹U\+DC(..)›", r"‹byte \1›", label))
    return labels
