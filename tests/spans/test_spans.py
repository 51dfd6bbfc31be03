"""Typed character spans as tags, and back."""

import copy
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForTokenClassification

import toolkit as tk
from tests import slow_rules as slow
from tests.support import kinds, rerun

SCHEMES = ["BIO", "BIOES", "BILOU", "IO"]
FAMILIES = ["cased", "roberta", "xlmr", "t5"]
TEXT, SPANS = tk.samples.SPAN_TEXT, tk.samples.SPANS


@cache
def read(path):
    return list(tk.read(path))


def tags(result, row=0):
    return [result.label_names[n] for n in result.labels[row].tolist() if n != -100]


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("BIO", "O B-BIRD I-BIRD O O B-FISH"),
        ("BIOES", "O B-BIRD E-BIRD O O S-FISH"),
        ("BILOU", "O B-BIRD L-BIRD O O U-FISH"),
        ("IO", "O I-BIRD I-BIRD O O I-FISH"),
    ],
)
def test_by_hand(load, scheme, expected):
    spans = [(2, 7, "BIRD"), (14, 18, "FISH")]
    result = tk.align_spans(load("cased"), "a heron ate a fish", spans, scheme=scheme)
    assert tags(result) == expected.split()
    assert result.labels[0, [0, -1]].tolist() == [-100, -100]
    assert result.entities(result.labels) == [spans]
    assert not result.findings


@pytest.mark.parametrize("corpus", ["spans/doccano.jsonl", "pii/synth_dataset_v2.0-499.json"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"overflow": "window", "max_length": 16, "overlap": 5}])
def test_gold_spans_come_back_wherever_there_is_no_finding(load, data, corpus, family, options):
    examples = read(data / corpus)
    gold = [
        sorted((*span, name) for span, name in zip(x.spans, x.span_labels, strict=True))
        for x in examples
    ]
    for scheme in SCHEMES:
        result = tk.align_spans(load(family), examples, scheme=scheme, **options)
        about_spans = [x for x in result.findings if x.kind.startswith("span_")]
        suspect = {int(result.example_ids[finding.example]) for finding in about_spans}
        found = result.entities(result.labels)
        assert {n for n in range(len(gold)) if found[n] != gold[n]} == suspect
        assert len(suspect) < len(gold) / 4
        assert result.score(result.labels).f1 == 1


@st.composite
def annotated(draw):
    words = st.sampled_from(["a", "heron", "Tórshavn", "unscathed", ",", "北京", "it's", "4417"])
    text = " ".join(draw(st.lists(words, min_size=1, max_size=25)))
    edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = draw(st.lists(st.tuples(edges, st.sampled_from("XY")), max_size=4))
    return text, [(start, end, name) for (start, end), name in spans]


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=40)
@given(example=annotated())
def test_tags_follow_the_slow_rule(load, family, example):
    text, spans = example
    result = tk.align_spans(load(family), text, spans, label_names=["X", "Y"])
    assert tags(result) == slow.span_tags(load(family), text, spans)


@settings(max_examples=60)
@given(
    examples=st.lists(annotated(), min_size=1, max_size=3),
    overlap=st.integers(0, 5),
    side=st.sampled_from(["left", "right"]),
)
def test_windows_label_each_token_once_and_share_the_overlap(load, examples, overlap, side):
    texts, spans = map(list, zip(*examples, strict=True))
    whole = tk.align_spans(load("cased"), texts, spans, label_names=["X", "Y"])
    cut = rerun(whole, overflow="window", max_length=8, overlap=overlap, padding_side=side)
    assert cut.input_ids.shape[1] <= 8
    for number in range(len(texts)):
        rows = cut.example_ids == number
        owned, wanted = cut.labels[rows] != -100, whole.labels[number] != -100
        assert cut.labels[rows][owned].tolist() == whole.labels[number][wanted].tolist()
        assert cut.input_ids[rows][owned].tolist() == whole.input_ids[number][wanted].tolist()
        shared = (cut.token_mask[rows].sum(1) - 2).sum() - wanted.sum()
        assert shared == overlap * (rows.sum() - 1)
    assert cut.entities(cut.labels) == whole.entities(whole.labels)
    assert sorted(kinds(cut)) == sorted(kinds(whole))


def test_a_cut_avoids_an_entity(load):
    text = "we all went to New York City today"
    result = tk.align_spans(load("cased"), text, [(15, 28, "LOC")], overflow="window", max_length=7)
    assert [tags(result, row) for row in (0, 1)] == [["O"] * 4, ["B-LOC", "I-LOC", "I-LOC", "O"]]


@pytest.mark.parametrize(
    ("text", "spans", "kind", "became"),
    [
        ("in New York", [(3, 11, "A"), (7, 11, "B")], "span_lost", "lost to the A span"),
        ("in London", [(3, 8, "A")], "span_cuts_token", "widened to 'London'"),
        ("in London now", [(2, 10, "A")], "span_adjusted", "trimmed"),
        ("in  London", [(2, 3, "A")], "span_lost", "lost: no token"),
        ("💜💜 met Ann Lee today", [(9, 12, "A")], "utf16_offsets", "widened"),
    ],
)
def test_what_became_of_a_span_is_said(load, text, spans, kind, became):
    result = tk.align_spans(load("cased"), text, spans)
    assert kind in kinds(result)
    assert result.to_frame()["became"].iloc[-1].startswith(became)


