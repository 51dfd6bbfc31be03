"""FlexAttention's rules as objects that can be named, checked, sliced, pickled and taken apart."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_
from typing import Any, Self

import numpy as np
import torch
from torch.nn.attention.flex_attention import and_masks, or_masks

from toolkit.core.arguments import as_list, is_listlike
from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.ragged import Ragged, expand
from toolkit.masks.rule import MaskRule
from toolkit.tokens.layout import Layout

MaskMod = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True, repr=False)
class SlidingWindow:
    """Each token sees itself and the few before it."""

    size: int

    def __call__(self, b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
        return (k <= q) & (k > q - self.size)

    def __repr__(self) -> str:
        return f"tk.rules.sliding_window({self.size})"


@dataclass(frozen=True, repr=False)
class _WithLengths:
    """`lengths` has one entry for all examples, or if `per_example`, one for each."""

    lengths: Any
    per_example: bool
    table: torch.Tensor = field(compare=False)

    def to(self, device: Any) -> Self:
        return replace(self, table=self.table.to(device))

    def each(self, count: int) -> list[Any]:
        if self.per_example and len(self.lengths) != count:
            raise InputError(
                f"{name_of(self)} has lengths for {counted(len(self.lengths), 'example')}, and "
                f"there are {count:,}. Give one entry for each, or one for all."
            )
        return self.lengths if self.per_example else [self.lengths] * count

    def __repr__(self) -> str:
        return f"tk.rules.{type(self).__name__.lower()}({self.lengths})"


class Prefix(_WithLengths):
    """The first tokens are seen by all, and the others are causal."""

    @classmethod
    def of(cls, lengths: Any) -> Self:
        each = is_listlike(lengths)
        listed = [_length(x, 0) for x in (as_list(lengths, "lengths") if each else [lengths])]
        return cls(listed if each else listed[0], each, torch.tensor(listed))

    def __call__(self, b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
        return (k <= q) | (k < self.table[b if self.per_example else 0])

    def check(self, layout: Layout) -> None:
        sizes = (layout.sizes + layout.added).tolist()
        for example, (length, size) in enumerate(zip(self.each(len(sizes)), sizes, strict=True)):
            if self.per_example and length > size:
                raise InputError(
                    f"Example {example} has {counted(size, 'token')}, and a prefix of {length:,}. "
                    "Count the prefix in tokens."
                )


class Documents(_WithLengths):
    """Each token sees itself and the earlier tokens of its own document."""

    @classmethod
    def of(cls, lengths: Any) -> Self:
        listed = as_list(lengths, "lengths", "the length of each document")
        each = any(map(is_listlike, listed))
        rows = [
            [_length(x, 1) for x in as_list(row, "lengths")]
            for row in (listed if each else [listed])
        ]
        # For each token, where its document starts.
        starts = [np.repeat(np.cumsum(row, dtype=np.int64) - row, row).tolist() for row in rows]
        table = np.pad(Ragged.from_lists(starts).padded(0), ((0, 0), (0, 1)))
        return cls(rows if each else rows[0], each, torch.from_numpy(table))

    def __call__(self, b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
        # FlexAttention may ask past the end of a block.
        query = q.clamp(max=self.table.shape[1] - 1)
        return (k <= q) & (
            k >= (self.table[b, query] if self.per_example else self.table[0][query])
        )

    def check(self, layout: Layout) -> None:
        for example, lengths in enumerate(self.each(len(layout.sizes))):
            real, whole = layout.lengths[example], (layout.sizes + layout.added)[example]
            if sum(lengths) != real and (sum(lengths) != whole or layout.skipped[example]):
                raise InputError(
                    f"Example {example} has {counted(real, 'token')}, and its documents add up to "
                    f"{sum(lengths):,}. Count each document's tokens, with those that the "
                    "tokenizer adds."
                )

    def positions(self, layout: Layout) -> Ragged:
        tokens = expand(np.zeros_like(layout.lengths), layout.lengths)
        starts = self.table.cpu().numpy()[tokens.rows * self.per_example, tokens.values]
        return tokens.like(tokens.values - starts)


def _length(value: Any, least: int) -> int:
    return check_integer("A length", value.item() if hasattr(value, "item") else value, least)


@dataclass(frozen=True, repr=False)
class Combined:
    """What torch's `and_masks` or `or_masks` gives, with its parts in sight."""

    needs_all: bool
    parts: tuple[Any, ...]

    def __call__(self, b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
        return reduce(and_ if self.needs_all else or_, [part(b, h, q, k) for part in self.parts])

    def to(self, device: Any) -> Self:
        return replace(self, parts=to_device(self.parts, device))

    def __repr__(self) -> str:
        return f"{'and' if self.needs_all else 'or'}_masks({', '.join(map(code_of, self.parts))})"


@dataclass(frozen=True, eq=False, repr=False)
class OnRows:
    """A rule that was written for a whole batch, for some of its rows."""

    rule: Any
    rows: torch.Tensor

    def __call__(self, b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
        return self.rule(self.rows[b], h, q, k)

    def to(self, device: Any) -> "OnRows":
        return OnRows(*to_device((self.rule, self.rows), device))

    def __repr__(self) -> str:
        rows = f"b.new_tensor({self.rows.tolist()})"
        return f"lambda b, h, q, k: {code_of(self.rule)}({rows}[b], h, q, k)"


def opened(rule: Any) -> Any:
    """The rule, with torch's combinations taken apart. A `BlockMask` gives its function."""
    rule = getattr(rule, "mask_mod", rule)
    rule = getattr(rule, "on_real_tokens", rule)
    if not callable(rule):
        raise InputError(
            f"rule is {brief(rule)}. Give a function of (b, h, q, k), such as tk.rules.causal or "
            "tk.rules.sliding_window(4)."
        )
    for needs_all, combine in (True, and_masks), (False, or_masks):
        if getattr(rule, "__code__", None) is combine().__code__:
            parts = inspect.getclosurevars(rule).nonlocals.get("mask_mods")
            return Combined(needs_all, tuple(map(opened, parts))) if parts else rule
    return rule


def leaves(rule: Any, *, required: bool = False) -> Iterator[Any]:
    """The rules that are combined in this one; if `required`, only those that every cell obeys."""
    if not isinstance(rule, Combined):
        yield rule
    elif rule.needs_all or not required:
        for part in rule.parts:
            yield from leaves(part, required=required)


def check_lengths(rule: Any, layout: Layout) -> None:
    """Refuse a prefix or documents that do not fit these rows."""
    for leaf in leaves(rule):
        if isinstance(leaf, Prefix | Documents):
            leaf.check(layout)


def for_rows(rule: Any, rows: np.ndarray) -> Any:
    """The rule for a batch that holds only these rows."""
    if isinstance(rule, Combined):
        return replace(rule, parts=tuple(for_rows(part, rows) for part in rule.parts))
    if isinstance(rule, Prefix | Documents):
        return (
            rule.of([rule.lengths[row] for row in rows]) if rule.per_example and len(rows) else rule
        )
    if isinstance(rule, OnRows):
        return OnRows(rule.rule, rule.rows[rows])
    return rule if code_of(rule).startswith("tk.rules.") else OnRows(rule, torch.tensor(rows))


def code_of(rule: Any) -> str:
    """Python that gives the rule, where its own functions are defined."""
    if isinstance(rule, SlidingWindow | _WithLengths | Combined | OnRows):
        return repr(rule)
    name = getattr(rule, "__name__", "")
    own = getattr(rule, "__module__", None) == "toolkit.masks.rules"
    return f"tk.rules.{name}" if own else name if name.isidentifier() else "rule"


def name_of(rule: Any) -> str:
    """A short name, which is the same on every run."""
    if isinstance(rule, OnRows):
        return name_of(rule.rule)
    if isinstance(rule, Combined):
        names = (f"({name_of(x)})" if isinstance(x, Combined) else name_of(x) for x in rule.parts)
        return (" and " if rule.needs_all else " or ").join(names)
    name = code_of(rule).removeprefix("tk.rules.")
    return (
        "your rule" if name == "rule" else name if len(name) <= 40 else f"{name.split('(')[0]}(…)"
    )


def as_mask_rule(rule: Any) -> MaskRule:
    """The contract, from an `opened` function. Its docstring's first line says what it means."""
    if isinstance(rule, Combined):
        parts = tuple(map(as_mask_rule, rule.parts))
        return MaskRule.of_mask_mod(rule, name_of(rule), parts=parts, needs_all=rule.needs_all)
    source = rule.rule if isinstance(rule, OnRows) else rule
    meaning = inspect.getdoc(getattr(source, "func", source)) or ""
    return MaskRule.of_mask_mod(rule, name_of(rule), meaning=meaning.partition("\n")[0])
