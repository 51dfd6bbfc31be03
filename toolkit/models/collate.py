"""Collate functions: from rows of a data set to a batch that a model can train on.

A collator keeps what it learned about the model, never the model, so workers can be sent it.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from toolkit.core.arguments import as_list, checked_names
from toolkit.core.errors import InputError, brief, check_choice, check_integer, counted
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.models.counting import counting
from toolkit.models.inputs import check_causal, padded, private
from toolkit.models.mask_forms import MaskForm
from toolkit.models.rows import KEEP_COLUMNS, Row, encoded_rows
from toolkit.models.steering import Steering, steering_of
from toolkit.models.traits import Traits, mask_form_of, traits_of
from toolkit.tokens.layout import Layout
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.probe import probe_of
from toolkit.transforms.privacy.result import privacy_masks, token_roles
from toolkit.transforms.relations.result import painted, relation_matrices

_INDICES = ("word_ids", "sentence_ids", "first_subword", "last_subword")
_NEEDS_MODEL = (
    "A privacy mask is right only for a given model, and a wrong one leaks in silence. "
    "Pass model= to tk.collator."
)


def collator(
    transform: Callable[..., Any],
    tokenizer: Any,
    model: Any = None,
    *,
    check: bool = True,
    **options: Any,
) -> "Collator":
    """A collate function for a DataLoader or the Trainer. Its batches are on the CPU.

    Rows are what the transform takes (strings, word lists, chats, tk.Examples), dictionaries of
    its arguments, or rows made by `to_dict`. `options` go to the transform, except that `heads`,
    `bias` and `restrict` steer a model by relations. A causal language model gets its labels.
    """
    function = getattr(transform, "func", transform)
    steer: dict[str, Any] = {}
    if function is relation_matrices:
        steer = {x: options.pop(x) for x in ("heads", "bias", "restrict") if x in options}
    try:
        bound = inspect.signature(transform).bind(tokenizer, [], **options)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The transform cannot be called with these options ({error}). Give a transform such "
            "as tk.align_words, then the tokenizer, then that transform's own options."
        ) from None
    bound.apply_defaults()
    settings, tokenizer = bound.arguments | options, load_tokenizer(tokenizer)
    check_choice("padding_side", settings.get("padding_side"), ("left", "right", None))
    traits = None if model is None else traits_of(model)
    form = steering = names = None
    if function is privacy_masks:
        if traits is None:
            raise InputError(_NEEDS_MODEL)
        form = mask_form_of(model).require()
        check_causal(traits)
    elif function is relation_matrices:
        names = _relation_names(settings)
        if traits is not None:
            steering, form = _steering(model, names, steer), mask_form_of(model)
        elif steer:
            raise InputError(f"{next(iter(steer))} steers a model. Pass model= to tk.collator.")
    return Collator(transform, tokenizer, options, settings, check, traits, form, steering, names)


def _relation_names(settings: Mapping[str, Any]) -> tuple[str, ...] | None:
    if settings["names"] is not None:
        return checked_names(settings["names"], "names")
    if not settings["binary"]:
        raise InputError(
            "A collator needs the relation names=, or binary=True: ids guessed from one batch "
            "would differ in the next. Pass every relation of your task, in a fixed order."
        )
    return None


def _steering(model: Any, names: Sequence[str] | None, steer: Mapping[str, Any]) -> Steering:
    heads, bias, restrict = map(steer.get, ("heads", "bias", "restrict"))
    steering = steering_of(
        model, ["any relation"] if names is None else names, heads, bias, restrict
    )
    if traits_of(model).encoder_decoder or steering.biases.requires_grad:
        raise InputError(
            "A trainable bias, or an encoder-decoder, is steered inside the training step, which "
            "a collator is not. Call relations.model_inputs(model, ...) there."
        )
    return Steering(steering.chosen, steering.biases.cpu().clone(), steering.restrict)


@dataclass(frozen=True, eq=False, repr=False)
class Collator:
    _transform: Callable[..., Any]
    _tokenizer: Any
    _options: Mapping[str, Any]
    _settings: Mapping[str, Any]  # the options, with the transform's defaults
    _check: bool
    _traits: Traits | None
    _form: MaskForm | None
    _steering: Steering | None
    _names: tuple[str, ...] | None

    def __repr__(self) -> str:
        name = getattr(self._function, "__name__", "a transform")
        return f"Collator of {name}" + (f" for {self._traits.name}" if self._traits else "")

    @property
    def _function(self) -> Any:
        return getattr(self._transform, "func", self._transform)

    def __call__(self, rows: Any) -> dict[str, Any]:
        listed = as_list(rows, "The batch", "a list of rows")
        rows = encoded_rows(self._transform, self._tokenizer, listed, self._options, self._check)
        if not rows:
            raise InputError("The batch is empty. Give at least one row with some text.")
        layout, present = self._layout(rows), {key for row in rows for key in row}
        pad_id = probe_of(self._tokenizer).pad_id
        ids = layout.input_ids(_column(rows, "input_ids"), pad_id)
        batch = self._inputs(rows, present, ids, layout)
        if self._form is not None:
            batch["attention_mask"] = counting(batch["attention_mask"], int(layout.lengths.sum()))
        if "token_type_ids" in present:
            batch["token_type_ids"] = torch.from_numpy(_spread(rows, "token_type_ids", layout, 0))
        if (labels := self._labels(rows, present, ids, layout)) is not None:
            batch["labels"] = labels
            batch.pop("decoder_input_ids", None)  # the model makes them from the labels
        if self._traits is None:
            for key in filter(present.__contains__, _INDICES):
                batch[key] = torch.from_numpy(_column(rows, key).padded(NONE))
        return batch

    def _layout(self, rows: Sequence[Row]) -> Layout:
        probe, settings = probe_of(self._tokenizer), self._settings
        lengths = _column(rows, "input_ids").lengths
        for number, row in enumerate(rows):
            if not all(row.get("attention_mask") or ()):
                raise InputError(f"Row {number} is padded already. Give rows without padding.")
        limit = settings.get("max_length")
        if limit is not None and lengths.max() > check_integer("max_length", limit, 1):
            raise InputError(
                f"Row {lengths.argmax()} has {lengths.max():,} tokens, over the max_length of "
                f"{limit:,}. Rows that are encoded already are not cut: encode them with it."
            )
        width = (limit or probe.max_length or 0) if settings.get("padding") == "max_length" else 0
        side = settings.get("padding_side") or probe.padding_side
        return Layout(lengths, np.zeros(len(rows), bool), (), (), None, side, min_width=width)

    def _inputs(
        self, rows: Sequence[Row], present: set[str], ids: np.ndarray, layout: Layout
    ) -> dict[str, Any]:
        traits, form, real = self._traits, self._form, layout.real
        for key, owner in ("sensitive", privacy_masks), ("relation_cells", relation_matrices):
            if key in present and self._function is not owner:
                raise InputError(
                    f"These rows hold {key!r}, which this collator would ignore. "
                    f"Make it with tk.collator(tk.{owner.__name__}, ...)."
                )
        if self._function is privacy_masks:
            assert traits is not None and form is not None
            roles = token_roles(real, _spread(rows, "sensitive", layout, 0) != 0)
            return private(ids, roles, traits, form, "cpu")
        cells = self._cells(rows, layout) if self._function is relation_matrices else None
        if traits is None:
            if layout.begin.any():
                raise InputError(
                    "Left padding needs position ids, which differ from model to model. "
                    "Pass model= to tk.collator, or pad on the right."
                )
            batch = {
                "input_ids": torch.from_numpy(ids),
                "attention_mask": torch.tensor(real).long(),
            }
            if cells is not None:
                batch["relation_ids"] = cells.clamp(max=1) if self._settings["binary"] else cells
            return batch
        if self._steering is not None:
            assert cells is not None and form is not None
            return self._steering.inputs(ids, real, cells, traits, form)
        return padded(ids, real, traits, "cpu")

    def _cells(self, rows: Sequence[Row], layout: Layout) -> torch.Tensor:
        """B×T×T: one more than the index of each relation's name."""
        rectangles = []
        for number, row in enumerate(rows):
            cells, names = (
                _entry(row, number, key) for key in ("relation_cells", "relation_names")
            )
            for cell, name in zip(cells, names, strict=True):
                if self._names is not None and name not in self._names:
                    raise InputError(
                        f"Row {number} has the relation name {name!r}, which is not among the "
                        f"names {brief(self._names)}. Add it to them."
                    )
                value = 1 if self._names is None else self._names.index(name) + 1
                rectangles.append([number, *np.add(cell, layout.begin[number]), value])
        return painted(layout.real.shape, np.array(rectangles, np.int64))

    def _labels(
        self, rows: Sequence[Row], present: set[str], ids: np.ndarray, layout: Layout
    ) -> torch.Tensor | None:
        traits = self._traits
        predicts_next = traits is not None and traits.predicts_next
        if "labels" in present:
            given = [_entry(row, number, "labels") for number, row in enumerate(rows)]
            if predicts_next and ("first_subword" in present or not isinstance(given[0], list)):
                raise InputError(
                    "These labels are classes, and a language model would read them as next "
                    "tokens. Load the model with a classification head, or leave the labels out."
                )
            if not isinstance(given[0], list) or any(type(x) is float for x in given[0]):
                return _targets(given)
            if traits is not None and traits.encoder_decoder:
                return torch.from_numpy(_column(rows, "labels").padded(NONE))
            labels = _spread(rows, "labels", layout, NONE)
        elif predicts_next:
            labels = np.where(layout.real, ids, NONE)
            if "context" in present:  # the segment before this one trains on those tokens
                labels[_spread(rows, "context", layout, 0) != 0] = NONE
        else:
            return None
        if predicts_next:  # a row's first token would be predicted from padding
            labels[np.arange(layout.width) == layout.begin[:, None]] = NONE
        return torch.from_numpy(labels)


