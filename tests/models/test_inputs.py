"""model_inputs: what a model computes from them equals what it computes from each example alone."""

from dataclasses import dataclass, fields

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.attention.flex_attention import BlockMask
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM

import toolkit as tk
from tests.models.zoo import (
    BACK_ENDS,
    PROMPTS,
    SIDES,
    TEXTS,
    TRAINED,
    WORDS,
    additive,
    shared_tiny,
    state_of,
    tiny,
    trained,
)
from toolkit.transforms.result import Result

pytestmark = pytest.mark.usefixtures("no_gradients")


def assert_each_equals_alone(model, result, alone, tolerance=2e-4):
    batch = model(**result.model_inputs(model))[0]
    for row, real in enumerate(result.token_mask):
        expected = model(**alone(result[row]))[0][0]
        torch.testing.assert_close(batch[row, real], expected, atol=tolerance, rtol=tolerance)


def stock(example):
    return {"input_ids": example.input_ids}


@SIDES
@pytest.mark.parametrize("back_end", ["eager", "sdpa"])
@pytest.mark.parametrize("name", TRAINED)
def test_trained_models_give_a_padded_example_the_logits_it_has_alone(load, name, back_end, side):
    model = trained(name, back_end)
    masks = tk.privacy_masks(load(name), PROMPTS, padding_side=side)
    assert_each_equals_alone(model, masks, lambda one: one.model_inputs(model), 1e-3)
    unmarked = tk.privacy_masks(load(name), TEXTS[:2], padding_side=side)
    assert_each_equals_alone(model, unmarked, stock, 1e-3)


@SIDES
@BACK_ENDS
def test_each_family_keeps_its_window_and_ignores_padding(family, back_end, side):
    model = shared_tiny(family, back_end)
    assert_each_equals_alone(model, tk.privacy_masks(WORDS, TEXTS, padding_side=side), stock)
    masks = tk.privacy_masks(WORDS, PROMPTS, padding_side=side)
    assert_each_equals_alone(model, masks, lambda one: one.model_inputs(model))


@pytest.mark.parametrize("family", ["mistral", "qwen2", "qwen3", "gemma2", "llama4_text"])
def test_a_bare_4d_mask_would_lose_the_window(family):
    model, masks = tiny(family), tk.privacy_masks(WORDS, TEXTS[2])
    bare = model(masks.input_ids, attention_mask=additive(masks.dense()[:, None])).logits
    assert (bare - model(masks.input_ids).logits).abs().max() > 0.1


def test_a_window_that_the_model_ignores_is_not_applied():
    model = tiny("llama", sliding_window=4)
    assert_each_equals_alone(model, tk.privacy_masks(WORDS, TEXTS), stock)


@settings(max_examples=30)
@given(
    st.lists(st.lists(st.booleans(), min_size=1, max_size=9), min_size=1, max_size=3),
    st.sampled_from(["left", "right"]),
)
def test_the_mask_is_the_rule_within_the_window(rows, side):
    prompts = ["".join("<sensitive>7</sensitive>" if x else "#" for x in row) for row in rows]
    masks = tk.privacy_masks(WORDS, prompts, padding_side=side)
    given_masks = masks.model_inputs(shared_tiny("gemma2"))["attention_mask"]
    for kind, window in ("full_attention", 99), ("sliding_attention", 5):
        for row, real, mask in zip(rows, masks.token_mask, given_masks[kind], strict=True):
            expected = torch.eye(len(real), dtype=torch.bool)
            columns = real.nonzero().flatten().tolist()
            for q, query in enumerate(columns):
                for k, key in enumerate(columns):
                    sees = not row[k] or row[q] or q == len(row) - 1
                    expected[query, key] = q - window < k <= q and sees
            assert torch.equal(mask[0], additive(expected))


def test_half_precision_gives_no_nan_with_padding(load):
    model = trained("smol", "eager", dtype=torch.half)
    masks = tk.privacy_masks(load("smol"), ["I am <sensitive>Bo</sensitive>, hi", "Hi"])
    inputs = masks.model_inputs(model)
    assert inputs["attention_mask"].dtype == torch.half
    assert model(**inputs).logits.isfinite().all()
    words = tk.align_words(load("smol"), [["I", "am", "Bo"], ["Hi"]], padding_side="left")
    assert model(**words.model_inputs(model)).logits.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@BACK_ENDS
