"""What a GPU would punish: mixed devices, an index past a table, and unsteady rounding."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

import toolkit as tk
from tests.models.zoo import PROMPTS, TEXTS, WORDS, tiny
from tests.support import ROOT, kinds


def test_the_device_tests_pass_on_a_second_device():
    takes_device = re.compile(r"def test_\w+\([^)]*\bdevice\b")
    sources = {x: x.read_text(encoding="utf-8") for x in sorted(ROOT.glob("tests/**/test_*.py"))}
    files = [path for path, text in sources.items() if takes_device.search(text)]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *files],
        cwd=ROOT,
        env=os.environ | {"SECOND_DEVICE": "1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 25


def test_checks_of_a_model_say_the_same_on_each_device(device):
    model, chats = tiny("llama"), tk.encode_chats(WORDS, [tk.samples.DIALOGUE] * 2)
    model.model.embed_tokens.weight.data[WORDS.eos_token_id] = 0
    batch = {"input_ids": chats.input_ids, "attention_mask": chats.token_mask}
    batch["labels"] = chats.labels

    def said(place):
        report = tk.inspect_batch(WORDS, tk.to_device(batch, place), model.to(place))
        return repr(report), report.steps(0)[-1].sentence, repr(tk.inspect_model(model, WORDS))

    on_cpu = said("cpu")
    assert "mean loss" in on_cpu[1] and "token_untrained" in on_cpu[2]
    assert said(device) == on_cpu


def watched(model):
    """The calls in which one of its layers failed. On a GPU, each would have ended the process."""
    failed = []

    def note(module, arguments, output):
        failed.extend([module] * (output is None))

    for module in model.modules():
        module.register_forward_hook(note, always_call=True)
    return failed


def row(*values):
    return torch.tensor([values])


IDS, LONG, PAST = row(5, 6, 7), torch.full((1, 17), 5), row(5, len(WORDS), 7)
CLASSIFIER, DECODER = AutoModelForSequenceClassification, AutoModelForSeq2SeqLM
END = row(5, 6, WORDS.eos_token_id)
OVERRUNS = {
    "id": ("gpt2", None, {"input_ids": PAST}),
    "negative id": ("gpt2", None, {"input_ids": row(5, -1, 7)}),
    "width": ("gpt2", None, {"input_ids": LONG}),
    "width, after RoBERTa's offset": ("roberta", None, {"input_ids": LONG[:, :15]}),
    "width, with a bool mask": (
        "opt",
        None,
        {"input_ids": LONG.repeat(1, 2), "attention_mask": torch.ones(1, 1, 34, 34).tril() > 0},
    ),
    "position": ("gpt2", None, {"position_ids": row(14, 15, 16)}),
    "type": ("bert", None, {"token_type_ids": row(0, 1, 2)}),
    "type, in the token table": ("gpt2", None, {"token_type_ids": PAST}),
    "label": ("gpt2", None, {"labels": PAST}),
    "class": ("bert", CLASSIFIER, {"labels": torch.tensor([2])}),
    "class, of BART": ("bart", CLASSIFIER, {"input_ids": END, "labels": torch.tensor([3])}),
    "decoder id": ("t5", DECODER, {"decoder_input_ids": row(0, -100, 5), "labels": IDS}),
    "target": ("t5", DECODER, {"labels": PAST}),
    "target's width": ("bart", DECODER, {"labels": LONG}),
}


@pytest.mark.parametrize(("family", "auto", "batch"), OVERRUNS.values(), ids=OVERRUNS)
def test_no_index_past_a_table_reaches_the_model(family, auto, batch):
    limit = {"decoder_start_token_id": 0} if family == "t5" else {"max_position_embeddings": 16}
    model, batch = tiny(family, auto=auto, **limit), {"input_ids": IDS} | batch
    tk.inspect_batch(WORDS, {"input_ids": END}, model)  # what it can do is found by trial
    failed = watched(model)
    report = tk.inspect_batch(WORDS, batch, model)
    assert {"id_out_of_vocabulary", "model_fails"} & {*kinds(report)}
    for proof in tk.influence, tk.attention:
        with suppress(tk.InputError):
            proof(model, batch)
    assert failed == []
    with pytest.raises((IndexError, RuntimeError, ValueError)):
        model(**batch)
    assert failed


def test_nor_by_a_collator_a_leak_test_or_generation():
    classifier = tiny("bert", auto=CLASSIFIER)
    with pytest.raises(tk.InputError, match="the label 2"):
        tk.collator(tk.encode_batches, WORDS, classifier)([{"text": TEXTS[0], "label": 2}])
    model, masks = tiny("gpt2", max_position_embeddings=128), tk.privacy_masks(WORDS, PROMPTS)
    with pytest.raises(tk.InputError, match="the position 128"):
        tk.leak_test(model, masks, {"position_ids": masks.input_ids * 0 + 128})
    for option in {"max_length": 130}, {"pad_token_id": 9999}, {"negative_prompt_ids": PAST}:
        with pytest.raises(tk.InputError):
            tk.generate(model, masks, **option)


@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama", {}), ("deberta-v2", {"position_biased_input": False, "relative_attention": True})],
)
def test_positions_that_need_no_table_may_run_on(family, settings):
    model = tiny(family, max_position_embeddings=16, **settings)
    assert "model_fails" not in kinds(tk.inspect_batch(WORDS, {"input_ids": LONG}, model))


def unsteady(dtype, size):
    """Each sum is rounded up or down by what the whole batch holds, as regrouped experts' are."""

    def rounded(module, arguments, output):
        seed = int(arguments[0].float().abs().sum() * 1e3)
        flips = torch.randn(output.shape, generator=torch.Generator().manual_seed(seed))
        return output * (1 + size * flips).to(output.dtype)

    model = tiny("llama").to(dtype)
    model.model.layers[0].mlp.register_forward_hook(rounded)
    return model


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_in_half_precision_the_noise_is_measured_and_a_leak_still_shows(dtype):
    model, masks = unsteady(dtype, torch.finfo(dtype).eps / 2), tk.privacy_masks(WORDS, PROMPTS)
    report = tk.leak_test(model, masks)
    assert report.passed and report.public_change > 0 and "lost in rounding" in repr(report)
    assert tk.influence(model, masks).passed
    leaky = masks.model_inputs(model) | {"attention_mask": masks.dense()[:, None].to(dtype)}
    assert "leak" in kinds(tk.leak_test(model, masks, leaky))
    assert not tk.influence(model, leaky).passed


def test_noise_as_large_as_a_leak_passes_nothing():
    report = tk.leak_test(unsteady(torch.bfloat16, 0.03), tk.privacy_masks(WORDS, PROMPTS))
    assert kinds(report) == ["inconclusive"] and "Use float32" in report.findings[0].message
