"""Windows at any scale, against the same blocks cut from the whole matrix."""

import tracemalloc

import numpy as np
import pytest

from tests.views import made
from toolkit.algorithms.rectangles import visible_pieces
from toolkit.reports.matrices import (
    ClassMatrix,
    DenseMatrix,
    extremes,
    peaks,
    salience_order,
    visible_kinds,
)


def random_window(random, shape):
    edges = (sorted(random.integers(0, side + 1, 2).tolist()) for side in shape)
    return *(range(*pair) for pair in edges), tuple(random.integers(1, 9, 2).tolist())


def blocks(cells, rows, columns, stride):
    window = cells[rows.start : rows.stop, columns.start : columns.stop]
    return [
        [
            window[y : y + stride[0], x : x + stride[1]].ravel().tolist()
            for x in range(0, len(columns), stride[1])
        ]
        for y in range(0, len(rows), stride[0])
    ]


@pytest.mark.parametrize("form", ["classes", "causal", "rectangles", "dense"])
def test_a_block_keeps_its_most_and_least_salient_kind(form):
    random = np.random.default_rng(0)
    for _ in range(300):
        matrix = made.random_matrix(random, form)
        window, order = random_window(random, matrix.shape), random.permutation(len(made.LEGEND))
        cut = blocks(matrix.kinds(*map(range, matrix.shape)), *window)
        rank = order.tolist().index
        high, low = extremes(matrix, *window, order=order)
        assert high.tolist() == [[max(block, key=rank) for block in row] for row in cut]
        assert low.tolist() == [[min(block, key=rank) for block in row] for row in cut]


def test_a_heat_maps_block_keeps_the_value_furthest_from_zero():
    random = np.random.default_rng(1)
    for _ in range(100):
        values = random.normal(size=(2, 23, 31)).astype(np.float32)
        matrix = DenseMatrix(
            **made.frame(23, 31), legend=[], values=values, selectors={"head": "ab"}
        )
        window = random_window(random, matrix.shape)
        expected = [[max(block, key=abs) for block in row] for row in blocks(values[1], *window)]
        assert peaks(matrix, *window, choice=[1]).tolist() == expected


def test_marks_outrank_plain_cells_and_alerts_outrank_all():
    names = [made.LEGEND[index].name for index in salience_order(made.LEGEND)]
    assert names == ["unset", "set", "hidden", "first", "second", "leak"]


def test_visible_pieces_cover_each_painted_cell_once_with_the_last_rectangle():
    random = np.random.default_rng(2)
    for _ in range(200):
        matrix = made.random_matrix(random, "rectangles")
        expected, found = np.zeros((2, *matrix.shape), int)
        for index, (top, bottom, left, right, _) in enumerate(matrix.rectangles):
            expected[top:bottom, left:right] = index + 1
        for top, bottom, left, right, index in visible_pieces(matrix.rectangles):
            found[top:bottom, left:right] += index + 1
        assert (found == expected).all()


def test_a_name_that_is_painted_over_is_not_listed():
    matrix = made.rectangles(9, 9, [(2, 3, 2, 3, 4), (0, 5, 0, 5, 5)])
    assert visible_kinds(matrix) == [0, 1, 2, 3, 5]


def test_one_hidden_column_of_32768_is_found_without_building_the_matrix():
    size = 32_768
    secret = (np.arange(size) == 20_001).astype(int)
    matrix = ClassMatrix(
        **made.frame(size, size),
        legend=made.LEGEND,
        row_classes=secret,
        column_classes=secret,
        table=np.array([[1, 2], [1, 1]]),
        future=0,
    )
    tracemalloc.start()
    high, low = extremes(matrix, range(size), range(size), (128, 128))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.argwhere(high == 2).tolist() == [[row, 156] for row in range(156, 256)]
    assert low[200, 156] == 1
    assert peak < 20 * 2**20
