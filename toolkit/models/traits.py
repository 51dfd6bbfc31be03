"""What a model does with its inputs, found by running it on eight tokens and never from its name.

The answers are plain data, so a collator can take them to another process without the model.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch

from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.models.forward import (
    cache_of,
    changes,
    configured,
    device_of,
    embeddings_of,
    evaluating,
    is_encoder_decoder,
    other_ids,
    reader_of,
    run,
    states,
    tables_of,
    takes,
    tolerance,
    unwrapped,
)
from toolkit.models.mask_forms import CHUNKED, FULL, SLIDING, MaskForm
from toolkit.models.table_sizes import TableSizes, base_of, table_sizes, tuned_prompt_length
from toolkit.models.types import Config, Model
from toolkit.tokens.loading import quiet_hub

_LENGTH = 8
_SHORT_WINDOW = 3
_PADDING = 2
_WINDOWS = {SLIDING: "sliding_window", CHUNKED: "attention_chunk_size"}
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Traits:
    name: str
    tables: TableSizes
    capacity: int | None  # the most positions that it holds
    heads: int
    causal: bool
    predicts_next: bool  # it has a language-model head, and shifts its labels
    first_position: int | None  # None if it takes no position ids
    pads_left: bool  # left padding, with those position ids, changes nothing
    encoder_decoder: bool
    decoder_start: int | None  # None unless it needs decoder inputs
    label_ids: Mapping[str, int]  # empty without a classification head
    classes: int  # 0 without one
    token_types: int  # the size of its table of type ids; 0 if it has none
    scores_tokens: bool  # it has a head over its vocabulary
    rebuilds_itself: bool  # it swaps its layers for a short text, so the trial tells little

    @property
    def has_target(self) -> bool:
        """Whether its labels are a text that its decoder writes."""
        return self.encoder_decoder and not self.classes


def _remembered(find: Callable[[Model], _Answer]) -> Callable[[Model], _Answer]:
    """Ask a model once, and again when its configuration, type or vocabulary changes."""
    answers: WeakKeyDictionary[Any, dict[Any, _Answer]] = WeakKeyDictionary()

    @wraps(find)
    def ask(model: Model) -> _Answer:
        model = unwrapped(model)
        if not hasattr(model, "config") or not hasattr(model, "get_input_embeddings"):
            raise InputError(
                f"{type(model).__name__} is not a transformers model. If it wraps one, give that."
            )
        state = repr(vars(model.config)), model.dtype, len(embeddings_of(model))
        known = answers.setdefault(model, {})
        if state not in known:
            # FlexAttention would be compiled anew for these few tokens, and flash needs a GPU.
            plain = "flex" not in back_end(model) and "flash" not in back_end(model)
            eager = nullcontext() if plain else configured(model, _attn_implementation="eager")
            # The model's warnings on these few tokens would seem to be about the caller's input.
            quiet = warnings.catch_warnings(action="ignore")
            with evaluating(model), eager, quiet, quiet_hub(), torch.random.fork_rng(devices=[]):
                known[state] = find(model)
        return known[state]

    return ask


def back_end(model: Model) -> str:
    config = getattr(unwrapped(model), "config", None)
    return getattr(config, "_attn_implementation", None) or "eager"


def mean_change(before: Sequence[torch.Tensor], after: Sequence[torch.Tensor]) -> float:
    """The mean change over tokens, in the layer where it is largest."""
    return float(np.nan_to_num(changes(before, after), nan=np.inf).mean(axis=(0, 2)).max())


def rounding(model: Model) -> float:
    """The mean_change that summing in another order can cause, with room for mixed precision."""
    return 0.03 if embeddings_of(model).dtype.itemsize > 2 else 0.1


class _Trial:
    """One row of ordinary tokens, and the model's own states for it."""

    def __init__(self, model: Model) -> None:
        self.model = reader_of(model)
        self.device = device_of(model)
        ids = other_ids(np.arange(_LENGTH), model)
        self.ids = torch.as_tensor(ids[None], device=self.device)
        self.others = torch.as_tensor(other_ids(ids, model)[None], device=self.device)
        self.columns = torch.arange(_LENGTH, device=self.device)
        self.stock = self.states()
        self.tolerance = tolerance(self.model, (_LENGTH, _LENGTH))

    def states(self, ids: torch.Tensor | None = None, **inputs: Any) -> list[torch.Tensor]:
        ids = self.ids if ids is None else ids
        plain = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return states(self.model, plain | {k: v for k, v in inputs.items() if v is not None})

    def mean_change(self, ids: torch.Tensor | None = None, **inputs: Any) -> float:
        """How far the last eight states are from the model's own; infinite if it fails."""
        try:
            layers = self.states(ids, **inputs)
        except InputError:
            return np.inf
        return mean_change(self.stock, [layer[:, -_LENGTH:] for layer in layers])

    def moved_by(self, column: int, **inputs: Any) -> np.ndarray:
        """For each token, whether swapping the one at `column` changes it."""
        swapped = torch.where(self.columns == column, self.others, self.ids)
        before = self.states(**inputs) if inputs else self.stock
        moved = changes(before, self.states(swapped, **inputs))
        return ~(moved[0] <= self.tolerance).all(axis=0)


