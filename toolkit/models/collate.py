"""Collate functions: from rows of a data set to a batch that a model can train on.

A collator keeps what it learned about the model, never the model, so workers can be sent it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, cast

import numpy as np
import torch

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief, check_choice, check_integer
from toolkit.core.example import Example
from toolkit.core.places import NONE
from toolkit.masks.feed import Bias, Feed, is_source, paint
from toolkit.masks.mask import Mask
from toolkit.masks.mask_mods import leaves, opened
from toolkit.models.counting import counting
from toolkit.models.inputs import check_causal, check_label_names, masked_inputs, padded_inputs
from toolkit.models.mask_forms import MaskForm
from toolkit.models.steering import checked_steering
from toolkit.models.stored_rows import (
    KEEP_COLUMNS,
    Row,
    column_of,
    entry_of,
    feed_of_rows,
    for_each_token,
    rows_of,
    stored_row,
)
from toolkit.models.traits import Traits, mask_form_of, shifts_labels, traits_of
from toolkit.records.fields import IDS, MASKED_IDS
from toolkit.records.unread import unread_findings
from toolkit.reports.calls import Declaration, declaration_of
from toolkit.tokens.batch import SECRET, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, unframed
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.probe import probe_of

_NEEDS_MODEL = (
    "A mask is right only for a given model, and a wrong one leaks in silence. "
    "Pass model= to tk.collator."
)


def collator(
    transform: Callable[..., Any],
    tokenizer: TokenizerLike,
    model: torch.nn.Module | None = None,
    *,
    check: bool = True,
    train_on_secrets: bool = False,
    **options: object,
) -> "Collator":
    """A collate function for a DataLoader or the Trainer. Its batches are on the CPU.

    Rows are what the transform takes (strings, word lists, chats, records, tk.Examples), or rows
    made by `to_dict`. A causal language model gets its labels.

    Args:
        transform: one of the package's transforms, or your own.
        tokenizer: a fast tokenizer, a hub name or a folder.
        model: the model that will read the batches. Masks, steering and left padding need it.
        check: whether to refuse rows with an error finding, and labels that the model numbers
            otherwise.
        train_on_secrets: give sensitive tokens a label too, so that the weights can learn them.
        options: the transform's own. With relations, also `heads`, `bias` and `restrict`.
    """
    declaration = declaration_of(transform) or Declaration()
    steering = [x for x in ("heads", "bias", "restrict") if declaration.relations and x in options]
    steer: dict[str, Any] = {name: options.pop(name) for name in steering}
    try:
        bound = inspect.signature(transform).bind(tokenizer, [], **options)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The transform cannot be called with these options ({error}). Give a transform, "
            "then the tokenizer, then that transform's own options."
        ) from None
    bound.apply_defaults()
    settings: dict[str, Any] = bound.arguments | options
    check_choice("padding_side", settings.get("padding_side"), ("left", "right", None))
    rule = declaration.rule() if callable(declaration.rule) else None
    if isinstance(declaration.rule, str):
        _check_same_for_all(settings[declaration.rule])
    names, binary = declaration.relations(settings) if declaration.relations else (None, False)
    made = Collator(
        transform,
        load_tokenizer(tokenizer),
        options,
        settings,
        check,
        train_on_secrets,
        names,
        binary,
    )
    if model is None:
        if rule is not None:
            raise InputError(_NEEDS_MODEL)
        if steer:
            raise InputError(f"{next(iter(steer))} steers a model. Pass model= to tk.collator.")
        return made
    traits, form = traits_of(model), mask_form_of(model)
    if check:
        check_label_names(settings.get("label_names"), traits)
    if rule is not None and form.require() and rule.hides_secrets:
        check_causal(traits)
    if declaration.relations:
        steer = _fixed_steering(steer, names, traits, form)
    form = replace(form, back_end="sdpa")  # a worker could not send back a BlockMask's function
    shifts = traits.predicts_next and not shifts_labels(model)
    return replace(made, _traits=traits, _form=form, _steer=steer, _shifts_labels=shifts)


def _check_same_for_all(rule: Any) -> None:
    if any(getattr(leaf, "per_example", False) for leaf in leaves(opened(rule))):
        raise InputError(
            "This rule has lengths for certain examples, and a collator gets other ones in each "
            "batch. Encode the examples first, and collate the rows of .to_dict()."
        )


def _fixed_steering(
    steer: Mapping[str, Any], names: tuple[str, ...] | None, traits: Traits, form: MaskForm
) -> dict[str, Any]:
    """The steering options, checked, and as a copy that later changes do not reach."""
    heads, weights, restrict = map(steer.get, ("heads", "bias", "restrict"))
    bias = Bias(np.zeros((0, 6)), ("any relation",) if names is None else names)
    chosen, numbers = checked_steering(
        replace(bias, heads=heads, weights=weights, restrict=bool(restrict)), traits, form
    )
    if traits.encoder_decoder or numbers.requires_grad:
        raise InputError(
            "A trainable bias, or an encoder-decoder, is steered inside the training step, which "
            "a collator is not. Call relations.model_inputs(model, ...) there."
        )
    return {"heads": chosen.nonzero()[:, 0], "bias": numbers.cpu().clone(), "restrict": restrict}


@dataclass(frozen=True, eq=False, repr=False)
class Collator:
    """What `collator` gives. Call it with a list of rows."""

    _transform: Callable[..., Any]
    _tokenizer: Any
    _options: Mapping[str, Any]
    _settings: Mapping[str, Any]  # the options, with the transform's defaults
    _check: bool
    _trains_secrets: bool
    _names: tuple[str, ...] | None  # of the relations
    _is_binary: bool
    _traits: Traits | None = None
    _form: MaskForm | None = None
    _steer: Mapping[str, Any] | None = None
    _shifts_labels: bool = False  # because the model's own loss does not

    @property
    def _declaration(self) -> Declaration:
        return declaration_of(self._transform) or Declaration()

    def __repr__(self) -> str:
        name = getattr(getattr(self._transform, "func", self._transform), "__name__", "a transform")
        return f"Collator of {name}" + (f" for {self._traits.name}" if self._traits else "")

    def __call__(self, rows: Iterable[Any]) -> dict[str, Any]:
        listed = as_list(rows, "The batch", "a list of rows")
        rows = self._encoded(listed)
        if not rows:
            raise InputError("The batch is empty. Give at least one row with some text.")
        present = {key for row in rows for key in row}
        feed = feed_of_rows(rows, self._tokens(rows), self._declaration, self._names)
        batch, layout = self._inputs(feed), feed.tokens.layout
        if "token_type_ids" in present:
            types = for_each_token(rows, "token_type_ids", layout)
            batch["token_type_ids"] = torch.from_numpy(layout.padded(types, 0))
        for key in present & {"start_positions", "end_positions"}:
            given = [entry_of(row, number, key) for number, row in enumerate(rows)]
            batch[key] = torch.tensor(given) + torch.tensor(layout.begin)
        if (labels := self._labels(rows, present, feed)) is not None:
            batch["labels"] = labels
            batch.pop("decoder_input_ids", None)  # the model makes them from the labels
        if self._traits is None:
            for key in filter(present.__contains__, self._declaration.arrays):
                batch[key] = torch.from_numpy(column_of(rows, key).padded(NONE))
        else:
            self._traits.tables.check(batch)
        return batch

    def _encoded(self, rows: list[Any]) -> list[Row]:
        """One dictionary of unpadded lists for each row of the batch."""
        has_ids = [isinstance(row, Mapping) and (IDS in row or MASKED_IDS in row) for row in rows]
        if all(has_ids):
            return self._under_the_rule([stored_row(row, n) for n, row in enumerate(rows)])
        if any(has_ids):
            raise InputError(
                f"Row {has_ids.index(False)} has no input_ids, and others do. Encode all or none."
            )
        for number, row in enumerate(rows):
            if isinstance(row, Mapping) and row.keys() <= {"label", "labels"}:
                raise InputError(f"Row {number} has only the keys {list(row)}. {KEEP_COLUMNS}")
            for name in self._options.keys() & row if isinstance(row, Mapping) else ():
                raise InputError(
                    f"{name} is both an option of the collator and in a row. Give it once."
                )
        # The example of a dictionary gets that row's number as its line, and no other has one.
        rows = [replace(row, line=None) if isinstance(row, Example) else row for row in rows]
        if self._declaration.one_at_a_time:  # each row becomes several
            return [made for row in rows for made in self._transformed(row, [row])]
        return self._transformed(rows, rows)

    def _transformed(self, given: Any, records: Sequence[Any]) -> list[Row]:
        """The transform's rows, each with any `label` of its record that the transform left."""
        result = self._transform(self._tokenizer, given, **self._options)
        if not is_source(result):
            raise InputError(f"The transform gave {brief(result)}. Give one that has a result.")
        rows = rows_of(result.to_dict(check=self._check))
        for row, example in zip(rows, cycle(cast(Any, result)._inputs_.examples)):
            if example.line is None or example.origin is None:
                continue
            unread = dict(example.origin.unread)
            for key in unread.keys() & {"label", "labels"} if "labels" not in row else ():
                row[key] = records[example.line][key]
                del unread[key]
            origin = replace(example.origin, unread=tuple(unread.items()))
            for found in unread_findings(origin) if self._check else ():
                raise InputError(  # a collator has nowhere to show a warning
                    f"Row {example.line} has a key that would be ignored. Remove it, or read the "
                    f"rows with tk.read first. {found.message}"
                )
        return [stored_row(row, number) for number, row in enumerate(rows)]

    def _under_the_rule(self, rows: list[Row]) -> list[Row]:
        """Stored rows with the mask of the rule among the options, if the transform takes one."""
        if not isinstance(name := self._declaration.rule, str):
            return rows
        if name not in self._options:
            for number in (n for n, row in enumerate(rows) if "attention_runs" not in row):
                raise InputError(
                    f"Row {number} carries no mask, and the collator was given no {name}=. Pass "
                    f"one, or keep the rows' attention_runs. {KEEP_COLUMNS}"
                )
            return rows
        ids = column_of(rows, IDS).tolist()
        options = {**self._options, "overflow": "error", "max_length": NO_LIMIT}
        made = rows_of(self._transform(self._tokenizer, ids, **options).to_dict(check=False))
        for number, (row, own) in enumerate(zip(rows, made, strict=True)):
            runs = own["attention_runs"]
            if row.get("attention_runs", None if SECRET in row else runs) != runs:
                raise InputError(
                    f"Row {number} carries another mask than {name}= gives. Leave {name}= out, or "
                    "encode the rows with it."
                )
        return [own | row for row, own in zip(rows, made, strict=True)]

    def _tokens(self, rows: Sequence[Row]) -> TokenBatch:
        probe, settings = probe_of(self._tokenizer), self._settings
        ids = column_of(rows, "input_ids")
        for number, row in enumerate(rows):
            if not all(row.get("attention_mask") or ()):
                raise InputError(f"Row {number} is padded already. Give rows without padding.")
        limit = settings.get("max_length")
        if limit is not None and ids.lengths.max() > check_integer("max_length", limit, 1):
            raise InputError(
                f"Row {ids.lengths.argmax()} has {ids.lengths.max():,} tokens, over the max_length "
                f"of {limit:,}. Rows that are encoded already are not cut: encode them with it."
            )
        width = (limit or probe.max_length or 0) if settings.get("padding") == "max_length" else 0
        side = settings.get("padding_side") or probe.padding_side
        return TokenBatch.of_ids(probe, ids, unframed(ids.lengths, side, width))

    def _inputs(self, feed: Feed) -> dict[str, Any]:
        traits, form, layout = self._traits, self._form, feed.tokens.layout
        if traits is not None and form is not None:
            if feed.mask is None and feed.bias is None:
                return padded_inputs(feed, traits, "cpu")
            batch = masked_inputs(feed.steered(**self._steer or {}), traits, form, "cpu")
            if traits.encoder_decoder:
                raise InputError(
                    "An encoder-decoder's encoder is masked inside the training step, which a "
                    "collator is not. Call masks.model_inputs(model) there."
                )
            tokens = int(layout.lengths.sum())
            return batch | {"attention_mask": counting(batch["attention_mask"], tokens)}
        if feed.mask is not None:
            raise InputError(_NEEDS_MODEL)
        if layout.begin.any():
            raise InputError(
                "Left padding needs position ids, which differ from model to model. "
                "Pass model= to tk.collator, or pad on the right."
            )
        batch = {
            "input_ids": torch.from_numpy(feed.tokens.padded_ids()),
            "attention_mask": torch.tensor(layout.real).long(),
        }
        if feed.bias is not None:
            cells = paint(layout.shape, feed.bias.rectangles)
            batch["relation_ids"] = cells.clamp(max=1) if self._is_binary else cells
        return batch

    def _labels(self, rows: Sequence[Row], present: set[str], feed: Feed) -> torch.Tensor | None:
        traits, layout = self._traits, feed.tokens.layout
        predicts_next = traits is not None and traits.predicts_next
        if "labels" in present:
            given = [entry_of(row, number, "labels") for number, row in enumerate(rows)]
            of_words = self._declaration.labels_are_classes
            of_words |= "word_ids" in present and "context" not in present
            if predicts_next and (of_words or not isinstance(given[0], list)):
                raise InputError(
                    "These labels are classes, and a language model would read them as next "
                    "tokens. Load the model with a classification head, or leave the labels out."
                )
            if not isinstance(given[0], list) or any(type(x) is float for x in given[0]):
                return _targets(given)
            if traits is not None and traits.has_target:
                return torch.from_numpy(column_of(rows, "labels").padded(NONE))
            labels = for_each_token(rows, "labels", layout)
        elif predicts_next and "start_positions" not in present:
            labels = feed.tokens.ids.like(feed.tokens.ids.values.copy())
            if "context" in present:  # the segment before this one trains on those tokens
                labels.values[for_each_token(rows, "context", layout).values != 0] = NONE
            if feed.mask is not None and "attention_runs" in present:
                labels.values[~_predictable(feed.mask)] = NONE
        else:
            return None
        if SECRET in present and not self._declaration.labels_are_classes:
            is_secret = for_each_token(rows, SECRET, layout).values != 0
            if not self._trains_secrets:
                labels.values[is_secret] = NONE
            elif "completion" in present:  # a row with no label has an answer that is not trained
                has_labels = np.bincount(labels.rows, labels.values != NONE, len(rows)) > 0
                is_secret &= for_each_token(rows, "completion", layout).values != 0
                is_secret &= has_labels[labels.rows]
                labels.values[is_secret] = feed.tokens.ids.values[is_secret]
        if predicts_next:  # a row's first token would be predicted from padding
            labels.values[labels.positions == 0] = NONE
        if self._shifts_labels:  # each row's last token gets the -100 of the next row's first
            labels = labels.like(np.roll(labels.values, -1))
        return torch.from_numpy(layout.padded(labels, NONE))


def _predictable(mask: Mask) -> np.ndarray:
    """Whether each real token follows on from the one before, and is hidden from all before it."""
    reach, flags = mask.reach(), []
    for row, runs in enumerate(mask.all_runs()):
        (query, start, end), size = runs.T, len(reach[row])
        follows = np.zeros(size, bool)
        follows[query[(start < query) & (query <= end)]] = True
        seen_so_far = np.append(0, np.maximum.accumulate(reach[row]))[:-1]
        flags.append(follows & (seen_so_far <= np.arange(size)))
    return np.concatenate(flags)


def _targets(given: list[Any]) -> torch.Tensor:
    """Labels of whole examples: a class, a number, or a vector of numbers."""
    try:
        return torch.tensor(given)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The labels are {brief(given)}. Give each example a class id or a number: ids "
            "guessed from the names in one batch would differ in the next."
        ) from None
