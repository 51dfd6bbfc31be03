"""Columns of `to_dict` as plain lists, whose type Arrow can tell even when every row is empty."""

from typing import Any

import numpy as np

from toolkit.core.ragged import Ragged


class _EmptyRows(list[list[Any]]):
    """`datasets.map` takes a column's type from its first batch, and `[[], []]` shows none."""

    item: object  # one such as a row could hold

    def __arrow_array__(self, type: object = None) -> object:
        import pyarrow

        return pyarrow.array([[self.item], *self])[1:]


def stored_column(column: Ragged) -> list[list[Any]]:
    """The rows as lists.

    >>> import pyarrow
    >>> rows = stored_column(Ragged.from_lists([[], []]))
    >>> rows, str(pyarrow.array(rows).type)
    ([[], []], 'list<item: int64>')
    """
    if len(column.values):
        return column.tolist()
    rows = _EmptyRows(column.tolist())
    rows.item = np.zeros(column.values.shape[1:], column.values.dtype).tolist()
    return rows
