"""What is claimed about influence, before it is measured: which inputs may reach which outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.documents import documents_of, kept_apart, positions_of
from toolkit.masks.feed import Feed
from toolkit.masks.mask import Mask
from toolkit.masks.mask_mods import as_mask_rule, check_lengths, opened
from toolkit.masks.user_batch import UserMask, read_mask
from toolkit.models.forward import device_of
from toolkit.models.mask_forms import MaskForm
from toolkit.models.traits import mask_form_of, traits_of
from toolkit.tokens.batch import TokenBatch

_FAINT = 10  # a score this far below its row's best gets a weight that may round to nothing


class Cell(IntEnum):
    """Why an input may or may not reach an output."""

    LATER = 0
    APART = 1
    MASKED = 2
    PADDING = 3
    DIRECT = 4
    INDIRECT = 5


@dataclass(frozen=True, eq=False)
class Claim:
    """`allowed` is the caller's own B×T×T claim. Without one, the `mask` that is fed is the claim.

    `form` is None where the model is not known to mix tokens by attention alone.
    """

    real: np.ndarray
    mask: UserMask
    allowed: np.ndarray | None
    firm: np.ndarray | None  # B×T×T, false where an additive mask all but closes a cell
    documents: np.ndarray
    positions: np.ndarray | None
    causal: bool
    form: MaskForm | None

    @property
    def is_explicit(self) -> bool:
        """Whether someone chose each cell, where a padding mask leaves that to the model."""
        return self.allowed is not None or self.mask.cells is not None

    def cells(self, example: int, inputs: np.ndarray, hops: int) -> np.ndarray:
        """T×P `Cell`s for these input columns. Each of `hops` layers carries information a step."""
        real, outputs = self.real[example], np.arange(self.real.shape[1])[:, None]
        check_size((len(real), len(real)), 4)
        later = (outputs < outputs.T) & self.causal
        positions = None if self.positions is None else self.positions[example]
        fed = None if self.mask.cells is None else self.mask.cells[example]
        apart = kept_apart(self.documents[example], positions, real, fed)
        if self.allowed is not None:
            direct = self.allowed[example]
        elif fed is not None:
            direct = fed & ~apart
        else:
            direct = self.mask.keys[example] & ~later & ~apart
            if self.form is not None:
                direct = direct & self.form.window(len(real), int(real.argmax())).numpy()
        direct = direct | (outputs == outputs.T)
        reached, step = direct[:, inputs], direct.astype(np.float32)
        for _ in range(hops - 1):
            further = step @ reached.astype(np.float32) > 0
            if np.array_equal(further, reached):
                break
            reached = further
        cases = {
            Cell.PADDING: ~real[:, None] | ~real[inputs],
            Cell.DIRECT: direct[:, inputs],
            Cell.INDIRECT: reached,
            Cell.LATER: later[:, inputs],
            Cell.APART: apart[:, inputs],
        }
        return np.select(list(cases.values()), list(cases), Cell.MASKED).astype(np.uint8)


def claim_of(feed: Feed, model: Any, allowed: Any) -> Claim:
    assert feed.inputs is not None
    given, real = feed.inputs.get("attention_mask"), feed.real
    mask = read_mask(given, feed.tokens.layout.shape, device_of(model))
    if allowed is not None and not feed.tokens.probe.size:
        real = real & _between_first_and_last(real & ~mask.alone)
    traits = traits_of(model) if hasattr(model, "can_generate") else None
    # A model that generates must not see later tokens, whether or not it does.
    causal = bool(traits and not traits.encoder_decoder and (traits.causal or model.can_generate()))
    form = mask_form_of(model) if traits else None
    return Claim(
        real,
        mask,
        None if allowed is None else _allowed_cells(allowed, feed.tokens, real),
        _firm(given) if allowed is None and mask.cells is not None else None,
        documents_of(feed.inputs, real),
        positions_of(feed.inputs),
        causal,
        None if form is None or form.fault else form,
    )


def _between_first_and_last(flags: np.ndarray) -> np.ndarray:
    """With no tokenizer, tokens that are alone at a row's ends are taken for its padding."""
    within = np.maximum.accumulate(flags, 1) & np.maximum.accumulate(flags[:, ::-1], 1)[:, ::-1]
    return within | ~flags.any(axis=1, keepdims=True)


def _firm(mask: Any) -> np.ndarray | None:
    if isinstance(mask, Mapping):
        parts = [_firm(part) for part in mask.values()]
        return None if any(part is None for part in parts) else np.any(np.array(parts), axis=0)
    if not (isinstance(mask, torch.Tensor) and mask.is_floating_point() and mask.ndim == 4):
        return None
    return (mask.float() - mask.amax(-1, keepdim=True) > -_FAINT).any(dim=1).cpu().numpy()


def _allowed_cells(allowed: Any, tokens: TokenBatch, real: np.ndarray) -> np.ndarray:
    (batch, width), shape = real.shape, (*real.shape, real.shape[1])
    check_size(shape, 1)
    if callable(getattr(allowed, "mask_mod", allowed)):
        rule, ids = opened(allowed), Ragged.from_lengths(tokens.padded_ids()[real], real.sum(1))
        unpadded = TokenBatch.of_ids(tokens.probe, ids)
        check_lengths(rule, unpadded.layout)
        mask, cells = Mask(as_mask_rule(rule), unpadded), np.zeros(shape, bool)
        mask.check()
        for row, flags in enumerate(real):
            positions = np.arange(flags.sum())
            cells[row][np.ix_(flags, flags)] = mask.cells(row, positions, positions)
        return cells
    given = allowed.cpu().numpy() if isinstance(allowed, torch.Tensor) else allowed
    fitting = [shape[1:], shape, (1, width, width), (batch, 1, width, width), (1, 1, width, width)]
    if not isinstance(given, np.ndarray) or given.dtype != bool or given.shape not in fitting:
        shown = f"{given.dtype} of shape {given.shape}" if hasattr(given, "dtype") else brief(given)
        raise InputError(
            f"allowed is {shown}. Give a rule such as tk.rules.causal, or a {batch} × {width} × "
            f"{width} bool tensor that is true where a query may attend to a key."
        )
    return np.broadcast_to(given.reshape(-1, width, width), shape)
