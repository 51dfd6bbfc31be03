"""Under default settings no secret is trained, and no mask is lost on the way to a model."""

import datasets
import numpy as np
import pytest
import torch
import transformers

import toolkit as tk
from tests.models.zoo import SIDES, WORDS, shared_tiny, tiny
from tests.models.zoo import trained as pretrained
from tests.support import kinds, plain

MODEL = shared_tiny("gpt2")
PIN = "PIN <sensitive>4417</sensitive> so hi"
ASKED, ANSWERED = {"role": "user", "content": PIN}, {"role": "assistant", "content": f"A {PIN}"}
MARKED = {
    "text": PIN,
    "spans": {"text": "PIN 4417 so hi", "spans": [[4, 8]]},
    "prompt": {"prompt": PIN, "completion": " ok"},
    "completion": {"prompt": "Hi", "completion": f" {PIN}"},
    "whole completion": {"prompt": "Hi ", "completion": "<sensitive>4417</sensitive>"},
    "spans beside a prompt": {"prompt": "PIN 4417 so", "completion": " ok", "spans": [[4, 8]]},
    "chat": [ASKED],
    "answered chat": {"prompt": [ASKED], "completion": [ANSWERED]},
    "chat beside a text": {"messages": [ASKED, ANSWERED], "text": "PIN"},
}
WINDOW = tk.rules.sliding_window(2)


def rows_of(result):
    return list(datasets.Dataset.from_dict(result.to_dict()))


def trained(batch):
    return WORDS.decode(batch["labels"][batch["labels"] != -100])


@pytest.mark.parametrize("shape", MARKED)
def test_a_secret_is_hidden_and_gets_no_loss_unless_that_is_asked_for(shape):
    masks = tk.privacy_masks(WORDS, [MARKED[shape]])
    assert "4417" in masks.texts[0] and "4417" not in WORDS.decode(
        masks.input_ids[~masks.sensitive]
    )
    assert masks.labels is None or (masks.labels[masks.sensitive] == -100).all()
    for rows in [MARKED[shape]], list(tk.read([MARKED[shape]])), rows_of(masks):
        batch = tk.collator(tk.privacy_masks, WORDS, MODEL)(rows)
        assert trained(batch) and "4417" not in trained(batch)
        assert not {"leak", "states_differ"} & {*kinds(tk.leak_test(MODEL, masks, batch))}
        asked = tk.collator(tk.privacy_masks, WORDS, MODEL, train_on_secrets=True)(rows)
        assert ("4417" in trained(asked)) == (shape not in ("prompt", "spans beside a prompt"))
        kept = batch["labels"] != -100
        assert torch.equal(asked["labels"][kept], batch["labels"][kept])


def test_a_rule_over_private_rows_trains_no_secret():
    rows = rows_of(tk.attention_masks(WORDS, tk.privacy_masks(WORDS, PIN), WINDOW))
    # The token after the secret cannot see it, and so is not predicted from it.
    assert trained(tk.collator(tk.attention_masks, WORDS, MODEL)(rows)) == "IN hi"


def as_first_stored(masks):
    return [{"input_ids": x["masked_ids"], "sensitive": x["sensitive"]} for x in rows_of(masks)]


def with_own_labels(masks):
    return [row | {"labels": row["masked_ids"]} for row in rows_of(masks)]


def every_way_in(tokenizer, secret):
    """Each transform and its rows. Secrets stand first, inside, before the last token, and last."""
    marked = f"<sensitive>{secret}</sensitive>"
    texts = [f"{marked} is it, so come in", f"Code {marked}, or {marked}.", f"It is {marked}"]
    masks = tk.privacy_masks(tokenizer, texts)
    yield tk.privacy_masks, texts
    yield tk.privacy_masks, [{"text": f"Code {secret}, so come", "spans": [[5, 5 + len(secret)]]}]
    for rows in rows_of, as_first_stored, with_own_labels:
        yield tk.privacy_masks, rows(masks)
    yield tk.attention_masks, rows_of(tk.attention_masks(tokenizer, masks, WINDOW))
    if tokenizer.chat_template:
        yield tk.privacy_masks, [[{"role": "user", "content": text}] for text in texts]


