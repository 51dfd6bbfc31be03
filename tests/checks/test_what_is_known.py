"""A check says right, wrong or not checked, and each only where it compared something."""

import random
from collections import Counter, OrderedDict
from copy import deepcopy

import pytest
import torch
import transformers as tf
from datasets import Dataset
from peft import PromptTuningConfig, get_peft_model
from torch.nn.functional import cross_entropy

import toolkit as tk
from tests.checks.test_batch_cases import alarms
from tests.checks.test_runs import CHATS, llama, named, said
from tests.checks.test_trainers import QUIET, chatml, padded, plain_trainer
from tests.models.zoo import TEXTS, WORDS, tiny

IDS = torch.arange(40, 48)[None]


def trainer_of(model, tokenizer, collate, rows, folder, **settings):
    options = tf.TrainingArguments(folder, **QUIET | settings)
    return tf.Trainer(model, options, collate, rows, processing_class=tokenizer)


def encoder(tokenizer, head, **settings):
    auto = getattr(tf, f"AutoModel{head}")
    return tiny("bert", auto=auto, vocab_size=len(tokenizer), pad_token_id=0, **settings)


def subject(task, bert):
    """A model, its tokenizer, a right collator, and rows."""
    if task == "chats":
        tokenizer = chatml()
        stored = Dataset.from_dict(tk.encode_chats(tokenizer, CHATS).to_dict())
        rows = stored.select_columns(["input_ids", "labels"]).to_list()
        return llama(tokenizer), tokenizer, tf.DataCollatorForSeq2Seq(tokenizer), rows
    rows = [dict(bert(said(n))) for n in range(6)]
    if task == "classes":
        rows = [row | {"label": n % 3} for n, row in enumerate(rows)]
        model = encoder(bert, "ForSequenceClassification", num_labels=3)
        return model, bert, tf.DataCollatorWithPadding(bert), rows
    rows = [x | {"labels": [-100, *(n % 3 for n in x["input_ids"][1:-1]), -100]} for x in rows]
    model = encoder(bert, "ForTokenClassification", num_labels=3)
    return model, bert, tf.DataCollatorForTokenClassification(bert), rows


def changed(change, collate, rows, rng, task):
    row = rng.randrange(len(rows))
    if change == "lose":
        return collate(rows[:row] + rows[row + 1 :])
    if change == "repeat":
        return collate([*rows, rows[row]])
    batch = collate(rng.sample(rows, len(rows)))  # another order is no fault
    labels = batch["labels"]
    if change == "id":
        column = rng.randrange(int(batch["attention_mask"][row].sum()))
        batch["input_ids"][row, column] = other = 100 + batch["input_ids"][row, column] % 97 * 2 + 1
        if task == "chats" and labels[row, column] != -100:
            labels[row, column] = other
    elif change == "label" and task == "classes":
        labels[row] = (labels[row] + 1) % 3
    elif change == "label":
        column = rng.choice((labels[row] != -100).nonzero().ravel().tolist())
        labels[row, column] = rng.choice([-100, (labels[row, column] + 1) % 3])
    return batch


@pytest.mark.parametrize("task", ["chats", "tags", "classes"])
def test_one_random_change_inside_a_collator_is_named(task, load, tmp_path):
    model, tokenizer, collate, rows = subject(task, load("cased"))
    trainer = trainer_of(model, tokenizer, None, rows, tmp_path)
    rng = random.Random(0)
    kinds = {
        None: set(),
        "lose": {"records_dropped"},
        "repeat": {"ids_differ"},
        "id": {"ids_differ"},
        "label": {"labels_differ", "labels_misaligned", "answer_untrained", "eos_never_trained"},
    }
    for change in None, "lose", "repeat", *["id", "label"] * 4:
        trainer.data_collator = lambda rows, x=change: changed(x, collate, rows, rng, task)
        report = tk.inspect_trainer(trainer)
        found = alarms(report)
        assert found & kinds[change] if change else not found, (change, report)
        assert {"ids_differ", "labels_differ"} <= {*report.checked}


