"""A model's real attention weights, with the mask or the relations laid over them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import torch

from toolkit.algorithms.alignment import word_ids
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding
from toolkit.core.ragged import Ragged
from toolkit.masks.drawing import HIDDEN, LATER, OPEN
from toolkit.masks.feed import Annotation, Feed, Source, is_source, paint
from toolkit.masks.user_batch import UserBatch
from toolkit.masks.user_mask import read_mask
from toolkit.models.forward import unwrapped
from toolkit.proofs.attention_weights import Weights, measured, padded
from toolkit.proofs.head_scores import SCORES_STEP, HeadScores, outlines, scores_of
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Strip, Table
from toolkit.reports.report import Panel, Report, Step, unlinked
from toolkit.reports.strips import id_strip, row_names, token_strip, word_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.loading import TokenizerLike

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OVERLAY = [OPEN, HIDDEN, LATER]


def attention(
    model: torch.nn.Module,
    result: Source | UserBatch,
    *,
    tokenizer: TokenizerLike | None = None,
    target: str | Iterable[str] | None = None,
    **options: object,
) -> "Attention":
    """Run a model and keep its attention weights. SDPA returns none, so the run is eager.

    Relations steer the model only if `heads`, `bias` or `restrict` is given.

    Args:
        model: a transformers model. An encoder-decoder gives its encoder's weights.
        result: a transform's result, or a dictionary of model arguments.
        tokenizer: for a dictionary, so that its tokens can be read and its padding told.
        target: for an encoder-decoder, the text that it writes for each row. That gives the
            decoder's weights and the cross attention too.
        options: those of the result's `model_inputs`.
    """
    model = unwrapped(model)
    source = result if is_source(result) else None
    if source is None and not isinstance(result, Mapping):
        raise InputError(
            f"result is {brief(result)}. Give the model first, then a transform's result, such "
            "as that of tk.privacy_masks, or a dictionary of model arguments."
        )
    tokenizer = getattr(result, "tokenizer", tokenizer)
    feed, weights = measured(model, result, tokenizer, target, options)
    return Attention(source, feed, type(model).__name__, weights)


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Report):
    """Weights by layer and head. They show where a head looks, which is not what matters to it."""

    _source: Source | None
    _feed: Feed
    _model_name: str
    _weights: Weights
    _score_choice: tuple[int, ...] = ()  # the relation and the direction that a figure shows

    @cached_property
    def weights(self) -> torch.Tensor:
        """B×L×H×T×T, `[example, layer, head, query, key]`, on the CPU. Padding's rows are 0."""
        layout = self._feed.tokens.layout
        corners = np.outer(layout.begin, [1, 1])
        return padded(self._weights.own, corners, (layout.width, layout.width))

    @property
    def word_weights(self) -> torch.Tensor:
        """B×L×H×W×W, if the words are known: subwords are averaged as queries, summed as keys.

        A row falls short of 1 by the weight on tokens of no word, such as [CLS].
        """
        if self._tokens.words is None:
            raise InputError(
                "Only an alignment has words, or relations whose examples have them. Give "
                "tk.attention tk.align_words(...)."
            )
        pooled = {row: self._pooled(row) for row in self._weights.own}
        return padded(pooled, np.zeros((len(pooled), 2), np.int64))

    @property
    def decoder_weights(self) -> torch.Tensor:
        """B×L×H×U×U, with a `target` of U tokens. Query `u` is the one that predicts token `u`."""
        rows = self._of_target(self._weights.decoder)
        return padded(rows, np.zeros((len(rows), 2), np.int64))

    @property
    def cross_weights(self) -> torch.Tensor:
        """B×L×H×U×T, with a `target`: from the decoder's queries onto the encoder's tokens."""
        rows = self._of_target(self._weights.cross)
        layout = self._feed.tokens.layout
        longest = max(map(len, self._weights.decoder_ids.values()))
        return padded(rows, np.outer(layout.begin, [0, 1]), (longest, layout.width))

    def head_scores(self) -> "pd.DataFrame":
        """How much each head follows each kind of relation: name, layer, head, forward, backward.

        `forward` is the weight from a relation's head span onto its tail span. It is summed over
        keys, and averaged over queries and then over that name's relations in all examples.
        `backward` is the same from tail to head, so in a treebank from a dependent to its head.
        """
        import pandas as pd

        return pd.DataFrame(self._checked_scores().table())

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        relation: str | None = None,
        direction: Literal["forward", "backward"] | None = None,
        **options: object,
    ) -> "Figure":
        """A figure of every head, of one, or of one relation's `head_scores` by layer and head.

        Args:
            ax: the axes to draw on. By default, a new figure of a fitting size.
            relation: the name whose scores to draw.
            direction: "forward" or "backward". By default, the one with the highest score.
            options: those of every report's `plot`, such as `layer`, `head` and `width`.
        """
        if relation is None and direction is None:
            return super().plot(ax, **cast(Any, options))
        chosen = replace(self, _score_choice=self._checked_scores().choice(relation, direction))
        vars(chosen).update(_annotation=self._annotation, _scores=self._scores)
        return Report.plot(chosen, ax, **cast(Any, {"step": SCORES_STEP, **options}))

    def _of_target(self, rows: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        if not rows:
            raise InputError("The decoder was not run. Give tk.attention a target= for each row.")
        return rows

    @cached_property
    def _annotation(self) -> Annotation | None:
        return self._feed.annotation() if self._feed.annotation else None

    @property
    def _tokens(self) -> TokenBatch:
        return self._feed.tokens if self._annotation is None else self._annotation.tokens

    @cached_property
    def _scores(self) -> HeadScores | None:
        if self._annotation is None:
            return None
        scores = scores_of(self._annotation, self._weights.own)
        return scores if scores.names else None

    def _checked_scores(self) -> HeadScores:
        if self._scores is None:
            raise InputError(
                "There are no relations to score the heads on. Give tk.attention the result of "
                "tk.relation_matrices, or the alignment of a treebank's sentences."
            )
        return self._scores

    def _pooled(self, row: int) -> np.ndarray:
        weights = self._weights.own[row]
        ranges = (self._tokens.word_columns[row] - self._tokens.layout.begin[row]).clip(0)
        owns = word_ids(ranges, weights.shape[-1])[:, None] == np.arange(len(ranges))
        sums = owns.astype(np.float32)
        return (sums / sums.sum(axis=0).clip(1)).T @ weights @ sums

    @cached_property
    def _marked(self) -> tuple[str, list[np.ndarray]] | None:
        """What the overlay marks, and those cells of each row, without the rows of padding."""
        feed = self._feed
        layout = feed.tokens.layout
        if feed.bias is not None:
            return "related tokens", _related_cells(feed.tokens, feed.bias.rectangles)
        cells = None
        if feed.mask is not None:
            cells = feed.mask.dense().numpy()
        elif feed.inputs is not None:
            given = feed.inputs.get("attention_mask")
            cells = read_mask(given, layout.shape, feed.inputs["input_ids"].device).cells
        if cells is None:
            return None
        hidden = ~cells & feed.real[:, :, None]
        rows = zip(hidden, layout.real, strict=True)
        return "masked cells", [own[np.ix_(real, real)] for own, real in rows]

    def _shares(self, weights: Mapping[int, np.ndarray]) -> np.ndarray:
        """L×H: the mean weight on marked cells, over the real queries that have one."""
        assert self._marked is not None
        cells = self._marked[1]
        total = np.sum([own[:, :, cells[row]].sum(axis=2) for row, own in weights.items()], axis=0)
        return total / max(sum(cells[row].any(axis=1).sum() for row in weights), 1)

    def _find_(self) -> Iterable[Finding]:
        return () if self._source is None else self._source.findings

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._feed.tokens)

    def _story_(self, example: int) -> list[Step]:
        tokens = self._tokens
        strip = token_strip(tokens, example)
        overlay = self._overlay(example, strip)
        steps = []
        own = self._steered(_heat_map("Attention", self._weights.own[example], strip, overlay))
        panels: list[Panel] = [own]
        sentence = "Each row shows how one token spreads its attention, in one layer and head."
        if self._weights.stock is not None:
            stock = _heat_map(
                "Attention with no steering", self._weights.stock[example], strip, overlay
            )
            stock = replace(stock, choice=own.choice)
            steps.append(Step("Stock model", "The model alone knows of no relation.", [stock]))
            panels.insert(0, self._effect(example, self._weights.stock))
            sentence = f"The relations steer {self._steered_names}. Later layers feel the change."
        steps.append(Step("Attention", sentence, panels))
        if tokens.words is not None:
            steps.append(self._words_step(example))
        if self._weights.cross:
            steps += self._target_steps(example, strip)
        steps[-1] = replace(steps[-1], main=True)
        if self._scores is not None:
            steps.append(self._scores.step(example, self._score_choice))
        return steps

    def _steered(self, matrix: DenseMatrix) -> DenseMatrix:
        if self._weights.steered is None:
            return matrix
        marked = np.tile(self._weights.steered, (len(matrix.values), 1))
        return replace(matrix, marked=marked, choice=(0, int(self._weights.steered.argmax())))

    @property
    def _steered_names(self) -> str:
        assert self._weights.steered is not None
        heads = [*map(str, np.flatnonzero(self._weights.steered))]
        if len(heads) in (0, len(self._weights.steered)):
            return "every head" if heads else "no head"
        return f"{'head' if len(heads) == 1 else 'heads'} {', '.join(heads)} of each layer"

    def _words_step(self, example: int) -> Step:
        words = word_strip(self._tokens, example)
        sentence = "A word's subwords are averaged as queries, and summed as keys."
        overlay = None
        if self._annotation is not None:
            overlay = outlines(self._annotation, example, words)
            sentence += " Each relation is outlined, in the row of its head."
        shown = _heat_map("Between words", self._pooled(example), words, overlay)
        return Step("Words", sentence, [self._steered(shown)])

    def _target_steps(self, example: int, strip: Strip) -> list[Step]:
        ids = self._weights.decoder_ids[example]
        read = id_strip(self._tokens.probe, ids, "Decoder")
        read = replace(read, places=unlinked(len(ids), example))
        read = replace(read, ids=None, pieces=None)  # it has no columns in the batch
        decoder = _heat_map("Decoder attention", self._weights.decoder[example], read)
        cross = replace(
            _heat_map("Cross attention", self._weights.cross[example], read),
            rows=replace(read, title="decoder"),
            columns=replace(strip, title="encoder"),
        )
        return [
            Step(
                "Decoder",
                "The decoder reads a start token and the target. Each token sees those before it.",
                [decoder],
            ),
            Step(
                "Cross attention",
                "Each row shows where the decoder looks in the input, to predict the next token.",
                [cross],
            ),
        ]

    def _overlay(self, example: int, strip: Strip) -> Matrix | None:
        """The matrix that the result's own story is about, or the mask of a user's batch."""
        if self._annotation is not None and self._feed.bias is None:
            return outlines(self._annotation, example, strip)
        if self._source is not None:
            main = [x.panels[-1] for x in self._source.steps(example) if x.main and x.panels]
            fitting = (x for x in main if isinstance(x, Matrix) and x.shape == (len(strip),) * 2)
            return next(fitting, None)
        if self._marked is None:
            return None
        hidden = self._marked[1][example]
        values = hidden.astype(np.uint8) + np.triu(hidden, 1)  # indices into _OVERLAY
        return DenseMatrix(title="Mask", rows=strip, columns=strip, legend=_OVERLAY, values=values)

    def _effect(self, example: int, unsteered: Mapping[int, np.ndarray]) -> Table:
        before = self._shares({example: unsteered[example]}).astype(float).round(3)
        after = self._shares({example: self._weights.own[example]}).astype(float).round(3)
        layer, head = np.indices(before.shape).reshape(2, -1)
        columns = {"layer": layer, "head": head, "stock": before.ravel(), "steered": after.ravel()}
        places = unlinked(len(layer), example)
        return Table("Weight on related tokens", columns, places, changed=["steered"])

    def _table_(self) -> Mapping[str, Any]:
        """One row for each layer and head: how spread out it is, and its weight on the overlay."""
        own = self._weights.own
        entropy = np.sum([_entropy(weights) for weights in own.values()], axis=0)
        layer, head = np.indices(entropy.shape).reshape(2, -1)
        queries = self._feed.real.sum()
        columns = {"layer": layer, "head": head, "entropy": entropy.ravel() / queries}
        if self._marked is not None:
            name = f"on_{self._marked[0].replace(' ', '_')}"
            columns[name] = self._shares(own).ravel()
            if self._weights.stock is not None:
                columns[f"{name}_unsteered"] = self._shares(self._weights.stock).ravel()
        if self._weights.steered is not None:
            columns["steered"] = self._weights.steered[head]
        return columns

    def _summary_(self) -> list[str]:
        batch, width = self._feed.tokens.layout.shape
        layers, heads = self._weights.own[0].shape[:2]
        lines = [
            f"Attention: {counted(batch, 'example')} × {counted(width, 'token')}, "
            f"{self._model_name}, {counted(layers, 'layer')} × {counted(heads, 'head')}"
        ]
        if self._weights.cross:
            longest = max(map(len, self._weights.decoder_ids.values()))
            lines.append(f"with decoder and cross attention, for {counted(longest, 'token')}")
        if self._marked is None:
            return lines
        shares = self._shares(self._weights.own)
        if self._weights.stock is None or self._weights.steered is None:
            return [*lines, f"most weight of any head on {self._marked[0]}: {shares.max():.2f}"]
        stock = self._shares(self._weights.stock)
        # Only in the first layer is a change in a head's weights the work of its own bias.
        return lines + [
            f"layer 0, head {head}: weight on related tokens {stock[0, head]:.2f} → "
            f"{shares[0, head]:.2f}"
            for head in np.flatnonzero(self._weights.steered)
        ]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {"input_ids": self._feed.tokens.padded_ids()}


