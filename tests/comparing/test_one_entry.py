"""One changed entry of any array of any transform's result is found, at its place."""

import copy

import numpy as np
import pytest
import torch

import toolkit as tk
from toolkit.transforms import built_in

TEXTS = ["The ferry from Tórshavn was late.", "Rain rain rain."]
WORDS = [["The", "heron", "left", "Tórshavn", "."], ["Unscathed", "again"]]
TAGS = [["O", "O", "O", "B-LOC", "O"], ["B-LOC", "O"]]
PROMPTS = ["My code is <sensitive>4417</sensitive>, so come in.", "Call <sensitive>Bo</sensitive>!"]
CHATS = [
    [{"role": "user", "content": question}, {"role": "assistant", "content": "At dawn."}]
    for question in ("When does the ferry leave?", "When?")
]
RELATIONS = [[((4, 9), (15, 23), "from"), ((0, 3), (4, 9), "det")], [((0, 4), (5, 9), "det")]]
NAMES = ["O", "B-LOC", "I-LOC"]
CALLS = {
    "privacy_masks": ("gpt2", PROMPTS, {"completions": ["Yes.", "No, not now."]}),
    "attention_masks": ("gpt2", TEXTS, {"rule": tk.rules.sliding_window(2)}),
    "align_words": ("cased", WORDS, {"labels": TAGS, "label_names": NAMES}),
    "align_spans": ("xlmr", TEXTS, {"spans": [[(15, 23, "LOC")], []], "label_names": NAMES}),
    "relation_matrices": ("bart", TEXTS, {"relations": RELATIONS}),
    "encode_pairs": ("cased", ["Where?", "What?"], {"answers": [(15, 23), (0, 4)]}),
    "encode_chats": ("smol", CHATS, {}),
    "encode_batches": ("t5", TEXTS, {}),
    "segment_document": ("cased", WORDS, {"max_length": 8, "overlap": 1, "mentions": [(1, 2)]}),
}
ON_TOKENS = ("first_subword", "last_subword", "start_positions", "end_positions")
REPEATS = 12


def made(load, name, side):
    key, inputs, options = CALLS[name]
    tokenizer = copy.copy(load(key))
    tokenizer.padding_side = side
    seconds = [TEXTS] if name == "encode_pairs" else []
    return getattr(tk, name)(tokenizer, inputs, *seconds, **options)


def arrays_in(result):
    """Every tensor that the result offers."""
    public = {name: getattr(result, name) for name in dir(result) if not name.startswith("_")}
    arrays = {name: x.clone() for name, x in public.items() if isinstance(x, torch.Tensor)}
    arrays.pop("word_mask", None)  # it has an entry for each word, and names no token
    if hasattr(result, "dense"):
        arrays["mask" if result.dense().dtype == torch.bool else "relation_ids"] = result.dense()
    if hasattr(result, "token_labels"):
        arrays["labels"] = result.token_labels()
    return arrays


def entries_that_count(name, array, real):
    """All, but for padding's own ids, types and positions, and what it attends to."""
    if name in ("input_ids", "token_type_ids", "position_ids"):
        return real.nonzero()
    if name == "mask":
        return real[:, :, None].expand_as(array).nonzero()
    return torch.ones_like(array).nonzero()


def test_every_transform_is_among_these():
    assert {transform.__name__ for transform in built_in()} == set(CALLS)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", CALLS)
def test_one_changed_entry_is_found_at_its_place(load, name, side):
    result = made(load, name, side)
    arrays = arrays_in(result)
    real = result.token_mask
    assert not real.all()
    random = np.random.default_rng(0)
    for expected in result, made(load, name, {"left": "right", "right": "left"}[side]):
        tk.show(result.tokenizer, arrays, expected=expected).assert_clean()
        for key, array in arrays.items():
            entries = entries_that_count(key, array, real)
            for index in random.choice(entries, min(REPEATS, len(entries)), replace=False).tolist():
                changed = array.clone()
                old = array[tuple(index)]
                changed[tuple(index)] = ~old if old.dtype == torch.bool else old.clamp(min=0) + 1
                shown = tk.show(result.tokenizer, arrays | {key: changed}, expected=expected)
                assert shown.findings, (key, index)
                if key == "token_mask":  # it takes a token away, or adds one
                    assert (shown.findings[0].kind, shown.findings[0].example) == (
                        "ids_differ",
                        index[0],
                    )
                else:
                    check_place(shown, key, index, changed, real)
        assert tk.diff(shown, expected)


def check_place(shown, key, index, changed, real):
    (finding,) = shown.findings
    assert key == "input_ids" or "In all, 1 " in finding.message
    if key in ON_TOKENS:
        assert finding.example == index[0]
        assert len(index) == 1 or f"at entry {index[1]}." in finding.message
    elif changed.shape[:2] == real.shape:
        assert finding.place == tk.Place(index[0], tokens=(index[1], index[1] + 1))
        assert f"token {index[-1]} " in finding.message.lower()
    else:
        assert f"at entry {index}." in finding.message


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["align_words", "relation_matrices", "attention_masks"])
def test_a_batchs_report_finds_the_same(load, name, side):
    result = made(load, name, side)
    batch = arrays_in(result)
    real = batch["attention_mask"] = batch.pop("token_mask")
    del batch["example_ids"]
    assert not tk.show(result.tokenizer, batch, expected=result).findings
    random = np.random.default_rng(0)
    for key in batch.keys() - {"attention_mask", "input_ids", "position_ids"}:
        changed = batch[key].clone()
        row = random.integers(len(real))
        index = row, *random.choice(real[row].nonzero()[:, 0], changed.ndim - 1)
        index = (row, 1) if key in ON_TOKENS else index
        changed[index] = (
            ~changed[index] if changed.dtype == torch.bool else 1 + (changed[index] == 1)
        )
        (finding,) = tk.show(result.tokenizer, batch | {key: changed}, expected=result).findings
        report = tk.inspect_batch(result.tokenizer, batch | {key: changed}, expected=result)
        assert finding in report.findings and key not in report.unread
        assert report.view().step == [x.title for x in report.steps(row)].index(
            f"Difference: {key}"
        )
