"""`attention_masks`: any FlexAttention `mask_mod` over tokenized texts, as a full result.

The built-in rules are in `algorithms.mask_rules`, and the story in `stories.attention_masks`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core import sample_texts
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.ragged import Ragged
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
)
from toolkit.masks.rule import MaskRule
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column
from toolkit.tokens.loading import TokenizerLike
from toolkit.transforms.inputs.rows import (
    checked_positions,
    from_examples,
    from_result,
    listed_rows,
)
from toolkit.transforms.masked import Masked, empty_rows, mask_of
from toolkit.transforms.result import CPU, Result
from toolkit.transforms.stories import attention_masks as story


@declared(
    reads=("text", "tokenized"),
    per_example=("position_ids",),
    listed=listed_rows,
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
    source = texts if isinstance(texts, Result) else None
    options: dict[str, Any] = {
        "padding_side": padding_side,
        "max_length": max_length,
        "overflow": overflow,
    }
    if source is None:
        tokens = from_examples(tokenizer, cast("list[Example]", texts), **options)
    else:
        tokens = from_result(tokenizer, source, **options)
    check_lengths(rule, tokens.layout)
    positions = None if position_ids is None else checked_positions(position_ids, tokens)
    packed = [leaf for leaf in leaves(rule, required=True) if isinstance(leaf, Documents)]
    feed = Feed(tokens) if source is None else source._feed_()
    result = AttentionMasks(
        tokenizer=tokenizer,
        tokens=tokens,
        device=CPU if source is None else source.device,
        rule=_keeping_secrets(as_mask_rule(rule), feed),
        _function=rule,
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
        return self._tensor(self.tokens.layout.padded(positions, 0))

    @cached_property
    def labels(self) -> torch.Tensor | None:
        """B×T label ids, if this was made from a result that has them."""
        if self._labels is None:
            return None
        return self._tensor(self._labels)

    def _feed_(self) -> Feed:
        names = None if self._source is None else getattr(self._source, "label_names", None)
        return replace(
            super()._feed_(), labels=self._labels, label_names=names, positions=self._positions
        )

    def _take_(self, rows: np.ndarray) -> Self:
        taken = super()._take_(rows)
        function = for_rows(self._function, rows)
        source = None if self._source is None else self._source._take_(rows)
        feed = Feed(taken.tokens) if source is None else source._feed_()
        if (call := taken.call) is not None:
            changes: dict[str, Any] = {"rule": function}
            if source is not None:
                changes["texts"] = source
            if call.arguments["position_ids"] is not None and taken._positions is not None:
                changes["position_ids"] = taken._positions.tolist()  # its padding is another now
            call = call.with_arguments(**changes)
        rule = _keeping_secrets(as_mask_rule(function), feed)
        return replace(taken, rule=rule, call=call, _function=function, _source=source)

    def _find_(self) -> Iterable[Finding]:
        yield from story.findings(self.tokens, self._source)
        yield from empty_rows(mask_of(self))

    def _story_(self, example: int) -> list[Step]:
        return story.steps(mask_of(self), example, self._positions)

    def _summary_(self) -> list[str]:
        return [*super()._summary_(), f"rule: {self.rule.name}"]
