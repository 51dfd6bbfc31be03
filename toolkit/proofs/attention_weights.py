"""Running a model for its attention weights. Each row's are kept without its padding."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, counted
from toolkit.core.limits import check_size
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.masks.feed import Feed, Source, feed_of, is_source
from toolkit.masks.mask import additive
from toolkit.masks.user_batch import UserBatch
from toolkit.masks.user_mask import read_mask
from toolkit.models.forward import configured, device_of, evaluating, reader_of, run
from toolkit.models.inputs import reader_inputs
from toolkit.models.steering import checked_steering
from toolkit.models.targets import TargetTokenizer, decoder_inputs
from toolkit.models.traits import back_end, mask_form_of, traits_of
from toolkit.models.types import Model
from toolkit.proofs.claims import subject_of
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

_PART = 2**16  # cells of one head in one run, for a corpus that is run in parts


@dataclass(eq=False)
class Weights:
    """For each row, layers × heads × queries × keys. Without a target, only `own` has any.

    Attributes:
        own: among the row's tokens.
        decoder: among the tokens that the decoder reads, which are `decoder_ids`.
        cross: from those onto the row's tokens.
        stock: if relations steered the model, what `own` is without them.
        steered: if they did, a flag for each head.
    """

    own: dict[int, np.ndarray] = field(default_factory=dict)
    decoder: dict[int, np.ndarray] = field(default_factory=dict)
    cross: dict[int, np.ndarray] = field(default_factory=dict)
    decoder_ids: dict[int, np.ndarray] = field(default_factory=dict)
    stock: dict[int, np.ndarray] | None = None
    steered: np.ndarray | None = None


def measured(
    model: Model,
    result: Source | UserBatch,
    tokenizer: TokenizerLike | None,
    target: str | Iterable[str] | None,
    options: Mapping[str, Any],
) -> tuple[Feed, Weights]:
    """What the model is fed, and its weights. The arguments are those of `tk.attention`."""
    adds_bool_masks = back_end(model) == "eager"
    with evaluating(model), configured(model, _attn_implementation="eager"):
        traits_of(model)  # it refuses what is no transformers model
        if is_source(result):
            feed = feed_of(result, bool(options.get("check", True)))
            if feed.annotation is not None and len(feed.tokens):
                targets = _targets(target, model, feed, tokenizer)
                return feed, _of_a_corpus(model, result, feed, targets, options)
        feed = subject_of(model, result, tokenizer, looks_ahead=False, **options)
        feed = _for_eager(feed, model, adds_bool_masks)
        return feed, _measure(model, feed, None, _targets(target, model, feed, tokenizer))


def _of_a_corpus(
    model: Model, source: Source, feed: Feed, targets: Ragged | None, options: Mapping[str, Any]
) -> Weights:
    """Words and relations may be those of a whole corpus, so their rows are run in parts."""
    stock = partial(_stock_part, model, source)
    asked = {key: x for key, x in options.items() if x is not None and x is not False}
    asked.pop("check", None)
    if not asked:
        return _measure(model, feed, stock, targets)
    weights = _measure(model, feed, partial(_steered_part, model, source, asked), targets)
    bias = feed.steered(**asked).bias
    assert bias is not None
    heads, _ = checked_steering(bias, traits_of(model), mask_form_of(model))
    return replace(weights, stock=_measure(model, feed, stock, None).own, steered=heads.numpy())


def _stock_part(model: Model, source: Source, rows: np.ndarray) -> Feed:
    feed = replace(source._take_(rows)._feed_(), bias=None)
    return replace(feed, inputs=reader_inputs(feed, model))


def _steered_part(model: Model, source: Source, options: dict[str, Any], rows: np.ndarray) -> Feed:
    return subject_of(model, source._take_(rows), None, check=False, **options)


def _for_eager(feed: Feed, model: Model, adds_bool_masks: bool) -> Feed:
    """With the mask that means to eager attention what its own means to the model's back end."""

    def converted(mask: Any) -> Any:
        if isinstance(mask, Mapping):
            return {kind: converted(each) for kind, each in mask.items()}
        if not isinstance(mask, torch.Tensor):
            cells = read_mask(mask, feed.tokens.layout.shape, device_of(model)).cells
            return additive(torch.tensor(cells, device=device_of(model))[:, None], model.dtype)
        is_read = mask.ndim == 4 and mask.dtype == torch.bool and not adds_bool_masks
        return additive(mask, model.dtype) if is_read else mask

    inputs = dict(feed.inputs or {})
    if "attention_mask" in inputs:
        inputs["attention_mask"] = converted(inputs["attention_mask"])
    return replace(feed, inputs=inputs)