def test_packing_masking_and_dropping_a_prompts_labels_are_conventions(load, tmp_path):
    tokenizer, bert = padded(), load("cased")
    texts = [tokenizer(text + tokenizer.eos_token).input_ids for text in TEXTS[1:] * 2]
    rows = [{"input_ids": ids, "labels": ids} for ids in texts]

    def answers_only(rows):
        rows = [x | {"labels": [-100] * 2 + x["labels"][2:]} for x in rows]
        return tf.DataCollatorForSeq2Seq(tokenizer)(rows)

    def joined(rows):
        ids = torch.tensor([[x for row in rows for x in row["input_ids"]]])
        return {"input_ids": ids, "labels": ids}

    masking = tf.DataCollatorForLanguageModeling(bert, mlm_probability=0.5)
    for given in (
        (tiny("llama"), tokenizer, answers_only, rows),
        (tiny("llama"), tokenizer, joined, rows),
        (encoder(bert, "ForMaskedLM"), bert, masking, [dict(bert(text)) for text in TEXTS]),
    ):
        report = tk.inspect_trainer(trainer_of(*given, tmp_path))
        report.assert_clean()
        assert "ids_differ" in report.checked


def test_a_collator_that_tokenizes_is_compared_by_its_texts(load, tmp_path):
    bert = load("cased")
    model = encoder(bert, "ForSequenceClassification")
    rows = [{"text": said(n), "label": n % 2} for n in range(4)]

    def collate(rows, labels=list):
        rows = sorted(rows, key=lambda x: x["label"])
        batch = bert([x["text"] for x in rows], padding=True, return_tensors="pt")
        return {**batch, "labels": torch.tensor([*labels([x["label"] for x in rows])])}

    for own, kinds in (
        (collate, set()),
        (lambda rows: collate(rows, reversed), {"labels_differ"}),
        (lambda rows: collate(rows[1:]), {"records_dropped"}),
    ):
        trainer = trainer_of(model, bert, own, rows, tmp_path, remove_unused_columns=False)
        assert alarms(tk.inspect_trainer(trainer)) == kinds


def test_a_data_set_is_read_as_its_loader_reads_it(load, tmp_path):
    bert = load("cased")
    data = Dataset.from_dict({"text": [said(n) for n in range(4)], "labels": [0, 1] * 2})
    data.set_transform(lambda x: dict(bert(x["text"], padding=True), labels=x["labels"]))
    model = encoder(bert, "ForSequenceClassification")
    settings = {"remove_unused_columns": False, "dataloader_num_workers": 1}
    trainer = trainer_of(model, bert, tf.default_data_collator, data, tmp_path, **settings)
    tk.inspect_trainer(trainer).assert_clean()


@pytest.mark.parametrize("table", [dict, Counter, OrderedDict])
def test_a_collator_that_counts_its_rows_has_counted_none_afterwards(table, load, tmp_path):
    model, tokenizer, collate, rows = subject("classes", load("cased"))

    class Counting:
        def __init__(self):
            self.seen = table(rows=3)

        def __call__(self, rows):
            self.seen["rows"] += len(rows)
            return collate(rows)

    counting = Counting()
    tk.inspect_trainer(trainer_of(model, tokenizer, counting, rows, tmp_path)).assert_clean()
    assert counting.seen == {"rows": 3}


def test_a_report_opens_with_its_verdict_and_one_row():
    chat = tk.encode_chats(chatml(), CHATS[0])
    batch = {"input_ids": chat.input_ids, "labels": chat.labels}
    for report in tk.inspect_batch(chatml(), batch), tk.inspect_batches(chatml(), [batch]):
        text = repr(report)
        assert text.startswith("No fault found.") and "Not compared: " in text
        assert f"⟦{CHATS[0][1]['content']}<|im_end|>⟧" in text
        assert not {"ids_differ", "labels_differ", "output_differs"} & {*report.checked}


def test_labels_of_an_unknown_task_are_not_checked_and_not_accused():
    batch = {"input_ids": IDS, "labels": IDS % 3}
    for report in tk.inspect_batch(WORDS, batch), tk.inspect_batches(WORDS, [batch]):
        assert not report.findings and "labels_on_padding" not in report.checked
        with pytest.raises(AssertionError, match="task="):
            report.assert_clean()
    tk.inspect_batches(WORDS, [batch], task="tags").assert_clean()
    assert alarms(tk.inspect_batch(WORDS, batch, task="next")) == {"labels_misaligned"}
    assert tk.audit(WORDS, [{k: x[0].tolist() for k, x in batch.items()}]).counts["not_compared"]
    with pytest.raises(tk.InputError, match="task"):
        tk.inspect_batch(WORDS, batch, task="causal")


