"""The report on one batch that any collator or chat template made."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.reading import Reading
from toolkit.checks.batch.steps import TASKS, batch_steps, mask_name, numbers_of
from toolkit.core.chats import plain
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.masks.rule import MaskRule
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names
from toolkit.transforms.masked import Masked
from toolkit.transforms.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class BatchReport(Report):
    """What `inspect_batch` found in one batch."""

    _read: Reading
    _faults: tuple[Finding, ...]
    _checked: frozenset[str]
    _unread: tuple[str, ...]

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were looked for. No other kind is ruled out."""
        return sorted(self._checked)

    @property
    def unread(self) -> list[str]:
        """The batch's keys that were not used, harmless ones too."""
        return list(self._unread)

    @property
    def reading(self) -> Reading:
        """What the batch was taken to mean."""
        return self._read

    def _find_(self) -> Iterable[Finding]:
        return self._faults

    def with_findings(self, kind: str, findings: Iterable[Finding]) -> "BatchReport":
        """The same, after one more `kind` was looked for, with those `findings`."""
        return replace(self, _faults=(*self._faults, *findings), _checked=self._checked | {kind})

    def of_row(self, row: int) -> "BatchReport":
        """The report on one `row`, which does not hold on to the others."""
        own = (
            replace(x, place=replace(x.place, example=0)) for x in self._faults if x.example == row
        )
        return replace(self, _read=self._read.row(row), _faults=tuple(own))

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._read.tokens)

    def _story_(self, example: int) -> list[Step]:
        return batch_steps(self._read, self.findings, example, self.checked, self.unread)

    def as_result(self, with_cells: bool) -> Result:
        """For a diff: each table as a column, and if `with_cells`, the mask's cells."""
        read, tokens = self._read, self._read.tokens
        tokens = tokens.with_column("masked", ~read.mask.keys.ravel(), False)
        for name, table in numbers_of(read).items():
            tokens = tokens.with_column(name, table.ravel())
        if read.labels is not None and read.task != "target":
            tokens = tokens.with_column("labels", read.labels.ravel())
        tokens = replace(
            tokens, columns={k: x for k, x in tokens.columns.items() if k != "special"}
        )
        if not with_cells:
            return Result(tokenizer=read.tokenizer, tokens=tokens)
        cells = torch.from_numpy(np.stack([read.mask.of(row) for row in range(len(read.ids))]))
        cells = cells.tril() if read.causal and read.mask.cells is None else cells
        return Masked(
            tokenizer=read.tokenizer,
            tokens=tokens,
            rule=MaskRule.of_cells(cells, tokens.layout.begin),
        )

    def other_values(self) -> dict[str, Any]:
        """For a diff: what is not a value for each token."""
        read, columns = self._read, {"input_ids", "attention_mask", *numbers_of(self._read)}
        columns |= {"labels"} if read.labels is not None and read.task != "target" else set()
        others = {str(key): plain(x) for key, x in read.inputs.items() if key not in columns}
        return {"mask": mask_name(read), **others}

    def _table_(self) -> Mapping[str, Any]:
        """One row for each token, padding too."""
        read = self._read
        example, column = np.indices(read.ids.shape).reshape(2, -1)
        tables = {"id": read.ids, "padding": ~read.real, "attended": read.mask.keys}
        tables |= {"document": read.documents, **numbers_of(read)}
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
        read, mask = self._read, self._read.mask
        arrays = {
            "input_ids": read.ids,
            "attended": mask.keys if mask.cells is None else mask.cells,
        }
        return arrays | numbers_of(read) | ({} if read.labels is None else {"labels": read.labels})
