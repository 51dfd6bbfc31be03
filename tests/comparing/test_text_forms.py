"""When a short result changes, the lines that change in its text form name the token."""

import re

import toolkit as tk


def changed_lines(before, after):
    lines = [x for x in repr(after).splitlines() if x not in repr(before).splitlines()]
    return [" ".join(line.split()) for line in lines if not re.search("#[0-9a-f]{8}", line)]


def test_a_mask_is_a_grid(load):
    before, after = (
        tk.attention_masks(load("gpt2"), "a b c", tk.rules.sliding_window(size)) for size in (3, 2)
    )
    assert changed_lines(before, after) == ["2 ␣c . 1 1", "rule: sliding_window(2)"]


def test_relations_are_a_grid(load):
    before, after = (
        tk.relation_matrices(load("cased"), "a b", [((0, 1), (2, 3), name)], names=["x", "y"])
        for name in "xy"
    )
    assert changed_lines(before, after) == ["1 a . . 2 ."]


def test_an_alignment_lists_words_subwords_and_labels(load):
    before, after = (
        tk.align_words(load("cased"), ["a", "heron"], labels=["O", x]) for x in ("O", "B-BIRD")
    )
    assert changed_lines(before, after) == ["heron hero ##n B-BIRD"]


def test_ones_own_arrays_are_printed_and_a_long_example_is_only_digested(load):
    before, after = (tk.show(load("gpt2"), "a b", mask=[[1, x], [1, 1]]) for x in (0, 1))
    assert changed_lines(before, after) == ["0 a 1 1"]
    before, after = (tk.show(load("gpt2"), [5] * 99, flags=[0] * 98 + [x]) for x in (0, 1))
    assert repr(before) != repr(after) and len(repr(after).splitlines()) < 6
