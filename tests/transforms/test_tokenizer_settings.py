"""Settings that a copy of a tokenizer forgets, or that make it random."""

import copy
import pickle

import pytest
from transformers import AutoTokenizer

import toolkit as tk

TEXT = "\x02The unscathed <|endoftext|> ferry </s> reached Hirtshals."


def results(tokenizer):
    yield tk.privacy_masks(tokenizer, f"{TEXT} <sensitive>4417</sensitive>, thanks")
    yield tk.encode_batches(tokenizer, TEXT, max_length=9, overflow="truncate")
    yield tk.align_words(tokenizer, TEXT.split())
    yield tk.relation_matrices(tokenizer, TEXT, [(1, 4, 5, 14, "r")], collisions="first")
    yield tk.segment_document(tokenizer, TEXT)


def spelled(result):
    """The text that a result's tokens point at, once for each run of characters."""
    strips = [
        p for step in result.steps() for p in step.panels if getattr(p, "ids", None) is not None
    ]
    spans = dict.fromkeys(map(tuple, strips[0].places.chars.tolist()))
    return "".join(result.texts[0][start:end] for start, end in spans)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_still_splits_special_tokens(copied, tmp_path):
    tk.samples.tokenizer().save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path, split_special_tokens=True)
    for result, fresh in zip(results(tokenizer), results(tokenizer), strict=True):
        expected = repr(result), spelled(result)
        for other in copied(result), copied(fresh):
            assert (repr(other), spelled(other)) == expected


@pytest.mark.parametrize(("name", "setting"), [("gpt2", "dropout"), ("t5", "alpha")])
def test_a_tokenizer_that_samples_keeps_its_spaces_and_its_offsets(load, name, setting):
    tokenizer, words = copy.deepcopy(load(name)), ["a", "b", "unscathed", "ferry"]
    setattr(tokenizer.backend_tokenizer.model, setting, 0.3)
    seen = set()
    for _ in range(25):
        (segment,) = tk.segment_document(tokenizer, [words]).segments
        assert tokenizer.decode(segment).strip() == " ".join(words)
        seen.add(tuple(segment))
        for result in results(tokenizer):
            assert repr(result) and "Th" in spelled(result)
    assert len(seen) > 1
