"""Which tokens get loss: those that hold any character of a trained turn."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.tokens.chats.turns import Transcript, Turn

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
    for row, chat in enumerate(chats):
        parts = np.array([*_parts(chat, train_on)], np.int64).reshape(-1, 4)
        starts, ends = offsets[row].T
        firsts = ends.searchsorted(parts[:, 0], side="right") + offsets.bounds[row]
        lasts = starts.searchsorted(parts[:, 1]) + offsets.bounds[row]
        for first, last, (start, end, message, is_trained) in zip(
            firsts.tolist(), lasts.tolist(), parts.tolist(), strict=True
        ):
            if start < end:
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
