"""The story of `relation_matrices`: spans, arcs and the matrix, and what was lost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.algorithms.ranges import numbers_in
from toolkit.algorithms.relations import areas, painting_order
from toolkit.algorithms.spans import covered_characters, overlapping
from toolkit.core.errors import brief, counted
from toolkit.core.example import Example, Relation
from toolkit.core.findings import Finding
from toolkit.core.places import Places, place_of, unit_ranges
from toolkit.core.ragged import Ragged
from toolkit.reports.arcs import arcs_over
from toolkit.reports.calls import Call
from toolkit.reports.matrices import CellKind, RectangleMatrix
from toolkit.reports.panels import Parts, Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import labels_in, token_strip
from toolkit.tokens.edges import cut_token, utf16_findings
from toolkit.tokens.token_findings import token_findings

if TYPE_CHECKING:
    from toolkit.transforms.relation_matrices import PlacedRelations

_UNRELATED = CellKind(
    "no relation", "off", 0, "No relation leads from this row's token to this column's."
)


def steps(placed: "PlacedRelations", example: int) -> list[Step]:
    chars = placed.chars[example]
    spans = placed.spans[example]
    source = placed.tokens.texts[example]
    count = len(chars)
    begin = int(placed.tokens.layout.begin[example])
    mine = slice(*placed.chars.bounds[example : example + 2])
    distinct = np.unique(np.hstack([chars.reshape(-1, 2), spans.reshape(-1, 2)]), axis=0)
    places = Places.of(len(distinct), example, chars=distinct[:, :2], tokens=distinct[:, 2:])
    text = Text("Text", source, places, ["accent"] * len(distinct), [""] * len(distinct))

    strip = token_strip(placed.tokens, example)
    lit = np.zeros(len(strip), bool)
    lit[numbers_in(distinct[:, 2], distinct[:, 3]) - begin] = True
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
    lost = tokens["cells kept"] == 0
    arcs = [arcs_over(source, heads, tails, given["relation"], lost, example)] if count else []

    phrases = Parts("spans", places, [source[start:end] for start, end in distinct[:, :2].tolist()])
    matrix = _matrix(placed, example, replace(strip, parts=phrases))
    told = [
        Step(
            "Spans",
            f"The text has {counted(count, 'relation')}, each from a head span to a tail span.",
            [text, *arcs, Table("Relations", given, heads)],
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
            [replace(matrix, title="Each chosen head", per_head=True)],
        ),
    ]
    if (words := placed.words[example]) is not None:
        sentence = "The same relations between whole words. A model gets those between subwords."
        told.append(Step("By word", sentence, [text, _by_word(placed, example, words, matrix)]))
    if count:
        sentence = "The same relations, with one row and one column for each related phrase."
        told.append(Step("By span", sentence, [text, _by_span(placed, example, phrases, matrix)]))
    return told


def _matrix(placed: "PlacedRelations", row: int, strip: Strip) -> RectangleMatrix:
    # Colours go by the legend's order. It lists every name, so that each keeps its colour from
    # one example to the next, and in the order of first use, so that a new name comes last.
    used = dict.fromkeys([*placed.kinds.values.tolist(), *range(len(placed.names))])
    legend = [_UNRELATED]
    for kind in used:
        name = placed.names[kind]
        value = 1 if placed.binary else kind + 1
        legend.append(CellKind(name, "category", value, f"The relation is {name!r}."))
    found = placed.rectangles[placed.rectangles[:, 0] == row]
    boxes = found[:, 1:5] - placed.tokens.layout.begin[row]
    return RectangleMatrix(
        title="Relation matrix",
        rows=replace(strip, title="head"),
        columns=replace(strip, title="tail"),
        legend=legend,
        rectangles=np.column_stack([boxes, _entries(placed, legend, found[:, 5])]),
        notes=[_note(placed, relation) for relation in found[:, 5].tolist()],
    )


def _entries(
    placed: "PlacedRelations", legend: Sequence[CellKind], relations: np.ndarray
) -> np.ndarray:
    """The place in the legend of each of those relations."""
    entries = {kind.name: entry for entry, kind in enumerate(legend)}
    kinds = placed.kinds.values[relations].tolist()
    return np.array([entries[placed.names[kind]] for kind in kinds], np.int64)


def _by_word(
    placed: "PlacedRelations", row: int, example: Example, matrix: RectangleMatrix
) -> RectangleMatrix:
    assert example.words is not None
    spans = np.array(example.word_spans, np.int64)
    count = len(spans)
    in_order = np.maximum.accumulate(spans)
    ranges = overlapping(in_order, np.ones(count, bool), placed.chars[row].reshape(-1, 2))
    places = Places.of(count, row, chars=spans, words=unit_ranges(np.arange(count)))
    words = Strip("Words", example.words, ["plain"] * count, places, parts=matrix.rows.parts)
    matrix = replace(matrix, title="Relation matrix by word")
    return _between(placed, row, words, ranges.reshape(-1, 4), matrix)


def _by_span(
    placed: "PlacedRelations", row: int, phrases: Parts, matrix: RectangleMatrix
) -> RectangleMatrix:
    assert phrases.labels is not None
    numbers = {tuple(chars): number for number, chars in enumerate(phrases.places.chars.tolist())}
    ends = [numbers[tuple(chars)] for chars in placed.chars[row].reshape(-1, 2).tolist()]
    tones: list[Tone] = ["plain"] * len(phrases.labels)
    strip = Strip("Spans", phrases.labels, tones, phrases.places)
    matrix = replace(matrix, title="Relation matrix by span")
    return _between(placed, row, strip, unit_ranges(ends).reshape(-1, 4), matrix)


def _between(
    placed: "PlacedRelations", row: int, strip: Strip, boxes: np.ndarray, matrix: RectangleMatrix
) -> RectangleMatrix:
    """The matrix between other items than tokens. `boxes` has each relation's ranges of them."""
    order = painting_order(boxes)
    relations = order + placed.chars.bounds[row]
    return replace(
        matrix,
        rows=replace(strip, title="head"),
        columns=replace(strip, title="tail"),
        rectangles=np.column_stack([boxes[order], _entries(placed, matrix.legend, relations)]),
        notes=[_note(placed, relation) for relation in relations.tolist()],
    )


