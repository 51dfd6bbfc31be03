"""What differs between two results: tokens, what is known about each, matrix cells and padding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from itertools import islice
from typing import Any, cast

import numpy as np

from toolkit.checks.batch.report import BatchReport
from toolkit.checks.matching import Pair, relations_at
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.places import Place, Places
from toolkit.reports.matrices import DenseMatrix, Kind
from toolkit.reports.panels import Strip, Table, Tone
from toolkit.reports.report import Panel, Report, Step
from toolkit.reports.strips import token_strip
from toolkit.transforms.pairs.result import Pairs
from toolkit.transforms.result import Result

_SHOWN = 8
_MOST_DRAWN = 2048  # tokens; of a longer example, only those with a differing cell are drawn
_OPTIONS = ("batch_size", "start_stop", "mentions")  # they change a result, but not its tokens
_LEGEND = [
    Kind("unset in both", "off", 0, "The cell is unset in both results."),
    Kind("the same", "on", 1, "The cell has the same value in both results."),
    Kind("only in a", "hidden", 2, "The cell is set in a, and not in b.", changed=True),
    Kind("only in b", "alert", 3, "The cell is set in b, and not in a.", changed=True),
    Kind("other value", "category", 4, "The cell has another value in each.", changed=True),
]


def diff(a: Result | BatchReport, b: Result | BatchReport) -> "Diff":
    """Compare `a` and `b`, two results or two batch reports. It is false when nothing differs."""
    if isinstance(a, BatchReport) and isinstance(b, BatchReport):
        with_cells = any(report.reading.mask.cells is not None for report in (a, b))
        others = _whole(a.other_values(), b.other_values())
        return Diff(a.as_result(with_cells), b.as_result(with_cells), others)
    for name, result in ("a", a), ("b", b):
        if not isinstance(result, Result):
            raise InputError(
                f"{name} is {brief(result)}. Give two results, such as those of tk.align_words, or "
                "two reports of tk.inspect_batch."
            )
    return Diff(cast(Result, a), cast(Result, b))


@dataclass(frozen=True)
class _Change:
    what: str
    where: str
    a: str
    b: str
    place: Place  # in a
    count: int = 1


class Diff(Report):
    """`to_frame()` has a row for each difference. Positions count in `a`."""

    def __init__(self, a: Result, b: Result, known: Sequence[_Change] = ()) -> None:
        self._a, self._b, self._known = a, b, known
        self._shared = min(len(a.texts), len(b.texts))

    def __bool__(self) -> bool:
        return bool(self._changes)

    @cached_property
    def _changes(self) -> list[_Change]:
        a, b = self._a, self._b
        changes = [change for example in range(self._shared) for change in self._compare(example)]
        changes += [*self._known, *_whole(_facts(a), _facts(b))]
        if changes:
            padded = [bool((x.tokens.layout.lengths < x.tokens.layout.width).any()) for x in (a, b)]
            settings = (_settings(x, any(padded), all(padded)) for x in (a, b))
            return changes + _whole(*settings) * (type(a) is type(b))
        ours, theirs = a._arrays_(), b._arrays_()  # whatever else they hold
        for name in {**ours, **theirs}:
            if name not in ours.keys() & theirs or not np.array_equal(ours[name], theirs[name]):
                shown = [brief(x[name].tolist()) if name in x else "none" for x in (ours, theirs)]
                changes.append(_Change(name, "whole result", shown[0], shown[1], Place()))
        return changes

    def _compare(self, example: int) -> Iterator[_Change]:
        pair, begin = Pair(self._a, self._b, example), int(self._a.tokens.layout.begin[example])
        places = cache(lambda: token_strip(self._a.tokens, example).places)
        a, b = pair.labels
        values = [_values(result) for result in pair.results]
        if any(getattr(result, "position_ids", None) is not None for result in pair.results):
            for own, result, feed in zip(values, pair.results, pair.feeds, strict=True):
                own["position_ids"] = (
                    feed.positions.values if feed.positions else result.tokens.ids.positions
                )
        names = sorted(values[0].keys() & values[1].keys())

        def token(index: int) -> str:
            return f"token {begin + index} “{a[index]}”"

        for i, j, k, m in (block[1:] for block in pair.blocks if block[0] != "equal"):
            place = Place(example, tokens=(begin + i, begin + j) if i < j else None)
            yield _Change("tokens", f"token {begin + i}", " ".join(a[i:j]), " ".join(b[k:m]), place)
            ours, theirs = _carried(pair, 0, values[0], i, j), _carried(pair, 1, values[1], k, m)
            for name in (x for x in ours if x in theirs and ours[x] != theirs[x]):
                yield _Change(name, f"token {begin + i}", ours[name], theirs[name], place)

        for name in names:
            old, new = (own[name][kept] for own, kept in zip(values, pair.matched, strict=True))
            for n in np.flatnonzero(old != new).tolist():
                index = int(pair.matched[0][n])
                yield _Change(name, token(index), str(old[n]), str(new[n]), places()[index])

        for row, column, count, *both in pair.differing_rows() if pair.has_cells else ():
            index, more = int(pair.matched[0][row]), f" and {count - 1:,} more" * (count > 1)
            where = f"row of {token(index)}, column of {token(pair.matched[0][column])}{more}"
            yield _Change("cells", where, str(both[0]), str(both[1]), places()[index], count)

    def _example_names_(self) -> Sequence[str]:
        return self._a._example_names_()[: self._shared]

    def _story_(self, example: int) -> list[Step]:
        pair, changes = Pair(self._a, self._b, example), self._changes
        strips = [
            token_strip(self._a.tokens, example, "a"),
            token_strip(self._b.tokens, example, "b"),
        ]
        touched = {
            c.place.tokens[0] for c in changes if c.place.example == example and c.place.tokens
        }
        hit = np.isin(strips[0].places.tokens[pair.matched[0], 0], list(touched))
        a, b = (_lit(strip, kept[~hit]) for strip, kept in zip(strips, pair.matched, strict=True))
        # Links follow a's positions, so b's tokens borrow their partners'.
        tokens = np.zeros_like(b.places.tokens)
        tokens[pair.matched[1]] = a.places.tokens[pair.matched[0]]
        b = replace(b, places=Places.of(len(b), example, tokens=tokens))
        places = Places.of(
            len(changes),
            [change.place.example for change in changes],
            tokens=[change.place.tokens or (0, 0) for change in changes],
        )
        table = Table("Differences in all examples", self._table_(), places)
        panels: list[Panel] = [a, b, table] if changes else [a, b]
        steps = [Step("Tokens", f"Over all examples, {self._verdict()}.", panels)]
        if pair.has_cells:
            shown = np.arange(len(pair.matched[0]))
            if len(shown) > _MOST_DRAWN:
                shown = np.unique([row[:2] for row in pair.differing_rows()])[:_MOST_DRAWN].astype(
                    int
                )
            ours, theirs = pair.cells(shown, shown)
            kinds = np.select([ours == theirs, theirs == 0, ours == 0], [ours != 0, 2, 3], 4)
            axis = _picked(strips[0], pair.matched[0][shown])
            matrix = DenseMatrix(
                title="Cells between matched tokens",
                rows=replace(axis, title="row"),
                columns=replace(axis, title="column"),
                legend=_LEGEND,
                values=kinds.astype(np.uint8),
            )
            count = sum(c.count for c in changes if (c.what, c.place.example) == ("cells", example))
            sentence = f"This example's matrices differ in {counted(count, 'cell')}."
            steps = [replace(steps[0], main=not count), Step("Cells", sentence, [a, b, matrix])]
        return steps

    def _table_(self) -> Mapping[str, Any]:
        names = [field.name for field in fields(_Change) if field.name != "place"]
        return {
            "example": [change.place.example for change in self._changes],
            **{name: [getattr(change, name) for change in self._changes] for name in names},
        }

    def _verdict(self) -> str:
        total = sum(change.count for change in self._changes)
        return f"a and b differ in {counted(total, 'place')}" if total else "nothing differs"

    def _summary_(self) -> list[str]:
        lines = [
            f"example {c.place.example}, {c.what} at {c.where}: {c.a or 'none'} → {c.b or 'none'}"
            for c in islice(self._changes, _SHOWN)
        ]
        more = len(self._changes) - _SHOWN
        return [f"Diff: {self._verdict()}", *lines, *([f"… and {more:,} more rows"] * (more > 0))]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        spelled = "".join(map(repr, self._changes)).encode()
        return {"differences": np.frombuffer(spelled, np.uint8)} if spelled else {}


def _facts(result: Result) -> dict[str, Any]:
    return {
        "kind of result": type(result).__name__,
        "number of examples": len(result.texts),
        "relation names": getattr(result, "names", None),
        "label names": getattr(result, "label_names", None),
        "answer positions": result.trained_positions() if isinstance(result, Pairs) else None,
    }


def _settings(result: Result, side_matters: bool, token_matters: bool) -> dict[str, Any]:
    """What no comparison of real tokens shows."""
    tokens, arguments = result.tokens, result.call.arguments if result.call else {}
    return {
        "padding side": side_matters and tokens.layout.padding_side,
        "padding token": token_matters and tokens.probe.labels([tokens.pad_id])[0],
        "padded to": tokens.layout.min_width or "the longest",
        **dict.fromkeys(tokens.columns, "given"),
        **{name: brief(arguments.get(name)) for name in _OPTIONS},
    }


def _whole(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[_Change]:
    return [
        _Change(what, "whole result", str(a.get(what)), str(b.get(what)), Place())
        for what in {**a, **b}
        if a.get(what) != b.get(what)
    ]


def _values(result: Result) -> dict[str, np.ndarray]:
    tokens = result.tokens
    return {"id": tokens.ids.values} | {name: tokens.real(name).values for name in tokens.columns}


def _carried(
    pair: Pair, side: int, values: Mapping[str, np.ndarray], start: int, end: int
) -> dict[str, str]:
    """The labels, flags and relations of a run of changed tokens. Ids and numbers change anyway."""
    carried = {}
    for name, column in pair.results[side].tokens.columns.items():
        marked = [x for x in values[name][start:end].tolist() if x != column.fill]
        if not name.endswith("_ids"):
            carried[name] = " ".join(map(str, marked[:1] if column.fill is False else marked))
    if pair.has_cells:
        carried["relations"] = ", ".join(relations_at(pair.feeds[side], start, end))
    return carried


def _lit(strip: Strip, unchanged: np.ndarray) -> Strip:
    changed = ~np.isin(np.arange(len(strip)), unchanged)
    pairs = zip(changed, strip.tones, strict=True)
    tones: list[Tone] = ["alert" if on and tone == "plain" else tone for on, tone in pairs]
    return replace(strip, tones=tones, changed=changed)


def _picked(strip: Strip, tokens: np.ndarray) -> Strip:
    labels, tones = [strip.labels[i] for i in tokens], [strip.tones[i] for i in tokens]
    return Strip(strip.title, labels, tones, strip.places.take(tokens))
