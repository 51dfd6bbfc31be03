"""Document segmentation: windows that a model can hold, cut at sentence ends where possible.

`documents` turns the input into subwords, and says where they are cut.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch

from toolkit.core import sample_texts
from toolkit.core.arguments import as_list, checked_spans
from toolkit.core.errors import InputError, brief, check_integer, counted, legible
from toolkit.core.example import Example, is_document
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place, Places, Span, place_of
from toolkit.core.ragged import expand
from toolkit.core.types import Spans, Texts
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.panels import Bars, Series, Table, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padded_strip, token_strip
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.lookup import Intervals
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.document_cuts import (
    Document,
    cut_points,
    from_text,
    from_words,
    plain_document,
)
from toolkit.transforms.result import Result, Sizes, histogram
from toolkit.transforms.windows import is_context
from toolkit.transforms.word_tokens import Pooling, pool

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
    listed = own_mentions if mentions is None else as_list(mentions, "mentions")
    spans = checked_spans([listed], [len(read.words)], "mention", "word").values

    cuts = cut_points(read.sentence_ends(), read.word_ends, room, overlap)
    subwords = expand(cuts[:, 0], cuts[:, 2])
    chars = [(read.chars(a, a + 1)[0, 0], read.chars(b - 1, b)[0, 1]) for a, _, b in cuts.tolist()]
    starts = np.array([start for start, _ in chars], np.int64)
    known = {"word_ids": read.subword_words, "sentence_ids": read.subword_sentences()}
    columns = {name: Column(subwords.like(x[subwords.values])) for name, x in known.items()}
    is_repeated = subwords.values < np.repeat(cuts[:, 1], subwords.lengths)
    tokens = TokenBatch(
        probe=probe,
        own_ids=subwords.like(read.ids[subwords.values]),
        layout=lay_out(probe, subwords.lengths, max_length=limit, overflow="error"),
        texts=[read.text[start:end] for start, end in chars],
        columns=columns | {"context": Column(subwords.like(is_repeated), False, "muted")},
        offsets=[partial(read.segment_chars, context, end) for context, _, end in cuts.tolist()],
        repaired=(cuts[:, 1] == 0) & read.repaired,
        example_ids=np.zeros(len(cuts), np.int64),
        text_starts=starts,
    )
    return Segments(
        tokenizer=tokenizer,
        tokens=tokens,
        _document=read,
        _cuts=cuts,
        _mentions=tuple(map(tuple, spans.tolist())),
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
        return self._tensor_(self._document.subword_sentences())

    @cached_property
    def subtoken_spans(self) -> torch.Tensor:
        """N×2: each subword's characters in `text`; its whole word's, if words were given."""
        return self._tensor_(self._document.chars(0, len(self._document.ids)).copy())

    @cached_property
    def word_subwords(self) -> torch.Tensor:
        """W×2: each word's range of the document's subwords; empty for an erased word."""
        return self._tensor_(self._document.word_subwords.copy())

    @cached_property
    def mention_spans(self) -> torch.Tensor:
        """M×2: each mention's range of the document's subwords; -100 if it has none."""
        return self._tensor_(self._mention_subwords())

    def mention_words(self, spans: Spans) -> torch.Tensor:
        """The way back: M×2 ranges of words, from `spans` of the document's subwords."""
        listed = as_list(spans, "spans", "a list of (start, end) pairs")
        listed = [(0, 0) if np.array_equal(span, [NONE, NONE]) else span for span in listed]
        ranges = checked_spans([listed], [len(self._document.ids)], "span", "subword").values
        words = self._word_intervals.overlapping(ranges)
        return self._tensor_(np.where(words[:, 1:] > 0, words, NONE))

    def pool(self, hidden: torch.Tensor, how: Pooling = "first") -> torch.Tensor:
        """W×D vectors for the document's words, each from the segment that owns it.

        Args:
            hidden: a model's B×T×D states.
            how: take each word's "first" subword, its "last", or their "mean". An erased word gets
                zeros.
        """
        context, start, end = self._cuts.T
        owned, cells = expand(start, end), np.full(len(self._document.ids), -1)
        layout = self.tokens.layout
        shift = np.arange(len(self)) * layout.width + layout.text_begin - context
        cells[owned.values] = owned.values + shift[owned.rows]
        return pool(hidden, layout.shape, self._document.word_subwords, cells, how)

    @cached_property
    def _word_intervals(self) -> Intervals:
        return Intervals(self._document.word_subwords, np.ones(len(self.words), bool))

    def _mention_subwords(self) -> np.ndarray:
        words, mentions = self._word_intervals, np.array(self._mentions, np.int64).reshape(-1, 2)
        first, end = np.searchsorted(words.numbers, mentions).T
        spans = np.stack([np.append(words.starts, 0)[first], np.append(0, words.ends)[end]], axis=1)
        return np.where((first < end)[:, None], spans, NONE)

    def _word_place(self, example: int, first: int, end: int) -> Place:
        """Where a range of words lies in one segment."""
        document, size = self._document, len(self.texts[example])
        assert self.tokens.text_starts is not None
        chars = document.word_chars[[first, end - 1], [0, 1]] - self.tokens.text_starts[example]
        own = document.word_subwords[[first, end - 1], [0, 1]] - self._cuts[example, 0]
        tokens = self.tokens.layout.columns(example, own[None])[0]
        return place_of(example, chars.clip(0, size), tokens, (first, end))

    def _owner(self, subword: int) -> int | None:
        """The segment that owns a subword, if it is in this result."""
        owners = np.flatnonzero((self._cuts[:, 1] <= subword) & (subword < self._cuts[:, 2]))
        return int(owners[0]) if len(owners) else None

    def _sizes_(self) -> Sizes:
        subwords = histogram(np.diff(self._document.word_subwords)[:, 0])
        return Sizes(*self._texts_and_lengths_(), subwords)

    def _texts_and_lengths_(self) -> tuple[list[str], np.ndarray]:
        return [self.text], self._whole_lengths_().sum(keepdims=True)

    def _left_out_(self) -> Iterable[Finding]:
        yield from super()._left_out_()
        if labels := sum(len(x.labels) for x in self._inputs_.examples if x.labels is not None):
            message = (
                f"Segments hold no labels, so {counted(labels, 'label')} of this document will not "
                "be trained on. Use tk.align_words, or train on this result's .pool(hidden), which "
                "has a vector for each word."
            )
            yield Finding("label_lost", "warning", message, Place(0))

    def _find_(self) -> Iterable[Finding]:
        yield from token_findings(self.tokens, expected=partial(is_context, self.tokens))
        document = self._document
        start, end = document.word_subwords.T
        before = np.maximum.accumulate(end)
        for word in np.flatnonzero(start == end).tolist():
            example = self._owner(max(before[word] - 1, 0))
            if example is not None or not len(document.ids):
                written = legible(self.words[word])
                fault = (
                    "is erased by the tokenizer. It keeps its number, but has no subword. "
                    "Clean the text."
                )
                message, cause = f"Word {word}, {written}, {fault}", f"The word {written} {fault}"
                place = Place(0) if example is None else self._word_place(example, word, word + 1)
                yield Finding("erased_word", "warning", message, place, cause=cause)
        for example in np.flatnonzero(~document.word_ends[self._cuts[:, 2] - 1]).tolist():
            word = int(document.subword_words[self._cuts[example, 2] - 1])
            subject = f"Word {word}, {brief(self.words[word])}," if word >= 0 else "White space"
            message = f"{subject} is longer than a segment, so it is cut. Raise max_length."
            place = self._word_place(example, word, word + 1) if word >= 0 else Place(example)
            yield Finding("word_cut", "warning", message, place)
        for (first, last), (a, b) in zip(self._mentions, self._mention_subwords(), strict=True):
            if (owner := self._owner(a)) is not None and b > self._cuts[owner, 2]:
                whole = ((self._cuts[:, 0] <= a) & (b <= self._cuts[:, 2])).any()
                advice = (
                    "A later segment holds it whole, thanks to the overlap."
                    if whole
                    else "Raise max_length, or set an overlap so that one segment holds it whole."
                )
                message = (
                    f"The mention {brief(' '.join(self.words[first:last]))} (words {first} to "
                    f"{last}) is split by the cut after segment {owner}. {advice}"
                )
                place = self._word_place(owner, first, last)
                yield Finding("mention_split", "warning", message, place)

    def _story_(self, example: int) -> list[Step]:
        return segment_steps(self.tokens, self._document, self._cuts, example)

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {
            **super()._arrays_(),
            "subtoken_spans": self._document.chars(0, len(self._document.ids)),
            "mention_spans": self._mention_subwords(),
        }


