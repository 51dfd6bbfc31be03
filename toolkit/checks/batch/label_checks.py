"""Faults in a batch's labels, whatever its text is. `chat_checks` has those of chats."""

from collections.abc import Iterator

import numpy as np

from toolkit.checks.batch.chat_checks import untrained_stops
from toolkit.checks.batch.meaning import Found, Reading, flagged
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place
from toolkit.masks.user_mask import after_last, following, previous

NO_LOSS = (
    "No token of this row is trained on. Check that truncation did not cut off the answer, and "
    "that the search for the answer's start finds it."
)
_MOST_TRACED = 256  # labels whose way through a mask is followed step by step
_FEW_VISIBLE = 6  # masking leaves a tenth of its targets as they are, so some are by chance


def labels_on_padding(read: Reading) -> Found:
    for place, _, count in flagged(_labelled_padding(read)):
        message = (
            f"The loss reads the labels of {counted(count, 'padding token')}. "
            "Set the labels of padding to -100."
        )
        where = Place(place.example) if read.task == "target" else place
        yield Finding("labels_on_padding", "warning", message, where)
    if read.task == "next":
        for place, _, _ in flagged(read.trained & read.real & previous(~read.real)):
            message = (
                "This token is predicted from a padding position, which adds a little noise to the "
                "loss. Set its label to -100, or pad on the right."
            )
            yield Finding("labels_on_padding", "info", message, place)


def _labelled_padding(read: Reading) -> np.ndarray:
    if read.task != "target":
        return read.trained & ~read.real
    wrong = np.asarray(read.labels == read.probe.pad_id)
    # Where padding is end-of-text, the first of a run ends the target.
    return wrong & previous(wrong) if read.probe.pad_id == read.probe.eos_id else wrong


def rows_without_loss(read: Reading) -> Found:
    idle = ~(read.trained & ~_labelled_padding(read)).any(axis=1)
    severity: Severity = "warning"
    message = NO_LOSS
    if read.sampled_from is not None:
        severity = "info"
        message = "This completion is set aside, as TRL may do with one that was cut off."
    elif not read.trained.any():
        severity = "error"
        message += " No row has one, so the loss is NaN."
    elif read.task == "masked":
        severity = "info"
        message = "By chance, no token of this row was chosen for masking."
    for row in np.flatnonzero(idle).tolist():
        yield Finding("no_trained_tokens", severity, message, Place(row))


def labels_out_of_place(read: Reading) -> Found:
    assert read.labels is not None
    severity: Severity = "error" if read.shifts is not None else "warning"
    wrong = read.trained & read.real & (read.labels != read.ids) & ~_predicts_itself(read)
    compared = (read.labels != NONE) & read.real & following(read.real & ~read.opens_document)
    are_next = ((read.labels == following(read.ids)) | ~compared).all(axis=1) & compared.any(axis=1)
    for place, first, count in flagged(wrong):
        row = place.example
        labels = read.labels[row]
        token, label = read.probe.labels([int(read.ids[row, first]), int(labels[first])])
        kind = "labels_misaligned"
        if are_next[row]:
            kind = "labels_shifted"
            cause = (
                ": the labels are already the next tokens. A causal model shifts them again, and "
                "learns to skip a token. Give each token its own id as its label. If your loop "
                "shifts by itself and computes its own loss, name these shift_labels."
            )
        elif count > 1 and (labels[wrong[row]] == labels[first]).all():
            cause = f", as {count:,} tokens have, so {labels[first]} is trained. Use -100 for none."
        else:
            cause = (
                f", and {counted(count, 'label')} in all match neither their token nor the next "
                "one. Pad and cut the labels exactly as input_ids."
            )
        yield Finding(
            kind, severity, f"Token {first} ({token}) has the label {label}{cause}", place
        )


def _predicts_itself(read: Reading) -> np.ndarray:
    """B×1: whether a row's labels came as next tokens but are the tokens themselves."""
    came_shifted = "shift_labels" in read.inputs or read.shifts is False
    are_own = (read.labels == previous(read.ids)) | ~(read.trained & read.real)
    return are_own.all(axis=1, keepdims=True) & ~read.is_aligned & bool(came_shifted)


