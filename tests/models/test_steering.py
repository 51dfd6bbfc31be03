"""Relations steer the chosen heads of an encoder and nothing else, and tk.attention shows it."""

import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM

import toolkit as tk
from tests.models.zoo import PROMPTS, SIDES, WORDS, shared_tiny, tiny, trained

TEXTS = [tk.samples.RELATION_TEXT, "Bees make honey"]
RELATIONS = [tk.samples.RELATIONS, [((0, 4), (10, 15), "makes")]]
BIASES = {"carries": 2.0, "collects": -1.0, "lives in": 0.0, "makes": 0.5}


def relations(tokenizer=WORDS, **options):
    return tk.relation_matrices(tokenizer, TEXTS, RELATIONS, **options)


def first_layer(model, result, **options):
    return tk.attention(model, result, **options).weights[:, 0]


def assert_biased(model, result, heads, bias, by_id):
    """Adding b to a score multiplies its weight by exp(b), before the row is normalized."""
    expected = first_layer(model, result, bias=0.0)
    expected[:, heads] *= torch.tensor([0.0, *by_id])[result.dense()].exp()[:, None]
    expected /= expected.sum(dim=-1, keepdim=True).clamp(min=1e-9)
    torch.testing.assert_close(first_layer(model, result, heads=heads, bias=bias), expected)


@pytest.mark.parametrize("family", ["bert", "roberta", "bart", "t5", "modernbert"])
@pytest.mark.parametrize(
    ("bias", "by_id"),
    [(1.5, [1.5] * 4), (BIASES, BIASES.values()), (torch.arange(4.0), range(4))],
)
def test_the_bias_reaches_the_chosen_heads(family, bias, by_id):
    assert_biased(shared_tiny(family), relations(), [1, 3], bias, by_id)


@SIDES
@pytest.mark.parametrize("name", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_trained_encoders_are_steered(load, name, side):
    result = relations(load(name), padding_side=side)
    assert_biased(trained(name, auto=AutoModel), result, [2], 3.0, [3.0] * 4)


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
def test_sdpa_agrees_with_eager_and_no_bias_is_the_stock_model(family, device):
    result = relations(padding_side="left")
    eager, sdpa = (tiny(family, back_end).to(device) for back_end in ("eager", "sdpa"))
    real = result.token_mask

    def hidden(model, **options):
        return model(**result.model_inputs(model, **options))[0].cpu()[real]

    for options in {}, {"restrict": True, "heads": [1]}:
        torch.testing.assert_close(
            hidden(sdpa, **options), hidden(eager, **options), atol=1e-4, rtol=0
        )
    stock = torch.cat([eager(one.input_ids.to(device))[0][0] for one in result]).cpu()
    torch.testing.assert_close(hidden(eager, bias=0), stock, atol=1e-4, rtol=0)
    assert torch.equal(hidden(eager), hidden(eager, heads=[0], bias=1.0))
    assert (hidden(eager) - stock).abs().max() > 1e-3


def test_restrict_leaves_related_tokens_and_the_token_itself_with_no_bias():
    model, result = shared_tiny("bert"), relations()
    expected = first_layer(model, result, bias=0)
    expected[:, 2] *= (result.dense() > 0) | torch.eye(expected.shape[-1], dtype=torch.bool)
    expected /= expected.sum(dim=-1, keepdim=True).clamp(min=1e-9)
    torch.testing.assert_close(first_layer(model, result, heads=[2], restrict=True), expected)


def test_a_bias_for_each_head_and_name():
    model, result = shared_tiny("bert"), relations()
    table = torch.arange(16.0).view(4, 4) / 4 - 2
    expected = first_layer(model, result)
    for head, row in enumerate(table):
        expected[:, head] *= torch.tensor([0.0, *row])[result.dense()].exp()
    expected /= expected.sum(dim=-1, keepdim=True).clamp(min=1e-9)
    for bias in table, table.tolist(), dict(zip(result.names, table.T, strict=True)):
        torch.testing.assert_close(first_layer(model, result, bias=bias), expected)
    two = first_layer(model, result, heads=[3, 1], bias=table[[3, 1]])
    torch.testing.assert_close(two[:, [1, 3]], expected[:, [1, 3]])
    torch.testing.assert_close(two[:, [0, 2]], first_layer(model, result)[:, [0, 2]])

    options = {"heads": [3, 1], "bias": table[[3, 1]]}
    collate = tk.collator(tk.relation_matrices, WORDS, model, names=result.names, **options)
    batch = collate([{"text": x, "relations": y} for x, y in zip(TEXTS, RELATIONS, strict=True)])
    own = result.model_inputs(model, **options)
    assert torch.equal(batch["attention_mask"], own["attention_mask"])

    table.requires_grad_()
    tiny("bert")(**result.model_inputs(model, bias=table))[0][..., 0].sum().backward()
    assert (table.grad != 0).all()


def test_names_keep_their_own_bias_in_a_binary_result():
    model = shared_tiny("bert")
    named, binary = (first_layer(model, relations(binary=x), bias=BIASES) for x in (False, True))
    assert torch.equal(named, binary)


@pytest.mark.parametrize("back_end", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["bert", "bart"])
def test_a_bias_can_be_trained(family, back_end):
    model, result = tiny(family, back_end), relations(names=[*BIASES, "unused"])
    vector = torch.zeros(5, requires_grad=True)
    for bias in vector, dict(zip(result.names, vector, strict=True)):
        vector.grad = None
        model(**result.model_inputs(model, bias=bias))[0][..., 0].sum().backward()
        assert (vector.grad != 0).tolist() == [True, True, True, True, False]


def test_only_barts_encoder_is_steered():
    model, result = tiny("bart", auto=AutoModelForSeq2SeqLM), relations()
    inputs = result.model_inputs(model, bias=5.0)
    encoder = model.get_encoder()
    encoded = encoder(**result.model_inputs(encoder, bias=5.0))
    assert not torch.allclose(encoded[0], encoder(result.input_ids, result.token_mask.long())[0])
    # The decoder is as long as the encoder here, where a 4D mask would fit its cross-attention.
    expected = model(result.input_ids, result.token_mask.long(), encoder_outputs=encoded).logits
    assert torch.equal(model(**inputs).logits, expected)
    assert model(**inputs, labels=result.input_ids[:, :3].contiguous()).loss.isfinite()
    assert len(model.generate(**inputs, max_new_tokens=3)) == 2


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("bert", {"heads": [4]}, "no head 4 among 4"),
        ("bert", {"heads": 1}, "a list"),
        ("bert", {"bias": {"makes": 1}}, "no number for 'carries'"),
        ("bert", {"bias": [1, 2]}, "one number for each"),
        ("bert", {"bias": torch.zeros(2, 4)}, "2 rows for 4 heads"),
        ("bert", {"bias": torch.zeros(2, 4), "heads": [1, 1]}, "each head once"),
        ("bert", {"bias": torch.zeros(1, 4, 4)}, "a row of those"),
        ("bert", {"bias": "high"}, "Give one number"),
        ("bert", {"bias": float("inf")}, "not finite"),
        ("gpt2", {}, "is causal"),
        ("deberta-v2", {}, "cannot honour"),
    ],
)
def test_bad_steering_is_refused(family, options, message):
    with pytest.raises(tk.InputError, match=message):
        relations().model_inputs(shared_tiny(family), **options)


