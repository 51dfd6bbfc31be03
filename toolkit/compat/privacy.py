"""The privacy-mask functions."""

import warnings
from typing import Any

import numpy as np
import torch

from toolkit.core.arguments import as_list, is_listlike
from toolkit.core.errors import InputError, check_integer
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.layout import NO_LIMIT, lay_out
from toolkit.tokens.loading import checked_tokenizer
from toolkit.tokens.probe import probe_of
from toolkit.transforms.masked import Masked
from toolkit.transforms.privacy_markers import checked_markers, secret_ranges
from toolkit.transforms.privacy_masks import privacy_masks
from toolkit.transforms.privacy_rule import privacy_rule


def prepare_tokenizer(
    tokenizer: Any, token_beg: str = "<sensitive>", token_end: str = "</sensitive>"
) -> Any:
    """Add both markers as special tokens, and note their ids. Changes and returns the tokenizer."""
    markers = list(checked_markers((token_beg, token_end)))
    checked_tokenizer(tokenizer).add_special_tokens(
        {"extra_special_tokens": markers}, replace_extra_special_tokens=False
    )
    ids = tokenizer.convert_tokens_to_ids(markers)
    tokenizer.sensitive_beg_id, tokenizer.sensitive_end_id = ids
    if tokenizer.pad_token is None and tokenizer.eos_token is not None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def generate_custom_mask(
    tokenizer: Any, prompts: Any, device: Any = "cpu", padding_side: Any = "left"
) -> dict[str, torch.Tensor]:
    """B×T `input_ids` and a B×T×T `attention_mask` of 0 and 1, from marked prompts.

    Today's models misread this layout, some in silence, and the secret leaks. To run a model, use
    `tk.privacy_masks(tokenizer, prompts).model_inputs(model)`.
    """
    opening, closing = tokenizer.convert_ids_to_tokens(_marker_ids(tokenizer))
    masks = privacy_masks(
        tokenizer,
        prompts,
        markers=(opening, closing),
        absorb_space=False,
        padding_side=padding_side,
        max_length=NO_LIMIT,
    ).to(device)
    for finding in (found for found in masks.findings if found.kind.endswith("_marker")):
        if finding.severity == "error":
            raise InputError(f"In example {finding.example}, {finding.message}")
        warnings.warn(str(finding), stacklevel=2)
    return _as_established(masks)


def generate_custom_mask_input_ids(
    tokenizer: Any, input_ids: Any, device: Any = "cpu", padding_side: Any = "right"
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """As `generate_custom_mask`, from ids that hold the marker ids; and a float padding mask."""
    opening, closing = _marker_ids(tokenizer)
    rows = as_list(input_ids, "input_ids", "a list of ids for each prompt")
    kept, flags = [], []
    for example, row in enumerate([rows] if rows and not is_listlike(rows[0]) else rows):
        ids: list[int] = []
        markers = []
        for token in as_list(row, f"Example {example}", "a list of ids"):
            if check_integer(f"An id of example {example}", token, 0) in (opening, closing):
                markers.append((len(ids), token == opening))
            else:
                ids.append(token)
        secret = np.zeros(len(ids), bool)
        secrets, faults = secret_ranges(markers, len(ids))
        for start, end in secrets:
            secret[start:end] = True
        for kind, position in faults:
            where = f"{kind} at token {position} of example {example}."
            if kind != "unclosed_marker":
                raise InputError(f"{where} Give each secret one opening and one closing marker.")
            warnings.warn(where, stacklevel=2)
        kept.append(ids)
        flags += secret.tolist()
    own, probe = Ragged.from_lists(kept), probe_of(tokenizer)
    layout = lay_out(
        probe,
        own.lengths,
        max_length=NO_LIMIT,
        overflow="error",
        padding_side=padding_side,
        framed=False,
    )
    tokens = TokenBatch.of_ids(probe, own, layout).with_column(
        "sensitive", np.array(flags, bool), False
    )
    masks = Masked(tokenizer=tokenizer, tokens=tokens, rule=privacy_rule()).to(device)
    return _as_established(masks), masks.token_mask.float()


def _as_established(masks: Masked) -> dict[str, torch.Tensor]:
    ids = masks.input_ids
    check_size((*ids.shape, ids.shape[1]), 8)
    return {"input_ids": ids, "attention_mask": masks.dense().long()}


def _marker_ids(tokenizer: Any) -> list[int]:
    if "sensitive_end_id" not in getattr(tokenizer, "__dict__", {}):
        raise InputError("This tokenizer has no markers. Call prepare_tokenizer(tokenizer) first.")
    return [tokenizer.sensitive_beg_id, tokenizer.sensitive_end_id]
