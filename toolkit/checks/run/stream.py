"""`inspect_batches`: check a run of batches, and leave its loader as it was."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.batch_report import BatchReport
from toolkit.checks.batch.checking import checked_batch
from toolkit.checks.batch.trials import Trials
from toolkit.checks.run.stream_report import BatchesReport, BatchesTally
from toolkit.checks.run.untouched import untouched
from toolkit.core.errors import InputError, brief, check_integer
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.core.progress import progress_bar
from toolkit.masks.user_batch import UserBatch, as_tensors, stop_ids
from toolkit.records.secrets import withhold
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

Outcome = BatchReport | InputError
_MOST_REFUSED = 10  # a run is given up if so many batches are refused before any is read


def inspect_batches(
    tokenizer: TokenizerLike,
    batches: Iterable[UserBatch],
    model: torch.nn.Module | None = None,
    *,
    limit: int | None = 200,
) -> BatchesReport:
    """Check each batch as `inspect_batch` does, in constant memory. An interrupt keeps the work.

    Args:
        tokenizer: a fast tokenizer, a processor, a hub name or a folder.
        batches: a `DataLoader`, which is left as it was, or any iterable of batches.
        model: with one, what depends on the model is measured on the first batch that shows it.
        limit: the most batches to look at; None for all.
    """
    if isinstance(batches, Mapping | str | torch.Tensor) or not isinstance(batches, Iterable):
        raise InputError(
            f"batches is {brief(batches)}. Give a DataLoader or a list of batches; for one batch, "
            "call tk.inspect_batch."
        )
    load_tokenizer(tokenizer)  # a wrong one is no fault of the first batch
    trials = None if model is None else Trials(model)
    seen = BatchesTally()
    with untouched(batches):
        survey(
            seen,
            batches,
            lambda x: checked_batch(tokenizer, as_tensors(x, "The batch"), trials),
            limit,
        )
    seen.notes.append(model_note(trials))
    return BatchesReport(seen)


def survey(
    seen: BatchesTally, batches: Any, check: Callable[[Any], BatchReport], limit: int | None
) -> None:
    """Add each batch to the tally. A refused batch is a finding, unless all are refused."""
    with suppress(TypeError):  # an iterable data set has no length
        seen.total = len(batches)
    most = None if limit is None else check_integer("limit", limit, 1)
    size = min((x for x in (seen.total, most) if x is not None), default=None)
    refusal = None
    with progress_bar(size, "Batches", "batches") as bar:
        try:
            for outcome in _with_missing_stops(_outcomes(islice(batches, most), check)):
                if isinstance(outcome, InputError):
                    refusal = refusal or outcome
                    seen.add_refused(str(outcome))
                else:
                    seen.add(outcome)
                if seen.batches >= _MOST_REFUSED and not seen.rows:
                    break
                bar.update()
        except KeyboardInterrupt:
            seen.interrupted = True
        else:
            if most is None or seen.batches < most:
                seen.total = seen.batches
    if refusal and not seen.rows:
        raise InputError(f"Batch 0: {refusal}") from refusal
    if not seen.batches:
        raise InputError("There are no batches. If they come from a generator, it may be used up.")


def _outcomes(batches: Iterable[Any], check: Callable[[Any], BatchReport]) -> Iterator[Outcome]:
    for batch in batches:
        try:
            yield check(batch)
        except InputError as error:
            withhold(error, batch)
            yield error


def _with_missing_stops(outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    """The same outcomes. If no text of the whole run has a stop token, the last one says so."""
    held: list[Outcome] = []
    lengths = set()
    may_stop = False
    try:
        for outcome in outcomes:
            yield from held
            held = [outcome]
            if isinstance(outcome, BatchReport) and not may_stop:
                read = outcome._reading_
                stops = stop_ids(read.tokenizer)
                lengths.update(read.text.ids.lengths.tolist())
                may_stop = (
                    "eos_never_trained" in {x.kind for x in outcome.findings}
                    or (read.task, read.sampled_from) != ("next", None)
                    or bool(not stops or read.chats.is_chat.any())
                    or bool(np.isin(read.ids[read.real], [*stops]).any())
                )
    except KeyboardInterrupt:
        yield from held
        raise
    if len(lengths) > 1 and not may_stop and isinstance(held[0], BatchReport):
        message = (
            "No row of this run has a stop token, though their lengths differ, so the model never "
            "learns to stop. Append tokenizer.eos_token to each text."
        )
        finding = Finding("eos_never_trained", "warning", message, Place(0))
        held = [held[0]._with_findings_([finding])]
    yield from held


def model_note(trials: Trials | None) -> str:
    if trials is None:
        return "No model was given, so nothing was measured."
    return f"{trials.name} was called on the first batches, and on each wider than those."
