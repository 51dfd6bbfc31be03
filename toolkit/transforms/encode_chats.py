"""`encode_chats`: chats as their template renders them, with a label on each token to be learned.

This file has the call and its result. `tokens.chats` finds a chat's turns, `chat_labels` labels the
tokens, and `stories.encode_chats` and `stories.chat_findings` tell the story.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from toolkit.core import sample_texts
from toolkit.core.arguments import given_or_own
from toolkit.core.errors import InputError, check_choice, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import NONE
from toolkit.core.types import Chats, Message, Overflow, Side, Tools
from toolkit.masks.feed import Feed
from toolkit.records.chats import as_context
from toolkit.records.secrets import has_secret
from toolkit.records.values import check_depth
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.chats.template import Template
from toolkit.tokens.chats.turns import Transcript, joined, transcribe
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.offsets import ids_and_offsets
from toolkit.transforms.chat_labels import TrainOn, count_by_role, label_tokens, trained_turns
from toolkit.transforms.result import Result, Sizes
from toolkit.transforms.stories.chat_findings import (
    identical_pairs,
    merged_answers,
    odd_tokens,
    turn_findings,
    unanswered_prompts,
)
from toolkit.transforms.stories.encode_chats import chat_name, chat_steps, text_form


def _fits(example: Example) -> bool:
    """A private chat with no answer is a prompt, from which nothing is to be learned."""
    if not example.messages:
        return example.messages is not None or example.completion is not None
    return example.messages[-1].get("role") == "assistant" or not has_secret(example)


@declared(
    reads=("text", "messages", "completion", "rejected"),
    per_example=("tools",),
    fits=_fits,
    rank=10,
    sample={"tokenizer": sample_texts.CHAT_TOKENIZER, "chats": sample_texts.DIALOGUE},
    notations={"chats": (notations.CHAT,)},
)
def encode_chats(
    tokenizer: TokenizerLike,
    chats: Chats,
    *,
    train_on: TrainOn = "assistant",
    tools: Tools | Iterable[Tools | None] | None = None,
    template: str | None = None,
    template_options: Mapping[str, object] | None = None,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "EncodedChats":
    """Tokenize chats as `apply_chat_template` does, and label what the model should learn to write.

    With SmolLM2, the answer "Four." is trained as `…assistant↵⟦Four.<|im_end|>⟧↵`.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        chats: one or many. Each is a list of messages, a `tk.Example`, or a record such as
            `{"prompt": ..., "completion": ...}`. A preference record gives two rows.
        train_on: every "assistant" turn, the "last" one, or "all" tokens. A message with
            `"weight": 0` is never trained.
        tools: JSON schemas or functions: one list for all chats, or one for each.
        template: a Jinja template's text, in place of the tokenizer's.
        template_options: the template's own variables, such as `{"enable_thinking": False}`.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer chat, "error" or "truncate".
    """
    check_choice("train_on", train_on, ("assistant", "last", "all"))
    renderer = Template(tokenizer, template, template_options)
    examples = cast("list[Example]", chats)
    own_tools = given_or_own(tools, examples, "tools")
    if tools is not None:
        check_depth(tools)
    transcripts: list[Transcript] = []
    numbers = []
    is_rejected = []
    for number, example in enumerate(examples):
        made = _transcripts(renderer, example, own_tools[number], f"Example {number}")
        for place, transcript in enumerate(made):
            transcripts.append(transcript)
            numbers.append(number)
            is_rejected.append(place > 0)
    example_ids = np.array(numbers, np.int64)
    texts = [transcript.text for transcript in transcripts]
    ids, offsets = ids_and_offsets(renderer.probe, texts)
    messages, trained = label_tokens(transcripts, offsets, train_on)
    if getattr(tokenizer, "sanitize_control_tokens", False):
        _check_not_sanitized(transcripts, ids.tolist(), example_ids)
    prefix = list(renderer.probe.prefix)
    # A chat gets its start token once: from its template, or as any plain text does.
    framed = [
        x.template is None and ids[n][: len(prefix)].tolist() != prefix
        for n, x in enumerate(transcripts)
    ]
    tokens = TokenBatch(
        probe=renderer.probe,
        own_ids=ids,
        layout=lay_out(
            renderer.probe,
            ids.lengths,
            framed=np.array(framed, bool),
            suffix=(),
            advice="or pass overflow='truncate'",
            padding_side=padding_side,
            max_length=max_length,
            overflow=overflow,
        ),
        texts=texts,
        columns={
            "message_ids": Column(ids.like(messages)),
            "trained": Column(ids.like(trained), False, "accent"),
        },
        offsets=offsets,
        example_ids=example_ids,
    )
    return EncodedChats(
        tokenizer=tokenizer,
        tokens=tokens,
        _train_on=train_on,
        _transcripts=transcripts,
        _is_rejected=np.array(is_rejected, bool),
    )


def _transcripts(
    template: Template, example: Example, tools: Tools | None, where: str
) -> list[Transcript]:
    """The example as rendered. A preference record gives two chats, the chosen one first."""
    others: list[Any] = [] if example.rejected is None else [example.rejected]
    template = template.with_options(example.template_options)
    tools = list(tools or ()) or None
    messages = cast("list[Message] | None", example.messages)
    if messages is not None:
        if example.is_trained is False and messages and messages[-1]["role"] != "assistant":
            return [transcribe(template, messages, tools, where, is_prompt=True, prompting=True)]
        chats = [transcribe(template, chat, tools, where) for chat in (messages, *others)]
    elif example.completion is None:
        raise InputError(
            f"{where} has neither messages nor a completion. Give a list of messages, each with "
            "its 'role' and 'content', or a record with 'messages', or with 'prompt' and "
            "'completion'."
        )
    elif tools or example.template_options:
        raise InputError(f"{where} is plain text, which has no place for tools. Give messages.")
    else:
        answers = example.completion, *others
        chats = [joined(template.tokenizer, example.text or "", x, where) for x in answers]
    if example.is_trained is False:
        return [replace(chat, messages=as_context(chat.messages)) for chat in chats]
    return chats


def _check_not_sanitized(
    chats: Sequence[Transcript], rows: list[list[int]], examples: np.ndarray
) -> None:
    for chat, ids, example in zip(chats, rows, examples, strict=True):
        how = {"return_dict": False, "add_generation_prompt": chat.is_prompt}
        if chat.template and ids != chat.template.apply(chat.messages, chat.tools, **how):
            raise InputError(
                f"Example {example} spells a control token, which this tokenizer encodes as plain "
                "text in a chat. Its tokens cannot be located: remove that text, or set "
                "tokenizer.sanitize_control_tokens = False."
            )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EncodedChats(Result):
    """Chats with their labels. Findings, steps and indexing count rows."""

    _train_on: str
    _transcripts: list[Transcript]
    _is_rejected: np.ndarray

    @cached_property
    def labels(self) -> torch.Tensor:
        """B×T: the id of each trained token, and -100 elsewhere. A model shifts them itself."""
        return self._tensor(self._labels)

    @cached_property
    def trained(self) -> torch.Tensor:
        """B×T, true on the tokens that have a label."""
        return self._tensor("trained")

    @cached_property
    def message_ids(self) -> torch.Tensor:
        """B×T: each token's message, and -100 between them. An answer has its stop token."""
        return self._tensor("message_ids")

    @property
    def roles(self) -> list[list[str]]:
        """For each row, the role of each message that `message_ids` numbers."""
        return [[message["role"] for message in chat.messages] for chat in self._transcripts]

    @property
    def _labels(self) -> Column:
        ids = self.tokens.own_ids
        trained = self.tokens.columns["trained"].flat
        return Column(ids.like(np.where(trained, ids.values, NONE)))

    def _feed_(self) -> Feed:
        return Feed(self.tokens, labels=self._labels)

    def _find_(self) -> Iterable[Finding]:
        tokens = self.tokens
        chats = self._transcripts
        examples = self._inputs_.examples
        yield from odd_tokens(self.tokenizer, tokens, chats)
        yield from turn_findings(tokens, chats, examples, self._is_rejected, self._train_on)
        yield from merged_answers(tokens, chats)
        yield from identical_pairs(tokens, self._is_rejected)

    def _left_out_(self) -> Iterable[Finding]:
        yield from super()._left_out_()
        yield from unanswered_prompts(self._transcripts)

    def _sizes_(self) -> Sizes:
        messages = self.tokens.real("message_ids")
        by_role = count_by_role(self.roles, messages, self.tokens.real("trained").values)
        return Sizes(*self._texts_and_lengths_(), by_role=by_role)

    def _story_(self, example: int) -> list[Step]:
        chat = self._transcripts[example]
        return chat_steps(self.tokens, example, chat, trained_turns(chat, self._train_on))

    def _example_names_(self) -> Sequence[str]:
        return list(map(chat_name, self._transcripts, self._is_rejected.tolist()))

    def _table_(self) -> Mapping[str, Any]:
        columns = dict(super()._table_())
        roles = self.roles
        owners = zip(columns["example"].tolist(), columns["message_ids"].tolist(), strict=True)
        return columns | {"role": [None if n == NONE else roles[row][n] for row, n in owners]}

    def _row_text_(self, row: int) -> str:
        return text_form(self.tokens, row)

    def _summary_(self) -> list[str]:
        trained = int(self.tokens.real("trained").values.sum())
        total = len(self.tokens.ids.values)
        return [*super()._summary_(), f"{trained:,} of {counted(total, 'token')} trained"]
