"""Nothing that an audit saves or prints spells a secret, a part of one, or its tokens."""

import base64
import json
import pickle
import random
import re
import zlib
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.text import Text

import toolkit as tk
from toolkit.app.cli import main
from toolkit.records.secrets import may_hold_secret

PARTS = ["Mozart", "Quebec", "Zimbabwe", "🦩", "ᚠᚢᚦ"]  # whole tokens, and unknown ones
MARKINGS = [
    *("<sensitive>{}</sensitive>", "<sensitive>{}", "{}</sensitive>", "<Sensitive>{}</SENSITIVE>"),
    *("<sensitive>a<sensitive>b</sensitive>{}</sensitive>", "<sensitve>{}</snesitive>"),
    *("&lt;sensitive&gt;{}", "%3Csensitive%3E{}", "[sensitive]{}[/sensitive]", "< sensitive >{}"),
    *("sensitive>{}", "＜sensitive＞{}", "<\u200bsensitive\u200b>{}"),
]
PUBLIC = "A 💜 is public, though a sensitive topic."


def chat(question, answer="Yes.", **more):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer, **more}]


def records_with(marked, secret, tokenizer):
    """Each way to hold a secret, in records that are read."""
    text, span = f"a{secret} b", [1, 1 + len(secret)]
    typed = {"start": 1, "end": span[1], "label": "NAME"}
    call = {"type": "function", "function": {"name": "f", "arguments": {"x": marked}}}
    stored = tk.privacy_masks(tokenizer, text, spans=[span]).to_dict()
    row = {name: values[0] for name, values in stored.items()}
    return [
        marked,
        {"words": marked.split(), "labels": ["I-X"] * len(marked.split())},
        {"sentences": [["a"], marked.split()], "mentions": [[0, 2]]},
        {"text": "Who?", "pair": marked},
        {"text": marked, "spans": [[0, 1, "NAME"]], "relations": [[0, 1, 2, 3, marked]]},
        {"messages": chat(marked)},
        {"messages": chat("Who?", marked)},
        {"messages": chat("Who?", tool_calls=[call])},
        {"messages": [{"role": marked, "content": "Hi"}, *chat("Who?")]},
        {"messages": chat("Who?"), "tools": [{"name": "f", "description": marked}]},
        {"messages": chat("Who?"), "documents": [{"text": marked}]},
        {"prompt": "Who?", "completion": marked},
        {"prompt": "Who?", "chosen": " I.", "rejected": marked},
        {"text": "a", marked: "This field has a record's text for its name."},
        {"text": text, "spans": [span]},
        {"text": text, "entities": [span], "relations": [[*span, 0, 1, "x"]]},
        {"source_text": text, "privacy_mask": [typed]},
        {"text": text, "spans": [[0, 1, "NAME"]], "privacy_mask": [typed]},
        {"prompt": text, "completion": " Yes.", "spans": [typed]},
        {"messages": chat(text), "spans": [span]},
        row,
        {"input_ids": row["masked_ids"], "sensitive": row["sensitive"]},
        {"text": "a", "input_ids": tokenizer(f"<sensitive>{secret}</sensitive>")["input_ids"]},
    ]


def outputs(report, folder, figures=True):
    """All that leaves an audit, as text."""
    for form in "json", "csv", "html":
        getattr(report, f"save_{form}")(folder / f"out.{form}")
    yield json.dumps(json.loads((folder / "out.json").read_text()), ensure_ascii=False)
    yield (folder / "out.csv").read_text("utf-8")
    yield (page := (folder / "out.html").read_text("utf-8")).partition("<script")[0]
    packets = re.findall(r'<script type="text/plain" [^>]*>([^<]*)', page)
    assert packets
    yield from (zlib.decompress(base64.b64decode(x)).decode(errors="ignore") for x in packets)
    try:
        report.assert_clean("info")
    except AssertionError as failure:
        yield str(failure)
    yield f"{report!r} {report.to_frame().to_csv()} {report.coverage()}"
    yield f"{report.findings} {report.bad_records} {report.unread} {report.tokens_by_role}"
    yield from (str(bad) for bad in report.bad_records)
    yield from (repr(report.steps(n)) for n in range(len(report._example_names_())))
    for step in report.steps() * figures:
        for panel in range(
            len(step.panels) * (step.title in ("Findings", "Worst records", "Example"))
        ):
            figure = report.plot(step=step.title, panel=panel)
            yield " ".join(x.get_text() for x in figure.findobj(Text))


