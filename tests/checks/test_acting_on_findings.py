"""From a finding to a mended data set: record numbers, and kinds that are accepted."""

import json
import random
from pathlib import Path

import datasets
import pandas as pd
import pytest

import toolkit as tk
from toolkit.checks.audit import auditing

FAULTS = {"unknown_token": "a 🦩", "truncated": "a " * 20, "bad_record": None, None: "fine"}


def chat(*contents):
    return [{"role": ["user", "assistant"][n % 2], "content": x} for n, x in enumerate(contents)]


@pytest.mark.parametrize("way", ["list", "json", "jsonl", "csv", "parquet", "files", "merged"])
def test_every_flagged_record_is_numbered_whatever_is_kept(load, tmp_path, monkeypatch, way):
    monkeypatch.setattr(auditing, "_MOST_RECORDS", 7)
    kinds = random.Random(way).choices(list(FAULTS), k=60)
    records = [{"text": FAULTS[kind], "id": 1} for kind in kinds]
    lines, path = [*map(json.dumps, records)], tmp_path / f"a.{way}"

    def audit(corpus):
        tk.audit(load("uncased"), corpus, max_length=8, keep=1).save_json(tmp_path / "saved")
        return tk.load_audit(tmp_path / "saved")

    if way == "csv":  # where a missing text is an empty one, so a short row stands in
        path.write_text(
            "text,id\n" + "\n".join(f"{x['text']},1".replace("None,1", "a") for x in records)
        )
    elif way == "parquet":
        pd.DataFrame(records).to_parquet(path)
    elif way == "files":
        path = [tmp_path / "b.jsonl", tmp_path / "a.jsonl"]
        for each, part in zip(path, (lines[:25], lines[25:]), strict=True):
            each.write_text("\n".join(part))
    else:
        path.write_text(f"[{','.join(lines)}]" if way == "json" else "\n\n".join(lines))
    if way == "merged":
        report = audit(records[:9]).merge(audit(records[9:40]), audit(records[40:]))
    else:
        report = audit(records if way == "list" else path)

    def having(*wanted):
        return [number for number, kind in enumerate(kinds) if kind in wanted]

    assert report.indices("truncated") == having("truncated")
    assert report.indices("bad_record", "unknown_token") == having("bad_record", "unknown_token")
    assert report.indices() == having("bad_record", "unknown_token", "truncated")
    assert report.indices("erased_word") == []
    assert report.clean_indices() == having(None)
    assert report.clean_indices(ignore=["truncated"]) == having(None, "truncated")
    assert report.clean_indices("error") == having(None, "truncated", "unknown_token")
    listed = report.to_frame().dropna(subset="record")
    assert [kinds[number] for number in listed.record] == list(listed.kind) and len(listed) == 3
    assert all(kinds[finding.record] == finding.kind for finding in report.findings)


def test_the_records_of_a_one_line_file_are_told_apart(load, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(["fine", None, "fine", "🦩"]))
    report = tk.audit(load("uncased"), tmp_path / "a.json")
    assert "a.json, line 1 (record 1)" in repr(report) and "line 1 (record 3)" in repr(report)
    assert "in record 3:" in str(report.findings[0]) and report.bad_records[0].record == 1


def test_a_row_keeps_its_number_however_many_examples_it_gives(load):
    rows = [{"all": x} for x in (["a", "b"], [], ["c", "🦩", "🦩"], ["d"], [])]
    report = tk.audit(load("uncased"), tk.read(rows, convert=lambda row: row["all"]))
    assert report.indices() == [2] and report.clean_indices() == [0, 1, 3, 4]
    assert "unknown_token: 2 in 1 record," in repr(report)
    assert report.merge(report).indices() == [2, 7]


def test_a_table_with_a_word_in_each_row_loses_whole_sentences(load):
    frame = pd.DataFrame({"sentence_id": [1, 1, 2, 2, 2, 3], "word": [*"abc🦩ef"], "tag": "O"})
    report = tk.audit(load("uncased"), frame)
    assert "".join(frame.iloc[report.clean_indices()].word) == "abf"


@pytest.mark.parametrize("name", ["messages", "preferences", "sharegpt_tools"])
def test_the_clean_part_of_published_chats_audits_as_clean(load, data, name):
    dataset = datasets.Dataset.from_list(json.loads((data / f"chat/{name}.json").read_bytes()))
    report = tk.audit(load("smol"), dataset, max_length=512, keep=1)
    clean = report.clean_indices()
    assert 0 < len(clean) < len(dataset)
    tk.audit(load("smol"), dataset.select(clean), max_length=512).assert_clean()
    others = dataset.select(sorted({*range(len(dataset))} - {*clean}))
    assert tk.audit(load("smol"), others, max_length=512).clean_indices() == []
    assert (
        tk.audit(load("smol"), data / f"chat/{name}.json", max_length=512).clean_indices() == clean
    )


def test_a_partial_audit_gives_no_partial_list(load, tmp_path):
    def interrupted():
        yield "a"
        raise KeyboardInterrupt

    (tmp_path / "a.json").write_text('["a",\n{oops}, "🦩"]')
    broken, whole = (
        tk.audit(load("uncased"), x, max_length=10) for x in (tmp_path / "a.json", ["a"])
    )
    old = tk.load_audit(Path(__file__).with_name("audit_version_1.json"))
    for report, cause in (
        (tk.audit(load("uncased"), interrupted()), "interrupted"),
        (broken, "not be read to its end"),
        (old, "earlier release"),
        (whole.merge(old), "earlier release"),
        (tk.load_audit(Path(__file__).with_name("audit_version_2.json")), "earlier release"),
    ):
        report.save_json(tmp_path / "saved.json")
        for ask in report.indices, tk.load_audit(tmp_path / "saved.json").clean_indices:
            with pytest.raises(tk.InputError, match=cause):
                ask()
    with pytest.raises(AssertionError, match="part of the corpus is unchecked"):
        broken.assert_clean(ignore=["bad_record"])


