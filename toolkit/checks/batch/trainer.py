"""`inspect_trainer`: check a trainer's own batches, and measure its own loss on a few of them."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.checks.batch.check import flagged
from toolkit.checks.batch.checking import checked_batch
from toolkit.checks.batch.columns import first_rows, ignored_columns
from toolkit.checks.batch.labels import LOSS_MASKS
from toolkit.checks.batch.padding import following
from toolkit.checks.batch.reading import Reading
from toolkit.checks.batch.report import BatchReport
from toolkit.checks.batch.restoring import restoring, same_randomness
from toolkit.checks.batch.stream import model_notes, survey
from toolkit.checks.batch.stream_report import BatchesReport
from toolkit.checks.batch.trials import Trials
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.proofs.loss import Unmeasured, measure_loss
from toolkit.tokens.loading import load_tokenizer

if TYPE_CHECKING:
    from transformers import Trainer

_MEASURED_BATCHES = 3


def inspect_trainer(trainer: "Trainer", *, limit: int | None = 200) -> BatchesReport:
    """Check a run before it starts. Training afterwards goes exactly as it would have.

    Args:
        trainer: a transformers `Trainer`, TRL's included, with its training data.
        limit: the most batches to look at; None for all. The loss is measured on the first three.
    """
    if not hasattr(trainer, "get_train_dataloader"):
        raise InputError(
            f"trainer is {brief(trainer)}. Give a transformers Trainer; for a DataLoader, call "
            "tk.inspect_batches."
        )
    if trainer.train_dataset is None:
        raise InputError("The trainer has no train_dataset. Give it one.")
    accelerator = trainer.accelerator
    owners = trainer, trainer.data_collator, accelerator, accelerator.gradient_state
    with same_randomness(), restoring(*owners):
        run = _Run(trainer)
        seen = survey(run.loader, run.check, limit)
    columns = set(getattr(trainer.train_dataset, "column_names", None) or ())
    columns = columns.union(*run.rows) - {"label", "label_ids"}  # these become labels
    seen.unread |= {f"the column {name}" for name in columns - run.keys}
    return BatchesReport(seen, [*model_notes(run.trials), run.note()])


def _tokenizer_of(trainer: Any) -> Any:
    owners = trainer.processing_class, trainer.data_collator
    for found in (getattr(owner, "tokenizer", owner) for owner in owners):
        if hasattr(found, "all_special_ids"):
            return load_tokenizer(found)
    raise InputError("The trainer has no tokenizer. Make it with processing_class=tokenizer.")


class _Run:
    def __init__(self, trainer: Any) -> None:
        self.trainer, self.tokenizer = trainer, _tokenizer_of(trainer)
        self.loader, self.rows = trainer.get_train_dataloader(), first_rows(trainer)
        self.keys: set[str] = set()
        self.tried = self.measured = 0
        self.obstacle = ""

    @cached_property
    def trials(self) -> Trials:
        """Made once a batch has been read, whose refusal says more than the model's would."""
        return Trials(self.trainer.model)

    def check(self, inputs: dict[str, Any]) -> BatchReport:
        self.keys.update(inputs)
        if self.tried >= _MEASURED_BATCHES:
            return checked_batch(self.tokenizer, inputs, self.trials)
        self.tried += 1
        gradient = self._gradient(inputs)
        report = checked_batch(self.tokenizer, inputs, self.trials)
        if self.tried == 1:
            ignored = ignored_columns(self.trainer, self.rows, self.loader)
            report = report.with_findings("unread_field", ignored)
        if gradient is None:
            missing = list(self._missing_labels(inputs))
            return report.with_findings("no_trained_tokens", missing) if missing else report
        if report.reading.labels is None or gradient.shape != report.reading.labels.shape:
            self.obstacle = "the labels name no token positions"
            return report
        self.measured += 1
        return report.with_findings("loss_differs", _differences(report.reading, gradient))

    def _gradient(self, inputs: dict[str, Any]) -> np.ndarray | None:
        """Also learns how the trainer calls its model, and whether its loss shifts the labels."""
        if not self.trials.can_take(inputs):
            self.obstacle = "an id or a label is outside the model's tables"
            return None
        try:
            gradient, options = measure_loss(self.trainer, inputs)
        except Unmeasured as cause:
            self.obstacle = str(cause)
            self.trials.trainer_runs |= cause.loss_ran
            return None
        self.trials.trainer_runs, self.trials.options = True, options
        if not self.trials.traits.encoder_decoder:  # a tuned prompt's positions come first
            gradient = gradient[:, -inputs["input_ids"].shape[1] :]
        labels = inputs.get("labels")
        if self.trials.shifts is not None and labels is not None and "shift_labels" not in inputs:
            named = (labels != NONE).cpu().numpy()
            fits = [np.array_equal(gradient, x) for x in (following(named), named)]
            self.trials.shifts = fits[0] if fits[0] != fits[1] else self.trials.shifts
        return gradient

    def _missing_labels(self, inputs: dict[str, Any]) -> Iterator[Finding]:
        names = {"labels", "shift_labels", *LOSS_MASKS, *self.trainer.label_names}
        loss_fails = self.trials.can_take(inputs) and not self.trials.trainer_runs
        if loss_fails and not names & inputs.keys():
            message = (
                f"The batch has no labels, and no loss: {self.obstacle.rstrip('.')}. Give the data "
                "set a column called labels, or use a collator that makes them."
            )
            yield Finding("no_trained_tokens", "error", message, Place(0))

    def note(self) -> str:
        if not self.measured:
            return f"The loss could not be measured: {self.obstacle}."
        return (
            f"The trainer's own loss was measured on {counted(self.measured, 'batch', 'batches')}."
        )


def _differences(read: Reading, gradient: np.ndarray) -> Iterator[Finding]:
    """A language model's position is trained on the next label, and any other on its own."""
    shift = int(read.task == "next")
    named = following(read.trained) if shift else read.trained
    differs = gradient != named
    if read.shifts is False:  # the last label is for a token past the row
        differs[:, -1] = False
    if read.is_preference:  # a pair that is ranked well enough may have no gradient
        differs &= gradient.any(axis=1, keepdims=True)
    for place, first, _ in flagged(differs):
        row = place.example
        extra, missing = int((differs & gradient)[row].sum()), int((differs & named)[row].sum())
        message = (
            f"Measured: the trainer's loss trains {counted(extra, 'position')} that the labels "
            f"leave out, and skips {missing:,} that they name, first at position {first}. Check "
            "how compute_loss shifts and masks, and that it uses the batch's labels and loss mask."
        )
        tokens = (first + shift, first + shift + 1)
        is_placed = read.task != "target" and tokens[1] <= read.ids.shape[1]
        yield Finding(
            "loss_differs", "warning", message, Place(row, tokens=tokens if is_placed else None)
        )
