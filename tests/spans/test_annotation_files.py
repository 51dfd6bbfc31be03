"""Annotations as tools and data sets save them, and their audits."""

import json
import re
from functools import cache

import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

import toolkit as tk
from tests.support import ROOT


@pytest.fixture
def read_json(tmp_path):
    def read_json(content, **options):
        (path := tmp_path / "corpus.json").write_text(json.dumps(content), encoding="utf-8")
        return tk.read(path, **options)

    return read_json


@cache
def recipes():
    """The functions that the manual gives."""
    page = (ROOT / "docs" / "relations.md").read_text(encoding="utf-8")
    exec(re.findall(r"(?s)```python\n(.*?)```", page)[-1], namespace := {})
    return namespace


def test_doccano_keeps_types_and_texts_with_no_span(load, data):
    corpus = tk.read(data / "spans/doccano.jsonl")
    assert sum(len(example.span_labels) for example in corpus) == 225
    report = tk.audit(load("cased"), corpus)
    assert "align_spans fits 300." in repr(report)
    assert "secret" not in repr(report) + report.to_frame().to_csv()


def test_an_empty_list_of_spans_leaves_markers_on(load):
    corpus = tk.read([{"text": "pin <sensitive>4417</sensitive>", "label": []}])
    masks = tk.privacy_masks(load("gpt2"), corpus)
    assert masks.sensitive.any() and not masks.findings


def test_label_studio(read_json):
    def span(name, start, end, text, label):
        value = {"start": start, "end": end, "text": text, "labels": [label]}
        return {"id": name, "type": "labels", "value": value}

    result = [span("a", 0, 3, "Ann", "PER"), span("b", 8, 12, "Oslo", "LOC")]
    result.append({"type": "relation", "from_id": "a", "to_id": "b", "labels": ["saw"]})
    annotations = [{"result": [], "was_cancelled": True}, {"result": result}]
    (example,) = read_json([{"data": {"text": "Ann saw Oslo"}, "annotations": annotations}])
    assert (example.spans, example.span_labels) == ([(0, 3), (8, 12)], ["PER", "LOC"])
    assert example.relations == [((0, 3), (8, 12), "saw")]


def test_squad_is_audited_with_its_answers(load, data):
    report = tk.audit(load("cased"), data / "qa/xquad.en.json", max_length=128)
    assert "encode_pairs fits 322" in repr(report)
    assert 0 < report.counts["answer_lost"] < report.counts["truncated"]
    assert "unread_field" not in report.counts
    assert report.steps(1)


def test_an_answer_off_its_offset_names_the_record(load):
    answers = {"text": ["Ada"], "answer_start": [1]}
    report = tk.audit(load("cased"), [{"question": "Who?", "context": "Ada.", "answers": answers}])
    assert "quotes 'Ada'" in report.bad_records[0].message


@pytest.mark.parametrize(
    "names", ["premise hypothesis", "sentence1 sentence2", "query passage", "question sentence"]
)
def test_the_usual_names_of_pairs(names, tmp_path):
    (path := tmp_path / "pairs.csv").write_text(f"{names.replace(' ', ',')},label\nA,B,1\n")
    for source in path, [dict(zip(names.split(), "AB", strict=True))]:
        assert [(example.text, example.pair) for example in tk.read(source)] == [("A", "B")]


def test_class_label_names_come_along(load, tmp_path):
    names = ["O", "B-PER", "I-PER"]
    features = Features(tokens=List(Value("string")), ner_tags=List(ClassLabel(names=names)))
    rows = Dataset.from_dict({"tokens": [["Ann", "ran"]], "ner_tags": [[1, 0]]}, features)
    rows.to_parquet(tmp_path / "rows.parquet")
    for source in rows, tmp_path / "rows.parquet":
        result = tk.align_words(load("cased"), tk.read(source))
        assert result.entities(result.token_labels()) == [[(0, 3, "PER")]]


def test_clusters_are_kept():
    (example,) = tk.read([{"tokens": list("abcd"), "clusters": [[[0, 0], [2, 3]], [[1, 1]]]}])
    assert example.clusters == [[(0, 1), (2, 4)], [(1, 2)]]
    assert example.mentions == [(0, 1), (1, 2), (2, 4)]


def test_a_dotted_path(read_json):
    record = {"doc": {"parts": [{"body": "Hi"}]}}
    assert [x.text for x in read_json([record], fields={"text": "doc.parts.0.body"})] == ["Hi"]
    with pytest.raises(tk.InputError, match="nothing is called 'bod'"):
        list(read_json([record], fields={"text": "doc.parts.0.bod"}))


def test_utf16_offsets_past_the_end_are_named():
    with pytest.raises(tk.InputError, match="UTF-16"):
        list(tk.read([{"text": "💜 Ann", "label": [[3, 6, "PER"]]}]))


def test_a_record_that_convert_fails_on_is_listed(load, read_json):
    corpus = read_json([{"x": "Hi"}, {}], convert=lambda record: tk.Example(text=record["x"]))
    report = tk.audit(load("cased"), corpus)
    assert report.counts == {"bad_record": 1}
    assert "KeyError" in report.bad_records[0].message


def test_the_tacred_recipe(load, read_json):
    edges = {"subj_start": 0, "subj_end": 1, "obj_start": 3, "obj_end": 3}
    record = {"token": ["Ann", "Lee", "left", "Oslo"], "relation": "per:origin", **edges}
    corpus = read_json([record], convert=recipes()["tacred"])
    result = tk.relation_matrices(load("cased"), corpus, unit="words")
    assert result.dense().nonzero().tolist() == [[0, 1, 4], [0, 2, 4]]
    assert not tk.audit(load("cased"), corpus).counts


def test_the_docred_recipe_shows_every_relation(load, data):
    path = data / "relations/redocred.json"
    corpus = tk.read(path, convert=recipes()["docred"])
    result = tk.relation_matrices(load("cased"), corpus, unit="words", max_length=1024)
    shown = 0
    for number, record in enumerate(json.loads(path.read_text(encoding="utf-8"))):
        heatmap = result.steps(number)[-2].panels[-1]
        cells = heatmap.kinds(*map(range, heatmap.shape))
        for label in record["labels"]:
            head, tail = (record["vertexSet"][label[end]][0]["global_pos"][0] for end in "ht")
            shown += bool(cells[head, tail])
    assert shown == 853
    assert len(result.to_frame()) == sum(len(example.relations) for example in corpus)
    assert "span_cuts_token" not in tk.audit(load("cased"), corpus).counts
