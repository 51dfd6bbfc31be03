"""A rule reaches a real model as the mask that one would build by hand, and is proved there."""

import pytest
import torch
from torch.nn.attention.flex_attention import or_masks

import toolkit as tk
from tests.masks.test_any_mask import sink, slow_mask
from tests.models.zoo import SIDES, WORDS, additive, shared_tiny, tiny, trained
from tests.support import kinds

ROWS = [[40, 41, 42, 43, 44, 45, 46, 47], [50, 51, 52, 53, 54, 55]]
COUNTING = [list(range(8)), list(range(6))]
DOCUMENTS = [[0, 0, 0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 2, 2]]
BRANCHES = torch.tensor([[0, 0, 1, 1, 2, 2, 3, 3], [0, 0, 0, 1, 2, 2, 0, 0]])


def tree(b, h, q, k):
    return (k <= q) & ((BRANCHES[b, k] == 0) | (BRANCHES[b, k] == BRANCHES[b, q]))


# The rule, the same by hand, the positions, and whether the call must be given them.
CASES = {
    "prefix": (tk.rules.prefix([4, 3]), lambda b, q, k: k <= q or k < (4, 3)[b], COUNTING),
    "sink": (
        or_masks(tk.rules.sliding_window(2), sink),
        lambda b, q, k: 0 <= q - k < 2 or k == 0,
        COUNTING,
    ),
    "documents": (
        tk.rules.documents([[3, 5], [2, 2, 2]]),
        lambda b, q, k: k <= q and DOCUMENTS[b][q] == DOCUMENTS[b][k],
        [[0, 1, 2, 0, 1, 2, 3, 4], [0, 1, 0, 1, 0, 1]],
    ),
    "tree": (
        tree,
        lambda b, q, k: k <= q and BRANCHES[b, k] in (0, BRANCHES[b, q]),
        [[0, 1, 2, 3, 2, 3, 2, 3], [0, 1, 2, 3, 3, 4]],
    ),
}


def made(name, side="right"):
    rule, _, positions = CASES[name]
    given = positions if name == "tree" else None
    return tk.attention_masks(WORDS, ROWS, rule, position_ids=given, padding_side=side)


@pytest.mark.parametrize(
    ("family", "back_end", "side"),
    [
        ("gpt2", "eager", "left"),
        ("gpt2", "sdpa", "right"),
        ("llama", "eager", "right"),
        ("llama", "sdpa", "left"),
        ("trained", "sdpa", "left"),
    ],
)
@pytest.mark.parametrize("name", CASES)
def test_the_logits_are_those_of_a_hand_built_mask(name, family, back_end, side):
    model = trained("gpt2", back_end) if family == "trained" else shared_tiny(family, back_end)
    masks, (rule, allows, positions) = made(name, side), CASES[name]
    inputs = masks.model_inputs(model)
    with torch.no_grad():
        logits = model(**inputs).logits
        for b, ids in enumerate(ROWS):
            cells = slow_mask([len(ids)], side, lambda _, q, k, b=b: allows(b, q, k))
            alone = model(
                input_ids=torch.tensor([ids]),
                attention_mask=additive(cells[:, None]),
                position_ids=torch.tensor([positions[b]]),
            )
            torch.testing.assert_close(
                logits[b, masks.token_mask[b]], alone.logits[0], atol=2e-4, rtol=1e-5
            )
    assert tk.influence(model, masks).passed
    assert tk.influence(model, inputs).passed
    assert tk.influence(model, inputs, allowed=rule).passed
    tk.inspect_batch(WORDS, inputs, model).assert_clean()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gpt_neo_is_refused_a_prefix_and_fails_the_proof(dtype):
    model, masks = tiny("gpt_neo").to(dtype), made("prefix")
    with pytest.raises(tk.InputError, match="hides later tokens whatever the mask says"):
        masks.model_inputs(model)
    by_hand = {
        "input_ids": masks.input_ids,
        "attention_mask": additive(masks.dense()[:, None], dtype),
    }
    for inputs in masks, by_hand:
        report = tk.influence(model, inputs)
        assert not report.passed and set(kinds(report)) == {"mask_ignored"}
        assert "9 missing" in repr(report)
    assert "does not look" in report.steps()[-1].panels[-1].reason(0, 1)
    assert tk.influence(model, made("sink")).passed


def test_a_claim_that_the_inputs_do_not_meet_fails_either_way():
    model, plain = shared_tiny("llama"), {"input_ids": ROWS[0]}
    assert kinds(tk.influence(model, plain, allowed=tk.rules.prefix(3))) == ["mask_ignored"]
    narrow = tk.influence(model, plain, allowed=tk.rules.sliding_window(2))
    assert kinds(narrow) == ["masked_influence"] and not narrow.passed
    assert tk.influence(model, plain, allowed=torch.ones(8, 8, dtype=torch.bool).tril()).passed
    with pytest.raises(tk.InputError, match="allowed is float32"):
        tk.influence(model, plain, allowed=torch.ones(8, 8))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("mistral", {"sliding_window": 2}),
        ("mixtral", {}),
        ("llama4_text", {}),
        ("gpt_neo", {"attention_types": [[["local"], 2]], "window_size": 2}),
        ("modernbert", {}),
        ("mamba", {}),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_models_own_window_is_no_fault(family, settings, dtype):
    model = tiny(family, **settings).to(dtype)
    assert tk.influence(model, {"input_ids": list(range(40, 60))}).passed


