"""`watch`: check what a model is really fed while anything runs it, by listening alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.checking import check_task
from toolkit.checks.batch.inspection import Inspection
from toolkit.checks.batch.meaning import Reading, Task, flagged
from toolkit.checks.batch.trials import Trials
from toolkit.checks.run.loss_checks import UNHEARD, LossMeter
from toolkit.checks.run.stream_report import BatchesReport, BatchesTally, refresh
from toolkit.checks.run.untouched import stand_in
from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.masks.user_batch import as_tensors, is_speech
from toolkit.models.traits import inner_model
from toolkit.proofs.loss import HeardCall, listening
from toolkit.records.secrets import may_hold_secret, quotable
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

_SAMPLE = 16  # positions of a call whose target is measured
_MOST_WAITING = 16  # calls that one backward pass may cover
_POSSIBLE = {"a gradient": "", "measured targets": ""}
_CACHES = ("cache", "past_key_values", "cache_params")


@contextmanager
def watch(
    model: torch.nn.Module,
    tokenizer: TokenizerLike,
    *,
    limit: int | None = 200,
    task: Task | None = None,
) -> Iterator[BatchesReport]:
    """Check each call of a model in a `with` block, which goes bit for bit as it would have.

    The report is filled as the block runs. What is trained is measured from the real backward pass.
    A generation is checked by its prompts. It never calls the model itself, and what it cannot read
    is reported as not checked.

    Args:
        model: a transformers model, or a module that holds one.
        tokenizer: a fast tokenizer, a processor, a hub name or a folder.
        limit: the most calls to check, after which the hooks come off; None for all.
        task: what the labels are, as for `inspect_batch`.
    """
    check_task(task)
    most = None if limit is None else check_integer("limit", limit, 1)
    load_tokenizer(tokenizer)  # a wrong one is no fault of the first call
    inner = inner_model(model)
    watcher = None
    try:
        watcher = _Watcher(LossMeter(tokenizer, Trials(inner, may_call=False), _SAMPLE, task), most)
    except Exception as error:  # nothing may stop the run that is watched
        gap = f"{type(inner).__name__} cannot be listened to ({brief(error)})."
    if watcher is None:
        yield BatchesReport(BatchesTally(gaps=[gap]))
        return
    try:
        yield watcher.report
    finally:
        watcher.hooks.close()
        watcher.check_waiting()


class _Watcher:
    def __init__(self, meter: LossMeter, limit: int | None) -> None:
        self.meter = meter
        self.limit = limit
        self.seen = BatchesTally(possible=_POSSIBLE)
        self.waiting: list[tuple[HeardCall, bool]] = []  # with whether it starts a generation
        self.prompts: set[tuple[int, ...]] = set()
        self.saw_all = True
        self.calls = self.tokenless = self.generated_width = 0
        self.report = BatchesReport(self.seen)
        self.hooks = listening(meter.trials.model, self.called, self.check_waiting)
        # A weight gets its gradient even from a call that no hook of the model hears.
        self.had_backward = self.heard_backward = False
        for weight in meter.trials.model.parameters():
            if weight.requires_grad:
                self.hooks.enter_context(weight.register_hook(self._note_backward))
        self.check_waiting()

    def _note_backward(self, _: torch.Tensor) -> None:
        self.had_backward = True

    def called(self, call: HeardCall) -> None:
        given = {key: x for key, x in call.arguments.items() if x is not None}
        is_plain = not call.wants_gradient and "labels" not in given
        generates = is_plain and (given.keys() & {*_CACHES} or _keeps_one(given))
        if is_plain and self._goes_on(given, bool(generates)):
            return
        if self.calls == self.limit:  # the hooks stayed on for the last call's backward pass
            self.hooks.close()
            self.saw_all = False
            return
        self.calls += 1
        call.arguments = {
            key: x.detach().to("cpu", copy=True) if _is_whole_numbers(x) else x
            for key, x in given.items()
            if key == "attention_mask" or getattr(x, "ndim", 0) > 0
        }
        self.waiting.append((call, bool(generates)))
        if len(self.waiting) > _MOST_WAITING:
            self._check(*self.waiting.pop(0))
        elif not self.waiting[0][0].wants_gradient:
            self.check_waiting()

    def _goes_on(self, given: dict[str, Any], generates: bool) -> bool:
        """Whether the call is a later step of a generation."""
        if "encoder_outputs" in given:
            return True
        cache = next((given[key] for key in _CACHES if key in given), None)
        width = given["input_ids"].shape[-1] if "input_ids" in given else 0
        is_longer = width == self.generated_width + 1
        self.generated_width = width if generates else 0
        if cache is None:
            return generates and is_longer
        return width == 1 or (hasattr(cache, "get_seq_length") and cache.get_seq_length() > 0)

    def check_waiting(self) -> None:
        while self.waiting:
            self._check(*self.waiting.pop(0))
        seen = self.seen
        seen.total = seen.batches if self.saw_all else None
        # What is true of the whole run may change with the next call, so it goes into a copy.
        shown = stand_in(seen)
        shown.add_general(seen.stops.missing_in_rollouts())
        if self.tokenless:
            shown.notes.append(f"{counted(self.tokenless, 'call')} had no token ids to check.")
        if self.had_backward and not self.heard_backward:
            shown.add_gap(UNHEARD)
        elif not seen.batches and not seen.gaps:
            shown.add_gap("The model was not heard to be called with token ids.")
        refresh(self.report, shown)

    def _check(self, call: HeardCall, generates: bool) -> None:
        given = call.arguments
        self.heard_backward |= call.wants_gradient and call.has_states
        if "input_ids" not in given and not (is_speech(given) and "labels" in given):
            self.tokenless += 1
            if call.taps:
                self.seen.add_gap("A call that was trained on had no token ids.")
            return
        try:
            with torch.no_grad():
                self.seen.add(self._checked(call, given, generates))
        except Exception as error:  # nothing may stop the run that is watched
            cause = str(error) if isinstance(error, InputError) else brief(error)
            cause = quotable(cause, given) if may_hold_secret(given) else cause
            if not self.seen.gaps:  # each call may fail in words of its own
                self.seen.add_gap(f"A call could not be read. {cause}")
        call.taps = []

    def _checked(self, call: HeardCall, given: dict[str, Any], generates: bool) -> Inspection:
        if generates and getattr(given.get("attention_mask"), "ndim", 0) == 4:
            # A static cache has room for more keys, and no query attends to padding.
            mask = given["attention_mask"]
            keys = mask[:, 0, -1, : mask.shape[2]]
            given = given | {"attention_mask": keys if keys.dtype == torch.bool else keys == 0}
        inputs = as_tensors(given if generates else self._as_rollout(given), "The call")
        is_finite = all(tap.gradient.isfinite().all() for tap in call.taps)
        inspection = self.meter.check(inputs, [call] if call.taps and is_finite else ())
        read = inspection.read
        if generates:
            self.prompts |= {
                (*ids[real].tolist(),) for ids, real in zip(read.ids, read.real, strict=True)
            }
            kinds = {(x.kind, x.example) for x in inspection.findings}
            inspection.add(x for x in _prompt_faults(read) if (x.kind, x.example) not in kinds)
            inspection.facts.add("prompts")
        if not is_finite and not call.in_float16:  # a float16 loss is scaled up on purpose
            message = "The gradient is not finite. Look for a division by zero, or a log of zero."
            inspection.add([Finding("loss_fails", "error", message, Place(0))])
        return inspection

    def _as_rollout(self, given: dict[str, Any]) -> dict[str, Any]:
        """A call is a rollout if its rows begin with prompts that the model generated from."""
        ids = given.get("input_ids")
        if not self.prompts or ids is None or ids.ndim != 2:
            return given
        mask = given.get("attention_mask", torch.ones_like(ids))
        if getattr(mask, "shape", None) != ids.shape:
            return given
        mask = mask.cpu() != 0
        for length in sorted({*map(len, self.prompts)}, reverse=True):
            start = int(mask[0].int().argmax()) + length
            prompts = (row[:start][real[:start]] for row, real in zip(ids, mask, strict=True))
            if start < ids.shape[1] and all((*x.tolist(),) in self.prompts for x in prompts):
                rest = {k: x for k, x in given.items() if k not in ("input_ids", "labels")}
                return rest | {
                    "prompt_ids": ids[:, :start],
                    "prompt_mask": mask[:, :start],
                    "completion_ids": ids[:, start:],
                    "completion_mask": mask[:, start:],
                }
        return given


def _keeps_one(given: dict[str, Any]) -> bool:
    return isinstance(kept := given.get("logits_to_keep"), int) and kept == 1


def _is_whole_numbers(value: Any) -> bool:
    return torch.is_tensor(value) and not value.is_floating_point()


def _prompt_faults(read: Reading) -> Iterator[Finding]:
    """The faults that can be seen only where the rows are known to be prompts."""
    for place, _, count in flagged(read.trailing):
        message = (
            f"The prompt ends in {counted(count, 'padding token')}, so the model goes on from "
            "padding. Set tokenizer.padding_side = 'left'."
        )
        yield Finding("prompt_padded_right", "warning", message, place)
    chats = read.chats
    text = read.text
    for number in np.setdiff1d(np.flatnonzero(chats.is_chat), chats.document[chats.is_open]):
        row, last = text.cells[text.ids.bounds[number + 1] - 1].tolist()
        message = (
            "The chat does not end in the generation prompt, so the model must write an answer's "
            "header itself. Pass add_generation_prompt=True to apply_chat_template."
        )
        yield Finding("ids_differ", "warning", message, Place(row, tokens=(last, last + 1)))
