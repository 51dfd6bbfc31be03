import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests import slow_rules as slow
from tests.support import kinds

NAMES = ["c", "a", "b"]
TEXT = "Bees make honey"


@st.composite
def related(draw):
    text = draw(slow.TEXT)
    spans = st.sampled_from(draw(slow.spans_in(text, min_size=1, max_size=4)))
    return text, draw(st.lists(st.tuples(spans, spans, st.sampled_from(NAMES)), max_size=5))


def cells(matrix):
    return {(i, j): matrix[i, j].item() for i, j in matrix.nonzero().tolist()}


@slow.FEW
@given(st.lists(related(), min_size=1, max_size=3), slow.SIDE)
def test_the_narrowest_relation_wins(tokenizer, batch, side):
    texts, relations = zip(*batch, strict=True)
    result = tk.relation_matrices(tokenizer, texts, relations, names=NAMES, padding_side=side)
    dense, table = result.dense(), result.to_frame()
    for example, (text, listed) in enumerate(batch):
        winners, size = slow.relation_winners(tokenizer, text, listed)
        ids = {cell: NAMES.index(listed[number][2]) + 1 for cell, number in winners.items()}
        shift = dense.shape[1] - size if side == "left" else 0
        assert cells(dense[example]) == {(i + shift, j + shift): x for (i, j), x in ids.items()}
        kept = [list(winners.values()).count(number) for number in range(len(listed))]
        assert table[table.example == example].cells.tolist() == kept
        assert kinds(result[example]).count("relation_lost") == kept.count(0)
        matrix = result.steps(example)[2].panels[-1]
        drawn = matrix.kinds(range(size), range(size))
        assert {c: matrix.legend[kind].value for c, kind in cells_of(drawn).items()} == ids


def cells_of(array):
    return {(i, j): array[i, j] for i, j in zip(*array.nonzero(), strict=True)}


@slow.FEW
@given(st.data())
def test_the_first_rule(tokenizer, data):
    words = ["Ann", "toured", "New", "York", "kettles", "47"]
    text, spans = slow.joined(words, [True] * 5 + [False])
    edges = st.sampled_from([*(edge for span in spans for edge in span), 6])
    span = st.tuples(edges, edges).map(lambda pair: tuple(sorted(pair)))
    relations = data.draw(st.lists(st.tuples(span, span, st.sampled_from(NAMES)), max_size=5))
    result = tk.relation_matrices(tokenizer, text, relations, names=NAMES, collisions="first")
    found = {cell: NAMES[value - 1] for cell, value in cells(result.dense()[0]).items()}
    assert found == slow.first_rule_names(tokenizer, text, relations)


@pytest.mark.parametrize(
    "relations",
    [
        [((0, 4), (10, 15), "makes")],
        [[[0, 4], [10, 15], "makes"]],
        [[0, 4, 10, 15, "makes"]],
        {(0, 4): {(10, 15): "makes"}},
        {"(0, 4)": {"(10, 15)": "makes"}},
    ],
)
def test_every_form_gives_the_same_cell(load, relations):
    assert cells(tk.relation_matrices(load("uncased"), TEXT, relations).dense()[0]) == {(1, 3): 1}


def test_names_are_sorted_and_stay_with_one_example(load):
    relations = [[((0, 4), (5, 9), "a")], [((0, 4), (5, 9), "z"), ((5, 9), (0, 4), "m")]]
    result = tk.relation_matrices(load("uncased"), [TEXT, TEXT], relations)
    assert result.names == result[1].names == ["a", "m", "z"]
    assert cells(result[1].dense()[0]) == {(1, 2): 3, (2, 1): 2}
    assert sorted(result.to_dict()["relation_names"][1]) == ["m", "z"]
    binary = tk.relation_matrices(load("uncased"), [TEXT, TEXT], relations, binary=True)
    assert binary.dense().tolist() == result.dense().clamp(max=1).tolist()


def test_each_example_has_its_own_head_mask(load):
    relations = [[((0, 4), (5, 9), "a")], [((5, 9), (0, 4), "b")]]
    mask = tk.relation_matrices(load("uncased"), [TEXT, TEXT], relations).head_mask(3, [0, 2])
    assert mask.nonzero().tolist() == [[0, 0, 1, 2], [0, 2, 1, 2], [1, 0, 2, 1], [1, 2, 2, 1]]


def test_collisions_and_losses_are_reported(load):
    relations = [((0, 9), (10, 15), "wide"), ((0, 4), (10, 15), "narrow"), ((4, 5), (0, 4), "gap")]
    result = tk.relation_matrices(load("uncased"), TEXT, relations)
    assert kinds(result) == ["relation_collision", "relation_lost"]
    assert (
        "'wide' from 'Bees make' to 'honey' competes for cells with 'narrow'"
        in result.findings[0].message
    )
    cut = tk.relation_matrices(
        load("uncased"), TEXT, relations[:2], max_length=4, overflow="truncate"
    )
    assert "1 token, 2 relations" in cut.findings[0].message


def test_an_edit_adds_a_relation_and_keeps_the_ids(load):
    result = tk.relation_matrices(load("uncased"), TEXT, [((0, 4), (10, 15), "z")], names=["z"])
    edited = result.edit("add_relation", 0, [(5, 9), (0, 4)], "a")
    assert cells(edited.dense()[0]) == {(1, 3): 1, (2, 1): 2}
    assert repr(eval(edited.call.source(), {"tk": tk, "tokenizer": load("uncased")})) == repr(
        edited
    )
