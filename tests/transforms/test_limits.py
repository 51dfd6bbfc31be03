"""Input whose arrays would exhaust memory is refused before they are made."""

import pytest

import toolkit as tk

WORDS = ["a"] * 3000
TEXT = " ".join(WORDS)
WINDOWS = {"overflow": "window", "max_length": 64}


@pytest.fixture
def one_mebibyte():
    previous = tk.set_memory_limit(2**20)
    yield
    tk.set_memory_limit(previous)


@pytest.mark.parametrize(
    "name", ["input_ids", "token_mask", "word_ids", "first_subword", "last_subword"]
)
def test_a_padded_array_obeys_the_memory_limit(load, one_mebibyte, name):
    aligned = tk.align_words(load("gpt2"), [["a"]] * 2000 + [["a"] * 1000])
    with pytest.raises(tk.InputError, match=r"2,001 × 1,000 array.*set_memory_limit"):
        getattr(aligned, name)
    assert getattr(aligned[:2000], name).shape == (2000, 1)


@pytest.mark.parametrize(
    "cut",
    [
        lambda bert, overlap: tk.align_words(bert, WORDS, overlap=overlap, **WINDOWS),
        lambda bert, overlap: tk.align_spans(bert, TEXT, [], overlap=overlap, **WINDOWS),
        lambda bert, overlap: tk.encode_pairs(bert, "a", TEXT, overlap=overlap, **WINDOWS),
        lambda bert, overlap: tk.segment_document(bert, [WORDS], max_length=64, overlap=overlap),
    ],
)
def test_a_huge_overlap_is_refused(load, one_mebibyte, cut):
    with pytest.raises(tk.InputError, match=r"would repeat .* smaller overlap"):
        cut(load("cased"), 59)
    assert cut(load("cased"), 16).input_ids.shape[1] == 64
