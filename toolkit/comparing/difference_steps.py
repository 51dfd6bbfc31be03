"""Two sides of a comparison in one picture, in which only what differs has a colour."""

import numpy as np

from toolkit.comparing.comparison import Compared, Rows, differ, with_names
from toolkit.comparing.drawing import matrix_panel
from toolkit.comparing.expected import Fault
from toolkit.core.errors import counted
from toolkit.core.places import Places, unit_ranges
from toolkit.masks.arrays import MATRICES
from toolkit.masks.text_form import words_of_entries
from toolkit.reports.differences import difference_panel
from toolkit.reports.matrices import CellKind, DenseMatrix, in_use
from toolkit.reports.panels import Stack, Strip, Table
from toolkit.reports.report import Panel, Step, unlinked

Sides = tuple[str, str]  # what the two sides are called
_MOST_DRAWN = 4096  # tokens; of a longer matrix, only those around the first difference are drawn


def fault_steps(fault: Fault, sides: Sides) -> list[Step]:
    """The difference, and before it the expected array by itself if that is a matrix."""
    compared = fault.compared
    if compared is None:
        return [
            Step("Difference: tokens", fault.finding.message, [tokens_panel(fault.rows, sides)])
        ]
    step = Step(f"Difference: {compared.name}", fault.finding.message, [panel_of(compared, sides)])
    if compared.a.kind not in MATRICES or len(compared.columns[0]) > _MOST_DRAWN:
        return [step]
    ours, theirs = compared.columns
    rows = compared.rows
    title = f"Expected: {compared.name}"
    cells = compared.b.cells(rows.other_row, theirs, theirs)
    right = matrix_panel(rows.a, with_names(compared.b, compared.a), title, rows.row, ours, cells)
    return [Step(title, f"This is what {compared.name} should be.", [right]), step]


def tokens_panel(rows: Rows, sides: Sides, differing: list[Compared] | None = None) -> Stack:
    """Both rows of tokens, and under them the values of those arrays."""
    values = {
        x.name: x.spelled(
            x.a.values(rows.row, rows.columns), x.b.values(rows.other_row, rows.other_columns)
        )
        for x in differing or ()
    }
    ours = rows.a.strip(rows.row, rows.columns, sides[0])
    theirs = rows.b.strip(rows.other_row, rows.other_columns, sides[1])
    return difference_panel(ours, theirs, values)


def panel_of(compared: Compared, sides: Sides) -> Panel:
    rows = compared.rows
    if compared.a.kind in MATRICES:
        return _cells_panel(compared, sides)
    if compared.a.kind == "whole":
        columns = {
            "entry": [str(list(entry.index)) for entry in compared.entries],
            sides[0]: [str(entry.a) for entry in compared.entries],
            sides[1]: [str(entry.b) for entry in compared.entries],
        }
        places = unlinked(len(compared.entries), rows.row)
        return Table(f"Entries of {compared.name} that differ", columns, places)
    ours, theirs = compared.both()
    if compared.a.kind == "values":
        upper, lower = (rows.a.strip(rows.row, compared.columns[0], side) for side in sides)
        return difference_panel(upper, lower, {compared.name: compared.spelled(ours, theirs)})
    words = words_of_entries(rows.a, compared.name, rows.row)
    words += [f"#{number}" for number in range(len(words), len(ours))]
    places = Places.of(len(words), rows.row, tokens=unit_ranges(np.where(ours < 0, 2**30, ours)))
    upper, lower = (Strip(side, words, ["plain"] * len(words), places) for side in sides)
    values = _pointers(rows, ours), _pointers(rows, theirs)
    return difference_panel(upper, lower, {compared.name: values}, "word")


def _pointers(rows: Rows, columns: np.ndarray) -> list[str]:
    tokens = rows.a.strip(rows.row, columns, "").labels
    return [f"{column} {token}".strip() for column, token in zip(columns, tokens, strict=True)]


def _cells_panel(compared: Compared, sides: Sides) -> DenseMatrix:
    """The cells that agree are grey. Of several heads, the first that differs is drawn."""
    rows = compared.rows
    columns = compared.columns[0]
    first = columns.searchsorted(compared.entries[0].index)
    starts = (first - _MOST_DRAWN // 2).clip(0, max(len(columns) - _MOST_DRAWN, 0))
    queries, keys = (np.arange(start, min(start + _MOST_DRAWN, len(columns))) for start in starts)
    focus = tuple((first - starts).tolist())
    ours, theirs = compared.cells(queries, keys)
    head = int(differ(ours[:, focus[0], focus[1]], theirs[:, focus[0], focus[1]]).argmax())
    title = f"{compared.name}: {counted(compared.count, 'cell')} of this example differ"
    if compared.count == 1:
        title += "s"
    if len(ours) > 1:
        title += f". The first is in head {head}, counted through the layers"
    if len(columns) > _MOST_DRAWN:
        title += f". The {_MOST_DRAWN:,} tokens around the first are drawn"

    ours = ours[head]
    theirs = theirs[head]
    wrong = differ(ours, theirs)
    wrong[~np.isin(queries, compared.queries)] = False
    kinds = ours.astype(bool).view(np.uint8)
    given = ours[wrong]
    right = theirs[wrong]
    kinds[wrong] = np.select([right == 0, given == 0], [2, 3], 4)
    legend, kinds = in_use(_legend(compared, *sides), kinds)
    is_mask = compared.b.kind == "mask"
    return DenseMatrix(
        title=title,
        rows=rows.a.strip(rows.row, columns[queries], "query" if is_mask else "row"),
        columns=rows.a.strip(rows.row, columns[keys], "key" if is_mask else "column"),
        legend=legend,
        values=kinds,
        focus=focus,
    )


def _legend(compared: Compared, a: str, b: str) -> list[CellKind]:
    if compared.a.kind == compared.b.kind == "mask":
        unset, is_set = "closed", "open"
    else:
        unset, is_set = "0", "set"
    return [
        CellKind(f"{unset} in both", "off", None, f"The cell is {unset} on both sides."),
        CellKind(f"{is_set}, and no difference", "muted", None, "The sides agree on this cell."),
        CellKind(f"{is_set} only in {a}", "alert", None, f"It is {is_set} in {a}, and not in {b}."),
        CellKind(
            f"{is_set} only in {b}", "expected", None, f"It is {is_set} in {b}, and not in {a}."
        ),
        CellKind("another value in each", "hidden", None, "Both sides set it, to other values."),
    ]
