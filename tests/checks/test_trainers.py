"""Real trainers raise no false alarm, each planted fault is named, and training is undisturbed."""

import json
import os
import random
from copy import deepcopy

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from transformers import (
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
    DataCollatorForTokenClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
)

import toolkit as tk
from tests.chats.templates import PLAIN, assistant, source, user
from tests.checks.test_batch_cases import alarms
from tests.models.zoo import TEXTS, WORDS, tiny
from tests.support import TOKENIZERS

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
trl = pytest.importorskip("trl")
QUIET = {
    "report_to": [],
    "use_cpu": True,
    "disable_tqdm": True,
    "save_strategy": "no",
    "bf16": False,
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
OWN_CHATS = [[user(text), assistant(text[::-1]), *PLAIN[2:]] for text in TEXTS] * 2


def chatml(eos="<|im_end|>"):
    """A small tokenizer. TRL hashes a real one for each step of its preprocessing."""
    tokenizer = deepcopy(padded())
    tags = {"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]}
    tokenizer.add_special_tokens(tags | {"eos_token": eos})
    tokenizer.chat_template = TEMPLATE
    return tokenizer


def llama_for(tokenizer):
    return tiny("llama", "sdpa", vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id)


def sft(tokenizer, records, folder, kind=None, more=(), **settings):
    options = trl.SFTConfig(
        folder, per_device_train_batch_size=2, **QUIET | {"max_length": 256} | settings
    )
    return (kind or trl.SFTTrainer)(
        llama_for(tokenizer),
        options,
        train_dataset=Dataset.from_list(records),
        processing_class=tokenizer,
        **dict(more),
    )


def compared(report):
    return next(line for line in report.coverage() if line.startswith("Compared: "))


def completions(chats):
    return [{"prompt": chat[:-1], "completion": chat[-1:]} for chat in chats]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"assistant_only_loss": True},
        {"completion_only_loss": True},
        {"packing": True},
        {"packing": True, "assistant_only_loss": True},
        {"padding_free": True, "max_length": None},
        {"pad_to_multiple_of": 16, "loss_type": "dft"},
    ],
    ids=str,
)
def test_trls_supervised_trainer_raises_no_alarm(settings, tmp_path):
    records = (
        completions(OWN_CHATS)
        if "completion_only_loss" in settings
        else [{"messages": x} for x in OWN_CHATS]
    )
    report = tk.inspect_trainer(sft(chatml(), records, tmp_path, **settings))
    report.assert_clean()
    assert {"loss_differs", "prompt_trained", "model_fails"} <= set(report.checked)
    assert (report.trained_share < 0.9) == any("only" in name for name in settings)


@pytest.mark.parametrize("packing", [False, True])
def test_real_chats_under_a_real_tokenizer_raise_no_alarm(packing, load, data, tmp_path):
    tokenizer, examples = deepcopy(load("smol")), list(tk.read(data / "chat/messages.json"))
    tokenizer.chat_template = source("smollm2_training")
    lengths = tk.encode_chats(load("smol"), examples).token_mask.sum(1)
    records = [{"messages": x.messages} for x, n in zip(examples, lengths, strict=True) if n < 200]
    trainer = sft(tokenizer, records[:6], tmp_path, assistant_only_loss=True, packing=packing)
    report = tk.inspect_trainer(trainer, source=records[:6] if packing else None)
    report.assert_clean()
    assert "compared with 6 records" in repr(report)


def dpo(tokenizer, records, folder, **settings):
    options = trl.DPOConfig(folder, per_device_train_batch_size=2, **QUIET | settings)
    models = llama_for(tokenizer), llama_for(tokenizer)
    return trl.DPOTrainer(
        *models, args=options, train_dataset=Dataset.from_list(records), processing_class=tokenizer
    )


def test_trls_preference_trainer(data, tmp_path):
    examples = list(tk.read(data / "chat/preferences.json"))
    short = sorted(examples, key=lambda x: len(json.dumps([x.messages, x.rejected])))[:2]
    records = [
        {
            "prompt": [{k: x[k] for k in ("role", "content")} for x in pair.messages[:-1]],
            "chosen": pair.messages[-1:],
            "rejected": pair.rejected[-1:],
        }
        for pair in short
    ]
    # AutoTokenizer would cut this text otherwise than the checkpoint's file, which is a finding.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(TOKENIZERS["smol"])
    report = tk.inspect_trainer(dpo(tokenizer, records, tmp_path))
    report.assert_clean()
    assert {"loss_differs", "pair_identical"} <= set(report.checked)


