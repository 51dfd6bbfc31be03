"""`watch` names a fault in any loop, and the loop goes bit for bit as it would have."""

import json
import os
import socket
import subprocess
import sys
from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from torch.nn.functional import cross_entropy
from transformers import AutoModel, AutoModelForSeq2SeqLM, pipeline

import toolkit as tk
from tests.checks.test_batch_cases import alarms
from tests.checks.test_runs import CHATS, as_records, llama, trl_trainer
from tests.checks.test_trainers import QUIET, chatml, compared, trl
from tests.models.zoo import TEXTS, state_of, tiny
from tests.support import ROOT

CHATML = chatml()


def by_hand(model, fault):
    """The model never sees a label."""
    optimizer = torch.optim.AdamW(model.train().parameters())
    torch.manual_seed(0)
    for start in 0, 2, 4:
        chats = tk.encode_chats(CHATML, CHATS[start : start + 2])
        ids, labels = chats.input_ids, chats.labels[:, 1:]
        if fault == "labels_on_padding":
            labels = ids[:, 1:]
        elif fault == "eos_never_trained":
            labels = labels.where(labels != CHATML.eos_token_id, -100)
        elif fault == "loss_differs":
            labels = ids[:, :-1].where(labels != -100, -100)
        logits = model(ids, attention_mask=chats.token_mask).logits
        loss = cross_entropy(logits[:, :-1].mT, labels)
        (loss * torch.inf if fault == "loss_fails" else loss).backward()
        optimizer.step() if fault != "loss_fails" else None
        optimizer.zero_grad()


@pytest.mark.parametrize(
    "fault", [None, "labels_on_padding", "eos_never_trained", "loss_differs", "loss_fails"]
)
def test_a_hand_written_loop(fault):
    watched, twin = (llama(CHATML, attention_dropout=0.2).train() for _ in range(2))
    before = state_of(watched)
    with tk.watch(watched, CHATML) as report:
        by_hand(watched, fault)
        assert "all 3 batches" in repr(report)
    by_hand(twin, fault)
    assert alarms(report) == {fault} - {None} and report.plot().axes
    assert all(map(torch.equal, watched.parameters(), twin.parameters()))
    assert state_of(watched) == before


@pytest.mark.parametrize("fault", [None, "labels_on_padding", "loss_differs"])
def test_a_head_that_is_trained_on_a_frozen_body(fault):
    watched, twin = (llama(CHATML) for _ in range(2))
    for model in watched, twin:
        model.model.requires_grad_(False)
    with tk.watch(watched, CHATML) as report:
        by_hand(watched, fault)
    by_hand(twin, fault)
    assert alarms(report) == {fault} - {None} and "gradient" in compared(report)
    assert all(map(torch.equal, watched.parameters(), twin.parameters()))


def test_a_row_that_is_fed_without_its_last_token_is_not_cut():
    model, chat = llama(CHATML), tk.encode_chats(CHATML, CHATS[0])
    ids, labels = chat.input_ids[:, :-1], chat.labels[:, :-1]  # so that it ends in its stop token
    with tk.watch(model, CHATML) as report:
        cross_entropy(model(ids[:, :-1]).logits.mT, labels[:, 1:]).backward()
    assert not alarms(report) and "loss_differs" in report.checked


def test_a_label_so_likely_that_float16_gives_it_no_gradient_is_not_skipped():
    model = llama(CHATML)
    model.lm_head.weight.data *= 200
    ids = model.half().generate(torch.tensor([[40, 41]]), max_new_tokens=8)
    with tk.watch(model, CHATML) as report:
        output = model(ids, labels=ids, output_hidden_states=True)
        (gradient,) = torch.autograd.grad(output.loss, output.hidden_states[-1])
    assert not gradient[0, :-1].any(dim=1).all()
    assert "loss_differs" in report.checked and "loss_differs" not in report.counts


def test_the_hooks_come_off_after_the_limit_and_the_model_gets_no_other_call():
    model, calls = llama(CHATML).train(), []
    counting = model.model.embed_tokens.register_forward_hook(lambda *_: calls.append(1))
    with tk.watch(model, CHATML, limit=2) as report:
        with counting:
            by_hand(model, None)
        assert not any(x._forward_hooks or x._forward_pre_hooks for x in model.modules())
    assert len(calls) == 3 and "the first 2 batches" in repr(report)
    assert "gradient" in compared(report)


def test_a_block_that_never_calls_the_model_is_not_clean():
    model = llama(CHATML)
    with tk.watch(model, CHATML) as report:
        deepcopy(model)(torch.tensor([[5, 6]]))
        model(inputs_embeds=torch.zeros(1, 2, 32))
    with pytest.raises(AssertionError, match="was not heard to be called"):
        report.assert_clean()
    assert "1 call had no token ids" in repr(report) and report.view()


def test_the_call_that_stops_a_run_is_in_the_report():
    model = llama(CHATML)
    with pytest.raises(IndexError), tk.watch(model, CHATML) as report:
        model(torch.tensor([[5, 10**5]]))
    assert alarms(report) == {"id_out_of_vocabulary"}


