import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from toolkit.algorithms.rectangles import contest

SIDE = st.tuples(st.integers(0, 9), st.integers(0, 9)).map(sorted)


@given(st.lists(st.tuples(SIDE, SIDE), max_size=8))
def test_the_contest_equals_painting_cell_by_cell(sides):
    rectangles, canvas = np.array(sides, np.int64).reshape(-1, 4), np.full((9, 9), -1)
    for index, (top, bottom, left, right) in enumerate(rectangles):
        canvas[top:bottom, left:right] = index
    kept, rivals = contest(rectangles)
    for index, (top, bottom, left, right) in enumerate(rectangles):
        owners = canvas[top:bottom, left:right].ravel().tolist()
        assert kept[index] == owners.count(index)
        assert rivals[index] == [-1, *(owner for owner in owners if owner != index)][-1]
