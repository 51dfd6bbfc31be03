"""The story of an alignment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import NONE, Places, unit_ranges
from toolkit.reports.panels import Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, tag_tones, token_strip, type_of
from toolkit.reports.transcripts import excerpt
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.pieces import visible


def alignment_steps(
    tokens: TokenBatch, example: int, labels: Sequence[Any] | None, names: Sequence[str] | None
) -> list[Step]:
    assert tokens.words is not None
    words, chars = tokens.words.texts[example], tokens.words.chars[example]
    count, columns = len(words), tokens.word_columns[example]
    numbers = np.arange(count)
    places = Places.of(count, example, chars=chars, tokens=columns, words=unit_ranges(numbers))
    tones: list[Tone] = ["plain" if end else "alert" for end in columns[:, 1].tolist()]
    shown = [visible(word) for word in words]
    listed = Strip("Words", shown, ["plain"] * count, places, notes=[str(n) for n in numbers])
    start, end = excerpt(tokens, example)
    text = Text("Text", tokens.texts[example][start:end], places, tones, [""] * count, start)
    offsets: dict[str, Any] = {
        "#": numbers,
        "word": shown,
        "start": chars[:, 0],
        "end": chars[:, 1],
    }

    strip, begin = token_strip(tokens, example, "Subwords"), int(tokens.layout.begin[example])
    assert strip.ids is not None
    ids, runs = strip.ids.tolist(), (columns - begin).clip(0).tolist()
    owners = [str(first) if first < end else "" for first, end in strip.places.words.tolist()]
    found = columns[:, 1] > 0
    subwords: dict[str, Any] = {
        "subwords": [strip.labels[a:b] for a, b in runs],
        "ids": [" ".join(map(str, ids[a:b])) for a, b in runs],
        "first": np.where(found, columns[:, 0], NONE),
        "last": np.where(found, columns[:, 1] - 1, NONE),
    }
    table = Table("Words and their subwords", offsets | subwords, places, changed=list(subwords))
    placed = [] if labels is None else tokens.row("labels", example).tolist()
    split = int((np.diff(columns) > 1).sum())
    return [
        Step("Words", f"The sentence has {counted(count, 'word')}.", [listed]),
        Step(
            "Joined text",
            "The words lie in one text, and each keeps its character offsets.",
            [text, Table("Offsets", offsets, places, changed=["start", "end"])],
        ),
        Step(
            "Subwords",
            f"The text is tokenized once, into {counted(len(strip), 'token')}.",
            [text, strip],
        ),
        Step(
            "Word to subword",
            f"Each word takes the tokens that overlap its characters, and "
            f"{counted(split, 'word')} took more than one.",
            [text, replace(strip, title="Subwords, with their word numbers", notes=owners), table],
            main=labels is None,
        ),
        _label_step(labels, names, placed, text, strip, table),
        padding_step(tokens, example),
    ]


def _label_step(
    given: Sequence[Any] | None,
    names: Sequence[str] | None,
    placed: Sequence[Any],
    text: Text,
    strip: Strip,
    table: Table,
) -> Step:
    """`given` has a label for each word, and `placed` for each token."""
    if given is None:
        return Step("Labels", "No labels were given, so no token is trained on.", [strip])
    labels, notes = (
        [names[x] if names and not isinstance(x, str) and x != NONE else str(x) for x in row]
        for row in (given, placed)
    )
    types = [type_of(label) for label in labels]
    marked = [n for n, name in enumerate(types) if name or text.tones[n] == "alert"]
    text = replace(
        text,
        places=text.places.take(np.array(marked, np.int64)),
        tones=["alert" if text.tones[n] == "alert" else "category" for n in marked],
        labels=[types[n] for n in marked],
    )
    return Step(
        "Labels",
        "Each label goes to its word's first subword, and the loss skips the tokens marked -100.",
        [
            text,
            tag_tones(replace(strip, title="Subwords, with their labels"), notes),
            replace(table, columns={**table.columns, "label": labels}, changed=["label"]),
        ],
        main=True,
    )
