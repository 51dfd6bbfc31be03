"""`privacy_masks`: tokenize prompts so that each token is secret or public, under the rule."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from toolkit.core.example import Example
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import NONE, Span
from toolkit.core.read_only import read_only
from toolkit.core.types import Chat, Chats, Overflow, Side, Spans, Texts, Tools
from toolkit.masks.feed import Feed
from toolkit.reports.calls import Call, Edit, declared
from toolkit.reports.report import DIGESTED_CELLS, Step
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.chats.template import Template
from toolkit.tokens.findings import token_findings
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.probe import probe_of
from toolkit.transforms.masked import Masked, empty_rows, mask_of
from toolkit.transforms.privacy import prompts as reading
from toolkit.transforms.privacy.answers import answer_findings
from toolkit.transforms.privacy.findings import marker_findings, record_findings
from toolkit.transforms.privacy.markers import Markers, Prompt, checked_markers
from toolkit.transforms.privacy.rule import privacy_rule
from toolkit.transforms.privacy.steps import privacy_steps, role_table
from toolkit.transforms.result import Result


@declared(
    per_example=("spans", "completions", "tools"),
    input_names=("prompt", "messages", "text"),
    other_names={"completion": "completions"},
    rule=privacy_rule,
    kinds=(
        *("ignored_marker", "ignored_spans", "near_miss_marker", "nested_marker", "stray_marker"),
        *("tokens_differ", "unclosed_marker"),
    ),
)
def privacy_masks(
    tokenizer: TokenizerLike,
    prompts: Texts | Chats,
    *,
    spans: Spans | Iterable[Spans | None] | None = None,
    markers: Markers = ("<sensitive>", "</sensitive>"),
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
        prompts: one prompt or many. Each is a text, a `tk.Example` or a list of chat messages.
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
            secrets as generated text does, and is all that is trained.
        tools: for chats, JSON schemas or functions: one list for all, or one for each.
        template_options: the chat template's own variables, such as `{"enable_thinking": False}`.
    """
    loaded, markers = load_tokenizer(tokenizer), checked_markers(markers)
    probe = probe_of(loaded)
    template = Template(loaded, None, template_options)
    per_example = {"spans": spans, "completions": completions, "tools": tools}
    given, read = reading.read_prompts(
        template, prompts, per_example, markers, add_generation_prompt
    )
    cut = [prompt.absorbing_spaces() for prompt in read] if absorb_space else read
    ids, columns, offsets = reading.tokenize_apart(probe, cut, with_offsets=probe.is_random)
    # A chat template writes the start token itself.
    framed = np.array([add_special_tokens and p.chat is None for p in read], bool)
    suffix = () if "completion" in columns else None  # a completion has its own stop token
    shared: dict[str, Any] = {
        "padding_side": "left" if padding_side is None else padding_side,
        "max_length": max_length,
        "overflow": overflow,
    }
    tokens = TokenBatch(
        probe=probe,
        own_ids=ids,
        layout=lay_out(probe, ids.lengths, framed=framed, suffix=suffix, **shared),
        texts=[prompt.text for prompt in read],
        columns=columns,
        offsets=offsets or [partial(reading.token_chars, probe, prompt) for prompt in cut],
    )
    arguments = {
        **given,
        "markers": markers,
        "absorb_space": absorb_space,
        "add_special_tokens": add_special_tokens,
        "add_generation_prompt": add_generation_prompt,
        "template_options": template.options or None,
    }
    call = Call(privacy_masks, tokenizer, arguments | shared)
    return PrivacyMasks(
        tokenizer=loaded, tokens=tokens, call=call, rule=privacy_rule(), _read=read, _cut=cut
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PrivacyMasks(Masked):
    """Prompts with one flag for each token. The T×T mask is built only on request."""

    call: Call
    _read: list[Prompt]
    _cut: list[Prompt]  # the same, after spaces were absorbed

    edits = (Edit("mark_sensitive", "Mark as sensitive", spans=1),)

    @property
    def sensitive(self) -> torch.Tensor:
        """B×T, true on the tokens of secrets. It is read-only: a write would hide nothing."""
        return read_only(self._sensitive)

    @cached_property
    def _sensitive(self) -> torch.Tensor:
        return torch.as_tensor(self.tokens.padded("sensitive"), device=self.device)

    @cached_property
    def labels(self) -> torch.Tensor | None:
        """B×T: the ids of each completion and its stop token, and -100 elsewhere. None without."""
        if (column := self._feed_().labels) is None:
            return None
        return torch.as_tensor(self.tokens.padded(column), device=self.device)

    def _feed_(self) -> Feed:
        if (completion := self.tokens.columns.get("completion")) is None:
            return super()._feed_()
        ids = self.tokens.own_ids
        labels = ids.like(np.where(completion.values.values, ids.values, NONE))
        return replace(super()._feed_(), labels=Column(labels))

    def _errors_(self) -> list[Finding]:
        return at_least(self._marker_findings(), "error")

    def _marker_findings(self) -> Iterator[Finding]:
        prompts, spans, markers = map(
            self.call.arguments.__getitem__, ("prompts", "spans", "markers")
        )
        for example, (given, prompt) in enumerate(zip(prompts, self._read, strict=True)):
            if spans and spans[example] is not None:  # its markers are plain text
                continue
            if isinstance(given, Example) and given.messages is None:
                yield from record_findings(given, prompt, markers, example)
            if getattr(given, "spans", None) is None:
                yield from marker_findings(prompt, markers, example)

    def _find_(self) -> Iterable[Finding]:
        def is_templates(row: int, token: int, chars: Span) -> bool:
            prompt = self._read[row]
            is_stop = prompt.has_completion and token == self.tokens.layout.sizes[row] - 1
            return is_stop or prompt.is_template_text(chars)

        yield from token_findings(self.tokens, expected=is_templates)
        yield from self._marker_findings()
        yield from reading.differing_tokens(self.tokens.probe, self._cut, self.tokens.own_ids)
        template = Template(self.tokenizer, None, self.call.arguments["template_options"])
        yield from answer_findings(template, self.tokens, self._read)
        yield from empty_rows(mask_of(self))

    def _edited_call_(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        return reading.with_secret(self.call, example, self._read[example], spans[0])

    def _opening_example_(self) -> int:
        """One with a warning, else the first with a secret."""
        if at_least(self.findings, "warning"):
            return super()._opening_example_()
        secret = self.tokens.real("sensitive")
        return next((row for row, _ in secret.where(secret.values)), 0)

    def _story_(self, example: int) -> list[Step]:
        return privacy_steps(mask_of(self), example, self._cut[example])

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        if len(self) * self.tokens.layout.width**2 <= DIGESTED_CELLS:
            return {**Result._arrays_(self), "dense": mask_of(self).dense().numpy()}
        table = role_table(mask_of(self).rule)
        return super()._arrays_() if table is None else {**Result._arrays_(self), "rule": table}
