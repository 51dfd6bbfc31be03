"""Each fault of the established code, with the right value."""

import copy
import pickle

import pytest
import torch
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import toolkit as tk
from tests.support import TOKENIZERS, plain
from toolkit import compat

ZW = "\u200b"
KEY = "input_commonsense_relations"


@pytest.fixture
def own(load):
    return lambda name: copy.deepcopy(load(name))


@pytest.fixture(scope="module")
def bart():
    tokenizer = compat.BartCustomTokenizerFast.from_pretrained(TOKENIZERS["bart"])
    tokenizer.set_known_relation_names(["is_a", "near"])
    return tokenizer


def test_right_padding_is_on_the_right(own):
    tokenizer = compat.prepare_tokenizer(own("gpt2"))
    output = compat.generate_custom_mask(tokenizer, ["a", "a b"], padding_side="right")
    assert output["input_ids"][0].tolist() == [64, 50256]


def test_split_special_tokens_leaves_no_secret_public():
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS["gpt2"], split_special_tokens=True)
    compat.prepare_tokenizer(tokenizer)
    output = compat.generate_custom_mask(tokenizer, ["<sensitive>a</sensitive> b c"])
    assert output["input_ids"].tolist() == [[64, 275, 269]]
    assert output["attention_mask"][0, :, 0].tolist() == [1, 0, 1]


@pytest.mark.parametrize(("prompts", "shape"), [([""], (1, 0)), ([], (0, 0)), ("a b", (1, 2))])
def test_empty_and_bare_prompts(own, prompts, shape):
    output = compat.generate_custom_mask(compat.prepare_tokenizer(own("gpt2")), prompts)
    assert (output["input_ids"].shape, output["input_ids"].dtype) == (shape, torch.int64)
    assert output["attention_mask"].shape == (*shape, shape[1])


def test_suspect_markers_are_not_silent(own):
    tokenizer = own("gpt2")
    with pytest.raises(tk.InputError, match="prepare_tokenizer"):
        compat.generate_custom_mask(tokenizer, ["a"])
    compat.prepare_tokenizer(tokenizer)
    with pytest.raises(tk.InputError, match="looks like a marker"):
        compat.generate_custom_mask(tokenizer, ["<Sensitive>a"])
    with pytest.warns(UserWarning, match="unclosed_marker"):
        compat.generate_custom_mask(tokenizer, ["<sensitive>a"])
    opens, closes = tokenizer.sensitive_beg_id, tokenizer.sensitive_end_id
    for kind, ids in ("stray", [64, closes]), ("nested", [opens, 64, opens, 65, closes, closes]):
        with pytest.raises(tk.InputError, match=f"{kind}_marker"):
            compat.generate_custom_mask_input_ids(tokenizer, [ids])
        with pytest.raises(tk.InputError, match=r"closes nothing|do not nest"):
            compat.generate_custom_mask(tokenizer, [tokenizer.decode(ids)])


@pytest.mark.parametrize("name", ["roberta", "t5", "cased"])
def test_preparing_keeps_the_special_tokens(load, own, name):
    before, after = load(name), compat.prepare_tokenizer(own(name))
    assert after.pad_token == before.pad_token
    assert set(after.all_special_tokens) == {
        *before.all_special_tokens,
        "<sensitive>",
        "</sensitive>",
    }
    assert name != "t5" or len(after.all_special_tokens) == 105


def test_the_markers_must_differ(own):
    with pytest.raises(tk.InputError, match="two different"):
        compat.prepare_tokenizer(own("gpt2"), "|", "|")


@pytest.mark.parametrize(
    ("name", "words", "space", "options", "expected"),
    [
        ("gpt2", ["U.S.", ","], False, {}, [3, 3]),
        ("cased", ["a", ZW, "b"], True, {}, [1, -100, 2]),
        ("cased", ["a", ZW], True, {}, [1, -100]),
        ("cased", [], True, {}, []),
        ("gpt2", [], True, {"return_tensors": "pt"}, []),
        ("cased", ["a", "b", "c"], True, {"truncation": True, "max_length": 4}, [1, 2, -100]),
        ("cased", ["a", "b"], True, {"add_special_tokens": False}, [0, 1]),
        (
            "cased",
            ["a"],
            True,
            {"padding": "max_length", "max_length": 5, "padding_side": "left"},
            [3],
        ),
    ],
)
def test_retokenize(load, name, words, space, options, expected):
    output = compat.retokenize(load(name), words, [space] * len(words), **options)
    assert plain(output["words_from_tokens"]) == expected