def test_faults_planted_in_a_preference_trainer(tmp_path):
    same_start = {
        "prompt": PLAIN[:1],
        "chosen": [assistant("Yes, " * 9 + "so")],
        "rejected": [assistant("Yes, " * 9 + "no")],
    }
    report = tk.inspect_trainer(dpo(chatml(), [same_start] * 2, tmp_path, max_length=60))
    assert set(report.counts) == {"pair_identical", "answer_cut"}


def changed(fault, batch, tokenizer):
    ids, labels = batch["input_ids"], batch["labels"]
    if fault == "labels_shifted":
        batch["labels"] = labels.roll(-1, 1)
    elif fault == "labels_misaligned":
        batch["labels"] = labels.roll(3, 1)
    elif fault == "eos_never_trained":
        labels[ids == tokenizer.pad_token_id] = -100
    elif fault == "text_masked":
        batch["attention_mask"] = (ids != tokenizer.pad_token_id).long()
    elif fault == "prompt_trained":
        labels[:, 25:30] = ids[:, 25:30]
    elif fault == "answer_untrained":
        labels[:, -10:][
            (labels[:, -10:] != -100).any(1) & (ids[:, -1] != tokenizer.pad_token_id)
        ] = -100
    elif fault == "label_crosses_documents":
        batch["labels"] = ids.clone()
    elif fault == "boundaries_disagree":
        batch["cu_seq_lens_q"][1] += 1
    elif fault == "packed_documents_attend":
        batch["attention_mask"] = torch.ones_like(ids)
    elif fault == "label_visible":
        batch["attention_mask"] = torch.zeros(len(ids), 1, ids.shape[1], ids.shape[1])
    elif fault == "model_fails":
        batch["inputs_embeds"] = torch.zeros(*ids.shape, 32)
    return batch


PACKED = ["label_crosses_documents", "boundaries_disagree", "packed_documents_attend"]
PADDED = [
    "labels_shifted",
    "labels_misaligned",
    "eos_never_trained",
    "text_masked",
    "prompt_trained",
]


@pytest.mark.parametrize(
    "fault", [*PACKED, *PADDED, "answer_untrained", "label_visible", "model_fails"]
)
def test_a_fault_planted_in_the_collator_is_named(fault, tmp_path):
    tokenizer, records = chatml(), [{"messages": chat} for chat in OWN_CHATS]
    tokenizer.pad_token = tokenizer.eos_token
    trainer = sft(tokenizer, records, tmp_path, assistant_only_loss=True, packing=fault in PACKED)
    collate = trainer.data_collator
    trainer.data_collator = lambda rows: changed(fault, collate(rows), tokenizer)
    report = tk.inspect_trainer(trainer)
    assert fault in alarms(report) and report.plot().axes


def test_faults_planted_in_the_data_and_the_settings(load, tmp_path):
    records = [{"messages": chat} for chat in OWN_CHATS]
    assert (
        "answer_cut"
        in tk.inspect_trainer(sft(load("smol"), records, tmp_path, max_length=50)).counts
    )
    texts = [{"text": load("smol").apply_chat_template(chat, tokenize=False)} for chat in OWN_CHATS]
    assert set(tk.inspect_trainer(sft(load("smol"), texts, tmp_path)).counts) == {"double_stop"}


