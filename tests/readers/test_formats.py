import json
from itertools import accumulate

import conllu
import pytest

import toolkit as tk
from toolkit.core.example import BadRecord


def marked(example, spans):
    return [example.text[start:end] for start, end in spans]


def arcs(example):
    return [(*marked(example, [head, tail]), name) for head, tail, name in example.relations]


def test_conllu(samples, save):
    path = save("a.conllu", samples["a.conllu"])
    first, second = tk.read(path)
    assert first.words == ["Zoë", "do", "n't", "sit", "in", "dem", "Café", "."]
    assert marked(first, first.word_spans) == ["Zoë", "do", "n't", "sit", "im", "im", "Café", "."]
    assert first.sentences == [first.words]
    assert first.labels[:2] == ["PROPN", "AUX"]
    assert arcs(first)[:2] == [("sit", "Zoë", "nsubj"), ("sit", "do", "aux")]
    assert (second.text, second.source, second.line) == ("Go!", str(path), 14)
    assert list(tk.read(path, fields={"labels": "DEPREL"}))[1].labels == ["root", "punct"]


def test_bio_keeps_words_that_start_with_a_hash(samples, content):
    first, second = content("b.conll", samples["b.conll"])
    assert (first.text, first.labels) == ("Zoë Lee sings", ["B-PER", "I-PER", "O"])
    assert second.words == marked(second, second.word_spans) == ["#tag", "#", "Oslo"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.txt", "-DOCSTART- -X- -X- O\n\nAda NNP B-NP B-PER\nsings VBZ B-VP O\n"),
        ("x.iob2", "# sent_id = 1\n# text = Ada sings\n1\tAda\tB-PER\t-\t-\n2\tsings\tO\t-\t-\n"),
        ("x.conll", "# id 12ab\tdomain=en\nAda _ _ B-PER\nsings _ _ O\n"),
        ("x.tsv", "Ada\tB-PER\nsings\tO\n"),
        ("x.bio", "Word\tTag\nAda\tB-PER\nsings\tO\n"),
    ],
)
def test_bio_layouts(content, name, text):
    (example,) = content(name, text)
    assert (example.words, example.labels) == (["Ada", "sings"], ["B-PER", "O"])


def test_bio_columns_can_be_chosen(content):
    (example,) = content("x.bio", "Ada NNP B-PER\nsings VBZ O\n", fields={"labels": 1})
    assert example.labels == ["NNP", "VBZ"]


def test_coreference(samples, content):
    (document,) = content("c.conll", samples["c.conll"])
    assert document.sentences == [["Zoë", "left"], ["Her", "dog"]]
    assert document.mentions == [(0, 1), (2, 3), (2, 4)]


def test_brat_reads_from_either_file_or_the_folder(samples, save, tmp_path):
    (example,) = tk.read(save("d.txt", samples["d.txt"]))
    assert marked(example, example.spans) == ["Zoë", "Ada Lee"]
    assert arcs(example) == [("Zoë", "Ada Lee", "Met")]
    assert list(tk.read(tmp_path / "d.ann")) == list(tk.read(tmp_path)) == [example]


def test_brat_fragments_and_events(save):
    save("x.txt", "North and South America grew")
    notes = "T1\tP 0 5;16 23\tNorth America\nT2\tG 24 28\tgrew\nE1\tG:T2 Who:T1\nR1\tr A:E1 B:T1\n"
    (example,) = tk.read(save("x.ann", notes + "A1\tSure E1\n#1\tNote T1\thm\n"))
    assert marked(example, example.spans) == ["North", "America", "grew"]
    assert arcs(example) == [("grew", "North and South America", "r")]


