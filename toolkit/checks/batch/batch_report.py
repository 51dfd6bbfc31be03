"""The report on one batch that any collator or chat template made."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.batch_arrays import batch_arrays, numbers_of
from toolkit.checks.batch.meaning import Difference, Reading
from toolkit.checks.batch.row_story import TASKS, mask_name, row_steps, with_own_arrays
from toolkit.checks.batch.withholding import WITHHELD_ROW, blanked, blanked_losses
from toolkit.comparing.expected import Expectation, Fault
from toolkit.core.arguments import plain
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, withheld
from toolkit.core.places import NONE, Place
from toolkit.core.ragged import take_fields
from toolkit.masks.arrays import Arrays
from toolkit.models.token_loss import TokenLosses
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names

# Beside a secret, the messages of these kinds give only the numbers of tokens.
_SPELL_NO_SECRET = ("mask_differs", "not_compared")
_LARGEST = 1e4  # every dtype's minimum, as an additive mask has it, digests alike


@dataclass(frozen=True, eq=False, repr=False)
class BatchReport(Report):
    """What `inspect_batch` found in one batch."""

    _read: Reading
    _faults: tuple[Finding, ...]
    _checked: frozenset[str]
    _unread: tuple[str, ...]
    _differences: Sequence[Difference]
    _losses: TokenLosses | None
    _private: np.ndarray  # B: true on the rows that may hold a secret, and so are never spelled
    _expectation: Expectation | None = None
    _against_expected: Sequence[Fault] = ()
    _records: np.ndarray | None = None  # B×T: the number of each token's record

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were found, or can be ruled out. No other kind is."""
        return sorted(self._checked)

    @property
    def unread(self) -> list[str]:
        """The batch's keys that were not used, harmless ones too."""
        return list(self._unread)

    @property
    def _reading_(self) -> Reading:
        """What the batch was taken to mean."""
        return self._read

    def _find_(self) -> Iterable[Finding]:
        for finding in self._faults:
            is_safe = finding.kind in _SPELL_NO_SECRET or not self._private[finding.example]
            yield finding if is_safe else withheld(finding)

    @property
    def _private_rows_(self) -> np.ndarray:
        return self._private

    def _withholding_(self) -> "BatchReport":
        """The same, where the batch's records tell that it may hold a secret."""
        return replace(self, _private=np.ones_like(self._private))

    @cached_property
    def _shown(self) -> Reading:
        """The only reading whose tokens may be spelled."""
        return blanked(self._read, self._private)

    def _with_findings_(self, found: Iterable[Any], *kinds: str) -> "BatchReport":
        """The same with other findings or differences that were `found`, of those `kinds`."""
        found = list(found)
        findings = [x if isinstance(x, Finding) else x.finding for x in found]
        return replace(
            self,
            _faults=(*self._faults, *findings),
            _differences=[*self._differences, *(x for x in found if isinstance(x, Difference))],
            _checked=self._checked.union(kinds, (x.kind for x in findings)),
        )

    def _without_(self, is_excused: Callable[[Finding], Any]) -> "BatchReport":
        return replace(self, _faults=tuple(x for x in self._faults if not is_excused(x)))

    def _with_records_(self, records: np.ndarray) -> "BatchReport":
        return replace(self, _records=records)

    def _record_at_(self, place: Place) -> int | None:
        """The record that a place lies in, or that its row starts with."""
        if self._records is None:
            return None
        row = self._records[place.example]
        number = int(row[min(place.tokens[0], len(row) - 1) if place.tokens else 0])
        return None if number == NONE else number

    def _of_row_(self, row: int) -> "BatchReport":
        """The report on one `row`, which does not hold on to the others."""

        def moved(finding: Finding) -> Finding:
            return replace(finding, place=replace(finding.place, example=0))

        rows, differences = np.array([row]), self._differences
        return replace(
            self,
            _read=replace(self._read, inputs={}).take(rows),
            _faults=tuple(moved(x) for x in self._faults if x.example == row),
            _differences=[Difference(moved(x), y) for x, y in differences if x.example == row],
            _losses=self._losses and take_fields(self._losses, rows),
            _private=self._private[rows],
            _expectation=None,
            _against_expected=(),
            _records=None if self._records is None else self._records[rows],
        )

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._shown.feed.tokens)

    def _story_(self, example: int) -> list[Step]:
        differences, losses = self._differences, self._losses
        if self._private[example]:
            differences = []
            losses = losses and blanked_losses(losses, self._read.probe)
        steps = row_steps(
            self._shown, example, self.findings, differences, losses, self.checked, self.unread
        )
        faults = [fault for fault in self._against_expected if fault.rows.row == example]
        steps = with_own_arrays(steps, self._drawn, example, faults)
        if self._private[example]:
            return [replace(step, sentence=f"{step.sentence} {WITHHELD_ROW}") for step in steps]
        return steps

    @cached_property
    def _drawn(self) -> Arrays:
        if self._expectation is None:
            return batch_arrays(self._read, self._shown, self._read.causal)
        arrays = self._expectation.with_expected_names
        return replace(arrays, words=None) if arrays.is_private else arrays

    def _on_tokens_(self) -> Arrays:
        """For a diff. What does not lie on the tokens is compared as plain values."""
        read = self._read
        arrays = batch_arrays(read, self._shown, read.causal)
        others = read.inputs.keys() - arrays.named.keys() - {"input_ids"}
        facts = {str(key): plain(x) for key, x in read.inputs.items() if key in others}
        return replace(arrays, facts={"mask": mask_name(read), **facts})

    def _table_(self) -> Mapping[str, Any]:
        """One row for each token, padding too."""
        read = self._shown
        example, column = np.indices(read.ids.shape).reshape(2, -1)
        tables = {"id": read.ids, "padding": ~read.real, "attended": read.mask.keys}
        tables |= {"document": read.packing.branches, **numbers_of(read)}
        if read.labels is not None and read.task != "target":
            tables |= {"label": read.labels, "trained": read.trained}
        return {
            "example": example,
            "position": column,
            "token": [label for row in read.ids.tolist() for label in read.probe.labels(row)],
            **{name: table.ravel() for name, table in tables.items()},
            "attends_to": [keys for row in range(len(read.ids)) for keys in self._keys_seen(row)],
        }

    def _keys_seen(self, example: int) -> Iterable[str]:
        """Each row of the mask as text, such as "0-2, 5", so that a table shows every cell."""
        read, width = self._read, self._read.ids.shape[1]
        for query in range(width):
            if read.mask.cells is None:
                seen = read.mask.keys[example, : query + 1 if read.causal else width]
            else:
                seen = read.mask.cells[example, query]
            runs = np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2)
            yield ", ".join(f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in runs.tolist())

    def _summary_(self) -> list[str]:
        read, (batch, width) = self._read, self._read.ids.shape
        return [
            f"BatchReport: {counted(batch, 'example')} × {counted(width, 'token')}, with "
            f"{mask_name(read)} and {TASKS[read.task]}",
            f"{read.real.sum():,} real, {(~read.real).sum():,} padding, "
            f"{read.trained.sum():,} trained",
        ]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        """Every array of the batch, after what was read from it."""
        read, mask = self._read, self._read.mask
        attended = mask.keys if mask.cells is None else mask.cells
        arrays = {"input_ids": read.ids, "attended": attended, **numbers_of(read)}
        arrays |= {} if read.labels is None else {"labels": read.labels}
        for name, values in _arrays_in(read.inputs):
            if name != "attention_mask" or not np.array_equal(values, attended):
                arrays[name] = values
        return arrays


def _arrays_in(inputs: Mapping[Any, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """As whole numbers. Floats are rounded, so that another machine gives the same."""
    for key, value in inputs.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", values) for name, values in _arrays_in(value))
            continue
        try:
            values = torch.atleast_1d(torch.as_tensor(value).detach().cpu())
        except (TypeError, ValueError, RuntimeError):  # text, a function, or a ragged list
            if not isinstance(value, list | tuple | str | np.ndarray):
                continue
            values = torch.tensor([*repr(plain(value)).encode()])
        if values.is_floating_point():
            values = (values.float().nan_to_num(_LARGEST).clamp(-_LARGEST, _LARGEST) * 1e3).round()
        yield str(key), values.long().numpy()
