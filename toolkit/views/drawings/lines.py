"""Text and token strips in a figure. What a page cannot hold is counted in the title."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from toolkit.reports.panels import Strip, Text
from toolkit.views.drawings.common import Drawing, Style
from toolkit.views.drawings.sheet import TALLEST, Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width
from toolkit.views.palette import colour

_LINE_CELLS, _MOST_LINES = 100, 14


def strips(title: str, rows: Sequence[Strip], style: Style) -> Drawing:
    """One strip, or several with item above item and their names in the margin."""
    sheet, first, cells = Sheet(), rows[0], line_cells(style, _LINE_CELLS)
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
        if y > min(TALLEST, (_MOST_LINES - 0.5) * pitch):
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
    return sheet.drawing(title + part_shown(shown, len(first), "tokens"))


def text(panel: Text, style: Style) -> Drawing:
    sheet, pitch = Sheet(), 1.6 if any(panel.labels) else 1.0
    cells, mirrored = line_cells(style, _LINE_CELLS), is_right_to_left(panel.text)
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
    return sheet.drawing(panel.title + part_shown(shown, len(panel.text), "characters"))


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