@pytest.mark.parametrize("saved", ["a\nb\nAda", "a\r\nb\r\nAda", "\ufeffa\r\nb\r\nAda"])
@pytest.mark.parametrize("start", [4, 5, 6, 7])
def test_brat_offsets_may_count_line_ends_and_the_mark_either_way(save, saved, start):
    save("x.txt", saved)
    (example,) = tk.read(save("x.ann", f"T1\tP {start} {start + 3}\tAda\n"))
    assert marked(example, example.spans) == ["Ada"]


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("x.json", '[\n{"text": "a"},\n\n{"text":\n"b"}]', [2, 4]),
        ("x.json", '["a", "b"]', [1, 1]),
        ("x.json", '{"v": 1, "data": [\n{"text": "a"},\n{"text": "b"}], "n": 2}', [2, 3]),
        ("x.json", '{\n "text": "a"\n}\n{\n "text": "b"\n}', [1, 4]),
        ("x.json", '{"text": "a"}\n{"text": "b"}\n', [1, 2]),
        ("x.jsonl", '[{"text": "a"},\n {"text": "b"}]', [1, 2]),
        ("x.txt", '{"text": "a"}\n\n{"Full Text": "b"}', [1, 3]),
    ],
)
def test_json_layouts(save, name, text, lines):
    examples = list(tk.read(save(name, text)))
    assert [(example.text, example.line) for example in examples] == list(
        zip("ab", lines, strict=True)
    )


def test_a_json_array_larger_than_the_window(save):
    records = [{"n": n * 1.5, "ok": True, "text": "é😀\\" * (n % 97)} for n in range(3000)]
    records.append({"text": "long " * 60_000})
    examples = list(tk.read(save("x.json", json.dumps(records, indent=1))))
    assert [example.text for example in examples] == [record["text"] for record in records]
    assert examples[-1].line == 2 + 5 * 3000


def test_lines_are_counted_through_a_long_file_of_blocks(save):
    sizes = [(1 + n % 7, 1 + n % 3) for n in range(9000)]
    text = "".join("word\tO\n" * words + " \n" * blanks for words, blanks in sizes)
    examples = list(tk.read(save("x.bio", text)))
    assert [len(example.words) for example in examples] == [words for words, _ in sizes]
    assert [example.line for example in examples] == [*accumulate(map(sum, sizes), initial=1)][:-1]


def test_conceptnet_reads_as_related_concepts(samples, content):
    (example,) = content("j.csv", samples["j.csv"])
    assert arcs(example) == [("ice cream", "crème", "IsA")]


def test_plain_text_is_kept_as_written(samples, content):
    assert [e.text for e in content("i.txt", samples["i.txt"])] == ["Zoë sings.", "  Hi there"]


WORD = "1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n"
BEGIN, END = "#begin document\n", "#end document\n"
DOCUMENT = BEGIN + "d 0 0 a -\n" + END


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("x.conllu", f"{WORD}\n# c\n1\ta\tb\n\n{WORD}", 4, "3 columns"),
        ("x.conllu", f"{WORD}\n{WORD}{WORD}\n{WORD}", 4, "where word 2 should be"),
        ("x.conllu", f"{WORD}\n{WORD.replace('0', '5')}\n{WORD}", 3, "HEAD is '5'"),
        ("x.conllu", f"{WORD}\n# text = b\n{WORD}\n{WORD}", 3, "do not spell"),
        ("x.bio", "a\tO\nb\tO\n\nc\tO\nd\n\ne\tO\n", 5, "1 column"),
        ("x.bio", "My corpus\n\na B-X\nb O\n\nc O\n", 1, "'corpus'"),
        ("x.conll", f"{DOCUMENT}{BEGIN}d 0 0 a (3\n{END}{DOCUMENT}", 5, "never closed"),
        ("x.conll", f"{DOCUMENT}{BEGIN}d 0 0 a 3)\n{END}{DOCUMENT}", 5, "closes no mention"),
        ("x.conll", f"{DOCUMENT}{DOCUMENT}{BEGIN}d 0 0 a -\n", 7, "cut short"),
        ("x.jsonl", '{"text": "a"}\n{"text": \n{"text": "b"}', 2, "not valid JSON"),
        ("x.jsonl", '{"text": "a"}\n{"text": "b", "text": "c"}\n"d"', 2, "'text' twice"),
        ("x.json", '["a",\n{"text": null},\n"b"]', 2, "text is missing"),
        ("x.csv", "id,text\n1,a\n2,b, c\n3,d\n", 3, "3 cells"),
        ("x.csv", 'id,text\n1,"a" b\n2,b\n3,c\n', 2, "quoted cell"),
        ("x.txt", b"a\ncaf\xe9\nb\n", 2, "0xe9"),
    ],
)
def test_a_bad_record_names_its_line_and_the_rest_goes_on(save, name, text, line, cause):
    path = save(name, text)
    records = list(tk.read(path)._records_())
    (bad,) = [record for record in records if isinstance(record, BadRecord)]
    assert (bad.line, len(records)) == (line, 3)
    assert cause in bad.message
    with pytest.raises(tk.InputError, match=f"{name}, line {line}: "):
        list(tk.read(path))


