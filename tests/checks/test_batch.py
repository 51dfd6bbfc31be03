"""inspect_batch is quiet on right batches, and names each planted fault."""

import copy
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import (
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
    DataCollatorForTokenClassification,
    DataCollatorWithFlattening,
    DataCollatorWithPadding,
    default_data_collator,
)

import toolkit as tk
from tests.models.zoo import PROMPTS, SIDES, TEXTS, WORDS, additive, shared_tiny, state_of, tiny

IDS = torch.arange(40, 48)[None]
PACKED = torch.tensor([[0, 1, 2, 0, 1, 2, 3, 4]])
CAUSAL = torch.ones(1, 1, 8, 8, dtype=torch.bool).tril()
END = WORDS.eos_token_id


def found(tokenizer, batch, model=None):
    return {(f.kind, f.severity) for f in tk.inspect_batch(tokenizer, batch, model).findings}


@cache
def padding(tokenizer, side="right"):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.pad_token or tokenizer.eos_token, side
    return tokenizer


@SIDES
def test_hugging_faces_own_collators_give_no_warning(tokenizer, side):
    tokenizer = padding(tokenizer, side)
    rows = [tokenizer(text) for text in TEXTS]
    tags = ([-100 if word is None else word % 3 for word in row.word_ids()] for row in rows)
    tagged = [{**row, "labels": labels} for row, labels in zip(rows, tags, strict=True)]
    pairs = [
        {**row, "labels": other.input_ids} for row, other in zip(rows, rows[::-1], strict=True)
    ]
    fixed = [tokenizer(text, padding="max_length", max_length=32) for text in TEXTS]
    batches = [
        DataCollatorWithPadding(tokenizer, pad_to_multiple_of=16)(
            [{**x, "label": 1} for x in rows]
        ),
        DataCollatorForLanguageModeling(tokenizer, mlm=False)(rows),
        DataCollatorWithFlattening(return_flash_attn_kwargs=True)(rows),
        DataCollatorForSeq2Seq(tokenizer)([{**row, "labels": row.input_ids} for row in rows]),
        default_data_collator(fixed),
        tokenizer(TEXTS, TEXTS[::-1], padding=True, return_tensors="np"),
        tokenizer(TEXTS[1]),
    ]
    if side == "right":  # a decoder whose labels are padded on the left is fed that padding
        targets = DataCollatorForSeq2Seq(tokenizer)(pairs)
        tk.inspect_batch(tokenizer, targets, task="target").assert_clean()
    if tokenizer.mask_token:
        masking = (DataCollatorForLanguageModeling(tokenizer, seed=seed) for seed in range(1, 9))
        batches += [collate(rows * 2) for collate in masking]
    tags = DataCollatorForTokenClassification(tokenizer)(tagged)
    tk.inspect_batch(tokenizer, tags, task="tags").assert_clean()
    for batch in batches:
        tk.inspect_batch(tokenizer, batch).assert_clean()


def test_a_chat_template_gives_no_finding_until_its_start_token_is_added_again(load):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert not found(load("smol"), load("smol").apply_chat_template(chat))
    ids = load("smol").apply_chat_template(chat, return_dict=False)
    assert found(load("smol"), ids[:1] + ids) == {("double_bos", "warning")}


@pytest.mark.parametrize(
    ("name", "text"),
    [("roberta", "<s>Hi"), ("cased", "[CLS] Hi"), ("gpt2", "<|endoftext|>" * 2 + "Hi")],
)
def test_double_bos(load, name, text):
    (finding,) = tk.inspect_batch(load(name), load(name)(text)).findings
    assert (finding.kind, finding.place.tokens) == ("double_bos", (0, 2))


@pytest.mark.parametrize("name", ["cased", "gpt2", "smol"])
def test_labels_on_padding(load, name):
    batch = padding(load(name))(TEXTS[:2], padding=True, return_tensors="pt")
    (finding,) = tk.inspect_batch(load(name), {**batch, "labels": batch.input_ids}).findings
    assert (finding.kind, finding.severity, finding.example) == ("labels_on_padding", "warning", 0)
    assert finding.place.tokens == (batch.attention_mask[0].sum(), batch.input_ids.shape[1])


def test_padding_in_a_decoders_labels(load):
    batch = load("t5")(TEXTS[:2], text_target=TEXTS[1::-1], padding=True)
    (finding,) = tk.inspect_batch(load("t5"), batch).findings
    assert (finding.kind, finding.example) == ("labels_on_padding", 1)


def test_eos_never_trained(load):
    gpt2 = padding(load("gpt2"))
    rows = [gpt2(text + gpt2.eos_token) for text in TEXTS[:2]]
    batch = DataCollatorForLanguageModeling(gpt2, mlm=False)(rows)
    findings = tk.inspect_batch(gpt2, batch).findings
    assert [(f.kind, f.place.tokens[1]) for f in findings] == [
        ("eos_never_trained", len(row.input_ids)) for row in rows
    ]
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    assert not found(gpt2, batch)