def _note(placed: "PlacedRelations", relation: int) -> str:
    return f"The relation {_described(placed, relation)} has this cell."


def _described(placed: "PlacedRelations", relation: int) -> str:
    text = placed.tokens.texts[placed.chars.rows[relation]]
    head, tail = (brief(text[a:b]) for a, b in placed.chars.values[relation].reshape(2, 2))
    return f"{placed.names[placed.kinds.values[relation]]!r} from {head} to {tail}"


def table(placed: "PlacedRelations") -> Mapping[str, Any]:
    """One row for each relation that was given, even one that kept no cell."""
    texts = [placed.tokens.texts[row] for row in placed.chars.rows.tolist()]
    chars = placed.chars.values.tolist()
    spans = placed.spans.values.tolist()
    return {
        "example": placed.chars.rows,
        "head": [text[start:end] for text, (start, end, _, _) in zip(texts, chars, strict=True)],
        "name": [placed.names[kind] for kind in placed.kinds.values.tolist()],
        "tail": [text[start:end] for text, (_, _, start, end) in zip(texts, chars, strict=True)],
        "id": np.where(placed.binary, 1, placed.kinds.values + 1),
        "head_chars": [tuple(four[:2]) for four in chars],
        "tail_chars": [tuple(four[2:]) for four in chars],
        "head_tokens": [tuple(four[:2]) for four in spans],
        "tail_tokens": [tuple(four[2:]) for four in spans],
        "cells": placed.outcome[0],
    }


