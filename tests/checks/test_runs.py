"""Each fault of a whole run, from its records to serving, beside a right twin that is quiet."""

import itertools
import random
from copy import deepcopy

import numpy as np
import pytest
import torch
from datasets import ClassLabel, Dataset, List
from peft import LoraConfig, get_peft_model
from PIL import Image
from torch.nn.functional import cross_entropy, kl_div
from torch.utils.data import IterableDataset
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    AutoModelForQuestionAnswering,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForSpeechSeq2Seq,
    AutoModelForTokenClassification,
    AutoProcessor,
    CLIPImageProcessorPil,
    DataCollatorForSeq2Seq,
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
    LlavaProcessor,
    Trainer,
    TrainingArguments,
)

import toolkit as tk
from tests.chats.templates import assistant, user
from tests.checks.test_batch_cases import alarms
from tests.checks.test_trainers import QUIET, TEMPLATE, chatml, padded, plain_trainer, trl
from tests.models.zoo import CAUSAL, TEXTS, tiny

WORDS = " ".join([tk.samples.DOCUMENT, *TEXTS]).split()


def said(seed, words=4):
    return " ".join(random.Random(seed).choices(WORDS, k=words + seed % 3))


CHATS = [[user(said(n)), assistant(said(100 + n))] for n in range(6)]
LONG = [user(said(50, 60)), assistant(said(51))]


def llama(tokenizer, auto=None, **settings):
    ids = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    return tiny("llama", "sdpa", auto, **ids | settings)


def trl_trainer(kind, records, folder, tokenizer=None, model=None, more=(), **settings):
    tokenizer, more = tokenizer or chatml(), dict(more)
    if kind == "Reward":
        model = llama(tokenizer, AutoModelForSequenceClassification, num_labels=1)
    if kind in ("DPO", "KTO"):
        more["ref_model"] = llama(tokenizer)
    options = {"per_device_train_batch_size": 2, "max_length": 128, **QUIET, **settings}
    return getattr(trl, f"{kind}Trainer")(
        model or llama(tokenizer),
        args=getattr(trl, f"{kind}Config")(folder, **options),
        train_dataset=Dataset.from_list(records),
        processing_class=tokenizer,
        **more,
    )


def as_records(kind, chats):
    if kind == "SFT":
        return [{"messages": chat} for chat in chats]
    if kind == "KTO":
        return [
            {"prompt": x[:1], "completion": x[1:], "label": n % 2 > 0} for n, x in enumerate(chats)
        ]
    others = ([assistant(said(200 + n, 7))] for n in itertools.count())
    return [{"prompt": x[:1], "chosen": x[1:], "rejected": next(others)} for x in chats]


def named(report):
    """Each warning or error, with its record."""
    return {(x.kind, x.record) for x in report.findings if x.severity != "info"}


def is_unmatched(report):
    with pytest.raises(AssertionError, match="source="):
        report.assert_clean(ignore=report.counts)
    return True


RUNS = {
    "plain": ("SFT", {"assistant_only_loss": True}),
    "lora": ("SFT", {"assistant_only_loss": True, "more": {"peft_config": LoraConfig()}}),
    "bf16": ("SFT", {"assistant_only_loss": True, "bf16": True}),
    "dpo": ("DPO", {}),
    "ld-dpo": ("DPO", {"ld_alpha": 0.0}),
    "kto": ("KTO", {}),
    "reward": ("Reward", {}),
}


@pytest.mark.parametrize("run", RUNS)
def test_a_record_that_trl_drops_is_named_with_or_without_a_source(run, tmp_path):
    kind, settings = RUNS[run]
    for chats, expected in (
        (CHATS, set()),
        ([*CHATS[:3], LONG, *CHATS[3:]], {("records_dropped", 3)}),
    ):
        records = as_records(kind, chats)
        trainer = trl_trainer(kind, records, tmp_path, **settings)
        for source in [None] * (kind != "KTO") + [records]:  # KTO keeps no trace of it
            report = tk.inspect_trainer(trainer, source=source)
            assert named(report) == expected and "compared with 6 records" in repr(report)
            assert {"loss_fails", "ids_differ"} <= {*report.checked}
            assert ("records_dropped" in report.checked) == bool(source or expected)
            assert ("loss_differs" in report.checked) == (kind != "Reward")


