"""Several documents in one call, mentions and clusters, and the way back to CoNLL-2012."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests import slow_rules as slow
from tests.support import DATA, kinds

CHAPTERS = ["11_alices_adventures_in_wonderland_brat", "158_emma_brat", "4300_ulysses_brat"]
needs_litbank = pytest.mark.skipif(not DATA.is_dir(), reason="LitBank is not in ../shared/data")
SENTENCES = [["Ada", "met", "her", "brother", "."], ["She", "waved", "to", "him", "."]]
CLUSTERS = [[(0, 1), (2, 3), (5, 6)], [(2, 4), (8, 9)]]
STORY = tk.Example(sentences=SENTENCES, clusters=CLUSTERS)


@st.composite
def documents(draw):
    sentences = draw(st.lists(st.lists(slow.WORD, max_size=5), max_size=3))
    edge = st.integers(0, sum(map(len, sentences)))
    mentions = draw(st.lists(st.tuples(edge, edge).map(sorted), max_size=3))
    return tk.Example(sentences=sentences, mentions=mentions)


@slow.FEW
@given(st.lists(documents(), min_size=2, max_size=3), st.integers(0, 2), st.booleans())
def test_documents_in_one_call_equal_each_one_alone(load, examples, overlap, pads_left):
    tokenizer = copy.copy(load("cased"))
    tokenizer.padding_side = "left" if pads_left else "right"
    options = {"max_length": 6, "overlap": overlap}
    together = tk.segment_document(tokenizer, examples, **options)
    alone = [tk.segment_document(tokenizer, example, **options) for example in examples]
    assert together.example_ids.tolist() == [n for n, one in enumerate(alone) for _ in one.texts]
    assert together.segments == [segment for one in alone for segment in one.segments]
    assert sorted(kinds(together)) == sorted(kind for one in alone for kind in kinds(one))
    for part, one in zip(together.documents, alone, strict=True):
        assert repr(part) == repr(one) == repr(part.call.run())
        assert part.findings == one.findings

    def pooled(result):
        return result.pool(result.input_ids[..., None].float(), "mean")

    assert torch.equal(pooled(together), torch.cat([pooled(one) for one in alone]))
    for row, number in enumerate(together.example_ids.tolist()):
        ids = tokenizer(alone[number].words or [""], is_split_into_words=True).input_ids[1:-1]
        index = together.subword_index[row]
        assert [ids[i] for i in index[index != -100]] == together.segments[row]
        assert together.input_ids[row][index != -100].tolist() == together.segments[row]
        assert together.steps(row)[0].panels[0].text == together.texts[row]


def test_subword_index_with_overlap_by_hand(load):
    result = tk.segment_document(load("cased"), [list("abcd")], max_length=5, overlap=1)
    assert result.subword_index.tolist() == [[-100, 0, 1, 2, -100], [-100, 2, 3, -100, -100]]
    assert result[1].subword_index.tolist() == [[-100, 2, 3, -100]]


def test_each_document_has_its_own_mentions_and_findings(load):
    texts = ["a b", "c d e f", "g <sensitive>h</sensitive>"]
    mentions = [[(0, 1)], [(1, 4)], None]
    result = tk.segment_document(load("cased"), texts, mentions=mentions, max_length=5)
    assert [x.mention_spans.tolist() for x in result.documents] == [[[0, 1]], [[1, 4]], []]
    assert [(f.kind, f.example) for f in result.findings] == [
        ("mention_split", 1),
        ("secret_exposed", 3),
    ]
    assert result.to_frame().groupby("example")["document"].first().tolist()[:4] == [0, 1, 1, 2]
    with pytest.raises(tk.InputError, match="1 entry for 3"):
        tk.segment_document(load("cased"), texts, mentions=[(0, 1)])
    with pytest.raises(tk.InputError, match=r"example 1.*outside its 4 words"):
        tk.segment_document(load("cased"), texts, mentions=[[], [(0, 5)], []])
    with pytest.raises(tk.InputError, match="Document 1: Word 1 of sentence 0"):
        tk.segment_document(load("cased"), ["a", [["b", 3]]])


def test_a_list_of_words_is_not_taken_for_documents(load):
    with pytest.raises(tk.InputError, match="words of one sentence"):
        tk.segment_document(load("cased"), ["The", "U.S.", "left", "."])
    assert len(tk.segment_document(load("mbert"), ["我们去北京。", "天气很好。"]).documents) == 2


def test_collated_rows_say_which_document_they_are_from(load):
    batch = tk.collator(tk.segment_document, load("cased"), max_length=8)([STORY, "Hi.", STORY])
    assert batch["example_ids"].tolist() == [0, 0, 1, 2, 2]
    assert batch["subword_index"][:, 1].tolist() == [0, 5, 0, 0, 5]


def test_rows_stored_without_a_subword_index_still_collate(load):
    stored = [
        {
            "input_ids": [101, 5083, 1899, 119, 102],
            "attention_mask": [1, 1, 1, 1, 1],
            "word_ids": [-100, 0, 1, 2, -100],
        },
        {"input_ids": [101, 1153, 102], "attention_mask": [1, 1, 1], "word_ids": [-100, 3, -100]},
    ]
    batch = tk.collator(tk.segment_document, load("cased"))(stored)
    assert batch["input_ids"].tolist() == [[101, 5083, 1899, 119, 102], [101, 1153, 102, 0, 0]]
    assert batch["word_ids"].tolist() == [[-100, 0, 1, 2, -100], [-100, 3, -100, -100, -100]]
    assert "subword_index" not in batch


def test_clusters_give_the_mentions_and_count_in_the_text_form(load):
    result = tk.segment_document(load("cased"), STORY)
    assert result.clusters == CLUSTERS
    assert result.mention_spans.tolist() == [[0, 1], [2, 3], [2, 4], [5, 6], [8, 9]]
    regrouped = replace(STORY, clusters=[CLUSTERS[0] + CLUSTERS[1]])
    assert repr(tk.segment_document(load("cased"), regrouped)) != repr(result)
    assert tk.segment_document(load("cased"), SENTENCES, mentions=[(0, 1)]).clusters is None


def test_the_step_draws_the_whole_document_from_any_segment(load):
    example = replace(STORY, mentions=[(6, 7)])
    result = tk.segment_document(load("cased"), ["Hi.", example], max_length=9, overlap=1)
    for row in 1, 2:
        step = result.steps(row)[-1]
        (text,) = step.panels
        assert step.main and text.links_labels
        assert "6 mentions, and 2 clusters of two or more, with 2 reaching" in step.sentence
        assert text.text[-text.start :].startswith(result.texts[row])
        spelled = [text.text[start:end] for start, end in text.places.chars - text.start]
        assert spelled == ["Ada", "her", "She", "her brother", "him", "waved"]
        assert text.labels == ["0", "0", "0", "1", "1", ""]
        assert text.dividers == [(0, "segment 1"), (text.text.index("She"), "segment 2")]
    tokens = [load("cased").decode(result.input_ids[2, a:b]) for a, b in text.places.tokens]
    assert tokens == ["", "", "She", "", "him", "waved"]
    alone = result[2].steps()[-1]
    assert "across" not in alone.sentence and alone.panels[0].title != "The document"
    assert "Mentions" not in [step.title for step in result.steps(0)]


def test_the_step_of_a_book_shows_only_the_segments_nearby(load):
    book = tk.Example(sentences=SENTENCES * 2000, mentions=[(0, 1), (10_000, 10_001)])
    result = tk.segment_document(load("cased"), book)
    (text,) = result.steps(20)[-1].panels
    assert text.title == "The document around segment 20" and len(text.text) < 40_000
    assert text.places.words.tolist() == [[10_000, 10_001]]


def test_typed_spans_become_mentions_or_findings(load):
    spans = [(0, 13), (17, 20), (12, 13), (29, 32)]
    text = "Ada Lovelace met Bob's aunt. She left."
    example = tk.Example(text=text, spans=spans, span_labels=["A", "B", "C", "A"])
    result = tk.segment_document(load("cased"), example)
    words = result.mention_words(result.mention_spans).tolist()
    assert words == [[0, 2], [3, 4], [-100, -100], [6, 7]]
    assert kinds(result) == ["span_cuts_token", "span_lost"]
    assert result.steps()[-1].panels[0].labels == ["A", "B", "A"]
    with pytest.raises(tk.InputError, match="span_lost"):
        result.to_dict()
    assert kinds(tk.segment_document(load("cased"), example, mentions=[(0, 1)])) == ["span_lost"]
    secret = tk.segment_document(load("cased"), replace(example, span_labels=None))
    assert kinds(secret) == ["secret_exposed"] and not len(secret.mention_spans)


def test_the_spans_of_sentences_count_in_their_own_texts(load):
    typed = {"spans": [(3, 6)], "span_labels": ["X"]}
    sentences = [
        tk.Example(words=["to", "Ada"], **typed),
        tk.Example(text="(a)Bob", words=["(a)", "Bob"], word_spans=[(0, 3), (3, 6)], **typed),
        tk.Example(text="(b)Eve", words=["(b)", "Eve"], **typed),
    ]
    result = tk.segment_document(load("cased"), sentences)
    assert result.mention_words(result.mention_spans).tolist() == [[1, 2], [3, 4], [-100, -100]]
    assert kinds(result) == ["span_lost"]


@needs_litbank
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_span_of_a_brat_chapter_becomes_its_mention(load, chapter):
    (example,) = tk.read(DATA / f"litbank/{chapter}.ann")
    result = tk.segment_document(load("cased"), example)
    chars = result.subtoken_spans
    found = [(chars[a, 0].item(), chars[b - 1, 1].item()) for a, b in result.mention_spans]
    assert found == example.spans
    assert not result.findings


def test_conll_text_by_hand(load):
    lines = tk.segment_document(load("cased"), STORY).to_conll().split("\n")
    assert lines[0] == "#begin document (document); part 000"
    assert lines[3] == "document\t0\t2\ther\t-\t*\t-\t-\t-\t-\t*\t(0)|(1"
    last = [line.split("\t")[-1] for line in lines[1:]]
    assert last[:7] == ["(0)", "-", "(0)|(1", "1)", "-", "", "(0)"]
    assert last[-3:] == ["", "#end document", ""]


def nested_clusters(generator, size):
    """Random clusters, in none of which two mentions cross."""
    clusters = [set() for _ in range(3)]
    for _ in range(12):
        start, end = sorted(generator.sample(range(size + 1), 2))
        cluster = generator.choice(clusters)
        if not any(a < start < b < end or start < a < end < b for a, b in cluster):
            cluster.add((start, end))
    return sorted(sorted(cluster) for cluster in clusters if cluster)


def test_any_clusters_are_read_back_from_their_conll_text(load, tmp_path):
    sentences = [["#", "a b", "(1)"], ["-", "é", "c", "d"]]
    generator = random.Random(0)
    predicted = [nested_clusters(generator, 7) for _ in range(200)]
    result = tk.segment_document(load("cased"), [sentences] * 200)
    path = tmp_path / "predicted.conll"
    path.write_text(result.to_conll(predicted), encoding="utf-8")
    read = list(tk.read(path))
    assert [example.clusters for example in read] == predicted
    assert all(example.sentences == sentences for example in read)
    assert len({example.origin.heading for example in read}) == 200


def test_mentions_without_clusters_are_written_alone(load):
    result = tk.segment_document(load("cased"), SENTENCES, mentions=[(0, 1), (2, 4), (0, 1)])
    assert result.to_conll() == result.to_conll([[(0, 1)], torch.tensor([[2, 4]])])


@pytest.mark.parametrize(
    ("words", "clusters", "message"),
    [
        ("abc", [[(0, 2), (1, 3)]], "crosses another"),
        ("abc", [[(1, 1)]], "has no word"),
        ("abc", [[(0, 4)]], "outside its 3 words"),
        ("abc", [(0, 1)], "pair of whole numbers"),
        (["a\tb"], [], "a tab or a line end"),
    ],
)
def test_what_conll_cannot_express_is_refused(load, words, clusters, message):
    with pytest.raises(tk.InputError, match=message):
        tk.segment_document(load("cased"), [list(words)]).to_conll(clusters)


@needs_litbank
def test_an_outside_scorer_gives_litbank_full_marks_after_the_round_trip(load):
    conll = pytest.importorskip("scorch.conll")
    scores = pytest.importorskip("scorch.scores")

    def parsed(text):
        files = conll.parse_file(line.strip() for line in text.split("\n"))
        return {name: [set(x) for x in entities.values()] for name, entities in files}

    paths = [DATA / f"litbank/{chapter}.conll" for chapter in CHAPTERS]
    gold = parsed("".join(path.read_text(encoding="utf-8") for path in paths))
    examples = [example for path in paths for example in tk.read(path)]
    result = tk.segment_document(load("cased"), examples, max_length=128, overlap=32)
    through_subwords = []
    for document, example in zip(result.documents, examples, strict=True):
        words = document.mention_words(document.mention_spans).tolist()
        back = dict(zip(example.mentions, words, strict=True))
        through_subwords.append([[back[x] for x in cluster] for cluster in document.clusters])
    assert result.to_conll(through_subwords) == result.to_conll()

    ours = parsed(result.to_conll())
    assert ours.keys() == gold.keys() and len(gold) == 3
    for name in gold:
        for score in scores.muc, scores.b_cubed, scores.ceaf_e:
            assert score(gold[name], ours[name]) == (1.0, 1.0, 1.0)
