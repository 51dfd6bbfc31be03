"""Reading a batch that someone else made: its ids, and what its mask means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.attention.flex_attention import create_mask

from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.mask import BAND
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.probe import Probe

CLOSED = -1000  # an additive value at or below this hides its key; -10,000 is an old favourite
UserBatch = Mapping[str, Any] | ArrayLike  # model arguments, or only the ids
Coding = Literal["bool", "0/1", "additive", "rule"]
FOR_EACH_TOKEN = (
    *("input_ids", "attention_mask", "labels", "position_ids", "token_type_ids", "shift_labels"),
    *("completion_mask", "assistant_masks", "loss_mask", "decoder_input_ids"),
)
_OTHER_NUMBERS = ("cu_seq_lens_q", "cu_seq_lens_k", "start_positions", "end_positions")
_CACHES = ("cache", "past_key_values", "encoder_outputs", "inputs_embeds")


def as_tensors(batch: Any, name: str) -> dict[str, Any]:
    """A new dictionary whose lists and arrays are tensors with a batch dimension."""
    if isinstance(batch, list) and batch and isinstance(batch[0], Mapping):
        raise InputError(
            f"{name} is a list of records. Give what a collator makes of them. A trainer that "
            "generates its own text, as GRPO does, has no such batch before it runs."
        )
    if isinstance(batch, list | torch.Tensor | np.ndarray):
        batch = {"input_ids": batch}
    if not isinstance(batch, Mapping) or batch.get("input_ids") is None:
        raise InputError(f"{name} is {brief(batch)}. Give a dictionary that holds input_ids.")
    tensors = {key: value for key, value in batch.items() if value is not None}
    for key in *FOR_EACH_TOKEN, *_OTHER_NUMBERS:
        value = tensors.get(key)
        if value is None or (key == "attention_mask" and _is_composite(value)):
            continue
        try:
            tensors[key] = torch.as_tensor(value).detach()
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{key} is {brief(value)}. Give numbers in rows of one length, as a collator or "
                "tokenizer(texts, padding=True) does."
            ) from None
    ids = tensors["input_ids"]
    if ids.ndim not in (1, 2) or not ids.numel() or ids.is_floating_point():
        choices = " For multiple choice, give each choice a row, and no model." * (ids.ndim == 3)
        raise InputError(
            f"input_ids has shape {tuple(ids.shape)} and type {ids.dtype}. Give B×T whole "
            f"numbers, with at least one token.{choices}"
        )
    if ids.long().max() >= 2**32:
        raise InputError(f"input_ids holds {ids.max().item()}, which is no token's id. Give ids.")
    if ids.ndim == 1:
        rows = {k: v for k in FOR_EACH_TOKEN if isinstance(v := tensors.get(k), torch.Tensor)}
        tensors |= {key: row[None] for key, row in rows.items() if row.ndim <= 1}
    return tensors


def runnable(inputs: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """The inputs on a model's device, without labels. Swapped ids must be able to reach it."""
    for key in _CACHES:
        if key in inputs:
            raise InputError(
                f"The inputs hold {key}, which does not change when a token is swapped. Leave it "
                "out; for a steered encoder-decoder, give model.get_encoder() and its inputs."
            )
    kept = {k: v for k, v in inputs.items() if k != "labels" and not k.startswith("decoder_")}
    return to_device(kept, device)


def _is_composite(mask: Any) -> bool:
    return isinstance(mask, Mapping) or callable(mask) or hasattr(mask, "mask_mod")


@dataclass(frozen=True, eq=False)
class UserMask:
    """What a mask was meant to say, which is not always what a model will read.

    `keys` is B×T, true on tokens that anything may see. `cells` is B×T×T, true where any head or
    layer may attend, or None for a padding mask.
    """

    dimensions: int  # 0 without a mask
    coding: Coding
    keys: np.ndarray
    cells: np.ndarray | None = None

    @property
    def alone(self) -> np.ndarray:
        """B×T, true on tokens that see no other, and that no other sees."""
        if self.cells is None:
            return np.zeros(self.keys.shape, bool)
        return (self.cells.sum(axis=1) <= 1) & (self.cells.sum(axis=2) <= 1)

    def of(self, example: int) -> np.ndarray:
        """T×T, before a causal model hides later tokens."""
        if self.cells is not None:
            return self.cells[example]
        return np.broadcast_to(self.keys[example], self.keys.shape[1:] * 2)


