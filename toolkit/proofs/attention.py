"""A model's real attention weights, with the mask or the relations laid over them."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.limits import check_size
from toolkit.core.places import Places, unit_ranges
from toolkit.models.forward import configured, evaluating, reader_of, run, unwrapped
from toolkit.models.inputs import plain_inputs
from toolkit.models.traits import traits_of
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Strip, Table
from toolkit.reports.report import Panel, Report, Step
from toolkit.transforms.alignment.result import Alignment
from toolkit.transforms.privacy.result import PrivacyMasks
from toolkit.transforms.relations.result import RelationMatrices
from toolkit.transforms.result import Result


def attention(model: Any, result: Result, **options: Any) -> "Attention":
    """Run the model on `result.model_inputs(model, **options)` and keep its attention weights.

    SDPA returns no weights, so the run is eager. An encoder-decoder gives its encoder's.
    """
    model = unwrapped(model)
    if not isinstance(result, Result):
        raise InputError(
            f"result is {brief(result)}. Give the model first, then a transform's result, such "
            "as that of tk.privacy_masks or tk.align_words."
        )
    known = list(inspect.signature(result.model_inputs).parameters)[1:]
    if odd := [name for name in options if name not in known]:
        raise InputError(f"{type(result).__name__} has no option {odd[0]}. It takes {known}.")
    result._check(options.get("check", True))
    with evaluating(model), configured(model, _attn_implementation="eager"):
        traits, (batch, width) = traits_of(model), result._layout.real.shape
        layers = getattr(model.config.get_text_config(), "num_hidden_layers", 1)
        check_size((batch, layers, traits.heads, width, width), 4)
        unsteered = None
        if isinstance(result, RelationMatrices):
            unsteered = _weights(model, plain_inputs(result, model), result)
            if traits.causal and not options.keys() - {"check"}:  # it can be watched, not steered
                return Attention(result, traits.name, unsteered, None)
        # For a whole encoder-decoder, steering would give the encoder's output, not its inputs.
        fed = model if unsteered is None else reader_of(model)
        weights = _weights(model, result.model_inputs(fed, **options), result)
    return Attention(result, traits.name, weights, unsteered)


def _weights(model: Any, inputs: Mapping[str, Any], result: Result) -> np.ndarray:
    kept = {name: value for name, value in inputs.items() if not name.startswith("decoder_")}
    layers = run(reader_of(model), kept, output_attentions=True).get("attentions") or [None]
    real = result._layout.real
    if any(x is None or x.shape[2:] != real.shape[1:] * 2 for x in layers):
        raise InputError(
            f"{type(model).__name__} gives no attention weights from token to token. "
            "tk.influence measures what reaches each token in any model."
        )
    weights = np.stack([layer.float().cpu().numpy() for layer in layers], axis=1)
    np.copyto(weights, 0, where=~real[:, None, None, :, None])
    return weights


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Report):
    """Weights by layer and head. They show where a head looks, which is not what matters to it."""

    _result: Result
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
        if not isinstance(self._result, Alignment):
            raise InputError("Only an alignment has words. Give tk.attention tk.align_words(...).")
        width = max(map(len, self._result.words))
        return torch.from_numpy(
            np.stack([self._pooled(n, width) for n in range(len(self._result))])
        )

    def plot(
        self,
        ax: Any = None,
        *,
        example: int = 0,
        step: int | None = None,
        layer: int = 0,
        head: int = 0,
    ) -> Any:
        """A matplotlib figure of one layer and head."""
        for name, number, count in (
            ("layer", layer, self._weights.shape[1]),
            ("head", head, self._weights.shape[2]),
        ):
            if check_integer(name, number, 0) >= count:
                raise InputError(f"There is no {name} {number}. Give one from 0 to {count - 1}.")
        return Report.plot(replace(self, _plane=(layer, head)), ax, example=example, step=step)

    def _pooled(self, example: int, words: int) -> np.ndarray:
        assert isinstance(self._result, Alignment)
        owns = self._result._word_ids()[example, :, None] == np.arange(words)
        sums = owns.astype(np.float32)
        return (sums / sums.sum(axis=0).clip(1)).T @ self._weights[example] @ sums

    @cached_property
    def _marked(self) -> tuple[str, np.ndarray] | None:
        """What the overlay marks, and its B×T×T cells."""
        result = self._result
        if isinstance(result, RelationMatrices):
            return "related tokens", result.dense().cpu().numpy() > 0
        if isinstance(result, PrivacyMasks):
            return "masked cells", ~result.dense().cpu().numpy()
        return None

    def _shares(self, weights: np.ndarray, examples: slice = slice(None)) -> np.ndarray:
        """L×H: the mean weight on marked cells, over the real queries that have one."""
        assert self._marked is not None
        cells = self._marked[1][examples] & self._result._layout.real[examples, :, None]
        total = np.einsum("blhqk,bqk->lh", weights[examples], cells.astype(np.float32))
        return total / max(cells.any(axis=2).sum(), 1)

    def find(self) -> Iterable[Finding]:
        return self._result.findings

    def example_names(self) -> Sequence[str]:
        return self._result.example_names()

    def story(self, example: int) -> list[Step]:
        result, (_, layers, heads, *_) = self._result, self._weights.shape
        strip, begin = result._strip(example), int(result._layout.begin[example])
        real = slice(begin, begin + len(strip))
        shown_layers, shown_heads = (
            [[number] for number in self._plane] if self._plane else (range(layers), range(heads))
        )

        def heat_map(title: str, values: np.ndarray, axis: Strip, over: Any = None) -> DenseMatrix:
            return DenseMatrix(
                title=title,
                rows=replace(axis, title="query"),
                columns=replace(axis, title="key"),
                legend=[],
                values=values[self._plane][None, None] if self._plane else values,
                selectors={"layer": [*map(str, shown_layers)], "head": [*map(str, shown_heads)]},
                unit="attention weight",
                overlay=over,
            )

        overlay, steps = self._overlay(example, len(strip)), []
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
        if isinstance(result, Alignment):
            words = _word_strip(result, example)
            shown = heat_map("Between words", self._pooled(example, len(words)), words)
            sentence = "A word's subwords are averaged as queries, and summed as keys."
            steps.append(Step("Words", sentence, [shown]))
        return steps

    def _overlay(self, example: int, size: int) -> Matrix | None:
        """The matrix that the result's own story is about."""
        main = [
            step.panels[-1] for step in self._result.steps(example) if step.main and step.panels
        ]
        fitting = (x for x in main if isinstance(x, Matrix) and x.shape == (size, size))
        return next(fitting, None)

    def _effect(self, example: int, unsteered: np.ndarray) -> Table:
        before, after = (
            self._shares(weights, slice(example, example + 1)).astype(float).round(3)
            for weights in (unsteered, self._weights)
        )
        layer, head = np.indices(before.shape).reshape(2, -1)
        columns = {"layer": layer, "head": head, "stock": before.ravel(), "steered": after.ravel()}
        places = Places.of(len(layer), example)
        return Table("Weight on related tokens", columns, places, changed=["steered"])

    def table(self) -> Mapping[str, Any]:
        """One row for each layer and head: how spread out it is, and its weight on the overlay."""
        logs = np.log(self._weights, out=np.zeros_like(self._weights), where=self._weights > 0)
        entropy = -np.einsum("blhqk,blhqk->lh", self._weights, logs)
        layer, head = np.indices(entropy.shape).reshape(2, -1)
        queries = self._result._layout.real.sum()
        columns = {"layer": layer, "head": head, "entropy": entropy.ravel() / queries}
        if self._marked is not None:
            name = f"on_{self._marked[0].replace(' ', '_')}"
            columns[name] = self._shares(self._weights).ravel()
            if self._unsteered is not None:
                columns[f"{name}_unsteered"] = self._shares(self._unsteered).ravel()
        return columns

    def summary(self) -> list[str]:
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

    def digested(self) -> Mapping[str, np.ndarray]:
        return {"input_ids": self._result._ids()}


def _word_strip(result: Alignment, example: int) -> Strip:
    words = result.words[example]
    places = Places.of(
        len(words),
        example,
        chars=result._word_chars[example],
        tokens=result._word_columns[example],
        words=unit_ranges(np.arange(len(words))),
    )
    return Strip("Words", words, ["plain"] * len(words), places)
