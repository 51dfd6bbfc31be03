"""`show`: anyone's arrays, drawn on their tokens and compared with the right ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from toolkit.comparing.difference_steps import fault_steps
from toolkit.comparing.drawing import array_step
from toolkit.comparing.expected import Expectation, arrays_of, checked_expected
from toolkit.comparing.reading import read_arrays
from toolkit.core.arguments import checked_names
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding, Severity, at_least, summarize
from toolkit.masks.arrays import Array, Arrays, relation_names
from toolkit.masks.text_form import array_lines, short_rows, token_lines
from toolkit.records.secrets import withhold
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names
from toolkit.tokens.loading import TokenizerLike
from toolkit.transforms.result import Result

_TOKEN_COLUMNS = ("example", "position", "token", "id")


def show(
    tokenizer: TokenizerLike,
    tokens: str | Sequence[str] | ArrayLike | Mapping[str, object] | Result,
    /,
    *,
    expected: "Result | Shown | None" = None,
    words: Iterable[str] | Iterable[Iterable[str]] | None = None,
    names: Sequence[str] | None = None,
    **arrays: ArrayLike,
) -> "Shown":
    """Draw your own masks, relation matrices, word maps and attention on their tokens.

    Each array is a step, and what changed since the one before is marked. Its shape and type say
    how it is drawn: T as values under the tokens, T×T as a mask, relations or heat, and H×T×T or
    L×H×T×T as all heads at a glance.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        tokens: one row (a text, or 1D ids) or a batch (texts, 2D ids, a mapping with `input_ids`,
            or a result). A mapping's other keys are arrays too.
        expected: a result, or another `Shown`, with the same rows. Arrays are paired by name, and
            every entry is compared, whatever the padding. A result's matrices are named `mask` and
            `relation_ids`.
        words: the words that `word_ids`, `first_subword` and `last_subword` number.
        names: what a relation matrix's ids stand for, from 1.
        arrays: tensors on any device, NumPy arrays or lists, padded or ragged. They have a batch
            dimension if `tokens` has one. None in a list is -100.
    """
    try:
        given = read_arrays(tokenizer, tokens, arrays, words)
    except InputError as error:
        withhold(error, tokens, words)
        raise
    if names is not None:
        by_id = relation_names(checked_names(names, "names"))
        named = {name: _named(array, by_id) for name, array in given.named.items()}
        given = replace(given, named=named)
    if expected is None:
        return Shown(given, None)
    right = arrays_of(checked_expected(expected), given)
    if len(right) != len(given):
        raise InputError(
            f"expected has {counted(len(right), 'row')}, and tokens has {len(given):,}. Make both "
            "from the same examples, in the same order. To compare other cuts of one document, "
            "use tk.diff."
        )
    given = Expectation(given, right).with_expected_names
    return Shown(given, Expectation(given, right))


def _named(array: Array, names: Mapping[int, str]) -> Array:
    return replace(array, names=names) if array.kind == "relations" else array


class Shown(Report):
    """Your arrays, and how they differ from `expected`. `to_frame()` has a row for each token."""

    def __init__(self, arrays: Arrays, expectation: Expectation | None) -> None:
        self._arrays = arrays
        self._expectation = expectation
        self._faults = [] if expectation is None else expectation.faults

    def _on_tokens_(self) -> Arrays:
        return self._arrays

    def _find_(self) -> Iterable[Finding]:
        if self._expectation is not None:
            is_private = self._expectation.is_private
            yield from (replace(fault.finding, is_private=is_private) for fault in self._faults)
            yield from self._expectation.other_names()
            yield from self._expectation.not_compared()

    def _faults_(self, level: Severity, ignored: set[str]) -> tuple[int, list[str]]:
        """Beside a secret, a failure still says what differs and where, but spells no token."""
        if self._expectation is None or not self._expectation.is_private:
            return super()._faults_(level, ignored)
        hiding = replace(self._expectation, hides=True)
        findings = [fault.finding for fault in hiding.faults]
        findings += [finding for finding in self.findings if not finding.is_private]
        found = [x for x in at_least(findings, level) if x.kind not in ignored]
        return len(found), summarize(found)

    def _unchecked_(self) -> str | None:
        if self._expectation is None:
            return "Nothing was compared. Pass expected= to tk.show"
        return None

    def _opening_example_(self) -> int:
        return self._faults[0].rows.row if self._faults else 0

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._arrays.tokens)

    def _story_(self, example: int) -> list[Step]:
        arrays = self._arrays
        steps = []
        before = None
        for name in arrays.named:
            steps.append(array_step(arrays, name, example, before))
            before = name
        if not steps:
            strip = arrays.strip(example, arrays.ids.columns(example), "Tokens")
            sentence = f"The row has {counted(len(arrays.real(example)), 'real token')}."
            steps.append(Step("Tokens", sentence, [strip]))
        faults = [fault for fault in self._faults if fault.rows.row == example]
        if self._expectation is not None and not faults:
            sentence = f"{steps[-1].sentence} As expected in this example: {self._compared()}."
            steps[-1] = replace(steps[-1], sentence=sentence)
        for fault in faults:
            *right, difference = fault_steps(fault, ("yours", "expected"))
            steps += [*right, replace(difference, main=fault is faults[0])]
        return steps

    def _compared(self) -> str:
        assert self._expectation is not None
        return ", ".join(["input_ids", *self._expectation.paired])

    def _table_(self) -> Mapping[str, list[object]]:
        """One row for each real token, with each array that has a value for it."""
        arrays = self._arrays
        table: dict[str, list[object]] = {name: [] for name in _TOKEN_COLUMNS}
        for row in range(len(arrays)):
            columns = arrays.real(row)
            table["example"] += [row] * len(columns)
            table["position"] += columns.tolist()
            table["token"] += arrays.labels(row, columns)
            table["id"] += arrays.ids.values(row, columns).tolist()
            for name, array in arrays.named.items():
                if array.kind == "values":
                    title = f"{name} (given)" if name in _TOKEN_COLUMNS else name
                    table.setdefault(title, []).extend(array.values(row, columns).tolist())
        return table

    def _summary_(self) -> list[str]:
        arrays = self._arrays
        count, width = arrays.tokens.layout.shape
        headline = f"Shown: {counted(count, 'example')} × {counted(width, 'token')}"
        lines = [f"{headline}, with {', '.join(arrays.named) or 'no array'}"]
        if self._expectation is not None:
            lines.append(f"compared with expected: {self._compared()}")
            if self._expectation.unpaired:
                lines.append(f"not compared: {', '.join(self._expectation.unpaired)}")
        for row in short_rows(arrays):
            values = [name for name, array in arrays.named.items() if _is_exact(array, "values")]
            if values or not arrays.named:
                lines += token_lines(arrays, values, row)
            for name in arrays.named:
                lines += array_lines(arrays, name, row)
        return lines

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        """Floats are left out, since they differ from one device to the next."""
        ids = self._arrays.tokens.ids
        digested = {"input_ids": np.append(ids.values, ids.lengths)}
        for name, array in self._arrays.named.items():
            if _is_exact(array, array.kind):
                rows = (array.rows[row] for row in range(len(array.rows)))
                digested[name] = np.concatenate([*map(_as_integers, rows)])
        return digested


def _is_exact(array: Array, kind: str) -> bool:
    return array.kind == kind and len(array.rows) > 0 and array.dtype.kind != "f"


def _as_integers(row: np.ndarray) -> np.ndarray:
    if row.dtype == object:
        return np.frombuffer(repr(row.tolist()).encode(), np.uint8)
    return np.packbits(row) if row.dtype == bool else np.ravel(row)
