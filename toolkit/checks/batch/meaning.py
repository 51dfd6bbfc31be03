"""What a batch is for: its task, its labels, its text and its pairs. The batch does not say.

Every check is a function from a `Reading` to findings, and the forms of those are here too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.checks.batch.found_turns import FoundChats, find_chats
from toolkit.checks.batch.spelled import SpelledText
from toolkit.core.errors import InputError
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import (
    LOSS_MASKS,
    FedBatch,
    is_speech,
    read_batch,
    table_of,
    target_inputs,
)
from toolkit.masks.user_mask import after_last, previous
from toolkit.models.traits import Traits
from toolkit.tokens.probe import probe_of

# Next tokens, masked tokens, a tag for each token, a decoder's target, or no labels for tokens.
Task = Literal["next", "masked", "tags", "target", "none"]


class Doubt(NamedTuple):
    """A finding that hangs on the model. If one is given, it is `confirmed` or dropped."""

    finding: Finding
    confirmed: Finding


Found = Iterator[Finding | Doubt]


def flagged(flags: np.ndarray) -> Iterator[tuple[Place, int, int]]:
    """For each row with a flag: the place of its first run of them, its column, and their count.

    >>> [(place.tokens, count) for place, _, count in flagged(np.array([[0, 1, 1, 0, 1]]) > 0)]
    [((1, 3), 3)]
    """
    for row in np.flatnonzero(flags.any(axis=1)).tolist():
        first = int(flags[row].argmax())
        length = int(np.append(flags[row, first:], False).argmin())
        yield Place(row, tokens=(first, first + length)), first, int(flags[row].sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class Reading(FedBatch):
    """Arrays are B×T, except a target's labels, which have their own length.

    Attributes:
        shifts: whether the loss shifts the labels itself; None if that is not known.
        placeholders: the ids that stand for images or sound.
        labels: those that the loss reads, not shifted.
        task: None if the batch has labels, and nothing tells what they are.
        sampled_from: the column where a rollout's completions begin; None for any other batch.
    """

    tokenizer: PreTrainedTokenizerBase
    traits: Traits | None
    shifts: bool | None
    placeholders: tuple[int, ...]
    types: np.ndarray | None
    labels: np.ndarray | None
    task: Task | None
    sampled_from: int | None

    @property
    def causal(self) -> bool:
        return self.traits.causal if self.traits else self.task == "next"

    def row(self, number: int) -> "Reading":
        """One row by itself, without the batch's tensors."""
        return replace(self, inputs={}).take(np.array([number]))

    def label_texts(self, labels: list[int]) -> list[str]:
        """Labels as people read them: tags as numbers, and others as tokens."""
        return [*map(str, labels)] if self.task == "tags" else self.probe.labels(labels)

    @cached_property
    def trailing(self) -> np.ndarray:
        """True after a row's last real token."""
        return after_last(self.real)

    @cached_property
    def opens_document(self) -> np.ndarray:
        """True on the first token of each row and of each later document."""
        return self.real & (self.packing.new_document | (self.real.cumsum(axis=1) == 1))

    def documents(self) -> list[tuple[int, np.ndarray]]:
        """The row and the real columns of each document. A row that is not packed is one."""
        return [
            (row, part)
            for row, columns in enumerate(map(np.flatnonzero, self.real))
            for part in np.split(columns, np.flatnonzero(self.opens_document[row, columns])[1:])
        ]

    @cached_property
    def trained(self) -> np.ndarray:
        """Where the loss reads a label. Nothing comes before the first token to predict it."""
        if self.labels is None:
            return np.zeros(self.ids.shape, bool)
        return (self.labels != NONE) & (np.arange(self.labels.shape[1]) >= (self.task == "next"))

    @cached_property
    def is_aligned(self) -> np.ndarray:
        """B×1: whether a row's labels, which are a language model's, are its ids."""
        return ((self.labels == self.ids) | ~(self.trained & self.real)).all(axis=1, keepdims=True)

    @cached_property
    def looked_past(self) -> np.ndarray:
        """What a mask hides from a token that sees past it, as it does a secret, and the next."""
        hidden = np.zeros(self.ids.shape, bool)
        for row, cells in enumerate(() if self.mask.cells is None else self.mask.cells):
            hidden[row] = np.tril(~cells & np.maximum.accumulate(cells, axis=1)).any(axis=0)
        return hidden | previous(hidden)

    @cached_property
    def text_ids(self) -> np.ndarray:
        """The ids before any were masked."""
        if self.task != "masked" or self.labels is None:
            return self.ids
        return np.where(self.trained, self.labels, self.ids)

    @cached_property
    def text(self) -> SpelledText:
        """What the real tokens spell. A model may sample anything, so that is left out."""
        written = np.arange(self.ids.shape[1]) < (self.sampled_from or self.ids.shape[1])
        return SpelledText.of(self.probe, self.text_ids, self.real & written, self.opens_document)

    @cached_property
    def chats(self) -> FoundChats:
        return find_chats(self.tokenizer, self.text)

    @cached_property
    def is_chunked(self) -> bool:
        """Whether the rows may be cut from one stream of text, as for pretraining."""
        return bool(self.real.all()) and self.task in ("next", "masked")

    @cached_property
    def is_preference(self) -> bool:
        """Chosen rows, then rejected ones with the same prompts, as TRL lays them out."""
        keys = self.inputs.keys() & {"completion_mask", "labels", "label", "prompt_ids"}
        return keys == {"completion_mask"} and self.shares_prompts

    @cached_property
    def shares_prompts(self) -> bool:
        """Whether the untrained tokens of the second half's rows are those of the first's."""
        in_prompt = self.real & (self.labels == NONE)
        half = len(self.ids) // 2
        prompts = [row[flags].tolist() for row, flags in zip(self.ids, in_prompt, strict=True)]
        return prompts[:half] == prompts[half:] and bool(in_prompt[:, 1:].any())

    @cached_property
    def pair_parts(self) -> np.ndarray:
        """In a row that the tokenizer made from a pair: how many added tokens have come so far.

        The k-th added token has 2k + 1, and the text before it has 2k. Other rows have -1.
        """
        frame = list(self.probe.pair_frame.ids)
        is_added = self.real & np.isin(self.text_ids, frame)
        is_pair = [
            ids[flags].tolist() == frame for ids, flags in zip(self.text_ids, is_added, strict=True)
        ]
        parts = 2 * is_added.cumsum(axis=1) - is_added
        return np.where(np.array(is_pair)[:, None] & self.real, parts, -1)

    @cached_property
    def second_text(self) -> np.ndarray:
        """True on the second text of a pair, if added tokens stand before and after it."""
        frame = self.probe.pair_frame
        return (self.pair_parts == 2 * frame.edges[1]) & (0 < frame.edges[1] < len(frame.ids))

    @cached_property
    def target(self) -> "Reading":
        """A decoder's labels, read as a batch of their own."""
        return read_meaning(self.tokenizer, target_inputs(self.inputs["labels"], self.probe))


