"""A report as the plain values that the browser draws. `web/types.js` describes them.

The outline holds what is true of the whole report, and a page holds one step of one example. A
matrix with a rule travels as that rule. Any other is asked for by window.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from toolkit.algorithms.rectangles import visible_pieces
from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.findings import SEVERITIES, Finding, by_kind
from toolkit.core.places import Places
from toolkit.reports.axis_names import Names, axes_of, ladder
from toolkit.reports.matrices import (
    ClassMatrix,
    DenseMatrix,
    Matrix,
    RectangleMatrix,
    extremes,
    is_heat_map,
    peaks,
    salience_order,
    thumbnails,
    visible_kinds,
)
from toolkit.reports.panels import Arcs, Bars, Runs, Stack, Strip, Table, Text
from toolkit.reports.report import Panel, Report, Step
from toolkit.views.packets import Data, fields_of, rounded
from toolkit.views.palette import THEMES, category_colours, kind_colours

Categories = Sequence[Mapping[str, str]]  # for each theme, each name's colour

_CONTROL = re.compile("[\x00-\x1f\x7f]")
_THUMBNAIL = 32  # blocks on a side of each head in a glance
_MEASURED_LABELS = 200  # of an axis; a longer one has no room for its tokens
# The titles of the reports whose classes' names do not part into plain words.
_TITLES = {
    "PrivacyMasks": "Privacy mask",
    "AttentionMasks": "Attention mask",
    "RelationMatrices": "Relation matrix",
    "Alignment": "Word alignment",
    "Pairs": "Text pairs",
    "Shown": "Your arrays",
    "Diff": "Differences",
    "BatchReport": "Check of a batch",
    "BatchesReport": "Check of a run",
    "ModelReport": "Check of a model",
}
_EXAMPLE = 2**40  # further than any offset, so that each example has its own stretch of numbers


def choose_step(steps: Sequence[Step], step: int | str | None) -> int:
    """The step with that number or title, checked; for None, the main step."""
    if step is None:
        return next((i for i, each in enumerate(steps) if each.main), max(len(steps) - 1, 0))
    return choose("step", step, [each.title for each in steps], "example")


def steps_in_view(steps: Sequence[Step], wanted: Sequence[int]) -> list[int]:
    """An overall step and one of the example's, if it has both: the first `wanted` of each."""
    sides = ([n for n, x in enumerate(steps) if x.overall is side] for side in (True, False))
    return [next((n for n in wanted if n in side), side[0]) for side in sides if side]


def choose(what: str, wanted: int | str, titles: Sequence[str], owner: str) -> int:
    """The number of the step or panel with that number, that title, or else that start of one."""
    if isinstance(wanted, str):
        folded = [title.casefold() for title in titles]
        start = wanted.casefold()
        starting = [n for n, title in enumerate(folded) if title.startswith(start)]
        if start in folded or len(starting) == 1:
            return folded.index(start) if start in folded else starting[0]
        cause = "More than one" if starting else "No"
        raise InputError(f"{cause} {what} is called {brief(wanted)}. Give one of {list(titles)}.")
    if check_integer(what, wanted, 0) >= max(len(titles), 1):
        raise InputError(
            f"There is no {what} {wanted}: this {owner} has {counted(len(titles), what)}, "
            "numbered from 0."
        )
    return int(wanted)


def headline(report: Report) -> str:
    """The first line of the text form, with plain words where that has the name of a class."""
    line = report._summary_()[0]
    name = type(report).__name__
    if not line.startswith(f"{name}:"):
        return line
    words = re.sub("(?<=[a-z])[A-Z]", lambda capital: f" {capital[0].lower()}", name)
    return _TITLES.get(name, words) + line.removeprefix(name)


def outline(report: Report) -> Data:
    return {
        "headline": headline(report),
        "examples": list(report._example_names_()),
        "opening": report._opening_example_(),
        "edits": report.edits,
        "code": report.call is not None,
        "findings": [
            _finding_group(group, getattr(report, "counts", {}).get(kind, len(group)))
            for kind, group in by_kind(report._shown_findings_()).items()
        ],
    }


def _finding_group(findings: Sequence[Finding], total: int) -> Data:
    """One kind's findings. An audit's `total` also counts those of unlisted examples."""
    return {
        "kind": findings[0].kind,
        "severity": findings[0].severity,
        "total": total,
        "messages": [finding.message for finding in findings],
        "places": Places.listing([finding.place for finding in findings]),
    }


def page(steps: Sequence[Step], example: int, step: int, findings: Sequence[Finding]) -> Data:
    categories = [category_colours(steps, theme) for theme in THEMES]
    panels = steps[step].panels if steps else ()
    with_matrix = [each for each in steps if any(map(layers, each.panels))]
    alike = with_matrix if any(map(layers, panels)) else []
    return {
        "example": example,
        "step": step,
        "titles": [each.title for each in steps],
        "overall": sum(each.overall for each in steps),
        "sentence": steps[step].sentence if steps else "There are no examples to show.",
        "captions": [each.sentence for each in alike if each.overall == steps[step].overall],
        "long_labels": _long_labels(alike),
        "categories": [[name, *(each[name] for each in categories)] for name in categories[0]],
        "editable": any(isinstance(p, Text) and p.editable for s in steps for p in s.panels),
        "panels": [_panel(panel, categories, findings) for panel in panels],
    }


