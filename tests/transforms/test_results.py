"""What every result promises, whichever transform made it."""

import copy
import pickle

import pandas as pd
import pytest
import torch

import toolkit as tk
from tests.support import plain
from toolkit import samples

BUILDERS = {
    "privacy": lambda t: tk.privacy_masks(t, samples.PROMPTS),
    "alignment": lambda t: tk.align_words(t, [["a"], samples.WORDS], padding_side="left"),
    "relations": lambda t: tk.relation_matrices(
        t, ["a", samples.RELATION_TEXT], [[], samples.RELATIONS]
    ),
    "segments": lambda t: tk.segment_document(
        t, samples.DOCUMENT, max_length=30, mentions=[(0, 3)]
    ),
    "batch": lambda t: tk.encode_batches(t, samples.TEXTS)[0],
}
TENSORS = [
    "input_ids",
    "token_mask",
    "sensitive",
    "dense",
    "word_ids",
    "first_subword",
    "subtoken_map",
]
each_transform = pytest.mark.parametrize("build", BUILDERS.values(), ids=list(BUILDERS))


def tensors(result):
    values = {name: getattr(result, name) for name in TENSORS if hasattr(result, name)}
    return {name: value() if callable(value) else value for name, value in values.items()}


@each_transform
def test_one_example_is_its_row_without_padding(load, build):
    result = build(load("roberta"))
    rows = result.to_dict()
    assert len(list(result)) == len(result) > 1
    for example, one in enumerate(result):
        assert one.to_dict() == {name: [column[example]] for name, column in rows.items()}
        assert one.token_mask.all()
    assert result[-1].texts == result[len(result) - 1 :].texts == result.texts[-1:]
    with pytest.raises(IndexError):
        result[len(result)]


@each_transform
def test_a_result_is_the_same_on_every_device(build, device):
    result = build(samples.tokenizer())
    moved = result.to(device)
    assert {tensor.device.type for tensor in tensors(moved).values()} == {device}
    assert plain(tensors(moved)) == plain(tensors(result))
    assert repr(moved) == repr(result)


@each_transform
def test_the_call_and_a_pickle_give_the_result_again(build):
    tokenizer = samples.tokenizer()
    result = build(tokenizer)
    assert (
        repr(eval(result.call.source(), {"tk": tk, "tokenizer": tokenizer})).split("\n")[1:]
        == repr(result).split("\n")[1:]
    )
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@each_transform
def test_the_tokenizer_is_left_as_it_was(load, build):
    tokenizer = copy.deepcopy(load("gpt2"))
    expected = repr(build(tokenizer))
    tokenizer.backend_tokenizer.enable_truncation(3)
    tokenizer.backend_tokenizer.enable_padding(length=99)
    before = tokenizer.backend_tokenizer.to_str()
    assert repr(build(tokenizer)) == expected
    assert tokenizer.backend_tokenizer.to_str() == before
    assert (tokenizer.pad_token, tokenizer.padding_side) == (None, "right")


@each_transform
def test_every_strip_shows_the_tokens_at_its_places(load, build):
    result = build(load("roberta"))
    for example in range(len(result)):
        panels = [panel for step in result.steps(example) for panel in step.panels]
        strips = [p for p in panels if getattr(p, "ids", None) is not None]
        assert strips
        for strip in strips:
            columns = strip.places.tokens[:, 0].tolist()
            assert result.input_ids[example, columns].tolist() == strip.ids.tolist()
            for label, (a, b) in zip(strip.labels, strip.places.chars.tolist(), strict=True):
                if a < b and label.isascii():
                    assert label in result.texts[example][a:b]


def test_later_changes_to_a_tokenizer_are_followed():
    tokenizer = samples.tokenizer()
    first = tk.privacy_masks(tokenizer, ["<new>", ""])
    tokenizer.add_tokens(["<new>"])
    tokenizer.pad_token = "a"
    second = tk.privacy_masks(tokenizer, ["<new>", ""])
    assert second.input_ids.tolist() == [[len(tokenizer) - 1], [tokenizer.pad_token_id]]
    assert first.to_frame().token.tolist()[0] == "<"


def test_the_text_form_notices_one_changed_cell(load):
    text = "a " * 3000
    one, other = (
        tk.relation_matrices(load("bart"), text, [((5000, 5001), (at, at + 1), "r")])
        for at in (5002, 5004)
    )
    assert repr(one) != repr(other)


@pytest.mark.parametrize(
    "transform",
    [
        tk.privacy_masks,
        tk.align_words,
        tk.relation_matrices,
        tk.segment_document,
        tk.encode_batches,
    ],
)
def test_empty_input_gives_an_empty_result(tokenizer, transform):
    nothing = transform(tokenizer, [])
    assert (len(nothing), nothing.steps(), nothing.findings) == (0, [], [])
    assert (nothing.input_ids.shape, nothing.input_ids.dtype) == ((0, 0), torch.int64)
    assert nothing.to_frame().empty and "0 examples" in repr(nothing)
    assert all(len(tensor) == 0 for tensor in tensors(nothing).values())

    blank = transform(tokenizer, [[]] if transform is tk.align_words else "")
    expected = [] if transform is tk.segment_document else [tokenizer.encode("")]
    rows = blank.to_dict()
    assert blank.input_ids.tolist() == rows.get("masked_ids", rows["input_ids"]) == expected
    assert bool(blank.steps()) == bool(expected) and "no findings" in repr(blank)


def test_a_series_is_read_in_order_whatever_its_index(load):
    series = pd.Series(["b", "a"], index=[7, 3])
    assert tk.encode_batches(load("gpt2"), series).texts == ["b", "a"]


def test_assert_clean_raises_at_its_level(load):
    result = tk.align_words(load("gpt2"), ["do", "n't"], space_after=[False, False])
    result.assert_clean()
    with pytest.raises(AssertionError, match="shared_token in example 0"):
        result.assert_clean("info")


def test_a_matrix_past_the_memory_limit_is_refused(load):
    masks, relations = (f(load("gpt2"), "a b c") for f in (tk.privacy_masks, tk.relation_matrices))
    previous = tk.set_memory_limit(8)
    try:
        for result in masks, relations:
            with pytest.raises(tk.InputError, match=r"1 × 3 × 3 array.*set_memory_limit"):
                result.dense()
        tk.set_memory_limit(9)
        assert masks.dense().shape == (1, 3, 3)
        assert "1 example × 3 tokens" in repr(relations)
    finally:
        tk.set_memory_limit(previous)


def test_to_device_moves_tensors_at_any_depth():
    moved = tk.to_device({"a": [torch.ones(1), (torch.ones(1),)], "b": "text"}, "meta")
    assert moved["a"][0].is_meta and moved["a"][1][0].is_meta and moved["b"] == "text"
