"""A long text as rows that share some tokens. Each token is labelled and predicted in one row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged, expand
from toolkit.core.types import Side
from toolkit.reports.strips import row_names
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, Layout, lay_out
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe
from toolkit.transforms.result import Result

# How good a place it is to cut before a token.
_IN_A_WORD, _IN_AN_ENTITY, _FREE = range(3)


class Windowed(Result):
    """A result in which one example may fill several rows."""

    @cached_property
    def _example_rows_(self) -> list[range]:
        """The rows of each example that the batch holds."""
        numbers = self.example_ids.cpu().numpy()
        edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(self)]
        return list(map(range, edges[:-1], edges[1:]))

    def _example_names_(self) -> Sequence[str]:
        names = row_names(self.tokens)
        for rows in (rows for rows in self._example_rows_ if len(rows) > 1):
            for number, row in enumerate(rows, 1):
                names[row] = f"window {number} of {len(rows)}: {names[row]}"
        return names


def check_overlap(overlap: int, overflow: str, room: float) -> None:
    if check_integer("overlap", overlap, 0) and overflow != "window":
        raise InputError(f"overlap is {overlap}, and there are no windows. Pass overflow='window'.")
    if overflow == "window" and overlap >= room:
        tokens = counted(max(int(room), 0), "token")
        raise InputError(
            f"overlap is {overlap}, but a row has room for only {tokens} of the text. "
            "Give a smaller overlap, or a larger max_length."
        )


def uncut_batch(
    probe: Probe,
    texts: list[str],
    overlap: int,
    padding_side: Side,
    max_length: int | None,
    overflow: str,
    suffix: tuple[int, ...] | None = None,
) -> tuple[Tokenized, TokenBatch]:
    """The texts' tokens, and their batch with the options checked. Windows are yet to be cut."""
    check_choice("overflow", overflow, ("error", "truncate", "window"))
    found, repaired = tokenize(probe, texts)
    layout = lay_out(
        probe,
        found.ids.lengths,
        padding_side=padding_side,
        max_length=max_length,
        overflow="truncate" if overflow == "window" else overflow,
        suffix=suffix,
        advice="or pass overflow='truncate' or 'window'",
    )
    check_overlap(overlap, overflow, _room(layout))
    return found, TokenBatch(
        probe=probe,
        own_ids=found.ids,
        layout=layout,
        texts=texts,
        offsets=found.offsets,
        repaired=repaired,
    )


def _room(layout: Layout) -> int:
    return (layout.limit or NO_LIMIT) - len(layout.prefix) - len(layout.suffix)


def cut_windows(
    whole: TokenBatch, word_starts: np.ndarray, entities: np.ndarray, overlap: int
) -> np.ndarray:
    """Rows of (example, start, first owned token, end of the owned ones, end), in all tokens.

    A cut goes to the last of the best places that fit, and the overlap lies on both its sides.
    `word_starts` has a flag for each token, and `entities` has their ranges of tokens.
    """
    places, bounds = np.where(word_starts, _FREE, _IN_A_WORD), whole.own_ids.bounds.tolist()
    inside = expand(np.minimum(entities[:, 0] + 1, entities[:, 1]), entities[:, 1]).values
    places[inside] = np.minimum(places[inside], _IN_AN_ENTITY)
    room, after, rows = _room(whole.layout), overlap // 2, []
    before = overlap - after
    for example, (start, last) in enumerate(pairwise(bounds)):
        owned = start
        while last - start > room:
            earliest, latest = start + before + 1, start + room - after
            cut = latest - int(places[earliest : latest + 1][::-1].argmax())
            rows.append((example, start, owned, cut, cut + after))
            start, owned = cut - before, cut
        rows.append((example, start, owned, last, last))
    return np.array(rows, np.int64).reshape(-1, 5)


def by_owner(windows: np.ndarray, first_tokens: Ragged) -> Ragged:
    """From the first token of each example's words or spans, the numbers of those in each row."""
    examples, owned = windows[:, 0], windows[:, 2]
    rows = owned.searchsorted(first_tokens.values, "right") - 1
    rows = np.minimum(rows, examples.searchsorted(first_tokens.rows, "right") - 1)  # an empty text
    sizes = np.bincount(rows, minlength=len(windows))
    return Ragged.from_lengths(np.argsort(rows, kind="stable"), sizes)


def windowed(whole: TokenBatch, windows: np.ndarray) -> TokenBatch:
    """The rows of a batch that was not cut. A token that a row does not own has no values there."""
    examples, start, owned, cut, end = windows.T
    taken = expand(start, end)
    is_repeated = (taken.values < owned[taken.rows]) | (taken.values >= cut[taken.rows])

    def picked(each_token: Ragged) -> Ragged:
        return taken.like(each_token.values[taken.values])

    columns = {}
    for name, column in whole.columns.items():
        own = picked(column.values)
        own.values[is_repeated] = column.fill
        columns[name] = replace(column, values=own)
    assert isinstance(whole.offsets, Ragged) and whole.repaired is not None
    return TokenBatch(
        probe=whole.probe,
        own_ids=picked(whole.own_ids),
        layout=replace(whole.layout, sizes=taken.lengths, framed=whole.layout.framed[examples]),
        texts=[whole.texts[example] for example in examples.tolist()],
        columns=columns | {"context": Column(taken.like(is_repeated), False, "muted")},
        offsets=picked(whole.offsets),
        repaired=whole.repaired[examples] & (np.diff(examples, prepend=-1) > 0),
        example_ids=examples,
    )


def is_context(tokens: TokenBatch, row: int, token: int, _: object = None) -> bool:
    """Whether another row owns this token, and so reports on it."""
    return "context" in tokens.columns and bool(tokens.columns["context"].values[row][token])


def excerpt(tokens: TokenBatch, row: int) -> Span:
    """The characters to show for a row: its window's, or else its whole text."""
    chars = tokens.chars(row).tolist() if "context" in tokens.columns else []
    return (chars[0][0], chars[-1][1]) if chars else (0, len(tokens.texts[row]))
