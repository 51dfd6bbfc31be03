import copy
import traceback

import numpy as np
import pytest
import torch

import toolkit as tk
from tests.support import kinds
from toolkit import compat

PROMPT = "My code is <sensitive>4417</sensitive>, so come in."
WORDS = ["The", "heron", "left", "Tórshavn", "."]
TEXT = "Honeybees make honey slowly"
RELATIONS = [((0, 9), (15, 20), "makes"), ((10, 14), (21, 27), "how")]


def last_panel(report, step=-1, example=0):
    return report.steps(example)[step].panels[-1]


def values_drawn(matrix):
    return np.array([kind.value for kind in matrix.legend])[matrix.values]


def said(report):
    (finding,) = report.findings
    return finding.message


@pytest.mark.parametrize(
    ("written", "form"),
    [
        (lambda mask: mask, "bool"),
        (lambda mask: mask.long().tolist(), "0 and 1"),
        (lambda mask: mask.numpy().astype(np.float32), "0 and 1"),
        (lambda mask: mask.float().log(), "additive"),
        (lambda mask: (~mask * -10_000.0).bfloat16()[None], "additive"),
    ],
)
def test_a_mask_is_read_in_any_form_on_any_device(load, device, written, form):
    result = tk.privacy_masks(load("gpt2"), PROMPT)
    given = tk.to_device({"mask": written(result.dense()[0])}, device)
    shown = tk.show(load("gpt2"), result.input_ids[0].to(device), **given, expected=result)
    shown.assert_clean()
    assert form in shown.steps()[0].sentence
    assert values_drawn(last_panel(shown)).tolist() == result.dense()[0].tolist()


def test_each_array_is_a_step_with_what_changed_marked(load):
    causal = torch.ones(3, 3).tril()
    hidden = causal.clone()
    hidden[2, 1] = 0
    shown = tk.show(load("gpt2"), "a b c", causal=causal, hidden=hidden, x=[1, 2, 3], y=[1, 5, 3])
    hidden[:] = 1  # what was shown is a copy
    steps = shown.steps()
    assert [step.title for step in steps] == ["causal", "hidden", "x", "y"]
    assert np.argwhere(steps[1].panels[0].overlay.values).tolist() == [[2, 1]]
    assert "differs from causal in 1 cell" in steps[1].sentence
    assert steps[0].panels[0].overlay is None and steps[2].panels[0].changed is None
    assert steps[3].panels[0].changed.tolist() == [False, True, False]
    assert shown.to_frame().y.tolist() == [1, 5, 3]
    with pytest.raises(AssertionError, match="Nothing was compared"):
        shown.assert_clean()


def test_an_array_is_drawn_by_its_shape_and_type(load, tmp_path):
    heads = torch.rand(2, 1, 3, 4, 4)
    shown = tk.show(
        load("cased"),
        "a b",
        loss=[0.0, 4.0, 1.0, float("nan")],
        tags=[None, "B-X", "O", None],
        relation_ids=np.eye(4, k=1, dtype=int),
        distances=np.subtract.outer(range(4), range(4)),
        scores=heads[0, 0, 0],
        layer=heads[0, 0],
        attentions=tuple(heads),
        names=["next"],
    )
    loss, tags, relations, distances, scores, layer, everything = (
        step.panels[-1] for step in shown.steps()
    )
    assert loss.heat.tolist() == [0, 1, 0.5, 0] and tags.notes == ["-100", "B-X", "O", "-100"]
    assert [kind.name for kind in relations.legend] == ["no relation", "next"]
    assert values_drawn(distances)[0].tolist() == [0, -1, -2, -3]
    assert not scores.at_a_glance and layer.at_a_glance and list(layer.selectors) == ["head"]
    assert everything.values.tolist() == heads[:, 0].tolist()
    for step in range(7):
        for width in None, 3.3:
            shown.plot(step=step, width=width).savefig(tmp_path / "step.png", dpi=30)
    shown.save_html(tmp_path / "shown.html")
    tiled = shown.plot().axes[0].images[-2].get_array()
    own = heads[1, 0, 2].numpy()
    assert np.allclose(tiled[5:9, 10:14], own / own.max())


@pytest.mark.parametrize("side", ["left", "right"])
def test_ragged_lists_are_compared_whatever_the_padding(load, side):
    options = {"labels": [[0, 1, 0, 2, 0], [1]], "padding_side": side}
    result = tk.align_words(load("cased"), [WORDS, ["Ulysses"]], **options)
    tokenizer = copy.copy(load("cased"))
    for tokenizer.padding_side in "left", "right":
        shown = tk.show(tokenizer, result.to_dict(), expected=result)
        shown.assert_clean()
        assert "input_ids, word_ids, labels, first_subword, last_subword" in repr(shown)
        assert last_panel(shown, example=1).columns["word"] == ["Ulysses"]


