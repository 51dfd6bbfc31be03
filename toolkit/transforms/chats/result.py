"""`encode_chats`: chats as their template renders them, with a label on each token to be learned.

`reading` takes a chat in any shape, `tokens.chats` finds its turns, and `rule` labels the tokens.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, check_choice, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import NONE
from toolkit.core.types import Chats, Overflow, Side, Tools
from toolkit.masks.feed import Feed
from toolkit.reports.calls import Call, declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.chats.findings import RenderedText
from toolkit.tokens.chats.template import Template
from toolkit.tokens.chats.turns import Transcript
from toolkit.tokens.findings import token_findings
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.spelling import ids_and_offsets
from toolkit.transforms.chats.findings import identical_pairs, row_findings
from toolkit.transforms.chats.reading import as_example, listed_chats, transcripts_of, with_tools
from toolkit.transforms.chats.rule import TrainOn, label_tokens, trained_turns
from toolkit.transforms.chats.steps import chat_steps, text_form
from toolkit.transforms.result import Result


@declared(
    per_example=(),
    takes_records=True,
    kinds=(
        *("answer_cut", "content_dropped", "empty_answer", "no_stop_token", "no_trained_tokens"),
        *("pair_identical", "prompt_differs"),
    ),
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
    loaded = load_tokenizer(tokenizer)
    renderer = Template(loaded, template, template_options)
    examples = [as_example(item, n) for n, item in enumerate(listed_chats(chats)[0])]
    examples = with_tools(examples, tools)
    rows = [transcripts_of(renderer, example, n) for n, example in enumerate(examples)]
    transcripts = [transcript for row in rows for transcript in row]
    example_ids = np.repeat(np.arange(len(rows)), [len(row) for row in rows]).astype(np.int64)
    texts = [transcript.text for transcript in transcripts]
    ids, offsets = ids_and_offsets(renderer.probe, texts)
    messages, trained = label_tokens(transcripts, offsets, train_on)
    if getattr(loaded, "sanitize_control_tokens", False):
        _check_not_sanitized(renderer, transcripts, ids.tolist(), example_ids)
    prefix = list(renderer.probe.prefix)
    # A chat gets its start token once: from its template, or as any plain text does.
    framed = [
        not x.has_template and ids[n][: len(prefix)].tolist() != prefix
        for n, x in enumerate(transcripts)
    ]
    shared: dict[str, Any] = {
        "padding_side": padding_side,
        "max_length": max_length,
        "overflow": overflow,
    }
    tokens = TokenBatch(
        probe=renderer.probe,
        own_ids=ids,
        layout=lay_out(
            renderer.probe,
            ids.lengths,
            framed=np.array(framed, bool),
            suffix=(),
            advice="or pass overflow='truncate'",
            **shared,
        ),
        texts=texts,
        columns={
            "message_ids": Column(ids.like(messages)),
            "trained": Column(ids.like(trained), False, "accent"),
        },
        offsets=offsets,
        example_ids=example_ids,
    )
    arguments = {
        "chats": [x.messages if x == Example(messages=x.messages) else x for x in examples],
        "train_on": train_on,
        "template": template,
        "template_options": template_options and dict(template_options),
    }
    return EncodedChats(
        tokenizer=loaded,
        tokens=tokens,
        call=Call(encode_chats, tokenizer, arguments | shared),
        _settings=(train_on, template, renderer.options),
        _transcripts=transcripts,
        _is_rejected=np.diff(example_ids, prepend=-1) == 0,
    )


def _check_not_sanitized(
    template: Template, chats: Sequence[Transcript], rows: list[list[int]], examples: np.ndarray
) -> None:
    for chat, ids, example in zip(chats, rows, examples, strict=True):
        if chat.has_template and ids != template.apply(
            chat.messages, chat.tools, return_dict=False
        ):
            raise InputError(
                f"Example {example} spells a control token, which this tokenizer encodes as plain "
                "text in a chat. Its tokens cannot be located: remove that text, or set "
                "tokenizer.sanitize_control_tokens = False."
            )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EncodedChats(Result):
    """Chats with their labels. Findings, steps and indexing count rows."""

    _settings: tuple[str, str | None, Mapping[str, Any]]  # train_on, the template and its options
    _transcripts: list[Transcript]
    _is_rejected: np.ndarray

    @cached_property
    def labels(self) -> torch.Tensor:
        """B×T: the id of each trained token, and -100 elsewhere. A model shifts them itself."""
        return torch.as_tensor(self.tokens.padded(self._labels), device=self.device)

    @cached_property
    def trained(self) -> torch.Tensor:
        """B×T, true on the tokens that have a label."""
        return torch.as_tensor(self.tokens.padded("trained"), device=self.device)

    @cached_property
    def message_ids(self) -> torch.Tensor:
        """B×T: each token's message, and -100 between them. An answer has its stop token."""
        return torch.as_tensor(self.tokens.padded("message_ids"), device=self.device)

    @cached_property
    def example_ids(self) -> torch.Tensor:
        """B: the chat that each row was made from. A preference record has two rows."""
        return torch.tensor(self.tokens.example_ids, device=self.device)

    @property
    def roles(self) -> list[list[str]]:
        """For each row, the role of each message that `message_ids` numbers."""
        return [[message["role"] for message in chat.messages] for chat in self._transcripts]

    @property
    def _labels(self) -> Column:
        ids, trained = self.tokens.own_ids, self.tokens.columns["trained"].values.values
        return Column(ids.like(np.where(trained, ids.values, NONE)))

    def _feed_(self) -> Feed:
        return Feed(self.tokens, labels=self._labels)

    def _find_(self) -> Iterable[Finding]:
        (train_on, *source), tokens = self._settings, self.tokens
        template, rendered = Template(self.tokenizer, *source), RenderedText(self.tokenizer, tokens)
        owners = tokens.columns["message_ids"].values

        def is_meant(row: int, token: int, chars: tuple[int, int]) -> bool:
            chat = self._transcripts[row]
            if not chat.has_template and rendered.is_meant(row, token, chars):
                return True
            is_known = tokens.probe.byte_level or tokens.own_ids[row][token] != tokens.probe.unk_id
            return is_known and not chat.is_own_text(chars, int(owners[row][token]))

        advice = "Remove it from the message, or the model learns that turns end or begin there."
        yield from token_findings(
            tokens, expected=is_meant, special_advice=advice, cut_advice="shorten the chat"
        )
        for row, chat in enumerate(self._transcripts):
            for found in row_findings(template, tokens, row, chat, train_on):
                where = "In the rejected chat: " * bool(self._is_rejected[row])
                yield replace(found, message=where + found.message)
        yield from identical_pairs(tokens, self._is_rejected)

    def _story_(self, example: int) -> list[Step]:
        chat = self._transcripts[example]
        return chat_steps(self.tokens, example, chat, trained_turns(chat, self._settings[0]))

    def _example_names_(self) -> Sequence[str]:
        names = []
        for chat, is_rejected in zip(self._transcripts, self._is_rejected.tolist(), strict=True):
            asked = (x.text for x in chat.passages if chat.messages[x.message]["role"] == "user")
            name = "rejected: " * is_rejected + next(asked, chat.text)
            names.append(name if len(name) <= 60 else f"{name[:59]}…")
        return names

    def _table_(self) -> Mapping[str, Any]:
        columns, roles = dict(super()._table_()), self.roles
        owners = zip(columns["example"].tolist(), columns["message_ids"].tolist(), strict=True)
        return columns | {"role": [None if n == NONE else roles[row][n] for row, n in owners]}

    def _row_text_(self, row: int) -> str:
        return text_form(self.tokens, row)

    def _summary_(self) -> list[str]:
        trained, total = int(self.tokens.real("trained").values.sum()), len(self.tokens.ids.values)
        return [*super()._summary_(), f"{trained:,} of {counted(total, 'token')} trained"]
