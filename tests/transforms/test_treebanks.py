"""Each word of a treebank gets tokens of its own, so that no label or arc is lost or moved."""

from dataclasses import replace
from functools import cache

import pytest
import torch

import toolkit as tk
from tests.support import kinds

SENTENCE = """\
# text = Il parle du site des amis.
1	Il	_	PRON	_	_	2	nsubj	_	_
2	parle	_	VERB	_	_	0	root	_	_
3-4	du	_	_	_	_	_	_	_	_
3	de	_	ADP	_	_	5	case	_	_
4	le	_	DET	_	_	5	det	_	_
5	site	_	NOUN	_	_	2	obl	_	_
6-7	des	_	_	_	_	_	_	_	_
6	de	_	ADP	_	_	8	case	_	_
7	les	_	DET	_	_	8	det	_	_
8	amis	_	NOUN	_	_	5	nmod	_	SpaceAfter=No
9	.	_	PUNCT	_	_	2	punct	_	_
"""
FED = "Il parle de le site de les amis."


@pytest.fixture
def sentence(tmp_path):
    path = tmp_path / "fr.conllu"
    path.write_text(SENTENCE, encoding="utf-8")
    (example,) = tk.read(path)
    return example


def arcs(result):
    return list(result.to_frame()[["head", "name", "tail"]].itertuples(index=False, name=None))


def test_syntactic_words_are_fed_unless_the_written_text_is_asked_for(load, sentence):
    assert sentence.text == "Il parle du site des amis."
    for transform, loss in (tk.align_words, "label_lost"), (tk.relation_matrices, "relation_lost"):
        result = transform(load("mbert"), sentence)
        assert result.texts == [FED] and not result.findings
        assert result.input_ids.tolist() == [load("mbert")(FED).input_ids]
        assert "not as written" in result.steps()[0].sentence
        written = transform(load("mbert"), sentence, as_written=True)
        assert written.texts == [sentence.text] and loss in kinds(written)


def test_arcs_keep_their_words_when_they_are_filtered_renamed_or_edited(load, sentence):
    def related(relations, **options):
        return arcs(tk.relation_matrices(load("mbert"), sentence, relations, **options))

    whole = tk.relation_matrices(load("mbert"), sentence)
    assert arcs(whole)[1:3] == [("site", "case", "de"), ("site", "det", "le")]
    assert related(sentence.relations[::-1]) == arcs(whole)[::-1]
    determiners = [arc for arc in sentence.relations if arc[2] == "det"]
    assert related(determiners) == [("site", "det", "le"), ("amis", "det", "les")]
    renamed = [(head, tail, name.upper()) for head, tail, name in sentence.relations]
    assert related(renamed) == [(head, name.upper(), tail) for head, name, tail in arcs(whole)]
    assert related([((9, 16), (21, 25), "own")]) == [("de le site", "own", "amis")]
    assert related([((4, 5), (3, 4), "own")], unit="words") == [("site", "own", "le")]
    edited = whole.edit("add_relation", 0, [(12, 14), (0, 2)], "new")
    assert arcs(edited) == [*arcs(whole), ("le", "new", "Il")]


def test_multiword_tokens_with_no_meaning_are_refused(load, sentence):
    for ranges, cause in ([(2, 40)], "lies outside"), ([(2, 4), (3, 5)], "overlap"):
        with pytest.raises(tk.InputError, match=cause):
            tk.align_words(load("mbert"), replace(sentence, multiword_tokens=ranges))


@cache
def treebank(path):
    """The examples, and by a plain reading, each sentence's (form, UPOS, head, relation)."""
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n")
    lines = [[line.split("\t") for line in block.split("\n")] for block in blocks]
    gold = [[(x[1], x[3], int(x[6]), x[7]) for x in rows if x[0].isdigit()] for rows in lines]
    return list(tk.read(path)), gold


