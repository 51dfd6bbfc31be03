"""Words and tinted boxes on a grid of monospaced cells, which text, tokens and tables share."""

from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from toolkit.views.drawings.common import FONT_SIZE, Drawing, Style, room
from toolkit.views.lettering import MONO, MONO_WIDTH, lettered, width
from toolkit.views.palette import colour, mix

CHIP = mix(colour("plain"), colour("paper"), 0.8)
TALLEST = 32  # lines, which nearly fill a page
_LINE_HEIGHT = 2.0  # as a multiple of the font size
_CELL = MONO_WIDTH * FONT_SIZE / 72  # inches

Point = tuple[float, float]


@dataclass
class Sheet:
    """Positions count cells across and lines down."""

    words: list[tuple[float, float, str, dict[str, Any]]] = field(default_factory=list)
    boxes: list[tuple[list[Point], str]] = field(default_factory=list)
    strokes: list[tuple[list[Point], str]] = field(default_factory=list)
    cells: float = 30
    lines: float = 1

    def write(self, x: float, y: float, text: str, scale: float = 1, **style: Any) -> None:
        if text.strip():
            self.words.append((x, y + 0.5, text, {"scale": scale, "color": colour("ink"), **style}))

    def box(self, x: float, y: float, wide: float, shade: str, tall: float = 0.8) -> None:
        top, bottom = y + (1 - tall) / 2, y + (1 + tall) / 2
        self.boxes.append(([(x, top), (x + wide, top), (x + wide, bottom), (x, bottom)], shade))
        self.cells, self.lines = max(self.cells, x + wide), max(self.lines, y + 1)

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
        tint = {"plain": CHIP, "context": "none"}.get(
            tone, mix(shade, colour("paper"), 1 - strength)
        )
        self.box(x, y, wide, tint)
        in_print = style.width and tone in ("sensitive", "accent", "alert", "expected", "category")
        if in_print or tone == "context":
            ink = mix(shade, colour("ink"), 0.5) if in_print else mix(shade, colour("paper"), 0.4)
            self.strokes.append(([(x, y + 0.9), (x + wide, y + 0.9)], ink))

    def drawing(self, title: str) -> Drawing:
        size = self.cells * _CELL, self.lines * _LINE_HEIGHT * FONT_SIZE / 72
        return Drawing(title, self._draw, size)

    def _draw(self, ax: Axes) -> None:
        wide, tall = room(ax)
        fit = min(wide / self.cells / MONO_WIDTH, tall / self.lines / _LINE_HEIGHT, FONT_SIZE)
        corners, shades = [x for x, _ in self.boxes], [shade for _, shade in self.boxes]
        ax.add_collection(PolyCollection(corners, facecolors=shades, lw=0))
        paths, inks = [x for x, _ in self.strokes], [ink for _, ink in self.strokes]
        ax.add_collection(LineCollection(paths, colors=inks, lw=1))
        for x, y, word, given in self.words:
            (text, style), extra = lettered(word, MONO), dict(given)
            # A character that no font has is spelled out, and must still fit its place.
            size = fit * extra.pop("scale") * min(1, max(width(word) / max(width(text), 1), 0.4))
            ax.text(
                x, y, text, fontsize=size, va="center_baseline", in_layout=False, **style, **extra
            )
        ax.set(xlim=(0, wide / fit / MONO_WIDTH), ylim=(tall / fit / _LINE_HEIGHT, 0))
        ax.set_axis_off()


def line_cells(style: Style, usual: int) -> int:
    """How many cells a line has."""
    return int((style.width - 0.2) / _CELL) if style.width else usual


def part_shown(shown: int, count: int, things: str) -> str:
    """What a title adds where a figure cannot hold it all."""
    return f" (the first {shown:,} of {count:,} {things})" if shown < count else ""
