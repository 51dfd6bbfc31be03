"""The leak test passes on right masks, and fails on each known way of leaking."""

import pickle

import pytest
import torch

import toolkit as tk
from tests.models.zoo import (
    BACK_ENDS,
    PROMPTS,
    SIDES,
    TRAINED,
    WORDS,
    additive,
    shared_tiny,
    state_of,
    tiny,
    trained,
)
from tests.support import kinds

SILENT_LEAKS = [
    ("eager", torch.long),
    ("eager", torch.float32),
    ("sdpa", torch.float32),
    ("eager", torch.bool),
]


@SIDES
@pytest.mark.parametrize("back_end", ["eager", "sdpa"])
@pytest.mark.parametrize("name", TRAINED)
def test_trained_models_keep_the_secret(load, name, back_end, side):
    masks = tk.privacy_masks(load(name), PROMPTS, padding_side=side)
    report = tk.leak_test(trained(name, back_end), masks)
    assert report.passed is True
    assert report.public_change < 1e-5
    assert report.control_change > 5


@SIDES
@BACK_ENDS
def test_each_family_keeps_the_secret(family, back_end, side):
    masks = tk.privacy_masks(WORDS, PROMPTS, padding_side=side)
    report = tk.leak_test(shared_tiny(family, back_end), masks)
    assert report.passed
    assert report.public_change < 1e-5 < 0.5 < report.control_change


def test_public_logits_do_not_depend_on_the_secret(load):
    model = trained("gpt2")
    one, other = (
        tk.privacy_masks(load("gpt2"), f"I live in <sensitive>{city}</sensitive>, by the river.")
        for city in ("Paris", "London")
    )
    with torch.no_grad():
        moved = model(**one.model_inputs(model))[0] != model(**other.model_inputs(model))[0]
    assert moved[0].any(dim=-1).nonzero().flatten().tolist() == [3, 8]


@pytest.mark.parametrize(("back_end", "dtype"), SILENT_LEAKS)
@pytest.mark.parametrize("name", TRAINED)
def test_each_silent_leak_fails(load, name, back_end, dtype):
    masks = tk.privacy_masks(load(name), PROMPTS[0])
    inputs = {"input_ids": masks.input_ids, "attention_mask": masks.dense()[:, None].to(dtype)}
    report = tk.leak_test(trained(name, back_end), masks, inputs)
    assert report.passed is False
    assert report.public_change > 1
    assert "leak" in kinds(report)


@BACK_ENDS
def test_each_family_fails_on_each_silent_leak(family, back_end):
    masks = tk.privacy_masks(WORDS, PROMPTS[0])
    for dtype in (dtype for leaky, dtype in SILENT_LEAKS if leaky == back_end):
        inputs = masks.model_inputs(shared_tiny(family, back_end))
        inputs["attention_mask"] = masks.dense()[:, None].to(dtype)
        assert "leak" in kinds(tk.leak_test(shared_tiny(family, back_end), masks, inputs))


def test_the_other_cells_of_the_table(load):
    masks = tk.privacy_masks(load("gpt2"), PROMPTS[0])
    dense = masks.dense()[:, None]

    def leak_test(back_end, mask):
        return tk.leak_test(trained("gpt2", back_end), masks, {"attention_mask": mask})

    assert leak_test("sdpa", dense).passed
    assert leak_test("sdpa", additive(dense)).passed
    assert leak_test("eager", additive(dense)).passed
    misread = leak_test("eager", dense[:, 0].long())
    assert (misread.passed, kinds(misread)) == (False, ["mask_misread"])
    with pytest.raises(tk.InputError, match="cannot run on these inputs"):
        leak_test("sdpa", dense.long())


def test_inputs_that_keep_the_secret_but_shift_positions_pass_with_a_warning():
    masks = tk.privacy_masks(WORDS, PROMPTS)
    mask = masks.model_inputs(shared_tiny("gpt2"))["attention_mask"]
    report = tk.leak_test(shared_tiny("gpt2"), masks, {"attention_mask": mask})
    assert (report.passed, kinds(report)) == (True, ["states_differ"])


def test_ones_own_mask_can_be_tested_on_an_encoder():
    masks = tk.privacy_masks(WORDS, PROMPTS[0])
    hidden = additive(
        ~masks.sensitive[:, None, None, :].expand(-1, 1, masks.sensitive.shape[1], -1)
    )
    assert tk.leak_test(shared_tiny("bert"), masks, {"attention_mask": hidden}).passed
    assert not tk.leak_test(shared_tiny("bert"), masks, {}).passed


