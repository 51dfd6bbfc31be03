"""FlexAttention's rules, so that they can be named, checked, sliced, pickled and taken apart."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.flex_attention import and_masks, or_masks

from toolkit.algorithms.mask_rules import document_positions
from toolkit.algorithms.ranges import running_total
from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.ragged import Ragged, expand
from toolkit.masks.rule import MaskRule
from toolkit.tokens.layout import Layout

MaskMod = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
_COMBINATIONS = {True: and_masks().__code__, False: or_masks().__code__}  # by `needs_all`


@dataclass(frozen=True, repr=False)
class BuiltIn:
    """A `formula` of `rules.py`, with the call that made it, since a closure cannot be pickled.

    With `per_example`, the `argument` has an entry for each example.
    """

    formula: MaskMod = field(compare=False)
    maker: Callable[[Any], MaskMod]
    argument: Any
    per_example: bool = False

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return self.formula(b, h, q, k)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.maker, (self.argument,)

    def __repr__(self) -> str:
        return f"tk.rules.{self.maker.__name__}({self.argument})"

    def to(self, device: torch.device) -> Self:
        return replace(self, formula=to_device(self.formula, device))

    def each(self, count: int) -> list[Any]:
        """The argument for each of that many examples."""
        if self.per_example and len(self.argument) != count:
            raise InputError(
                f"{name_of(self)} has lengths for {counted(len(self.argument), 'example')}, and "
                f"there are {count:,}. Give one entry for each, or one for all."
            )
        return self.argument if self.per_example else [self.argument] * count

    def check(self, layout: Layout) -> None:
        """Refuse an argument that does not fit these rows."""


class Prefix(BuiltIn):
    def check(self, layout: Layout) -> None:
        sizes = (layout.sizes + layout.added).tolist()
        for example, (length, size) in enumerate(zip(self.each(len(sizes)), sizes, strict=True)):
            if self.per_example and length > size:
                raise InputError(
                    f"Example {example} has {counted(size, 'token')}, and a prefix of {length:,}. "
                    "Count the prefix in tokens."
                )


class Documents(BuiltIn):
    def check(self, layout: Layout) -> None:
        for example, lengths in enumerate(self.each(len(layout.sizes))):
            real = layout.lengths[example]
            whole = layout.sizes[example] + layout.added[example]
            if sum(lengths) != real and (sum(lengths) != whole or layout.skipped[example]):
                raise InputError(
                    f"Example {example} has {counted(real, 'token')}, and its documents add up to "
                    f"{sum(lengths):,}. Count each document's tokens, with those that the "
                    "tokenizer adds."
                )

    def positions(self, layout: Layout) -> Ragged:
        """Each real token's position in its own document."""
        lengths = Ragged.from_lists(self.each(len(layout.sizes)))
        starts = running_total(lengths.values)[lengths.bounds[:-1]]
        kept = expand(starts, starts + layout.lengths)
        return kept.like(document_positions(lengths.values)[kept.values])


@dataclass(frozen=True, repr=False)
class Combined:
    """What torch's `and_masks` or `or_masks` gives, with its parts in sight."""

    needs_all: bool
    parts: tuple[Any, ...]

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return reduce(and_ if self.needs_all else or_, [part(b, h, q, k) for part in self.parts])

    def to(self, device: torch.device) -> Self:
        return replace(self, parts=to_device(self.parts, device))

    def __repr__(self) -> str:
        return f"{'and' if self.needs_all else 'or'}_masks({', '.join(map(code_of, self.parts))})"


@dataclass(frozen=True, eq=False, repr=False)
class OnRows:
    """A rule that was written for a whole batch, for some of its rows."""

    rule: Any
    rows: torch.Tensor

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return self.rule(self.rows[b], h, q, k)

    def to(self, device: torch.device) -> "OnRows":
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
    for needs_all, code in _COMBINATIONS.items():
        if getattr(rule, "__code__", None) is code:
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
        if isinstance(leaf, BuiltIn):
            leaf.check(layout)


def for_rows(rule: Any, rows: np.ndarray) -> Any:
    """The rule for a batch that holds only these rows."""
    if isinstance(rule, Combined):
        return replace(rule, parts=tuple(for_rows(part, rows) for part in rule.parts))
    if isinstance(rule, BuiltIn) and rule.per_example and len(rows):
        return rule.maker([rule.argument[row] for row in rows])
    if isinstance(rule, OnRows):
        return OnRows(rule.rule, rule.rows[rows])
    return rule if _is_built_in(rule) else OnRows(rule, torch.tensor(rows))


def _is_built_in(rule: Any) -> bool:
    return isinstance(rule, BuiltIn) or getattr(rule, "__module__", "") == "toolkit.masks.rules"


def code_of(rule: Any) -> str:
    """Python that gives the rule, where its own functions are defined."""
    if isinstance(rule, BuiltIn | Combined | OnRows):
        return repr(rule)
    name = getattr(rule, "__name__", "")
    if _is_built_in(rule):
        return f"tk.rules.{name}"
    return name if name.isidentifier() else "rule"


def name_of(rule: Any) -> str:
    """A short name, which is the same on every run.

    >>> from toolkit.masks import rules
    >>> name_of(opened(or_masks(rules.sliding_window(2), rules.prefix(1))))
    'sliding_window(2) or prefix(1)'
    """
    if isinstance(rule, OnRows):
        return name_of(rule.rule)
    if isinstance(rule, Combined):
        names = (f"({name_of(x)})" if isinstance(x, Combined) else name_of(x) for x in rule.parts)
        return (" and " if rule.needs_all else " or ").join(names)
    if isinstance(rule, BuiltIn):
        name = f"{rule.maker.__name__}({rule.argument})"
        return name if len(name) <= 40 else f"{rule.maker.__name__}(…)"
    name = getattr(rule, "__name__", "")
    return name if name.isidentifier() and name != "rule" else "your rule"


def as_mask_rule(rule: Any) -> MaskRule:
    """The contract, from an `opened` function. Its docstring's first line says what it means."""
    if isinstance(rule, Combined):
        parts = tuple(map(as_mask_rule, rule.parts))
        return MaskRule.of_mask_mod(
            rule,
            name_of(rule),
            parts=parts,
            needs_all=rule.needs_all,
            is_built_in=all(part.is_built_in for part in parts),
        )
    source = rule.rule if isinstance(rule, OnRows) else rule
    source = source.formula if isinstance(source, BuiltIn) else getattr(source, "func", source)
    meaning = (source.__doc__ or "").strip().partition("\n")[0]
    return MaskRule.of_mask_mod(
        rule, name_of(rule), meaning=meaning, is_built_in=_is_built_in(rule)
    )
