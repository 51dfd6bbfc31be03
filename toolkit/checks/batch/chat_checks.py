"""A batch's labels against the chat rule, token by token: each answer through its stop token.

These conventions are no fault: training the whole sequence, only the last answer, an assistant's
header or the white space after a stop; and leaving out a block of reasoning or its opening tag.
"""

import numpy as np

from toolkit.checks.batch.found_turns import REASONING_TAG
from toolkit.checks.batch.meaning import Found, Reading, flagged
from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place
from toolkit.core.ragged import expand, running_total

_FIX = "tk.encode_chats gives the labels under any template."


def free_tokens(read: Reading) -> np.ndarray:
    """B×T: the tokens around an answer that may be trained or not, as they are in this batch."""
    text = read.text
    chats = read.chats
    trained = read.trained[text.included]
    before = running_total(np.append(trained, True))
    free = np.zeros(len(trained), bool)
    # A header counts from any token up to its answer, and a tail from its stop up to any token.
    header = expand(chats.header, chats.start)
    tail = expand(chats.end, chats.tail)
    start = chats.start[header.rows]
    end = chats.end[tail.rows]
    free[header.values] = before[start + 1] - before[header.values] == start + 1 - header.values
    free[tail.values] |= before[tail.values + 1] - before[end] == tail.values + 1 - end
    firsts = before.searchsorted(before[chats.start], side="right") - 1  # the first trained token
    for turn in np.flatnonzero((chats.start < firsts) & (firsts < chats.end)):
        assert chats.marks is not None
        lead = text.between(chats.start[turn], firsts[turn])
        if chats.marks.is_preamble(lead, before_text=firsts[turn] < chats.stop[turn]):
            free[chats.start[turn] : firsts[turn]] = True
    prompts = chats.is_prompt
    free |= text.painted(chats.start[prompts], chats.end[prompts])
    return text.table(free) | read.opens_document


def chat_labels(read: Reading) -> Found:
    text = read.text
    chats = read.chats
    trained = read.trained[text.included]
    documents = text.ids.rows
    before = running_total(trained)
    is_trained = before[chats.end] > before[chats.start]
    judged = read.is_aligned & ~free_tokens(read) & ~np.isin(read.ids, read.placeholders)
    answers, stops = (
        text.table(text.painted(start[is_trained], end[is_trained])) & judged & ~read.trained
        for start, end in ((chats.start, chats.stop), (chats.stop, chats.end))
    )
    in_chat = chats.is_chat[documents] & (np.arange(len(trained)) >= chats.known[documents])
    context = in_chat & ~text.painted(chats.start, chats.end) & judged[text.included]

    # Where the whole sequence is trained, a tag that has a label nowhere is left out on purpose.
    left_out = read.probe.added_ids.difference(np.unique(text.ids.values[context & trained]))
    holes = context & ~trained & ~np.isin(text.ids.values, list(left_out))
    holes &= ~read.looked_past[text.included]
    with_loss, without = (
        np.bincount(documents[flags], minlength=len(text.ids))
        for flags in (context & trained, holes)
    )
    has_answer = np.isin(np.arange(len(text.ids)), chats.document[is_trained | chats.is_prompt])
    has_answer |= ~np.isin(np.arange(len(text.ids)), chats.document)
    # One collator has one convention, so a whole chat beside one with only its answers is a fault.
    has_only_answers = (with_loss == 0) & (without > 1)
    is_whole = (without <= 1) & (with_loss > 2 * without) & has_answer
    is_whole = is_whole[documents] & ~has_only_answers[chats.document[is_trained]].any()
    extra = text.table(context & trained & ~is_whole)

    for place, first, count in flagged(extra):
        words = read.tokenizer.decode(read.ids[place.example, extra[place.example]][:10].tolist())
        message = (
            f"System, user, tool or template text is trained: {counted(count, 'token')}, from "
            f"token {first} ({brief(words)}). Label only the answers, each up to its stop token. "
        )
        yield Finding("prompt_trained", "warning", message + _FIX, place)
    for place, first, _ in flagged(text.table(holes & is_whole)):
        message = (
            f"The prompts are trained, but token {first} is not. Label the whole sequence, or "
            f"only the answers. {_FIX}"
        )
        yield Finding("prompt_trained", "warning", message, place)
    for place, first, count in flagged(answers):
        message = (
            f"Part of a trained answer has no loss: {counted(count, 'token')}, from token {first} "
            f"({read.probe.labels([read.ids[place.example, first]])[0]}). {_FIX}"
        )
        yield Finding("answer_untrained", "warning", message, place)
    yield from untrained_stops(read, stops)
    yield from _idle_answers(read, is_trained)
    yield from _trained_prompts(read)
    yield from _empty_answers(read, is_trained)


def untrained_stops(read: Reading, flags: np.ndarray) -> Found:
    for place, first, _ in flagged(flags):
        probe = read.probe
        token = int(read.ids[place.example, first])
        is_end = token == probe.eos_id
        name = "end-of-text token" if is_end else f"stop token {probe.pieces([token])[0]}"
        cause = (
            "Padding is the same token, so masking labels by id hides it too. Mask them by "
            "attention_mask, or give the tokenizer its own padding token."
            if probe.pad_id == token
            else "Keep its label."
        )
        message = f"The {name} has no label, so the model never learns to stop. {cause}"
        yield Finding("eos_never_trained", "warning", message, place)