def test_neighbours_merge_in_io_and_that_is_a_finding(load):
    result = tk.align_spans(load("cased"), "Ann Bob", [(0, 3, "P"), (4, 7, "P")], scheme="IO")
    assert kinds(result) == ["span_lost"]


def test_right_offsets_after_an_emoji_raise_no_alarm(load):
    assert not tk.align_spans(load("roberta"), "💜💜 met Ann Lee today", [(7, 10, "A")]).findings


def test_truncation_counts_the_spans_that_it_loses(load):
    result = tk.align_spans(load("cased"), TEXT, SPANS, max_length=8, overflow="truncate")
    assert "2 spans" in result.findings[0].message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spans": [(0, 3)]}, "start, end, type"),
        ({"spans": [(0, 99, "A")]}, "99"),
        ({"label_names": ["O", "B-PER", "I-PER"]}, "needs the tag 'B-LOC'"),
        ({"label_names": ["O", "S-PER"]}, "scheme='BIOES'"),
        ({"label_names": ["B-PER"]}, "lacks 'O'"),
        ({"overlap": 2}, "overflow='window'"),
        ({"overlap": 6, "max_length": 8, "overflow": "window"}, "smaller overlap"),
        ({"max_length": 8}, "'window'"),
        ({"scheme": "IOB"}, "BIOES"),
    ],
)
def test_bad_input_names_its_cause(load, options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.align_spans(load("cased"), TEXT, **{"spans": SPANS} | options)


@pytest.mark.parametrize("family", FAMILIES)
def test_first_subwords_alone_can_be_read(load, family):
    result = tk.align_spans(load(family), TEXT, SPANS)
    chars = load(family)(TEXT, return_offsets_mapping=True).offset_mapping
    is_later = torch.tensor(
        [start > 0 and TEXT[start - 1 : start + 1].isalpha() for start, _ in chars]
    )
    predictions = result.labels.masked_fill(is_later, 0)
    assert result.entities(predictions) != [SPANS]
    assert result.entities(predictions, "first") == [SPANS]
    assert result.score(predictions, "first").f1 == 1


def test_predictions_must_fit(load):
    result = tk.align_spans(load("cased"), TEXT, SPANS)
    with pytest.raises(tk.InputError, match="padded as input_ids"):
        result.entities(result.labels[:, 1:])
    with pytest.raises(tk.InputError, match="token 1 of row 0"):
        result.entities(result.labels * 0 + 9)


def test_a_real_tagger_gives_entities_in_characters_over_several_windows(load):
    model = AutoModelForTokenClassification.from_pretrained("dslim/bert-base-NER").eval()
    filler = "The weather stayed calm and nothing else happened that day. " * 3
    text = f"Angela Merkel spoke. {filler}We flew to New York. {filler}She joined Microsoft."
    result = tk.align_spans(
        load("dslim/bert-base-NER"),
        text,
        label_names=[model.config.id2label[n] for n in range(model.config.num_labels)],
        overflow="window",
        max_length=32,
        overlap=8,
    )
    with torch.no_grad():
        (found,) = result.entities(model(**result.model_inputs(model)).logits, "first")
    assert len(result) > 2
    assert [(text[a:b], name) for a, b, name in found] == [
        ("Angela Merkel", "PER"),
        ("New York", "LOC"),
        ("Microsoft", "ORG"),
    ]


def test_rows_reach_a_collator_raw_or_stored(load):
    options = {"label_names": ["LOC", "PER"], "overflow": "window", "max_length": 10}
    result = tk.align_spans(load("cased"), [TEXT, "Rain."], [SPANS, []], **options)
    raw = [{"text": TEXT, "spans": SPANS}, {"text": "Rain.", "spans": []}]
    stored = result.to_dict()
    rows = [{key: stored[key][n] for key in stored} for n in range(len(result))]
    for batch in (
        tk.collator(tk.align_spans, load("cased"), **options)(raw),
        tk.collator(tk.align_spans, load("cased"), **options)(rows),
    ):
        assert batch["labels"].tolist() == result.labels.tolist()
        assert batch["input_ids"].tolist() == result.input_ids.tolist()
    with pytest.raises(tk.InputError, match="label_names"):
        tk.align_spans(load("cased"), TEXT, SPANS).to_dict()


def test_it_is_a_full_result(load, device):
    result = tk.align_spans(
        load("cased"), [TEXT] * 2, [SPANS] * 2, overflow="window", max_length=12
    )
    assert result.to(device).labels.device.type == device
    assert repr(copy.deepcopy(result)) == repr(result)
    half = result[len(result) // 2 :]
    assert half.entities(half.labels) == [SPANS]
    assert half.call.run().labels.tolist() == half.labels.tolist()
    for row in range(len(result)):
        assert result.steps(row)[-2].title == "Tags"
        assert result[row].plot().axes
    assert "labels" in repr(tk.diff(result, rerun(result, scheme="BIOES")))
    assert tk.explore(tk.align_spans, tokenizer=load("cased")).result.labels.max() > 0
