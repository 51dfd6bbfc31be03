"""BART and T5 train on a row's completion, with relations in the encoder and nowhere else."""

import copy
import pickle
import random

import datasets
import pytest
import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSeq2SeqLM, Seq2SeqTrainer, Seq2SeqTrainingArguments

import toolkit as tk
from tests.models.zoo import WORDS, tiny

NAMES = ["carries", "collects", "lives in", "makes"]
ROWS = [
    {"text": tk.samples.RELATION_TEXT, "relations": tk.samples.RELATIONS, "completion": "Honey."},
    {"text": "Bees make honey", "relations": [((0, 4), (10, 15), "makes")], "completion": "So."},
]
STEERING = {"heads": [0, 2], "bias": 4.0}
END = WORDS.eos_token_id
FAMILIES = pytest.mark.parametrize(
    ("family", "back_end"), [(x, y) for x in ("bart", "t5") for y in ("eager", "sdpa")]
)


def seq2seq(family, back_end="sdpa", **settings):
    return tiny(family, back_end, AutoModelForSeq2SeqLM, decoder_start_token_id=0, **settings)


def collator(model, **options):
    return tk.collator(tk.relation_matrices, WORDS, model, names=NAMES, **STEERING | options)


def by_running_the_encoder(model, rows, **options):
    texts, relations = ([row[key] for row in rows] for key in ("text", "relations"))
    related = tk.relation_matrices(WORDS, texts, relations, names=NAMES)
    inputs = related.model_inputs(model, **STEERING | options)
    inputs.pop("decoder_input_ids", None)
    return inputs


def gradient(model, loss):
    parts = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)
    return torch.cat([part.flatten() for part in parts if part is not None])


@FAMILIES
def test_a_batch_gives_the_loss_and_gradient_of_an_encoder_that_ran_apart(family, back_end, device):
    if device == "second":
        pytest.skip("its tensors are a subclass already, so they cannot be an EncoderMask too")
    model = seq2seq(family, back_end).to(device)
    # With its end token, this target is as long as the text, so the encoder's mask would fit it.
    as_long = [ROWS[1] | {"text": "Bees make honey.", "completion": "Bees make honey"}]
    for rows, options in (ROWS, {}), (ROWS, {"restrict": True}), (as_long, {}):
        batch = {name: x.to(device) for name, x in collator(model, **options)(rows).items()}
        expected = model(**by_running_the_encoder(model, rows, **options), labels=batch["labels"])
        found = model(**batch)
        torch.testing.assert_close(found.loss, expected.loss)
        torch.testing.assert_close(gradient(model, found.loss), gradient(model, expected.loss))
        stock = model(**by_running_the_encoder(model, rows, bias=0.0), labels=batch["labels"])
        assert abs(found.loss - stock.loss) > 1e-5


def test_both_forms_of_the_mask_move_to_another_device():
    mask = collator(seq2seq("bart"))(ROWS)["attention_mask"].to("meta")
    rows, heads, width, _ = mask.shape
    for queries in width, 1:
        scores = torch.zeros(rows, heads, queries, width, device="meta")
        assert (scores + mask).shape == scores.shape


def test_a_mask_rule_reaches_only_the_encoder_too():
    model = seq2seq("t5")
    rule = tk.rules.sliding_window(2)
    rows = [{"prompt": row["text"], "completion": row["completion"]} for row in ROWS]
    batch = tk.collator(tk.attention_masks, WORDS, model, rule=rule)(rows)
    inputs = tk.attention_masks(WORDS, [row["text"] for row in ROWS], rule=rule).model_inputs(model)
    del inputs["decoder_input_ids"]
    torch.testing.assert_close(model(**batch).loss, model(**inputs, labels=batch["labels"]).loss)