def gradient(model, batch):
    loss = model(**batch).loss
    return torch.cat([x.flatten() for x in torch.autograd.grad(loss, list(model.parameters()))])


def gradients_agree(model, tokenizer, secrets, ways=slice(None), **options):
    pairs = list(zip(*(every_way_in(tokenizer, secret) for secret in secrets), strict=True))
    for (transform, rows), (_, others) in pairs[ways]:
        collate = tk.collator(transform, tokenizer, model, **options)
        one, other = collate(rows), collate(others)
        assert one["input_ids"].shape == other["input_ids"].shape
        assert not torch.equal(one["input_ids"], other["input_ids"])
        yield torch.allclose(gradient(model, one), gradient(model, other), atol=1e-6)


@SIDES
@pytest.mark.parametrize("family", ["gpt2", "llama", "whisper"])  # whose labels the collator shifts
def test_the_gradient_does_not_depend_on_a_secret(family, side):
    model = tiny(family)
    for name, weights in model.named_parameters():
        weights.requires_grad_("encoder_attn" not in name)
    model.parameters = lambda: (x for _, x in model.named_parameters() if x.requires_grad)
    assert all(gradients_agree(model, WORDS, ["QZ", "ZQ"], padding_side=side))
    assert not any(gradients_agree(model, WORDS, ["QZ", "ZQ"], train_on_secrets=True))


def test_nor_does_that_of_a_pretrained_model(load):
    model, secrets, ways = pretrained("gpt2"), ["red fox", "old cat"], slice(0, 6, 5)
    assert all(gradients_agree(model, load("gpt2"), secrets, ways))
    assert not any(gradients_agree(model, load("gpt2"), secrets, slice(1), train_on_secrets=True))


def test_labels_follow_the_rule_token_by_token():
    random = np.random.default_rng(0)
    collate = tk.collator(tk.privacy_masks, WORDS, MODEL, padding_side="right")
    for _ in range(30):
        rows = []
        for size in random.integers(1, 8, 3):
            secret = (random.random(size) < 0.4).tolist()
            completion = (np.arange(size) >= random.integers(1, 9)).tolist()
            rows.append({"input_ids": [5] * size, "sensitive": secret, "completion": completion})
        for row, labels in zip(rows, collate(rows)["labels"].tolist(), strict=True):
            secret, completion = row["sensitive"], row["completion"]
            expected = [
                token
                for token in range(1, len(secret))
                if not secret[token] and (completion[token] or not secret[token - 1])
            ]
            assert [token for token, label in enumerate(labels) if label != -100] == expected


def test_train_on_secrets_trains_every_token_under_a_rule_too():
    rows = rows_of(tk.attention_masks(WORDS, tk.privacy_masks(WORDS, PIN), WINDOW))
    collate = tk.collator(tk.attention_masks, WORDS, MODEL, train_on_secrets=True)
    assert trained(collate(rows)) == "IN 4417 so hi"


def test_a_class_is_not_learned_from_the_last_token_which_sees_the_secret():
    model = tiny("gpt2", auto=transformers.AutoModelForSequenceClassification)
    rows = [{"text": "No secret", "label": 0}, {"text": PIN, "label": 1}]
    with pytest.raises(tk.InputError, match=r"Row 1 has a secret.*train_on_secrets=True"):
        tk.collator(tk.privacy_masks, WORDS, model)(rows)
    batch = tk.collator(tk.privacy_masks, WORDS, model, train_on_secrets=True)(rows)
    assert batch["labels"].tolist() == [0, 1]


def test_an_undesirable_private_answer_is_never_trained():
    record = {"prompt": "Hi", "completion": f" {PIN}", "label": False}
    assert not trained(tk.collator(tk.privacy_masks, WORDS, MODEL, train_on_secrets=True)([record]))


