"""Answers on their second text's tokens, and whether they lie where they say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolkit.core import utf16
from toolkit.core.errors import brief
from toolkit.core.findings import Finding
from toolkit.core.places import place_of
from toolkit.core.ragged import ByRow
from toolkit.tokens.edges import covered_chars, cut_token, utf16_findings
from toolkit.transforms.pairs.reading import Answer
from toolkit.transforms.pairs.rows import PairTexts, Seconds
from toolkit.transforms.spans.reading import checked_chars


@dataclass(frozen=True, eq=False)
class PlacedAnswers(ByRow):
    """The answers of each row's example. The first is the one that is trained."""

    given: list[Sequence[Answer]]
    tokens: np.ndarray  # the first one's range of the second text's tokens; (0, 0) for none
    covered: np.ndarray  # the characters of those tokens

    def lie_in(self, seconds: Seconds) -> np.ndarray:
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
        f"{utf16.hint(text, start, start + units, quote)}"
    )
