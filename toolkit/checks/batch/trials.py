"""Running the model on a user's batches. How it reads them is measured once, and then known."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.labels import LOSS_MASKS
from toolkit.core.devices import to_device
from toolkit.core.places import NONE
from toolkit.masks.mask import additive
from toolkit.masks.user_batch import UserMask, runnable
from toolkit.models.forward import device_of, evaluating, reader_of, states, unwrapped
from toolkit.models.traits import shifts_labels, traits_of

_ALWAYS_CALLED = 3  # batches; after those, only one that is wider than any before
_FOR_ANY_MODEL = (
    "input_ids",
    "attention_mask",
    "position_ids",
    "token_type_ids",
    "decoder_input_ids",
)


class Trials:
    """One for each model and run of batches.

    Attributes:
        shifts: whether the loss shifts the labels itself; None if it is not a next-token loss.
        options: arguments that a trainer adds to each batch, such as use_cache.
        trainer_runs: the trainer's own loss has run, so it knows how to call the model.
    """

    def __init__(self, model: Any) -> None:
        self.model = unwrapped(model)
        self.traits = traits_of(self.model)
        self.shifts = shifts_labels(self.model) if self.traits.predicts_next else None
        self.options: dict[str, Any] = {}
        self.trainer_runs = False
        self.calls = 0
        self._widest = 0
        self._verdicts: dict[str, bool] = {}

    def verdict(self, question: str, measure: Callable[[], bool]) -> bool:
        if question not in self._verdicts:
            self._verdicts[question] = measure()
        return self._verdicts[question]

    def can_take(self, inputs: Mapping[str, Any]) -> bool:
        """Whether every id is inside its table. On a GPU, one that is not ends the process."""
        traits = self.traits
        sizes = {"input_ids": traits.vocabulary, "token_type_ids": traits.token_types}
        sizes["labels"] = traits.classes if traits.classes > 1 else traits.vocabulary
        for key, size in sizes.items():
            if size and (table := inputs.get(key)) is not None and not table.is_floating_point():
                outside = (table < 0) | (table >= size)
                if (outside & ((table != NONE) | (key != "labels"))).any():
                    return False
        return True

    def failure(self, inputs: Mapping[str, Any], mask: UserMask) -> str:
        """Why the model cannot be called on the batch; empty if it can."""
        width = inputs["input_ids"].shape[1]
        if self.calls >= _ALWAYS_CALLED and width <= self._widest:
            return ""
        self.calls += 1
        given = {key: x for key, x in self._given(inputs, mask).items() if key not in LOSS_MASKS}
        if self.trainer_runs:  # it takes its own keys out, and may compute the loss itself
            needs_labels = self.traits.encoder_decoder and "decoder_input_ids" not in given
            kept = {*_FOR_ANY_MODEL, *["labels"] * needs_labels}
            given = {key: x for key, x in given.items() if key in kept}
        given.pop("past_key_values", None)  # a call would write into it
        try:
            with evaluating(self.model):
                self.model(**to_device(given, device_of(self.model)))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # each family fails in its own way
            self.calls -= 1
            return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}"
        self._widest = max(self._widest, width)
        return ""

    def states(
        self, inputs: Mapping[str, Any], mask: UserMask, **changed: Any
    ) -> list[torch.Tensor]:
        given = self._given({**inputs, **changed}, mask)
        kept = {
            key: x
            for key, x in given.items()
            if key in _FOR_ANY_MODEL
            or key.startswith(("cu_seq", "max_length_", "seq_idx", "use_cache"))
        }
        with evaluating(self.model):
            return states(reader_of(self.model), runnable(kept, device_of(self.model)))

    def additive(self, mask: UserMask) -> torch.Tensor:
        allowed = torch.from_numpy(mask.cells | np.eye(mask.keys.shape[1], dtype=bool))[:, None]
        return additive(allowed, self.model.dtype)

    def _given(self, inputs: Mapping[str, Any], mask: UserMask) -> dict[str, Any]:
        given = {**inputs, **self.options}
        if callable(given.get("attention_mask")):  # no model takes a bare function
            given["attention_mask"] = self.additive(mask)
        return given
