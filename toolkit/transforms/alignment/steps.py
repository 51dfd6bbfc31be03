"""The story of an alignment."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import NONE, Places, unit_ranges
from toolkit.reports.panels import Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.tokens.pieces import visible

if TYPE_CHECKING:
    from toolkit.transforms.alignment.result import Alignment


def alignment_steps(result: "Alignment", example: int) -> list[Step]:
    words, chars = result.words[example], result._word_chars[example]
    count, columns = len(words), result._word_columns[example]
    numbers = np.arange(count)
    places = Places.of(count, example, chars=chars, tokens=columns, words=unit_ranges(numbers))
    tones: list[Tone] = ["plain" if end else "alert" for end in columns[:, 1].tolist()]
    shown = [visible(word) for word in words]
    listed = Strip("Words", shown, ["plain"] * count, places, notes=[str(n) for n in numbers])
    text = Text("Text", result.texts[example], places, tones, [""] * count)
    offsets: dict[str, Any] = {
        "#": numbers,
        "word": shown,
        "start": chars[:, 0],
        "end": chars[:, 1],
    }

    strip, begin = result._strip(example, "Subwords"), int(result._layout.begin[example])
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
            main=result._labels is None,
        ),
        _label_step(result, example, text, strip, table, runs),
        result._padding_step(example),
    ]


def _label_step(
    result: "Alignment", example: int, text: Text, strip: Strip, table: Table, runs: list[list[int]]
) -> Step:
    if result._labels is None:
        return Step("Labels", "No labels were given, so no token is trained on.", [strip])
    names = result.label_names
    labels = [
        names[label] if names and not isinstance(label, str) and label != NONE else str(label)
        for label in result._labels[example]
    ]
    cells, words = result._claims("first")
    mine = cells // max(result._layout.width, 1) == example
    notes = [str(NONE)] * len(strip)
    for word in (words[mine] - result._word_tokens.bounds[example]).tolist():
        notes[runs[word][0]] = labels[word]
    trained = np.array(notes) != str(NONE)
    tones: list[Tone] = ["accent" if on else t for on, t in zip(trained, strip.tones, strict=True)]
    return Step(
        "Labels",
        "Each label goes to its word's first subword, and the loss skips the tokens marked -100.",
        [
            text,
            replace(strip, title="Subwords, with their labels", notes=notes, tones=tones),
            replace(table, columns={**table.columns, "label": labels}, changed=["label"]),
        ],
        main=True,
    )
