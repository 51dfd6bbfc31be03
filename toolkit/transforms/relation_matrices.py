"""Relation matrices: cell [i, j] holds the relation from token i's span to token j's.

A result keeps one rectangle of cells for each relation, never the T×T matrix. `relation_cells`
settles who gets a contested cell, and what became of each relation.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
import torch

from toolkit.core import sample_texts
from toolkit.core.arguments import checked_names, example_words, given_or_own, texts_of
from toolkit.core.errors import InputError, check_choice, counted
from toolkit.core.example import Example, Relation
from toolkit.core.findings import Finding
from toolkit.core.limits import check_size
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged, lengths_of
from toolkit.core.types import Overflow, Side, Texts
from toolkit.masks.feed import Bias, Feed, feed_of, on_heads, paint
from toolkit.records.transform_input import one_or_many
from toolkit.records.values import as_triple
from toolkit.reports import notations
from toolkit.reports.calls import Call, Edit, declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.relation_cells import PlacedRelations, first_match, word_spans
from toolkit.transforms.relation_inputs import (
    checked_relations,
    from_word_numbers,
    listed_relations,
    with_words,
)
from toolkit.transforms.relation_steps import relation_steps
from toolkit.transforms.result import Result

Relations = Iterable[Relation] | Mapping[Any, Mapping[Any, str]]
Weights = float | Mapping[str, float] | Sequence[float] | torch.Tensor | None


def _listed(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    (items, single), relations = one_or_many(arguments["texts"], "texts"), arguments["relations"]
    if arguments["unit"] == "words" and not single and _is_one_sentence(items, relations):
        return [items], True
    return items, single or (isinstance(relations, Mapping) and len(items) == 1)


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
    listed=_listed,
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
    """
    check_choice("collisions", collisions, ("narrowest", "first"))
    check_choice("unit", unit, ("characters", "words"))
    probe, examples = probe_of(tokenizer), cast(list[Example], texts)
    given = given_or_own(relations, examples, "relations")
    listed = [listed_relations(row, number) for number, row in enumerate(given)]
    for number, example in enumerate(examples := examples.copy()):
        if unit == "words" or (example.text is None and example_words(example) is not None):
            examples[number] = with_words(example, number)
            listed[number] = from_word_numbers(listed[number], examples[number], number)
    plain = texts_of(examples)
    words = [example if example.words and example.word_spans else None for example in examples]
    chars, kinds, known = checked_relations(listed, lengths_of(plain), names)

    tokens, repaired = tokenize(probe, plain, with_words=collisions == "first")
    ranges = tokens.tokens_of(Ragged(chars.values.reshape(-1, 2), 2 * chars.bounds))
    batch = TokenBatch(
        probe=probe,
        own_ids=tokens.ids,
        layout=lay_out(
            probe,
            tokens.ids.lengths,
            padding_side=padding_side,
            max_length=max_length,
            overflow=overflow,
        ),
        texts=plain,
        offsets=tokens.offsets,
        repaired=repaired,
    )
    matches = _first_matches(tokens, plain, chars) if collisions == "first" else None
    own_ranges = chars.like(ranges.values.reshape(-1, 4))
    return RelationMatrices(
        tokenizer=tokenizer,
        tokens=batch,
        _placed=PlacedRelations(
            batch, known, bool(binary), chars, kinds, own_ranges, matches, words
        ),
    )


def _is_one_sentence(items: Sequence[Any], relations: Any) -> bool:
    """A list of strings is a sentence's words, unless each has a list of relations of its own."""
    if not items or not all(isinstance(item, str) for item in items):
        return False
    if isinstance(relations, list | tuple) and relations:
        first = as_triple(relations[0])
        return first is not None and isinstance(first[2], str)
    return isinstance(relations, Mapping) or not any(" " in item for item in items)