def test_the_labels_are_the_completions_tokens_however_the_rows_come(load):
    model = seq2seq("bart")
    expected = [[*WORDS(row["completion"]).input_ids, END] for row in ROWS]
    raw = datasets.Dataset.from_list([{"completion": row["completion"]} for row in ROWS])
    related = tk.relation_matrices(WORDS, [x["text"] for x in ROWS], [x["relations"] for x in ROWS])
    stored = list(raw.map(lambda _: related.to_dict(), batched=True))
    no_model = tk.collator(tk.relation_matrices, WORDS, names=NAMES)
    plain = tk.collator(tk.encode_batches, WORDS, model)
    for collate in collator(model), no_model:
        for rows in ROWS, list(tk.read(ROWS)), stored:
            assert [row[row >= 0].tolist() for row in collate(rows)["labels"]] == expected
    assert "relation_ids" in no_model(ROWS)
    assert plain([{"prompt": "Hi", "completion": "Honey."}])["labels"].tolist() == expected[:1]

    t5 = load("t5")
    labels = tk.collator(tk.relation_matrices, t5, names=NAMES)(ROWS[:1])["labels"]
    assert labels.tolist() == [t5(text_target="Honey.").input_ids]
    with pytest.warns(UserWarning, match="unknown_token"):
        tk.collator(tk.relation_matrices, t5, names=NAMES)([ROWS[1] | {"completion": "{a}"}])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"completion": None}, "completion of row 1 is empty"),
        ({"labels": [5, 6]}, "Row 1 has no completion"),
        ({"completion": "It is <sensitive>41</sensitive>."}, "secret"),
        ({"completion": "so " * 1100}, "holds 1,024"),
    ],
)
def test_a_target_that_cannot_be_trained_on_is_refused(second, message):
    with pytest.raises(tk.InputError, match=message):
        collator(seq2seq("bart"))([ROWS[0], ROWS[1] | second])


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
@pytest.mark.parametrize("family", ["bart", "t5"])
def test_a_batch_survives_workers_copies_and_checkpointing(family):
    model = seq2seq(family, dropout=0.0, dropout_rate=0.0)
    collate = collator(model)
    batch = collate(ROWS)
    loss = model(**batch).loss
    assert batch["attention_mask"].sum() == sum(len(WORDS(x["text"]).input_ids) for x in ROWS)
    (from_a_worker,) = DataLoader(ROWS, 2, collate_fn=collate, num_workers=1)
    for other in from_a_worker, copy.deepcopy(batch), pickle.loads(pickle.dumps(collate))(ROWS):
        assert torch.equal(model(**other).loss, loss)
    expected = gradient(model, loss)
    model.gradient_checkpointing_enable()
    torch.testing.assert_close(
        gradient(model, model.train()(**batch, use_cache=False).loss), expected
    )
    with pytest.raises(RuntimeError):  # without its class, it cannot be misread in silence
        model(**batch | {"attention_mask": batch["attention_mask"].own})


@FAMILIES
def test_beam_search_reads_a_batch_and_leaves_model_inputs_fit_for_use(family, back_end):
    model = seq2seq(family, back_end)
    inputs = by_running_the_encoder(model, ROWS)
    batch = collator(model)(ROWS)
    labels = batch["labels"]
    loss = model(**inputs, labels=labels).loss
    prompt = {name: batch[name] for name in ("input_ids", "attention_mask")}
    for beams in 3, 1, 2:
        options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
        expected = model.generate(**inputs, num_beams=beams, **options)
        found = model.generate(**prompt, num_beams=beams, **options)
        torch.testing.assert_close(found.logits, expected.logits)
    for again in inputs, inputs | {}, inputs.copy():
        model.generate(**again, num_beams=2, max_new_tokens=2)
        assert torch.equal(model(**again, labels=labels).loss, loss)
    with pytest.raises(tk.InputError, match="no cache"):
        model.generate(**prompt, use_cache=False, min_new_tokens=4, max_new_tokens=4)


def riddles(count, seed):
    """Four letters in any order. The answer is the one that the question mark is related to."""
    chance = random.Random(seed)
    rows = []
    for _ in range(count):
        letters = chance.sample("ABCDEF", 4)
        answer = chance.randrange(4)
        arc = (8, 9), (2 * answer, 2 * answer + 1), "asks for"
        text = " ".join([*letters, "?"])
        rows.append({"text": text, "relations": [arc], "completion": letters[answer]})
    return rows


def test_a_tiny_bart_learns_a_task_that_only_its_relations_can_solve(tmp_path):
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "dropout": 0.0}
    model = seq2seq("bart", **sizes, init_std=0.05)
    steering = {"heads": [0, 1, 2, 3], "bias": 6.0}
    arguments = Seq2SeqTrainingArguments(
        tmp_path,
        max_steps=150,
        learning_rate=1e-2,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=64,
        label_smoothing_factor=0.05,
        remove_unused_columns=False,
        predict_with_generate=True,
        generation_num_beams=3,
        generation_max_length=4,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    collate = tk.collator(tk.relation_matrices, WORDS, model, binary=True, **steering)
    trainer = Seq2SeqTrainer(model, arguments, collate, riddles(1000, 0), processing_class=WORDS)
    trainer.train()
    trainer.save_model()
    model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    held_out = riddles(64, 1)

    def accuracy(ids):
        answers = [row["completion"] for row in held_out]
        return sum(WORDS.decode(row[1]) == x for row, x in zip(ids, answers, strict=True)) / 64

    def generated(result, **options):
        return model.generate(
            **result.model_inputs(model, **options), num_beams=3, max_new_tokens=3
        )

    texts = [row["text"] for row in held_out]
    related = tk.relation_matrices(WORDS, texts, [row["relations"] for row in held_out])
    assert accuracy(generated(related, **steering)) > 0.95
    assert accuracy(trainer.predict(held_out).predictions) > 0.95
    assert accuracy(generated(tk.encode_batches(WORDS, texts))) < 0.5
