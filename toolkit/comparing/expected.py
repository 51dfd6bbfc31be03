"""Arrays against `expected=`: a finding for each one that differs, or that could not be paired."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from toolkit.comparing.comparison import (
    Compared,
    Rows,
    differences,
    is_padding,
    obstacle,
    partners,
    real_columns,
    with_attributes,
    with_names,
)
from toolkit.comparing.reading import WORD_MAPS, has_secrets, usual_name
from toolkit.comparing.slips import slip_of
from toolkit.core.errors import InputError, counted, described
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.masks.arrays import MASK, MATRICES, RELATIONS, Array, Arrays, arrays_of_feed
from toolkit.masks.user_batch import LOSS_MASKS
from toolkit.transforms.result import Result

_KINDS = {
    "id": "ids_differ",
    "token_type_ids": "ids_differ",
    "labels": "labels_differ",
    "start_positions": "labels_differ",
    "end_positions": "labels_differ",
    MASK: "mask_differs",
}
# These have a value for each token, and are known not to be a word map under another name.
_NO_WORD_MAPS = ("token_type_ids", "special_tokens_mask", "position_ids", "labels", *LOSS_MASKS)
_SPELLED = 12  # tokens of a run that a message spells


@runtime_checkable
class OnTokens(Protocol):
    """A report on arrays that the user made."""

    def _on_tokens_(self) -> Arrays: ...


class Fault(NamedTuple):
    """A finding, with the rows that it is about. `compared` is None if their tokens differ."""

    finding: Finding
    rows: Rows
    compared: Compared | None


def arrays_of(report: Result | OnTokens, wanted: Arrays | None = None) -> Arrays:
    """A report's arrays. Of a result, also its tensors that have a namesake in `wanted`."""
    if not isinstance(report, Result):
        return report._on_tokens_()
    arrays = replace(arrays_of_feed(report._feed_()), is_private=has_secrets(report))
    return arrays if wanted is None else with_attributes(arrays, report, wanted)


def checked_expected(expected: object) -> Result | OnTokens:
    if not isinstance(expected, Result | OnTokens):
        raise InputError(
            f"expected is {described(expected)}. Give a transform's result with the same rows, "
            "such as that of tk.align_words. To compare with an array, give tk.show(...) of it."
        )
    return expected


@dataclass(frozen=True, eq=False)
class Expectation:
    """`given` against `expected`. `parts` may give each expected row's row and columns in it."""

    given: Arrays
    expected: Arrays
    parts: Sequence[tuple[int, np.ndarray]] | None = None
    hides: bool = False  # whether messages spell no token

    @property
    def is_private(self) -> bool:
        return self.given.is_private or self.expected.is_private

    @cached_property
    def paired(self) -> dict[str, Array]:
        return partners(self.given, self.expected)

    @cached_property
    def with_expected_names(self) -> Arrays:
        """`given` as it is best drawn: with the expected words, and names for its ids."""
        given = self.given
        named = {name: with_names(given.named[name], x) for name, x in self.paired.items()}
        words = given.words or (self.expected.words if len(given) == len(self.expected) else None)
        return replace(given, named={**given.named, **named}, words=words)

    @property
    def unpaired(self) -> list[str]:
        arrays = self.given.named.items()
        return [name for name, x in arrays if name not in self.paired and not is_padding(name, x)]

    def rows(self, number: int) -> Rows:
        a = self.given
        b = self.expected
        if self.parts is None:
            row = number
            columns = real_columns(a, row, b, number)
        else:
            row, columns = self.parts[number]
        return Rows(a, row, columns, b, number, real_columns(b, number, a, row), self.hides)

    @cached_property
    def faults(self) -> list[Fault]:
        faults = []
        for rows in map(self.rows, range(len(self.expected))):
            paired = self.paired
            if rows.unmatched:
                # The other arrays would differ for the same cause, but labels have their own.
                paired = {name: array for name, array in paired.items() if name == "labels"}
                skipped = [name for name in self.paired if name not in paired]
                faults.append(Fault(_differing_tokens(rows, skipped), rows, None))
            for compared in differences(rows, paired):
                if compared.name != "id" or not rows.unmatched:
                    faults.append(Fault(finding_of(compared), rows, compared))
        return faults

    def not_compared(self) -> Iterator[Finding]:
        """What `expected` is about, where an array could be meant for it and has another name."""
        given = self.given.named
        paired = {usual_name(name, given[name]) for name in self.paired}
        held = {usual_name(name, array): array for name, array in self.expected.named.items()}
        matrices = [name for name in self.unpaired if given[name].kind in MATRICES]
        for name, what in (MASK, "a mask"), (RELATIONS, "relations"):
            if name in held and name not in paired:
                yield from _unpaired(matrices, what, name)
        word_maps = {"word_ids", *WORD_MAPS}
        if word_maps & held.keys() and not word_maps & paired:
            names = [name for name in self.unpaired if _may_map_words(name, given[name])]
            yield from _unpaired(names, "a word map", " or ".join(sorted(word_maps & held.keys())))
        for name in self.unpaired:
            if (partner := held.get(usual_name(name, given[name]))) is not None:
                message = f"{name} was not compared: {obstacle(given[name], partner)}"
                yield Finding("not_compared", "warning", message, Place(0))

    def other_names(self) -> Iterator[Finding]:
        """Equal ids are no proof where the two sides give them other names."""
        for name, partner in self.paired.items():
            names = self.given.named[name].names
            odd = [n for n in names if partner.names.get(n, names[n]) != names[n]]
            if odd:
                message = (
                    f"names gives {name} the id {odd[0]} for {names[odd[0]]}, and expected has it "
                    f"for {partner.names[odd[0]]}. Give both the same names, in the same order."
                )
                yield Finding("array_differs", "warning", message, Place(0))