def _heat_map(
    title: str, values: np.ndarray, axis: Strip, overlay: Matrix | None = None
) -> DenseMatrix:
    layers, heads = values.shape[:2]
    return DenseMatrix(
        title=title,
        rows=replace(axis, title="query"),
        columns=replace(axis, title="key"),
        legend=[],
        values=values,
        selectors={"layer": [*map(str, range(layers))], "head": [*map(str, range(heads))]},
        unit="attention weight",
        overlay=overlay,
        at_a_glance=True,
    )


def _related_cells(tokens: TokenBatch, rectangles: np.ndarray) -> list[np.ndarray]:
    """For each row, flags on the cells among its real tokens that a relation has."""
    layout = tokens.layout
    ordered = rectangles[rectangles[:, 0].argsort(kind="stable")]
    rows = Ragged.from_lengths(ordered, np.bincount(ordered[:, 0], minlength=len(tokens)))
    cells = []
    for row, (begin, length) in enumerate(zip(layout.begin, layout.lengths, strict=True)):
        own = rows[row] - np.array([row, begin, begin, begin, begin, 0])
        cells.append(paint((1, length), own)[0].numpy() > 0)
    return cells


def _entropy(weights: np.ndarray) -> np.ndarray:
    """L×H, summed over the queries."""
    logs = np.log(weights, out=np.zeros_like(weights), where=weights > 0)
    return -np.einsum("lhqk,lhqk->lh", weights, logs)
