"""Faults that only a whole run shows: no text of it ever stops."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from toolkit.checks.batch.inspection import Inspection
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.masks.user_batch import stop_ids


@dataclass
class StopCount:
    """`lengths` has those of a run's texts. `may_stop` is false while none has a stop token."""

    lengths: set[int] = field(default_factory=set)
    may_stop: bool = False
    has_rollouts: bool = False

    def add(self, inspection: Inspection) -> None:
        read = inspection.read
        if self.may_stop or read.task != "next":
            return
        stops = stop_ids(read.tokenizer)
        written = slice(read.sampled_from, None)
        ids = read.ids[:, written][read.real[:, written]]
        self.may_stop = not stops or bool(np.isin(ids, [*stops]).any())
        if read.sampled_from is not None:
            self.has_rollouts = True
        elif not read.chats.is_chat.any():  # a chat's turns are judged one by one
            self.lengths.update(read.text.ids.lengths.tolist())
            self.may_stop |= any(x.kind == "eos_never_trained" for x in inspection.findings)

    def missing_in_texts(self) -> Iterator[Finding]:
        if len(self.lengths) > 1 and not self.may_stop:
            message = (
                "No row of this run has a stop token, though their lengths differ, so the model "
                "never learns to stop. Append tokenizer.eos_token to each text."
            )
            yield Finding("eos_never_trained", "warning", message, Place(0))

    def missing_in_rollouts(self) -> Iterator[Finding]:
        if self.has_rollouts and not self.may_stop:
            message = (
                "Every completion was cut off before a stop token, so no reward is for a whole "
                "answer. Let completions be longer, and check which token stops the generation."
            )
            yield Finding("answer_cut", "warning", message, Place(0))