def read_meaning(
    tokenizer: PreTrainedTokenizerBase,
    inputs: Mapping[str, Any],
    traits: Traits | None = None,
    shifts: bool | None = None,
    placeholders: tuple[int, ...] = (),
    task: Task | None = None,
) -> Reading:
    """A speech batch has no tokens but its decoder's target, which then stands for its ids."""
    if is_speech(inputs):
        fed = read_batch(tokenizer, target_inputs(inputs["labels"], probe_of(tokenizer)))
        labels = inputs["labels"].long().cpu().numpy().copy()
        task = "target"
    else:
        fed = read_batch(tokenizer, inputs)
        labels, task = _labels_of(fed, tokenizer, traits, shifts, task)
    is_rollout = {"prompt_ids", "completion_ids"} <= inputs.keys() and task == "next"
    fields: dict[str, Any] = vars(fed) | {"inputs": inputs}
    if is_rollout:  # TRL sets a completion aside by hiding all of it
        start = np.shape(inputs["prompt_ids"])[1]
        kept = fed.mask.keys[:, start:].any(axis=1, keepdims=True)
        kept = kept | (np.arange(fed.ids.shape[1]) < start)
        sampled = fed.mask.keys & (np.arange(fed.ids.shape[1]) >= start)  # the padding token too
        fields |= {"real": (fed.real | sampled) & kept, "masked_text": fed.masked_text & kept}
    return Reading(
        **fields,
        tokenizer=tokenizer,
        traits=traits,
        shifts=shifts,
        placeholders=placeholders,
        types=table_of(fed.inputs, "token_type_ids"),
        labels=labels,
        task=task,
        sampled_from=start if is_rollout else None,
    )


