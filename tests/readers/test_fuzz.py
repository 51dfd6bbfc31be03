"""Any input gives sound examples or InputError, and what a standard writer wrote reads back."""

import csv
import io
import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import toolkit as tk
from toolkit.core.example import BadRecord
from toolkit.readers.read import FORMATS

seeded = settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
DEBRIS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'\\,;|:#()[]{}-_.019\xff\xe9"),
    *(text.encode() for text in ["\ufeff", "\u2028", "²", "٣", "😀", "null", "1e999", "9" * 5000]),
]


def check_sound(records):
    for example in records:
        if isinstance(example, BadRecord):
            assert example.message
            continue
        assert isinstance(example.text, str) or example.tokenized
        ends = [span for relation in example.relations or () for span in relation[:2]]
        for start, end in [*(example.spans or ()), *(example.word_spans or ()), *ends]:
            assert 0 <= start <= end <= len(example.text)
        for each in (example.labels, example.word_spans):
            assert each is None or len(each) == len(example.words)
        if example.words is not None:
            assert [word for group in example.sentences for word in group] == example.words
        assert all(0 <= a <= b <= len(example.words) for a, b in example.mentions or ())


def damaged(clean, rng):
    data = bytearray(clean)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        other = rng.randrange(len(clean))
        new = rng.choice([b"", rng.choice(DEBRIS), clean[other : other + rng.randint(1, 30)]])
        data[at : at + rng.choice([0, 1, 1, 5, 1000])] = new
    return bytes(data)


def test_damaged_files(sample, save, tmp_path):
    name, text = sample
    rng = random.Random(name)
    files = {name: text.encode()}
    if name == "d.txt":
        files["d.ann"] = (tmp_path / "d.ann").read_bytes()
    read = 0
    for _ in range(400):
        victim = rng.choice(list(files))
        for each, clean in files.items():
            save(each, damaged(clean, rng) if each == victim else clean)
        form = rng.choice(list(FORMATS)) if rng.random() < 0.2 else None
        try:
            check_sound(tk.read(tk.read(tmp_path / name, format=form)._records_()))
            read += 1
        except tk.InputError:
            pass
    assert read > 20


KEYS = st.sampled_from(["start", "end", "text", "id", "head", "tail", "name", "(0, 1)"])
VALUES = st.recursive(
    st.none() | st.integers(-1, 3) | st.floats() | st.text("a1 [],'", max_size=5) | st.booleans(),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(VALUES)
def test_any_value_in_any_field(value):
    fields = "text words sentences labels spans relations mentions clusters word_spans"
    records = [{"text": "a 1", "words": ["a", "1"], field: value} for field in fields.split()]
    check_sound(tk.read([value, *records])._records_())


TEXTS = st.lists(
    st.text(st.sampled_from('a ,;|\t\n"\\') | st.characters(codec="utf-8")), min_size=1
)


@seeded
@given(texts=TEXTS, separator=st.sampled_from(",;\t|"))
def test_tables_read_back(content, texts, separator):
    stream = io.StringIO()
    texts = [text.replace("\r", "").replace("\ufeff", "") for text in texts]
    rows = [("id", "text"), *enumerate(texts)]
    csv.writer(stream, delimiter=separator).writerows(rows)
    assert [example.text for example in content("x.csv", stream.getvalue())] == texts


@seeded
@given(texts=TEXTS, escape=st.booleans())
def test_json_reads_back(content, texts, escape):
    lines = [json.dumps({"text": text}, ensure_ascii=escape) for text in texts]
    for name, written in (("x.jsonl", "\n".join(lines)), ("x.json", f"[{','.join(lines)}]")):
        assert [example.text for example in content(name, written)] == texts


@seeded
@given(text=st.text(st.sampled_from("ab _İß") | st.characters()), concept=st.text(min_size=1))
def test_relations_lie_in_any_text(text, concept):
    if not concept.strip():
        with pytest.raises(tk.InputError):
            tk.find_relations(text, [(concept, "r", "a")])
        return
    text = f"b {text} a"
    relations = tk.find_relations(text, [(concept, "r", "a"), ("b", "s", "a")])
    assert ((0, 1), (len(text) - 1, len(text)), "s") in relations
    assert all(0 <= a < b <= len(text) for *spans, _ in relations for a, b in spans)
