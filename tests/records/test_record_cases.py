"""Records as people hold them: the reference cases, and others of each of their kinds."""

import bz2
import json
import lzma
from contextlib import nullcontext

import datasets
import pandas as pd
import pytest
from xopen import xopen

import toolkit as tk
from tests.chats import templates
from tests.chats.templates import PLAIN, RESULT, TOOLS, assistant, calling, needs_trl, user
from tests.support import cases, kinds, plain

ASKED, ANSWERED = PLAIN[:2]


def trained(result):
    rows = zip(result.input_ids, result.trained, strict=True)
    return [result.tokenizer.decode(ids[flags]) for ids, flags in rows]


def warned(result):
    return [finding.kind for finding in result.findings if finding.severity != "info"]


def under(name):
    """SmolLM2's tokenizer, with one of TRL's templates."""
    if not templates.NAMES:
        pytest.skip("the trl package, with its templates, is absent")
    tokenizer = templates.tokenizer_for_all()
    return lambda chats, **more: tk.encode_chats(
        tokenizer, chats, template=templates.source(name), **more
    )


@cases("records")
def test_reference_case(case, tmp_path, load, monkeypatch):
    path = tmp_path / case["name"]
    path.write_text(case["content"], encoding="utf-8")
    tokenizer = load(case.get("tokenizer", "cased"))
    if "template" in case:
        if not templates.NAMES:
            pytest.skip("the trl package, with its templates, is absent")
        monkeypatch.setattr(tokenizer, "chat_template", templates.source(case["template"]))
    if "audit" in case:
        with (
            nullcontext()
            if case["audit"] == "clean"
            else pytest.raises((AssertionError, tk.InputError))
        ):
            tk.audit(tokenizer, path).assert_clean()
    if not case.keys() & {"read", "trained", "holds"}:
        return
    try:
        examples = list(tk.read(path))
    except tk.InputError:
        assert case.get("may_refuse")
        return
    for name, expected in case.get("read", {}).items():
        assert [plain(getattr(example, name)) for example in examples] == expected
    raw = (
        [json.loads(x) for x in case["content"].splitlines()]
        if path.suffix == ".jsonl"
        else examples
    )
    for chats in (examples, raw) if "read" not in case else ():
        result = tk.encode_chats(tokenizer, chats)
        assert trained(result) == case.get("trained", trained(result))
        assert all(case.get("holds", "") in text for text in result.texts)
        assert not any(case.get("lacks", "\0") in text for text in result.texts)


@pytest.mark.parametrize(
    ("record", "expected", "warnings"),
    [
        ({"chosen": "Q: a? A: I do.", "rejected": "Q: a? A: I don't."}, [" do.", " don't."], []),
        ({"chosen": "Q?\n\nYes", "rejected": "Q?\n\nYes, no"}, ["\n\nYes", "\n\nYes, no"], []),
        ({"prompt": None, "chosen": "Q? a", "rejected": "Q? b"}, [" a", " b"], []),
        ({"input": "Which?", "chosen": "A", "rejected": "B"}, ["A", "B"], []),
        ({"prompt": "Q?", "completion": " No.", "label": False}, [None], []),
        ({"prompt": "Q?", "completion": " No.", "label": "FALSE"}, [None], []),
        ({"messages": PLAIN, "kto_tag": False}, [None], []),
        ({"instruction": "Q?", "output": "No.", "kto_tag": True}, ["No."], []),
        ({"prompt": "Q?", "completion": " No.", "label": 0}, [" No."], ["unread_field"]),
        ({"messages": PLAIN[:2], "weight": 0}, ["The blue one."], ["unread_field"]),
        ({"messages": PLAIN[:2], "weight": 1.0, "label": 2}, ["The blue one."], []),
        ([ASKED, assistant("No.", train=False), ASKED, ANSWERED], ["The blue one."], []),
        ([ASKED, assistant("No.", loss_scale=0)], ["No."], ["unread_field"]),
        ([{"from": "Human", "value": "Q?"}, {"role": " Bot", "content": "A"}], ["A"], []),
        ({"prompt": "Which ferry?", "messages": PLAIN[:2]}, ["The blue one."], []),
        ({"text": "Another text.", "messages": PLAIN[:2]}, ["The blue one."], ["unread_field"]),
        ({"prompt": "It is a hero", "completion": "es"}, [" heroes"], ["answer_merged"]),
        ({"system": "Be brief.", "prompt": "", "completion": "No."}, ["No."], ["odd_turn"]),
        ({"prompt": [ASKED]}, [None], ["no_trained_tokens"]),
    ],
)
def test_what_a_record_trains(record, expected, warnings, load):
    result = tk.encode_chats(load("smol"), record)
    assert trained(result) == ["" if x is None else f"{x}<|im_end|>" for x in expected]
    assert warned(result) == warnings


def test_a_prompt_is_kept_beside_answers_that_are_whole_chats(load):
    record = {
        "prompt": [templates.SYSTEM],
        "chosen": PLAIN[:2],
        "rejected": [ASKED, assistant("No")],
    }
    assert all("Speak briefly." in text for text in tk.encode_chats(load("smol"), record).texts)


