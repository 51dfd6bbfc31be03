"""The story of a relation matrix."""

from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places, unit_ranges
from toolkit.core.ragged import expand
from toolkit.reports.arcs import arcs_over
from toolkit.reports.matrices import Kind, RectangleMatrix
from toolkit.reports.panels import Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import token_strip
from toolkit.transforms.relation_cells import Placed, narrowest_last

_UNRELATED = Kind(
    "no relation", "off", 0, "No relation leads from this row's token to this column's."
)


def relation_steps(placed: Placed, example: int) -> list[Step]:
    chars, spans, source = (
        placed.chars[example],
        placed.spans[example],
        placed.tokens.texts[example],
    )
    count, begin = len(chars), int(placed.tokens.layout.begin[example])
    mine = slice(*placed.chars.bounds[example : example + 2])
    distinct = np.unique(np.hstack([chars.reshape(-1, 2), spans.reshape(-1, 2)]), axis=0)
    places = Places.of(len(distinct), example, chars=distinct[:, :2], tokens=distinct[:, 2:])
    text = Text("Text", source, places, ["accent"] * len(distinct), [""] * len(distinct))

    strip = token_strip(placed.tokens, example)
    lit = np.zeros(len(strip), bool)
    lit[expand(distinct[:, 2], distinct[:, 3]).values - begin] = True
    tones: list[Tone] = ["accent" if on else t for on, t in zip(lit, strip.tones, strict=True)]
    runs = (spans - begin).clip(0).tolist()
    given = {
        "head": [source[a:b] for a, b, _, _ in chars.tolist()],
        "relation": [placed.names[kind] for kind in placed.kinds[example].tolist()],
        "tail": [source[a:b] for _, _, a, b in chars.tolist()],
    }
    tokens: dict[str, Any] = {
        "head tokens": [strip.labels[a:b] for a, b, _, _ in runs],
        "tail tokens": [strip.labels[a:b] for _, _, a, b in runs],
        "cells kept": placed.outcome[0][mine],
    }
    heads = Places.of(count, example, chars=chars[:, :2], tokens=spans[:, :2])
    tails = Places.of(count, example, chars=chars[:, 2:], tokens=spans[:, 2:])
    arcs = [arcs_over(source, heads, tails, given["relation"], example)] if count else []

    found = placed.rectangles[placed.rectangles[:, 0] == example]
    kinds = placed.kinds.values[found[:, 5]]
    # Every name is listed, so that each keeps its colour from one example to the next.
    legend = [
        Kind(name, "category", 1 if placed.binary else number, f"The relation is {name!r}.")
        for number, name in enumerate(placed.names, 1)
    ]
    matrix = RectangleMatrix(
        title="Relation matrix",
        rows=replace(strip, title="head"),
        columns=replace(strip, title="tail"),
        legend=[_UNRELATED, *legend],
        rectangles=np.column_stack([found[:, 1:5] - begin, kinds + 1]),
        notes=[f"The relation {placed.describe(n)} has this cell." for n in found[:, 5].tolist()],
    )
    others = replace(
        matrix,
        title="Every other attention head",
        legend=[Kind("no relation", "off", 0, "This attention head was not chosen.")],
        rectangles=matrix.rectangles[:0],
        notes=[],
    )
    steps = [
        Step(
            "Spans",
            f"The text has {counted(count, 'relation')}, each from a head span to a tail span.",
            [text, Table("Relations", given, heads)],
        ),
        Step(
            "Tokens of each span",
            "Each span takes the tokens that overlap its characters.",
            [
                text,
                replace(strip, tones=tones, changed=lit),
                Table("Relations", given | tokens, heads, changed=list(tokens)),
            ],
        ),
        Step(
            "Relation matrix",
            "A relation's id fills the cells where its head's rows meet its tail's columns.",
            [text, *arcs, matrix],
            main=True,
        ),
        Step(
            "Per-head mask",
            "head_mask copies the matrix to the chosen attention heads; the others stay zero.",
            [others, replace(matrix, title="A chosen attention head (head 0 by default)")],
        ),
    ]
    if placed.words[example] is not None:
        sentence = "The same relations between whole words. A model gets those between subwords."
        steps.append(Step("By word", sentence, [text, _by_word(placed, example, matrix)]))
    return steps


def _by_word(placed: Placed, example: int, matrix: RectangleMatrix) -> RectangleMatrix:
    given: Any = placed.words[example]
    spans, chars = np.array(given.word_spans, np.int64), placed.chars[example]
    starts, ends = np.maximum.accumulate(spans).T
    ranges = np.where(
        [True, False] * 2, ends.searchsorted(chars, "right"), starts.searchsorted(chars)
    )
    order, count = narrowest_last(ranges), len(spans)
    places = Places.of(count, example, chars=spans, words=unit_ranges(np.arange(count)))
    words = Strip("head", given.words, ["plain"] * count, places)
    numbers = (order + placed.chars.bounds[example]).tolist()
    return replace(
        matrix,
        title="Relation matrix by word",
        rows=words,
        columns=replace(words, title="tail"),
        rectangles=np.column_stack([ranges, placed.kinds[example] + 1])[order],
        notes=[f"The relation {placed.describe(number)} has this cell." for number in numbers],
    )
