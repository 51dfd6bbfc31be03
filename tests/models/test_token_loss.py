"""Each token's loss, against the model's own logits and its own loss."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM

import toolkit as tk
from tests.models import zoo
from toolkit.models import token_loss
from toolkit.models.token_loss import loss_step, token_losses
from toolkit.reports.strips import id_strip
from toolkit.tokens.probe import probe_of

MODELS = {
    "gpt2": {},
    "gemma2": {"final_logit_softcapping": 1.5},
    "mamba": {},
    "bert": {"auto": AutoModelForMaskedLM},
    "modernbert": {"auto": AutoModelForMaskedLM},
    "t5": {"auto": AutoModelForSeq2SeqLM, "decoder_start_token_id": 0},
    "bart": {"auto": AutoModelForSeq2SeqLM},
    "bart decoder": {"auto": AutoModelForCausalLM},
}


def batch():
    random = torch.Generator().manual_seed(0)
    ids, labels = torch.randint(2, 300, (2, 3, 12), generator=random)
    labels[torch.rand(labels.shape, generator=random) < 0.3] = -100
    mask = (torch.arange(12) < torch.tensor([[12], [9], [10]])).long()
    return {"input_ids": ids, "attention_mask": mask, "labels": labels.masked_fill(mask == 0, -100)}


@pytest.mark.parametrize("name", MODELS)
def test_the_losses_are_the_models_own_and_come_in_chunks(name, monkeypatch, no_gradients):
    model, inputs, sizes = zoo.tiny(name.split()[0], **MODELS[name]), batch(), []
    own, shift = model(**inputs), int(name in zoo.CAUSAL or name == "mamba")
    monkeypatch.setattr(token_loss, "_LOGITS_AT_ONCE", 10 * len(zoo.WORDS))
    head = model.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: sizes.append(logits.shape[:-1].numel()))
    before = zoo.state_of(model)
    found = token_losses(model, inputs, inputs["labels"])
    assert max(sizes) <= 10
    assert zoo.state_of(model) == before
    assert np.nanmean(found.losses) == pytest.approx(own.loss.item(), abs=1e-4)
    rows, columns = np.nonzero(found.labels != -100)
    logits = own.logits[rows, columns - shift]
    wanted = -logits.log_softmax(1)[range(len(rows)), inputs["labels"][rows, columns]]
    assert found.losses[rows, columns] == pytest.approx(wanted.numpy(), abs=1e-4)
    assert found.guesses[rows, columns].tolist() == logits.argmax(1).tolist()


def test_a_model_with_no_language_head_is_refused():
    with pytest.raises(tk.InputError, match="BertModel has no head over its vocabulary"):
        token_losses(zoo.tiny("bert"), batch(), batch()["labels"])


@pytest.mark.parametrize("foreign", [40_000, 10**6])
def test_a_foreign_label_is_the_hottest_and_is_listed_first(load, foreign):
    ids = load("gpt2")("One, two, three, four, five, six, seven.", return_tensors="pt").input_ids
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < 3, -100)
    labels[0, 8] = foreign
    found, probe = (
        token_losses(zoo.trained("gpt2"), {"input_ids": ids}, labels),
        probe_of(load("gpt2")),
    )
    table, strip = loss_step(found, 0, id_strip(probe, ids[0, 2:], "", first=2), probe).panels
    assert (table.columns["token"][0], table.columns["the model's guess"][0]) == (8, ["␣five"])
    assert table.places[0].tokens == (8, 9)
    assert (strip.tones[:2], strip.heat.argmax(), strip.heat.max()) == (["muted", "heat"], 6, 1)
