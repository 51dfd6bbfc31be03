"""What a proof is about, and its claim: which inputs may reach which outputs."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.documents import Packing, read_packing
from toolkit.masks.feed import Feed, feed_of, is_source
from toolkit.masks.mask import Mask
from toolkit.masks.mask_mods import as_mask_rule, check_lengths, opened
from toolkit.masks.user_batch import as_tensors, read_batch, runnable
from toolkit.masks.user_mask import UserMask, read_mask
from toolkit.models.forward import device_of, tables_of
from toolkit.models.inputs import reader_inputs
from toolkit.models.mask_forms import MaskForm
from toolkit.models.traits import mask_form_of, traits_of
from toolkit.models.types import Model
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

_FAINT = 10  # a score this far below its row's best gets a weight that may round to nothing


def subject_of(
    model: Model,
    given: Any,
    tokenizer: TokenizerLike | None,
    *,
    looks_ahead: bool = False,
    **options: Any,
) -> Feed:
    """A result or a user's batch, as a feed whose `inputs` are for the reader of `input_ids`.

    `options` are those of a result's `model_inputs`. `looks_ahead` accepts a mask that shows later
    tokens, for a proof that will measure whether the model honours it.
    """
    known = list(inspect.signature(given.model_inputs).parameters)[1:] if is_source(given) else []
    if odd := [name for name in options if name not in known]:
        raise InputError(f"{type(given).__name__} has no option {odd[0]}. It takes {known}.")
    if not is_source(given):
        tensors = as_tensors(given, "inputs")
        inputs = runnable(tensors, device_of(model))
        loaded = None if tokenizer is None else load_tokenizer(tokenizer)
        fed = read_batch(loaded, tensors | inputs)
        tables_of(model).check(inputs)
        return replace(fed.feed, inputs=inputs)
    feed = feed_of(given, options.get("check", True))
    steering = {name: options[name] for name in ("heads", "bias", "restrict") if name in options}
    if steering:
        feed = feed.steered(**steering)
    return replace(feed, inputs=reader_inputs(feed, model, assume_looks_ahead=looks_ahead))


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
    packing: Packing
    causal: bool
    form: MaskForm | None

    @property
    def is_explicit(self) -> bool:
        """Whether each cell was given. A padding mask leaves the cells to the model."""
        return self.allowed is not None or self.mask.cells is not None

    def cells(self, example: int, inputs: np.ndarray, hops: int) -> np.ndarray:
        """T×P `Cell`s for these input columns. Each of `hops` layers carries information a step."""
        real = self.real[example]
        outputs = np.arange(self.real.shape[1])[:, None]
        later = (outputs < outputs.T) & self.causal
        fed = None if self.mask.cells is None else self.mask.cells[example]
        apart = self.packing.apart(example, fed)
        if self.allowed is not None:
            direct = self.allowed[example]
        elif fed is not None:
            direct = fed & ~apart
        else:
            direct = self.mask.keys[example] & ~later & ~apart
            if self.form is not None:
                direct = direct & self.form.window(len(real), int(real.argmax())).numpy()
        direct = direct | (outputs == outputs.T)
        reached = direct[:, inputs]
        step = direct.astype(np.float32)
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


def claim_of(feed: Feed, model: Model, allowed: Any) -> Claim:
    assert feed.inputs is not None
    given = feed.inputs.get("attention_mask")
    real = feed.real
    mask = read_mask(given, feed.tokens.layout.shape, device_of(model))
    if allowed is not None and not feed.tokens.probe.size:
        real = real & _between_first_and_last(real & ~mask.alone)
    traits = traits_of(model) if hasattr(model, "can_generate") else None
    # A model that generates is claimed to be causal, even if the trial found that it is not. XLM
    # uses one class to generate and to fill masks, and its configuration says which is meant.
    generates = traits and model.can_generate() and getattr(model.config, "causal", True)
    causal = bool(traits and not traits.encoder_decoder and (traits.causal or generates))
    form = mask_form_of(model) if traits else None
    return Claim(
        real=real,
        mask=mask,
        allowed=None if allowed is None else _allowed_cells(allowed, feed.tokens, real),
        firm=_firm(given) if allowed is None and mask.cells is not None else None,
        packing=read_packing(feed.inputs, real, mask.cells),
        causal=causal,
        form=None if form is None or form.fault else form,
    )


def _between_first_and_last(flags: np.ndarray) -> np.ndarray:
    """With no tokenizer, tokens that are alone at a row's ends are taken for its padding."""
    within = np.maximum.accumulate(flags, 1) & np.maximum.accumulate(flags[:, ::-1], 1)[:, ::-1]
    return within | ~flags.any(axis=1, keepdims=True)


def _firm(mask: object) -> np.ndarray | None:
    """B×T×T: the cells that an additive mask leaves clearly open. None for any other mask."""
    if isinstance(mask, Mapping):
        parts = [_firm(part) for part in mask.values()]
        return None if any(part is None for part in parts) else np.any(np.array(parts), axis=0)
    if not (isinstance(mask, torch.Tensor) and mask.is_floating_point() and mask.ndim == 4):
        return None
    return (mask.float() - mask.amax(-1, keepdim=True) > -_FAINT).any(dim=1).cpu().numpy()


def _allowed_cells(allowed: Any, tokens: TokenBatch, real: np.ndarray) -> np.ndarray:
    batch, width = real.shape
    shape = (*real.shape, real.shape[1])
    check_size(shape, 1)
    if callable(getattr(allowed, "mask_mod", allowed)):
        rule = opened(allowed)
        ids = Ragged.from_lengths(tokens.padded_ids()[real], real.sum(1))
        unpadded = TokenBatch.of_ids(tokens.probe, ids)
        check_lengths(rule, unpadded.layout)
        mask = Mask(as_mask_rule(rule), unpadded)
        cells = np.zeros(shape, bool)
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