def test_a_tokenizers_own_output_is_taken_as_it_is(load):
    options = {"return_offsets_mapping": True, "return_special_tokens_mask": True}
    for padding, tensors in (False, None), (True, "pt"), (True, "np"):
        encoded = load("cased")(
            [WORDS, WORDS[:1]],
            is_split_into_words=True,
            padding=padding,
            return_tensors=tensors,
            return_length=True,
            **options,
        )
        word_ids = [encoded.word_ids(row) for row in range(2)]
        expected = tk.align_words(load("cased"), [WORDS, WORDS[:1]])
        shown = tk.show(load("cased"), encoded, word_ids=word_ids, expected=expected)
        shown.assert_clean()
        assert [step.title for step in shown.steps(1)] == [*list(encoded)[1:], "word_ids"]
        assert last_panel(shown).columns["subwords"][1] == ("hero", "##n")


def test_what_compat_returns_is_taken_as_it_is(load):
    gpt = compat.prepare_tokenizer(copy.deepcopy(load("gpt2")))
    prompts = [PROMPT, "Hi <sensitive>Bo</sensitive> there"]
    expected = tk.privacy_masks(gpt, prompts, absorb_space=False)
    tk.show(gpt, compat.generate_custom_mask(gpt, prompts), expected=expected).assert_clean()
    pair = compat.generate_custom_mask_input_ids(gpt, gpt(prompts).input_ids)
    assert not tk.show(gpt, pair, expected=expected).findings

    for tensors in None, "pt":
        encoded = compat.retokenize(load("cased"), WORDS, [True] * 5, return_tensors=tensors)
        shown = tk.show(load("cased"), encoded, expected=tk.align_words(load("cased"), WORDS))
        assert not shown.findings and "words_from_tokens" in repr(shown).splitlines()[1]
    t5 = compat.Retokenizer("google-t5/t5-small", retain_start_stop=True)
    batch = t5.pad([t5(["a", "heron"], [True, False]), t5(["I"], [False])])
    shown = tk.show(t5.tokenizer, batch, words=[["a", "heron"], ["I"]])
    table = next(x for x in shown.steps() if x.title == "words_from_tokens").panels[-1].columns
    assert [*zip(table["word"], table["token"], strict=True)][1:] == [
        ("a", ("a",)),
        ("heron", ("on",)),
        ("(stop)", ("</s>",)),
    ]

    bart = compat.BartCustomTokenizerFast.from_pretrained("facebook/bart-large-cnn")
    bart.set_known_relation_names(["how", "makes"])
    bart.set_operation_mode(True)
    listed = [{head: {tail: name} for head, tail, name in RELATIONS}]
    encoded = bart([TEXT], input_commonsense_relations=listed, return_tensors="pt")
    heads = bart.create_commonsense_mask(encoded, encoded["input_commonsense_relations"], 2)
    expected = tk.relation_matrices(bart, TEXT, RELATIONS, collisions="first")
    shown = tk.show(bart, encoded, commonsense_mask=heads, expected=expected)
    assert not shown.findings and last_panel(shown).at_a_glance and shown.plot().axes

    batches = compat.batch_encode_plus(load("cased"), WORDS, batch_size=2, max_length=12)
    assert not tk.show(
        load("cased"), batches, expected=tk.encode_batches(load("cased"), WORDS)
    ).findings

    document = compat.tokenize_and_segment_doc([WORDS, WORDS[:2]], load("cased"), 12)
    expected = tk.segment_document(load("cased"), [WORDS, WORDS[:2]], max_length=12)
    shown = tk.show(load("cased"), document, expected=expected)
    assert not shown.findings and last_panel(shown, example=1).columns["word"] == [".", *WORDS[:2]]


def test_the_usual_slips_in_relations_are_named(load):
    result = tk.relation_matrices(load("cased"), TEXT, RELATIONS)
    right = result.dense()[0]
    by_word = torch.zeros_like(right)
    by_word[0, 2], by_word[1, 3] = 2, 1

    def shown(matrix):
        return tk.show(load("cased"), TEXT, relation_ids=matrix, expected=result)

    assert said(shown(right.T)) == (
        "relation_ids is transposed: makes expected, no relation found in the row of token 1 "
        "(Honey) and the column of token 5 (honey). In all, 8 cells differ."
    )
    assert "shifted, because [CLS] was not counted" in said(shown(right.roll((-1, -1), (0, 1))))
    assert "indexed by word" in said(shown(by_word))
    almost = right.T.clone()
    almost[0, 0] = 1
    assert said(shown(almost)).startswith("relation_ids differs:")
    assert "in 8 places" in repr(tk.diff(shown(right.T), result))
    view = shown(right.T).view()
    drawn = last_panel(view.result, view.step)
    is_marked = np.array([kind.tone in ("alert", "expected") for kind in drawn.legend])
    assert is_marked[drawn.values].tolist() == (right != right.T).tolist()


