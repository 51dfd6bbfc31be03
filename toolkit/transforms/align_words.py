"""Word-to-subword alignment: which tokens each word became, and where its label goes.

Words are joined into a text and tokenized once, so the model gets the tokens that it would get
from running text. `sentences` reads the input, and `claims` gives each token to a word.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core import sample_texts
from toolkit.core.errors import InputError, check_choice
from toolkit.core.example import Example, is_document
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import NONE, Place, place_of
from toolkit.core.ragged import Ragged
from toolkit.core.tags import LOOSE, Entity, are_tags
from toolkit.core.types import Side, Spans, Texts, Windows
from toolkit.masks.feed import Feed
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch, Words
from toolkit.tokens.findings import token_findings
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.pooling import Pooling, pool
from toolkit.tokens.probe import probe_of
from toolkit.transforms import windows
from toolkit.transforms.result import NEEDS_LABEL_NAMES, Result
from toolkit.transforms.score import Compared, Score, in_characters
from toolkit.transforms.sentences import (
    label_ids,
    misplaced_words,
    pairs_as_words,
    read_sentences,
    tag_findings,
)
from toolkit.transforms.tagged import Tagged, Tags, by_example, predicted_ids
from toolkit.transforms.word_tokens import Claims, alignment_steps, in_windows

Subwords = Literal["first", "last", "all"]


def _fits(example: Example) -> bool:
    """A document with no labels is segmented instead."""
    has_words = example.words is not None or example.sentences is not None
    return has_words and (example.labels is not None or not is_document(example))


@declared(
    reads=("words",),
    per_example=("space_after", "text", "word_spans", "labels"),
    fits=_fits,
    rank=30,
    labels_are_classes=True,
    arrays=("word_ids", "first_subword", "last_subword"),
    sample={"sentences": sample_texts.WORDS},
    notations={
        "sentences": (notations.SENTENCES, notations.ROWS),
        "labels": (notations.LABELS,),
        "label_names": (notations.WORDS,),
    },
)
def align_words(
    tokenizer: TokenizerLike,
    sentences: Iterable[str] | Texts | Iterable[Iterable[str]],
    *,
    space_after: Iterable[bool] | Iterable[Iterable[bool]] | None = None,
    text: str | Iterable[str] | None = None,
    word_spans: Spans | Iterable[Spans] | None = None,
    labels: Iterable[str | int] | Iterable[Iterable[str | int]] | None = None,
    label_names: Sequence[str] | None = None,
    start_stop: bool = False,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Windows = "error",
    overlap: int = 0,
) -> "Alignment":
    """Tokenize lists of words and map each word to its subwords.

    With cased BERT, ["a", "heron"] gives `[CLS] a hero ##n [SEP]`, `word_ids` [-100, 0, 1, 1, -100]
    and `first_subword` [1, 2].

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        sentences: one sentence or many. Each is a list of words or a `tk.Example`.
        space_after: for each word, whether a space follows it. By default, one between words.
        text: each sentence as written, where its words do not spell it. It needs `word_spans`.
        word_spans: each word's (start, end) in `text`.
        labels: a name or an id for each word. -100 leaves a word out.
        label_names: every label of the task, in the order of their ids.
        start_stop: put a start and a stop position around each sentence's words.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error", "truncate", or "window" for several rows.
        overlap: how many tokens neighbouring windows share.
    """
    probe = probe_of(tokenizer)
    read = read_sentences(sentences, space_after, text, word_spans, labels, label_names)
    suffix = None
    if start_stop and not probe.prefix + probe.suffix:
        if probe.eos_id is None:
            raise InputError(
                "start_stop=True needs a token to stand for the start and the stop, and this "
                "tokenizer adds none and has no end-of-text token. Set tokenizer.eos_token."
            )
        suffix = (probe.eos_id,)
    tokens, repaired = tokenize(probe, read.texts)
    layout = windows.lay_out_whole(
        probe, tokens.ids.lengths, overlap, padding_side, max_length, overflow, suffix
    )
    batch = TokenBatch(
        probe=probe,
        own_ids=tokens.ids,
        layout=replace(layout, limit=None) if overflow == "window" else layout,
        texts=read.texts,
        words=Words(read.words, read.spans, tokens.tokens_of(read.spans)),
        offsets=tokens.offsets,
        repaired=repaired,
    )
    claims = Claims(batch)
    claimed, words = claims.of("all")
    columns = {"word_ids": claims.column(claimed, claims.words.tokens.positions[words])}
    if read.labels is not None:  # as they were given, since ids without names must not be guessed
        claimed, words = claims.of("first")
        given = np.array([label for row in read.labels for label in row], object)
        columns["labels"] = claims.column(claimed, given[words])
    result = Alignment(
        tokenizer=tokenizer,
        tokens=replace(batch, columns=columns),
        label_names=read.label_names,
        _labels=read.labels,
        _start_stop=bool(start_stop),
        _has_own_names=label_names is not None,
        _has_own_spans=read.has_own_spans,
        _word_numbers=np.column_stack([0 * read.spans.lengths, read.spans.lengths]),
    )
    if overflow != "window":
        return result
    rows, numbers = in_windows(
        replace(result.tokens, layout=layout), result._tagged.gold(), overlap
    )
    assert rows.example_ids is not None
    parts = zip(rows.example_ids.tolist(), numbers.tolist(), strict=True)
    own_labels = read.labels and [read.labels[example][a:b] for example, (a, b) in parts]
    return replace(result, tokens=rows, _labels=own_labels, _word_numbers=numbers)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alignment(Result):
    """Sentences with each word's run of tokens. -100 marks no word, or no token."""

    label_names: tuple[str, ...] | None
    _labels: list[list[Any]] | None
    _start_stop: bool
    _has_own_names: bool  # and not only those that its examples brought
    _has_own_spans: bool
    _word_numbers: np.ndarray  # for each row, its range of its example's words
    _strictness: int = LOOSE  # the least that its tags are read with

    @property
    def words(self) -> list[list[str]]:
        """Each row's words: a sentence's, or those that a window owns."""
        return self._claims.words.texts

    @cached_property
    def word_ids(self) -> torch.Tensor:
        """B×T: each token's word. A token that serves two words names the first."""
        return self._tensor_("word_ids")

    @cached_property
    def first_subword(self) -> torch.Tensor:
        """B×W: each word's first token. B×(W+2) with `start_stop`."""
        return self._tensor_(self._edges(0).padded(NONE))

    @cached_property
    def last_subword(self) -> torch.Tensor:
        """B×W: each word's last token. B×(W+2) with `start_stop`."""
        return self._tensor_(self._edges(1).padded(NONE))

    def token_labels(self, how: Subwords = "first") -> torch.Tensor:
        """B×T label ids.

        Args:
            how: put each word's label on its "first" subword, its "last", or "all". With "all",
                B- continues as I-, and S- becomes B-, I-, E-. That needs `label_names`.
        """
        check_choice("how", how, ("first", "last", "all"))
        if self._labels is None:
            raise InputError("These sentences have no labels. Pass labels= to align_words.")
        if (column := self._label_column(how)) is None:
            raise InputError(NEEDS_LABEL_NAMES)
        return self._tensor_(column)

    def word_labels(self, predictions: ArrayLike, how: Subwords = "first") -> list[list[Any]]:
        """The label of each word of each example: names if `label_names` were given, else ids.

        A word that has no token gets None among names, and -100 among ids.

        Args:
            predictions: B×T label ids, or B×T×C scores.
            how: read the "first" subword or the "last". "all" undoes `token_labels("all")`.
        """
        check_choice("how", how, ("first", "last", "all"))
        names = self.label_names if self._has_own_names else None
        return by_example(self.tokens, self._row_labels(predictions, how, names))

    def _row_labels(
        self, predictions: Any, how: str, label_names: Sequence[str] | None
    ) -> list[list[Any]]:
        chosen = predicted_ids(predictions, self.tokens.layout.shape, label_names)
        words = self.tokens.word_columns
        (first, last), kept = np.full((2, len(words.values)), NONE), words.values[:, 1] > 0
        first[kept], last[kept] = chosen[words.rows[kept, None], words.values[kept] - [0, 1]].T
        ids = last if how == "last" else first
        if how == "all" and self.label_names:
            joined = map(Tags(self.label_names).of_word, first.tolist(), last.tolist())
            ids = np.fromiter(joined, np.int64, len(first))
        if label_names is None:
            return words.like(ids).tolist()
        names = {NONE: None, **dict(enumerate(label_names))}
        for example, word in words.where(~np.isin(ids, list(names))):
            raise InputError(
                f"The prediction for word {word} of example {example} is not the id of one of the "
                f"{len(label_names)} label_names. Give the names that the model knows."
            )
        return [[names[i] for i in row] for row in words.like(ids).tolist()]

    def entities(self, predictions: ArrayLike) -> list[list[Entity]]:
        """Each example's (start, end, type) in the characters of its text, over all of its rows.

        Args:
            predictions: B×T label ids, or B×T×C scores, read at each word's first subword.
        """
        found = zip(self._tagged.texts(), self._predicted(predictions), strict=True)
        return [[in_characters(x, chars, text) for x in row] for (text, chars), row in found]

    def score(self, predictions: ArrayLike) -> Score:
        """Precision, recall and F1 of the `predictions` against the labels, and each error."""
        if self._labels is None:
            raise InputError("These sentences have no labels. Pass labels= to align_words.")
        tagged = self._tagged
        found = zip(tagged.texts(), tagged.gold(), self._predicted(predictions), strict=True)
        compared = [Compared(*text, gold, predicted) for text, gold, predicted in found]
        return Score(compared, at_least(self.findings, "warning"))

    def _in_corpus_(self, strictness: int) -> Self:
        return replace(self, _strictness=strictness)

    @cached_property
    def _tagged(self) -> Tagged:
        return Tagged(self.tokens, self._labels, self.label_names or (), self._strictness)

    def _predicted(self, predictions: Any) -> list[list[Entity]]:
        if not are_tags(self.label_names or ()):
            raise InputError("Entities need label_names= that are tags, such as 'O' and 'B-PER'.")
        return self._tagged.predicted(self._row_labels(predictions, "first", self.label_names))

    def pool(self, hidden: torch.Tensor, how: Pooling = "first") -> torch.Tensor:
        """B×W×D word vectors, placed as in `first_subword`. A word with no token gets zeros.

        Args:
            hidden: a model's B×T×D states.
            how: take each word's "first" subword, its "last", or their "mean".
        """
        first, last = (self._edges(edge).padded(NONE) for edge in (0, 1))
        row_start = np.arange(len(self))[:, None, None] * self.tokens.layout.width
        ranges = (np.stack([first, last + 1], axis=2) + row_start) * (first >= 0)[..., None]
        vectors = pool(hidden, self.tokens.layout.shape, ranges.reshape(-1, 2), None, how)
        return vectors.view(*first.shape, vectors.shape[1])

    def _feed_(self) -> Feed:
        labels = self._label_column("first")
        return replace(super()._feed_(), labels=labels, label_names=self.label_names)

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        rows = super().to_dict(check=check)
        for name, edges in ("first_subword", self._edges(0)), ("last_subword", self._edges(1)):
            unpadded = edges.values - self.tokens.layout.begin[edges.rows] * (edges.values != NONE)
            rows[name] = edges.like(unpadded).tolist()
        return rows

    @cached_property
    def _claims(self) -> Claims:
        return Claims(self.tokens)

    def _edges(self, last: int) -> Ragged:
        """Each word's first or last column, between the start and the stop if those are wanted."""
        words, layout = self.tokens.word_columns, self.tokens.layout
        edges = np.where(words.values[:, 1] > 0, words.values[:, last] - last, NONE)
        if not self._start_stop:
            return words.like(edges)
        start = layout.text_begin - 1 if layout.prefix else layout.begin + layout.lengths - 1
        stop = layout.text_begin + layout.kept if layout.suffix else layout.begin
        at = np.stack([words.bounds[:-1], words.bounds[1:]], axis=1).ravel()
        edges = np.insert(edges, at, np.stack([start, stop], axis=1).ravel())
        return Ragged.from_lengths(edges, words.lengths + 2)

    def _label_column(self, how: str) -> Column | None:
        """None without labels, or without the names that would give their ids."""
        if self._labels is None or (ids := label_ids(self._labels, self.label_names)) is None:
            return None
        tokens, words = self._claims.of(how)
        ids = ids[words]
        if how == "all" and self.label_names is not None:
            start, end = self._claims.ranges[words].T
            ids = Tags(self.label_names).over_subwords(ids, tokens == start, tokens == end - 1)
        return self._claims.column(tokens, ids)

    def _find_(self) -> Iterable[Finding]:
        yield from token_findings(
            self.tokens,
            expected=partial(windows.is_context, self.tokens),
            also_lost=partial(self._claims.cut_off, self._labels),
        )
        yield from self._claims.findings(self._labels, self._word_numbers[:, 0])
        yield from pairs_as_words(self.words if self._labels is None else ())
        tags = self._tagged.tags
        if tags is None and not self._has_own_spans:
            return
        texts, words = self._tagged.texts(), by_example(self.tokens, self.words)
        for n, rows in enumerate(windows.example_rows(self.tokens)):
            locate, (text, spans) = partial(self._word_place, rows), texts[n]
            if tags is not None:
                yield from tag_findings(words[n], tags[n], self._tagged.strictness, locate)
            if self._has_own_spans:
                yield from misplaced_words(text, words[n], spans.tolist(), locate)

    def _word_place(self, rows: range, word: int) -> Place:
        """Where the word with that number among those of these rows lies."""
        chars, columns = self._claims.words.chars, self.tokens.word_columns
        at = chars.bounds[rows.start] + word
        number = (chars.positions[at], chars.positions[at] + 1)
        return place_of(int(chars.rows[at]), chars.values[at], columns.values[at], number)

    def _example_names_(self) -> Sequence[str]:
        return windows.window_names(self.tokens)

    def _story_(self, example: int) -> list[Step]:
        labels = None if self._labels is None else self._labels[example]
        return alignment_steps(self.tokens, example, labels, self.label_names)

    def _table_(self) -> Mapping[str, Any]:
        """One row for each word."""
        words, ids = self.tokens.word_columns, self.tokens.ids.tolist()
        labels, chars = [self.tokens.probe.labels(row) for row in ids], self._claims.words.chars
        unpadded = (words.values - self.tokens.layout.begin[words.rows, None]).clip(0)
        runs = list(zip(words.rows.tolist(), unpadded.tolist(), strict=True))
        first, end = words.values.T
        return {
            "example": words.rows,
            "word_id": words.positions + self._word_numbers[words.rows, 0],
            "word": [word for row in self.words for word in row],
            "start": chars.values[:, 0],
            "end": chars.values[:, 1],
            "subwords": [labels[row][a:b] for row, (a, b) in runs],
            "ids": [ids[row][a:b] for row, (a, b) in runs],
            "first_subword": np.where(end > 0, first, NONE),
            "last_subword": np.where(end > 0, end - 1, NONE),
            **({"label": [x for row in self._labels for x in row]} if self._labels else {}),
        }

    def _summary_(self) -> list[str]:
        names = (
            [f"label_names: {', '.join(self.label_names)}"]
            if self.label_names and self._has_own_names
            else []
        )
        return super()._summary_() + names

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        edges = {"first_subword": self._edges(0).values, "last_subword": self._edges(1).values}
        return {**super()._arrays_(), **edges}
