"""The tokenizer utilities."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.core.arguments import as_batch, as_list, texts_of
from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, check_integer, counted
from toolkit.tokens.loading import load_tokenizer
from toolkit.transforms.tokenizer_utilities import add_tokens, special_tokens_mask, tokenizer_info


def get_special_tokens_mask(
    tokenizer: Any,
    token_ids_0: Sequence[int],
    token_ids_1: Sequence[int] | None = None,
    already_has_special_tokens: bool = False,
) -> list[int]:
    """A 1 for each special token of the sequence, or the pair, as the model would receive it."""
    if not already_has_special_tokens:
        return special_tokens_mask(tokenizer, token_ids_0, token_ids_1)
    if token_ids_1 is not None:
        raise InputError("Ids that have their special tokens are one list. Leave token_ids_1 out.")
    special = set(load_tokenizer(tokenizer).all_special_ids)
    return [int(token in special) for token in as_list(token_ids_0, "token_ids_0")]


def add_tokens_to_tokenizer(tokenizer: Any, new_tokens: Sequence[str]) -> int:
    return add_tokens(tokenizer, new_tokens)


def format_batch_for_model(batch: Mapping[str, Any], device: Any = None) -> dict[str, Any]:
    return to_device(batch, device)


def get_tokenizer_info(tokenizer: Any) -> dict[str, Any]:
    info = tokenizer_info(tokenizer)
    return {name: info[name] for name in ("vocab_size", "model_name", "special_tokens")}


def batch_encode_plus(
    tokenizer: Any,
    texts: Any,
    batch_size: int = 32,
    max_length: int = 512,
    return_tensors: str | None = "pt",
    **kwargs: Any,
) -> list[Any]:
    """The tokenizer's own encodings, truncated and padded to `max_length`; `kwargs` go to it."""
    check_integer("batch_size", batch_size, 1)
    tokenizer = load_tokenizer(tokenizer)
    plain = texts_of(as_batch(texts, "texts")[0])
    if tokenizer.pad_token is None:
        tokenizer = copy.deepcopy(tokenizer)
        tokenizer.pad_token = tokenizer.eos_token
    options = {"padding": "max_length", "truncation": True, "max_length": max_length, **kwargs}
    batches = [
        tokenizer(plain[start : start + batch_size], return_tensors=return_tensors, **options)
        for start in range(0, len(plain), batch_size)
    ]
    if cut := sum(bool(row.overflowing) for batch in batches for row in batch.encodings):
        warnings.warn(
            f"Truncating to a length of {max_length} cut {counted(cut, 'text')}. "
            "tk.encode_batches shows what was lost.",
            stacklevel=2,
        )
    return batches
