"""The feed: a token batch and all else that a model is given. Models and proofs take only this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeGuard

import numpy as np

from toolkit.core.errors import InputError, described
from toolkit.core.findings import Finding, refuse_errors
from toolkit.core.ragged import Ragged
from toolkit.masks.bias import Bias
from toolkit.masks.mask import Mask
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch


@dataclass(frozen=True, eq=False)
class Feed:
    """A result makes one, and so do a collator's rows and a user's batch.

    Attributes:
        mask: a rule over these tokens. None leaves the model its own mask.
        bias: what is added to attention scores.
        labels: label ids, not shifted.
        label_names: the names behind those ids, if they are classes.
        positions: each real token's position from 0. None counts them in order.
        inputs: the model's arguments, once they are settled, as they are in a user's batch.
    """

    tokens: TokenBatch
    mask: Mask | None = None
    bias: Bias | None = None
    labels: Column | None = None
    label_names: tuple[str, ...] | None = None
    positions: Ragged | None = None
    inputs: Mapping[str, Any] | None = None

    @cached_property
    def real(self) -> np.ndarray:
        """B×T, false on padding. A user's batch marks its own in a column."""
        marked = "padding" in self.tokens.columns
        return ~self.tokens.padded("padding") if marked else self.tokens.layout.real

    def steered(self, heads: Any = None, bias: Any = None, restrict: Any = False) -> "Feed":
        """The same, with the caller's options for its bias."""
        options = {"heads": heads, "weights": bias, "restrict": bool(restrict)}
        return replace(self, bias=self.bias and replace(self.bias, **options))

    def padded_left(self) -> "Feed":
        tokens = replace(self.tokens, layout=replace(self.tokens.layout, padding_side="left"))
        return replace(self, tokens=tokens, mask=self.mask and Mask(self.mask.rule, tokens))


class Source(Protocol):
    """What models and proofs need of a transform's result."""

    @property
    def findings(self) -> list[Finding]: ...
    def _errors_(self) -> list[Finding]: ...
    def _feed_(self) -> Feed: ...
    def model_inputs(self, model: Any) -> dict[str, Any]: ...
    def steps(self, example: int) -> Sequence[Step]: ...
    def _table_(self) -> Mapping[str, Any]: ...
    def to_dict(self, *, check: bool) -> dict[str, list[Any]]: ...


def is_source(value: Any) -> TypeGuard[Source]:
    return all(hasattr(type(value), name) for name in ("_feed_", "_errors_", "model_inputs"))


def feed_of(source: Source, check: bool = True) -> Feed:
    if check:
        refuse_errors(source._errors_())
    return source._feed_()


def private_feed(masks: Any, check: bool) -> Feed:
    """The feed of a result that has secrets."""
    if not is_source(masks) or "sensitive" not in masks._feed_().tokens.columns:
        given = type(masks).__name__ if is_source(masks) else described(masks)
        raise InputError(
            f"masks is {given}. Give the model first, then the result of tk.privacy_masks."
        )
    return feed_of(masks, check)