@pytest.mark.parametrize("shape", MARKED)
@pytest.mark.parametrize(
    "transform", [tk.encode_chats, tk.attention_masks, tk.encode_batches, tk.segment_document]
)
def test_a_transform_that_hides_nothing_keeps_a_secret_from_the_model(transform, shape):
    with pytest.raises(
        tk.InputError, match=r"secret_exposed|has no text|neither messages|no words"
    ):
        transform(WORDS, [MARKED[shape]]).model_inputs(MODEL)


def test_nor_does_a_secret_get_in_through_another_argument():
    tools, template = [{"name": PIN}], "{{ tools }}" + WORDS.chat_template
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]
    assert "secret_exposed" in kinds(tk.encode_chats(WORDS, chat, tools=tools, template=template))
    assert "secret_exposed" in kinds(tk.encode_pairs(WORDS, "Hi", PIN))


def test_a_privacy_mask_with_types_is_only_for_hiding_or_tagging():
    record = {"text": "PIN 4417", "privacy_mask": [{"start": 4, "end": 8, "label": "PIN"}]}
    assert kinds(tk.encode_batches(WORDS, record)) == ["secret_exposed"]
    for transform in tk.align_spans, tk.privacy_masks:
        transform(WORDS, record).assert_clean()


def test_every_part_of_a_marked_document_is_kept_from_the_model():
    segments = tk.segment_document(
        WORDS, f"<sensitive>{tk.samples.DOCUMENT}</sensitive>", max_length=20
    )
    assert "sensitive" not in segments.texts[2] and "secret_exposed" in kinds(segments[2])


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        (
            {"messages": [{"role": "user", "content": "PIN 4417"}], "spans": [[4, 8]]},
            "ignored_spans",
        ),
        ({"messages": [ASKED], "privacy_mask": [[0, 3]]}, "ignored_spans"),
        (
            {"system": "Hi", "prompt": "PIN 4417", "completion": "a", "spans": [[4, 8]]},
            "ignored_spans",
        ),
        (
            {"messages": [{"role": "user", "content": "PIN 4417 so hi"}], "text": PIN},
            "ignored_marker",
        ),
        ({"prompt": "Hi", "completion": " 4417</sensitive>"}, "stray_marker"),
        ({"prompt": "Hi", "completion": " <Sensitive>4417"}, "near_miss_marker"),
    ],
)
def test_a_secret_that_cannot_be_placed_is_an_error(record, kind):
    with pytest.raises(tk.InputError, match=f"error {kind}"):
        tk.privacy_masks(WORDS, record).to_dict()
    assert kind in tk.audit(WORDS, [record]).counts


def test_a_private_corpus_audits_as_clean():
    tk.audit(
        WORDS, [x for shape, x in MARKED.items() if shape != "whole completion"]
    ).assert_clean()


@pytest.mark.parametrize(
    "shape", ["prompt", "completion", "spans beside a prompt", "answered chat"]
)
def test_a_secret_can_be_marked_in_a_prompt_or_its_completion(shape):
    masks = tk.privacy_masks(WORDS, MARKED[shape])
    end = masks.texts[0].rindex("<|endoftext|>")
    for span in (
        (0 if shape != "answered chat" else 6, 2 if shape != "answered chat" else 9),
        (end - 2, end),
    ):
        masks = masks.edit("mark_sensitive", 0, [span])
    hidden = WORDS.decode(masks.input_ids[masks.sensitive])
    assert "4417" in hidden and hidden.endswith(masks.texts[0][end - 2 : end])
    assert masks.texts == tk.privacy_masks(WORDS, MARKED[shape]).texts


def arguments(kind, folder, **more):
    return kind(str(folder), max_steps=1, use_cpu=True, report_to=[], save_strategy="no", **more)