def test_each_family_holds_its_secret_in_half_precision(family, back_end, dtype):
    model, masks = tiny(family, back_end).to(dtype), tk.privacy_masks(WORDS, PROMPTS)
    right = tk.privacy_masks(WORDS, PROMPTS, padding_side="right")
    for each in masks, right:
        assert model(**each.model_inputs(model)).logits.isfinite().all()
    assert tk.leak_test(model, masks).passed


@SIDES
@pytest.mark.parametrize("name", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_encoders_number_positions_their_own_way(load, name, side):
    words = tk.align_words(load(name), [x.split() for x in TEXTS[:2]], padding_side=side)
    assert_each_equals_alone(trained(name, auto=AutoModel), words, stock, 1e-3)


@SIDES
def test_t5_gets_decoder_inputs(load, side):
    model = trained("google-t5/t5-small", "eager", AutoModelForSeq2SeqLM)
    words = tk.align_words(load("t5"), [x.split() for x in TEXTS[:2]], padding_side=side)
    start = torch.tensor([[model.config.decoder_start_token_id]])
    alone = [model(one.input_ids, decoder_input_ids=start).logits for one in words]
    logits = model(**words.model_inputs(model)).logits
    torch.testing.assert_close(logits, torch.cat(alone), atol=1e-3, rtol=1e-3)


def test_bart_makes_its_own_decoder_inputs_and_cannot_be_padded_on_the_left():
    model, sentences = tiny("bart"), [x.split() for x in TEXTS]
    assert set(tk.align_words(WORDS, sentences).model_inputs(model)) == {
        "input_ids",
        "attention_mask",
    }
    with pytest.raises(tk.InputError, match=r"Example 0 is padded on the left.*'right'"):
        tk.align_words(WORDS, sentences, padding_side="left").model_inputs(model)


def test_every_result_runs_on_the_models_device(device):
    model = tk.samples.model().to(device)

    @dataclass(frozen=True, eq=False, repr=False, kw_only=True)
    class Sixth(Result):
        def _story_(self, example):
            return []

    batches = tk.encode_batches(WORDS, TEXTS, batch_size=2)
    results = [
        tk.privacy_masks(WORDS, PROMPTS),
        tk.align_words(WORDS, tk.samples.WORDS, labels=[0] * len(tk.samples.WORDS)),
        tk.segment_document(WORDS, tk.samples.DOCUMENT, max_length=40),
        batches,
        batches[1],
        Sixth(**{field.name: getattr(batches, field.name) for field in fields(Result)}),
    ]
    for result in results:
        inputs = result.model_inputs(model)
        assert "labels" not in inputs
        assert {tensor.device.type for tensor in inputs.values()} == {device}
        assert model(**inputs).logits.shape[:2] == result.input_ids.shape


@pytest.mark.filterwarnings("ignore:.*(flex_attention|return_lse)", "ignore::DeprecationWarning")
@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_flex_attention_gets_a_block_mask(family):
    masks = tk.privacy_masks(WORDS, PROMPTS)
    eager, flex = tiny(family), tiny(family, "flex_attention")
    inputs = masks.model_inputs(flex)
    assert isinstance(inputs["attention_mask"], BlockMask)
    assert flex.config._attn_implementation == "flex_attention"
    with torch.compiler.set_stance("force_eager"):  # so that no C++ compiler is needed
        logits = flex(**inputs).logits
        assert tk.leak_test(flex, masks).passed
        new = [tk.generate(model, masks, max_new_tokens=2) for model in (flex, eager)]
        assert torch.equal(*new)
        assert torch.equal(tk.influence(flex, masks).dense(), tk.influence(eager, masks).dense())
    torch.testing.assert_close(logits, eager(**masks.model_inputs(eager)).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("bloom", {}, "BloomForCausalLM cannot honour an attention mask.*Use a model"),
        ("mamba", {}, "MambaForCausalLM cannot honour an attention mask.*Use a model"),
        ("falcon", {"alibi": True}, "cannot honour an attention mask"),
        ("lfm2", {}, "a hidden token still changed"),
        ("bert", {}, "is for causal models.*both directions"),
        ("t5", {}, "is for causal models.*decoder that reads every token"),
        ("bart", {}, "is for causal models.*decoder that reads every token"),
    ],
)
def test_a_model_that_cannot_honour_the_mask_is_refused(family, settings, message):
    model, masks = tiny(family, **settings), tk.privacy_masks(WORDS, PROMPTS)
    before = state_of(model)
    for call in (tk.leak_test, tk.generate, tk.influence, tk.attention):
        with pytest.raises(tk.InputError, match=message):
            call(model, masks)
    with pytest.raises(tk.InputError, match=message):
        masks.model_inputs(model, check=False)
    with pytest.raises(tk.InputError, match=message):
        tk.collator(tk.privacy_masks, WORDS, model)
    assert state_of(model) == before
    assert model(**tk.encode_batches(WORDS, TEXTS).model_inputs(model))[0].isfinite().all()


