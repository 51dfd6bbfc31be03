"""The steps that show relations: as spans, as arcs over their text, and as a matrix."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places, Span, unit_ranges
from toolkit.core.ragged import expand
from toolkit.reports.matrices import CellKind, RectangleMatrix
from toolkit.reports.panels import Arcs, Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import labels_in, token_strip
from toolkit.transforms.relation_cells import PlacedRelations, narrowest_last

_UNRELATED = CellKind(
    "no relation", "off", 0, "No relation leads from this row's token to this column's."
)
_MOST_ARCS = 400
_CONTEXT = 4  # words beside a span that are kept; a longer stretch becomes an ellipsis


def relation_steps(placed: PlacedRelations, example: int) -> list[Step]:
    chars, spans = placed.chars[example], placed.spans[example]
    source = placed.tokens.texts[example]
    count, begin = len(chars), int(placed.tokens.layout.begin[example])
    mine = slice(*placed.chars.bounds[example : example + 2])
    distinct = np.unique(np.hstack([chars.reshape(-1, 2), spans.reshape(-1, 2)]), axis=0)
    places = Places.of(len(distinct), example, chars=distinct[:, :2], tokens=distinct[:, 2:])
    text = Text("Text", source, places, ["accent"] * len(distinct), [""] * len(distinct))

    strip = token_strip(placed.tokens, example)
    lit = np.zeros(len(strip), bool)
    lit[expand(distinct[:, 2], distinct[:, 3]).values - begin] = True
    tones: list[Tone] = ["accent" if on else t for on, t in zip(lit, strip.tones, strict=True)]
    given = {
        "head": [source[a:b] for a, b, _, _ in chars.tolist()],
        "relation": [placed.names[kind] for kind in placed.kinds[example].tolist()],
        "tail": [source[a:b] for _, _, a, b in chars.tolist()],
    }
    tokens: dict[str, Any] = {
        "head tokens": labels_in(strip, spans[:, :2]),
        "tail tokens": labels_in(strip, spans[:, 2:]),
        "cells kept": placed.outcome[0][mine],
    }
    heads = Places.of(count, example, chars=chars[:, :2], tokens=spans[:, :2])
    tails = Places.of(count, example, chars=chars[:, 2:], tokens=spans[:, 2:])
    arcs = [_arcs(source, heads, tails, given["relation"], example)] if count else []

    found = placed.rectangles[placed.rectangles[:, 0] == example]
    kinds = placed.kinds.values[found[:, 5]]
    # Every name is listed, so that each keeps its colour from one example to the next.
    legend = [
        CellKind(name, "category", 1 if placed.binary else number, f"The relation is {name!r}.")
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
        legend=[CellKind("no relation", "off", 0, "This attention head was not chosen.")],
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


def _by_word(placed: PlacedRelations, example: int, matrix: RectangleMatrix) -> RectangleMatrix:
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


def _arcs(text: str, heads: Places, tails: Places, names: Sequence[str], row: int) -> Arcs:
    """An arc for each relation, between the characters of its head and its tail."""
    title, count = "Arcs", min(len(names), _MOST_ARCS)
    if count < len(names):
        title += f" (the first {count:,} of {len(names):,})"
    spans = np.hstack([heads.chars, tails.chars])[:count].reshape(-1, 2)
    words = np.array(_words(text, spans.ravel().tolist()), np.int64).reshape(-1, 2)
    in_a_span = np.zeros(len(words), bool)
    for start, end in _ranges(words, spans):
        in_a_span[start:end] = True
    is_near = np.convolve(in_a_span, np.ones(2 * _CONTEXT + 1))[_CONTEXT:-_CONTEXT] > 0
    kept = is_near | np.append(True, is_near[:-1])
    words, is_near = words[kept], is_near[kept]
    labels = [text[a:b] if near else "…" for (a, b), near in zip(words, is_near, strict=True)]
    tones: list[Tone] = ["accent" if on else "plain" for on in in_a_span[kept]]
    line = Strip("Words", labels, tones, Places.of(len(words), row, chars=words))
    ends = _ranges(words, spans).reshape(-1, 4)
    heads, tails = heads.take(slice(count)), tails.take(slice(count))
    return Arcs(title, line, names[:count], heads, tails, ends, _levels(ends))


def _words(text: str, edges: Sequence[int]) -> list[Span]:
    """The text, parted at white space and at those edges. A blank text is one word."""
    cuts = pairwise(sorted({0, *edges, len(text)}))
    found = [word.span() for a, b in cuts for word in re.compile(r"\S+").finditer(text, a, b)]
    return found or [(0, len(text))]


def _ranges(words: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each span's words; the nearest one for a span that has none."""
    first = words[:, 1].searchsorted(spans[:, 0], "right").clip(max=len(words) - 1)
    return np.column_stack([first, np.maximum(words[:, 0].searchsorted(spans[:, 1]), first + 1)])


def _levels(ends: np.ndarray) -> np.ndarray:
    """Shorter arcs first, each at the lowest level that is free all along it."""
    middles = np.sort(ends.reshape(-1, 2, 2).sum(2), axis=1)  # in half words
    taken = np.zeros((len(ends) + 1, middles.max(initial=0) + 1), bool)
    levels = np.zeros(len(ends), np.int64)
    for arc in np.argsort(np.diff(middles)[:, 0], kind="stable"):
        along = slice(middles[arc, 0], max(middles[arc, 1], middles[arc, 0] + 1))
        levels[arc] = taken[:, along].any(1).argmin()
        taken[levels[arc], along] = True
    return levels + 1
