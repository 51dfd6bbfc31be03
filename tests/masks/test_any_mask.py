"""Any rule becomes a result whose forms all agree with the rule, asked one cell at a time."""

import pickle
import traceback

import numpy as np
import pytest
import torch
from attn_gym import masks as gym
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.attention.flex_attention import and_masks, create_mask, or_masks

import toolkit as tk
from tests.models.zoo import PROMPTS, SIDES, WORDS, shared_tiny
from tests.support import kinds
from toolkit.algorithms import privacy
from toolkit.reports.matrices import extremes, salience_order

ROWS = [[5, 6, 7, 8, 9, 10, 11], [12, 13, 14, 15]]


def sink(b, h, q, k):
    return k == 0


def strided(b, h, q, k):
    return (q - k + b) % 3 == 0


RULES = {
    "causal": (tk.rules.causal, lambda b, q, k: k <= q),
    "full": (tk.rules.full, lambda b, q, k: True),
    "window": (tk.rules.sliding_window(2), lambda b, q, k: 0 <= q - k < 2),
    "prefix": (tk.rules.prefix(3), lambda b, q, k: k <= q or k < 3),
    "or": (or_masks(tk.rules.sliding_window(2), sink), lambda b, q, k: 0 <= q - k < 2 or k == 0),
    "and": (and_masks(tk.rules.causal, strided), lambda b, q, k: k <= q and (q - k + b) % 3 == 0),
}


def slow_mask(lengths, side, allows):
    width = max(lengths)
    cells = torch.zeros(len(lengths), width, width, dtype=torch.bool)
    for b, length in enumerate(lengths):
        first = width - length if side == "left" else 0
        for q in range(length):
            for k in range(length):
                cells[b, first + q, first + k] = bool(allows(b, q, k))
    return cells


def picture(matrix):
    cells = matrix.kinds(*map(range, matrix.shape))
    return torch.tensor([kind.value == 1 for kind in matrix.legend])[torch.tensor(cells).long()]


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 7), min_size=1, max_size=3),
    st.sampled_from(["left", "right"]),
    st.sampled_from(sorted(RULES)),
)
def test_every_form_is_the_rule(lengths, side, name):
    rule, allows = RULES[name]
    masks = tk.attention_masks(WORDS, [[5] * n for n in lengths], rule, padding_side=side)
    expected, (batch, width) = slow_mask(lengths, side, allows), masks.input_ids.shape
    assert torch.equal(masks.dense(), expected)
    assert torch.equal(create_mask(masks.mask_mod(), batch, 1, width, width, "cpu")[:, 0], expected)
    for row, real in enumerate(masks.token_mask):
        assert torch.equal(picture(masks.steps(row)[-1].panels[-1]), expected[row])
        assert torch.equal(masks[row].dense()[0], expected[row][real][:, real])
    assert ("empty_attention_row" in kinds(masks)) == (masks.token_mask & ~expected.any(2)).any()
    again = tk.attention_masks(WORDS, masks, masks.mask_mod())
    assert torch.equal(again.dense(), expected)
    assert torch.equal(pickle.loads(pickle.dumps(masks)).dense(), expected)


@SIDES
def test_documents_restart_their_positions(side):
    rule = tk.rules.documents([[3, 4], [1, 3]])
    masks = tk.attention_masks(WORDS, ROWS, rule, padding_side=side)
    owner = [[0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 1]]
    expected = slow_mask([7, 4], side, lambda b, q, k: k <= q and owner[b][q] == owner[b][k])
    assert torch.equal(masks.dense(), expected)
    assert masks.position_ids[masks.token_mask].tolist() == [0, 1, 2, 0, 1, 2, 3, 0, 0, 1, 2]
    assert masks[1].position_ids.tolist() == [[0, 0, 1, 2]]


@SIDES
@pytest.mark.parametrize(
    "rule",
    [
        gym.generate_sliding_window(2),
        gym.generate_prefix_lm_mask(3),
        gym.generate_dilated_sliding_window(4, 2),
        gym.generate_doc_mask_mod(gym.causal_mask, torch.tensor([0, 3, 7])),
    ],
    ids=["window", "prefix", "dilated", "documents"],
)
def test_attention_gyms_rules_work_unchanged(rule, side):
    masks = tk.attention_masks(WORDS, ROWS, rule, padding_side=side)
    assert torch.equal(masks.dense(), slow_mask([7, 4], side, lambda *bqk: ask(rule, *bqk)))
    assert tk.influence(shared_tiny("llama"), masks).passed
    assert masks.plot().axes


def ask(rule, b, q, k):
    return rule(*map(torch.tensor, (b, 0, q, k)))


def test_a_cell_names_the_part_that_decided_it():
    matrix = tk.attention_masks(WORDS, ROWS, RULES["or"][0]).steps()[-2].panels[-1]
    assert matrix.reason(5, 0).startswith("sink allows it.")
    assert matrix.reason(5, 4).startswith("sliding_window(2) allows it.")
    assert "hides it" in matrix.reason(5, 2)


