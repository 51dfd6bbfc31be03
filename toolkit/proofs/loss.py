"""The measured loss: which positions a trainer's own `compute_loss` sends a gradient to.

The model's last hidden states are cut off from the layers before them, so no weight gets a gradient
and the backward pass costs only the head's.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from toolkit.core.devices import to_device
from toolkit.core.places import NONE
from toolkit.models.forward import device_of, evaluating, unwrapped


class Unmeasured(Exception):
    """Says why. `loss_ran` if the trainer's loss itself could be computed."""

    def __init__(self, cause: str, *, loss_ran: bool) -> None:
        super().__init__(cause)
        self.loss_ran = loss_ran


def measure_loss(trainer: Any, batch: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    """B×T flags on the positions with a gradient, and the `use_cache` that the model was given."""
    model, tap = unwrapped(trainer.model), _Tap()
    body = _body_of(model)
    inputs = {
        key: x.clone() if torch.is_tensor(x) else x
        for key, x in to_device(batch, device_of(model)).items()
    }
    options = {}
    if "num_items_in_batch" in inspect.signature(trainer.compute_loss).parameters:
        labels = inputs.get("labels")
        options["num_items_in_batch"] = (labels != NONE).sum() if torch.is_tensor(labels) else None
    vars(trainer).setdefault("current_gradient_accumulation_steps", 1)
    with evaluating(model), torch.enable_grad():  # which takes the hooks off again
        model.training = True  # for a loss that asks; the layers still have no dropout
        body.register_forward_pre_hook(tap.enter, with_kwargs=True)
        body.register_forward_hook(tap.leave, always_call=True)
        try:
            loss = trainer.compute_loss(model, inputs, **options)
        except Exception as error:  # the method is the caller's
            cause = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}"
            raise Unmeasured(f"compute_loss raised {cause}", loss_ran=False) from error
        shapes = {states.shape[:2] for states in tap.states}
        if len(shapes) != 1 or not getattr(loss, "requires_grad", False):
            raise Unmeasured("it does not come from one set of last hidden states", loss_ran=True)
        found = torch.autograd.grad(
            loss.sum(), tap.states, allow_unused=True, materialize_grads=True
        )
    if not all(gradient.isfinite().all() for gradient in found):
        raise Unmeasured("its gradient is not finite", loss_ran=True)
    has_gradient = torch.stack([(gradient != 0).flatten(2).any(dim=2) for gradient in found]).any(
        dim=0
    )
    uses_cache = False if trainer.args.gradient_checkpointing else tap.use_cache
    return has_gradient.cpu().numpy(), {} if uses_cache is None else {"use_cache": uses_cache}


def _body_of(model: Any) -> Any:
    """The part whose output the head reads."""
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    decoder = model.get_decoder() if hasattr(model, "get_decoder") else None
    is_body = decoder is not model and hasattr(decoder, "config")
    return decoder if is_body else getattr(model, "base_model", model)


class _Tap:
    """Runs the body with no graph, and starts the graph anew at its output."""

    def __init__(self) -> None:
        self.states: list[torch.Tensor] = []
        self.use_cache: bool | None = None
        self._wants_gradient = False

    def enter(self, module: Any, arguments: Any, named: Mapping[str, Any]) -> None:
        self._wants_gradient = torch.is_grad_enabled()  # a reference model's pass does not
        self.use_cache = named.get("use_cache") if self._wants_gradient else self.use_cache
        torch.set_grad_enabled(False)

    def leave(self, module: Any, arguments: Any, output: Any) -> None:
        torch.set_grad_enabled(self._wants_gradient)
        if self._wants_gradient and output is not None and output[0].ndim == 3:
            self.states.append(output[0].requires_grad_())
