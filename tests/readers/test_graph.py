import gzip
import os
import time

import numpy as np
import pandas as pd
import pytest

import toolkit as tk
from toolkit.readers import graph

TRIPLES = [("ice cream", "IsA", "dessert"), ("cat", "Likes", "ice_cream"), ("cat", "IsA", "pet")]


def found(text, triples=TRIPLES, **options):
    relations = tk.find_relations(text, triples, **options)
    return [(text[slice(*head)], name, text[slice(*tail)]) for head, tail, name in relations]


def test_concepts_match_in_any_case_and_spacing():
    assert tk.find_relations("Ice cream is a dessert.", TRIPLES) == [((0, 9), (15, 22), "IsA")]
    assert found("The CAT's ice\n cream") == [("CAT", "Likes", "ice\n cream")]


def test_concepts_match_only_whole_words():
    assert found("A catalogue of pets, a bobcat, a carpet, nice cream, a dessert") == []
    assert found("कि किताब", [("क", "r", "किताब"), ("कि", "s", "किताब")]) == [("कि", "s", "किताब")]


def test_offsets_survive_letters_that_change_length_with_case():
    triples = [("strasse", "In", "istanbul"), ("café", "In", "istanbul")]
    assert found("Straße, İstanbul, cafe\u0301", triples) == [
        ("Straße", "In", "İstanbul"),
        ("cafe\u0301", "In", "İstanbul"),
    ]


def test_scripts_without_spaces():
    assert found("我的猫是宠物。", [("猫", "IsA", "宠物")]) == [("猫", "IsA", "宠物")]


def test_every_pair_of_mentions_is_related_once():
    assert len(found("cat, pet, cat, pet", TRIPLES * 2)) == 4
    assert found("cat", [("cat", "Is", "cat")]) == []


def test_frames_are_read_by_column_name():
    frame = pd.DataFrame(TRIPLES, columns=["Subject", "Predicate", "Object"]).iloc[:, ::-1]
    for triples in (frame, frame.to_dict("records"), pd.DataFrame(TRIPLES)):
        assert found("pet cat", triples) == [("cat", "IsA", "pet")]


def test_conceptnet_file_and_its_languages(save):
    lines = (
        "/a/[1]\t/r/IsA\t/c/en/cat/n\t/c/en/pet\t{}\n/a/[2]\t/r/Synonym\t/c/en/cat\t/c/fr/chat\t{}"
    )
    path = save("assertions.csv.gz", gzip.compress(lines.encode()))
    assert found("cat pet chat", path) == [("cat", "IsA", "pet"), ("cat", "Synonym", "chat")]
    assert found("cat pet chat", path, language="en") == [("cat", "IsA", "pet")]
    with pytest.raises(tk.InputError, match="language 'english'"):
        found("cat", path, language="english")


def test_the_published_conceptnet_file(data):
    relations = found("The test was a breeze.", data / "conceptnet/assertions.csv", language="en")
    assert ("test", "Antonym", "breeze") in relations


def test_many_texts_give_a_list_for_each():
    texts = ["cat pet", tk.Example(text="No."), "Ice cream is a dessert."]
    each = [tk.find_relations(text, TRIPLES) for text in texts]
    for given in texts, iter(texts), pd.Series(texts), tk.read(texts):
        assert tk.find_relations(given, TRIPLES) == each
    assert tk.find_relations([], TRIPLES) == []


def test_what_read_gives_for_conceptnet_is_the_same_graph(save):
    lines = "/a/[1]\t/r/IsA\t/c/en/café/n\t/c/en/small_shop\n/a/[2]\t/r/Is\t/c/en/café\t/c/fr/bar"
    corpus = tk.read(save("graph.csv", lines.encode("cp1252")), encoding="cp1252")
    text = "A café is a small shop or a bar."
    both = [("café", "IsA", "small shop"), ("café", "Is", "bar")]
    assert found(text, corpus) == found(text, list(corpus)) == both
    assert found(text, corpus, language="en") == both[:1]
    with pytest.raises(tk.InputError, match="which language"):
        found(text, list(corpus), language="en")


def test_a_word_matches_as_written_and_by_its_lemma():
    def singular(word):
        return word.removesuffix("s")

    triples = [("bee", "Makes", "honey"), ("bees", "Makes", "honey"), ("glass jar", "Has", "honey")]
    text = "Bees put honey in glass jars."
    assert found(text, triples[::2]) == []
    expected = [("Bees", "Makes", "honey"), ("glass jars", "Has", "honey")]
    assert found(text, triples[::2], lemma=singular) == expected
    assert found(text, triples, lemma=singular) == expected
    for lemma, cause in ("s", "Give a function"), ({"bees": "bee"}.get, "gave None for 'put'"):
        with pytest.raises(tk.InputError, match=cause):
            found(text, triples, lemma=lemma)


def test_a_text_past_the_limit_of_a_record_is_refused():
    with pytest.raises(tk.InputError, match="Text 1: The record is longer than the limit"):
        tk.find_relations(["cat", "a" * 20_000_001], TRIPLES)


FORMS = {
    "tuples": list,
    "lists": lambda rows: [list(row) for row in rows],
    "records": lambda rows: [{"head": a, "relation": b, "tail": c} for a, b, c in rows],
    "array": np.array,
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_graph_is_indexed_again_only_when_a_triple_is_replaced(form, monkeypatch):
    built, index = [], graph._Graph
    monkeypatch.setattr(graph, "_indexed", [])
    monkeypatch.setattr(graph, "_Graph", lambda *given: built.append(1) or index(*given))
    triples = FORMS[form]([(f"a{n}", "old", f"b{n}") for n in range(2000)])
    assert found("a7 b7", triples) == found("b7 a7", triples) == [("a7", "old", "b7")]
    assert len(built) == 1
    if form == "tuples":
        triples[7] = "a7", "new", "b7"
    elif form == "frame":
        triples.iloc[7, 1] = "new"
    else:
        triples[7]["relation" if form == "records" else 1] = "new"
    assert found("a7 b7", triples) == [("a7", "new", "b7")]


def test_an_iterator_serves_many_texts():
    triples = iter(TRIPLES)
    assert found("cat pet", triples) == found("pet cat", triples) == [("cat", "IsA", "pet")]


@pytest.mark.parametrize("clock_step", [0, 2])
def test_a_file_that_keeps_its_size_and_date_is_read_again(save, monkeypatch, clock_step):
    monkeypatch.setattr(graph, "_CLOCK_STEP", clock_step)
    for name in "IsA", "Has":
        path = save("graph.csv", f"/a/[1]\t/r/{name}\t/c/en/cat\t/c/en/pet\n")
        os.utime(path, (0, 0))
        assert found("cat pet", path) == [("cat", name, "pet")]
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("text", "triples", "cause"),
    [
        ([["a"]], TRIPLES, "Text 0 is"),
        (None, TRIPLES, "Give a string"),
        ("a", [tk.Example(text="cat")], "no text with relations"),
        ("a", [("a", "b")], "Triple 0"),
        ("a", ["cat"], "Triple 0"),
        ("a", pd.DataFrame([("a", None, "b")]), "Triple 0"),
        ("a", pd.DataFrame(TRIPLES, columns=list("xyz")), "head, relation, tail"),
        ("a", "absent.csv", "no file"),
        ("a", None, "triples is None"),
    ],
)
def test_bad_input(text, triples, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.find_relations(text, triples)
