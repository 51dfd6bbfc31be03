"""Rows as a DataLoader or a Trainer hands them over, brought to the form of `to_dict`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.masks.feed import is_source
from toolkit.reports.calls import Declaration, declaration_of

Row = dict[str, Any]
KEEP_COLUMNS = "With the Trainer, set remove_unused_columns=False, or it drops such columns."


def encoded_rows(
    transform: Callable[..., Any],
    tokenizer: Any,
    rows: Sequence[Any],
    options: Mapping[str, Any],
    check: bool,
) -> list[Row]:
    """One dictionary of unpadded lists for each row of the batch."""
    made = [isinstance(row, Mapping) and "input_ids" in row for row in rows]
    if all(made):
        return [_targets_renamed({key: _plain(x) for key, x in row.items()}) for row in rows]
    if any(made):
        raise InputError(
            f"Row {made.index(False)} has no input_ids, and others do. Encode all or none."
        )
    first, *names = list(inspect.signature(transform).parameters)[1:]
    declaration = declaration_of(transform)
    if declaration.takes_records:
        return _rows_of(transform(tokenizer, rows, **options), check)
    split = [_arguments(row, number, first, names, declaration) for number, row in enumerate(rows)]
    for name in sorted({name for _, own, _ in split for name in own} & options.keys()):
        raise InputError(f"{name} is both an option of the collator and in a row. Give it once.")
    if declaration.one_at_a_time:  # each row becomes several, which share its target
        results = [transform(tokenizer, item, **own, **options) for item, own, _ in split]
        return [
            row | target
            for result, (_, _, target) in zip(results, split, strict=True)
            for row in _rows_of(result, check)
        ]
    given = {name: [own.get(name) for _, own, _ in split] for _, own, _ in split for name in own}
    result = transform(tokenizer, [item for item, _, _ in split], **given, **options)
    made_rows, examples = _rows_of(result, check), result._feed_().tokens.example_ids
    numbers = range(len(split)) if examples is None else examples.tolist()
    return [row | split[number][2] for row, number in zip(made_rows, numbers, strict=True)]


def _rows_of(result: Any, check: bool) -> list[Row]:
    if not is_source(result):
        raise InputError(
            f"The transform gave {brief(result)}. Give a transform such as tk.align_words."
        )
    columns = result.to_dict(check=check)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _arguments(
    row: Any, number: int, first: str, names: Sequence[str], declaration: Declaration
) -> tuple[Any, Row, Row]:
    """A row's input, its other arguments, and its `labels` if the transform does not place them."""
    if isinstance(row, Example) and row.completion is not None and "completions" in names:
        return row, {"completions": row.completion}, {}
    if not isinstance(row, Mapping):
        return row, {}, {}
    own = {key: _plain(value) for key, value in row.items()}
    own = {declaration.other_names.get(key, key): value for key, value in own.items()}
    keys = (first, *declaration.input_names)
    key = next((key for key in keys if key in own), None)
    if key is None:
        raise InputError(
            f"Row {number} has the keys {list(own)}, and needs input_ids or one of {list(keys)}. "
            f"{KEEP_COLUMNS}"
        )
    item, own = own.pop(key), _targets_renamed(own)
    placed = "labels" in names and not isinstance(own.get("labels"), Real)
    target = {"labels": own.pop("labels")} if "labels" in own and not placed else {}
    accepted = names if declaration.per_example is None else declaration.per_example
    if odd := [name for name in own if name not in accepted]:
        raise InputError(
            f"Row {number} has the key {odd[0]!r}, which would be ignored. Remove it, or rename "
            f"it to one of {sorted({*accepted, 'labels'})}."
        )
    return item, own, target


def _targets_renamed(row: Row) -> Row:
    """Data sets for classification call it `label`, and models call it `labels`."""
    return {("labels" if k == "label" and "labels" not in row else k): x for k, x in row.items()}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
