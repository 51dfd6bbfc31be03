"""Audits as files, and audits of parts: merged, or run on Ray."""

import copy
import csv
import json
import random
import socket
import threading
from functools import partial
from pathlib import Path

import psutil
import pytest

import toolkit as tk
from tests.chats.templates import assistant, user
from tests.models.zoo import WORDS
from toolkit.checks.audit import auditing, cluster
from toolkit.checks.audit.auditing import load_audit
from toolkit.records.converter import Converter

STORED = Path(__file__).with_name("audit_version_1.json")
RECORDS = [
    {"text": "a 🦩 <Sensitive>"},
    {"words": ["a", "\u200b", "kettle"], "labels": ["O", "B-X", "O"]},
    {"text": "kettle on", "spans": [[0, 2]], "relations": [[0, 6, 7, 9, "x"], [0, 6, 7, 9, "y"]]},
    {"sentences": [["a"] * 5, ["b"] * 5], "mentions": [[4, 6]]},
    {"text": None},
    {"text": "word " * 12},
]


@pytest.fixture
def corpus(tmp_path):
    rng = random.Random(0)
    words = ["a", "kettle", "🦩", "[SEP]", "<|endoftext|>", "</sensitive>"]
    texts = [" ".join(rng.choices(words, k=rng.randrange(9))) for _ in range(150)]
    records = [*RECORDS * 3, *texts]
    rng.shuffle(records)
    path = tmp_path / "corpus.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@pytest.fixture
def saved(tmp_path):
    """All that an audit holds, as it is exported."""

    def saved(report):
        report.save_json(tmp_path / "saved.json")
        return json.loads((tmp_path / "saved.json").read_text())

    return saved


