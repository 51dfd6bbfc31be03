"""`privacy_masks`: tokenize prompts so that each token is secret or public, under the rule.

The algorithm is in `algorithms.privacy`, and the story in `stories.privacy_masks`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
import torch

from toolkit.algorithms import privacy
from toolkit.core import sample_texts
from toolkit.core.example import Example
from toolkit.core.findings import Finding, Severity, at_least
from toolkit.core.places import NONE, Place, Span
from toolkit.core.read_only import read_only
from toolkit.core.types import Chat, Chats, Overflow, Side, Spans, Texts, Tools
from toolkit.masks.feed import Feed
from toolkit.masks.rule import MaskRule, Token
from toolkit.records.secrets import MARKERS, has_entities, has_secret
from toolkit.reports import notations
from toolkit.reports.calls import Call, Edit, declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import SECRET, Column, TokenBatch
from toolkit.tokens.chats.chat_findings import chat_findings
from toolkit.tokens.chats.turns import Turn
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.inputs.markers import Markers, Prompt, checked_markers
from toolkit.transforms.inputs.prompts import (
    listed_prompts,
    read_prompts,
    token_chars,
    tokenize_apart,
)
from toolkit.transforms.masked import Masked, empty_rows, mask_of
from toolkit.transforms.result import completed
from toolkit.transforms.stories import privacy_masks as story
from toolkit.transforms.stories.privacy_edits import restated, with_secret
from toolkit.transforms.stories.privacy_findings import (
    READS,
    marker_findings,
    may_be_marked,
    record_findings,
)


def privacy_rule() -> MaskRule:
    """The picture, `dense()`, `mask_mod()` and the model's mask all come from this rule."""
    return _rule_of(privacy.may_attend)


@cache
def _rule_of(formula: Callable[..., torch.Tensor]) -> MaskRule:
    allows = partial(_on_tokens, formula)
    return MaskRule(allows, "the privacy rule", hides_secrets=True, from_columns=True)


def _on_tokens(formula: Callable[..., torch.Tensor], query: Token, key: Token) -> torch.Tensor:
    return formula(query.position, key.position, query.sensitive, key.sensitive, query.last)


def _fits(example: Example) -> bool:
    has_words = example.words is not None or example.sentences is not None
    has_spans = example.spans is not None and not has_entities(example)
    return has_spans or has_secret(example) or (not has_words and may_be_marked(example))


