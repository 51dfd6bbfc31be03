"""A short example's arrays as lines of text. Each line names its token or its word.

A regression test compares these lines, so the line that changed says where the change is.
"""

from collections.abc import Sequence

import numpy as np

from toolkit.core.places import NONE
from toolkit.masks.arrays import Array, Arrays, arrays_of_feed
from toolkit.masks.feed import Feed
from toolkit.reports.strips import aligned_lines
from toolkit.tokens.pieces import visible

_PRINTED_ROWS = 3
_SHORT = 40  # tokens; a longer example is covered by digests alone
_HEADINGS = {
    "mask": "1 where the row's token may attend to the column's",
    "relations": "the id of the relation from the row's token to the column's",
}


def short_rows(arrays: Arrays) -> list[int]:
    """The rows that are printed."""
    first = range(min(len(arrays), _PRINTED_ROWS))
    return [row for row in first if 0 < len(arrays.real(row)) <= _SHORT]


def feed_lines(feed: Feed) -> list[str]:
    """The mask, the relations, the words and the tags of a result's short rows."""
    arrays = arrays_of_feed(feed)
    labels = arrays.named.get("labels")
    lines = []
    for row in short_rows(arrays):
        for name in arrays.named:
            lines += array_lines(arrays, name, row)
        if arrays.words is not None:
            lines += _word_lines(arrays, row, labels)
        elif labels is not None and not labels.holds_tokens:
            lines += token_lines(arrays, ["labels"], row)
    return lines


def array_lines(arrays: Arrays, name: str, row: int) -> list[str]:
    """A mask or relations as a grid, or positions with their tokens. Padding is left out."""
    array = arrays.named[name]
    if array.kind == "positions":
        return _position_lines(arrays, name, row)
    if array.kind not in _HEADINGS:
        return []
    columns = arrays.real(row)
    cells = array.cells(row, columns, columns)
    if cells.ndim > 2:
        return []
    width = max(len(str(int(cell))) for cell in (cells.min(initial=0), cells.max(initial=0)))

    def grid_line(entries: Sequence[object]) -> str:
        return " ".join(str(entry).rjust(width) for entry in entries)

    table = [["", "", grid_line(columns % 10)]]
    for column, token, own in zip(columns, arrays.labels(row, columns), cells, strict=True):
        table.append([str(column), token, grid_line([int(cell) or "." for cell in own])])
    return _titled(f"{name} of example {row}: {_HEADINGS[array.kind]}", table)


def token_lines(arrays: Arrays, names: Sequence[str], row: int) -> list[str]:
    """A line for each real token, with its value in each of those arrays."""
    columns = arrays.real(row)
    table = [["#", *map(str, columns)], ["token", *arrays.labels(row, columns)]]
    for name in names:
        array = arrays.named[name]
        table.append([name, *array.spelled(array.values(row, columns), arrays.tokens.probe)])
    return _titled(f"tokens of example {row}:", list(zip(*table, strict=True)))


def _word_lines(arrays: Arrays, row: int, labels: Array | None) -> list[str]:
    assert arrays.words is not None
    table = [["word", "subwords", "" if labels is None else "label"]]
    ranges = arrays.tokens.word_columns[row].tolist()
    taken = 0  # an earlier word has put its label on a token before this column
    for word, (start, end) in zip(arrays.words[row][:_SHORT], ranges, strict=False):
        columns = np.arange(start, end)
        label = []
        if labels is not None and start < min(taken, end):
            label = ["(lost)"]
        elif labels is not None:
            label = labels.spelled(labels.values(row, columns[:1]), arrays.tokens.probe)
        if start < end:
            taken = max(taken, start + 1)
        table.append([visible(word), " ".join(arrays.labels(row, columns)), "".join(label)])
    return _titled(f"words of example {row}:", table)


def _position_lines(arrays: Arrays, name: str, row: int) -> list[str]:
    positions = arrays.named[name].rows[row][: _SHORT + 2]
    words = words_of_entries(arrays, name, row)
    tokens = tokens_of_entries(arrays, name, row)
    entries = zip(words, positions, tokens, strict=False)
    table = [[word, str(position), token] for word, position, token in entries]
    return _titled(f"{name} of example {row}:", table)


def pointed_at(array: Array, row: int) -> np.ndarray:
    """The columns that an array of positions points at. A negative entry stays as it is."""
    positions = array.rows[row]
    return np.where(positions < 0, positions, positions + array.begin[row])


def tokens_of_entries(arrays: Arrays, name: str, row: int) -> list[str]:
    """The token that each entry of an array of positions points at."""
    columns = arrays.ids.columns(row)
    tokens = dict(zip(columns.tolist(), arrays.labels(row, columns), strict=True))
    tokens[NONE] = "(no token)"
    pointed = pointed_at(arrays.named[name], row).tolist()
    return [tokens.get(column, "(outside the row)") for column in pointed]


def words_of_entries(arrays: Arrays, name: str, row: int) -> list[str]:
    """The word of each entry of an array of positions, or else its number."""
    columns = pointed_at(arrays.named[name], row)
    words = []
    if arrays.words is not None and not name.endswith("_positions"):
        words = [visible(word) for word in arrays.words[row]]
    if words and len(columns) == len(words) + 2:
        ends = arrays.ids.values(row, columns[[0, -1]])
        if np.isin(ends, [NONE, *arrays.tokens.probe.special_ids]).all():
            words = ["(start)", *words, "(stop)"]
    return words[: len(columns)] + [f"#{number}" for number in range(len(words), len(columns))]


def _titled(title: str, table: Sequence[Sequence[str]]) -> list[str]:
    return [title, *(f"  {line}" for line in aligned_lines(table))]
