"""What someone else's batch means: its padding, its task, its documents, turns and pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.checks.batch.labels import Task, labels_of, table_of
from toolkit.checks.batch.padding import after_last, following, hidden_text, real_tokens
from toolkit.checks.batch.trials import Trials
from toolkit.checks.batch.turns import Chat, ChatMarks, chat_marks
from toolkit.core.places import NONE
from toolkit.masks.documents import document_starts, documents_of, kept_apart, positions_of
from toolkit.masks.user_batch import UserMask, read_mask, user_tokens
from toolkit.models.traits import Traits
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.probe import Probe, probe_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Reading:
    """Arrays are B×T, except a target's labels, which have their own length.

    Attributes:
        trials: runs the model, while it can be run on this batch.
        shifts: whether the loss shifts the labels itself; None if that is not known.
        masked_text: the real tokens that a padding mask hides.
        documents: numbers that go up wherever positions start again, or a 2D mask counts on.
        starts: for each of position_ids, attention_mask and cu_seq_lens that the batch has, the
            tokens where it starts a new document.
    """

    inputs: Mapping[str, Any]
    tokenizer: Any
    probe: Probe
    marks: ChatMarks | None
    traits: Traits | None
    trials: Trials | None
    shifts: bool | None
    ids: np.ndarray
    mask: UserMask
    real: np.ndarray
    masked_text: np.ndarray
    positions: np.ndarray | None
    types: np.ndarray | None
    documents: np.ndarray
    starts: Mapping[str, np.ndarray]
    labels: np.ndarray | None
    task: Task

    @property
    def causal(self) -> bool:
        return self.traits.causal if self.traits else self.task == "next"

    @cached_property
    def tokens(self) -> TokenBatch:
        return user_tokens(self.probe, self.ids, self.real)

    @cached_property
    def trailing(self) -> np.ndarray:
        """True after a row's last real token."""
        return after_last(self.real)

    @cached_property
    def trained(self) -> np.ndarray:
        """Where the loss reads a label. Nothing comes before the first token to predict it."""
        if self.labels is None:
            return np.zeros(self.ids.shape, bool)
        return (self.labels != NONE) & (np.arange(self.labels.shape[1]) >= (self.task == "next"))

    @cached_property
    def trained_before(self) -> list[list[int]]:
        """For each row and column, how many tokens before it are trained."""
        return np.pad(self.trained.cumsum(axis=1), ((0, 0), (1, 0))).tolist()

    @cached_property
    def is_shifted(self) -> np.ndarray:
        """For each row, whether its labels are already the next tokens."""
        compared = (
            (self.labels != NONE) & self.real & following(self.real) & ~following(self.new_document)
        )
        are_next = ((self.labels == following(self.ids)) | ~compared).all(axis=1)
        return are_next & compared.any(axis=1) & ~self.is_aligned

    @cached_property
    def is_aligned(self) -> np.ndarray:
        """For each row, whether a language model's labels are its ids."""
        return ((self.labels == self.ids) | ~(self.trained & self.real)).all(axis=1)

    @cached_property
    def new_document(self) -> np.ndarray:
        """True where anything starts a document, other than a row's first."""
        return np.any([np.diff(self.documents, prepend=0) > 0, *self.starts.values()], axis=0)

    def apart(self, example: int) -> np.ndarray:
        """T×T: where the key is in another document, and is not a prefix that is shared."""
        positions, cells = (
            x if x is None else x[example] for x in (self.positions, self.mask.cells)
        )
        return kept_apart(self.documents[example], positions, self.real[example], cells)

    @cached_property
    def chats(self) -> list[list[Chat]]:
        """For each row, its documents that are chats."""
        if self.marks is None:
            return [[] for _ in self.ids]
        return list(map(self.marks.chats_in, self.ids, self.real, self.new_document))

    @cached_property
    def is_preference(self) -> bool:
        """Chosen rows, then rejected ones with the same prompts, as TRL lays them out."""
        if "completion_mask" not in self.inputs or "labels" in self.inputs or len(self.ids) % 2:
            return False
        in_prompt, half = self.real & (self.labels == NONE), len(self.ids) // 2
        prompts = [row[flags].tolist() for row, flags in zip(self.ids, in_prompt, strict=True)]
        return prompts[:half] == prompts[half:]

    @cached_property
    def second_text(self) -> np.ndarray:
        """True on the second text of each row that the tokenizer made from a pair."""
        found, sample = np.zeros(self.ids.shape, bool), self.probe.steady.encode("a", "a")
        added = [(token, text) for token, text in zip(sample.ids, sample.sequence_ids, strict=True)]
        frame = [token for token, text in added if text is None]
        last = (
            sum(text is None for _, text in added[: sample.sequence_ids.index(1)])
            if 1 in sample.sequence_ids
            else 0
        )
        is_added = self.real & np.isin(self.ids, frame)
        if self.task == "masked":  # these were swapped in at random
            is_added &= ~self.trained
        for row, flags in enumerate(is_added if 0 < last < len(frame) else ()):
            if self.ids[row, columns := np.flatnonzero(flags)].tolist() == frame:
                found[row, columns[last - 1] + 1 : columns[last]] = True
        return found

    def row(self, row: int) -> "Reading":
        """A copy of one row, for looking at, which holds on to nothing else."""

        def cut(table: Any) -> Any:
            return None if table is None else table[row : row + 1].copy()

        arrays = {name: cut(x) for name, x in vars(self).items() if name in _TABLES}
        mask = replace(self.mask, keys=cut(self.mask.keys), cells=cut(self.mask.cells))
        starts = {name: cut(flags) for name, flags in self.starts.items()}
        return replace(self, **arrays, mask=mask, starts=starts, inputs={}, trials=None)


_TABLES = ("ids", "real", "masked_text", "positions", "types", "documents", "labels")


def read_batch(tokenizer: Any, inputs: dict[str, Any], trials: Trials | None) -> Reading:
    probe, ids = probe_of(tokenizer), inputs["input_ids"].long().cpu().numpy().copy()
    types, marks = table_of(inputs, "token_type_ids"), chat_marks(tokenizer)
    mask = read_mask(inputs.get("attention_mask"), ids.shape, inputs["input_ids"].device)
    traits, shifts = (trials.traits, trials.shifts) if trials else (None, None)
    labels, task = labels_of(inputs, ids, tokenizer, traits, shifts)
    stops = {probe.eos_id, *(marks.stop_ids if marks else ())}
    real = real_tokens(ids, mask, probe.pad_id, [tokenizer.bos_token_id], stops)
    labelled = labels == ids if task == "next" else np.zeros(ids.shape, bool)
    masked_text = hidden_text(ids, mask, probe.pad_id, stops, labelled)
    real |= masked_text
    return Reading(
        inputs=inputs,
        tokenizer=tokenizer,
        probe=probe,
        marks=marks,
        traits=traits,
        trials=trials,
        shifts=shifts,
        ids=ids,
        mask=mask,
        real=real,
        masked_text=masked_text,
        positions=positions_of(inputs),
        types=types,
        documents=documents_of(inputs, real),
        starts=document_starts(inputs, real, mask.cells),
        labels=labels,
        task=task,
    )
