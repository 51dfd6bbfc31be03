"""Bad input raises InputError, and the message names the example and the fix."""

import pandas as pd
import pytest
import torch
from transformers import ByT5Tokenizer, GPT2Config

import toolkit as tk

LONG = "a " * 600
CHAT = [{"role": "user", "content": "a"}]
BAD = {
    r"Example 1 is None, not text": lambda t: tk.privacy_masks(t, ["a", None]),
    r"Example 1 is nan, not text": lambda t: tk.encode_batches(t, ["a", float("nan")]),
    r"Example 0 is 1 byte to decode, not text": lambda t: tk.relation_matrices(t, [b"a"]),
    r"Example 1 has a lone surrogate.*character 1": lambda t: tk.encode_batches(t, ["", "a\ud800"]),
    r"texts is None. Give a string": lambda t: tk.encode_batches(t, None),
    r"None of the fields \['a'\]": lambda t: tk.encode_batches(t, pd.DataFrame({"a": ["b"]})),
    r"Example 1 has 602 tokens.*512.*truncate": lambda t: tk.privacy_masks(t, ["a", LONG]),
    r"Example 0 has 602 tokens": lambda t: tk.align_words(t, LONG.split()),
    r"itself adds 2 tokens": lambda t: tk.encode_batches(t, "a", max_length=1),
    r"overflow is 'cut'. Use one of": lambda t: tk.encode_batches(t, "a", overflow="cut"),
    r"batch_size is 0": lambda t: tk.encode_batches(t, "a", batch_size=0),
    r"padding is True": lambda t: tk.encode_batches(t, "a", padding=True),
    r"padding_side is 'up'": lambda t: tk.privacy_masks(t, "a", padding_side="up"),
    r"example 0, the span \(2, 1\) is reversed": lambda t: tk.privacy_masks(
        t, "abc", spans=[(2, 1)]
    ),
    r"example 1, the span \(0, 2\) lies outside": lambda t: tk.privacy_masks(
        t, ["", "a"], spans=[[], [(0, 2)]]
    ),
    r"the span \(-1, 1\) lies outside": lambda t: tk.privacy_masks(t, "a", spans=[(-1, 1)]),
    r"has the span \(0, 1.5\).*whole numbers": lambda t: tk.privacy_masks(
        t, "ab", spans=[(0, 1.5)]
    ),
    r"has the span 0": lambda t: tk.privacy_masks(t, ["ab"], spans=[(0, 1)]),
    r"has the span \{0, 1\}": lambda t: tk.privacy_masks(t, "ab", spans=[{0, 1}]),
    r"spans has 1 entry for 2 examples": lambda t: tk.privacy_masks(t, ["a", "b"], spans=[[]]),
    r"two different": lambda t: tk.privacy_masks(t, "a", markers=("|", "|")),
    r"no chat template": lambda t: tk.privacy_masks(t, CHAT),
    r"is a chat.*markers in the messages": lambda t: tk.privacy_masks(t, CHAT, spans=[(0, 1)]),
    r"Example 0 has no words.*list of words": lambda t: tk.align_words(t, "a b"),
    r"Word 1 of example 1 is None": lambda t: tk.align_words(t, [["a"], ["a", None]]),
    r"Example 1 is None": lambda t: tk.align_words(t, [["a"], None]),
    r"Example 0 has no words": lambda t: tk.align_words(t, tk.Example(text="a")),
    r"2 words but 1 entry in labels": lambda t: tk.align_words(t, ["a", "b"], labels=[0]),
    r"1 word but 0 entries in space_after": lambda t: tk.align_words(t, ["a"], space_after=[]),
    r"space_after is 'No' for word 0": lambda t: tk.align_words(t, ["a"], space_after=["No"]),
    r"go together": lambda t: tk.align_words(t, ["a"], text="a"),
    r"word span \(0, 2\) lies": lambda t: tk.align_words(t, ["a"], text="a", word_spans=[(0, 2)]),
    r"label 'X'. Add it": lambda t: tk.align_words(t, ["a"], labels=["X"], label_names=["O"]),
    r"label 1. There are only 1": lambda t: tk.align_words(t, ["a"], labels=[1], label_names=["O"]),
    r"label None": lambda t: tk.align_words(t, ["a"], labels=[None]),
    r"all labels as names": lambda t: tk.align_words(t, ["a", "b"], labels=["O", 1]),
    r"continues as 'I-X'": lambda t: tk.align_words(
        t, ["kettle"], labels=[0], label_names=["B-X"]
    ).token_labels("all"),
    r"have no labels": lambda t: tk.align_words(t, ["a"]).token_labels(),
    r"Give 1 × 3 label ids": lambda t: tk.align_words(t, ["a"]).word_labels([[0]]),
    r"shape \(1, 2, 4\). Give a tensor of 1 × 3": lambda t: tk.align_words(t, ["a"]).pool(
        torch.ones(1, 2, 4)
    ),
    r"relation span \(0, 9\) lies": lambda t: tk.relation_matrices(t, "a", [((0, 1), (0, 9), "r")]),
    r"name 'r'.*Add it": lambda t: tk.relation_matrices(
        t, "a", [((0, 1), (0, 1), "r")], names=["s"]
    ),
    r"name of example 0's relation is 3": lambda t: tk.relation_matrices(
        t, "a", [((0, 1), (0, 1), 3)]
    ),
    r"has the relation \(0, 1\)": lambda t: tk.relation_matrices(t, "a", [(0, 1)]),
    r"relation span 'x'": lambda t: tk.relation_matrices(t, "a", {"x": {(0, 1): "r"}}),
    r"lists 'r' twice": lambda t: tk.relation_matrices(t, "a", names=["r", "r"]),
    r"no head 2 among 2": lambda t: tk.relation_matrices(t, "a").head_mask(2, [2]),
    r"of 2 documents.*documents\[0\]": lambda t: tk.segment_document(t, ["a b", "c"]).words,
    r"Word 0 of sentence 1 is 3": lambda t: tk.segment_document(t, [["a"], [3]]),
    r"mention \(0, 2\) lies outside its 1 word": lambda t: tk.segment_document(
        t, "a", mentions=[(0, 2)]
    ),
    r"smaller overlap": lambda t: tk.segment_document(t, "a", max_length=4, overlap=2),
    r"at least 3": lambda t: tk.segment_document(t, "a", max_length=2),
    r"no device 'cuda:99'.*cpu": lambda t: tk.privacy_masks(t, "a").to("cuda:99"),
    r"no device 'abacus'": lambda t: tk.to_device({}, "abacus"),
    r"no example 1": lambda t: tk.privacy_masks(t, "a").steps(1),
    r"no edit 'undo'": lambda t: tk.privacy_masks(t, "a").edit("undo", 0, []),
    r"slow tokenizer.*is_fast": lambda t: tk.align_words(ByT5Tokenizer(), ["a"]),
    r"first argument must be": lambda t: tk.privacy_masks(["a"], t),
    r"'not a model!' could not be loaded.*hub name": lambda t: tk.privacy_masks(
        "not a model!", "a"
    ),
    r"needs the object": lambda t: tk.add_tokens("gpt2", ["a"]),
}


@pytest.mark.parametrize("message", BAD)
def test_the_message(load, message):
    with pytest.raises(tk.InputError, match=message):
        BAD[message](load("cased"))


def test_a_folder_without_a_tokenizer_is_refused_until_one_is_saved(tmp_path):
    GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(tk.InputError, match="save_pretrained"):
        tk.encode_batches(tmp_path, "a")
    tokenizer = tk.samples.tokenizer()
    for word in "<one>", "<two>":
        tokenizer.add_tokens([word])
        tokenizer.save_pretrained(tmp_path)
        assert tk.encode_batches(tmp_path, word).input_ids.tolist() == [[len(tokenizer) - 1]]
