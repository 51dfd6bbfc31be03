"""Where each text's tokens go in the B×T batch: truncation, added tokens and padding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.ragged import ByRow, Ragged, expand, running_total
from toolkit.tokens.probe import Probe

NO_LIMIT = 2**62  # a max_length that nothing reaches
_ADVICE = "pass overflow='truncate', or split the text with tk.segment_document"


@dataclass(frozen=True, eq=False)
class Layout(ByRow):
    """A row is [padding] prefix, the text's kept tokens, suffix [padding].

    `sizes` counts each text's own tokens before truncation. `framed` is false for a text that gets
    no prefix or suffix. Rows are at least `min_width` wide.
    """

    sizes: np.ndarray
    framed: np.ndarray
    prefix: tuple[int, ...]
    suffix: tuple[int, ...]
    limit: int | None
    padding_side: str
    truncation_side: str = "right"
    min_width: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sizes), self.width

    @cached_property
    def added(self) -> np.ndarray:
        return self.framed * (len(self.prefix) + len(self.suffix))

    @cached_property
    def kept(self) -> np.ndarray:
        return self.sizes if self.limit is None else np.minimum(self.sizes, self.limit - self.added)

    @cached_property
    def skipped(self) -> np.ndarray:
        """How many tokens are cut off the start of each text."""
        return (self.sizes - self.kept) * (self.truncation_side == "left")

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.kept + self.added

    @cached_property
    def width(self) -> int:
        return int(self.lengths.max(initial=self.min_width))

    @cached_property
    def begin(self) -> np.ndarray:
        """The column of each row's first real token."""
        return (self.width - self.lengths) * (self.padding_side == "left")

    @cached_property
    def text_begin(self) -> np.ndarray:
        """The column of each row's first token that came from its text."""
        return self.begin + self.framed * len(self.prefix)

    @cached_property
    def real(self) -> np.ndarray:
        """B×T, false on padding."""
        return self._between(self.begin, self.lengths)

    def _between(self, begin: np.ndarray, count: np.ndarray, ends: Any = None) -> np.ndarray:
        runs = np.stack([begin, count, (self.width if ends is None else ends) - begin - count], 1)
        flags = np.repeat(np.tile([False, True, False], len(begin)), runs.ravel())
        return flags.reshape(self.shape) if ends is None else flags

    def real_values(self, own: Ragged, fill: Any) -> Ragged:
        """A value for each real token, from one for each own token; added tokens get `fill`."""
        values = own.values
        if (self.kept < self.sizes).any():
            start = own.bounds[:-1] + self.skipped
            values = values[expand(start, start + self.kept).values]
        bounds = running_total(self.lengths)
        if len(values) == bounds[-1]:
            return Ragged(values, bounds)
        real = np.full((bounds[-1], *values.shape[1:]), fill, values.dtype)
        real[self._between(self.text_begin - self.begin, self.kept, self.lengths)] = values
        return Ragged(real, bounds)

    def real_ids(self, own: Ragged) -> Ragged:
        ids, rows = self.real_values(own, 0), np.flatnonzero(self.framed)[:, None]
        ids.values[ids.bounds[rows] + np.arange(len(self.prefix))] = self.prefix
        ids.values[ids.bounds[rows + 1] - np.arange(len(self.suffix), 0, -1)] = self.suffix
        return ids

    def padded(self, real: Ragged, fill: Any) -> np.ndarray:
        """B×T, from a value for each real token."""
        table = np.full(self.shape, fill, real.values.dtype)
        table[self.real] = real.values
        return table

    def columns(self, rows: np.ndarray | int, ranges: np.ndarray) -> np.ndarray:
        """Ranges of the texts' tokens as columns of the batch; (0, 0) where none is kept."""
        skipped, kept, begin = (x[rows] for x in (self.skipped, self.kept, self.text_begin))
        start, end = (np.minimum(np.maximum(edge - skipped, 0), kept) for edge in ranges.T)
        return np.column_stack([(edge + begin) * (start < end) for edge in (start, end)])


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
        np.broadcast_to(framed, sizes.shape),
        probe.prefix,
        probe.suffix if suffix is None else suffix,
        probe.max_length if max_length is None else check_integer("max_length", max_length, 1),
        padding_side or probe.padding_side,
        probe.truncation_side,
    )
    return check_fits(layout, overflow, advice)


def check_fits(layout: Layout, overflow: str, advice: str = _ADVICE) -> Layout:
    sizes, added = layout.sizes, int(layout.added.max(initial=0))
    if layout.limit is not None and layout.limit < added:
        raise InputError(
            f"max_length is {layout.limit}, but the tokenizer itself adds "
            f"{counted(added, 'token')}. Give a larger max_length."
        )
    if overflow == "error" and len(over := np.flatnonzero(layout.kept < sizes)):
        others = f" ({len(over):,} examples are too long)" if len(over) > 1 else ""
        raise InputError(
            f"Example {over[0]} has {sizes[over[0]] + layout.added[over[0]]:,} tokens, over the "
            f"limit of {layout.limit:,}{others}. Raise max_length, {advice}."
        )
    return layout
