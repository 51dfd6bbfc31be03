"""The privacy-mask functions."""

import warnings
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from toolkit.algorithms.privacy import secret_ranges
from toolkit.core.arguments import as_batch, as_list, is_listlike, texts_of
from toolkit.core.devices import Device, resolve_device
from toolkit.core.errors import InputError, check_integer
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.core.types import Side
from toolkit.masks.mask import Mask
from toolkit.tokens.batch import SECRET, Column, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, lay_out
from toolkit.tokens.loading import checked_tokenizer
from toolkit.tokens.probe import Probe, probe_of
from toolkit.transforms.inputs.markers import checked_markers, from_markers
from toolkit.transforms.inputs.prompts import tokenize_apart
from toolkit.transforms.privacy_masks import privacy_rule
from toolkit.transforms.stories.privacy_findings import marker_findings, near_misses


def prepare_tokenizer(
    tokenizer: PreTrainedTokenizerBase,
    token_beg: str = "<sensitive>",
    token_end: str = "</sensitive>",
) -> PreTrainedTokenizerBase:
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
    tokenizer: PreTrainedTokenizerBase,
    prompts: Any,
    device: Device = "cpu",
    padding_side: Side = "left",
) -> dict[str, torch.Tensor]:
    """B×T `input_ids` and a B×T×T `attention_mask` of 0 and 1, from marked prompts.

    Today's models misread this layout, some in silence, and the secret leaks. To run a model, use
    `tk.privacy_masks(tokenizer, prompts).model_inputs(model)`.
    """
    opening, closing = map(tokenizer.backend_tokenizer.id_to_token, _marker_ids(tokenizer))
    markers = opening, closing
    read = [from_markers(text, markers) for text in texts_of(as_batch(prompts, "prompts")[0])]
    for example, prompt in enumerate(read):
        faults = *near_misses(prompt, markers, example), *marker_findings(prompt, markers, example)
        for finding in faults:
            if finding.severity == "error":
                raise InputError(f"In example {example}, {finding.message}")
            warnings.warn(str(finding), stacklevel=2)
    probe = probe_of(tokenizer)
    ids, columns, _ = tokenize_apart(probe, read)
    tokens = _laid_out(probe, ids, columns, padding_side or "left", framed=True)
    return _as_established(tokens, device)


def generate_custom_mask_input_ids(
    tokenizer: PreTrainedTokenizerBase,
    input_ids: Any,
    device: Device = "cpu",
    padding_side: Side = "right",
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """As `generate_custom_mask`, from ids that hold the marker ids; and a float padding mask."""
    opening, closing = _marker_ids(tokenizer)
    rows = as_list(input_ids, "input_ids", "a list of ids for each prompt")
    kept = []
    flags = []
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
    own = Ragged.from_lists(kept)
    columns = {SECRET: Column(own.like(np.array(flags, bool)), False)}
    tokens = _laid_out(probe_of(tokenizer), own, columns, padding_side, framed=False)
    batch = _as_established(tokens, device)
    return batch, torch.from_numpy(tokens.layout.real).to(batch["input_ids"].device, torch.float32)


def _laid_out(
    probe: Probe, ids: Ragged, columns: dict[str, Column], side: str | None, framed: bool
) -> TokenBatch:
    layout = lay_out(
        probe, ids.lengths, max_length=NO_LIMIT, overflow="error", padding_side=side, framed=framed
    )
    return TokenBatch(
        probe=probe, own_ids=ids, layout=layout, texts=[""] * len(ids), columns=columns
    )


def _as_established(tokens: TokenBatch, device: Device) -> dict[str, torch.Tensor]:
    check_size((*tokens.layout.shape, tokens.layout.width), 8)
    ids = torch.from_numpy(tokens.padded_ids())
    if device != "cpu":
        device = resolve_device(device)
        ids = ids.to(device)
    return {"input_ids": ids, "attention_mask": Mask(privacy_rule(), tokens).dense(device).long()}


def _marker_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    if "sensitive_end_id" not in getattr(tokenizer, "__dict__", {}):
        raise InputError("This tokenizer has no markers. Call prepare_tokenizer(tokenizer) first.")
    return [tokenizer.sensitive_beg_id, tokenizer.sensitive_end_id]
