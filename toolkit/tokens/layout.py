"""Where each text's tokens go in the B×T batch: truncation, added tokens and padding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from toolkit.algorithms import padding
from toolkit.algorithms.ranges import numbers_in, running_total
from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.limits import check_size
from toolkit.core.ragged import ByRow, Ragged
from toolkit.tokens.probe import Probe

NO_LIMIT = 2**62  # a max_length that nothing reaches
_ADVICE = "pass overflow='truncate', or split the text with tk.segment_document"


@dataclass(eq=False)
class Layout(ByRow):
    """A row is [padding] prefix, the text's kept tokens, suffix [padding].

    Attributes:
        sizes: how many tokens each text has before truncation.
        framed: false for a text that gets no prefix or suffix.
        min_width: rows are padded to at least this.
        added: how many tokens each row's prefix and suffix have.
        is_cut: whether any text is truncated.
        skipped: how many tokens are cut off the start of each text.
        kept: how many of each text's tokens are left.
        lengths: how many real tokens each row has.
        begin: the column of each row's first real token.
        text_begin: the column of each row's first token that came from its text.
    """

    sizes: np.ndarray
    framed: np.ndarray
    prefix: tuple[int, ...]
    suffix: tuple[int, ...]
    limit: int | None
    padding_side: str
    truncation_side: str = "right"
    min_width: int = 0

    added: np.ndarray = field(init=False)
    is_cut: bool = field(init=False)
    skipped: np.ndarray = field(init=False)
    kept: np.ndarray = field(init=False)
    lengths: np.ndarray = field(init=False)
    width: int = field(init=False)
    begin: np.ndarray = field(init=False)
    text_begin: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        framed = self.framed.astype(np.int64)
        self.added = framed * (len(self.prefix) + len(self.suffix))
        self.skipped = np.zeros(len(framed), np.int64)
        self.kept = self.sizes
        self.lengths = self.kept + self.added
        longest = max(self.lengths.tolist(), default=0)
        self.is_cut = self.limit is not None and longest > self.limit
        if self.limit is not None and self.is_cut:
            room = self.limit - self.added
            self.skipped, self.kept = padding.truncate(self.sizes, room, self.truncation_side)
            self.lengths = self.kept + self.added
            longest = self.limit
        self.width = max(longest, self.min_width)
        self.begin = padding.first_columns(self.lengths, self.width, self.padding_side)
        self.text_begin = self.begin + framed * len(self.prefix) if self.prefix else self.begin

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sizes), self.width

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each row begins when the real tokens lie end to end, and where the last ends."""
        return running_total(self.lengths)

    @cached_property
    def real(self) -> np.ndarray:
        """B×T, false on padding."""
        check_size(self.shape, 1)
        return padding.token_mask(self.begin, self.begin + self.lengths, self.width)

    @cached_property
    def _is_text(self) -> np.ndarray:
        """B×T, true on the tokens that came from the texts."""
        return padding.token_mask(self.text_begin, self.text_begin + self.kept, self.width)

    def kept_values(self, own: Ragged) -> np.ndarray:
        """From a value for each own token, those of the tokens that are kept."""
        if not self.is_cut:
            return own.values
        starts = own.bounds[:-1] + self.skipped
        return own.values[numbers_in(starts, starts + self.kept)]

    def real_values(self, own: Ragged, fill: object) -> Ragged:
        """A value for each real token, from one for each own token. Added tokens get `fill`."""
        values = self.kept_values(own)
        bounds = self.bounds
        if len(values) == bounds[-1]:
            return Ragged(values, bounds)
        is_text = np.ones(bounds[-1], bool)
        self._frame(is_text, bounds[:-1], [False] * len(self.prefix), [False] * len(self.suffix))
        return Ragged(padding.pad(values, is_text, fill), bounds)

    def real_ids(self, own: Ragged) -> Ragged:
        ids = self.real_values(own, 0)
        self._frame(ids.values, ids.bounds[:-1], self.prefix, self.suffix)
        return ids

    def padded(self, real: Ragged, fill: object) -> np.ndarray:
        """B×T, from a value for each real token."""
        check_size(self.shape, real.values.itemsize)
        return padding.pad(real.values, self.real, fill)

    def padded_own(self, own: Ragged, fill: object) -> np.ndarray:
        """B×T, from a value for each own token. Added tokens and padding get `fill`."""
        check_size(self.shape, own.values.itemsize)
        return padding.pad(self.kept_values(own), self._is_text, fill)

    def padded_ids(self, own: Ragged, pad_id: int) -> np.ndarray:
        table = self.padded_own(own, pad_id)
        if table.size and (self.prefix or self.suffix):
            starts = np.arange(0, table.size, self.width) + self.begin
            self._frame(table.reshape(-1), starts, self.prefix, self.suffix)
        return table

    def _frame(
        self, flat: np.ndarray, starts: np.ndarray, prefix: Sequence[int], suffix: Sequence[int]
    ) -> None:
        """Write a prefix and a suffix into the framed ones among rows that begin at `starts`."""
        padding.write_added_tokens(flat, starts[self.framed], prefix)
        if suffix:
            text_ends = (starts + self.kept)[self.framed]
            padding.write_added_tokens(flat[len(prefix) :], text_ends, suffix)

    def columns(self, rows: np.ndarray | int, ranges: np.ndarray) -> np.ndarray:
        """Ranges of those rows' own tokens as columns of the batch; (0, 0) where none is kept."""
        return padding.as_columns(
            ranges, self.skipped[rows], self.kept[rows], self.text_begin[rows]
        )

    def cells(self) -> np.ndarray:
        """Each own token's place in the flattened B×T batch, or -1 if it is cut off."""
        cells = np.full(self.sizes.sum(), -1)
        firsts = running_total(self.sizes)[:-1] + self.skipped
        starts = np.arange(len(self.sizes)) * self.width + self.text_begin
        cells[numbers_in(firsts, firsts + self.kept)] = numbers_in(starts, starts + self.kept)
        return cells