def read_mask(mask: Any, shape: tuple[int, int], device: torch.device) -> UserMask:
    batch, width = shape
    if mask is None:
        return UserMask(0, "0/1", np.ones(shape, bool))
    if isinstance(mask, Mapping) and mask:
        parts = [read_mask(part, shape, device) for part in mask.values()]
        check_size((batch, width, width), 1)
        cells: Any = np.any([[part.of(row) for row in range(batch)] for part in parts], axis=0)
        return UserMask(parts[0].dimensions, parts[0].coding, np.any(cells, axis=1), cells)
    if callable(rule := getattr(mask, "mask_mod", mask)):
        cells = _cells_of_rule(rule, shape, device)
        return UserMask(4, "rule", np.any(cells, axis=1), cells)
    fits = isinstance(mask, torch.Tensor) and mask.ndim in (2, 3, 4) and mask.shape[-1] == width
    if (
        not fits
        or len(mask) not in (1, batch)
        or (mask.ndim > 2 and mask.shape[-2] not in (1, width))
    ):
        given = f"has shape {tuple(mask.shape)}" if hasattr(mask, "shape") else f"is {brief(mask)}"
        raise InputError(
            f"attention_mask {given}, and input_ids is {batch} × {width}. Give a B×T, B×T×T or "
            "B×H×T×T mask, or a mask_mod function."
        )
    coding = _coding(mask)
    opened = (mask > CLOSED if coding == "additive" else mask != 0).cpu().numpy()
    if mask.ndim == 2:
        return UserMask(2, coding, np.broadcast_to(opened, shape))
    check_size((batch, width, width), 1)
    cells = np.broadcast_to(opened.any(axis=1) if mask.ndim == 4 else opened, (*shape, width))
    return UserMask(mask.ndim, coding, np.any(cells, axis=1), cells)


def _coding(mask: torch.Tensor) -> Coding:
    if mask.dtype == torch.bool:
        return "bool"
    if (mask < 0).any():
        return "additive"
    if mask.ndim == 2 or not mask.is_floating_point():
        return "0/1"
    if not mask.any() or ((mask != 0) & (mask != 1)).any():
        return "additive"
    # A bias of 1 on some heads is all 0 and 1 too, but leaves tokens' own cells at 0.
    heads = mask.ndim == 4 and mask.shape[1] > 1
    return "additive" if heads and not mask.diagonal(0, 2, 3).any(-1).all() else "0/1"


def _cells_of_rule(rule: Any, shape: tuple[int, int], device: torch.device) -> np.ndarray:
    batch, width = shape
    check_size((batch, width, width), 1)
    check_size((width, width), 8)  # the checks keep several tables of this size
    cells, height = np.empty((*shape, width), bool), max(BAND // (batch * width), 1)
    for top in range(0, width, height):

        def band(b: Any, h: Any, q: Any, k: Any, top: int = top) -> Any:
            return rule(b, h, q + top, k)

        try:
            made = create_mask(band, batch, 1, min(height, width - top), width, device)
        except Exception as error:  # the function is the caller's
            raise InputError(
                f"The attention_mask function failed ({brief(error)}). Give a mask_mod(batch, "
                "head, query, key) whose tensors are on the device of input_ids."
            ) from error
        cells[:, top : top + height] = made[:, 0].bool().cpu().numpy()
    return cells


def user_tokens(probe: Probe, ids: np.ndarray, real: np.ndarray) -> TokenBatch:
    """B×T ids as they are. Padding may be anywhere in such a batch, so a column marks it."""
    rows = Ragged.from_lengths(ids.ravel(), np.full(len(ids), ids.shape[1]))
    names = [
        "".join(probe.labels(row[flags][:12].tolist())).replace("␣", " ")
        if probe.size
        else f"example {example}"
        for example, (row, flags) in enumerate(zip(ids, real, strict=True))
    ]
    return (
        TokenBatch.of_ids(probe, rows, texts=names)
        .with_column("special", np.isin(rows.values, probe.special_ids), False, "special")
        .with_column("padding", ~real.ravel(), True, "padding")
    )
