"""`inspect_batches`: check a run of batches, and keep only counts and the worst rows."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from tqdm.auto import tqdm

from toolkit.checks.batch.checking import checked_batch
from toolkit.checks.batch.report import BatchReport
from toolkit.checks.batch.restoring import parts_of, restoring, same_randomness
from toolkit.checks.batch.stream_report import BatchesReport, Seen
from toolkit.checks.batch.trials import Trials
from toolkit.core.errors import InputError, brief, check_integer
from toolkit.masks.user_batch import UserBatch, as_tensors
from toolkit.tokens.loading import TokenizerLike, load_tokenizer


def inspect_batches(
    tokenizer: TokenizerLike,
    batches: Iterable[UserBatch],
    model: torch.nn.Module | None = None,
    *,
    limit: int | None = 200,
) -> BatchesReport:
    """Check each batch as `inspect_batch` does, in constant memory. An interrupt keeps the work.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        batches: a `DataLoader`, which is left as it was, or any iterable of batches.
        model: with one, what depends on the model is measured on the first batch that shows it.
        limit: the most batches to look at; None for all.
    """
    if isinstance(batches, Mapping | str | torch.Tensor) or not isinstance(batches, Iterable):
        raise InputError(
            f"batches is {brief(batches)}. Give a DataLoader or a list of batches; for one batch, "
            "call tk.inspect_batch."
        )
    loaded, trials = load_tokenizer(tokenizer), None if model is None else Trials(model)
    with same_randomness(), restoring(*parts_of(batches)):
        seen = survey(batches, lambda inputs: checked_batch(loaded, inputs, trials), limit)
    return BatchesReport(seen, model_notes(trials))


def survey(batches: Any, check: Callable[[dict[str, Any]], BatchReport], limit: int | None) -> Seen:
    seen = Seen()
    with suppress(TypeError):  # an iterable data set has no length
        seen.total = len(batches)
    most = None if limit is None else check_integer("limit", limit, 1)
    size = min((x for x in (seen.total, most) if x is not None), default=None)
    with tqdm(total=size, desc="Batches", unit=" batches", delay=1, leave=False) as bar:
        try:
            for number, batch in enumerate(islice(batches, most)):
                try:
                    seen.add(check(as_tensors(batch, "The batch")))
                except InputError as error:
                    if not number:
                        raise InputError(f"Batch 0: {error}") from error
                    seen.add_refused(str(error))
                bar.update()
        except KeyboardInterrupt:
            seen.interrupted = True
        else:
            if most is None or seen.batches < most:
                seen.total = seen.batches
    if not seen.batches:
        raise InputError("There are no batches. If they come from a generator, it may be used up.")
    return seen


def model_notes(trials: Trials | None) -> list[str]:
    if trials is None:
        return ["No model was given, so nothing was measured."]
    return [f"{trials.traits.name} was called on the first batches, and on each wider than those."]