def test_a_prompt_is_audited_with_the_generation_prompt(load):
    served = load("smol").apply_chat_template([ASKED], add_generation_prompt=True)["input_ids"]
    assert tk.audit(load("smol"), [{"prompt": [ASKED]}]).lengths == {len(served): 1}


def test_a_records_documents_go_to_the_template_or_are_missed(load):
    record = {"messages": PLAIN[:2], "documents": [{"title": "Tides", "text": "Ebb at six"}]}
    template = "{{ documents[0].text }}" + load("smol").chat_template
    assert tk.encode_chats(load("smol"), record, template=template).texts[0].startswith("Ebb at")
    assert warned(tk.encode_chats(load("smol"), record)) == ["content_dropped"]


def stored(kind, records, folder, **options):
    dataset = datasets.Dataset.from_list(records, **options)
    if kind == "parquet":
        dataset.to_parquet(folder / "a.parquet")
        return folder / "a.parquet"
    if kind == "feather":
        import pyarrow.feather

        pyarrow.feather.write_feather(dataset.data.table, folder / "a.feather")
        return folder / "a.feather"
    if kind == "dataset":
        return dataset
    saved = datasets.DatasetDict(train=dataset) if kind == "splits" else dataset
    saved.save_to_disk(folder / "saved")
    return next((folder / "saved").glob("*.arrow")) if kind == "arrow" else folder / "saved"


STORES = pytest.mark.parametrize(
    "kind", ["dataset", "parquet", "feather", "arrow", "folder", "splits"]
)
CALLS = [
    {"messages": [ASKED, calling(arguments), RESULT, ANSWERED], "tools": [tool]}
    for arguments, tool in (
        ({"port": "Leith"}, TOOLS[0]),
        ({"day": "Monday"}, json.loads(json.dumps(TOOLS[0]).replace("port", "day"))),
    )
]


@STORES
@pytest.mark.parametrize("as_json", [False, True])
def test_a_calls_arguments_get_no_nulls_from_other_rows(kind, as_json, tmp_path):
    encode, lists = under("qwen2_5"), datasets.List(datasets.Json())
    features = datasets.Features(messages=lists, tools=lists) if as_json else None
    source = stored(kind, CALLS, tmp_path, features=features)
    result = encode(tk.read(source))
    assert result.texts == encode(CALLS).texts and "null" not in "".join(result.texts)
    filled = "None" in str(next(iter(tk.read(source))).messages)
    assert set(warned(result)) == ({"record_repaired"} if filled else set())


def test_nulls_that_change_nothing_or_are_meant_are_no_repair():
    tool = json.loads(json.dumps(TOOLS[0]))
    tool["function"]["parameters"]["properties"]["port"]["default"] = None
    result = under("qwen2_5")([ASKED, ANSWERED | {"refusal": None}], tools=[tool])
    assert '"default": null' in result.texts[0] and not warned(result)


@STORES
@pytest.mark.parametrize("as_columns", [False, True])
def test_class_labels_inside_spans_have_their_names(kind, as_columns, tmp_path):
    span = {"start": datasets.Value("int32"), "end": datasets.Value("int32")}
    span["label"] = datasets.ClassLabel(names=["PER", "LOC"])
    feature = {k: datasets.List(x) for k, x in span.items()} if as_columns else datasets.List(span)
    spans = {"start": [5], "end": [10], "label": [1]}
    spans = spans if as_columns else [{key: x[0] for key, x in spans.items()}]
    features = datasets.Features(text=datasets.Value("string"), spans=feature)
    source = stored(kind, [{"text": "Near Leith", "spans": spans}], tmp_path, features=features)
    (example,) = tk.read(source)
    assert (example.spans, example.span_labels) == ([(5, 10)], ["LOC"])


def test_a_folder_of_several_splits_names_them(tmp_path):
    part = datasets.Dataset.from_list([{"text": "a"}])
    datasets.DatasetDict(train=part, test=part).save_to_disk(tmp_path)
    with pytest.raises(tk.InputError, match=r"several splits.*test.*train"):
        tk.read(tmp_path)


def test_a_column_that_is_set_aside_is_not_loaded(tmp_path):
    """Its bytes are damaged, so loading it would fail."""
    import pyarrow.parquet

    path = tmp_path / "a.parquet"
    pd.DataFrame({"text": ["a"], "notes": ["x" * 99]}).to_parquet(path)
    column = pyarrow.parquet.ParquetFile(path).metadata.row_group(0).column(1)
    content, start = bytearray(path.read_bytes()), column.dictionary_page_offset
    content[start : start + 20] = b"\xff" * 20
    path.write_bytes(content)
    with pytest.raises(tk.InputError, match="not whole Parquet"):
        list(tk.read(path))
    (example,) = tk.read(path, fields={"notes": None})
    assert example.text == "a" and example.origin.unread == (("notes", ""),)


