"""`inspect_batches`: check a run of batches, and leave its loader as it was."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from dataclasses import is_dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from toolkit.checks.batch.checking import checked_batch
from toolkit.checks.batch.report import BatchReport
from toolkit.checks.batch.stream_report import BatchesReport, BatchesTally
from toolkit.checks.batch.trials import Trials
from toolkit.core.errors import InputError, brief, check_integer
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.masks.user_batch import UserBatch, as_tensors, stop_ids
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

_DEEPEST, _LARGEST = 3, 10_000  # counters and metrics lie near the top, and are not data sets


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
    with same_randomness(), restoring(*parts_of(batches)):
        seen = survey(batches, lambda inputs: checked_batch(tokenizer, inputs, trials), limit)
    return BatchesReport(seen, model_notes(trials))


def survey(
    batches: Any, check: Callable[[dict[str, Any]], BatchReport], limit: int | None
) -> BatchesTally:
    seen = BatchesTally()
    with suppress(TypeError):  # an iterable data set has no length
        seen.total = len(batches)
    most = None if limit is None else check_integer("limit", limit, 1)
    size = min((x for x in (seen.total, most) if x is not None), default=None)
    with tqdm(total=size, desc="Batches", unit=" batches", delay=1, leave=False) as bar:
        try:
            for outcome in _with_missing_stops(_outcomes(islice(batches, most), check)):
                if isinstance(outcome, InputError):
                    seen.add_refused(str(outcome))
                else:
                    seen.add(outcome)
                bar.update()
        except KeyboardInterrupt:
            seen.interrupted = True
        else:
            if most is None or seen.batches < most:
                seen.total = seen.batches
    if not seen.batches:
        raise InputError("There are no batches. If they come from a generator, it may be used up.")
    return seen


def _outcomes(
    batches: Iterable[Any], check: Callable[[dict[str, Any]], BatchReport]
) -> Iterator[BatchReport | InputError]:
    """A first batch with no meaning ends the run, and a later one is counted."""
    for number, batch in enumerate(batches):
        try:
            yield check(as_tensors(batch, "The batch"))
        except InputError as error:
            if not number:
                raise InputError(f"Batch 0: {error}") from error
            yield error


def _with_missing_stops(outcomes: Iterator[Any]) -> Iterator[Any]:
    """Texts of many lengths with no stop token at all show only in a whole run: at its last row."""
    held: list[Any] = []
    lengths, may_stop = set(), False
    try:
        for outcome in outcomes:
            yield from held
            held = [outcome]
            if isinstance(outcome, BatchReport) and not may_stop:
                read, stops = outcome._reading_, stop_ids(outcome._reading_.tokenizer)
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
        held = [held[0]._with_findings_(finding.kind, [finding])]
    yield from held


def model_notes(trials: Trials | None) -> list[str]:
    if trials is None:
        return ["No model was given, so nothing was measured."]
    return [f"{trials.name} was called on the first batches, and on each wider than those."]


@contextmanager
def same_randomness() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices=list(devices)):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def restoring(*owners: Any) -> Iterator[None]:
    """For a while, each owner works on copies of its counters, lists and random generators."""
    tables = [vars(owner) for owner in owners if isinstance(getattr(owner, "__dict__", None), dict)]
    before = [(table, dict(table)) for table in tables]
    try:
        for table in tables:
            table.update({name: _copied(x) for name, x in table.items() if "dataset" not in name})
        yield
    finally:
        for table, content in before:
            table.clear()
            table.update(content)


def _copied(value: Any, depth: int = 0) -> Any:
    if isinstance(value, torch.Generator):
        return value.clone_state()
    if isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
        return deepcopy(value)
    if type(value).__name__ in ("TrainerState", "TrainerControl") and is_dataclass(value):
        return deepcopy(value)
    if not isinstance(value, list | dict | set) or depth > _DEEPEST or len(value) > _LARGEST:
        return value
    made: Any = copy(value)
    for key in (
        () if isinstance(value, set) else value if isinstance(value, dict) else range(len(value))
    ):
        made[key] = _copied(made[key], depth + 1)
    return made


def parts_of(loader: Any) -> list[Any]:
    """A data loader, and what it asks for the order and the making of its batches."""
    parts, names = [loader], ("base_dataloader", "batch_sampler", "sampler", "collate_fn")
    for part in parts:
        inner = (vars(part).get(name) for name in names) if hasattr(part, "__dict__") else ()
        parts += [x for x in inner if x is not None and not any(x is known for known in parts)]
    return parts
