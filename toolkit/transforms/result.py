"""The base of every transform's result: a report on a token batch, which can feed a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from toolkit.core.devices import Device, resolve_device
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding, at_least
from toolkit.core.ragged import Ragged, take_fields
from toolkit.masks.feed import Feed, feed_of
from toolkit.reports.calls import Call
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import padding_step, row_names, token_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.findings import token_findings

CPU = torch.device("cpu")
MOST_PADDED_CELLS = 2**24  # past this, `repr` digests the rows without their padding
NEEDS_LABEL_NAMES = (
    "Label ids need label_names=, or integer labels: ids guessed from one batch would differ in "
    "the next. Pass every label of your task, in a fixed order."
)
_SHOWN_EXAMPLES, _SHOWN_TOKENS = 3, 40


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Report):
    """What a transform gives. A subclass adds fields, and overrides hooks such as `_story_`.

    A field that is a list, an array or `Ragged` holds one entry for each row, and `result[i]` picks
    from it. What rows share is a tuple or another object.

    Attributes:
        tokenizer: the tokenizer, loaded.
        tokens: the token batch.
        call: the call that gives this result, if one does.
        device: where its tensors are.
    """

    tokenizer: PreTrainedTokenizerBase
    tokens: TokenBatch
    call: Call | None = None
    device: torch.device = CPU

    @property
    def texts(self) -> list[str]:
        """The text of each row."""
        return self.tokens.texts

    @cached_property
    def input_ids(self) -> torch.Tensor:
        """B×T token ids."""
        return torch.as_tensor(self.tokens.padded_ids(), device=self.device)

    @cached_property
    def token_mask(self) -> torch.Tensor:
        """B×T, true on real tokens. It comes from lengths, so a real end-of-text token counts."""
        return torch.as_tensor(self.tokens.layout.real.copy(), device=self.device)

    def to(self, device: Device) -> Self:
        """The same result, with its tensors on that `device`."""
        return replace(self, device=resolve_device(device))

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        """Unpadded lists with one row for each example, as `datasets.map` wants them.

        Args:
            check: whether to refuse a result that has an error finding.
        """
        feed, tokens = feed_of(self, check), self.tokens
        masks = [[1] * length for length in tokens.layout.lengths.tolist()]
        rows = {"input_ids": tokens.ids.tolist(), "attention_mask": masks}
        rows |= {name: tokens.real(name).tolist() for name in tokens.columns}
        if feed.labels is not None:
            rows["labels"] = tokens.real(feed.labels).tolist()
        elif "labels" in rows and tokens.columns["labels"].values.values.dtype == object:
            raise InputError(NEEDS_LABEL_NAMES)
        if feed.positions is not None:
            rows["positions"] = feed.positions.tolist()
        if feed.mask is not None and not feed.mask.rule.from_columns:
            rows["attention_runs"] = [runs.tolist() for runs in feed.mask.all_runs()]
        return rows

    def model_inputs(self, model: torch.nn.Module, *, check: bool = True) -> dict[str, Any]:
        """Keyword arguments that this model reads correctly; InputError if there are none.

        Args:
            model: a transformers model. The tensors are put on its device.
            check: whether to refuse a result that has an error finding, or whose labels the model
                numbers otherwise.
        """
        from toolkit.models.inputs import model_inputs

        return model_inputs(feed_of(self, check), model, check=check)

    def _feed_(self) -> Feed:
        """All that a model is given."""
        return Feed(self.tokens)

    def _whole_lengths_(self) -> np.ndarray:
        """How many tokens each row would have if nothing were cut off."""
        return self.tokens.layout.sizes + self.tokens.layout.added

    def _errors_(self) -> list[Finding]:
        """The findings that keep this result from a model."""
        return at_least(self.findings, "error")

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int | slice) -> Self:
        """One example, or a slice of them, padded afresh and still with a batch dimension."""
        return self._take_(np.atleast_1d(np.asarray(range(len(self.tokens))[index], np.int64)))

    def _take_(self, rows: np.ndarray) -> Self:
        if self.tokens.example_ids is None or self.call is None:
            return take_fields(self, rows)
        # The call counts examples, and none gives only some of an example's rows.
        numbers = np.unique(self.tokens.example_ids, return_inverse=True)[1]
        examples = np.unique(numbers[rows])
        is_whole = np.array_equal(np.flatnonzero(np.isin(numbers, examples)), rows)
        taken = take_fields(replace(self, call=None), rows)
        return replace(taken, call=self.call.take(examples) if is_whole else None)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def _find_(self) -> Iterable[Finding]:
        return token_findings(self.tokens)

    def _story_(self, example: int) -> list[Step]:
        strip = token_strip(self.tokens, example)
        first = Step("Tokens", f"The row has {counted(len(strip), 'token')}.", [strip])
        return [first, padding_step(self.tokens, example)]

    def _example_names_(self) -> Sequence[str]:
        return row_names(self.tokens)

    def _table_(self) -> Mapping[str, Any]:
        """One row for each real token."""
        tokens, ids = self.tokens, self.tokens.ids
        return {
            "example": ids.rows,
            "position": ids.positions + tokens.layout.begin[ids.rows],
            "token": [label for row in ids.tolist() for label in tokens.probe.labels(row)],
            "id": ids.values,
            **{name: tokens.real(name).values for name in tokens.columns},
        }

    def _summary_(self) -> list[str]:
        # Only the last part of the name, so that a folder's path stays out of stored outputs.
        name, (count, width) = PurePath(self.tokens.probe.name).name, self.tokens.layout.shape
        has_windows = self.call is not None and self.call.arguments.get("overflow") == "window"
        shape = f"{counted(count, 'row' if has_windows else 'example')} × {counted(width, 'token')}"
        lines = [f"{type(self).__name__}: {shape}, {name}"]
        return lines + [
            f"{row}: {self._row_text_(row)}" for row in range(min(count, _SHOWN_EXAMPLES))
        ]

    def _row_text_(self, row: int) -> str:
        """A row as one line of the text form."""
        strip = token_strip(self.tokens, row)
        pairs = zip(strip.labels[:_SHOWN_TOKENS], strip.tones, strict=False)
        shown = " ".join(f"⟦{text}⟧" if tone == "sensitive" else text for text, tone in pairs)
        return shown + (f" … ({len(strip):,} in all)" if len(strip) > _SHOWN_TOKENS else "")

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        tokens, layout = self.tokens, self.tokens.layout
        real = layout.real if is_small(tokens) else np.column_stack([layout.begin, layout.lengths])
        arrays = {"input_ids": digestible(tokens, tokens.ids, tokens.pad_id), "token_mask": real}
        for name, column in tokens.columns.items():
            if column.values.values.dtype != object:
                arrays[name] = digestible(tokens, tokens.real(name), column.fill)
        return arrays


def is_small(tokens: TokenBatch) -> bool:
    return len(tokens) * tokens.layout.width <= MOST_PADDED_CELLS


def digestible(tokens: TokenBatch, real: Ragged, fill: Any) -> np.ndarray:
    """A value for each real token: padded, unless that would be very large."""
    return tokens.layout.padded(real, fill) if is_small(tokens) else real.values