def masked_datasets():
    """As `map` leaves them, with the marked text still beside the ids."""
    raw = datasets.Dataset.from_dict({"text": [PIN, f"A {PIN}"]})
    private = raw.map(lambda x: tk.privacy_masks(WORDS, x["text"]).to_dict(), batched=True)
    raw = datasets.Dataset.from_dict({"text": ["PIN so hi", "A PIN so hi"]})
    ruled = raw.map(lambda x: tk.attention_masks(WORDS, x["text"], WINDOW).to_dict(), batched=True)
    return private, ruled


@pytest.mark.parametrize("keeps_columns", [False, True])
@pytest.mark.parametrize(
    "collator",
    [
        lambda words: None,
        lambda words: transformers.default_data_collator,
        lambda words: transformers.DataCollatorForLanguageModeling(words, mlm=False),
        lambda words: transformers.DataCollatorWithPadding(words),
        lambda words: transformers.DataCollatorForSeq2Seq(words),
        lambda words: transformers.DataCollatorWithFlattening(),
    ],
)
def test_no_other_collator_brings_masked_rows_to_the_model(collator, keeps_columns, tmp_path):
    tokenizer, model, calls = tk.samples.tokenizer(), tiny("gpt2"), []
    tokenizer.pad_token = tokenizer.eos_token
    model.get_input_embeddings().register_forward_hook(lambda *_: calls.append(1))
    settings = arguments(
        transformers.TrainingArguments, tmp_path, remove_unused_columns=not keeps_columns
    )
    for rows in masked_datasets():
        trainer = transformers.Trainer(model, settings, collator(tokenizer), rows)
        with pytest.raises((ValueError, TypeError, RuntimeError)):
            trainer.train()
    assert not calls


@pytest.mark.parametrize("packing", [False, True])
def test_nor_does_trls_trainer(packing, tmp_path):
    trl = pytest.importorskip("trl")
    model, calls = tiny("gpt2"), []
    model.get_input_embeddings().register_forward_hook(lambda *_: calls.append(1))
    for rows in masked_datasets():
        settings = arguments(trl.SFTConfig, tmp_path, bf16=False, packing=packing)
        with pytest.raises((ValueError, TypeError, RuntimeError, KeyError)):
            trl.SFTTrainer(
                model, settings, train_dataset=rows, processing_class=tk.samples.tokenizer()
            ).train()
    assert not calls


def test_our_collator_says_when_the_trainer_has_dropped_a_mask():
    collate, (_, rows) = tk.collator(tk.attention_masks, WORDS, MODEL), masked_datasets()
    earlier = [{"input_ids": row["masked_ids"]} for row in rows]  # as once stored, and then dropped
    for dropped in rows.select_columns(["input_ids", "attention_mask"]), earlier:
        with pytest.raises(tk.InputError, match="remove_unused_columns=False"):
            collate(list(dropped))


@pytest.mark.parametrize("rule", [WINDOW, tk.rules.documents([2, 3])])
def test_a_collators_rule_holds_for_rows_of_ids(rule):
    ids = [[5, 6, 7, 8, 9], [9, 8, 7, 6, 5]]
    masks, collate = (
        tk.attention_masks(WORDS, ids, rule),
        tk.collator(tk.attention_masks, WORDS, MODEL, rule=rule),
    )
    for rows in [{"input_ids": row} for row in ids], rows_of(masks):
        batch = collate(rows)
        del batch["labels"]
        assert plain(batch) == plain(masks.model_inputs(MODEL))
    with pytest.raises(tk.InputError, match="another mask than rule= gives"):
        collate(rows_of(tk.attention_masks(WORDS, ids)))


@pytest.mark.parametrize("transform", [tk.attention_masks, tk.encode_batches])
def test_nor_is_a_mask_lost_by_reading_its_rows_as_records(transform):
    for rows in masked_datasets():
        with pytest.raises(tk.InputError, match="mask that it carries would be lost"):
            tk.collator(transform, WORDS, MODEL)(list(tk.read(rows)))