def _labels_of(
    fed: FedBatch,
    tokenizer: PreTrainedTokenizerBase,
    traits: Traits | None,
    shifts: bool | None,
    task: Task | None,
) -> tuple[np.ndarray | None, Task | None]:
    """The labels that the loss reads, and their task."""
    if task == "none":
        return None, task
    masks = [mask for key in LOSS_MASKS if (mask := table_of(fed.inputs, key)) is not None]
    given = fed.inputs.get("labels")
    if (next_tokens := table_of(fed.inputs, "shift_labels")) is not None:
        labels = _unshifted(next_tokens)
        task = "next"
    elif masks and given is None:
        labels = fed.ids
        task = "next"
    elif given is None or given.ndim != 2 or given.is_floating_point() or not given.numel():
        return None, "none"
    else:
        labels = given.long().cpu().numpy().copy()
        if len(labels) != len(fed.ids):
            raise InputError(
                f"labels has {len(labels):,} rows, and input_ids has {len(fed.ids):,}. Give one "
                "for each."
            )
        task = task or _task_of_model(traits, labels, fed) or _task_by_rule(labels, fed, tokenizer)
        if task in (None, "none"):
            return None, task
        if task != "target" and labels.shape != fed.ids.shape:
            raise InputError(
                f"labels has shape {labels.shape}, and input_ids has {fed.ids.shape}. Give one "
                "label for each token. A causal model shifts them itself."
            )
        if task == "next" and shifts is False:
            labels = _unshifted(labels)
        if task == "next" and traits and not traits.causal:
            task = "masked"
    if masks and task != "target":
        labels = np.where(np.all(masks, axis=0), labels, NONE)
    return labels, task


def _unshifted(next_tokens: np.ndarray) -> np.ndarray:
    return np.pad(next_tokens, ((0, 0), (1, 0)), constant_values=NONE)[:, :-1]


def _task_of_model(traits: Traits | None, labels: np.ndarray, fed: FedBatch) -> Task | None:
    """None for a model with no head."""
    if traits is None:
        return None
    if traits.classes:
        return "tags" if labels.shape == fed.ids.shape else "none"
    if traits.has_target:
        return "target"
    if traits.predicts_next:
        return "next"
    return "masked" if traits.scores_tokens else None


def _task_by_rule(
    labels: np.ndarray, fed: FedBatch, tokenizer: PreTrainedTokenizerBase
) -> Task | None:
    """The rule that the manual gives. Labels on padding are a fault, and tell nothing."""
    if "decoder_input_ids" in fed.inputs:
        return "target"
    if labels.shape != fed.ids.shape:
        are_classes = labels.shape[1] == 1 or labels.max() <= 1  # one class, or a flag for each
        return "none" if are_classes else "target"
    used = (labels != NONE) & (fed.ids != fed.probe.pad_id)
    # A causal model's tokenizer may have a mask token too, but it closes no text.
    is_encoders = tokenizer.mask_token_id is not None and bool(fed.probe.suffix)
    if (fed.ids[used] == tokenizer.mask_token_id).any():
        return "masked"
    if (labels[used] == fed.ids[used]).all():
        return "masked" if is_encoders else "next"
    is_closed = np.isin(labels, fed.probe.suffix).any(axis=1)
    if (is_closed & (labels[:, 0] != NONE)).all():
        return "target"
    if is_encoders:
        return "tags"
    rows = zip(labels, used, fed.ids, strict=True)
    are_tokens = all(np.isin(own[flags], ids).all() for own, flags, ids in rows)
    return "next" if are_tokens else None