def _first_matches(tokens: Tokenized, texts: Sequence[str], chars: Ragged) -> list[np.ndarray]:
    return [
        first_match(word_spans(tokens.offsets[n], words, texts[n]), chars[n])
        for n, words in enumerate(tokens.word_ids)
    ]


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
            heads: the attention heads to steer. By default, head 0.
            bias: what is added to the scores of related tokens: one number, one for each name, or a
                trainable tensor. By default 1, or 0 with `restrict`.
            restrict: let those heads see only related tokens, and each token itself.
            check: whether to refuse a result that has an error finding.
        """
        from toolkit.models.inputs import model_inputs

        feed = feed_of(self, check)
        return model_inputs(feed.steered(heads, bias, restrict), model)

    def _feed_(self) -> Feed:
        placed = self._placed
        rectangles = placed.with_ids(binary=False)
        return Feed(self.tokens, bias=Bias(rectangles, placed.names, placed.binary))

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        # In painting order, and with names: ids made from one batch would differ in the next.
        placed = self._placed
        found = placed.rectangles[np.argsort(placed.rectangles[:, 0], kind="stable")]
        cells = found[:, 1:5] - self.tokens.layout.begin[found[:, 0], None]
        rows = Ragged.from_lengths(cells, np.bincount(found[:, 0], minlength=len(self)))
        kinds = rows.like(placed.kinds.values[found[:, 5]]).tolist()
        names = [[placed.names[kind] for kind in row] for row in kinds]
        own = {"relation_cells": rows.tolist(), "relation_names": names}
        return super().to_dict(check=check) | own

    def _find_(self) -> Iterable[Finding]:
        return [
            *token_findings(self.tokens, also_lost=self._placed.cut_off),
            *self._placed.findings(),
            *self._placed.edge_findings(),
        ]

    def _edited_call_(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        assert self.call is not None
        # Every text's relations are written out in characters, which is what an edit counts.
        placed, names = self._placed, self.call.arguments["names"]
        kinds, chars = placed.kinds.tolist(), placed.chars.tolist()
        relations = [
            [((a, b), (c, d), placed.names[kind]) for (a, b, c, d), kind in zip(*row, strict=True)]
            for row in zip(chars, kinds, strict=True)
        ]
        (a, b), (c, d) = spans
        relations[example].append(((a, b), (c, d), label))
        if names is not None and label not in names:
            names = [*names, label]
        pairs = zip(self.call.arguments["texts"], placed.words, strict=True)
        texts = [given if words is None else words for given, words in pairs]
        return self.call.with_arguments(
            texts=texts, relations=relations, names=names, unit="characters"
        )

    def _story_(self, example: int) -> list[Step]:
        return relation_steps(self._placed, example)

    def _table_(self) -> Mapping[str, Any]:
        """One row for each relation that was given, even one that kept no cell."""
        placed = self._placed
        rows, chars = placed.chars.rows.tolist(), placed.chars.values.tolist()
        spans = placed.spans.values.tolist()
        return {
            "example": placed.chars.rows,
            "head": [self.texts[row][a:b] for row, (a, b, _, _) in zip(rows, chars, strict=True)],
            "name": [placed.names[kind] for kind in placed.kinds.values.tolist()],
            "tail": [self.texts[row][a:b] for row, (_, _, a, b) in zip(rows, chars, strict=True)],
            "id": np.where(placed.binary, 1, placed.kinds.values + 1),
            "head_chars": [tuple(four[:2]) for four in chars],
            "tail_chars": [tuple(four[2:]) for four in chars],
            "head_tokens": [tuple(four[:2]) for four in spans],
            "tail_tokens": [tuple(four[2:]) for four in spans],
            "cells": placed.outcome[0],
        }

    def _summary_(self) -> list[str]:
        count = counted(len(self._placed.kinds.values), "relation")
        return [*super()._summary_(), f"{count}; names: {', '.join(self.names) or 'none'}"]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {**super()._arrays_(), "relations": self._placed.with_ids(self._placed.binary)}
