"""Masks in the one form that eager attention and SDPA both read: 4D and additive.

A model that is handed a 4D mask no longer applies its own sliding window, so it is applied here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import TypeVar

import torch
from torch.nn.attention.flex_attention import BlockMask, create_block_mask

from toolkit.core.errors import InputError
from toolkit.core.limits import check_size
from toolkit.masks.mask import additive
from toolkit.models.types import AdditiveMask, FlexMask

FULL = "full_attention"
SLIDING = "sliding_attention"
CHUNKED = "chunked_attention"
_Mask = TypeVar("_Mask")


@dataclass(frozen=True)
class MaskForm:
    """How one model takes a 4D mask; `fault` says why it takes none.

    `reaches` pairs each kind of layer with its window or chunk. Several kinds get a mask each.
    `looks_ahead` is false for a model that keeps its causal triangle under any mask.
    """

    dtype: torch.dtype
    causal: bool
    reaches: tuple[tuple[str, int], ...] = ((FULL, 0),)
    fault: str = ""
    looks_ahead: bool = False
    back_end: str = "eager"

    def require(self) -> None:
        if self.fault:
            raise InputError(self.fault)

    def additive(
        self, allowed: torch.Tensor, begin: torch.Tensor, bias: torch.Tensor | None = None
    ) -> AdditiveMask:
        """From B×H×T×T bool (H may be 1), and the column where each row's real tokens begin.

        A token that may see nothing sees itself. An empty row gives NaN in half precision, which
        spreads from padding to real tokens, since zero times NaN is NaN.
        """
        check_size((len(self.reaches) * len(allowed), *allowed.shape[1:]), self.dtype.itemsize)
        columns = torch.arange(allowed.shape[-1], device=allowed.device)

        def mask(kind: str, size: int) -> torch.Tensor:
            near = self._reaches(kind, size, columns[:, None], columns, begin[:, None, None, None])
            seen = allowed & near
            sees_nothing = seen.view(torch.uint8).amax(-1) == 0  # quicker than any()
            seen.diagonal(dim1=-2, dim2=-1).logical_or_(sees_nothing)
            return additive(seen, self.dtype, bias)

        return self._for_each_kind(mask)

    def blocks(
        self, rule: Callable[..., torch.Tensor], begin: torch.Tensor, empty: torch.Tensor
    ) -> FlexMask:
        """The same for FlexAttention, from a `mask_mod` and B×T flags on its empty rows."""
        width = empty.shape[1]

        def mask(kind: str, size: int) -> BlockMask:
            def within(
                b: torch.Tensor, h: torch.Tensor, q: torch.Tensor, k: torch.Tensor
            ) -> torch.Tensor:
                alone = (q == k) & empty[b, q.clamp(max=width - 1)]
                return rule(b, h, q, k) & self._reaches(kind, size, q, k, begin[b]) | alone

            return create_block_mask(within, len(begin), None, width, width, device=begin.device)

        return self._for_each_kind(mask)

    def window(self, width: int, begin: int) -> torch.Tensor:
        """T×T: what the model's own window lets any of its layers see."""
        columns = torch.arange(width)
        each = (self._reaches(*reach, columns[:, None], columns, begin) for reach in self.reaches)
        return reduce(or_, each).expand(width, width)

    def _reaches(
        self, kind: str, size: int, q: torch.Tensor, k: torch.Tensor, begin: torch.Tensor | int
    ) -> torch.Tensor:
        """Whether a layer of this kind lets the query at column `q` see the key at column `k`."""
        if kind == SLIDING and self.causal:
            return k > q - size
        if kind == SLIDING:
            return (k >= q - size) & (k <= q + size)
        if kind == CHUNKED:
            return (q - begin) // size == (k - begin) // size
        return k >= 0

    def _for_each_kind(self, mask: Callable[[str, int], _Mask]) -> _Mask | dict[str, _Mask]:
        masks = {kind: mask(kind, size) for kind, size in self.reaches}
        return masks if len(masks) > 1 else masks[self.reaches[0][0]]