@pytest.mark.parametrize("strategy", ["bfd", "wrapped"])
def test_packed_rows_are_traced_to_their_records(strategy, tmp_path):
    records = as_records("SFT", CHATS)
    trainer = trl_trainer("SFT", records, tmp_path, packing=True, packing_strategy=strategy)
    lost = [*records[:2], {"messages": [user(said(70)), assistant(said(71))]}, *records[2:]]
    whole, partial = (named(tk.inspect_trainer(trainer, source=x)) for x in (records, lost))
    if strategy == "bfd":
        assert (whole, partial) == (set(), {("records_dropped", 2)})
    else:  # its rows are cut from one stream, so none is a record
        assert {kind for kind, _ in whole | partial} <= {"answer_cut"}
        assert is_unmatched(tk.inspect_trainer(trainer, source=records))


def test_a_record_that_packing_cuts_is_named(tmp_path):
    records = as_records("SFT", [*CHATS, LONG])
    trainer = trl_trainer("SFT", records, tmp_path, packing=True)
    assert named(tk.inspect_trainer(trainer, source=records)) == {("truncated", 6)}


def test_a_changed_record_is_unmatched_and_a_bad_one_is_named(tmp_path):
    records = as_records("SFT", CHATS)
    trainer = trl_trainer("SFT", records, tmp_path, shuffle_dataset=True)
    source = deepcopy(records)
    source[4]["messages"][0]["content"] += "?"
    report = tk.inspect_trainer(trainer, source=iter([*source, {"messages": 7}]))
    assert named(report) == {("bad_record", 6)} and is_unmatched(report)
    assert "1 record of source= could not be matched" in repr(report)


@pytest.mark.parametrize("has_source", [False, True])
def test_a_template_that_drops_tool_calls_is_named(has_source, tmp_path):
    call = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Oslo"}}}
    records = as_records("SFT", [*CHATS, [user("When?"), assistant("Wait.", tool_calls=[call])]])
    trainer = trl_trainer("SFT", records, tmp_path)
    report = tk.inspect_trainer(trainer, source=records if has_source else None)
    assert named(report) == {("content_dropped", 6)}
    if has_source:  # also where the rows are cut from one stream, and so are not compared
        options = {"packing": True, "packing_strategy": "wrapped", "max_length": 48}
        report = tk.inspect_trainer(
            trl_trainer("SFT", records, tmp_path, **options), source=records
        )
        assert ("content_dropped", 6) in named(report)


def test_an_answer_with_no_weight_that_is_trained_is_named(tmp_path):
    chat = [user("Now?"), assistant("No.", weight=0), user("Sure?"), assistant("Yes.")]
    records = as_records("SFT", [*CHATS, chat])
    trainer = trl_trainer("SFT", records, tmp_path, assistant_only_loss=True)
    assert named(tk.inspect_trainer(trainer)) == {("labels_differ", 6)}


def test_the_evaluation_data_is_checked_too(tmp_path):
    cut = [user(said(1)), assistant(said(2, 80))]
    sets = {"a": as_records("SFT", CHATS[:2]), "b": as_records("SFT", [CHATS[0], cut])}
    more = {"eval_dataset": {name: Dataset.from_list(x) for name, x in sets.items()}}
    report = tk.inspect_trainer(trl_trainer("SFT", as_records("SFT", CHATS), tmp_path, more=more))
    assert named(report) == {("answer_cut", 1)}
    assert report.to_frame().data.tolist() == ["the evaluation data 'b'"]


def test_a_reward_trainers_identical_pair_is_named(tmp_path):
    records = as_records("Reward", CHATS)
    records[2]["rejected"] = records[2]["chosen"]
    report = tk.inspect_trainer(trl_trainer("Reward", records, tmp_path))
    assert named(report) == {("pair_identical", 2)}


