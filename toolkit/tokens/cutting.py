"""Tokenizing a text in pieces, so that no token crosses a cut.

A separator token stands at each cut, which costs half as much as making each piece a text. Some
tokenizers put a space before every piece, as before a text: "Bo|," would read "Bo ,". For those, a
rare letter is glued to the piece's start. It takes that space, and both are removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from weakref import WeakKeyDictionary

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, pre_tokenizers

from toolkit.algorithms.ranges import running_total
from toolkit.core.errors import InputError
from toolkit.core.ragged import Ragged, bounds_of
from toolkit.tokens.offsets import read_encodings
from toolkit.tokens.pieces import piece_bytes
from toolkit.tokens.probe import Probe

_UNASSIGNED = range(0x10FFFF, 0x3FFFF, -1)
_RARE_LETTERS = range(0x2A6D6, 0x1FFFF, -1)
_WORDS_A_TEXT = 128
_cutters: WeakKeyDictionary[Probe, dict[str, "Cutter"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Cutter:
    """A tokenizer that cuts at `separator`. The other marks are empty where it needs none."""

    backend: Tokenizer
    separator: str
    glue: str = ""  # starts a piece that must get no space
    guard: str = ""  # ends a piece whose last space would be dropped

    def as_written(self, pieces: Sequence[str], secret: Sequence[bool]) -> Sequence[str]:
        """Pieces that spell the text with no added space. None depends on a secret neighbour."""
        if not self.glue:
            return pieces
        marked = list(pieces)
        filled = [number for number, piece in enumerate(pieces) if piece]
        for before, after in pairwise(filled):
            loses_space = bool(self.guard) and pieces[before][-1].isspace()
            if loses_space and secret[before]:
                marked[before] += self.guard
            if secret[before] or not loses_space:  # else the added space stands for the lost one
                marked[after] = self.glue + marked[after]
        return marked

    def tokenize(
        self, groups: Sequence[Sequence[str]], *, with_offsets: bool = False
    ) -> tuple[Ragged, np.ndarray | None]:
        """A row of ids for every piece, and each token's characters in its group's text."""
        texts = [self.separator.join(pieces) + self.separator for pieces in groups]
        if with_offsets:
            encodings = self.backend.encode_batch(texts, add_special_tokens=False)
            ids, offsets = read_encodings(encodings)
        else:
            encodings = self.backend.encode_batch_fast(texts, add_special_tokens=False)
            ids = Ragged.from_lists([encoding.ids for encoding in encodings])
        is_text = ids.values != self.backend.token_to_id(self.separator)
        separators = (~is_text).nonzero()[0]
        if len(separators) != sum(map(len, groups)):
            raise InputError(
                "This tokenizer cannot be made to cut a text at given places. "
                "Use another tokenizer."
            )
        bounds = np.zeros(len(separators) + 1, np.int64)
        bounds[1:] = separators - np.arange(len(separators))
        pieces = Ragged(ids.values[is_text], bounds)
        return pieces, self._unmarked(texts, offsets)[is_text] if with_offsets else None

    def _unmarked(self, texts: Sequence[str], offsets: Ragged) -> np.ndarray:
        """The offsets as they are once the marks are taken out of those texts."""
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        marks = [ord(mark) for mark in self.separator + self.glue + self.guard]
        before = running_total(~np.isin(codes, marks))
        bounds = bounds_of(texts)
        return offsets.like(before[offsets.end_to_end(bounds)]).by_row(before[bounds]).values


def cutter_for(probe: Probe, text: str) -> Cutter:
    """A cutter whose marks are in neither the text nor the vocabulary."""
    known = _cutters.setdefault(probe, {})
    for marks, cutter in known.items():
        if not any(map(text.__contains__, marks)):
            return cutter

    def unused(codes: range, count: int) -> str:
        letters = (letter for letter in map(chr, codes) if letter not in text)
        free = (letter for letter in letters if probe.backend.token_to_id(letter) is None)
        return "".join(islice(free, count))

    marks = unused(_UNASSIGNED, 1) + unused(_RARE_LETTERS, 2)
    known[marks] = _cutter(probe, *marks)
    return known[marks]


def _cutter(probe: Probe, separator: str, glue: str, guard: str) -> Cutter:
    def cutting() -> Tokenizer:
        backend = probe.backend_copy()
        backend.add_tokens([AddedToken(separator, normalized=False, special=False)])
        return backend

    def adds_space(backend: Tokenizer, piece: str) -> bool:
        after_cut = backend.encode(separator + piece, add_special_tokens=False).tokens[1:]
        return piece_bytes("".join(after_cut), probe.byte_level).startswith(b" ")

    def spelled(mark: str) -> str:
        """The mark as the vocabulary would meet it, after the added space."""
        text = probe.normalized(mark)
        splitter = probe.backend.pre_tokenizer
        return text if splitter is None else "".join(x for x, _ in splitter.pre_tokenize_str(text))

    if adds_space(plain := cutting(), ","):
        glued = cutting()
        pattern = Regex(f"{spelled(glue)}|{spelled(guard)[1:]}")
        own = [] if glued.pre_tokenizer is None else [glued.pre_tokenizer]
        removal = pre_tokenizers.Split(pattern, "removed")
        glued.pre_tokenizer = pre_tokenizers.Sequence([*own, removal])
        if not adds_space(glued, f"{glue},"):
            drops_last_space = probe.ids("a ") == probe.ids("a")
            return Cutter(glued, separator, glue, guard if drops_last_space else "")
    return Cutter(plain, separator)


def tokenize_words(probe: Probe, words: Sequence[str]) -> Ragged:
    """Each word's ids, as they would be after a space."""
    # Some tokenizers put the space there themselves, and would then have two.
    space = " " if probe.keeps_spaces else ""
    spaced = [word and space + word for word in words]
    size = _WORDS_A_TEXT if space else 1  # the tokenizer's own space may need a text's start
    groups = [spaced[first : first + size] for first in range(0, len(spaced), size)]
    return cutter_for(probe, "".join(words)).tokenize(groups)[0]
