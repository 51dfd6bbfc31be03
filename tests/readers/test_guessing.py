"""A file is read as it was meant, or refused; it is never misread in silence."""

import pytest

import toolkit as tk
from tests.support import TOKENIZERS, cases, plain


@cases("files")
def test_reference_case(case, save, load):
    path = save(case["name"], case["content"])
    if "read" in case:
        try:
            examples = list(tk.read(path))
        except tk.InputError as error:
            assert case.get("may_refuse") and "format=" in str(error)
        else:
            found = {name: [plain(getattr(x, name)) for x in examples] for name in case["read"]}
            assert found == case["read"]
    if "audit" in case:
        tokenizer = load(case.get("tokenizer", TOKENIZERS["cased"]))
        report = tk.audit(tokenizer, path, max_length=case.get("max_length"))
        warns = any(finding.severity != "info" for finding in report.findings)
        assert (warns or bool(report.bad_records)) == (case["audit"] == "warns")


@pytest.mark.parametrize(
    ("name", "text", "format", "count"),
    [
        ("a.conll", "Text\tNOUN\nme\tPRON\n", "bio", 1),
        ("a.tsv", "tokens\tner_tags\nAda\tB-PER\nsings\tO\n\nOslo\tB-LOC\n", "bio", 2),
        ("a.txt", "Ada PER\nsings O\n\nOslo LOC\n", "bio", 2),
        ("a.txt", "id,text\n1,Ada sings\n", "csv", 1),
        ("a.csv", "Great phone\ntext\nNice screen\n", "text", 3),
        ("a.csv", "Great phone\n\nNice screen, text, and sound\n", "text", 2),
        ("a.csv", "id,text,tag\n0,Ada,B-PER\n0,sings,O\n", "csv", 2),
    ],
)
def test_a_file_with_two_readings_is_read_once_its_format_is_named(
    content, name, text, format, count
):
    with pytest.raises(tk.InputError, match=f'format="{format}"'):
        content(name, text)
    assert len(content(name, text, format=format)) == count


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("a.txt", "Sentence\tO\nAda\tB-PER\n", ["O", "B-PER"]),
        ("a.tsv", "Words\tO\nAda\tB-PER\n", ["O", "B-PER"]),
        ("a.tsv", "#\tsource\t[2020]\n1\tAda\tB-PER\tB-X\n2\t#\tO\tO\n", ["B-PER", "O"]),
        ("a.conll", "#\tO\n1\tB-X\n", ["O", "B-X"]),
        ("a.conll", "1 Ada NNP B-NP B-PER\n2 sings VBZ B-VP O\n", ["B-PER", "O"]),
        ("a.conll", "Ada B-X B-PER\nsings O O\n", ["B-PER", "O"]),
    ],
)
def test_tagged_files_with_one_reading(content, name, text, labels):
    (example,) = content(name, text)
    assert example.labels == labels


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Good morning\nHello there\n"),
        ("a.txt", "Dear Ada, text me, soon\nYes, I will, today\n"),
        ("a.csv", "text,label\nGreat,1\nAwful,0\n"),
        ("a.csv", "My reviews\nid,text\n1,Great\n2,Awful\n"),
        ("a.csv", "words,labels\n['Hi'],['O']\n['Ada'],['B-PER']\n"),
    ],
)
def test_ordinary_files_are_not_refused(content, name, text):
    assert len(content(name, text)) == 2


@pytest.mark.parametrize(("opens", "closes"), [("(1(3", "3)1)"), ("(1|(3", "3)|1)")])
def test_coreference_brackets_need_no_bar(content, opens, closes):
    text = f"#begin document\nd 0 0 a {opens}\nd 0 1 b (2)(4)\nd 0 2 c {closes}\n#end document\n"
    assert content("a.conll", text)[0].mentions == [(0, 3), (0, 3), (1, 2), (1, 2)]
