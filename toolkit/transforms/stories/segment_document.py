"""The story of `segment_document`: sentences, subwords and cuts, and what a cut splits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from toolkit.algorithms.ranges import NONE, as_ranges
from toolkit.algorithms.spans import covered_characters
from toolkit.core.errors import brief, counted, legible
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Places, place_of
from toolkit.core.ragged import expand
from toolkit.reports.panels import Bars, Series, Table, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padded_strip, token_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.inputs.documents import Document
from toolkit.transforms.inputs.mentions import has_typed_spans
from toolkit.transforms.stories.mentions import mentions_step


@dataclass(frozen=True, eq=False)
class Story:
    """One document's story. Its segments are these `rows` of the batch, and have their numbers.

    `cuts` has each one's start of context, start and end, in the document's subwords.
    """

    tokens: TokenBatch
    document: Document
    rows: np.ndarray
    cuts: np.ndarray

    def steps(self, segment: int) -> list[Step]:
        document = self.document
        layout = self.tokens.layout
        text = self._sentences(segment)
        strip = token_strip(self.tokens, segment, "Subwords, with their word numbers")
        numbers = [str(first) if first < end else "" for first, end in strip.places.words.tolist()]

        window = padded_strip(self.tokens, segment, layout.width)
        positions = window.places.tokens[:, 0] - layout.text_begin[segment]
        is_added = (positions < 0) | (positions >= layout.kept[segment])
        window = replace(window, title="This window", changed=is_added)
        steps = [
            Step(
                "Sentences",
                f"The document has {counted(len(np.unique(document.word_sentences)), 'sentence')}, "
                f"and this segment draws on {len(text.labels):,}.",
                [text],
            ),
            Step(
                "Subwords",
                f"Its {counted(len(document.words), 'word')} become "
                f"{counted(len(document.ids), 'subword')}, and each remembers its word.",
                [text, replace(strip, notes=numbers)],
            ),
            Step(
                "Cuts",
                "A segment ends at the last sentence end that fits, or else at the last word end.",
                [text, self._cut_table()],
            ),
            Step(
                "Model windows",
                f"With special tokens added, {counted(len(self.cuts), 'window')} of at most "
                f"{counted(layout.limit or 0, 'token')} cover the document.",
                [window, self._bars()],
            ),
        ]
        if document.mentions.words or document.mentions.clusters:
            steps.append(mentions_step(self.tokens, document, self.rows, self.cuts, segment))
        return steps

    def _sentences(self, segment: int) -> Text:
        sentence_ids = self.tokens.columns["sentence_ids"].values[segment]
        numbers, firsts = np.unique(sentence_ids, return_index=True)
        runs = as_ranges(firsts, np.append(firsts[1:], len(sentence_ids)))
        chars = covered_characters(self.tokens.chars(segment), runs)
        columns = self.tokens.layout.columns(segment, runs)
        return Text(
            f"Segment {segment}",
            self.tokens.texts[segment],
            Places.of(len(runs), segment, chars=chars, tokens=columns),
            ["plain"] * len(runs),
            [f"sentence {number}" for number in numbers.tolist()],
        )

    def _cut_table(self) -> Table:
        document = self.document
        context, start, end = self.cuts.T
        reasons = {
            "end of the document": end == len(document.ids),
            "last sentence end that fits": document.sentence_ends[end - 1],
            "no sentence end fits: word end": document.word_ends[end - 1],
        }
        reason = np.select([*reasons.values()], [*reasons], "a word is longer than a segment")
        texts = [self.tokens.texts[row] for row in self.rows.tolist()]
        columns = {
            "segment": self.rows,
            "subwords": end - start,
            "context": start - context,
            "ends with": [x if len(x) <= 30 else f"…{x[-29:]}" for x in texts],
            "reason": reason.tolist(),
        }
        return Table("Cuts", columns, self._each_segment(), changed=["reason"])

    def _bars(self) -> Bars:
        layout = self.tokens.layout
        context, start, end = self.cuts.T
        series = [
            Series("special", "special", np.full(len(end), len(layout.prefix))),
            Series("context", "muted", start - context),
            Series("own", "accent", end - start),
            Series("special", "special", np.full(len(end), len(layout.suffix))),
            Series("padding", "padding", layout.width - layout.lengths[self.rows]),
        ]
        labels = [f"segment {number}" for number in self.rows.tolist()]
        used = [each for each in series if each.values.any()]
        return Bars("Windows", labels, used, self._each_segment(), "tokens", layout.limit)

    def _each_segment(self) -> Places:
        return Places.of(len(self.rows), self.rows)

    def findings(self) -> Iterator[Finding]:
        yield from self._erased_words()
        yield from self._cut_words()
        if self.document.mentions.words:
            yield from self._misplaced_spans()
            yield from self._split_mentions()

    def _cut_words(self) -> Iterator[Finding]:
        last_subwords = self.cuts[:, 2] - 1
        for index in np.flatnonzero(~self.document.word_ends[last_subwords]).tolist():
            word = int(self.document.subword_words[last_subwords[index]])
            subject = "White space"
            place = Place(int(self.rows[index]))
            if word >= 0:
                subject = f"Word {word}, {brief(self.document.words[word])},"
                place = self._place(index, word, word + 1)
            message = f"{subject} is longer than a segment, so it is cut. Raise max_length."
            yield Finding("word_cut", "warning", message, place)

    def _erased_words(self) -> Iterator[Finding]:
        starts, ends = self.document.word_subwords.T
        fault = (
            "is erased by the tokenizer. It keeps its number, but has no subword. Clean the text."
        )
        for word in np.flatnonzero(starts == ends).tolist():
            if place := self._place_of_words(word, word + 1):
                written = legible(self.document.words[word])
                message = f"Word {word}, {written}, {fault}"
                cause = f"The word {written} {fault}"
                yield Finding("erased_word", "warning", message, place, cause=cause)

    def _misplaced_spans(self) -> Iterator[Finding]:
        for kind, message, words in dict.fromkeys(self.document.mentions.faults):
            if place := self._place_of_words(*words):
                yield Finding(kind, "warning", message, place)

    def _split_mentions(self) -> Iterator[Finding]:
        document = self.document
        subwords = dict(
            zip(document.mentions.words, document.mention_subwords.tolist(), strict=True)
        )
        for (first, last), (start, end) in subwords.items():
            owner = self._owners[start] if start >= 0 else NONE
            if owner == NONE or end <= self.cuts[owner, 2]:
                continue
            advice = "Raise max_length, or set an overlap so that one segment holds it whole."
            # Contexts never go back, so if any segment holds it, the one that owns its end does.
            later = self._owners[end - 1]
            if later != NONE and self.cuts[later, 0] <= start:
                advice = "A later segment holds it whole, thanks to the overlap."
            message = (
                f"The mention {brief(' '.join(document.words[first:last]))} (words {first} to "
                f"{last}) is split by the cut after segment {self.rows[owner]}. {advice}"
            )
            yield Finding("mention_split", "warning", message, self._place(owner, first, last))

    @cached_property
    def _owners(self) -> np.ndarray:
        """For each subword, which of `rows` owns it; NONE if a slice has left that segment out."""
        own = expand(self.cuts[:, 1], self.cuts[:, 2])
        owners = np.full(len(self.document.ids), NONE)
        owners[own.values] = own.rows
        return owners

    @cached_property
    def _last_subwords(self) -> np.ndarray:
        """Each word's last subword. An erased word has that of the word before it."""
        return (np.maximum.accumulate(self.document.word_subwords[:, 1]) - 1).clip(0)

    def _place_of_words(self, first: int, end: int) -> Place | None:
        """Where a range of words begins; None if a slice has left that segment out."""
        if not len(self.document.ids):
            return Place(0)
        if first == end:
            return Place(int(self.rows[0])) if len(self.rows) else None
        owner = self._owners[self._last_subwords[first]]
        return None if owner == NONE else self._place(owner, first, end)

    def _place(self, index: int, first: int, end: int) -> Place:
        """Where a range of words lies in the segment `rows[index]`."""
        assert self.tokens.text_starts is not None
        segment = int(self.rows[index])
        edges = [first, end - 1], [0, 1]  # the first word's start, and the last word's end
        chars = self.document.word_chars[edges] - self.tokens.text_starts[segment]
        own = self.document.word_subwords[edges] - self.cuts[index, 0]
        columns = self.tokens.layout.columns(segment, own[None])[0]
        size = len(self.tokens.texts[segment])
        return place_of(segment, chars.clip(0, size), columns, (first, end))


def lost_annotations(document: Document) -> Iterator[Finding]:
    parts = document.parts
    if count := sum(len(part.labels) for part in parts if part.labels is not None):
        message = (
            f"Segments hold no labels, so {counted(count, 'label')} of this document will not "
            "be trained on. Use tk.align_words, or train on this result's .pool(hidden), which "
            "has a vector for each word."
        )
        yield Finding("label_lost", "warning", message, Place(0))
    if not document.mentions.types and any(map(has_typed_spans, parts)):
        message = (
            "This document has mentions, so its spans do not become mentions, and will not be "
            'trained on. Use tk.align_spans for them, or read it with fields={"spans": None}.'
        )
        yield Finding("span_lost", "warning", message, Place(0))
