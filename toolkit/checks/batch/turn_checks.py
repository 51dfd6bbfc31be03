"""Faults in what a batch trains of its chats: whose text, and whether each answer is whole."""

from collections.abc import Iterator

import numpy as np

from toolkit.checks.batch.check import check, flagged
from toolkit.checks.batch.reading import Reading
from toolkit.checks.batch.turns import Chat
from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place

_FIX = "tk.encode_chats gives the labels under any template."


def trains_chats(read: Reading) -> bool:
    return read.task == "next" and any(read.chats)


def _chats(read: Reading) -> Iterator[tuple[int, Chat]]:
    """Those whose labels are in place. Other labels say nothing about turns."""
    for row in np.flatnonzero(read.is_aligned).tolist():
        yield from ((row, chat) for chat in read.chats[row])


@check("prompt_trained", when=trains_chats)
def trained_prompts(read: Reading) -> Iterator[Finding]:
    is_solid = read.probe.solid_counts(read.ids.ravel()).reshape(read.ids.shape) > 0
    is_text = read.real & is_solid & ~np.isin(read.ids, list(read.probe.added_ids))
    wrong, is_context = np.zeros(read.ids.shape, bool), is_text & ~read.trained
    for row, chat in _chats(read):
        if is_context[row, chat.start + 1 : chat.end].any():  # the whole sequence is not trained
            wrong[row, chat.known : chat.end] = True
            for turn in chat.turns:
                wrong[row, turn.header : turn.end] = False
    for place, first, count in flagged(wrong & is_text & read.trained):
        text = read.tokenizer.decode(read.ids[place.example, first : first + 10].tolist())
        message = (
            f"System, user or tool text is trained: {counted(count, 'token')}, from token {first} "
            f"({brief(text)}). Label only the answers, each up to its stop token. {_FIX}"
        )
        yield Finding("prompt_trained", "warning", message, place)


@check("answer_untrained", when=trains_chats)
def untrained_answers(read: Reading) -> Iterator[Finding]:
    for row, chat in _chats(read):
        before = read.trained_before[row]
        idle = [turn for turn in chat.turns if before[turn.start] == before[turn.end]]
        if not idle or not before[-1]:  # which no_trained_tokens says
            continue
        if idle[-1] is chat.turns[-1]:
            message = f"The last answer, from token {idle[-1].start}, has no loss. {_FIX}"
            yield Finding(
                "answer_untrained",
                "warning",
                message,
                Place(row, tokens=(idle[-1].start, idle[-1].end)),
            )
        else:
            message = (
                f"The last answer is trained, and {len(idle):,} before it not. That may be meant."
            )
            yield Finding(
                "answer_untrained", "info", message, Place(row, tokens=(idle[0].start, idle[0].end))
            )


@check(
    "answer_cut", when=lambda read: trains_chats(read) and read.marks and read.marks.ends_last_turn
)
def cut_answers(read: Reading) -> Iterator[Finding]:
    for row, chat in _chats(read):
        _, start, stop, end = chat.turns[-1]
        # A hidden stop token that has no label cannot be told from padding.
        if stop == end == chat.end and read.trained[row, start:end].any():
            message = (
                f"The answer from token {start} ends with no stop token, so the model learns not "
                "to stop. Raise max_length, or leave out the chats that do not fit."
            )
            yield Finding("answer_cut", "warning", message, Place(row, tokens=(start, end)))


@check("double_stop", when=lambda read: any(read.chats))
def double_stops(read: Reading) -> Iterator[Finding]:
    assert read.marks is not None
    for row, chats in enumerate(read.chats):
        ids, sizes = read.ids[row].tolist(), read.probe.solid_counts(read.ids[row]).tolist()
        for chat, (_, _, stop, end) in ((x, turn) for x in chats for turn in x.turns):
            again, size = end, end - stop
            while again < chat.end and not sizes[again]:  # white space
                again += 1
            if not size or again + size > chat.end or ids[stop:end] != ids[again : again + size]:
                continue
            written = read.probe.solid_text(read.ids[row, stop:end])
            # With no mask, a last one may be padding, and any may open the next chat of the row.
            is_padding = (
                ids[again] == read.probe.pad_id
                and read.mask.dimensions != 2
                and not read.trained[row, again]
            )
            opens_a_chat = again + size < chat.end and any(
                x.startswith(written[: len(x)]) for x in read.marks.openings if x
            )
            if not (is_padding or opens_a_chat):
                message = (
                    f"The turn that ends at token {stop} is closed again at {again}. The template "
                    "writes the stop token itself, so do not append one to its text."
                )
                yield Finding(
                    "double_stop", "warning", message, Place(row, tokens=(again, again + size))
                )
                break


CHECKS = (trained_prompts, untrained_answers, cut_answers, double_stops)
