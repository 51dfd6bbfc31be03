"""The token batch: ids, what is known about each token, and where each came from.

A row's *own* tokens are those of its text. Its *real* tokens are what a model is fed: the own ones
that are kept, and those that the tokenizer adds. Nothing is padded until a B×T table is asked for,
so one long text among many short ones costs no more than its tokens.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from toolkit.core.arguments import as_batch, texts_of
from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.core.ragged import ByRow, Ragged
from toolkit.core.types import Overflow, Side, Texts
from toolkit.tokens.layout import Layout, lay_out, unframed
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.offsets import CHUNK, tokenize, tokenize_ids
from toolkit.tokens.probe import Probe, probe_of

SECRET = "sensitive"  # the column that flags the tokens of secrets, in a batch that hides them


@dataclass(frozen=True, eq=False)
class Column(ByRow):
    """A value for each own token. Added tokens and padding get `fill`.

    A column of flags may name the `tone` that its true tokens are drawn in.
    """

    values: Ragged
    fill: int = NONE
    tone: str | None = None

    @property
    def flat(self) -> np.ndarray:
        """All rows' values, end to end."""
        return self.values.values


@dataclass(frozen=True, eq=False)
class Words(ByRow):
    """Each row's words, with the characters and the range of own tokens of each."""

    texts: list[list[str]]
    chars: Ragged
    tokens: Ragged


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenBatch(ByRow):
    """Rows of tokens. A row is not an example: one example may fill several.

    Attributes:
        texts: each row's text.
        offsets: each own token's characters in that text; or for each row, a function that works
            them out; or None where tokenizing the text again gives them.
        repaired: whether each row's offsets had to be repaired.
        example_ids: each row's example; None where row n is example n.
        text_starts: the character of its example where each row's text begins; None for 0.
        text_numbers: which of its example's texts each own token is from; None for the first.
    """

    probe: Probe
    own_ids: Ragged
    layout: Layout
    texts: list[str]
    columns: dict[str, Column] = field(default_factory=dict)
    words: Words | None = None
    offsets: Ragged | list[Callable[[], np.ndarray]] | None = None
    repaired: np.ndarray | None = None
    example_ids: np.ndarray | None = None
    text_starts: np.ndarray | None = None
    text_numbers: Ragged | None = None

    @classmethod
    def of_ids(
        cls, probe: Probe, ids: Ragged, layout: Layout | None = None, texts: Sequence[str] = ()
    ) -> Self:
        """Rows of ids that point at no characters."""
        return cls(
            probe=probe,
            own_ids=ids,
            layout=layout or unframed(ids.lengths),
            texts=list(texts) or [""] * len(ids),
            offsets=ids.like(np.broadcast_to(np.int64(0), (len(ids.values), 2))),
        )

    @classmethod
    def of_tokenized(cls, found: Tokenized, layout: Layout, words: Words | None = None) -> Self:
        """One row for each of those texts."""
        return cls(
            probe=found.probe,
            own_ids=found.ids,
            layout=layout,
            texts=found.texts,
            words=words,
            offsets=found.offsets,
            repaired=found.repaired,
        )

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def example_rows(self) -> list[range]:
        """The rows of each example that the batch holds."""
        if self.example_ids is None:
            return [range(row, row + 1) for row in range(len(self))]
        firsts = np.flatnonzero(np.diff(self.example_ids, prepend=-1)).tolist()
        return list(map(range, firsts, [*firsts[1:], len(self)]))

    def with_column(
        self, name: str, values: np.ndarray, fill: int = NONE, tone: str | None = None
    ) -> Self:
        """The same, and one more value for each own token, in the order of `own_ids.values`."""
        if len(values) != len(self.own_ids.values):
            raise InputError(
                f"The column {name!r} has {len(values):,} values for {len(self.own_ids.values):,} "
                "tokens. Give one for each of own_ids.values."
            )
        column = Column(self.own_ids.like(values), fill, tone)
        return replace(self, columns=self.columns | {name: column})

    @cached_property
    def ids(self) -> Ragged:
        """The real tokens."""
        return self.layout.real_ids(self.own_ids)

    def real(self, column: str | Column) -> Ragged:
        """A column's value for each real token."""
        column = self.columns[column] if isinstance(column, str) else column
        return self.layout.real_values(column.values, column.fill)

    def row(self, name: str, row: int) -> np.ndarray:
        """A column's value for each real token of one row."""
        column = self.columns[name]
        rows = np.array([row])
        return self.layout.take(rows).real_values(column.values.take(rows), column.fill).values

    def padded(self, column: str | Column) -> np.ndarray:
        """A column as a new B×T table."""
        column = self.columns[column] if isinstance(column, str) else column
        return self.layout.padded_own(column.values, column.fill)

    def padded_ids(self) -> np.ndarray:
        """The ids as a new B×T table."""
        return self.layout.padded_ids(self.own_ids, self.pad_id)

    @property
    def pad_id(self) -> int:
        if self.probe.pad_id is None and (self.layout.lengths < self.layout.width).any():
            raise InputError(
                "These examples differ in length, and the tokenizer has neither a padding token "
                "nor an end-of-text token. Set tokenizer.pad_token."
            )
        return self.probe.pad_id or 0

    @cached_property
    def word_columns(self) -> Ragged:
        """Each word's range of columns in the padded batch; (0, 0) if it has no kept token."""
        assert self.words is not None
        ranges = self.words.tokens
        return ranges.like(self.layout.columns(ranges.rows, ranges.values))

    def kept_word_tokens(self) -> np.ndarray:
        """Each word's range of the own tokens that are kept, numbered through all rows."""
        assert self.words is not None
        ranges = self.words.tokens
        if self.layout.is_cut:
            first = self.layout.skipped[ranges.rows, None]
            end = first + self.layout.kept[ranges.rows, None]
            ranges = ranges.like(ranges.values.clip(first, end))
        return ranges.end_to_end(self.own_ids.bounds)

    def chars_of(self, rows: Sequence[int]) -> Iterator[np.ndarray]:
        """For each of these rows, the characters of its own tokens."""
        if isinstance(self.offsets, Ragged):
            yield from (self.offsets[row] for row in rows)
        elif self.offsets is not None:
            yield from (self.offsets[row]() for row in rows)
        else:
            for first in range(0, len(rows), CHUNK):
                texts = [self.texts[row] for row in rows[first : first + CHUNK]]
                offsets = tokenize(self.probe, texts, refuse=False).offsets
                yield from (offsets[row] for row in range(len(texts)))

    def chars(self, row: int) -> np.ndarray:
        return next(self.chars_of([row]))


def tokenize_texts(
    tokenizer: TokenizerLike,
    texts: Texts,
    *,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> TokenBatch:
    """The token batch of plain texts, under the options that the transforms share."""
    probe = probe_of(load_tokenizer(tokenizer))
    plain = texts_of(as_batch(texts, "texts")[0])
    # A random tokenizer's offsets cannot be worked out later, and unknown tokens need theirs.
    if probe.is_random or _is_mostly_odd(probe, plain):
        found = tokenize(probe, plain, refuse=False)
        ids = found.ids
        offsets = found.offsets
    else:
        ids = tokenize_ids(probe, plain)
        offsets = None
    layout = lay_out(
        probe, ids.lengths, padding_side=padding_side, max_length=max_length, overflow=overflow
    )
    return TokenBatch(probe=probe, own_ids=ids, layout=layout, texts=plain, offsets=offsets)


def _is_mostly_odd(probe: Probe, texts: Sequence[str]) -> bool:
    """Whether a sample of many texts says that most have an unknown token."""
    if len(texts) < 1000 or probe.unk_id is None:
        return False
    sample = texts[::100]
    return 2 * sum(probe.unk_id in probe.ids(text) for text in sample) > len(sample)
