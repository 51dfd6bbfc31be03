"""A batch on its model: each row against the same row alone, and each trained token's loss.

How a model reads a kind of batch is measured once, and then known for the rest of a run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.id_checks import MEDIA
from toolkit.checks.batch.meaning import Doubt, Reading, flagged
from toolkit.core.devices import to_device
from toolkit.core.errors import InputError, cause_of_error
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.mask import additive
from toolkit.masks.user_batch import LOSS_MASKS, SOUNDS, runnable
from toolkit.models.forward import (
    changes,
    device_of,
    evaluating,
    reader_of,
    run,
    states,
    takes,
    unwrapped,
)
from toolkit.models.token_loss import TokenLosses, token_losses
from toolkit.models.traits import (
    inner_model,
    shifts_labels,
    stated_tables,
    stated_traits,
    traits_of,
)

LOGPROBS = ("old_per_token_logps", "sampling_per_token_logps", "ref_per_token_logps")
_FIRST_BATCHES = 3  # after those, a batch is run only if it is wider than any before
_FOR_EACH_TOKEN = ("input_ids", "attention_mask", "position_ids", "token_type_ids")
_FOR_PACKING = ("cu_seq", "max_length_", "seq_idx", "use_cache")  # how such keys start
_NUDGE = 2**-10  # enough to make every later rounding fall anew, in half precision too
_NUDGES = 4
_NOISE_MARGIN = 3  # the noise is measured on a sample


class Trials:
    """One for each model and run of batches.

    Attributes:
        traits: None for a model that reads sound.
        shifts: whether the loss shifts the labels itself; None if it is not a next-token loss.
        options: arguments that a trainer adds to each batch, such as use_cache.
        may_call: False if the model is only listened to.
        has_caller: whether a trainer or a wrapper calls the model, and may keep keys for itself.
        batches: how many it was asked about.
    """

    def __init__(self, model: torch.nn.Module, *, may_call: bool = True) -> None:
        self.model = inner_model(model)
        self.name = type(self.model).__name__
        self.may_call = may_call
        self.traits = None
        self.shifts = None
        if getattr(self.model, "main_input_name", "") not in SOUNDS:
            self.traits = traits_of(self.model) if may_call else stated_traits(self.model)
            if self.traits.predicts_next:
                self.shifts = not may_call or shifts_labels(self.model)
        self.tables = stated_tables(self.model)
        self.options: dict[str, Any] = {}
        self.has_caller = self.model is not unwrapped(model)
        self.batches = self._widest = 0
        self._verdicts: dict[tuple[Any, ...], bool] = {}
        self._noise: dict[int, float] = {}

    @property
    def is_early(self) -> bool:
        return self.batches <= _FIRST_BATCHES

    def can_take(self, inputs: Mapping[str, Any]) -> bool:
        """Whether every id is inside its table. On a GPU, one that is not ends the process."""
        return not self.tables.fault(inputs)

    def failure(self, read: Reading) -> list[Finding]:
        """Call the model on the batch as it is."""
        width = read.ids.shape[1]
        given = self._arguments(read)
        if fault := self.tables.fault(read.inputs):
            return [Finding("model_fails", "error", fault, Place(0))]
        self.batches += 1
        if not self.is_early and width <= self._widest:
            return []
        if not (self.has_caller or read.inputs.keys() & {*LOSS_MASKS}):  # no key is a trainer's
            given = {**read.inputs, **given}
        given.pop("past_key_values", None)  # a call would write into it
        # A language model's labels would need all of its logits, and a trainer's are its own.
        if read.task == "next" or (self.has_caller and read.task != "target"):
            given.pop("labels", None)
            given.pop("shift_labels", None)
        try:
            with evaluating(self.model):
                run(self.model, to_device(given, device_of(self.model)))
        except Exception as error:  # each family fails in its own way
            if is_out_of_memory(error):
                raise
            self.batches -= 1
            fix = "Check the batch's keys, shapes and types against its forward method."
            message = f"{self.name} fails on this batch ({cause_of_error(error)}). {fix}"
            return [Finding("model_fails", "error", message, Place(0))]
        self._widest = max(self._widest, width)
        return []

    def can_compare(self, read: Reading) -> bool:
        """Each model has its own way to share images out among rows, and to keep a cache."""
        keys = (*MEDIA, "past_key_values", "encoder_outputs", "inputs_embeds")
        has_blocks = hasattr(read.inputs.get("attention_mask"), "mask_mod")  # which cannot be cut
        has_others = any(str(key).startswith(keys) for key in read.inputs)
        return (
            self.traits is not None
            and not has_blocks
            and not has_others
            and self.can_take(read.inputs)
        )

    def confirms(self, read: Reading, doubts: Sequence[Doubt]) -> bool:
        """Whether doubts of one kind matter to this model, by the one that lies furthest in."""
        finding = max((x.finding for x in doubts), key=lambda x: x.place.tokens or ())
        question = finding.kind, read.mask.dimensions, *sorted(map(str, read.inputs))
        if question not in self._verdicts:
            try:
                self._verdicts[question] = self._matters(read, finding)
            except InputError as error:  # it cannot even run so
                if is_out_of_memory(error):
                    raise
                self._verdicts[question] = finding.kind == "mask_not_additive"
        return self._verdicts[question]

    def _matters(self, read: Reading, finding: Finding) -> bool:
        given = self._arguments(read)
        row = finding.example
        if finding.place.tokens is None:  # the mask's form
            assert read.mask.cells is not None
            meant = given | {"attention_mask": self._as_meant(given["attention_mask"], read)}
            used = read.real & read.mask.cells.any(axis=2)
            return self._differ(
                lambda: self._states(meant)[used][None], self._states(given)[used][None]
            )
        documents = read.opens_document[row].cumsum()
        own = read.real[row] & (documents == max(documents[finding.place.tokens[0]], 1))
        columns = np.flatnonzero(own)
        alone = self._alone(given, row, columns)
        if finding.kind == "packed_documents_attend":
            first = self.traits.first_position if self.traits else None
            if "position_ids" not in alone and first is not None:
                alone["position_ids"] = torch.from_numpy(columns + first)[None]
            return self._differ(lambda: self._states(alone), self._states(given)[[row]][:, columns])
        # The document where it stands, with all else hidden, against itself numbered afresh.
        placed = self._alone(given, row, np.arange(columns[-1] + 1))
        placed["attention_mask"] = torch.from_numpy(own[None, : columns[-1] + 1]).long()
        alone["attention_mask"] = torch.ones_like(alone["input_ids"])
        alone.pop("position_ids", None)
        return self._differ(lambda: self._states(alone), self._states(placed)[:, columns])

    def differing_outputs(self, read: Reading) -> Iterator[Finding]:
        """Each row that is not packed, alone and in its batch, through the model's head."""
        rows = read.real.any(axis=1) & ~read.packing.new_document.any(axis=1)
        if not rows.any() or (len(read.ids) == 1 and read.real.all()):
            return
        given = self._arguments(read)
        together = self._outputs(given)
        pools = together.ndim == 2
        for row in np.flatnonzero(rows).tolist():
            columns = np.flatnonzero(read.real[row])
            alone = partial(self._outputs, self._alone(given, row, columns))
            if not self._differ(alone, together[[row]] if pools else together[[row]][:, columns]):
                continue
            cause = "The model reads padding, or other rows, whatever the mask says."
            stated = getattr(self.model.config.get_text_config(), "pad_token_id", None)
            fillers = set(read.ids[row, ~read.real[row]].tolist()) - {stated}
            if pools and fillers:
                cause = (
                    f"The row is padded with the id {min(fillers)}, and the model's pad_token_id "
                    f"is {stated}, so its head may pool padding. Make them the same."
                )
            elif pools and columns[0]:
                cause = "Its head may pool the first column, which is padding. Pad on the right."
            message = f"Measured: alone, this row gives another output than in its batch. {cause}"
            yield Finding("output_differs", "warning", message, Place(row))

    def leaking_documents(self, read: Reading) -> Iterator[Finding]:
        """Recurrent and convolutional layers mix documents even under a right mask."""
        numbers = read.packing.new_document.cumsum(axis=1)
        last = read.real & (numbers == numbers[:, -1:]) & (numbers > 0)
        if read.mask.cells is None:
            return
        given = self._arguments(read)
        for place, _, _ in flagged(last):
            row = place.example
            if read.mask.of(row)[np.ix_(last[row], ~last[row])].any():  # a branch, or a fault
                continue
            alone = partial(self._states, self._alone(given, row, np.flatnonzero(last[row])))
            if self._differ(alone, self._states(given)[[row]][:, last[row]]):
                message = (
                    "Measured: the mask keeps these packed documents apart, but alone this one "
                    "gives other outputs. Do not pack documents for this model."
                )
                yield Finding("packed_documents_attend", "warning", message, place)
            return

    def losses(self, read: Reading) -> TokenLosses | None:
        """None unless the labels are tokens, and the model has a head over its vocabulary."""
        if read.labels is None or read.task == "tags" or self.shifts is False:
            return None
        labels = np.where(read.trained, read.labels, NONE)
        with suppress(InputError):
            return token_losses(self.model, self._arguments(read), labels)
        return None

    def _arguments(self, read: Reading) -> dict[str, Any]:
        """The keys of the batch that the model takes."""
        usual = (*_FOR_EACH_TOKEN, "decoder_input_ids", *_FOR_PACKING, *MEDIA)
        given = {
            key: value
            for key, value in read.inputs.items()
            if str(key).startswith(usual) or takes(self.model, key)
        }
        if callable(given.get("attention_mask")):  # no model takes a bare function
            given["attention_mask"] = self._as_meant(given["attention_mask"], read)
        return given | self.options

    def _as_meant(self, mask: Any, read: Reading) -> Any:
        """A mask in the additive form, which every back end reads."""
        if isinstance(mask, Mapping):
            return {kind: self._as_meant(part, read) for kind, part in mask.items()}
        if torch.is_tensor(mask) and mask.ndim == 4:
            return additive(mask, self.model.dtype)
        cells = read.mask.cells | np.eye(read.ids.shape[1], dtype=bool)
        return additive(torch.from_numpy(cells)[:, None], self.model.dtype)

    def _alone(self, given: Mapping[str, Any], row: int, columns: np.ndarray) -> dict[str, Any]:
        """The arguments for some columns of one row."""

        def cut(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {kind: cut(part) for kind, part in value.items()}
            value = torch.atleast_2d(value)
            value = value[row % len(value), ..., columns][None]
            return value[:, :, columns] if value.ndim == 4 and value.shape[2] > 1 else value

        alone = {key: cut(given[key]) for key in _FOR_EACH_TOKEN if key in given}
        if torch.is_tensor(mask := alone.get("attention_mask")) and mask.ndim == 2:
            alone["attention_mask"] = (mask != 0).long()  # it may number documents
        return alone

    def _states(self, given: Mapping[str, Any]) -> torch.Tensor:
        """B×T×D, after the last layer."""
        kept = {k: x for k, x in given.items() if k.startswith((*_FOR_EACH_TOKEN, *_FOR_PACKING))}
        with evaluating(self.model):
            return states(reader_of(self.model), runnable(kept, device_of(self.model)))[-1].cpu()

    def _outputs(self, given: Mapping[str, Any]) -> torch.Tensor:
        """B×C from a head that pools a row. Any other head reads each token's state alone."""
        if self.traits and self.traits.classes:
            with evaluating(self.model):
                logits = run(self.model, runnable(given, device_of(self.model))).get("logits")
            if logits is not None and logits.ndim == 2:
                return logits.cpu()
        return self._states(given)

    def _differ(self, right: Callable[[], torch.Tensor], other: torch.Tensor) -> bool:
        """Whether `other` is further from what `right` gives than rounding explains.

        No setting tells in which precision a model really runs, so its noise is measured: how far
        the output moves when the embeddings are nudged in their last bits.
        """
        exact = right()
        distance = _distance(exact, other)
        if distance <= self._noise.get(exact.ndim, _NUDGE):
            return False
        signs = torch.Generator().manual_seed(0)

        def nudged(_: object, __: object, rows: object) -> torch.Tensor | None:
            if not isinstance(rows, torch.Tensor):
                return None
            sign = torch.randn(rows.shape, generator=signs).sign().to(rows)
            return rows + rows * sign * max(_NUDGE, torch.finfo(rows.dtype).eps)

        with reader_of(self.model).get_input_embeddings().register_forward_hook(nudged):
            noise = max(_distance(exact, right()) for _ in range(_NUDGES))
        self._noise[exact.ndim] = _NOISE_MARGIN * max(noise, torch.finfo(exact.dtype).eps)
        return not distance <= self._noise[exact.ndim]


def _distance(right: torch.Tensor, other: torch.Tensor) -> float:
    """How far the token that moved most did, as a share of its state's length.

    A pooled row's scores may be near 0, so their change counts as it is unless they are large.
    """
    if right.ndim == 2:
        return float((other - right).abs().max() / right.abs().max().clamp(min=1))
    return float(changes([right], [other]).max())


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether the error, or one that led to it, says so. A CPU's is a plain RuntimeError."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    if error is None:
        return False
    return "can't allocate memory" in str(error) or is_out_of_memory(error.__cause__)


def _logprobs_of(read: Reading, key: str) -> np.ndarray:
    """B×T, from a rollout's table for its completions."""
    stored = torch.as_tensor(read.inputs[key]).detach()
    start = read.sampled_from or 0
    if stored.shape != (shape := read.ids[:, start:].shape):
        raise InputError(
            f"{key} has shape {tuple(stored.shape)}, and completion_ids has {shape}. "
            "Pad them alike."
        )
    return np.pad(stored.float().cpu().numpy(), ((0, 0), (start, 0)))


def impossible_logprobs(read: Reading) -> Iterator[Finding]:
    for key in filter(read.inputs.__contains__, LOGPROBS):
        stored = _logprobs_of(read, key)
        # A sampler may give NaN for a token that it did not score.
        is_missing = np.isinf(stored) | (np.isnan(stored) & (key != "sampling_per_token_logps"))
        for place, first, _ in flagged(read.trained & ((stored > 1e-3) | is_missing)):
            message = (
                f"{key} is {stored[place.example, first]:.3g} at token {first}, and a sampled "
                "token's log-probability is finite and at most 0. Store its log_softmax."
            )
            yield Finding("logprobs_differ", "warning", message, place)
