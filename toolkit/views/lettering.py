"""A user's text in a matplotlib figure: never read as maths or TeX, and never an empty box.

A character that the main font lacks is drawn in an installed font that has it. One that no font
has is written as its code point.
"""

import unicodedata
from functools import cache
from typing import Any

from matplotlib import font_manager

from toolkit.views.pages import visible

SANS, MONO = "DejaVu Sans", "DejaVu Sans Mono"  # matplotlib ships both
MONO_WIDTH = 0.602  # of a letter, as a share of the font size


def lettered(text: str, family: str = SANS) -> tuple[str, dict[str, Any]]:
    """The text to draw, and the properties to draw it with."""
    families, letters = [family], []
    for letter in visible(text):
        found = family if letter.isascii() else _family_with(letter, family)
        letters.append(letter if found else f"<U+{ord(letter):04X}>")
        families += [found] if found and found not in families else []
    if text and unicodedata.category(text[0]).startswith("M"):
        letters.insert(0, "◌")
    return "".join(letters), {"fontfamily": families, "parse_math": False, "usetex": False}


def width(text: str) -> int:
    """How many monospaced cells the text takes. It is the same whichever fonts are installed."""
    return len(text) if text.isascii() else sum(map(_cells, text))


def shortened(text: str, cells: int) -> str:
    """The text, ending in an ellipsis if it had to be cut to fit."""
    if width(text[: cells * 4]) <= cells:
        return text
    text = text[:cells]
    while width(text) >= cells:
        text = text[:-1]
    return text + "…"


def is_right_to_left(text: str) -> bool:
    directions = [unicodedata.bidirectional(letter) for letter in text[:2000]]
    return directions.count("R") + directions.count("AL") > directions.count("L")


def _cells(letter: str) -> int:
    if unicodedata.category(letter) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(letter) in "WF" else 1


@cache
def _family_with(letter: str, first: str) -> str | None:
    if unicodedata.category(letter) in ("Cf", "Cs", "Co", "Cc"):
        return None  # invisible, so worth spelling out
    families = (first, SANS, *_installed())
    return next((family for family in families if _has(family, letter)), None)


@cache
def _installed() -> list[str]:
    """Upright families of normal weight, sans-serif ones first."""
    fonts = font_manager.fontManager.ttflist
    names = {font.name for font in fonts if font.style == "normal" and font.weight == 400}
    names = {name for name in names if not name.startswith(("Last Resort", "cm"))}
    return sorted(names, key=lambda name: ("Sans" not in name, name))


def _has(family: str, letter: str) -> bool:
    return ord(letter) in _characters(family)


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # a bitmap font, such as colour emoji
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
