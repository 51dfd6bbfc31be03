"""A field that is not read is judged by its name and structure, and its advice can be followed."""

import json
import random

import pytest

import toolkit as tk
from toolkit.readers.read import typed_fields
from toolkit.records.unread import unread_findings

TEXT = {"text": "Oddny's pin is 4417 ok"}
WORDS = {"tokens": ["Oddny", "lives", "in", "Bergen"], "tags": ["U-PER", "O", "O", "U-LOC"]}
CHAT = {"messages": [{"role": "user", "content": "My pin is 4417"}]}
PAIR = {"premise": "Oddny left.", "hypothesis": "Someone left."}


def origin_of(record, **options):
    (example,) = tk.read([record], **options)
    return example.origin


def in_cells(fields):
    return {name: x if isinstance(x, str) else json.dumps(x) for name, x in fields.items()}


@pytest.mark.parametrize("spelled", [dict, in_cells])
@pytest.mark.parametrize("record", [TEXT, CHAT])
@pytest.mark.parametrize(
    "offsets",
    [
        {"start": 10, "end": 14},
        {"pii_start": [0, 10], "pii_end": [5, 14]},
        {"startOffset": 10, "endOffset": 14},
        {"subj_start": 0.0, "subj_end": 5.0},
        {"Pronoun-offset": 10},
        {"hide": [10, 14]},
        {"hide": "(10, 14)"},
        {"hide": [[10, 14, 3]]},
        {"hide": {"start": 10, "end": 14}},
        {"hide": {"starts": [10], "ends": [14]}},
        {"meta": {"content": "a", "hide": [[10, 14]]}},
        {"char_spans": "0-5;10-14"},
        {"pii": ["4417"]},
        {"secrets": ["4417"], "sensitive_words": ["4417"]},
        {"masked": "pin is <sensitive>4417</sensitive>"},
        {"pii": "[[10, 14"},
    ],
    ids=str,
)
def test_offsets_in_any_form_are_spans(record, offsets, spelled):
    assert dict(origin_of(record | spelled(offsets)).unread) == dict.fromkeys(offsets, "spans")


@pytest.mark.parametrize("name", ["relations", "links"])
@pytest.mark.parametrize(
    "relations",
    [[{"head": 0, "tail": 1, "type": "Live_In"}], [{"h": 0, "t": 1, "r": "P551"}], [[0, 1, "in"]]],
)
def test_relations_that_number_entities_are_not_called_clean(name, relations, load):
    report = tk.audit(load("cased"), [WORDS | {name: relations}])
    assert report.counts == {"unread_field": 1}
    assert "Read it with convert=" in repr(report)


@pytest.mark.parametrize("spelled", [dict, in_cells])
def test_numbers_that_index_nothing_are_harmless(spelled):
    harmless = {
        "start_time": 3,
        "start": "2020-01-05",
        "end": 12.5,
        "offset": 90_000,
        "weekend": 1,
        "privacy_level": "public",
        "size": [3, 4],
        "box": [640, 480],
        "target": 1,
        "relations": [],
    }
    assert not any(holds for _, holds in origin_of(WORDS | spelled(harmless)).unread)


def test_the_length_of_a_text_never_matters():
    chance = random.Random(0)
    for _ in range(30):
        text = " ".join(
            chance.choices(["The", "New", "York", "Times", "她再也"], k=chance.randint(1, 40))
        )
        about = dict.fromkeys(["note", "notes", "title", "source", "author"], text)
        fed = dict.fromkeys(["solution", "summary", "question", "text_b"], text)
        unread = origin_of(TEXT | about | {"meta": about} | fed).unread
        assert {name for name, holds in unread if holds} == set(fed)


def test_a_collator_takes_a_row_with_a_source(load):
    collate = tk.collator(tk.encode_batches, load("gpt2"))
    batch = collate([{"text": "a b", "source": "The New York Times"}])
    assert batch["input_ids"].tolist() == [load("gpt2")("a b")["input_ids"]]


EXTRAS = {
    "solution": "Because.",
    "summary": "A pin.",
    "context": "At the bank.",
    "system_prompt": "Be brief.",
    "other_text": "More.",
    "choices": ["a", "b"],
    "answers": ["a"],
    "pii": [[0, 3]],
    "pii_start": 2,
    "far_spans": [[900, 999]],
    "gold_mentions": [[0, 1]],
    "chunk_tags": ["B-NP", "O", "O", "B-NP"],
    "triples": [[[0, 1], [2, 3], "near"]],
    "links": [{"head": 0, "tail": 1, "type": "near"}],
    "dialog": CHAT["messages"],
}


def test_advice_on_fields_works_when_it_is_followed():
    followed = set()
    for record in TEXT, WORDS, CHAT, PAIR, {"prompt": "Why?", "completion": " So."}:
        for name, value in EXTRAS.items():
            whole = record | {name: value}
            if name == "answers" and record is PAIR:  # There they are read, and must be spans.
                continue
            (finding,) = unread_findings(origin_of(whole))
            reading, aside = finding.message.split(", or set it aside with ")
            assert not [*unread_findings(origin_of(whole, fields=typed_fields(aside)))]
            advice = reading.partition("Read it with ")[2]
            if advice != "convert=":
                fields = typed_fields(advice)
                left = {key for key, _ in origin_of(whole, fields=fields).unread}
                assert left == ({"tags"} & record.keys() if "labels" in fields else set())
                followed |= fields.keys()
    assert followed >= {"completion", "pair", "system", "spans", "mentions", "labels", "relations"}


def test_an_audit_gives_the_advice_that_works(load):
    report = tk.audit(load("cased"), [TEXT | {"solution": "So.", "other_text": "More."}])
    advice = sorted(finding.message.split(". ")[1].split(",")[0] for finding in report.findings)
    assert advice == ["Read it with convert=", 'Read it with fields={"completion": "solution"}']


def test_a_question_with_an_answer_is_a_chat_unless_it_has_a_passage():
    asked = {"question": "What is 3 * 12?", "answer": 36}
    chat, pair = tk.read([asked, asked | {"context": "It is 36."}])
    assert [(x["role"], x["content"]) for x in chat.messages] == [
        ("user", "What is 3 * 12?"),
        ("assistant", "36"),
    ]
    assert (pair.text, pair.pair, pair.messages) == ("What is 3 * 12?", "It is 36.", None)
