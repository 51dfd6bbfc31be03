"""An audit judges all tags by one scheme, whatever the order of the records or their parts."""

import random

import pytest

import toolkit as tk
from toolkit.checks.audit import auditing

WORDS = tk.samples.tokenizer()
# The tags of a record, the scheme that they call for, and their faults under IOB1, BIO and BIOES.
RECORDS = [
    ("O O", 0, (0, 0, 0)),
    ("NOUN VERB", 0, (0, 0, 0)),
    ("O I-X", 0, (0, 1, 2)),
    ("I-Y B-Y O", 0, (0, 1, 3)),
    ("B-X I-X O", 1, (0, 0, 1)),
    ("B-X I-Y", 1, (0, 1, 2)),
    ("B-X E-X S-Y", 2, (0, 0, 0)),
]


def record(tags):
    return {"words": ["the"] * len(tags.split()), "labels": tags.split()}


@pytest.mark.parametrize("seed", range(12))
def test_the_scheme_is_that_of_the_whole_corpus(seed, monkeypatch, tmp_path):
    rng = random.Random(seed)
    chosen = rng.choices(RECORDS[: rng.choice([4, 6, 7])], k=12)
    records = [record(tags) for tags, _, _ in chosen]
    scheme = max(called_for for _, called_for, _ in chosen)
    faults = [counts[scheme] for _, _, counts in chosen]
    whole = tk.audit(WORDS, records, keep=2)
    assert whole.counts["illegal_tags"] == sum(faults)
    assert whole.indices("illegal_tags") == [n for n, count in enumerate(faults) if count]

    monkeypatch.setattr(auditing, "_MOST_RECORDS", rng.randint(1, 3))
    assert repr(tk.audit(WORDS, iter(records), keep=2)) == repr(whole)
    assert tk.audit(WORDS, records[::-1], keep=2).counts == whole.counts

    parts = []
    for start in range(0, 12, 2):
        tk.audit(WORDS, records[start : start + 2], keep=2).save_json(tmp_path / "part.json")
        parts.append(tk.load_audit(tmp_path / "part.json"))
    merged = parts[0].merge(*parts[1:])
    assert (merged.counts, merged.indices()) == (whole.counts, whole.indices())


def test_a_listed_tag_has_its_place():
    report = tk.audit(WORDS, [record("B-X O O O"), record("O I-X")])
    alone = tk.align_words(WORDS, [record("O I-X"), record("B-X O")]).findings
    assert [(x.message, x.place) for x in report.findings] == [(x.message, x.place) for x in alone]
