"""Words' labels read as the tags of entities. An example's rows are joined, since one may cross."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from toolkit.core.places import NONE
from toolkit.core.tags import Entity, are_tags, entities_in, strictness_of
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.entities.windows import example_rows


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
