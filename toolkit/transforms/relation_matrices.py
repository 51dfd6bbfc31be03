"""`relation_matrices`: cell [i, j] holds the relation from token i's span to token j's.

A result keeps one rectangle of cells for each relation, and never the T×T matrix. The algorithm is
in `algorithms.relations`, and the story in `stories.relation_matrices`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import torch

from toolkit.algorithms import relations as algorithm
from toolkit.algorithms.ranges import run_numbers
from toolkit.algorithms.rectangles import contest
from toolkit.core import sample_texts
from toolkit.core.arguments import checked_names, checked_spans, texts_of
from toolkit.core.errors import InputError, check_choice, counted
from toolkit.core.example import Example, Relation
from toolkit.core.findings import Finding
from toolkit.core.limits import check_size
from toolkit.core.places import Span
from toolkit.core.ragged import ByRow, Ragged, lengths_of
from toolkit.core.stored_columns import stored_column
from toolkit.core.types import Overflow, Side, Texts
from toolkit.masks.feed import Annotation, Bias, Feed, feed_of, on_heads, paint
from toolkit.reports import notations
from toolkit.reports.calls import Call, Edit, declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import TokenBatch, Words
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import probe_of
from toolkit.transforms.inputs.relations import checked_relations, listed_texts, read_relations
from toolkit.transforms.inputs.treebanks import with_note_on_parting
from toolkit.transforms.result import Result
from toolkit.transforms.stories import relation_matrices as story

Relations = Iterable[Relation] | Mapping[Any, Mapping[Any, str]]
Numbers = float | Sequence[float] | torch.Tensor
Weights = Numbers | Sequence[Numbers] | Mapping[str, Numbers] | None


def _fixed_names(options: Mapping[str, Any]) -> tuple[tuple[str, ...] | None, bool]:
    if options["names"] is None and not options["binary"]:
        raise InputError(
            "A collator needs the relation names=, or binary=True: ids guessed from one batch "
            "would differ in the next. Pass every relation of your task, in a fixed order."
        )
    names = None if options["names"] is None else checked_names(options["names"], "names")
    return names, bool(options["binary"])


def _joins_words_once(example: Example) -> bool:
    """Whether each relation is between two words, and no two are between the same.

    Such relations, as in a parse, each have cells of their own if each word has tokens of its own.
    """
    if example.word_spans is None or not isinstance(relations := example.relations, list):
        return False
    try:
        words = set(example.word_spans)
        pairs = {
            (head, tail)
            for head, tail, name in relations
            if head in words and tail in words and type(name) is str
        }
    except (TypeError, ValueError):
        return False
    return len(pairs) == len(relations)


@declared(
    reads=("text", "words"),
    per_example=("relations",),
    listed=listed_texts,
    fits=lambda example: example.relations is not None and len(example.relations) > 0,
    rank=70,
    is_implied=_joins_words_once,
    relations=_fixed_names,
    sample={"texts": sample_texts.RELATION_TEXT, "relations": sample_texts.RELATIONS},
    notations={"relations": (notations.ARROWS,)},
)
def relation_matrices(
    tokenizer: TokenizerLike,
    texts: Texts | Iterable[Iterable[str]],
    relations: Relations | Iterable[Relations] | None = None,
    *,
    names: Sequence[str] | None = None,
    binary: bool = False,
    collisions: Literal["narrowest", "first"] = "narrowest",
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Overflow = "error",
    unit: Literal["characters", "words"] = "characters",
    as_written: bool = False,
) -> "RelationMatrices":
    """Tokenize texts and place their relations.

    With BERT, "Bees make honey" and [((0, 4), (10, 15), "makes")] put id 1 where the rows of
    "Bees" meet the column of "honey".

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        texts: one text or many. Each is a string or a `tk.Example`.
        relations: for each text, (head span, tail span, name) in characters, or
            `{head: {tail: name}}`.
        names: every relation name, in the order of their ids from 1. By default, sorted.
        binary: give every relation the id 1.
        collisions: who gets a contested cell. "narrowest" is the relation with the fewest cells,
            and "first" is the rule of relation-aware BART checkpoints.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error" or "truncate".
        unit: what the spans count. With "words", a text may be a list of words, and a string is
            parted at white space. Words that come with no text are always counted.
        as_written: feed a treebank's sentence as it is written. By default each of its words gets
            tokens of its own, as in `align_words`, and the relations move with their words.
    """
    check_choice("collisions", collisions, ("narrowest", "first"))
    check_choice("unit", unit, ("characters", "words"))
    probe = probe_of(tokenizer)
    written = cast("list[Example]", texts)
    examples, listed = read_relations(probe, written, relations, unit, as_written)
    plain = texts_of(examples)
    chars, kinds, known = checked_relations(listed, lengths_of(plain), names)

    found = tokenize(probe, plain, with_words=collisions == "first")
    layout = lay_out(
        probe,
        found.ids.lengths,
        padding_side=padding_side,
        max_length=max_length,
        overflow=overflow,
    )
    tokens = TokenBatch.of_tokenized(found, layout)
    heads_and_tails = found.tokens_of(Ragged(chars.values.reshape(-1, 2), 2 * chars.bounds))
    matches = None
    if collisions == "first":
        matches = []
        for row, word_ids in enumerate(found.word_ids):
            offsets = found.offsets[row].tolist()
            words = algorithm.token_word_spans(offsets, word_ids, plain[row])
            matches.append(algorithm.first_match(words, chars[row]))
    placed = PlacedRelations(
        tokens=tokens,
        names=known,
        binary=bool(binary),
        chars=chars,
        kinds=kinds,
        own_ranges=chars.like(heads_and_tails.values.reshape(-1, 4)),
        matches=matches,
        words=[example if example.words and example.word_spans else None for example in examples],
    )
    return RelationMatrices(tokenizer=tokenizer, tokens=tokens, _placed=placed)


@dataclass(eq=False)
class PlacedRelations(ByRow):
    """A batch's relations, which are numbered through all of its rows.

    Attributes:
        chars: each relation's head start and end, and its tail start and end.
        kinds: the index of each relation's name in `names`.
        own_ranges: the same four numbers as in `chars`, counted in the text's tokens.
        matches: with collisions="first", what `first_match` found in each row.
        words: each row's example, if its words and their spans are known.
    """

    tokens: TokenBatch
    names: tuple[str, ...]
    binary: bool
    chars: Ragged
    kinds: Ragged
    own_ranges: Ragged
    matches: list[np.ndarray] | None
    words: list[Example | None]

    def _as_columns(self, rows: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        return self.tokens.layout.columns(rows.repeat(2), ranges.reshape(-1, 2)).reshape(-1, 4)

    @cached_property
    def spans(self) -> Ragged:
        """Each relation's head and tail, as columns of the batch."""
        return self.chars.like(self._as_columns(self.chars.rows, self.own_ranges.values))

    @cached_property
    def rectangles(self) -> np.ndarray:
        """Rows of (example, top, bottom, left, right, relation) in painting order."""
        if self.matches is None:
            relations = algorithm.painting_order(self.spans.values)
            rows = self.chars.rows[relations]
            cells = self.spans.values[relations]
        else:
            found = np.concatenate([np.zeros((0, 5), np.int64), *self.matches])
            rows = run_numbers(lengths_of(self.matches))
            cells = self._as_columns(rows, found[:, :4])
            relations = found[:, 4] + self.chars.bounds[rows]
        rectangles = np.concatenate([rows[:, None], cells, relations[:, None]], axis=1)
        return rectangles[algorithm.areas(cells) > 0]

    def with_ids(self, binary: bool) -> np.ndarray:
        """The rectangles, each with its id in place of its relation."""
        rectangles = self.rectangles.copy()
        rectangles[:, 5] = 1 if binary else self.kinds.values[rectangles[:, 5]] + 1
        return rectangles

    def annotation(self) -> Annotation:
        tokens = self.tokens
        examples = [example for example in self.words if example is not None]
        if len(examples) == len(tokens) and isinstance(tokens.offsets, Ragged):
            rows = [example.word_spans or () for example in examples]
            chars = checked_spans(rows, lengths_of(tokens.texts), "word span", "character")
            found = Tokenized(tokens.probe, tokens.texts, tokens.own_ids, tokens.offsets)
            words = [list(example.words or ()) for example in examples]
            tokens = replace(tokens, words=Words(words, chars, found.tokens_of(chars)))
        return Annotation(tokens, self.spans, self.kinds, self.names)

    @cached_property
    def outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """For each relation: how many cells it keeps, and one that it competes with, or -1."""
        order = algorithm.painting_order(self.spans.values)
        by_row = self.spans.like(order[np.argsort(self.chars.rows[order], kind="stable")])
        kept, rivals = np.zeros((2, len(order)), np.int64)
        for row in np.flatnonzero(by_row.lengths).tolist():
            relations = by_row[row]
            kept[relations], over = contest(self.spans.values[relations])
            rivals[relations] = np.where(over >= 0, relations[over], -1)
        if self.matches is not None:
            areas = algorithm.areas(self.rectangles[:, 1:5])
            kept = np.bincount(self.rectangles[:, 5], areas, len(order)).astype(np.int64)
        return kept, rivals


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelationMatrices(Result):
    """Texts with directed relations between their tokens."""

    _placed: PlacedRelations

    edits = (Edit("add_relation", "Add a relation", spans=2, needs_label=True),)

    @property
    def names(self) -> list[str]:
        """The relation names; `names[i]` has id `i + 1`, unless `binary`."""
        return list(self._placed.names)

    def dense(self) -> torch.Tensor:
        """B×T×T ids, `[example, head token, tail token]`; 0 is no relation."""
        layout = self.tokens.layout
        check_size((*layout.shape, layout.width), 8)
        return paint(layout.shape, self._placed.with_ids(self._placed.binary), self.device)

    def head_mask(self, num_heads: int, heads: Sequence[int] = (0,)) -> torch.Tensor:
        """B×H×T×T, where H is `num_heads`: the ids on the chosen `heads`, and zeros on the rest."""
        return on_heads(self.dense(), num_heads, heads)

    def model_inputs(
        self,
        model: torch.nn.Module,
        *,
        heads: Sequence[int] | None = None,
        bias: Weights = None,
        restrict: bool = False,
        check: bool = True,
    ) -> dict[str, Any]:
        """Keyword arguments that make the relations steer an encoder.

        Args:
            model: a transformers encoder or encoder-decoder. The tensors are put on its device.
            heads: the attention heads to steer. By default head 0, or all if `bias` has rows.
            bias: what is added to the scores of related tokens: one number, one for each name, or a
                row of those for each of `heads`. A tensor can be trained. By default 1, or 0 with
                `restrict`.
            restrict: let those heads see only related tokens, and each token itself.
            check: whether to refuse a result that has an error finding.
        """
        from toolkit.models.inputs import model_inputs

        feed = feed_of(self, check)
        return model_inputs(feed.steered(heads, bias, restrict), model)

    def _feed_(self) -> Feed:
        placed = self._placed
        rectangles = placed.with_ids(binary=False)
        bias = Bias(rectangles, placed.names, placed.binary)
        return Feed(self.tokens, bias=bias, annotation=placed.annotation)

    def _rows_(self) -> dict[str, list[Any]]:
        # In painting order, and with names: ids made from one batch would differ in the next.
        placed = self._placed
        found = placed.rectangles[np.argsort(placed.rectangles[:, 0], kind="stable")]
        cells = found[:, 1:5] - self.tokens.layout.begin[found[:, 0], None]
        rows = Ragged.from_lengths(cells, np.bincount(found[:, 0], minlength=len(self)))
        names = rows.like(np.array(placed.names, str)[placed.kinds.values[found[:, 5]]])
        own = {"relation_cells": stored_column(rows), "relation_names": stored_column(names)}
        return super()._rows_() | own

    def _find_(self) -> Iterable[Finding]:
        return story.findings(self._placed)

    def _edited_call_(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        assert self.call is not None
        head, tail = spans
        return story.with_relation(self.call, self._placed, example, (head, tail, label))

    def _story_(self, example: int) -> list[Step]:
        steps = story.steps(self._placed, example)
        return with_note_on_parting(steps, self._inputs_.examples[example], self.texts[example])

    def _table_(self) -> Mapping[str, Any]:
        return story.table(self._placed)

    def _summary_(self) -> list[str]:
        count = counted(len(self._placed.kinds.values), "relation")
        return [*super()._summary_(), f"{count}; names: {', '.join(self.names) or 'none'}"]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {**super()._arrays_(), "relations": self._placed.with_ids(self._placed.binary)}