def unframed(lengths: np.ndarray, padding_side: str = "right", min_width: int = 0) -> Layout:
    """The layout of rows that are whole already: nothing is added, and nothing is cut off."""
    framed = np.zeros(len(lengths), bool)
    return Layout(lengths, framed, (), (), None, padding_side, min_width=min_width)


def lay_out(
    probe: Probe,
    sizes: np.ndarray,
    *,
    max_length: int | None,
    overflow: str,
    padding_side: str | None = None,
    framed: np.ndarray | bool = True,
    suffix: tuple[int, ...] | None = None,
    advice: str = _ADVICE,
) -> Layout:
    """A layout under the options that the transforms share, checked."""
    check_choice("overflow", overflow, ("error", "truncate"))
    check_choice("padding_side", padding_side, ("left", "right", None))
    layout = Layout(
        sizes,
        framed if isinstance(framed, np.ndarray) else np.array([framed]).repeat(len(sizes)),
        probe.prefix,
        probe.suffix if suffix is None else suffix,
        probe.max_length if max_length is None else check_integer("max_length", max_length, 1),
        padding_side or probe.padding_side,
        probe.truncation_side,
    )
    return check_fits(layout, overflow, advice)


def check_fits(layout: Layout, overflow: str, advice: str = _ADVICE) -> Layout:
    if layout.limit is None or not layout.is_cut:
        return layout
    sizes = layout.sizes
    added = int(layout.added.max())
    if layout.limit < added:
        raise InputError(
            f"max_length is {layout.limit}, but the tokenizer itself adds "
            f"{counted(added, 'token')}. Give a larger max_length."
        )
    if overflow == "error":
        over = np.flatnonzero(layout.kept < sizes)
        others = f" ({len(over):,} examples are too long)" if len(over) > 1 else ""
        raise InputError(
            f"Example {over[0]} has {sizes[over[0]] + layout.added[over[0]]:,} tokens, over the "
            f"limit of {layout.limit:,}{others}. Raise max_length, {advice}."
        )
    return layout
