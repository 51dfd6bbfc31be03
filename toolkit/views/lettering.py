"""A user's text in a matplotlib figure: never read as maths or TeX, and never an empty box.

A character that the main font lacks is drawn in an installed font that has it. One that no font
has is written as its code point. Lengths come from the fonts' own tables, so nothing has to be
drawn to be measured.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from toolkit.views.pages import visible

SANS = "DejaVu Sans"  # matplotlib ships both
MONO = "DejaVu Sans Mono"
LINE = 1.2  # the height of a line, as a share of the font size
_HINTING = 1.05  # on a coarse screen, letters are a little wider than their outlines
_MONO_LETTER = 0.602  # its width, as a share of the font size
MONO_WIDTH = _MONO_LETTER * _HINTING  # the room for one
_TALL_LINE = 1.55  # for scripts with marks above and below, such as Devanagari
_BREAKS = re.compile(r"[^\s/_-]*[/_-]+\s*|\S+\s*|\s+")

Ruler = Callable[[str], float]


def lettered(text: str, family: str = SANS) -> tuple[str, dict[str, Any]]:
    """The text to draw, and the properties to draw it with."""
    families = [family]
    letters = []
    for letter in visible(text):
        found = _family_with(letter, family)
        letters.append(letter if found else f"<U+{ord(letter):04X}>")
        if found and found not in families:
            families.append(found)
    if text and unicodedata.category(text[0]).startswith("M"):
        letters.insert(0, "◌")
    return "".join(letters), {"fontfamily": families, "parse_math": False, "usetex": False}


def lettered_lines(lines: list[str]) -> tuple[str, dict[str, Any]]:
    """The same for several lines of one text."""
    _, properties = lettered("".join(lines))
    return "\n".join(lettered(line)[0] for line in lines), properties


def ruler(size: float) -> Ruler:
    """What gives a text's length in points, at that font size."""
    return lambda text: _ems(text, SANS) * size * _HINTING


def line_height(text: str) -> float:
    """The room that a line of this text needs, as a share of the font size."""
    letters = () if text.isascii() else set(text)
    families = {_family_with(letter, SANS) for letter in letters if letter.isalpha()}
    return LINE if families <= {SANS, None} else _TALL_LINE


def width(text: str) -> int:
    """How many monospaced cells the text takes."""
    if text.isascii() and text.isprintable():
        return len(text)
    return math.ceil(_ems(text, MONO) / _MONO_LETTER - 0.05)


def shortened(text: str, room: float, measure: Ruler = width) -> str:
    """The text, ending in an ellipsis if it had to be cut to fit. It is cut between words."""
    if measure(text[:1000]) <= room:
        return text
    kept = _start_that_fits(text, room - measure("…"), measure)
    if " " in kept.strip() and text[len(kept)] != " ":
        kept = kept.rpartition(" ")[0]
    return kept.rstrip() + "…"


def wrapped(text: str, room: float, measure: Ruler = width, most: int = 1000) -> list[str]:
    """The text in at most so many lines that fit.

    >>> wrapped("bert-base-cased is one", 10), wrapped("one two three four", 7, most=2)
    (['bert-base-', 'cased is', 'one'], ['one two', 'three…'])
    """
    lines = [""]
    for word in _BREAKS.finditer(text):
        piece = word[0]
        if lines[-1] and measure((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        while len(lines) <= most and measure(piece[:1000].rstrip()) > room:
            lines[-1] = _start_that_fits(piece, room, measure) or piece[0]
            piece = piece[len(lines[-1]) :]
            lines.append("")
        lines[-1] += piece
        if len(lines) > most:
            lines[most - 1 :] = [shortened("".join(lines[most - 1 :]), room, measure)]
            break
    return [line.rstrip() for line in lines]


def is_right_to_left(text: str) -> bool:
    directions = [unicodedata.bidirectional(letter) for letter in text[:2000]]
    return directions.count("R") + directions.count("AL") > directions.count("L")


def _start_that_fits(text: str, room: float, measure: Ruler) -> str:
    count = 0
    while count < len(text) and measure(text[: count + 1]) <= room:
        count += 1
    return text[:count]


def _ems(text: str, family: str) -> float:
    drawn = text if text.isascii() and text.isprintable() else lettered(text, family)[0]
    return sum(_advance(letter, family) for letter in drawn)


@cache
def _advance(letter: str, first: str) -> float:
    font = _font(_family_with(letter, first) or first)
    font.set_size(100, 72)
    glyph = font.load_char(ord(letter))
    return glyph.horiAdvance / 64 / 100


@cache
def _family_with(letter: str, first: str) -> str | None:
    if letter.isascii():
        return first
    if unicodedata.category(letter) in ("Cf", "Cs", "Co", "Cc"):
        return None  # invisible, so worth spelling out
    families = (first, SANS, *_installed())
    return next((family for family in families if ord(letter) in _characters(family)), None)


@cache
def _installed() -> list[str]:
    """Upright families of normal weight, sans-serif ones first."""
    fonts = font_manager.fontManager.ttflist
    names = {font.name for font in fonts if font.style == "normal" and font.weight == 400}
    names = {name for name in names if not name.startswith(("Last Resort", "cm"))}
    return sorted(names, key=lambda name: ("Sans" not in name, name))


def _font(family: str) -> FT2Font:
    properties = font_manager.FontProperties(family=[family])
    return font_manager.get_font(font_manager.findfont(properties))


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        font = _font(family)
    except (OSError, RuntimeError):  # a bitmap font, such as colour emoji
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
