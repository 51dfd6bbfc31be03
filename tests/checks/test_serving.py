"""`inspect_model`: each fault is planted in a real model, beside a right twin that is quiet."""

from copy import deepcopy

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tokenizers import normalizers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)

import toolkit as tk
from tests.support import TOKENIZERS, kinds
from toolkit.checks.run.serving import check_serving

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TAGS = ["<|im_start|>", "<|im_end|>"]
BOTH = {"modules_to_save": ["embed_tokens", "lm_head"]}


def with_new_tags(base=None):
    """A base model that was just given ChatML, and stops at its end of turn."""
    tokenizer = tk.samples.tokenizer()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    config.eos_token_id = tokenizer.eos_token_id
    torch.manual_seed(0)
    model = LlamaForCausalLM(config)
    tokenizer.add_tokens(TAGS, special_tokens=True)
    tokenizer.chat_template = CHATML
    if base:
        model.generation_config.eos_token_id = len(tokenizer) - 1
        model.save_pretrained(base)
        model = AutoModelForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(len(tokenizer))
    model.generation_config.eos_token_id = len(tokenizer) - 1
    return model, tokenizer


def trained(model, tokenizer):
    chat = [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "That."}]
    ids = tokenizer.apply_chat_template(chat, return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    return model


def lora(model, **options):
    options = {"target_modules": ["q_proj"], "task_type": "CAUSAL_LM"} | options
    return get_peft_model(model, LoraConfig(**options))


@pytest.mark.parametrize("name", ["gpt2", "t5", "cased"])
def test_real_checkpoints_are_quiet(name):
    report = tk.inspect_model(TOKENIZERS[name])
    assert kinds(report) == []
    assert ("stop_token_ignored" in report.checked) == (name in ("gpt2", "t5"))


def test_smollm2_is_cut_otherwise_than_its_own_file_says_and_the_advice_mends_that(load):
    model = AutoModelForCausalLM.from_pretrained(TOKENIZERS["smol"])
    whole = PreTrainedTokenizerFast.from_pretrained(TOKENIZERS["smol"])
    if whole("a\n\n1").input_ids != load("smol")("a\n\n1").input_ids:  # as in transformers 5.27
        (finding,) = tk.inspect_model(model).findings
        assert finding.kind == "tokenizer_differs" and "tokenizer.json" in finding.message
    report = tk.inspect_model(model, whole)
    assert kinds(report) == [] and len(report.checked) == 5
    assert report.to_frame().set_index("token").loc["<|im_end|>"].tolist() == [2, True, True]
    model.generation_config.eos_token_id = 0
    assert kinds(tk.inspect_model(model, whole)) == ["stop_token_ignored"]


@pytest.mark.parametrize("stops", [None, 5, [5, 6], "own", "listed"])
def test_a_stop_token_is_called_ignored_exactly_when_generate_runs_past_it(stops, tmp_path):
    model, tokenizer = with_new_tags()
    end = len(tokenizer) - 1
    trained(model, tokenizer).generation_config.eos_token_id = (
        {"own": end, "listed": [5, end]}[stops] if isinstance(stops, str) else stops
    )
    new = model.generate(torch.tensor([[9]]), max_new_tokens=3, sequence_bias=[[[end], 99.0]])
    expected = ["stop_token_ignored"] * (new.shape[1] > 2)
    assert bool(expected) != isinstance(stops, str)
    assert kinds(tk.inspect_model(model, tokenizer)) == expected
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    assert kinds(tk.inspect_model(tmp_path)) == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("blank", ["mean", "zeros", "head"])
def test_a_blank_row_is_named_until_it_is_trained(blank, dtype):
    model, tokenizer = with_new_tags()
    if blank != "mean":
        layer = model.lm_head if blank == "head" else model.model.embed_tokens
        trained(model, tokenizer).zero_grad()
        layer.weight.data[-1] = 0
    (finding,) = tk.inspect_model(model.to(dtype), tokenizer).findings
    assert finding.kind == "token_untrained" and "<|im_end|>" in finding.message
    assert ("<|im_start|>" in finding.message) == (blank == "mean")
    assert kinds(tk.inspect_model(trained(model, tokenizer), tokenizer)) == []


@pytest.mark.parametrize(
    ("options", "is_right"),
    [
        ({}, False),
        (BOTH, True),
        ({"modules_to_save": ["embed_tokens"]}, False),
        ({"target_modules": ["embed_tokens", "lm_head"]}, True),
        ({"modules_to_save": ["lm_head"], "trainable_token_indices": [-2, -1]}, True),
        ({"modules_to_save": ["lm_head"], "trainable_token_indices": [-1]}, False),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_what_an_adapter_cannot_train_is_blank_before_the_run_and_in_its_folder(
    options, is_right, tmp_path
):
    model, tokenizer = with_new_tags(tmp_path / "base")
    if indices := options.get("trainable_token_indices"):
        options = options | {"trainable_token_indices": [len(tokenizer) + x for x in indices]}
    model, expected = lora(model, **options), [] if is_right else ["token_untrained"]
    before = deepcopy(model.state_dict())
    assert kinds(check_serving(model, tokenizer, seen_ids=range(len(tokenizer)))) == expected
    assert all(torch.equal(x, before[name]) for name, x in model.state_dict().items())
    trained(model, tokenizer).save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    state = torch.get_rng_state()
    assert kinds(tk.inspect_model(tmp_path)) == expected
    assert torch.equal(state, torch.get_rng_state())


def test_a_run_on_plain_text_needs_nothing_of_the_template():
    model, tokenizer = with_new_tags()
    seen, stops = tokenizer("Some text<|endoftext|>").input_ids, [tokenizer.eos_token_id]
    assert kinds(check_serving(lora(model), tokenizer, seen_ids=seen, stop_ids=stops)) == []
    report = check_serving(model, tokenizer, seen_ids=seen, stop_ids=[])
    assert kinds(report) == ["stop_token_ignored"]


def test_tags_in_pieces_are_a_warning_unless_only_headers_are():
    model, tokenizer = tk.samples.model(), tk.samples.tokenizer()
    assert kinds(tk.inspect_model(model, tokenizer)) == []
    tokenizer.chat_template = CHATML
    report = tk.inspect_model(model, tokenizer)
    assert [(x.kind, x.severity) for x in report.findings] == [("ids_differ", "warning")]
    tokenizer.chat_template = CHATML.replace("<|im_end|>", "<|endoftext|>")
    assert [x.severity for x in tk.inspect_model(model, tokenizer).findings] == ["info"]
    tokenizer.add_tokens(TAGS, special_tokens=True)
    assert kinds(tk.inspect_model(model, tokenizer)) == ["id_out_of_vocabulary"]


def test_a_change_that_saving_loses_is_named_and_one_that_it_keeps_is_not():
    model = AutoModelForCausalLM.from_pretrained(TOKENIZERS["gpt2"])
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS["gpt2"], add_prefix_space=True)
    assert kinds(tk.inspect_model(model, tokenizer)) == []
    tokenizer.backend_tokenizer.normalizer = normalizers.Lowercase()
    assert kinds(tk.inspect_model(model, tokenizer)) == ["tokenizer_differs"]
    (finding,) = tk.inspect_model(model, TOKENIZERS["cased"]).findings
    assert finding.kind == "tokenizer_differs" and "model's own tokenizer" in finding.message


def test_a_folder_that_holds_the_tokenizer_from_before_the_change_is_named(tmp_path):
    model, tokenizer = with_new_tags()
    trained(model, tokenizer).save_pretrained(tmp_path)
    with pytest.raises(tk.InputError, match="Give tokenizer="):
        tk.inspect_model(tmp_path)
    assert kinds(tk.inspect_model(tmp_path, tokenizer)) == []
    tk.samples.tokenizer().save_pretrained(tmp_path)
    assert kinds(tk.inspect_model(tmp_path, tokenizer)) == ["tokenizer_differs"]


@pytest.mark.parametrize("model", [3, torch.nn.Linear(1, 1), "folder"])
def test_what_is_no_model_is_refused(model, tmp_path):
    with pytest.raises(tk.InputError, match="model"):
        tk.inspect_model(tmp_path if model == "folder" else model, tk.samples.tokenizer())
