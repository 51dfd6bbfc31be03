"""What is suspect in a chat's row: what its template left out, and what will not be learned."""

from collections.abc import Iterator, Sequence

import numpy as np

from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place, place_of
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.findings import dropped_content, no_stop_token, prompt_differs
from toolkit.tokens.chats.template import Template
from toolkit.tokens.chats.turns import Transcript, Turn
from toolkit.transforms.chats.rule import trained_turns


def row_findings(
    template: Template, tokens: TokenBatch, row: int, chat: Transcript, train_on: str
) -> Iterator[Finding]:
    turns = trained_turns(chat, train_on)
    yield from dropped_content(template, chat, row)
    yield from _empty_answers(chat, turns, row)
    if train_on != "all":
        for turn in turns:
            yield from prompt_differs(template, chat, turn, row, is_last=turn is turns[-1])
    if turns:
        yield from no_stop_token(chat, turns[-1], row)
    layout, trained = tokens.layout, tokens.columns["trained"].values[row]
    is_kept = np.zeros(len(trained), bool)
    is_kept[layout.skipped[row] :][: layout.kept[row]] = True
    owners = tokens.columns["message_ids"].values[row]
    if not is_kept.all():
        yield from _cut_answers(turns, owners[trained & ~is_kept], owners[trained & is_kept], row)
    if not (trained & is_kept).any():
        was_cut = "Truncation cut off every answer. Raise max_length."
        cause = was_cut if trained.any() else _why_untrained(chat)
        message = f"No token of this chat is trained. {cause}"
        yield Finding("no_trained_tokens", "warning", message, Place(row))


def _why_untrained(chat: Transcript) -> str:
    roles = dict.fromkeys(message["role"] for message in chat.messages)
    if any(x["role"] == "assistant" and x.get("weight") == 0 for x in chat.messages):
        return 'Each answer that would be has "weight": 0. Take that off one, or remove the chat.'
    if roles.keys() - {"system", "user", "assistant", "tool"}:
        return f"Its roles are {brief(list(roles))}. Call the one that is learned 'assistant'."
    return "It has no assistant's turn to learn from. Add one, or remove the chat."


def _empty_answers(chat: Transcript, turns: Sequence[Turn], row: int) -> Iterator[Finding]:
    spoken = {passage.message for passage in chat.passages if passage.spans}
    for turn in turns:
        written = chat.text[turn.start : turn.stop_start].strip()
        calls = written and chat.messages[turn.message].get("tool_calls")
        if turn.message not in spoken and not calls:
            message = (
                f"Message {turn.message} has no text as rendered, so the model learns to stop at "
                'once. Fill it in, remove it, or give it "weight": 0.'
            )
            yield Finding("empty_answer", "warning", message, place_of(row, (turn.start, turn.end)))


def _cut_answers(
    turns: Sequence[Turn], lost: np.ndarray, kept: np.ndarray, row: int
) -> Iterator[Finding]:
    cut_messages, kept_messages = set(lost.tolist()), set(kept.tolist())
    if not (cut := [turn for turn in turns if turn.message in cut_messages]):
        return
    first = cut[0]
    fate = "is cut short" if first.message in kept_messages else "is lost"
    others = f", which touches {len(cut) - 1:,} more"
    message = (
        f"Message {first.message} {fate} by truncation{others * (len(cut) > 1)}: "
        f"{counted(len(lost), 'trained token')} in all. Raise max_length, or remove the chat."
    )
    yield Finding("answer_cut", "warning", message, place_of(row, (first.start, cut[-1].end)))


def identical_pairs(tokens: TokenBatch, is_rejected: np.ndarray) -> Iterator[Finding]:
    assert tokens.example_ids is not None
    for row in np.flatnonzero(is_rejected[1:] & (np.diff(tokens.example_ids) == 0)).tolist():
        if np.array_equal(tokens.ids[row], tokens.ids[row + 1]):
            cut = tokens.texts[row] != tokens.texts[row + 1]
            message = (
                f"The chosen and the rejected chat are the same{' after truncation' * cut}, so "
                f"the pair teaches nothing. {'Raise max_length' if cut else 'Remove the record'}."
            )
            yield Finding("pair_identical", "warning", message, Place(row))
