import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests import slow_rules as slow
from tests.support import kinds

SENTENCE = st.lists(st.tuples(slow.WORD, st.booleans()), max_size=7)
NAMES = ["O", "B-X", "I-X"]


def aligned(tokenizer, batch, **options):
    words, flags = ([[pair[i] for pair in sentence] for sentence in batch] for i in (0, 1))
    return tk.align_words(tokenizer, words, space_after=flags, **options)


@slow.FEW
@given(st.lists(SENTENCE, min_size=1, max_size=3), slow.SIDE)
def test_alignment_follows_the_rule(tokenizer, batch, side):
    result = aligned(tokenizer, batch, padding_side=side)
    rows, width = result.to_dict(), result.input_ids.shape[1]
    for example, sentence in enumerate(batch):
        text, spans = slow.joined([w for w, _ in sentence], [s for _, s in sentence])
        expected = slow.alignment(tokenizer, text, spans)
        assert {name: rows[name][example] for name in expected} == expected
        shift = width - len(expected["input_ids"]) if side == "left" else 0
        shifted = [t if t == -100 else t + shift for t in expected["first_subword"]]
        row = result.first_subword[example].tolist()
        assert row == shifted + [-100] * (len(row) - len(shifted))
        assert result.word_ids[example][result.token_mask[example]].tolist() == expected["word_ids"]


@given(
    st.lists(SENTENCE, min_size=1, max_size=3),
    slow.SIDE,
    st.sampled_from(["first", "last", "mean"]),
)
def test_pooling_follows_the_rule(load, batch, side, how):
    result = aligned(load("roberta"), batch, padding_side=side, start_stop=True)
    hidden = torch.randn(*result.input_ids.shape, 3, generator=torch.Generator().manual_seed(0))
    pooled = result.pool(hidden, how)
    assert pooled.shape == (*result.first_subword.shape, 3)
    for b, row in enumerate(pooled):
        for vector, first, last in zip(
            row, result.first_subword[b], result.last_subword[b], strict=True
        ):
            run = hidden[b, first : last + 1] if first >= 0 else torch.zeros(1, 3)
            torch.testing.assert_close(
                vector, {"first": run[0], "last": run[-1], "mean": run.mean(0)}[how]
            )


def test_pooling_is_differentiable(load):
    hidden = torch.ones(1, 5, 1, requires_grad=True)
    tk.align_words(load("cased"), ["a", "heron"]).pool(hidden, "mean").sum().backward()
    assert hidden.grad.flatten().tolist() == [0, 1, 0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("how", "expected"),
    [("first", [0, 1, -100]), ("last", [0, -100, 1]), ("all", [0, 1, 2])],
)
def test_labels_go_there_and_back(load, how, expected):
    result = tk.align_words(load("cased"), ["a", "heron"], labels=["O", "B-X"], label_names=NAMES)
    labels = result.token_labels(how)
    assert labels.tolist() == [[-100, *expected, -100]]
    assert result.word_labels(labels, how) == [["O", "B-X"]]
    scores = torch.nn.functional.one_hot(labels.clamp(0), 3).float()
    assert result.word_labels(scores, how) == [["O", "B-X"]]


def test_the_first_word_wins_a_shared_token(load):
    result = tk.align_words(load("gpt2"), ["do", "n't"], space_after=[False, False], labels=[5, 6])
    assert result.token_labels().tolist() == [[5, -100]]
    assert result.token_labels("last").tolist() == [[5, 6]]
    assert [(f.kind, f.place.words) for f in result.findings] == [
        ("shared_token", (1, 2)),
        ("label_lost", (1, 2)),
    ]


def test_an_erased_word_shifts_no_label(load):
    result = tk.align_words(
        load("cased"), ["a", "\u200b", "b"], labels=["O", "B-X", "I-X"], label_names=NAMES
    )
    assert result.word_labels(result.token_labels()) == [["O", None, "I-X"]]
    assert kinds(result) == ["erased_word", "label_lost"]


def test_label_ids_are_never_guessed_but_looking_needs_none(load):
    result = tk.align_words(load("cased"), ["a", "heron"], labels=["O", "B-X"])
    assert result.steps()[4].panels[1].notes == ["-100", "O", "B-X", "-100", "-100"]
    for ask in result.token_labels, result.to_dict:
        with pytest.raises(tk.InputError, match="label_names"):
            ask()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("cased", [0, 1, 2, 3]), ("gpt2", [2, 0, 1, 2]), ("t5", [2, 0, 1, 2])],
)
def test_start_and_stop(load, name, expected):
    batch = [["the", "dog"], ["the", "dog", "is"], []]
    result = tk.align_words(load(name), batch, start_stop=True, padding_side="left")
    assert result.last_subword[0].tolist() == [t + 1 for t in expected] + [-100]
    assert (result.first_subword[2] >= 0).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize(("side", "first"), [("right", [1, 2, -100]), ("left", [-100, 1, 2])])
def test_truncation_counts_what_it_cost(load, side, first):
    tokenizer = copy.deepcopy(load("cased"))
    tokenizer.truncation_side = side
    result = tk.align_words(
        tokenizer, ["a", "heron", "b"], labels=[0, 1, 2], max_length=4, overflow="truncate"
    )
    assert result.input_ids[0].tolist() == tokenizer.encode(
        "a heron b", truncation=True, max_length=4
    )
    assert result.first_subword.tolist() == [first]
    (finding,) = result.findings
    assert "2 tokens, 1 word, 1 label, and part of another word" in finding.message


def test_examples_bring_their_own_text_and_labels(load):
    spans = [(0, 2), (0, 2), (3, 6)]
    written = tk.Example(
        text="im Zug", words=["in", "dem", "Zug"], word_spans=spans, labels=[1, 2, 3]
    )
    result = tk.align_words(load("mbert"), [written, tk.Example(words=["a", "b"], labels=[4, 5])])
    assert result.texts == ["im Zug", "a b"]
    assert result.token_labels().tolist() == [[-100, 1, 3, -100], [-100, 4, 5, -100]]
