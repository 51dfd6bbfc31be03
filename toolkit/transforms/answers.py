"""Answers: reading them, placing them on their second text's tokens, and picking the best one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolkit.core.arguments import as_list, given_or_own, is_span
from toolkit.core.errors import InputError, brief
from toolkit.core.findings import Finding
from toolkit.core.places import place_of
from toolkit.core.ragged import ByRow
from toolkit.core.words import utf16_hint
from toolkit.records.values import quoted_answers
from toolkit.tokens.edges import covered_chars, cut_token, utf16_findings
from toolkit.transforms.pair_rows import PairTexts, SecondTexts
from toolkit.transforms.placed_spans import checked_chars


class Answer(NamedTuple):
    start: int
    end: int
    quote: str | None  # its text, if that was given


def read_answers(examples: Any, given: Any) -> list[Sequence[Answer]] | None:
    """Each example's answers; None if no example has any."""
    rows = given_or_own(given, examples, "answers")
    if all(row is None for row in rows):
        return None
    return [_answers(row, number) for number, row in enumerate(rows)]


def _answers(row: Any, example: int) -> list[Answer]:
    listed = [] if row is None else [row] if is_span(row) else quoted_answers(row)
    answers = as_list(listed, f"answers of example {example}", "a list of (start, end)")
    return [_answer(answer, example) for answer in answers]


def _answer(given: Any, example: int) -> Answer:
    if isinstance(given, Mapping):
        start, quote = given.get("answer_start"), given.get("text")
        if isinstance(start, Integral) and isinstance(quote, str):
            return Answer(int(start), int(start) + len(quote), quote)
    elif is_span(given):
        return Answer(int(given[0]), int(given[1]), None)
    raise InputError(
        f"Example {example} has the answer {brief(given)}. Give (start, end) in the second "
        "text's characters, or SQuAD's 'text' and 'answer_start'."
    )


@dataclass(frozen=True, eq=False)
class PlacedAnswers(ByRow):
    """The answers of each row's example. The first is the one that is trained."""

    given: list[Sequence[Answer]]
    tokens: np.ndarray  # the first one's range of the second text's tokens; (0, 0) for none
    covered: np.ndarray  # the characters of those tokens

    def lie_in(self, seconds: SecondTexts) -> np.ndarray:
        """For each row, whether it holds the whole answer."""
        (first, last), (start, end) = self.tokens.T, seconds.windows.T
        return (first < last) & (start <= first) & (last <= end)

    def findings(self, row: int, text: str, shift: int, is_held: bool) -> Iterator[Finding]:
        """`text` is the second text, which begins at character `shift` of the row's."""
        for start, end, quote in self.given[row]:
            if quote is not None and text[start:end] != quote:
                place = place_of(row, (start + shift, end + shift))
                yield Finding("answer_misplaced", "error", _misplaced(text, start, quote), place)
                return
        for start, end, quote in self.given[row][:1]:
            place = place_of(row, (start + shift, end + shift))
            for found in utf16_findings(text, [(start, end)] * (quote is None), row):
                yield replace(found, place=place)
            if not is_held:
                message = (
                    f"No row holds the whole answer {brief(text[start:end])}, so this is trained "
                    "as having none. Raise max_length, or pass overflow='window' with an overlap "
                    "as long as an answer."
                )
                yield Finding("answer_lost", "warning", message, place)
            elif message := cut_token(text, (start, end), tuple(self.covered[row].tolist())):
                yield Finding("span_cuts_token", "warning", f"The answer {message}", place)


def place_answers(texts: PairTexts, given: list[Sequence[Answer]]) -> PlacedAnswers:
    """One entry for each example."""
    chars = checked_chars([row[:1] for row in given], texts.seconds, "answer")
    tokenized, seconds = texts.tokenized, texts.numbers[:, 1]
    ranges = np.zeros((len(given), 2), np.int64)
    ranges[chars.rows] = tokenized.tokens_at(seconds[chars.rows], chars.values)
    return PlacedAnswers(given, ranges, covered_chars(tokenized.offsets, seconds, ranges))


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


def best_span(starts: np.ndarray, ends: np.ndarray, longest: int) -> tuple[float, int, int]:
    """The highest sum of a start and an end within `longest` tokens, with those two tokens.

    >>> best_span(np.array([5.0, 1, 0]), np.array([0, 0, 9.0]), longest=2)
    (10.0, 1, 2)
    """
    before = min(longest, len(starts)) - 1
    reach = sliding_window_view(np.pad(starts, (before, 0), constant_values=-np.inf), before + 1)
    totals = reach.max(1) + ends
    end = int(totals.argmax())
    return float(totals[end]), max(end - before + int(reach[end].argmax()), 0), end