def assert_unspelled(texts, tokenizer, parts=PARTS):
    ids = {x for part in parts for x in tokenizer.encode(f"{part} {part}") if x > 10_000}
    ids -= set(tokenizer.encode(PUBLIC))  # emoji begin with the same bytes
    pieces = [x for part in parts for x in (part[:4], json.dumps(part[:4]).strip('"'))]
    pattern = "|".join([*map(re.escape, pieces), *(rf"\b{number}\b" for number in ids)])
    for text in texts:
        assert not (hit := re.search(pattern, text)), text[max(hit.start() - 200, 0) : hit.end()]


@pytest.mark.parametrize("seed", range(len(MARKINGS)))
def test_no_output_spells_a_planted_secret(load, tmp_path, seed):
    rng, tokenizer = random.Random(seed), load(["smol", "cased"][seed % 2])
    secret = " ".join([*rng.sample(PARTS, 4), rng.choice(["[SEP]", "<|im_end|>", "\ud800", ""])])
    marked = f"{rng.choice(['', 'It is', 'It is '])}{MARKINGS[seed].format(secret)} so"
    records = [*records_with(marked, secret.replace("\ud800", ""), tokenizer), PUBLIC]
    rng.shuffle(records)
    options = {"max_length": rng.choice([6, 60]), "keep": 30}
    report = tk.audit(tokenizer, records[:9], **options).merge(
        pickle.loads(pickle.dumps(tk.audit(tokenizer, records[9:], **options)))  # as Ray sends it
    )
    texts = list(outputs(report, tmp_path, figures=seed == 0))
    assert_unspelled(texts, tokenizer)
    assert PUBLIC in texts[0]
    assert repr(tk.load_audit(tmp_path / "out.json", tokenizer)) == repr(report)


def test_whatever_gives_a_finding_on_markers_is_withheld():
    rng, texts = random.Random(0), []
    for _ in range(1000):
        word = list("sensitive")
        word[rng.randrange(9)] = rng.choice(["", "x", "ee", "S"])
        left = rng.choice(["<", "</", "< ", "&lt;", "&amp;#060;", "\\x3c", "%253C", "＜", "[", ""])
        right = rng.choice([">", " >", "&gt;", "\\u003e", "%3e", "＞", "] b [/sensitive]", ""])
        texts.append(f"a {left}{rng.choice([''.join(word), 'SENSITIVE'])}{right} b")
    findings = tk.privacy_masks(tk.samples.tokenizer(), texts).findings
    marked = {texts[x.example] for x in findings if x.kind.endswith("_marker")}
    assert len(marked) > 200 and [x for x in marked if not may_hold_secret(x)] == []


@pytest.mark.parametrize("way", ["memory", "generator", "frame", "csv", "jsonl", "json"])
def test_no_bad_record_spells_a_planted_secret(load, tmp_path, way):
    rng, secret = random.Random(way), "Mozart 🦩"
    text, off_by_one = f"{secret} b", {"start": 1, "end": 9, "text": secret}
    marked = [marking.format(secret) for marking in rng.sample(MARKINGS, 6)]
    records = [
        {"text": text, "spans": [off_by_one]},
        {"text": f"{text}\r\n", "spans": [off_by_one]},
        {"text": text, "spans": [secret]},
        {"text": text, "privacy_mask": [off_by_one | {"label": "NAME"}]},
        {"text": marked[0], "entities": [off_by_one | {"label": "NAME"}]},
        {"words": [secret, 7], "spans": [[0, 1]]},
        {"words": [["a", marked[1]]]},
        {"messages": [{"speaker": marked[2]}]},
        {"messages": [{"role": "user", "content": [{"type": marked[3]}]}]},
        {"instruction": "Who?", "output": "I.", "history": [marked[4]]},
        {"input_ids": [[11759], 5], "sensitive": [True, False]},
        {marked[5]: "a"},
    ]
    for record in records:
        rows, path = (
            [{"text": "fine"} | dict.fromkeys(record.keys() - {"text"}), record],
            tmp_path / f"a.{way}",
        )
        lines = [*map(json.dumps, rows)]
        path.write_text(f"[{','.join(lines)}]" if way == "json" else "\n".join(lines))
        if way == "csv":
            pd.DataFrame(rows).to_csv(path, index=False, lineterminator="\r\n")
        sources = {"memory": rows, "generator": iter(tk.read(rows)), "frame": pd.DataFrame(rows)}
        report = tk.audit(load("cased"), sources.get(way, path))
        assert_unspelled(outputs(report, tmp_path, figures=False), load("cased"))


