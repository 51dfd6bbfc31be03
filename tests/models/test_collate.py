"""Collators give what model_inputs gives, with labels, from every form of row."""

import pickle
from dataclasses import dataclass
from functools import partial

import datasets
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    Trainer,
    TrainingArguments,
)

import toolkit as tk
from tests.models.zoo import PROMPTS, SIDES, TEXTS, WORDS, shared_tiny, tiny
from tests.support import plain
from toolkit.reports.calls import declared
from toolkit.tokens.batch import tokenize_texts
from toolkit.transforms.result import Result

NAMES = tk.samples.LABEL_NAMES
SENTENCES = [tk.samples.WORDS, ["To", "Hirtshals"]]
LABELS = [tk.samples.LABELS, ["O", "B-LOC"]]
TAGGED = [{"words": words, "labels": tags} for words, tags in zip(SENTENCES, LABELS, strict=True)]
RELATED = [
    {"text": tk.samples.RELATION_TEXT, "relations": tk.samples.RELATIONS},
    {"text": "Bees make honey", "relations": [((0, 4), (10, 15), "makes")]},
]
RELATION_NAMES = ["makes", "carries", "lives in", "collects"]


def rows_of(result):
    columns = result.to_dict()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def tagger(**settings):
    return tiny("bert", "sdpa", AutoModelForTokenClassification, num_labels=3, **settings)


def assert_a_step_lowers_the_loss(model, batch):
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
    before = model(**batch).loss
    before.backward()
    optimiser.step()
    assert model(**batch).loss < before


def test_a_step_on_a_bert_tagger(load, device):
    model = tagger(vocab_size=len(load("cased"))).to(device)
    batch = tk.collator(tk.align_words, load("cased"), model, label_names=NAMES)(TAGGED)
    words = tk.align_words(load("cased"), SENTENCES, labels=LABELS, label_names=NAMES)
    assert torch.equal(batch["labels"], words.token_labels())
    assert not tk.inspect_batch(load("cased"), batch, model).findings
    assert_a_step_lowers_the_loss(model, tk.to_device(batch, device))


@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_a_step_on_a_causal_model(family, device):
    model = tiny(family).to(device)
    batch = tk.collator(tk.privacy_masks, WORDS, model)(PROMPTS)
    assert not tk.inspect_batch(WORDS, batch, model).findings
    assert tk.leak_test(model, tk.privacy_masks(WORDS, PROMPTS), batch).passed
    assert_a_step_lowers_the_loss(model, tk.to_device(batch, device))


@SIDES
def test_a_causal_batchs_loss_is_that_of_its_examples_alone(side):
    model, texts = shared_tiny("gpt2"), [f"{text}{WORDS.eos_token}" for text in TEXTS]
    batch = tk.collator(tk.privacy_masks, WORDS, model, padding_side=side)(texts)
    alone = [WORDS(text, return_tensors="pt").input_ids for text in texts]
    total = sum(model(ids, labels=ids).loss * (ids.shape[1] - 1) for ids in alone)
    torch.testing.assert_close(model(**batch).loss, total / sum(x.shape[1] - 1 for x in alone))


def test_every_form_of_row_gives_the_same_batch():
    model = shared_tiny("gemma2")
    collate, masks = tk.collator(tk.privacy_masks, WORDS, model), tk.privacy_masks(WORDS, PROMPTS)
    spans = [[(16, 20)], [(17, 29)]]
    pairs = list(zip(masks.texts, spans, strict=True))
    forms = [
        PROMPTS,
        [tk.Example(text=text, spans=own) for text, own in pairs],
        [{"prompts": prompt} for prompt in PROMPTS],
        [{"text": text, "spans": own} for text, own in pairs],
        rows_of(masks),
        [*datasets.Dataset.from_dict(masks.to_dict()).with_format("torch")],
        [
            {"input_ids": row["masked_ids"], "sensitive": row["sensitive"]}
            for row in rows_of(masks)
        ],  # as once stored
    ]
    for rows in forms:
        batch = collate(rows)
        del batch["labels"]
        assert plain(batch) == plain(masks.model_inputs(model))
    chat = tk.privacy_masks(WORDS, tk.samples.CHAT)
    for row in tk.samples.CHAT, {"messages": tk.samples.CHAT}:
        assert torch.equal(collate([row])["input_ids"], chat.input_ids)


@SIDES
def test_relations_steer_the_batch(side):
    model, options = shared_tiny("bert"), {"names": RELATION_NAMES, "padding_side": side}
    steer = {"heads": [1], "bias": [1.0, 2.0, 3.0, 4.0], "restrict": True}
    columns = ([row[key] for row in RELATED] for key in ("text", "relations"))
    result = tk.relation_matrices(WORDS, *columns, **options)
    collate = tk.collator(tk.relation_matrices, WORDS, model, **options, **steer)
    for rows in RELATED, rows_of(result):
        assert plain(collate(rows)) == plain(result.model_inputs(model, **steer))