def visible_next_tokens(read: Reading) -> Found:
    for place, first, _ in flagged(read.trained & read.real & _predicts_itself(read)):
        message = (
            f"Token {first - 1} is trained to predict itself: nothing shifts these labels. Give "
            "each position the id of the token after it."
        )
        yield Finding("label_visible", "error", message, place)
    if read.mask.cells is None:
        return
    trained = read.trained & read.real & previous(read.real) & read.is_aligned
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
        step = cells.astype(np.float32)
        reached = cells[targets - 1]
        while ((further := reached | (reached @ step > 0)) != reached).any():
            reached = further
        visible[targets] = reached[np.arange(len(targets)), targets]
    return visible


def labels_across_documents(read: Reading) -> Found:
    crossing = read.trained & read.packing.new_document & read.is_aligned
    for place, first, count in flagged(crossing):
        message = (
            f"Token {first} starts a packed document, and is predicted from the one before "
            f"({counted(count, 'such token')} in all). Set each document's first label to -100."
        )
        yield Finding("label_crosses_documents", "warning", message, place)


def plain_text_labels(read: Reading) -> Found:
    """In a document that is no chat, what is trained runs on without a gap, through a stop."""
    text = read.text
    trained = read.trained
    is_end = read.ids == read.probe.eos_id
    plain = text.table(~read.chats.is_chat[text.ids.rows]) & read.is_aligned
    untrained = plain & ~trained & ~read.opens_document & previous(read.labels != NONE)
    is_last = read.real & ~following(read.real & ~read.opens_document)
    stops_trained = (is_end & trained).any(axis=1, keepdims=True)
    yield from untrained_stops(read, untrained & is_end & (is_last | ~stops_trained))
    has_prompt = previous(read.opens_document) & plain & ~trained & ~read.opens_document
    gaps = untrained & (following(trained) | is_last) & ~read.looked_past
    gaps &= ~np.isin(read.ids, list(read.probe.added_ids))
    for place, first, _ in flagged(gaps):
        message = f"Token {first} has no loss, though the tokens next to it have. Label it."
        yield Finding("answer_untrained", "warning", message, place)
    # Only a row that is shorter than others is sure not to have been cut.
    are_answers = has_prompt.sum() == len(text.ids) and read.mask.cells is None
    if are_answers and not is_end[read.real].any():
        is_short = read.real.sum(axis=1, keepdims=True) < read.real.sum(axis=1).max()
        for place, _, _ in flagged(is_last & trained & is_short & (read.probe.eos_id is not None)):
            message = (
                "No answer of this batch has a stop token, so the model never learns to stop. "
                "Append tokenizer.eos_token to each."
            )
            yield Finding("eos_never_trained", "warning", message, place)


def visible_masked_tokens(read: Reading) -> Found:
    targets = read.trained & read.real
    shown = targets & (read.labels == read.ids)
    for place, first, _ in flagged(shown & (read.ids == read.tokenizer.mask_token_id)):
        message = (
            f"The label of token {first} is the mask token, which the model is shown there. Copy "
            "the labels from input_ids before masking them."
        )
        yield Finding("label_visible", "warning", message, place)
    shown &= read.ids != read.tokenizer.mask_token_id
    # With no model, labels in long runs may be meant for a causal one.
    is_scattered = (targets & ~previous(targets)).sum() > targets.sum() / 3
    is_sure = read.traits is not None and not read.causal
    if shown.sum() >= max(_FEW_VISIBLE, targets.sum() * 2 / 3) and (is_sure or is_scattered):
        message = (
            f"Of {counted(int(targets.sum()), 'target')}, {shown.sum():,} are not masked, so a "
            "model that reads in both directions sees what it is trained to predict. Mask them in "
            "input_ids, as mlm=True does, or use a causal model."
        )
        severity: Severity = "error" if is_sure else "warning"
        yield from (Finding("label_visible", severity, message, x) for x, _, _ in flagged(shown))


