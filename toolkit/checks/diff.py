"""What differs between two results: tokens, what is known about each, and matrix cells.

Tokens are matched as lines are in a text diff, and values and cells are compared between matched
tokens. So one inserted token is one difference, and not a shift of all that follows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from toolkit.core.errors import InputError, brief, counted
from toolkit.core.places import Place, Places
from toolkit.reports.matrices import DenseMatrix, Kind
from toolkit.reports.panels import Strip, Table, Tone
from toolkit.reports.report import Panel, Report, Step
from toolkit.transforms.result import Result

_SHOWN = 8
_LEGEND = [
    Kind("unset in both", "off", 0, "The cell is unset in both results."),
    Kind("the same", "on", 1, "The cell has the same value in both results."),
    Kind("only in a", "hidden", 2, "The cell is set in a, and not in b.", changed=True),
    Kind("only in b", "alert", 3, "The cell is set in b, and not in a.", changed=True),
    Kind("other value", "category", 4, "The cell has another value in each.", changed=True),
]


def diff(a: Any, b: Any) -> "Diff":
    """Compare two results, example by example. The diff is false when nothing differs."""
    for name, result in ("a", a), ("b", b):
        if not isinstance(result, Result):
            raise InputError(
                f"{name} is {brief(result)}. Give a result, such as that of tk.align_words."
            )
    return Diff(a, b)


@dataclass(frozen=True)
class _Change:
    what: str
    where: str
    a: str
    b: str
    place: Place  # in a
    count: int = 1


class _Pair:
    """One example of each result, and which of their tokens match."""

    def __init__(self, a: Result, b: Result, example: int) -> None:
        self.results = [result._take(np.array([example])) for result in (a, b)]
        self.strips = [a._strip(example, "a"), b._strip(example, "b")]
        labels = [list(strip.labels) for strip in self.strips]
        same = labels[0] == labels[1]
        # Matching takes quadratic time at worst, so equal runs go round it.
        self.blocks: Sequence[Any] = (
            [("equal", 0, len(labels[0]), 0, len(labels[0]))]
            if same
            else SequenceMatcher(None, labels[0], labels[1], autojunk=False).get_opcodes()
        )
        equal: list[Any] = [block for block in self.blocks if block[0] == "equal"]
        self.matched = [
            np.array(
                [token for block in equal for token in range(block[at], block[at + 1])], np.int64
            )
            for at in (1, 3)
        ]

    def cells(self) -> list[np.ndarray] | None:
        """Both matrices, between matched tokens."""
        dense = [getattr(result, "dense", None) for result in self.results]
        if None in dense:
            return None
        pairs: Any = zip(dense, self.matched, strict=True)
        return [build()[0].cpu().numpy()[np.ix_(kept, kept)] for build, kept in pairs]


class Diff(Report):
    """`to_frame()` has a row for each difference. Positions count in `a`."""

    def __init__(self, a: Result, b: Result) -> None:
        self._a, self._b = a, b
        self._shared = min(len(a.texts), len(b.texts))

    def __bool__(self) -> bool:
        return bool(self._changes)

    @cached_property
    def _changes(self) -> list[_Change]:
        a, b = self._a, self._b
        tables = [result._per_token() for result in (a, b)]
        changes = [c for example in range(self._shared) for c in self._compare(example, tables)]
        facts: dict[str, list[Any]] = {
            "kind of result": [type(result).__name__ for result in (a, b)],
            "number of examples": [len(result.texts) for result in (a, b)],
            "relation names": [getattr(result, "names", None) for result in (a, b)],
            "label names": [getattr(result, "label_names", None) for result in (a, b)],
        }
        for what, values in facts.items():
            if values[0] != values[1]:
                changes.append(
                    _Change(what, "whole result", str(values[0]), str(values[1]), Place())
                )
        if not changes:  # whatever else the results hold, such as padding or mention spans
            ours, theirs = a.digested(), b.digested()
            for name in {**ours, **theirs}:
                if name not in ours.keys() & theirs or not np.array_equal(ours[name], theirs[name]):
                    shown = [
                        brief(x[name].tolist()) if name in x else "none" for x in (ours, theirs)
                    ]
                    changes.append(_Change(name, "whole result", shown[0], shown[1], Place()))
        return changes

    def _compare(self, example: int, tables: Sequence[Mapping[str, Any]]) -> Iterator[_Change]:
        pair = _Pair(self._a, self._b, example)
        a, b = pair.strips
        begins = [int(result._layout.begin[example]) for result in (self._a, self._b)]

        def token(index: int) -> str:
            return f"token {begins[0] + index} “{a.labels[index]}”"

        for tag, i, j, k, m in pair.blocks:
            if tag != "equal":
                place = Place(example, tokens=(begins[0] + i, begins[0] + j) if i < j else None)
                texts = " ".join(a.labels[i:j]), " ".join(b.labels[k:m])
                yield _Change("tokens", f"token {begins[0] + i}", *texts, place)

        values: dict[str, Any] = {"id": [a.ids, b.ids]}
        for name in tables[0].keys() & tables[1].keys():
            values[name] = [
                t[name][example, begin:] for t, begin in zip(tables, begins, strict=True)
            ]
        for name in sorted(values):
            ours, theirs = (row[kept] for row, kept in zip(values[name], pair.matched, strict=True))
            for n in np.flatnonzero(ours != theirs).tolist():
                index = int(pair.matched[0][n])
                yield _Change(name, token(index), str(ours[n]), str(theirs[n]), a.places[index])

        if cells := pair.cells():
            differing = cells[0] != cells[1]
            for row in np.flatnonzero(differing.any(axis=1)).tolist():
                column, count = int(differing[row].argmax()), int(differing[row].sum())
                index, more = int(pair.matched[0][row]), f" and {count - 1:,} more" * (count > 1)
                where = f"row of {token(index)}, column of {token(pair.matched[0][column])}{more}"
                ours, theirs = (str(int(matrix[row, column])) for matrix in cells)
                yield _Change("cells", where, ours, theirs, a.places[index], count)

    def example_names(self) -> Sequence[str]:
        return self._a.example_names()[: self._shared]

    def story(self, example: int) -> list[Step]:
        pair, changes = _Pair(self._a, self._b, example), self._changes
        touched = {
            c.place.tokens[0] for c in changes if c.place.example == example and c.place.tokens
        }
        hit = np.isin(pair.strips[0].places.tokens[pair.matched[0], 0], list(touched))
        a, b = (
            _lit(strip, kept[~hit]) for strip, kept in zip(pair.strips, pair.matched, strict=True)
        )
        # Links follow a's positions, so b's tokens borrow their partners'.
        tokens = np.zeros_like(b.places.tokens)
        tokens[pair.matched[1]] = a.places.tokens[pair.matched[0]]
        b = replace(b, places=Places.of(len(b), example, tokens=tokens))
        places = Places.of(
            len(changes),
            [change.place.example for change in changes],
            tokens=[change.place.tokens or (0, 0) for change in changes],
        )
        table = Table("Differences in all examples", self.table(), places)
        panels: list[Panel] = [a, b, table] if changes else [a, b]
        steps = [Step("Tokens", f"Over all examples, {self._verdict()}.", panels)]
        if cells := pair.cells():
            ours, theirs = cells
            kinds = np.select([ours == theirs, theirs == 0, ours == 0], [ours != 0, 2, 3], 4)
            axis = _picked(pair.strips[0], pair.matched[0])
            matrix = DenseMatrix(
                title="Cells between matched tokens",
                rows=replace(axis, title="row"),
                columns=replace(axis, title="column"),
                legend=_LEGEND,
                values=kinds.astype(np.uint8),
            )
            count = int((kinds > 1).sum())
            sentence = f"This example's matrices differ in {counted(count, 'cell')}."
            steps = [replace(steps[0], main=not count), Step("Cells", sentence, [a, b, matrix])]
        return steps

    def table(self) -> Mapping[str, Any]:
        names = [field.name for field in fields(_Change) if field.name != "place"]
        return {
            "example": [change.place.example for change in self._changes],
            **{name: [getattr(change, name) for change in self._changes] for name in names},
        }

    def _verdict(self) -> str:
        total = sum(change.count for change in self._changes)
        return f"a and b differ in {counted(total, 'place')}" if total else "nothing differs"

    def summary(self) -> list[str]:
        lines = [
            f"example {c.place.example}, {c.what} at {c.where}: {c.a or 'none'} → {c.b or 'none'}"
            for c in islice(self._changes, _SHOWN)
        ]
        more = len(self._changes) - _SHOWN
        return [f"Diff: {self._verdict()}", *lines, *([f"… and {more:,} more rows"] * (more > 0))]

    def digested(self) -> Mapping[str, np.ndarray]:
        spelled = "".join(map(repr, self._changes)).encode()
        return {"differences": np.frombuffer(spelled, np.uint8)} if spelled else {}


def _lit(strip: Strip, unchanged: np.ndarray) -> Strip:
    changed = ~np.isin(np.arange(len(strip)), unchanged)
    pairs = zip(changed, strip.tones, strict=True)
    tones: list[Tone] = ["alert" if on and tone == "plain" else tone for on, tone in pairs]
    return replace(strip, tones=tones, changed=changed)


def _picked(strip: Strip, tokens: np.ndarray) -> Strip:
    labels, tones = [strip.labels[i] for i in tokens], [strip.tones[i] for i in tokens]
    return Strip(strip.title, labels, tones, strip.places.take(tokens))
