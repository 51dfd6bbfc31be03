"""A secret is planted in every shape of record, good and broken. Nothing that is logged spells it.

That is every exception with its chain, every warning, and every report of a check.
"""

import copy
import json
import random
import re
import traceback
import warnings
from functools import partial

import pandas as pd
import pytest
import torch
from datasets import Dataset
from transformers import DataCollatorForLanguageModeling, Trainer, TrainingArguments

import toolkit as tk
from tests.checks.test_audit_secrets import MARKINGS, chat, outputs, records_with
from tests.models.zoo import tiny
from toolkit.transforms import built_in

NAME, NUMBER = "Mozart", 90417
SECRET = f"{NAME} {NUMBER} Quebec 🦩"
MARKED = f"It is <sensitive>{SECRET}</sensitive>, so come in now"
CANARY = re.compile(rf"(?i)moz|zart|queb|{NUMBER}|🦩|1f9a9|ud83e")
# What a broken record may hold in the place of any of its values.
WRONG = [NAME, SECRET, SECRET * 9, f"it's {NAME}", NUMBER, [NAME], [[NAME, NUMBER]], {"a": SECRET}]


@pytest.fixture(scope="module")
def smol(load):
    return load("smol")


@pytest.fixture(scope="module")
def model(smol):
    return tiny("llama", vocab_size=len(smol))


def good_records(marked, tokenizer):
    text = f"a {SECRET} b"
    span = [2, 2 + len(SECRET)]
    quoted = {"start": 2, "end": span[1], "value": SECRET, "label": "NAME"}
    return [
        *records_with(marked, SECRET, tokenizer),
        {"source_text": text, "privacy_mask": [quoted]},
        {"source_text": text, "privacy_mask": [quoted | {"start": 1}]},
        {"text": text, "pii": [quoted]},
        {"text": text, "where": [span]},
        {"text": text, "meta": {"found": [span]}},
        {"text": text, "pin_start": span[0], "pin_end": span[1]},
        {"text": text, "copy": marked},
        {"question": "Who?", "context": marked, "answers": [{"text": NAME, "answer_start": 0}]},
        {"instruction": marked, "input": SECRET, "output": SECRET},
        {"messages": chat(marked, SECRET)[::-1]},
    ]


def broken(record, rng):
    """One value, at any depth, is replaced or moved. What marks the secret stays."""
    record = copy.deepcopy(record)
    slots = [(record, key) for key in record]
    for owner, key in slots:
        if isinstance(inner := owner[key], dict | list):
            slots += [(inner, x) for x in (inner if isinstance(inner, dict) else range(len(inner)))]
    owner, key = rng.choice(slots)
    if isinstance(owner[key], int):
        owner[key] += rng.choice([-1, 1, 999])
    else:
        owner[key] = rng.choice([*WRONG, [owner[key]], {"a": owner[key]}])
    return record if marks_a_secret(record) else broken_by_one_more(record)


def marks_a_secret(record):
    return record.keys() & {"privacy_mask", "pii", "sensitive"} or "<sensitive>" in str(record)


def broken_by_one_more(record):
    return record | {"note": MARKED}