def test_flash_attention_is_refused_even_after_the_model_was_accepted():
    model, masks = tiny("llama"), tk.privacy_masks(WORDS, PROMPTS)
    masks.model_inputs(model)
    model.config._attn_implementation = "flash_attention_2"
    with pytest.raises(tk.InputError, match=r"flash_attention_2.*set_attn_implementation"):
        masks.model_inputs(model)


def test_a_model_is_judged_by_what_it_does():
    masks = tk.privacy_masks(WORDS, PROMPTS)
    assert tk.leak_test(tiny("roberta", auto=AutoModelForCausalLM, is_decoder=True), masks).passed

    class Careless(type(tiny("llama"))):
        def forward(self, input_ids=None, attention_mask=None, **more):
            return super().forward(input_ids, **more)

    with pytest.raises(tk.InputError, match="Careless cannot honour"):
        masks.model_inputs(Careless(tiny("llama").config))


def test_what_the_model_cannot_hold_is_refused():
    fits, too_long = (tk.encode_batches(WORDS, "#" * length) for length in (14, 15))
    roberta = tiny("roberta", max_position_embeddings=16)
    roberta(**fits.model_inputs(roberta))
    with pytest.raises(tk.InputError, match=r"15 tokens wide.*holds 14 positions"):
        too_long.model_inputs(roberta)

    words, model = tk.samples.tokenizer(), tk.samples.model()
    words.add_tokens(["quayside"])
    result = tk.encode_batches(words, ["a", "quayside"])
    with pytest.raises(tk.InputError, match=r"Token 0 of example 1.*resize_token_embeddings"):
        result.model_inputs(model)
    model.resize_token_embeddings(len(words), mean_resizing=False)
    model(**result.model_inputs(model))


@pytest.mark.parametrize(
    ("model", "message"), [("gpt2", "Give a loaded model"), (torch.nn.ReLU(), "not a transformers")]
)
def test_something_else_in_place_of_a_model_is_refused(model, message):
    for result in tk.privacy_masks(WORDS, PROMPTS), tk.encode_batches(WORDS, TEXTS):
        with pytest.raises(tk.InputError, match=message):
            result.model_inputs(model)


def test_empty_text_errors_and_huge_masks_are_refused(memory_limit):
    model = tk.samples.model()
    with pytest.raises(tk.InputError, match="no tokens"):
        tk.privacy_masks(WORDS, "").model_inputs(model)
    missed = tk.privacy_masks(WORDS, "a <Sensitive>b c")
    with pytest.raises(tk.InputError, match="near_miss_marker"):
        missed.model_inputs(model)
    assert missed.model_inputs(model, check=False)
    masks = tk.privacy_masks(WORDS, "#" * 100)
    memory_limit(20_000)  # room for the bool mask, but not the float one
    with pytest.raises(tk.InputError, match="set_memory_limit"):
        masks.model_inputs(model)
