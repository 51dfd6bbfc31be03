"""Masks in the one form that eager attention and SDPA both read: 4D and additive.

A model that is handed a 4D mask no longer applies its own sliding window, so it is applied here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import torch

from toolkit.core.errors import InputError
from toolkit.core.limits import check_size
from toolkit.masks.mask import additive

FULL, SLIDING, CHUNKED = "full_attention", "sliding_attention", "chunked_attention"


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

    def require(self) -> "MaskForm":
        if self.fault:
            raise InputError(self.fault)
        return self

    def additive(
        self, allowed: torch.Tensor, begin: torch.Tensor, bias: torch.Tensor | None = None
    ) -> Any:
        """From B×H×T×T bool (H may be 1), and the column where each row's real tokens begin.

        A token that may see nothing sees itself. An empty row gives NaN in half precision, which
        spreads from padding to real tokens, since zero times NaN is NaN.
        """
        check_size((len(self.reaches) * len(allowed), *allowed.shape[1:]), self.dtype.itemsize)
        columns = torch.arange(allowed.shape[-1], device=allowed.device)

        def mask(kind: str, size: int) -> torch.Tensor:
            near = self._reaches(kind, size, columns[:, None], columns, begin[:, None, None, None])
            seen = allowed & near
            seen.diagonal(dim1=-2, dim2=-1).logical_or_(seen.view(torch.uint8).amax(-1) == 0)
            return additive(seen, self.dtype, bias)

        return self._for_each_kind(mask)

    def blocks(
        self, rule: Callable[..., torch.Tensor], begin: torch.Tensor, empty: torch.Tensor
    ) -> Any:
        """The same for FlexAttention, from a `mask_mod` and B×T flags on its empty rows."""
        from torch.nn.attention.flex_attention import create_block_mask

        width = empty.shape[1]

        def mask(kind: str, size: int) -> Any:
            def within(b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
                alone = (q == k) & empty[b, q.clamp(max=width - 1)]
                return rule(b, h, q, k) & self._reaches(kind, size, q, k, begin[b]) | alone

            return create_block_mask(within, len(begin), None, width, width, device=begin.device)

        return self._for_each_kind(mask)

    def window(self, width: int, begin: int) -> torch.Tensor:
        """T×T: what the model's own window lets any of its layers see."""
        columns = torch.arange(width)
        each = (self._reaches(*reach, columns[:, None], columns, begin) for reach in self.reaches)
        return reduce(or_, each).expand(width, width)

    def _reaches(self, kind: str, size: int, q: Any, k: Any, begin: Any) -> Any:
        if kind == SLIDING:
            return k > q - size if self.causal else (k >= q - size) & (k <= q + size)
        return (q - begin) // size == (k - begin) // size if kind == CHUNKED else k >= 0

    def _for_each_kind(self, mask: Callable[[str, int], Any]) -> Any:
        masks = {kind: mask(kind, size) for kind, size in self.reaches}
        return masks if len(masks) > 1 else masks[self.reaches[0][0]]
