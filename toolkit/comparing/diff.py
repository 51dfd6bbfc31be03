"""`diff`: a list of all that differs between two results, or two reports on arrays.

It knows no transform. It compares the arrays on the tokens, and then whatever else they hold.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from toolkit.comparing.comparison import Compared, Rows, differences, is_padding, unequal
from toolkit.comparing.cuts import Cuts, other_cuts
from toolkit.comparing.difference_steps import panel_of, tokens_panel
from toolkit.comparing.expected import Expectation, OnTokens, arrays_of
from toolkit.comparing.reading import usual_name
from toolkit.comparing.show import Shown, show
from toolkit.comparing.slips import slip_of
from toolkit.core.arguments import is_listlike
from toolkit.core.errors import InputError, brief, counted, described
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place, Places
from toolkit.masks.arrays import MASK, MATRICES, RELATIONS, Array, Arrays
from toolkit.reports.differences import Block, difference_lines
from toolkit.reports.panels import Stack, Table
from toolkit.reports.report import Panel, Report, Step, digest
from toolkit.transforms.result import Result

Side = Result | OnTokens
_SHOWN, _LONGEST = 8, 60  # differences in the text form, and the characters of each side
_PLAIN_FACTS = ("number of examples", "padded to", "padding side", "mask")  # they quote no text
# A result's arrays that only repeat its feed, which is compared token by token and cell by cell.
_OF_THE_FEED = ("input_ids", "labels", "position_ids", "mask", "relations")


def diff(a: Side | Sequence[Sequence[int]], b: Side | Sequence[Sequence[int]]) -> "Diff":
    """List all that differs between two sides. It is false when nothing does.

    Args:
        a: a result, or a report of `tk.show` or `tk.inspect_batch`.
        b: the same. Beside a result, either side may be a plain list of segments, each a list of
            ids, which may be cut at other places.
    """
    return Diff(_side("a", a, b), _side("b", b, a))


def _side(name: str, given: object, other: object) -> Side:
    if isinstance(given, Result | OnTokens):
        return given
    if isinstance(other, Result) and isinstance(given, Mapping):
        return show(other.tokenizer, given)
    if not (isinstance(other, Result) and is_listlike(given)):
        raise InputError(
            f"{name} is {described(given)}. Give a transform's result, or a report of tk.show or "
            "tk.inspect_batch. Beside a result, a list of segments of ids will do."
        )
    arrays = show(other.tokenizer, given)._on_tokens_()  # type: ignore[arg-type]
    segments = [arrays.ids.values(row, arrays.ids.columns(row)) for row in range(len(arrays))]
    probe = other.tokens.probe
    added = [*probe.prefix, *probe.suffix]
    if added and not any(np.isin(segment, added).any() for segment in segments):
        segments = [np.array([*probe.prefix, *ids, *probe.suffix]) for ids in segments]
    return show(other.tokenizer, segments)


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

    def __init__(self, a: Side, b: Side, hides: bool = False) -> None:
        self._sides = a, b
        self._a = arrays_of(a, None if isinstance(b, Result) else arrays_of(b))
        self._b = arrays_of(b, None if isinstance(a, Result) else self._a)
        # A report on a batch never spells a secret. The others do, except in an assertion.
        sides = zip(self._sides, (self._a, self._b), strict=True)
        hides |= any(arrays.is_private and not isinstance(x, Result | Shown) for x, arrays in sides)
        self._pairing = Expectation(self._a, self._b, hides=hides)
        self._shared = min(len(self._a), len(self._b))
        # A user's arrays are compared with their namesakes, whatever else the other side holds.
        self._has_shown = isinstance(a, Shown) or isinstance(b, Shown)

    def __bool__(self) -> bool:
        return bool(self._changes)

    def _failure_(self, level: Severity, ignored: set[str]) -> list[str]:
        """Any difference fails: it has neither a severity nor a kind."""
        if not self:
            return super()._failure_(level, ignored)
        return (Diff(*self._sides, hides=True) if self._pairing.is_private else self)._summary_()

    def _find_(self) -> Iterable[Finding]:
        if isinstance(self._sides[0], Shown):
            yield from self._pairing.not_compared()
        elif isinstance(self._sides[1], Shown):
            yield from Expectation(self._b, self._a).not_compared()

    @cached_property
    def _cuts(self) -> Cuts | None:
        return other_cuts(self._a, self._b) if self._has_shown else None

    @cached_property
    def _changes(self) -> list[_Change]:
        if self._cuts is not None:
            return [_Change("cut", *cut) for cut in self._cuts.differences()]
        changes = [change for example in range(self._shared) for change in self._compare(example)]
        moved = [
            change.place.example for change in changes if change.place and change.what == "tokens"
        ]
        changes += self._differing(*self._facts())
        a, b = self._sides
        if self._has_shown or not (isinstance(a, Report) and isinstance(b, Report)):
            return changes
        if not changes:
            return list(self._differing(a._arrays_(), b._arrays_()))
        # Where the tokens differ, so must any array that counts them.
        alike = np.setdiff1d(np.arange(self._shared), moved)
        if len(alike) and isinstance(a, Result) and isinstance(b, Result) and type(a) is type(b):
            among = " of the examples whose tokens agree" if moved else ""
            own = self._differing(_own_arrays(a, alike), _own_arrays(b, alike))
            changes += [replace(change, where=change.where + among) for change in own]
        return changes

    def _facts(self) -> tuple[dict[str, object], dict[str, object]]:
        """For each side, what no comparison of its real tokens shows."""
        both_are_shown = all(isinstance(side, Shown) for side in self._sides)
        facts = []
        for side, own, other in (
            (self._sides[0], self._a, self._b),
            (self._sides[1], self._b, self._a),
        ):
            known: dict[str, object] = {"number of examples": len(own)}
            if not self._has_shown:
                known |= {"kind of result": type(side).__name__, **_layout(own, other), **own.facts}
            for name, array in own.named.items():
                what = _what(name, array)
                if both_are_shown and not is_padding(name, array):
                    known[what] = "given"
                elif not self._has_shown:
                    known[what] = "given"
                    known[f"{what.removesuffix('s')} names"] = [*array.names.values()] or None
            facts.append(known)
        return facts[0], facts[1]

    def _differing(
        self, ours: Mapping[str, object], theirs: Mapping[str, object]
    ) -> Iterator[_Change]:
        """A change for each value that differs. Of an array or a list, its first such entry."""
        for name in {**ours, **theirs}:
            a = ours.get(name)
            b = theirs.get(name)
            if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
                if np.array_equal(a, b):
                    continue
                a = a.tolist()
                b = b.tolist()
            elif isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
                a, b = ("given" if side is not None else None for side in (a, b))
            entries = unequal(a, b)
            if (first := next(entries, None)) is not None:
                where = f"entry {list(first.index)}" if first.index else "whole result"
                texts = [x if isinstance(x, str) else brief(x) for x in (first.a, first.b)]
                if self._pairing.hides and name not in _PLAIN_FACTS:
                    texts = ["*", "*"]
                yield _Change(name, where, texts[0], texts[1], count=1 + sum(1 for _ in entries))

    def _differences(self, rows: Rows) -> list[Compared]:
        paired = self._pairing.paired
        if rows.unmatched:
            paired = {name: x for name, x in paired.items() if x.kind not in ("positions", "whole")}
        found = list(differences(rows, paired))
        if self._has_shown:
            return found
        # A result's labels follow from its other values, so they are listed only where those agree.
        others = {x.index for each in found if each.name != "labels" for x in each.entries}
        return [
            x for x in found if x.name != "labels" or any(e.index not in others for e in x.entries)
        ]

    def _compare(self, example: int) -> Iterator[_Change]:
        rows = self._pairing.rows(example)
        for block in rows.unmatched:
            yield from self._changed_tokens(rows, block)
        for compared in self._differences(rows):
            what = _what(compared.name, compared.a)
            for entry in compared.entries:
                a, b = compared.texts(entry)
                tokens = [rows.token(column, "token {} “{}”") for column in entry.index]
                place = Place(example)
                where = f"entry {list(entry.index)}"
                if compared.a.kind in ("values", *MATRICES):
                    place = Place(example, tokens=(entry.index[0], entry.index[0] + 1))
                    where = tokens[0]
                if compared.a.kind in MATRICES:
                    more = f" and {entry.count - 1:,} more" if entry.count > 1 else ""
                    where = f"row of {tokens[0]}, column of {tokens[1]}{more}"
                yield _Change(what, where, a, b, place, entry.count)

    def _changed_tokens(self, rows: Rows, block: Block) -> Iterator[_Change]:
        """A run of tokens that matches none, with the labels, flags and relations on it."""
        _, start, end, other_start, other_end = block
        ours = rows.columns[start:end]
        theirs = rows.other_columns[other_start:other_end]
        first = int(np.append(rows.columns, rows.columns.max(initial=-1) + 1)[start])
        place = Place(rows.row, tokens=(first, int(ours[-1]) + 1) if len(ours) else None)
        a, b = map(" ".join, rows.tokens_of(block))
        yield _Change("tokens", f"token {first}", a, b, place)
        for name, partner in self._pairing.paired.items():
            a = _carried(name, rows.a.named[name], rows.a, rows.row, ours)
            b = _carried(name, partner, rows.b, rows.other_row, theirs)
            if a != b:
                what = "named cells" if partner.kind == "relations" else name
                yield _Change(what, f"token {first}", a, b, place)

    def _example_names_(self) -> Sequence[str]:
        side = self._sides[0]
        assert isinstance(side, Report)
        return side._example_names_()[: 1 if self._cuts else self._shared]

    def _opening_example_(self) -> int:
        return next((change.place.example for change in self._changes if change.place), 0)

    def _tokens_panel(self, example: int) -> Stack:
        if self._cuts is not None:
            return self._cuts.panel()
        rows = self._pairing.rows(example)
        values = [x for x in self._differences(rows) if x.a.kind == "values" and x.name != "id"]
        return tokens_panel(rows, ("a", "b"), values)

    def _story_(self, example: int) -> list[Step]:
        places = [change.place or Place(example) for change in self._changes]
        table = Table("Differences in all examples", self._table_(), Places.listing(places))
        tokens = self._tokens_panel(example)
        is_seen = bool(difference_lines(tokens))
        # A figure draws the last panel, so that one shows the difference.
        panels: list[Panel] = [table, tokens] if is_seen else [tokens, table]
        sentence = " ".join([f"Over all examples, {self._verdict()}.", *self._notes()])
        if self._pairing.hides:
            panels = [table]
        elif not self:
            panels = [tokens]
        steps = [Step("Tokens", sentence, panels)]
        if self._cuts is None:
            for compared in self._differences(self._pairing.rows(example)):
                if compared.a.kind in ("positions", *MATRICES):
                    title = _what(compared.name, compared.a).replace("cells", "Cells")
                    panel = panel_of(compared, ("a", "b"))
                    steps.append(Step(title, f"In a, {slip_of(compared)}.", [panel]))
        main = min(1, len(steps) - 1)
        steps[main] = replace(steps[main], main=True)
        return steps

    def _table_(self) -> Mapping[str, list[object]]:
        names = ("what", "where", "a", "b", "count")
        return {
            "example": [x.place.example if x.place else 0 for x in self._changes],
            **{name: [getattr(change, name) for change in self._changes] for name in names},
        }

    def _verdict(self) -> str:
        total = sum(change.count for change in self._changes)
        return f"a and b differ in {counted(total, 'place')}" if total else "nothing differs"

    def _notes(self) -> list[str]:
        """Sentences on what was not compared, and on the arguments that differ."""
        if self._cuts is not None:
            return ["The tokens are the same, and are cut at other places. No array was compared."]
        a, b = self._sides
        if isinstance(a, Shown) != isinstance(b, Shown):
            own = self._pairing if isinstance(a, Shown) else Expectation(self._b, self._a)
            return [f"Not compared: {', '.join(own.unpaired)}."] if own.unpaired else []
        if not (self and isinstance(a, Result) and isinstance(b, Result) and a.call and b.call):
            return []
        _, *options = a.call.arguments.items()  # the first is the input
        names = [name for name, x in options if repr(x) != repr(b.call.arguments.get(name))]
        if names and a.call.function is b.call.function:
            return [f"The calls differ in {', '.join(names)}."]
        return []

    def _summary_(self) -> list[str]:
        lines = [f"Diff: {self._verdict()}", *self._notes(), *map(str, self._changes[:_SHOWN])]
        if (more := len(self._changes) - _SHOWN) > 0:
            lines.append(f"… and {counted(more, 'more row')}")
        if self and (self._cuts or self._changes[0].place) and not self._pairing.hides:
            lines += difference_lines(self._tokens_panel(self._opening_example_()))
        return lines

    def __repr__(self) -> str:
        lines = [*self._summary_(), *map(str, self.findings)]
        if self:
            spelled = np.frombuffer(repr(self._changes).encode(), np.uint8)
            lines.append(f"differences #{digest(spelled)}")
        return "\n  ".join(lines)


def _what(name: str, array: Array) -> str:
    usual = usual_name(name, array)
    return "cells" if usual in (MASK, RELATIONS) else usual


def _carried(name: str, array: Array, arrays: Arrays, row: int, columns: np.ndarray) -> str:
    """The labels, flags or relations of some tokens. Ids and numbers change with them anyway."""
    probe = arrays.tokens.probe
    if array.kind == "relations":
        real = arrays.real(row)
        ends = {"head": array.cells(row, columns, real), "tail": array.cells(row, real, columns)}
        names = {end: array.spelled(np.unique(x[x != 0]), probe) for end, x in ends.items()}
        return ", ".join(sorted(f"{end} of {name}" for end in names for name in names[end]))
    if array.kind != "values" or array.blank is None or array.holds_tokens or name.endswith("_ids"):
        return ""
    values = array.values(row, columns)
    marked = values[values != array.blank]
    return " ".join(array.spelled(marked[:1] if marked.dtype == bool else marked, probe))


def _layout(own: Arrays, other: Arrays) -> dict[str, object]:
    """How a side is padded. That counts only where there is padding."""

    def padded_rows(arrays: Arrays) -> list[np.ndarray]:
        rows = map(arrays.real, range(len(arrays)))
        return [real for real in rows if len(real) < arrays.tokens.layout.width]

    ours, theirs = map(padded_rows, (own, other))
    facts: dict[str, object] = {"padded to": "the longest"}
    if ours and len(ours) == len(own):
        facts["padded to"] = own.tokens.layout.width
    if any(map(len, ours)) and any(map(len, theirs)):
        facts["padding side"] = "left" if any(real[:1].any() for real in ours) else "right"
    if ours and theirs:
        facts["padding token"] = own.tokens.probe.labels([own.tokens.pad_id])[0]
    return facts


def _own_arrays(result: Result, rows: np.ndarray) -> dict[str, np.ndarray]:
    arrays = (result if len(rows) == len(result.texts) else result._take_(rows))._arrays_()
    compared = {*_OF_THE_FEED, *result.tokens.columns}
    return {name: array for name, array in arrays.items() if name not in compared}
