"""The built-in attention rules, as `tk.rules`.

A rule is FlexAttention's `mask_mod(b, h, q, k)`: whether, in example `b` and head `h`, query `q`
may attend to key `k`. These combine with your own through torch's `and_masks` and `or_masks`.
Their formulas are in `toolkit.algorithms.mask_rules`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from toolkit.algorithms import mask_rules
from toolkit.core.arguments import as_list, is_listlike
from toolkit.core.errors import check_integer
from toolkit.core.ragged import Ragged
from toolkit.masks.mask_mods import BuiltIn, Documents, MaskMod, Prefix

__all__ = ["causal", "documents", "full", "prefix", "sliding_window"]


def causal(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
    """Each token sees itself and earlier ones.

    Args:
        b: the example.
        h: the attention head.
        q: the query's position among the example's real tokens.
        k: the key's.
    """
    return mask_rules.causal(q, k)


def full(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
    """Each token sees every token.

    `b`, `h`, `q` and `k` are as in `causal`.
    """
    return mask_rules.full(q, k)


def sliding_window(size: int) -> MaskMod:
    """Each token sees the `size` tokens that end with itself: `0 <= q - k < size`.

    >>> q, k = torch.arange(3)[:, None], torch.arange(3)
    >>> sliding_window(2)(0, 0, q, k).int().tolist()
    [[1, 0, 0], [1, 1, 0], [0, 1, 1]]
    """
    size = check_integer("size", size, 1)

    def rule(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        """Each token sees itself and the few before it."""
        return mask_rules.sliding_window(q, k, size)

    return BuiltIn(rule, sliding_window, size)


def prefix(lengths: int | Iterable[int]) -> MaskMod:
    """Causal, but each example's first tokens are seen by all, and so see each other.

    Args:
        lengths: how many tokens that is, added ones counted: one number, or one for each example.
    """
    each = is_listlike(lengths)
    listed = _checked(lengths if each else [lengths], 0)
    ends = torch.tensor(listed)

    def rule(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        """The first tokens are seen by all, and the others are causal."""
        return mask_rules.prefix(q, k, ends[b if each else 0])

    return Prefix(rule, prefix, listed if each else listed[0], each)


def documents(lengths: Iterable[int] | Iterable[Iterable[int]]) -> MaskMod:
    """Causal inside each of the documents that are packed in an example. Positions restart.

    Args:
        lengths: each document's tokens, added ones counted: one list, or one for each example.
    """
    listed = as_list(lengths, "lengths", "the length of each document")
    each = any(map(is_listlike, listed))
    rows = [_checked(row, 1) for row in (listed if each else [listed])]
    firsts = [mask_rules.document_starts(np.array(row, np.int64)).tolist() for row in rows]
    starts = torch.from_numpy(np.pad(Ragged.from_lists(firsts).padded(0), ((0, 0), (0, 1))))

    def rule(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        """Each token sees itself and the earlier tokens of its own document."""
        query = q.clamp(max=starts.shape[1] - 1)  # FlexAttention may ask past the end of a block
        return mask_rules.documents(q, k, starts[b, query] if each else starts[0][query])

    return Documents(rule, documents, rows if each else rows[0], each)


def _checked(lengths: Any, least: int) -> list[int]:
    numbers = (x.item() if hasattr(x, "item") else x for x in as_list(lengths, "lengths"))
    return [check_integer("A length", number, least) for number in numbers]