@pytest.mark.parametrize("family", ["gpt2", "falcon", "mistral", "qwen2"])
def test_attention_is_the_eager_models_own_and_obeys_the_mask(family):
    masks, eager, sdpa = tk.privacy_masks(WORDS, PROMPTS), tiny(family), tiny(family, "sdpa")
    report = tk.attention(sdpa, masks)
    own = torch.stack(eager(**masks.model_inputs(eager), output_attentions=True).attentions, dim=1)
    torch.testing.assert_close(report.weights, own * masks.token_mask[:, None, None, :, None])
    assert not (report.weights * ~masks.dense()[:, None, None]).any()
    assert sdpa.config._attn_implementation == "sdpa"
    matrix = report.steps(1)[-1].panels[-1]
    assert "hidden" in [kind.tone for kind in matrix.overlay.legend]
    assert matrix.overlay.shape == matrix.shape


def test_attention_shows_the_effect_of_steering():
    report = tk.attention(shared_tiny("bert"), relations(), heads=[2], bias=3.0)
    frame = report.to_frame().query("layer == 0")
    gain = frame.on_related_tokens - frame.on_related_tokens_unsteered
    assert (gain > 1e-4).tolist() == [False, False, True, False]
    assert "layer 0, head 2: weight on related tokens" in repr(report)
    assert frame.steered.tolist() == [False, False, True, False]
    stock, steered, _ = report.steps()
    assert steered.main and "head 2 of each layer" in steered.sentence
    assert steered.panels[-1].at_a_glance and stock.panels[-1].marked is None
    assert steered.panels[-1].marked.tolist() == [[False, False, True, False]] * 2
    assert "layer 1, head 2, steered" in report.plot(layer=1, head=2).axes[0].get_title(loc="left")
    with pytest.raises(tk.InputError, match="no head 4"):
        report.plot(head=4)


def test_relations_are_laid_over_a_causal_model_without_steering_it():
    step, _ = tk.attention(shared_tiny("gpt2"), relations()).steps()
    assert "makes" in [kind.name for kind in step.panels[-1].overlay.legend]


@SIDES
def test_attention_pools_to_words(side):
    words = tk.align_words(WORDS, [["Rain", "unscathed"], tk.samples.WORDS], padding_side=side)
    report = tk.attention(shared_tiny("bert"), words)
    pooled = report.word_weights
    for row, ids in enumerate(words.word_ids):
        for query in range(pooled.shape[-1]):
            for key in range(pooled.shape[-1]):
                cells = report.weights[row][:, :, ids == query][..., ids == key]
                expected = cells.sum(dim=-1).mean(dim=-1).nan_to_num()
                torch.testing.assert_close(pooled[row, :, :, query, key], expected)
    assert report.steps()[-1].panels[-1].rows.labels == ["Rain", "unscathed"]


def test_attention_refuses_what_it_cannot_show(memory_limit):
    batch = tk.encode_batches(WORDS, TEXTS)
    with pytest.raises(tk.InputError, match="no attention weights"):
        tk.attention(tiny("mamba"), batch)
    with pytest.raises(tk.InputError, match="no option bias"):
        tk.attention(shared_tiny("bert"), batch, bias=1)
    with pytest.raises(tk.InputError, match="Only an alignment"):
        _ = tk.attention(shared_tiny("bert"), batch).word_weights
    memory_limit(20_000)
    for call in lambda m: tk.attention(m, batch), relations().model_inputs:
        with pytest.raises(tk.InputError, match="set_memory_limit"):
            call(shared_tiny("bert"))
