import pytest

import toolkit as tk
from toolkit.tokens.pieces import piece_bytes, readable


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("gpt2", "a café\n", ["a", "␣café", "↵"]),
        ("gpt2", "a 😀😀", ["a", "␣😀‹1/2›", "😀‹2/2›", "😀‹1/2›", "😀‹2/2›"]),
        ("gpt2", "\u200b", ["‹U+200B›"]),
        ("t5", "a dog", ["␣", "a", "␣dog", "</s>"]),
        ("cased", "heron", ["[CLS]", "hero", "##n", "[SEP]"]),
    ],
)
def test_tokens_read_as_people_read_them(load, name, text, labels):
    assert tk.privacy_masks(load(name), text).to_frame().token.tolist() == labels


def test_a_token_may_end_one_character_and_begin_the_next():
    text = "東京".encode()
    assert readable([text[:2], text[2:4], text[4:]]) == ["東‹1/2›", "東‹2/2›京‹1/2›", "京‹2/2›"]


def test_fallback_bytes_and_broken_runs():
    assert readable([piece_bytes(p, False) for p in ["<0xC3>", "<0xA9>"]]) == ["é‹1/2›", "é‹2/2›"]
    assert readable([b"\xc3", b"a"]) == ["‹byte C3›", "a"]
