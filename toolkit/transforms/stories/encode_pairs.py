"""The story of `encode_pairs`: two texts, their windows, and the rows that hold the answer."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Places, Span, place_of
from toolkit.core.words import utf16_hint
from toolkit.reports.panels import Bars, Series, Strip, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, token_strip
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.edges import cut_token, utf16_findings
from toolkit.tokens.pairs import ADDED, SecondTexts
from toolkit.tokens.token_findings import token_findings

if TYPE_CHECKING:
    from toolkit.transforms.encode_pairs import PlacedAnswers

_MOST_WINDOWS = 24  # that a view draws


class Answered(NamedTuple):
    """For each row: its answers, whether it holds the first of them, and the trained positions."""

    answers: "PlacedAnswers"
    holds: np.ndarray
    positions: np.ndarray


@dataclass(frozen=True, eq=False)
class Story:
    tokens: TokenBatch
    types: Column
    seconds: SecondTexts
    answered: Answered | None = None

    def steps(self, row: int) -> list[Step]:
        strip = token_strip(self._marked, row)
        example_rows = self.tokens.example_rows
        rows = example_rows[bisect(example_rows, row, key=itemgetter(0)) - 1]
        texts = self._texts(row, strip)
        has_windows = self.answered is not None or len(rows) > 1
        types = [*map(str, self.types.values[row].tolist())]
        steps = [
            Step("Texts", "A row holds two texts, and only the second is ever cut.", texts),
            Step(
                "Tokens",
                f"The tokenizer joins the two texts into {counted(len(strip), 'token')}.",
                [*texts, replace(strip, title="Tokens, with their type ids", notes=types)],
                main=not has_windows,
            ),
        ]
        if has_windows:
            size = counted(self.seconds.sizes[row], "token")
            sentence = f"The second text has {size}, in {counted(len(rows), 'row')}."
            if self.answered is not None and self.answered.holds[row]:
                sentence += " This row holds the answer."
            elif self.answered is not None:
                sentence += (
                    " This row lacks a whole answer, so it points at its classification token."
                )
            first_shown = max(rows.index(row) - _MOST_WINDOWS // 2, 0)
            bars = self._bars(np.array(rows[first_shown : first_shown + _MOST_WINDOWS]))
            steps.append(Step("Windows", sentence, [*texts, strip, bars], main=True))
        return [*steps, padding_step(self._marked, row)]

    @cached_property
    def _marked(self) -> TokenBatch:
        """The tokens, with tones for those that the tokenizer added and for the answer's."""
        assert self.tokens.text_numbers is not None
        is_added = self.tokens.text_numbers.values == ADDED
        marked = self.tokens.with_column("added", is_added, False, "special")
        if self.answered is None:
            return marked
        ids = self.tokens.own_ids
        first, last = self.answered.positions[ids.rows].T
        is_answer = (first <= ids.positions) & (ids.positions <= last)
        return marked.with_column("answer", is_answer, False, "accent")

    def _texts(self, row: int, strip: Strip) -> list[Text]:
        seconds = self.seconds
        shift = int(seconds.first_char[row])
        first, end = seconds.windows[row].tolist()
        chars: list[Span] = []
        tones: list[Tone] = []
        labels = []
        if 0 < end - first < seconds.sizes[row]:
            held = strip.places.chars[seconds.first_token[row] :][: end - first].tolist()
            chars.append((held[0][0], held[-1][1]))
            tones.append("plain")
            labels.append("this row")
        if self.answered is not None and (given := self.answered.answers.given[row]):
            chars.append((given[0].start + shift, given[0].end + shift))
            tones.append("accent")
            labels.append("answer")
        places = Places.of(len(chars), row, chars=chars)
        both = self.tokens.texts[row]
        return [
            Text("First text", both[: shift - 1], Places.of(0, row), [], []),
            Text("Second text", both[shift:], places, tones, labels, shift),
        ]

    def _bars(self, rows: np.ndarray) -> Bars:
        start, end = self.seconds.windows[rows].T
        first = last = end
        is_whole = np.ones(len(rows), bool)
        if self.answered is not None:
            first, last = self.answered.answers.tokens[rows].T.clip(start, end)
            is_whole = self.answered.holds[rows]
        series = [
            Series("not in this row", "padding", start),
            Series("in this row", "plain", first - start),
            Series("answer", "accent", np.where(is_whole, last - first, 0)),
            Series("part of the answer", "alert", np.where(is_whole, 0, last - first)),
            Series("in this row", "plain", end - last),
            Series("not in this row", "padding", self.seconds.sizes[rows] - end),
        ]
        shown = [each for each in series if each.values.any()] or series[:1]
        names = [f"row {row}" for row in rows]
        places = Places.of(len(rows), rows)
        return Bars("Windows along the second text", names, shown, places, "tokens")

    def findings(self, is_truncated: bool, has_all_rows: bool) -> Iterator[Finding]:
        tokens = self.tokens
        reported = set()

        def is_expected(row: int, token: int, chars: Span) -> bool:
            """The tokenizer's own tokens, and those that an earlier window has reported."""
            assert tokens.text_numbers is not None and tokens.example_ids is not None
            key = tokens.example_ids[row], chars
            is_known = key in reported or tokens.text_numbers[row][token] == ADDED
            reported.add(key)
            return is_known

        yield from token_findings(tokens, expected=is_expected)
        if is_truncated:
            yield from self._truncations()
        if self.answered is not None:
            for rows in tokens.example_rows:
                is_held = self.answered.holds[rows.start : rows.stop].any() or not has_all_rows
                yield from self._answer_findings(self.answered.answers, rows.start, bool(is_held))

    def _truncations(self) -> Iterator[Finding]:
        start, end = self.seconds.windows.T
        lost = self.seconds.sizes - (end - start)
        for row in np.flatnonzero(lost).tolist():
            message = (
                f"Truncating to a length of {self.tokens.layout.lengths[row]:,} lost "
                f"{counted(lost[row], 'token')} of the second text. Raise max_length, or pass "
                "overflow='window'."
            )
            yield Finding("truncated", "warning", message, Place(row))

    def _answer_findings(
        self, answers: "PlacedAnswers", row: int, is_held: bool
    ) -> Iterator[Finding]:
        if not answers.given[row]:
            return
        shift = int(self.seconds.first_char[row])
        text = self.tokens.texts[row][shift:]
        for start, end, quote in answers.given[row]:
            if quote is not None and text[start:end] != quote:
                place = place_of(row, (start + shift, end + shift))
                yield Finding("answer_misplaced", "error", _misplaced(text, start, quote), place)
                return
        start, end, quote = answers.given[row][0]
        place = place_of(row, (start + shift, end + shift))
        if quote is None:
            for found in utf16_findings(text, [(start, end)], row):
                yield replace(found, place=place)
        if not is_held:
            message = (
                f"No row holds the whole answer {brief(text[start:end])}, so this is trained "
                "as having none. Raise max_length, or pass overflow='window' with an overlap "
                "as long as an answer."
            )
            yield Finding("answer_lost", "warning", message, place)
        elif message := cut_token(text, (start, end), tuple(answers.covered[row].tolist())):
            yield Finding("span_cuts_token", "warning", f"The answer {message}", place)


def _misplaced(text: str, start: int, quote: str) -> str:
    end = start + len(quote)
    places = [at for at in (text.find(quote, start), text.rfind(quote, 0, end)) if at >= 0]
    nearest = min(places, key=lambda at: abs(at - start), default=None)
    fix = "It is nowhere in the text." if nearest is None else f"Its nearest place is {nearest}."
    units = len(quote.encode("utf-16-le")) // 2
    return (
        f"The answer {brief(quote)} is not at character {start}, where the text has "
        f"{brief(text[start:end])}. {fix} Correct answer_start."
        f"{utf16_hint(text, start, start + units, quote)}"
    )