def _targets(
    target: str | Iterable[str] | None, model: Model, feed: Feed, tokenizer: TokenizerLike | None
) -> Ragged | None:
    if target is None:
        return None
    if not traits_of(model).encoder_decoder:
        raise InputError(
            f"target= is what a decoder writes, and {traits_of(model).name} is no encoder-decoder. "
            "Leave it out, or put it at the end of the text."
        )
    if tokenizer is None:
        raise InputError("target= is a text, which needs a tokenizer. Pass tokenizer=.")
    texts = [target] if isinstance(target, str) else as_list(target, "target", "a text, or a list")
    if len(texts) != len(feed.tokens):
        raise InputError(
            f"target has {counted(len(texts), 'text')} for {counted(len(feed.tokens), 'row')}. "
            "Give one for each."
        )
    return TargetTokenizer(load_tokenizer(tokenizer))(texts)


def _measure(
    model: Model, whole: Feed, part_of: Callable[[np.ndarray], Feed] | None, targets: Ragged | None
) -> Weights:
    """`part_of` gives the feed of some rows, with its inputs. Without it, `whole` has its own."""
    lengths = whole.tokens.layout.lengths
    layers = getattr(model.config.get_text_config(), "num_hidden_layers", 1)
    shape = layers, traits_of(model).heads
    widths = lengths if targets is None else lengths + targets.lengths
    weights = Weights()
    if part_of is None:
        width = max(int(widths.max()), whole.tokens.layout.width)
        check_size((len(lengths), *shape, width, width), 4)
        _run(model, whole, np.arange(len(lengths)), targets, weights)
        return weights
    check_size((*shape, int((widths**2).sum())), 4)
    for rows in _parts(lengths):
        _run(model, part_of(rows), rows, targets and targets.take(rows), weights)
    return weights


def _parts(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Rows of like length, few enough at a time that their padding costs little."""
    order = lengths.argsort(kind="stable")[::-1]
    first = 0
    while first < len(order):
        longest = max(int(lengths[order[first]]), 1)
        count = max(_PART // longest**2, 1)
        if not lengths[order[first + count :][:1]].any():  # no model runs on empty rows alone
            count = len(order)
        yield np.sort(order[first : first + count])
        first += count


def _run(
    model: Model, feed: Feed, rows: np.ndarray, targets: Ragged | None, weights: Weights
) -> None:
    """Add the weights of the feed's rows, under their numbers in the whole batch."""
    layout = feed.tokens.layout
    encoded = run(reader_of(model), feed.inputs or {}, output_attentions=True)
    own = _layers(model, encoded.get("attentions"), layout.width, layout.width)
    reals = [slice(begin, begin + n) for begin, n in zip(layout.begin, layout.lengths, strict=True)]
    for number, (row, real) in enumerate(zip(rows.tolist(), reals, strict=True)):
        weights.own[row] = np.stack([layer[number, :, real, real] for layer in own])
        weights.own[row][:, :, ~feed.real[number, real]] = 0  # the padding of a user's batch
    if targets is None:
        return
    device = device_of(model)
    ids = decoder_inputs(model, torch.as_tensor(targets.padded(NONE), device=device))
    inputs = {
        "encoder_outputs": encoded,
        "attention_mask": torch.tensor(feed.real, device=device).long(),
        "decoder_input_ids": ids,
    }
    output: Mapping[str, Any] = run(model, inputs, output_attentions=True, use_cache=False)
    width = ids.shape[1]
    decoder = _layers(model, output.get("decoder_attentions"), width, width)
    cross = _layers(model, output.get("cross_attentions"), width, layout.width)
    for number, (row, real) in enumerate(zip(rows.tolist(), reals, strict=True)):
        read = slice(targets.lengths[number])
        weights.decoder[row] = np.stack([layer[number, :, read, read] for layer in decoder])
        weights.cross[row] = np.stack([layer[number, :, read, real] for layer in cross])
        weights.decoder_ids[row] = ids[number, read].cpu().numpy()


def _layers(
    model: Model, layers: Sequence[torch.Tensor] | None, queries: int, keys: int
) -> list[np.ndarray]:
    if not layers or any(x is None or x.shape[2:] != (queries, keys) for x in layers):
        raise InputError(
            f"{type(model).__name__} gives no attention weights from token to token. "
            "tk.influence measures what reaches each token in any model."
        )
    return [layer.float().cpu().numpy() for layer in layers]


def padded(
    rows: Mapping[int, np.ndarray], corners: np.ndarray, size: tuple[int, int] | None = None
) -> torch.Tensor:
    """B×L×H×queries×keys, with each row's weights at its corner, and zeros around them."""
    sizes = np.array([rows[row].shape[2:] for row in range(len(rows))])
    shape = len(rows), *rows[0].shape[:2], *(size or (corners + sizes).max(axis=0).tolist())
    check_size(shape, 4)
    table = np.zeros(shape, np.float32)
    for row, ((top, left), (tall, wide)) in enumerate(zip(corners, sizes, strict=True)):
        table[row, ..., top : top + tall, left : left + wide] = rows[row]
    return torch.from_numpy(table)
