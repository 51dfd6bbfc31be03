import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests import slow_rules as slow
from tests.support import kinds

DOCUMENT = st.lists(st.lists(slow.WORD, max_size=6), max_size=5)


@slow.FEW
@given(DOCUMENT, st.integers(1, 12))
def test_segments_follow_the_rule(tokenizer, document, room):
    result = tk.segment_document(
        tokenizer, document, max_length=room + tokenizer.num_special_tokens_to_add()
    )
    found = result.segments, result.subtoken_map.tolist(), result.sentence_map.tolist()
    assert found == slow.segments(tokenizer, document, room)
    words = result.subtoken_map.tolist()
    assert ("word_cut" in kinds(result)) == any(words.count(word) > room for word in words)
    assert kinds(result).count("erased_word") == sum(map(len, document)) - len(set(words))


@given(DOCUMENT, st.integers(1, 8), st.integers(1, 6))
def test_overlap_repeats_whole_words_and_pooling_reads_the_owner(load, document, overlap, more):
    room = overlap + more
    result = tk.segment_document(load("roberta"), document, max_length=room + 2, overlap=overlap)
    segments, words, _ = slow.segments(load("roberta"), document, 10**6)
    ids, start, rows = [i for segment in segments for i in segment], 0, result.to_dict()
    hidden = torch.full((*result.input_ids.shape, 1), -1e6)
    for row, (segment, flags) in enumerate(zip(result.segments, rows["context"], strict=True)):
        context = sum(flags)
        first, end = start - context, start - context + len(segment)
        assert context <= overlap and context < len(segment) <= room
        assert segment == ids[first:end]
        assert not context or first == 0 or words[first] != words[first - 1]
        hidden[row, 1 + context : 1 + len(segment), 0] = torch.arange(start, end) + 1.0
        start = end
    assert start == len(ids)
    assert ("word_cut" in kinds(result)) == any(words.count(word) > room for word in words)
    own = [[i + 1 for i, w in enumerate(words) if w == word] for word in range(len(result.words))]
    means = [sum(numbers) / max(len(numbers), 1) for numbers in own]
    assert result.pool(hidden, "mean")[:, 0].tolist() == pytest.approx(means)


def test_overlap_by_hand(load):
    result = tk.segment_document(load("cased"), [list("abcde")], max_length=5, overlap=2)
    assert result.texts == ["a b c", "b c d", "c d e"]


@slow.FEW
@given(st.lists(slow.TEXT, max_size=4).map(". ".join), st.integers(3, 12))
def test_raw_text_is_tokenized_as_written(tokenizer, text, max_length):
    result = tk.segment_document(tokenizer, text, max_length=max_length)
    expected = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    assert [i for segment in result.segments for i in segment] == expected.input_ids
    assert result.subtoken_spans.tolist() == [list(span) for span in expected.offset_mapping]
    assert "".join("".join(result.words).split()) == "".join(text.split())
    assert result.input_ids.shape[1] <= max_length


def test_raw_text_is_cut_at_sentence_ends_in_any_script(load):
    text = "Dr. Li didn't go. 我们明天去北京。यह एक घर है। The end is near."
    result = tk.segment_document(load("mbert"), text, max_length=11)
    assert result.texts == [
        "Dr. Li didn't go.",
        "我们明天去北京。",
        "यह एक घर है।",
        "The end is near.",
    ]
    assert result.words[:7] == ["Dr", ".", "Li", "didn't", "go", ".", "我"]


def test_a_spacy_pipeline_gives_the_sentences_and_words(load):
    nlp = pytest.importorskip("spacy").blank("en")
    with pytest.raises(tk.InputError, match="sentencizer"):
        tk.segment_document(load("cased"), "One.", splitter=nlp)
    nlp.add_pipe("sentencizer", config={"punct_chars": [";"]})
    result = tk.segment_document(load("cased"), "I don't;  you do", splitter=nlp, max_length=8)
    assert result.texts == ["I don't;", "you do"]
    assert result.words == ["I", "do", "n't", ";", "you", "do"]


def test_mentions_map_to_subwords_and_back(load):
    document, mentions = [["a", "heron", "\u200b"], ["b", "c"]], [(0, 2), (2, 3), (1, 4)]
    result = tk.segment_document(load("cased"), document, mentions=mentions, max_length=5)
    assert result.mention_spans.tolist() == [[0, 3], [-100, -100], [1, 4]]
    assert result.mention_words(result.mention_spans).tolist() == [[0, 2], [-100, -100], [1, 4]]
    assert [(f.kind, f.place.words) for f in result.findings] == [
        ("erased_word", (2, 3)),
        ("mention_split", (1, 4)),
    ]


def test_examples_that_are_sentences_join_into_one_document(load):
    examples = [tk.Example(words=["a", "b"]), tk.Example(words=["c", "d"])]
    result = tk.segment_document(load("cased"), examples, mentions=[(3, 4)])
    assert result.sentence_map.tolist() == [0, 0, 1, 1]
    assert result.mention_spans.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "document",
    [
        tk.Example(words=["c", "d"], mentions=[(1, 2)]),
        tk.Example(words=["c", "d"], clusters=[[(1, 2)]]),
        tk.Example(sentences=[["c"], ["d"]]),
        [["c"], ["d"]],
        "c d",
    ],
)
def test_a_document_never_shares_a_segment_with_another(load, document):
    result = tk.segment_document(load("cased"), [["a"], ["b"], document, ["e"]])
    assert result.texts == ["a b", "c d", "e"]
    assert result.example_ids.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "sentence", ["今天天气很好。", 'She said "Go. Now." to Dr. Lee. ', "a" * 9000 + ". B c. "]
)
def test_a_long_text_has_the_sentences_that_its_parts_have(load, sentence):
    def sentences(text):
        return tk.segment_document(load("cased"), text).sentence_map.max().item()

    count = 40_000 // len(sentence)
    each = sentences(sentence * 2) - sentences(sentence)
    assert sentences(sentence * count) == sentences(sentence) + (count - 1) * each


def test_each_cut_gives_its_reason(load):
    document = [["a"], ["b", "c", "Wojciechowski"]]
    reasons = tk.segment_document(load("cased"), document, max_length=5).steps()[2].panels[-1]
    assert reasons.columns["reason"] == [
        "last sentence end that fits",
        "no sentence end fits: word end",
        "a word is longer than a segment",
        "end of the document",
    ]


@pytest.mark.parametrize(("name", "width"), [("cased", 512), ("bart", 4096)])
def test_the_default_length(load, name, width):
    assert tk.segment_document(load(name), [["a"] * 5000]).input_ids.shape[1] == width
