"""The story of one row of a user's batch: its tokens, what they attend to, and what is trained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from toolkit.checks.batch.batch_arrays import USUAL_KEYS, numbers_of
from toolkit.checks.batch.meaning import Reading
from toolkit.comparing.difference_steps import fault_steps
from toolkit.comparing.drawing import array_step
from toolkit.comparing.expected import Fault
from toolkit.core.errors import counted
from toolkit.core.findings import KINDS, Finding, at_least
from toolkit.core.places import NONE, Places
from toolkit.masks.arrays import MATRICES, Arrays
from toolkit.masks.drawing import HIDDEN, LATER, OPEN
from toolkit.models.token_loss import TokenLosses, loss_step
from toolkit.reports.matrices import CellKind, ClassMatrix, DenseMatrix, Matrix, in_use
from toolkit.reports.panels import Strip, Text, Tone
from toolkit.reports.report import Panel, Step
from toolkit.reports.strips import id_strip, runs_of, token_strip
from toolkit.tokens.edges import trimmed

_CELLS = [
    OPEN,
    HIDDEN,
    CellKind("padding", "padding", 0, "The query is padding, or the key is padding and is hidden."),
    CellKind("attends to padding", "alert", 1, "The key is padding, and nothing hides it."),
    CellKind("other document", "alert", 1, "The key is in another document, and is not hidden."),
    CellKind(
        "other document, unmasked", "muted", 1, "No mask hides it: that is left to the model."
    ),
    LATER,
]
_CAUSAL = replace(LATER, reason="The key comes after the query, which a causal model hides.")
_OPEN, _MASKED, _PADDING, _SEES_PADDING, _CROSSES, _UNSURE, _MASKED_LATER = range(len(_CELLS))
TASKS = {
    "next": "next-token labels",
    "masked": "masked-token labels",
    "tags": "a label for each token",
    "target": "a decoder's labels",
    "none": "no token labels",
    None: "labels of an unknown task",
}


def row_steps(
    read: Reading, row: int, findings: Sequence[Finding], losses: TokenLosses | None, opening: str
) -> list[Step]:
    """The view opens on the worst fault, or else on what is trained. `opening` is the verdict."""
    findings = [finding for finding in findings if finding.example == row]
    text, strip = _with_text(read, row)
    real = int(read.real[row].sum())
    numbers = [
        replace(strip, title=name, notes=[*map(str, table[row].tolist())])
        for name, table in numbers_of(read).items()
    ]
    steps = [
        Step(
            "Tokens",
            f"The row has {counted(real, 'real token')}, and {len(strip) - real:,} of padding. "
            f"{opening}",
            [*numbers, _alerting(strip, findings, "Tokens")],
        ),
        Step(
            "Attended",
            f"With {mask_name(read)}, each query is meant to attend to these keys.",
            [_matrix(read, findings, row, strip)],
        ),
    ]
    if read.labels is not None:
        count = counted(int(read.trained[row].sum()), "label")
        sentence = f"The batch has {TASKS[read.task]}, and the loss reads {count} of this row."
        panels: list[Panel] = [
            _transcript(read, row, text, strip),
            _trained(read, findings, row, strip),
        ]
        steps.append(Step("Trained", sentence, panels))
    faults = sorted(at_least(findings, "warning"), key=lambda x: x.severity != "error")
    main = next(filter(None, (KINDS[x.kind].step for x in faults)), steps[-1].title)
    if losses is not None:
        if read.task == "target":
            labels = losses.labels[row, : np.flatnonzero(read.trained[row]).max(initial=0) + 1]
            strip = id_strip(read.probe, labels, "The decoder's labels", row)
        steps.append(loss_step(losses, row, strip, read.probe))
    main = main if main in (step.title for step in steps) else "Tokens"
    return [replace(step, main=step.title == main) for step in steps]


def with_own_arrays(
    steps: list[Step], arrays: Arrays, row: int, faults: Sequence[Fault]
) -> list[Step]:
    """The steps, then the batch's own arrays, and then how it differs from the expected result."""

    def may_be_drawn(name: str) -> bool:
        """Beside a secret, any other values could be the ids of its tokens."""
        is_safe = name in arrays.named and arrays.named[name].kind in ("positions", *MATRICES)
        return is_safe or name == "word_ids" or not arrays.is_private

    own = [
        array_step(arrays, name, row)
        for name, array in arrays.named.items()
        if name not in USUAL_KEYS and array.kind != "whole" and may_be_drawn(name)
    ]
    differences = [
        fault_steps(fault, ("fed", "expected"))
        for fault in faults
        if may_be_drawn("input_ids" if fault.compared is None else fault.compared.name)
    ]
    if differences:
        steps = [replace(step, main=False) for step in steps]
        differences[0][-1] = replace(differences[0][-1], main=True)
    return [*steps, *own, *chain.from_iterable(differences)]


def mask_name(read: Reading) -> str:
    mask = read.mask
    if mask.coding == "rule":
        return "a mask function"
    return f"a {mask.dimensions}D {mask.coding} mask" if mask.dimensions else "no mask"


