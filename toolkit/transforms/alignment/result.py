"""Word-to-subword alignment: which tokens each word became, and where its label goes.

Words are joined into a text and tokenized once, so the model gets the tokens that it would get
from running text. `words` reads the sentences; `alignment_steps` tells the story.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, check_choice, counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, unit_ranges
from toolkit.core.ragged import Ragged
from toolkit.reports.calls import Call
from toolkit.reports.report import Step
from toolkit.tokens.layout import Overflow, Side, lay_out
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.pooling import chosen_tokens, pool
from toolkit.tokens.probe import probe_of
from toolkit.transforms.alignment.sentences import label_ids, read_sentences
from toolkit.transforms.alignment.steps import alignment_steps
from toolkit.transforms.alignment.tags import Tags
from toolkit.transforms.result import Result


def align_words(
    tokenizer: Any,
    sentences: Any,
    *,
    space_after: Any = None,
    text: Any = None,
    word_spans: Any = None,
    labels: Any = None,
    label_names: Sequence[str] | None = None,
    start_stop: bool = False,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "Alignment":
    """Tokenize lists of words and map each word to its subwords.

    With BERT, ["a", "heron"] gives `[CLS] a hero ##n [SEP]`, `word_ids` [-100, 0, 1, 1, -100]
    and `first_subword` [1, 2]. Where the words do not spell the text, give the real `text` and
    each word's `word_spans`. `start_stop` puts a start and a stop position around the words.
    """
    loaded = load_tokenizer(tokenizer)
    probe = probe_of(loaded)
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
    shared: dict[str, Any] = {
        "padding_side": padding_side,
        "max_length": max_length,
        "overflow": overflow,
    }
    return Alignment(
        tokenizer=loaded,
        texts=read.texts,
        words=read.words,
        label_names=read.label_names,
        call=Call(align_words, tokenizer, {**read.arguments, "start_stop": start_stop, **shared}),
        _probe=probe,
        _own_ids=tokens.ids,
        _layout=lay_out(probe, tokens.ids.lengths, suffix=suffix, **shared),
        _offsets=tokens.offsets,
        _repaired=repaired,
        _word_chars=read.spans,
        _word_tokens=tokens.tokens_of(read.spans),
        _labels=read.labels,
        _start_stop=bool(start_stop),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alignment(Result):
    """Sentences with each word's run of tokens. -100 marks no word, or no token."""

    words: list[list[str]]
    label_names: tuple[str, ...] | None
    _word_chars: Ragged
    _word_tokens: Ragged  # ranges of own tokens
    _labels: list[list[Any]] | None
    _start_stop: bool

    @cached_property
    def word_ids(self) -> torch.Tensor:
        """B×T: each token's word. A token that serves two words names the first."""
        return self._tensor(self._word_ids())

    @cached_property
    def first_subword(self) -> torch.Tensor:
        """B×W: each word's first token. B×(W+2) with `start_stop`."""
        return self._tensor(self._edges(0).padded(NONE))

    @cached_property
    def last_subword(self) -> torch.Tensor:
        """B×W: each word's last token. B×(W+2) with `start_stop`."""
        return self._tensor(self._edges(1).padded(NONE))

    def token_labels(self, how: str = "first") -> torch.Tensor:
        """B×T label ids, on the "first", the "last" or "all" subwords of each word.

        With "all", B- continues as I-, and S- becomes B-, I-, E-. That needs `label_names`.
        """
        check_choice("how", how, ("first", "last", "all"))
        return self._tensor(self._token_labels(how))

    def word_labels(self, predictions: Any, how: str = "first") -> list[list[Any]]:
        """One label for each word, from B×T label ids or B×T×C scores.

        Labels are names if there are `label_names`, with None for a word that has no token;
        otherwise they are ids, with -100. "all" undoes `token_labels("all")`.
        """
        check_choice("how", how, ("first", "last", "all"))
        shape = self._layout.real.shape
        try:
            given = torch.as_tensor(predictions).detach()
        except (TypeError, ValueError, RuntimeError):
            given = torch.zeros(())
        if given.shape[:2] != shape or given.ndim != 2 + given.is_floating_point():
            raise InputError(
                f"predictions is {brief(predictions)}. Give {shape[0]} × {shape[1]} label ids, or "
                f"{shape[0]} × {shape[1]} × C scores, padded as input_ids is."
            )
        if given.ndim == 3 and self.label_names and given.shape[2] != len(self.label_names):
            raise InputError(
                f"predictions has {counted(given.shape[2], 'score')} for each token, and there are "
                f"{len(self.label_names)} label_names. Give the names that the model knows."
            )
        chosen = (given.argmax(-1) if given.ndim == 3 else given).cpu().numpy()
        first, last = np.full((2, len(self._cells)), NONE)
        kept = self._cells[:, 0] < self._cells[:, 1]
        first[kept], last[kept] = chosen.ravel()[self._cells[kept] - [0, 1]].T
        ids = last if how == "last" else first
        if how == "all" and self.label_names:
            joined = map(Tags(self.label_names).of_word, first.tolist(), last.tolist())
            ids = np.fromiter(joined, np.int64, len(first))
        if self.label_names is None:
            return self._word_chars.like(ids).tolist()
        names = {NONE: None, **dict(enumerate(self.label_names))}
        for example, word in self._word_chars.where(~np.isin(ids, list(names))):
            raise InputError(
                f"The prediction for word {word} of example {example} is not the id of one of the "
                f"{len(self.label_names)} label_names. Give the names that the model knows."
            )
        return [[names[i] for i in row] for row in self._word_chars.like(ids).tolist()]

    def pool(self, hidden: torch.Tensor, how: str = "first") -> torch.Tensor:
        """B×W×D word vectors from B×T×D states: the "first" subword, the "last", or their "mean".

        Positions match `first_subword`. Padding and words with no token get zeros.
        """
        first, last = (self._edges(edge).padded(NONE) for edge in (0, 1))
        row_start = np.arange(len(self))[:, None, None] * self._layout.width
        ranges = (np.stack([first, last + 1], axis=2) + row_start) * (first >= 0)[..., None]
        vectors = pool(hidden, self._layout.real.shape, ranges.reshape(-1, 2), None, how)
        return vectors.view(*first.shape, vectors.shape[1])

    @cached_property
    def _word_columns(self) -> Ragged:
        """Each word's range of columns in the batch."""
        words = self._word_tokens
        return words.like(self._layout.columns(words.rows, words.values))

    @cached_property
    def _cells(self) -> np.ndarray:
        """The same ranges in the flattened batch."""
        return self._word_columns.values + (self._word_tokens.rows * self._layout.width)[:, None]

    def _claims(self, how: str) -> tuple[np.ndarray, np.ndarray]:
        """The cells that words claim, and for each the first word that does, counted over all."""
        tokens = chosen_tokens(self._cells, how)
        cells, words = tokens.values, tokens.rows
        if (cells[1:] < cells[:-1]).any():
            order = np.argsort(cells, kind="stable")
            cells, words = cells[order], words[order]
        first = np.diff(cells, prepend=-1) != 0
        return cells[first], words[first]

    def _painted(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        table = np.full((len(self), self._layout.width), NONE, values.dtype)
        table.ravel()[cells] = values
        return table

    def _word_ids(self) -> np.ndarray:
        cells, words = self._claims("all")
        return self._painted(cells, self._word_tokens.positions[words])

    def _edges(self, last: int) -> Ragged:
        """Each word's first or last column, between the start and the stop if those are wanted."""
        words, layout = self._word_columns, self._layout
        edges = np.where(words.values[:, 1] > 0, words.values[:, last] - last, NONE)
        if not self._start_stop:
            return words.like(edges)
        start = layout.text_begin - 1 if layout.prefix else layout.begin + layout.lengths - 1
        stop = layout.text_begin + layout.kept if layout.suffix else layout.begin
        at = np.stack([words.bounds[:-1], words.bounds[1:]], axis=1).ravel()
        edges = np.insert(edges, at, np.stack([start, stop], axis=1).ravel())
        return Ragged.from_lengths(edges, words.lengths + 2)

    def _token_labels(self, how: str) -> np.ndarray:
        cells, words = self._claims(how)
        ids = label_ids(self._labels, self.label_names)[words]
        if how == "all" and self.label_names is not None:
            start, end = self._cells[words].T
            ids = Tags(self.label_names).over_subwords(ids, cells == start, cells == end - 1)
        return self._painted(cells, ids)

    def find(self) -> Iterable[Finding]:
        yield from super().find()
        words, kept = self._word_tokens, self._word_columns.values[:, 1] > 0
        erased = words.values[:, 1] == 0
        owned = np.bincount(self._claims("all")[1], minlength=len(kept))
        unlabelled = erased | kept
        unlabelled[self._claims("first")[1]] = False

        def finding(example: int, word: int, kind: str, severity: Any, message: str) -> Finding:
            ranges = self._word_chars[example][word], self._word_columns[example][word]
            message = f"Word {word}, {brief(self.words[example][word])}, {message}"
            return Finding(kind, severity, message, self._place(example, *ranges, (word, word + 1)))

        for example, word in words.where(erased):
            message = "is erased by the tokenizer, so its subwords are -100. Clean the text."
            yield finding(example, word, "erased_word", "warning", message)
        for example, word in words.where(owned < self._cells[:, 1] - self._cells[:, 0]):
            message = "shares a token with an earlier word, which word_ids names."
            yield finding(example, word, "shared_token", "info", message)
        for example, word in words.where(unlabelled):
            if self._labels is not None and (label := self._labels[example][word]) != NONE:
                cause, fix = (
                    ("has no token", "Clean the text")
                    if erased[words.bounds[example] + word]
                    else ("has no first subword of its own", "Join it with the word before")
                )
                message = f"{cause}, so its label {label!r} is not trained on. {fix}."
                yield finding(example, word, "label_lost", "warning", message)

    def _also_cut_off(self, example: int) -> list[str]:
        own, kept = self._word_tokens[example], self._word_columns[example]
        lost = np.flatnonzero((own[:, 1] > 0) & (kept[:, 1] == 0))
        counts = [counted(len(lost), "word")]
        if self._labels is not None:
            counts.append(counted(sum(self._labels[example][i] != NONE for i in lost), "label"))
        if ((kept[:, 1] > 0) & (np.diff(kept)[:, 0] < np.diff(own)[:, 0])).any():
            counts.append("and part of another word")
        return counts

    def story(self, example: int) -> list[Step]:
        return alignment_steps(self, example)

    def _own_words(self, example: int) -> np.ndarray:
        tokens = chosen_tokens(self._word_tokens[example], "all")
        ranges = np.zeros((self._layout.sizes[example], 2), np.int64)
        ranges[tokens.values[::-1]] = unit_ranges(tokens.rows[::-1])
        np.maximum.at(ranges[:, 1], tokens.values, tokens.rows + 1)
        return ranges

    def _per_token(self) -> dict[str, np.ndarray]:
        tables = {"word_ids": self._word_ids()}
        if self._labels is not None:
            # Labels as they were given, since ids without names must not be guessed.
            cells, words = self._claims("first")
            given = np.array([label for row in self._labels for label in row], object)
            tables["labels"] = self._painted(cells, given[words])
        return tables

    def _more_rows(self) -> dict[str, list[Any]]:
        rows = {"word_ids": self._layout.unpadded(self._word_ids())}
        for name, edges in ("first_subword", self._edges(0)), ("last_subword", self._edges(1)):
            unpadded = edges.values - self._layout.begin[edges.rows] * (edges.values != NONE)
            rows[name] = edges.like(unpadded).tolist()
        if self._labels is not None:
            rows["labels"] = self._layout.unpadded(self._token_labels("first"))
        return rows

    def table(self) -> Mapping[str, Any]:
        """One row for each word."""
        words, ids = self._word_columns, self._ids().tolist()
        labels = [self._probe.labels(row) for row in ids]
        runs = list(zip(words.rows.tolist(), words.values.tolist(), strict=True))
        first, end = words.values.T
        return {
            "example": words.rows,
            "word_id": words.positions,
            "word": [word for row in self.words for word in row],
            "start": self._word_chars.values[:, 0],
            "end": self._word_chars.values[:, 1],
            "subwords": [labels[row][a:b] for row, (a, b) in runs],
            "ids": [ids[row][a:b] for row, (a, b) in runs],
            "first_subword": np.where(end > 0, first, NONE),
            "last_subword": np.where(end > 0, end - 1, NONE),
            **({"label": [x for row in self._labels for x in row]} if self._labels else {}),
        }

    def summary(self) -> list[str]:
        names = [f"label_names: {', '.join(self.label_names)}"] if self.label_names else []
        return super().summary() + names

    def digested(self) -> Mapping[str, np.ndarray]:
        arrays = {
            **super().digested(),
            "first_subword": self._edges(0).padded(NONE),
            "last_subword": self._edges(1).padded(NONE),
        }
        if self._labels is not None:
            # Without names, a hash of each label stands in for an id that must not be guessed.
            hashed = np.vectorize(lambda label: zlib.crc32(str(label).encode()), otypes=[np.int64])
            named = self.label_names is not None
            arrays["labels"] = (
                self._token_labels("first") if named else hashed(self._per_token()["labels"])
            )
        return arrays
