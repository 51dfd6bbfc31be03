"""The sizes of a model's look-up tables. On a GPU, an index past one of them ends the process.

So inputs are checked against these before every call that the package makes to a model.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.models.types import Config, Model

_OWN_TOKENIZER = (
    "Use the model's own tokenizer, or call model.resize_token_embeddings(len(tokenizer)) after "
    "adding tokens."
)
_LABELS = "Count labels from 0, use -100 for none, and load a classifier with your num_labels."
# What each argument holds, and what to do about a value that is past its table.
INDICES = {
    "input_ids": ("id", _OWN_TOKENIZER),
    "decoder_input_ids": ("decoder id", f"{_OWN_TOKENIZER} Keep -100 for labels."),
    "token_type_ids": ("type id", "Use the model's own tokenizer."),
    "position_ids": ("position", "Count position_ids from 0, or set max_length."),
    "labels": ("label", _LABELS),
    "shift_labels": ("label", _LABELS),
}


@dataclass(frozen=True)
class TableSizes:
    """For each argument, `sizes` has the rows of its table, and `widths` the most tokens."""

    name: str
    sizes: Mapping[str, int]
    widths: Mapping[str, int]
    takes_positions: bool = False

    def fault(self, inputs: Mapping[str, Any]) -> str:
        """The first index that is past its table, in words; empty if there is none."""
        for key, size in self.sizes.items():
            if inputs.get(key) is None:
                continue
            table = _as_indices(inputs[key])
            if table is None or (table.size and table.min() >= 0 and table.max() < size):
                continue
            outside = (table < 0) | (table >= size)
            if "labels" in key:
                outside &= table != NONE
            if outside.any():
                row, column = np.argwhere(outside)[0]
                noun, fix = INDICES[key]
                return (
                    f"Token {column} of example {row} has the {noun} {table[row, column]}, "
                    f"and {self.name} takes only 0 to {size - 1}. {fix}"
                )
        is_numbered = self.takes_positions and inputs.get("position_ids") is not None
        for key, most in self.widths.items():
            shape: tuple[int, ...] = getattr(inputs.get(key), "shape", ())
            if len(shape) > 1 and shape[-1] > most and not (is_numbered and key == "input_ids"):
                return (
                    f"{key} is {shape[-1]:,} tokens wide, and {self.name} holds {most:,} "
                    "positions. Set max_length."
                )
        return ""

    def check(self, inputs: Mapping[str, Any]) -> None:
        if fault := self.fault(inputs):
            raise InputError(fault)


def _as_indices(values: ArrayLike) -> np.ndarray | None:
    """The values with one row for each example; None if they are floats, which index nothing."""
    tensor = torch.as_tensor(values)
    if tensor.is_floating_point():
        return None
    indices = np.atleast_1d(tensor.cpu().numpy())
    return indices.reshape(len(indices), -1)


def base_of(model: Model) -> Model:
    """The model that a PEFT adapter wraps; any other is itself."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def tuned_prompt_length(model: Model) -> int:
    return getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", None) or 0


def table_sizes(model: Model, vocabulary: int) -> TableSizes:
    """`vocabulary` is the number of its token embeddings."""
    sizes = {"input_ids": vocabulary}
    if not hasattr(getattr(model, "config", None), "get_text_config"):
        return TableSizes(type(model).__name__, sizes, {})
    base = base_of(model)
    config = model.config.get_text_config()
    arguments = inspect.signature(base.forward).parameters
    head = getattr(base, "get_output_embeddings", lambda: None)()
    targets = getattr(head, "out_features", vocabulary)
    classes = config.num_labels if hasattr(base, "classification_head") else 0
    classes = getattr(base, "num_labels", classes)
    sizes |= {"decoder_input_ids": targets, "shift_labels": targets}
    if classes != 1:  # one class is a regression
        sizes["labels"] = classes or targets
    sizes["token_type_ids"] = getattr(config, "type_vocab_size", None) or vocabulary
    positions = _rows_of_position_table(config)
    widths = {}
    if positions > 0:
        sizes["position_ids"] = positions
        # RoBERTa's positions start after its padding id, and a tuned prompt takes some too.
        tables = (x for x in base.modules() if getattr(x, "num_embeddings", 0) == positions)
        first = max((x.padding_idx + 1 for x in tables if x.padding_idx), default=0)
        widths["input_ids"] = positions - first - tuned_prompt_length(model)
        if "decoder_input_ids" in arguments:
            widths |= dict.fromkeys(("decoder_input_ids", "labels"), positions)
    return TableSizes(type(model).__name__, sizes, widths, "position_ids" in arguments)


def _rows_of_position_table(config: Config) -> int:
    """0 for rotary and relative positions, which are worked out and need no table."""
    if getattr(config, "rope_parameters", None):
        return 0
    if not getattr(config, "position_biased_input", True):
        return 0
    stated = getattr(config, "max_position_embeddings", 0)
    return stated or getattr(config, "max_target_positions", 0) or 0
