"""Typed character spans as tags, and back."""

import copy
import re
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
    for scheme in SCHEMES[:1] if options else SCHEMES:
        result = tk.align_spans(load(family), examples, scheme=scheme, **options)
        about_spans = [x for x in result.findings if x.kind.startswith("span_")]
        suspect = {int(result.example_ids[finding.example]) for finding in about_spans}
        found = result.entities(result.labels)
        assert {n for n in range(len(gold)) if found[n] != gold[n]} == suspect
        assert len(suspect) < len(gold) / 4
        lost = {int(result.example_ids[x.example]) for x in about_spans if x.kind == "span_lost"}
        assert {mistake.example for mistake in result.score(result.labels).mistakes} == lost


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


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("family", FAMILIES)
def test_taggers_of_first_subwords_and_of_all_are_read_by_default(load, family, scheme):
    gold = tk.align_spans(load(family), TEXT, SPANS, scheme=scheme)
    bare = tk.align_spans(load(family), TEXT, scheme=scheme, label_names=gold.label_names)
    spans = [word.span() for word in re.finditer(r"\w+|\S", TEXT)]
    words = tk.align_words(load(family), [TEXT[a:b] for a, b in spans], text=TEXT, word_spans=spans)
    letters = {"BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "IO": "IIII"}
    first, inner, last, lone = letters[scheme]
    tags = dict.fromkeys(words.first_subword[0].tolist(), "O")
    for start, end, name in SPANS:
        own = [x for x, (a, _) in zip(tags, spans, strict=True) if start <= a < end]
        letters = lone if len(own) == 1 else first + inner * (len(own) - 2) + last
        tags |= {x: f"{letter}-{name}" for x, letter in zip(own, letters, strict=True)}
    is_word = words.word_ids >= 0
    assert bare.entities(gold.labels) == bare.entities(gold.labels, "all") == [SPANS]
    for seed in range(20):
        chance = torch.Generator().manual_seed(seed)
        noisy = torch.randint(len(gold.label_names), is_word.shape, generator=chance) * is_word
        noisy[0, list(tags)] = torch.tensor([gold.label_names.index(x) for x in tags.values()])
        assert bare.entities(noisy) == bare.entities(noisy, "first") == [SPANS]
        assert gold.score(noisy).f1 == 1


def test_a_lone_space_token_may_carry_its_words_tag(load):
    result = tk.align_spans(load("xlmr"), "in 北京", label_names=["LOC"])
    assert load("xlmr").tokenize("in 北京") == ["▁in", "▁", "北京"]
    assert result.entities([[0, 0, 1, 0, 0]]) == [[(3, 5, "LOC")]]


@pytest.mark.parametrize("family", [*FAMILIES, "gpt2"])
@settings(max_examples=40)
@given(example=annotated(), scheme=st.sampled_from(SCHEMES))
def test_gold_labels_are_read_token_by_token(load, family, example, scheme):
    result = tk.align_spans(load(family), *example, label_names=["X", "Y"], scheme=scheme)
    assert result.entities(result.labels) == result.entities(result.labels, "all")


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("北京欢迎李明", [(0, 2, "LOC"), (4, 6, "PER")]),
        ("ฉันไปกรุงเทพเมื่อวาน", [(5, 12, "LOC")]),
        ("서울에 갔다", [(0, 2, "LOC")]),
    ],
)
def test_a_script_without_spaces_needs_no_gold_spans(load, text, spans):
    gold = tk.align_spans(load("xlmr"), text, spans, label_names=["LOC", "PER"])
    bare = tk.align_spans(load("xlmr"), text, label_names=["LOC", "PER"])
    assert bare.entities(gold.labels) == gold.entities(gold.labels) == [spans]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("in_words", [False, True])
