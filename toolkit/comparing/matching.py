"""One example of two results: which of their tokens match, and which cells between those differ."""

from collections.abc import Iterator

import numpy as np

from toolkit.core.limits import check_size
from toolkit.core.ragged import expand
from toolkit.masks.feed import Feed
from toolkit.reports.differences import blocks_of, equal_items
from toolkit.transforms.result import Result


class Matching:
    """Positions count each row's real tokens. A *pair* is an index in `matched`."""

    def __init__(self, a: Result, b: Result, example: int) -> None:
        self.feeds = [result._take_(np.array([example]))._feed_() for result in (a, b)]
        self.labels = [x.tokens.probe.labels(x.tokens.ids.values.tolist()) for x in self.feeds]
        self.blocks = blocks_of(*self.labels)
        self.matched = equal_items(self.blocks)
        self.has_cells = all(x.mask or x.bias for x in self.feeds)

    def differing_values(self) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """For each value of a token that differs: its name, both rows of it, and those pairs."""
        with_positions = any(feed.positions for feed in self.feeds)
        ours, theirs = (_values(feed, with_positions) for feed in self.feeds)
        explained = np.zeros(len(self.matched[0]), bool)
        for name in (name for name in ours if name in theirs):
            a, b = ours[name][self.matched[0]], theirs[name][self.matched[1]]
            differs = ((a != b) & ((a == a) | (b == b))).any(axis=tuple(range(1, a.ndim)))  # NaN
            differs &= ~explained if name == "label" else True  # it often follows from a column
            explained |= differs
            if differs.any():
                yield name, ours[name], theirs[name], np.flatnonzero(differs)

    def carried(self, side: int, start: int, end: int) -> dict[str, str]:
        """The labels, flags and named cells of a run of tokens. Ids and numbers change anyway."""
        feed, carried = self.feeds[side], {}
        for name, column in feed.tokens.columns.items():
            run = feed.tokens.real(name).values[start:end].tolist()
            marked = [value for value in run if value != column.fill]
            if not name.endswith("_ids"):
                carried[name] = " ".join(map(str, marked[:1] if column.fill is False else marked))
        if feed.bias is not None:
            _, top, bottom, left, right, kind = feed.bias.rectangles.T
            first, last = feed.tokens.layout.begin[0] + [start, end]
            ends = {
                "head": (top < last) & (first < bottom),
                "tail": (left < last) & (first < right),
            }
            touching = ((x, kind[flags & (start < end)]) for x, flags in ends.items())
            names = {f"{x} of {feed.bias.names[n - 1]}" for x, kinds in touching for n in kinds}
            carried["named cells"] = ", ".join(sorted(names))
        return carried

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
        """Both matrices, between these pairs, which are in order."""
        check_size((len(rows), len(columns)), 8)
        return [
            _cells(feed, kept[rows], kept[columns])
            for feed, kept in zip(self.feeds, self.matched, strict=True)
        ]

    def differing_rows(self) -> Iterator[tuple[int, int, int, int, int]]:
        """For each row that differs: it, its first such column, their count, and both values."""
        everything, suspects = np.arange(len(self.matched[0])), self._suspects()
        found = []
        for rows, columns in (suspects, everything), (np.setdiff1d(everything, suspects), suspects):
            ours, theirs = self.cells(rows, columns)
            counts = (ours != theirs).sum(axis=1)
            for row in np.flatnonzero(counts).tolist():
                at = row, (ours[row] != theirs[row]).argmax()
                found.append((rows[row], columns[at[1]], counts[row], ours[at], theirs[at]))
        return iter(sorted((int(a), int(b), int(c), int(d), int(e)) for a, b, c, d, e in found))

    def _suspects(self) -> np.ndarray:
        """Pairs such that every differing cell is in the row or the column of one."""
        (a, b), everything = self.feeds, np.arange(len(self.matched[0]))
        if a.bias is not None and b.bias is not None:
            listed = list(map(_rectangles, self.feeds, self.matched, self.matched))
            same = equal_items(blocks_of(*(list(map(tuple, x.tolist())) for x in listed)))
            odd = np.vstack([np.delete(x, kept, 0) for x, kept in zip(listed, same, strict=True)])
            return np.unique(expand(odd[:, 0], odd[:, 1]).values)
        if a.mask is None or b.mask is None:
            return everything
        if (
            a.mask.classes
            and b.mask.classes
            and np.array_equal(a.mask.classes[0], b.mask.classes[0])
        ):
            ours, theirs = a.mask.classes[1].values, b.mask.classes[1].values
            return np.flatnonzero(ours[self.matched[0]] != theirs[self.matched[1]])
        same_tokens = self.labels[0] == self.labels[1]
        same_cells = same_tokens and a.mask.survey.checksums[0] == b.mask.survey.checksums[0]
        return everything[:0] if same_cells else everything


def _values(feed: Feed, with_positions: bool) -> dict[str, np.ndarray]:
    """All that a feed holds for each real token."""
    tokens = feed.tokens
    values = {
        "id": tokens.ids.values,
        **{name: tokens.real(name).values for name in tokens.columns},
    }
    if with_positions:
        values["position"] = feed.positions.values if feed.positions else tokens.ids.positions
    return values | ({} if feed.labels is None else {"label": tokens.real(feed.labels).values})


def _rectangles(feed: Feed, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(top, bottom, left, right, value), counted among these positions."""
    assert feed.bias is not None
    edges, kinds = (
        feed.bias.rectangles[:, 1:5] - feed.tokens.layout.begin[0],
        feed.bias.rectangles[:, 5],
    )
    values = kinds.clip(max=1) if feed.bias.binary else kinds
    found = np.column_stack(
        [rows.searchsorted(edges[:, :2]), columns.searchsorted(edges[:, 2:]), values]
    )
    return found[(found[:, 0] < found[:, 1]) & (found[:, 2] < found[:, 3])]


def _cells(feed: Feed, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if feed.mask is not None:
        return feed.mask.cells(0, rows, columns)
    cells = np.zeros((len(rows), len(columns)), np.int32)
    for top, bottom, left, right, value in _rectangles(feed, rows, columns).tolist():
        cells[top:bottom, left:right] = value
    return cells
