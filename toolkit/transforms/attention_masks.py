"""Any attention mask: a FlexAttention `mask_mod` over tokenized texts, as a full result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core import sample_texts
from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief, check_choice, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.core.ragged import Ragged, expand
from toolkit.core.types import Overflow, Side, Texts
from toolkit.masks import rules
from toolkit.masks.feed import Feed
from toolkit.masks.mask_mods import (
    Documents,
    MaskMod,
    as_mask_rule,
    check_lengths,
    for_rows,
    leaves,
    opened,
)
from toolkit.masks.rule import MaskRule
from toolkit.reports.calls import declared
from toolkit.reports.panels import Strip
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch, tokenize_texts
from toolkit.tokens.layout import check_fits, lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.masked import Masked, empty_rows, mask_of
from toolkit.transforms.result import Result


@declared(
    reads=("text", "tokenized"),
    per_example=("position_ids",),
    for_all=("position_ids",),
    copied={"rule": opened},
    rule="rule",
    sample={"texts": sample_texts.TEXTS[-1]},
)
def attention_masks(
    tokenizer: TokenizerLike,
    texts: Texts | ArrayLike | Result,
    rule: MaskMod = rules.causal,
    *,
    position_ids: ArrayLike | None = None,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "AttentionMasks":
    """Lay a rule over texts, to see it, feed it to a model and prove it.

    With `tk.rules.sliding_window(2)`, each token of "a b c" sees itself and the one before it.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        texts: one example or many, as texts or as lists of ids, which get no added token. Or
            another result, whose labels are kept and whose secrets stay hidden.
        rule: FlexAttention's `mask_mod(b, h, q, k)`. `q` and `k` count an example's real tokens
            from 0, so padding never changes its meaning. It must be the same for every head.
        position_ids: for each example, each real token's position from 0, as a tree needs. By
            default they count on, and `tk.rules.documents` restarts them.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error" or "truncate".
    """
    function, source = opened(rule), texts if isinstance(texts, Result) else None
    if source is not None:
        tokens = _relaid(source, tokenizer, padding_side, max_length, overflow)
    else:
        tokens = _tokenize(
            tokenizer, texts, padding_side=padding_side, max_length=max_length, overflow=overflow
        )
    check_lengths(function, tokens.layout)
    positions = None if position_ids is None else _checked_positions(position_ids, tokens)
    packed = [leaf for leaf in leaves(function, required=True) if isinstance(leaf, Documents)]
    feed = Feed(tokens) if source is None else source._feed_()
    result = AttentionMasks(
        tokenizer=tokenizer,
        tokens=tokens,
        device=source.device if source is not None else torch.device("cpu"),
        rule=_keeping_secrets(as_mask_rule(function), feed),
        _function=function,
        _source=source,
        _labels=feed.labels,
        _positions=packed[0].positions(tokens.layout) if packed and not positions else positions,
    )
    mask_of(result).check()
    return result


def _keeping_secrets(rule: MaskRule, source: Feed) -> MaskRule:
    if source.mask is None or not source.mask.rule.hides_secrets:
        return rule
    return rule & source.mask.rule


def _tokenize(tokenizer: Any, examples: Any, **options: Any) -> TokenBatch:
    if not (examples and examples[0].tokenized):
        return tokenize_texts(tokenizer, examples, **options)
    probe, rows = probe_of(tokenizer), [(x.tokenized or {}).get("input_ids") for x in examples]
    ids = _whole_numbers(rows, "The ids", probe.size, "Give a text, or ids of this tokenizer.")
    for number, example in enumerate(examples):
        if not all(example.tokenized.get("attention_mask") or ()):
            raise InputError(f"Example {number} is padded already. Give its ids without padding.")
    layout = lay_out(probe, ids.lengths, framed=False, **options)
    return TokenBatch.of_ids(probe, ids, layout, [tokenizer.decode(row) for row in ids.tolist()])


def _relaid(
    source: Result, tokenizer: Any, padding_side: Side, max_length: int | None, overflow: str
) -> TokenBatch:
    """Another result's tokens, which keep its padding and its limit unless others are given."""
    tokens, layout = source.tokens, source.tokens.layout
    if tokenizer is not source.tokenizer and tokenizer.get_vocab() != source.tokenizer.get_vocab():
        raise InputError("That result was made with another tokenizer. Give result.tokenizer.")
    check_choice("padding_side", padding_side, ("left", "right", None))
    check_choice("overflow", overflow, ("error", "truncate"))
    layout = replace(layout, padding_side=padding_side or layout.padding_side)
    if max_length is not None and check_integer("max_length", max_length, 1) < layout.width:
        layout = check_fits(replace(layout, limit=max_length, min_width=0), overflow)
    return replace(tokens, layout=layout)