@pytest.mark.parametrize("language", ["ar", "de", "en", "fr", "hi", "zh"])
@pytest.mark.parametrize("name", ["mbert", "xlmr", "roberta"])
def test_no_label_or_arc_of_a_treebank_is_lost_or_moved(load, data, name, language):
    (path,) = data.glob(f"ud/{language}_*.conllu")
    examples, gold = treebank(path)
    tags = sorted({word[1] for words in gold for word in words})
    aligned = tk.align_words(load(name), examples, label_names=tags, max_length=4096)
    related = tk.relation_matrices(load(name), examples, max_length=4096)
    assert torch.equal(aligned.input_ids, related.input_ids)
    assert not {"label_lost", "shared_token", "word_misplaced"} & set(kinds(aligned))
    assert not {"relation_lost", "relation_collision"} & set(kinds(related))

    labels = aligned.to_dict(ignore="unknown_token")["labels"]
    rows = related.to_dict(ignore="unknown_token")
    edges = zip(aligned.first_subword.tolist(), aligned.last_subword.tolist(), strict=True)
    for row, (words, (first, last)) in enumerate(zip(gold, edges, strict=True)):
        assert [tags[label] for label in labels[row] if label >= 0] == [x[1] for x in words]
        expected = {
            (first[head - 1], last[head - 1] + 1, first[word], last[word] + 1): relation
            for word, (_, _, head, relation) in enumerate(words)
            if head
        }
        cells = map(tuple, rows["relation_cells"][row])
        assert dict(zip(cells, rows["relation_names"][row], strict=True)) == expected


WORDS = [["A", "heron", "\u200b", "flew"], ["Rain"]]


@pytest.mark.parametrize("start_stop", [False, True])
def test_the_word_mask_and_labels_are_placed_as_the_pooled_words_are(load, start_stop):
    labels = [[0, 1, 2, -100], [2]]
    aligned = tk.align_words(load("cased"), WORDS, labels=labels, start_stop=start_stop)
    words = slice(1, -1) if start_stop else slice(None)
    assert aligned.word_mask.shape == aligned.word_label_ids().shape == aligned.first_subword.shape
    assert aligned.word_mask.dtype == torch.bool and aligned.word_mask.sum() == 4
    assert aligned.word_mask[:, words].tolist() == [[1, 1, 0, 1], [1, 0, 0, 0]]
    assert aligned.word_label_ids()[:, words].tolist() == [
        [0, 1, -100, -100],
        [2, -100, -100, -100],
    ]
    with pytest.raises(tk.InputError, match="need label_names"):
        tk.align_words(load("cased"), ["A"], labels=["O"]).word_label_ids()


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_value_for_each_token_is_pooled_to_one_for_each_word(load, side):
    aligned = tk.align_words(load("cased"), WORDS, padding_side=side)
    values = torch.rand(aligned.input_ids.shape, generator=torch.Generator().manual_seed(0))
    sums = [
        [row[ids == word].sum() for word in range(4)]
        for row, ids in zip(values, aligned.word_ids, strict=True)
    ]
    torch.testing.assert_close(aligned.pool(values, "sum"), torch.tensor(sums))
    for how in "first", "last", "mean", "sum":
        assert torch.equal(aligned.pool(values, how), aligned.pool(values[..., None], how)[..., 0])
    assert aligned.pool(aligned.token_mask, "sum").tolist() == [[1, 2, 0, 1], [1, 0, 0, 0]]
    assert aligned.pool(aligned.word_ids, "mean")[0].tolist() == [0, 1, 0, 3]
    with pytest.raises(tk.InputError, match="column of zeros"):
        aligned.pool(values[:, 1:], "sum")


def test_labels_and_the_types_of_tags_are_renamed(load):
    def ids(sentence, **options):
        return tk.align_words(load("cased"), sentence, **options).word_label_ids()[0].tolist()

    words = ["Ada", "Lee", "came", "today"]
    given = ["B-PERSON", "I-PERSON", "O", "B-DATE"]
    rename = {"PERSON": "PER", "DATE": None}
    names = ["O", "I-PER", "B-PER"]
    assert ids(words, labels=given, label_names=names, rename=rename) == [2, 1, 0, 0]
    numbered = tk.Example(words=words, labels=[0, 1, 2, 3], label_names=given)
    assert ids(numbered, label_names=names, rename=rename) == [2, 1, 0, 0]
    own = tk.align_words(load("cased"), numbered, rename=rename)
    assert own.label_names == ("B-PER", "I-PER", "O")
    tags = {"labels": ["PROPN", "PROPN", "VERB", "X"], "label_names": ["NOUN", "VERB"]}
    assert ids(words, **tags, rename={"PROPN": "NOUN", "X": None}) == [0, 0, 1, -100]
    with pytest.raises(tk.InputError, match="ids whose names are not known"):
        ids(words, labels=[0, 1, 2, 3], rename=rename)
    with pytest.raises(tk.InputError, match="Give a mapping"):
        ids(words, labels=given, rename=["PER"])
