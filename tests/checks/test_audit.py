import copy
import gc
import json
import weakref
from collections import Counter

import pytest

import toolkit as tk
from toolkit.checks.audit import auditing
from toolkit.reports.panels import Bars, Strip, Table, Text

TEXTS = ["a plain text", "a <Sensitive>secret</sensitive>", "a 🦩 and a 🦩", "word " * 20, "kettle"]


def step(report, title, example=0):
    return next(step for step in report.steps(example) if step.title == title)


def test_counts_and_the_worst_first_list(load):
    report = tk.audit(load("uncased"), TEXTS, max_length=16)
    assert report.counts == {
        "near_miss_marker": 1,
        "stray_marker": 1,
        "truncated": 1,
        "unknown_token": 2,
    }
    assert [example.line for example in report.worst] == [1, 2, 3]
    unknown = [f for f in report.findings if f.kind == "unknown_token"]
    assert [(f.example, f.place.chars, f.place.tokens) for f in unknown] == [
        (1, (2, 3), (2, 3)),
        (1, (10, 11), (5, 6)),
    ]


def test_dropping_the_worst_drops_no_good_record(load):
    only_info = {"text": "kettle", "spans": [[0, 2]]}
    report = tk.audit(load("uncased"), ["a", "a long and clean text", only_info, "🦩"])
    assert report.counts == {"unknown_token": 1, "tokens_differ": 1}
    assert [example.line for example in report.worst] == [3]
    clean = tk.audit(load("uncased"), ["a", "a b c", "a b"], keep=2)
    assert clean.worst == []
    assert step(clean, "Findings").panels[0].columns["text"] == ["a b c", "a b"]
    assert tk.inspect_batches(load("uncased"), [load("uncased")(["a"])]).worst == []


def test_lengths_and_what_is_cut_off_agree_with_the_tokenizer(tokenizer):
    texts = [TEXTS[0], TEXTS[3], "antidisestablishmentarianism " * 5, ""]
    lengths = [len(ids) for ids in tokenizer(texts)["input_ids"]]
    report = tk.audit(tokenizer, texts, max_length=12)
    assert report.lengths == Counter(lengths)
    table, bars = step(report, "Corpus lengths").panels
    assert 12 in table.columns["max_length"]
    for limit, examples, tokens, _ in zip(*table.columns.values(), strict=True):
        assert examples == sum(length > limit for length in lengths)
        assert tokens == sum(max(length - limit, 0) for length in lengths)
    cut = sum(length > 12 for length in lengths)
    assert {s.name: s.values.sum() for s in bars.series} == {"fits": 4 - cut, "cut off": cut}
    assert report.counts["truncated"] == cut


@pytest.mark.parametrize(
    "record", ["a kettle a", ["a", "kettle", "a"], [["a", "kettle"], ["a"]]], ids=type
)
def test_subwords_per_word(load, record):
    (bars,) = step(tk.audit(load("cased"), [record]), "Subwords per word").panels
    assert (bars.labels, bars.series[0].values.tolist()) == (["1", "2", "3"], [2, 0, 1])  # k ett le


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        ({"words": ["a", "\u200b"], "labels": ["O", "B-X"]}, "erased_word"),
        ({"text": "kettle", "spans": [[0, 2]]}, "tokens_differ"),
        ({"text": "a <sensitive>b"}, "unclosed_marker"),
        ({"text": "a <sensitve>b"}, "near_miss_marker"),
        ({"text": "a b", "relations": [[0, 1, 2, 3, "x"], [0, 1, 2, 3, "y"]]}, "relation_lost"),
        ({"sentences": [["a"] * 5, ["b"] * 5], "mentions": [[4, 6]]}, "mention_split"),
        ({"text": "a [SEP] b"}, "special_token_in_text"),
    ],
)
def test_each_transform_runs_where_it_fits(load, record, kind):
    assert tk.audit(load("uncased"), [record], max_length=10).counts[kind] == 1


