"""A collator's 4D mask, made so that the Trainer can count the batch's tokens.

With `include_num_input_tokens_seen="non_padding"`, the Trainer takes `attention_mask.sum()` for the
number of real tokens, and has no hook for another way. The sum of an additive mask is minus
infinity, so here the bare call gives that number instead.
"""

from collections import OrderedDict
from multiprocessing.reduction import ForkingPickler
from typing import Any, SupportsIndex

import torch


class CountingMask(torch.Tensor):
    """Only its bare `sum()` differs from a plain tensor's. What is computed from it is plain."""

    __torch_function__ = torch.nn.Parameter.__torch_function__  # which turns subclassing off
    tokens: int

    def sum(self, *arguments: Any, **options: Any) -> torch.Tensor:
        if arguments or options:
            return super().sum(*arguments, **options)
        return torch.tensor(self.tokens, device=self.device)

    def to(self, *arguments: Any, **options: Any) -> torch.Tensor:
        return counting(super().to(*arguments, **options), self.tokens)

    def pin_memory(self, *arguments: Any, **options: Any) -> torch.Tensor:
        return counting(super().pin_memory(*arguments, **options), self.tokens)

    def __deepcopy__(self, memo: object) -> torch.Tensor:
        return counting(self.clone(), self.tokens)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return self.detach().__reduce_ex__(protocol)


class CountingMasks(dict[str, torch.Tensor]):
    """One mask for each kind of layer."""

    def sum(self) -> torch.Tensor:
        return next(iter(self.values())).sum()

    def __copy__(self) -> "CountingMasks":
        return CountingMasks(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return OrderedDict(self).__reduce_ex__(protocol)


def counting(mask: Any, tokens: int) -> Any:
    if isinstance(mask, dict):
        return CountingMasks({kind: counting(each, tokens) for kind, each in mask.items()})
    mask = mask.as_subclass(CountingMask)
    mask.tokens = tokens
    return mask


# A saved batch is plain, so that it loads anywhere. One from a DataLoader's worker still counts.
ForkingPickler.register(CountingMask, lambda mask: (counting, (mask.detach(), mask.tokens)))
ForkingPickler.register(CountingMasks, lambda masks: (CountingMasks, (dict(masks),)))