def test_without_a_model_the_batch_has_the_transforms_own_arrays():
    words = tk.align_words(WORDS, SENTENCES, labels=LABELS, label_names=NAMES)
    batch = tk.collator(tk.align_words, WORDS, label_names=NAMES)(TAGGED)
    for name in "input_ids", "word_ids", "first_subword", "last_subword":
        assert torch.equal(batch[name], getattr(words, name))
    for binary in False, True:
        options = {"names": RELATION_NAMES, "binary": binary}
        ids = tk.collator(tk.relation_matrices, WORDS, **options)(RELATED)["relation_ids"]
        result = tk.relation_matrices(WORDS, *RELATED[0].values(), **options)
        assert torch.equal(ids[0], result.dense()[0])


def test_segments_train_on_each_token_once():
    collate = tk.collator(tk.segment_document, WORDS, shared_tiny("gpt2"), max_length=60, overlap=9)
    labels = collate([tk.samples.DOCUMENT, TEXTS[1]])["labels"]
    expected = [token for x in (tk.samples.DOCUMENT, TEXTS[1]) for token in WORDS(x).input_ids[1:]]
    assert len(labels) > 2
    assert labels[labels != -100].tolist() == expected


def test_labels_of_whole_examples_and_of_a_decoder():
    model = tiny("bert", auto=AutoModelForSequenceClassification)
    collate = tk.collator(tk.encode_batches, WORDS, model, padding="max_length", max_length=20)
    batch = collate([{"text": "Rain.", "label": 1}, {"text": "Sun.", "label": 0}])
    assert (batch["labels"].tolist(), batch["input_ids"].shape) == ([1, 0], (2, 20))
    assert_a_step_lowers_the_loss(model, batch)

    model = tiny("t5", auto=AutoModelForSeq2SeqLM, decoder_start_token_id=1)
    rows = [{"text": "Rain.", "labels": [5, 6, 7]}, {"text": "Sun.", "labels": [8]}]
    batch = tk.collator(tk.encode_batches, WORDS, model)(rows)
    assert batch["labels"].tolist() == [[5, 6, 7], [8, -100, -100]]
    assert_a_step_lowers_the_loss(model, batch)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_a_dataloader_with_workers(start, workers):
    if start not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {start}")
    collate, rows = tk.collator(tk.privacy_masks, WORDS, tiny("mistral")), PROMPTS + TEXTS
    loader = DataLoader(
        rows, batch_size=2, collate_fn=collate, num_workers=workers, multiprocessing_context=start
    )
    assert plain(list(loader)) == plain([collate(rows[i : i + 2]) for i in range(0, len(rows), 2)])
    assert b"MistralModel" not in pickle.dumps(collate)


def train(model, rows, collate, folder, **settings):
    arguments = TrainingArguments(
        folder,
        max_steps=2,
        per_device_train_batch_size=2,
        learning_rate=1e-3,
        use_cpu=True,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
        **settings,
    )
    Trainer(model, arguments, data_collator=collate, train_dataset=rows).train()


def test_the_trainer(tmp_path):
    causal, bert = tiny("gemma2"), tagger()
    encoded = datasets.Dataset.from_dict(tk.privacy_masks(WORDS, PROMPTS).to_dict())
    for model, rows, collate in [
        (causal, encoded, tk.collator(tk.privacy_masks, WORDS, causal)),
        (bert, TAGGED, tk.collator(tk.align_words, WORDS, bert, label_names=NAMES)),
    ]:
        before = model.eval()(**collate(list(rows))).loss
        train(model, rows, collate, tmp_path, remove_unused_columns=False)
        assert model.eval()(**collate(list(rows))).loss < before


def test_the_trainer_cannot_drop_the_secrets_in_silence(tmp_path):
    model = tiny("gpt2")
    encoded = datasets.Dataset.from_dict(tk.privacy_masks(WORDS, PROMPTS).to_dict())
    with pytest.raises(tk.InputError, match=r"no 'masked_ids'.*remove_unused_columns=False"):
        train(model, encoded, tk.collator(tk.privacy_masks, WORDS, model), tmp_path)


def _encode(transform, options, batch):
    return transform(WORDS, **batch, **options).to_dict()


@pytest.mark.parametrize(
    ("transform", "family", "columns", "options"),
    [
        (tk.privacy_masks, "gpt2", {"prompts": PROMPTS}, {}),
        (
            tk.align_words,
            "bert",
            {"sentences": SENTENCES, "labels": LABELS},
            {"label_names": NAMES},
        ),
        (tk.encode_batches, "gpt2", {"texts": TEXTS}, {}),
    ],
)
def test_transforms_work_inside_a_parallel_map(transform, family, columns, options):
    raw = datasets.Dataset.from_dict(columns)
    mapped = raw.map(partial(_encode, transform, options), batched=True, num_proc=2)
    collate = tk.collator(transform, WORDS, shared_tiny(family), **options)
    assert plain(collate(list(mapped))) == plain(collate(list(raw)))


