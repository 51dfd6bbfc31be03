"""Faults in a batch's labels, whatever its text is. `turn_checks` has those of chats."""

from collections.abc import Iterator

import numpy as np

from toolkit.checks.batch.check import check, flagged
from toolkit.checks.batch.padding import following, previous
from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place

_MOST_TRACED = 256  # labels whose way through a mask is followed step by step


def has_labels(read: Reading) -> bool:
    return read.labels is not None


def predicts_next(read: Reading) -> bool:
    return read.task == "next"


@check("labels_on_padding", when=has_labels)
def labels_on_padding(read: Reading) -> Iterator[Finding]:
    for place, _, count in flagged(_labelled_padding(read)):
        message = (
            f"The loss reads the labels of {counted(count, 'padding token')}. "
            "Set the labels of padding to -100."
        )
        where = Place(place.example) if read.task == "target" else place
        yield Finding("labels_on_padding", "warning", message, where)


def _labelled_padding(read: Reading) -> np.ndarray:
    if read.task != "target":
        return read.trained & ~read.real
    wrong = np.asarray(read.labels == read.probe.pad_id)
    # Where padding is end-of-text, the first of a run ends the target.
    return wrong & previous(wrong) if read.probe.pad_id == read.probe.eos_id else wrong


@check("no_trained_tokens", when=has_labels)
def rows_without_loss(read: Reading) -> Iterator[Finding]:
    idle = ~(read.trained & ~_labelled_padding(read)).any(axis=1)
    for example in np.flatnonzero(idle).tolist():
        severity: Severity = "warning"
        message = (
            "No token of this row is trained on. Check that truncation did not cut off the "
            "answer, and that the search for the answer's start finds it."
        )
        if not read.trained.any():
            severity, message = "error", f"{message} No row has one, so the loss is NaN."
        elif read.task == "masked":
            severity, message = "info", "By chance, no token of this row was chosen for masking."
        yield Finding("no_trained_tokens", severity, message, Place(example))


@check("labels_on_padding", when=predicts_next)
def predicted_from_padding(read: Reading) -> Iterator[Finding]:
    for place, _, _ in flagged(read.trained & read.real & previous(~read.real)):
        message = (
            "This token is predicted from a padding position, which adds a little noise to the "
            "loss. Set its label to -100, or pad on the right."
        )
        yield Finding("labels_on_padding", "info", message, place)


@check("labels_shifted", "labels_misaligned", when=predicts_next)
def labels_out_of_place(read: Reading) -> Iterator[Finding]:
    assert read.labels is not None
    severity: Severity = "error" if read.shifts is not None else "warning"
    wrong = read.trained & read.real & (read.labels != read.ids) & ~_predicts_itself(read)[:, None]
    for place, first, count in flagged(wrong):
        row = place.example
        (token,), (label,) = (
            read.probe.labels([int(x[row, first])]) for x in (read.ids, read.labels)
        )
        where = f"Token {first} ({token}) has the label {label}"
        if read.is_shifted[row]:
            message = (
                f"{where}: the labels are already the next tokens. A causal model shifts them "
                "again, and learns to skip a token. Give each token its own id as its label."
            )
            yield Finding("labels_shifted", severity, message, place)
        else:
            message = (
                f"{where}, and {counted(count, 'label')} in all match neither their token nor the "
                "next one. Pad and cut the labels exactly as input_ids."
            )
            yield Finding("labels_misaligned", severity, message, place)


def _predicts_itself(read: Reading) -> np.ndarray:
    """For each row, whether its labels came as next tokens but are the tokens themselves."""
    came_shifted = "shift_labels" in read.inputs or read.shifts is False
    are_own = ((read.labels == previous(read.ids)) | ~(read.trained & read.real)).all(axis=1)
    return are_own & ~read.is_aligned & bool(came_shifted)


@check("label_visible", when=predicts_next)
def visible_next_tokens(read: Reading) -> Iterator[Finding]:
    for place, first, _ in flagged(read.trained & read.real & _predicts_itself(read)[:, None]):
        message = (
            f"Token {first - 1} is trained to predict itself: nothing shifts these labels. Give "
            "each position the id of the token after it."
        )
        yield Finding("label_visible", "error", message, place)
    if read.mask.cells is None:
        return
    trained = read.trained & read.real & previous(read.real) & read.is_aligned[:, None]
    seen = np.stack(list(map(_seen_from_before, read.mask.cells, trained, read.real)))
    for place, first, count in flagged(seen):
        message = (
            f"Token {first - 1} can see token {first}, which it is trained to predict "
            f"({counted(count, 'label')} in all), so the loss falls while nothing is learned. Make "
            "the mask causal there, or set those labels to -100."
        )
        yield Finding("label_visible", "error", message, place)