def test_a_bad_records_cause_is_there_for_the_caller(load):
    record = {"text": "Mozart", "spans": [{"start": 0, "end": 3, "text": "Mozart"}]}
    assert "quotes 'Mozart'" in tk.audit(load("cased"), [record]).bad_records[0].private_message
    with pytest.raises(tk.InputError, match=r"quotes \(withheld\).* 0 to 3. Correct the offsets"):
        tk.privacy_masks(load("cased"), record)
    record["spans"][0]["label"] = "COMPOSER"
    assert "quotes 'Mozart'" in repr(tk.audit(load("cased"), [record]))


@pytest.mark.parametrize(
    "files",
    [
        {"a.conll": "a\tO\nb\tB-X\nc\tO\n\n<sensitive>\tO\nd\tMozart\ne\tO\n"},
        {"a.ann": "T1\tNAME 11 16\tMozart", "a.txt": "<sensitive>Mozart</sensitive>"},
        {"a.csv": "Mozart</sensitive>,1\nb,2\n", "b.csv": "text\nfine\n"},
    ],
)
def test_no_broken_file_spells_a_secret(load, tmp_path, files):
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_text(content)
    report = tk.audit(load("cased"), tmp_path / "in")
    assert report.bad_records
    assert_unspelled(outputs(report, tmp_path, figures=False), load("cased"))


def test_the_worst_are_the_real_examples_and_their_findings_keep_their_places(load):
    report = tk.audit(load("cased"), ["fine", "a <sensitive>🦩</sensitive>"])
    assert report.worst == [tk.Example(text="a <sensitive>🦩</sensitive>", line=1)]
    (finding,) = report.findings
    assert finding.place.chars == (2, 3) and "Use another tokenizer" in finding.message


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_the_command_line_spells_no_secret(load, tmp_path, capsys, suffix):
    path, tokenizer = tmp_path / f"a.{suffix}", load("cased")
    lines = ['"a <sensitive>🦩 Quebec"', '{"text": "a" Mozart", "spans": [[2, 8]]}']
    path.write_text("\n".join(lines) if suffix == "jsonl" else f"[{','.join(lines)}]", "utf-8")
    assert main(["audit", str(path), "--tokenizer", tokenizer.name_or_path]) == 1
    printed = capsys.readouterr()
    assert "character 14 of the record" in printed.out
    assert_unspelled(printed, tokenizer)


def test_an_old_audit_keeps_its_secrets_to_itself(load, tmp_path):
    path, tokenizer = Path(__file__).with_name("audit_version_2_secrets.json"), load("cased")
    report = tk.load_audit(path, tokenizer)
    texts = list(outputs(report, tmp_path))
    assert_unspelled(texts, tokenizer, ["Zq7x", "vx7q", "🦩"])
    assert "'💜' is not in the vocabulary" in texts[0] and "text is missing" in texts[0]
    assert sum(cause["findings"] for cause in json.loads(texts[0])["causes"]) == 16
    assert "Zq7x" in report.worst[1].text and "Zq7x" in report.bad_records[0].private_message
    first = tk.load_audit(path.with_name("audit_version_1.json"))
    assert "kettle on" in [example.text for example in first.worst]
    assert not any("kettle on" in x or "“ke" in x for x in outputs(first, tmp_path, figures=False))
