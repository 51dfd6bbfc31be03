"""Cached generation equals a slow rerun of the whole sequence under the whole mask."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoModelForCausalLM, GenerationConfig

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
from toolkit.algorithms import privacy
from toolkit.models.forward import cache_of

STOCK = privacy.may_attend
CHANGED = {
    "window": lambda q, k, *flags: STOCK(q, k, *flags) & (q - k < 4),
    "answer sees no secret": lambda q, k, of_q, of_k, last: (k <= q) & (~of_k | of_q),
}


def slowly(model, example, steps):
    """Greedy ids with no cache and no padding; new tokens see everything that is in reach."""
    ids, prompt = example.input_ids, example.dense()[0]
    config = model.config
    for _ in range(steps):
        q, k = torch.arange(ids.shape[1])[:, None], torch.arange(ids.shape[1])
        allowed = k <= q
        allowed[: len(prompt), : len(prompt)] = prompt
        reach = {
            "full_attention": allowed,
            "sliding_attention": allowed & (q - k < 5),
            "chunked_attention": allowed & (q // 5 == k // 5),
        }
        masks = {kind: additive(cells[None, None]) for kind, cells in reach.items()}
        if len(set(getattr(config, "layer_types", None) or ())) < 2:
            slides = getattr(config, "sliding_window", None)
            masks = masks["sliding_attention" if slides else "full_attention"]
        with torch.no_grad():
            logits = model(ids, attention_mask=masks, position_ids=k[None], use_cache=False).logits
        ids = torch.cat([ids, logits[:, -1:].argmax(-1)], dim=1)
    return ids[0, len(prompt) :].tolist()


@BACK_ENDS
def test_each_family_equals_the_slow_rerun(family, back_end):
    model, masks = shared_tiny(family, back_end), tk.privacy_masks(WORDS, [*PROMPTS, "#"])
    new = tk.generate(model, masks, max_new_tokens=7, eos_token_id=None)
    assert new.tolist() == [slowly(model, example, 7) for example in masks]


@pytest.mark.parametrize(("back_end", "side"), [("eager", "right"), ("sdpa", "left")])
@pytest.mark.parametrize("name", TRAINED)
def test_trained_models_equal_the_slow_rerun_and_the_stock_text(load, name, back_end, side):
    model = trained(name, back_end)
    masks = tk.privacy_masks(load(name), [PROMPTS[0], TEXTS[1]], padding_side=side)
    options = {"max_new_tokens": 4, "eos_token_id": None, "pad_token_id": 0}
    private, unmarked = tk.generate(model, masks, **options).tolist()
    assert private == slowly(model, masks[0], 4)
    ids = masks[1].input_ids
    stock = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    assert unmarked == stock[0, -4:].tolist()


@pytest.mark.parametrize("beams", [1, 3])
def test_scores_equal_those_of_one_pass_over_the_prompt_and_its_answer(beams):
    model = shared_tiny("llama")
    masks = tk.privacy_masks(WORDS, PROMPTS)
    options = {"max_new_tokens": 4, "eos_token_id": None, "num_beams": beams}
    output = tk.generate(model, masks, return_dict_in_generate=True, output_scores=True, **options)
    assert torch.equal(output.sequences, tk.generate(model, masks, **options))
    assert not cache_of(output)
    scores = model.compute_transition_scores(
        output.sequences, output.scores, output.get("beam_indices"), normalize_logits=True
    )
    for example, new, found in zip(masks, output.sequences, scores, strict=True):
        ids = torch.cat([example.input_ids[0], new])
        allowed = torch.ones(len(ids), len(ids), dtype=torch.bool).tril()
        allowed[:-4, :-4] = example.dense()[0]
        logits = model(ids[None], attention_mask=additive(allowed[None, None])).logits[0, -5:-1]
        expected = logits.log_softmax(-1)[range(4), new]
        assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
@torch.no_grad()
def test_the_public_cache_needs_no_secret_and_the_two_parts_generate_the_same(name):
    model = shared_tiny(name)
    masks = tk.privacy_masks(
        WORDS, "Rain <sensitive>on me</sensitive> or <sensitive>you</sensitive>."
    )
    ids = masks.input_ids
    is_private = masks.sensitive[0].clone()
    is_private[-1] = True  # the last token sees the secrets
    public = (~is_private).nonzero()[:, 0]
    private = is_private.nonzero()[:, 0]
    whole = cache_of(model(**masks.model_inputs(model), use_cache=True))
    # Without a mask, transformers takes a gap in the positions for the start of another text.
    plain = {"attention_mask": torch.ones(1, len(public)), "use_cache": True}
    cache = cache_of(model(ids[:, public], position_ids=public[None], **plain))
    for ours, theirs in zip(*(x.layers for x in [*cache.values(), *whole.values()]), strict=True):
        torch.testing.assert_close(ours.keys, theirs.keys[:, :, public])
        torch.testing.assert_close(ours.values, theirs.values[:, :, public])

    allowed = additive(masks.dense()[0][private][:, torch.cat([public, private])][None, None])
    second = model(ids[:, private], attention_mask=allowed, position_ids=private[None], **cache)
    logits = [second.logits[:, -1]]
    for _ in range(5):
        logits.append(model(logits[-1].argmax(-1)[None], **cache).logits[:, -1])
    options = {"return_dict_in_generate": True, "output_logits": True, "eos_token_id": None}
    output = tk.generate(model, masks, max_new_tokens=6, **options)
    assert output.sequences.tolist() == torch.stack(logits, 1).argmax(-1).tolist()
    torch.testing.assert_close(torch.stack(output.logits), torch.stack(logits))


def test_the_mask_changes_the_text(device):
    model, masks = tiny("llama").to(device), tk.privacy_masks(WORDS, PROMPTS)
    new = tk.generate(model, masks, max_new_tokens=8)
    assert new.device.type == device
    assert not torch.equal(
        new, tk.generate(model, tk.privacy_masks(WORDS, masks.texts), max_new_tokens=8)
    )


@SIDES
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "top_k": 20, "temperature": 0.7},
        {"do_sample": True, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 2},
        {"repetition_penalty": 2.0, "no_repeat_ngram_size": 2},
        {"generation_config": GenerationConfig(num_beams=2, max_new_tokens=6)},
    ],
)
def test_options_mean_what_they_mean_to_the_stock_model(options, side):
    model = shared_tiny("mistral")
    options = options if "generation_config" in options else {"max_new_tokens": 6, **options}
    left = tk.privacy_masks(WORDS, TEXTS[:3])
    torch.manual_seed(1)
    stock = model.generate(left.input_ids, attention_mask=left.token_mask.long(), **options)
    torch.manual_seed(1)
    new = tk.generate(model, tk.privacy_masks(WORDS, TEXTS[:3], padding_side=side), **options)
    assert torch.equal(new, stock[:, left.input_ids.shape[1] :])


def test_a_row_that_stops_is_padded():
    model, masks = shared_tiny("llama"), tk.privacy_masks(WORDS, PROMPTS)
    free = tk.generate(model, masks, max_new_tokens=4).tolist()
    stopped = tk.generate(model, masks, max_new_tokens=4, eos_token_id=free[0][1]).tolist()
    assert stopped == [[*free[0][:2], 1, 1], free[1]]


def test_stop_strings_use_the_masks_tokenizer():
    model, masks = shared_tiny("llama"), tk.privacy_masks(WORDS, PROMPTS[0])
    free = tk.generate(model, masks, max_new_tokens=6)
    stopped = tk.generate(model, masks, max_new_tokens=6, stop_strings=WORDS.decode(free[0, 1]))
    assert torch.equal(stopped, free[:, :2])


def test_a_prompt_of_one_token_and_a_model_that_defaults_to_no_cache():
    model = tiny("llama", use_cache=False)
    model.generation_config.cache_implementation = "static"
    for prompt in "#", PROMPTS[0]:
        masks = tk.privacy_masks(WORDS, prompt)
        assert tk.generate(model, masks, max_new_tokens=6).tolist() == [slowly(model, masks, 6)]


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        (PROMPTS, {"use_cache": False}, "cannot take use_cache=False"),
        (PROMPTS, {"attention_mask": torch.ones(2, 2)}, "cannot take attention_mask"),
        (PROMPTS, {"cache_implementation": "static"}, "cannot take cache_implementation"),
        ("#" * 1000, {"max_new_tokens": 26}, "max_new_tokens=25"),
        (PROMPTS, {"use_mtp": True}, "cannot take use_mtp"),
        (["a", ""], {}, "Example 1 has no token"),
        ("a <Sensitive>b", {}, "near_miss_marker"),
    ],
)
def test_what_cannot_be_done_under_the_mask_is_refused(prompts, options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.generate(shared_tiny("gpt2"), tk.privacy_masks(WORDS, prompts), **options)


def test_a_model_that_cannot_be_padded_on_the_left_takes_one_prompt_at_a_time():
    model, masks = tiny("bart", auto=AutoModelForCausalLM), tk.privacy_masks(WORDS, PROMPTS)
    with pytest.raises(tk.InputError, match="one prompt at a time"):
        tk.generate(model, masks, max_new_tokens=3)
    assert tk.generate(model, masks[1], max_new_tokens=3).tolist() == [slowly(model, masks[1], 3)]


def test_a_model_with_no_head_is_refused():
    with pytest.raises(tk.InputError, match="AutoModelForCausalLM"):
        tk.generate(tiny("gpt2", auto=AutoModel), tk.privacy_masks(WORDS, PROMPTS))


@pytest.mark.parametrize("adapter", [None, LoraConfig(target_modules=["qkv_proj"])])
def test_a_model_that_drops_its_cache_is_stopped_before_it_reads_the_prompt_again(adapter):
    masks, widths = tk.privacy_masks(WORDS, PROMPTS[0]), []
    width = masks.input_ids.shape[1]
    model = tiny("phi3", original_max_position_embeddings=width + 2)
    model.model.layers[0].register_forward_pre_hook(lambda _, x: widths.append(x[0].shape[1]))
    model = get_peft_model(model, adapter) if adapter else model
    before = state_of(model)
    with pytest.raises(tk.InputError, match=r"read the prompt again.*max_new_tokens=3"):
        tk.generate(model, masks, max_new_tokens=6, eos_token_id=None)
    assert widths[-4:] == [width - 1, 1, 1, 1]
    assert state_of(model) == before
    assert tk.generate(model, masks, max_new_tokens=3).tolist() == [slowly(model, masks, 3)]
    public = tk.privacy_masks(WORDS, masks.texts)
    assert tk.generate(model, public, max_new_tokens=6, eos_token_id=None).shape == (1, 6)


def test_a_processor_may_not_read_the_prompt_but_guidance_may_read_its_own():
    model, masks = tiny("llama"), tk.privacy_masks(WORDS, PROMPTS[0])
    rereading = [lambda ids, scores: model.model(ids) and scores]
    with pytest.raises(tk.InputError, match="read the prompt again"):
        tk.generate(model, masks, max_new_tokens=2, logits_processor=rereading)
    guidance = {"guidance_scale": 1.5, "negative_prompt_ids": torch.tensor([[5, 6, 7, 8]])}
    assert tk.generate(model, masks, max_new_tokens=3, **guidance).shape == (1, 3)


def slowly_under_the_rule(model, prompt, steps):
    """Greedy ids, where each step is a forward pass on `model_inputs` of all tokens so far."""
    masks, new = tk.privacy_masks(WORDS, prompt), []
    ids, sensitive, width = (
        masks.input_ids[0].tolist(),
        torch.tensor(masks.sensitive[0].tolist()),
        len(masks.dense()[0]),
    )

    def rule(b, h, q, k):
        def is_secret(at):
            return sensitive[at.clamp(max=width - 1)] & (at < width)

        return privacy.may_attend(q, k, is_secret(q), is_secret(k), q >= width - 1)

    for _ in range(steps):
        inputs = tk.attention_masks(WORDS, ids + new, rule).model_inputs(model)
        new.append(model(**inputs).logits[0, -1].argmax().item())
    return new


@pytest.mark.parametrize("change", CHANGED)
@pytest.mark.parametrize("family", ["gpt2", "opt", "qwen2", "llama with LoRA"])
def test_new_tokens_follow_a_changed_rule(monkeypatch, no_gradients, family, change):
    monkeypatch.setattr(privacy, "may_attend", CHANGED[change])
    model, prompts = tiny(family.split()[0], "sdpa"), [*PROMPTS, TEXTS[1], "#"]
    if "LoRA" in family:
        model = get_peft_model(model, LoraConfig(target_modules=["q_proj"])).eval()
    masks, options = tk.privacy_masks(WORDS, prompts), {"max_new_tokens": 6, "eos_token_id": None}
    wanted = [slowly_under_the_rule(model, prompt, 6) for prompt in prompts]
    assert tk.generate(model, masks, **options).tolist() == wanted
    copies = tk.generate(model, masks, do_sample=True, top_k=1, num_return_sequences=2, **options)
    assert copies[1::2].tolist() == wanted
    guided = {"guidance_scale": 1.000001, "negative_prompt_ids": torch.tensor([[5, 6, 7]])}
    assert tk.generate(model, masks[0], **guided, **options).tolist() == wanted[:1]


@pytest.mark.parametrize("family", ["llama4_text", "git"])
def test_a_model_that_would_misread_a_row_of_the_rule_is_refused(monkeypatch, family):
    monkeypatch.setattr(privacy, "may_attend", CHANGED["window"])
    with pytest.raises(tk.InputError, match="would not follow the privacy rule"):
        tk.generate(shared_tiny(family), tk.privacy_masks(WORDS, PROMPTS[0]), max_new_tokens=2)


def test_a_model_whose_new_tokens_would_see_padding_takes_one_prompt_at_a_time():
    model, masks = shared_tiny("git"), tk.privacy_masks(WORDS, PROMPTS)
    with pytest.raises(tk.InputError, match="one prompt at a time"):
        tk.generate(model, masks, max_new_tokens=5)
    new = tk.generate(model, masks[0], max_new_tokens=5, eos_token_id=None)
    assert new.tolist() == [slowly(model, masks[0], 5)]


def test_positions_skip_padding_in_a_model_whose_call_does_not_name_them():
    model, masks = shared_tiny("whisper"), tk.privacy_masks(WORDS, [*PROMPTS, "#"])
    options = {"eos_token_id": None, "begin_suppress_tokens": None}
    new = tk.generate(model, masks, max_new_tokens=7, **options)
    assert new.tolist() == [slowly(model, example, 7) for example in masks]


def test_a_rule_that_looks_ahead_cannot_generate(monkeypatch):
    monkeypatch.setattr(privacy, "may_attend", lambda q, k, of_q, of_k, last: ~of_k | of_q | last)
    with pytest.raises(tk.InputError, match="token 0 of example 0 sees a later one"):
        tk.generate(shared_tiny("gpt2"), tk.privacy_masks(WORDS, PROMPTS))
