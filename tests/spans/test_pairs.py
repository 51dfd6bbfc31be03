"""Pairs of texts, and questions with their answers."""

import copy
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification

import toolkit as tk
from tests.support import kinds, rerun

QUESTION, CONTEXT, ANSWER = tk.samples.QUESTION, tk.samples.DOCUMENT, tk.samples.ANSWER
WINDOWS = {"overflow": "window", "max_length": 40, "overlap": 8}


@cache
def questions(data):
    return list(tk.read(data / "qa/xquad.en.json"))


def own_windows(tokenizer, firsts, seconds, max_length, overlap):
    """The tokenizer's own, cut from whole texts one pair at a time."""
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_truncation()
    backend.no_padding()
    for number, pair in enumerate(zip(firsts, seconds, strict=True)):
        first, second = (backend.encode(text, add_special_tokens=False) for text in pair)
        room = max_length - len(first) - tokenizer.num_special_tokens_to_add(pair=True)
        second.truncate(room, overlap, tokenizer.truncation_side)
        for window in second, *second.overflowing:
            yield number, backend.post_process(first, window).ids


def test_ids_and_types_are_the_tokenizers(tokenizer):
    firsts, seconds = ["Who rang?", "", "Où? 💜"], ["Ada did.", "Nobody", " Tórshavn\n"]
    result = tk.encode_pairs(tokenizer, firsts, seconds)
    theirs, ours = tokenizer(firsts, seconds), result.to_dict()
    assert ours == dict(theirs)
    types = tokenizer(firsts, seconds, return_token_type_ids=True)["token_type_ids"]
    assert result.token_type_ids[result.token_mask].tolist() == [x for row in types for x in row]


@pytest.mark.parametrize("family", ["cased", "roberta", "xlmr", "t5"])
def test_windows_on_real_questions_are_the_tokenizers_own(load, data, family):
    tokenizer, examples = load(family), questions(data)
    firsts, seconds = [x.text for x in examples], [x.pair for x in examples]
    result = tk.encode_pairs(tokenizer, examples, overflow="window", max_length=96, overlap=32)
    rows = zip(result.example_ids.tolist(), result.to_dict()["input_ids"], strict=True)
    assert len(examples) == 322
    assert list(rows) == list(own_windows(tokenizer, firsts, seconds, 96, 32))
    starts, ends = (
        torch.nn.functional.one_hot(x, result.input_ids.shape[1]).float()
        for x in (result.start_positions, result.end_positions)
    )
    holds = (result.start_positions > 0)[:, None]
    found = result.best_answers(starts * holds, ends * holds, max_answer_length=96)
    about = [x for x in result.findings if x.kind in ("span_cuts_token", "answer_lost")]
    suspect = {int(result.example_ids[finding.example]) for finding in about}
    assert {n for n, x in enumerate(examples) if found[n][:2] != x.answers[0]} == suspect


@settings(max_examples=40)
@given(
    sizes=st.lists(st.integers(1, 300), min_size=1, max_size=3),
    max_length=st.integers(16, 40),
    overlap=st.integers(0, 6),
    side=st.sampled_from(["left", "right"]),
)
def test_any_windows_are_the_tokenizers_own(load, sizes, max_length, overlap, side):
    tokenizer = copy.deepcopy(load("cased")) if side == "left" else load("cased")
    tokenizer.truncation_side = side
    firsts, seconds = [QUESTION] * len(sizes), [CONTEXT[:size] for size in sizes]
    options = {"overflow": "window", "max_length": max_length, "overlap": overlap}
    result = tk.encode_pairs(tokenizer, firsts, seconds, **options)
    rows = zip(result.example_ids.tolist(), result.to_dict()["input_ids"], strict=True)
    assert list(rows) == list(own_windows(tokenizer, firsts, seconds, max_length, overlap))


def slow_answer(result, rows, starts, ends, context, tokenizer):
    """Try every start and end among each row's tokens of the context."""
    whole, best, at = (
        tokenizer(context, add_special_tokens=False, return_offsets_mapping=True),
        [],
        0,
    )
    for row in rows:
        ids = result.input_ids[row].tolist()
        columns = range(
            ids.index(tokenizer.sep_token_id) + 1, int(result.token_mask[row].sum()) - 1
        )
        chars = dict(zip(columns, whole["offset_mapping"][at:], strict=False))
        best += [
            (starts[row][a] + ends[row][b], chars[a][0], chars[b][1])
            for a in columns
            for b in columns
            if a <= b < a + 30
        ]
        at += len(columns) - 32
    return max(best)


def test_a_real_model_answers_as_with_a_slow_decoder(load, data):
    name, examples = "distilbert/distilbert-base-cased-distilled-squad", questions(data)[::20]
    model = AutoModelForQuestionAnswering.from_pretrained(name).eval()
    result = tk.encode_pairs(load(name), examples, overflow="window", max_length=128, overlap=32)
    with torch.no_grad():
        output = model(**result.model_inputs(model))
    found = result.best_answers(output.start_logits, output.end_logits)
    logits = output.start_logits.tolist(), output.end_logits.tolist()
    for number, example in enumerate(examples):
        rows = (result.example_ids == number).nonzero()[:, 0].tolist()
        score, start, end = slow_answer(result, rows, *logits, example.pair, load(name))
        assert found[number] == (start, end, pytest.approx(score))
    assert sum(x[:2] in y.answers for x, y in zip(found, examples, strict=True)) > len(found) / 3


