"""Rows made by `to_dict`, as a feed again. They may have been stored by an earlier release."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from toolkit.core.devices import Device
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.feed import Bias, Feed
from toolkit.masks.mask import Mask
from toolkit.masks.rule import MaskRule, Token
from toolkit.records.fields import IDS, MASKED_IDS
from toolkit.reports.calls import Declaration
from toolkit.tokens.batch import SECRET, TokenBatch
from toolkit.tokens.layout import Layout

Row = dict[str, Any]
KEEP_COLUMNS = "With the Trainer, set remove_unused_columns=False, or it drops such columns."
# Other code stores these for a model or for its loss. No collator of ours passes them on.
_FOREIGN_INPUTS = (
    "assistant_masks",
    "completion_mask",
    "decoder_attention_mask",
    "decoder_input_ids",
    "global_attention_mask",
    "input_features",
    "loss_mask",
    "pixel_values",
    "position_ids",
    "seq_lengths",
)


def rows_of(columns: Mapping[str, Sequence[Any]]) -> list[Row]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def stored_row(given: Mapping[str, Any], number: int) -> Row:
    """A row in plain lists, with its ids and its labels under a model's names for them."""
    row = {key: x.tolist() if hasattr(x, "tolist") else x for key, x in given.items()}
    if isinstance(row.get(IDS), str) or MASKED_IDS in row:
        row[IDS] = entry_of(row, number, MASKED_IDS)
    if "label" in row and "labels" not in row:  # as data sets for classification call it
        row["labels"] = row.pop("label")
    return row


def has_target(row: Row) -> bool:
    """Whether its labels are still to be made from a text. A private row's completion is flags."""
    return isinstance(row.get("completion"), str) and row.get("labels") is None


def unread_inputs(row: Row, declaration: Declaration, takes_targets: bool) -> list[str]:
    """The inputs in a stored row that a batch would lack. A record's leftover columns are fine."""
    names = list(_FOREIGN_INPUTS)
    is_read = takes_targets and has_target(row)
    if declaration.relations is not None and "labels" not in row and not is_read:
        names.append("completion")  # `map` leaves it beside rows that were made without it
    return [name for name in names if row.get(name) is not None]


def feed_of_rows(
    rows: Sequence[Row], tokens: TokenBatch, declaration: Declaration, names: tuple[str, ...] | None
) -> Feed:
    """`tokens` holds the rows' ids, and `names` the relation names, if they are told apart."""
    present = {key for row in rows for key in row}
    layout = tokens.layout
    rule = declaration.rule() if callable(declaration.rule) else None
    mask = None
    if "attention_runs" in present:
        mask = _stored_mask(rows, tokens, hides_secrets=SECRET in present)
    elif rule is not None:
        if rule.from_columns:
            for name in _columns_read(rule, present):
                tokens = tokens.with_column(name, _rule_column(rows, name, layout), False)
        mask = Mask(rule, tokens)
    has_bias = declaration.relations is not None
    used = {SECRET: mask is not None, MASKED_IDS: mask is not None, "relation_cells": has_bias}
    for key, is_used in used.items():
        if key in present and not is_used:
            raise InputError(
                f"These rows hold {key!r}, which this collator would ignore. Make it with the "
                "transform that made the rows."
            )
    positions = for_each_token(rows, "positions", layout) if "positions" in present else None
    bias = _bias(rows, layout, names) if has_bias else None
    return Feed(tokens, mask, bias, positions=positions)


def _rule_column(rows: Sequence[Row], name: str, layout: Layout) -> np.ndarray:
    """A column that a rule reads. Flags become bool again, even if they were stored as numbers."""
    values = for_each_token(rows, name, layout).values
    holds_bools = all(type(row[name][0]) is bool for row in rows if row[name])
    if holds_bools or name in (SECRET, "completion"):
        return values != 0
    return values


def _columns_read(rule: MaskRule, present: set[str]) -> list[str]:
    """The columns that a rule asks its tokens for. `last` is worked out from `completion`."""
    asked = set()

    def note(name: str) -> torch.Tensor:
        asked.add(name)
        return torch.zeros((), dtype=torch.long)

    rule.allows(Token(note), Token(note))
    if "completion" in present:
        asked.add("completion")
    return sorted(asked - {"row", "head", "position", "last"})