def _whole_numbers(rows: list[Any], name: str, limit: int, advice: str) -> Ragged:
    listed = [
        as_list(row, f"{name} of example {n}", "a list of whole numbers")
        for n, row in enumerate(rows)
    ]
    for example, row in enumerate(listed):
        for value in (x for x in row if not (isinstance(x, Integral) and 0 <= int(x) < limit)):
            raise InputError(f"{name} of example {example} hold {brief(value)}. {advice}")
    return Ragged.from_lists(listed)


def _checked_positions(rows: Any, tokens: TokenBatch) -> Ragged:
    """Each example's list may have the batch's padding, or be as long as its text before a cut."""
    layout = tokens.layout
    positions = _whole_numbers(rows, "The position_ids", 2**31, "Give whole numbers from 0.")
    for example in np.flatnonzero(
        ~np.isin(positions.lengths, layout.width)
        & (positions.lengths != layout.lengths)
        & (positions.lengths != layout.sizes + layout.added)
    ):
        raise InputError(
            f"Example {example} has {counted(layout.lengths[example], 'token')} and "
            f"{positions.lengths[example]:,} position_ids. Give one for each token, with those "
            "that the tokenizer adds."
        )
    skipped = np.where(
        positions.lengths == layout.width,
        layout.begin,
        layout.skipped * (positions.lengths != layout.lengths),
    )
    first = positions.bounds[:-1] + skipped
    return tokens.ids.like(positions.values[expand(first, first + layout.lengths).values])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AttentionMasks(Masked):
    """Texts under a `rule` of your own. No T×T mask is stored."""

    _function: MaskMod
    _source: Result | None
    _labels: Column | None
    _positions: Ragged | None

    @cached_property
    def position_ids(self) -> torch.Tensor:
        """B×T: each real token's position from 0, and 0 on padding."""
        positions = self._positions or self.tokens.ids.like(self.tokens.ids.positions)
        return self._tensor_(self.tokens.layout.padded(positions, 0))

    @cached_property
    def labels(self) -> torch.Tensor | None:
        """B×T label ids, if this was made from a result that has them."""
        if self._labels is None:
            return None
        return self._tensor_(self._labels)

    def _feed_(self) -> Feed:
        names = None if self._source is None else getattr(self._source, "label_names", None)
        return replace(
            super()._feed_(), labels=self._labels, label_names=names, positions=self._positions
        )

    def _take_(self, rows: np.ndarray) -> Self:
        taken, function = super()._take_(rows), for_rows(self._function, rows)
        source = None if self._source is None else self._source._take_(rows)
        feed = Feed(taken.tokens) if source is None else source._feed_()
        if (call := taken.call) is not None:
            changes: dict[str, Any] = {"rule": function} | (
                {"texts": source} if source is not None else {}
            )
            if call.arguments["position_ids"] is not None and taken._positions is not None:
                changes["position_ids"] = taken._positions.tolist()  # its padding is another now
            call = call.with_arguments(**changes)
        rule = _keeping_secrets(as_mask_rule(function), feed)
        return replace(taken, rule=rule, call=call, _function=function, _source=source)

    def _find_(self) -> Iterable[Finding]:
        source, tokens = self._source, self.tokens
        # Ids have no text that could spell a special token by mistake.
        own = token_findings(tokens, expected=lambda row, token, chars: chars[0] == chars[1])
        if source is None:
            yield from own
        else:
            cut = tokens.layout.kept < source.tokens.layout.kept
            yield from (x for x in own if x.kind == "truncated" and cut[x.example])
            shifts = (tokens.layout.text_begin - tokens.layout.skipped) - (
                source.tokens.layout.text_begin - source.tokens.layout.skipped
            )
            yield from (
                _shifted(found, shifts)
                for found in source.findings
                if found.kind != "empty_attention_row"
            )
            if source._feed_().bias is not None:
                message = (
                    "Only the tokens of the given result are used, so its relations steer nothing."
                )
                yield Finding("unread_field", "warning", message, Place(0))
        yield from empty_rows(mask_of(self))

    def _story_(self, example: int) -> list[Step]:
        first, *rest = super()._story_(example)
        strip = first.panels[0]
        assert isinstance(strip, Strip)
        counts = replace(
            strip, title="Tokens, as q and k count them", notes=[*map(str, range(len(strip)))]
        )
        panels = [counts]
        if self._positions is not None:
            notes = [*map(str, self._positions[example].tolist())]
            panels.append(replace(strip, title="Tokens, with their position ids", notes=notes))
        sentence = f"The rule numbers this example's {counted(len(strip), 'token')} from 0."
        return [Step("Tokens", sentence, panels), *rest]

    def _summary_(self) -> list[str]:
        return [*super()._summary_(), f"rule: {self.rule.name}"]


def _shifted(finding: Finding, shifts: np.ndarray) -> Finding:
    """The finding in a batch that is padded otherwise."""
    if (tokens := finding.place.tokens) is None:
        return finding
    start, end = (max(edge + int(shifts[finding.example]), 0) for edge in tokens)
    return replace(finding, place=replace(finding.place, tokens=(start, end) if end else None))
