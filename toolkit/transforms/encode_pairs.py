"""`encode_pairs`: two texts in a row, as the tokenizer joins them, with answers and windows.

The algorithms are in `algorithms.windows` and `algorithms.answers`, and the story is in
`stories.encode_pairs`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from operator import itemgetter
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from transformers import PreTrainedTokenizerBase

from toolkit.algorithms.answers import answer_positions, best_span, holds_answer
from toolkit.core import sample_texts
from toolkit.core.errors import InputError, brief, check_choice, check_integer
from toolkit.core.example import Example
from toolkit.core.findings import Finding, at_least
from toolkit.core.ragged import ByRow
from toolkit.core.types import Side, Spans, Texts, Windows
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column
from toolkit.tokens.edges import trimmed
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.pairs import ADDED, PairTexts, SecondTexts
from toolkit.tokens.probe import probe_of
from toolkit.tokens.windows import check_overlap
from toolkit.transforms.inputs.pairs import Answer, listed_pairs, read_answers, read_pairs
from toolkit.transforms.inputs.typed_spans import checked_chars
from toolkit.transforms.result import Result
from toolkit.transforms.stories import encode_pairs as story
from toolkit.transforms.stories.windows import window_names

Answers = Sequence[int] | Spans | Mapping[str, object] | Iterable[Mapping[str, object]]


@declared(
    reads=("text", "pair"),
    per_example=("second", "answers"),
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
    check_overlap(overlap, overflow)
    probe = probe_of(tokenizer)
    examples = cast("list[Example]", first)
    firsts, seconds = read_pairs(examples, second)
    given = read_answers(examples, answers)
    limit = probe.max_length if max_length is None else check_integer("max_length", max_length, 1)

    texts = PairTexts(probe, firsts, seconds)
    tokens, types, held = texts.rows(limit, overflow, overlap, padding_side or probe.padding_side)
    if "token_type_ids" in cast(PreTrainedTokenizerBase, tokenizer).model_input_names:
        tokens.columns["token_type_ids"] = types
    placed = None
    if given is not None:
        assert tokens.example_ids is not None
        chars = checked_chars([row[:1] for row in given], seconds, "answer")
        placed = PlacedAnswers(given, *texts.place(chars)).take(tokens.example_ids)
    return Pairs(
        tokenizer=tokenizer,
        tokens=tokens,
        _types=types,
        _seconds=held,
        _answers=placed,
        _is_cut=overflow == "truncate",
    )


@dataclass(frozen=True, eq=False)
class PlacedAnswers(ByRow):
    """The answers of each row's example. The first is the one that is trained."""

    given: list[Sequence[Answer]]
    tokens: np.ndarray  # the first one's range of the second text's tokens; (0, 0) for none
    covered: np.ndarray  # the characters of those tokens


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pairs(Result):
    """Pairs of texts. Findings, steps and indexing count rows, whose `texts` hold both texts."""

    _types: Column
    _seconds: SecondTexts
    _answers: PlacedAnswers | None
    _is_cut: bool

    @cached_property
    def token_type_ids(self) -> torch.Tensor:
        """B×T, as the tokenizer numbers the two texts. `model_inputs` passes them if it would."""
        return self._tensor(self._types)

    @cached_property
    def start_positions(self) -> torch.Tensor:
        """B: the column of the answer's first token; the classification token's if it has none."""
        return self._tensor(self._positions[:, 0] + self.tokens.layout.begin)

    @cached_property
    def end_positions(self) -> torch.Tensor:
        """B: the same for the answer's last token."""
        return self._tensor(self._positions[:, 1] + self.tokens.layout.begin)

    @cached_property
    def _classifiers(self) -> np.ndarray:
        """Each row's classification token, without padding; its first token if it has none."""
        assert self.tokens.text_numbers is not None
        ids = self.tokens.own_ids
        is_added = self.tokens.text_numbers.values == ADDED
        is_classifier = is_added & (ids.values == self.tokenizer.cls_token_id)
        positions = np.zeros(len(self), np.int64)
        positions[ids.rows[is_classifier]] = ids.positions[is_classifier]
        return positions

    @cached_property
    def _positions(self) -> np.ndarray:
        """Each row's start and end position, without padding."""
        if self._answers is None:
            raise InputError("These pairs have no answers. Pass answers= to encode_pairs.")
        seconds = self._seconds
        return answer_positions(
            self._answers.tokens, seconds.windows, seconds.first_token, self._classifiers
        )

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
        classifiers = self._classifiers + self.tokens.layout.begin
        answers = []
        for rows in self.tokens.example_rows:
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
        at = self._seconds.first_token[row]
        start, end = self._seconds.windows[row]
        if start == end:
            return 0, 0, -np.inf
        columns = np.arange(end - start) + at + self.tokens.layout.begin[row]
        score, first, last = best_span(starts[columns], ends[columns], longest)
        shift = self._seconds.first_char[row]
        chars = (self.tokens.chars(row)[at:] - shift).tolist()
        return *trimmed(self.texts[row][shift:], chars[first][0], chars[last][1]), score

    def _checked_scores(self, logits: ArrayLike) -> np.ndarray:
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

    def _rows_(self) -> dict[str, list[Any]]:
        rows = super()._rows_()
        if self._answers is not None:
            rows["start_positions"], rows["end_positions"] = self._positions.T.tolist()
        return rows

    @cached_property
    def _story(self) -> story.Story:
        if self._answers is None:
            return story.Story(self.tokens, self._types, self._seconds)
        holds = holds_answer(self._answers.tokens, self._seconds.windows)
        answered = story.Answered(self._answers, holds, self._positions)
        return story.Story(self.tokens, self._types, self._seconds, answered)

    def _find_(self) -> Iterable[Finding]:
        # A slice of an example's rows has no call, and cannot tell what the other rows hold.
        return self._story.findings(self._is_cut, has_all_rows=self.call is not None)

    def _story_(self, example: int) -> list[Step]:
        return self._story.steps(example)

    def _example_names_(self) -> Sequence[str]:
        return window_names(self.tokens)

    def _opening_example_(self) -> int:
        """A row with a warning, else the first that holds its answer."""
        answered = self._story.answered
        if answered is None or not len(self) or at_least(self.findings, "warning"):
            return super()._opening_example_()
        return int(answered.holds.argmax())

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        answers = {} if self._answers is None else {"answers": self._positions}
        return {**super()._arrays_(), **answers}
