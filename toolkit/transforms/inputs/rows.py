"""The input of `attention_masks`: texts, rows of ids or another result, and their positions."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.algorithms.ranges import numbers_in
from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief, check_choice, check_integer, counted
from toolkit.core.example import Example
from toolkit.core.ragged import Ragged
from toolkit.core.types import Side
from toolkit.masks.mask_mods import opened
from toolkit.records.transform_input import one_or_many
from toolkit.tokens.batch import TokenBatch, tokenize_texts
from toolkit.tokens.layout import check_fits, lay_out
from toolkit.tokens.probe import probe_of
from toolkit.transforms.result import Result


def listed_rows(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    """The examples, unless they come as a result. The call keeps its rule opened, for pickling."""
    arguments["rule"] = opened(arguments["rule"])
    if isinstance(arguments["texts"], Result):
        return [], False
    return one_or_many(arguments["texts"], "texts", ("text", "tokenized"))


def from_examples(
    tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example], **options: Any
) -> TokenBatch:
    """Texts are tokenized, and ids are taken as they are. `options` are those of a layout."""
    if not (examples and examples[0].tokenized):
        return tokenize_texts(tokenizer, examples, **options)
    probe = probe_of(tokenizer)
    records = [example.tokenized or {} for example in examples]
    rows = [record.get("input_ids") for record in records]
    ids = _whole_numbers(rows, "The ids", probe.size, "Give a text, or ids of this tokenizer.")
    for number, record in enumerate(records):
        if not all(record.get("attention_mask") or ()):
            raise InputError(f"Example {number} is padded already. Give its ids without padding.")
    layout = lay_out(probe, ids.lengths, framed=False, **options)
    return TokenBatch.of_ids(probe, ids, layout, [tokenizer.decode(row) for row in ids.tolist()])


def from_result(
    tokenizer: PreTrainedTokenizerBase,
    source: Result,
    padding_side: Side,
    max_length: int | None,
    overflow: str,
) -> TokenBatch:
    """Another result's tokens, which keep its padding and its limit unless others are given."""
    if tokenizer is not source.tokenizer and tokenizer.get_vocab() != source.tokenizer.get_vocab():
        raise InputError("That result was made with another tokenizer. Give result.tokenizer.")
    check_choice("padding_side", padding_side, ("left", "right", None))
    check_choice("overflow", overflow, ("error", "truncate"))
    layout = source.tokens.layout
    layout = replace(layout, padding_side=padding_side or layout.padding_side)
    if max_length is not None and check_integer("max_length", max_length, 1) < layout.width:
        layout = check_fits(replace(layout, limit=max_length, min_width=0), overflow)
    return replace(source.tokens, layout=layout)


def checked_positions(rows: Any, tokens: TokenBatch) -> Ragged:
    """Each example's list may have the batch's padding, or be as long as its text before a cut."""
    layout = tokens.layout
    positions = _whole_numbers(rows, "The position_ids", 2**31, "Give whole numbers from 0.")
    is_padded = positions.lengths == layout.width
    is_exact = positions.lengths == layout.lengths
    is_uncut = positions.lengths == layout.sizes + layout.added
    if len(misfits := np.flatnonzero(~(is_padded | is_exact | is_uncut))):
        example = misfits[0]
        raise InputError(
            f"Example {example} has {counted(layout.lengths[example], 'token')} and "
            f"{positions.lengths[example]:,} position_ids. Give one for each token, with those "
            "that the tokenizer adds."
        )
    skipped = np.select([is_padded, is_exact], [layout.begin, 0], layout.skipped)
    first = positions.bounds[:-1] + skipped
    return tokens.ids.like(positions.values[numbers_in(first, first + layout.lengths)])


def _whole_numbers(rows: list[Any], name: str, limit: int, advice: str) -> Ragged:
    listed = []
    for example, row in enumerate(rows):
        listed.append(as_list(row, f"{name} of example {example}", "a list of whole numbers"))
        for value in listed[-1]:
            if not (isinstance(value, (int, Integral)) and 0 <= int(value) < limit):
                raise InputError(f"{name} of example {example} hold {brief(value)}. {advice}")
    return Ragged.from_lists(listed)
