"""Which tokens of a chat get loss, and which message each token belongs to.

A token is trained if it holds any character of a trained turn.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged, lengths_of, running_total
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
    messages = offsets.like(np.full(len(offsets.values), NONE))
    trained = offsets.like(np.full(len(offsets.values), train_on == "all"))
    for row, chat in enumerate(chats):
        starts, ends = offsets[row].T.copy()  # searching a strided array would copy it each time
        row_messages = messages[row]
        row_trained = trained[row]
        for start, end, message, is_trained in _parts(chat, train_on):
            if start < end:
                tokens = slice(ends.searchsorted(start, "right"), starts.searchsorted(end))
                row_messages[tokens] = message
                row_trained[tokens] = is_trained
    return messages.values, trained.values


def _parts(chat: Transcript, train_on: str) -> Iterator[tuple[int, int, int, bool]]:
    """Characters, their message and whether they are trained. A later part wins a shared token."""
    for passage in chat.passages:
        message = chat.messages[passage.message]
        if message["role"] != "assistant":
            is_trained = train_on == "all" and message.get("weight") != 0
            for start, end in passage.spans:
                yield start, end, passage.message, is_trained
    chosen = set(trained_turns(chat, train_on))
    for turn in sorted(chat.turns, key=chosen.__contains__):  # the trained ones last
        yield turn.start, turn.end, turn.message, turn in chosen


def count_by_role(
    roles: Sequence[Sequence[str]], messages: Ragged, trained: np.ndarray
) -> Counter[tuple[str, bool]]:
    """How many tokens have each role and are trained, or are not. `roles` has each row's."""
    names = ["template", *(role for row in roles for role in row)]
    first_names = running_total(lengths_of(roles)) + 1
    owners = np.where(messages.values == NONE, 0, first_names[messages.rows] + messages.values)
    by_role: Counter[tuple[str, bool]] = Counter()
    counts = np.bincount(2 * owners + trained, minlength=2 * len(names)).reshape(-1, 2)
    for owner, is_trained in np.argwhere(counts).tolist():
        by_role[names[owner], bool(is_trained)] += int(counts[owner, is_trained])
    return by_role
