"""Which tokens of a chat get loss, and the findings on what will so not be learned.

A token is trained if it holds any character of a trained turn.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place, place_of
from toolkit.core.ragged import Ragged
from toolkit.records.messages import ROLES
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.chat_findings import chat_findings
from toolkit.tokens.chats.turns import Transcript, Turn
from toolkit.tokens.offsets import tokenize_ids

TrainOn = Literal["assistant", "last", "all"]


def trained_turns(chat: Transcript, train_on: str) -> list[Turn]:
    turns = [turn for turn in chat.turns if chat.messages[turn.message].get("weight") != 0]
    if train_on == "last":
        answers = (n for n, message in enumerate(chat.messages) if message["role"] == "assistant")
        last = max(answers, default=None)
        return [turn for turn in turns if turn.message == last]
    return turns


def label_tokens(
    chats: Sequence[Transcript], offsets: Ragged, train_on: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's message, and whether it is trained."""
    count = len(offsets.values)
    messages, trained = np.full(count, NONE), np.full(count, train_on == "all")
    listed = [(row, *part) for row, chat in enumerate(chats) for part in _parts(chat, train_on)]
    parts = np.array([x for x in listed if x[1] < x[2]], np.int64).reshape(-1, 5)
    # Each chat gets a stretch of numbers of its own, so that one search serves them all.
    starts, ends = offsets.values.T + (offsets.rows << 32)
    firsts = ends.searchsorted(parts[:, 1] + (parts[:, 0] << 32), side="right")
    lasts = starts.searchsorted(parts[:, 2] + (parts[:, 0] << 32))
    for first, last, message, is_trained in np.column_stack([firsts, lasts, parts[:, 3:]]).tolist():
        messages[first:last], trained[first:last] = message, is_trained
    return messages, trained


def _parts(chat: Transcript, train_on: str) -> Iterator[tuple[int, int, int, bool]]:
    """Characters, their message and whether they are trained. A later part wins a shared token."""
    for passage in chat.passages:
        if (message := chat.messages[passage.message])["role"] != "assistant":
            is_trained = train_on == "all" and message.get("weight") != 0
            yield from ((*span, passage.message, is_trained) for span in passage.spans)
    chosen = set(trained_turns(chat, train_on))
    for turn in sorted(chat.turns, key=chosen.__contains__):
        yield turn.start, turn.end, turn.message, turn in chosen


def row_findings(
    tokens: TokenBatch, row: int, chat: Transcript, train_on: str, is_trained: bool
) -> Iterator[Finding]:
    turns = trained_turns(chat, train_on)
    yield from chat_findings(chat, turns, row, checks_prompts=train_on != "all")
    has_known_roles = all(message["role"] in ROLES for message in chat.messages)  # or odd_turn
    if is_trained and has_known_roles and not tokens.columns["trained"].values[row].any():
        message = f"No token of this chat is trained. {_why_untrained(chat)}"
        yield Finding("no_trained_tokens", "warning", message, Place(row), cause=message)


def _why_untrained(chat: Transcript) -> str:
    if any(x["role"] == "assistant" and x.get("weight") == 0 for x in chat.messages):
        return 'Each answer that would be has "weight": 0. Take that off one, or remove the chat.'
    return "It has no assistant's turn to learn from. Add one, or remove the chat."


def merged_answers(tokens: TokenBatch, chats: Sequence[Transcript]) -> Iterator[Finding]:
    """Where a plain prompt alone, as it is served, has other tokens than before its completion."""
    rows = [row for row, chat in enumerate(chats) if chat.template is None]
    if tokens.probe.is_random or not rows:
        return
    edges = [chats[row].turns[0].start for row in rows]
    alone = tokenize_ids(
        tokens.probe, [chats[row].text[:edge] for row, edge in zip(rows, edges, strict=True)]
    )
    for number, (row, edge) in enumerate(zip(rows, edges, strict=True)):
        served, joined = alone[number], tokens.own_ids[row]
        if not np.array_equal(served, joined[: len(served)]):
            message = (
                "A token spans the edge between the prompt and its completion, so the model is "
                "served other tokens than it learns from. End the prompt at the end of a word, and "
                "begin the completion with the space."
            )
            yield Finding("answer_merged", "warning", message, place_of(row, (edge - 1, edge + 1)))


def identical_pairs(tokens: TokenBatch, is_rejected: np.ndarray) -> Iterator[Finding]:
    assert tokens.example_ids is not None
    for row in np.flatnonzero(is_rejected[1:] & (np.diff(tokens.example_ids) == 0)).tolist():
        if np.array_equal(tokens.ids[row], tokens.ids[row + 1]):
            cut = tokens.texts[row] != tokens.texts[row + 1]
            message = (
                f"The chosen and the rejected chat are the same{' after truncation' * cut}, so "
                f"the pair teaches nothing. {'Raise max_length' if cut else 'Remove the record'}."
            )
            yield Finding("pair_identical", "warning", message, Place(row), cause=message)
