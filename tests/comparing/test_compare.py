import pytest

import toolkit as tk


def test_tokenizers_line_up_over_the_same_words(load):
    report = tk.compare_tokenizers({"bert": load("cased"), "gpt2": load("gpt2")}, "a heron, 🧬")
    table = report.steps()[1].panels[-1].columns
    assert table["word"] == ["a", "heron", ",", "🧬"]
    assert list(table["bert"]) == [("a",), ("hero", "##n"), (",",), ("[UNK]",)]
    assert table["gpt2"][1] == ("␣her", "on")
    bert, gpt2 = report.to_frame().to_dict("records")
    assert (bert["subwords_per_word"], bert["unknown_rate"]) == (5 / 4, 1 / 5)
    assert (gpt2["subwords"], gpt2["unknown"]) == (len(load("gpt2").encode("a heron, 🧬")), 0)
    assert [(f.message[:5], f.place.chars) for f in report.findings] == [("bert:", (9, 10))]


@pytest.mark.parametrize(
    ("given", "examples", "words"),
    [
        (["a", "b"], 1, 2),
        ([["a"], ["b", "c"]], 2, 3),
        (tk.Example(text="a, b"), 1, 3),
        ("a " * 600, 1, 600),
        ("", 1, 0),
        ([], 0, 0),
    ],
)
def test_every_form_of_input(load, given, examples, words):
    report = tk.compare_tokenizers([load("cased"), load("cased")], given)
    assert report.to_frame().words.tolist() == [words] * 2
    assert report.to_frame().tokenizer.tolist() == ["bert-base-cased (1)", "bert-base-cased (2)"]
    assert len(report.steps(max(examples - 1, 0))) == 3 * bool(examples)


def test_no_tokenizers_is_refused():
    with pytest.raises(tk.InputError, match="at least one"):
        tk.compare_tokenizers([], "a")