def _long_labels(steps: Sequence[Step]) -> list[str]:
    """The longest labels on the steps' axes. Room for them keeps each matrix in the same place."""
    labels: set[str] = set()
    for panel in (panel for step in steps for panel in step.panels if isinstance(panel, Matrix)):
        labels.update(panel.rows.labels[:_MEASURED_LABELS], panel.columns.labels[:_MEASURED_LABELS])
    return sorted(labels, key=lambda label: (len(label.encode(errors="replace")), label))[-8:]


def layers(panel: Panel) -> list[Matrix]:
    """A matrix, then its overlay if it has one. Other panels have no layers."""
    if not isinstance(panel, Matrix):
        return []
    return [panel, panel.overlay] if isinstance(panel, DenseMatrix) and panel.overlay else [panel]


def has_rule(matrix: Matrix) -> bool:
    return isinstance(matrix, ClassMatrix | RectangleMatrix)


def patch(
    matrix: Matrix,
    choice: Sequence[int],
    box: Sequence[int],
    stride: Sequence[int],
    order: Sequence[int] | None = None,
) -> Data:
    """The window (top, bottom, left, right) of a matrix with no rule, in blocks of `stride`."""
    window = range(*box[:2]), range(*box[2:]), (stride[0], stride[1])
    data: Data = {"box": list(box), "stride": list(stride)}
    if isinstance(matrix, DenseMatrix) and is_heat_map(matrix):
        return data | {"high": peaks(matrix, *window, choice=choice)}
    high, low = extremes(matrix, *window, choice=choice, order=np.array(order) if order else None)
    return data | {"high": high, "low": low if max(stride) > 1 else None}


def cell_text(value: object) -> str:
    """A table cell that is not a list of tokens, as it is written."""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    return "" if value is None else visible(str(value))


def visible(text: str) -> str:
    """Text on one line, with a picture (␊, ␉) for each control character."""
    return _CONTROL.sub(lambda match: chr(0x2400 + min(ord(match[0]), 0x21)), text)


def is_numeric(column: Sequence[object]) -> bool:
    numbers = int | float | np.number | None
    return all(issubclass(kind, numbers) for kind in set(map(type, column)))


def _panel(panel: Panel, categories: Categories, findings: Sequence[Finding]) -> Data:
    if isinstance(panel, Matrix):
        return {
            "type": "matrix",
            "title": panel.title,
            "rows": panel.rows,
            "columns": panel.columns,
            "names": _axis_names(panel),
            "layers": [_layer(layer, categories) for layer in layers(panel)],
            "focus": panel.focus if isinstance(panel, DenseMatrix) else None,
            "glance": _glance(panel),
            "per_head": isinstance(panel, RectangleMatrix) and panel.per_head,
        }
    if isinstance(panel, Stack):
        first = _panel(panel.strips[0], categories, findings)
        return first | {"title": panel.title, "stack": panel.strips}
    data = fields_of(panel) | {"type": type(panel).__name__.lower()}
    if isinstance(panel, Strip):
        flags = severities(panel.places, findings if panel.findings is None else panel.findings)
        # An added token may have no range, and does not stand for its example as a row would.
        return data | {"flags": flags * ~_is_whole(panel.places)}
    if isinstance(panel, Table):
        columns = [_column(name, cells, panel.changed) for name, cells in panel.columns.items()]
        flags = np.array([(None, *SEVERITIES).index(x) for x in panel.severities], np.int32)
        flags = flags if len(flags) else severities(panel.places, findings)
        return data | {"columns": columns, "flags": flags}
    if isinstance(panel, Bars) and not np.isfinite(panel.limit or 0):
        return data | {"limit": None}
    return fields_of(data.pop("words")) | data if isinstance(panel, Arcs) else data


def _axis_names(matrix: Matrix) -> list[list[Names]]:
    """The names of the rows and of the columns; only once if they are the same."""
    rows, columns = axes_of(matrix)
    if rows.labels is columns.labels and rows.parts is columns.parts:
        return [ladder(rows)]
    return [ladder(rows), ladder(columns)]


def _glance(matrix: Matrix) -> Data | None:
    if not (isinstance(matrix, DenseMatrix) and matrix.at_a_glance and matrix.values.size):
        return None
    small = thumbnails(matrix, _THUMBNAIL)
    if not (is_heat_map(matrix) and np.isfinite(small).all() and small.any()):
        return {"shape": small.shape, "values": small}
    # Each head is drawn to its own scale, for which a byte a block is enough.
    sizes = np.abs(small).max(axis=(2, 3), keepdims=True)
    coded = rounded(small / np.where(sizes > 0, sizes, 1))
    return {"shape": small.shape, "values": coded["high"], "levels": coded["levels"]}


