"""`inspect_trainer`: check a trainer's own batches, and measure its own loss on a few of them."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from torch.utils.data import IterableDataset

from toolkit.checks.batch.checking import checked_batch
from toolkit.checks.batch.meaning import Reading, flagged
from toolkit.checks.batch.report import BatchReport
from toolkit.checks.batch.stream import model_notes, restoring, same_randomness, survey
from toolkit.checks.batch.stream_report import BatchesReport
from toolkit.checks.batch.trials import Trials
from toolkit.core.arguments import plain
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import LOSS_MASKS
from toolkit.masks.user_mask import following
from toolkit.proofs.loss import Unmeasured, measure_loss

if TYPE_CHECKING:
    from transformers import Trainer

_MEASURED_BATCHES = 3
_OVERWRITTEN = (
    "The collator writes labels of its own, as DataCollatorForLanguageModeling does. Use one that "
    "pads yours, such as DataCollatorForSeq2Seq, or remove the column."
)
_DROPPED = (
    "The trainer or its collator drops that column. Set the labels to -100 where it is 0, or "
    "remove it to train on everything."
)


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
    for owner in owners:
        if hasattr(found := getattr(owner, "tokenizer", owner), "all_special_ids"):
            return owner if owner is trainer.processing_class else found  # it may be a processor
    raise InputError("The trainer has no tokenizer. Make it with processing_class=tokenizer.")


class _Run:
    def __init__(self, trainer: Any) -> None:
        self.trainer, self.tokenizer = trainer, _tokenizer_of(trainer)
        self.loader, self.rows = trainer.get_train_dataloader(), _first_rows(trainer)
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
            ignored = _ignored_columns(self.trainer, self.rows, self.loader)
            report = report._with_findings_("unread_field", ignored)
        if gradient is None:
            missing = list(self._missing_labels(inputs))
            return report._with_findings_("no_trained_tokens", missing) if missing else report
        if report._reading_.labels is None or gradient.shape != report._reading_.labels.shape:
            self.obstacle = "the labels name no token positions"
            return report
        self.measured += 1
        return report._with_findings_("loss_differs", _differences(report._reading_, gradient))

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
        if (
            self.trials.traits and not self.trials.traits.encoder_decoder
        ):  # a tuned prompt's positions come first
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


def _first_rows(trainer: Any) -> list[Mapping[str, Any]]:
    """One batch's worth. A stream gives none, since reading it could use it up."""
    dataset = trainer.train_dataset
    is_stream = isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized)
    count = 0 if is_stream else min(len(dataset), trainer.args.train_batch_size)
    rows = [dataset[number] for number in range(count)]
    return rows if all(isinstance(row, Mapping) for row in rows) else []


def _ignored_columns(
    trainer: Any, rows: Sequence[Mapping[str, Any]], loader: Any
) -> Iterator[Finding]:
    """Collate those rows, and see whether more is trained than one of their columns allows."""
    counts = [_trained_counts(row) for row in rows]
    names = [name for name in ("labels", *LOSS_MASKS) if counts and all(name in x for x in counts)]
    if getattr(trainer.args, "completion_only_loss", None) is False:  # TRL's way to set it aside
        names = [name for name in names if name != "completion_mask"]
    if not names:
        return
    batch = loader.collate_fn([deepcopy(loader.dataset[number]) for number in range(len(rows))])
    if len(batch.get("input_ids", ())) > len(rows):  # it makes rows of its own
        return
    trained = min(_trained_counts(batch).values(), default=0)
    for name in names:
        allowed = sum(count[name] for count in counts)
        if trained > allowed + len(rows):  # a collator may shift a row, or append a stop token
            message = (
                f"In the data set's first rows, {name!r} leaves {allowed:,} tokens to train on, "
                f"but their batch trains {trained:,}. "
                f"{_OVERWRITTEN if name == 'labels' else _DROPPED}"
            )
            yield Finding("unread_field", "warning", message, Place(0))


def _trained_counts(record: Mapping[str, Any]) -> dict[str, int]:
    """How many real tokens the labels and each loss mask train, if it has a value for each."""
    names = [name for name in ("labels", *LOSS_MASKS) if name in record and "input_ids" in record]
    if not names:
        return {}
    shape, mask = np.shape(record["input_ids"]), record.get("attention_mask", [])
    is_real = np.array(plain(mask)) != 0 if np.shape(mask) == shape else True
    tables = {name: np.array(plain(record[name]), object) for name in names}
    return {
        name: int(((table != (NONE if name == "labels" else 0)) & is_real).sum())
        for name, table in tables.items()
        if table.shape == shape
    }
