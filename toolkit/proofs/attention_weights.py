"""Running a model for its attention weights. Each row's are kept without its padding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError
from toolkit.core.limits import check_size
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.masks.feed import Feed
from toolkit.models.forward import device_of, reader_of, run
from toolkit.models.targets import decoder_inputs
from toolkit.models.traits import traits_of
from toolkit.models.types import Model

_PART = 2**16  # cells of one head in one run, for a corpus that is run in parts


@dataclass(eq=False)
class Weights:
    """For each row, layers × heads × queries × keys. Without a target, only `own` has any.

    Attributes:
        own: among the row's tokens.
        decoder: among the tokens that the decoder reads, which are `decoder_ids`.
        cross: from those onto the row's tokens.
    """

    own: dict[int, np.ndarray] = field(default_factory=dict)
    decoder: dict[int, np.ndarray] = field(default_factory=dict)
    cross: dict[int, np.ndarray] = field(default_factory=dict)
    decoder_ids: dict[int, np.ndarray] = field(default_factory=dict)


def measure(
    model: Model, whole: Feed, part_of: Callable[[np.ndarray], Feed] | None, targets: Ragged | None
) -> Weights:
    """`part_of` gives the feed of some rows, with its inputs. Without it, `whole` has its own."""
    lengths = whole.tokens.layout.lengths
    layers = getattr(model.config.get_text_config(), "num_hidden_layers", 1)
    shape = layers, traits_of(model).heads
    widths = lengths if targets is None else lengths + targets.lengths
    if part_of is None:
        check_size((len(lengths), *shape, int(widths.max()), int(widths.max())), 4)
    else:
        check_size((*shape, int((widths**2).sum())), 4)
    weights = Weights()
    for rows in [np.arange(len(lengths))] if part_of is None else _parts(lengths):
        feed = whole if part_of is None else part_of(rows)
        _run(model, feed, rows, targets and targets.take(rows), weights)
    return weights


def _parts(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Rows of like length, few enough at a time that their padding costs little."""
    order = lengths.argsort(kind="stable")[::-1]
    first = 0
    while first < len(order):
        count = max(_PART // max(int(lengths[order[first]]), 1) ** 2, 1)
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
