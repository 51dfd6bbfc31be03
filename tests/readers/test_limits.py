"""Input past a limit is refused, and spoils no more than it must."""

import json

import pandas as pd
import pytest

import toolkit as tk
from toolkit.readers import graph, table

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize("line", ["word\n", "word " * 300 + "\n"], ids=["many lines", "long lines"])
def test_no_part_of_a_quoted_cell_past_the_limit_is_read_as_a_row(line, save, monkeypatch):
    monkeypatch.setattr(table, "MAX_RECORD", 1000)
    examples = iter(tk.read(save("a.csv", f'text\nfirst\n"{line * 500}"\nlast\n')))
    assert next(examples).text == "first"
    with pytest.raises(tk.InputError, match="line 3: A row with a quoted cell is longer"):
        next(examples)


def test_too_many_relations_are_counted_and_refused(monkeypatch):
    triples = [("dog", "R", "cat"), ("dog", "S", "dog")]
    with pytest.raises(tk.InputError, match="17,997,000 relations, past the limit of 1,000,000"):
        tk.find_relations("The dog saw a cat. " * 3000, triples)
    monkeypatch.setattr(graph, "MAX_RELATIONS", 15)
    assert len(tk.find_relations("The dog saw a cat. " * 3, triples)) == 15


def test_a_printed_list_has_a_limit():
    with pytest.raises(tk.InputError, match="limit of 1,000,000 items"):
        list(tk.read([{"words": str(["a"] * 1_000_002)}]))


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def spelled(depth):
    return '{"a":' * depth + "1" + "}" * depth


def calling(arguments):
    call = {"function": {"name": "f", "arguments": arguments}}
    return [CHAT[0], {"role": "assistant", "content": "", "tool_calls": [call]}]


DEEP_RECORDS = {
    "tools string": lambda n: {"tools": f'[{{"name": "f", "parameters": {spelled(n)}}}]'},
    "tools": lambda n: {"tools": [{"name": "f", "parameters": nested(n)}]},
    "arguments": lambda n: {"messages": calling(nested(n))},
    "arguments string": lambda n: {"messages": calling(spelled(n))},
    "ShareGPT call": lambda n: {"messages": [{"from": "function_call", "value": spelled(n)}]},
    "result": lambda n: {"messages": [*CHAT, {"role": "tool", "content": nested(n)}]},
    "options": lambda n: {"chat_template_kwargs": nested(n)},
    "options cell": lambda n: {"chat_template_kwargs": spelled(n)},
    "documents": lambda n: {"documents": [nested(n)]},
    "messages cell": lambda n: {"messages": f'[{{"role": "user", "more": {spelled(n)}}}]'},
    "ids": lambda n: {"input_ids": [nested(n)]},
    "text": lambda n: {"messages": None, "text": nested(n)},
    "spans": lambda n: {"messages": None, "text": "a", "spans": [nested(n)]},
}


@pytest.mark.parametrize("depth", [101, 600, 5000])
@pytest.mark.parametrize("where", DEEP_RECORDS)
def test_deep_nesting_is_one_bad_record(where, depth, load):
    fine = {"messages": CHAT}
    report = tk.audit(load("smol"), [fine, fine | DEEP_RECORDS[where](depth), fine])
    assert [bad.line for bad in report.bad_records] == [1]
    assert sum(report.lengths.values()) == 2


def test_deep_nesting_in_a_file_or_a_bare_chat_names_the_limit(load, tmp_path):
    record = {"messages": json.dumps(CHAT)} | DEEP_RECORDS["tools string"](600)
    pd.DataFrame([record]).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    for name in "a.parquet", "a.jsonl":
        (bad,) = tk.audit(load("smol"), tmp_path / name).bad_records
        assert "limit of 100 levels" in bad.message
    with pytest.raises(tk.InputError, match="limit of 100 levels"):
        tk.encode_chats(load("smol"), calling(nested(5000)))