def inner_model(model: Model) -> Model:
    """The transformers model itself, or the first one that a module of the user's own holds."""
    found = next((x for x in unwrapped(model).modules() if hasattr(x, "get_decoder")), None)
    if found is None:
        raise InputError(f"{type(model).__name__} holds no transformers model. Give one that does.")
    return found


def stated_tables(model: Model) -> TableSizes:
    """A sharded table's weights are not all there, but its layer knows its size."""
    stated = getattr(model.get_input_embeddings(), "num_embeddings", None)
    return table_sizes(model, stated or len(embeddings_of(model)))


def stated_traits(model: Model) -> Traits:
    """What a model says of itself, for where it must not be called. `traits_of` measures."""
    config = model.config.get_text_config()
    has_decoder = is_encoder_decoder(model)
    classes = getattr(model, "num_labels", 0)
    predicts_next = model.can_generate() and not has_decoder and getattr(config, "causal", True)
    hides_later = any(getattr(module, "is_causal", False) for module in reader_of(model).modules())
    return Traits(
        name=type(model).__name__,
        tables=stated_tables(model),
        capacity=None,
        heads=getattr(config, "num_attention_heads", 0),
        causal=predicts_next or hides_later,
        predicts_next=predicts_next,
        first_position=None,
        pads_left=False,
        encoder_decoder=has_decoder,
        decoder_start=None,
        label_ids=_label_ids(model),
        classes=classes,
        token_types=getattr(config, "type_vocab_size", None) or 0,
        scores_tokens=model.get_output_embeddings() is not None,
        rebuilds_itself=False,
    )


@_remembered
def traits_of(model: Model) -> Traits:
    modules = list(model.modules())
    trial = _Trial(model)
    config = model.config.get_text_config()
    first = _first_position(trial)
    padded = torch.cat([torch.full_like(trial.ids[:, :_PADDING], _pad_id(model)), trial.ids], 1)
    count = torch.arange(-_PADDING, _LENGTH, device=trial.device)[None]
    positions = None if first is None else count.clamp(min=0) + first
    padding_change = trial.mean_change(
        padded, attention_mask=(count >= 0).long(), position_ids=positions
    )
    stated = _stated_positions(config)
    capacity = None
    if stated > 0:
        capacity = stated - (first or 0) - tuned_prompt_length(model)
    has_decoder = is_encoder_decoder(model)
    causal = not trial.moved_by(_LENGTH - 1)[:-1].any()
    return replace(
        stated_traits(model),
        tables=tables_of(model),
        capacity=capacity,
        causal=causal,
        predicts_next=causal and not has_decoder and model.can_generate(),
        first_position=first,
        pads_left=padding_change <= rounding(model),
        decoder_start=_decoder_start(model, trial.ids) if has_decoder else None,
        rebuilds_itself=modules != list(model.modules()),
    )


@_remembered
def shifts_labels(model: Model) -> bool:
    """Whether a language model's loss shifts the labels itself. Nearly all do; BART's does not."""
    # Under PEFT's tuned prompt, the first label is read although the loss shifts.
    model = base_of(model)
    ids = torch.as_tensor(other_ids(np.arange(_LENGTH), model)[None], device=device_of(model))
    labels = torch.where(torch.arange(_LENGTH, device=ids.device) == 0, ids, NONE)
    try:  # only the first label is set, and a loss that shifts never reads it
        return not model(input_ids=ids, labels=labels).loss > 0
    except Exception:  # it computes no loss of its own
        return True


@_remembered
def masks_its_cache(model: Model) -> bool:
    """Whether a new token skips a cached one that the 2D mask closes. GIT's does not."""
    trial = _Trial(base_of(model))
    mask = (trial.columns != 1).long()[None]

    def next_logits(ids: torch.Tensor) -> list[torch.Tensor]:
        prompt = {"input_ids": ids[:, :-1], "attention_mask": mask[:, :-1]}
        cache = cache_of(run(trial.model, prompt, use_cache=True))
        new = {"input_ids": ids[:, -1:]} if cache else {"input_ids": ids}
        return [run(trial.model, new | cache, attention_mask=mask, use_cache=True).logits[:, -1:]]

    swapped = torch.where(mask == 0, trial.others, trial.ids)
    return mean_change(next_logits(trial.ids), next_logits(swapped)) <= trial.tolerance


def _label_ids(model: Model) -> dict[str, int]:
    if not hasattr(model, "num_labels"):
        return {}
    by_name = {str(name): int(number) for name, number in (model.config.label2id or {}).items()}
    named = {str(name): int(number) for number, name in model.config.id2label.items()}
    # Often only one of the two was set, and the other still says LABEL_0.
    if by_name and all(name.startswith("LABEL_") for name in named):
        return by_name
    return named


