"""A report as the plain values that the browser draws. `web/types.js` describes them.

The outline holds what is true of the whole report, and a page holds one step of one example. A
matrix with a rule travels as that rule. Any other is asked for by window.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.findings import Finding, by_kind
from toolkit.core.places import Places
from toolkit.core.rectangles import visible_pieces
from toolkit.reports.matrices import ClassMatrix, DenseMatrix, Matrix, RectangleMatrix
from toolkit.reports.panels import Arcs, Bars, Stack, Strip, Table, Text
from toolkit.reports.report import Panel, Report, Step
from toolkit.reports.windows import (
    extremes,
    is_heat_map,
    peaks,
    salience_order,
    visible_kinds,
)
from toolkit.views.links import finding_places, severities
from toolkit.views.palette import THEMES, category_colours, kind_colours

Data = dict[str, Any]
Categories = Sequence[Mapping[str, str]]  # for each theme, each name's colour

_CONTROL = re.compile("[\x00-\x1f\x7f]")


def choose_step(steps: Sequence[Step], step: int | str | None) -> int:
    """The step with that number or title, checked; for None, the main step."""
    if step is None:
        return next((i for i, each in enumerate(steps) if each.main), max(len(steps) - 1, 0))
    return choose("step", step, [each.title for each in steps], "example")


def choose(what: str, wanted: int | str, titles: Sequence[str], owner: str) -> int:
    """The number of the step or panel with that number, that title, or else that start of one."""
    if isinstance(wanted, str):
        folded, start = [title.casefold() for title in titles], wanted.casefold()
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
    return report._summary_()[0]


def outline(report: Report) -> Data:
    return {
        "headline": headline(report),
        "examples": list(report._example_names_()),
        "opening": report._opening_example_(),
        "edits": [asdict(edit) for edit in report.edits],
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
        "places": _places(finding_places(findings)),
    }


def page(steps: Sequence[Step], example: int, step: int, findings: Sequence[Finding]) -> Data:
    categories = [category_colours(steps, theme) for theme in THEMES]
    panels = steps[step].panels if steps else ()
    return {
        "example": example,
        "step": step,
        "titles": [each.title for each in steps],
        "sentence": steps[step].sentence if steps else "There are no examples to show.",
        "categories": [[name, *(each[name] for each in categories)] for name in categories[0]],
        "editable": any(isinstance(p, Text) and p.editable for s in steps for p in s.panels),
        "panels": [_panel(panel, categories, findings) for panel in panels],
    }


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
            "rows": _strip(panel.rows),
            "columns": _strip(panel.columns),
            "layers": [_layer(layer, categories) for layer in layers(panel)],
        }
    if isinstance(panel, Stack):
        first = _panel(panel.strips[0], categories, findings)
        return first | {"title": panel.title, "stack": [*map(_strip, panel.strips)]}
    if isinstance(panel, Strip):
        flags = severities(panel.places, findings if panel.findings is None else panel.findings)
        # An added token may have no range, and does not stand for its example as a row would.
        flags *= _places(panel.places)[:, 1:].any(axis=1)
        return _strip(panel) | {"type": "strip", "flags": flags}
    if isinstance(panel, Arcs):
        places = {"heads": _places(panel.heads), "tails": _places(panel.tails)}
        arcs = {"names": list(panel.names), "ends": panel.ends, "levels": panel.levels}
        return _strip(panel.words) | places | arcs | {"type": "arcs", "title": panel.title}
    data = {"title": panel.title, "places": _places(panel.places)}
    if isinstance(panel, Text):
        marks = {"tones": list(panel.tones), "labels": list(panel.labels), "start": panel.start}
        marks["tall"] = panel.is_main
        return data | marks | {"type": "text", "text": panel.text, "editable": panel.editable}
    if isinstance(panel, Table):
        columns = [_column(name, cells, panel.changed) for name, cells in panel.columns.items()]
        flags = severities(panel.places, findings)
        return data | {"type": "table", "columns": columns, "flags": flags, "wraps": panel.wraps}
    return data | _bars(panel)


def _places(places: Places) -> np.ndarray:
    return np.column_stack([places.example, places.chars, places.tokens, places.words])


def _strip(strip: Strip) -> Data:
    return {
        "title": strip.title,
        "labels": list(strip.labels),
        "tones": list(strip.tones),
        "places": _places(strip.places),
        "ids": strip.ids,
        "pieces": None if strip.pieces is None else list(strip.pieces),
        "notes": None if strip.notes is None else list(strip.notes),
        "changed": strip.changed,
        "names": None if strip.names is None else list(strip.names),
        "heat": strip.heat,
        "first": strip.first_number,
    }


def _column(name: str, column: Sequence[object] | np.ndarray, changed: Sequence[str]) -> Data:
    values = column.tolist() if isinstance(column, np.ndarray) else column
    types = set(map(type, values))
    cells: Sequence[object]
    if types == {int} or (types == {str} and not _CONTROL.search("".join(map(str, values)))):
        cells = list(map(str, values))  # the usual case, and several times quicker
    else:
        cells = [
            list(map(str, cell)) if isinstance(cell, list | tuple) else cell_text(cell)
            for cell in values
        ]
    return {"name": name, "cells": cells, "numeric": is_numeric(values), "changed": name in changed}


def _bars(bars: Bars) -> Data:
    return {
        "type": "bars",
        "labels": list(bars.labels),
        "series": [{"name": s.name, "tone": s.tone, "values": s.values} for s in bars.series],
        "unit": bars.unit,
        "limit": bars.limit if bars.limit is not None and np.isfinite(bars.limit) else None,
    }


def _layer(matrix: Matrix, categories: Categories) -> Data:
    colours = [kind_colours(matrix.legend, *pair) for pair in zip(categories, THEMES, strict=True)]
    data: Data = {
        "legend": [
            asdict(kind) | {"colours": pair}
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
    dense = matrix if isinstance(matrix, DenseMatrix) else None
    return data | {
        "type": "windows",
        "heat": is_heat_map(matrix),
        "first": _first_patch(matrix, [0] * len(dense.selectors) if dense else []),
        "unit": dense.unit if dense else "",
        "selectors": [[k, list(map(str, v))] for k, v in dense.selectors.items()] if dense else [],
    }


def _first_patch(matrix: Matrix, choice: Sequence[int]) -> Data:
    """The whole matrix in at most 256 blocks a side, so that it shows while the kernel is busy."""
    stride = [1 << (max(side - 1, 0) // 256).bit_length() for side in matrix.shape]
    return patch(matrix, choice, (0, matrix.shape[0], 0, matrix.shape[1]), stride)
