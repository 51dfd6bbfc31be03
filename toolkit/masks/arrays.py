"""Token ids with named arrays on them: the one form in which arrays are drawn and compared.

A result, a user's tensors and a batch all take this form. An array is asked for its entries at
some columns of the padded batch, so a mask rule or a list of relations is never made dense whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.masks.feed import Feed
from toolkit.masks.mask import Mask
from toolkit.reports.panels import Strip
from toolkit.reports.strips import picked, whole_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.probe import Probe

Kind = Literal[
    "values",  # one for each token
    "mask",  # T×T, true where the row's token may attend to the column's
    "relations",  # T×T ids, with 0 for none
    "heat",  # T×T floats
    "positions",  # numbers of tokens, such as each word's first subword
    "whole",  # not about single tokens of a row; `rows` is the array itself
]
MATRICES = ("mask", "relations", "heat")
MASK, RELATIONS = "mask", "relation_ids"  # the names of a result's two matrices


@dataclass(frozen=True, eq=False, kw_only=True)
class Array:
    """One array of a batch. A matrix may have leading dimensions, for layers and heads.

    Attributes:
        rows: each row's entries.
        begin: for each row, the column that its first entry lies on, or that positions count from.
        blank: what padding must hold; None if it may hold anything.
        names: what ids stand for.
        holds_tokens: whether its entries are token ids, as a language model's labels are.
        form: how a mask was written, such as "additive".
        free: B×T, true where a token's value may be anything. With it, padding is not compared.
    """

    kind: Kind
    rows: Sequence[np.ndarray] | Ragged | np.ndarray
    begin: np.ndarray
    blank: object = None
    names: Mapping[int, str] = field(default_factory=dict)
    holds_tokens: bool = False
    form: str = ""
    free: np.ndarray | None = None

    @cached_property
    def dtype(self) -> np.dtype:
        """That of its first row with an entry, since an empty list has no type of its own."""
        rows = (self.rows[row] for row in range(len(self.rows)))
        return next((row.dtype for row in rows if row.size), np.dtype(np.int64))

    def columns(self, row: int) -> np.ndarray:
        """The columns that it has entries for."""
        return self.begin[row] + np.arange(self.rows[row].shape[-1])

    def values(self, row: int, columns: np.ndarray, blank: object = NONE) -> np.ndarray:
        """Its entries at those columns, and `blank` where it has none."""
        entries = self.rows[row]
        has_entry = self._covers(row, columns)
        if has_entry.all():
            return entries[columns - self.begin[row]]
        values = np.full(len(columns), blank, np.result_type(entries, np.array(blank)))
        values[has_entry] = entries[columns[has_entry] - self.begin[row]]
        return values

    def cells(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Its cells between those columns, and 0 where it has none."""
        down = self._covers(row, queries)
        across = self._covers(row, keys)
        own = self._cells_(row, queries[down] - self.begin[row], keys[across] - self.begin[row])
        if down.all() and across.all():
            return own
        cells = np.zeros((*own.shape[:-2], len(queries), len(keys)), own.dtype)
        cells[..., np.flatnonzero(down)[:, None], np.flatnonzero(across)] = own
        return cells

    def _cells_(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The same for entries that it has, which are numbered from `begin` and are in order."""
        return self.rows[row][..., _as_slice(queries), :][..., _as_slice(keys)]

    def _covers(self, row: int, columns: np.ndarray) -> np.ndarray:
        begin = self.begin[row]
        return (begin <= columns) & (columns < begin + self.rows[row].shape[-1])

    def spelled(self, values: np.ndarray, probe: Probe) -> list[str]:
        """Entries as people read them: by name, as tokens, or as numbers."""
        listed = values.tolist()
        if self.holds_tokens:
            tokens = zip(listed, probe.labels(listed), strict=True)
            return [str(NONE) if number == NONE else token for number, token in tokens]
        if self.kind == "mask":
            return [str(int(value)) for value in listed]
        names = {0: "no relation", **self.names} if self.kind == "relations" else self.names
        return [names.get(value, str(value)) for value in listed]


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleArray(Array):
    """A result's mask. `rows` holds its tokens, and only gives each row's length."""

    mask: Mask

    def _cells_(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self.mask.cells(row, queries, keys)


@dataclass(frozen=True, eq=False, kw_only=True)
class RectangleArray(Array):
    """A result's relations: for each row, (top, bottom, left, right, id) in painting order."""

    rectangles: Ragged

    def among(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The rectangles that touch those columns, with their edges counted among them."""
        own = self.rectangles[row]
        down = queries.searchsorted(own[:, 0:2])
        across = keys.searchsorted(own[:, 2:4])
        has_cells = (down[:, 0] < down[:, 1]) & (across[:, 0] < across[:, 1])
        return np.column_stack([down, across, own[:, 4]])[has_cells]

    def _cells_(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        cells = np.zeros((len(queries), len(keys)), np.int32)
        rectangles = self.among(row, queries + self.begin[row], keys + self.begin[row])
        for top, bottom, left, right, number in rectangles.tolist():
            cells[top:bottom, left:right] = number
        return cells


@dataclass(frozen=True, eq=False, kw_only=True)
class Arrays:
    """Rows of tokens, and arrays on them.

    Attributes:
        tokens: the rows. Where they hold their own padding, the column "padding" marks it.
        named: the arrays, in the order in which they are shown.
        words: each row's words, if they are known.
        has_guessed_padding: whether padding was told by its id alone, which a stop token may share.
        is_private: whether they may hold a secret, which no assertion may then spell.
        true_ids: the ids to compare, if `tokens` shows others in place of some.
        facts: whatever else a diff should compare.
    """

    tokens: TokenBatch
    named: Mapping[str, Array]
    words: Sequence[Sequence[str]] | None = None
    has_guessed_padding: bool = False
    is_private: bool = False
    true_ids: Ragged | None = None
    facts: Mapping[str, object] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def ids(self) -> Array:
        ids = self.tokens.ids if self.true_ids is None else self.true_ids
        return on_real_tokens(self.tokens, ids)

    def real(self, row: int) -> np.ndarray:
        """The columns of a row's real tokens."""
        columns = self.ids.columns(row)
        padding = self.tokens.columns.get("padding")
        return columns if padding is None else columns[~padding.values[row]]

    def labels(self, row: int, columns: np.ndarray) -> list[str]:
        """The tokens at those columns, as people read them."""
        ids = self.tokens.ids[row][columns - self.tokens.layout.begin[row]]
        return self.tokens.probe.labels(ids.tolist())

    def strip(self, row: int, columns: np.ndarray, title: str) -> Strip:
        """The tokens at those columns, as a panel. A column outside the batch gives a blank."""
        strip = replace(whole_strip(self.tokens, row), title=title)
        return picked(strip, np.where((columns >= 0) & (columns < len(strip)), columns, -1))


def on_real_tokens(tokens: TokenBatch, values: Ragged, blank: object = None) -> Array:
    """An array with a value for each real token."""
    return Array(kind="values", rows=values, begin=tokens.layout.begin, blank=blank)


def arrays_of_feed(feed: Feed) -> Arrays:
    """All that a model is fed, and each column of the tokens."""
    tokens = feed.tokens
    named = {
        name: on_real_tokens(tokens, tokens.real(name), blank=column.fill)
        for name, column in tokens.columns.items()
    }
    if "token_type_ids" in named:  # tokenizers give padding types of their own
        named["token_type_ids"] = on_real_tokens(tokens, tokens.real("token_type_ids"))
    if feed.positions is not None:
        named["position_ids"] = on_real_tokens(tokens, feed.positions)
    if feed.labels is not None:
        labels = tokens.real(feed.labels)
        named["labels"] = replace(
            on_real_tokens(tokens, labels, blank=NONE),
            names=dict(enumerate(feed.label_names or ())),
            holds_tokens=not feed.label_names and are_own_tokens(labels.values, tokens.ids.values),
        )
    begin = tokens.layout.begin
    if feed.mask is not None:
        named[MASK] = RuleArray(kind="mask", rows=tokens.ids, begin=begin, blank=0, mask=feed.mask)
    if feed.bias is not None:
        rectangles = feed.bias.rectangles[np.argsort(feed.bias.rectangles[:, 0], kind="stable")]
        if feed.bias.binary:
            rectangles[:, 5] = 1
        counts = np.bincount(rectangles[:, 0], minlength=len(tokens))
        named[RELATIONS] = RectangleArray(
            kind="relations",
            rows=tokens.ids,
            begin=begin,
            blank=0,
            names={} if feed.bias.binary else relation_names(feed.bias.names),
            rectangles=Ragged.from_lengths(rectangles[:, 1:], counts),
        )
    return Arrays(
        tokens=tokens, named=named, words=None if tokens.words is None else tokens.words.texts
    )


def relation_names(names: Sequence[str]) -> dict[int, str]:
    return dict(enumerate(names, 1))


def are_own_tokens(labels: np.ndarray, ids: np.ndarray) -> bool:
    """Whether each label is the id of the token that it lies on, as a language model's are."""
    is_set = labels != NONE
    return bool(is_set.any()) and np.array_equal(labels[is_set], ids[is_set])


def _as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Rising indices as a slice if they have no gap, since a slice copies nothing."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        return slice(indices[0], indices[-1] + 1)
    return indices
