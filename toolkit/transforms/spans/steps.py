"""The story of spans that became tags."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import NONE, Places
from toolkit.reports.panels import Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, tag_tones, token_strip
from toolkit.reports.transcripts import excerpt
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.spans.placed import PlacedSpans


def span_steps(
    tokens: TokenBatch,
    row: int,
    placed: PlacedSpans,
    example: int,
    first_token: int,
    names: Sequence[str],
) -> list[Step]:
    strip, source = token_strip(tokens, row), tokens.texts[row]
    start, end = excerpt(tokens, row)
    listed = zip(placed.numbers(example), placed.fates(example), strict=True)
    shown = [
        (n, fate)
        for n, fate in listed
        if placed.chars.values[n, 0] <= end and start <= placed.chars.values[n, 1]
    ]
    numbers = np.array([n for n, _ in shown], np.int64)
    chars, types = placed.chars.values[numbers], [placed.types[n] for n in numbers.tolist()]
    columns = tokens.layout.columns(row, placed.ranges[numbers] - first_token)
    places = Places.of(len(shown), row, chars=chars.clip(start, end), tokens=columns)
    tones: list[Tone] = ["alert" if fate.kind == "span_lost" else "category" for _, fate in shown]
    text = Text("Text", source[start:end], places, tones, types, start)
    runs = (columns - tokens.layout.begin[row]).clip(0).tolist()
    table: dict[str, Any] = {
        "span": [source[a:b] for a, b in chars.tolist()],
        "type": types,
        "start": chars[:, 0],
        "end": chars[:, 1],
        "subwords": [strip.labels[a:b] for a, b in runs],
        "became": [fate.outcome for _, fate in shown],
    }
    spans = Table("Spans over their subwords", table, places, changed=["subwords", "became"])
    steps = [
        Step("Spans", f"This row's text has {counted(len(shown), 'span')}.", [text]),
        Step(
            "Tokens of each span",
            "Each span takes the tokens that overlap its characters.",
            [text, strip, spans],
            main="labels" not in tokens.columns,
        ),
    ]
    if "labels" in tokens.columns:
        notes = [str(NONE) if n == NONE else names[n] for n in tokens.row("labels", row).tolist()]
        tagged = tag_tones(replace(strip, title="Subwords, with their tags"), notes)
        sentence = "Every token of a span is tagged, other text is O, and the loss skips -100."
        steps.append(Step("Tags", sentence, [text, spans, tagged], main=True))
    return [*steps, padding_step(tokens, row)]