def test_no_trained_tokens():
    ids = IDS.repeat(2, 1)
    labels = ids.clone()
    labels[1, 1:] = -100  # the first label is never read
    assert found(WORDS, {"input_ids": ids, "labels": labels}) == {("no_trained_tokens", "warning")}
    labels[0] = -100
    assert found(WORDS, {"input_ids": ids, "labels": labels}) == {("no_trained_tokens", "error")}


@SIDES
@pytest.mark.parametrize("name", ["cased", "gpt2"])
def test_padding_attended(load, name, side):
    ids = padding(load(name), side)(TEXTS[:3], padding=True, return_tensors="pt").input_ids
    everything = torch.zeros(3, 1, ids.shape[1], ids.shape[1])
    for mask in None, torch.ones_like(ids), everything:
        batch = {"input_ids": ids, "attention_mask": mask}
        assert ("padding_attended", "warning") in found(load(name), batch)


def test_a_causal_model_never_sees_padding_after_the_text():
    batch = {"input_ids": [[40, 41, END, END, END]]}
    assert found(WORDS, batch, shared_tiny("gpt2")) == {("padding_attended", "info")}
    assert found(WORDS, batch, shared_tiny("bert")) == {("padding_attended", "warning")}


def test_empty_attention_row():
    allowed = CAUSAL.clone()
    allowed[..., 3, :] = False
    (finding,) = tk.inspect_batch(
        WORDS, {"input_ids": IDS, "attention_mask": additive(allowed)}
    ).findings
    assert (finding.kind, finding.place.tokens) == ("empty_attention_row", (3, 4))

    masks = tk.privacy_masks(WORDS, PROMPTS, padding_side="right")
    batch = {"input_ids": masks.input_ids, "attention_mask": additive(masks.dense()[:, None])}
    assert not found(WORDS, batch)
    batch["attention_mask"] = torch.where(masks.dense()[:, None], 0, -torch.inf)
    assert found(WORDS, batch) == {("empty_attention_row", "warning")}


@pytest.mark.parametrize(
    ("mask", "unknown", "eager", "sdpa"),
    [
        (CAUSAL.long(), "error", "error", "error"),
        (CAUSAL.float(), "error", "error", "error"),
        (CAUSAL.float().repeat(1, 4, 1, 1), "error", "error", "error"),
        (CAUSAL, "info", "error", None),
        (CAUSAL[:, 0].long(), "warning", "error", "error"),
        (additive(torch.arange(8)[None] < 7), "error", "error", "error"),
        (additive(CAUSAL), None, None, None),
        (~CAUSAL * -10000.0, None, None, None),
        (lambda b, h, q, k: k <= q, None, None, None),
    ],
)
def test_mask_not_additive(mask, unknown, eager, sdpa):
    models = None, shared_tiny("gpt2", "eager"), shared_tiny("gpt2", "sdpa")
    for model, severity in zip(models, (unknown, eager, sdpa), strict=True):
        expected = {("mask_not_additive", severity)} if severity else set()
        assert found(WORDS, {"input_ids": IDS, "attention_mask": mask}, model) == expected


@SIDES
def test_our_own_inputs_give_no_finding(side):
    masks = tk.privacy_masks(WORDS, PROMPTS, padding_side=side)
    relations = tk.relation_matrices(WORDS, tk.samples.RELATION_TEXT, tk.samples.RELATIONS)
    for result, model in (masks, shared_tiny("gemma2")), (relations, shared_tiny("bert")):
        assert not found(WORDS, result.model_inputs(model))
        assert not found(WORDS, result.model_inputs(model), model)
    batch = masks.model_inputs(shared_tiny("gpt2")) | {"attention_mask": masks.mask_mod()}
    assert not found(WORDS, batch, shared_tiny("gpt2"))


@pytest.mark.parametrize(
    ("more", "unknown", "measured"),
    [
        ({}, "info", "warning"),
        ({"use_cache": False}, "info", None),
        ({"attention_mask": torch.ones_like(IDS), "use_cache": False}, "warning", "warning"),
        ({"attention_mask": additive(CAUSAL)}, "warning", "warning"),
        ({"attention_mask": lambda b, h, q, k: (k <= q) & ((q < 3) == (k < 3))}, None, None),
        ({"attention_mask": [[1] * 3 + [2] * 5], "position_ids": None}, "warning", "warning"),
    ],
)
def test_packed_documents_attend(more, unknown, measured, device):
    batch = tk.to_device({"input_ids": IDS, "position_ids": PACKED, **more}, device)
    model = tiny("llama").train().to(device)
    before = state_of(model)
    for given_model, severity in (None, unknown), (model, measured):
        report = tk.inspect_batch(WORDS, batch, given_model)
        expected = [("packed_documents_attend", severity, (3, 8))] if severity else []
        assert [(f.kind, f.severity, f.place.tokens) for f in report.findings] == expected
    assert state_of(model) == before


