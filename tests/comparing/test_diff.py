from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests import slow_rules as slow
from tests.support import plain
from toolkit.masks.feed import Feed
from toolkit.reports.calls import Call
from toolkit.tokens.batch import Column, tokenize_texts


def rows(report):
    return report.to_frame()[["what", "a", "b"]].values.tolist()


@given(st.data(), slow.SIDE, slow.SIDE)
def test_a_diff_is_false_exactly_when_the_tensors_are_equal(load, data, side_a, side_b):
    prompt = st.sampled_from(
        ["", "a b c", "a <sensitive>b</sensitive> c", "a c", "a b <sensitive>c"]
    )
    a, b = (
        tk.privacy_masks(load("gpt2"), data.draw(st.lists(prompt, max_size=2)), padding_side=side)
        for side in (side_a, side_b)
    )
    ours, theirs = (plain([r.input_ids, r.sensitive, r.dense()]) for r in (a, b))
    report = tk.diff(a, b)
    assert bool(report) == (ours != theirs) == (not report.to_frame().empty)
    assert bool(report.steps()) == (len(a) > 0 < len(b))
    assert not tk.diff(a, a)


def test_an_inserted_token_is_one_difference(load):
    a, b = (tk.privacy_masks(load("gpt2"), text) for text in ("a c d", "a b c d"))
    assert rows(tk.diff(a, b)) == [["tokens", "", "␣b"]]


def test_a_changed_cell_is_named_and_drawn(load):
    a, b = (tk.privacy_masks(load("gpt2"), "a b c d", spans=s) for s in ([(2, 3)], []))
    report = tk.diff(a, b)
    assert rows(report) == [["sensitive", "True", "False"], ["cells", "0", "1"]]
    assert "row of token 2 “␣c”, column of token 1 “␣b”: 0 → 1" in repr(report)
    assert report.steps()[1].panels[-1].reason(2, 1) == "It is open in b, and not in a."


def test_a_changed_label_is_named(load):
    a, b = (tk.align_words(load("cased"), ["a", "b"], labels=["O", x]) for x in ("O", "B-X"))
    assert rows(tk.diff(a, b)) == [["labels", "O", "B-X"]]


def test_the_same_ids_under_other_names_differ(load):
    a, b = (tk.relation_matrices(load("gpt2"), "a b", [((0, 1), (2, 3), name)]) for name in "xy")
    assert rows(tk.diff(a, b)) == [["cell names", "x", "y"]]


def test_only_results_can_be_compared(load):
    with pytest.raises(tk.InputError, match="b is of type str"):
        tk.diff(tk.encode_batches(load("gpt2"), "a"), "text")


def test_a_change_of_padding_shows_beside_other_changes(load):
    a = tk.privacy_masks(load("gpt2"), ["a b c", "a"], padding_side="left")
    b = tk.privacy_masks(load("gpt2"), ["a b d", "a"], padding_side="right")
    assert rows(tk.diff(a, b)) == [["tokens", "␣c", "␣d"], ["padding side", "left", "right"]]
    a = tk.encode_batches(load("gpt2"), ["a", "b"], padding="max_length", max_length=4)
    b = tk.encode_batches(load("gpt2"), ["a", "c"], batch_size=1)
    assert rows(tk.diff(a, b))[1:] == [["padded to", "4", "the longest"], ["rows", "4", "1"]]
    assert "The calls differ in batch_size, " in repr(tk.diff(a, b))


def test_what_changed_tokens_carry_is_compared(load):
    a = tk.align_words(load("cased"), ["a", "heron"], labels=["O", "B-X"])
    b = tk.align_words(load("cased"), ["a", "bird"], labels=["O", "O"])
    assert rows(tk.diff(a, b)) == [["tokens", "hero ##n", "bird"], ["labels", "B-X", "O"]]
    unlabelled = tk.align_words(load("cased"), ["a", "bird"])
    assert rows(tk.diff(a, unlabelled))[1:] == [["labels", "given", "None"]]
    a, b = (tk.privacy_masks(load("gpt2"), x) for x in ("a <sensitive>b</sensitive>", "a c"))
    assert rows(tk.diff(a, b))[1:] == [["sensitive", "True", ""]]
    a = tk.relation_matrices(load("gpt2"), "a b", [((0, 1), (2, 3), "r")])
    b = tk.relation_matrices(load("gpt2"), "a c", [], names=["r"])
    assert rows(tk.diff(a, b))[1:] == [["named cells", "tail of r", ""]]


