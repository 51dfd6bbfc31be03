"""Chats from files and data sets, and their audits."""

import json
from copy import deepcopy

import pandas as pd
import pytest
from datasets import Dataset

import toolkit as tk
from tests.chats.templates import PLAIN, SYSTEM, TOOLS, assistant, user

ASKED, ANSWERED = PLAIN[:2]
FUNCTION = {"name": "tide_table", "arguments": {"port": "Oslo"}}
SHAREGPT = [
    {"from": "human", "value": "Which ferry?"},
    {"from": "function_call", "value": json.dumps(FUNCTION)},
    {"from": "observation", "value": "six"},
    {"from": "gpt", "value": "The blue one."},
]
CALLED = assistant("", tool_calls=[{"type": "function", "function": FUNCTION}])
SHAPES = {
    "messages": ({"messages": PLAIN}, {"messages": PLAIN, "text": None}),
    "sharegpt": (
        {
            "conversations": SHAREGPT,
            "system": "Speak briefly.",
            "tools": json.dumps([TOOLS[0]["function"]]),
        },
        {
            "messages": [SYSTEM, ASKED, CALLED, {"role": "tool", "content": "six"}, ANSWERED],
            "tools": TOOLS,
        },
    ),
    "alpaca": (
        {"instruction": "Which?", "input": "Ferries", "output": "The blue one."},
        {"messages": [user("Which?\n\nFerries"), ANSWERED]},
    ),
    "plain": ({"prompt": "Sky:", "completion": " blue"}, {"text": "Sky:", "completion": " blue"}),
    "prompt": (
        {"prompt": [ASKED], "completion": [ANSWERED]},
        {"messages": PLAIN[:2], "text": None},
    ),
    "preference": (
        {"prompt": "Which ferry?", "chosen": PLAIN[:2], "rejected": [ASKED, assistant("No.")]},
        {"messages": PLAIN[:2], "rejected": [ASKED, assistant("No.")]},
    ),
    "plain preference": (
        {"prompt": "Sky:", "chosen": " blue", "rejected": " red"},
        {"text": "Sky:", "completion": " blue", "rejected": " red"},
    ),
}


def stored(kind, records, folder):
    frame, path = pd.DataFrame(records), folder / f"a.{kind}"
    if kind == "dataset":
        return Dataset.from_list(records)
    if kind == "frame":  # whose lists are arrays
        return Dataset.from_list(records).to_pandas()
    if kind == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{kind}")(path, index=False)
    return path


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet", "dataset", "frame"])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_reads_from_each_store(shape, kind, tmp_path, load):
    record, expected = SHAPES[shape]
    source = stored(kind, [record | {"id": n} for n in (1, 2)], tmp_path)
    first, _ = tk.read(source)
    assert {name: getattr(first, name) for name in expected} == expected
    assert not tk.diff(tk.encode_chats(load("smol"), first), tk.encode_chats(load("smol"), record))
    report = tk.audit(load("smol"), source)
    assert set(report.counts) <= (
        {"content_dropped", "empty_answer"} if shape == "sharegpt" else set()
    )
    assert report.unread == ["id"] and report.steps()


def test_fields_name_a_chats_parts_and_what_is_no_chat_stays_a_text(load):
    records = [{"text": "Sky:", "answer": " blue", "conversation": "c7"}]
    assert 'fields={"completion": "answer"}' in repr(tk.audit(load("smol"), records))
    (example,) = tk.read([{"q": "Sky:", "a": " blue"}], fields={"text": "q", "completion": "a"})
    assert (example.text, example.completion) == ("Sky:", " blue")
    assert next(iter(tk.read(records))).messages is None
    assert tk.audit(load("smol"), [{"instruction": "Go", "output": None}]).counts == {
        "empty_answer": 1
    }