def test_one_wrong_mask_is_one_finding(load):
    roberta = load("roberta")
    ids = roberta(TEXTS[1:3], padding=True, return_tensors="pt").input_ids
    report = tk.inspect_batch(roberta, {"input_ids": ids, "attention_mask": ids != 0})
    assert alarms(report) and "is missing" not in repr(report)


@pytest.mark.parametrize("way", ["markers", "spans", "source"])
def test_a_run_that_hides_no_secret_is_named(way, tmp_path):
    tokenizer, text = padded(), "My code is 4417."
    record = {"text": text, "spans": [[11, 15]]}
    if way == "markers":
        text = "My code is <sensitive>4417</sensitive>."
    ids = tokenizer(text + tokenizer.eos_token).input_ids
    row = {"input_ids": ids, "labels": ids} | (record if way == "spans" else {})
    trainer = trainer_of(tiny("llama"), tokenizer, None, [row], tmp_path)
    report = tk.inspect_trainer(trainer, source=[record] if way == "source" else None)
    assert named(report) == {("secret_exposed", 0)} and "4417" not in repr(report)


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_run_that_hides_its_secrets_is_quiet(is_stored, tmp_path):
    tokenizer, model, rows = padded(), tiny("llama"), list(tk.samples.PROMPTS)
    if is_stored:
        rows = Dataset.from_dict(tk.privacy_masks(tokenizer, rows).to_dict())
    collate = tk.collator(tk.privacy_masks, tokenizer, model)
    trainer = trainer_of(model, tokenizer, collate, rows, tmp_path, remove_unused_columns=False)
    tk.inspect_trainer(trainer).assert_clean(ignore=["eos_never_trained"])  # they have no stop


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_compiled_step_runs_as_ever_and_is_not_checked(fullgraph):
    model = tiny("llama", "sdpa", num_hidden_layers=1).train()
    compiled = torch.compile(model, backend="eager", fullgraph=fullgraph)
    with tk.watch(compiled, WORDS) as report:
        logits = compiled(IDS, use_cache=False).logits
        cross_entropy(logits.mT, IDS).backward()
    assert torch.equal(logits, model(IDS, use_cache=False).logits)
    with pytest.raises(AssertionError, match="backward pass was not heard"):
        report.assert_clean()


def test_a_backward_pass_through_a_copy_is_not_checked():
    """The copies of DataParallel send their gradients to the model's own weights."""
    model = tiny("llama").train()
    replica = deepcopy(model, {id(weight): weight for weight in model.parameters()})
    with tk.watch(model, WORDS) as report:
        with torch.no_grad():
            model(IDS)
        replica(IDS, labels=IDS).loss.backward()
    with pytest.raises(AssertionError, match="backward pass was not heard"):
        report.assert_clean()


def test_what_watch_cannot_read_is_no_finding(load):
    bert = load("cased")
    model = encoder(bert, "ForMultipleChoice")
    with tk.watch(model, bert) as report:
        model(IDS.view(1, 2, 4), labels=torch.tensor([0])).loss.backward()
    assert not report.findings
    with pytest.raises(AssertionError, match="could not be read"):
        report.assert_clean()
    tuning = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    tuned = get_peft_model(tiny("llama"), tuning)
    with tk.watch(tuned, WORDS) as report:
        tuned(input_ids=IDS, labels=IDS).loss.backward()
    assert not alarms(report)


@pytest.mark.parametrize("where", ["sharded", "offloaded"])
def test_weights_that_are_there_only_during_a_call(where):
    model = tiny("llama", tie_word_embeddings=False)
    for layer in model.get_input_embeddings(), model.lm_head:
        whole = layer.weight
        away = torch.nn.Parameter(torch.zeros(0) if where == "sharded" else whole.to("meta"))
        layer.weight = away
        layer.register_forward_pre_hook(lambda own, _, x=whole: setattr(own, "weight", x))
        layer.register_forward_hook(lambda own, *_, x=away: setattr(own, "weight", x))
    with tk.watch(model, WORDS) as report:
        model(IDS, labels=IDS).loss.backward()
    report.assert_clean()
    assert "loss_differs" not in report.checked