def segment_steps(
    tokens: TokenBatch, document: Document, cuts: np.ndarray, example: int
) -> list[Step]:
    layout, count = tokens.layout, len(tokens)
    context, start, end = cuts.T
    sentences = document.subword_sentences()

    here = sentences[context[example] : end[example]]
    numbers, first = np.unique(here, return_index=True)
    runs = np.stack([first, np.append(first[1:], len(here))], axis=1)
    own = tokens.chars(example)
    chars = np.stack([own[runs[:, 0], 0], own[runs[:, 1] - 1, 1]], axis=1)
    text = Text(
        f"Segment {example}",
        tokens.texts[example],
        Places.of(len(runs), example, chars=chars, tokens=layout.columns(example, runs)),
        ["plain"] * len(runs),
        [f"sentence {number}" for number in numbers.tolist()],
    )
    strip = token_strip(tokens, example, "Subwords, with their word numbers")
    strip = replace(strip, notes=[str(a) if a < b else "" for a, b in strip.places.words.tolist()])

    reasons = np.select(
        [end == len(document.ids), document.sentence_ends()[end - 1], document.word_ends[end - 1]],
        ["end of the document", "last sentence end that fits", "no sentence end fits: word end"],
        "a word is longer than a segment",
    )
    places = Places.of(count, np.arange(count))
    columns = {
        "segment": np.arange(count),
        "subwords": end - start,
        "context": start - context,
        "ends with": [text if len(text) <= 30 else f"…{text[-29:]}" for text in tokens.texts],
        "reason": reasons.tolist(),
    }
    window = replace(padded_strip(tokens, example, layout.width), title="This window")
    window = replace(window, changed=np.isin(window.tones, ["special", "padding"]))
    series = [
        Series("special", "special", layout.added),
        Series("context", "muted", start - context),
        Series("own", "accent", end - start),
        Series("padding", "padding", layout.width - layout.lengths),
    ]
    labels = [f"segment {number}" for number in range(count)]
    used = [each for each in series if each.values.any()]
    return [
        Step(
            "Sentences",
            f"The document has {counted(len(np.unique(document.word_sentences)), 'sentence')}, "
            f"and this segment draws on {len(runs):,}.",
            [text],
        ),
        Step(
            "Subwords",
            f"Its {counted(len(document.words), 'word')} become "
            f"{counted(len(document.ids), 'subword')}, and each remembers its word.",
            [text, strip],
        ),
        Step(
            "Cuts",
            "A segment ends at the last sentence end that fits, or else at the last word end.",
            [text, Table("Cuts", columns, places, changed=["reason"])],
        ),
        Step(
            "Model windows",
            f"With special tokens added, {counted(count, 'window')} of at most "
            f"{counted(layout.limit or 0, 'token')} cover the document.",
            [window, Bars("Windows", labels, used, places, "tokens", layout.limit)],
        ),
    ]
