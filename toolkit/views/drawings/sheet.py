"""Words, tinted boxes and lines on a grid of monospaced cells.

Text, tokens, arcs and tables are all drawn on one. What a page cannot hold is counted in the title.
"""

from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from toolkit.views.drawings.common import FONT_SIZE, Drawing, Style, room
from toolkit.views.lettering import MONO, MONO_WIDTH, lettered
from toolkit.views.palette import colour, mix

CHIP = mix(colour("plain"), colour("paper"), 0.8)
SMALL = 0.75  # the size of a caption, as a share of the font's
TALLEST = 36  # lines, which nearly fill a page
_LINE_HEIGHT = 2.0  # as a multiple of the font size
_CELL = MONO_WIDTH * FONT_SIZE / 72  # inches
# In greyscale, the line under a box tells its tone.
_UNDERLINES = {
    "sensitive": "solid",
    "category": "solid",
    "accent": "dashed",
    "alert": "dotted",
    "expected": "dashdot",
}

Point = tuple[float, float]


@dataclass
class Sheet:
    """Positions count cells across and lines down."""

    words: list[tuple[Point, str, float, dict[str, Any]]] = field(default_factory=list)
    boxes: list[tuple[list[Point], str]] = field(default_factory=list)
    strokes: list[tuple[list[Point], str, str]] = field(default_factory=list)
    cells: float = 30
    lines: float = 1

    def write(self, x: float, y: float, text: str, scale: float = 1, **look: Any) -> None:
        if text.strip():
            self.words.append(((x, y + 0.5), text, scale, {"color": colour("ink"), **look}))

    def stroke(self, path: list[Point], ink: str, dashes: str = "solid") -> None:
        self.strokes.append((path, ink, dashes))

    def box(self, x: float, y: float, wide: float, shade: str, tall: float = 0.8) -> None:
        self.boxes.append((_corners(x, y, wide, tall), shade))
        self.cells = max(self.cells, x + wide)
        self.lines = max(self.lines, y + 1)

    def mark(
        self,
        x: float,
        y: float,
        wide: float,
        tone: str,
        name: str,
        style: Style,
        strength: float = 0.38,
    ) -> None:
        """A box in a tone's tint. In print, a line under it shows the tones that matter."""
        shade = style.colour(tone, name)
        tint = mix(shade, colour("paper"), 1 - strength)
        self.box(x, y, wide, {"plain": CHIP, "context": "none"}.get(tone, tint))
        underline = [(x, y + 0.9), (x + wide, y + 0.9)]
        if tone == "context":
            self.stroke(underline, mix(shade, colour("paper"), 0.4))
        elif style.width and tone in _UNDERLINES:
            self.stroke(underline, mix(shade, colour("ink"), 0.5), _UNDERLINES[tone])

    def flag(self, x: float, y: float, wide: float) -> None:
        """A frame with a small triangle, around what a finding is about."""
        corners = _corners(x, y, wide, 0.8)
        self.stroke([*corners, corners[0]], colour("alert"))
        triangle = [(x - 0.6, y + 0.25), (x + 0.6, y + 0.25), (x, y - 0.1)]
        self.boxes.append((triangle, colour("alert")))

    def drawing(self, title: str) -> Drawing:
        size = self.cells * _CELL, self.lines * _LINE_HEIGHT * FONT_SIZE / 72
        return Drawing(title, self._draw, size)

    def _draw(self, ax: Axes) -> None:
        wide, tall = room(ax)
        size = min(wide / self.cells / MONO_WIDTH, tall / self.lines / _LINE_HEIGHT, FONT_SIZE)
        if self.boxes:
            corners, shades = zip(*self.boxes, strict=True)
            ax.add_collection(PolyCollection(corners, facecolors=shades, lw=0, clip_on=False))
        if self.strokes:
            paths, inks, dashes = map(list, zip(*self.strokes, strict=True))
            ax.add_collection(LineCollection(paths, colors=inks, ls=dashes, lw=0.9, clip_on=False))
        for (x, y), word, scale, look in self.words:
            text, font = lettered(word, MONO)
            font |= {"fontsize": size * scale, "va": "center_baseline", "in_layout": False}
            ax.text(x, y, text, **font, **look)
        ax.set(xlim=(0, wide / size / MONO_WIDTH), ylim=(tall / size / _LINE_HEIGHT, 0))
        ax.set_axis_off()


def line_cells(style: Style, usual: int) -> int:
    """How many cells a line has."""
    return int((style.width - 0.2) / _CELL) if style.width else usual


def part_shown(shown: int, count: int, things: str) -> str:
    """What a title adds where a figure cannot hold it all."""
    return f" (the first {shown:,} of {count:,} {things})" if shown < count else ""


def _corners(x: float, y: float, wide: float, tall: float) -> list[Point]:
    top = y + (1 - tall) / 2
    bottom = y + (1 + tall) / 2
    return [(x, top), (x + wide, top), (x + wide, bottom), (x, bottom)]
