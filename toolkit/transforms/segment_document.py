"""`segment_document`: windows that a model can hold, cut at sentence ends where possible.

The algorithm is in `algorithms.segments`, and the story in `stories.segment_document`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch

from toolkit.algorithms import segments as algorithm
from toolkit.algorithms.ranges import NONE
from toolkit.algorithms.spans import overlapping
from toolkit.algorithms.windows import window_tokens
from toolkit.core import sample_texts
from toolkit.core.arguments import as_list, checked_spans
from toolkit.core.errors import InputError, check_integer, counted
from toolkit.core.example import Example, is_document
from toolkit.core.findings import Finding
from toolkit.core.limits import check_repeats
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged
from toolkit.core.types import Spans, Texts
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import Probe, probe_of
from toolkit.transforms.inputs.documents import Document, from_text, from_words, plain_document
from toolkit.transforms.pooling import Pooling, pool
from toolkit.transforms.result import Result, Sizes, histogram
from toolkit.transforms.stories import segment_document as story

DEFAULT_LENGTH = 4096


@declared(
    reads=("text", "words"),
    one_at_a_time=True,
    fits=lambda x: x.mentions is not None or (is_document(x) and x.labels is None),
    rank=40,
    arrays=("word_ids", "sentence_ids"),
    sample={"document": sample_texts.DOCUMENT, "max_length": 32},
    notations={"document": (notations.TEXT, notations.ROWS)},
)
def segment_document(
    tokenizer: TokenizerLike,
    document: Texts | Iterable[Iterable[str]],
    *,
    max_length: int | None = None,
    overlap: int = 0,
    mentions: Spans | None = None,
    splitter: Callable[[str], Any] | None = None,
) -> "Segments":
    """Cut a document into segments that a model can hold.

    With BERT and max_length=6, [["I", "ran", "."], ["You", "sat", "."]] gives a segment for each
    sentence.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        document: raw text, a list of sentences of words, or `tk.Example`s.
        max_length: the most tokens in a segment, special ones counted. By default, the tokenizer's
            limit, or 4,096.
        overlap: repeat up to that many subwords, in whole words, as the next segment's context.
        mentions: (start, end) in word numbers.
        splitter: a spaCy pipeline, to find the sentences and words of raw text.
    """
    probe = probe_of(tokenizer)
    added = len(probe.prefix) + len(probe.suffix)
    limit = (probe.max_length or DEFAULT_LENGTH) if max_length is None else max_length
    room = check_integer("max_length, which counts the special tokens,", limit, added + 1) - added
    if check_integer("overlap", overlap, 0) >= room:
        raise InputError(
            f"overlap is {overlap}, but a segment has room for only {counted(room, 'subword')}. "
            "Give a smaller overlap, or a larger max_length."
        )
    plain, own_mentions = plain_document(cast(list[Example], document))
    if isinstance(plain, str):
        read = from_text(probe, plain, splitter)
    elif splitter is None:
        read = from_words(probe, plain)
    else:
        raise InputError("This document is split already. Give raw text, or leave splitter out.")
    spans = own_mentions if mentions is None else as_list(mentions, "mentions")
    if spans:
        spans = checked_spans([spans], [len(read.words)], "mention", "word").values.tolist()

    cuts = algorithm.cut_points(read.sentence_ends, read.word_ends, room, overlap)
    if overlap:
        check_repeats(int((cuts[:, 1] - cuts[:, 0]).sum()))
    return Segments(
        tokenizer=tokenizer,
        tokens=_rows(probe, read, cuts, limit),
        _document=read,
        _cuts=cuts,
        _mentions=tuple(map(tuple, spans)),
    )


def _rows(probe: Probe, document: Document, cuts: np.ndarray, limit: int) -> TokenBatch:
    """One row for each segment, with its context."""
    starts = cuts[:, 0]
    ends = cuts[:, 2]
    subwords, is_context = window_tokens(starts, cuts[:, 1:], ends)
    rows = Ragged.from_lengths(subwords, ends - starts)
    first_chars = document.chars(starts)[:, 0]
    last_chars = document.chars(ends - 1)[:, 1]
    return TokenBatch(
        probe=probe,
        own_ids=rows.like(document.ids[subwords]),
        layout=lay_out(probe, ends - starts, max_length=limit, overflow="error"),
        texts=[document.text[a:b] for a, b in zip(first_chars, last_chars, strict=True)],
        columns={
            "word_ids": Column(rows.like(document.subword_words[subwords])),
            "sentence_ids": Column(rows.like(document.subword_sentences[subwords])),
            "context": Column(rows.like(is_context), False, "muted"),
        },
        offsets=[partial(document.segment_chars, start, end) for start, _, end in cuts.tolist()],
        repaired=cuts[:, 1] == 0 if document.repaired else None,
        example_ids=np.zeros(len(cuts), np.int64),
        text_starts=first_chars,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segments(Result):
    """A document in windows. Its examples are the segments; the maps cover the whole document."""

    _document: Document
    _cuts: np.ndarray  # for each segment: context start, start and end, in the document's subwords
    _mentions: tuple[Span, ...]

    @property
    def text(self) -> str:
        """The whole document: as written, or its words joined by spaces."""
        return self._document.text

    @property
    def words(self) -> list[str]:
        """The document's words, which `subtoken_map` and mentions number."""
        return self._document.words

    @cached_property
    def segments(self) -> list[list[int]]:
        """Each segment's ids, with its context but without special tokens."""
        return self.tokens.own_ids.tolist()

    @cached_property
    def subtoken_map(self) -> torch.Tensor:
        """The word of each of the document's subwords."""
        return self._tensor_(self._document.subword_words.copy())

    @cached_property
    def sentence_map(self) -> torch.Tensor:
        """The sentence of each of the document's subwords."""
        return self._tensor_(self._document.subword_sentences.copy())

    @cached_property
    def subtoken_spans(self) -> torch.Tensor:
        """N×2: each subword's characters in `text`; its whole word's, if words were given."""
        return self._tensor_(self._document.chars().copy())

    @cached_property
    def word_subwords(self) -> torch.Tensor:
        """W×2: each word's range of the document's subwords; empty for an erased word."""
        return self._tensor_(self._document.word_subwords.copy())

    @cached_property
    def mention_spans(self) -> torch.Tensor:
        """M×2: each mention's range of the document's subwords; -100 if it has none."""
        return self._tensor_(self._mention_subwords.copy())

    def mention_words(self, spans: Spans) -> torch.Tensor:
        """The way back: M×2 ranges of words, from `spans` of the document's subwords."""
        listed = as_list(spans, "spans", "a list of (start, end) pairs")
        listed = [(0, 0) if np.array_equal(span, [NONE, NONE]) else span for span in listed]
        ranges = checked_spans([listed], [len(self._document.ids)], "span", "subword").values
        words = overlapping(self._document.word_subwords, np.ones(len(self.words), bool), ranges)
        return self._tensor_(np.where(words[:, 1:] > 0, words, NONE))

    def pool(self, hidden: torch.Tensor, how: Pooling = "first") -> torch.Tensor:
        """W×D vectors for the document's words, each from the segment that owns it.

        Args:
            hidden: a model's B×T×D states.
            how: take each word's "first" subword, its "last", or their "mean". An erased word gets
                zeros.
        """
        subwords, is_context = window_tokens(self._cuts[:, 0], self._cuts[:, 1:], self._cuts[:, 2])
        cells = np.full(len(self._document.ids), -1)
        cells[subwords[~is_context]] = self.tokens.layout.cells()[~is_context]
        return pool(hidden, self.tokens.layout.shape, self._document.word_subwords, cells, how)

    @cached_property
    def _mention_subwords(self) -> np.ndarray:
        mentions = np.array(self._mentions, np.int64).reshape(-1, 2)
        return algorithm.mention_subwords(self._document.word_subwords, mentions)

    @property
    def _story(self) -> story.Story:
        return story.Story(self.tokens, self._document, self._cuts)

    def _sizes_(self) -> Sizes:
        subwords = histogram(np.diff(self._document.word_subwords)[:, 0])
        return Sizes(*self._texts_and_lengths_(), subwords)

    def _texts_and_lengths_(self) -> tuple[list[str], np.ndarray]:
        return [self.text], self._whole_lengths_().sum(keepdims=True)

    def _left_out_(self) -> Iterable[Finding]:
        return [*super()._left_out_(), *story.lost_labels(self._inputs_.examples)]

    def _find_(self) -> Iterable[Finding]:
        yield from self._story.findings()
        if self._mentions:
            yield from self._story.split_mentions(self._mentions, self._mention_subwords)

    def _story_(self, example: int) -> list[Step]:
        return self._story.steps(example)

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {
            **super()._arrays_(),
            "subtoken_spans": self._document.chars(),
            "mention_spans": self._mention_subwords,
        }