def test_an_answer_has_a_longest_length(load):
    result = tk.encode_pairs(load("cased"), "Who?", "a " * 40)
    starts, ends = torch.zeros(2, *result.input_ids.shape)
    starts[0, 4], ends[0, 34], ends[0, 33], ends[0, 4] = 9, 3, 2, 1
    for options, words in ({}, 30), ({"max_answer_length": 31}, 31), ({"max_answer_length": 1}, 1):
        assert result.best_answers(starts, ends, **options)[0][:2] == (0, 2 * words - 1)


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_answer_is_none_only_if_every_row_says_so(load, side):
    answers = {"answers": [[ANSWER], []], "padding_side": side}
    result = tk.encode_pairs(load("cased"), [QUESTION] * 2, CONTEXT, **answers, **WINDOWS)
    starts, ends = (
        torch.nn.functional.one_hot(x, result.input_ids.shape[1]).float()
        for x in (result.start_positions, result.end_positions)
    )
    assert result.best_answers(starts, ends, null_threshold=0) == [(*ANSWER, 2), (0, 0, 2)]
    assert result.best_answers(starts, ends, null_threshold=2)[1][1] > 0
    assert result.best_answers(starts, ends)[1][1] > 0
    with pytest.raises(tk.InputError, match="null_threshold is True"):
        result.best_answers(starts, ends, null_threshold=True)


def test_a_cross_encoder_scores_as_with_the_bare_tokenizer(load):
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "How many people live in Berlin?"
    passages = ["Berlin had a population of 3,520,031 registered inhabitants.", "It has museums."]
    model = AutoModelForSequenceClassification.from_pretrained(name).eval()
    result = tk.encode_pairs(load(name), query, passages)
    bare = load(name)([query] * 2, passages, padding=True, return_tensors="pt")
    with torch.no_grad():
        assert torch.equal(model(**result.model_inputs(model)).logits, model(**bare).logits)


@pytest.mark.parametrize("side", ["right", "left"])
def test_rows_point_at_the_answer_or_at_the_classification_token(load, side):
    tokenizer = load("cased")
    result = tk.encode_pairs(
        tokenizer, QUESTION, CONTEXT, answers=ANSWER, padding_side=side, **WINDOWS
    )
    spans = zip(result.input_ids, result.start_positions, result.end_positions, strict=True)
    pointed = [tokenizer.decode(ids[start : end + 1]) for ids, start, end in spans]
    assert set(pointed) == {"[CLS]", "the bell"}
    assert not result.findings
    assert pointed[result._opening_example_()] == "the bell"
    bars = result.steps(result._opening_example_())[2].panels[-1]
    answer = next(series for series in bars.series if series.name == "answer")
    assert answer.values.tolist() == [2 * (text == "the bell") for text in pointed]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"answers": ANSWER, "max_length": 20, "overflow": "truncate"}, "truncated answer_lost"),
        ({"answers": (0, 200), **WINDOWS}, "answer_lost"),
        ({"answers": {"text": ["the bell"], "answer_start": [274]}}, "answer_misplaced"),
        ({"answers": (276, 283)}, "span_cuts_token"),
        ({"answers": {"text": ["the bell"], "answer_start": [275]}}, ""),
        ({"answers": {"text": [], "answer_start": []}}, ""),
    ],
)
def test_findings_on_answers(load, options, expected):
    assert kinds(tk.encode_pairs(load("cased"), QUESTION, CONTEXT, **options)) == expected.split()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"second": None}, "no second text"),
        ({"max_length": 20}, "'window'"),
        ({"max_length": 6, "overflow": "window"}, "Only the second is cut"),
        ({"answers": (0, 999)}, "999"),
        ({"answers": ["the bell"]}, "answer_start"),
    ],
)
def test_bad_input_names_its_cause(load, options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.encode_pairs(load("cased"), QUESTION, **{"second": CONTEXT} | options)


def test_rows_reach_a_collator_raw_or_stored(load):
    result = tk.encode_pairs(load("cased"), QUESTION, CONTEXT, answers=ANSWER, **WINDOWS)
    answers = {"text": ["the bell"], "answer_start": [ANSWER[0]]}
    stored = result.to_dict()
    for rows in (
        [{"question": QUESTION, "context": CONTEXT, "answers": answers}],
        [{key: stored[key][n] for key in stored} for n in range(len(result))],
    ):
        batch = tk.collator(tk.encode_pairs, load("cased"), **WINDOWS)(rows)
        for key in "input_ids", "token_type_ids", "start_positions", "end_positions":
            assert batch[key].tolist() == getattr(result, key).tolist()
        assert not tk.inspect_batch(load("cased"), batch).findings


def test_it_is_a_full_result(load, device):
    result = tk.encode_pairs(load("cased"), QUESTION, CONTEXT, answers=ANSWER, **WINDOWS)
    assert result.to(device).start_positions.device.type == device
    assert repr(copy.deepcopy(result)) == repr(result) == repr(result.call.run())
    assert all(row.plot().axes and not row.findings for row in result)
    assert "answers" in repr(tk.diff(result, rerun(result, answers=[(0, 3)])))
    assert tk.explore(tk.encode_pairs, tokenizer=load("cased")).result.start_positions > 0
    assert len(tk.encode_pairs(load("cased"), [], [])) == 0