def plain_trainer(folder, loss=None, labels=lambda ids: [-100, -100, *ids[2:]], **settings):
    class Own(Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            return loss(model(input_ids=inputs["input_ids"]).logits.transpose(1, 2), inputs)

    ids = np.random.default_rng(0).integers(2, 200, (8, 9)).tolist()
    rows = [{"input_ids": row, "labels": labels(row)} for row in ids]
    options = TrainingArguments(folder, per_device_train_batch_size=2, **QUIET | settings)
    return (Own if loss else Trainer)(
        tiny("gpt2"), options, train_dataset=rows, processing_class=padded()
    )


def padded():
    tokenizer = deepcopy(WORDS)
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (None, set()),
        (lambda scores, x: cross_entropy(scores[..., :-1], x["labels"][:, 1:]), set()),
        (
            lambda scores, x: cross_entropy(scores[..., :-1], x["input_ids"][:, 1:]),
            {"loss_differs"},
        ),
        (lambda scores, x: cross_entropy(scores[..., :-2], x["labels"][:, 2:]), {"loss_differs"}),
        (lambda scores, x: cross_entropy(scores, x["labels"]), {"label_visible"}),
    ],
)
def test_the_loss_is_measured(loss, expected, tmp_path):
    report = tk.inspect_trainer(plain_trainer(tmp_path, loss))
    assert set(report.counts) == expected
    assert "gradient with the labels" in compared(report)


def test_labels_that_are_shifted_for_a_loss_that_does_not_shift_are_right(tmp_path):
    trainer = plain_trainer(
        tmp_path, lambda scores, x: cross_entropy(scores, x["labels"]), lambda ids: [*ids[1:], 7]
    )
    assert not tk.inspect_trainer(trainer).counts


def test_a_loss_that_cannot_be_measured_is_never_clean(tmp_path):
    report = tk.inspect_trainer(plain_trainer(tmp_path, lambda scores, x: x["absent"]))
    assert "loss_differs" not in report.checked
    with pytest.raises(AssertionError, match="The step did not run"):
        report.assert_clean(ignore=["loss_fails"])


@pytest.mark.parametrize("is_shifted", [False, True])
def test_a_tuned_prompt_changes_no_verdict(is_shifted, tmp_path):
    plain = plain_trainer(tmp_path, labels=lambda ids: [*ids[1:], 7] if is_shifted else ids)
    tuning = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = get_peft_model(plain.model, tuning)
    trainer = Trainer(model, plain.args, None, plain.train_dataset, processing_class=padded())
    report = tk.inspect_trainer(trainer)
    assert set(report.counts) == ({"labels_shifted"} if is_shifted else set())
    assert "loss_differs" in report.checked


def test_a_run_with_no_labels_is_not_clean_unless_its_loss_needs_none(tmp_path):
    def own_ids(scores, x):
        return cross_entropy(scores[..., :-1], x["input_ids"][:, 1:])

    for loss, expected in (None, {"loss_fails"}), (own_ids, set()):
        trainer = plain_trainer(tmp_path, loss)
        trainer.train_dataset = [{"input_ids": x["input_ids"]} for x in trainer.train_dataset]
        assert set(tk.inspect_trainer(trainer).counts) == expected


@pytest.mark.parametrize("kind", [list, Dataset.from_list])
def test_a_loss_mask_that_the_trainer_drops_is_named(kind, tmp_path):
    trainer = plain_trainer(tmp_path, labels=list)
    rows = [x | {"loss_mask": [0] * 5 + [1] * 4, "id": 1} for x in trainer.train_dataset]
    trainer.train_dataset = kind(rows)
    report = tk.inspect_trainer(trainer)
    assert report.unread == ["the column id", "the column loss_mask"]
    assert report.counts == {"labels_differ": 8}
    trainer.train_dataset = kind([x | {"labels": [-100] * 5 + x["labels"][5:]} for x in rows])
    assert not tk.inspect_trainer(trainer).counts


def test_labels_that_the_collator_overwrites_are_named(tmp_path):
    trainer = plain_trainer(tmp_path)
    trainer.data_collator = DataCollatorForLanguageModeling(padded(), mlm=False)
    report = tk.inspect_trainer(trainer)
    assert report.counts == {"labels_differ": 8} and "-100 expected" in repr(report)
    assert report.steps()[-1].title == "Difference: labels" and report.plot().axes


def test_labels_that_are_padded_wrongly_are_not_called_overwritten(tmp_path):
    trainer = plain_trainer(tmp_path)
    trainer.data_collator = DataCollatorForSeq2Seq(
        padded(), pad_to_multiple_of=16, label_pad_token_id=padded().pad_token_id
    )
    assert set(tk.inspect_trainer(trainer).counts) == {"labels_on_padding"}


