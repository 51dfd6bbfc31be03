"""tk.attention on a corpus with relations, and on an encoder-decoder's target."""

from collections import defaultdict
from itertools import islice

import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM

import toolkit as tk
from tests.models.zoo import SIDES, WORDS, shared_tiny, tiny

TEXTS = [tk.samples.RELATION_TEXT, "Bees make honey"]
RELATIONS = [tk.samples.RELATIONS, [((0, 4), (10, 15), "makes")]]
PARSED = {
    "words": ["Hirtshals", "sleeps", "unscathed"],
    "relations": [((1, 2), (0, 1), "nsubj"), ((1, 2), (2, 3), "xcomp")],
}


def by_a_plain_loop(model, tokenizer, sentences):
    """Each sentence is run by itself. An arc is (head word, dependent word, name)."""
    scores = defaultdict(list)
    for text, spans, arcs in sentences:
        encoded = tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
        offsets = encoded.pop("offset_mapping")[0].tolist()
        weights = torch.cat(model(**encoded, output_attentions=True).attentions)
        tokens = [
            [n for n, (a, b) in enumerate(offsets) if a < end and start < b] for start, end in spans
        ]
        for head, tail, name in arcs:
            forward = weights[:, :, tokens[head]][..., tokens[tail]].sum(-1).mean(-1)
            backward = weights[:, :, tokens[tail]][..., tokens[head]].sum(-1).mean(-1)
            scores[name].append(torch.stack([forward, backward], dim=-1))
    return {name: torch.stack(each).mean(0) for name, each in scores.items()}


@pytest.mark.usefixtures("no_gradients")
def test_head_scores_on_ewt_are_those_of_a_plain_loop(load, data):
    path = data / "ud/en_ewt-ud-dev.conllu"
    examples = list(islice(tk.read(path), 400))
    tokenizer = load("cased")
    model = tiny("bert", vocab_size=len(tokenizer))
    aligned = tk.align_words(tokenizer, examples, padding_side="left")
    words = dict(list(aligned.to_frame().groupby("example")))
    sentences = []
    for row, block in enumerate(path.read_text(encoding="utf-8").split("\n\n")[:400]):
        lines = [x for x in (line.split("\t") for line in block.split("\n")) if x[0].isdigit()]
        arcs = [(int(x[6]) - 1, int(x[0]) - 1, x[7]) for x in lines if x[6] != "0"]
        sentences.append((aligned.texts[row], words[row][["start", "end"]].to_numpy(), arcs))
    expected = by_a_plain_loop(model, tokenizer, sentences)

    for result in aligned, tk.relation_matrices(tokenizer, examples):
        frame = tk.attention(model, result).head_scores()
        assert list(frame) == ["name", "layer", "head", "forward", "backward"]
        assert set(frame["name"]) == expected.keys()
        for name, own in frame.groupby("name"):
            found = torch.tensor(own[["forward", "backward"]].to_numpy()).float()
            torch.testing.assert_close(
                found, expected[name][own["layer"].tolist(), own["head"].tolist()]
            )


@SIDES
def test_the_model_is_not_steered_unless_that_is_asked_for(side):
    model = shared_tiny("bert")
    related = tk.relation_matrices(WORDS, TEXTS, RELATIONS, padding_side=side)
    stock = tk.attention(model, related, bias=0.0).weights
    own = model(related[0].input_ids, output_attentions=True).attentions
    torch.testing.assert_close(stock[0], torch.cat(own))
    for options in {}, {"heads": None, "bias": None, "restrict": False}:
        report = tk.attention(model, related, **options)
        torch.testing.assert_close(report.weights, stock)
        assert [step.title for step in report.steps()] == ["Attention", "Head scores"]
    assert not torch.allclose(tk.attention(model, related, heads=[0]).weights, stock, atol=1e-3)


def test_a_corpus_needs_no_memory_for_its_padding(memory_limit):
    related = tk.relation_matrices(
        WORDS, [TEXTS[0] * 4] + TEXTS[1:] * 50, RELATIONS[:1] + RELATIONS[1:] * 50
    )
    memory_limit(4 * 8 * related.input_ids.shape[1] ** 2 * 2)
    report = tk.attention(shared_tiny("bert"), related)
    assert len(report.head_scores()) == 4 * 8
    with pytest.raises(tk.InputError, match="set_memory_limit"):
        _ = report.weights


@SIDES
@pytest.mark.parametrize("transform", [tk.align_words, tk.relation_matrices])
def test_gold_arcs_are_outlined_between_words(transform, side):
    longer = PARSED | {"words": [*PARSED["words"], "tonight"]}
    report = tk.attention(
        shared_tiny("bert"), transform(WORDS, [longer, PARSED], padding_side=side)
    )
    (step,) = [step for step in report.steps(1) if step.main]
    overlay = step.panels[-1].overlay
    names = [
        [overlay.legend[kind].name for kind in row] for row in overlay.kinds(range(3), range(3))
    ]
    assert step.title == "Words" and step.panels[-1].rows.labels == PARSED["words"]
    assert names[1] == ["nsubj", "no relation", "xcomp"]
    assert {*names[0], *names[2]} == {"no relation"}
    scores = report.head_scores().query("name == 'nsubj'")
    expected = report.word_weights[..., 1, 0].mean(0).flatten()
    assert scores["forward"].tolist() == pytest.approx(expected.tolist(), abs=1e-6)


