"""Text and token strips in a figure. What a page cannot hold is counted in the title."""

import re
from collections.abc import Iterator
from itertools import pairwise

from toolkit.reports.panels import Strip, Text
from toolkit.views.drawings.common import Drawing, Style
from toolkit.views.drawings.sheet import Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width
from toolkit.views.palette import colour

_LINE_CELLS, _MOST_LINES = 100, 14


def strip(panel: Strip, style: Style) -> Drawing:
    sheet, pitch = Sheet(), 1.0 if panel.notes is None else 1.6
    cells, notes = line_cells(style, _LINE_CELLS), panel.notes or [""] * len(panel)
    own = (x for x, tone in zip(panel.labels[:200], panel.tones, strict=False) if tone != "special")
    mirrored = is_right_to_left("".join(own))
    x, line, shown = 0.0, 0, 0
    for label, tone, note, name in zip(
        panel.labels, panel.tones, notes, panel.names or notes, strict=True
    ):
        label, small = (shortened(text, min(cells - 1, 40)) for text in (label, note))
        wide = max(width(label), width(small) * 0.75, 1) + 1
        x, line = (0, line + 1) if x + wide > cells else (x, line)
        if line == _MOST_LINES:
            break
        left = cells - x - wide if mirrored else x
        sheet.mark(left, line * pitch, wide, tone, name, style)
        ink = colour("faint" if tone in ("padding", "muted") else "ink")
        sheet.write(left + wide / 2, line * pitch, label, ha="center", color=ink)
        sheet.write(left + wide / 2, line * pitch + 0.7, small, 0.75, ha="center")
        sheet.lines = (line + 1) * pitch
        x, shown = x + wide + 0.4, shown + 1
    return sheet.drawing(panel.title + part_shown(shown, len(panel), "tokens"))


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