def test_positions_ignore_padding():
    batch = padding(WORDS, "left")(TEXTS[:2], padding=True, return_tensors="pt")
    counted = {**batch, "position_ids": torch.arange(batch.input_ids.shape[1])[None]}
    assert found(WORDS, batch) == {("positions_ignore_padding", "info")}
    assert found(WORDS, counted) == {("positions_ignore_padding", "warning")}
    for each in batch, counted:
        assert found(WORDS, each, shared_tiny("gpt2")) == {("positions_ignore_padding", "warning")}
        assert not found(WORDS, each, shared_tiny("llama"))  # only distances matter to it
    assert not found(WORDS, {**batch, "position_ids": batch.attention_mask.cumsum(1) - 1})


def test_id_out_of_vocabulary():
    error = {("id_out_of_vocabulary", "error")}
    for wrong in -100, len(WORDS):
        report = tk.inspect_batch(WORDS, [[40, wrong, 41]], shared_tiny("gpt2"))
        assert [(f.kind, f.place.tokens) for f in report.findings] == [
            ("id_out_of_vocabulary", (1, 2))
        ]
        report.plot()
    assert found(WORDS, IDS, tiny("gpt2", vocab_size=45, bos_token_id=0, eos_token_id=0)) == error
    assert found(WORDS, {"input_ids": [40, 41], "labels": [-1, 41]}, shared_tiny("gpt2")) == error


def test_unknown_token(load):
    (finding,) = tk.inspect_batch(load("cased"), load("cased")("a ☃ b")).findings
    assert (finding.kind, finding.place.tokens) == ("unknown_token", (2, 3))
    assert not found(load("gpt2"), load("gpt2")("a<|endoftext|>b"))


@given(st.lists(st.booleans(), min_size=16, max_size=16))
def test_every_form_of_a_mask_shows_the_same_cells(flags):
    allowed = torch.tensor(flags).view(1, 4, 4) | torch.eye(4, dtype=torch.bool)
    allowed[0, 0, 1] = False  # with nothing hidden, 0/1 and additive forms cannot be told apart
    wide = allowed[:, None]
    forms = [allowed, allowed.numpy(), wide, wide.long(), wide.float(), additive(wide, torch.half)]
    for mask in [*forms, lambda b, h, q, k: allowed[b, q, k]]:
        report = tk.inspect_batch(WORDS, {"input_ids": IDS[:, :4], "attention_mask": mask})
        (matrix,) = report.steps()[1].panels
        shown = [[matrix.legend[x].value == 1 for x in row] for row in matrix.values]
        assert shown == allowed[0].tolist()


def test_the_report_shows_what_is_attended_to_and_trained_on(tmp_path):
    batch = {
        "input_ids": torch.tensor([[40, 41, 42, END]]),
        "attention_mask": torch.tensor([[1, 1, 1, 0]]),
        "labels": torch.tensor([[-100, -100, 42, END]]),
        "token_type_ids": torch.tensor([[0, 0, 1, 0]]),
    }
    before = copy.deepcopy(batch)
    report = tk.inspect_batch(WORDS, batch)
    _, attended, trained = report.steps()
    matrix = attended.panels[0]
    cells = [[matrix.legend[x].value for x in row] for row in matrix.kinds(range(4), range(4))]
    assert cells == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0]]
    assert trained.main
    assert trained.panels[-1].tones == ["muted", "muted", "accent", "alert"]
    assert report.to_frame().trained.tolist() == [False, False, True, True]
    for step in range(3):
        report.plot(step=step)
    report.save_html(tmp_path / "batch.html")
    assert all(torch.equal(batch[key], before[key]) for key in batch)
    assert repr(report) != repr(tk.inspect_batch(WORDS, batch | {"labels": batch["input_ids"]}))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ("text", "holds input_ids"),
        ({"input_ids": [[1, 2], [3]]}, "rows of one length"),
        ({"input_ids": [[]]}, "at least one token"),
        ({"input_ids": IDS.float()}, "whole numbers"),
        ({"input_ids": [2**40]}, "no token's id"),
        ({"input_ids": IDS, "attention_mask": torch.ones(1, 1, 7, 8)}, "Give a B×T"),
        ({"input_ids": IDS, "attention_mask": lambda q, k: q}, "function failed"),
        ({"input_ids": IDS, "position_ids": torch.arange(7)}, "one position for each"),
        ({"input_ids": IDS, "token_type_ids": [[0]]}, "Pad them alike"),
        ({"input_ids": IDS, "labels": IDS.repeat(2, 1)}, "2 rows"),
    ],
)
def test_a_batch_with_no_meaning_is_refused(batch, message):
    with pytest.raises(tk.InputError, match=message):
        tk.inspect_batch(WORDS, batch)
