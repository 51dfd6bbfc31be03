"""A record gives the same result, or the same refusal, by every way in."""

import json
import random

import datasets
import pandas as pd
import pytest

import toolkit as tk
from tests.models.zoo import WORDS, shared_tiny
from tests.support import plain

TAGS = ["O", "B-X", "I-X"]
TRANSFORMS = {
    tk.encode_batches: ("gpt2", {}),
    tk.attention_masks: ("gpt2", {"rule": tk.rules.sliding_window(3)}),
    tk.privacy_masks: ("gpt2", {}),
    tk.encode_chats: ("gpt2", {}),
    tk.segment_document: ("gpt2", {"max_length": 12}),
    tk.align_words: (None, {"label_names": TAGS}),
    tk.align_spans: (None, {"label_names": TAGS}),
    tk.encode_pairs: (None, {}),
    tk.relation_matrices: (None, {"names": ["near"]}),
}


def shapes(seed):
    """One record of each shape. Under an odd seed, some of their texts mark a secret."""
    chance = random.Random(seed)

    def words():
        return chance.choices(["the", "ferry", "Zoë", "left", "at", "4417", "noon"], k=3)

    def text():
        a, b, c = words()
        return (
            f"{a} <sensitive>{b}</sensitive> {c}"
            if seed % 2 and chance.random() < 0.6
            else f"{a} {b} {c}"
        )

    def chat(*roles, keys=("role", "content")):
        return [dict(zip(keys, (role, text()), strict=True)) for role in roles]

    span = {"start": 0, "end": 2}
    call = {"type": "function", "function": {"name": "tide", "arguments": {"port": text()}}}
    return {
        "text": {"text": text(), "id": 7},
        "secret spans": {"text": text(), "spans": [span]},
        "typed spans": {"Text": text(), "entities": [span | {"label": "X"}]},
        "doccano": {"text": text(), "label": [span | {"label": "X"}]},
        "unread spans": {"text": text(), "pii": [span]},
        "words": {"tokens": words(), "ner_tags": ["B-X", "I-X", "O"]},
        "spacing": {"words": words(), "space_after": [False, True, False]},
        "tags beside a text": {"text": " ".join(words()), "labels": "O B-X O"},
        "sentences": {"sentences": [words(), words()], "clusters": [[[0, 0], [3, 4]]]},
        "relations": {
            "text": text(),
            "relations": [{"head": [0, 2], "tail": [4, 5], "label": "near"}],
        },
        "word relations": {
            "words": words(),
            "relations": [{"head": [0, 1], "tail": [2, 3], "label": "near"}],
        },
        "pair": {"premise": text(), "hypothesis": text()},
        "question": {
            "question": text(),
            "context": "At noon.",
            "answers": {"text": ["noon"], "answer_start": [3]},
        },
        "completion": {"prompt": text(), "completion": f" {text()}"},
        "completion and spans": {"prompt": text(), "completion": " ok", "spans": [span]},
        "undesirable": {"prompt": text(), "completion": f" {text()}", "label": False},
        "system": {"system": "", "prompt": text(), "completion": text()},
        "system and spans": {"system": "Hi", "prompt": text(), "completion": "ok", "spans": [span]},
        "messages": {"messages": chat("system", "User", "assistant")},
        "messages and spans": {"messages": chat("user", "assistant"), "spans": [span]},
        "messages and text": {"messages": chat("user", "assistant"), "text": text()},
        "tool call": {
            "messages": [*chat("user"), {"role": "assistant", "content": "", "tool_calls": [call]}]
        },
        "options": {"messages": chat("user", "assistant"), "chat_template_kwargs": {"a": 1}},
        "sharegpt": {"conversations": chat("human", "gpt", keys=("from", "value"))},
        "alpaca": {"instruction": text(), "input": text(), "output": text()},
        "prompt messages": {"prompt": chat("user"), "completion": chat("assistant")},
        "prompt only": {"prompt": chat("user")},
        "preference": {"question": text(), "chosen": text(), "rejected": text()},
        "whole strings": {"chosen": f"Q: {text()}", "rejected": f"Q: {text()}"},
        "no text": {"review": text()},
    }


def outcome(make):
    try:
        return plain(make())
    except tk.InputError:
        return "refused"


def rows_of(result):
    columns = result.to_dict()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", shapes(0))
def test_every_way_in(shape, seed, tmp_path):
    record = shapes(seed)[shape]
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    cells = {key: x if isinstance(x, str) else json.dumps(x) for key, x in record.items()}
    pd.DataFrame([cells]).to_csv(tmp_path / "a.csv", index=False)
    dataset = datasets.Dataset.from_list([record])
    ways = {
        "raw": lambda: [record],
        "read": lambda: list(tk.read([record])),
        "file": lambda: list(tk.read(tmp_path / "a.jsonl")),
        "table": lambda: list(tk.read(tmp_path / "a.csv")),
        "data set": lambda: dataset,
        "its rows": lambda: list(dataset),
        "frame": dataset.to_pandas,
    }
    for transform, (family, options) in TRANSFORMS.items():
        collate = tk.collator(transform, WORDS, family and shared_tiny(family), **options)

        def result(way, transform=transform, options=options):
            return transform(WORDS, ways[way](), **options)

        def seen(way):
            made = result(way)
            faults = [x.kind for x in made.findings if x.kind != "record_repaired"]
            return made.to_dict(check=False), faults

        results = {way: outcome(lambda way=way: seen(way)) for way in ways}
        assert results == dict.fromkeys(ways, results["raw"]), transform.__name__

        # `map` keeps a record's columns, and a collator of relations finds its target there.
        kept = {}
        if transform is tk.relation_matrices and isinstance(record.get("completion"), str):
            kept = {"completion": record["completion"]}
        stored = outcome(
            lambda collate=collate, kept=kept: collate([x | kept for x in rows_of(result("raw"))])
        )
        assert outcome(lambda collate=collate: collate(ways["read"]())) == stored
        # A collator refuses a key that it would ignore, since it cannot show the warning.
        ignores = stored != "refused" and any(holds for _, holds in ways["read"]()[0].origin.unread)
        expected = "refused" if ignores else stored
        if "label" not in record or transform in (
            tk.privacy_masks,
            tk.encode_chats,
            tk.align_spans,
        ):
            assert outcome(lambda collate=collate: collate([record])) == expected, (
                transform.__name__
            )

        if stored != "refused" and transform is not tk.privacy_masks:
            assert "sensitive" not in WORDS.decode(stored["input_ids"][0]), transform.__name__
