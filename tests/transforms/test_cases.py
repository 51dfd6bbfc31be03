"""The reference cases, through the native names."""

import copy

from transformers import AutoTokenizer

import toolkit as tk
from tests.support import cases, kinds, plain, sparse


def rows_of(dense):
    return [["".join(str(int(cell)) for cell in row) for row in mask] for mask in dense.tolist()]


@cases("pitfalls")
def test_pitfall(case, load):
    tokenizer = load(case["tokenizer"])
    if setup := case.get("tokenizer_setup"):
        options = setup.get("from_pretrained", {})
        tokenizer = AutoTokenizer.from_pretrained(case["tokenizer"], **options)
        tokenizer.add_tokens(
            setup.get("add_tokens", []), special_tokens=setup.get("special", False)
        )
    result = getattr(tk, case["call"])(tokenizer, **case["input"])
    for name, expected in case["expected"].items():
        value = getattr(result, name)
        assert plain(value() if callable(value) else value) == expected, name
    assert set(case["findings"]) <= set(kinds(result))


@cases("privacy")
def test_privacy(case, load):
    given, setup = case["input"], case["input"]["setup"]
    default_side = "left" if case["call"] == "generate_custom_mask" else "right"
    masks = tk.privacy_masks(
        load(case["tokenizer"]),
        given.get("prompts") or setup["prompts"],
        markers=(setup["token_beg"], setup["token_end"]),
        absorb_space=False,
        padding_side=given.get("padding_side", default_side),
    )
    expected, real = case["expected"], masks.token_mask
    assert (
        masks.input_ids[real].tolist() == masks.input_ids.new(expected["input_ids"])[real].tolist()
    )
    assert rows_of(masks.dense()) == expected["attention_mask"]


@cases("alignment", "retokenize", "Retokenizer.__call__")
def test_alignment(case, load):
    given = case["input"]
    start_stop = given.get("setup", {}).get("retain_start_stop", False)
    aligned = tk.align_words(
        load(case["tokenizer"]),
        given["words"],
        space_after=given["space_after"],
        start_stop=start_stop,
    )
    found = aligned.last_subword[0].tolist()
    if "t5" in case["tokenizer"] and case["call"] != "retokenize":
        found = [0 if start_stop and i == 0 else token + 1 for i, token in enumerate(found)]
    ids = aligned.input_ids if given.get("return_tensors") else aligned.input_ids[0]
    assert ids.tolist() == case["expected"]["input_ids"]
    assert found == case["expected"]["words_from_tokens"]


@cases("relations")
def test_relations(case, load):
    given = {**case["input"], **case["input"]["setup"]}
    for collisions in ["first"] if "-first-" in case["id"] else ["first", "narrowest"]:
        result = tk.relation_matrices(
            load(case["tokenizer"]),
            given["text"],
            given.get("input_commonsense_relations") or given["input_relations"],
            names=given["known_relations_names"],
            binary=not given["there_is_difference_between_relations"],
            collisions=collisions,
            padding_side=given["padding_side"],
            max_length=given.get("max_length"),
            overflow="truncate",
        )
        if case["call"] == "create_commonsense_mask":
            mask = result.head_mask(given["num_heads"], [given["specific_head"]])
            assert sparse(mask) == case["expected"]
        else:
            expected = case["expected"]["input_commonsense_relations"]
            assert sparse(result.dense())["cells"] == expected["cells"]


@cases("segments", "tokenize_and_segment_doc")
def test_segments(case, load):
    given, expected = case["input"], case["expected"]
    result = tk.segment_document(
        load(case["tokenizer"]),
        given["basic_tokenized_doc"],
        max_length=given.get("max_segment_len", 4096),
    )
    assert result.segments == expected["sentences"]
    assert result.subtoken_map.tolist() == expected["subtoken_map"]
    assert result.sentence_map.tolist() == expected["sentence_map"]
    assert [[row] for row in result.to_dict()["input_ids"]] == expected["tensorized_sent"]


@cases("utilities", "get_tokenizer_info")
def test_tokenizer_info(case, load):
    assert case["expected"].items() <= tk.tokenizer_info(load(case["tokenizer"])).items()


@cases("utilities", "add_tokens_to_tokenizer")
def test_add_tokens(case, load):
    tokenizer = copy.deepcopy(load(case["tokenizer"]))
    assert tk.add_tokens(tokenizer, case["input"]["new_tokens"]) == case["expected"]