def test_every_report_accepts_the_kinds_that_it_is_told_to_and_no_others(load):
    tokenizer = load("uncased")
    batch = tokenizer(["a 🦩"], return_tensors="pt")
    for report in (
        tk.align_words(tokenizer, ["a", "🦩"]),
        tk.audit(tokenizer, ["a 🦩"]),
        tk.inspect_batch(tokenizer, batch),
        tk.inspect_batches(tokenizer, [batch]),
    ):
        report.assert_clean(ignore=["unknown_token"])
        report.assert_clean(ignore="unknown_token")
        with pytest.raises(AssertionError, match="unknown_token"):
            report.assert_clean(ignore=["truncated"])
        with pytest.raises(tk.InputError, match="The nearest is 'unknown_token'"):
            report.assert_clean(ignore=["unknown_tokens"])
    a, b = (tk.align_words(tokenizer, [word]) for word in "ab")
    with pytest.raises(AssertionError, match="differ"):
        tk.diff(a, b).assert_clean(ignore=["truncated"])
    with pytest.raises(tk.InputError, match="no kind of finding"):
        tk.diff(a, a).assert_clean(ignore=["cut"])
    with pytest.raises(tk.InputError, match="no kind of finding"):
        tk.audit(tokenizer, ["a"]).indices("cut")


def test_an_audit_mirrors_the_options_of_a_run(tmp_path):
    tokenizer, chats = tk.samples.tokenizer(), [chat("Hi", "Yes", "And?", "No")]
    template = tokenizer.chat_template.replace("{% for", "{{ motto }}{% for")
    options = {"train_on": "last", "template": template, "template_options": {"motto": "Be kind."}}
    report, result = (
        tk.audit(tokenizer, chats, **options),
        tk.encode_chats(tokenizer, chats, **options),
    )
    assert report.lengths == {result.input_ids.shape[1]: 1}
    assert report.trained_share == pytest.approx(result.trained.float().mean().item())
    report.save_json(tmp_path / "a.json")
    loaded = tk.load_audit(tmp_path / "a.json", tokenizer)
    assert [x.sentence for x in loaded.steps()] == [x.sentence for x in report.steps()]
    assert loaded.merge(report).lengths.total() == 2
    with pytest.raises(tk.InputError, match="train_on='last'"):
        loaded.merge(tk.audit(tokenizer, chats))


def test_a_template_covers_private_chats_and_leaves_the_tokenizer_alone(load):
    chats = [chat("I am <sensitive>Bo</sensitive>"), chat("Hi", "Yes")]
    report = tk.audit(load("gpt2"), chats, template=tk.samples.tokenizer().chat_template)
    assert report.lengths.total() == 2 and not report.bad_records
    assert load("gpt2").chat_template is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"train_on": "user"}, "train_on is 'user'"),
        ({"template": "chatml"}, "no Jinja"),
        ({"template_options": {"padding": True}}, "not a variable"),
        ({"template_options": {"documents": ["<sensitive>4417</sensitive>"]}}, "mark a secret"),
    ],
)
def test_a_wrong_option_is_refused_before_any_record(options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.audit(tk.samples.tokenizer(), [chat("Hi", "Yes")], **options)


def causes(report):
    """Each row of the table: its kind, count and words, and the number of the record it opens."""
    table = next(x for x in report.steps()[0].panels if x.title == "Causes")
    opened = {x.example: x.record for x in report._shown_findings_()}
    rows = zip(*table.columns.values(), table.places.example, strict=True)
    return [(kind, times, words, opened[example]) for kind, times, words, example in rows]


def test_a_cause_is_the_character_or_the_tag_and_opens_a_record_that_has_it(load, tmp_path):
    def tagged(words, tags):
        return {"words": words.split(" "), "labels": tags.split() or None}

    records = [
        *("so💜 good", "💜", "I💜it", "a 🦩", "a " * 20, "b " * 30, "\u3164"),
        *(tagged("a \xad", ""), tagged("\xad\xad b", ""), tagged("c \u200b", "")),
        *(tagged("a b c", "B-X O I-X"), tagged("d e", "I-X B-X"), tagged("f g h", "B-X O I-Y")),
        *({"text": None}, {"text": None}, {"text": 5}),
    ]
    report = tk.audit(load("cased"), records, max_length=12, keep=1)
    tk.audit(load("cased"), records[:8], max_length=12, keep=1).save_json(tmp_path / "a.json")
    rest = tk.audit(load("cased"), records[8:], max_length=12, keep=1)
    expected = [
        ("bad_record", 2, "text is missing", {13}),
        ("bad_record", 1, "The text is 5", {15}),
        ("erased_word", 2, "The word U+00AD SOFT HYPHEN is erased", {7, 8}),
        ("erased_word", 1, "The word U+200B ZERO WIDTH SPACE is erased", {9}),
        ("illegal_tags", 2, "A word has the tag 'I-X'", {10, 11}),
        ("illegal_tags", 1, "A word has the tag 'I-Y'", {12}),
        ("truncated", 2, "Text was cut off", {4, 5}),
        ("unknown_token", 3, "'💜' is not", {0, 1, 2}),
        ("unknown_token", 1, "'🦩' is not", {3}),
        ("unknown_token", 1, "U+3164 HANGUL FILLER is not", {6}),
    ]
    for each in report, tk.load_audit(tmp_path / "a.json").merge(rest):
        for row, (kind, times, words, having) in zip(causes(each), expected, strict=True):
            assert row[:2] == (kind, times) and words in row[2] and row[3] in having
