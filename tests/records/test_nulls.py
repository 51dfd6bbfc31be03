"""A null that was written in a call or its result is kept. Those that Arrow fills in are not."""

import json

import datasets
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import toolkit as tk

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content if m.content is string else m.content | tojson }}"
    "{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
ASKED = {"role": "user", "content": "Clear the due date."}
CLEARED = {"id": 7, "due": None, "more": {"tag": None}}


def calling(arguments, name="update"):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def tool(name, properties, required=()):
    parameters = {"properties": {key: {"type": "string"} for key in properties}}
    parameters["required"] = list(required)
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


@pytest.fixture
def encode(load):
    return lambda chats: tk.encode_chats(load("smol"), chats, template=TEMPLATE)


def kinds(result):
    return {finding.kind for finding in result.findings if finding.severity != "info"}


def test_a_written_null_is_kept_by_every_way_in(encode, load, tmp_path):
    result = {"role": "tool", "content": {"error": None}}
    record = {"messages": [ASKED, calling(CLEARED), result, {"role": "assistant", "content": "Ok"}]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    pd.DataFrame({"messages": [json.dumps(record["messages"])]}).to_csv(tmp_path / "a.csv")
    features = datasets.Features(messages=datasets.List(datasets.Json()))
    dataset = datasets.Dataset.from_list([record], features=features)
    dataset.to_parquet(tmp_path / "a.parquet")
    ways = [record, record["messages"], pd.DataFrame([record]), dataset, list(dataset)]
    ways += [tk.read(tmp_path / name) for name in ("a.jsonl", "a.csv", "a.parquet")]
    for way in ways:
        chats = encode(way)
        assert json.dumps(CLEARED) in chats.texts[0] and '{"error": null}' in chats.texts[0]
        assert not kinds(chats)
    batch = tk.collator(tk.encode_chats, load("smol"), template=TEMPLATE)(list(dataset))
    assert json.dumps(CLEARED) in load("smol").decode(batch["input_ids"][0])


def test_arguments_stored_as_json_keep_their_nulls_inside_messages_that_were_filled(encode):
    text = datasets.Value("string")
    call = {"type": text, "function": {"name": text, "arguments": datasets.Json()}}
    message = {"role": text, "content": text, "tool_calls": datasets.List(call)}
    features = datasets.Features(messages=datasets.List(message))
    dataset = datasets.Dataset.from_list([{"messages": [ASKED, calling(CLEARED)]}], features)
    assert json.dumps(CLEARED) in encode(dataset).texts[0]


def as_chat(arguments):
    return {"messages": [ASKED, calling(arguments)]}


def as_anthropic_writes(arguments):
    use = {"type": "tool_use", "id": "1", "name": "update", "input": arguments}
    asked = {"role": "user", "content": [{"type": "text", "text": "Go"}]}
    return {"messages": [asked, {"role": "assistant", "content": [use]}]}


def as_older_call(arguments):
    call = {"name": "update", "arguments": arguments}
    return {"messages": [ASKED, {"role": "assistant", "content": "", "function_call": call}]}


def as_completion(arguments):
    return {"prompt": [ASKED], "completion": [calling(arguments)]}


def as_completion_with_tools(arguments):
    return as_completion(arguments) | {"tools": [tool("update", arguments)]}


@pytest.mark.parametrize(
    "shape", [as_chat, as_anthropic_writes, as_older_call, as_completion, as_completion_with_tools]
)
def test_filled_nulls_go_with_a_warning(shape, encode, tmp_path):
    records = [shape({"id": "7"}), shape({"city": "Oslo"})]
    dataset = datasets.Dataset.from_list(records)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    ways = [dataset, tk.read(tmp_path / "a.parquet")]
    if shape is not as_completion:  # Such a row, by itself, is just what a person would write.
        ways += [list(dataset), dataset.to_pandas()]
    for way in ways:
        chats = encode(way)
        assert '"arguments": {"id": "7"}' in chats.texts[0]
        assert '"arguments": {"city": "Oslo"}' in chats.texts[1]
        assert "record_repaired" in kinds(chats)


def test_a_null_that_the_tool_requires_was_not_filled_in(encode):
    records = [
        as_chat(arguments) | {"tools": [tool("update", arguments, required=arguments)]}
        for arguments in ({"id": "7", "due": None}, {"due": "May", "city": "Oslo"})
    ]
    first, second = encode(list(datasets.Dataset.from_list(records))).texts
    assert '{"id": "7", "due": null}' in first and '{"due": "May", "city": "Oslo"}' in second
