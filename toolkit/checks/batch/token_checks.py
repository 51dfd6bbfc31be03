"""Faults in a batch's ids and labels. `mask_checks` has those of its mask and positions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place


def flagged(flags: np.ndarray) -> Iterator[tuple[Place, int, int]]:
    """For each row with a flag: the place of its first run of them, its column, and their count."""
    for example in np.flatnonzero(flags.any(axis=1)).tolist():
        first = int(flags[example].argmax())
        length = int(np.append(flags[example, first:], False).argmin())
        yield Place(example, tokens=(first, first + length)), first, int(flags[example].sum())


def _previous(flags: Any) -> np.ndarray:
    """The flag of the token before each one."""
    return np.pad(flags, ((0, 0), (1, 0)))[:, :-1]


def id_faults(read: Reading) -> Iterator[Finding]:
    probe, ids = read.probe, read.ids
    size = read.traits.vocabulary if read.traits else probe.backend.get_vocab_size()
    owner = "the model's embeddings" if read.traits else "the tokenizer's vocabulary"
    tables = {"id": (ids, True)}
    if read.labels is not None and read.task != "tags":
        tables["label"] = read.labels, read.task != "target"
    for name, (table, placed) in tables.items():
        outside = ((table < 0) | (table >= size)) & ((table != NONE) | (name == "id"))
        for place, first, _ in flagged(outside):
            message = (
                f"The {name} {table[place.example, first]} at {first} is outside {owner} (0 to "
                f"{size - 1}). Use the model's own tokenizer, resize its embeddings after adding "
                "tokens, and keep -100 for labels."
            )
            where = place if placed else Place(place.example)
            yield Finding("id_out_of_vocabulary", "error", message, where)

    # GPT-2 calls its end-of-text token unknown too, but bytes spell every text.
    if probe.unk_id not in (None, probe.eos_id, probe.pad_id) and not probe.byte_level:
        unknown = read.real & (ids == probe.unk_id)
        if read.task == "masked" and read.labels is not None:  # these were swapped in at random
            unknown &= (read.labels == NONE) | (read.labels == ids)
        for place, _, count in flagged(unknown):
            message = (
                f"The row has {counted(count, 'unknown token')}, so the model cannot see that "
                "text. Use a tokenizer that covers it, or add it with tk.add_tokens."
            )
            yield Finding("unknown_token", "warning", message, place)

    start_id = probe.prefix[0] if probe.prefix else read.bos_id
    starts = read.real & (ids == start_id)
    before = _previous(read.real)
    opens = ~before | (np.diff(read.documents, prepend=0) > 0)
    doubled = (starts & opens)[:, :-1] & starts[:, 1:]
    if read.task == "masked":
        doubled &= ~read.trained[:, 1:]
    for place, first, _ in flagged(doubled):
        message = (
            f"The text starts with {probe.pieces([ids[place.example, first]])[0]} twice. A chat "
            "template writes that token itself, so tokenize its text with add_special_tokens=False."
        )
        yield Finding(
            "double_bos", "warning", message, Place(place.example, tokens=(first, first + 2))
        )


def label_faults(read: Reading) -> Iterator[Finding]:
    if read.labels is None:
        return
    trained, probe = read.trained, read.probe
    if read.task == "target":
        wrong = read.labels == probe.pad_id
        if probe.pad_id == probe.eos_id:  # the first of a run ends the target
            wrong &= _previous(wrong)
    else:
        wrong = trained & ~read.real
    for place, _, count in flagged(wrong):
        message = (
            f"The loss reads the labels of {counted(count, 'padding token')}. "
            "Set the labels of padding to -100."
        )
        where = Place(place.example) if read.task == "target" else place
        yield Finding("labels_on_padding", "warning", message, where)

    idle = ~(trained & ~wrong).any(axis=1)
    for example in np.flatnonzero(idle).tolist():
        severity: Severity = "warning"
        message = (
            "No token of this row is trained on. Check that truncation did not cut off the "
            "answer, and that the search for the answer's start finds it."
        )
        if not trained.any():
            severity, message = "error", f"{message} No row has one, so the loss is NaN."
        elif read.task == "masked":
            severity, message = "info", "By chance, no token of this row was chosen for masking."
        yield Finding("no_trained_tokens", severity, message, Place(example))

    if read.task == "next":
        yield from _next_token_faults(read)


def _next_token_faults(read: Reading) -> Iterator[Finding]:
    trained, probe = read.trained, read.probe
    padding_before = _previous(~read.real)
    for place, _, _ in flagged(trained & read.real & padding_before):
        message = (
            "This token is predicted from a padding position, which adds a little noise to the "
            "loss. Set its label to -100, or pad on the right."
        )
        yield Finding("labels_on_padding", "info", message, place)

    ends = read.ids == probe.eos_id
    follows_trained = _previous(read.labels != NONE)
    never = ~(ends & trained).any(axis=1, keepdims=True)
    cause = (
        "Padding is the same token, so masking labels by id hides it too. Mask them by "
        "attention_mask, or give the tokenizer its own padding token."
        if probe.pad_id == probe.eos_id
        else "Keep its label."
    )
    for place, _, _ in flagged(ends & ~read.trailing & follows_trained & never):
        message = f"The end-of-text token has no label, so the model never learns to stop. {cause}"
        yield Finding("eos_never_trained", "warning", message, place)
