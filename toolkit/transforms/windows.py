"""A long text as rows that share some tokens. Each token is labelled and predicted in one row."""

from dataclasses import replace

import numpy as np

from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.ragged import Ragged, expand
from toolkit.core.types import Side
from toolkit.reports.strips import row_names
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, Layout, lay_out
from toolkit.tokens.probe import Probe

# How good a place it is to cut before a token.
IN_A_WORD, IN_AN_ENTITY, FREE = range(3)


def check_overlap(overlap: int, overflow: str, room: float) -> None:
    if check_integer("overlap", overlap, 0) and overflow != "window":
        raise InputError(f"overlap is {overlap}, and there are no windows. Pass overflow='window'.")
    if overflow == "window" and overlap >= room:
        tokens = counted(max(int(room), 0), "token")
        raise InputError(
            f"overlap is {overlap}, but a row has room for only {tokens} of the text. "
            "Give a smaller overlap, or a larger max_length."
        )


def lay_out_whole(
    probe: Probe,
    sizes: np.ndarray,
    overlap: int,
    padding_side: Side,
    max_length: int | None,
    overflow: str,
    suffix: tuple[int, ...] | None = None,
) -> Layout:
    """The texts' layout, checked. With windows, the texts are yet to be cut."""
    check_choice("overflow", overflow, ("error", "truncate", "window"))
    cutting = "truncate" if overflow == "window" else overflow
    advice = "or pass overflow='truncate' or 'window'"
    layout = lay_out(
        probe,
        sizes,
        padding_side=padding_side,
        max_length=max_length,
        overflow=cutting,
        suffix=suffix,
        advice=advice,
    )
    check_overlap(overlap, overflow, _room(layout))
    return layout


def _room(layout: Layout) -> int:
    return (layout.limit or NO_LIMIT) - len(layout.prefix) - len(layout.suffix)


def cut_places(word_starts: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """For each token, how good a cut before it is. `entities` has their ranges of tokens."""
    places = np.where(word_starts, FREE, IN_A_WORD)
    inside = expand(np.minimum(entities[:, 0] + 1, entities[:, 1]), entities[:, 1]).values
    places[inside] = np.minimum(places[inside], IN_AN_ENTITY)
    return places


def windows_of(places: Ragged, layout: Layout, overlap: int) -> np.ndarray:
    """Rows of (example, start, first owned token, end of the owned ones, end), in all tokens.

    A cut goes to the last of the best places that fit, and the overlap lies on both its sides.
    """
    room, after, rows = _room(layout), overlap // 2, []
    before = overlap - after
    for example, (start, last) in enumerate(
        zip(places.bounds[:-1].tolist(), places.bounds[1:].tolist(), strict=True)
    ):
        owned = start
        while last - start > room:
            earliest, latest = start + before + 1, start + room - after
            cut = latest - int(places.values[earliest : latest + 1][::-1].argmax())
            rows.append((example, start, owned, cut, cut + after))
            start, owned = cut - before, cut
        rows.append((example, start, owned, last, last))
    return np.array(rows, np.int64).reshape(-1, 5)


def windowed(whole: TokenBatch, windows: np.ndarray) -> TokenBatch:
    """The rows of a batch that was not cut. A token that a row does not own has no values there."""
    examples, start, owned, cut, end = windows.T
    taken = expand(start, end)
    is_context = (taken.values < owned[taken.rows]) | (taken.values >= cut[taken.rows])
    columns = {}
    for name, column in whole.columns.items():
        values = column.values.values[taken.values]
        values[is_context] = column.fill
        columns[name] = replace(column, values=taken.like(values))
    assert isinstance(whole.offsets, Ragged) and whole.repaired is not None
    return TokenBatch(
        probe=whole.probe,
        own_ids=taken.like(whole.own_ids.values[taken.values]),
        layout=replace(whole.layout, sizes=taken.lengths, framed=whole.layout.framed[examples]),
        texts=[whole.texts[example] for example in examples.tolist()],
        columns=columns | {"context": Column(taken.like(is_context), False, "muted")},
        offsets=taken.like(whole.offsets.values[taken.values]),
        repaired=whole.repaired[examples] & (np.diff(examples, prepend=-1) > 0),
        example_ids=examples,
    )


def is_context(tokens: TokenBatch, row: int, token: int, _: object = None) -> bool:
    """Whether another row owns this token, and so reports on it."""
    return "context" in tokens.columns and bool(tokens.columns["context"].values[row][token])


def example_rows(tokens: TokenBatch) -> list[range]:
    """The rows of each example that the batch holds."""
    ids = np.arange(len(tokens)) if tokens.example_ids is None else tokens.example_ids
    edges = [*np.flatnonzero(np.diff(ids, prepend=-1)).tolist(), len(tokens)]
    return list(map(range, edges[:-1], edges[1:]))


def window_names(tokens: TokenBatch) -> list[str]:
    names = row_names(tokens)
    for rows in (rows for rows in example_rows(tokens) if len(rows) > 1):
        for number, row in enumerate(rows, 1):
            names[row] = f"window {number} of {len(rows)}: {names[row]}"
    return names
