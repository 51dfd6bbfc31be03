"""A batch's texts and tokens laid end to end, so that one look-up places all of its spans."""

from collections.abc import Iterable, Sequence

import numpy as np

from toolkit.algorithms import spans
from toolkit.core.ragged import Ragged, bounds_of
from toolkit.tokens.probe import Probe


class Tokenized:
    """Texts and their own tokens: none added, and none cut off.

    Attributes:
        offsets: each token's characters in its own text.
        joined: the texts, end to end.
        text_bounds: where each text begins in `joined`, and where the last ends.
        joined_offsets: each token's characters in `joined`.
        repaired: whether each text's offsets had to be repaired.
        word_ids: the tokenizer's own word numbers, if they were asked for.
    """

    word_ids: Sequence[Sequence[int | None]] = ()

    def __init__(self, probe: Probe, texts: list[str], ids: Ragged, offsets: Ragged) -> None:
        self.probe = probe
        self.texts = texts
        self.ids = ids
        self.offsets = offsets
        self.joined = "".join(texts)
        self.text_bounds = bounds_of(texts)
        self.joined_offsets = offsets.end_to_end(self.text_bounds)
        self.letters = spans.count_letters(self.joined)
        self.is_blank = probe.blank(ids.values)
        self.repaired = np.zeros(len(texts), bool)

    def tokens_at(self, characters: np.ndarray) -> np.ndarray:
        """For spans of `joined`, their ranges of tokens, numbered through all of the texts."""
        return spans.span_tokens(self.letters, self.joined_offsets, self.is_blank, characters)

    def tokens_of(self, characters: Ragged) -> Ragged:
        """For each text's spans, their ranges of its tokens; (0, 0) for a span with none."""
        ranges = self.tokens_at(characters.end_to_end(self.text_bounds))
        return characters.like(ranges).by_row(self.ids.bounds)

    def locate(self, positions: np.ndarray) -> Iterable[tuple[int, int]]:
        """For characters of `joined`, the text of each and its position there."""
        if not len(positions):
            return ()
        texts = self.text_bounds.searchsorted(positions, "right") - 1
        return zip(texts.tolist(), (positions - self.text_bounds[texts]).tolist(), strict=True)
