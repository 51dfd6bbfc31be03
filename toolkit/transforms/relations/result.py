"""Relation matrices: cell [i, j] holds the relation from token i's span to token j's.

A result keeps one rectangle of cells for each relation, never the T×T matrix. `relation_cells`
settles who gets a contested cell; `relation_steps` tells the story.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from toolkit.core.arguments import as_batch, as_list, for_each, texts_of
from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.limits import check_size
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged, lengths_of
from toolkit.core.rectangles import contest
from toolkit.reports.calls import Call, Edit
from toolkit.reports.report import DIGESTED_CELLS, Step
from toolkit.tokens.layout import Overflow, Side, lay_out
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import probe_of
from toolkit.transforms.relations.cells import (
    areas,
    first_match,
    narrowest_last,
    word_spans,
)
from toolkit.transforms.relations.checking import checked_relations, listed_relations
from toolkit.transforms.relations.steps import relation_steps
from toolkit.transforms.result import Result


def relation_matrices(
    tokenizer: Any,
    texts: Any,
    relations: Any = None,
    *,
    names: Sequence[str] | None = None,
    binary: bool = False,
    collisions: Literal["narrowest", "first"] = "narrowest",
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "RelationMatrices":
    """Tokenize texts and place their relations, given as (head span, tail span, name).

    With BERT, "Bees make honey" and [((0, 4), (10, 15), "makes")] put id 1 where the rows of
    "Bees" meet the column of "honey". Ids count from 1 in the order of `names` (default: sorted).
    A contested cell goes to the relation with the fewest cells; `collisions="first"` is the rule
    of relation-aware BART checkpoints.
    """
    check_choice("collisions", collisions, ("narrowest", "first"))
    loaded = load_tokenizer(tokenizer)
    probe = probe_of(loaded)
    items, single = as_batch(texts, "texts")
    plain = texts_of(items)
    if isinstance(relations, Mapping) and len(items) == 1:
        single = True
    given = for_each(items, single, "relations", relations)
    listed = [listed_relations(row, example) for example, row in enumerate(given)]
    chars, kinds, known = checked_relations(listed, lengths_of(plain), names)

    tokens, repaired = tokenize(probe, plain, with_words=collisions == "first")
    ranges = tokens.tokens_of(Ragged(chars.values.reshape(-1, 2), 2 * chars.bounds))
    shared: dict[str, Any] = {
        "padding_side": padding_side,
        "max_length": max_length,
        "overflow": overflow,
    }
    arguments = {
        "texts": plain,
        "relations": listed,
        "names": None if names is None else known,
        "binary": binary,
        "collisions": collisions,
    }
    return RelationMatrices(
        tokenizer=loaded,
        texts=plain,
        call=Call(relation_matrices, tokenizer, arguments | shared),
        _probe=probe,
        _own_ids=tokens.ids,
        _layout=lay_out(probe, tokens.ids.lengths, **shared),
        _offsets=tokens.offsets,
        _repaired=repaired,
        _names=known,
        _binary=bool(binary),
        _chars=chars,
        _kinds=kinds,
        _own_ranges=chars.like(ranges.values.reshape(-1, 4)),
        _matches=_first_matches(tokens, plain, chars) if collisions == "first" else None,
    )


def _first_matches(tokens: Tokenized, texts: Sequence[str], chars: Ragged) -> list[np.ndarray]:
    return [
        first_match(word_spans(tokens.offsets[n], words, texts[n]), chars[n])
        for n, words in enumerate(tokens.word_ids)
    ]


def painted(shape: tuple[int, int], rectangles: np.ndarray, device: Any = "cpu") -> torch.Tensor:
    """B×T×T int64, from rows of (example, top, bottom, left, right, value) painted in order."""
    size = (*shape, shape[1])
    on_cpu = torch.device(device).type == "cpu"  # where NumPy's zeros and slices are far cheaper
    canvas: Any = (
        np.zeros(size, np.int64) if on_cpu else torch.zeros(size, dtype=torch.int64, device=device)
    )
    for example, top, bottom, left, right, value in rectangles.tolist():
        canvas[example, top:bottom, left:right] = value
    return torch.as_tensor(canvas)


def on_heads(matrix: torch.Tensor, num_heads: int, heads: Any) -> torch.Tensor:
    """B×H×T×T: each example's matrix on the chosen heads, and zeros on the others."""
    check_integer("num_heads", num_heads, 1)
    chosen = [check_integer("A head", h, 0) for h in as_list(heads, "heads", "a list, such as [0]")]
    if max(chosen, default=0) >= num_heads:
        raise InputError(
            f"There is no head {max(chosen)} among {num_heads}. Give 0 to {num_heads - 1}."
        )
    shape = (len(matrix), num_heads, *matrix.shape[1:])
    check_size(shape, matrix.element_size())
    mask = matrix.new_zeros(shape)
    mask[:, chosen] = matrix[:, None]
    return mask


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelationMatrices(Result):
    """Texts with directed relations between their tokens."""

    _names: tuple[str, ...]
    _binary: bool
    _chars: Ragged  # for each relation: head start and end, tail start and end
    _kinds: Ragged  # its index in the names
    _own_ranges: Ragged  # the same four numbers in own tokens
    _matches: list[np.ndarray] | None  # with collisions="first": what `first_match` found

    edits = (Edit("add_relation", "Add a relation", spans=2, needs_label=True),)

    @property
    def names(self) -> list[str]:
        """The relation names; `names[i]` has id `i + 1`, unless `binary`."""
        return list(self._names)

    def dense(self) -> torch.Tensor:
        """B×T×T ids, `[example, head token, tail token]`; 0 is no relation."""
        check_size((len(self), self._layout.width, self._layout.width), 8)
        return painted(self._layout.real.shape, self._with_ids(), self.device)

    def head_mask(self, num_heads: int, heads: Sequence[int] = (0,)) -> torch.Tensor:
        """B×H×T×T: the ids on the chosen attention heads, and zeros on the others."""
        return on_heads(self.dense(), num_heads, heads)

    def model_inputs(
        self,
        model: Any,
        *,
        heads: Sequence[int] | None = None,
        bias: Any = None,
        restrict: bool = False,
        check: bool = True,
    ) -> dict[str, Any]:
        """Keyword arguments that make the relations steer `heads` of an encoder.

        `bias` is added to the attention scores of related tokens: one number, one for each name,
        or a trainable tensor. `restrict` limits those heads to related tokens.
        """
        from toolkit.models.steering import steered_inputs

        self._check(check)
        return steered_inputs(self, model, heads=heads, bias=bias, restrict=restrict)

    def _as_columns(self, rows: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        return self._layout.columns(np.repeat(rows, 2), ranges.reshape(-1, 2)).reshape(-1, 4)

    @cached_property
    def _spans(self) -> Ragged:
        """Each relation's head and tail, as columns of the batch."""
        return self._chars.like(self._as_columns(self._chars.rows, self._own_ranges.values))

    @cached_property
    def _rectangles(self) -> np.ndarray:
        """Rows of (example, top, bottom, left, right, relation) in painting order."""
        if self._matches is None:
            relation = narrowest_last(self._spans.values)
            rows, cells = self._chars.rows[relation], self._spans.values[relation]
        else:
            found = np.concatenate([np.zeros((0, 5), np.int64), *self._matches])
            rows = np.repeat(np.arange(len(self)), lengths_of(self._matches))
            cells = self._as_columns(rows, found[:, :4])
            relation = found[:, 4] + self._chars.bounds[rows]
        return np.column_stack([rows, cells, relation])[areas(cells) > 0]

    @cached_property
    def _relation_ids(self) -> np.ndarray:
        return np.ones_like(self._kinds.values) if self._binary else self._kinds.values + 1

    def _with_ids(self) -> np.ndarray:
        return np.column_stack(
            [self._rectangles[:, :5], self._relation_ids[self._rectangles[:, 5]]]
        )

    @cached_property
    def _outcome(self) -> tuple[np.ndarray, np.ndarray]:
        """For each relation: the cells that it keeps, and one that it competes with, or -1."""
        order = narrowest_last(self._spans.values)
        by_example = self._spans.like(order[np.argsort(self._spans.rows[order], kind="stable")])
        kept, rivals = np.zeros((2, len(order)), np.int64)
        for relations in map(by_example.__getitem__, np.flatnonzero(by_example.lengths)):
            kept[relations], over = contest(self._spans.values[relations])
            rivals[relations] = np.where(over >= 0, relations[over], -1)
        if self._matches is not None:
            found = self._rectangles
            kept = np.bincount(found[:, 5], areas(found[:, 1:5]), len(order)).astype(np.int64)
        return kept, rivals

    def _describe(self, relation: int) -> str:
        example, chars = self._chars.rows[relation], self._chars.values[relation]
        name = self._names[self._kinds.values[relation]]
        return (
            f"{name!r} from {self._quote(example, chars[:2])} to {self._quote(example, chars[2:])}"
        )

    def find(self) -> Iterable[Finding]:
        yield from super().find()
        kept, rivals = self._outcome
        for relation in np.flatnonzero((kept == 0) | (rivals >= 0)).tolist():
            chars, spans = self._chars.values[relation], self._spans.values[relation]
            place = self._place(int(self._chars.rows[relation]), chars[:2], spans[:2])
            subject = f"The relation {self._describe(relation)}"
            if rivals[relation] >= 0:
                message = (
                    f"{subject} competes for cells with {self._describe(rivals[relation])}, and "
                    f"keeps {counted(kept[relation], 'cell')}."
                )
                yield Finding("relation_collision", "info", message, place)
            if kept[relation] == 0:
                message = f"{subject} has no cell: {self._why_lost(relation)}"
                yield Finding("relation_lost", "warning", message, place)

    def _why_lost(self, relation: int) -> str:
        if areas(self._own_ranges.values[[relation]]) == 0:
            return "one of its spans has no token. Check its offsets."
        if areas(self._spans.values[[relation]]) == 0:
            return "one of its spans was cut off. Raise max_length."
        if self._matches is not None:
            return "no token takes exactly its spans under collisions='first'. Try 'narrowest'."
        return "other relations took them all. Merge their names, or use one matrix for each."

    def _also_cut_off(self, example: int) -> list[str]:
        lost = (areas(self._own_ranges[example]) > 0) & (areas(self._spans[example]) == 0)
        return [counted(int(lost.sum()), "relation")]

    def edited_call(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        assert self.call is not None
        relations, names = list(self.call.arguments["relations"]), self.call.arguments["names"]
        relations[example] = [*relations[example], (tuple(spans[0]), tuple(spans[1]), label)]
        if names is not None and label not in names:
            names = (*names, label)
        return self.call.with_arguments(relations=relations, names=names)

    def story(self, example: int) -> list[Step]:
        return relation_steps(self, example)

    def _more_rows(self) -> dict[str, list[Any]]:
        """Rectangles in painting order, with names: ids made from one batch differ in the next."""
        found = self._rectangles[np.argsort(self._rectangles[:, 0], kind="stable")]
        cells = found[:, 1:5] - self._layout.begin[found[:, 0], None]
        rows = Ragged.from_lengths(cells, np.bincount(found[:, 0], minlength=len(self)))
        kinds = rows.like(self._kinds.values[found[:, 5]]).tolist()
        names = [[self._names[kind] for kind in row] for row in kinds]
        return {"relation_cells": rows.tolist(), "relation_names": names}

    def table(self) -> Mapping[str, Any]:
        """One row for each relation that was given, even one that kept no cell."""
        rows, chars = self._chars.rows.tolist(), self._chars.values.tolist()
        spans = self._spans.values.tolist()
        return {
            "example": self._chars.rows,
            "head": [self.texts[row][a:b] for row, (a, b, _, _) in zip(rows, chars, strict=True)],
            "name": [self._names[kind] for kind in self._kinds.values.tolist()],
            "tail": [self.texts[row][a:b] for row, (_, _, a, b) in zip(rows, chars, strict=True)],
            "id": self._relation_ids,
            "head_chars": [tuple(four[:2]) for four in chars],
            "tail_chars": [tuple(four[2:]) for four in chars],
            "head_tokens": [tuple(four[:2]) for four in spans],
            "tail_tokens": [tuple(four[2:]) for four in spans],
            "cells": self._outcome[0],
        }

    def summary(self) -> list[str]:
        count = counted(len(self._kinds.values), "relation")
        return [*super().summary(), f"{count}; names: {', '.join(self._names) or 'none'}"]

    def digested(self) -> Mapping[str, np.ndarray]:
        if len(self) * self._layout.width**2 > DIGESTED_CELLS:
            return {**super().digested(), "rectangles": self._with_ids()}
        dense = painted(self._layout.real.shape, self._with_ids(), self.device)
        return {**super().digested(), "dense": dense.cpu().numpy()}