def test_bad_chats_are_listed_and_the_rest_goes_on(load, tmp_path):
    picture = user([{"type": "image"}])
    records = [
        {"messages": PLAIN},
        {"messages": [picture]},
        {"messages": PLAIN, "images": ["a.png"]},
    ]
    records += [{"conversations": [{"from": "function_call", "value": "{"}]}, {"messages": []}]
    report = tk.audit(load("smol"), records)
    causes = ["type 'image'", "'images'", "not valid JSON", "has no messages"]
    assert [bad.line for bad in report.bad_records] == [1, 2, 3, 4]
    assert all(x in bad.message for x, bad in zip(causes, report.bad_records, strict=True))
    assert "no chat template" in tk.audit(load("gpt2"), records[:1]).bad_records[0].message
    (tmp_path / "a.parquet").write_bytes(b"PAR1 cut off")
    with pytest.raises(tk.InputError, match="not whole Parquet"):
        list(tk.read(tmp_path / "a.parquet"))


def test_markers_in_a_chat_are_audited(load):
    chat = [user("It is <Sensitive>4417</sensitive>"), ANSWERED]
    assert set(tk.audit(load("smol"), [chat]).counts) == {"near_miss_marker", "stray_marker"}


@pytest.mark.parametrize(
    ("name", "count"), [("messages", 100), ("sharegpt_tools", 100), ("preferences", 50)]
)
def test_real_files_read_and_audit(name, count, data, load, tmp_path):
    path, smol = data / f"chat/{name}.json", load("smol")
    report = tk.audit(smol, path, max_length=512)
    result = tk.encode_chats(smol, tk.read(path), max_length=512, overflow="truncate")
    assert report.lengths.total() == count and not report.bad_records
    assert report.counts["answer_cut"] == sum(x.kind == "answer_cut" for x in result.findings) > 0
    assert report.trained_share == pytest.approx(
        (result.trained.sum() / result.token_mask.sum()).item()
    )
    assert report.tokens_by_role["template"] == (result.token_mask & (result.message_ids < 0)).sum()
    report.save_json(tmp_path / "a.json")
    again = tk.load_audit(tmp_path / "a.json", smol)
    assert repr(again) == repr(report) and again.worst == report.worst
    assert "Trained tokens" in [step.title for step in again.steps()]
    whole = tk.audit(smol, path).counts
    assert set(whole) == ({"content_dropped", "empty_answer"} if "tools" in name else set())


def test_rendered_text_gets_double_bos_and_no_advice_to_split(load):
    smol = load("smol")
    assert not tk.audit(smol, [smol.apply_chat_template(PLAIN, tokenize=False)]).counts
    assert tk.audit(smol, ["Say <|im_end|> now"]).counts == {"special_token_in_text": 1}
    adding = deepcopy(load("roberta"))
    adding.chat_template = "{{ bos_token }}" + tk.samples.tokenizer().chat_template
    assert tk.audit(adding, [adding.apply_chat_template(PLAIN, tokenize=False)]).counts == {
        "double_bos": 1
    }


@pytest.fixture
def shards(tmp_path):
    records = [{"messages": [ASKED, assistant("word " * n)]} for n in range(12)]
    for number in range(3):
        lines = [json.dumps(record) for record in records[number::3]]
        (tmp_path / f"part-{number}.jsonl").write_text("\n".join([*lines, "{broken"]))
    (tmp_path / "_SUCCESS").touch()
    return tmp_path


def test_a_folder_or_a_list_of_files_is_one_corpus(shards, load):
    paths = sorted(shards.glob("*.jsonl"))
    merged = tk.audit(load("smol"), paths[0]).merge(*(tk.audit(load("smol"), x) for x in paths[1:]))
    for corpus in shards, paths, [*map(str, paths)]:
        assert repr(tk.audit(load("smol"), corpus)) == repr(merged)
    (shards / "README.md").write_text("Notes on the data.")
    with pytest.raises(tk.InputError, match=r"README\.md, which may be only a note"):
        tk.read(shards)


def test_an_examples_text_form_names_the_fields_that_it_has():
    assert repr(tk.Example(text="a", completion="b")) == "Example(text='a', completion='b')"
