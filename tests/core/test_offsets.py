import pytest

import toolkit as tk
from tests.support import kinds


def subwords(result):
    return ["".join(run).strip("␣") for run in result.to_frame().subwords]


@pytest.mark.parametrize("name", ["xlmr", "t5"])
@pytest.mark.parametrize("first", ["\x02\x02We", "</s>\x02\x02We", "\x7fWe\x02"])
def test_drift_after_a_control_character_is_repaired(load, name, first):
    result = tk.align_words(load(name), [["fine"], [first, "go", "to", "it"]])
    assert subwords(result)[2:] == ["go", "to", "it"]
    assert [f.example for f in result.findings if f.kind == "offsets_repaired"] == [1]


def test_a_byte_missing_from_the_vocabulary_moves_no_word(load):
    result = tk.align_words(load("smol"), ["a ", "\x04", "€", "€"], space_after=[False] * 4)
    assert subwords(result)[2:] == ["€", "€"]
    assert result.first_subword[0, 2:].tolist() == result.last_subword[0, 2:].tolist() == [1, 2]
    assert "offsets_repaired" in kinds(result)


def test_offsets_past_repair_are_refused(load):
    with pytest.raises(tk.InputError, match=r"example 0.*wrong offsets.*Remove"):
        tk.align_words(load("smol"), ["\U00040000", "!"], space_after=[False, False])


@pytest.mark.parametrize("word", ["\u1100\u1161", "ｶﾞ", "e\u0301", "a\x02b", "▁", "ﬁ", "น้ำ"])
def test_sound_offsets_are_left_alone(tokenizer, word):
    assert "offsets_repaired" not in kinds(tk.align_words(tokenizer, ["a", word, "b"]))
