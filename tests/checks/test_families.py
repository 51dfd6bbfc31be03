"""A right run raises no alarm on models that are built in an unusual way."""

import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

import toolkit as tk
from tests.checks.test_batch_cases import alarms
from tests.models.zoo import TEXTS, WORDS, tiny

CHATS = [tk.samples.DIALOGUE[:2], tk.samples.DIALOGUE]


def inspected(model, tokenizer, collate, rows, folder):
    """The alarms on one batch, on a trainer, and on a watched step."""
    settings = transformers.TrainingArguments(folder, use_cpu=True)
    trainer = transformers.Trainer(model, settings, collate, rows, processing_class=tokenizer)
    before = tk.inspect_trainer(trainer)
    with tk.watch(model, tokenizer) as during:
        model(**collate(rows)).loss.backward()
    found = alarms(tk.inspect_batch(tokenizer, collate(rows), model))
    if not (found := found | alarms(before) | alarms(during)):
        before.assert_clean()  # which also fails if the step was not measured
    return found


@pytest.mark.parametrize("family", ["llama4_text", "whisper"])
def test_a_language_model(family, tmp_path):
    model = tiny(family)
    collate = tk.collator(tk.encode_chats, WORDS, model)
    assert not inspected(model, WORDS, collate, CHATS, tmp_path)


def test_a_probe_on_a_frozen_encoder(tmp_path):
    names = tk.samples.LABEL_NAMES
    model = tiny("bert", auto=transformers.AutoModelForTokenClassification, num_labels=len(names))
    model.bert.requires_grad_(False)
    collate = tk.collator(tk.align_words, WORDS, model, label_names=names)
    rows = [tk.Example(words=tk.samples.WORDS, labels=tk.samples.LABELS)]
    assert not inspected(model, WORDS, collate, rows, tmp_path)


@pytest.mark.parametrize("family", ["gpt2", "whisper", "bart"])
@pytest.mark.parametrize("transform", [tk.encode_chats, tk.privacy_masks])
def test_a_collators_loss_is_that_of_the_next_token(family, transform):
    """The decoders of Whisper and BART do not shift their labels, as GPT-2 does."""
    model, reference = tiny(family, auto=transformers.AutoModelForCausalLM), tiny("gpt2")
    rows = CHATS if transform is tk.encode_chats else tk.samples.PROMPTS
    batch, usual = (
        tk.collator(transform, WORDS, x, padding_side="right")(rows) for x in (model, reference)
    )
    output = model(**batch)
    wanted = cross_entropy(output.logits[:, :-1].mT, usual["labels"][:, 1:])
    assert torch.allclose(output.loss, wanted)


@pytest.mark.parametrize(
    ("family", "head", "found"),
    [
        ("biogpt", "SequenceClassification", set()),
        ("ibert", "SequenceClassification", set()),
        ("t5gemma", "TokenClassification", set()),
        ("t5gemma", "Seq2SeqLM", set()),
        ("switch_transformers", "Seq2SeqLM", set()),
        ("funnel", "MaskedLM", {"output_differs"}),  # its pooling does mix padding in
    ],
)
def test_another_head(family, head, found, load, tmp_path):
    tokenizer = load("roberta")
    ends = ("bos_token_id", "eos_token_id", "decoder_start_token_id")
    settings = {"vocab_size": len(tokenizer), **dict.fromkeys(ends, tokenizer.eos_token_id)}
    model = tiny(family, auto=getattr(transformers, f"AutoModelFor{head}"), **settings)
    rows = [dict(tokenizer(f"{text} Then it rained.")) for text in TEXTS[:3]]
    collate = transformers.DataCollatorWithPadding(tokenizer)
    if head == "SequenceClassification":
        rows = [row | {"label": number % 2} for number, row in enumerate(rows)]
    elif head == "TokenClassification":
        rows = [x | {"labels": [-100, *(n % 2 for n in x["input_ids"][1:-1]), -100]} for x in rows]
        collate = transformers.DataCollatorForTokenClassification(tokenizer)
    elif head == "Seq2SeqLM":
        rows = [row | {"labels": tokenizer("It is late.").input_ids} for row in rows]
        collate = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    else:
        collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5)
    assert inspected(model, tokenizer, collate, rows, tmp_path) == found


def test_a_masked_model_that_could_also_generate_may_look_ahead():
    result = tk.encode_batches(WORDS, "The ferry leaves.")
    assert tk.influence(tiny("flaubert", auto=transformers.AutoModelForMaskedLM), result).passed
    forgot_is_decoder = tiny("bert", auto=transformers.AutoModelForCausalLM)
    assert alarms(tk.influence(forgot_is_decoder, result)) == {"future_influence"}