def test_entities_that_truncation_lost_are_missed(load, side, in_words):
    tokenizer = copy.deepcopy(load("cased"))
    tokenizer.truncation_side = side
    options = {"label_names": ["O", "B-X", "I-X"], "max_length": 4, "overflow": "truncate"}
    if in_words:
        result = tk.align_words(tokenizer, ["Ann"] * 20, labels=["B-X"] * 20, **options)
    else:
        spans = [(4 * n, 4 * n + 3, "X") for n in range(20)]
        result = tk.align_spans(tokenizer, "Ann " * 20, spans, **options)
    score = result.score(torch.ones_like(result.input_ids))
    assert (score.precision, score.recall) == (1, 0.1)
    assert [mistake.kind for mistake in score.mistakes] == ["missed"] * 18


@pytest.mark.parametrize(
    ("text", "spans", "options", "mistakes"),
    [
        ("in New York", [(3, 11, "A"), (7, 11, "B")], {}, ["missed"]),
        ("in London", [(3, 6, "A"), (6, 9, "A")], {}, ["missed"]),
        ("in  London", [(2, 3, "A"), (4, 10, "A")], {}, ["missed"]),
        ("Ann Bob", [(0, 3, "P"), (4, 7, "P")], {"scheme": "IO"}, ["boundary", "missed"]),
        ("in New York", [(3, 11, "A")], {"max_length": 4, "overflow": "truncate"}, ["boundary"]),
        ("in London", [(3, 9, "A"), (3, 9, "A")], {}, []),
    ],
)
def test_a_lost_span_counts_against_the_score(load, text, spans, options, mistakes):
    result = tk.align_spans(load("cased"), text, spans, **options)
    score = result.score(result.labels)
    assert [mistake.kind for mistake in score.mistakes] == mistakes
    assert (score.recall < 1) == bool(mistakes)
    assert score.plot().axes


def test_a_word_with_no_token_is_missed(load):
    words, labels = ["Ann", "\u200b"], ["B-X", "B-X"]
    result = tk.align_words(load("cased"), words, labels=labels, label_names=["O", "B-X"])
    assert result.score(result.token_labels()).recall == 0.5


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
    text += " The mayor of Ouagadougou met Wojciechowski."
    result = tk.align_spans(
        load("dslim/bert-base-NER"),
        text,
        label_names=[model.config.id2label[n] for n in range(model.config.num_labels)],
        overflow="window",
        max_length=32,
        overlap=8,
    )
    with torch.no_grad():
        logits = model(**result.model_inputs(model)).logits
    (found,) = result.entities(logits)
    assert [found] == result.entities(logits.argmax(-1)) != result.entities(logits, "all")
    gold = rerun(result, spans=[found])
    assert gold.score(logits).f1 == 1
    assert len(result) > 2
    assert [(text[a:b], name) for a, b, name in found] == [
        ("Angela Merkel", "PER"),
        ("New York", "LOC"),
        ("Microsoft", "ORG"),
        ("Ouagadougou", "LOC"),
        ("Wojciechowski", "PER"),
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


def test_types_are_renamed_or_dropped_to_fit_a_model(load):
    text, names = "Ada met Bo in May", ["O", "B-PER", "I-PER"]
    spans = [(0, 3, "PERSON"), (8, 10, "PER"), (8, 17, "DATE")]
    with pytest.raises(tk.InputError, match=r"rename=\{'DATE': \.\.\., 'PERSON': \.\.\.\}"):
        tk.align_spans(load("cased"), text, spans, label_names=names)
    options = {"label_names": names, "rename": {"PERSON": "PER", "DATE": None}}
    result = tk.align_spans(load("cased"), text, spans, **options)
    assert result.labels.tolist() == [[-100, 1, 0, 1, 0, 0, -100]] and not result.findings
    assert result.score(result.labels).f1 == 1
    collate = tk.collator(tk.align_spans, load("cased"), **options)
    assert collate([{"text": text, "spans": spans}])["labels"].equal(result.labels)
    with pytest.raises(tk.InputError, match="Give a mapping"):
        tk.align_spans(load("cased"), text, spans, rename=["DATE"])
