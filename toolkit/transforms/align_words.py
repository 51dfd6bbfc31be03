"""Word-to-subword alignment: which tokens each word became, and where its label goes.

Words are joined into a text and tokenized once, so the model gets the tokens that it would get
from running text. `sentences` reads the input, and `word_tokens` gives each token to a word.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core import sample_texts
from toolkit.core.errors import InputError, check_choice
from toolkit.core.example import Example, is_document
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place, place_of
from toolkit.core.ragged import Ragged
from toolkit.core.tags import LOOSE, Entity, SubwordTags, are_tags, entities_in, strictness_of
from toolkit.core.types import Side, Spans, Texts, Windows
from toolkit.masks.feed import Feed
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, Words
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms import windows
from toolkit.transforms.result import NEEDS_LABEL_NAMES
from toolkit.transforms.sentences import (
    label_ids,
    misplaced_words,
    pairs_as_words,
    read_sentences,
    tag_findings,
)
from toolkit.transforms.tagged import PredictedWords, Tagged, in_characters, predicted_ids
from toolkit.transforms.word_tokens import Claims, Pooling, alignment_steps, in_windows, pool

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
    tokens, batch = windows.uncut_batch(
        probe, read.texts, overlap, padding_side, max_length, overflow, suffix
    )
    words = Words(read.words, read.spans, tokens.tokens_of(read.spans))
    layout = batch.layout
    uncut = replace(layout, limit=None) if overflow == "window" else layout
    batch = replace(batch, words=words, layout=uncut)
    claims = Claims(batch)
    claimed, owners = claims.of("all")
    columns = {"word_ids": claims.column(claimed, words.tokens.positions[owners])}
    if read.labels is not None:  # as they were given, since ids without names must not be guessed
        claimed, owners = claims.of("first")
        columns["labels"] = claims.column(claimed, read.labels.values[owners])
    result = Alignment(
        tokenizer=tokenizer,
        tokens=replace(batch, columns=columns),
        label_names=read.label_names,
        _labels=read.labels,
        _start_stop=bool(start_stop),
        _has_own_names=label_names is not None,
        _has_own_spans=read.has_own_spans,
        _first_words=np.zeros(len(batch), np.int64),
    )
    if overflow != "window":
        return result
    rows, firsts = in_windows(replace(result.tokens, layout=layout), result._entities, overlap)
    own_labels = read.labels and rows.word_columns.like(read.labels.values)
    return replace(result, tokens=rows, _labels=own_labels, _first_words=firsts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alignment(Tagged):
    """Sentences with each word's run of tokens. -100 marks no word, or no token."""

    _labels: Ragged | None  # for each row's words, as they were given
    _start_stop: bool
    _has_own_names: bool  # and not only those that its examples brought
    _has_own_spans: bool
    _first_words: np.ndarray  # the number that each row's first word has in its example
    _least_strictness: int = LOOSE

    @property
    def words(self) -> list[list[str]]:
        """Each row's words: a sentence's, or those that a window owns."""
        return self._words.texts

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
        self._check_has_labels()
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
        first, last = self._predicted_ends(predictions, names)
        ids = (last if how == "last" else first).tolist()
        if how == "all" and self.label_names:
            ids = list(map(SubwordTags(self.label_names).of_word, ids, last.tolist()))
        labels = ids if names is None else [None if n == NONE else names[n] for n in ids]
        return [labels[words] for words in self._example_words]

    def _predicted_ends(self, predictions: Any, names: tuple[str, ...] | None) -> np.ndarray:
        """The label ids on the words' first subwords, and on their last; -100 if there is none."""
        words = self.tokens.word_columns
        ends, kept = np.full((len(words.values), 2), NONE), words.values[:, 1] > 0
        cells = np.repeat(words.rows[kept], 2), (words.values[kept] - [0, 1]).ravel()
        ids = predicted_ids(predictions, self.tokens.layout.shape, names, cells)
        ends[kept] = ids[cells].reshape(-1, 2)
        return ends.T

    def _predicted_words_(self, predictions: Any, how: str) -> Iterator[PredictedWords]:
        if not are_tags(self.label_names or ()):
            raise InputError("Entities need label_names= that are tags, such as 'O' and 'B-PER'.")
        first, last = self._predicted_ends(predictions, self.label_names)
        if self._labels is not None:  # a word that the loss skips is skipped here
            first[self._labels.values == NONE] = NONE
        return ((first[x], last[x], self._words.chars.values[x]) for x in self._example_words)

    def _gold_(self) -> list[list[Entity]]:
        self._check_has_labels()
        examples = zip(self._entities, self._example_words, self._example_rows_, strict=True)
        return [
            in_characters(found, self._words.chars.values[words], self.texts[rows[0]])
            for found, words, rows in examples
        ]

    def _check_has_labels(self) -> None:
        if self._labels is None:
            raise InputError("These sentences have no labels. Pass labels= to align_words.")

    @cached_property
    def _example_words(self) -> list[slice]:
        """Each example's words among those of all rows, since an entity may cross a cut."""
        bounds = self._words.chars.bounds.tolist()
        return [slice(bounds[rows.start], bounds[rows.stop]) for rows in self._example_rows_]

    @cached_property
    def _tags(self) -> list[list[Any]]:
        """Each example's labels by name; none unless they mark entities."""
        labels = [] if self._labels is None else self._labels.values.tolist()
        named = dict(enumerate(self.label_names or ()))
        tags = [named.get(x, x) for x in labels] if are_tags(self.label_names or {*labels}) else []
        return [tags[words] for words in self._example_words]

    @cached_property
    def _strictness_(self) -> int:
        """With no gold entity to tell IOB1 by, names with a B- are read as BIO."""
        names, has_entities = self.label_names or (), {*chain(*self._tags)} - {"O", NONE}
        rows = self._tags if has_entities else [[name] for name in names]
        return max(self._least_strictness, strictness_of(rows, names))

    @property
    def _entities(self) -> list[list[Entity]]:
        """Each example's gold entities, which count its words."""
        return [entities_in(tags, self._strictness_) for tags in self._tags]

    def _in_corpus_(self, strictness: int) -> Self:
        return replace(self, _least_strictness=strictness)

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

    @property
    def _words(self) -> Words:
        return self._claims.words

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
        if (
            self._labels is None
            or (ids := label_ids(self._labels.values.tolist(), self.label_names)) is None
        ):
            return None
        tokens, words = self._claims.of(how)
        ids = ids[words]
        if how == "all" and self.label_names is not None:
            start, end = self._claims.ranges[words].T
            subwords = ids.tolist(), (tokens == start).tolist(), (tokens == end - 1).tolist()
            ids = np.fromiter(map(cache(SubwordTags(self.label_names).on_subword), *subwords), int)
        return self._claims.column(tokens, ids)

    def _find_(self) -> Iterable[Finding]:
        yield from token_findings(
            self.tokens,
            expected=partial(windows.is_context, self.tokens),
            also_lost=partial(self._claims.cut_off, self._labels),
        )
        yield from self._claims.findings(self._labels, self._first_words)
        yield from pairs_as_words(self.words if self._labels is None else ())
        words = [*chain(*self.words)]
        for rows, own, tags in zip(
            self._example_rows_, self._example_words, self._tags, strict=True
        ):
            locate = partial(self._word_place, own.start)
            if tags.count("O") < len(tags):
                yield from tag_findings(words[own], tags, self._strictness_, locate)
            if self._has_own_spans:
                spans = self._words.chars.values[own].tolist()
                yield from misplaced_words(self.texts[rows[0]], words[own], spans, locate)

    def _word_place(self, first: int, word: int) -> Place:
        """Where a word lies, in the example that begins with that word of the batch."""
        chars, columns, at = self._words.chars, self.tokens.word_columns, first + word
        number = (chars.positions[at], chars.positions[at] + 1)
        return place_of(int(chars.rows[at]), chars.values[at], columns.values[at], number)

    def _story_(self, example: int) -> list[Step]:
        labels = None if self._labels is None else self._labels[example].tolist()
        return alignment_steps(self.tokens, example, labels, self.label_names)

    def _table_(self) -> Mapping[str, Any]:
        """One row for each word."""
        words, ids = self.tokens.word_columns, self.tokens.ids.tolist()
        labels, chars = [self.tokens.probe.labels(row) for row in ids], self._words.chars
        unpadded = (words.values - self.tokens.layout.begin[words.rows, None]).clip(0)
        runs = list(zip(words.rows.tolist(), unpadded.tolist(), strict=True))
        first, end = words.values.T
        return {
            "example": words.rows,
            "word_id": words.positions + self._first_words[words.rows],
            "word": [word for row in self.words for word in row],
            "start": chars.values[:, 0],
            "end": chars.values[:, 1],
            "subwords": [labels[row][a:b] for row, (a, b) in runs],
            "ids": [ids[row][a:b] for row, (a, b) in runs],
            "first_subword": np.where(end > 0, first, NONE),
            "last_subword": np.where(end > 0, end - 1, NONE),
            **({"label": self._labels.values.tolist()} if self._labels else {}),
        }

    def _summary_(self) -> list[str]:
        names = ", ".join(self.label_names or ()) if self._has_own_names else ""
        return super()._summary_() + [f"label_names: {names}"] * bool(names)

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        edges = {"first_subword": self._edges(0).values, "last_subword": self._edges(1).values}
        return {**super()._arrays_(), **edges}
