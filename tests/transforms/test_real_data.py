"""The transforms on real corpora, with every supported tokenizer."""

from functools import cache

import pytest

import toolkit as tk
from tests import slow_rules as slow
from tests.support import kinds


@cache
def read(path):
    return list(tk.read(path))


def assert_aligned(tokenizer, examples):
    labels = [[0] * len(example.words) for example in examples]
    aligned = tk.align_words(tokenizer, examples, labels=labels, max_length=4096, as_written=True)
    rows = aligned.to_dict(check=False)
    for number, example in enumerate(examples):
        expected = slow.alignment(tokenizer, example.text, example.word_spans)
        assert {name: rows[name][number] for name in expected} == expected, example.line


def test_english_aligns_by_the_rule(tokenizer, data):
    examples = read(data / "ud/en_ewt-ud-dev.conllu")
    assert len(examples) == 2001
    assert_aligned(tokenizer, examples)


@pytest.mark.parametrize("language", ["ar", "de", "fr", "hi", "zh"])
def test_other_languages_align_by_the_rule(tokenizer, data, language):
    (path,) = data.glob(f"ud/{language}_*.conllu")
    assert_aligned(tokenizer, read(path)[:25])


def test_dependency_arcs_become_cells(tokenizer, data):
    examples = read(data / "ud/en_ewt-ud-dev.conllu")[:60]
    result = tk.relation_matrices(tokenizer, examples, as_written=True)
    for matrix, example in zip(result.dense(), examples, strict=True):
        winners, _ = slow.relation_winners(tokenizer, example.text, example.relations)
        found = {(i, j): result.names[matrix[i, j] - 1] for i, j in matrix.nonzero().tolist()}
        assert found == {cell: example.relations[n][2] for cell, n in winners.items()}
    heatmap = result.steps(0)[2].panels[-1]
    drawn = heatmap.kinds(*map(range, heatmap.shape))
    ids = [[heatmap.legend[kind].value for kind in row] for row in drawn.tolist()]
    assert drawn.any() and ids == result[0].dense()[0].tolist()


def test_a_novel_segments_with_no_subword_lost(tokenizer, data):
    (document,) = read(data / "litbank/158_emma_brat.conll")
    result = tk.segment_document(tokenizer, document, max_length=128)
    room = 128 - tokenizer.num_special_tokens_to_add()
    assert result.segments == slow.segments(tokenizer, document.sentences, room)[0]
    assert result.mention_words(result.mention_spans).tolist() == list(map(list, document.mentions))


def test_pii_spans_are_hidden(tokenizer, data):
    records = read(data / "pii/synth_dataset_v2.0-499.json")
    masks = tk.privacy_masks(tokenizer, records)
    assert masks.sensitive.any(1).tolist() == [bool(record.spans) for record in records]
    public = masks.token_mask & ~masks.sensitive
    seen = masks.dense() & masks.sensitive[:, None, :] & public[:, :, None]
    assert not seen[:, :-1].any()


@pytest.mark.parametrize(("absorb_space", "differing"), [(True, 18), (False, 443)])
def test_absorbing_the_space_keeps_the_known_tokens(load, data, absorb_space, differing):
    records = read(data / "pii/synth_dataset_v2.0-499.json")
    masks = tk.privacy_masks(load("gpt2"), records, absorb_space=absorb_space)
    assert kinds(masks).count("tokens_differ") == differing
