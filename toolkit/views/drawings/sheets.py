"""Text, tokens, arcs and tables in a figure: words and tinted boxes on a grid of monospaced cells.

What a page cannot hold is counted in the title.
"""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from toolkit.reports.panels import Arcs, Strip, Table, Text
from toolkit.views.drawings.common import FONT_SIZE, Drawing, Style, room
from toolkit.views.lettering import MONO, MONO_WIDTH, is_right_to_left, lettered, shortened, width
from toolkit.views.pages import cell_text, is_numeric
from toolkit.views.palette import colour, mix

_CHIP = mix(colour("plain"), colour("paper"), 0.8)
_TALLEST = 32  # lines, which nearly fill a page
_LINE_HEIGHT = 2.0  # as a multiple of the font size
_CELL = MONO_WIDTH * FONT_SIZE / 72  # inches

_LINE_CELLS, _ARC_CELLS, _TABLE_CELLS = 100, 120, 140  # in a line, where no width is given
_MOST_LINES, _MOST_ROWS, _CELL_LINES, _LEAST_CELLS = 14, 24, 16, 12
_FIRST_ROWS = 12  # of a longer table, which is as many as a view has in sight
_LINE = 0.85  # of a row, for each further line of a cell
_RISE = 0.7  # lines, for each level of arcs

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
        tint = {"plain": _CHIP, "context": "none"}.get(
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


def _line_cells(style: Style, usual: int) -> int:
    """How many cells a line has."""
    return int((style.width - 0.2) / _CELL) if style.width else usual


def _part_shown(shown: int, count: int, things: str) -> str:
    """What a title adds where a figure cannot hold it all."""
    return f" (the first {shown:,} of {count:,} {things})" if shown < count else ""


def strips_drawing(title: str, rows: Sequence[Strip], style: Style) -> Drawing:
    """One strip, or several with item above item and their names in the margin."""
    sheet, first, cells = Sheet(), rows[0], _line_cells(style, _LINE_CELLS)
    names = [shortened(row.title, cells // 3) for row in rows] if rows[1:] else []
    margin = max((width(name) + 2 for name in names), default=0)
    pitch = len(rows) + (0.6 if names or first.notes else 0)
    own = (x for x, tone in zip(first.labels[:200], first.tones, strict=False) if tone != "special")
    mirrored, longest = is_right_to_left("".join(own)), min(cells - margin - 1, 40)
    x, y, shown = float(margin), 0.0, 0
    for item in range(len(first)):
        labels = [shortened(row.labels[item], longest) for row in rows]
        note = shortened(first.notes[item], longest) if first.notes else ""
        wide = max(*map(width, labels), width(note) * 0.75, 1) + 1
        x, y = (margin, y + pitch) if x + wide > cells else (x, y)
        if y > min(_TALLEST, (_MOST_LINES - 0.5) * pitch):
            break
        for down, name in enumerate(names if x == margin else ()):
            sheet.write(0, y + down, name, color=colour("faint"))
        left = cells + margin - x - wide if mirrored else x
        for down, (row, label) in enumerate(zip(rows, labels, strict=True)):
            tone, coloured_by = row.tones[item], row.names or row.notes
            name = coloured_by[item] if coloured_by else ""
            strength = (
                0.06 + 0.74 * row.heat[item] if tone == "heat" and row.heat is not None else 0.38
            )
            sheet.mark(left, y + down, wide, tone, name, style, strength if label else 0)
            ink = colour("faint" if tone in ("padding", "muted") else "ink")
            sheet.write(left + wide / 2, y + down, label, ha="center", color=ink)
        sheet.write(left + wide / 2, y + 0.7, note, 0.75, ha="center")
        sheet.lines, x, shown = y + pitch, x + wide + 0.4, shown + 1
    return sheet.drawing(title + _part_shown(shown, len(first), "tokens"))


def text_drawing(panel: Text, style: Style) -> Drawing:
    sheet, pitch = Sheet(), 1.6 if any(panel.labels) else 1.0
    cells, mirrored = _line_cells(style, _LINE_CELLS), is_right_to_left(panel.text)
    x, line, shown = 0, 0, 0
    for start, piece, mark in _pieces(panel):
        wide = max(width(piece), 1)
        x, line = (0, line + 1) if x + wide > cells else (x, line)
        if line == _MOST_LINES:
            break
        left = cells - x - wide if mirrored else x
        sheet.box(left, line * pitch, wide, "none")
        sheet.write(left, line * pitch, piece)
        if mark is not None:
            sheet.mark(left, line * pitch, wide, panel.tones[mark], panel.labels[mark], style)
        if mark is not None and panel.places.chars[mark, 0] - panel.start == start:
            span = int(panel.places.chars[mark, 1] - panel.places.chars[mark, 0])
            caption = shortened(panel.labels[mark], max(int((min(span, cells - x) + 1) / 0.75), 2))
            edge, side = (left + wide, "right") if mirrored else (left, "left")
            sheet.write(edge, line * pitch + 0.7, caption, 0.75, ha=side)
        sheet.lines, shown = (line + 1) * pitch, start + len(piece)
        x = cells if piece == "\n" else x + wide
    return sheet.drawing(panel.title + _part_shown(shown, len(panel.text), "characters"))


def _pieces(panel: Text) -> Iterator[tuple[int, str, int | None]]:
    """The text cut at spaces and at marks: each piece's start, text and narrowest mark."""
    text = panel.text[: _LINE_CELLS * _MOST_LINES * 2]
    spans = enumerate((panel.places.chars - panel.start).tolist())
    marks = sorted((b - a, a, b, index) for index, (a, b) in spans if a < len(text))
    marks.sort(key=lambda mark: panel.tones[mark[3]] == "context")
    cuts = {match.start() for match in re.finditer(r"\s|\S{1,32}", text)} | {len(text)}
    cuts |= {edge for _, a, b, _ in marks for edge in (a, b) if 0 < edge < len(text)}
    for start, end in pairwise(sorted(cuts)):
        yield start, text[start:end], next((i for _, a, b, i in marks if a <= start < b), None)


def arcs_drawing(panel: Arcs, style: Style) -> Drawing:
    """In a long text, an arc runs on into the next line."""
    sheet, cells = Sheet(), _line_cells(style, _ARC_CELLS)
    labels = [shortened(label, 24) for label in panel.words.labels]
    sizes, mirrored = [width(label) + 1 for label in labels], is_right_to_left("".join(labels))
    starts, at = [], 0  # in cells, with the lines end to end
    for size in sizes:
        at += -at % cells if at % cells + size > cells else 0
        starts.append(at)
        at += size + 1
    middles = np.add(starts, np.divide(sizes, 2))
    anchors = middles[(panel.ends[:, 0::2] + panel.ends[:, 1::2] - 1) // 2] + [0.3, -0.3]

    def across(at: float) -> float:
        return cells - at if mirrored else at

    y, shown = 0.0, 0
    for first in range(0, starts[-1] + 1, cells):
        own = anchors - first
        crossing = np.flatnonzero((own.min(1) < cells) & (own.max(1) >= 0))
        y += _RISE * panel.levels[crossing].max(initial=0) + 0.4
        for arc in crossing.tolist():
            name, top = panel.names[arc], y - _RISE * panel.levels[arc]
            head, tail = (across(x) for x in own[arc].clip(0, cells))
            has_head, has_tail = (own[arc] >= 0) & (own[arc] < cells)
            path = [*[(head, y)] * int(has_head), (head, top), (tail, top)]
            path += [(tail, y), (tail - 0.4, y - 0.25), (tail, y), (tail + 0.4, y - 0.25)] * int(
                has_tail
            )
            ink = mix(style.colour("category", name), colour("ink"), 0.4 if style.width else 0)
            sheet.strokes.append((path, ink))
            half = width(name) * 0.375 + 0.3
            middle = min(max((head + tail) / 2, half), cells - half)
            ground = {"fc": colour("paper"), "ec": "none", "pad": 0.5}
            sheet.write(middle, top - 0.5, name, 0.75, ha="center", bbox=ground)
        while shown < len(labels) and starts[shown] < first + cells:
            middle, size = across(middles[shown] - first), sizes[shown]
            sheet.box(
                middle - size / 2, y, size, "none" if panel.words.tones[shown] == "plain" else _CHIP
            )
            sheet.write(middle, y, labels[shown], ha="center")
            shown += 1
        y += 1.2
        if y > _TALLEST:
            break
    sheet.cells = cells if starts[-1] >= cells else sheet.cells
    return sheet.drawing(panel.title + _part_shown(shown, len(labels), "words"))


def table_drawing(panel: Table, style: Style) -> Drawing:
    sheet, cells = Sheet(), _line_cells(style, _TABLE_CELLS)
    shown = len(panel) if len(panel) <= _MOST_ROWS else _MOST_ROWS if style.width else _FIRST_ROWS
    columns = {name: list(column[:shown]) for name, column in panel.columns.items()}
    needs = {name: max([width(name), *map(_cell_width, x)]) for name, x in columns.items()}
    left_out = _left_out(panel, needs, cells) if style.width else []
    needs = {name: need for name, need in needs.items() if name not in left_out}
    cap = cells
    while cap > (4 if style.width else _LEAST_CELLS) and _total(needs, cap) > cells:
        cap -= 1
    wraps, y = panel.wraps or bool(style.width), 0.0
    for row in range(shown + 1):
        x, lines = 0.5, 1
        for name, need in needs.items():
            wide, cell = min(need, cap), columns[name][row - 1] if row else name
            anchor, side = (x + wide, "right") if is_numeric(columns[name]) else (x, "left")
            if isinstance(cell, list | tuple):
                runs = _in_lines([*map(str, cell)], wide) if wraps else [[*map(str, cell)]]
                for line, labels in enumerate(runs):
                    _chips(sheet, x, y + line * _LINE, labels, wide)
                lines = max(lines, len(runs))
            else:
                text, ink = cell_text(cell), colour("ink" if row else "faint")
                parts = textwrap.wrap(text, max(wide, 1)) if wraps else [text]
                parts = [*parts[:_CELL_LINES], "…"] if len(parts) > _CELL_LINES else parts
                for line, part in enumerate(parts):
                    sheet.write(anchor, y + line * _LINE, shortened(part, wide), ha=side, color=ink)
                lines = max(lines, len(parts))
            x += wide + 2
        y += 1 + (lines - 1) * _LINE
        sheet.box(0, y - 0.5, x - 1.5, colour("off" if row else "line"), 0.06)
        if y > _TALLEST:
            shown = row
            break
    without = f" (without {', '.join(left_out)})" if left_out else ""
    return sheet.drawing(panel.title + without + _part_shown(shown, len(panel), "rows"))


def _total(needs: Mapping[str, int], cap: int) -> int:
    return sum(min(need, cap) + 2 for need in needs.values()) - 1


def _left_out(panel: Table, needs: Mapping[str, int], cells: int) -> list[str]:
    """The columns to drop so that the rest fit: figures first, and last what the step added."""

    def worth(name: str) -> tuple[bool, bool]:
        has_words = any(x.isalpha() for cell in panel.columns[name][:_MOST_ROWS] for x in str(cell))
        return has_words, name in panel.changed

    kept = dict(needs)
    for name in reversed(sorted(needs, key=worth, reverse=True)[1:]):
        is_kept_longer = worth(name)[0] or panel.wraps
        if _total(kept, _LEAST_CELLS * (1 if is_kept_longer else 2)) > cells:
            del kept[name]
    return [name for name in needs if name not in kept]


def _cell_width(cell: object) -> int:
    if isinstance(cell, list | tuple):
        return sum(width(str(label)) + 2 for label in cell)
    return width(cell_text(cell))


def _in_lines(labels: list[str], cells: int) -> list[list[str]]:
    lines: list[list[str]] = [[]]
    for label in labels:
        if lines[-1] and _cell_width([*lines[-1], label]) > cells and len(lines) < _CELL_LINES:
            lines.append([])
        lines[-1].append(label)
    return lines


def _chips(sheet: Sheet, x: float, row: float, labels: list[str], cells: int) -> None:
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
