"""What a batch is for: its task, its labels, its text and its pairs. The batch does not say.

Every check is a function from a `Reading` to findings, and the forms of those are here too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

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
from toolkit.masks.user_mask import after_last, following, previous
from toolkit.models.traits import Traits
from toolkit.tokens.probe import probe_of

# Next tokens, masked tokens, a tag for each token, a decoder's target, or none for tokens.
Task = Literal["next", "masked", "tags", "target", "none"]
_FEW_CLASSES = 256  # tags stay below this, and token ids soon pass it
_CHUNK = 128  # a lone row that was cut from a stream is a multiple of this long


class Expected(NamedTuple):
    """What some `columns` of a row should hold. None stands for what they do hold."""

    columns: np.ndarray
    ids: np.ndarray | None = None
    labels: np.ndarray | None = None
    label_names: tuple[str, ...] | None = None


class Difference(NamedTuple):
    """A finding that can be shown as what was fed above what was expected."""

    finding: Finding
    expected: Expected


class Doubt(NamedTuple):
    """A finding that hangs on the model. If one is given, it is `confirmed` or dropped."""

    finding: Finding
    confirmed: Finding


Found = Iterator[Finding | Difference | Doubt]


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
        sampled_from: the column where a rollout's completions begin; None for any other batch.
    """

    tokenizer: Any
    traits: Traits | None
    shifts: bool | None
    placeholders: tuple[int, ...]
    types: np.ndarray | None
    labels: np.ndarray | None
    task: Task
    sampled_from: int | None

    @property
    def causal(self) -> bool:
        return self.traits.causal if self.traits else self.task == "next"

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
        count, width = self.ids.shape
        is_whole = self.real.all() and (count > 1 or width % _CHUNK == 0)
        return bool(is_whole) and self.task in ("next", "masked")

    @cached_property
    def is_preference(self) -> bool:
        """Chosen rows, then rejected ones with the same prompts, as TRL lays them out."""
        keys = self.inputs.keys() & {"completion_mask", "labels", "label", "prompt_ids"}
        return keys == {"completion_mask"} and self.shares_prompts

    @cached_property
    def shares_prompts(self) -> bool:
        """Whether the untrained tokens of the second half's rows are those of the first's."""
        in_prompt, half = self.real & (self.labels == NONE), len(self.ids) // 2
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
    tokenizer: Any,
    inputs: Mapping[str, Any],
    traits: Traits | None = None,
    shifts: bool | None = None,
    placeholders: tuple[int, ...] = (),
) -> Reading:
    """A speech batch has no tokens but its decoder's target, which then stands for its ids."""
    if is_speech(inputs):
        fed = read_batch(tokenizer, target_inputs(inputs["labels"], probe_of(tokenizer)))
        labels, task = inputs["labels"].long().cpu().numpy().copy(), "target"
    else:
        fed = read_batch(tokenizer, inputs)
        labels, task = _labels_of(fed, tokenizer, traits, shifts)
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
        task=task,  # type: ignore[arg-type]
        sampled_from=start if is_rollout else None,
    )


def _labels_of(
    fed: FedBatch, tokenizer: Any, traits: Traits | None, shifts: bool | None
) -> tuple[Any, str]:
    masks = [mask for key in LOSS_MASKS if (mask := table_of(fed.inputs, key)) is not None]
    labels: Any
    if (next_tokens := table_of(fed.inputs, "shift_labels")) is not None:
        labels, task = _unshifted(next_tokens), "next"
    elif masks and "labels" not in fed.inputs:
        labels, task = fed.ids, "next"
    else:
        labels, task = _given_labels(fed, tokenizer, traits)
        if task == "next" and shifts is False:
            labels = _unshifted(labels)
    if labels is not None and masks and task != "target":
        labels = np.where(np.all(masks, axis=0), labels, NONE)
    return labels, task


def _unshifted(next_tokens: np.ndarray) -> np.ndarray:
    return np.pad(next_tokens, ((0, 0), (1, 0)), constant_values=NONE)[:, :-1]


def _given_labels(fed: FedBatch, tokenizer: Any, traits: Traits | None) -> tuple[Any, str]:
    given, ids = fed.inputs.get("labels"), fed.ids
    if given is None or given.ndim != 2 or given.is_floating_point() or given.shape[1] == 0:
        return None, "none"
    labels = given.long().cpu().numpy().copy()
    if len(labels) != len(ids):
        raise InputError(
            f"labels has {len(labels):,} rows, and input_ids has {len(ids):,}. Give one for each."
        )
    if (traits and traits.has_target) or "decoder_input_ids" in fed.inputs:
        return labels, "target"
    if labels.shape != ids.shape:
        if traits and traits.predicts_next:
            raise InputError(
                f"labels has shape {labels.shape}, and input_ids has {ids.shape}. A causal model "
                "needs one label for each token, and shifts them itself."
            )
        return (labels, "target") if labels.max() >= _FEW_CLASSES else (None, "none")
    if traits and traits.predicts_next:
        return labels, "next"
    # Labels that were wrongly left on padding say nothing about the task.
    used = (labels != NONE) & (ids != fed.probe.pad_id)
    if (ids[used] == tokenizer.mask_token_id).any():
        return labels, "masked"
    # A causal model's tokenizer may have a mask token too, but it closes no text.
    masks_tokens = tokenizer.mask_token_id is not None and bool(fed.probe.suffix)
    if (labels[used] == ids[used]).all():
        return labels, "masked" if masks_tokens or traits else "next"
    if not (traits and traits.classes) and _mostly_own_tokens(labels, ids, used, masks_tokens):
        return labels, "next"
    if traits or labels.max() < _FEW_CLASSES:
        return labels, "tags"
    # A target lies at one edge of its row, in one piece, and its tokenizer closes each text.
    has_label = labels != NONE
    is_inside = (has_label & ~previous(has_label)).sum(axis=1) > has_label[:, [0, -1]].any(axis=1)
    if is_inside.any() and not fed.probe.suffix:
        return labels, "next"
    # Token ids that are not the input's: a target that has the same width.
    ends = (labels == tokenizer.eos_token_id).any(axis=1).all()
    is_target = ends or ((labels != NONE) & ~used).any() or np.median(labels[used]) >= _FEW_CLASSES
    return labels, "target" if is_target else "tags"


def _mostly_own_tokens(
    labels: np.ndarray, ids: np.ndarray, used: np.ndarray, masks_tokens: bool
) -> bool:
    """Whether most rows' labels are that row's ids: in place, shifted, or somewhere else in it."""
    votes = []
    for row in np.flatnonzero(used.sum(axis=1) > 1):
        own, next_ids = labels[row][labels[row] != NONE], following(ids[row : row + 1])[0]
        varied = len(np.unique(own)) > 1
        # One number may stand wherever -100 should.
        same = (labels[row] == ids[row])[used[row]]
        others = labels[row][used[row]][~same]
        filled = min(same.sum(), len(others)) > 1 and (others == others[0]).all()
        in_place = ((labels[row] == ids[row]).sum() > 0.8 * len(own) or filled) and not masks_tokens
        shifted = (labels[row] == next_ids)[:-1][used[row, :-1]].all()
        elsewhere = (
            len(own) > 2
            and own[:4].tobytes() in ids[row].tobytes()
            and np.isin(own, ids[row]).all()
        )
        votes.append(bool(varied and (in_place or shifted or elsewhere)))
    return 2 * sum(votes) > len(votes)
