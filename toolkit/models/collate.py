"""Collate functions: from rows of a data set to a batch that a model can train on.

A collator keeps what it learned about the model, never the model, so workers can be sent it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any, cast

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief, check_choice, check_integer
from toolkit.core.example import Example
from toolkit.core.findings import named_kinds
from toolkit.core.places import NONE
from toolkit.masks.feed import Bias, Feed, is_source, paint
from toolkit.masks.mask_mods import MaskMod, leaves, opened
from toolkit.masks.training_data import check_training_data, warn_of
from toolkit.models.batch_labels import Labeller
from toolkit.models.counting import counting
from toolkit.models.encoder_mask import NARROWEST, only_for_the_encoder
from toolkit.models.forward import unwrapped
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
    has_target,
    rows_of,
    stored_row,
    unread_inputs,
)
from toolkit.models.targets import TargetTokenizer, shifted, start_token
from toolkit.models.traits import Traits, mask_form_of, shifts_labels, traits_of
from toolkit.records.fields import IDS, MASKED_IDS
from toolkit.records.secrets import withhold
from toolkit.records.transform_input import would_be_ignored
from toolkit.records.unread import unread_findings
from toolkit.reports.calls import Declaration, declaration_of
from toolkit.tokens.batch import SECRET, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, unframed
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.probe import probe_of

_LABEL_KEYS = ("label", "labels")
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
    ignore: str | Iterable[str] = (),
    train_on_secrets: bool = False,
    **options: object,
) -> "Collator":
    """A collate function for a DataLoader or the Trainer. Its batches are on the CPU.

    Rows are what the transform takes (strings, word lists, chats, records, tk.Examples), or rows
    made by `to_dict`. A causal language model gets its labels, and an encoder-decoder gets those of
    each row's `completion`. Without a model, a batch of segments has `example_ids`: the row that
    each was cut from.

    Args:
        transform: one of the package's transforms, or your own.
        tokenizer: a fast tokenizer, a hub name or a folder.
        model: the model that will read the batches. Masks, steering and left padding need it.
        check: whether to refuse rows that have an error finding or would lose an annotation, an
            answer or an input, and labels that the model numbers otherwise. Any other warning
            becomes a Python warning, once for each kind.
        ignore: the kinds of warning to accept, such as `["span_lost"]`.
        train_on_secrets: train the secrets and the token after each too, so that the weights can
            learn them.
        options: the transform's own. With relations, also `heads`, `bias` and `restrict`.
    """
    declaration = declaration_of(transform) or Declaration()
    steering: dict[str, Any] = {}
    names = None
    is_binary = False
    if declaration.relations:
        steering = {x: options.pop(x) for x in ("heads", "bias", "restrict") if x in options}
    settings = _with_defaults(transform, options)
    check_choice("padding_side", settings.get("padding_side"), ("left", "right", None))
    rule = declaration.rule() if callable(declaration.rule) else None
    if isinstance(declaration.rule, str):
        _check_same_for_all(settings[declaration.rule])
    if declaration.relations:
        names, is_binary = declaration.relations(settings)
    labeller = Labeller(None, declaration.labels_are_classes, train_on_secrets)
    made = Collator(
        _transform=transform,
        _tokenizer=load_tokenizer(tokenizer),
        _options=options,
        _settings=settings,
        _check=check,
        _ignore=frozenset(named_kinds(ignore, declaration.kinds)),
        _labeller=labeller,
        _names=names,
        _is_binary=is_binary,
    )
    if model is None:
        if rule is not None:
            raise InputError(_NEEDS_MODEL)
        if steering:
            raise InputError(f"{next(iter(steering))} steers a model. Pass model= to tk.collator.")
        return made
    traits = traits_of(model)
    form = mask_form_of(model)
    if check:
        check_label_names(settings.get("label_names"), traits)
    if rule is not None:
        form.require()
        if rule.hides_secrets:
            check_causal(traits)
    if declaration.relations:
        steering = _fixed_steering(steering, names, traits, form)
    shifts = traits.predicts_next and not shifts_labels(model)
    return replace(
        made,
        _traits=traits,
        _form=replace(form, back_end="sdpa"),  # a worker could not send back a BlockMask's function
        _steering=steering,
        _decoder_start=start_token(unwrapped(model)) if traits.has_target else None,
        _labeller=replace(labeller, traits=traits, shifts=shifts),
    )


def _with_defaults(transform: Callable[..., Any], options: dict[str, object]) -> dict[str, Any]:
    try:
        bound = inspect.signature(transform).bind(None, [], **options)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The transform cannot be called with these options ({error}). Give a transform, "
            "then the tokenizer, then that transform's own options."
        ) from None
    bound.apply_defaults()
    return bound.arguments | options


def _check_same_for_all(rule: MaskMod) -> None:
    if any(getattr(leaf, "per_example", False) for leaf in leaves(opened(rule))):
        raise InputError(
            "This rule has lengths for certain examples, and a collator gets other ones in each "
            "batch. Encode the examples first, and collate the rows of .to_dict()."
        )


def _fixed_steering(
    steering: Mapping[str, Any], names: tuple[str, ...] | None, traits: Traits, form: MaskForm
) -> dict[str, Any]:
    """The steering options, checked, and as a copy that later changes do not reach."""
    restrict = bool(steering.get("restrict"))
    bias = Bias(
        rectangles=np.zeros((0, 6)),
        names=("any relation",) if names is None else names,
        heads=steering.get("heads"),
        weights=steering.get("bias"),
        restrict=restrict,
    )
    chosen, numbers = checked_steering(bias, traits, form)
    if numbers.requires_grad:
        raise InputError(
            "A trainable bias is added inside the training step, which a collator is not. Call "
            "relations.model_inputs(model, ...) there."
        )
    return {"heads": chosen.nonzero()[:, 0], "bias": numbers.cpu()[chosen], "restrict": restrict}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Collator:
    """What `collator` gives. Call it with a list of rows."""

    _transform: Callable[..., Any]
    _tokenizer: PreTrainedTokenizerBase
    _options: Mapping[str, Any]
    _settings: Mapping[str, Any]  # the options, with the transform's defaults
    _check: bool
    _ignore: frozenset[str]
    _labeller: Labeller
    _names: tuple[str, ...] | None  # of the relations
    _is_binary: bool
    _traits: Traits | None = None
    _form: MaskForm | None = None
    _steering: Mapping[str, Any] = field(default_factory=dict)
    _decoder_start: int | None = None
    _warned: set[str] = field(default_factory=set)  # the kinds that it has warned of

    @property
    def _declaration(self) -> Declaration:
        return declaration_of(self._transform) or Declaration()

    @property
    def _takes_targets(self) -> bool:
        """With no model, relations are for a model of the user's own, which may have a decoder."""
        if self._traits is None:
            return self._declaration.relations is not None
        return self._traits.has_target

    @cached_property
    def _target_tokenizer(self) -> TargetTokenizer:
        return TargetTokenizer(self._tokenizer)

    def __repr__(self) -> str:
        function = getattr(self._transform, "func", self._transform)
        name = getattr(function, "__name__", "a transform")
        if self._traits is None:
            return f"Collator of {name}"
        return f"Collator of {name} for {self._traits.name}"

    def __call__(self, rows: Iterable[Any]) -> dict[str, Any]:
        listed = as_list(rows, "The batch", "a list of rows")
        try:
            return self._batch(self._encoded(listed))
        except InputError as error:
            withhold(error, listed)
            raise

    def _batch(self, rows: list[Row]) -> dict[str, Any]:
        if not rows:
            raise InputError("The batch is empty. Give at least one row with some text.")
        keys = {key for row in rows for key in row}
        feed = feed_of_rows(rows, self._tokens(rows), self._declaration, self._names)
        layout = feed.tokens.layout
        batch = self._inputs(feed)
        if "token_type_ids" in keys:
            types = for_each_token(rows, "token_type_ids", layout)
            batch["token_type_ids"] = torch.from_numpy(layout.padded(types, 0))
        for key in keys & {"start_positions", "end_positions"}:
            given = [entry_of(row, number, key) for number, row in enumerate(rows)]
            batch[key] = torch.tensor(given) + torch.tensor(layout.begin)
        has_texts = self._takes_targets and any(map(has_target, rows))
        labels = self._targets(rows) if has_texts else self._labeller(rows, keys, feed)
        if labels is not None:
            batch["labels"] = labels
            batch.pop("decoder_input_ids", None)  # the model makes them from the labels
        if self._traits is not None:
            is_masked = self._traits.encoder_decoder and (feed.mask or feed.bias) is not None
            if is_masked:
                batch |= only_for_the_encoder(batch, feed, self._traits)
            if (has_texts or is_masked) and self._decoder_start is not None:
                # A trainer that smooths the labels keeps them from the model.
                batch["decoder_input_ids"] = shifted(batch["labels"], self._decoder_start)
            self._traits.tables.check(batch)
            return batch
        for key in self._declaration.arrays:
            if key in keys:
                batch[key] = torch.from_numpy(column_of(rows, key).padded(NONE))
        if "example_ids" in keys:
            given = [entry_of(row, number, "example_ids") for number, row in enumerate(rows)]
            batch["example_ids"] = torch.tensor(given)
        return batch

    def _targets(self, rows: Sequence[Row]) -> torch.Tensor:
        is_checked = self._check and "empty_answer" not in self._ignore
        for number, row in enumerate(rows):
            if not has_target(row):
                raise InputError(
                    f"Row {number} has no completion, or has labels too, and other rows have a "
                    "completion. Give each row just that."
                )
            if is_checked and not row["completion"].strip():
                raise InputError(
                    f"The completion of row {number} is empty, so the model would learn to write "
                    "nothing. Remove the row, or accept that with ignore=['empty_answer']."
                )
        ids = self._target_tokenizer([row["completion"] for row in rows])
        is_new = self._check and "unknown_token" not in {*self._ignore, *self._warned}
        if is_new and probe_of(self._tokenizer).unk_id in ids.values:
            warn_of(["unknown_token"])
            self._warned.add("unknown_token")
        return torch.from_numpy(ids.padded(NONE))

    def _encoded(self, rows: list[Any]) -> list[Row]:
        """One dictionary of unpadded lists for each row of the batch."""
        has_ids = [isinstance(row, Mapping) and (IDS in row or MASKED_IDS in row) for row in rows]
        if all(has_ids):
            return self._stored(rows)
        if any(has_ids):
            raise InputError(
                f"Row {has_ids.index(False)} has no input_ids, and others do. Encode all or none."
            )
        for number, row in enumerate(rows):
            if isinstance(row, Mapping):
                self._check_record(row, number)
        # A dictionary's example gets that row's number as its line, so no other may have a line.
        rows = [replace(row, line=None) if isinstance(row, Example) else row for row in rows]
        if self._declaration.one_at_a_time:  # each row becomes several
            return [
                made | {"example_ids": number}
                for number, row in enumerate(rows)
                for made in self._transformed(row, [row])
            ]
        return self._transformed(rows, rows)

    def _check_record(self, record: Mapping[str, object], number: int) -> None:
        if record.keys() <= set(_LABEL_KEYS):
            raise InputError(f"Row {number} has only the keys {list(record)}. {KEEP_COLUMNS}")
        if twice := self._options.keys() & record.keys():
            raise InputError(
                f"{min(twice)} is both an option of the collator and in a row. Give it once."
            )

    def _transformed(self, given: object, records: Sequence[Any]) -> list[Row]:
        """The transform's rows, each with any label of its record that the transform left."""
        result = self._transform(self._tokenizer, given, **self._options)
        if not is_source(result):
            raise InputError(f"The transform gave {brief(result)}. Give one that has a result.")
        kinds = check_training_data(result, self._ignore) if self._check else set()
        rows = rows_of(result.to_dict(check=False))
        inputs = cast(Any, result)._inputs_
        passed_on: list[str] = []
        for row, example in zip(rows, cycle(inputs.examples)):
            if "labels" not in row:
                labels = self._own_labels(example, records)
                row.update(labels)
                passed_on.extend(labels)
            is_unlabelled = row.keys().isdisjoint([*_LABEL_KEYS, "completion"])
            is_learned = example.completion is not None and example.is_trained is not False
            if self._takes_targets and is_unlabelled and is_learned:
                row["completion"] = example.completion
                passed_on.append("completion")
        if "unread_field" in kinds:
            inputs.refuse_left_out(passed_on)
            self._refuse_unknown_keys(inputs.examples, passed_on)
            if passed_on:  # the finding may be on those labels
                kinds.remove("unread_field")
        warn_of(kinds - self._warned)
        self._warned.update(kinds)
        return [stored_row(row, number) for number, row in enumerate(rows)]

    def _own_labels(self, example: Example, records: Sequence[Any]) -> dict[str, object]:
        """The label of the whole example, or a decoder's target, which no transform reads."""
        if example.origin is None:
            return {}
        if example.line is not None:
            unread = dict(example.origin.unread)
            return {key: records[example.line][key] for key in _LABEL_KEYS if key in unread}
        is_classifier = self._traits is not None and self._traits.classes > 0
        if is_classifier and example.origin.label is not None:  # it came from tk.read
            return {"label": example.origin.label}
        return {}

    def _refuse_unknown_keys(self, examples: Sequence[Example], passed_on: Sequence[str]) -> None:
        for example in examples:
            if example.line is None or example.origin is None:
                continue
            unread = tuple(x for x in example.origin.unread if x[0] not in passed_on)
            if found := next(unread_findings(replace(example.origin, unread=unread)), None):
                raise InputError(
                    f"Row {example.line} has a key that would be ignored. Remove it, read the rows "
                    f"with tk.read first, or pass ignore=['unread_field']. {found}"
                )

    def _stored(self, given: Sequence[Mapping[str, Any]]) -> list[Row]:
        """Rows of `to_dict`, or of a tokenizer."""
        rows = [stored_row(row, number) for number, row in enumerate(given)]
        if self._check and "unread_field" not in self._ignore:
            for number, row in enumerate(rows):
                if names := unread_inputs(row, self._declaration, self._takes_targets):
                    raise would_be_ignored(number, names[0], "Use a collator that reads it.")
        if isinstance(self._declaration.rule, str):
            return self._under_the_rule(rows, self._declaration.rule)
        return rows

    def _under_the_rule(self, rows: list[Row], option: str) -> list[Row]:
        """Stored rows with a mask: that of the rule in this `option`, or else their own."""
        if option not in self._options:
            for number, row in enumerate(rows):
                if "attention_runs" not in row:
                    raise InputError(
                        f"Row {number} carries no mask, and the collator was given no {option}=. "
                        f"Pass one, or keep the rows' attention_runs. {KEEP_COLUMNS}"
                    )
            return rows
        ids = column_of(rows, IDS).tolist()
        options = {**self._options, "overflow": "error", "max_length": NO_LIMIT}
        masked = rows_of(self._transform(self._tokenizer, ids, **options).to_dict(check=False))
        for number, (row, own) in enumerate(zip(rows, masked, strict=True)):
            has_mask = "attention_runs" in row or SECRET in row
            if has_mask and row.get("attention_runs") != own["attention_runs"]:
                raise InputError(
                    f"Row {number} carries another mask than {option}= gives. Leave {option}= out, "
                    "or encode the rows with it."
                )
        return [own | row for row, own in zip(rows, masked, strict=True)]

    def _tokens(self, rows: Sequence[Row]) -> TokenBatch:
        probe = probe_of(self._tokenizer)
        settings = self._settings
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
        width = 0
        if settings.get("padding") == "max_length":
            width = limit or probe.max_length or 0
        is_masked = self._declaration.relations or self._declaration.rule
        if is_masked and self._traits is not None and self._traits.encoder_decoder:
            width = max(width, NARROWEST)
        side = settings.get("padding_side") or probe.padding_side
        return TokenBatch.of_ids(probe, ids, unframed(ids.lengths, side, width))

    def _inputs(self, feed: Feed) -> dict[str, Any]:
        if self._traits is None or self._form is None:
            return self._inputs_without_model(feed)
        if feed.mask is None and feed.bias is None:
            return padded_inputs(feed, self._traits, "cpu")
        batch = masked_inputs(feed.steered(**self._steering), self._traits, self._form, "cpu")
        if self._traits.encoder_decoder:
            return batch
        count = len(feed.tokens.ids.values)
        return batch | {"attention_mask": counting(batch["attention_mask"], count)}

    def _inputs_without_model(self, feed: Feed) -> dict[str, torch.Tensor]:
        layout = feed.tokens.layout
        if feed.mask is not None:
            raise InputError(_NEEDS_MODEL)
        if layout.begin.any():
            raise InputError(
                "Left padding needs position ids, which differ from model to model. "
                "Pass model= to tk.collator, or pad on the right."
            )
        batch = {
            "input_ids": torch.from_numpy(feed.tokens.padded_ids()),
            "attention_mask": torch.from_numpy(layout.real.astype(np.int64)),
        }
        if feed.bias is not None:
            cells = paint(layout.shape, feed.bias.rectangles)
            batch["relation_ids"] = cells.clamp(max=1) if self._is_binary else cells
        return batch
