"""The story of a pair."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places, Span
from toolkit.reports.panels import Bars, Series, Strip, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, token_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.entities.windows import example_rows
from toolkit.transforms.pairs.answers import PlacedAnswers
from toolkit.transforms.pairs.rows import Seconds

_MOST_WINDOWS = 24


def pair_steps(
    tokens: TokenBatch,
    row: int,
    types: Sequence[int],
    seconds: Seconds,
    answers: PlacedAnswers | None,
) -> list[Step]:
    strip, rows = token_strip(tokens, row), next(x for x in example_rows(tokens) if row in x)
    texts = _texts(tokens.texts[row], strip, row, seconds, answers)
    has_windows = answers is not None or len(rows) > 1
    typed = replace(strip, title="Tokens, with their type ids", notes=[*map(str, types)])
    joined = f"The tokenizer joins the two texts into {counted(len(strip), 'token')}."
    steps = [
        Step("Texts", "A row holds two texts, and only the second is ever cut.", texts),
        Step("Tokens", joined, [*texts, typed], main=not has_windows),
    ]
    if has_windows:
        size = counted(seconds.sizes[row], "token")
        sentence = f"The second text has {size}, in {counted(len(rows), 'row')}."
        if answers is not None and answers.lie_in(seconds)[row]:
            sentence += " This row holds the answer."
        elif answers is not None:
            sentence += " This row lacks a whole answer, so it points at its classification token."
        shown = np.array(rows[max(rows.index(row) - _MOST_WINDOWS // 2, 0) :][:_MOST_WINDOWS])
        bars = _bars(shown, seconds.take(shown), answers and answers.take(shown))
        steps.append(Step("Windows", sentence, [*texts, strip, bars], main=True))
    return [*steps, padding_step(tokens, row)]


def _texts(
    source: str, strip: Strip, row: int, seconds: Seconds, answers: PlacedAnswers | None
) -> list[Text]:
    shift, count = int(seconds.first_char[row]), int(np.diff(seconds.windows[row])[0])
    marks: list[tuple[Span, Tone, str]] = []
    if 0 < count < seconds.sizes[row]:
        chars = strip.places.chars[seconds.first_token[row] :][:count].tolist()
        marks.append(((chars[0][0], chars[-1][1]), "plain", "this row"))
    for start, end, _ in answers.given[row][:1] if answers else ():
        marks.append(((start + shift, end + shift), "accent", "answer"))
    places = Places.of(len(marks), row, chars=[mark[0] for mark in marks])
    tones, labels = [mark[1] for mark in marks], [mark[2] for mark in marks]
    return [
        Text("First text", source[: shift - 1], Places.of(0, row), [], []),
        Text("Second text", source[shift:], places, tones, labels, shift),
    ]


def _bars(rows: np.ndarray, seconds: Seconds, answers: PlacedAnswers | None) -> Bars:
    start, end = seconds.windows.T
    first, last = (end, end) if answers is None else answers.tokens.T.clip(start, end)
    is_whole = np.asarray(answers is None or answers.lie_in(seconds))
    series = [
        Series("not in this row", "padding", start),
        Series("in this row", "plain", first - start),
        Series("answer", "accent", (last - first) * is_whole),
        Series("part of the answer", "alert", (last - first) * ~is_whole),
        Series("in this row", "plain", end - last),
        Series("not in this row", "padding", seconds.sizes - end),
    ]
    shown = [each for each in series if each.values.any()] or series[:1]
    names, places = [f"row {row}" for row in rows], Places.of(len(rows), rows)
    return Bars("Windows along the second text", names, shown, places, "tokens")
