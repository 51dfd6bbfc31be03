"""The built-in attention rules, as `tk.rules`.

A rule is FlexAttention's `mask_mod(b, h, q, k)`: whether, in example `b` and head `h`, query `q`
may attend to key `k`. These combine with your own through torch's `and_masks` and `or_masks`.
"""

from collections.abc import Iterable

import torch

from toolkit.core.errors import check_integer
from toolkit.masks.mask_mods import Documents, MaskMod, Prefix, SlidingWindow

__all__ = ["causal", "documents", "full", "prefix", "sliding_window"]


def causal(b: torch.Tensor, h: torch.Tensor, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    """Each token sees itself and earlier ones.

    Args:
        b: the example.
        h: the attention head.
        q: the query's position among the example's real tokens.
        k: the key's.
    """
    return k <= q


def full(b: torch.Tensor, h: torch.Tensor, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    """Each token sees every token.

    `b`, `h`, `q` and `k` are as in `causal`.
    """
    return k >= 0


def sliding_window(size: int) -> MaskMod:
    """Each token sees the `size` tokens that end with itself: `0 <= q - k < size`."""
    return SlidingWindow(check_integer("size", size, 1))


def prefix(lengths: int | Iterable[int]) -> MaskMod:
    """Causal, but each example's first tokens are seen by all, and so see each other.

    Args:
        lengths: how many tokens that is, added ones counted: one number, or one for each example.
    """
    return Prefix.of(lengths)


def documents(lengths: Iterable[int] | Iterable[Iterable[int]]) -> MaskMod:
    """Causal inside each of the documents that are packed in an example. Positions restart.

    Args:
        lengths: each document's tokens, added ones counted: one list, or one for each example.
    """
    return Documents.of(lengths)
