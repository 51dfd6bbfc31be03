"""Labels keep their meaning from words to subwords, to the model, and back."""

import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoModelForTokenClassification

import toolkit as tk
from tests.models.zoo import WORDS, tiny
from tests.support import kinds

SCHEMES = {"BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IOE": "IIEE"}


def tags_of(runs, letters, suffixes):
    """Each run is (length, type); the type None is outside every entity."""
    begin, inside, end, single = letters
    for length, kind in runs:
        shape = single if length == 1 else begin + inside * (length - 2) + end
        yield from ("O" if kind is None else letter + suffixes[kind] for letter in shape)


@pytest.mark.parametrize("suffixes", [("-X", "-Y"), ("_X", "_Y"), ("", "")])
@pytest.mark.parametrize("scheme", SCHEMES)
@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(1, 3), min_size=1, max_size=3), st.sampled_from([None, 0, 1])
        ),
        min_size=1,
        max_size=4,
    )
)
def test_subwords_mark_the_entities_that_the_words_do(scheme, suffixes, runs):
    letters = SCHEMES[scheme]
    if "B" not in letters and not suffixes[0]:
        suffixes = ("-X", "-Y")
    names = ["O", *sorted({letter + suffix for letter in letters for suffix in suffixes})]
    words = ["#" * size for sizes, _ in runs for size in sizes]  # a token for each character
    labels = list(tags_of([(len(sizes), kind) for sizes, kind in runs], letters, suffixes))
    result = tk.align_words(
        WORDS, words, space_after=[False] * len(words), labels=labels, label_names=names
    )
    spread = result.token_labels("all")
    expected = tags_of([(sum(sizes), kind) for sizes, kind in runs], letters, suffixes)
    assert [names[number] for number in spread[0]] == list(expected)
    assert result.word_labels(spread, "all") == [labels]


def test_names_that_only_look_like_tags_repeat():
    result = tk.align_words(WORDS, ["###"], labels=["S"], label_names=["NP", "B", "S", "I", "E"])
    assert result.token_labels("all").tolist() == [[2, 2, 2]]


def test_a_missing_tag_is_named():
    result = tk.align_words(WORDS, ["##"], labels=["U-X"], label_names=["U-X", "B-X"])
    with pytest.raises(tk.InputError, match="continues as 'L-X'"):
        result.token_labels("all")


@pytest.mark.parametrize("width", [2, 4])
def test_scores_must_be_as_wide_as_the_names(width):
    result = tk.align_words(WORDS, ["#"], label_names=["O", "B-X", "I-X"])
    with pytest.raises(tk.InputError, match=f"{width} scores for each token, and there are 3"):
        result.word_labels(torch.zeros(1, 1, width))


def test_a_model_that_numbers_the_same_names_otherwise_is_refused():
    ours, theirs = ["O", "B-X", "I-X"], ["B-X", "I-X", "O"]
    settings = {"id2label": dict(enumerate(theirs))}
    tagger = tiny("bert", auto=AutoModelForTokenClassification, **settings)
    result = tk.align_words(WORDS, ["a"], labels=["O"], label_names=ours)
    advice = re.escape(f"label_names={theirs}")
    with pytest.raises(tk.InputError, match=advice):
        result.model_inputs(tagger)
    with pytest.raises(tk.InputError, match=advice):
        tk.collator(tk.align_words, WORDS, tagger, label_names=ours)
    assert result.model_inputs(tagger, check=False) and tk.attention(tagger, result)
    assert result.model_inputs(tiny("bert", auto=AutoModel, **settings))
    assert result.model_inputs(tiny("bert", auto=AutoModelForTokenClassification, num_labels=3))
    assert tk.align_words(WORDS, ["a"], label_names=theirs).model_inputs(tagger)


def test_segments_say_that_they_leave_labels_out():
    example = tk.Example(words=["Ada", "sings"], labels=["B-PER", "O"], mentions=[(0, 1)])
    for document in example, iter([example]):
        assert kinds(tk.segment_document(WORDS, document)) == ["label_lost"]
    assert tk.audit(WORDS, [example]).counts == {}
