"""Running a caller's model and leaving it as it was, and comparing the states of two runs."""

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from toolkit.core.errors import InputError, brief, cause_of_error
from toolkit.models.table_sizes import TableSizes, table_sizes
from toolkit.models.types import Model

# A state that a change of input does not reach stays the same bit for bit, except in a mixture of
# experts, which regroups its sums. In float32, a state has moved if it changed by this share of its
# length.
TOLERANCE = 1e-5
_NOISE_MARGIN = 3  # the noise is measured on a sample


def unwrapped(model: Model) -> Model:
    """The model without the wrappers of torch.compile and data parallelism."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"The model is {brief(model)}. Give a loaded model, such as "
            "AutoModelForCausalLM.from_pretrained('distilbert/distilgpt2')."
        )
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def takes(model: Model, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def is_encoder_decoder(model: Model) -> bool:
    # An encoder taken out of such a model shares its configuration, so ask the call itself.
    return takes(model, "decoder_input_ids")


def reader_of(model: Model) -> Model:
    """The part of a model that reads `input_ids`: the encoder, if there is a decoder too."""
    model = unwrapped(model)
    return model.get_encoder() if is_encoder_decoder(model) else model


def embeddings_of(model: Model) -> torch.Tensor:
    """The table that token ids index."""
    model = unwrapped(model)
    if hasattr(model, "get_input_embeddings"):
        return model.get_input_embeddings().weight
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            return module.weight
    raise InputError(f"{type(model).__name__} has no token embeddings. Give a model of text.")


def tables_of(model: Model) -> TableSizes:
    return table_sizes(unwrapped(model), len(embeddings_of(model)))


def device_of(model: Model) -> torch.device:
    weights = embeddings_of(model)
    return torch.device("cpu") if weights.is_meta else weights.device  # meta: offloaded weights


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """No dropout and no gradients, and afterwards each module is as it was.

    A run can change a model: transformers leaves hooks on one that gave its states, BigBird swaps
    its attention layers for short inputs, and dynamic RoPE replaces its frequencies.
    """
    saved = []
    for module in model.modules():
        attributes = vars(module)
        tables = [attributes, *(x for x in attributes.values() if isinstance(x, dict))]
        copies = [(table, dict(table)) for table in tables]
        saved.append((module, type(module), module.training, copies))
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, kind, was_training, copies in saved:
            module.training = was_training
            if type(module) is not kind:  # a lazy module has become a real one, and must stay so
                continue
            for table, content in copies:
                table.clear()
                table.update(content)


@contextmanager
def configured(model: Model, **settings: Any) -> Iterator[None]:
    """Change settings, for a while, in each configuration of the model that has them."""
    configs = {id(m.config): m.config for m in model.modules() if hasattr(m, "config")}
    before = [
        (config, name, getattr(config, name))
        for config in configs.values()
        for name in settings
        if getattr(config, name, None) is not None
    ]
    try:
        for config, name, _ in before:
            setattr(config, name, settings[name])
        yield
    finally:
        for config, name, value in before:
            setattr(config, name, value)


def run(model: Model, inputs: Mapping[str, Any], **wanted: Any) -> Any:
    """The model's output, without the logits of all positions where it can skip them."""
    tables_of(model).check(inputs)
    if hasattr(model, "config"):
        wanted["return_dict"] = True
        needs_all = "labels" in inputs or hasattr(model, "num_labels")  # for a loss, or to pool
        if takes(model, "logits_to_keep") and not needs_all:
            wanted["logits_to_keep"] = 1
        return model(**{**inputs, **wanted})
    return model(**inputs)


def cache_of(output: Mapping[str, Any]) -> dict[str, Any]:
    """An output's key-value cache, as the argument of the next call; empty if it has none."""
    name = "cache" if "cache" in output else "past_key_values"
    return {} if output.get(name) is None else {name: output[name]}