def test_the_usual_slips_in_masks_and_word_maps_are_named(load):
    masks = tk.privacy_masks(load("gpt2"), PROMPT)
    for slip, mask in ("inverted", ~masks.dense()), ("transposed", masks.dense().mT):
        assert f"mask is {slip}" in said(tk.show(load("gpt2"), masks, mask=mask, expected=masks))
    aligned = tk.align_words(load("cased"), WORDS)
    first, word_ids = aligned.first_subword, aligned.word_ids
    for slip, arrays in {
        "[CLS] was not counted: token 1 (The) expected": {"first_subword": first - 1},
        "counts words": {"first_subword": [[1, 2, 3, 4, 5]]},
        "each word's last subword": {"first_subword": aligned.last_subword},
        "each word's first subword": {"words_from_tokens": first},
        "word_ids is shifted": {"word_ids": word_ids.roll(-1)},
        "has -1 in place of -100": {"word_ids": word_ids.clamp(min=-1)},
        "differs: token 11 (.) expected, no token found": {"first_subword": first[:, :-1]},
    }.items():
        shown = tk.show(load("cased"), aligned, **arrays, expected=aligned)
        assert slip in said(shown) and shown.plot().axes


def test_an_array_that_was_not_compared_is_named(load):
    masks = tk.privacy_masks(load("gpt2"), PROMPT)
    shown = tk.show(load("gpt2"), masks, mine=masks.dense(), expected=masks)
    assert kinds(shown) == ["not_compared"] and "name it mask" in said(shown)
    with pytest.raises(AssertionError, match="not_compared"):
        tk.diff(masks, tk.show(load("gpt2"), masks, mine=masks.dense())).assert_clean()
    shown = tk.show(load("gpt2"), masks, mine=~masks.dense(), mask=masks.dense(), expected=masks)
    assert not shown.findings and "not compared: mine" in repr(shown)
    aligned = tk.align_words(load("cased"), WORDS)
    assert "word_ids" in said(
        tk.show(load("cased"), aligned, to=aligned.word_ids, expected=aligned)
    )
    related = tk.relation_matrices(load("cased"), TEXT, RELATIONS)
    batch = {"input_ids": related.input_ids, "arcs": related.dense()}
    report = tk.inspect_batch(load("cased"), batch, expected=related)
    assert "name it relation_ids" in said(report) and "array_differs" not in report.checked
    assert values_drawn(last_panel(report)).tolist() == related.dense()[0].tolist()


def test_ids_are_compared_with_names_only_where_their_meaning_is_known(load):
    tags = ["O", "B-X", "O", "O", "O"]
    named = tk.align_words(load("cased"), WORDS, labels=tags)
    numbered = tk.align_words(load("cased"), WORDS, labels=tags, label_names=["O", "B-X"])
    by_name = named.tokens.padded("labels").tolist()
    assert not tk.show(load("cased"), named, labels=by_name, expected=numbered).findings
    shown = tk.show(load("cased"), named, labels=numbered.token_labels(), expected=named)
    assert kinds(shown) == ["not_compared"] and "label_names=" in said(shown)
    related = tk.relation_matrices(load("cased"), TEXT, RELATIONS)
    options = {"relation_ids": related.dense(), "names": related.names[::-1], "expected": related}
    assert "the id 1 for makes" in said(tk.show(load("cased"), related, **options))


def test_a_stop_token_that_is_also_the_padding(load):
    gpt = load("gpt2")
    closed = tk.encode_batches(gpt, ["a b c<|endoftext|>", "a<|endoftext|>"])
    assert not tk.show(gpt, closed.input_ids, expected=closed).findings
    assert not tk.diff(closed, tk.show(gpt, closed.input_ids))
    plain = tk.encode_batches(gpt, ["a b c", "a"])
    findings = tk.show(gpt, closed.input_ids, expected=plain).findings
    assert ["If that is padding" in finding.message for finding in findings] == [True, True]


def test_two_of_ones_own_are_compared_in_every_head(load):
    heads = torch.rand(2, 3, 3, 3)
    heads[0, 0, 0, 0] = torch.nan
    before = tk.show(load("gpt2"), "a b c", weights=heads)
    assert not tk.diff(before, tk.show(load("gpt2"), "a b c", weights=heads))
    heads[1, 2, 2, 1] += 1e-3
    after = tk.show(load("gpt2"), "a b c", weights=heads, expected=before)
    assert "token 2 (␣c) and the column of token 1 (␣b). In all, 1 cell" in said(after)
    assert "head 5" in last_panel(after).title and "in 1 place" in repr(tk.diff(after, before))