@pytest.mark.parametrize("trains_them", [False, True])
def test_blank_embeddings_that_lora_freezes_are_named(trains_them, tmp_path):
    model, saved = llama(chatml()), ["embed_tokens", "lm_head"] if trains_them else None
    model.get_input_embeddings().weight.data[-2:] = 0
    more = {"peft_config": LoraConfig(modules_to_save=saved)}
    trainer = trl_trainer("SFT", as_records("SFT", CHATS), tmp_path, model=model, more=more)
    assert alarms(tk.inspect_trainer(trainer)) == (set() if trains_them else {"token_untrained"})


def test_stop_tokens_count_as_the_trainer_will_align_them(tmp_path):
    for eos, expected in ("<|im_end|>", set()), ("<|endoftext|>", {"stop_token_ignored"}):
        tokenizer = chatml(eos)
        model = llama(tokenizer)
        rows = [dict(tokenizer.apply_chat_template(chat)) for chat in CHATS]
        rows = [row | {"labels": row["input_ids"]} for row in rows]
        collate, options = DataCollatorForSeq2Seq(tokenizer), TrainingArguments(tmp_path, **QUIET)
        trainer = Trainer(model, options, collate, rows, processing_class=tokenizer)
        before = model.config.to_dict(), model.generation_config.to_dict()
        assert alarms(tk.inspect_trainer(trainer)) == expected
        assert (model.config.to_dict(), model.generation_config.to_dict()) == before


def shifted(scores, x, **options):
    return cross_entropy(scores[..., :-1], x["labels"][:, 1:], **options)


def distilled(scores, x):
    teacher = torch.randn(scores.shape, generator=torch.Generator().manual_seed(0)) * 4
    each = kl_div(scores.log_softmax(1), teacher.softmax(1), reduction="none").sum(1)
    return each[:, :-1][x["labels"][:, 1:] != -100].mean()


def own_token(scores, x):
    targets = x["input_ids"][:, :-1].where(x["labels"][:, 1:] != -100, -100)
    return cross_entropy(scores[..., :-1], targets)


def one_wrong_target(scores, x):
    x["labels"][0, 5] = x["labels"][1, 3]
    return shifted(scores, x)


@pytest.mark.parametrize(
    ("loss", "kind", "words"),
    [
        (lambda scores, x: x["absent"], "loss_fails", "compute_loss raised KeyError"),
        (lambda scores, x: shifted(scores, x) * torch.nan, "loss_fails", "The loss is nan"),
        (lambda scores, x: (0 * shifted(scores, x)).sqrt(), "loss_fails", "is not finite"),
        (lambda scores, x: shifted(scores, x).detach(), "loss_fails", "No weight that can be"),
        (
            lambda scores, x: cross_entropy(scores, x["labels"].clamp(0), reduction="none"),
            "loss_fails",
            "raised",
        ),
        (own_token, "loss_differs", "its own token"),
        (one_wrong_target, "loss_differs", "position 4 is trained toward"),
        (
            lambda scores, x: shifted(scores, x, label_smoothing=0.2),
            None,
            "targets with the labels.",
        ),
        (lambda scores, x: -shifted(scores / 0.7, x), None, "gradient with the labels"),
        (distilled, None, "(needs cross-entropy"),
    ],
)
def test_a_step_that_fails_or_trains_other_targets_is_named(loss, kind, words, tmp_path):
    report = tk.inspect_trainer(plain_trainer(tmp_path, loss))
    assert alarms(report) == {kind} - {None} and words in repr(report)


def test_a_model_with_no_weight_to_train_is_named(tmp_path):
    trainer = plain_trainer(tmp_path)
    trainer.model.requires_grad_(False)
    assert "Every weight is frozen" in repr(tk.inspect_trainer(trainer))
    trainer.model.unused = torch.nn.Linear(2, 2)
    assert alarms(tk.inspect_trainer(trainer)) == {"loss_fails"}