@pytest.mark.parametrize(
    ("name", "words", "options", "expected"),
    [
        ("cased", ["a", "b"], {"return_tensors": "pt"}, [0, 1, 2, 3]),
        ("cased", ["a", "b"], {"return_tensors": "np"}, [0, 1, 2, 3]),
        ("gpt2", ["a", "b"], {"return_tensors": "pt"}, [2, 0, 1, 2]),
        ("cased", ["a"], {"padding": "max_length", "max_length": 6}, [0, 1, 2]),
        ("gpt2", ["a"], {"padding": "max_length", "max_length": 6}, [1, 0, 1]),
    ],
)
def test_start_and_stop(name, words, options, expected):
    retokenizer = compat.Retokenizer(TOKENIZERS[name], retain_start_stop=True)
    output = retokenizer(words, [True] * (len(words) - 1) + [False], **options)
    assert plain(output["words_from_tokens"]) == expected
    assert retokenizer.pad([output])["words_from_tokens"].tolist() == [expected]


def test_a_tokenizer_saved_under_the_generic_class(load, tmp_path):
    backend = copy.deepcopy(load("cased").backend_tokenizer)
    PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=4).save_pretrained(tmp_path)
    retokenizer = compat.Retokenizer(tmp_path, retain_start_stop=True)
    assert retokenizer(["a", "b"], [True, False])["words_from_tokens"] == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="5 tokens, over the model's limit of 4"):
        retokenizer(["a", "b", "c"], [True] * 3)


@pytest.mark.parametrize(
    ("name", "expected"), [("t5", [0, 3, -100, 4]), ("cased", [2, 3, -100, 4])]
)
def test_left_padding_keeps_the_start_and_minus_100(name, expected):
    retokenizer = compat.Retokenizer(TOKENIZERS[name], retain_start_stop=True)
    retokenizer.tokenizer.padding_side = "left"
    sentences = ["the", ZW], ["the", "dog", "is"]
    rows = [retokenizer(s, [True] * len(s), return_offsets_mapping=True) for s in sentences]
    batch = retokenizer.pad(rows)
    assert batch["words_from_tokens"][0].tolist() == [*expected, -100]
    assert batch["valid_token_mask"][0].tolist() == [True, True, False, True, False]
    assert batch["offset_mapping"][0, -2].tolist() == [0, 3]


def test_one_plain_string_without_tensors(bart):
    output = bart("cat dog", input_commonsense_relations={(0, 3): {(4, 7): "near"}})
    assert output["input_ids"] == [0, 8729, 2335, 2]
    assert (output[KEY].nonzero().tolist(), output[KEY].max()) == ([[0, 1, 2]], 2)
    assert bart("cat")[KEY] is None
    assert bart(["cat"], input_commonsense_relations=[])[KEY].tolist() == [[[0] * 3] * 3]


def test_a_later_text_may_be_longer_than_the_first(bart):
    output = bart(["a b", "cat dog"], input_commonsense_relations=[{}, {(0, 3): {(4, 7): "is_a"}}])
    assert output[KEY].nonzero().tolist() == [[1, 1, 2]]


@pytest.mark.parametrize(
    ("tail", "message"), [({(4, 9): "near"}, "lies outside"), ({(4, 7): "far"}, "'far'")]
)
def test_bad_relations_are_refused(bart, tail, message):
    with pytest.raises(tk.InputError, match=message):
        bart("cat dog", input_commonsense_relations={(0, 3): tail})
    with pytest.raises(tk.InputError, match=message):
        bart.get_new_input_relation_kinds(bart("cat dog"), [{(0, 3): tail}])


def test_a_lost_relation_warns(bart):
    relations = {(0, 3): {(4, 12): "near", (8, 12): "is_a"}}
    with pytest.warns(UserWarning, match="no cell.*is_a"):
        output = bart("Ann New York", input_commonsense_relations=relations)
    assert output[KEY].nonzero().tolist() == [[0, 1, 2], [0, 1, 3]]
    with pytest.warns(UserWarning, match="no cell"):
        cut = bart("Ann New York", truncation=True, max_length=3)
        assert not bart.get_new_input_relation_kinds(cut, [relations]).any()