def test_segments_with_other_cuts_are_compared(load):
    segments = tk.segment_document(load("cased"), [["a", "b", "."], ["c", "d", "."]], max_length=6)
    ids = [token for segment in segments.segments for token in segment]
    assert not tk.diff(segments.segments, segments)
    report = tk.diff([ids[:4], ids[4:]], segments)
    assert report.to_frame()[["where", "a", "b"]].values.tolist() == [
        ["subword 3", "", "segment 1 starts"],
        ["subword 4", "segment 1 starts", ""],
    ]
    assert report.plot().axes and "⟦starts⟧" in repr(report)


@pytest.mark.parametrize(
    ("tokens", "arrays", "message"),
    [
        ("a b c", {"x": np.ones((3, 2))}, r"x has shape \(3, 2\).*fit are 3, 3×3, H×3×3"),
        ("a b c", {"x": [[1, 1, 1]]}, r"x has shape \(1, 3\), and tokens is one row"),
        ([[5, 6, 7]], {"x": np.ones((3, 3))}, r"shape \(3, 3\).*batch of 1 row.*1×3×3"),
        (["a b", "c"], {"x": [[1, 2], [1, 2, 3]]}, r"Row 1 of x has shape \(3,\), for 1 real"),
        ("a b", {"x": [[1, 2], [1]]}, "unequal length"),
        ("a b", {"x": None}, "eager"),
        ("a b", {"x": torch.ones(0, 2, 2)}, r"shape \(0, 2, 2\)"),
        ("a b", {"x": {"a": 1}}, "x is of type dict"),
        ("a b", {"x": torch.ones(2, device="meta")}, "holds data"),
        ("a b", {"first_subword": [0.5]}, "one token's number for each word"),
        ("a b", {"words": [["a"], ["b"]]}, "words has 2 lists"),
        ("a b", {"expected": torch.ones(2, 2)}, "give tk.show"),
        ([1.5, 2.0], {}, "type float64"),
        ([5, -100], {}, "labels="),
        ({"ids": [1]}, {}, "without input_ids"),
        (7, {}, "tokens is 7"),
    ],
)
def test_bad_input_is_refused_with_what_would_fit(load, tokens, arrays, message):
    with pytest.raises(tk.InputError, match=message):
        tk.show(load("gpt2"), tokens, **arrays)


@pytest.mark.parametrize("tokens", ["", [], [[]], ["", "a"]])
def test_empty_rows_are_shown(load, tokens):
    shown = tk.show(load("gpt2"), tokens)
    assert shown.view() and shown.plot() and not tk.diff(shown, shown) and "Shown" in repr(shown)


def test_no_failure_spells_a_secret(load):
    gpt = load("gpt2")
    masks = tk.privacy_masks(
        gpt, "Call <sensitive>Zebra</sensitive> now, please.", completions="OK"
    )
    other = tk.privacy_masks(
        gpt, "Call <sensitive>Zebras</sensitive> now, please.", completions="OK"
    )
    causal = torch.ones_like(masks.dense()).tril()
    labels = masks.input_ids.roll(-1)
    batch = {"input_ids": masks.input_ids, "attention_mask": causal, "labels": labels}
    reports = [tk.show(gpt, batch, expected=expected) for expected in (masks, other)]
    reports += [tk.diff(masks, other), tk.diff(reports[0], masks)]
    batches = [tk.inspect_batch(gpt, batch, expected=expected) for expected in (masks, other)]
    batches.append(tk.diff(batches[0], other))
    for report in reports + batches:
        with pytest.raises(AssertionError) as failure:
            report.assert_clean()
        told = "".join(traceback.format_exception(failure.value)) + repr(report.findings)
        assert "ebra" not in told and "␣Z" not in told
    for report in batches:
        assert "ebra" not in repr(report) + repr(report.steps()) + report.to_frame().to_csv()
    with pytest.raises(AssertionError, match="token 3 may attend to token 1, unlike"):
        reports[0].assert_clean()


def test_a_function_that_shows_its_arrays_has_live_controls():
    def window(tokenizer, text, size=2):
        count = len(tokenizer(text).input_ids)
        return tk.show(tokenizer, text, mask=torch.ones(count, count).tril().triu(1 - size))

    controls = tk.explore(window, tokenizer=tk.samples.tokenizer(), text="the the the", size=1)
    drawn = values_drawn(last_panel(controls.result))
    assert drawn.tolist() == np.eye(len(drawn)).tolist()