def decoder_labels(read: Reading) -> Found:
    assert read.labels is not None
    labels = read.labels
    used = read.trained
    stops = read.probe.suffix
    unstopped = used.any(axis=1) & ~np.isin(labels, stops).any(axis=1) & bool(stops)
    for row in np.flatnonzero(unstopped).tolist():
        message = (
            f"The labels lack {read.probe.pieces(stops)[0]}, which the tokenizer ends a text with, "
            "so the model never learns to stop. Tokenize targets with add_special_tokens=True, and "
            "do not cut that token off or take it for padding."
        )
        yield Finding("eos_never_trained", "warning", message, Place(row))
    is_last = used & ~following(~after_last(used))
    for place, _, _ in flagged(is_last & np.isin(labels, stops) & (labels == previous(labels))):
        message = "The labels end with their stop token twice. The tokenizer adds it, so do not."
        if read.probe.pad_id not in stops:  # else it is padding, which has a finding of its own
            yield Finding("double_stop", "warning", message, Place(place.example))
    given = read.inputs.get("decoder_input_ids")
    given = None if given is None else given.cpu().numpy()
    gaps = ~used & ~after_last(used) & used.any(axis=1, keepdims=True)
    if given is not None:
        gaps &= given.shape == labels.shape and following(given) == read.probe.pad_id
    for place, first, _ in flagged(gaps):
        message = (
            f"Label {first} is -100 before the end of its target, and the decoder is fed padding "
            "in its place. Pad labels on the right. To leave a token of the target untrained, give "
            "it in decoder_input_ids."
        )
        yield Finding("answer_untrained", "warning", message, Place(place.example))
    if given is None:
        return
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


def labels_on_special_tokens(read: Reading) -> Found:
    if read.task == "target":
        return
    advice = "It stands for an image or a sound, which no model can predict: give it -100."
    frame = (*read.probe.prefix, *read.probe.suffix)
    special = np.isin(read.ids, read.placeholders)
    if read.task == "tags":
        special = np.isin(read.ids, frame)
        advice = (
            "If these are the words' labels, they have slipped: place them with tk.align_words, "
            "and give -100 to the tokens that the tokenizer adds."
        )
    elif read.task == "masked":
        special |= np.isin(read.text_ids, frame) & (read.ids != read.text_ids)
        advice = "It is no part of the text: leave it out when choosing tokens to mask."
    for place, first, _ in flagged(read.text.included & read.trained & special):
        piece = read.probe.pieces([int(read.text_ids[place.example, first])])[0]
        message = f"{piece} at {first} has a label. {advice}"
        yield Finding("label_on_special_token", "warning", message, place)


def identical_pairs(read: Reading) -> Iterator[Finding]:
    rows = [ids[real] for ids, real in zip(read.ids, read.real, strict=True)]
    half = len(rows) // 2
    for row in (row for row in range(half) if np.array_equal(rows[row], rows[row + half])):
        message = (
            f"This chosen row and the rejected row {row + half} are the same, so the pair teaches "
            "nothing. If truncation cut off where they part, raise max_length."
        )
        yield Finding("pair_identical", "warning", message, Place(row))


def misplaced_answers(read: Reading) -> Found:
    starts, ends = (read.inputs[f"{x}_positions"].flatten().long() for x in ("start", "end"))
    if not len(starts) == len(ends) == len(read.ids):
        raise InputError(
            f"There are {len(starts)} start_positions and {len(ends)} end_positions for "
            f"{len(read.ids)} rows. Give one of each for each row."
        )
    for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        if NONE not in (start, end) and (fault := _fault_of_answer(read, row, start, end)):
            message = (
                f"The answer from {start} to {end} {fault}. Give its first and last token, "
                "not its characters, or the classification token's if the row lacks it."
            )
            yield Finding("answer_outside_context", "warning", message, Place(row))


def _fault_of_answer(read: Reading, row: int, start: int, end: int) -> str:
    real = read.real[row]
    second = read.second_text[row]
    if start > end:
        return "is reversed"
    if start < 0 or end >= len(real) or not (real[start] and real[end]):
        return "lies outside the row's text"
    if start == end and read.ids[row, start] == read.tokenizer.cls_token_id:
        return ""
    # A tokenizer that ends on its classification token is given the context first.
    if read.probe.prefix and second.any() and not second[start : end + 1].all():
        return "lies in the question" if start < second.argmax() else "runs past the context"
    return ""
