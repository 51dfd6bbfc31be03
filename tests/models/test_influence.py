"""Measured influence equals what can be reached through the mask, and finds what else flows."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from tests.models.zoo import PROMPTS, SIDES, TEXTS, WORDS, additive, shared_tiny, tiny, trained
from tests.support import kinds

IDS = torch.arange(40, 48)[None]
PACKED = torch.tensor([[0, 1, 2, 0, 1, 2, 3, 4]])
CAUSAL = torch.ones(8, 8, dtype=torch.bool).tril()


def marked(report, example=0):
    matrix = report.steps(example)[-1].panels[-1]
    alerts = torch.tensor([kind.tone == "alert" for kind in matrix.legend])
    return alerts[torch.from_numpy(matrix.values).long()]


@SIDES
def test_influence_under_a_privacy_mask_is_the_mask(load, side):
    masks = tk.privacy_masks(load("gpt2"), PROMPTS, padding_side=side)
    report = tk.influence(trained("gpt2"), masks)
    assert torch.equal(report.dense(), masks.dense())
    assert not report.findings


@settings(max_examples=25)
@given(st.lists(st.booleans(), min_size=36, max_size=36))
def test_two_layers_reach_two_steps_through_any_mask(flags):
    allowed = torch.tensor(flags).view(6, 6) | torch.eye(6, dtype=torch.bool)
    inputs = {"input_ids": IDS[:, :6], "attention_mask": additive(allowed[None, None])}
    report = tk.influence(shared_tiny("bert"), inputs)
    steps = range(6)
    reached = [[any(allowed[o, m] and allowed[m, i] for m in steps) for i in steps] for o in steps]
    assert report.dense()[0].tolist() == reached
    assert not report.findings
    matrix = report.steps()[0].panels[-1]
    assert [[matrix.legend[x].value == 1 for x in row] for row in matrix.values] == reached


def test_a_sliding_window_limits_the_reach():
    reached = tk.influence(tiny("mistral", sliding_window=3), {"input_ids": IDS}).dense()[0]
    assert torch.equal(reached, CAUSAL.triu(-4))


@pytest.mark.parametrize(
    ("more", "leaks"),
    [
        ({"use_cache": False}, False),
        ({"use_cache": True}, True),
        ({"use_cache": False, "attention_mask": torch.ones_like(IDS)}, True),
    ],
)
def test_leaks_between_packed_documents_are_marked(more, leaks):
    report = tk.influence(shared_tiny("llama"), {"input_ids": IDS, "position_ids": PACKED, **more})
    across = torch.zeros(8, 8, dtype=torch.bool)
    across[3:, :3] = leaks
    assert torch.equal(marked(report), across)
    assert kinds(report) == ["packed_documents_attend"] * leaks
    assert (~report.to_frame().allowed).sum() == across.sum()


def test_future_tokens_seen_by_a_causal_model_are_marked():
    for mask, allowed in (torch.zeros(1, 1, 8, 8), CAUSAL), (CAUSAL[None, None].float(), None):
        inputs = {"input_ids": IDS, "attention_mask": mask}
        report = tk.influence(shared_tiny("gpt2"), inputs, allowed=allowed)
        assert kinds(report) == ["future_influence"]
        assert torch.equal(marked(report), ~CAUSAL)


def test_a_misread_mask_is_marked():
    masks = tk.privacy_masks(WORDS, PROMPTS)
    inputs = {"input_ids": masks.input_ids, "attention_mask": masks.dense()[:, None]}
    report = tk.influence(shared_tiny("gpt2"), inputs, WORDS)
    assert set(kinds(report)) == {"future_influence", "masked_influence", "padding_attended"}


@pytest.mark.parametrize("family", ["bert", "bart", "t5", "bloom", "mamba"])
def test_any_family_can_be_measured(family):
    batch = tk.encode_batches(WORDS, TEXTS[:2])
    real = batch.token_mask[:, :, None] & batch.token_mask[:, None, :]
    model = tiny(family)
    report = tk.influence(model, batch.model_inputs(model))
    assert torch.equal(report.dense(), real.tril() if family in ("bloom", "mamba") else real)
    assert not report.findings


def test_a_plain_torch_module_can_be_measured():
    class Smoother(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(60, 4)

        def forward(self, input_ids):
            return self.table(input_ids) + self.table(input_ids).roll(1, dims=1)

    eye = torch.eye(8, dtype=torch.bool)
    assert torch.equal(tk.influence(Smoother(), IDS[0].tolist()).dense()[0], eye | eye.roll(1, 0))


def test_positions_measure_only_those_inputs_and_long_rows_go_in_parts():
    ids = torch.arange(300)[None]
    report = tk.influence(shared_tiny("gpt2"), {"input_ids": ids}, positions=[299, 0, 7, 150, 8])
    expected = torch.zeros(300, 300, dtype=torch.bool)
    expected[:, [0, 7, 8, 150, 299]] = True
    assert torch.equal(report.dense()[0], expected.tril())
    assert report.steps()[-1].panels[-1].shape == (300, 5)


@pytest.mark.parametrize(
    ("inputs", "positions", "message"),
    [
        ({"input_ids": torch.ones(2, 1000).long()}, None, "1,048,576.*positions= with at most 524"),
        ({"input_ids": IDS}, [8], "no position 8"),
        ({"input_ids": IDS}, [], "positions is empty"),
        ({"input_ids": IDS}, [-1], "at least 0"),
        ({"input_ids": IDS * 100}, None, "takes only 0 to"),
        ({"input_ids": IDS, "attention_mask": torch.ones(1, 7)}, None, r"shape \(1, 7\)"),
        ({"attention_mask": IDS}, None, "holds input_ids"),
    ],
)
def test_bad_input_is_refused(inputs, positions, message):
    with pytest.raises(tk.InputError, match=message):
        tk.influence(shared_tiny("gpt2"), inputs, positions=positions)