def _idle_answers(read: Reading, is_trained: np.ndarray) -> Found:
    """Whole answers with no loss. A row that has none at all has a finding of its own."""
    text = read.text
    chats = read.chats
    turns = np.flatnonzero(~chats.is_prompt)
    is_last = np.diff(chats.document[turns], append=-1) != 0
    last, earlier = (
        text.table(text.painted(chats.start[chosen], chats.end[chosen]))
        & read.is_aligned
        & read.trained.any(axis=1, keepdims=True)
        for chosen in (turns[flags & ~is_trained[turns]] for flags in (is_last, ~is_last))
    )
    for place, first, _ in flagged(last):
        message = f"The last answer, from token {first}, has no loss. {_FIX}"
        yield Finding("answer_untrained", "warning", message, place)
    for place, _, _ in flagged(earlier & ~last.any(axis=1, keepdims=True)):
        message = "The last answer is trained, and an earlier one is not. That may be meant."
        yield Finding("answer_untrained", "info", message, place)


def _empty_answers(read: Reading, is_trained: np.ndarray) -> Found:
    """A stop that is plain text may share its token with the answer, so only a tag counts."""
    text = read.text
    chats = read.chats
    for turn in np.flatnonzero(is_trained & (chats.stop < chats.end)):
        written = text.between(chats.start[turn], chats.stop[turn]).decode(errors="replace")
        is_tag = text.ids.values[chats.stop[turn]] in read.probe.added_ids
        if is_tag and not REASONING_TAG.sub("", written).strip():
            row, column = text.cells[chats.stop[turn]].tolist()
            message = (
                f"The answer that token {column} ends has no text, so the model learns to stop at "
                "once. Fill it in, or remove its record."
            )
            place = Place(row, tokens=(column, column + 1))
            yield Finding("empty_answer", "warning", message, place)


def _trained_prompts(read: Reading) -> Found:
    """A generation prompt that comes straight after the last answer, and has labels."""
    text = read.text
    chats = read.chats
    follows = chats.is_prompt & (chats.header == np.append(-1, chats.tail[:-1]))
    flags = text.table(text.painted(chats.header[follows], chats.end[follows])) & read.trained
    # One alone, in the longest row, may be a second answer that was cut off.
    is_cut = follows.sum() == 1 and flags[read.real.all(axis=1), -1].any()
    if chats.marks and not chats.marks.always_prompts and not is_cut:
        for place, first, _ in flagged(flags):
            message = (
                f"A generation prompt follows the last answer at token {first}, and is trained. "
                "Render training text with add_generation_prompt=False."
            )
            yield Finding("prompt_trained", "warning", message, place)


def cut_answers(read: Reading) -> Found:
    chats = read.chats
    before = running_total(read.trained[read.text.included])
    # A hidden stop token that has no label cannot be told from padding.
    cut = chats.is_open & ~chats.is_prompt & (before[chats.end] > before[chats.start])
    flags = read.text.table(read.text.painted(chats.start[cut], chats.end[cut]))
    for place, first, _ in flagged(flags & read.is_aligned):
        message = (
            f"The answer from token {first} ends with no stop token, so the model learns not "
            "to stop. Check that the row was not cut off, and that its stop token is kept."
        )
        yield Finding("answer_cut", "warning", message, place)


def double_stops(read: Reading) -> Found:
    text = read.text
    chats = read.chats
    tail = expand(chats.end, chats.tail)
    again = np.zeros(len(text.ids.values), bool)
    again[tail.values] = text.ids.values[tail.values] == text.ids.values[chats.end - 1][tail.rows]
    # With no padding mask, it may be padding; and any may open the next chat of the row.
    may_pad = (read.ids == read.probe.pad_id) & ~read.trained & (read.mask.dimensions != 2)
    may_open = (read.ids == read.tokenizer.bos_token_id) & np.roll(text.included, -1, axis=1)
    may_open[:, -1] = False
    for place, first, _ in flagged(text.table(again) & ~may_pad & ~may_open):
        message = (
            f"A turn is closed a second time at token {first}. The template writes the stop token "
            "itself, so do not append one to its text."
        )
        yield Finding("double_stop", "warning", message, place)


def prompts_padded_right(read: Reading) -> Found:
    text = read.text
    chats = read.chats
    assert chats.marks is not None
    rows = text.cells[chats.header[chats.is_prompt], 0]
    prompting = np.isin(np.arange(len(read.ids)), rows)[:, None]
    # A template that always ends in a prompt does so for a classifier too.
    severity: Severity = "info" if chats.marks.always_prompts and not read.traits else "warning"
    for place, _, count in flagged(read.trailing & prompting):
        message = (
            f"The row ends in the generation prompt, and {counted(count, 'padding token')} follow, "
            "so the model would go on from padding. Set tokenizer.padding_side = 'left'."
        )
        yield Finding("prompt_padded_right", severity, message, place)
