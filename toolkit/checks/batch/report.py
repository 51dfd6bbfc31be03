"""Inspecting a batch that any collator or chat template made: what is seen, and what is trained."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.mask_checks import mask_faults
from toolkit.checks.batch.reading import Reading, read_batch
from toolkit.checks.batch.token_checks import id_faults, label_faults
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Places
from toolkit.masks.user_batch import UserBatch, as_tensors
from toolkit.models.forward import unwrapped
from toolkit.reports.matrices import ClassMatrix, DenseMatrix, Kind, Matrix, in_use
from toolkit.reports.panels import Strip, Tone
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names, token_strip
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

_CELLS = [
    Kind("may attend", "on", 1, "The mask lets this query attend to this key."),
    Kind("masked", "hidden", 0, "The mask hides this key from this query."),
    Kind("padding", "padding", 0, "The query is padding, or the key is padding and is hidden."),
    Kind("attends to padding", "alert", 1, "The key is padding, and nothing hides it."),
    Kind("other document", "alert", 1, "The key is in another document, and is not hidden."),
    Kind("other document, unmasked", "muted", 1, "No mask hides it: that is left to the model."),
    Kind("later token, masked", "off", 0, "The key comes after the query, and the mask hides it."),
]
_LATER = Kind("later token", "off", 0, "The key comes after the query, which a causal model hides.")
_OPEN, _MASKED, _PADDING, _SEES_PADDING, _CROSSES, _UNSURE, _MASKED_LATER = range(len(_CELLS))
_OF_IDS = {"double_bos", "id_out_of_vocabulary", "unknown_token"}
_OF_LABELS = {"eos_never_trained", "labels_on_padding", "no_trained_tokens"}
_TASKS = {
    "next": "next-token labels",
    "masked": "masked-token labels",
    "tags": "a label for each token",
    "target": "a decoder's labels",
    "none": "no token labels",
}


def inspect_batch(
    tokenizer: TokenizerLike, batch: UserBatch, model: torch.nn.Module | None = None
) -> "BatchReport":
    """Show what a batch attends to and trains on, and find the usual faults of collators.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        batch: `input_ids`, and any of `attention_mask` (2D, 3D, 4D, or a `mask_mod`), `labels`,
            `position_ids` and `token_type_ids`.
        model: with one, what depends on the model is measured by calling it on the batch as it
            is, with no dropout.
    """
    model = None if model is None else unwrapped(model)
    read = read_batch(load_tokenizer(tokenizer), as_tensors(batch, "batch"), model)
    return BatchReport(read, (*id_faults(read), *label_faults(read), *mask_faults(read, model)))


@dataclass(frozen=True, eq=False, repr=False)
class BatchReport(Report):
    """What `inspect_batch` found in one batch."""

    _read: Reading
    _faults: tuple[Finding, ...]

    def find(self) -> Iterable[Finding]:
        return self._faults

    def _strip(self, example: int) -> Strip:
        return token_strip(self._read.tokens, example)

    def example_names(self) -> Sequence[str]:
        return row_names(self._read.tokens)

    def story(self, example: int) -> list[Step]:
        read, strip = self._read, self._strip(example)
        real = int(read.real[example].sum())
        numbers = [
            replace(strip, title=name, notes=[*map(str, table[example].tolist())])
            for name, table in self._numbers().items()
        ]
        # The view opens where the fault is.
        kinds = {f.kind for f in self.findings if f.example == example and f.severity != "info"}
        on_labels = bool(kinds & _OF_LABELS)
        steps = [
            Step(
                "Tokens",
                f"The row has {counted(real, 'real token')}, and {len(strip) - real:,} of padding.",
                [*numbers, self._alerting(strip, _OF_IDS)],
                main=not on_labels and bool(kinds & _OF_IDS),
            ),
            Step(
                "Attended",
                f"With {self._mask_name()}, each query is meant to attend to these keys.",
                [self._matrix(example, strip)],
                main=not on_labels and not kinds & _OF_IDS,
            ),
        ]
        if read.labels is not None:
            count = counted(int(read.trained[example].sum()), "label")
            sentence = f"The batch has {_TASKS[read.task]}, and the loss reads {count} of this row."
            steps.append(Step("Trained", sentence, [self._trained(example, strip)], main=on_labels))
        return steps

    def _numbers(self) -> dict[str, np.ndarray]:
        types = self._read.inputs.get("token_type_ids")
        tables = {
            "position_ids": self._read.positions,
            "token_type_ids": None if types is None else types.cpu().numpy(),
        }
        return {name: table for name, table in tables.items() if table is not None}

    def _alerting(self, strip: Strip, kinds: set[str]) -> Strip:
        tones = list(strip.tones)
        for finding in self.findings:
            mine = finding.example == strip.places.example[0] and finding.kind in kinds
            if mine and finding.severity != "info" and finding.place.tokens:
                start, end = finding.place.tokens
                tones[start:end] = ["alert"] * (end - start)
        return replace(strip, tones=tones)

    def _trained(self, example: int, strip: Strip) -> Strip:
        read = self._read
        assert read.labels is not None
        labels, trained = read.labels[example], read.trained[example]
        spelled = [*map(str, labels)] if read.task == "tags" else read.probe.labels(labels.tolist())
        notes = [
            text if on else str(NONE) if label == NONE else "unread"
            for text, on, label in zip(spelled, trained, labels, strict=True)
        ]
        if read.task == "target":
            tones: list[Tone] = ["accent" if on else "muted" for on in trained]
            return Strip(
                "The decoder's labels", notes, tones, Places.of(len(notes), example), labels
            )
        tones = [
            "accent" if on else "muted" if real else "padding"
            for on, real in zip(trained, read.real[example], strict=True)
        ]
        strip = replace(
            strip, title="Tokens and their labels; -100 is not trained on", tones=tones, notes=notes
        )
        return self._alerting(strip, _OF_LABELS)

    def _matrix(self, example: int, strip: Strip) -> Matrix:
        read = self._read
        shared: dict[str, Any] = {
            "title": "What is attended to",
            "rows": replace(strip, title="query"),
            "columns": replace(strip, title="key"),
        }
        tokens = np.stack([read.real[example], read.mask.keys[example], read.documents[example]], 1)
        crossing = any(
            (f.example, f.kind) == (example, "packed_documents_attend") and f.severity != "info"
            for f in self.findings
        )
        other = _CROSSES if crossing else _UNSURE
        if read.mask.cells is not None:
            kinds = _kinds(tokens, read.mask.cells[example], other)
            kinds[(kinds == other) & ~read.apart(example)] = _OPEN
            kinds[np.triu(kinds == _MASKED, 1)] = _MASKED_LATER
            legend, values = in_use(_CELLS, kinds)
            return DenseMatrix(legend=legend, values=values, **shared)
        classes, inverse = np.unique(tokens, axis=0, return_inverse=True)
        legend, table = in_use(_CELLS, _kinds(classes, classes[:, 1] > 0, other))
        return ClassMatrix(
            legend=[*legend, _LATER] if read.causal else legend,
            row_classes=inverse.ravel(),
            column_classes=inverse.ravel(),
            table=table,
            future=len(legend) if read.causal else None,
            **shared,
        )

    def _mask_name(self) -> str:
        mask = self._read.mask
        if mask.coding == "rule":
            return "a mask function"
        return f"a {mask.dimensions}D {mask.coding} mask" if mask.dimensions else "no mask"

    def table(self) -> Mapping[str, Any]:
        """One row for each token, padding too."""
        read = self._read
        example, column = np.indices(read.ids.shape).reshape(2, -1)
        tables = {"id": read.ids, "padding": ~read.real, "attended": read.mask.keys}
        tables |= {"document": read.documents, **self._numbers()}
        if read.labels is not None and read.task != "target":
            tables |= {"label": read.labels, "trained": read.trained}
        return {
            "example": example,
            "position": column,
            "token": [label for row in range(len(read.ids)) for label in self._strip(row).labels],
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

    def summary(self) -> list[str]:
        read, (batch, width) = self._read, self._read.ids.shape
        return [
            f"BatchReport: {counted(batch, 'example')} × {counted(width, 'token')}, with "
            f"{self._mask_name()} and {_TASKS[read.task]}",
            f"{read.real.sum():,} real, {(~read.real).sum():,} padding, "
            f"{read.trained.sum():,} trained",
        ]

    def digested(self) -> Mapping[str, np.ndarray]:
        read, mask = self._read, self._read.mask
        arrays = {
            "input_ids": read.ids,
            "attended": mask.keys if mask.cells is None else mask.cells,
        }
        return arrays | self._numbers() | ({} if read.labels is None else {"labels": read.labels})


def _kinds(tokens: np.ndarray, seen: np.ndarray, other_document: int) -> np.ndarray:
    """The legend's entry for each pair of tokens, which are rows of (real, seen, document)."""
    real, documents = tokens[:, 0] > 0, tokens[:, 2]
    cases = {
        _PADDING: ~real[:, None] | (~real & ~seen),
        _MASKED: ~seen,
        _SEES_PADDING: ~real,
        other_document: documents[:, None] != documents,
    }
    return np.select(list(cases.values()), [*map(np.uint8, cases)], np.uint8(_OPEN))