def logged(work):
    """All that running it could write to a log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            work()
        except (tk.InputError, AssertionError) as error:
            yield "".join(traceback.format_exception(error))
            assert error.__context__ is None or not CANARY.search(str(error.__context__))
    yield from (str(warning.message) for warning in caught)


def of_transform(transform, tokenizer, record, **options):
    results = []
    yield from logged(lambda: results.append(transform(tokenizer, [record], **options)))
    for result in results:
        yield f"{result.findings} {[*map(str, result.findings)]}"
        yield from logged(partial(result.assert_clean, "info"))
        yield from logged(result.to_dict)


def of_report(report):
    yield f"{report!r} {[x.message for x in report.findings]} {report.to_frame().to_csv()}"
    yield from logged(partial(report.assert_clean, "info"))
    yield from (repr(report.steps(n)) for n in range(len(report._example_names_())))


def assert_unspelled(texts, about):
    """Returns how many texts there were."""
    texts = list(texts)
    for text in texts:
        hit = CANARY.search(text)
        assert not hit, f"{text[max(hit.start() - 300, 0) : hit.end() + 100]}\nabout {about}"
    return len(texts)


def planted(seed, tokenizer):
    rng = random.Random(seed)
    marked = f"It is {rng.choice(MARKINGS).format(SECRET)} so" if seed else MARKED
    records = good_records(marked, tokenizer)
    mappings = [x for x in records if isinstance(x, dict)]
    return [broken(x, rng) for x in mappings] if seed > 1 else records


@pytest.mark.parametrize("seed", range(6))
def test_no_transform_or_collator_spells_it(load, smol, model, seed):
    tokenizer = load("cased") if seed % 2 else smol
    collators = [tk.collator(x, smol, model) for x in (tk.privacy_masks, tk.encode_chats)]
    count = 0
    for record in planted(seed, tokenizer):
        for transform in built_in():
            if transform.declaration.fits is not None:
                count += assert_unspelled(of_transform(transform, tokenizer, record), record)
        for collate in collators:
            count += assert_unspelled(logged(partial(collate, [record])), record)
    assert count > 200


@pytest.mark.parametrize("seed", range(8))
def test_no_reader_or_audit_spells_it(load, tmp_path, seed):
    tokenizer = load("cased" if seed % 2 else "smol")
    records = planted(seed, tokenizer)
    count = 0
    for record in records:
        (tmp_path / "a.jsonl").write_text(json.dumps(record), "utf-8")
        pd.DataFrame([record]).to_csv(tmp_path / "a.csv", index=False)
        for source in [record], tmp_path / "a.jsonl", tmp_path / "a.csv":
            count += assert_unspelled(logged(lambda x=source: list(tk.read(x))), record)
    assert count > 0
    report = tk.audit(tokenizer, records, keep=len(records), max_length=12)
    assert_unspelled(outputs(report, tmp_path, figures=False), "the audit")


def test_an_error_keeps_its_cause_its_place_and_its_fix():
    span = {"start": 1, "end": 7, "value": NAME, "label": "NAME"}
    with pytest.raises(tk.InputError) as caught:
        list(tk.read(["fine", {"text": f"a {NAME} b", "privacy_mask": [span]}]))
    assert str(caught.value) == (
        "row 1: One of the spans quotes (withheld), but the text has (withheld) from 1 to 7. "
        "Correct the offsets. Quotations are withheld, since the input may hold a secret."
    )


def test_an_assertion_keeps_them_too(load):
    masks = tk.privacy_masks(load("cased"), ["fine", "a <sensitive>🦩</sensitive>"])
    with pytest.raises(AssertionError, match=r"example 1: .*another tokenizer.* characters 2 to 3"):
        masks.assert_clean()
    assert "🦩" in masks.findings[0].message and "🦩" in repr(masks)


def test_so_does_an_error_about_an_option(smol):
    with pytest.raises(tk.InputError, match=r"padding_side is .* Use one of: 'left', 'right'"):
        tk.privacy_masks(smol, "he left <sensitive>right</sensitive>", padding_side="up")


def test_nor_does_the_callers_own_code(smol):
    def convert(record):
        raise ValueError(f"cannot use {record['text']}")

    record = {"text": SECRET, "spans": [[0, 6]]}
    assert assert_unspelled(logged(lambda: list(tk.read([record], convert=convert))), record)
    refusing = copy.copy(smol)
    refusing.chat_template = "{{ raise_exception('Too rude: ' + messages[0].content) }}"
    (text,) = logged(lambda: tk.privacy_masks(refusing, chat(MARKED)))
    assert "Too rude" in text and not CANARY.search(text)


def test_no_report_on_a_batch_spells_it(smol, model):
    masks = tk.privacy_masks(smol, [MARKED, "The ferry was late"])
    private = tk.collator(tk.privacy_masks, smol, model)([MARKED, "The ferry was late"])
    marked = smol([MARKED, "The ferry was late"], padding=True, return_tensors="pt")
    for batch in private, {**marked, "labels": marked["input_ids"]}:
        faulty = {**batch, "labels": batch["input_ids"].roll(1, 1)}
        for each in batch, faulty:
            report = tk.inspect_batch(smol, each, model)
            assert_unspelled(of_report(report), "a batch")
            assert "ferry" in repr(report.steps(1))
            assert_unspelled(of_report(tk.inspect_batches(smol, [each], model)), "a run")
        with tk.watch(model, smol) as watched:
            model(**faulty).loss.backward()
        assert watched.findings and assert_unspelled(of_report(watched), "a watched run")
    plain = smol(masks.texts, padding=True, return_tensors="pt")
    assert_unspelled(of_report(tk.inspect_batch(smol, plain, expected=masks)), "expected=")
    assert assert_unspelled(logged(lambda: tk.inspect_batch(smol, [MARKED])), "a list of texts")


@pytest.mark.parametrize("way", ["our collator", "cut rows", "a source", "a failing collator"])
def test_no_report_on_a_trainer_spells_it(smol, model, tmp_path, way):
    records = [{"text": f"{n} is {SECRET}", "spans": [[5, 5 + len(SECRET)]]} for n in range(4)]
    rows = [x | smol(x["text"], max_length=6, truncation=True) for x in records]
    collate = DataCollatorForLanguageModeling(smol, mlm=False)
    if way == "our collator":
        rows = [*records, {"text": NAME, "spans": [[0, 99]]}]
        collate = tk.collator(tk.privacy_masks, smol, model)
    elif way == "a source":
        rows = [{"input_ids": x["input_ids"]} for x in rows]
    elif way == "a failing collator":
        rows = [*records, {"text": "fine", "spans": []}]

        def collate(rows):
            return {"input_ids": torch.tensor([[len(int(x["text"]) * [0])] for x in rows])}

    arguments = TrainingArguments(
        tmp_path,
        report_to=[],
        use_cpu=True,
        per_device_train_batch_size=5,
        remove_unused_columns=way == "cut rows",
    )
    trainer = Trainer(model, arguments, collate, Dataset.from_list(rows), processing_class=smol)
    reports = []
    source = records if way == "a source" else None
    texts = list(logged(lambda: reports.append(tk.inspect_trainer(trainer, source=source))))
    assert bool(reports) == (way != "a failing collator")
    for report in reports:
        assert report.counts.keys() & {"truncated", "bad_record"}
        texts += of_report(report)
    assert assert_unspelled(texts, way)
