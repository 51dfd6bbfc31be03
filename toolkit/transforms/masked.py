"""The base of a result that has a mask rule. All that it shows and feeds derives from that rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import place_of
from toolkit.masks.drawing import mask_steps
from toolkit.masks.feed import Feed
from toolkit.masks.mask import Mask
from toolkit.masks.mask_mods import MaskMod
from toolkit.masks.rule import MaskRule
from toolkit.reports.report import Step
from toolkit.reports.strips import token_strip
from toolkit.transforms.result import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Masked(Result):
    """Tokens and a rule over them. The T×T mask is built only on request."""

    rule: MaskRule

    @cached_property
    def _mask(self) -> Mask:
        return Mask(self.rule, self.tokens)

    def dense(self) -> torch.Tensor:
        """B×T×T bool, `[example, query, key]`. A model needs `model_inputs`, not this."""
        return self._mask.dense(self.device)

    def mask_mod(self) -> MaskMod:
        """FlexAttention's `mask_mod(batch, head, query, key)`, over the padded batch's columns."""
        return self._mask.mask_mod(self.device)

    def _feed_(self) -> Feed:
        return Feed(self.tokens, self._mask)

    def _find_(self) -> Iterable[Finding]:
        return [*super()._find_(), *empty_rows(mask_of(self))]

    def _story_(self, example: int) -> list[Step]:
        first, _ = super()._story_(example)
        return [first, *mask_steps(mask_of(self), example, token_strip(self.tokens, example))]


def mask_of(result: Masked) -> Mask:
    mask = result._feed_().mask
    assert mask is not None
    return mask


def empty_rows(mask: Mask) -> Iterable[Finding]:
    reach = mask.reach()
    for row in np.unique(reach.rows[reach.values == 0]).tolist():
        empty = np.flatnonzero(reach[row] == 0) + mask.tokens.layout.begin[row]
        message = (
            f"{counted(len(empty), 'token')} may attend to nothing, the first being token "
            f"{empty[0]}. That gives NaN, so model_inputs lets each see itself. Add q == k to the "
            "rule, if that is what you mean."
        )
        place = place_of(row, tokens=(empty[0], empty[0] + 1))
        yield Finding("empty_attention_row", "warning", message, place)