def test_a_fault_that_two_transforms_meet_counts_once(load):
    record = {"text": "a 🦩", "words": ["a", "🦩"], "spans": [], "relations": [[0, 1, 2, 3, "x"]]}
    assert tk.audit(load("uncased"), [record]).counts == {"unknown_token": 1}


def test_a_document_is_segmented_and_its_findings_count_in_the_whole_text(load):
    report = tk.audit(load("uncased"), [[["a"] * 6, ["b", "🦩"]]], max_length=8)
    assert report.counts == {"unknown_token": 1}
    assert report.findings[0].place.chars == (14, 15)
    text, strip = step(report, "Subwords").panels
    assert (text.start, text.text) == (12, "b 🦩")
    assert strip.places[strip.labels.index("[UNK]")].chars == (14, 15)


def test_a_row_names_the_example_whose_own_steps_follow(load):
    report = tk.audit(load("uncased"), TEXTS)
    table = step(report, "Worst records").panels[0]
    row = table.columns["text"].index(TEXTS[2])
    example = table.places[row].example
    steps = report.steps(example)
    panels = [panel for each in steps if not each.overall for panel in each.panels]
    assert panels[0].text == TEXTS[2]
    assert any(isinstance(panel, Strip) and "[UNK]" in panel.labels for panel in panels)
    placed = [p for p in panels if isinstance(p, Text | Strip | Table | Bars)]
    assert {int(number) for p in placed for number in p.places.example} == {example} != {0}


def test_bad_records_are_listed_with_their_lines_and_the_rest_goes_on(load, tmp_path):
    lines = [
        '{"text": "a"}',
        "{oops",
        '{"text": "\\ud800"}',
        '{"words": ["a"], "tags": [-7]}',
        '"b"',
    ]
    (tmp_path / "x.jsonl").write_text("\n".join(lines))
    report = tk.audit(load("uncased"), tmp_path / "x.jsonl")
    assert (report.counts, report.lengths) == ({"bad_record": 3}, {3: 2})
    assert [bad.line for bad in report.bad_records] == [2, 3, 4]
    assert "refused: Example 0 has a lone surrogate" in report.bad_records[1].message
    with pytest.raises(AssertionError, match=r"bad_record: 3, as at x\.jsonl, line 2 \(record 1\)"):
        report.assert_clean("error")


def test_records_that_cannot_share_a_batch_are_not_bad(load):
    labels = [["O"], [3], None]
    report = tk.audit(load("uncased"), [{"words": ["a"], "labels": each} for each in labels])
    assert (report.counts, report.lengths) == ({}, {3: 3})


def test_examples_made_by_hand_may_be_bad_too(load):
    examples = [tk.Example(), tk.Example(text=5), tk.Example(text="a", relations=7), "fine"]
    assert [bad.line for bad in tk.audit(load("uncased"), examples).bad_records] == [0, 1, 2]


def test_a_file_that_breaks_off_keeps_the_work_done(load, tmp_path):
    (tmp_path / "x.json").write_text('["a",\n"b",\n{"text": oops}, "c"]')
    report = tk.audit(load("uncased"), tmp_path / "x.json")
    assert report.lengths == {3: 2}
    assert "The rest is unread" in repr(report) and "line 3" in report.bad_records[0].message


def test_caps_say_what_they_left_out_and_every_kind_can_be_opened(load):
    report = tk.audit(load("uncased"), ["🦩 🦩"] * 9 + ["[SEP]"] + [None] * 5, keep=2)
    assert report.counts == {"bad_record": 5, "special_token_in_text": 1, "unknown_token": 18}
    assert [example.line for example in report.worst] == [0, 1, 9]
    assert "with 5 of 19 findings. Raise keep to list the other 14" in repr(report)
    assert "Listed: 2 of 5 bad records" in repr(report)
    assert "the other 3" in step(report, "Bad records").sentence
    rest = report.to_frame().tail(2)
    assert list(zip(rest.kind, rest.message.str[:7], strict=True)) == [
        ("bad_record", "3 more,"),
        ("unknown_token", "14 more"),
    ]
    with pytest.raises(AssertionError, match="24 findings"):
        report.assert_clean()


