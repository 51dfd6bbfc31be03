"""Any Unicode text gives the right answer or an InputError, and never another exception."""

import re
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from tests.slow_rules import FEW
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import probe_of

AWKWARD = [
    *[
        "\x00",
        "\x02",
        "\x04",
        "\x1f",
        "\x7f",
        "\x85",
        "\r\n",
        "\u0301",
        "\u0e48",
        "\u200d",
        "\ufeff",
    ],
    *[
        "\ufffd",
        "\u202e",
        "\u3000",
        "\u00a0",
        "▁",
        "Ġ",
        "##",
        "ﬁ",
        "İ",
        "ｶﾞ",
        "\u1100\u1161",
        "´",
        "…",
    ],
    *["<s>", "</s>", "[CLS]", "[UNK]", "<mask>", "<|endoftext|>", "<|im_end|>", "<extra_id_0>"],
    *[
        "<sensitive>",
        "</sensitive>",
        "\U0010ffff",
        "\U00040000",
        "x" * 150,
        " ",
        "a",
        "€",
        "!",
        ". ",
    ],
]
PART = st.sampled_from(AWKWARD) | st.characters()
VALID = st.lists(PART, max_size=5).map("".join)
ANY = VALID | st.lists(PART | st.just("\ud800"), max_size=3).map("".join)


@contextmanager
def refused_only_for_a_cause(tokenizer, text):
    """A lone surrogate must be refused, and bytes that the vocabulary drops may be."""
    if re.search("[\ud800-\udfff]", text):
        with pytest.raises(tk.InputError, match="lone surrogate"):
            yield
        return
    try:
        yield
    except tk.InputError as error:
        assert "SmolLM2" in tokenizer.name_or_path and "cannot be repaired" in str(error)
        assert tokenizer.decode(tokenizer.encode(text)) != text


def look_at(result):
    assert repr(result).startswith(type(result).__name__)
    assert len(result.to_dict(check=False)["input_ids"]) == len(result.texts)
    result.to_frame()
    for example in range(min(len(result.texts), 3)):
        assert result.steps(example)


@FEW
@given(st.lists(ANY, min_size=1, max_size=3))
def test_every_transform_keeps_the_tokenizers_ids(tokenizer, parts):
    text, limit = " ".join(parts), {"max_length": 10**4}
    relations = [((0, len(parts[0])), (len(text) - len(parts[-1]), len(text)), "r")]
    for build in (
        lambda: tk.privacy_masks(tokenizer, text, spans=[], **limit),
        lambda: tk.align_words(tokenizer, parts, labels=[0] * len(parts), **limit),
        lambda: tk.relation_matrices(tokenizer, text, relations, **limit),
        lambda: tk.relation_matrices(tokenizer, text, relations, collisions="first", **limit),
        lambda: tk.encode_batches(tokenizer, text, **limit),
    ):
        with refused_only_for_a_cause(tokenizer, text):
            look_at(result := build())
            assert result.input_ids[0].tolist() == tokenizer.encode(text, verbose=False)
    for build in (
        lambda: tk.privacy_masks(tokenizer, parts, max_length=6, overflow="truncate"),
        lambda: tk.segment_document(tokenizer, text, max_length=40, overlap=3),
        lambda: tk.segment_document(tokenizer, [parts], max_length=40, mentions=[(0, 1)]),
    ):
        with refused_only_for_a_cause(tokenizer, text):
            look_at(build())


@settings(max_examples=settings.default.max_examples // 2)
@given(VALID, VALID)
def test_plain_words_keep_their_own_tokens_whatever_surrounds_them(tokenizer, before, after):
    words = [before, "we", "go", after]
    try:
        result = tk.align_words(tokenizer, words, max_length=10**4)
    except tk.InputError:
        # Only a vocabulary that drops bytes leaves offsets that cannot be repaired.
        assert "SmolLM2" in tokenizer.name_or_path
        return
    for word in 1, 2:
        run = result.input_ids[0, result.first_subword[0, word] : result.last_subword[0, word] + 1]
        assert tokenizer.decode(run).strip() == words[word]


@pytest.mark.parametrize("name", ["gpt2", "roberta", "bart"])
@given(VALID, VALID)
def test_counted_offsets_are_those_that_the_tokenizer_reports(load, name, before, after):
    text = f"{before}  a b {after}".encode(errors="replace").decode()
    reported = load(name)(text, add_special_tokens=False, return_offsets_mapping=True)
    ours = tokenize(probe_of(load(name)), [text])
    assert ours.ids[0].tolist() == reported.input_ids
    assert list(map(tuple, ours.offsets[0].tolist())) == reported.offset_mapping