def _with_text(read: Reading, row: int) -> tuple[str, Strip]:
    """The text that the row's real tokens spell, and its strip, linked to that text."""
    strip = token_strip(read.feed.tokens, row)
    real = read.real[row]
    text, spans = read.probe.spelled(read.ids[row, real].tolist())
    chars = np.zeros((len(strip), 2), np.int64)
    chars[real] = spans
    return text, replace(strip, places=replace(strip.places, chars=chars))


def _transcript(read: Reading, row: int, text: str, strip: Strip) -> Text:
    chars = strip.places.chars
    lit = runs_of(read.trained[row] & read.real[row]) if read.task != "target" else []
    marked: list[tuple[int, int, Tone, str]] = [(a, b, "accent", "") for a, b in lit]
    marked += [(a, b, "context", role) for a, b, role in _roles(read, row)]
    spans = [(int(chars[a, 0]), int(chars[a:b, 1].max())) for a, b, _, _ in marked]
    # A role's name stands at its end, which must not be on the next line.
    spans = [trimmed(text, *span) if x[3] else span for span, x in zip(spans, marked, strict=True)]
    places = Places.of(len(marked), row, chars=spans, tokens=[x[:2] for x in marked])
    title = "Text, with what is trained lit"
    return Text(
        title,
        text,
        places,
        [x[2] for x in marked],
        [x[3] for x in marked],
        editable=False,
        is_main=True,
    )


def _roles(read: Reading, row: int) -> Iterator[tuple[int, int, str]]:
    cells = read.text.cells
    for start, end, role in sorted(read.chats.speakers()):
        if start < end and cells[start, 0] == row:
            yield int(cells[start, 1]), int(cells[end - 1, 1]) + 1, role


def _alerting(strip: Strip, findings: Sequence[Finding], step: str) -> Strip:
    """The strip, with the tokens of the faults that belong to that step marked."""
    tones = list(strip.tones)
    for finding in at_least(findings, "warning"):
        if KINDS[finding.kind].step == step and finding.place.tokens:
            start, end = finding.place.tokens
            tones[start:end] = ["alert"] * (end - start)
    return replace(strip, tones=tones)


def _trained(read: Reading, findings: Sequence[Finding], row: int, strip: Strip) -> Strip:
    assert read.labels is not None
    labels = read.labels[row]
    trained = read.trained[row]
    unused = np.where(labels == NONE, str(NONE), "unread")
    notes = np.where(trained, read.label_texts(labels.tolist()), unused).tolist()
    if read.task == "target":
        tones: list[Tone] = ["accent" if on else "muted" for on in trained]
        return Strip("The decoder's labels", notes, tones, Places.of(len(notes), row), labels)
    tones = np.select([trained, read.real[row]], ["accent", "muted"], "padding").tolist()
    strip = replace(
        strip, title="Tokens and their labels; -100 is not trained on", tones=tones, notes=notes
    )
    return _alerting(strip, findings, "Trained")


def _matrix(read: Reading, findings: Sequence[Finding], row: int, strip: Strip) -> Matrix:
    shared: dict[str, Any] = {
        "title": "What is attended to",
        "rows": replace(strip, title="query"),
        "columns": replace(strip, title="key"),
    }
    tokens = np.stack([read.real[row], read.mask.keys[row], read.packing.branches[row]], 1)
    crossing = any(
        (f.example, f.kind) == (row, "packed_documents_attend") and f.severity != "info"
        for f in findings
    )
    other = _CROSSES if crossing else _UNSURE
    if read.mask.cells is not None:
        kinds = _kinds(tokens, read.mask.cells[row], other)
        kinds[(kinds == other) & ~read.packing.apart(row, read.mask.cells[row])] = _OPEN
        kinds[np.triu(kinds == _MASKED, 1)] = _MASKED_LATER
        legend, values = in_use(_CELLS, kinds)
        return DenseMatrix(legend=legend, values=values, **shared)
    classes, inverse = np.unique(tokens, axis=0, return_inverse=True)
    legend, table = in_use(_CELLS, _kinds(classes, classes[:, 1] > 0, other))
    return ClassMatrix(
        legend=[*legend, _CAUSAL] if read.causal else legend,
        row_classes=inverse.ravel(),
        column_classes=inverse.ravel(),
        table=table,
        future=len(legend) if read.causal else None,
        **shared,
    )


def _kinds(tokens: np.ndarray, seen: np.ndarray, other_document: int) -> np.ndarray:
    """The legend's entry for each pair of tokens, which are rows of (real, seen, document)."""
    real = tokens[:, 0] > 0
    documents = tokens[:, 2]
    cases = {
        _PADDING: ~real[:, None] | (~real & ~seen),
        _MASKED: ~seen,
        _SEES_PADDING: ~real,
        other_document: documents[:, None] != documents,
    }
    return np.select(list(cases.values()), [*map(np.uint8, cases)], np.uint8(_OPEN))
