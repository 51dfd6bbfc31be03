"""A file as people save it reads as the clean one does, or is refused with the cause."""

import gzip
import json

import pytest

import toolkit as tk
from toolkit.core.example import BadRecord
from toolkit.core.limits import MAX_RECORD

WAYS = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("way", WAYS)
def test_encodings_and_line_ends(sample, content, way):
    name, text = sample
    assert content(name, WAYS[way](text)) == content(name, text) != []


def test_names_and_blank_lines(sample, content):
    name, text = sample
    clean = content(name, text)
    assert content(f"{name}.gz", gzip.compress(text.encode())) == clean
    if name != "d.txt":  # brat's text is one record, to which blank lines belong.
        for changed in (text.rstrip("\n"), f"\n{text}\n \n\n"):
            assert content(name.upper(), changed) == clean


def test_another_encoding_is_named_and_never_guessed(sample, content, save):
    name, text = sample
    clean = content(name, text)
    with pytest.raises(tk.InputError, match=r"line \d+: The byte 0xe[b8].*encoding="):
        content(name, text.encode("cp1252"))
    save(
        "d.ann",
        "T1\tPerson 7 10\tZoë\nT2\tPerson 15 22\tAda Lee\nR1\tMet A:T1 B:T2".encode("cp1252"),
    )
    assert content(name, text.encode("cp1252"), encoding="cp1252") == clean


@pytest.mark.parametrize(
    "table",
    [
        "id;text\n1;a, b\n2;c\n",
        "id\ttext\n1\ta, b\n2\tc\n",
        "id|text\n1|a, b\n2|c\n",
        'ID, Text \n1, "a, b"\n2, c\n',
        "sep=;\nid;text\n1;a, b\n2;c\n",
        'My corpus,\n\nid,text,\n1,"a, b",\n,,\n\n2,c\n',
        'id,text\n1,"a, b"\n\ufeffid,text\n2,c\n',
        'text\n"a, b"\nc',
    ],
)
def test_tables(content, table):
    assert [example.text for example in content("x.csv", table)] == ["a, b", "c"]


def test_a_text_that_spells_the_header_is_kept(content):
    assert [example.text for example in content("x.csv", "text\ntext\n")] == ["text"]


def test_a_table_with_no_header_needs_a_column_number(content):
    table = "1,first\n2,text\n3,third\n"
    with pytest.raises(tk.InputError, match=r"line 2: .*full row"):
        content("x.csv", table)
    assert [e.text for e in content("x.csv", table, fields={"text": 1})] == [
        "first",
        "text",
        "third",
    ]


def test_quotes_in_a_tab_separated_file_may_be_text(content):
    rows = ['"Stop, he said', 'and then"', '"Yes" or "no"', '"open']
    table = "text\tlabel\n" + "".join(f"{row}\t1\n" for row in rows)
    assert [example.text for example in content("x.tsv", table)] == rows
    assert content("x.tsv", 'text\tlabel\n"two\n""lines"""\t1\n')[0].text == 'two\n"lines"'


def test_offsets_after_a_converted_line_break_are_checked_or_refused(content):
    span = '""start"": 4, ""end"": 7'
    (example,) = content(
        "x.csv", f'text,spans\r\n"Hi,\r\nAda","[{{{span}, ""text"": ""Ada""}}]"\r\n'
    )
    assert (example.text, example.spans) == ("Hi,\nAda", [(4, 7)])
    with pytest.raises(tk.InputError, match="Windows line breaks"):
        content("x.csv", f'text,spans\r\n"Hi,\r\nAda","[{{{span}}}]"\r\n')


def test_a_cell_may_hold_a_whole_book(content):
    assert len(content("x.csv", "text\n" + "word " * 200_000)[0].text) == 1_000_000


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("x.txt", "a\n", "\nb\n"),
        ("x.jsonl", '"a"\n"', '"\n"b"\n'),
        ("x.csv", "text\na\n", "\nb\n"),
        ("x.bio", "a\tO\nb\tO\n\n", "\tO\nc\tO\n\nd\tO\n"),
        ("x.bio", "a\tO\nb\tO\n\n", "\tO\nc" * 2_000_000 + "\tO\n\nd\tO\n"),
    ],
    ids=["text", "jsonl", "csv", "bio", "bio, far past"],
)
def test_a_record_past_the_size_limit_is_refused(save, name, before, after):
    first, bad, last = tk.read(save(name, before + "x" * (MAX_RECORD + 9) + after))._records_()
    assert "limit of 20,000,000 characters" in bad.message
    assert len(last.text) == 1 and first.text.startswith("a")


def test_an_endless_json_string_is_refused(content):
    with pytest.raises(tk.InputError, match=r"line 2: .*limit of 20,000,000"):
        content("x.json", '["a",\n"' + "x" * 2 * MAX_RECORD)


@pytest.mark.parametrize("name", ["x.json", "x.jsonl"])
def test_the_nesting_limit(content, name):
    def nested(depth):
        return '{"text": "a", "extra": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert content(name, nested(100))[0].text == "a"
    for depth in (101, 200_000):
        with pytest.raises(tk.InputError, match="limit of 100 levels"):
            content(name, nested(depth))


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("x.csv", b"PK\x03\x04....", {}, "workbook"),
        ("x.txt.gz", gzip.compress(b"hello\n" * 99, mtime=0)[:-9], {}, "it is damaged"),
        ("x.txt", "hello".encode("utf-16")[:-1], {}, "cannot be decoded"),
        ("x.xml", "<a>hello</a>", {}, "Give format="),
        ("x.csv", "```csv\ntext\na\n```\n", {}, "code fence"),
        ("x.csv", "id,review\n1,a\n", {}, r"\['id', 'review'\].*fields="),
        ("x.csv", "text,Text\na,b\n", {}, "same name"),
        ("x.json", '[{"text": "a"},\n{"text": "b"}', {}, "line 2: .*end of the file"),
        ("x.json", '{"data": [{"text": "a"}], "test": [{"text": "b"}]}', {}, "more records"),
        ("x.ann", "", {}, r"needs a \.txt"),
        ("x.txt", "a", {"format": "xml"}, "format is 'xml'"),
        ("x.txt", "a", {"encoding": "klingon"}, "encoding is 'klingon'"),
        ("x.txt", "a", {"fields": {"text": "body"}}, "cannot be chosen"),
        ("x.csv", "a", {"fields": {"txet": "body"}}, "'txet'"),
    ],
)
def test_files_that_cannot_be_read_say_why(content, name, text, options, cause):
    with pytest.raises(tk.InputError, match=cause):
        content(name, text, **options)


def test_a_missing_file_is_refused_at_the_call(tmp_path):
    with pytest.raises(tk.InputError, match="no regular file"):
        tk.read(tmp_path / "absent.csv")


def test_reading_is_lazy_and_can_be_repeated(save):
    corpus = tk.read(save("x.jsonl", json.dumps({"text": "a"}) + "\nbroken\n"))
    assert next(iter(corpus)).text == next(iter(corpus)).text == "a"
    assert isinstance(list(tk.read(corpus)._records_())[1], BadRecord)
