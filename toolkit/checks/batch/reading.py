"""What someone else's batch means: which tokens are padding, and what its labels are for.

A batch does not say either, and its mask may be the very thing that is wrong. So padding is judged
from the ids and the mask together.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.masks.documents import documents_of, kept_apart, positions_of
from toolkit.masks.user_batch import UserMask, read_mask, user_tokens
from toolkit.models.traits import Traits, traits_of
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.probe import Probe, probe_of

# Next tokens, masked tokens, a tag for each token, a decoder's target, or none for tokens.
Task = Literal["next", "masked", "tags", "target", "none"]
_FEW_CLASSES = 256  # tags stay below this, and token ids soon pass it


@dataclass(frozen=True, eq=False)
class Reading:
    """Arrays are B×T, except a target's labels, which have their own length."""

    inputs: dict[str, Any]
    probe: Probe
    bos_id: int | None
    traits: Traits | None
    ids: np.ndarray
    mask: UserMask
    real: np.ndarray
    positions: np.ndarray | None
    documents: np.ndarray
    labels: np.ndarray | None
    task: Task

    @property
    def causal(self) -> bool:
        return self.traits.causal if self.traits else self.task == "next"

    @cached_property
    def tokens(self) -> TokenBatch:
        return user_tokens(self.probe, self.ids, self.real)

    def apart(self, example: int) -> np.ndarray:
        """T×T: where the key is in another document, and is not a prefix that is shared."""
        positions, cells = (
            x if x is None else x[example] for x in (self.positions, self.mask.cells)
        )
        return kept_apart(self.documents[example], positions, self.real[example], cells)

    @cached_property
    def trailing(self) -> np.ndarray:
        """True after a row's last real token."""
        return ~np.maximum.accumulate(self.real[:, ::-1], axis=1)[:, ::-1]

    @cached_property
    def trained(self) -> np.ndarray:
        """Where the loss reads a label. Nothing comes before the first token to predict it."""
        if self.labels is None:
            return np.zeros(self.ids.shape, bool)
        return (self.labels != NONE) & (np.arange(self.labels.shape[1]) >= (self.task == "next"))


def read_batch(tokenizer: Any, inputs: dict[str, Any], model: Any) -> Reading:
    probe, ids = probe_of(tokenizer), inputs["input_ids"].long().cpu().numpy().copy()
    if (types := inputs.get("token_type_ids")) is not None and types.shape != ids.shape:
        raise InputError(
            f"token_type_ids has shape {tuple(types.shape)}, and input_ids has {ids.shape}. "
            "Pad them alike."
        )
    mask = read_mask(inputs.get("attention_mask"), ids.shape, inputs["input_ids"].device)
    traits = None if model is None else traits_of(model)
    real = np.stack(
        [_real(row, mask, n, probe, tokenizer.bos_token_id) for n, row in enumerate(ids)]
    )
    labels, task = _labels(inputs, ids, tokenizer, traits)
    positions, documents = positions_of(inputs), documents_of(inputs, real)
    return Reading(
        inputs,
        probe,
        tokenizer.bos_token_id,
        traits,
        ids,
        mask,
        real,
        positions,
        documents,
        labels,
        task,
    )


def _real(ids: np.ndarray, mask: UserMask, example: int, probe: Probe, bos: int | None) -> Any:
    """Padding is what a padding mask hides, and a run of padding ids at either end."""
    seen, filler = mask.keys[example], ids == probe.pad_id
    real = seen.copy() if mask.cells is None else np.ones(len(ids), bool)
    text = np.flatnonzero(~filler)
    if not len(text):
        return real & (probe.pad_id in (probe.eos_id, bos)) & seen & (seen.sum() == 1)
    start, end = text[0], text[-1] + 1

    # Where padding is also the start or end token, the one next to the text may be meant.
    def joined(query: int, key: int, column: int) -> bool:
        cells = mask.of(example)
        return bool(cells[query, key] and cells[column, column])

    if probe.pad_id == probe.eos_id and end < len(ids) and joined(end, end - 1, end):
        end += 1
    if probe.pad_id == bos and start and joined(start, start - 1, start - 1):
        # Two that are seen, in a row that cannot be padded or whose padding is hidden, are doubled.
        pair = seen[:start].sum() == 2 and (len(mask.keys) == 1 or not mask.keys.all())
        start -= 2 if pair else 1
    real[:start] = real[end:] = False
    return real


def _labels(
    inputs: dict[str, Any], ids: np.ndarray, tokenizer: Any, traits: Traits | None
) -> tuple[np.ndarray | None, Task]:
    given = inputs.get("labels")
    if given is None or given.ndim != 2 or given.is_floating_point() or given.shape[1] == 0:
        return None, "none"
    labels = given.long().cpu().numpy().copy()
    if len(labels) != len(ids):
        raise InputError(
            f"labels has {len(labels):,} rows, and input_ids has {len(ids):,}. Give one for each."
        )
    if (traits and traits.encoder_decoder) or "decoder_input_ids" in inputs:
        return labels, "target"
    if labels.shape != ids.shape:
        if traits and traits.predicts_next:
            raise InputError(
                f"labels has shape {labels.shape}, and input_ids has {ids.shape}. A causal model "
                "needs one label for each token, and shifts them itself."
            )
        return labels, "target" if labels.max() >= _FEW_CLASSES else "none"
    if traits and traits.predicts_next:
        return labels, "next"
    # Labels that were wrongly left on padding say nothing about the task.
    used = (labels != NONE) & (ids != probe_of(tokenizer).pad_id)
    masks_tokens = tokenizer.mask_token_id is not None
    if masks_tokens and (ids[used] == tokenizer.mask_token_id).any():
        return labels, "masked"
    if (labels[used] == ids[used]).all():
        return labels, "masked" if masks_tokens or traits else "next"
    if traits or labels.max() < _FEW_CLASSES:
        return labels, "tags"
    # Token ids that are not the input's: shifted by hand, or a target that has the same width.
    ends = (labels == tokenizer.eos_token_id).any(axis=1).all()
    overhangs = ((labels != NONE) & ~used).any()
    shifted = (labels[:, :-1] == ids[:, 1:])[used[:, :-1]].all()
    return labels, "target" if (ends or overhangs) and not shifted else "tags"
