"""A user's batch as `Arrays`, so that it is drawn and compared as any other arrays are."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from toolkit.checks.batch.id_checks import MEDIA
from toolkit.checks.batch.meaning import Reading
from toolkit.checks.batch.trials import LOGPROBS
from toolkit.comparing.reading import read_array
from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.masks.arrays import Array, Arrays
from toolkit.masks.user_batch import LOSS_MASKS, ROLLOUT_KEYS

READ_KEYS = (
    *("input_ids", "attention_mask", "position_ids", "token_type_ids", "shift_labels"),
    *("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", *LOSS_MASKS),
)
USUAL_KEYS = (*READ_KEYS, *ROLLOUT_KEYS, *LOGPROBS, "labels")


@dataclass(frozen=True, eq=False, kw_only=True)
class _PaddingMask(Array):
    """What a model makes of a 2D mask, or of none. `rows` flags the keys that may be seen."""

    documents: np.ndarray  # B×T: each token's document
    is_causal: bool

    def _cells_(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        documents = self.documents[row]
        cells = self.rows[row][keys] & (documents[queries, None] == documents[keys])
        return cells & (keys <= queries[:, None]) if self.is_causal else cells


def batch_arrays(read: Reading, shown: Reading, is_causal: bool) -> Arrays:
    """What the model is fed, and the batch's own arrays, on the tokens as they may be `shown`."""
    tokens = shown.feed.tokens
    begin = tokens.layout.begin
    arrays = Arrays(
        tokens=tokens,
        named={},
        is_private=shown is not read,
        true_ids=tokens.ids.like(read.text_ids.ravel()),
    )
    named = {
        name: Array(kind="values", rows=table, begin=begin)
        for name, table in numbers_of(read).items()
    }
    if read.labels is not None and read.task != "target":
        are_tokens = read.task != "tags"
        named["labels"] = Array(
            kind="values", rows=read.labels, begin=begin, blank=NONE, holds_tokens=are_tokens
        )
    mask = read.inputs.get("attention_mask")
    if read.mask.cells is None:
        documents = read.opens_document.cumsum(axis=1)
        named["attention_mask"] = _PaddingMask(
            kind="mask", rows=read.mask.keys, begin=begin, documents=documents, is_causal=is_causal
        )
    elif isinstance(mask, torch.Tensor) and mask.ndim == 4 and mask.shape[1] > 1:
        every_head = mask.expand(len(arrays), -1, mask.shape[-1], -1)
        named["attention_mask"] = read_array(arrays, "attention_mask", every_head)
    else:
        named["attention_mask"] = Array(kind="mask", rows=read.mask.cells, begin=begin, blank=0)
    return replace(arrays, named=named | _own_arrays(read, arrays))


def numbers_of(read: Reading) -> dict[str, np.ndarray]:
    tables = {"position_ids": read.packing.positions, "token_type_ids": read.types}
    return {name: table for name, table in tables.items() if table is not None}


def _own_arrays(read: Reading, arrays: Arrays) -> dict[str, Array]:
    """The batch's further keys that lie on its tokens, such as relations or a word map."""
    found = {}
    layouts = (True, False) if len(arrays) == 1 else (True,)  # one row may have no batch dimension
    for key, value in read.inputs.items():
        if not isinstance(key, str) or key in USUAL_KEYS or key.startswith(MEDIA):
            continue
        for is_batch in layouts:
            try:
                found[key] = read_array(arrays, key, value, is_batch)
                break
            except InputError:  # a batch may hold anything, and `unread` lists what was not read
                continue
    return found
