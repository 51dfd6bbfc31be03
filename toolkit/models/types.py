"""Names for the types that the code on models passes around."""

from typing import TYPE_CHECKING, TypeAlias

import torch

if TYPE_CHECKING:  # importing these takes seconds
    from torch.nn.attention.flex_attention import BlockMask
    from transformers import PretrainedConfig, PreTrainedModel

# An adapter or a compiled model that wraps one will do too.
Model: TypeAlias = "PreTrainedModel"
Config: TypeAlias = "PretrainedConfig"
# A model with several kinds of layer takes a dictionary, with a mask for each kind.
AdditiveMask: TypeAlias = torch.Tensor | dict[str, torch.Tensor]
FlexMask: TypeAlias = "BlockMask | dict[str, BlockMask]"
