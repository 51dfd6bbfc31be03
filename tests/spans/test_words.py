"""Tagged words: windows, entities, scores, and checks of their annotations."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import scheme as seqeval_schemes
from seqeval.metrics import classification_report

import toolkit as tk
from tests.support import kinds, rerun

WORDS, LABELS, NAMES = tk.samples.WORDS, tk.samples.LABELS, tk.samples.LABEL_NAMES
SEQEVAL = {"BI": "IOB2", "BIES": "IOBES", "BILU": "BILOU"}


def on_first_subwords(result, tags):
    """B×T predictions that give each word its tag."""
    predictions = torch.zeros_like(result.input_ids)
    for row, own in enumerate(tags):
        ids = torch.tensor([result.label_names.index(tag) for tag in own])
        predictions[row, result.first_subword[row, : len(own)]] = ids
    return predictions


@pytest.mark.parametrize("letters", SEQEVAL)
@pytest.mark.parametrize("seed", range(5))
def test_the_score_is_seqevals_strict_one(load, letters, seed):
    chance, names = random.Random(seed), ["O", *(f"{a}-{b}" for b in "XY" for a in letters)]
    gold = [["B-X", *chance.choices(names, k=chance.randint(1, 12))] for _ in range(60)]
    predicted = [[x if chance.random() < 0.8 else chance.choice(names) for x in y] for y in gold]
    words = [chance.choices(WORDS, k=len(row)) for row in gold]
    result = tk.align_words(load("cased"), words, labels=gold, label_names=names)
    score = result.score(on_first_subwords(result, predicted))
    scheme = getattr(seqeval_schemes, SEQEVAL[letters])
    theirs = classification_report(gold, predicted, mode="strict", scheme=scheme, output_dict=True)
    ours = score.to_frame().set_index("type").rename(columns={"f1": "f1-score"})
    for name in "X", "Y", "all types":
        assert dict(ours.loc[name]) == pytest.approx(theirs.get(name, theirs["micro avg"]))
    assert score.f1 == pytest.approx(theirs["micro avg"]["f1-score"])


def test_each_kind_of_error_opens_with_gold_above_prediction(load):
    words = ["Ann", "Lee", "saw", "Oslo", "and", "Rome", "on", "Monday"]
    gold = ["B-PER", "I-PER", "O", "B-LOC", "O", "B-LOC", "O", "O"]
    predicted = ["B-PER", "O", "O", "B-PER", "O", "O", "O", "B-LOC"]
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    result = tk.align_words(load("cased"), words, labels=gold, label_names=names)
    score = result.score(on_first_subwords(result, [predicted]))
    assert [tuple(mistake) for mistake in score.mistakes] == [
        ("boundary", 0, (0, 7, "PER"), (0, 3, "PER")),
        ("type", 0, (12, 16, "LOC"), (12, 16, "PER")),
        ("missed", 0, (21, 25, "LOC"), None),
        ("spurious", 0, None, (29, 35, "LOC")),
    ]
    assert [panel.title for panel in score.steps(3)[0].panels[-2:]] == ["Gold", "Predicted"]
    assert score.plot(example=1).axes


@pytest.mark.parametrize("family", ["cased", "roberta", "xlmr", "t5"])
@settings(max_examples=25)
@given(
    copies=st.lists(st.integers(0, 4), min_size=1, max_size=3),
    overlap=st.integers(0, 4),
    max_length=st.integers(14, 20),
    side=st.sampled_from(["left", "right"]),
)
def test_windows_keep_every_words_label(load, family, copies, overlap, max_length, side):
    words, labels = [WORDS * n for n in copies], [LABELS * n for n in copies]
    whole = tk.align_words(load(family), words, labels=labels, label_names=NAMES)
    cut = rerun(whole, overflow="window", max_length=max_length, overlap=overlap, padding_side=side)
    assert cut.input_ids.shape[1] <= max_length
    assert sorted(kinds(cut)) == sorted(kinds(whole))
    for how in "first", "last", "all":
        ours, theirs = cut.token_labels(how), whole.token_labels(how)
        assert ours[ours != -100].tolist() == theirs[theirs != -100].tolist()
        assert cut.word_labels(ours, how) == labels
    assert cut.entities(cut.token_labels()) == whole.entities(whole.token_labels())
    assert all(cut.steps(row) for row in range(len(cut)))


def test_a_tagger_of_all_subwords_closes_its_entities_on_the_last(load):
    names = ["O", *(f"{letter}-X" for letter in "BIES")]
    words, labels = ["Tórshavn", "to", "Old", "Hirtshals"], ["S-X", "O", "B-X", "E-X"]
    result = tk.align_words(load("cased"), words, labels=labels, label_names=names)
    assert result.entities(result.token_labels("all")) == [[(0, 8, "X"), (12, 25, "X")]]


def test_entities_count_characters(load):
    result = tk.align_words(load("roberta"), WORDS, labels=LABELS, label_names=NAMES)
    (found,) = result.entities(result.token_labels())
    assert [result.texts[0][a:b] for a, b, _ in found] == ["Tórshavn", "Hirtshals Harbour"]


@pytest.mark.parametrize(
    ("rows", "faults"),
    [
        (["B-X I-X O", "O I-X O"], 1),
        (["B-X I-Y O"], 1),
        (["I-X I-X B-X", "O I-Y O"], 0),  # IOB1 throughout
        (["B-X I-X O", "S-X O O"], 1),
        (["B-X E-X S-Y", "O E-X O"], 1),
        (["NOUN VERB I-X"], 0),
    ],
)
def test_illegal_orders_of_tags(load, rows, faults):
    labels = [row.split() for row in rows]
    result = tk.align_words(load("cased"), [["a", "b", "c"]] * len(rows), labels=labels)
    assert kinds(result) == ["illegal_tags"] * faults
    examples = [tk.Example(words=["a", "b", "c"], labels=row) for row in labels]
    assert tk.audit(load("cased"), examples).counts.get("illegal_tags", 0) == faults


def test_an_audit_remembers_the_scheme_of_earlier_records(load):
    names = ["O", "B-X", "I-X"]
    rows = [[1], *[[0]] * 5000, [2]]
    examples = [tk.Example(words=["a"], labels=row, label_names=names) for row in rows]
    assert tk.audit(load("cased"), examples).counts["illegal_tags"] == 1


def test_word_spans_must_spell_their_words(load):
    def found(words, text, spans):
        return kinds(tk.align_words(load("cased"), words, text=text, word_spans=spans))

    assert "word_misplaced" in found(["Ann", "ran"], "Ann ran", [(0, 2), (4, 6)])
    assert "word_misplaced" not in found(["in", "dem"], "im", [(0, 2), (0, 2)])
    assert not found(["-LRB-", "``", "Hi"], '( " Hi', [(0, 1), (2, 3), (4, 6)])


def test_a_pair_is_not_taken_as_two_words_in_silence(load):
    pair = ["How many people live in Berlin?", "Berlin has 3.5 million people."]
    assert kinds(tk.align_words(load("cased"), pair)) == ["pair_as_words"]
    assert not tk.align_words(load("cased"), ["New York City", "Los Angeles"]).findings


@pytest.mark.parametrize("as_given", [list, " ".join])
def test_relations_in_words_equal_those_in_characters(tokenizer, as_given):
    words = ["Honeybees", "carry", "pollen", "grains"]
    by_word = tk.relation_matrices(
        tokenizer, as_given(words), [((0, 1), (2, 4), "carry")], unit="words"
    )
    by_char = tk.relation_matrices(tokenizer, " ".join(words), [((0, 9), (16, 29), "carry")])
    assert by_word.dense().tolist() == by_char.dense().tolist()
    assert not by_word.findings
    matrix = by_word.steps()[4].panels[-1]
    assert list(matrix.rows.labels) == words
    assert matrix.kinds(range(4), range(4)).tolist() == [[0, 0, 1, 1], *[[0] * 4] * 3]


def test_word_numbers_given_as_characters_are_a_finding(load):
    result = tk.relation_matrices(load("cased"), "Dogs chase cats", [((0, 1), (2, 3), "chase")])
    assert set(kinds(result)) == {"span_cuts_token"}
    assert "unit='words'" in result.findings[0].message


def test_an_edit_keeps_the_words_of_a_relation_matrix(load):
    words = {"words": ["do", "n't"], "word_spans": [(0, 2), (2, 5)]}
    example = tk.Example(text="don't", relations=[((0, 2), (2, 5), "neg")], **words)
    result = tk.relation_matrices(load("gpt2"), example)
    edited = result.edit("add_relation", 0, [(2, 5), (0, 2)], "back")
    assert "span_cuts_token" not in kinds(edited)
    assert edited.steps()[4].title == "By word"


@pytest.mark.parametrize("how", ["first", "last", "all"])
@pytest.mark.parametrize(("max_length", "overlap"), [(4, 0), (4, 1), (5, 0), (5, 2), (6, 3)])
def test_a_word_that_a_window_cuts_keeps_its_labels(load, how, max_length, overlap):
    words = ["was", "unscathed", "a", "Wojciechowski"]
    names = ["O", "B-X", "I-X", "E-X", "S-X"]
    options = {"labels": ["O", "S-X", "O", "S-X"], "label_names": names}
    whole = tk.align_words(load("cased"), words, **options)
    cut = tk.align_words(
        load("cased"), words, overflow="window", max_length=max_length, overlap=overlap, **options
    )
    labels, expected = cut.token_labels(how), whole.token_labels(how)
    assert labels[labels != -100].tolist() == expected[expected != -100].tolist()
    assert cut.word_labels(labels, how) == [options["labels"]]
    assert "word_cut" in {finding.kind for finding in cut.findings}

    pooling = "mean" if how == "all" else how
    vectors = cut.pool(cut.input_ids[..., None].float(), pooling)[cut.first_subword != -100]
    assert vectors.tolist() == whole.pool(whole.input_ids[..., None].float(), pooling)[0].tolist()
