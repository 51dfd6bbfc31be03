"""Where each text's tokens go in the B×T batch: truncation, added tokens and padding."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.ragged import Ragged, expand
from toolkit.tokens.probe import Probe

NO_LIMIT = 2**62  # a max_length that nothing reaches
Side = Literal["left", "right", None]
Overflow = Literal["error", "truncate"]


@dataclass(frozen=True, eq=False)
class Layout:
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

    def take(self, rows: np.ndarray) -> "Layout":
        return replace(self, sizes=self.sizes[rows], framed=self.framed[rows])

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

    @cached_property
    def _from_text(self) -> np.ndarray:
        return self._between(self.text_begin, self.kept)

    def _between(self, begin: np.ndarray, count: np.ndarray) -> np.ndarray:
        runs = np.stack([begin, count, self.width - begin - count], axis=1)
        flags = np.repeat(np.tile([False, True, False], len(begin)), runs.ravel())
        return flags.reshape(len(begin), self.width)

    def spread(self, tokens: Ragged, fill: int) -> np.ndarray:
        """B×T, from one value for each of the texts' tokens; `fill` goes everywhere else."""
        values = tokens.values
        if (self.kept < self.sizes).any():
            start = tokens.bounds[:-1] + self.skipped
            values = values[expand(start, start + self.kept).values]
        table = np.full((len(self.sizes), self.width), fill, values.dtype)
        table[self._from_text] = values
        return table

    def input_ids(self, tokens: Ragged, pad_id: int | None) -> np.ndarray:
        if pad_id is None and (self.lengths < self.width).any():
            raise InputError(
                "These examples differ in length, and the tokenizer has neither a padding token "
                "nor an end-of-text token. Set tokenizer.pad_token."
            )
        table = self.spread(tokens, pad_id or 0)
        rows = np.flatnonzero(self.framed)[:, None]
        table[rows, self.begin[rows] + np.arange(len(self.prefix))] = self.prefix
        table[rows, (self.text_begin + self.kept)[rows] + np.arange(len(self.suffix))] = self.suffix
        return table

    def columns(self, rows: np.ndarray | int, ranges: np.ndarray) -> np.ndarray:
        """Ranges of the texts' tokens as columns of the batch; (0, 0) where none is kept."""
        skipped, kept, begin = (x[rows, None] for x in (self.skipped, self.kept, self.text_begin))
        clipped = np.minimum(np.maximum(ranges - skipped, 0), kept)
        return (clipped + begin) * (clipped[:, :1] < clipped[:, 1:])

    def unpadded(self, table: np.ndarray) -> list[list[int]]:
        return Ragged.from_lengths(table[self.real], self.lengths).tolist()


def lay_out(
    probe: Probe,
    sizes: np.ndarray,
    *,
    max_length: int | None,
    overflow: str,
    padding_side: str | None = None,
    framed: np.ndarray | bool = True,
    suffix: tuple[int, ...] | None = None,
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
    added = int(layout.added.max(initial=0))
    if layout.limit is not None and layout.limit < added:
        raise InputError(
            f"max_length is {layout.limit}, but the tokenizer itself adds "
            f"{counted(added, 'token')}. Give a larger max_length."
        )
    if overflow == "error" and len(over := np.flatnonzero(layout.kept < sizes)):
        others = f" ({len(over):,} examples are too long)" if len(over) > 1 else ""
        raise InputError(
            f"Example {over[0]} has {sizes[over[0]] + layout.added[over[0]]:,} tokens, over the "
            f"limit of {layout.limit:,}{others}. Raise max_length, pass overflow='truncate', or "
            "split the text with tk.segment_document."
        )
    return layout
