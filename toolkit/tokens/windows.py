"""A token batch whose long texts are cut into windows, by `algorithms.windows`."""

from dataclasses import replace

import numpy as np

from toolkit.algorithms import windows
from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.limits import check_repeats
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged
from toolkit.core.types import Side
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, Layout, lay_out
from toolkit.tokens.lookup import Tokenized


def check_overlap(overlap: int, overflow: str, room: int = NO_LIMIT) -> None:
    if check_integer("overlap", overlap, 0) and overflow != "window":
        raise InputError(f"overlap is {overlap}, and there are no windows. Pass overflow='window'.")
    if overflow == "window" and overlap >= room:
        raise InputError(
            f"overlap is {overlap}, but a row has room for only {counted(max(room, 0), 'token')} "
            "of the text. Give a smaller overlap, or a larger max_length."
        )


def lay_out_whole(
    found: Tokenized,
    overlap: int,
    padding_side: Side,
    max_length: int | None,
    overflow: str,
    suffix: tuple[int, ...] | None = None,
) -> Layout:
    """One row for each text, with the options checked. Any windows are yet to be cut."""
    check_choice("overflow", overflow, ("error", "truncate", "window"))
    layout = lay_out(
        found.probe,
        found.ids.lengths,
        padding_side=padding_side,
        max_length=max_length,
        overflow="truncate" if overflow == "window" else overflow,
        suffix=suffix,
        advice="or pass overflow='truncate' or 'window'",
    )
    check_overlap(overlap, overflow, _room(layout))
    return layout


def _room(layout: Layout) -> int:
    return (layout.limit or NO_LIMIT) - len(layout.prefix) - len(layout.suffix)


class Windows:
    """Where a batch's texts are cut. Tokens are numbered through all of those texts.

    Attributes:
        examples: each row's text.
        starts: each row's first token.
        sources: the number of each token of each row.
        is_context: for each of those, whether another row owns it.
    """

    def __init__(
        self, whole: TokenBatch, begins_word: np.ndarray, entities: np.ndarray, overlap: int
    ) -> None:
        """`begins_word` has a flag for each token, and `entities` are ranges of tokens."""
        self._whole = whole
        ids = whole.own_ids
        room = _room(whole.layout)
        fewest = windows.window_counts(ids.lengths, np.array(room), overlap)
        check_repeats(int((fewest - 1).sum()) * overlap)

        places = windows.cut_places(begins_word, entities)
        self._cuts = windows.cut_windows(places, ids.bounds, room, overlap)
        check_repeats((len(self._cuts) - len(ids)) * overlap)

        self.examples = self._cuts[:, 0]
        self.starts = self._cuts[:, 1]
        ends = self._cuts[:, 4]
        tokens, self.is_context = windows.window_tokens(self.starts, self._cuts[:, 2:4], ends)
        self.sources = Ragged.from_lengths(tokens, ends - self.starts)

    def owned(self, first_tokens: Ragged) -> Ragged:
        """From the first token of each text's words or spans, the numbers of those in each row."""
        rows = windows.owning_rows(self._cuts, first_tokens.values, first_tokens.rows)
        counts = np.bincount(rows, minlength=len(self._cuts))
        return Ragged.from_lengths(np.argsort(rows, kind="stable"), counts)

    def batch(self) -> TokenBatch:
        """The rows. A token that a row does not own has no values in that row's columns."""
        whole = self._whole
        sources = self.sources
        assert isinstance(whole.offsets, Ragged) and whole.repaired is not None
        columns = {}
        for name, column in whole.columns.items():
            values = column.flat[sources.values]
            values[self.is_context] = column.fill
            columns[name] = replace(column, values=sources.like(values))
        columns["context"] = Column(sources.like(self.is_context), False, "muted")
        framed = whole.layout.framed[self.examples]
        is_first_row = np.diff(self.examples, prepend=-1) > 0
        return TokenBatch(
            probe=whole.probe,
            own_ids=sources.like(whole.own_ids.values[sources.values]),
            layout=replace(whole.layout, sizes=sources.lengths, framed=framed),
            texts=[whole.texts[example] for example in self.examples.tolist()],
            columns=columns,
            offsets=sources.like(whole.offsets.values[sources.values]),
            repaired=whole.repaired[self.examples] & is_first_row,
            example_ids=self.examples,
        )


def is_context(tokens: TokenBatch, row: int, token: int, _: object = None) -> bool:
    """Whether another row owns this token, and so reports on it."""
    return "context" in tokens.columns and bool(tokens.columns["context"].values[row][token])


def excerpt(tokens: TokenBatch, row: int) -> Span:
    """The characters to show for a row: its window's, or else its whole text."""
    chars = tokens.chars(row).tolist() if "context" in tokens.columns else []
    return (chars[0][0], chars[-1][1]) if chars else (0, len(tokens.texts[row]))