SPAN = st.tuples(st.integers(0, 5), st.integers(1, 3)).map(lambda x: (2 * x[0], 2 * sum(x) - 1))
RELATIONS = st.lists(st.tuples(SPAN, SPAN, st.sampled_from("xy")), max_size=4)


@given(RELATIONS, RELATIONS, RELATIONS)
def test_every_differing_cell_is_counted(load, shared, first, second):
    text = "a b c d e f g h i"
    for make in (
        lambda listed: tk.relation_matrices(load("gpt2"), text, listed, names=["x", "y"]),
        lambda listed: tk.privacy_masks(load("gpt2"), text, spans=[x[0] for x in listed]),
    ):
        a, b = make(shared + first), make(second + shared)
        frame = tk.diff(a, b).to_frame()
        assert frame[frame.what == "cells"]["count"].sum() == (a.dense() != b.dense()).sum()


def test_long_texts_are_compared_without_their_matrices(load):
    words = ["a", "b", "c"] * 2000
    texts = " ".join(words), " ".join([*words[:3000], "zoo", *words[3000:]])
    a, b = (tk.privacy_masks(load("gpt2"), text, max_length=8000) for text in texts)
    before = tk.set_memory_limit(2**20)
    try:
        assert rows(tk.diff(a, b)) == [["tokens", "", "␣zoo"]]
        assert tk.diff(a, b).steps()
    finally:
        tk.set_memory_limit(before)


@pytest.mark.parametrize("level", ["info", "warning", "error"])
def test_a_diff_is_clean_only_when_nothing_differs(load, level):
    a, b = (tk.encode_batches(load("gpt2"), text) for text in ("a b", "a c"))
    tk.diff(a, a).assert_clean(level)
    with pytest.raises(AssertionError, match="token 1: ␣b → ␣c"):
        tk.diff(a, b).assert_clean(level)


def test_the_view_opens_on_the_first_difference_and_colours_nothing_else(load):
    a, b = (
        tk.align_words(load("cased"), [["x"], ["a", "b"]], labels=[[0], [1, n]]) for n in (2, 3)
    )
    view = tk.diff(a, b).view()
    strips = view.result.steps(view.example)[view.step].panels[-1].strips
    lit = [(x.title, *pair) for x in strips for pair in zip(x.labels, x.tones, strict=True)]
    assert [x for x in lit if x[2] != "plain"] == [
        ("a labels", "2", "alert"),
        ("b labels", "3", "expected"),
    ]


def test_of_a_long_array_only_the_first_differing_entry_is_printed(load):
    batches = ({"input_ids": [[5, 6]] * 300, "labels": [0] * 299 + [n]} for n in (0, 1))
    report = tk.diff(*(tk.inspect_batch(load("cased"), batch) for batch in batches))
    assert "labels at entry [299]: 0 → 1" in repr(report)
    assert len(repr(report)) < 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Own(tk.Result):
    scores: np.ndarray
    targets: Column

    def _feed_(self):
        return Feed(self.tokens, labels=self.targets)

    def _arrays_(self):
        return {**super()._arrays_(), "scores": self.scores}


def own(tokenizer, texts, *, flagged=0, score=0, target=0):
    tokens = tokenize_texts(tokenizer, texts)
    numbers = np.arange(len(tokens.own_ids.values))
    arguments = {"texts": texts, "flagged": flagged, "score": score, "target": target}
    return Own(
        tokenizer=tokenizer,
        tokens=tokens.with_column("flag", numbers == flagged, False),
        scores=np.full(len(texts), score),
        targets=Column(tokens.own_ids.like(target * (numbers == 2))),
        call=Call(own, tokenizer, arguments),
    )


def test_a_users_own_transform_is_compared_whole(load):
    a = own(load("gpt2"), ["a b c", "d"])
    report = tk.diff(a, own(load("gpt2"), ["a b c", "e"], flagged=-1, score=7, target=9))
    assert rows(report) == [
        ["flag", "True", "False"],
        ["labels", "0", "9"],
        ["tokens", "d", "e"],
        ["scores", "0", "7"],
    ]
    assert "The calls differ in flagged, score, target." in repr(report)
    assert rows(tk.diff(a, own(load("gpt2"), a.texts, target=9))) == [["labels", "0", "9"]]
