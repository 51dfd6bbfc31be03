"""What differs between two results: tokens, what is known about each, cells, and all else.

It knows no transform. It reads a result's feed, its arrays and the arguments of its call.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.comparing.matching import Matching
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Severity
from toolkit.core.places import Place, Places, place_of
from toolkit.reports.differences import difference_lines, difference_panel
from toolkit.reports.matrices import CellKind, DenseMatrix, in_use
from toolkit.reports.panels import Stack, Table
from toolkit.reports.report import Panel, Report, Step, digest
from toolkit.reports.strips import picked, token_strip
from toolkit.transforms.result import Result

_SHOWN, _LONGEST = 8, 60  # differences in the text form, and the characters of each side
_MOST_DRAWN = 2048  # tokens; of a longer example, only those with a differing cell are drawn
# Arrays that only repeat the feed, which is compared token by token and cell by cell.
_OF_THE_FEED = {"input_ids", "token_mask", "labels", "position_ids"}
_OF_THE_FEED |= {"mask", "dense", "rule", "rectangles"}
_LEGEND = [
    CellKind("unset in both", "off", 0, "The cell is unset in both results."),
    CellKind("the same", "muted", 1, "The cell has the same value in both results."),
    CellKind("only in a", "alert", 1, "The cell is set in a, and not in b."),
    CellKind("only in b", "expected", 1, "The cell is set in b, and not in a."),
    CellKind("other value", "hidden", 1, "The cell has another value in each."),
]


def diff(a: Any, b: Any) -> "Diff":
    """Compare `a` and `b`, two results or two batch reports. It is false when nothing differs."""
    if hasattr(a, "_as_result_") and hasattr(b, "_as_result_"):
        with_cells = any(report._reading_.mask.cells is not None for report in (a, b))
        others = list(_differing(a._other_values_(), b._other_values_()))
        return Diff(a._as_result_(with_cells), b._as_result_(with_cells), others)
    if isinstance(a, Result) and isinstance(b, Result):
        return Diff(a, b)
    name, other = ("b", b) if isinstance(a, Result) else ("a", a)
    raise InputError(
        f"{name} is {brief(other)}. Give the results of two transforms, or two "
        "reports of tk.inspect_batch."
    )


@dataclass(frozen=True)
class _Change:
    what: str
    where: str
    a: str
    b: str
    place: Place | None = None  # in a; None for the whole result
    count: int = 1

    def __str__(self) -> str:
        a, b = (x if len(x) <= _LONGEST else f"{x[:_LONGEST]}…" for x in (self.a, self.b))
        example = f"example {self.place.example}, " if self.place else ""
        return f"{example}{self.what} at {self.where}: {a or 'none'} → {b or 'none'}"


class Diff(Report):
    """`to_frame()` has a row for each difference. Positions count in `a`."""

    def __init__(self, a: Result, b: Result, known: Sequence[_Change] = ()) -> None:
        self._a, self._b, self._known = a, b, known
        self._shared = min(len(a.texts), len(b.texts))

    def __bool__(self) -> bool:
        return bool(self._changes)

    def _failure_(self, level: Severity, ignored: set[str]) -> list[str]:
        """Any difference fails: it has neither a severity nor a kind."""
        return self._summary_() if self else []

    @cached_property
    def _changes(self) -> list[_Change]:
        a, b = self._a, self._b
        changes = [change for example in range(self._shared) for change in self._compare(example)]
        # Where the tokens differ, so must any array that counts them.
        moved = [x.place.example for x in changes if x.place and x.what == "tokens"]
        alike = np.setdiff1d(np.arange(self._shared), moved)
        changes += [*self._known, *_differing(_facts(a, b), _facts(b, a))]
        if not changes:
            return list(_differing(a._arrays_(), b._arrays_()))
        if len(alike) and type(a) is type(b):
            among = " of the examples whose tokens agree" * bool(moved)
            own = _differing(_own_arrays(a, alike), _own_arrays(b, alike))
            changes += [replace(change, where=change.where + among) for change in own]
        return changes

    def _compare(self, example: int) -> Iterator[_Change]:
        rows, begin = Matching(self._a, self._b, example), int(self._a.tokens.layout.begin[example])
        (a, b), (ours, theirs) = rows.labels, rows.matched

        def token(pair: int) -> str:
            return f"token {begin + ours[pair]} “{a[ours[pair]]}”"

        def place(start: Any, end: Any) -> Place:
            return place_of(example, tokens=(begin + start, begin + end))

        for i, j, k, m in (block[1:] for block in rows.blocks if block[0] != "equal"):
            old = {"tokens": " ".join(a[i:j])} | rows.carried(0, i, j)
            new = {"tokens": " ".join(b[k:m])} | rows.carried(1, k, m)
            for name in (name for name in old if name in new and old[name] != new[name]):
                yield _Change(name, f"token {begin + i}", old[name], new[name], place(i, j))
        for name, before, after, pairs in rows.differing_values():
            for pair, i, k in zip(pairs, ours[pairs], theirs[pairs], strict=True):
                yield _Change(name, token(pair), str(before[i]), str(after[k]), place(i, i + 1))
        for row, column, count, x, y in rows.differing_rows() if rows.has_cells else ():
            more = f" and {count - 1:,} more" * (count > 1)
            where = f"row of {token(row)}, column of {token(column)}{more}"
            yield _Change("cells", where, str(x), str(y), place(ours[row], ours[row] + 1), count)

    def _example_names_(self) -> Sequence[str]:
        return self._a._example_names_()[: self._shared]

    def _opening_example_(self) -> int:
        return next((change.place.example for change in self._changes if change.place), 0)

    def _tokens_panel(self, example: int, rows: Matching) -> Stack:
        a, b = token_strip(self._a.tokens, example, "a"), token_strip(self._b.tokens, example, "b")
        return difference_panel(a, b, {name: (x, y) for name, x, y, _ in rows.differing_values()})

    def _story_(self, example: int) -> list[Step]:
        rows, changes = Matching(self._a, self._b, example), self._changes
        places = [change.place or Place(example) for change in changes]
        examples, ranges = [x.example for x in places], [x.tokens or (0, 0) for x in places]
        linked = Places.of(len(places), examples, tokens=ranges)
        table = Table("Differences in all examples", self._table_(), linked)
        tokens = self._tokens_panel(example, rows)
        is_seen = bool(difference_lines(tokens))
        # A figure draws the last panel, so that one shows the difference.
        panels: list[Panel] = [table, tokens] if is_seen else [tokens, *[table] * bool(changes)]
        sentence = f"Over all examples, {self._verdict()}."
        first = Step("Tokens", " ".join([sentence, *self._arguments()]), panels)
        if not rows.has_cells:
            return [first]
        differing = list(rows.differing_rows())
        shown = np.arange(len(rows.matched[0]))
        if len(shown) > _MOST_DRAWN:
            shown = np.unique([row[:2] for row in differing])[:_MOST_DRAWN].astype(int)
        ours, theirs = rows.cells(shown, shown)
        kinds = np.select([ours == theirs, theirs == 0, ours == 0], [ours != 0, 2, 3], 4)
        legend, values = in_use(_LEGEND, kinds)
        axis = picked(token_strip(self._a.tokens, example), rows.matched[0][shown])
        matrix = DenseMatrix(
            title="Cells between matched tokens",
            rows=replace(axis, title="row", ids=None),
            columns=replace(axis, title="column", ids=None),
            legend=legend if len(shown) else _LEGEND,
            values=values,
        )
        count = counted(sum(row[2] for row in differing), "cell")
        cells = Step("Cells", f"This example's matrices differ in {count}.", [tokens, matrix])
        return [replace(first, main=not differing), cells]

    def _table_(self) -> Mapping[str, Any]:
        names = ("what", "where", "a", "b", "count")
        return {
            "example": [x.place.example if x.place else 0 for x in self._changes],
            **{name: [getattr(change, name) for change in self._changes] for name in names},
        }

    def _verdict(self) -> str:
        total = sum(change.count for change in self._changes)
        return f"a and b differ in {counted(total, 'place')}" if total else "nothing differs"

    def _arguments(self) -> list[str]:
        """A sentence on the likely cause: the arguments, other than the input, that differ."""
        a, b = self._a.call, self._b.call
        if not (self and a and b and a.function is b.function):
            return []
        ours, theirs = (dict(list(call.arguments.items())[1:]) for call in (a, b))
        names = [name for name in ours if repr(ours[name]) != repr(theirs.get(name))]
        return [f"The calls differ in {', '.join(names)}."] if names else []

    def _summary_(self) -> list[str]:
        lines = [f"Diff: {self._verdict()}", *self._arguments(), *map(str, self._changes[:_SHOWN])]
        if (more := len(self._changes) - _SHOWN) > 0:
            lines.append(f"… and {counted(more, 'more row')}")
        if self and (first := self._changes[0].place):
            rows = Matching(self._a, self._b, first.example)
            lines += difference_lines(self._tokens_panel(first.example, rows))
        return lines

    def __repr__(self) -> str:
        spelled = np.frombuffer(repr(self._changes).encode(), np.uint8)
        return "\n  ".join([*self._summary_(), *[f"differences #{digest(spelled)}"] * bool(self)])


def _facts(result: Result, other: Result) -> dict[str, Any]:
    """What no comparison of real tokens shows. Padding counts only where there is some."""
    feed, tokens, layout = result._feed_(), result.tokens, result.tokens.layout
    short = [x.lengths[x.lengths < x.width] for x in (layout, other.tokens.layout)]
    parts = {"label": feed.labels, "cells": feed.mask or feed.bias, **tokens.columns}
    return {
        "kind of result": type(result).__name__,
        "number of examples": len(tokens),
        "label names": feed.label_names and list(feed.label_names),
        "cell names": feed.bias and list(feed.bias.names),
        "padding side": any(lengths.any() for lengths in short) and layout.padding_side,
        "padding token": all(map(len, short)) and tokens.probe.labels([tokens.pad_id])[0],
        "padded to": layout.width
        if layout.width > layout.lengths.max(initial=0)
        else "the longest",
        **{name: "given" for name, part in parts.items() if part is not None},
    }


def _own_arrays(result: Result, rows: np.ndarray) -> dict[str, np.ndarray]:
    arrays = (result if len(rows) == len(result.texts) else result._take_(rows))._arrays_()
    return {
        x: arrays[x] for x in arrays if x not in _OF_THE_FEED and x not in result.tokens.columns
    }


def _differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[_Change]:
    """A change for each value that differs. Of an array or a list, its first such entry."""
    for name in {**ours, **theirs}:
        a, b, index = ours.get(name), theirs.get(name), []
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b):
            continue
        a, b = (x.tolist() if isinstance(x, np.ndarray) else x for x in (a, b))
        while a != b and isinstance(a, list) and isinstance(b, list):
            at = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
            index.append(min(len(a), len(b)) if at is None else at)
            a, b = (x[index[-1]] if index[-1] < len(x) else None for x in (a, b))
        if a != b:
            a, b = (x if isinstance(x, str) else brief(x) for x in (a, b))
            yield _Change(name, f"entry {index}" if index else "whole result", a, b)