def _stated_positions(config: Config) -> int:
    """The positions that a configuration claims, with its RoPE scaling; 0 for no limit."""
    stated = getattr(config, "max_position_embeddings", None) or 0
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "dynamic":  # it rescales itself to any length
        return 0
    if rope.get("rope_type") in ("linear", "yarn"):  # often set with no change to the stated limit
        trained = rope.get("original_max_position_embeddings") or stated
        factor = rope.get("factor") or 1
        return max(stated, int(trained * factor))
    return stated


def _pad_id(model: Model) -> int:
    pad_id = getattr(model.config, "pad_token_id", None) or 0
    return pad_id if 0 <= pad_id < len(embeddings_of(model)) else 0


def _first_position(trial: _Trial) -> int | None:
    """The first position id that gives the model's own states. RoBERTa's is 2."""
    count = trial.columns[None]
    named = takes(trial.model, "position_ids")
    if not named:  # it may still read them from its **kwargs
        change = trial.mean_change(position_ids=count.flip(1))
        if not trial.tolerance < change < np.inf:
            return None
    for first in 0, _pad_id(trial.model) + 1:
        if trial.mean_change(position_ids=count + first) <= trial.tolerance:
            return first
    return None


def _decoder_start(model: Model, ids: torch.Tensor) -> int | None:
    """BART makes its decoder's inputs from `input_ids`, and T5 fails without them."""
    end = getattr(model.config, "eos_token_id", None)
    if isinstance(end, int):  # BART's classifier reads the end token
        ids = torch.cat([ids[:, 1:], ids.new_full((1, 1), end)], 1)
    try:
        model(input_ids=ids, attention_mask=torch.ones_like(ids))
    except (ValueError, TypeError, AttributeError):
        sources = (model.config, getattr(model, "generation_config", None))
        starts = (getattr(source, "decoder_start_token_id", None) for source in sources)
        return next((start for start in starts if start is not None), _pad_id(model))
    return None


def mask_form_of(model: Model) -> MaskForm:
    """The 4D mask that gives this model's own states back, and whose closed cells really close."""
    if "flash" in back_end(model):
        fault = (
            f"The attention back end {back_end(model)!r} takes only a padding mask, so it would "
            "ignore this one. Call model.set_attn_implementation with 'sdpa' or 'eager' first."
        )
        return MaskForm(embeddings_of(model).dtype, True, fault=fault, back_end=back_end(model))
    return replace(_mask_form(model), back_end=back_end(model))


@_remembered
def _mask_form(model: Model) -> MaskForm:
    traits = traits_of(model)
    config = model.config.get_text_config()
    sizes = {kind: size for kind, name in _WINDOWS.items() if (size := getattr(config, name, 0))}
    layer_types = getattr(config, "layer_types", None) or ()
    listed = tuple(kind for kind in (FULL, *sizes) if kind in layer_types)
    # The model may take one mask for all its layers, or one for each kind of layer.
    choices: list[tuple[str, ...]] = [(kind,) for kind in (FULL, *sizes)]
    if len(listed) > 1:
        choices.append(listed)
    base = MaskForm(model.dtype, traits.causal)

    # A real window is far longer than the trial, so shorten it to see which layers use it.
    with configured(model, **{_WINDOWS[kind]: _SHORT_WINDOW for kind in sizes}):
        trial = _Trial(model)
        first = traits.first_position
        columns = trial.columns
        positions = None if first is None else columns[None] + first
        own = (columns <= columns[:, None]) | (not traits.causal)

        def inputs(kinds: tuple[str, ...], allowed: torch.Tensor) -> dict[str, Any]:
            form = replace(base, reaches=tuple((kind, _SHORT_WINDOW) for kind in kinds))
            mask = form.additive(allowed[None, None], columns[:1])
            return {"attention_mask": mask, "position_ids": positions}

        changes_by_form = {kinds: trial.mean_change(**inputs(kinds, own)) for kinds in choices}
        best = min(changes_by_form, key=changes_by_form.__getitem__)
        if changes_by_form[best] > rounding(model):
            fault = "fails on" if changes_by_form[best] == np.inf else "misreads"
            cause = f"it {fault} a mask with a row for each token"
        elif trial.moved_by(1, **inputs(best, own & (columns != 1)))[2:].any():
            cause = "in a trial, a hidden token still changed the tokens after it"
        else:
            opened = inputs(best, torch.ones_like(own))
            ahead = not traits.causal or bool(trial.moved_by(_LENGTH - 1, **opened)[-2])
            reaches = tuple((kind, sizes.get(kind, 0)) for kind in best)
            return replace(base, reaches=reaches, looks_ahead=ahead)
    fault = (
        f"{traits.name} cannot honour an attention mask: {cause}. Recurrent and convolutional "
        "layers, PEFT's tuned prompts, and ALiBi built from the padding mask have this effect. Use "
        "a model that mixes tokens only by attention, such as Llama or BERT, with "
        "attn_implementation='sdpa'."
    )
    return replace(base, fault=fault)
