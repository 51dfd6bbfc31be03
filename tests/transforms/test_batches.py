import copy
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken

import toolkit as tk
from tests import slow_rules as slow
from tests.support import kinds


@slow.FEW
@given(st.lists(slow.TEXT, max_size=7), st.integers(1, 4), st.integers(3, 9), st.booleans())
def test_batches_keep_order_and_count_every_truncation(tokenizer, texts, size, limit, fixed):
    padding = "max_length" if fixed else "longest"
    batches = tk.encode_batches(
        tokenizer, texts, batch_size=size, padding=padding, max_length=limit, overflow="truncate"
    )
    chunks = [texts[i : i + size] for i in range(0, len(texts), size)]
    assert len(batches) == len(chunks)
    pad = tokenizer.eos_token_id if tokenizer.pad_token is None else tokenizer.pad_token_id
    for batch, chunk in zip(batches, chunks, strict=True):
        rows = tokenizer(chunk, truncation=True, max_length=limit).input_ids
        width = limit if fixed else max(map(len, rows))
        assert batch.input_ids.tolist() == [row + [pad] * (width - len(row)) for row in rows]
        assert batch.token_mask.sum(1).tolist() == [len(row) for row in rows]
        assert len(batch) == len(chunk)
    too_long = [i for i, text in enumerate(texts) if len(tokenizer.encode(text)) > limit]
    assert [f.example for f in batches.findings if f.kind == "truncated"] == too_long


def test_the_table_shows_waste_and_cuts(load):
    texts = ["a", "a b c d", "a b"]
    batches = tk.encode_batches(
        load("gpt2"), texts, batch_size=2, max_length=3, overflow="truncate"
    )
    table = batches.to_frame()[["batch", "tokens", "cut_off", "padding"]]
    assert table.values.tolist() == [[0, 1, 0, 2], [0, 3, 1, 0], [1, 2, 0, 0]]
    assert batches.findings[0].place.chars == (5, 7)
    assert batches[-1].texts == ["a b"]
    assert "padding is 25%" in repr(batches)


def test_a_real_end_of_text_token_is_not_padding(load):
    (batch,) = tk.encode_batches(load("gpt2"), ["<|endoftext|>", "a b"])
    assert batch.input_ids[0].tolist() == [50256, 50256]
    assert batch.token_mask[0].tolist() == [True, False]


def test_unknown_and_special_tokens_are_told_apart(load):
    assert kinds(tk.encode_batches(load("cased"), "🧬 [UNK] [SEP]")) == [
        "unknown_token",
        "special_token_in_text",
        "special_token_in_text",
    ]


def test_the_special_tokens_mask_matches_the_tokenizer(tokenizer):
    texts = ["a kettle", "is hot"]
    ids = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    for count in 1, 2:
        expected = tokenizer(*texts[:count], return_special_tokens_mask=True).special_tokens_mask
        assert tk.special_tokens_mask(tokenizer, *ids[:count]) == expected


def test_a_known_token_is_not_added(load):
    tokenizer = copy.deepcopy(load("uncased"))
    before = tokenizer.encode("othello Hello")
    assert tk.add_tokens(tokenizer, ["hello", "Hello"]) == 0
    assert tokenizer.encode("othello Hello") == before


def test_a_token_that_cuts_into_words_warns(load):
    with pytest.warns(UserWarning, match="'category'"):
        assert tk.add_tokens(copy.deepcopy(load("gpt2")), ["categ"]) == 1
    with warnings.catch_warnings(action="error"):
        assert (
            tk.add_tokens(copy.deepcopy(load("gpt2")), [AddedToken("categ", single_word=True)]) == 1
        )


def test_special_tokens_join_those_that_are_there(load):
    tokenizer = copy.deepcopy(load("uncased"))
    tk.add_tokens(tokenizer, "<old>")
    assert tk.add_tokens(tokenizer, "<A>", special=True) == 1
    assert tk.add_tokens(tokenizer, ["<a>", "<old>", "<A>"], special=True) == 1
    assert {"<A>", "<a>", "<old>", "[CLS]"} <= set(tokenizer.all_special_tokens)
    assert tokenizer.tokenize("b<A><a>") == ["b", "<A>", "<a>"]
    assert tokenizer.decode(tokenizer.encode("b<A><old>"), skip_special_tokens=True) == "b"


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(
    ("options", "is_learned"),
    [
        ({}, False),
        ({"modules_to_save": ["wte", "lm_head"]}, True),
        ({"modules_to_save": ["lm_head"]}, False),
        ({"target_modules": ["wte", "lm_head"]}, True),
        ({"trainable_token_indices": [1, 2]}, False),
    ],
)
def test_a_peft_model_grows_with_its_adapters(options, is_learned, tied, tmp_path):
    peft = pytest.importorskip("peft")
    tokenizer, config = tk.samples.tokenizer(), tk.samples.model().config
    config.tie_word_embeddings = tied
    base = type(tk.samples.model())(config).eval()
    base.save_pretrained(tmp_path / "base")
    base = base.from_pretrained(tmp_path / "base")
    lora = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **options)
    model, old = peft.get_peft_model(base, lora).eval(), torch.tensor([[1, 5, 9]])
    before = model(old).logits
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert tk.add_tokens(tokenizer, ["<a>", "<b>"], model, special=True) == 2
    assert any("frozen" in str(x.message) for x in caught) != is_learned
    torch.testing.assert_close(model(old).logits[..., :-2], before)
    new = tokenizer("a<a><b>", return_tensors="pt").input_ids
    output = model(new, labels=new)
    output.loss.backward()
    assert output.logits.shape[-1] == len(tokenizer) == model.config.vocab_size
    model.save_pretrained(tmp_path / "adapter")
    again = base.from_pretrained(tmp_path / "base")
    tk.add_tokens(tokenizer, [], again)
    again = peft.PeftModel.from_pretrained(again, tmp_path / "adapter")
    torch.testing.assert_close(again(new).logits, output.logits, atol=1e-3, rtol=0)


def test_embeddings_grow_and_never_shrink():
    tokenizer, model = tk.samples.tokenizer(), tk.samples.model()
    before = model.get_input_embeddings().weight.clone()
    assert tk.add_tokens(tokenizer, ["<gene>", "<drug>"], model) == 2
    after = model.get_input_embeddings().weight
    assert len(after) == len(before) + 2 and torch.equal(after[:-2], before)
    tk.add_tokens(tk.samples.tokenizer(), ["<gene>"], model)
    assert len(model.get_input_embeddings().weight) == len(before) + 2
