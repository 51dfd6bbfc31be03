"""The base of every transform's result: a report on a token batch, which can feed a model."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from toolkit.core.devices import Device, resolve_device
from toolkit.core.errors import InputError, counted
from toolkit.core.findings import Finding, Severity, at_least, named_kinds
from toolkit.core.ragged import Ragged, lengths_of, take_fields
from toolkit.core.stored_columns import stored_column
from toolkit.masks.feed import Feed, feed_of
from toolkit.masks.text_form import feed_lines
from toolkit.masks.training_data import check_training_data, warn_of
from toolkit.records.fields import IDS, MASKED_IDS
from toolkit.records.transform_input import Inputs
from toolkit.reports.calls import Call, declaration_of
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import padding_step, row_names, token_strip
from toolkit.tokens.batch import SECRET, Column, TokenBatch
from toolkit.tokens.cutting import tokenize_words
from toolkit.tokens.token_findings import token_findings

CPU = torch.device("cpu")
_NO_INPUTS = Inputs()
# It stands where other collators look for ids, so that they fail, and often print it.
NOT_IDS = "These rows carry a mask. Batch them with tk.collator, which reads their masked_ids."
NEEDS_LABEL_NAMES = (
    "Label ids need label_names=, or integer labels: ids guessed from one batch would differ in "
    "the next. Pass every label of your task, in a fixed order."
)
_SHOWN_EXAMPLES = 3
_SHOWN_TOKENS = 40


@dataclass(frozen=True)
class Sizes:
    """What an audit counts in a result.

    Attributes:
        texts: each example's text.
        lengths: each example's tokens before any cut.
        subwords: how many words have each number of subwords.
        by_role: how many tokens of chats have each role, and are or are not trained.
    """

    texts: Sequence[str]
    lengths: np.ndarray
    subwords: Counter[int] = field(default_factory=Counter)
    by_role: Counter[tuple[str, bool]] = field(default_factory=Counter)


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
    _inputs_: Inputs = _NO_INPUTS

    @property
    def texts(self) -> list[str]:
        """The text of each row."""
        return self.tokens.texts

    @cached_property
    def input_ids(self) -> torch.Tensor:
        """B×T token ids."""
        return self._tensor(self.tokens.padded_ids())

    @cached_property
    def token_mask(self) -> torch.Tensor:
        """B×T, true on real tokens. It comes from lengths, so a real end-of-text token counts."""
        return self._tensor(self.tokens.layout.real.copy())

    @cached_property
    def example_ids(self) -> torch.Tensor:
        """B: the example that each row was made from. Windows and preferences give it several."""
        numbers = self.tokens.example_ids
        return self._tensor(np.arange(len(self.tokens)) if numbers is None else numbers.copy())

    @cached_property
    def findings(self) -> list[Finding]:
        """What is suspect, in the order of the examples."""
        return completed(self, self._find_())

    def _tensor(self, values: np.ndarray | Column | str) -> torch.Tensor:
        """An array, or a column as B×T, on the result's device."""
        array = values if isinstance(values, np.ndarray) else self.tokens.padded(values)
        tensor = torch.from_numpy(array)
        return tensor if self.device is CPU else tensor.to(self.device)

    def to(self, device: Device) -> Self:
        """The same result, with its tensors on that `device`."""
        return replace(self, device=resolve_device(device))

    def to_dict(
        self, *, check: bool = True, ignore: str | Iterable[str] = ()
    ) -> dict[str, list[Any]]:
        """Unpadded lists with one row for each example, as `datasets.map` wants them.

        Rows that carry a mask have their ids under `masked_ids`, which only `tk.collator` reads, so
        that no other collator can drop the mask in silence.

        Args:
            check: whether to refuse a result that has an error finding, or that loses an input, an
                annotation or an answer. Any other warning becomes a Python warning.
            ignore: the kinds of warning to accept, such as `["span_lost"]`.
        """
        declaration = declaration_of(self.call.function) if self.call else None
        accepted = named_kinds(ignore, declaration.kinds if declaration else ())
        if check:
            kinds = check_training_data(self, accepted)
            if "unread_field" in kinds:
                # `map` keeps a decoder's target beside the rows, where the collator finds it.
                is_target = declaration is not None and declaration.relations is not None
                self._inputs_.refuse_left_out(["completion"] if is_target else [])
            warn_of(kinds)
        return self._rows_()

    def _rows_(self) -> dict[str, list[Any]]:
        """The columns of `to_dict`, unchecked."""
        feed = self._feed_()
        tokens = self.tokens
        columns = {IDS: tokens.ids}
        columns["attention_mask"] = tokens.ids.like(np.ones_like(tokens.ids.values))
        for name in tokens.columns:
            columns[name] = tokens.real(name)
        if feed.labels is not None:
            columns["labels"] = tokens.real(feed.labels)
        elif "labels" in columns and columns["labels"].values.dtype == object:
            raise InputError(NEEDS_LABEL_NAMES)
        if feed.positions is not None:
            columns["positions"] = feed.positions
        if feed.mask is not None and not feed.mask.rule.from_columns:
            runs = feed.mask.all_runs()
            joined = np.concatenate([np.zeros((0, 3), np.int64), *runs])
            columns["attention_runs"] = Ragged.from_lengths(joined, lengths_of(runs))
        rows: dict[str, list[Any]] = {name: stored_column(x) for name, x in columns.items()}
        if feed.mask is not None:
            rows[MASKED_IDS] = rows[IDS]
            rows[IDS] = [NOT_IDS] * len(tokens)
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

    def _sizes_(self) -> Sizes:
        tokens = self.tokens
        if tokens.words is not None:
            subwords = histogram(np.diff(tokens.words.tokens.values)[:, 0])
        else:
            words = Counter(" ".join(self.texts).split())
            weights = np.fromiter(words.values(), np.int64, len(words))
            subwords = histogram(tokenize_words(tokens.probe, list(words)).lengths, weights)
        return Sizes(*self._texts_and_lengths_(), subwords)

    def _texts_and_lengths_(self) -> tuple[list[str], np.ndarray]:
        """Each example's first row's text, and its longest row's length before any cut."""
        lengths = self._whole_lengths_()
        numbers = self.tokens.example_ids
        if numbers is None:
            return self.texts, lengths
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        return [self.texts[row] for row in firsts], np.maximum.reduceat(lengths, firsts)

    def _left_out_(self) -> Iterable[Finding]:
        """Findings on what the examples hold and this transform does not deal with.

        An audit does without them, since it runs every transform that fits.
        """
        return self._inputs_.findings(self.texts, hides_secrets=SECRET in self.tokens.columns)

    def _at_least_(self, level: Severity) -> list[Finding]:
        """The errors, or the warnings too, which are all that training and models ask about."""
        return at_least(self.findings, level)

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int | slice) -> Self:
        """One example, or a slice of them, padded afresh and still with a batch dimension."""
        return self._take_(np.atleast_1d(np.asarray(range(len(self.tokens))[index], np.int64)))

    def _take_(self, rows: np.ndarray) -> Self:
        taken = take_fields(self, rows)
        call = self.call
        numbers = self.tokens.example_ids
        if call is None or numbers is None:
            return replace(taken, call=call and call._take_(rows))
        # The call counts examples, and none gives only some of an example's rows.
        numbers = np.unique(numbers, return_inverse=True)[1]
        examples = np.unique(numbers[rows])
        is_whole = np.array_equal(np.flatnonzero(np.isin(numbers, examples)), rows)
        return replace(taken, call=call._take_(examples) if is_whole else None)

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
        tokens = self.tokens
        ids = tokens.ids
        return {
            "example": ids.rows,
            "position": ids.positions + tokens.layout.begin[ids.rows],
            "token": [label for row in ids.tolist() for label in tokens.probe.labels(row)],
            "id": ids.values,
            **{name: tokens.real(name).values for name in tokens.columns},
        }

    def _summary_(self) -> list[str]:
        # Only the last part of the name, so that a folder's path stays out of stored outputs.
        name = PurePath(self.tokens.probe.name).name
        count, width = self.tokens.layout.shape
        has_windows = self.call is not None and self.call.arguments.get("overflow") == "window"
        shape = f"{counted(count, 'row' if has_windows else 'example')} × {counted(width, 'token')}"
        lines = [f"{type(self).__name__}: {shape}, {name}"]
        lines += [f"{row}: {self._row_text_(row)}" for row in range(min(count, _SHOWN_EXAMPLES))]
        return lines + feed_lines(self._feed_())

    def _row_text_(self, row: int) -> str:
        """A row as one line of the text form."""
        # A few more are read, since a character may be cut into four tokens.
        strip = token_strip(self.tokens, row, end=_SHOWN_TOKENS + 3)
        count = self.tokens.layout.lengths[row]
        labels = list(strip.labels[:_SHOWN_TOKENS])
        if SECRET in self.tokens.columns:
            for token in np.flatnonzero(self.tokens.row(SECRET, row)[:_SHOWN_TOKENS]):
                labels[token] = f"⟦{labels[token]}⟧"
        shown = " ".join(labels)
        return shown + (f" … ({count:,} in all)" if count > _SHOWN_TOKENS else "")

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        """All that a model is fed, without the padding, which could be far larger than the rest."""
        tokens = self.tokens
        layout = tokens.layout
        feed = self._feed_()
        widths = self._widths_()
        begin = np.where(layout.lengths > 0, layout.begin, 0)
        padding = np.where(layout.lengths < widths, tokens.probe.pad_id or 0, 0)
        rows = np.column_stack([begin, layout.lengths, widths, padding])
        arrays = {"input_ids": tokens.ids.values, "rows": rows}
        for name, column in (
            tokens.columns | {"labels": feed.labels or tokens.columns.get("labels")}
        ).items():
            if column is not None:
                arrays[name] = _numbers(tokens.real(column).values)
        if feed.positions is not None:
            arrays["position_ids"] = feed.positions.values
        if feed.mask is not None and feed.mask.classes is not None:
            table, classes = feed.mask.classes
            arrays["mask"] = np.append(table, classes.values)
        elif feed.mask is not None:
            arrays["mask"] = feed.mask.survey.checksums
        if feed.bias is not None:
            arrays["relations"] = feed.bias.rectangles
        return arrays

    def _widths_(self) -> np.ndarray:
        """The width that each row is padded to."""
        return np.full(len(self.tokens), self.tokens.layout.width)


def completed(result: Result, own: Iterable[Finding]) -> list[Finding]:
    """These findings and those on the input, in order, marked where they may spell a secret."""
    found = sorted([*own, *result._left_out_()], key=lambda finding: finding.example)
    return result._inputs_.screened(found, result.texts, SECRET in result.tokens.columns)


def _numbers(values: np.ndarray) -> np.ndarray:
    """A hash stands in for a name, whose id must not be guessed."""
    if values.dtype != object:
        return values
    return np.array([zlib.crc32(str(value).encode()) for value in values], np.int64)


def histogram(sizes: np.ndarray, weights: np.ndarray | None = None) -> Counter[int]:
    counts = np.bincount(sizes, weights)
    return Counter({size: int(counts[size]) for size in np.flatnonzero(counts).tolist()})
