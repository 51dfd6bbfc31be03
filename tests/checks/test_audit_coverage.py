"""An audit says what it read and what it looked for, so that "no findings" means checked."""

import datasets
import pandas as pd
import pytest
from PIL import Image

import toolkit as tk
from tests.checks.test_audit_parts import RECORDS

TEXT, WORDS = {"text": "Ada left."}, {"tokens": ["Ada", "left", "."]}


@pytest.mark.parametrize(
    ("record", "name", "value"),
    [
        (TEXT, "answer", "Oslo"),
        (TEXT, "Question", "Who?"),
        (TEXT, "answers", {"text": ["Ada"], "answer_start": [0]}),
        (TEXT, "solution", "She never came back to it."),
        (TEXT, "annotations", [[0, 3, "PER"]]),
        (TEXT, "annotations", '[{"start": 0, "end": 3}]'),
        (TEXT, "chunk_tags", ["B-NP", "O"]),
        (TEXT, "ner_tags", [3, 0, 0]),
        (TEXT, "loss_mask", [0, 1, 1]),
        (TEXT, "meta", {"turns": [{"content": "Hi"}]}),
        (WORDS, "chunks", [1, 2, 0]),
        (WORDS, "label", "B-PER O O"),
        (WORDS, "spans", [[0, 1]]),
    ],
)
def test_a_field_that_may_be_fed_gives_a_warning_until_it_is_set_aside(load, record, name, value):
    rows = [record | {name: value}]
    report = tk.audit(load("cased"), rows)
    assert (report.counts, report.unread) == ({"unread_field": 1}, [name])
    assert f'fields={{"{name}": None}}' in repr(report)
    assert "cuts nothing off." not in repr(report)
    aside = tk.audit(load("cased"), tk.read(rows, fields={name: None}))
    assert (aside.counts, aside.unread) == ({}, [name])


def test_ids_links_and_classes_are_listed_and_raise_no_alarm(load):
    harmless = {
        "id": "a-7",
        "question_id": "56be4db0acb8001400a502ec",
        "url": "https://example.invalid/a b",
        "label": "there is not enough information",
        "labels": [0, 1, 0, 0],
        "tags": ["travel", "news"],
        "answer": 2,
        "created": "Wed Oct 10 20:19:24 +0000 2018",
        "embedding": [0.5, 0.25],
        "meta": {"page": 3, "language": "en"},
        "input": "",
    }
    report = tk.audit(load("cased"), [TEXT | harmless])
    assert (report.counts, report.unread) == ({}, sorted(harmless))


@pytest.mark.parametrize("kind", ["frame", "dataset", "stream", "csv", "examples"])
def test_every_source_shows_its_other_columns(load, kind, tmp_path):
    frame = pd.DataFrame([TEXT | {"id": 1, "response": "Yes"}])
    frame.to_csv(tmp_path / "a.csv", index=False)
    dataset = datasets.Dataset.from_pandas(frame)
    sources = {
        "frame": frame,
        "dataset": dataset,
        "stream": dataset.to_iterable_dataset(),
        "csv": tmp_path / "a.csv",
        "examples": list(tk.read(frame)),
    }
    report = tk.audit(load("cased"), sources[kind])
    assert (report.counts, report.unread) == ({"unread_field": 1}, ["id", "response"])


def test_a_column_of_images_is_named_and_not_decoded(load, monkeypatch):
    dataset = datasets.Dataset.from_list([TEXT | {"photo": Image.new("L", (2, 2))}])
    monkeypatch.delattr(datasets.Image, "decode_example")
    assert tk.audit(load("cased"), dataset).unread == ["photo"]


def test_the_view_names_the_format_the_fields_and_the_kinds(load, tmp_path):
    (tmp_path / "a.conll").write_text("Ada NNP B-PER\nleft VBD O\n")
    report = tk.audit(load("cased"), tmp_path / "a.conll")
    first, *_, last = (step for step in report.steps() if step.overall)
    read = "Read as bio: labels from 'column 2', words from 'column 0'. Not read: column 1."
    assert first.sentence.startswith(read) and last.sentence == read
    assert last.panels[0].columns["looked for"] == report.checked
    assert "label_lost" in report.checked and "relation_lost" not in report.checked
    assert "Read as" not in repr(report)


def test_whatever_is_found_was_looked_for(load):
    for record in [*RECORDS, "<sensitive>a<sensitive>b</sensitive>c</sensitive>[SEP]"]:
        report = tk.audit(load("uncased"), [record], max_length=10)
        assert report.counts and set(report.counts) <= set(report.checked)
