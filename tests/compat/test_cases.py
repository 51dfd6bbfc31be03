"""Every reference case, through the established names."""

import copy
from functools import cache

import pytest
import torch

from tests.support import cases, plain, sparse
from toolkit import compat

BART = "facebook/bart-large-cnn"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # test_faults checks those


@cache
def retokenizer(name, start_stop):
    return compat.Retokenizer(name, retain_start_stop=start_stop)


@cache
def bart(name):
    return compat.BartCustomTokenizerFast.from_pretrained(name)


@cache
def prepared(tokenizer, opening, closing):
    return compat.prepare_tokenizer(copy.deepcopy(tokenizer), opening, closing)


def arguments(case):
    given = dict(case["input"])
    return given.pop("setup", {}), given


def digits(rows):
    return ["".join(str(int(cell)) for cell in row) for row in rows.tolist()]


@cases("privacy")
def test_privacy(case, load):
    setup, given = arguments(case)
    tokenizer = prepared(load(case["tokenizer"]), setup["token_beg"], setup["token_end"])
    output, found = getattr(compat, case["call"])(tokenizer, **given), {}
    if case["call"] == "generate_custom_mask_input_ids":
        output, padding = output
        assert padding.dtype == torch.float32
        found["padding_mask"] = digits(padding)
    assert [tensor.dtype for tensor in output.values()] == [torch.int64] * 2
    found["input_ids"] = output["input_ids"].tolist()
    found["attention_mask"] = [digits(mask) for mask in output["attention_mask"]]
    assert found == case["expected"]


@cases("alignment")
def test_alignment(case, load):
    setup, given = arguments(case)
    if case["call"] == "retokenize":
        output = compat.retokenize(load(case["tokenizer"]), **given)
    else:
        own = retokenizer(case["tokenizer"], setup["retain_start_stop"])
        own.tokenizer.padding_side = setup.get("padding_side", "right")
        if case["call"] == "Retokenizer.pad":
            assert [plain(own(**each)) for each in setup["sentences"]] == given["encoded_inputs"]
        output = getattr(own, case["call"].split(".")[1])(**given)
    assert plain(output) == case["expected"]


@cases("relations")
def test_relations(case, load):
    setup, given = arguments(case)
    made_elsewhere = case["call"] == "get_new_input_relation_kinds"
    tokenizer = bart(BART if made_elsewhere else case["tokenizer"])
    tokenizer.set_known_relation_names(setup.pop("known_relations_names"))
    tokenizer.set_operation_mode(setup.pop("there_is_difference_between_relations"))
    tokenizer.padding_side = setup.pop("padding_side")
    key = "input_commonsense_relations"

    def nested(rows):
        heads = [{tuple(r[:2]): {} for r in row} for row in rows]
        for row, grouped in zip(rows, heads, strict=True):
            for a, b, c, d, name in row:
                grouped[a, b][c, d] = name
        return heads

    if case["call"] == "create_commonsense_mask":
        encoded = tokenizer(setup["text"], padding=True, **{key: nested(setup[key])})
        assert sparse(encoded[key]) == given["commonsense_matrix"]
        mask = tokenizer.create_commonsense_mask(**{**given, "commonsense_matrix": encoded[key]})
        assert (mask.dtype, sparse(mask)) == ("int64", case["expected"])
        return
    if made_elsewhere:
        output = load(case["tokenizer"])(**setup, return_token_type_ids=False)
        output[key] = tokenizer.get_new_input_relation_kinds(
            output, nested(given["input_relations"])
        )
    else:
        output = tokenizer(**{**given, key: nested(given[key])})
    assert output[key].dtype == torch.int64
    assert {**plain(output), key: sparse(output[key])} == case["expected"]


@cases("segments")
def test_segments(case, load):
    given = dict(case["input"])
    if case["tokenizer"]:
        given["subword_tokenizer"] = load(case["tokenizer"])
    output = getattr(compat, case["call"])(**given)
    if case["call"] == "get_tokenized_doc":
        output = {name: getattr(output, name) for name in case["expected"]}
    assert plain(output) == case["expected"]


@cases("utilities")
def test_utilities(case, load):
    setup, given = arguments(case)
    if case["tokenizer"]:
        changes = case["call"] == "add_tokens_to_tokenizer"
        given["tokenizer"] = (copy.deepcopy if changes else lambda t: t)(load(case["tokenizer"]))
    for key in setup.get("tensor_keys", ()):
        given["batch"] = {**given["batch"], key: torch.tensor(given["batch"][key])}
    assert plain(getattr(compat, case["call"])(**given)) == case["expected"]