def test_an_interrupt_keeps_the_partial_result(load, monkeypatch):
    monkeypatch.setattr(auditing, "_MOST_RECORDS", 10)

    def corpus():
        yield from ["a"] * 25
        raise KeyboardInterrupt

    report = tk.audit(load("uncased"), corpus())
    assert report.interrupted and report.lengths == {3: 25}
    assert repr(report).startswith("Interrupted audit of 25 examples")
    with pytest.raises(AssertionError, match="interrupted"):
        report.assert_clean()


def test_memory_holds_a_chunk_and_the_worst_and_no_more(load, monkeypatch):
    monkeypatch.setattr(auditing, "_MOST_RECORDS", 50)
    made, alive = [], []

    def corpus():
        for line in range(2000):
            example = tk.Example(text=f"🦩 {line}", line=line)
            made.append(weakref.ref(example))
            if line % 500 == 499:
                alive.append(sum(ref() is not None for ref in made))
            yield example

    assert tk.audit(load("uncased"), corpus(), keep=5).counts == {"unknown_token": 2000}
    assert max(alive) <= 2 * 50 + 2 * 5 + 1


@pytest.mark.parametrize("corpus", [[], [None]])
def test_an_audit_with_no_examples_can_be_shown_and_is_not_clean(load, corpus, tmp_path):
    report = tk.audit(load("uncased"), corpus)
    assert repr(report).startswith("Audit of 0 examples")
    report.save_html(tmp_path / "audit.html")
    with pytest.raises(AssertionError):
        report.assert_clean()


def test_the_tokenizer_is_left_as_it_was(load):
    tokenizer = copy.deepcopy(load("gpt2"))
    tokenizer.backend_tokenizer.enable_truncation(3)
    assert max(tk.audit(tokenizer, TEXTS).lengths) > 3
    assert json.loads(tokenizer.backend_tokenizer.to_str())["truncation"]["max_length"] == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_length": 2}, "at least 3"),
        ({"keep": 0}, "keep is 0"),
        ({"engine": "spark"}, "engine is 'spark'"),
        ({"corpus": "a sentence, and no path"}, "put it in a list"),
        ({"corpus": 7}, "corpus is 7"),
    ],
)
def test_bad_arguments(load, options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.audit(load("uncased"), **{"corpus": TEXTS, **options})


@pytest.mark.parametrize(("name", "pattern"), [("gpt2", "ud/en*"), ("t5", "ud/fr*")])
def test_counts_on_a_treebank_are_those_of_the_transforms(load, data, name, pattern):
    (path,) = data.glob(pattern)
    examples, options = list(tk.read(path))[:500], {"max_length": 48, "overflow": "truncate"}
    expected = Counter(f.kind for f in tk.align_words(load(name), examples, **options).findings)
    related = tk.relation_matrices(load(name), examples, **options).findings
    expected.update(f.kind for f in related if f.kind.startswith("relation_"))
    assert tk.audit(load(name), examples, max_length=48).counts == expected
    assert expected["relation_lost"] and expected["truncated"]


def test_every_published_corpus_audits(load, data):
    folders = ("brat", "conceptnet", "litbank", "pii", "spans", "ud", "wnut17")
    paths = [path for folder in folders for path in sorted(data.glob(f"{folder}/*"))]
    assert len(paths) >= 22
    for path in paths:
        report = tk.audit(load("xlmr"), path, keep=1, progress=False)
        assert report.lengths.total() == sum(1 for _ in tk.read(path)), path
        assert len(report.steps()) > 4


@pytest.mark.parametrize("collecting", [True, False])
def test_the_cycle_collector_is_left_as_it_was(collecting):
    def failing():
        yield "a"
        raise OSError("the source broke")

    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(OSError, match="the source broke"):
            tk.audit(tk.samples.tokenizer(), failing())
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