@dataclass(frozen=True, eq=False)
class _StoredMask(Mask):
    """A mask whose cells are known. Asking its rule for them takes many times as long."""

    runs: list[np.ndarray]
    allowed: torch.Tensor

    def dense(self, device: Device = "cpu") -> torch.Tensor:
        return self.allowed.to(device)

    def all_runs(self) -> list[np.ndarray]:
        return self.runs

    def reach(self) -> Ragged:
        reach = self.tokens.ids.like(np.zeros_like(self.tokens.ids.values))
        for row, runs in enumerate(self.runs):
            np.maximum.at(reach[row], runs[:, 0], runs[:, 2])
        return reach

    def check(self, heads: int = 0) -> None:
        """Stored cells cannot fail, and are the same for every head."""


def _stored_mask(rows: Sequence[Row], tokens: TokenBatch, hides_secrets: bool) -> Mask:
    """From each row's `attention_runs`: (query, start, end) for each run of allowed keys."""
    layout = tokens.layout
    check_size((*layout.shape, layout.width), 1)
    edges = np.zeros((*layout.shape, layout.width + 1), np.int8)
    all_runs = []
    for number, row in enumerate(rows):
        runs = np.array(entry_of(row, number, "attention_runs"), np.int64).reshape(-1, 3)
        size = layout.sizes[number]
        if (runs < 0).any() or (runs[:, 0] >= size).any() or (runs[:, 1:] > size).any():
            raise InputError(
                f"The attention_runs of row {number} lie outside its {size:,} tokens. Do not cut "
                "a row after encoding it: encode it with max_length."
            )
        query, start, end = (runs + layout.begin[number]).T
        edges[number, query, start] += 1
        edges[number, query, end] -= 1
        all_runs.append(runs)
    allowed = torch.from_numpy(edges.cumsum(axis=2, dtype=np.int8)[..., :-1] > 0)
    rule = replace(MaskRule.of_cells(allowed, layout.begin), hides_secrets=hides_secrets)
    return _StoredMask(rule, tokens, all_runs, allowed)


def _bias(rows: Sequence[Row], layout: Layout, names: tuple[str, ...] | None) -> Bias:
    rectangles = []
    for number, row in enumerate(rows):
        cells = entry_of(row, number, "relation_cells")
        used = entry_of(row, number, "relation_names")
        for cell, name in zip(cells, used, strict=True):
            if names is not None and name not in names:
                raise InputError(
                    f"Row {number} has the relation name {name!r}, which is not among the "
                    f"names {brief(names)}. Add it to them."
                )
            value = 1 if names is None else names.index(name) + 1
            rectangles.append([number, *np.add(cell, layout.begin[number]), value])
    return Bias(np.array(rectangles, np.int64), ("any relation",) if names is None else names)


def entry_of(row: Row, number: int, key: str) -> Any:
    if row.get(key) is None:
        raise InputError(f"Row {number} has no {key!r}, which the batch needs. {KEEP_COLUMNS}")
    return row[key]


def column_of(rows: Sequence[Row], key: str) -> Ragged:
    lists = [entry_of(row, number, key) for number, row in enumerate(rows)]
    for number, values in enumerate(lists):
        if not isinstance(values, list | tuple) or set(map(type, values)) - {int, bool}:
            raise InputError(
                f"{key} of row {number} is {brief(values)}. Give a list of whole numbers."
            )
    return Ragged.from_lists(lists)


def for_each_token(rows: Sequence[Row], key: str, layout: Layout) -> Ragged:
    column = column_of(rows, key)
    differs = column.lengths != layout.sizes
    if differs.any():
        number = differs.argmax()
        raise InputError(
            f"Row {number} has {counted(layout.sizes[number], 'token')} but "
            f"{counted(column.lengths[number], 'entry', 'entries')} in {key}. Give one for each "
            "token, and not for each word."
        )
    return column