@declared(
    reads=READS,
    per_example=("spans", "completions", "tools"),
    listed=listed_prompts,
    fits=_fits,
    rank=60,
    rule=privacy_rule,
    sample={"prompts": sample_texts.PROMPTS},
    notations={
        "prompts": (notations.TEXT, notations.LINES, notations.CHAT),
        "completions": (notations.COMPLETIONS,),
    },
    restated=restated,
)
def privacy_masks(
    tokenizer: TokenizerLike,
    prompts: Texts | Chats,
    *,
    spans: Spans | Iterable[Spans | None] | None = None,
    markers: Markers = MARKERS,
    absorb_space: bool = True,
    add_special_tokens: bool = True,
    add_generation_prompt: bool = True,
    padding_side: Side = "left",
    max_length: int | None = None,
    overflow: Overflow = "error",
    completions: str | Chat | Iterable[str | Chat | Mapping[str, Any]] | None = None,
    tools: Tools | Iterable[Tools | None] | None = None,
    template_options: Mapping[str, object] | None = None,
) -> "PrivacyMasks":
    """Tokenize prompts and hide their secrets from the public tokens.

    With GPT-2, "I am <sensitive>Bo</sensitive>, hi" gives the tokens `I ␣am ␣Bo , ␣hi`, and ","
    cannot see "␣Bo".

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        prompts: one prompt or many. Each is a text, a list of chat messages, a record or a
            `tk.Example`. A chat's last message is its completion, if it is the assistant's.
        spans: the secrets' (start, end) in characters, for each prompt. Markers are then text.
        markers: what stands before and after a secret.
        absorb_space: move the space before a secret into it, and let the tokenizer add none at a
            secret's edge. This keeps the tokens that the model knows.
        add_special_tokens: add the tokenizer's own, such as a start token. A chat gets none.
        add_generation_prompt: end a chat with the header of the assistant's turn.
        padding_side: "left" or "right".
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error" or "truncate".
        completions: for training, each prompt's answer. It is followed by a stop token, sees the
            secrets as generated text does, and is all that is trained, but for its own secrets.
        tools: for chats, JSON schemas or functions: one list for all, or one for each.
        template_options: the chat template's own variables, such as `{"enable_thinking": False}`.
    """
    probe = probe_of(tokenizer)
    examples = cast("list[Example]", prompts)
    markers = checked_markers(markers)
    read = read_prompts(
        tokenizer,
        examples,
        spans,
        completions,
        tools,
        markers,
        add_generation_prompt,
        template_options,
    )
    cut = [prompt.absorbing_spaces() for prompt in read] if absorb_space else read
    ids, columns, offsets = tokenize_apart(probe, cut, with_offsets=probe.is_random)
    # A chat template writes the start token itself.
    framed = np.array([add_special_tokens and not p.is_rendered for p in read], bool)
    suffix = () if "completion" in columns else None  # a completion has its own stop token
    tokens = TokenBatch(
        probe=probe,
        own_ids=ids,
        layout=lay_out(
            probe,
            ids.lengths,
            framed=framed,
            suffix=suffix,
            padding_side=padding_side or "left",
            max_length=max_length,
            overflow=overflow,
        ),
        texts=[prompt.text for prompt in read],
        columns=columns,
        offsets=offsets or [partial(token_chars, probe, prompt) for prompt in cut],
    )
    return PrivacyMasks(
        tokenizer=tokenizer,
        tokens=tokens,
        rule=privacy_rule(),
        _markers=markers,
        _read=read,
        _cut=cut,
        _has_given_spans=[row is not None for row in spans or [None] * len(read)],
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PrivacyMasks(Masked):
    """Prompts with one flag for each token, under their `rule`. No T×T mask is stored."""

    _markers: Markers
    _read: list[Prompt]
    _cut: list[Prompt]  # the same, after spaces were absorbed
    _has_given_spans: list[bool]  # by the argument, which says that its markers are plain text

    edits = (Edit("mark_sensitive", "Mark as sensitive", spans=1),)

    @property
    def sensitive(self) -> torch.Tensor:
        """B×T, true on the tokens of secrets. It is read-only: a write would hide nothing."""
        return read_only(self._sensitive)

    @cached_property
    def _sensitive(self) -> torch.Tensor:
        return self._tensor(SECRET)

    @cached_property
    def labels(self) -> torch.Tensor | None:
        """B×T: the ids of each completion and its stop token. None without completions.

        Secrets have -100, as all other tokens do.
        """
        column = self._feed_().labels
        return None if column is None else self._tensor(column)

    def _feed_(self) -> Feed:
        feed = super()._feed_()
        columns = self.tokens.columns
        if "completion" not in columns:
            return feed
        ids = self.tokens.own_ids
        completion = columns["completion"].flat
        has_answer = np.array([bool(self._trained_turns(row)) for row in range(len(self))], bool)
        is_trained = completion & has_answer[ids.rows]
        is_trained &= privacy.trainable_tokens(columns[SECRET].flat, completion)
        labels = ids.like(np.where(is_trained, ids.values, NONE))
        return replace(feed, labels=Column(labels))

    def _trained_turns(self, row: int) -> Sequence[Turn]:
        chat = self._read[row].chat
        if chat is None or self._inputs_.examples[row].is_trained is False:
            return []
        return chat.turns[-1:] if chat.messages[-1].get("weight") != 0 else []

    def _at_least_(self, level: Severity) -> list[Finding]:
        """Only markers give errors, and the one info costs a second call of the tokenizer."""
        if level != "error":
            return at_least(completed(self, self._find_faults()), level)
        # Doubtful offsets are a warning that training can accept, but they may leak a secret.
        found = completed(self, self._marker_findings())
        return [x for x in found if x.severity == "error" or x.kind == "utf16_offsets"]

    def _marker_findings(self) -> Iterator[Finding]:
        for row, prompt in enumerate(self._read):
            example = self._inputs_.examples[row]
            has_spans = self._has_given_spans[row]
            yield from record_findings(example, prompt, self._markers, row, has_spans)
            yield from marker_findings(prompt, self._markers, row)

    def _find_(self) -> Iterable[Finding]:
        yield from self._find_faults()
        yield from story.differing_tokens(self.tokens.probe, self._cut, self.tokens.own_ids)

    def _find_faults(self) -> Iterator[Finding]:
        def is_templates(row: int, token: int, chars: Span) -> bool:
            prompt = self._read[row]
            is_stop = prompt.has_completion and token == self.tokens.layout.sizes[row] - 1
            return is_stop or prompt.is_template_text(chars)

        yield from token_findings(self.tokens, expected=is_templates, trained="completion")
        yield from self._marker_findings()
        for row, prompt in enumerate(self._read):
            if prompt.chat is not None:
                found = chat_findings(prompt.chat, self._trained_turns(row), row)
                yield from (replace(x, place=Place(row)) for x in found)  # theirs count the markers
        yield from empty_rows(mask_of(self))

    def _edited_call_(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        assert self.call is not None
        return with_secret(self.call, example, self._read[example], spans[0])

    def _opening_example_(self) -> int:
        """One with a warning, else the first with a secret."""
        if at_least(self.findings, "warning"):
            return super()._opening_example_()
        secret = self.tokens.real(SECRET)
        return next((row for row, _ in secret.where(secret.values)), 0)

    def _story_(self, example: int) -> list[Step]:
        return story.steps(mask_of(self), example, self._cut[example])