def _seen_from_before(cells: np.ndarray, trained: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Whether each trained token reaches the one before it, directly or through other tokens."""
    visible = trained & np.append(False, cells.diagonal(1))
    is_seen_early = (cells & real[:, None]).argmax(axis=0) < np.arange(len(cells))
    targets = np.flatnonzero(trained & ~visible & is_seen_early & cells.any(axis=0))[:_MOST_TRACED]
    if len(targets):
        step, reached = cells.astype(np.float32), cells[targets - 1]
        while ((further := reached | (reached @ step > 0)) != reached).any():
            reached = further
        visible[targets] = reached[np.arange(len(targets)), targets]
    return visible


@check("label_visible", when=lambda read: read.task == "masked" and read.traits)
def nothing_masked(read: Reading) -> Iterator[Finding]:
    shown = read.trained & read.real & (read.labels == read.ids)
    if not read.causal and shown.sum() == (read.trained & read.real).sum() > read.real.sum() / 2:
        message = (
            "No token is masked, and this model reads in both directions, so it sees every token "
            "that it is trained to predict. Mask tokens, as mlm=True does, or use a causal model."
        )
        yield from (Finding("label_visible", "error", message, x) for x, _, _ in flagged(shown))


@check(
    "label_visible",
    "labels_misaligned",
    when=lambda read: read.task == "target" and "decoder_input_ids" in read.inputs,
)
def decoder_inputs(read: Reading) -> Iterator[Finding]:
    assert read.labels is not None
    given, labels, used = read.inputs["decoder_input_ids"].cpu().numpy(), read.labels, read.trained
    fix = "Shift the labels one to the right, or leave decoder_input_ids out and the model does."
    if given.shape != labels.shape:
        message = f"decoder_input_ids has shape {given.shape}, and labels has {labels.shape}. {fix}"
        yield Finding("labels_misaligned", "error", message, Place(0))
        return
    wrong = (given != previous(labels)) & used & previous(used)
    for row in np.flatnonzero(wrong.any(axis=1)).tolist():
        if (given[row] == labels[row])[used[row]].all():
            message = f"The decoder is fed each token that it is trained to predict. {fix}"
            yield Finding("label_visible", "error", message, Place(row))
        else:
            message = f"Decoder input {wrong[row].argmax()} is not the label before it. {fix}"
            yield Finding("labels_misaligned", "warning", message, Place(row))


@check("label_crosses_documents", when=predicts_next)
def labels_across_documents(read: Reading) -> Iterator[Finding]:
    for place, first, count in flagged(read.trained & read.new_document & read.is_aligned[:, None]):
        message = (
            f"Token {first} starts a packed document, and is predicted from the one before "
            f"({counted(count, 'such token')} in all). Set each document's first label to -100."
        )
        yield Finding("label_crosses_documents", "warning", message, place)


@check("eos_never_trained", when=predicts_next)
def untrained_stops(read: Reading) -> Iterator[Finding]:
    trained, probe = read.trained, read.probe
    ends = (read.ids == probe.eos_id) & ~read.trailing & ~read.new_document
    ends_document = following(read.new_document | read.trailing) | (
        np.arange(ends.shape[1]) == ends.shape[1] - 1
    )
    never = ~((read.ids == probe.eos_id) & trained).any(axis=1, keepdims=True)
    missed = ends & ~trained & previous(read.labels != NONE) & (never | ends_document)
    for row, chats in enumerate(read.chats):
        for chat in chats:
            missed[row, chat.start : chat.end] = False
            for _, start, stop, end in chat.turns:
                before = read.trained_before[row]
                if before[start] < before[stop] and before[end] - before[stop] < end - stop:
                    missed[row, stop:end] = ~trained[row, stop:end]
    for place, first, _ in flagged(missed & read.is_aligned[:, None]):
        token = int(read.ids[place.example, first])
        name = (
            "end-of-text token"
            if token == probe.eos_id
            else f"stop token {probe.pieces([token])[0]}"
        )
        cause = (
            "Padding is the same token, so masking labels by id hides it too. Mask them by "
            "attention_mask, or give the tokenizer its own padding token."
            if probe.pad_id == token
            else "Keep its label."
        )
        message = f"The {name} has no label, so the model never learns to stop. {cause}"
        yield Finding("eos_never_trained", "warning", message, place)


@check("label_on_special_token", when=lambda read: read.task == "tags")
def tags_on_added_tokens(read: Reading) -> Iterator[Finding]:
    is_added = read.real & np.isin(read.ids, [*read.probe.prefix, *read.probe.suffix])
    for place, first, _ in flagged(is_added & read.trained):
        message = (
            f"{read.probe.pieces([int(read.ids[place.example, first])])[0]} at {first} has a tag. "
            "If these are the words' labels, they have slipped: place them with tk.align_words, "
            "and give -100 to the tokens that the tokenizer adds."
        )
        yield Finding("label_on_special_token", "warning", message, place)


CHECKS = (
    labels_on_padding,
    rows_without_loss,
    predicted_from_padding,
    untrained_stops,
    labels_out_of_place,
    visible_next_tokens,
    nothing_masked,
    decoder_inputs,
    labels_across_documents,
    tags_on_added_tokens,
)
