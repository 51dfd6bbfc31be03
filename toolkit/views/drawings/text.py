"""Tokens and marked text in a figure."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from toolkit.reports.panels import Strip, Text
from toolkit.views.drawings.common import Drawing, Style
from toolkit.views.drawings.sheet import SMALL, TALLEST, Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width, wrapped
from toolkit.views.palette import colour

_LINE_CELLS = 100  # where no width is given
_MOST_LINES = 14
_LONGEST_TOKEN = 40  # cells
_CAPTION = 0.72  # lines from a word down to its caption


def strips_drawing(title: str, rows: Sequence[Strip], style: Style) -> Drawing:
    """One strip, or several with item above item and their names in the margin."""
    sheet = Sheet()
    first = rows[0]
    cells = line_cells(style, _LINE_CELLS)
    names = [wrapped(row.title, cells / 3 / SMALL, most=2) for row in rows] if rows[1:] else []
    margin = max((width(line) * SMALL + 1.5 for name in names for line in name), default=0)
    pitch = len(rows) + (0.6 if names or first.notes else 0)
    opening = zip(first.labels[:200], first.tones, strict=False)
    is_mirrored = is_right_to_left("".join(label for label, tone in opening if tone != "special"))
    longest = min(cells - margin - 1, _LONGEST_TOKEN)
    flags = style.flags(first.places, first.findings)
    x = margin
    y = 0.0
    shown = 0
    for item in range(len(first)):
        labels = [shortened(row.labels[item], longest) for row in rows]
        note = shortened(first.notes[item], longest) if first.notes else ""
        wide = max(*map(width, labels), width(note) * SMALL, 1) + 1
        if x + wide > cells:
            x = margin
            y += pitch
        if y > min(TALLEST, (_MOST_LINES - 0.5) * pitch):
            break
        if x == margin:
            _write_names(sheet, y, names)
        left = cells + margin - x - wide if is_mirrored else x
        for down, (row, label) in enumerate(zip(rows, labels, strict=True)):
            _write_token(sheet, left, y + down, wide, row, item, label, style)
        if flags[item]:
            sheet.flag(left, y, wide)
        sheet.write(left + wide / 2, y + len(rows) - 1 + _CAPTION, note, SMALL, ha="center")
        sheet.lines = y + pitch
        x += wide + 0.4
        shown += 1
    return sheet.drawing(title + part_shown(shown, len(first), "tokens"))


def _write_names(sheet: Sheet, y: float, names: Sequence[list[str]]) -> None:
    for down, lines in enumerate(names):
        for number, line in enumerate(lines):
            offset = (number - (len(lines) - 1) / 2) * 0.48
            sheet.write(0, y + down + offset, line, SMALL, color=colour("faint"))


def _write_token(
    sheet: Sheet, x: float, y: float, wide: float, row: Strip, item: int, label: str, style: Style
) -> None:
    tone = row.tones[item]
    coloured_by = row.names or row.notes
    strength = 0.38 if label else 0
    if label and tone == "heat" and row.heat is not None:
        strength = 0.06 + 0.74 * row.heat[item]
    sheet.mark(x, y, wide, tone, coloured_by[item] if coloured_by else "", style, strength)
    ink = colour("faint" if tone in ("padding", "muted") else "ink")
    sheet.write(x + wide / 2, y, label, ha="center", color=ink)


def text_drawing(panel: Text, style: Style) -> Drawing:
    sheet = Sheet()
    pitch = 1.6 if any(panel.labels) else 1.0
    cells = line_cells(style, _LINE_CELLS)
    is_mirrored = is_right_to_left(panel.text)
    dividers = dict(panel.dividers)
    flags = style.flags(panel.places)
    captions = _captions(panel)
    x = 0.0
    y = 0.0
    caption_end = 0.0
    shown = 0
    for start, piece, mark in _pieces(panel, cells):
        wide = max(width(piece), 1)
        caption = shortened(", ".join(captions.get(start, ())), cells / SMALL - 1)
        if caption:
            x = max(x, caption_end)
        if x and (x + max(wide, width(caption) * SMALL) > cells or start in dividers):
            x = caption_end = 0
            y += pitch
        if y >= (_MOST_LINES - 0.5) * pitch:
            break
        if start in dividers:
            name = shortened(dividers[start], cells)
            sheet.write(0, y - 0.1, name, SMALL, color=colour("faint"))
            sheet.stroke([(width(name) * SMALL + 1, y + 0.4), (cells, y + 0.4)], colour("line"))
            sheet.cells = cells
            y += 0.7
        left = cells - x - wide if is_mirrored else x
        sheet.box(left, y, wide, "none")
        sheet.write(left, y, piece)
        if mark is not None:
            sheet.mark(left, y, wide, panel.tones[mark], panel.labels[mark], style)
            if flags[mark] and not piece.isspace():
                sheet.flag(left, y, wide)
        if caption:
            if is_mirrored:
                sheet.write(left + wide, y + _CAPTION, caption, SMALL, ha="right")
            else:
                sheet.write(left, y + _CAPTION, caption, SMALL)
            caption_end = x + (width(caption) + 1) * SMALL
            sheet.cells = max(sheet.cells, min(caption_end, cells))
        sheet.lines = y + pitch
        shown = start + len(piece)
        x = cells if piece == "\n" else x + wide
    return sheet.drawing(panel.title + part_shown(shown, len(panel.text), "characters"))


def _captions(panel: Text) -> dict[int, list[str]]:
    """The labels of the spans that begin at each offset."""
    captions: dict[int, list[str]] = {}
    starts = (panel.places.chars[:, 0] - panel.start).tolist()
    for start, label in zip(starts, panel.labels, strict=True):
        if label and label not in captions.setdefault(start, []):
            captions[start].append(label)
    return captions


def _pieces(panel: Text, cells: int) -> Iterator[tuple[int, str, int | None]]:
    """The text cut at spaces and at marks: each piece's start, text and narrowest mark."""
    text = panel.text[: _LINE_CELLS * _MOST_LINES * 2]
    spans = (panel.places.chars - panel.start).tolist()
    marks = [mark for mark, (start, _) in enumerate(spans) if start < len(text)]
    marks.sort(key=lambda mark: (panel.tones[mark] == "context", spans[mark][1] - spans[mark][0]))
    cuts = {len(text)}
    for word in re.finditer(r"\s|\S+", text):
        # A long word is cut so that each piece fits a line, however wide its letters are.
        letters = len(word[0]) if width(word[0]) <= cells else cells // max(map(width, word[0]))
        cuts.update(range(word.start(), word.end(), letters))
    edges = [edge for mark in marks for edge in spans[mark]]
    edges += [offset for offset, _ in panel.dividers]
    cuts.update(edge for edge in edges if 0 < edge < len(text))
    for start, end in pairwise(sorted(cuts)):
        over = (mark for mark in marks if spans[mark][0] <= start < spans[mark][1])
        yield start, text[start:end], next(over, None)
