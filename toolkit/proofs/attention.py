"""A model's real attention weights, with the mask or the relations laid over them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.limits import check_size
from toolkit.core.places import Places
from toolkit.masks.drawing import HIDDEN, LATER, OPEN
from toolkit.masks.feed import Feed, Source, feed_of, is_source, paint
from toolkit.masks.mask import additive
from toolkit.masks.user_batch import UserBatch
from toolkit.masks.user_mask import read_mask
from toolkit.models.forward import configured, device_of, evaluating, reader_of, run, unwrapped
from toolkit.models.inputs import reader_inputs
from toolkit.models.traits import back_end, traits_of
from toolkit.models.types import Model
from toolkit.proofs.claims import subject_of
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Strip, Table
from toolkit.reports.report import Panel, Report, Step
from toolkit.reports.strips import row_names, token_strip, word_strip
from toolkit.tokens.loading import TokenizerLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OVERLAY = [OPEN, HIDDEN, LATER]


def attention(
    model: torch.nn.Module,
    result: Source | UserBatch,
    *,
    tokenizer: TokenizerLike | None = None,
    **options: object,
) -> "Attention":
    """Run a model and keep its attention weights. SDPA returns none, so the run is eager.

    Args:
        model: a transformers model. An encoder-decoder gives its encoder's weights.
        result: a transform's result, or a dictionary of model arguments.
        tokenizer: for a dictionary, so that its tokens can be read and its padding told.
        options: those of the result's `model_inputs`.
    """
    model = unwrapped(model)
    source = result if is_source(result) else None
    if source is None and not isinstance(result, Mapping):
        raise InputError(
            f"result is {brief(result)}. Give the model first, then a transform's result, such "
            "as that of tk.privacy_masks, or a dictionary of model arguments."
        )
    adds_bool_masks = back_end(model) == "eager"
    with evaluating(model), configured(model, _attn_implementation="eager"):
        traits = traits_of(model)
        unsteered = None
        feed = None if source is None else feed_of(source, bool(options.get("check", True)))
        if feed is not None and feed.bias is not None:
            unsteered = _weights(model, feed, reader_inputs(Feed(feed.tokens), model))
            # A causal model cannot be steered, but its weights on the relations can be shown.
            if traits.causal and options.keys() <= {"check"}:
                return Attention(source, feed, traits.name, unsteered, None)
        feed = subject_of(model, result, tokenizer, looks_ahead=False, **options)
        inputs = dict(feed.inputs or {})
        if "attention_mask" in inputs:
            inputs["attention_mask"] = _for_eager(
                inputs["attention_mask"], feed, model, adds_bool_masks
            )
        return Attention(source, feed, traits.name, _weights(model, feed, inputs), unsteered)


def _for_eager(mask: Any, feed: Feed, model: Model, adds_bool_masks: bool) -> Any:
    """The mask that means to eager attention what this one means to the model's own back end."""
    if isinstance(mask, Mapping):
        return {kind: _for_eager(x, feed, model, adds_bool_masks) for kind, x in mask.items()}
    if not isinstance(mask, torch.Tensor):
        cells = read_mask(mask, feed.tokens.layout.shape, device_of(model)).cells
        return additive(torch.tensor(cells, device=device_of(model))[:, None], model.dtype)
    is_read = mask.ndim == 4 and mask.dtype == torch.bool and not adds_bool_masks
    return additive(mask, model.dtype) if is_read else mask