def _relate(batch, indices):
    relations = [RELATED[index]["relations"] for index in indices]
    return tk.relation_matrices(WORDS, batch["text"], relations).to_dict()


def _segment(batch, indices):
    rows = tk.segment_document(WORDS, batch["text"][0], max_length=16).to_dict()
    return rows | {"example_ids": indices * len(rows["input_ids"])}


def test_relations_and_segments_work_inside_a_parallel_map():
    raw = datasets.Dataset.from_dict({"text": [row["text"] for row in RELATED]})
    mapped = raw.map(_relate, batched=True, with_indices=True, num_proc=2)
    collate = tk.collator(tk.relation_matrices, WORDS, names=RELATION_NAMES)
    assert plain(collate(list(mapped))) == plain(collate(RELATED))
    one_by_one = {"batched": True, "batch_size": 1, "with_indices": True}
    mapped = raw.map(_segment, **one_by_one, remove_columns="text", num_proc=2)
    collate = tk.collator(tk.segment_document, WORDS, max_length=16)
    assert plain(collate(list(mapped))) == plain(collate(list(raw)))


def test_error_findings_stop_the_batch_unless_unchecked():
    rows, model = ["a <Sensitive>b c"], shared_tiny("gpt2")
    with pytest.raises(tk.InputError, match="near_miss_marker"):
        tk.collator(tk.privacy_masks, WORDS, model)(rows)
    assert tk.collator(tk.privacy_masks, WORDS, model, check=False)(rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shouted(Result):
    def _story_(self, example):
        return []


@declared()
def shout(tokenizer, lines):
    loud = [line.text.upper() for line in lines]
    return Shouted(tokenizer=tokenizer, tokens=tokenize_texts(tokenizer, loud))


def test_a_sixth_transform_can_be_collated():
    batch = tk.collator(shout, WORDS, shared_tiny("gpt2"))([{"lines": text} for text in TEXTS])
    assert torch.equal(batch["input_ids"], shout(WORDS, TEXTS).input_ids)
    assert "labels" in batch


ENCODED = {"input_ids": [5, 6]}
TRAINABLE = {"binary": True, "bias": torch.ones((), requires_grad=True)}


@pytest.mark.parametrize(
    ("transform", "family", "options", "rows", "message"),
    [
        (tk.privacy_masks, None, {}, PROMPTS, "Pass model="),
        (tk.privacy_masks, "gpt2", {"marker": "*"}, PROMPTS, "unexpected keyword.*marker"),
        (tk.privacy_masks, "gpt2", {}, [{"text": "a", "span": [(0, 1)]}], "ignored_spans.*'span'"),
        (tk.encode_batches, "gpt2", {}, [{"text": "a", "answer": "b"}], "be ignored.*'answer'"),
        (tk.privacy_masks, "gpt2", {}, [{"review": "a"}], "None of the fields"),
        (tk.privacy_masks, "gpt2", {}, [], "batch is empty"),
        (tk.encode_batches, "gpt2", {}, [ENCODED | {"sensitive": [0, 1]}], "would ignore"),
        (tk.encode_batches, "gpt2", {}, [ENCODED, "a"], "Row 1 has no input_ids"),
        (tk.encode_batches, "gpt2", {}, [ENCODED | {"attention_mask": [1, 0]}], "padded already"),
        (tk.encode_batches, "gpt2", {"max_length": 1}, [ENCODED], "over the max_length"),
        (tk.encode_batches, "bert", {}, [ENCODED | {"labels": [1]}], "2 tokens but 1 entry"),
        (tk.encode_batches, "bert", {}, [{"text": "a", "label": "good"}], "guessed"),
        (tk.align_words, "bert", {}, TAGGED, "need label_names"),
        (tk.align_words, "gpt2", {"label_names": NAMES}, TAGGED, "read them as next tokens"),
        (tk.align_words, None, {"padding_side": "left"}, SENTENCES, "needs position ids"),
        (tk.relation_matrices, "bert", {}, RELATED, "needs the relation names"),
        (tk.relation_matrices, "bart", {"binary": True}, RELATED, "inside the training step"),
        (tk.relation_matrices, None, {"binary": True, "bias": 2}, RELATED, "bias steers a model"),
        (tk.relation_matrices, "bert", TRAINABLE, RELATED, "inside the training step"),
        ("privacy", None, {}, PROMPTS, "Give a transform"),
    ],
)
def test_what_would_be_guessed_or_dropped_is_refused(transform, family, options, rows, message):
    with pytest.raises(tk.InputError, match=message):
        tk.collator(transform, WORDS, family and shared_tiny(family), **options)(rows)
