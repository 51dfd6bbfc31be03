"""The report on one batch that any collator or chat template made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.batch_arrays import batch_arrays, numbers_of
from toolkit.checks.batch.inspection import Inspection, decoded_row, kinds_checked, scope, verdict
from toolkit.checks.batch.row_story import TASKS, mask_name, row_steps, with_own_arrays
from toolkit.checks.batch.withholding import WITHHELD_ROW, blanked_losses
from toolkit.core.arguments import plain
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, withheld
from toolkit.masks.arrays import Arrays
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names

# Beside a secret, the messages of these kinds give only the numbers of tokens.
_SPELL_NO_SECRET = ("mask_differs", "not_compared")
_POSSIBLE = {"expected ids": "", "a model of text": ""}
_LARGEST = 1e4  # every dtype's minimum, as an additive mask has it, digests alike


class BatchReport(Report):
    """What `inspect_batch` found in one batch."""

    def __init__(self, inspection: Inspection) -> None:
        self._inspection = inspection
        self._read = inspection.read
        self._shown = inspection.shown

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were found, or can be ruled out. No other kind is."""
        return kinds_checked(self._inspection.facts, (x.kind for x in self.findings))

    @property
    def unread(self) -> list[str]:
        """The batch's keys that were not used, harmless ones too."""
        return list(self._inspection.unread)

    def _find_(self) -> Iterable[Finding]:
        private = self._inspection.private
        for finding in self._inspection.findings:
            is_safe = finding.kind in _SPELL_NO_SECRET or not private[finding.example]
            yield finding if is_safe else withheld(finding)

    def _unchecked_(self) -> str | None:
        return " ".join(self._inspection.gaps).rstrip(".") or None

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._shown.feed.tokens)

    def _story_(self, example: int) -> list[Step]:
        inspection = self._inspection
        losses = inspection.losses
        faults = [fault for fault in inspection.faults if fault.finding.example == example]
        is_private = inspection.private[example]
        if is_private:
            losses = losses and blanked_losses(losses, self._read.probe)
            faults = [fault for fault in faults if fault.rows.hides]
        steps = row_steps(self._shown, example, self.findings, losses, " ".join(self._coverage()))
        steps = with_own_arrays(steps, self._drawn, example, faults)
        if is_private:
            return [replace(step, sentence=f"{step.sentence} {WITHHELD_ROW}") for step in steps]
        return steps

    def _coverage(self) -> list[str]:
        lines = scope(self._inspection.facts, _POSSIBLE, self._inspection.gaps)
        return [*lines, f"Not read: {', '.join(self.unread)}."] if self.unread else lines

    @cached_property
    def _drawn(self) -> Arrays:
        expectation = self._inspection.expectation
        if expectation is None:
            return batch_arrays(self._read, self._shown, self._read.causal)
        arrays = expectation.with_expected_names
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
        read = self._read
        width = read.ids.shape[1]
        for query in range(width):
            if read.mask.cells is None:
                seen = read.mask.keys[example, : query + 1 if read.causal else width]
            else:
                seen = read.mask.cells[example, query]
            runs = np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2)
            yield ", ".join(f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in runs.tolist())

    def _summary_(self) -> list[str]:
        read = self._read
        batch, width = read.ids.shape
        row = self._opening_example_()
        return [
            verdict(self.findings, self._inspection.gaps),
            f"{counted(batch, 'example')} × {counted(width, 'token')}, with {mask_name(read)} and "
            f"{TASKS[read.task]}: {read.real.sum():,} real, {(~read.real).sum():,} padding, "
            f"{read.trained.sum():,} trained",
            *self._coverage(),
            f"Row {row}, with what is ⟦trained⟧: {decoded_row(self._shown, row)}",
        ]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        """Every array of the batch, after what was read from it."""
        read = self._read
        mask = read.mask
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
