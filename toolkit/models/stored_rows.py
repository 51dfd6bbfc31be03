"""Rows made by `to_dict`, as a feed again. They may have been stored by an earlier release."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, counted
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.bias import Bias
from toolkit.masks.feed import Feed
from toolkit.masks.mask import Mask
from toolkit.masks.rule import MaskRule
from toolkit.models.rows import KEEP_COLUMNS, Row
from toolkit.reports.calls import Declaration
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.layout import Layout


def feed_of_rows(
    rows: Sequence[Row], tokens: TokenBatch, declaration: Declaration, names: tuple[str, ...] | None
) -> Feed:
    """`tokens` holds the rows' ids, and `names` the relation names, if they are told apart."""
    present, layout, mask = {key for row in rows for key in row}, tokens.layout, None
    if "attention_runs" in present:
        mask = Mask(MaskRule.of_cells(_cells(rows, layout), layout.begin), tokens)
        if "sensitive" in present:
            mask = Mask(replace(mask.rule, hides_secrets=True), tokens)
    elif declaration.rule is not None:
        for name in "sensitive", *present & {"completion"}:
            tokens = tokens.with_column(name, for_each_token(rows, name, layout).values != 0, False)
        mask = Mask(declaration.rule(), tokens)
    for key, owner, used in (
        ("sensitive", "privacy_masks", mask is not None),
        ("relation_cells", "relation_matrices", declaration.steers),
    ):
        if key in present and not used:
            raise InputError(
                f"These rows hold {key!r}, which this collator would ignore. "
                f"Make it with tk.collator(tk.{owner}, ...)."
            )
    bias = _bias(rows, layout, names) if declaration.steers else None
    positions = for_each_token(rows, "positions", layout) if "positions" in present else None
    return Feed(tokens, mask, bias, positions=positions)


def _cells(rows: Sequence[Row], layout: Layout) -> torch.Tensor:
    check_size((*layout.shape, layout.width), 1)
    edges = np.zeros((*layout.shape, layout.width + 1), np.int8)
    for number, row in enumerate(rows):
        runs = np.array(entry_of(row, number, "attention_runs"), np.int64).reshape(-1, 3)
        if runs.min(initial=0) < 0 or (runs - [0, 1, 1]).max(initial=-1) >= layout.sizes[number]:
            raise InputError(
                f"The attention_runs of row {number} lie outside its {layout.sizes[number]:,} "
                "tokens. Do not cut a row after encoding it: encode it with max_length."
            )
        query, start, end = (runs + layout.begin[number]).T
        edges[number, query, start] += 1
        edges[number, query, end] -= 1
    return torch.from_numpy(edges.cumsum(axis=2, dtype=np.int8)[..., :-1] > 0)


def _bias(rows: Sequence[Row], layout: Layout, names: tuple[str, ...] | None) -> Bias:
    rectangles = []
    for number, row in enumerate(rows):
        cells, used = (entry_of(row, number, key) for key in ("relation_cells", "relation_names"))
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
    for number in np.flatnonzero(column.lengths != layout.sizes):
        raise InputError(
            f"Row {number} has {counted(layout.sizes[number], 'token')} but "
            f"{counted(column.lengths[number], 'entry', 'entries')} in {key}. Give one for each "
            "token; tk.align_words places the labels of words."
        )
    return column