@pytest.mark.parametrize("choice", [None, False, True])
def test_a_completion_mask_is_used_or_set_aside_on_purpose(choice, tmp_path):
    chats = [tk.encode_chats(chatml(), chat, train_on="last") for chat in OWN_CHATS]
    rows = [
        {"input_ids": x.input_ids[0].tolist(), "completion_mask": x.trained[0].long().tolist()}
        for x in chats
    ]
    report = tk.inspect_trainer(sft(chatml(), rows, tmp_path, completion_only_loss=choice))
    assert alarms(report) == ({"labels_differ"} if choice is None else set())


@pytest.mark.parametrize(
    ("collate", "advice"),
    [
        (list, "list of records"),
        (lambda rows: {"input_ids": torch.ones(2, 4, 9, dtype=torch.long)}, "multiple choice"),
    ],
)
def test_batches_that_cannot_be_checked_are_refused_with_the_cause(collate, advice, tmp_path):
    trainer = plain_trainer(tmp_path)
    trainer.data_collator = collate
    with pytest.raises(tk.InputError, match=advice):
        tk.inspect_trainer(trainer)


@pytest.mark.parametrize("task", ["masked", "tags", "class", "target"])
def test_transformers_own_tasks_raise_no_alarm(task, load, tmp_path):
    tokenizer = load("t5" if task == "target" else "cased")
    rows = [dict(tokenizer(text * 3)) for text in TEXTS]
    auto, collate, labels = {
        "masked": (AutoModelForMaskedLM, DataCollatorForLanguageModeling(load("cased")), None),
        "tags": (
            AutoModelForTokenClassification,
            DataCollatorForTokenClassification(tokenizer),
            lambda ids: [-100, *(x % 2 for x in ids[1:-1]), -100],
        ),
        "class": (AutoModelForSequenceClassification, None, lambda ids: len(ids) % 2),
        "target": (AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq(tokenizer), lambda ids: ids[2:]),
    }[task]
    rows = [row | {"labels": labels(row["input_ids"])} if labels else row for row in rows]
    family = {"target": "t5"}.get(task, "bert")
    model = tiny(
        family, auto=auto, vocab_size=len(tokenizer), pad_token_id=0, decoder_start_token_id=0
    )
    options = TrainingArguments(tmp_path, **QUIET)
    trainer = Trainer(model, options, collate, rows, processing_class=tokenizer)
    report = tk.inspect_trainer(trainer)
    report.assert_clean()
    assert ("loss_differs" in report.checked) == (task != "class")


@pytest.mark.parametrize("kind", ["sft", "lora", "masked"])
def test_training_afterwards_goes_exactly_as_it_would_have(kind, load, tmp_path):
    def made():
        if kind != "masked":
            more = {"peft_config": LoraConfig(lora_dropout=0.2)} if kind == "lora" else {}
            records = [{"messages": chat} for chat in OWN_CHATS]
            return sft(chatml(), records, tmp_path, more=more, max_steps=3, logging_steps=1)
        tokenizer = load("cased")
        model = tiny("bert", auto=AutoModelForMaskedLM, vocab_size=len(tokenizer))
        collate = DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5, seed=3)
        options = TrainingArguments(tmp_path, max_steps=3, logging_steps=1, **QUIET)
        return Trainer(model, options, collate, [dict(tokenizer(text)) for text in TEXTS])

    runs = []
    for inspects in False, True:
        trainer = made()
        if inspects:
            assert "loss_differs" in tk.inspect_trainer(trainer, limit=2).checked
            assert all(weight.grad is None for weight in trainer.model.parameters())
        draws = random.random(), np.random.rand(), torch.rand(1).item()
        trainer.train()
        runs.append((draws, trainer.state.log_history[:3], list(trainer.model.parameters())))
    assert runs[0][:2] == runs[1][:2]
    assert all(map(torch.equal, runs[0][2], runs[1][2]))


