"""Each trained token's loss under a language model, and the step that shows it as heat.

    losses = token_losses(model, inputs, labels)  # once for a batch
    step = loss_step(losses, row, strip, probe)  # for the row in view

The logits of a whole batch are never made. The model is stopped where its head begins, and the
states of trained tokens then go through the head in chunks. For each chunk the model is run on one
token, and a hook gives the head that chunk instead. So the model still does whatever it does to its
logits, such as capping them.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from transformers.modeling_outputs import BaseModelOutput

from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, cause_of_error, counted
from toolkit.core.places import NONE
from toolkit.models.forward import (
    device_of,
    evaluating,
    is_encoder_decoder,
    other_ids,
    tables_of,
    unwrapped,
)
from toolkit.models.traits import shifts_labels, traits_of
from toolkit.models.types import Model
from toolkit.reports.panels import Strip, Table
from toolkit.reports.report import Step
from toolkit.reports.strips import folded
from toolkit.tokens.probe import Probe

_LOGITS_AT_ONCE = 2**24
_WORST = 5
_CONTEXT = 32
_FOR_THE_LOSS = ("labels", "shift_labels", "logits_to_keep", "num_items_in_batch")


@dataclass(frozen=True, eq=False)
class TokenLosses:
    """Each table is B×T, and has a label's value in that label's own column.

    Attributes:
        labels: the ids that are trained, and -100 elsewhere.
        losses: cross-entropy in nats; NaN where nothing is trained.
        guesses: the id that the model finds most likely in each trained place.
        blind: the loss of a blind guess, which is the logarithm of the vocabulary's size.
    """

    labels: np.ndarray
    losses: np.ndarray
    guesses: np.ndarray
    blind: float


def token_losses(model: Model, inputs: Mapping[str, Any], labels: ArrayLike) -> TokenLosses:
    """The loss of each label, as the model's own loss reads it. The model is left as it was.

    Args:
        model: a causal, masked or encoder-decoder language model. InputError if it has no head
            over its vocabulary.
        inputs: its keyword arguments, on any device, with ids that it has embeddings for.
        labels: B×T ids as they are given to the model, so not shifted, with -100 for no loss.
            One that is not in the vocabulary has an infinite loss.
    """
    model = unwrapped(model)
    labels = torch.as_tensor(labels).cpu().numpy().astype(np.int64)
    has_decoder = is_encoder_decoder(model)
    device = device_of(model)
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    if head is None:
        raise InputError(
            f"{type(model).__name__} has no head over its vocabulary, so it gives no loss for each "
            "token. Load it as a language model, such as with AutoModelForCausalLM."
        )
    shift = int(not has_decoder and traits_of(model).predicts_next and shifts_labels(model))
    labels[:, :shift] = NONE
    rows, columns = np.nonzero(labels != NONE)
    inputs = {name: value for name, value in inputs.items() if name not in _FOR_THE_LOSS}
    if has_decoder and "decoder_input_ids" not in inputs:
        inputs["labels"] = torch.from_numpy(labels)  # it makes its decoder's inputs from them
    tables_of(model).check(inputs)
    losses = np.full(labels.shape, np.nan)
    guesses = np.full(labels.shape, NONE)
    with evaluating(model):
        # A tuned prompt adds states before the tokens'.
        states = _states_at(head, model, to_device(inputs, device))[:, -labels.shape[1] :]
        vocabulary = _logits(head, model, states[0, :1]).shape[1]
        size = max(_LOGITS_AT_ONCE // vocabulary, 1)
        for start in range(0, len(rows), size):
            row = rows[start : start + size]
            column = columns[start : start + size]
            logits = _logits(head, model, states[row, column - shift])
            wanted = labels[row, column]
            known = wanted.clip(0, vocabulary - 1)
            found = logits.logsumexp(1) - logits[np.arange(len(known)), known]
            losses[row, column] = np.where(known == wanted, found.cpu().numpy(), np.inf)
            guesses[row, column] = logits.argmax(1).cpu().numpy()
    return TokenLosses(labels, losses, guesses, float(np.log(vocabulary)))


def loss_step(found: TokenLosses, row: int, strip: Strip, probe: Probe) -> Step:
    """One row's losses as heat on its tokens, with the worst ones listed.

    Args:
        found: what `token_losses` gave.
        row: the row of the batch.
        strip: neighbouring tokens of that row, from `token_strip` or `id_strip`. For a decoder,
            they are its labels.
        probe: that of the tokenizer, to spell ids with.
    """
    columns = strip.first_number + np.arange(len(strip))
    labels = found.labels[row, columns]
    losses = found.losses[row, columns]
    guesses = found.guesses[row, columns]
    trained = labels != NONE
    ranked = np.where(trained, np.nan_to_num(losses, nan=np.inf, posinf=np.inf), -1)
    heat = replace(
        strip,
        title=f"Each trained token's loss; full colour is a blind guess, {found.blind:.1f}",
        tones=np.where(trained, "heat", "muted").tolist(),
        notes=[f"{loss:.1f}" if on else "" for loss, on in zip(losses, trained, strict=True)],
        heat=(ranked / found.blind).clip(0, 1),
    )
    if not trained.any():
        return Step("Loss", "No token of this row is trained.", [heat])
    worst = np.argsort(-ranked, kind="stable")[: min(_WORST, trained.sum())]
    listed = {
        "token": columns[worst],
        "after": [list(strip.labels[max(n - 4, 0) : n]) for n in worst],
        "label": [probe.labels([x]) for x in labels[worst].tolist()],
        "loss": losses[worst].round(1),
        "the model's guess": [probe.labels([x]) for x in guesses[worst].tolist()],
    }
    sentence = (
        f"The mean loss of this row's {counted(int(trained.sum()), 'trained token')} is "
        f"{losses[trained].mean():.2f}. The hottest tokens are those that the model expects least."
    )
    table = Table("The highest losses", listed, strip.places.take(worst))
    return Step("Loss", sentence, [table, folded(heat, trained, _CONTEXT)])


class _Reached(Exception):
    """Stops a model at its head."""


def _states_at(head: torch.nn.Module, model: Model, inputs: Mapping[str, Any]) -> torch.Tensor:
    """B×T×D: what the head would read."""
    read = []

    def stop(_: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        read.append(arguments[0])
        raise _Reached

    with head.register_forward_pre_hook(stop), suppress(_Reached):
        model(**inputs)
    if not read or read[0].ndim != 3:
        raise InputError(
            f"{type(model).__name__} does not pass a state for each token through its output "
            "embeddings, so its loss cannot be worked out in chunks."
        )
    return read[0]


def _logits(head: torch.nn.Module, model: Model, states: torch.Tensor) -> torch.Tensor:
    """N×V: the model's own logits for N×D states."""
    one = torch.as_tensor(other_ids(np.zeros((1, 1), np.int64), model), device=device_of(model))
    inputs: dict[str, Any] = {"decoder_input_ids": one} if is_encoder_decoder(model) else {}
    if inputs and model.main_input_name != "input_ids":  # its encoder reads sound, so skip it
        inputs["encoder_outputs"] = BaseModelOutput(last_hidden_state=states[None, :1])
    else:
        inputs["input_ids"] = one
    try:
        with head.register_forward_pre_hook(lambda *_: (states[None],)):
            return model(**inputs, return_dict=True).logits[0].float()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:  # Funnel pools its tokens, and so needs several
        raise InputError(
            f"{type(model).__name__} does not run on one token ({cause_of_error(error)}), so its "
            "loss cannot be worked out in chunks."
        ) from error