def findings(placed: "PlacedRelations") -> Iterator[Finding]:
    def cut_off(row: int) -> list[str]:
        lost = (areas(placed.own_ranges[row]) > 0) & (areas(placed.spans[row]) == 0)
        return [counted(int(lost.sum()), "relation")]

    yield from token_findings(placed.tokens, also_lost=cut_off)
    yield from _contests(placed)
    yield from _cut_tokens(placed)
    for row, text in enumerate(placed.tokens.texts):
        if placed.words[row] is None and not text.isascii():
            yield from utf16_findings(text, placed.chars[row].reshape(-1, 2).tolist(), row)


def _contests(placed: "PlacedRelations") -> Iterator[Finding]:
    kept, rivals = placed.outcome
    for relation in np.flatnonzero((kept == 0) | (rivals >= 0)).tolist():
        row = int(placed.chars.rows[relation])
        place = place_of(row, placed.chars.values[relation, :2], placed.spans.values[relation, :2])
        subject = f"The relation {_described(placed, relation)}"
        if rivals[relation] >= 0:
            message = (
                f"{subject} competes for cells with {_described(placed, rivals[relation])}, and "
                f"keeps {counted(kept[relation], 'cell')}."
            )
            yield Finding("relation_collision", "info", message, place)
        if kept[relation] == 0:
            message = f"{subject} has no cell: {_why_lost(placed, relation)}"
            yield Finding("relation_lost", "warning", message, place)


def _why_lost(placed: "PlacedRelations", relation: int) -> str:
    if areas(placed.own_ranges.values[[relation]]) == 0:
        return "one of its spans has no token. Check its offsets."
    if areas(placed.spans.values[[relation]]) == 0:
        return "one of its spans was cut off. Raise max_length."
    if placed.matches is not None:
        return "no token takes exactly its spans under collisions='first'. Try 'narrowest'."
    return "other relations took them all. Merge their names, or use one matrix for each."


def _cut_tokens(placed: "PlacedRelations") -> Iterator[Finding]:
    """Spans whose tokens hold more than they do, each reported once."""
    offsets = placed.tokens.offsets
    assert isinstance(offsets, Ragged)
    chars = placed.chars.values.reshape(-1, 2)
    ranges = placed.own_ranges.end_to_end(offsets.bounds).reshape(-1, 2)
    covered = covered_characters(offsets.values, ranges)
    is_wider = (covered[:, 0] < chars[:, 0]) | (covered[:, 1] > chars[:, 1])
    is_wider &= ranges[:, 0] < ranges[:, 1]
    wider = np.column_stack([placed.chars.rows.repeat(2), chars, covered])[is_wider]
    for row, group in groupby(sorted(set(map(tuple, wider.tolist()))), itemgetter(0)):
        words = placed.words[row]
        edges = {edge for span in (words and words.word_spans) or () for edge in span}
        for _, start, end, first, last in group:
            if message := cut_token(placed.tokens.texts[row], (start, end), (first, last), edges):
                message = f"The span {message} For word numbers, pass unit='words'."
                yield Finding("span_cuts_token", "warning", message, place_of(row, (start, end)))


def with_relation(call: Call, placed: "PlacedRelations", example: int, added: Relation) -> Call:
    """The call with one more relation. All are written in characters, which an edit counts."""
    relations = [
        [((a, b), (c, d), placed.names[kind]) for (a, b, c, d), kind in zip(*row, strict=True)]
        for row in zip(placed.chars.tolist(), placed.kinds.tolist(), strict=True)
    ]
    (head_start, head_end), (tail_start, tail_end), name = added
    relations[example].append(((head_start, head_end), (tail_start, tail_end), name))
    names = call.arguments["names"]
    if names is not None and name not in names:
        names = [*names, name]
    pairs = zip(call.arguments["texts"], placed.words, strict=True)
    texts = [given if words is None else words for given, words in pairs]
    return call.with_arguments(texts=texts, relations=relations, names=names, unit="characters")
