"""`inspect_batches`: check a run of batches, and leave its loader as it was."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from itertools import islice
from typing import Any

import torch
from torch.utils.data import DataLoader

from toolkit.checks.batch.checking import check_task, checked_batch
from toolkit.checks.batch.inspection import Inspection
from toolkit.checks.batch.meaning import Task
from toolkit.checks.batch.trials import Trials
from toolkit.checks.run.stream_report import BatchesReport, BatchesTally
from toolkit.checks.run.untouched import is_stream, refuse_one_pass, same_random_state, stand_in
from toolkit.core.errors import InputError, brief, check_integer
from toolkit.core.progress import progress_bar
from toolkit.masks.user_batch import UserBatch, as_tensors
from toolkit.records.secrets import withhold
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

_MOST_REFUSED = 10  # a run is given up if so many batches are refused before any is read


def inspect_batches(
    tokenizer: TokenizerLike,
    batches: Iterable[UserBatch],
    model: torch.nn.Module | None = None,
    *,
    limit: int | None = 200,
    task: Task | None = None,
) -> BatchesReport:
    """Check each batch as `inspect_batch` does, in constant memory. An interrupt keeps the work.

    Args:
        tokenizer: a fast tokenizer, a processor, a hub name or a folder.
        batches: a `DataLoader`, whose order is left as it was, or any iterable of batches.
        model: with one, what depends on the model is measured on the first batch that shows it.
        limit: the most batches to look at; None for all.
        task: what the labels are, as for `inspect_batch`.
    """
    if isinstance(batches, Mapping | str | torch.Tensor) or not isinstance(batches, Iterable):
        raise InputError(
            f"batches is {brief(batches)}. Give a DataLoader or a list of batches; for one batch, "
            "call tk.inspect_batch."
        )
    check_task(task)
    load_tokenizer(tokenizer)  # a wrong one is no fault of the first batch
    trials = None if model is None else Trials(model)
    owners: list[object] = [batches]
    if type(batches) is DataLoader:
        refuse_one_pass(batches.dataset, reads_files=is_stream(batches.dataset))
        owners += [batches.sampler, batches.batch_sampler, batches.dataset, batches.collate_fn]
        batches = copy(batches)
        batches.collate_fn = stand_in(batches.collate_fn)

    def check(batch: UserBatch) -> Inspection:
        try:
            return checked_batch(tokenizer, as_tensors(batch, "The batch"), trials, task)
        except InputError as error:
            withhold(error, batch)
            raise

    seen = BatchesTally(possible={"a model of text": ""})
    with same_random_state(*owners):
        survey(seen, batches, check, limit)
    return BatchesReport(seen)


def survey(
    seen: BatchesTally, batches: Any, check: Callable[[Any], Inspection], limit: int | None
) -> None:
    """Add each batch to the tally. A refused batch is a finding, unless all are refused."""
    with suppress(TypeError):  # an iterable data set has no length
        seen.total = len(batches)
    most = None if limit is None else check_integer("limit", limit, 1)
    size = min((x for x in (seen.total, most) if x is not None), default=None)
    refusal = None
    with progress_bar(size, "Batches", "batches") as bar:
        try:
            for batch in islice(batches, most):
                try:
                    seen.add(check(batch))
                except InputError as error:
                    refusal = refusal or error
                    seen.add_refused(str(error))
                if seen.batches >= _MOST_REFUSED and not seen.rows:
                    break
                bar.update()
        except KeyboardInterrupt:
            seen.interrupted = True
            seen.add_gap("The check was interrupted, so some batches were not seen.")
        else:
            if most is None or seen.batches < most:
                seen.total = seen.batches
    if refusal and not seen.rows:
        raise InputError(f"Batch 0: {refusal}") from refusal
    if not seen.batches:
        raise InputError("There are no batches. If they come from a generator, it may be used up.")
    seen.add_general(seen.stops.missing_in_texts())
