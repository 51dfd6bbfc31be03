"""Tags over a word's subwords, so that the subwords mark the same entities as the words did.

A tag may open an entity, close one, do both or do neither. Only a word's first subword may open,
and only its last may close: S-LOC over three subwords is B-LOC, I-LOC, E-LOC.
"""

import re
from collections.abc import Sequence

import numpy as np

from toolkit.core.errors import InputError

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