def _entry(row: Row, number: int, key: str) -> Any:
    if row.get(key) is None:
        raise InputError(f"Row {number} has no {key!r}, which the batch needs. {KEEP_COLUMNS}")
    return row[key]


def _column(rows: Sequence[Row], key: str) -> Ragged:
    lists = [_entry(row, number, key) for number, row in enumerate(rows)]
    for number, values in enumerate(lists):
        if not isinstance(values, list | tuple) or set(map(type, values)) - {int, bool}:
            raise InputError(
                f"{key} of row {number} is {brief(values)}. Give a list of whole numbers."
            )
    return Ragged.from_lists(lists)


def _spread(rows: Sequence[Row], key: str, layout: Layout, fill: int) -> np.ndarray:
    column = _column(rows, key)
    for number in np.flatnonzero(column.lengths != layout.sizes):
        raise InputError(
            f"Row {number} has {counted(layout.sizes[number], 'token')} but "
            f"{counted(column.lengths[number], 'entry', 'entries')} in {key}. Give one for each "
            "token; tk.align_words places the labels of words."
        )
    return layout.spread(column, fill)


def _targets(given: list[Any]) -> torch.Tensor:
    """Labels of whole examples: a class, a number, or a vector of numbers."""
    try:
        return torch.tensor(given)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The labels are {brief(given)}. Give each example a class id or a number: ids "
            "guessed from the names in one batch would differ in the next."
        ) from None