def test_the_batch_is_that_of_prepare_inputs_and_a_step_of_ones_own_is_not_clean(tmp_path):
    trainer = plain_trainer(tmp_path)
    trainer._prepare_inputs = lambda x: x | {"labels": x["labels"].roll(-trainer.model.training, 1)}
    assert alarms(tk.inspect_trainer(trainer)) == {"labels_shifted"}
    trainer = plain_trainer(tmp_path)
    trainer.training_step = lambda model, inputs, *_: model(**inputs).loss.backward()
    with pytest.raises(AssertionError, match=r"training_step of its own.*tk\.watch"):
        tk.inspect_trainer(trainer).assert_clean()


def test_in_float16_the_loss_is_scaled(tmp_path, monkeypatch):
    trainer = plain_trainer(tmp_path, lambda scores, x: shifted(scores, x) * 1e-8)
    # accelerate turns float16 on only for a GPU, though torch has it on a CPU too.
    accelerator = trainer.accelerator
    monkeypatch.setattr(accelerator.state, "_mixed_precision", "fp16")
    accelerator.native_amp = True
    assert alarms(tk.inspect_trainer(trainer)) == {"loss_differs"}  # every gradient rounds to 0
    accelerator.scaler = torch.amp.GradScaler("cpu")
    report = tk.inspect_trainer(trainer)
    assert not alarms(report) and "loss_differs" in report.checked
    trainer.model.half()
    assert "Load the model in float32" in repr(tk.inspect_trainer(trainer))


def test_one_record_that_cannot_be_collated_is_listed_and_the_rest_goes_on(tmp_path):
    trainer = plain_trainer(tmp_path)
    trainer.data_collator = DataCollatorForSeq2Seq(padded())
    trainer.train_dataset[5]["input_ids"] = None
    trainer.train_dataset[0]["input_ids"][3] = 10**6
    report = tk.inspect_trainer(trainer)
    assert {("bad_record", 5), ("id_out_of_vocabulary", 0)} <= named(report)
    assert "Saw all 4 batches, with 7 rows" in repr(report)


def bert(tokenizer, auto, names):
    labels = {"id2label": dict(enumerate(names)), "label2id": {x: n for n, x in enumerate(names)}}
    return tiny("bert", auto=auto, vocab_size=len(tokenizer), pad_token_id=0, **labels)


@pytest.mark.parametrize("is_aligned", [False, True])
def test_a_classifier_that_pools_padding(is_aligned, tmp_path):
    """A trainer that is given the tokenizer tells the model which id is padding."""
    tokenizer, options = padded(), TrainingArguments(tmp_path, **QUIET)
    model = tiny("llama", auto=AutoModelForSequenceClassification)
    rows = [{**tokenizer(said(n)), "label": n % 2} for n in range(4)]
    collate, given = DataCollatorWithPadding(tokenizer), tokenizer if is_aligned else None
    report = tk.inspect_trainer(Trainer(model, options, collate, rows, processing_class=given))
    assert alarms(report) == (set() if is_aligned else {"output_differs"})


@pytest.mark.parametrize("fault", [None, "label_names_differ", "truncated", "ids_differ"])
def test_a_classifier(fault, load, tmp_path):
    tokenizer, names = load("cased"), ["neg", "pos"]
    texts = [said(n, 30 if n == 4 else 5) for n in range(6)]
    source = Dataset.from_dict({"text": texts, "label": [0, 1] * 3})
    source = source.cast_column("label", ClassLabel(names=names))

    def encode(row, number):
        text = (
            row["text"].replace(" ", " so ", 2)
            if (fault, number) == ("ids_differ", 4)
            else row["text"]
        )
        return tokenizer(
            f"Review: {text}", truncation=True, max_length=24 if fault == "truncated" else 99
        )

    order = ["POS", "NEG"] if fault == "label_names_differ" else names
    model = bert(tokenizer, AutoModelForSequenceClassification, order)
    rows, options = source.map(encode, with_indices=True), TrainingArguments(tmp_path, **QUIET)
    trainer = Trainer(model, options, None, rows, processing_class=tokenizer)
    report = tk.inspect_trainer(trainer, source=source)
    assert alarms(report) == {fault} - {None}
    assert (named(report) == {(fault, 4)}) == (fault in ("truncated", "ids_differ"))
    assert {"label_names_differ", "records_dropped", "loss_fails"} <= {*report.checked}