def test_a_rule_is_fed_within_the_models_own_window():
    model = tiny("mistral", sliding_window=3)
    masks = tk.attention_masks(WORDS, ROWS[0])
    fed = masks.model_inputs(model)["attention_mask"][:, 0] == 0
    assert torch.equal(fed, masks.dense().triu(-2))
    assert tk.influence(model, masks).passed


def test_a_score_that_all_but_closes_a_cell_is_no_fault():
    mask = torch.full((1, 1, 8, 8), -200.0).triu(1)
    assert tk.influence(shared_tiny("gpt2"), {"input_ids": ROWS[:1], "attention_mask": mask}).passed


@pytest.mark.parametrize(
    ("positions", "rows", "is_right"),
    [
        ([0, 1, 2, 3, 2, 3], "1 11 111 1111 11001 110011", True),
        ([0, 1, 0, 1, 0, 1], "1 11 111 1111 11001 110011", True),
        ([0, 1, 1, 2, 2, 2], "1 11 101 1101 11001 101001", True),  # a tree, level by level
        ([0, 1, 2, 3, 2, 3], "1 11 111 1111 11111 111111", False),
        ([0, 1, 2, 0, 1, 2], "1 11 111 0011 00011 000111", False),
        ([0, 1, 0, 1, 0, 1], "1 11 001 0011 00111 001111", False),
    ],
)
def test_a_tree_is_told_from_packing_that_leaks(positions, rows, is_right):
    cells = torch.tensor([[x == "1" for x in row.ljust(6)] for row in rows.split()])
    batch = {
        "input_ids": ROWS[1:],
        "position_ids": [positions],
        "attention_mask": additive(cells[None, None]),
    }
    expected = [] if is_right else ["packed_documents_attend"]
    found = kinds(tk.inspect_batch(WORDS, batch))
    assert found == expected + ["boundaries_disagree"] * rows.endswith("001111")
    assert kinds(tk.influence(shared_tiny("llama"), batch)) == expected


@SIDES
def test_attention_takes_any_result_or_a_users_batch(side):
    model, masks = shared_tiny("llama", "sdpa"), made("tree", side)
    ours, inputs = tk.attention(model, masks), masks.model_inputs(model)
    assert torch.equal(ours.weights.amax((1, 2)) > 0, masks.dense())
    for mask in inputs["attention_mask"], masks.dense()[:, None], masks.mask_mod():
        theirs = tk.attention(model, inputs | {"attention_mask": mask}, tokenizer=WORDS)
        torch.testing.assert_close(theirs.weights, ours.weights)
        assert "masked cells: 0.00" in repr(theirs)
        assert theirs.plot(example=1).axes
    assert tk.attention(model, {"input_ids": ROWS[0]}).plot().axes


@SIDES
def test_a_collator_feeds_the_rule_and_trains_no_token_that_is_seen_early(side):
    model = shared_tiny("llama")
    collate = tk.collator(tk.attention_masks, WORDS, model, padding_side=side)
    untrained = {"prefix": [0, 1, 2, 3], "sink": [0], "documents": [0, 3], "tree": [0, 4, 6]}
    for name, skipped in untrained.items():
        masks = made(name, side)
        columns = masks.to_dict()
        batch = collate([{key: rows[n] for key, rows in columns.items()} for n in (0, 1)])
        for key, value in masks.model_inputs(model).items():
            assert torch.equal(batch[key], value)
        assert (batch["labels"][0] == -100).nonzero().flatten().tolist() == skipped
    texts = tk.collator(tk.attention_masks, WORDS, model, rule=tk.rules.sliding_window(2))
    assert model(**texts(tk.samples.TEXTS)).loss.isfinite()


def test_a_row_with_no_key_gives_no_nan(device):
    masks = tk.attention_masks(WORDS, ROWS, lambda b, h, q, k: k < q)
    assert kinds(masks) == ["empty_attention_row"] * 2
    model = tiny("llama", "sdpa").to(device, torch.bfloat16)
    assert model(**masks.model_inputs(model)).logits.isfinite().all()
    assert masks.to(device).dense().device.type == device


def test_flex_attention_gets_a_block_mask():
    masks = made("documents", "left")
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        flex, eager = (
            model(**masks.model_inputs(model)).logits[masks.token_mask]
            for model in (tiny("llama", "flex_attention"), tiny("llama"))
        )
    torch.testing.assert_close(flex, eager, atol=1e-4, rtol=1e-4)


def test_a_long_mask_function_is_refused_before_it_runs():
    def rule(b, h, q, k):
        raise AssertionError

    with pytest.raises(tk.InputError, match="32,000 × 32,000 array needs"):
        tk.inspect_batch(WORDS, {"input_ids": [5] * 32000, "attention_mask": rule})


def test_a_rule_that_looks_ahead_is_an_info_on_a_causal_model_only():
    def one_cell(b, h, q, k):
        return (k <= q) | ((b == 1) & (q == 2) & (k == 3))

    masks = tk.attention_masks(WORDS, ROWS, one_cell)
    report = tk.influence(shared_tiny("llama"), masks)
    (found,) = report.findings
    assert (found.kind, found.severity, found.example) == ("looks_ahead", "info", 1)
    assert "1 such cell in all" in found.message and report.passed
    assert not tk.influence(shared_tiny("llama"), made("sink")).findings
    assert not tk.influence(shared_tiny("bert"), masks).findings
