"""Quotes in tables, and tables with a word in each row."""

import pandas as pd
import pytest

import toolkit as tk


def test_a_table_of_one_column_merges_no_rows_at_a_quote(content):
    table = 'text\n"Open quote here\nsecond row\nit was 5"\nfourth\n'
    with pytest.raises(tk.InputError, match=r"line 2: .*one row or several"):
        content("a.tsv", table)
    assert len(content("a.tsv", table.removeprefix("text\n"), format="text")) == 4
    texts = [x.text for x in content("a.tsv", 'text\n"Yes" or no\n"a ""b"""\nit was 5"\n')]
    assert texts == ['"Yes" or no', 'a "b"', 'it was 5"']


def test_a_blank_line_between_unquoted_rows_merges_none(content):
    with pytest.raises(tk.InputError, match="one row or several"):
        content("a.tsv", 'id\ttext\n1\t"Open\n\n2\tit was 5"\n')


def test_unquoted_rows_may_end_in_a_tab(content):
    examples = content("a.tsv", 'id\ttext\n1\t"Open\t\n2\tit was 5"\t\n')
    assert [x.text for x in examples] == ['"Open', 'it was 5"']


def test_indented_code_in_a_quoted_cell_is_one_row(content):
    (example,) = content("a.tsv", 'id\ttext\n1\t"def f():\n\treturn 1"\n')
    assert example.text == "def f():\n\treturn 1"


def test_a_quote_that_is_never_closed_ends_the_file_with_its_line(save, load):
    report = tk.audit(load("cased"), save("a.csv", 'id,text\n1,a\n2,"b\n3,c\n'))
    (bad,) = report.bad_records
    assert report.lengths == {3: 1}
    assert "The rest is unread" in bad.message and "line 3: A quoted cell" in bad.message


@pytest.mark.parametrize("column", ["word", "words"])
@pytest.mark.parametrize("numbers", [[1, 1, 2], [1, None, 2]])
def test_a_word_may_hold_spaces(column, numbers, tmp_path):
    words = ["In", "Ho Chi Minh", "Ha Noi"]
    frame = pd.DataFrame({"sentence_id": numbers, column: words, "tag": ["O", "B-LOC", "B-LOC"]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in frame, tmp_path / "a.csv":
        read = [(x.words, x.labels) for x in tk.read(source)]
        assert read == [(["In", "Ho Chi Minh"], ["O", "B-LOC"]), (["Ha Noi"], ["B-LOC"])]


def test_a_source_beside_each_word_is_no_tag(content):
    (example,) = content("a.csv", "sentence_id,word,pos,source\n1,Go,VB,blog\n1,on,RP,blog\n")
    assert example.origin.unread == (("pos", "tags"), ("source", ""))


@pytest.mark.parametrize("numbers", [[1, 2], [1, 1]])
def test_a_column_of_words_may_hold_sentences(numbers):
    columns = {"words": ["Mira left", "Go"], "labels": ["B-PER O", "O"]}
    frame = pd.DataFrame({"sentence_id": numbers} | columns)
    assert [x.words for x in tk.read(frame)] == [["Mira", "left"], ["Go"]]


def test_tagged_words_with_spaces_are_not_taken_for_examples(content):
    table = "tokens\tner_tags\nIn\tO\nHo Chi Minh\tB-LOC\n\nOslo\tB-LOC\n"
    with pytest.raises(tk.InputError, match='format="bio"'):
        content("a.tsv", table)
    assert content("a.tsv", table, format="bio")[0].words == ["In", "Ho Chi Minh"]
