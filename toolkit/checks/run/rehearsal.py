"""A trainer's own step, forward and backward, as `train` would run it but with no update."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

import torch
from accelerate.utils import convert_outputs_to_fp32
from transformers import trainer_utils

from toolkit.checks.batch.trials import is_out_of_memory
from toolkit.core.errors import InputError, cause_of_error
from toolkit.core.places import NONE
from toolkit.models.forward import evaluating, unwrapped
from toolkit.proofs.loss import HeardCall, listening
from toolkit.tokens.loading import quiet_hub

_SCALES = [2.0**power for power in range(16, -1, -4)]  # as a GradScaler backs off
_SMALL_BUFFER = 2**20  # entries: running statistics have fewer, and quantized weights more


class StepFails(Exception):
    """The trainer's step cannot run, and the message says why."""


@contextmanager
def aligned_special_tokens(trainer: Any) -> Iterator[None]:
    """`train` first copies the tokenizer's special tokens into the model's configuration."""
    model = trainer.model
    owner = trainer.processing_class
    has_tokens = hasattr(getattr(owner, "tokenizer", owner), "all_special_ids")
    with ExitStack() as stack:
        if has_tokens and hasattr(model, "config"):
            for config in filter(None, [model.config, getattr(model, "generation_config", None)]):
                stack.callback(setattr, config, "__dict__", vars(config))
                config.__dict__ = {name: copy(x) for name, x in vars(config).items()}
            with quiet_hub():
                trainer_utils.align_special_tokens(model, owner)
        yield


def checkpoints(trainer: Any) -> bool:
    names = "activation_checkpointing", "gradient_checkpointing"
    return any(getattr(trainer.args, name, None) for name in names)


@contextmanager
def _mixed_precision(trainer: Any) -> Iterator[None]:
    """What accelerate does to a model's `forward`, and only inside `train`."""
    model = unwrapped(trainer.model)
    with evaluating(model):  # which restores `forward` afterwards
        if trainer.accelerator.native_amp:
            model.forward = convert_outputs_to_fp32(trainer.accelerator.autocast()(model.forward))
        yield


def has_own_step(trainer: Any) -> bool:
    """Whether its `training_step` calls neither `compute_loss` nor the step that it inherits."""
    code = inspect.unwrap(trainer.training_step).__code__
    return not {"training_step", "compute_loss"} & {*code.co_names}


def prepared(trainer: Any, batch: Any, *, is_training: bool) -> Any:
    """The batch as the step gets it. Anything but a mapping may set off a generation."""
    model = trainer.model
    was_training = model.training
    model.training = is_training
    try:
        return trainer._prepare_inputs(batch) if isinstance(batch, Mapping) else batch
    except Exception as error:  # the method may be the caller's
        raise InputError(f"_prepare_inputs raised {cause_of_error(error)}") from error
    finally:
        model.training = was_training


def rehearse(trainer: Any, heard: torch.nn.Module, inputs: Any) -> list[HeardCall]:
    """The calls of the model `heard`, with their gradients. `inputs` are `prepared`."""
    model = unwrapped(trainer.model)
    weights = [x for x in model.parameters() if x.requires_grad]
    if not weights:
        raise StepFails("Every weight is frozen. Set requires_grad on those that should learn.")
    is_scaled = trainer.accelerator.scaler is not None
    if is_scaled and any(x.dtype == torch.float16 for x in weights):
        raise StepFails("fp16=True cannot train float16 weights. Load the model in float32.")
    scales = _SCALES if is_scaled else [1.0]
    for scale in scales:
        calls: list[HeardCall] = []
        with _mixed_precision(trainer), _training(trainer, model), listening(heard, calls.append):
            sizes = _gradient_sizes(_loss(trainer, model, inputs) * scale, weights)
        if sizes.isfinite().all():
            if not len(sizes):
                raise StepFails(
                    "No weight that can be trained gets a gradient. Check that the loss is not "
                    "detached, and that it uses the weights that have requires_grad."
                )
            return calls
    raise StepFails("The gradient is not finite. Look for a division by zero, or a log of zero.")


@contextmanager
def _training(trainer: Any, model: Any) -> Iterator[None]:
    """Training mode. Use it only inside `evaluating`, which restores each module afterwards."""
    for module in model.modules():
        for name, buffer in list(module.named_buffers(recurse=False, remove_duplicate=False)):
            setattr(module, name, buffer.clone() if buffer.numel() < _SMALL_BUFFER else buffer)
    with quiet_hub(), torch.enable_grad():
        if checkpoints(trainer):
            enable = getattr(model, "activation_checkpointing_enable", None)  # its newer name
            (enable or model.gradient_checkpointing_enable)({"use_reentrant": False})
        model.train()
        yield


def _loss(trainer: Any, model: Any, inputs: Any) -> torch.Tensor:
    given = {key: x.clone() if torch.is_tensor(x) else x for key, x in inputs.items()}
    options = {}
    if "num_items_in_batch" in inspect.signature(trainer.compute_loss).parameters:
        labels = given.get("labels")
        options["num_items_in_batch"] = (labels != NONE).sum() if torch.is_tensor(labels) else None
    vars(trainer).setdefault("current_gradient_accumulation_steps", 1)
    with _failing("compute_loss"), trainer.compute_loss_context_manager():
        loss = trainer.compute_loss(model, given, **options)
        if not loss.isfinite():
            raise StepFails(f"The loss is {loss.item()}. Check the labels, and for 0 / 0.")
    return loss


def _gradient_sizes(loss: torch.Tensor, weights: list[torch.nn.Parameter]) -> torch.Tensor:
    """The largest entry of each weight's gradient, which is then thrown away."""
    sizes = []

    def note(weight: Any) -> None:
        if weight.grad is None:  # a custom function may give it none
            return
        values = weight.grad.coalesce().values() if weight.grad.is_sparse else weight.grad
        sizes.append(torch.linalg.vector_norm(values, torch.inf).item() if values.numel() else 0.0)
        weight.grad = None

    with ExitStack() as stack:
        for weight in weights:
            stack.callback(setattr, weight, "grad", weight.grad)
            weight.grad = None
            if hooks := weight._post_accumulate_grad_hooks:  # an optimizer may step in one
                stack.callback(hooks.update, dict(hooks))
                hooks.clear()
            stack.enter_context(weight.register_post_accumulate_grad_hook(note))
        with _failing("The backward pass"):
            if loss.requires_grad:
                loss.backward()
    return torch.tensor(sizes)


@contextmanager
def _failing(name: str) -> Iterator[None]:
    try:
        yield
    except StepFails:
        raise
    except Exception as error:  # the code is the caller's
        if is_out_of_memory(error):
            raise
        raise StepFails(f"{name} raised {cause_of_error(error)}") from error
