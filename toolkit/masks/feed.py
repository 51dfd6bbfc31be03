"""The feed: a token batch and all else that a model is given. Models and proofs take only this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypeGuard

import numpy as np
import torch

from toolkit.algorithms import relations
from toolkit.core.arguments import as_list
from toolkit.core.devices import Device
from toolkit.core.errors import InputError, check_integer, described
from toolkit.core.findings import Finding, Severity, refuse_errors
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.mask import Mask
from toolkit.reports.calls import Call
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch


@dataclass(frozen=True, eq=False)
class Bias:
    """Named rectangles of cells, and how they are to steer a model's attention.

    `rectangles` has (row, top, bottom, left, right, id) in the batch's columns, as painted.
    `names[i]` has the id `i + 1`. `heads`, `weights` and `restrict` are the caller's options, which
    only a model can check.
    """

    rectangles: np.ndarray
    names: tuple[str, ...]
    binary: bool = False  # the matrix shows every id as 1
    heads: Any = None
    weights: Any = None
    restrict: bool = False


@dataclass(frozen=True, eq=False)
class Annotation:
    """The relations that are known between a batch's tokens, to hold a model's attention against.

    Attributes:
        tokens: the batch, with its words if they are known.
        spans: each relation's head start and end, and its tail start and end, as columns.
        kinds: the index of each relation's name in `names`.
    """

    tokens: TokenBatch
    spans: Ragged
    kinds: Ragged
    names: tuple[str, ...]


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
        annotation: gives the relations, if there are any. No model is fed these.
    """

    tokens: TokenBatch
    mask: Mask | None = None
    bias: Bias | None = None
    labels: Column | None = None
    label_names: tuple[str, ...] | None = None
    positions: Ragged | None = None
    inputs: Mapping[str, Any] | None = None
    annotation: Callable[[], Annotation | None] | None = None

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
    @property
    def call(self) -> Call | None: ...
    def _at_least_(self, level: Severity) -> list[Finding]: ...
    def _feed_(self) -> Feed: ...
    def _take_(self, rows: np.ndarray) -> "Source": ...
    def model_inputs(self, model: Any) -> dict[str, Any]: ...
    def steps(self, example: int) -> Sequence[Step]: ...
    def _table_(self) -> Mapping[str, Any]: ...
    def to_dict(self, *, check: bool) -> dict[str, list[Any]]: ...


def is_source(value: Any) -> TypeGuard[Source]:
    return all(hasattr(type(value), name) for name in ("_feed_", "_at_least_", "model_inputs"))


def feed_of(source: Source, check: bool = True) -> Feed:
    if check:
        refuse_errors(source._at_least_("error"))
    return source._feed_()


def private_feed(masks: Any, check: bool) -> Feed:
    """The feed of a result that has secrets."""
    if not is_source(masks) or "sensitive" not in masks._feed_().tokens.columns:
        given = type(masks).__name__ if is_source(masks) else described(masks)
        raise InputError(
            f"masks is {given}. Give the model first, then the result of tk.privacy_masks."
        )
    return feed_of(masks, check)


def paint(shape: tuple[int, int], rectangles: np.ndarray, device: Device = "cpu") -> torch.Tensor:
    """B×T×T int64 on that device, from rows of (example, top, bottom, left, right, value)."""
    if str(device) == "cpu":  # where NumPy's zeros and slices are far cheaper
        return torch.from_numpy(relations.paint(rectangles, shape))
    zeros = partial(torch.zeros, dtype=torch.int64, device=device)
    return relations.paint(rectangles, shape, zeros)


def on_heads(matrix: torch.Tensor, num_heads: int, heads: Sequence[int]) -> torch.Tensor:
    """B×H×T×T: each example's matrix on the chosen heads, and zeros on the others."""
    check_integer("num_heads", num_heads, 1)
    chosen = [check_integer("A head", h, 0) for h in as_list(heads, "heads", "a list, such as [0]")]
    if max(chosen, default=0) >= num_heads:
        raise InputError(
            f"There is no head {max(chosen)} among {num_heads}. Give 0 to {num_heads - 1}."
        )
    check_size((len(matrix), num_heads, *matrix.shape[1:]), matrix.element_size())
    return relations.head_mask(matrix, num_heads, chosen, matrix.new_zeros)
