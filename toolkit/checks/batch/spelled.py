"""The text that a batch's ids spell, and where tokenizing it again would cut it otherwise.

All real tokens of the batch are numbered from end to end, so that one array operation serves
every row and every packed document.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from toolkit.core.ragged import Ragged, expand, lengths_of, running_total
from toolkit.reports.differences import blocks_of
from toolkit.tokens.offsets import tokenize_ids
from toolkit.tokens.probe import Probe


class Recut(NamedTuple):
    """Tokens from `start` to `end`, whose text the tokenizer itself cuts into `ids`."""

    start: int
    end: int
    ids: np.ndarray


@dataclass(frozen=True, eq=False)
class SpelledText:
    """`ids` has a row for each document. `edges` has the byte where each token starts."""

    probe: Probe
    included: np.ndarray  # B×T
    ids: Ragged
    text: bytes
    edges: np.ndarray

    @classmethod
    def of(cls, probe: Probe, ids: np.ndarray, included: np.ndarray, opens: np.ndarray) -> Self:
        """From the `included` ones of B×T ids. A document starts wherever `opens` is true."""
        values = ids[included]
        pieces = probe.text_pieces(values.tolist())
        documents = Ragged(values, np.append(np.flatnonzero(opens[included]), len(values)))
        return cls(probe, included, documents, b"".join(pieces), running_total(lengths_of(pieces)))

    @cached_property
    def cells(self) -> np.ndarray:
        """N×2: each token's row and column."""
        return np.argwhere(self.included)

    @cached_property
    def documents(self) -> list[tuple[int, bytes]]:
        """Each document's first byte, and its text."""
        return [(a, self.text[a:b]) for a, b in pairwise(self.edges[self.ids.bounds].tolist())]

    def between(self, start: int, end: int) -> bytes:
        return self.text[self.edges[start] : self.edges[end]]

    def token_at(self, byte: np.ndarray | int) -> np.ndarray:
        return self.edges.searchsorted(byte, side="right") - 1

    def painted(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """A flag for each token, true inside these ranges."""
        flags = np.zeros(len(self.ids.values), bool)
        flags[expand(starts, np.maximum(starts, ends)).values] = True
        return flags

    def table(self, flags: np.ndarray) -> np.ndarray:
        """A flag for each token, as B×T."""
        table = np.zeros(self.included.shape, bool)
        table[self.included] = flags
        return table

    def recuts(self) -> Iterator[Recut]:
        """Only stretches that spell the same both ways, since spelling can lose something."""
        texts = [text.decode(errors="replace") for _, text in self.documents]
        again = tokenize_ids(self.probe, texts)
        if np.array_equal(again.values, self.ids.values):
            return
        for document, first in enumerate(self.ids.bounds[:-1].tolist()):
            fed = self.ids[document]
            own = again[document]
            for tag, i, j, k, m in blocks_of(fed.tolist(), own.tolist()):
                written = self.between(first + i, first + j)
                if tag == "replace" and written == spell(self.probe, own[k:m]):
                    yield Recut(first + i, first + j, own[k:m])


def spell(probe: Probe, ids: np.ndarray | list[int]) -> bytes:
    """The UTF-8 of these tokens, with their white space."""
    return b"".join(probe.text_pieces(np.asarray(ids, np.int64).tolist()))