def test_brat_offsets_that_miss_their_words_are_refused(save):
    save("x.txt", "Ada met Bob")
    with pytest.raises(tk.InputError, match=r"x\.ann, line 2: .*'Bob'.*'met'"):
        list(tk.read(save("x.ann", "T1\tP 0 3\tAda\nT2\tP 4 7\tBob\n")))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("ud/en_*", {"sentences": 2001, "words": 25147}),
        ("ud/ar_*", {"sentences": 300, "words": 6256}),
        ("ud/de_*", {"sentences": 300, "words": 4203}),
        ("ud/fr_*", {"sentences": 300, "words": 7346}),
        ("ud/hi_*", {"sentences": 300, "words": 7224}),
        ("ud/zh_*", {"sentences": 300, "words": 7637}),
        ("wnut17/*", {"sentences": 1009, "words": 15733, "entities": 836}),
        ("litbank/11_*.conll", {"sentences": 71, "words": 2129, "mentions": 226}),
        ("litbank/158_*.conll", {"sentences": 77, "words": 2063, "mentions": 319}),
        ("litbank/4300_*.conll", {"sentences": 179, "words": 2034, "mentions": 361}),
        ("litbank/11_*.ann", {"spans": 452, "relations": 0}),
        ("litbank/158_*.txt", {"spans": 622, "relations": 16}),
        ("litbank/4300_*.ann", {"spans": 720, "relations": 2}),
        ("brat/news-000*.txt", {"spans": 7, "relations": 2}),
        ("brat/news-070*.ann", {"spans": 9, "relations": 3}),
        ("conceptnet/*", {"relations": 764}),
        ("pii/*", {"examples": 500, "spans": 949}),
    ],
)
def test_published_corpora_give_their_published_counts(data, pattern, expected):
    (path,) = data.glob(pattern)
    examples = list(tk.read(path))
    tags = [tag for example in examples for tag in example.labels or ()]
    counts = {"examples": len(examples), "entities": sum(tag.startswith("B-") for tag in tags)}
    for field in ("sentences", "words", "mentions", "spans", "relations"):
        counts[field] = sum(len(getattr(example, field) or ()) for example in examples)
    assert {field: counts[field] for field in expected} == expected


@pytest.mark.parametrize("language", ["de", "fr", "ar"])
def test_conllu_agrees_with_the_reference_parser(data, language):
    (path,) = data.glob(f"ud/{language}_*")
    for ours, sentence in zip(tk.read(path), conllu.parse(path.read_text("utf-8")), strict=True):
        words = [token for token in sentence if isinstance(token["id"], int)]
        assert ours.text == sentence.metadata["text"]
        assert ours.words == [word["form"] for word in words]
        assert ours.labels == [word["upos"] for word in words]
        spans = ours.word_spans
        assert ours.relations == [
            (spans[w["head"] - 1], spans[w["id"] - 1], w["deprel"]) for w in words if w["head"]
        ]