@pytest.mark.parametrize("name", ["uncased", "gpt2"])
def test_parts_merge_exactly(load, corpus, saved, tmp_path, name):
    tokenizer, options = load(name), {"max_length": 10, "keep": 4}
    whole = tk.audit(tokenizer, corpus, **options)
    lines, parts = corpus.read_text().splitlines(), []
    for part in range(3):  # Blank lines keep each record's line.
        corpus.write_text("\n".join(x if n // 60 == part else "" for n, x in enumerate(lines)))
        tk.audit(tokenizer, corpus, **options).save_json(tmp_path / "part.json")
        parts.append(load_audit(tmp_path / "part.json"))
    a, b, c = parts
    assert saved(a.merge(b, c)) == saved(a.merge(b.merge(c))) == saved(whole)
    assert repr(a.merge(b, c)) == repr(whole)
    assert c.merge(b, a).counts == whole.counts


def test_chunks_and_padding_change_nothing(corpus, saved, monkeypatch, load):
    tokenizer = type(load("uncased")).from_pretrained(
        load("uncased").name_or_path, padding_side="left"
    )
    whole = saved(tk.audit(tokenizer, corpus, keep=200))
    monkeypatch.setattr(auditing, "_MOST_RECORDS", 1)
    assert saved(tk.audit(tokenizer, corpus, keep=200)) == whole


def test_audits_made_differently_do_not_merge(load):
    report = tk.audit(load("uncased"), ["a"])
    for other in (tk.audit(load("cased"), ["a"]), tk.audit(load("uncased"), ["a"], max_length=9)):
        with pytest.raises(tk.InputError, match="same tokenizer and max_length"):
            report.merge(other)


def test_a_stored_version_1_file_opens_and_merges(load):
    fresh = tk.audit(load("uncased"), RECORDS, max_length=10)
    stored = load_audit(STORED)
    assert stored.counts == fresh.counts
    assert stored.worst == fresh.worst
    assert set(stored.counts) < set(stored.checked) < set(fresh.checked)
    assert "unread_field" not in stored.checked and "unknown" in stored.coverage()[1]
    assert [finding.place for finding in stored.findings] == [f.place for f in fresh.findings]
    assert stored.merge(fresh).counts == fresh.counts + fresh.counts
    assert "give load_audit the tokenizer" in stored.steps(1)[-1].sentence
    titles = [step.title for step in load_audit(STORED, load("uncased")).steps(1)]
    assert titles == [step.title for step in fresh.steps(1)] and "Subwords" in titles
    with pytest.raises(tk.InputError, match="this tokenizer differs"):
        load_audit(STORED, load("cased"))


def test_a_stored_version_2_file_opens_whole(load, saved):
    path = STORED.with_name("audit_version_2.json")
    old, stored = json.loads(path.read_text()), load_audit(path, load("smol"))
    new = saved(stored)
    listed = new["worst"] + new["also_listed"]
    assert [x | {"withheld": False, "record": None} for x in old.pop("worst")] == listed
    assert [x | {"indices": []} for x in old.pop("counts")] == new["counts"]
    assert [x | {"record": None} for x in old.pop("bad_records")] == new["bad_records"]
    assert {name: new[name] for name in old} == old | {"version": 3}
    assert [example.line for example in stored.worst] == [
        x["example"]["line"] for x in new["worst"]
    ]
    assert stored.merge(stored).counts == stored.counts + stored.counts
    assert all(stored.steps(example) for example in range(len(listed) + len(stored.bad_records)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 4}, "version 4"),
        ({"format": "other"}, "not an audit"),
        ({"lengths": {"3": "many"}}, "damaged"),
        ({"worst": []}, "damaged"),
        ({"bad_records": [7]}, "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, change, cause):
    (tmp_path / "x.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))
    with pytest.raises(tk.InputError, match=cause):
        load_audit(tmp_path / "x.json")


def damaged(value):
    """Each way to change one value inside this one."""
    yield from (None, -1, 0, 2.0, 10**30, "x", [], [[]], {}, {"-3": 1})
    items = (
        value.items()
        if type(value) is dict
        else enumerate(value[:1])
        if type(value) is list
        else ()
    )
    for key, item in items:
        for other in damaged(item):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


def test_a_damaged_file_is_refused_or_opens_whole(load, saved, tmp_path):
    record = {"text": "a 🦩", "spans": [[0, 1]], "relations": [[0, 1, 2, 3, "x"]], "answer": "b"}
    refused, path = 0, tmp_path / "x.json"
    for data in damaged(saved(tk.audit(load("uncased"), [record, None]))):
        path.write_text(json.dumps(data))
        try:
            report = load_audit(path)
        except tk.InputError:
            refused += 1
        else:
            assert repr(report.merge(report)) and len(report.to_frame())
            report.save_html(tmp_path / "x.html")
    assert refused > 300
    path.write_text("9" * 5000)
    with pytest.raises(tk.InputError, match="not JSON"):
        load_audit(path)


def test_exported_cells_stay_text_in_a_spreadsheet(load, tmp_path):
    texts = ["=1+1 🦩", "+1 🦩", "-1 🦩", "@SUM(A1) 🦩", "\t=1 🦩", 'Zoë, "x"\n🦩']
    tk.audit(load("uncased"), texts).save_csv(tmp_path / "x.csv")
    with open(tmp_path / "x.csv", encoding="utf-8-sig", newline="") as stream:
        cells = {int(row["line"]): row["text"] for row in csv.DictReader(stream)}
    assert cells == dict(enumerate([*(f"'{text}" for text in texts[:5]), texts[5]]))


def test_a_private_ray_cluster_gives_the_same_audit(load, corpus, saved, monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(auditing, "_MOST_RECORDS", 3)  # so that it takes several rounds
    listening, commands = set(), []

    def watched():
        yield from records
        for process in psutil.Process().children(recursive=True):
            try:
                commands.append(" ".join(process.cmdline()))
                sockets = process.net_connections() if process.pid not in before else []
            except psutil.NoSuchProcess:
                continue
            listening.update(s.laddr.ip for s in sockets if s.type == socket.SOCK_STREAM)

    records = [json.loads(line) for line in corpus.read_text().splitlines()]
    before = {process.pid for process in psutil.Process().children(recursive=True)}
    texts = [{"text": x if isinstance(x, str) else None} for x in records]
    files = [corpus.with_name(f"{part}.jsonl") for part in range(3)]
    for path, part in zip(files, (texts[:150], texts[150:152], texts[152:]), strict=True):
        path.write_text("\n".join(map(json.dumps, part)))
    chats = [{"messages": [user("Why?"), assistant("word " * (n % 5))]} for n in range(30)]
    chats[17] = {"messages": []}
    audit = partial(tk.audit, load("uncased"), max_length=10, progress=False)
    audit_chats = partial(tk.audit, WORDS, max_length=24, progress=False)
    tagged = [corpus.with_name(name) for name in ("loose.conll", "bio.conll")]
    tagged[0].write_text("a\tO\nb\tI-X\n\n" * 5)
    tagged[1].write_text("a\tB-X\nb\tI-X\nc\tO\n\n" * 5)
    with cluster._cluster():  # one for all the ways to share out the work, since it starts slowly
        on_ray = audit(watched(), engine="ray")
        with monkeypatch.context() as patch:
            patch.setattr(Converter, "records", lambda *_: pytest.fail("this process read one"))
            dataset = ray.data.from_items(chats, override_num_blocks=4)
            by_file, by_block = audit(files, engine="ray"), audit_chats(dataset, engine="ray")
            by_tagged_file = audit(tagged, engine="ray")
        assert not dataset.context.execution_options.preserve_order
    assert by_tagged_file.counts == {"illegal_tags": 5}
    assert saved(by_tagged_file) == saved(audit(tagged))
    assert saved(by_file) == saved(audit(files))
    assert saved(by_block) == saved(audit_chats(chats))
    assert saved(on_ray) == saved(audit(records))
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert any("raylet" in command for command in commands)
    assert not any("UsageStatsHead" in command for command in commands)
    assert on_ray.indices("bad_record") == [n for n, x in enumerate(records) if x == RECORDS[4]]
    assert not ray.is_initialized()


@pytest.mark.parametrize("name", ["node.Node.start_api_server", "ray_constants.ENABLE_RAY_CLUSTER"])
def test_a_ray_that_cannot_be_kept_private_is_not_started(load, monkeypatch, name):
    ray = pytest.importorskip("ray")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.delattr(f"ray._private.{name}")
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    with pytest.raises(tk.InputError, match=rf"has no {name.split('.')[-1]}.*ray\.init"):
        tk.audit(load("uncased"), ["a"], engine="ray")


def test_a_cluster_that_does_not_start_is_a_clear_error(load, monkeypatch):
    ray, release, stopped = pytest.importorskip("ray"), threading.Event(), threading.Event()
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(cluster, "START_SECONDS", 0.2)
    monkeypatch.setattr(ray, "init", lambda **_: release.wait() / 0)
    monkeypatch.setattr(ray, "shutdown", stopped.set)
    with pytest.raises(tk.InputError, match=r'within 0\.2 seconds.*engine="local"'):
        tk.audit(load("uncased"), ["a"], engine="ray")
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER  # a late start stays private
    release.set()
    assert stopped.wait(30)


def test_causes_are_counted_over_the_whole_corpus_however_it_is_parted(load, tmp_path):
    texts = [f"{chr(0x1F400 + n)} 💜" for n in range(400)]

    def causes(report):
        table = next(x for x in report.steps()[0].panels if x.title == "Causes")
        return list(zip(table.columns["times"], table.columns["message"], strict=True))

    whole = causes(tk.audit(load("cased"), texts, keep=2))
    tk.audit(load("cased"), texts[150:], keep=2).save_json(tmp_path / "part.json")
    part = tk.load_audit(tmp_path / "part.json")
    assert causes(part.merge(tk.audit(load("cased"), texts[:150], keep=2))) == whole
    assert whole[0][0] == 401 and whole[0][1].startswith("'💜' is not in the vocabulary")
    assert sum(count for count, _ in whole) == 800
