import datasets
import numpy as np
import pandas as pd
import pytest

import toolkit as tk


def one(record, **fields):
    (example,) = tk.read([record], fields=fields)
    return example


RECORDS = [
    {"id": 7, "tokens": ["Ada", "isn't", "in"], "ner_tags": [1, 0, 0]},
    {"id": 8, "tokens": ["Hi"], "ner_tags": [0]},
]


@pytest.mark.parametrize(
    "make",
    [
        list,
        iter,
        pd.DataFrame,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).with_format("pandas"),
        lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
        lambda rows: datasets.Dataset.from_list(rows).to_pandas(),
    ],
)
def test_frames_and_datasets_work_in_place_of_a_file(make):
    first, second = tk.read(make(RECORDS))
    assert first == tk.Example(
        text="Ada isn't in",
        words=["Ada", "isn't", "in"],
        word_spans=[(0, 3), (4, 9), (10, 12)],
        sentences=[["Ada", "isn't", "in"]],
        labels=[1, 0, 0],
        line=0,
    )
    assert second.line == 1


@pytest.mark.parametrize("array", [list, np.array])
def test_lists_survive_a_round_trip_through_csv(tmp_path, array):
    frame = pd.DataFrame(RECORDS)
    frame[["tokens", "ner_tags"]].map(array).to_csv(tmp_path / "x.csv")
    for source in (tmp_path / "x.csv", pd.read_csv(tmp_path / "x.csv")):
        first, _ = tk.read(source)
        assert (first.words, first.labels) == (["Ada", "isn't", "in"], [1, 0, 0])


def test_digits_in_a_cell_are_ids_and_digits_in_quotes_are_names():
    assert one({"words": "a b", "labels": "3 -100"}).labels == [3, -100]
    assert one({"words": "a b", "labels": ["3", "4"]}).labels == ["3", "4"]


@pytest.mark.parametrize(
    "spans",
    [
        [[4, 7]],
        [(4.0, "7", "PER")],
        [{"start": 4, "end": 7, "text": "Ada"}],
        [{"start_position": 4, "end_position": 7, "entity_value": "Ada"}],
        {"start": [4], "end": [7]},
        np.array([[4, 7]]),
        "[(4, 7)]",
    ],
)
def test_spellings_of_spans(spans):
    assert one({"text": "Hi, Ada", "entities": spans}).spans == [(4, 7)]


@pytest.mark.parametrize(
    "relations",
    [
        [[[0, 2], [4, 7], "to"]],
        [[0, 2, 4, 7, "to"]],
        {"(0, 2)": {"(4, 7)": "to"}},
        [{"head": {"start": 0, "end": 2}, "tail": [4, 7], "label": "to"}],
        [{"from_id": 10, "to_id": 11, "type": "to"}],
    ],
)
def test_spellings_of_relations(relations):
    entities = [{"id": 10, "start": 0, "end": 2}, {"id": 11, "start": 4, "end": 7}]
    example = one({"text": "Hi, Ada", "entities": entities, "relations": relations})
    assert example.relations == [((0, 2), (4, 7), "to")]


def test_words_are_found_in_the_text_only_when_they_spell_it():
    assert one({"text": "Don't  go", "words": ["Do", "n't", "go"]}).word_spans == [
        (0, 2),
        (2, 5),
        (7, 9),
    ]
    assert one({"text": "Don't go", "words": ["do", "not", "go"]}).word_spans is None


def test_clusters_name_their_last_word_and_mentions_the_next():
    sentences = [["Ada", "Lee"], ["She"]]
    assert one({"sentences": sentences, "clusters": [[[2, 2], [0, 1]]]}).mentions == [
        (0, 2),
        (2, 3),
    ]
    assert one({"sentences": sentences, "mentions": [[0, 2]]}).mentions == [(0, 2)]


def test_fields_can_be_named_or_left_out():
    record = {"text": "no", "Review": "Hi", "entities": {"urls": 3}}
    assert one(record, text="review", spans=None) == tk.Example(text="Hi", line=0)
    assert one({"text": ["a", "b"]}, words="text").text == "a b"


def test_a_class_label_is_not_a_word_label():
    assert one({"text": "Good film", "labels": [1, 4]}).labels is None


@pytest.mark.parametrize(
    ("record", "fields", "cause"),
    [
        ({"review": "a"}, {}, r"\['review'\]"),
        ({"text": "a"}, {"spans": "pii"}, "no field 'pii'"),
        ({"text": "a", "y": [1]}, {"labels": "y"}, "need the record's words"),
        ({"text": 3}, {}, "text is 3"),
        ({"text": float("nan")}, {}, "text is missing"),
        ({"words": ["a", None]}, {}, "words is None"),
        ({"words": "['a' 'b' ... 'z']"}, {}, "words are"),
        ({"words": ["a", "b"], "tags": ["O"]}, {}, "2 words and 1 label"),
        ({"words": ["a", "b"], "tags": ["O", 1]}, {}, "all names"),
        ({"text": "abc", "spans": [[1, 4]]}, {}, "from 1 to 4, in 3 characters"),
        ({"text": "abc", "spans": [[0.5, 2]]}, {}, "whole numbers"),
        ({"text": "abc", "spans": [{"start": 0, "end": 1, "text": "b"}]}, {}, "quotes .withheld"),
        ({"text": "abc", "relations": [[0, 1, "r"]]}, {}, "for a span"),
        (7, {}, "record is 7"),
    ],
)
def test_bad_records_name_their_row(record, fields, cause):
    with pytest.raises(tk.InputError, match=f"row 0: .*{cause}"):
        one(record, **fields)


def test_a_dataset_of_splits_asks_for_one():
    with pytest.raises(tk.InputError, match="Choose one split"):
        tk.read(datasets.DatasetDict(train=datasets.Dataset.from_list(RECORDS)))