def test_one_bad_row_in_a_thousand_is_found_and_opened():
    rows = [
        {"input_ids": torch.arange(40, 48), "labels": torch.arange(40, 48)} for _ in range(1000)
    ]
    rows[613]["labels"] = rows[613]["labels"].roll(-1)
    report = tk.inspect_batches(WORDS, DataLoader(rows, batch_size=10))
    assert report.counts == {"labels_shifted": 1} and report.worst[0][:2] == (61, 3)
    assert (report.trained_share, report.padding_share) == (7 / 8, 0)
    assert "Saw all 100 batches, with 1,000 rows." in repr(report)
    assert [step.title for step in report.steps()] == [
        "Findings",
        "Example",
        "Tokens",
        "Attended",
        "Trained",
    ]
    assert report.to_frame()[["batch", "row"]].values.tolist() == [[61, 3]]
    with pytest.raises(AssertionError, match="as in batch 61, row 3"):
        report.assert_clean()
    partial = tk.inspect_batches(WORDS, DataLoader(rows, batch_size=10), limit=5)
    assert "the first 5 batches of 100" in repr(partial) and partial.view().result is partial


def test_a_loaders_order_is_left_as_it_was():
    def loader():
        rows = [{"input_ids": torch.tensor([n + 2])} for n in range(20)]
        return DataLoader(rows, 4, shuffle=True, generator=torch.Generator().manual_seed(0))

    looked_at = loader()
    tk.inspect_batches(WORDS, looked_at)
    assert [x["input_ids"].tolist() for x in looked_at] == [
        x["input_ids"].tolist() for x in loader()
    ]


def test_counts_cover_all_rows_and_the_list_stays_short():
    def batches():
        yield from [
            {"input_ids": [[40, 41]] * 3, "labels": [[-100, 41], [-100] * 2, [-100] * 2]}
        ] * 50
        yield {"input_ids": [[40], [41, 42]]}
        raise KeyboardInterrupt

    report = tk.inspect_batches(WORDS, batches())
    assert report.counts == {"bad_batch": 1, "no_trained_tokens": 100} and len(report.worst) == 20
    assert "batch 50: input_ids" in repr(report) and "interrupted" in repr(report)
    with pytest.raises(tk.InputError, match=r"call tk\.inspect_batch"):
        tk.inspect_batches(WORDS, {"input_ids": [[1]]})


def test_an_audit_takes_a_corpus_that_is_tokenized_already(load, tmp_path):
    smol = load("smol")
    dataset = Dataset.from_dict(tk.encode_chats(smol, OWN_CHATS).to_dict()).select_columns(
        ["input_ids", "labels"]
    )
    assert not tk.audit(smol, dataset).counts
    rows = dataset.to_list()
    rows[3]["labels"] = [*rows[3]["labels"][1:], -100]
    rows[5] |= {"text": "Kept from before.", "labels": [-100] * len(rows[5]["labels"])}
    report = tk.audit(smol, rows)
    assert report.counts == {"labels_shifted": 1, "no_trained_tokens": 1}
    assert "prompt_trained" in report.checked and all(report.steps(n) for n in (0, 1))
    assert tk.audit(smol, dataset, max_length=60).counts["truncated"] > 0
    report.save_json(tmp_path / "a.json")
    assert tk.load_audit(tmp_path / "a.json").worst == report.worst


@pytest.mark.parametrize("masks_cut_ones", [False, True])
def test_the_rollouts_of_trls_grpo_trainer_raise_no_alarm(masks_cut_ones, load, tmp_path):
    options = trl.GRPOConfig(
        tmp_path,
        per_device_train_batch_size=4,
        num_generations=2,
        num_iterations=2,
        max_completion_length=12,
        temperature=0.8,
        mask_truncated_completions=masks_cut_ones,
        **QUIET,
    )
    smol = deepcopy(load("smol"))
    trainer = trl.GRPOTrainer(
        llama_for(smol),
        lambda completions, **_: [float(len(str(x))) for x in completions],
        options,
        Dataset.from_list([{"prompt": chat[:1]} for chat in OWN_CHATS]),
        processing_class=smol,
    )
    trainer.model.train()
    rollout = trainer._generate_and_score_completions(next(iter(trainer.get_train_dataloader())))
    report = tk.inspect_batch(smol, rollout, trainer.model)
    report.assert_clean()
    assert report.to_frame().trained.any() != masks_cut_ones
