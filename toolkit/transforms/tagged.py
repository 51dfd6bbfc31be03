"""Reading a model's predictions for a batch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, counted
from toolkit.core.places import NONE
from toolkit.core.tags import Entity, are_tags, entities_in, strictness_of
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.windows import example_rows


def predicted_ids(
    predictions: Any, shape: tuple[int, int], names: Sequence[str] | None
) -> np.ndarray:
    """B×T label ids, from those or from B×T×C scores."""
    try:
        given = torch.as_tensor(predictions).detach()
    except (TypeError, ValueError, RuntimeError):
        given = torch.zeros(())
    if given.shape[:2] != shape or given.ndim != 2 + given.is_floating_point():
        raise InputError(
            f"predictions is {brief(predictions)}. Give {shape[0]} × {shape[1]} label ids, or "
            f"{shape[0]} × {shape[1]} × C scores, padded as input_ids is."
        )
    if given.ndim == 3 and names and given.shape[2] != len(names):
        raise InputError(
            f"predictions has {counted(given.shape[2], 'score')} for each token, and there are "
            f"{len(names)} label_names. Give the names that the model knows."
        )
    return (given.argmax(-1) if given.ndim == 3 else given).cpu().numpy()


def by_example(tokens: TokenBatch, rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """From a value for each row's words to one for each example's."""
    return [[*chain(*rows[x.start : x.stop])] for x in example_rows(tokens)]


@dataclass(frozen=True, eq=False)
class Tagged:
    tokens: TokenBatch
    labels: Sequence[Sequence[Any]] | None  # for each row's words
    names: Sequence[str]
    least_strictness: int

    @cached_property
    def tags(self) -> list[list[Any]] | None:
        """Each example's labels by name, if they mark entities."""
        if self.labels is None or not are_tags(self.names or {*chain(*self.labels)}):
            return None
        named = dict(enumerate(self.names))
        return by_example(self.tokens, [[named.get(x, x) for x in row] for row in self.labels])

    @cached_property
    def strictness(self) -> int:
        """With no gold entity to tell IOB1 by, names with a B- are read as BIO."""
        has_entities = any(tag not in ("O", NONE) for row in self.tags or () for tag in row)
        rows = self.tags if self.tags and has_entities else [[name] for name in self.names]
        return max(self.least_strictness, strictness_of(rows, self.names))

    def texts(self) -> list[tuple[str, np.ndarray]]:
        """Each example's text, and its words' characters."""
        assert self.tokens.words is not None
        values, bounds = self.tokens.words.chars.values, self.tokens.words.chars.bounds
        return [
            (self.tokens.texts[rows.start], values[bounds[rows.start] : bounds[rows.stop]])
            for rows in example_rows(self.tokens)
        ]

    def gold(self) -> list[list[Entity]]:
        """Each example's entities, which count its words."""
        rows = self.tags or [[]] * len(example_rows(self.tokens))
        return [entities_in(tags, self.strictness) for tags in rows]

    def predicted(self, rows: Sequence[Sequence[Any]]) -> list[list[Entity]]:
        """The same for each row's predicted tags. A word that the loss skips is skipped here."""
        if self.labels is not None:
            rows = [
                [None if gold == NONE else tag for tag, gold in zip(*both, strict=True)]
                for both in zip(rows, self.labels, strict=True)
            ]
        return [entities_in(tags, self.strictness) for tags in by_example(self.tokens, rows)]


OPENS, CLOSES = 1, 2
_EDGES = {"I": 0, "M": 0, "B": OPENS, "E": CLOSES, "L": CLOSES, "S": 3, "U": 3}
_TAG = re.compile(r"([BIMELSU])([-_].+)?")


class Tags:
    """The tags among label names, in BIO, BIOES, BILOU or BMES. Other names never change."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        # A bare "S" is a tag only where every name is one, as in word segmentation.
        only_tags = "B" in names and all(name == "O" or _TAG.fullmatch(name) for name in names)
        self.parts = {
            number: (_EDGES[found[1]], found[2] or "")
            for number, name in enumerate(names)
            if (found := _TAG.fullmatch(name)) and (found[2] or only_tags)
        }
        self.numbers = {parts: number for number, parts in self.parts.items()}

    def over_subwords(self, ids: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """From each subword's word's label, and whether it is that word's first or last."""
        keys, inverse = np.unique(ids * 4 + first * OPENS + last * CLOSES, return_inverse=True)
        return np.array([self._part(*divmod(key, 4)) for key in keys.tolist()], np.int64)[inverse]

    def of_word(self, first: int, last: int) -> int:
        """The way back: the first subword's tag, which closes its entity if the last one's does."""
        if first not in self.parts or last not in self.parts:
            return first
        edges, kind = self.parts[first]
        return self.numbers.get((edges | self.parts[last][0] & CLOSES, kind), first)

    def _part(self, number: int, allowed: int) -> int:
        if number not in self.parts or self.parts[number][0] & ~allowed == 0:
            return number
        edges, kind = self.parts[number]
        wanted = edges & allowed, kind
        if wanted not in self.numbers and kind.startswith("-"):
            letter = "IBL"[wanted[0]] if self.names[number][0] == "U" else "IBE"[wanted[0]]
            raise InputError(
                f"With how='all', {self.names[number]!r} continues as {letter + kind!r}, which is "
                "not in label_names. Add it, or use how='first'."
            )
        return self.numbers.get(wanted, number)
