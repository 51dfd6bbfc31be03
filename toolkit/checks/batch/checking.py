"""`inspect_batch`: compare a batch with what it should be, and say what could be ruled out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

import torch

from toolkit.checks.batch import chat_checks, id_checks, label_checks, mask_checks
from toolkit.checks.batch.batch_arrays import READ_KEYS
from toolkit.checks.batch.batch_report import BatchReport
from toolkit.checks.batch.expectations import expectation_of, missing_labels
from toolkit.checks.batch.inspection import Inspection
from toolkit.checks.batch.meaning import Doubt, Found, Reading, Task, read_meaning
from toolkit.checks.batch.trials import LOGPROBS, Trials, impossible_logprobs
from toolkit.checks.batch.withholding import blanked, private_rows, row_texts
from toolkit.comparing.expected import (
    Expectation,
    OnTokens,
    arrays_of,
    checked_expected,
    kind_of_finding,
)
from toolkit.comparing.show import Shown
from toolkit.core.errors import InputError, check_choice
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import Place
from toolkit.masks.user_batch import ROLLOUT_KEYS, UserBatch, as_tensors, is_speech
from toolkit.models.forward import takes
from toolkit.records.secrets import count_markers, withhold
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.transforms.result import Result

# What a batch may have, and the checks that this allows. The table of kinds uses the same words.
_CHECKS: Mapping[str, Sequence[Callable[[Reading], Found]]] = {
    "anything": (id_checks.ids_outside_tables,),
    "input tokens": (
        id_checks.unknown_tokens,
        id_checks.doubled_starts,
        mask_checks.misread_masks,
        mask_checks.empty_rows,
        mask_checks.attended_padding,
        mask_checks.attending_documents,
        mask_checks.positions_running_on,
        mask_checks.positions_counting_padding,
    ),
    "placeholders": (id_checks.unfilled_placeholders,),
    "type ids": (id_checks.missing_types,),
    "a 2D mask": (mask_checks.masked_text,),
    "boundaries": (mask_checks.disagreeing_boundaries,),
    "position ids": (mask_checks.misnumbered_positions,),
    "labels": (
        label_checks.labels_on_padding,
        label_checks.rows_without_loss,
        label_checks.labels_on_special_tokens,
    ),
    "next tokens": (
        label_checks.labels_out_of_place,
        label_checks.visible_next_tokens,
        label_checks.labels_across_documents,
    ),
    "trained text": (label_checks.plain_text_labels,),
    "masked tokens": (label_checks.visible_masked_tokens,),
    "a target": (id_checks.target_ids, label_checks.decoder_labels),
    "chats": (chat_checks.double_stops,),
    "trained chats": (chat_checks.chat_labels,),
    "closed chats": (chat_checks.cut_answers,),
    "prompts": (chat_checks.prompts_padded_right,),
    "preferences": (label_checks.identical_pairs,),
    "answer positions": (label_checks.misplaced_answers,),
    "log-probabilities": (impossible_logprobs,),
}
UNKNOWN_TASK = (
    'Nothing tells what the labels are. Pass model=, or task= as "next", "masked", "tags" or '
    '"target".'
)
# Each of these explains why a row's ids are not those of its own text, tokenized again.
_EXPLAIN_IDS = {
    *("double_bos", "double_stop", "id_out_of_vocabulary", "text_masked", "padding_attended"),
    *("mask_not_additive", "mask_differs", "empty_attention_row", "boundaries_disagree"),
}
_MAY_MATTER = re.compile(
    "mask|label|input_|tags|span|answer|question|completion|target|weight|_positions"
)
# KTO's rows for its KL term get no gradient, and the others say nothing of what is trained.
_HARMLESS = re.compile("KL_.*|(special_tokens|decoder_attention|sampling|feature_attention)_mask")


def inspect_batch(
    tokenizer: TokenizerLike,
    batch: UserBatch,
    model: torch.nn.Module | None = None,
    *,
    expected: Result | Shown | None = None,
    task: Task | None = None,
) -> BatchReport:
    """Compare each token of a batch with what it should be, and show what is attended and trained.

    Args:
        tokenizer: a fast tokenizer, a processor, a hub name or a folder. Its chat template counts.
        batch: `input_ids`, and whatever else a model or a trainer is given: a mask (2D, 3D, 4D, or
            a `mask_mod`), labels, loss masks, positions, type ids, answer positions and pixels.
            Or sound with its labels, or a rollout under TRL's keys.
        model: with one, each row is compared with itself alone, with no dropout, and each trained
            token's loss is shown.
        expected: a transform's result with the same rows, or a report of `tk.show`. Its padding
            may differ, and arrays are paired by name, as in `tk.show`. By default, the batch is
            compared with its own text, tokenized and labelled again.
        task: what the labels are: "next" tokens, "masked" tokens, "tags", a decoder's "target", or
            "none" to leave them unread. By default the model tells, or else the manual's rule.
    """
    check_task(task)
    trials = None if model is None else Trials(model)
    try:
        inputs = as_tensors(batch, "batch")
        return BatchReport(checked_batch(tokenizer, inputs, trials, task, expected))
    except InputError as error:
        withhold(error, batch)
        raise


def check_task(task: object) -> None:
    if task is not None:
        check_choice("task", task, get_args(Task))


def checked_batch(
    tokenizer: TokenizerLike,
    inputs: dict[str, Any],
    trials: Trials | None,
    task: Task | None = None,
    expected: Result | OnTokens | None = None,
) -> Inspection:
    loaded = load_tokenizer(tokenizer)
    config = trials and trials.model.config
    placeholders = id_checks.placeholder_ids(loaded, tokenizer, config)
    traits, shifts = (trials.traits, trials.shifts) if trials else (None, None)
    read = read_meaning(loaded, inputs, traits, shifts, placeholders, task)
    texts = row_texts(read)
    expects_secrets = expected is not None and arrays_of(checked_expected(expected)).is_private
    private = private_rows(read, texts, expects_secrets)
    expectation = None
    unread = _unread_keys(read, trials)
    if expected is not None:
        expectation = expectation_of(read, blanked(read, private), expected)
        unread = tuple(key for key in unread if key not in expectation.paired)
    has = _what_it_has(read, expectation)
    checks = (check for name, own in _CHECKS.items() if name in has for check in own)
    found = [x for check in checks for x in check(read)]
    if read.task == "target":
        start = getattr(config, "decoder_start_token_id", None)
        found += id_checks.doubled_decoder_start(read, start)
    doubts = [x for x in found if isinstance(x, Doubt)]
    findings = [x for x in found if isinstance(x, Finding)]
    findings += _keys_that_may_matter(read, unread)
    findings += [exposed(row) for row, text in enumerate(texts) if count_markers(text)]
    inspection = Inspection(read, findings, has, unread, private, expectation=expectation)
    if read.task is None:
        inspection.gaps.append(UNKNOWN_TASK)
    if expectation is not None:
        explained = {x.example for x in findings if x.kind.startswith(("double_", "id_out"))}
        faults = expectation.faults
        inspection.add(x for x in faults if x.compared or x.finding.example not in explained)
        findings += [*missing_labels(expectation), *expectation.not_compared()]
    elif "input tokens" in has:
        has.add("own text")
        explained = {x.example for x in at_least(findings, "warning") if x.kind in _EXPLAIN_IDS}
        findings += [x for x in id_checks.differing_ids(read) if x.example not in explained]
    # An id past its table would end the process on a GPU, and a misread mask spoils every measure.
    gates = {"id_out_of_vocabulary", "mask_not_additive"}
    if trials is None or not trials.may_call or any(x.kind in gates for x in findings):
        findings += [doubt.finding for doubt in doubts]
    else:
        findings += _measured(read, trials, doubts, findings, has)
        if trials.is_early and not any(x.kind in {*gates, "model_fails"} for x in findings):
            inspection.losses = trials.losses(read)
    return inspection


def exposed(row: int, record: int | None = None) -> Finding:
    message = (
        "The text marks a secret, and no mask hides it from the model. Make the batches with "
        "tk.collator(tk.privacy_masks, tokenizer, model), or remove the secret and its marking."
    )
    return Finding("secret_exposed", "error", message, Place(row), record)


def _what_it_has(read: Reading, expectation: Expectation | None) -> set[str]:
    keys = read.inputs.keys()
    expected = {} if expectation is None else expectation.expected.named
    paired = {} if expectation is None else expectation.paired
    compared = {kind_of_finding(name, array) for name, array in paired.items()}
    has_ids = not is_speech(read.inputs)
    traits = read.traits
    marks = read.chats.marks
    is_written = read.task == "next" and read.sampled_from is None
    follows_rule = is_written and "labels" not in expected
    has_chats = has_ids and bool(read.chats.is_chat.any())
    takes_types = (
        "token_type_ids" in read.tokenizer.model_input_names
        and (traits is None or traits.token_types > 1)
        and any(read.probe.pair_frame.text_types)
    )
    has_answers = {"start_positions", "end_positions"} <= keys
    facts = {
        "anything": True,
        "input tokens": has_ids,
        "expected ids": expectation is not None,
        "expected labels": "labels_differ" in compared,
        "an expected mask": "mask_differs" in compared,
        "other expected arrays": "array_differs" in compared,
        "placeholders": has_ids and read.placeholders,
        "type ids": has_ids and takes_types,
        "a 2D mask": has_ids and read.mask.dimensions == 2,
        "boundaries": len(read.packing.starts) > 1,
        "position ids": read.packing.positions is not None,
        "labels": read.labels is not None,
        "next tokens": read.task == "next",
        "trained text": follows_rule,
        "masked tokens": read.task == "masked",
        "a target": read.task == "target",
        "chats": has_chats,
        "trained chats": has_chats and follows_rule,
        "closed chats": has_chats and is_written and marks and marks.closes_last_turn,
        "prompts": has_chats and read.task == "none" and (not traits or traits.predicts_next),
        "preferences": read.is_preference,
        "answer positions": has_answers,
        "log-probabilities": read.sampled_from is not None and keys & set(LOGPROBS),
    }
    return {name for name, holds in facts.items() if holds}


def _measured(
    read: Reading, trials: Trials, doubts: list[Doubt], known: Sequence[Finding], has: set[str]
) -> list[Finding]:
    """Settle the doubts on the model, and then look for what nothing else explains."""
    unsettled: dict[str, list[Doubt]] = {}
    for doubt in doubts:
        unsettled.setdefault(doubt.finding.kind, []).append(doubt)

    def settled(kind: str) -> list[Finding]:
        own = unsettled.pop(kind, [])
        return [doubt.confirmed for doubt in own] if own and trials.confirms(read, own) else []

    can_compare = trials.can_compare(read)
    found = settled("mask_not_additive") if can_compare else []  # it may be why the model fails
    if not found:
        has.add("a model")
        found += trials.failure(read)
    if found or not can_compare:
        return found + [doubt.finding for own in unsettled.values() for doubt in own]
    found = [finding for kind in list(unsettled) for finding in settled(kind)]
    kinds = {finding.kind for finding in at_least(known, "warning")}
    is_explained = found or kinds & {"padding_attended", "text_masked", "empty_attention_row"}
    if trials.is_early and not is_explained and read.mask.dimensions != 3:
        has.add("a model of text")
        found += [*trials.differing_outputs(read), *trials.leaking_documents(read)]
    return found


def _unread_keys(read: Reading, trials: Trials | None) -> tuple[str, ...]:
    used = {*READ_KEYS}
    if read.sampled_from is not None:
        used |= {*ROLLOUT_KEYS, *LOGPROBS}
    if read.task != "none" or (read.traits and read.traits.classes):
        used |= {"labels", "decoder_input_ids"}
    if {"start_positions", "end_positions"} <= read.inputs.keys():
        used |= {"start_positions", "end_positions"}
    others = map(str, read.inputs.keys() - used)
    unread = (x for x in others if not x.startswith(id_checks.MEDIA))
    return tuple(
        sorted(x for x in unread if x == "labels" or not (trials and takes(trials.model, x)))
    )


def _keys_that_may_matter(read: Reading, unread: Sequence[str]) -> Iterator[Finding]:
    for key in unread:
        if _MAY_MATTER.search(key) and not _HARMLESS.fullmatch(key) and not _is_for_rows(read, key):
            message = (
                f"The key {key!r} was not read, and may hold model input or what is trained. If it "
                "is labels or a loss mask, call it labels or loss_mask and give a value for each "
                "token. To set it aside, leave it out of the batch that you inspect."
            )
            yield Finding("unread_field", "warning", message, Place(0))


def _is_for_rows(read: Reading, key: str) -> bool:
    """A class, a score, an id, or a flag for each class."""
    value = read.inputs[key]
    if key == "labels":  # any others have a task
        return True
    if key == "decoder_input_ids":  # only a start token, as for inference
        return value.shape[-1] == 1
    first = value[0] if isinstance(value, list | tuple) and value else value
    is_flat = not isinstance(first, list | tuple) and getattr(value, "ndim", 1) < 2
    return is_flat and bool(re.search("label|weight|_ids?$", key))