def _may_map_words(name: str, array: Array) -> bool:
    if array.kind != "values" or name in _NO_WORD_MAPS:
        return array.kind == "positions"
    return array.dtype.kind in "iu"


def _unpaired(names: Sequence[str], what: str, right_name: str) -> Iterator[Finding]:
    if names:
        message = (
            f"expected has {what}, and no array was compared with it, since arrays are paired by "
            f"name. If {' or '.join(names)} is meant, name it {right_name}."
        )
        yield Finding("not_compared", "warning", message, Place(0))


def kind_of_finding(name: str, array: Array) -> str:
    return _KINDS.get(usual_name(name, array), "array_differs")


def _differing_tokens(rows: Rows, skipped: Sequence[str]) -> Finding:
    block = rows.unmatched[0]
    place, message = token_difference(rows.row, rows.columns, block[1], *rows.tokens_of(block))
    probe = rows.a.tokens.probe
    extra = rows.a.ids.values(rows.row, rows.columns[block[1] : block[2]])
    if rows.a.has_guessed_padding and len(extra) and (extra == probe.pad_id).all():
        message += " If that is padding, give an attention_mask with 0 on it."
    if skipped:
        message += f" So this row's {', '.join(skipped)} could not be compared."
    return Finding("ids_differ", "warning", message, place)


def token_difference(
    row: int, columns: np.ndarray, start: int, given: Sequence[str], right: Sequence[str]
) -> tuple[Place, str]:
    """The place and the words for tokens that stand, from `columns[start]` on, for `right` ones."""

    def run(tokens: Sequence[str]) -> str:
        return " ".join([*tokens[:_SPELLED], "…"] if len(tokens) > _SPELLED else tokens)

    if given:
        column = int(columns[start])
        place = Place(row, tokens=(column, int(columns[start + len(given) - 1]) + 1))
        return (
            place,
            f"Token {column} is {run(given)}, where {run(right) or 'nothing'} is expected.",
        )
    side = "before" if start < len(columns) else "after"
    column = int(columns[min(start, len(columns) - 1)]) if len(columns) else 0
    place = Place(row, tokens=(column, column + 1))
    return place, f"{run(right)} is missing {side} token {column}."


def finding_of(compared: Compared) -> Finding:
    """The first entry that differs, how many do, and the slip that explains them all."""
    rows = compared.rows
    kind = compared.a.kind
    entry = compared.entries[0]
    given, right = compared.texts(entry)
    tokens = [rows.token(column) for column in entry.index]
    column = entry.index[0] if entry.index else -1
    count = counted(compared.count, "entry", "entries")
    if kind in MATRICES:
        where = f"in the row of {tokens[0]} and the column of {tokens[1]}"
        count = counted(compared.count, "cell")
    elif kind == "values":
        where = f"at {tokens[0]}"
        count = counted(compared.count, "label") if compared.name == "labels" else count
    elif kind == "positions":
        where = "as the answer" if compared.name.endswith("_positions") else f"at entry {column}"
        column = next((x for x in (entry.a, entry.b) if x in rows.columns), -1)  # type: ignore[assignment]
    else:
        where = f"at entry {list(entry.index)}"
        column = -1
    said = f"{right} expected, {given} found {where}"
    if kind == compared.b.kind == "mask":
        may = "may" if entry.a else "may not"
        said = f"{tokens[0]} {may} attend to {tokens[1]}, unlike in the expected mask"
    verb = "differs" if compared.count == 1 else "differ"
    message = f"{slip_of(compared)}: {said}. In all, {count} {verb}."
    place = Place(rows.row, tokens=(column, column + 1) if column >= 0 else None)
    return Finding(kind_of_finding(compared.name, compared.a), "warning", message, place)
