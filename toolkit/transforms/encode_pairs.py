"""`encode_pairs`: two texts in a row, as the tokenizer joins them, with answers and windows."""

from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from operator import itemgetter
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core import sample_texts
from toolkit.core.errors import InputError, brief, check_choice, check_integer, counted
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import Place, Places, Span
from toolkit.core.types import Side, Spans, Texts, Windows
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.panels import Bars, Series, Strip, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, token_strip
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.edges import trimmed
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.answers import PlacedAnswers, best_span, place_answers, read_answers
from toolkit.transforms.pair_rows import (
    ADDED,
    SecondTexts,
    joined_rows,
    listed_pairs,
    read_pairs,
    tokenize_pairs,
)
from toolkit.transforms.windows import Windowed, check_overlap

Answers = Sequence[int] | Spans | Mapping[str, object] | Iterable[Mapping[str, object]]
_MOST_WINDOWS = 24  # that a view draws


@declared(
    reads=("text", "pair"),
    per_example=("second", "answers"),
    keys={"second": "pair"},
    listed=listed_pairs,
    fits=lambda example: example.pair is not None,
    rank=20,
    sample={
        "first": sample_texts.QUESTION,
        "second": sample_texts.DOCUMENT,
        "answers": sample_texts.ANSWER,
    },
    notations={"answers": (notations.ANSWER,)},
)
def encode_pairs(
    tokenizer: TokenizerLike,
    first: Texts | Iterable[tuple[str, str]],
    second: str | Iterable[str] | None = None,
    *,
    answers: Answers | Iterable[Answers | None] | None = None,
    overlap: int = 0,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Windows = "error",
) -> "Pairs":
    """Tokenize pairs of texts as `tokenizer(first, second)` does, and place their answers.

    With BERT, "Who?" and "Ada." give `[CLS] Who ? [SEP] Ada . [SEP]`, with the types 0 0 0 0 1 1 1.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        first: one first text or many, such as questions; or pairs, or `tk.Example`s with a `pair`.
        second: the second texts, such as contexts. Only these are cut.
        answers: for each pair, (start, end) in the second text's characters, a list of those, or
            SQuAD's `text` and `answer_start`. The first one is trained, and [] is no answer.
        overlap: how many tokens neighbouring windows share, as the tokenizer's `stride`.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer pair, "error", "truncate", or "window" for several rows.
    """
    check_choice("overflow", overflow, ("error", "truncate", "window"))
    check_choice("padding_side", padding_side, ("left", "right", None))
    check_overlap(overlap, overflow, np.inf)
    probe, (firsts, seconds) = probe_of(tokenizer), read_pairs(first, second)
    given = read_answers(first, answers)
    limit = probe.max_length if max_length is None else check_integer("max_length", max_length, 1)
    texts, side = tokenize_pairs(probe, firsts, seconds), padding_side or probe.padding_side
    tokens, held = joined_rows(probe, texts, limit, overflow, overlap, side)
    assert tokens.example_ids is not None
    gives_types = "token_type_ids" in cast(Any, tokenizer).model_input_names
    return Pairs(
        tokenizer=tokenizer,
        tokens=tokens if gives_types else replace(tokens, columns={}),
        _types=tokens.columns["token_type_ids"],
        _seconds=held,
        _answers=None if given is None else place_answers(texts, given).take(tokens.example_ids),
        _is_cut=overflow == "truncate",
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pairs(Windowed):
    """Pairs of texts. Findings, steps and indexing count rows, whose `texts` hold both texts."""

    _types: Column
    _seconds: SecondTexts
    _answers: PlacedAnswers | None
    _is_cut: bool

    @cached_property
    def token_type_ids(self) -> torch.Tensor:
        """B×T, as the tokenizer numbers the two texts. `model_inputs` passes them if it would."""
        return self._tensor_(self._types)

    @cached_property
    def start_positions(self) -> torch.Tensor:
        """B: the column of the answer's first token; the classification token's if it has none."""
        return self._tensor_(self._positions[:, 0] + self.tokens.layout.begin)

    @cached_property
    def end_positions(self) -> torch.Tensor:
        """B: the same for the answer's last token."""
        return self._tensor_(self._positions[:, 1] + self.tokens.layout.begin)

    @cached_property
    def _sources(self) -> np.ndarray:
        assert self.tokens.text_numbers is not None
        return self.tokens.text_numbers.values

    @cached_property
    def _classifiers(self) -> np.ndarray:
        """Each row's classification token, without padding; its first token if it has none."""
        ids, positions = self.tokens.own_ids, np.zeros(len(self), np.int64)
        is_classifier = (ids.values == self.tokenizer.cls_token_id) & (self._sources == ADDED)
        positions[ids.rows[is_classifier]] = ids.positions[is_classifier]
        return positions

    @cached_property
    def _positions(self) -> np.ndarray:
        """Each row's start and end position, without padding."""
        if self._answers is None:
            raise InputError("These pairs have no answers. Pass answers= to encode_pairs.")
        shift = self._seconds.first_token - self._seconds.windows[:, 0]
        inside, holds = self._answers.tokens - [0, 1], self._answers.lie_in(self._seconds)
        return np.where(holds[:, None], inside + shift[:, None], self._classifiers[:, None])

    def best_answers(
        self,
        start_logits: ArrayLike,
        end_logits: ArrayLike,
        *,
        max_answer_length: int = 30,
        null_threshold: float | None = None,
    ) -> list[tuple[int, int, float]]:
        """Each example's best (start, end, score) in its second text's characters, over its rows.

        Args:
            start_logits: B×T scores for an answer's first token.
            end_logits: the same for its last. An answer's score is the sum of the two.
            max_answer_length: the most tokens in an answer.
            null_threshold: for a model that learned to answer "none", as in SQuAD 2; most often 0.
                The answer is (0, 0, score) if the classification token beats the best span by
                more than this in every row.
        """
        longest = check_integer("max_answer_length", max_answer_length, 1)
        if isinstance(null_threshold, bool) or not isinstance(null_threshold, Real | None):
            raise InputError(f"null_threshold is {brief(null_threshold)}. Give a number, or None.")
        starts, ends = (self._checked_scores(x) for x in (start_logits, end_logits))
        answers, classifiers = [], self._classifiers + self.tokens.layout.begin
        for rows in self._example_rows_:
            spans = (self._best_in(row, starts[row], ends[row], longest) for row in rows)
            best = max(spans, key=itemgetter(2))
            if null_threshold is not None and self.tokens.layout.lengths[rows].all():
                none = float(min(starts[x, classifiers[x]] + ends[x, classifiers[x]] for x in rows))
                best = (0, 0, none) if none - best[2] > null_threshold else best
            answers.append(best)
        return answers

    def _best_in(
        self, row: int, starts: np.ndarray, ends: np.ndarray, longest: int
    ) -> tuple[int, int, float]:
        at, (start, end) = self._seconds.first_token[row], self._seconds.windows[row]
        if start == end:
            return 0, 0, -np.inf
        columns = np.arange(end - start) + at + self.tokens.layout.begin[row]
        score, first, last = best_span(starts[columns], ends[columns], longest)
        chars = (self.tokens.chars(row)[at:] - self._seconds.first_char[row]).tolist()
        return *trimmed(self._second(row), chars[first][0], chars[last][1]), score

    def _second(self, row: int) -> str:
        return self.texts[row][self._seconds.first_char[row] :]

    def _checked_scores(self, logits: Any) -> np.ndarray:
        shape = self.tokens.layout.shape
        try:
            scores = torch.as_tensor(logits).detach().cpu().double().numpy()
        except (TypeError, ValueError, RuntimeError):
            scores = np.zeros(())
        if scores.shape != shape or np.isnan(scores[self.tokens.layout.real]).any():
            raise InputError(
                f"The logits are {brief(logits)}. Give {shape[0]} × {shape[1]} numbers with no "
                "NaN, padded as input_ids is."
            )
        return scores

    def _whole_lengths_(self) -> np.ndarray:
        seconds = self._seconds
        return self.tokens.layout.lengths + seconds.sizes - np.diff(seconds.windows)[:, 0]

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        rows = super().to_dict(check=check)
        if self._answers is not None:
            rows["start_positions"], rows["end_positions"] = self._positions.T.tolist()
        return rows

    def _find_(self) -> Iterable[Finding]:
        tokens, seen = self.tokens, set()

        def is_expected(row: int, token: int, chars: Span) -> bool:
            """The tokenizer's own tokens, and those that an earlier window has reported."""
            assert tokens.text_numbers is not None and tokens.example_ids is not None
            key = tokens.example_ids[row], chars
            is_known = key in seen or tokens.text_numbers[row][token] == ADDED
            seen.add(key)
            return is_known

        yield from token_findings(tokens, expected=is_expected)
        lost = (self._whole_lengths_() - tokens.layout.lengths) * self._is_cut
        for row in np.flatnonzero(lost).tolist():
            message = (
                f"Truncating to a length of {tokens.layout.lengths[row]:,} lost "
                f"{counted(lost[row], 'token')} of the second text. Raise max_length, or pass "
                "overflow='window'."
            )
            yield Finding("truncated", "warning", message, Place(row))
        if self._answers is None:
            return
        # A slice of an example's rows has no call, and cannot tell what the other rows hold.
        holds = self._answers.lie_in(self._seconds) | (self.call is None)
        for rows in self._example_rows_:
            row, is_held = rows.start, bool(holds[rows.start : rows.stop].any())
            shift = int(self._seconds.first_char[row])
            yield from self._answers.findings(row, self._second(row), shift, is_held)

    def _story_(self, example: int) -> list[Step]:
        row, tokens, seconds, answers = example, self._marked, self._seconds, self._answers
        strip, types = token_strip(tokens, row), self._types.values[row].tolist()
        rows = self._example_rows_[bisect(self._example_rows_, row, key=itemgetter(0)) - 1]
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
                sentence += (
                    " This row lacks a whole answer, so it points at its classification token."
                )
            shown = np.array(rows[max(rows.index(row) - _MOST_WINDOWS // 2, 0) :][:_MOST_WINDOWS])
            bars = _bars(shown, seconds.take(shown), answers and answers.take(shown))
            steps.append(Step("Windows", sentence, [*texts, strip, bars], main=True))
        return [*steps, padding_step(tokens, row)]

    @cached_property
    def _marked(self) -> TokenBatch:
        """The tokens, with tones for those that the tokenizer added and for the answer's."""
        marked = self.tokens.with_column("added", self._sources == ADDED, False, "special")
        if self._answers is None:
            return marked
        ids = self.tokens.own_ids
        first, last = self._positions[ids.rows].T
        is_answer = (first <= ids.positions) & (ids.positions <= last)
        return marked.with_column("answer", is_answer, False, "accent")

    def _opening_example_(self) -> int:
        """A row with a warning, else the first that holds its answer."""
        if self._answers is None or not len(self) or at_least(self.findings, "warning"):
            return super()._opening_example_()
        return int(self._answers.lie_in(self._seconds).argmax())

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        answers = {} if self._answers is None else {"answers": self._positions}
        return {**super()._arrays_(), **answers}


def _texts(
    source: str, strip: Strip, row: int, seconds: SecondTexts, answers: PlacedAnswers | None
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


def _bars(rows: np.ndarray, seconds: SecondTexts, answers: PlacedAnswers | None) -> Bars:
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
