"""The findings of `encode_chats`: what its rows would fail to teach, or teach by mistake."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span, place_of
from toolkit.records.messages import ROLES
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.chat_findings import RenderedText, chat_findings
from toolkit.tokens.chats.turns import Transcript
from toolkit.tokens.offsets import tokenize_ids
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.chat_labels import trained_turns


def odd_tokens(
    tokenizer: PreTrainedTokenizerBase, tokens: TokenBatch, chats: Sequence[Transcript]
) -> list[Finding]:
    """Unknown tokens, special tokens that a message spells, and truncation."""
    rendered = RenderedText(tokenizer, tokens)
    owners = tokens.columns["message_ids"].values

    def is_meant(row: int, token: int, chars: Span) -> bool:
        chat = chats[row]
        if chat.template is None and rendered.is_meant(row, token, chars):
            return True
        is_known = tokens.probe.byte_level or tokens.own_ids[row][token] != tokens.probe.unk_id
        return is_known and not chat.is_own_text(chars, int(owners[row][token]))

    def in_answer(row: int) -> np.ndarray:
        return np.isin(owners[row], [turn.message for turn in chats[row].turns])

    advice = "Remove it from the message, or the model learns that turns end or begin there."
    return token_findings(
        tokens,
        expected=is_meant,
        special_advice=advice,
        cut_advice="shorten the chat",
        trained="trained",
        in_answer=in_answer,
    )


def turn_findings(
    tokens: TokenBatch,
    chats: Sequence[Transcript],
    examples: Sequence[Example],
    is_rejected: np.ndarray,
    train_on: str,
) -> Iterator[Finding]:
    for row, chat in enumerate(chats):
        is_trained = examples[row].is_trained is not False
        for found in _row_findings(tokens, row, chat, train_on, is_trained):
            if is_rejected[row]:
                yield replace(found, message=f"In the rejected chat: {found.message}")
            else:
                yield found


def unanswered_prompts(chats: Sequence[Transcript]) -> Iterator[Finding]:
    message = "No token of this chat is trained. It is a prompt with no answer: add one."
    for row, chat in enumerate(chats):
        if chat.is_prompt:
            yield Finding("no_trained_tokens", "warning", message, Place(row))


def _row_findings(
    tokens: TokenBatch, row: int, chat: Transcript, train_on: str, is_trained: bool
) -> Iterator[Finding]:
    turns = trained_turns(chat, train_on)
    yield from chat_findings(chat, turns, row, checks_prompts=train_on != "all")
    # An unknown role has the finding odd_turn, and one cause gives one finding.
    has_known_roles = all(message["role"] in ROLES for message in chat.messages)
    if is_trained and has_known_roles and not tokens.columns["trained"].values[row].any():
        message = f"No token of this chat is trained. {_why_untrained(chat)}"
        yield Finding("no_trained_tokens", "warning", message, Place(row), cause=message)


def _why_untrained(chat: Transcript) -> str:
    if any(x["role"] == "assistant" and x.get("weight") == 0 for x in chat.messages):
        return 'Each answer that would be has "weight": 0. Take that off one, or remove the chat.'
    return "It has no assistant's turn to learn from. Add one, or remove the chat."


def merged_answers(tokens: TokenBatch, chats: Sequence[Transcript]) -> Iterator[Finding]:
    """Plain prompts whose tokens change when the completion is joined to them."""
    rows = [row for row, chat in enumerate(chats) if chat.template is None]
    if tokens.probe.is_random or not rows:
        return
    edges = [chats[row].turns[0].start for row in rows]
    prompts = [chats[row].text[:edge] for row, edge in zip(rows, edges, strict=True)]
    alone = tokenize_ids(tokens.probe, prompts)
    for number, (row, edge) in enumerate(zip(rows, edges, strict=True)):
        served = alone[number]
        joined = tokens.own_ids[row]
        if not np.array_equal(served, joined[: len(served)]):
            message = (
                "A token spans the edge between the prompt and its completion, so the model is "
                "served other tokens than it learns from. End the prompt at the end of a word, and "
                "begin the completion with the space."
            )
            yield Finding("answer_merged", "warning", message, place_of(row, (edge - 1, edge + 1)))


def identical_pairs(tokens: TokenBatch, is_rejected: np.ndarray) -> Iterator[Finding]:
    assert tokens.example_ids is not None
    for row in np.flatnonzero(is_rejected[1:]).tolist():  # the row before a rejected one
        is_pair = tokens.example_ids[row] == tokens.example_ids[row + 1]
        if not is_pair or not np.array_equal(tokens.ids[row], tokens.ids[row + 1]):
            continue
        if tokens.texts[row] == tokens.texts[row + 1]:
            when = ""
            fix = "Remove the record"
        else:
            when = " after truncation"
            fix = "Raise max_length"
        message = (
            f"The chosen and the rejected chat are the same{when}, so the pair teaches nothing. "
            f"{fix}."
        )
        yield Finding("pair_identical", "warning", message, Place(row), cause=message)