def test_each_relation_has_a_map_of_layers_and_heads():
    report = tk.attention(shared_tiny("bert"), tk.align_words(WORDS, PARSED))
    maps = report.steps()[-1].panels[-1]
    backward = report.head_scores().query("name == 'xcomp'")["backward"]
    assert maps.selectors["relation"] == ["nsubj", "xcomp"] and maps.shape == (2, 4)
    assert maps.values[1, 1].ravel().tolist() == pytest.approx(backward.tolist())
    title = report.plot(relation="xcomp", direction="backward").axes[0].get_title(loc="left")
    assert "xcomp" in title and "backward" in title
    with pytest.raises(tk.InputError, match="No relation is named 'obj'"):
        report.plot(relation="obj")
    with pytest.raises(tk.InputError, match="no relations to score"):
        tk.attention(shared_tiny("bert"), tk.align_words(WORDS, ["Rain"])).head_scores()


def test_an_empty_row_and_a_row_with_no_arcs_add_nothing():
    model = shared_tiny("bert")
    alone = tk.attention(model, tk.align_words(WORDS, PARSED)).head_scores()
    rows = [{"words": ["the"] * 300}, tk.Example(words=[]), PARSED]
    report = tk.attention(model, tk.align_words(WORDS, rows))
    assert report.head_scores()["forward"].tolist() == pytest.approx(alone["forward"], abs=1e-5)
    assert all(report.plot(example=row).axes for row in (1, 2))
    assert tk.attention(model, tk.align_words(WORDS, rows[:2])).weights[1].sum() == 0


def test_only_arcs_that_a_row_holds_are_scored():
    words = ["the"] * 8
    record = {"words": words, "relations": [((0, 1), (7, 8), "far"), ((6, 7), (5, 6), "near")]}
    windows = tk.align_words(WORDS, [record, record], max_length=5, overflow="window")
    report = tk.attention(shared_tiny("bert"), windows)
    assert len(windows) == 4 and set(report.head_scores()["name"]) == {"near"}
    cut = tk.align_words(WORDS, record, max_length=8, overflow="truncate")
    assert set(tk.attention(shared_tiny("bert"), cut).head_scores()["name"]) == {"near"}


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForSeq2SeqLM])
@pytest.mark.parametrize("family", ["bart", "t5"])
def test_a_target_gives_the_decoders_and_the_cross_attention(family, auto, device):
    model = tiny(family, auto=auto, decoder_start_token_id=0).to(device)
    related = tk.relation_matrices(WORDS, TEXTS, RELATIONS)
    targets = ["Honey.", "Bees make it in a hive."]
    report = tk.attention(model, related, target=targets, bias=3.0)
    for row, target in enumerate(targets):
        read = torch.tensor([[0, *WORDS(target).input_ids]], device=device)
        inputs = related[row].model_inputs(model, bias=3.0) | {"decoder_input_ids": read}
        output = model(**inputs, output_attentions=True)
        cross = torch.cat(output.cross_attentions).cpu()
        queries, keys = cross.shape[2:]
        torch.testing.assert_close(report.cross_weights[row, ..., :queries, :keys], cross)
        decoder = torch.cat(output.decoder_attentions).cpu()
        torch.testing.assert_close(report.decoder_weights[row, ..., :queries, :queries], decoder)
        assert report.cross_weights[row].sum().item() == pytest.approx(8 * queries, rel=1e-4)
        shown = {step.title: step.panels[-1] for step in report.steps(row)}
        assert shown["Cross attention"].shape == (queries, keys)
    assert report.plot(step="Decoder").axes and report.plot().axes


def test_a_target_that_cannot_be_used_is_refused():
    batch = tk.encode_batches(WORDS, TEXTS)
    with pytest.raises(tk.InputError, match="no encoder-decoder"):
        tk.attention(shared_tiny("bert"), batch, target=TEXTS)
    with pytest.raises(tk.InputError, match="1 text for 2 rows"):
        tk.attention(shared_tiny("bart"), batch, target="Honey.")
    with pytest.raises(tk.InputError, match="Pass tokenizer="):
        tk.attention(shared_tiny("bart"), {"input_ids": [[5, 6]]}, target="Honey.")
    with pytest.raises(tk.InputError, match="decoder was not run"):
        _ = tk.attention(shared_tiny("bart"), batch).cross_weights


def test_pooling_t5s_decoder_states_says_which_states_to_take():
    model = shared_tiny("t5")
    aligned = tk.align_words(WORDS, PARSED["words"])
    output = model(**aligned.model_inputs(model))
    with pytest.raises(tk.InputError, match="encoder_last_hidden_state"):
        aligned.pool(output.last_hidden_state)
    assert aligned.pool(output.encoder_last_hidden_state).shape == (1, 3, 32)
