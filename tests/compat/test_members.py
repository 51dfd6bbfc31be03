"""The members of the established classes that callers read, besides their main calls."""

import pytest

from tests.support import TOKENIZERS
from toolkit import compat


@pytest.mark.parametrize(
    ("name", "start", "stop"),
    [("cased", 0, -1), ("roberta", 0, -1), ("t5", 0, -1), ("gpt2", -1, -1)],
)
def test_a_retokenizer_says_its_family_and_where_its_start_and_stop_are(name, start, stop):
    retokenizer = compat.Retokenizer(TOKENIZERS[name], retain_start_stop=True)
    assert (retokenizer.is_t5, retokenizer.is_gpt2) == (name == "t5", name == "gpt2")
    assert (retokenizer.start_token_idx, retokenizer.stop_token_idx) == (start, stop)
    batch = retokenizer.pad([retokenizer(["a", "heron"], [True, False])])
    columns = range(batch["decoder_input_ids" if retokenizer.is_t5 else "input_ids"].shape[1])
    assert batch["words_from_tokens"][0, [0, -1]].tolist() == [columns[start], columns[stop]]


def test_a_word_is_widened_to_the_first_span_that_contains_it():
    bart = compat.BartCustomTokenizerFast.from_pretrained(TOKENIZERS["bart"])
    relations = {(0, 9): {(13, 22): "is_a"}, (0, 12): {(10, 30): "near"}}
    words = [(4, 9), (10, 12), (13, 17), (20, 25), (29, 31)]
    heads = [bart.find_new_tokens_span_for_multiword(word, relations) for word in words]
    tails = [bart.find_new_tokens_incoming_span_for_multiword(word, relations) for word in words]
    assert heads == [(0, 9), (0, 12), (13, 17), (20, 25), (29, 31)]
    assert tails == [(4, 9), (10, 30), (13, 22), (10, 30), (29, 31)]