@pytest.mark.parametrize("ending", ["gz", "xz", "bz2", "zst"])
def test_compressed_files(ending, tmp_path):
    with xopen(tmp_path / f"a.csv.{ending}", "wt", threads=0) as file:
        file.write("id,text\n" + "".join(f"{n},Zoë {n}\n" for n in range(500)))
    assert [x.text for x in tk.read(tmp_path / f"a.csv.{ending}")][499] == "Zoë 499"
    content = (tmp_path / f"a.csv.{ending}").read_bytes()
    (tmp_path / f"cut.csv.{ending}").write_bytes(content[: len(content) // 2])
    with pytest.raises(tk.InputError, match="damaged"):
        list(tk.read(tmp_path / f"cut.csv.{ending}"))


@pytest.mark.parametrize("module", [lzma, bz2])
def test_compression_shows_without_its_ending(module, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(module.compress(b'{"text": "a"}\n'))
    assert [example.text for example in tk.read(tmp_path / "a.jsonl")] == ["a"]


@pytest.mark.parametrize(
    ("direction", "expected"), [("right", ["ab"]), ("left", ["ba"]), ("bi", ["ab", "ba"])]
)
def test_label_studios_directions(direction, expected):
    results = [
        {"id": x, "type": "labels", "value": {"start": n, "end": n + 1, "labels": ["X"]}}
        for x, n in (("a", 0), ("b", 2))
    ]
    results.append({"type": "relation", "from_id": "a", "to_id": "b", "direction": direction})
    (example,) = tk.read([{"data": {"text": "a b"}, "annotations": [{"result": results}]}])
    assert [example.text[h[0]] + example.text[t[0]] for h, t, _ in example.relations] == expected


def test_a_table_with_a_word_in_each_row_is_read_by_sentence():
    columns = {"sentence_id": [0, 0, 1], "words": ["Mira", "left", "Leith"]}
    frame = pd.DataFrame(columns | {"labels": ["B-PER", "O", "B-LOC"]})
    for source in frame, datasets.Dataset.from_pandas(frame):
        read = [(x.words, x.labels, x.line) for x in tk.read(source)]
        assert read == [(["Mira", "left"], ["B-PER", "O"], 0), (["Leith"], ["B-LOC"], 2)]
    with pytest.raises(tk.InputError, match="row 0: The word has no 'sentence_id'"):
        list(tk.read(frame.assign(sentence_id=None)))
    senses = pd.DataFrame({"word": ["bank", "bank"], "sentence": ["A bank", "The bank"]})
    assert [x.text for x in tk.read(senses)] == ["A bank", "The bank"]
    whole = pd.DataFrame({"sentence_id": [0, 1], "tokens": [["a", "b"], ["c"]]})
    assert [x.words for x in tk.read(whole)] == [["a", "b"], ["c"]]


def test_tags_beside_a_text_are_its_words_and_classes_are_not():
    (tagged, classed) = tk.read([{"text": "Mira left", "labels": x} for x in ("B-PER O", ["a"])])
    assert (tagged.words, tagged.labels, classed.labels) == (["Mira", "left"], ["B-PER", "O"], None)


# Like Mistral's v3: a tool's result is followed by its other fields, and the answer has no header.
FIELDS_AFTER = (
    "{% for m in messages %}{% if m.role == 'user' %}[INST]{{ m.content }}[/INST]"
    "{% elif m.role == 'tool' %}[TOOL_RESULTS]{\"content\": {{ m.content }}"
    "{% for key in m if key not in ('role', 'content') %}, \"{{ key }}\": {{ m[key] | tojson }}"
    "{% endfor %}}[/TOOL_RESULTS]"
    "{% else %}{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}{{ eos_token }}"
    "{% endif %}{% endfor %}"
)


@pytest.mark.parametrize(
    "fields",
    [{}, {"tool_call_id": "abc123def"}, {"name": 'a "b"', "status": "ok"}, {"name": '"}[/TOOL'}],
)
def test_no_field_of_a_tools_result_is_trained(fields, load):
    chat = [ASKED, calling({}), {"role": "tool", "content": "six", **fields}, ANSWERED]
    (text,) = trained(tk.encode_chats(load("smol"), chat, template=FIELDS_AFTER))
    assert text.split("<|im_end|>")[1:] == ["The blue one.", ""]


@needs_trl
@pytest.mark.parametrize("spelled", ["@90417:7(x)90417@", "@90417:0()90417@ @90418:9()90418@"])
def test_text_that_spells_the_locating_mark(spelled):
    tool = {"type": "function", "function": TOOLS[0]["function"] | {"description": spelled}}
    chat = [user(spelled), calling({"port": spelled}), RESULT, ANSWERED]
    result = under("qwen2_5")(chat, tools=[tool])
    assert trained(result)[0].count(spelled) == 1 and not kinds(result)


def test_examples_with_other_types_or_names_differ():
    for field in "span_labels", "label_names", "clusters":
        one, other = ({field: [x if field != "clusters" else [(0, len(x))]]} for x in ("A", "BB"))
        assert tk.Example(text="a", **one) != tk.Example(text="a", **other)