@pytest.mark.parametrize("trains_padding", [False, True])
def test_a_taggers_loop(trains_padding, load):
    bert = load("cased")
    model = encoder(bert, "ForTokenClassification")
    batch = bert(TEXTS, padding=True, return_tensors="pt")
    labels = torch.where(batch.attention_mask.bool() | trains_padding, 0, -100)
    with tk.watch(model, bert) as report:
        cross_entropy(model(**batch).logits.mT, labels).backward()
    assert alarms(report) == ({"labels_on_padding"} if trains_padding else set())


def test_a_module_of_ones_own_with_numbers_for_label_names(load, tmp_path):
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = encoder(bert, "ForSequenceClassification")
            self.inner.config.label2id = {0: 0, 1: 1}

        def forward(self, input_ids, attention_mask, labels):
            return {"loss": cross_entropy(self.inner(input_ids, attention_mask).logits, labels)}

    bert = load("cased")
    source = [{"text": said(n), "label": n % 2} for n in range(4)]
    rows = [{**bert(x["text"]), "labels": x["label"]} for x in source]
    trainer = trainer_of(Own(), bert, tf.DataCollatorWithPadding(bert), rows, tmp_path)
    trainer.data_collator = lambda x: dict(bert.pad(x, return_tensors="pt"))
    tk.inspect_trainer(trainer, source=source).assert_clean()


@pytest.mark.parametrize("precision", ["halves inside", "a kernel of halves", "a float32 head"])
def test_a_right_run_is_quiet_in_any_precision(precision, load, tmp_path):
    model, tokenizer, collate, rows = subject("chats", None)

    def needs_halves(module, given, output):
        assert output.dtype == torch.bfloat16, "This kernel takes only halves."

    for layer in model.model.layers:
        if precision == "halves inside":  # as in QLoRA, whose embeddings are float32
            layer.forward = torch.autocast("cpu", torch.bfloat16)(layer.forward)
        elif precision == "a kernel of halves":
            layer.self_attn.q_proj.register_forward_hook(needs_halves)
    if precision == "a float32 head":
        model.bfloat16().lm_head.weight = torch.nn.Parameter(model.lm_head.weight.float())
    bf16 = precision != "halves inside"
    report = tk.inspect_trainer(trainer_of(model, tokenizer, collate, rows, tmp_path, bf16=bf16))
    report.assert_clean()
    assert "output_differs" in report.checked


def test_running_out_of_memory_or_an_idle_weight_is_no_finding(tmp_path):
    class NoGradient(torch.autograd.Function):
        forward = staticmethod(lambda context, weight: weight.sum())
        backward = staticmethod(lambda context, gradient: None)

    def too_large(scores, x):
        raise torch.OutOfMemoryError

    def with_idle_weight(scores, x):
        idle = NoGradient.apply(trainer.model.idle)
        return cross_entropy(scores[..., :-1], x["labels"][:, 1:]) + idle

    report = tk.inspect_trainer(plain_trainer(tmp_path, too_large))
    assert not report.findings
    with pytest.raises(AssertionError, match="ran out of memory"):
        report.assert_clean()
    trainer = plain_trainer(tmp_path, with_idle_weight)
    trainer.model.idle = torch.nn.Parameter(torch.zeros(1))
    tk.inspect_trainer(trainer).assert_clean()


def test_the_code_that_an_audit_offers_needs_no_name(load):
    report = tk.audit(load("cased"), ["Fine.", "A 🦩", None, "Fine too.", "🦩"])
    steps = {step.title: step for step in report.steps()}
    counts = steps["Findings"].panels[0]
    for kind, code in zip(counts.columns["kind"], counts.code, strict=True):
        exec(code, names := {})
        assert names["flagged"] == report.indices(kind)
    exec(steps["Worst records"].panels[0].code[0], names)
    assert names["clean"] == report.clean_indices() == [0, 3]


def test_a_bad_record_shows_its_text_unless_it_may_hold_a_secret(load, tmp_path):
    short = {"tokens": ["One", "label", "short"], "ner_tags": ["O"]}
    report = tk.audit(load("cased"), [short, {"text": "Code 4417", "spans": [[5, 99]]}])
    report.save_json(tmp_path / "a.json")
    for each in report, tk.load_audit(tmp_path / "a.json"):
        assert each.steps(0)[-1].panels[0].text.count("'One', 'label', 'short'") == 1
        assert "4417" not in repr([each.steps(1), each.bad_records[1].text])