def test_one_open_cell_is_found_and_placed():
    model, masks = tk.samples.model(), tk.privacy_masks(WORDS, PROMPTS)
    inputs = masks.model_inputs(model)
    secret = int(masks.sensitive[1].nonzero()[-1])
    inputs["attention_mask"][1, 0, secret + 1, secret] = 0
    report = tk.leak_test(model, masks, inputs)
    (finding,) = report.findings
    assert (finding.example, finding.place.tokens) == (1, (secret + 1, secret + 2))
    leaks = report.to_frame().query("leak")
    assert (set(leaks.example), leaks.position.min(), leaks.layer.min()) == ({1}, secret + 1, 1)
    assert report.steps(1)[-1].panels[-1].overlay.values.any()
    assert report.steps(0)[-1].panels[-1].overlay is None


@pytest.mark.parametrize("prompt", ["Nothing is marked.", "It is <sensitive>4417</sensitive>."])
def test_it_cannot_tell_when_no_public_token_follows_a_secret(prompt):
    report = tk.leak_test(tk.samples.model(), tk.privacy_masks(WORDS, prompt))
    assert (report.passed, kinds(report)) == (False, ["inconclusive"])
    assert "could not tell" in repr(report)


def test_it_cannot_tell_on_a_model_whose_attention_does_nothing():
    model = tk.samples.model()
    for block in model.transformer.h:
        torch.nn.init.zeros_(block.attn.c_proj.weight)
    report = tk.leak_test(model, tk.privacy_masks(WORDS, PROMPTS))
    assert (report.passed, report.control_change, kinds(report)) == (False, 0, ["inconclusive"])


def test_nan_does_not_pass():
    masks = tk.privacy_masks(WORDS, PROMPTS)
    mask = torch.where(masks.dense()[:, None], 0, -torch.inf)
    report = tk.leak_test(tiny("gpt2"), masks, {"attention_mask": mask})
    assert not report.passed
    assert "not finite" in repr(report)
    report.plot(example=1)


def test_an_error_finding_does_not_pass():
    masks = tk.privacy_masks(WORDS, f"{PROMPTS[0]} <Sensitive>Mine too.")
    report = tk.leak_test(tk.samples.model(), masks)
    assert (report.passed, report.public_change) == (False, 0)
    assert "near_miss_marker" in kinds(report)


def test_the_model_is_left_as_it_was_even_on_error():
    model, masks = tk.samples.model().train(), tk.privacy_masks(WORDS, PROMPTS)
    model.transformer.h[0].eval()
    model.transformer.h[1].register_forward_hook(_own_hook)
    before, seed = state_of(model), torch.get_rng_state()
    assert tk.leak_test(model, masks).passed  # it would not, with dropout
    tk.influence(model, masks)
    tk.attention(model, masks)
    tk.generate(model, masks, max_new_tokens=2)
    with pytest.raises(tk.InputError):
        tk.leak_test(model, masks, {"attention_mask": torch.zeros(3, 1, 2, 2)})
    assert state_of(model) == before
    assert torch.equal(torch.get_rng_state(), seed)
    pickle.dumps(model)
    assert len(model(masks.input_ids, output_hidden_states=True).hidden_states) == 3


def _own_hook(module, inputs, output):
    return output


def test_the_text_form_is_the_same_on_each_device(device):
    model, masks = tk.samples.model(), tk.privacy_masks(WORDS, PROMPTS)
    calls = tk.leak_test, tk.influence, tk.attention
    on_cpu = [repr(call(model, masks)) for call in calls]
    assert on_cpu[0].startswith("LeakTest: passed")
    assert "public change: 0 within tolerance; control change: about " in on_cpu[0]
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(3 - min(threads, 2))
        assert [repr(call(model.to(device), masks)) for call in calls] == on_cpu
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("call", [tk.leak_test, tk.influence, tk.attention])
def test_reports_can_be_drawn_and_exported(call, tmp_path):
    report = call(tk.samples.model(), tk.privacy_masks(WORDS, PROMPTS))
    for step in range(len(report.steps(1))):
        report.plot(example=1, step=step)
    report.view()
    report.save_html(tmp_path / "report.html")
    assert len(report.to_frame())


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (torch.ones(2, 2), "Give a dictionary"),
        ({"input_ids": [[1, 2]]}, "not those of the masks"),
        ({"inputs_embeds": torch.ones(1)}, "does not change when a token is swapped"),
    ],
)
def test_inputs_that_cannot_be_tested_are_refused(inputs, message):
    with pytest.raises(tk.InputError, match=message):
        tk.leak_test(tk.samples.model(), tk.privacy_masks(WORDS, PROMPTS), inputs)


def test_other_results_are_refused():
    with pytest.raises(tk.InputError, match=r"result of tk\.privacy_masks"):
        tk.leak_test(tk.samples.model(), tk.encode_batches(WORDS, "a"))