def states(model: Model, inputs: Mapping[str, Any]) -> list[torch.Tensor]:
    """B×T×D after the embeddings and each layer; only the output, if the model gives no more."""
    try:
        output = run(model, inputs, output_hidden_states=True)
    except (torch.OutOfMemoryError, InputError):
        raise
    except Exception as error:  # each family fails in its own way
        cause = cause_of_error(error)
        raise InputError(
            f"{type(model).__name__} cannot run on these inputs ({cause}). "
            "result.model_inputs(model) gives inputs that it reads, or says why there are none."
        ) from error
    if isinstance(output, Mapping):
        only = output.get("last_hidden_state", output.get("logits"))
        layers = output.get("hidden_states") or [only]
    else:
        layers = output[:1] if isinstance(output, tuple | list) else [output]
    batch, width = inputs["input_ids"].shape
    tensors = [x for x in layers if isinstance(x, torch.Tensor)]
    # Gemma 3n keeps several streams of states, in a first dimension.
    tensors = [x.movedim(0, 2).flatten(2) if x.ndim == 4 else x for x in tensors]
    # A tuned prompt adds states before the tokens'. BigBird adds some after them, but not to its
    # last_hidden_state.
    last = output.get("last_hidden_state") if isinstance(output, Mapping) else None
    own = slice(width) if last is not None and last.shape[1] == width else slice(-width, None)
    found = [x[:, own] for x in tensors if x.ndim == 3 and len(x) == batch and x.shape[1] >= width]
    if not found:
        raise InputError(
            f"{type(model).__name__} gives no state for each token. Give a model that returns "
            "hidden_states, or a B×T×D tensor."
        )
    return found


def changes(before: Sequence[torch.Tensor], after: Sequence[torch.Tensor]) -> np.ndarray:
    """B×L×T: how far each state moved, as a share of its length."""
    shares = [
        (b.float() - a.float()).norm(dim=-1) / a.float().norm(dim=-1).clamp(min=1e-12)
        for a, b in zip(before, after, strict=True)
    ]
    return np.stack([share.cpu().numpy() for share in shares], axis=1)


def is_precise(model: Model) -> bool:
    """Whether it computes in float32 or better. Autocast and TensorFloat round as halves do."""
    kind = device_of(model).type
    if torch.is_autocast_enabled(kind) or (kind == "cuda" and uses_tensor_float()):
        return False
    return embeddings_of(model).dtype.itemsize > 2


def uses_tensor_float() -> bool:
    """Whether CUDA multiplies float32 matrices in TF32.

    No setting tells that in every torch: 2.6 to 2.8 lack `fp32_precision`, and later ones raise on
    `allow_tf32` once the newer setting was used.
    """
    matmul = torch.backends.cuda.matmul
    if hasattr(matmul, "fp32_precision"):
        return matmul.fp32_precision == "tf32"
    return matmul.allow_tf32


def tolerance(model: Model, shape: tuple[int, int]) -> float:
    """The share of its length past which a state counts as moved, in a batch of this shape.

    In half precision, one sum that is rounded the other way is far past `TOLERANCE`. So the noise
    is measured: how far rows move when only the other rows of their batch are swapped.
    """
    if is_precise(model):
        return TOLERANCE
    noise = 0.0
    batch = max(shape[0], 2)
    width = min(shape[1], tables_of(model).widths.get("input_ids", shape[1]))
    ids = other_ids(np.arange(batch * width).reshape(batch, width), model)

    def states_of(rows: np.ndarray) -> list[torch.Tensor]:
        return states(model, {"input_ids": torch.as_tensor(rows, device=device_of(model))})

    with suppress(InputError):  # a module of the user's own may need more than ids
        before = states_of(ids)
        for half in 0, 1:
            kept = np.arange(batch) % 2 == half
            after = states_of(np.where(kept[:, None], ids, other_ids(ids, model)))
            noise = max(noise, float(np.nan_to_num(changes(before, after)[kept], posinf=0).max()))
    return max(TOLERANCE, _NOISE_MARGIN * noise)


def other_ids(
    ids: np.ndarray, model: Model, special: Collection[int] = (), size: int = 0
) -> np.ndarray:
    """For each id, a different id of an ordinary token. It is the same on every run.

    `special` and `size` are the tokenizer's special ids and the size of its vocabulary.
    """
    config = getattr(model, "config", None)
    rows = len(embeddings_of(model))
    named = [getattr(config, f"{name}_token_id", None) for name in ("pad", "bos", "eos")]
    avoided = np.hstack([[*special], *(x for x in named if x is not None)])
    pool = np.setdiff1d(np.arange(min(size or rows, rows)), avoided, assume_unique=True)
    if len(pool) < 2:
        raise InputError("The model has no ordinary tokens to swap in. Give a larger vocabulary.")
    choice = (ids * 7919 + 1009) % len(pool)
    return pool[(choice + (pool[choice] == ids)) % len(pool)]