@pytest.mark.parametrize("dropped", [None, "short", "long"])
@pytest.mark.parametrize("prompt", ["{}", "Review: {} Mood?"])
def test_short_texts_in_a_prompt_are_not_taken_for_dropped(prompt, dropped, load, tmp_path):
    tokenizer, long = load("cased"), said(1, 30)
    texts = ["good", "bad", "very good", "not very good", long, long.rsplit(" ", 9)[0], said(2, 30)]
    source = [{"text": text, "label": number % 2} for number, text in enumerate(texts)]
    rows = [{**tokenizer(prompt.format(x["text"])), "label": x["label"]} for x in source]
    if dropped:
        del rows[1 if dropped == "short" else 6]
    model = bert(tokenizer, AutoModelForSequenceClassification, ["neg", "pos"])
    trainer = Trainer(model, TrainingArguments(tmp_path, **QUIET), None, rows, None, tokenizer)
    report = tk.inspect_trainer(trainer, source=source)
    if prompt == "{}":
        record = 6 if dropped == "long" else 1
        assert named(report) == ({("records_dropped", record)} if dropped else set())
    else:
        assert not named(report) and is_unmatched(report)
    assert ("records_dropped" in report.checked) == (prompt == "{}")


STARS, MOODS = [1, 2, 5, 5, 1, 2, 5, 1, 2], ["neg", "pos", "pos"] * 3


@pytest.mark.parametrize(
    ("labels", "fed", "wrong"),
    [
        (STARS, [0, 0, 1, 1, 0, 0, 1, 0, 0], []),
        ([0, 1, 0] * 3, [0, 1, 0, 0, 0, 0, 0, 1, 0], [4]),
        ([0, 1, 0] * 3, [0] * 9, [1, 4, 7]),
        (MOODS, [0, 1, 1] * 3, []),
        (MOODS, [1, 0, 0] * 3, range(1, 8)),
    ],
    ids=["merged", "one changed", "all alike", "by name", "flipped"],
)
@pytest.mark.parametrize("is_file", [False, True])
def test_a_class_that_is_not_its_records_is_named(labels, fed, wrong, is_file, load, tmp_path):
    tokenizer, texts = load("cased"), [said(n % 8) for n in range(9)]  # one text has two labels
    source = Dataset.from_dict({"text": texts, "label": labels})
    source.to_csv(tmp_path / "a.csv")
    rows = [{**tokenizer(text), "label": x} for text, x in zip(texts, fed, strict=True)]
    model = bert(tokenizer, AutoModelForSequenceClassification, ["neg", "pos"])
    trainer = Trainer(model, TrainingArguments(tmp_path, **QUIET), None, rows, None, tokenizer)
    report = tk.inspect_trainer(trainer, source=tmp_path / "a.csv" if is_file else source)
    assert report.counts == ({"labels_differ": len(wrong)} if wrong else {})
    if wrong:  # the row and its finding lead, and not a list of what was checked
        titles = [panel.title for panel in report.steps()[1].panels]
        assert titles == ["token_type_ids", "Tokens", "Its findings"]
    assert {x.record % 8 for x in report.findings} == {x % 8 for x in wrong}
    assert "labels_differ" in report.checked
    assert labels is not STARS or is_unmatched(report)


def test_windows_are_not_taken_for_cut_records(load, tmp_path):
    tokenizer, context = load("cased"), f"{said(1, 40)} to Tórshavn {said(5, 12)}"
    answers = {"text": ["Tórshavn"], "answer_start": [context.index("Tórshavn")]}
    source = [{"question": f"{said(9)}?", "context": context, "answers": answers}]
    result = tk.encode_pairs(tokenizer, source, overflow="window", max_length=40, overlap=10)
    rows = Dataset.from_dict(result.to_dict()).to_list()
    model = tiny("bert", auto=AutoModelForQuestionAnswering, vocab_size=len(tokenizer))
    trainer = Trainer(model, TrainingArguments(tmp_path, **QUIET), None, rows, None, tokenizer)
    tk.inspect_trainer(trainer).assert_clean()
    report = tk.inspect_trainer(trainer, source=source)
    assert not named(report) and is_unmatched(report)