@pytest.mark.parametrize("fault", [None, "prompt_padded_right", "ids_differ"])
@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 2}, {"use_cache": False}, {"cache_implementation": "static"}],
    ids=str,
)
def test_generate(fault, options):
    tokenizer, model = deepcopy(CHATML), llama(CHATML)
    tokenizer.padding_side = "right" if fault == "prompt_padded_right" else "left"
    prompts = tokenizer.apply_chat_template(
        [chat[:1] for chat in CHATS[:3]],
        add_generation_prompt=fault != "ids_differ",
        padding=True,
        return_tensors="pt",
    )
    with tk.watch(model, tokenizer) as report:
        watched = model.generate(**prompts, max_new_tokens=4, **options)
    assert alarms(report) == {fault} - {None} and "all 1 batch," in repr(report)
    assert torch.equal(watched, model.generate(**prompts, max_new_tokens=4, **options))


def test_a_pipeline_and_an_encoder_decoder(load):
    model = llama(CHATML)
    with tk.watch(model, CHATML) as report:
        pipeline("text-generation", model, tokenizer=CHATML)(CHATS[0][:1], max_new_tokens=3)
    assert not report.counts and "all 1 batch," in repr(report)
    t5, sizes = load("t5"), {"pad_token_id": 0, "decoder_start_token_id": 0}
    model = tiny("t5", auto=AutoModelForSeq2SeqLM, vocab_size=len(t5), **sizes)
    with tk.watch(model, t5) as report:
        model.generate(**t5(["東京"], return_tensors="pt"), max_new_tokens=3)
    assert alarms(report) == {"unknown_token"} and "all 1 batch," in repr(report)


@pytest.mark.parametrize("fault", [None, "padding_attended"])
def test_two_passes_of_an_encoder_inside_another_module(fault, load):
    """As sentence-transformers trains. It calls `forward` itself, which runs no hook."""
    bert = load("cased")
    model = torch.nn.Sequential(tiny("bert", auto=AutoModel, vocab_size=len(bert)))
    sides = [dict(bert(x, padding=True, return_tensors="pt")) for x in (TEXTS, TEXTS[::-1])]
    with tk.watch(model, bert) as report:
        a, b = (
            model[0].forward(x["input_ids"], None if fault else x["attention_mask"])[0]
            for x in sides
        )
        cross_entropy(a[:, 0] @ b[:, 0].T, torch.arange(len(a))).backward()
    assert alarms(report) == {fault} - {None} and "all 2 batches" in repr(report)
    assert "forward" not in vars(model[0])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SFT", {"bf16": True, "more": {"peft_config": LoraConfig(lora_dropout=0.2)}}),
        ("SFT", {"packing": True}),
        ("DPO", {"ld_alpha": 0.0}),
        ("KTO", {}),
    ],
    ids=["lora", "packed", "dpo", "kto"],
)
def test_trls_trainers_are_quiet(kind, settings, tmp_path):
    trainer = trl_trainer(kind, as_records(kind, CHATS), tmp_path, max_steps=2, **settings)
    with tk.watch(trainer.model, CHATML) as report:
        trainer.train()
    report.assert_clean()
    assert "loss_differs" in report.checked


def test_grpo(tmp_path):
    def trained(watches, end=""):
        tokenizer = deepcopy(CHATML)
        prompts = tokenizer.apply_chat_template(
            [chat[:1] for chat in CHATS], tokenize=False, add_generation_prompt=not end
        )
        sizes = {"per_device_train_batch_size": 4, "num_generations": 2, "num_iterations": 2}
        trainer = trl.GRPOTrainer(
            llama(tokenizer),
            lambda completions, **_: [float(len(x)) for x in completions],
            trl.GRPOConfig(tmp_path, max_completion_length=8, max_steps=3, **sizes, **QUIET),
            Dataset.from_list([{"prompt": prompt} for prompt in prompts]),
            processing_class=tokenizer,
        )
        with pytest.raises(tk.InputError, match=r"tk\.watch") if watches else nullcontext():
            watches and tk.inspect_trainer(trainer)
        with tk.watch(trainer.model, tokenizer) if watches else nullcontext() as report:
            trainer.train()
        return report, list(trainer.model.parameters())

    (report, weights), (_, unwatched) = trained(True), trained(False)
    assert report.counts["answer_cut"] == 1  # an untrained model never stops
    assert alarms(report) == {"answer_cut"} and "loss_differs" in report.checked
    assert all(map(torch.equal, weights, unwatched))
    assert alarms(trained(True, end="no generation prompt")[0]) == {"ids_differ", "answer_cut"}


def test_two_processes(tmp_path):
    """Only one inspects, both watch, and only the other one's share has a fault."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "tests.checks.two_processes", str(tmp_path)]
    ranks = [
        subprocess.Popen(command, cwd=ROOT, env=os.environ | shared | {"RANK": x, "LOCAL_RANK": x})
        for x in "01"
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    first, second = (json.loads((tmp_path / f"{n}.json").read_text()) for n in "01")
    assert "runs in 2 processes" in first["refusal"] and "tk.watch" in first["refusal"]
    assert [first["counts"], second["counts"]] == [{}, {"labels_shifted": 1}]
    assert "only what one of 2 processes was given" in first["report"]
    assert first["weights"] == second["weights"]