def _column(name: str, column: Sequence[object] | np.ndarray, changed: Sequence[str]) -> Data:
    data = {"name": name, "cells": column, "changed": name in changed}
    if isinstance(column, Runs):
        return data | {"cells": column.items, "ranges": column.ranges, "numeric": False}
    if isinstance(column, np.ndarray) and column.dtype.kind == "i" and (abs(column) < 2**31).all():
        return data | {"numeric": True}
    cells: Any = column.tolist() if isinstance(column, np.ndarray) else column
    types = set(map(type, cells))
    data["numeric"] = is_numeric(cells)
    is_text = types == {str} and not _CONTROL.search("".join(cells))
    if not (is_text or (types <= {list, tuple} and set(map(type, chain(*cells))) <= {str})):
        cells = [list(map(str, x)) if isinstance(x, list | tuple) else cell_text(x) for x in cells]
    return data | {"cells": cells}


def _layer(matrix: Matrix, categories: Categories) -> Data:
    colours = [kind_colours(matrix.legend, *pair) for pair in zip(categories, THEMES, strict=True)]
    data: Data = {
        "legend": [
            vars(kind) | {"colours": pair}
            for kind, *pair in zip(matrix.legend, *colours, strict=True)
        ],
        "listed": visible_kinds(matrix),
        "order": salience_order(matrix.legend).tolist(),
    }
    if isinstance(matrix, ClassMatrix):
        return data | {
            "type": "classes",
            "rows": matrix.row_classes,
            "columns": matrix.column_classes,
            "table": matrix.table,
            "width": matrix.table.shape[1],
            "future": matrix.future,
        }
    if isinstance(matrix, RectangleMatrix):
        return data | {
            "type": "rectangles",
            "pieces": visible_pieces(matrix.rectangles),
            "kinds": matrix.rectangles[:, 4],
            "notes": list(matrix.notes),
        }
    data |= {"type": "windows", "heat": is_heat_map(matrix), "choice": []}
    if isinstance(matrix, DenseMatrix):
        data |= {
            "unit": matrix.unit,
            "selectors": [[name, list(map(str, each))] for name, each in matrix.selectors.items()],
            "choice": matrix.choice or [0] * len(matrix.selectors),
            "marked": matrix.marked,
            "mark": matrix.mark,
        }
    return data | {"first": _first_patch(matrix, data["choice"])}


def _first_patch(matrix: Matrix, choice: Sequence[int]) -> Data:
    """The whole matrix in at most 256 blocks a side, so that it shows while the kernel is busy."""
    stride = [1 << (max(side - 1, 0) // 256).bit_length() for side in matrix.shape]
    return patch(matrix, choice, (0, matrix.shape[0], 0, matrix.shape[1]), stride)


def severities(items: Places, findings: Sequence[Finding]) -> np.ndarray:
    """For each item, 0 if no finding is linked to it, else 1 + the worst one's severity.

    An item with no range stands for its whole example, and so has all of that example's findings.
    Not every item is compared with every finding, since there may be 100,000 of each.
    """
    worst = np.zeros(len(items), np.int32)
    if not findings:
        return worst
    found = Places.listing([finding.place for finding in findings])
    levels = np.array([SEVERITIES.index(finding.severity) + 1 for finding in findings], np.int32)
    kinds = [(items.chars, found.chars), (items.tokens, found.tokens), (items.words, found.words)]
    for ours, theirs in kinds:
        item, finding = _candidates(items.example, ours, found.example, theirs)
        linked = np.ones(len(item), bool)
        for a, b in ((a[item], b[finding]) for a, b in kinds):
            linked &= ~(_applies(a) & _applies(b)) | ((a[:, 0] < b[:, 1]) & (b[:, 0] < a[:, 1]))
        np.maximum.at(worst, item[linked], levels[finding[linked]])
    whole = _is_whole(items)
    for level in np.unique(levels):
        worst[whole & np.isin(items.example, found.example[levels == level])] = level
    return worst


def _is_whole(places: Places) -> np.ndarray:
    return ~(_applies(places.chars) | _applies(places.tokens) | _applies(places.words))


def _applies(ranges: np.ndarray) -> np.ndarray:
    return ranges[:, 0] < ranges[:, 1]


def _candidates(
    our_examples: np.ndarray, ours: np.ndarray, their_examples: np.ndarray, theirs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of indices in one example, among which are all the pairs whose ranges overlap."""
    ours = ours + our_examples[:, None] * _EXAMPLE
    theirs = theirs + their_examples[:, None] * _EXAMPLE
    items = np.flatnonzero(_applies(ours))
    findings = np.flatnonzero(_applies(theirs))
    items = items[np.argsort(ours[items, 0], kind="stable")]
    first = np.searchsorted(np.maximum.accumulate(ours[items, 1]), theirs[findings, 0], "right")
    counts = (np.searchsorted(ours[items, 0], theirs[findings, 1]) - first).clip(0)
    positions = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    return items[positions], np.repeat(findings, counts)
