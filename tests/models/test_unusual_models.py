"""Models that change themselves, stretch their positions, or keep states of another shape."""

from functools import partial

import pytest
import torch
from peft import PrefixTuningConfig, PromptTuningConfig, get_peft_model
from torch.nn.attention.flex_attention import and_masks, create_block_mask
from transformers import Trainer, TrainingArguments

import toolkit as tk
from tests.models.zoo import PROMPTS, TEXTS, WORDS, state_of, tiny


def test_big_bird_keeps_its_sparse_attention():
    model, result = tiny("big_bird"), tk.encode_batches(WORDS, "#" * 50)
    before, expected = state_of(model), model(result.input_ids)[0]
    inputs = result.model_inputs(model)
    assert tk.influence(model, result, positions=[0]).dense()[0, :, 0].all()
    tk.influence(model, tk.encode_batches(WORDS, "Rain."))
    assert (model.attention_type, state_of(model)) == ("block_sparse", before)
    assert torch.equal(model(**inputs)[0], expected)


def test_big_birds_sparse_attention_takes_no_mask_and_its_full_attention_does():
    model, relations = tiny("big_bird"), tk.relation_matrices(WORDS, "#" * 50, [(0, 1, 2, 3, "r")])
    with pytest.raises(tk.InputError, match="cannot run on these inputs"):
        relations.model_inputs(model)
    short = tk.relation_matrices(WORDS, "####", [(0, 1, 2, 3, "r")])
    assert short.model_inputs(model)["attention_mask"].shape == (1, 4, 4, 4)
    model.set_attention_type("original_full")
    assert model(**relations.model_inputs(model))[0].isfinite().all()


def test_a_lazy_module_still_runs_afterwards():
    class Lazy(torch.nn.Sequential):
        def forward(self, input_ids):
            return super().forward(input_ids)

    model = Lazy(torch.nn.Embedding(9, 4), torch.nn.LazyLinear(3))
    assert torch.equal(tk.influence(model, [[1, 2]]).dense()[0], torch.eye(2).bool())
    assert model(torch.tensor([1])).shape == (1, 3)


@pytest.mark.parametrize(
    ("rope", "fits", "too_long"),
    [
        ({"rope_type": "default"}, 16, 17),
        ({"rope_type": "dynamic", "factor": 2.0}, 100, None),
        ({"rope_type": "linear", "factor": 2.0}, 32, 33),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}, 64, 65),
    ],
)
def test_scaled_rope_holds_more_positions(rope, fits, too_long):
    model = tiny("llama", max_position_embeddings=16, rope_parameters=rope | {"rope_theta": 1e4})
    masks = tk.privacy_masks(WORDS, "<sensitive>#</sensitive>" + "#" * (fits - 1))
    assert tk.leak_test(model, masks).passed
    if too_long:
        with pytest.raises(tk.InputError, match=f"holds {fits} positions"):
            tk.encode_batches(WORDS, "#" * too_long).model_inputs(model)


@pytest.mark.parametrize("side", ["left", "right"])
def test_gemma_3n_takes_plain_inputs_and_masks(side):
    model = tiny("gemma3n_text")
    words = tk.align_words(WORDS, [text.split() for text in TEXTS[:2]], padding_side=side)
    logits = model(**words.model_inputs(model)).logits[0, words.token_mask[0]]
    torch.testing.assert_close(logits, model(words[0].input_ids).logits[0], atol=1e-4, rtol=1e-4)
    assert tk.leak_test(model, tk.privacy_masks(WORDS, PROMPTS, padding_side=side)).passed


@pytest.mark.parametrize("tuning", [PromptTuningConfig, PrefixTuningConfig])
def test_a_tuned_prompt_takes_plain_inputs_and_positions_of_its_own(tuning):
    base = tiny("llama", max_position_embeddings=40)
    model = get_peft_model(base, tuning(task_type="CAUSAL_LM", num_virtual_tokens=3)).eval()
    result = tk.encode_batches(WORDS, TEXTS[1])
    logits = model(**result.model_inputs(model)).logits
    assert torch.equal(logits, model(result.input_ids).logits)
    moved = tk.influence(model, result).dense()[0]
    assert torch.equal(moved, torch.ones_like(moved).tril())
    with pytest.raises(tk.InputError, match="holds 37 positions"):
        tk.encode_batches(WORDS, "#" * 38).model_inputs(model)
    with pytest.raises(tk.InputError, match="cannot honour"):
        tk.privacy_masks(WORDS, PROMPTS[0]).model_inputs(model)


def test_encoder_outputs_can_be_moved(device):
    model = tiny("bart")
    inputs = tk.relation_matrices(WORDS, "a b", [(0, 1, 2, 3, "r")]).model_inputs(model)
    expected, moved = model(**inputs)[0], tk.to_device(inputs, device)
    assert type(moved["encoder_outputs"]) is type(inputs["encoder_outputs"])
    torch.testing.assert_close(model.to(device)(**moved)[0].cpu(), expected)


def test_a_block_mask_moves_with_the_tensors_of_its_rule():
    def same(documents, b, h, q, k):
        return documents[q] == documents[k]

    rule = tk.privacy_masks(WORDS, "####").mask_mod()
    rule = and_masks(rule, partial(same, torch.tensor([0, 0, 1, 1])))
    mask = create_block_mask(rule, 1, 1, 4, 4, "cpu")
    moved = tk.to_device({"attention_mask": mask}, "meta")["attention_mask"]
    index = torch.zeros(1, dtype=torch.long, device="meta")
    assert moved.kv_indices.is_meta and moved.mask_mod(index, index, index, index).is_meta
    assert mask.mask_mod is rule and not mask.kv_indices.is_meta


@pytest.mark.parametrize(("family", "workers"), [("llama", 0), ("gemma2", 1)])
def test_the_trainer_counts_the_real_tokens_under_a_4d_mask(family, workers, tmp_path):
    model = tiny(family)
    arguments = TrainingArguments(
        tmp_path,
        num_train_epochs=1,
        include_num_input_tokens_seen="non_padding",
        dataloader_num_workers=workers,
        remove_unused_columns=False,
        save_strategy="no",
        use_cpu=True,
    )
    collate = tk.collator(tk.privacy_masks, WORDS, model)
    trainer = Trainer(model, arguments, collate, PROMPTS)
    trainer.train()
    masks = tk.privacy_masks(WORDS, PROMPTS)
    assert trainer.state.num_input_tokens_seen == masks.token_mask.sum()
    torch.save(collate(PROMPTS), tmp_path / "batch.pt")
    assert type(model(**torch.load(tmp_path / "batch.pt")).logits) is torch.Tensor