@pytest.mark.parametrize("fault", [None, "labels_differ", "label_names_differ"])
def test_a_tagger(fault, load, tmp_path):
    tokenizer, names = load("cased"), ["O", "B-PER", "B-LOC"]
    words = [["Ana", "left", "Tórshavn", "."], ["In", "Oslo", "Bo", "slept", "well"]]
    tags = [[1, 0, 2, 0], [0, 2, 1, 0, 0], [2, 0, 2, 0]]  # real corpora tag one text in two ways
    source = Dataset.from_dict({"tokens": [*words, words[0]], "ner_tags": tags})
    source = source.cast_column("ner_tags", List(ClassLabel(names=names)))

    def encode(row, number):
        encoded, tags = tokenizer(row["tokens"], is_split_into_words=True), row["ner_tags"]
        tags = [0, *tags] if fault == "labels_differ" and number == 1 else tags
        return {**encoded, "labels": [-100 if x is None else tags[x] for x in encoded.word_ids()]}

    order = names[::-1] if fault == "label_names_differ" else names
    model = bert(tokenizer, AutoModelForTokenClassification, order)
    collate, rows = (
        DataCollatorForTokenClassification(tokenizer),
        source.map(encode, with_indices=True),
    )
    trainer = Trainer(model, TrainingArguments(tmp_path, **QUIET), collate, rows, None, tokenizer)
    for given in None, source:
        report = tk.inspect_trainer(trainer, source=given)
        assert named(report) == {(fault, 1 if fault == "labels_differ" else None)} - {(None, None)}
        assert {"labels_differ", "loss_differs"} <= {*report.checked}


@pytest.mark.parametrize("fault", [None, "truncated", "loss_differs"])
def test_t5(fault, load, tmp_path):
    class Backwards(Trainer):
        def compute_loss(self, model, inputs, **_):
            targets = inputs["labels"].flip(0).clamp(0).where(inputs["labels"] != -100, -100)
            return cross_entropy(model(**inputs).logits.mT, targets)

    tokenizer, size = load("t5"), 24 if fault == "truncated" else 99
    source = [{"prompt": said(n), "completion": said(9 + n, 25 if n else 4)} for n in range(2)]
    rows = [
        tokenizer(x["prompt"], text_target=x["completion"], truncation=True, max_length=size)
        for x in source
    ]
    sizes = {"vocab_size": len(tokenizer), "pad_token_id": 0, "decoder_start_token_id": 0}
    model = tiny("t5", auto=AutoModelForSeq2SeqLM, eos_token_id=1, **sizes)
    trainer = (Backwards if fault == "loss_differs" else Trainer)(
        model, TrainingArguments(tmp_path, **QUIET), DataCollatorForSeq2Seq(tokenizer, model), rows
    )
    report = tk.inspect_trainer(trainer, source=source)
    assert alarms(report) == {fault} - {None} and "loss_differs" in report.checked


@pytest.mark.parametrize("fault", [None, "double_bos"])
def test_whisper_with_bfloat16_weights(fault, tmp_path):
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny")
    config = AutoConfig.from_pretrained("openai/whisper-tiny", d_model=24, max_source_positions=8)
    config.update({f"{x}coder_{k}": 1 for x in ("en", "de") for k in ("layers", "ffn_dim")})
    model = AutoModelForSpeechSeq2Seq.from_config(config, dtype=torch.bfloat16)

    def collate(rows):
        text = processor.tokenizer([x["sentence"] for x in rows], padding=True, return_tensors="pt")
        labels = text.input_ids.masked_fill(text.attention_mask == 0, -100)
        return {"input_features": torch.randn(len(rows), 80, 16), "labels": labels[:, not fault :]}

    options = TrainingArguments(tmp_path, remove_unused_columns=False, **QUIET | {"bf16": True})
    rows = [{"sentence": said(n)} for n in range(2)]
    report = tk.inspect_trainer(Trainer(model, options, collate, rows, processing_class=processor))
    assert alarms(report) == {fault} - {None} and "compared with 2 records" in repr(report)
    assert {"loss_differs", "loss_fails", "model_fails"} <= {*report.checked}


