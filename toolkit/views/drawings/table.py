"""A table in a figure. Columns that do not fit side by side go on in a block below.

Several ways to cut the same words, which would need many blocks, are set line under line instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolkit.reports.panels import Table
from toolkit.views.drawings.common import FLAG, Drawing, Style
from toolkit.views.drawings.sheet import CHIP, TALLEST, Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width, wrapped
from toolkit.views.pages import cell_text, is_numeric
from toolkit.views.palette import colour

_LINE_CELLS = 140  # where no width is given
_MOST_ROWS = 24
_FIRST_ROWS = 12  # of a longer table, which is as many as a view has in sight
_CELL_LINES = 16
_LINE = 0.85  # of a row, for each further line of a cell
_GAP = 1.5  # cells between columns
_NARROW = 10  # cells, below which no column is squeezed


@dataclass(frozen=True)
class _Column:
    name: str
    cells: Sequence[object]

    @cached_property
    def most(self) -> float:
        """The width at which nothing wraps."""
        return max([width(self.name), *map(_cell_width, self.cells)])

    @cached_property
    def least(self) -> float:
        """The width at which no word or token is broken."""
        words: list[float] = [width(word) for word in self.name.replace("-", "- ").split()]
        for cell in self.cells:
            if isinstance(cell, list | tuple):
                words += [_cell_width([label]) for label in cell]
            else:
                words += map(width, cell_text(cell).split())
        return max([min(self.most, _NARROW), *words])

    @property
    def has_tokens(self) -> bool:
        return all(isinstance(cell, list | tuple) for cell in self.cells)

    @property
    def has_words(self) -> bool:
        return any(letter.isalpha() for cell in self.cells for letter in str(cell))


def drawing(panel: Table, style: Style) -> Drawing:
    count = len(panel)
    if count > _MOST_ROWS:
        count = _MOST_ROWS if style.width else _FIRST_ROWS
    flags = style.flags(panel.places.take(slice(count))).tolist()
    if panel.severities:
        flags = [severity in ("warning", "error") for severity in panel.severities[:count]]
    margin = 2 if any(flags) else 0.5
    cells = line_cells(style, _LINE_CELLS) - margin
    columns = [_Column(name, list(column[:count])) for name, column in panel.columns.items()]
    blocks = _blocks(columns, cells)
    named = [column for column in columns if column.name != "#"]
    if blocks[1:] and named[2:] and all(column.has_tokens for column in named[1:]):
        sheet, shown = _line_under_line(named[0], named[1:], flags, cells + margin)
        return sheet.drawing(panel.title + part_shown(shown, len(panel), "words"))

    wraps = panel.wraps or style.width is not None

    def sheet_of(rows: int) -> Sheet:
        sheet = Sheet()
        y = 0.0
        for block in blocks:
            widths = _widths(block, cells)
            y = _write_row(sheet, margin, y, block, widths, None, True)
            for row in range(rows):
                if flags[row]:
                    sheet.write(0, y, FLAG, color=colour("alert"))
                y = _write_row(sheet, margin, y, block, widths, row, wraps)
            y += 0.6
        return sheet

    shown = count
    while (sheet := sheet_of(shown)).lines > TALLEST + 4 and shown > 1:
        shown -= 1
    return sheet.drawing(panel.title + part_shown(shown, len(panel), "rows"))


def _line_under_line(
    words: _Column, cuts: Sequence[_Column], flags: Sequence[bool], cells: float
) -> tuple[Sheet, int]:
    """The words run across, over a numbered line for each column. Returns how many are shown."""
    sheet = Sheet()
    faint = colour("faint")
    margin = len(str(len(cuts))) + 1.0
    top = 0.0
    for number, column in enumerate(cuts, 1):
        sheet.write(0, top, str(number), color=faint)
        for line in wrapped(column.name, cells - margin):
            sheet.write(margin, top, line, color=faint)
            top += 0.7
    x = cells
    y = top - len(cuts) - 1
    for row, cell in enumerate(words.cells):
        word = FLAG + cell_text(cell) if flags[row] else cell_text(cell)
        word = shortened(word, cells - margin)
        wide = max(width(word), *(_cell_width(column.cells[row]) for column in cuts))
        wide = min(wide, cells - margin)
        if x + wide > cells:
            x = margin
            y += len(cuts) + 1.4
            if row and y + len(cuts) > TALLEST:
                return sheet, row
            sheet.box(0, y - 0.55, cells, colour("line"), 0.05)
            for number in range(1, len(cuts) + 1):
                sheet.write(0, y + number, str(number), color=faint)
        sheet.write(x, y, word, color=colour("alert" if flags[row] else "ink"))
        for number, column in enumerate(cuts, 1):
            _write_tokens(sheet, x, y + number, _labels(column.cells[row], wide), wide)
        sheet.lines = y + len(cuts) + 1
        x += wide + _GAP
    return sheet, len(words.cells)


def _labels(cell: object, cells: float) -> list[str]:
    assert isinstance(cell, list | tuple)
    return [shortened(str(label), cells - 1) for label in cell]


def _blocks(columns: list[_Column], cells: float) -> list[list[_Column]]:
    """The columns in groups that fit. Each group repeats the first column that has words."""
    key = next((column for column in columns if column.has_words), columns[0])
    blocks: list[list[_Column]] = [[]]
    for column in columns:
        block = blocks[-1]
        needed = sum(min(each.least, cells / 2 - _GAP) + _GAP for each in (*block, column)) - _GAP
        if needed > cells and len(block) > 1:
            blocks.append([key] if column is not key else [])
        blocks[-1].append(column)
    return blocks


def _widths(block: list[_Column], cells: float) -> dict[str, float]:
    """Each column gets what it needs, and then the narrow ones what they would like."""
    widths = {column.name: min(column.least, cells / 2 - _GAP) for column in block}
    spare = cells - sum(widths.values()) - _GAP * (len(block) - 1)
    by_want = sorted(block, key=lambda column: column.most - widths[column.name])
    for number, column in enumerate(by_want):
        more = min(column.most - widths[column.name], spare / (len(block) - number))
        widths[column.name] += more
        spare -= more
    return widths


def _write_row(
    sheet: Sheet,
    x: float,
    y: float,
    block: list[_Column],
    widths: Mapping[str, float],
    row: int | None,
    wraps: bool,
) -> float:
    """Write a row, or for None the columns' names. Returns where the next begins."""
    most_lines = _CELL_LINES if wraps else 1
    lines = 1
    for column in block:
        wide = widths[column.name]
        cell = column.name if row is None else column.cells[row]
        if isinstance(cell, list | tuple):
            runs = _in_lines(_labels(cell, wide), wide, most_lines)
            for line, labels in enumerate(runs):
                _write_tokens(sheet, x, y + line * _LINE, labels, wide)
            lines = max(lines, len(runs))
        else:
            parts = wrapped(cell_text(cell), wide, most=most_lines)
            ink = colour("faint" if row is None else "ink")
            for line, part in enumerate(parts):
                if is_numeric(column.cells):
                    sheet.write(x + wide, y + line * _LINE, part, ha="right", color=ink)
                else:
                    sheet.write(x, y + line * _LINE, part, color=ink)
            lines = max(lines, len(parts))
        x += wide + _GAP
    y += 1 + (lines - 1) * _LINE
    sheet.box(0, y - 0.5, x - _GAP, colour("line" if row is None else "off"), 0.06)
    return y


def _cell_width(cell: object) -> float:
    if isinstance(cell, list | tuple):
        return sum(max(width(str(label)), 1) + 1.5 for label in cell) - 0.5
    return width(cell_text(cell))


def _in_lines(labels: list[str], cells: float, most: int) -> list[list[str]]:
    lines: list[list[str]] = [[]]
    for label in labels:
        if len(lines) < most and lines[-1] and _cell_width([*lines[-1], label]) > cells:
            lines.append([])
        lines[-1].append(label)
    return lines


def _write_tokens(sheet: Sheet, x: float, y: float, labels: list[str], cells: float) -> None:
    """A cell's tokens; those that do not fit are counted."""
    kept = labels[: int(cells)]
    if _cell_width(labels) > cells:
        while kept and _cell_width(kept) + len(f" +{len(labels):,}") > cells:
            kept.pop()
    if is_right_to_left("".join(kept)):
        kept.reverse()
    for label in kept:
        wide = _cell_width([label])
        sheet.box(x, y, wide, CHIP)
        sheet.write(x + wide / 2, y, label, ha="center")
        x += wide + 0.5
    if len(kept) < len(labels):
        sheet.write(x, y, f"+{len(labels) - len(kept):,}", color=colour("faint"))
