"""Text, token strips and tables in a figure, laid out on a grid of monospaced cells.

A page holds only so much. What is left out is counted in the title.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from toolkit.reports.panels import Strip, Table, Text
from toolkit.views.drawings.common import FONT_SIZE, Drawing, room, tone_colour
from toolkit.views.lettering import MONO, MONO_WIDTH, is_right_to_left, lettered, shortened, width
from toolkit.views.pages import cell_text, is_numeric
from toolkit.views.palette import colour, mix

_LINE_CELLS, _MOST_LINES, _MOST_ROWS, _TABLE_CELLS = 100, 14, 24, 140
_LINE_HEIGHT = 2.0  # as a multiple of the font size
_CHIP = mix(colour("plain"), colour("paper"), 0.8)


@dataclass
class _Sheet:
    """Words and tinted boxes, at positions counted in cells across and lines down."""

    words: list[tuple[float, float, str, dict[str, Any]]] = field(default_factory=list)
    boxes: list[tuple[float, float, float, float, str]] = field(default_factory=list)
    cells: float = 30
    lines: float = 1

    def write(self, x: float, y: float, text: str, scale: float = 1, **style: Any) -> None:
        if text.strip():
            self.words.append((x, y + 0.5, text, {"scale": scale, "color": colour("ink"), **style}))

    def box(self, x: float, y: float, wide: float, shade: str, tall: float = 0.8) -> None:
        self.boxes.append((x, y + (1 - tall) / 2, wide, tall, shade))
        self.cells, self.lines = max(self.cells, x + wide), max(self.lines, y + 1)

    def drawing(self, title: str) -> Drawing:
        size = self.cells * MONO_WIDTH * FONT_SIZE / 72, self.lines * _LINE_HEIGHT * FONT_SIZE / 72
        return Drawing(title, self._draw, size)

    def _draw(self, ax: Axes) -> None:
        wide, tall = room(ax)
        fit = min(wide / self.cells / MONO_WIDTH, tall / self.lines / _LINE_HEIGHT, FONT_SIZE)
        corners = [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for x, y, w, h, _ in self.boxes]
        ax.add_collection(PolyCollection(corners, facecolors=[b[4] for b in self.boxes], lw=0))
        for x, y, word, given in self.words:
            (text, style), extra = lettered(word, MONO), dict(given)
            # A character that no font has is spelled out, and must still fit its place.
            size = fit * extra.pop("scale") * min(1, max(width(word) / max(width(text), 1), 0.4))
            ax.text(
                x, y, text, fontsize=size, va="center_baseline", in_layout=False, **style, **extra
            )
        ax.set(xlim=(0, wide / fit / MONO_WIDTH), ylim=(tall / fit / _LINE_HEIGHT, 0))
        ax.set_axis_off()


def note(sentence: str) -> Drawing:
    return _Sheet().drawing(sentence)


def strip(panel: Strip, categories: Mapping[str, str]) -> Drawing:
    sheet, pitch = _Sheet(), 1.0 if panel.notes is None else 1.6
    mirrored = is_right_to_left("".join(panel.labels[:200]))
    x, line, shown = 0.0, 0, 0
    for label, tone in zip(panel.labels, panel.tones, strict=True):
        caption = "" if panel.notes is None else panel.notes[shown]
        label, small = shortened(label, 40), shortened(caption, 40)
        wide = max(width(label), width(small) * 0.75, 1) + 1
        x, line = (0, line + 1) if x + wide > _LINE_CELLS else (x, line)
        if line == _MOST_LINES:
            break
        left = _LINE_CELLS - x - wide if mirrored else x
        shade = _tint(tone, caption, categories)
        sheet.box(left, line * pitch, wide, shade)
        ink = colour("faint" if tone in ("padding", "muted") else "ink")
        sheet.write(left + wide / 2, line * pitch, label, ha="center", color=ink)
        sheet.write(left + wide / 2, line * pitch + 0.7, small, 0.75, ha="center")
        sheet.lines = (line + 1) * pitch
        x, shown = x + wide + 0.4, shown + 1
    return sheet.drawing(panel.title + _part(shown, len(panel), "tokens"))


def text(panel: Text, categories: Mapping[str, str]) -> Drawing:
    sheet, pitch = _Sheet(), 1.6 if any(panel.labels) else 1.0
    mirrored = is_right_to_left(panel.text)
    x, line, shown = 0, 0, 0
    for start, piece, mark in _pieces(panel):
        wide = max(width(piece), 1)
        x, line = (0, line + 1) if x + wide > _LINE_CELLS else (x, line)
        if line == _MOST_LINES:
            break
        left = _LINE_CELLS - x - wide if mirrored else x
        name = "" if mark is None else panel.labels[mark]
        shade = "none" if mark is None else _tint(panel.tones[mark], name, categories)
        sheet.box(left, line * pitch, wide, shade)
        sheet.write(left, line * pitch, piece)
        if mark is not None and panel.places.chars[mark, 0] - panel.start == start:
            span = int(panel.places.chars[mark, 1] - panel.places.chars[mark, 0])
            caption = shortened(name, max(int((span + 1) / 0.75), 2))
            edge, side = (left + wide, "right") if mirrored else (left, "left")
            sheet.write(edge, line * pitch + 0.7, caption, 0.75, ha=side)
        sheet.lines, shown = (line + 1) * pitch, start + len(piece)
        x = _LINE_CELLS if piece == "\n" else x + wide
    return sheet.drawing(panel.title + _part(shown, len(panel.text), "characters"))


def table(panel: Table) -> Drawing:
    sheet, shown = _Sheet(), min(len(panel), _MOST_ROWS)
    columns = {name: list(cells[:shown]) for name, cells in panel.columns.items()}
    needs = [max([width(name), *map(_cell_width, cells)]) for name, cells in columns.items()]
    cap = _TABLE_CELLS
    while cap > 12 and sum(min(need, cap) + 2 for need in needs) > _TABLE_CELLS:
        cap -= 1
    x = 0.5
    for (name, cells), need in zip(columns.items(), needs, strict=True):
        wide = min(need, cap)
        anchor, side = (x + wide, "right") if is_numeric(cells) else (x, "left")
        sheet.write(anchor, 0, shortened(name, wide), ha=side, color=colour("faint"))
        for row, cell in enumerate(cells, 1):
            if isinstance(cell, list | tuple):
                _chips(sheet, x, row, [str(label) for label in cell], wide)
            else:
                sheet.write(anchor, row, shortened(cell_text(cell), wide), ha=side)
        x += wide + 2
    for row in range(shown + 1):
        sheet.box(0, row + 0.5, x - 1.5, colour("off" if row else "line"), 0.06)
    return sheet.drawing(panel.title + _part(shown, len(panel), "rows"))


def _tint(tone: str, name: str, categories: Mapping[str, str]) -> str:
    shade = tone_colour(tone, name, categories)
    return _CHIP if tone == "plain" else mix(shade, colour("paper"), 0.62)


def _part(shown: int, count: int, things: str) -> str:
    return f" (the first {shown:,} of {count:,} {things})" if shown < count else ""


def _pieces(panel: Text) -> Iterator[tuple[int, str, int | None]]:
    """The text cut at spaces and at marks: each piece's start, text and narrowest mark."""
    text = panel.text[: _LINE_CELLS * _MOST_LINES * 2]
    spans = enumerate((panel.places.chars - panel.start).tolist())
    marks = sorted((b - a, a, b, index) for index, (a, b) in spans if a < len(text))
    cuts = {match.start() for match in re.finditer(r"\s|\S{1,40}", text)} | {len(text)}
    cuts |= {edge for _, a, b, _ in marks for edge in (a, b) if 0 < edge < len(text)}
    for start, end in pairwise(sorted(cuts)):
        yield start, text[start:end], next((i for _, a, b, i in marks if a <= start < b), None)


def _cell_width(cell: object) -> int:
    if isinstance(cell, list | tuple):
        return sum(width(str(label)) + 2 for label in cell)
    return width(cell_text(cell))


def _chips(sheet: _Sheet, x: float, row: int, labels: list[str], cells: int) -> None:
    """A cell's tokens; those that do not fit are counted."""
    kept = list(labels[:cells])
    while _cell_width(labels) > cells and kept and _cell_width(kept) + 6 > cells:
        kept.pop()
    for label in kept[::-1] if is_right_to_left("".join(kept)) else kept:
        wide = max(width(label), 1) + 1
        sheet.box(x, row, wide, _CHIP)
        sheet.write(x + wide / 2, row, label, ha="center")
        x += wide + 0.4
    if len(kept) < len(labels):
        sheet.write(x, row, f"+{len(labels) - len(kept):,}", color=colour("faint"))