def _weights(model: Model, feed: Feed, inputs: Mapping[str, Any]) -> np.ndarray:
    batch, width = feed.real.shape
    count = getattr(model.config.get_text_config(), "num_hidden_layers", 1)
    check_size((batch, count, traits_of(model).heads, width, width), 4)
    layers = run(reader_of(model), inputs, output_attentions=True).get("attentions") or [None]
    if any(x is None or x.shape[2:] != (width, width) for x in layers):
        raise InputError(
            f"{type(model).__name__} gives no attention weights from token to token. "
            "tk.influence measures what reaches each token in any model."
        )
    weights = np.stack([layer.float().cpu().numpy() for layer in layers], axis=1)
    np.copyto(weights, 0, where=~feed.real[:, None, None, :, None])
    return weights


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Report):
    """Weights by layer and head. They show where a head looks, which is not what matters to it."""

    _source: Source | None
    _feed: Feed
    _model_name: str
    _weights: np.ndarray
    _unsteered: np.ndarray | None
    _plane: tuple[int, int] | None = None  # the one layer and head that a figure shows

    @property
    def weights(self) -> torch.Tensor:
        """B×L×H×T×T, `[example, layer, head, query, key]`, on the CPU. Padding's rows are 0."""
        return torch.from_numpy(self._weights)

    @property
    def word_weights(self) -> torch.Tensor:
        """B×L×H×W×W for an alignment: a word's subwords are averaged as queries, summed as keys.

        A row falls short of 1 by the weight on tokens of no word, such as [CLS].
        """
        if (words := self._feed.tokens.words) is None:
            raise InputError("Only an alignment has words. Give tk.attention tk.align_words(...).")
        width = max(map(len, words.texts))
        return torch.from_numpy(np.stack([self._pooled(n, width) for n in range(len(words.texts))]))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        example: int = 0,
        step: int | str | None = None,
        panel: int | str | None = None,
        width: float | None = None,
        layer: int = 0,
        head: int = 0,
    ) -> "Figure":
        """A figure of one `layer` and `head`, with the usual `ax`, `example`, `step`, `panel`
        and `width`.
        """
        for name, number, count in (
            ("layer", layer, self._weights.shape[1]),
            ("head", head, self._weights.shape[2]),
        ):
            if check_integer(name, number, 0) >= count:
                raise InputError(f"There is no {name} {number}. Give one from 0 to {count - 1}.")
        plane = replace(self, _plane=(layer, head))
        return Report.plot(plane, ax, example=example, step=step, panel=panel, width=width)

    def _pooled(self, example: int, words: int) -> np.ndarray:
        numbers = self._feed.tokens.padded("word_ids")[example]
        if "context" in self._feed.tokens.columns:  # a window's words do not count from 0
            numbers = numbers - min(numbers[numbers >= 0], default=0)
        owns = numbers[:, None] == np.arange(words)
        sums = owns.astype(np.float32)
        return (sums / sums.sum(axis=0).clip(1)).T @ self._weights[example] @ sums

    @cached_property
    def _marked(self) -> tuple[str, np.ndarray] | None:
        """What the overlay marks, and its B×T×T cells."""
        feed = self._feed
        shape = self._feed.tokens.layout.shape
        if feed.bias is not None:
            return "related tokens", paint(shape, feed.bias.rectangles).numpy() > 0
        if feed.mask is not None:
            return "masked cells", ~feed.mask.dense().numpy()
        given = (feed.inputs or {}).get("attention_mask")
        cells = read_mask(given, shape, (feed.inputs or {})["input_ids"].device).cells
        return None if cells is None else ("masked cells", ~cells)

    def _shares(self, weights: np.ndarray, examples: slice = slice(None)) -> np.ndarray:
        """L×H: the mean weight on marked cells, over the real queries that have one."""
        assert self._marked is not None
        cells = self._marked[1][examples] & self._feed.real[examples, :, None]
        total = np.einsum("blhqk,bqk->lh", weights[examples], cells.astype(np.float32))
        return total / max(cells.any(axis=2).sum(), 1)

    def _find_(self) -> Iterable[Finding]:
        return () if self._source is None else self._source.findings

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._feed.tokens)

    def _story_(self, example: int) -> list[Step]:
        tokens = self._feed.tokens
        layers, heads = self._weights.shape[1:3]
        strip = token_strip(tokens, example)
        begin = int(tokens.layout.begin[example])
        real = slice(begin, begin + len(strip))
        selectors = {"layer": [*map(str, range(layers))], "head": [*map(str, range(heads))]}
        if self._plane:
            selectors = {"layer": [str(self._plane[0])], "head": [str(self._plane[1])]}

        def heat_map(
            title: str, values: np.ndarray, axis: Strip, over: Matrix | None = None
        ) -> DenseMatrix:
            return DenseMatrix(
                title=title,
                rows=replace(axis, title="query"),
                columns=replace(axis, title="key"),
                legend=[],
                values=values[self._plane][None, None] if self._plane else values,
                selectors=selectors,
                unit="attention weight",
                overlay=over,
            )

        overlay = self._overlay(example, strip)
        steps = []
        panels: list[Panel] = [
            heat_map("Attention", self._weights[example, ..., real, real], strip, overlay)
        ]
        sentence = "Each row shows how one token spreads its attention, in one layer and head."
        if self._unsteered is not None:
            stock = self._unsteered[example, ..., real, real]
            shown = heat_map("Attention with no steering", stock, strip, overlay)
            steps.append(Step("Stock model", "The model alone knows of no relation.", [shown]))
            panels.insert(0, self._effect(example, self._unsteered))
            sentence = "The relations steer the chosen heads, and later layers feel the change."
        steps.append(Step("Attention", sentence, panels))
        if tokens.words is not None:
            words = word_strip(tokens, example)
            shown = heat_map("Between words", self._pooled(example, len(words)), words)
            sentence = "A word's subwords are averaged as queries, and summed as keys."
            steps.append(Step("Words", sentence, [shown]))
        return steps

    def _overlay(self, example: int, strip: Strip) -> Matrix | None:
        """The matrix that the result's own story is about, or the mask of a user's batch."""
        if self._source is not None:
            main = [x.panels[-1] for x in self._source.steps(example) if x.main and x.panels]
            fitting = (x for x in main if isinstance(x, Matrix) and x.shape == (len(strip),) * 2)
            return next(fitting, None)
        if self._marked is None:
            return None
        hidden = self._marked[1][example]
        values = hidden.astype(np.uint8) + np.triu(hidden, 1)  # indices into _OVERLAY
        return DenseMatrix(title="Mask", rows=strip, columns=strip, legend=_OVERLAY, values=values)

    def _effect(self, example: int, unsteered: np.ndarray) -> Table:
        only = slice(example, example + 1)
        before = self._shares(unsteered, only).astype(float).round(3)
        after = self._shares(self._weights, only).astype(float).round(3)
        layer, head = np.indices(before.shape).reshape(2, -1)
        columns = {"layer": layer, "head": head, "stock": before.ravel(), "steered": after.ravel()}
        places = Places.of(len(layer), example)
        return Table("Weight on related tokens", columns, places, changed=["steered"])

    def _table_(self) -> Mapping[str, Any]:
        """One row for each layer and head: how spread out it is, and its weight on the overlay."""
        logs = np.log(self._weights, out=np.zeros_like(self._weights), where=self._weights > 0)
        entropy = -np.einsum("blhqk,blhqk->lh", self._weights, logs)
        layer, head = np.indices(entropy.shape).reshape(2, -1)
        queries = self._feed.real.sum()
        columns = {"layer": layer, "head": head, "entropy": entropy.ravel() / queries}
        if self._marked is not None:
            name = f"on_{self._marked[0].replace(' ', '_')}"
            columns[name] = self._shares(self._weights).ravel()
            if self._unsteered is not None:
                columns[f"{name}_unsteered"] = self._shares(self._unsteered).ravel()
        return columns

    def _summary_(self) -> list[str]:
        batch, layers, heads, width, _ = self._weights.shape
        lines = [
            f"Attention: {counted(batch, 'example')} × {counted(width, 'token')}, "
            f"{self._model_name}, {counted(layers, 'layer')} × {counted(heads, 'head')}"
        ]
        if self._marked is None:
            return lines
        shares = self._shares(self._weights)
        if self._unsteered is None:
            return [*lines, f"most weight of any head on {self._marked[0]}: {shares.max():.2f}"]
        stock = self._shares(self._unsteered)
        # Only in the first layer is a change in a head's weights the work of its own bias.
        return lines + [
            f"layer 0, head {head}: weight on related tokens {stock[0, head]:.2f} → "
            f"{shares[0, head]:.2f}"
            for head in np.flatnonzero(abs(shares[0] - stock[0]) > 1e-5)
        ]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {"input_ids": self._feed.tokens.padded_ids()}