def test_each_example_keeps_its_own_head_mask(bart):
    matrix = torch.tensor([[[1]], [[2]]])
    mask = bart.create_commonsense_mask({"input_ids": [[0], [0]]}, matrix, num_heads=2)
    assert mask[..., 0, 0].tolist() == [[1, 0], [2, 0]]
    assert bart.create_commonsense_mask(bart("a"), None, 2).tolist() == [[[[0] * 3] * 3] * 2]


def test_it_is_a_bart_tokenizer_that_saves_and_pickles(bart, load, tmp_path):
    bart.save_pretrained(tmp_path)
    for again in type(bart).from_pretrained(tmp_path), pickle.loads(pickle.dumps(bart)):
        assert again.relational_kind_to_index == {"is_a": 1, "near": 2}
        assert again.model_input_names[-2:] == [KEY, "commonsense_mask"]
        assert again.encode("a <mask> é", "b") == load("bart").encode("a <mask> é", "b")
    assert bart.build_inputs_with_special_tokens([7], [8]) == [0, 7, 2, 2, 8, 2]
    assert bart.create_token_type_ids_from_sequences([7]) == [0, 0, 0]


def test_the_special_tokens_mask_by_default(load):
    assert compat.get_special_tokens_mask(load("cased"), [5, 6]) == [1, 0, 0, 1]


def test_batch_encode_plus(load):
    (batch,) = compat.batch_encode_plus(load("gpt2"), ["a", "a b"], padding="longest")
    assert batch["input_ids"].tolist() == [[64, 50256], [64, 275]]
    assert load("gpt2").pad_token is None
    with pytest.warns(UserWarning, match="cut 1 text"):
        (batch,) = compat.batch_encode_plus(load("gpt2"), "a b c", max_length=2)
    assert batch["input_ids"].tolist() == [[64, 275]]


def test_a_known_token_changes_nothing(load, own):
    tokenizer = own("uncased")
    assert compat.add_tokens_to_tokenizer(tokenizer, ["hello"]) == 0
    assert tokenizer.encode("othello") == load("uncased").encode("othello")


def test_a_list_of_tensors_is_moved():
    assert compat.format_batch_for_model({"a": [torch.ones(1)]}, "meta")["a"][0].is_meta


def test_an_erased_word_moves_no_cut(load):
    output = compat.tokenize_and_segment_doc([["a", ZW, "b", "kettle"]], load("cased"), 5)
    assert output["sent_len_list"] == [2, 3]


@pytest.mark.parametrize(
    ("document", "expected"), [([[], ["a"]], [1]), ([["a"], [], ["b"]], [0, 2])]
)
def test_empty_sentences_keep_their_numbers(load, document, expected):
    output = compat.tokenize_and_segment_doc(document, load("cased"))
    assert output["sentence_map"].tolist() == expected


def test_a_long_word_is_cut_with_a_warning(load):
    with pytest.warns(UserWarning, match="Word 0 is longer"):
        output = compat.tokenize_and_segment_doc([["kettle"]], load("cased"), 4)
    assert output["sent_len_list"] == [2, 1]


@pytest.mark.parametrize(("name", "expected"), [("gpt2", [[262]]), ("t5", [[8, 1]])])
def test_segments_get_their_own_special_tokens(load, name, expected):
    output = compat.tokenize_and_segment_doc([["the"]], load(name))
    assert plain(output["tensorized_sent"]) == [expected]


def test_a_string_is_not_a_document(load):
    with pytest.raises(tk.InputError, match="basic_tokenize_doc"):
        compat.get_tokenized_doc("a b", load("cased"))


def test_the_steps_work_apart(load):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("sentencizer")
    state = compat.get_tokenized_doc(compat.basic_tokenize_doc("I ran. Go.", nlp), load("cased"))
    state.info = list("abcde")
    compat.split_into_segments(state, 6, state.sentence_end, state.token_end)
    assert state.segment_subtoken_map == [[0, 1, 2], [3, 4]]
    assert state.segment_info == [list("abc"), list("de")]