@pytest.mark.parametrize("fault", [None, "label_on_special_token", "placeholder_unfilled"])
def test_llava(fault, tmp_path):
    tokenizer = chatml()
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    pictures = CLIPImageProcessorPil(size={"shortest_edge": 8}, crop_size=8)
    processor = LlavaProcessor(
        pictures, tokenizer, 4, "default", TEMPLATE, num_additional_image_tokens=1
    )
    vision = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    vision |= {"model_type": "clip_vision_model", "image_size": 8, "patch_size": 4}
    text = CAUSAL["llama"] | {"model_type": "llama", "vocab_size": len(tokenizer)}
    config = AutoConfig.for_model(
        "llava", vision_config=vision, text_config=text, image_token_id=len(tokenizer) - 1
    )

    def collate(rows):
        chats = [[user(f"<image>{x[0]['content']}"), x[1]] for x in rows]
        images = [Image.new("RGB", (8, 8), "red")] * len(rows)
        texts = tokenizer.apply_chat_template(chats, tokenize=False)
        batch = dict(processor(images, texts, padding=True, return_tensors="pt"))
        is_text = (batch["input_ids"] != config.image_token_id) | (
            fault == "label_on_special_token"
        )
        batch["labels"] = batch["input_ids"].where(is_text & batch["attention_mask"].bool(), -100)
        return {
            k: x for k, x in batch.items() if (k, fault) != ("pixel_values", "placeholder_unfilled")
        }

    model = get_peft_model(
        AutoModelForImageTextToText.from_config(config), LoraConfig(target_modules=["q_proj"])
    )
    options = TrainingArguments(tmp_path, remove_unused_columns=False, **QUIET)
    report = tk.inspect_trainer(Trainer(model, options, collate, CHATS, processing_class=processor))
    assert alarms(report) == {fault} - {None} and "loss_differs" in report.checked


ROWS = [{"input_ids": [40 + n, 50, 60], "labels": [40 + n, 50, 60]} for n in range(12)]


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        yield from self.rows


def test_a_stream_that_can_be_read_once_is_refused_untouched(tmp_path):
    trainer = plain_trainer(tmp_path, max_steps=2)
    trainer.train_dataset = Stream(row for row in ROWS)
    with pytest.raises(tk.InputError, match=r"read only once.*tk\.watch"):
        tk.inspect_trainer(trainer)
    assert list(trainer.train_dataset) == ROWS
    for stream in Stream(ROWS), Dataset.from_list(ROWS).to_iterable_dataset():
        trainer.train_dataset = stream
        report = tk.inspect_trainer(trainer, source=[*ROWS, {"input_ids": [7, 8, 9]}])
        assert named(report) == {("records_dropped", 12)}


def test_the_generators_of_the_data_and_the_trainers_logs_are_left_as_they_were(tmp_path):
    class Noisy(list):
        def __getitem__(self, number):
            torch.rand(1, generator=self.noise), self.own.random(), self.other.random()
            random.random(), np.random.rand(), torch.rand(1)
            return super().__getitem__(number)

    def state():
        held = rows.noise.get_state().tolist(), rows.own.getstate(), rows.other.bit_generator.state
        shared = random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist()
        return held, shared, [*trainer.accelerator._dataloaders], [*vars(trainer)]

    trainer, rows = plain_trainer(tmp_path), Noisy(ROWS)
    rows.noise, rows.own, rows.other = torch.Generator(), random.Random(0), np.random.default_rng(0)
    trainer.train_dataset = rows
    before = state()
    assert "Saw all 6 batches" in repr(tk.inspect_trainer(trainer)) and state() == before
