"""The story of one row of a user's batch: its tokens, what they attend to, and what is trained."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Places
from toolkit.reports.matrices import ClassMatrix, DenseMatrix, Kind, Matrix, in_use
from toolkit.reports.panels import Strip, Table, Text, Tone
from toolkit.reports.placing import unlinked
from toolkit.reports.report import Panel, Step
from toolkit.reports.strips import token_strip
from toolkit.reports.transcripts import runs_of
from toolkit.tokens.edges import trimmed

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
_OF_IDS = {"double_bos", "id_out_of_vocabulary", "unknown_token", "pair_types_missing"}
_OF_IDS |= {"positions_misnumbered", "positions_run_on", "positions_ignore_padding"}
_OF_MASKS = {"empty_attention_row", "mask_not_additive", "packed_documents_attend"}
_OF_MASKS |= {"boundaries_disagree", "label_visible", "padding_attended"}
_OF_LABELS = {"eos_never_trained", "labels_on_padding", "no_trained_tokens", "text_masked"}
_OF_LABELS |= {"double_stop", "label_crosses_documents", "label_on_special_token", "loss_differs"}
_OF_LABELS |= {"labels_misaligned", "labels_shifted", "prompt_trained"}
TASKS = {
    "next": "next-token labels",
    "masked": "masked-token labels",
    "tags": "a label for each token",
    "target": "a decoder's labels",
    "none": "no token labels",
}


def batch_steps(
    read: Reading,
    findings: Sequence[Finding],
    example: int,
    checked: Sequence[str],
    unread: Sequence[str],
) -> list[Step]:
    findings = [finding for finding in findings if finding.example == example]
    text, strip = _with_text(read, example)
    real = int(read.real[example].sum())
    numbers = [
        replace(strip, title=name, notes=[*map(str, table[example].tolist())])
        for name, table in numbers_of(read).items()
    ]
    # The view opens where the fault is, and otherwise on what is trained.
    kinds = {finding.kind for finding in findings if finding.severity != "info"}
    on_labels = read.labels is not None and bool(
        kinds & _OF_LABELS or not kinds & (_OF_IDS | _OF_MASKS)
    )
    on_ids = not on_labels and bool(kinds & {*_OF_IDS, "text_masked"})
    coverage = f"Not read: {', '.join(unread)}." if unread else "Every key was read."
    looked_for = Table(
        "Only these kinds were looked for",
        {"kind": checked},
        unlinked(len(checked), example),
    )
    steps = [
        Step(
            "Tokens",
            f"The row has {counted(real, 'real token')}, and {len(strip) - real:,} of padding. "
            f"{coverage}",
            [looked_for, *numbers, _alerting(strip, findings, {*_OF_IDS, "text_masked"})],
            main=on_ids,
        ),
        Step(
            "Attended",
            f"With {mask_name(read)}, each query is meant to attend to these keys.",
            [_matrix(read, findings, example, strip)],
            main=not on_labels and not on_ids,
        ),
    ]
    if read.labels is not None:
        count = counted(int(read.trained[example].sum()), "label")
        sentence = (
            f"The batch has {TASKS[read.task]}, and the loss reads {count} of this row. {coverage}"
        )
        panels: list[Panel] = [
            _transcript(read, example, text, strip),
            _trained(read, findings, example, strip),
        ]
        steps.append(Step("Trained", sentence, panels, main=on_labels))
    return steps


def numbers_of(read: Reading) -> dict[str, np.ndarray]:
    tables = {"position_ids": read.positions, "token_type_ids": read.types}
    return {name: table for name, table in tables.items() if table is not None}


def mask_name(read: Reading) -> str:
    mask = read.mask
    if mask.coding == "rule":
        return "a mask function"
    return f"a {mask.dimensions}D {mask.coding} mask" if mask.dimensions else "no mask"


def _with_text(read: Reading, example: int) -> tuple[str, Strip]:
    """The text that the row's real tokens spell, and its strip, linked to that text."""
    strip, real = token_strip(read.tokens, example), read.real[example]
    text, spans = read.probe.spelled(read.ids[example, real].tolist())
    chars = np.zeros((len(strip), 2), np.int64)
    chars[real] = spans
    return text, replace(strip, places=replace(strip.places, chars=chars))


def _transcript(read: Reading, example: int, text: str, strip: Strip) -> Text:
    real, chars = read.real[example], strip.places.chars
    lit = runs_of(read.trained[example] & real) if read.task != "target" else []
    marked: list[tuple[int, int, Tone, str]] = [(a, b, "accent", "") for a, b in lit]
    marked += [(a, b, "context", role) for a, b, role in _roles(read, example) if a < b]
    spans = [(int(chars[a, 0]), int(chars[a:b, 1].max())) for a, b, _, _ in marked]
    # A role's name stands at its end, which must not be on the next line.
    spans = [trimmed(text, *span) if x[3] else span for span, x in zip(spans, marked, strict=True)]
    places = Places.of(len(marked), example, chars=spans, tokens=[x[:2] for x in marked])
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


def _roles(read: Reading, example: int) -> Iterator[tuple[int, int, str]]:
    for chat in read.chats[example]:
        assert read.marks is not None
        edges = [
            chat.known,
            *(edge for turn in chat.turns for edge in (turn.header, turn.end)),
            chat.end,
        ]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            yield from read.marks.roles_in(read.ids[example], start, end) if start < end else ()
        yield from ((turn.header, turn.end, "assistant") for turn in chat.turns)


def _alerting(strip: Strip, findings: Sequence[Finding], kinds: Collection[str]) -> Strip:
    tones = list(strip.tones)
    for finding in findings:
        if finding.kind in kinds and finding.severity != "info" and finding.place.tokens:
            start, end = finding.place.tokens
            tones[start:end] = ["alert"] * (end - start)
    return replace(strip, tones=tones)


def _trained(read: Reading, findings: Sequence[Finding], example: int, strip: Strip) -> Strip:
    assert read.labels is not None
    labels, trained = read.labels[example], read.trained[example]
    spelled = [*map(str, labels)] if read.task == "tags" else read.probe.labels(labels.tolist())
    notes = [
        text if on else str(NONE) if label == NONE else "unread"
        for text, on, label in zip(spelled, trained, labels, strict=True)
    ]
    if read.task == "target":
        tones: list[Tone] = ["accent" if on else "muted" for on in trained]
        return Strip("The decoder's labels", notes, tones, Places.of(len(notes), example), labels)
    tones = [
        "accent" if on else "muted" if real else "padding"
        for on, real in zip(trained, read.real[example], strict=True)
    ]
    strip = replace(
        strip, title="Tokens and their labels; -100 is not trained on", tones=tones, notes=notes
    )
    return _alerting(strip, findings, _OF_LABELS)


def _matrix(read: Reading, findings: Sequence[Finding], example: int, strip: Strip) -> Matrix:
    shared: dict[str, Any] = {
        "title": "What is attended to",
        "rows": replace(strip, title="query"),
        "columns": replace(strip, title="key"),
    }
    tokens = np.stack([read.real[example], read.mask.keys[example], read.documents[example]], 1)
    crossing = any(
        (f.example, f.kind) == (example, "packed_documents_attend") and f.severity != "info"
        for f in findings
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