def test_a_long_mask_opens_and_zooms_without_its_matrix():
    before = tk.set_memory_limit(2**20)
    try:
        masks = tk.attention_masks(WORDS, [5] * 32768, RULES["or"][0], max_length=32768)
        assert masks.view().result is masks
    finally:
        tk.set_memory_limit(before)
    matrix = masks.steps()[-2].panels[-1]
    rows, columns = range(32700, 32768), range(32690, 32768)
    order = salience_order(matrix.legend)
    ranks = np.argsort(order)[matrix.kinds(rows, columns)].reshape(17, 4, 13, 6)
    most, least = extremes(matrix, rows, columns, (4, 6))
    assert (most == order[ranks.max((1, 3))]).all() and (least == order[ranks.min((1, 3))]).all()
    assert "allows it" in matrix.reason(32767, 0) and "hides it" in matrix.reason(32767, 1)


def test_another_results_labels_are_kept_and_its_secrets_stay_hidden():
    aligned = tk.align_words(WORDS, [["a", "ferry"], ["fog"]], labels=[[1, 2], [3]])
    masks = tk.attention_masks(WORDS, aligned, tk.rules.full)
    assert torch.equal(masks.labels, aligned.token_labels())
    assert masks.to_dict()["labels"] == aligned.to_dict()["labels"]

    private = tk.privacy_masks(WORDS, PROMPTS)
    window = tk.attention_masks(WORDS, private, tk.rules.sliding_window(9))
    assert torch.equal(window.dense(), private.dense().triu(-8))
    assert tk.leak_test(shared_tiny("gpt2"), window).passed


def test_a_changed_privacy_rule_changes_every_form(monkeypatch):
    written, before = privacy.may_attend, tk.privacy_masks(WORDS, PROMPTS[0]).dense()
    monkeypatch.setattr(
        privacy, "may_attend", lambda q, k, *flags: written(q, k, *flags) & (q - k < 4)
    )
    masks, expected = tk.privacy_masks(WORDS, PROMPTS[0]), before.triu(-3)
    width = expected.shape[1]
    assert torch.equal(masks.dense(), expected)
    assert torch.equal(create_mask(masks.mask_mod(), 1, 1, width, width, "cpu")[:, 0], expected)
    assert torch.equal(picture(masks.steps()[-2].panels[-1]), expected[0])
    model = shared_tiny("gpt2")
    assert torch.equal(masks.model_inputs(model)["attention_mask"][:, 0] == 0, expected)
    collated = tk.collator(tk.privacy_masks, WORDS, model)(PROMPTS[:1])
    assert torch.equal(collated["attention_mask"][:, 0] == 0, expected)


@pytest.mark.parametrize(
    "rule",
    [
        lambda q, k, *flags: (k <= q) & (q - k < 4),
        lambda q, k, of_q, of_k, last: (k <= q) & (~of_k | of_q),
    ],
)
def test_the_steps_tell_no_story_that_a_changed_privacy_rule_makes_false(monkeypatch, rule):
    monkeypatch.setattr(privacy, "may_attend", rule)
    masks = tk.privacy_masks(WORDS, PROMPTS[0])
    steps = masks.steps()
    assert [step.title for step in steps] == ["Marked text", "Tokens", "Mask", "Padded batch"]
    for step in steps[2:]:
        assert torch.equal(picture(step.panels[-1]), masks.dense()[0])


@pytest.mark.parametrize("rule", [tk.rules.prefix([2, 3]), tk.rules.documents([[3, 4], [4]])])
def test_a_built_in_rule_is_pickled_with_its_lengths(rule):
    again = pickle.loads(pickle.dumps(rule))
    assert again == rule
    assert not tk.diff(*(tk.attention_masks(WORDS, ROWS, x) for x in (rule, again)))


def test_the_call_repeats_the_result():
    masks = tk.attention_masks(WORDS, ROWS, or_masks(tk.rules.prefix([2, 3]), sink))
    names = {"tk": tk, "tokenizer": WORDS, "or_masks": or_masks, "sink": sink}
    for result in masks, masks[1]:
        assert not tk.diff(result, eval(result.call.source(), names))
    assert set(tk.diff(masks, tk.attention_masks(WORDS, ROWS)).to_frame().what) == {"cells"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "causal"}, "Give a function of"),
        ({"rule": lambda b, h, q, k: k <= q - h}, "head 1 another mask"),
        ({"rule": lambda b, h, q, k: k <= q and k > 0}, r"(?s)Write &, \| and ~.*control flow\.$"),
        ({"rule": lambda b, h, q, k: q - k}, "give one bool"),
        ({"rule": lambda q, k: k <= q}, r"takes \(b, h, q, k\)"),
        ({"rule": tk.rules.prefix([1, 5])}, "Example 1 has 4 tokens, and a prefix of 5"),
        ({"rule": tk.rules.prefix([1])}, "lengths for 1 example"),
        ({"rule": tk.rules.documents([3, 4])}, "Example 1 has 4 tokens, and its documents"),
        ({"position_ids": [[0] * 7, [0] * 3]}, "Example 1 has 4 tokens and 3 position_ids"),
        ({"position_ids": [[0] * 7, [-1] * 4]}, "hold -1"),
        ({"texts": [[1, 99999]]}, "hold 99999"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.attention_masks(WORDS, **{"texts": ROWS} | options)


def test_a_failing_rule_gives_its_line_and_advice_in_a_short_traceback():
    def mine(b, h, q, k):
        return k <= q and k > 0

    with pytest.raises(tk.InputError, match=r"^mine failed at `return k <= q and k > 0`") as caught:
        tk.attention_masks(WORDS, ROWS, mine)
    assert len("".join(traceback.format_exception(caught.value))) < 2000
