"""A table in a figure. The rows and columns that a page cannot hold are named in the title."""

import textwrap
from collections.abc import Mapping

from toolkit.reports.panels import Table
from toolkit.views.drawings.common import Drawing, Style
from toolkit.views.drawings.sheet import CHIP, TALLEST, Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width
from toolkit.views.pages import cell_text, is_numeric
from toolkit.views.palette import colour

_MOST_ROWS, _MOST_LINES, _TABLE_CELLS, _LEAST_CELLS = 24, 16, 140, 12
_LINE = 0.85  # of a row, for each further line of a cell


def drawing(panel: Table, style: Style) -> Drawing:
    sheet, shown, cells = Sheet(), min(len(panel), _MOST_ROWS), line_cells(style, _TABLE_CELLS)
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
                parts = [*parts[:_MOST_LINES], "…"] if len(parts) > _MOST_LINES else parts
                for line, part in enumerate(parts):
                    sheet.write(anchor, y + line * _LINE, shortened(part, wide), ha=side, color=ink)
                lines = max(lines, len(parts))
            x += wide + 2
        y += 1 + (lines - 1) * _LINE
        sheet.box(0, y - 0.5, x - 1.5, colour("off" if row else "line"), 0.06)
        if y > TALLEST:
            shown = row
            break
    without = f" (without {', '.join(left_out)})" if left_out else ""
    return sheet.drawing(panel.title + without + part_shown(shown, len(panel), "rows"))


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
        if lines[-1] and _cell_width([*lines[-1], label]) > cells and len(lines) < _MOST_LINES:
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
        sheet.box(x, row, wide, CHIP)
        sheet.write(x + wide / 2, row, label, ha="center")
        x += wide + 0.4
    if len(kept) < len(labels):
        sheet.write(x, row, f"+{len(labels) - len(kept):,}", color=colour("faint"))
