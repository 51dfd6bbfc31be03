"""The story of `segment_document`: sentences, subwords and cuts, and what a cut splits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from toolkit.algorithms.ranges import as_ranges
from toolkit.algorithms.spans import covered_characters
from toolkit.core.errors import brief, counted, legible
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Places, Span, place_of
from toolkit.reports.panels import Bars, Series, Table, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padded_strip, token_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.token_findings import token_findings
from toolkit.tokens.windows import is_context
from toolkit.transforms.inputs.documents import Document


@dataclass(frozen=True, eq=False)
class Story:
    """`cuts` has each segment's start of context, start and end, in the document's subwords."""

    tokens: TokenBatch
    document: Document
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
        return [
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
        columns = {
            "segment": np.arange(len(end)),
            "subwords": end - start,
            "context": start - context,
            "ends with": [x if len(x) <= 30 else f"…{x[-29:]}" for x in self.tokens.texts],
            "reason": reason.tolist(),
        }
        return Table("Cuts", columns, self._each_segment(), changed=["reason"])

    def _bars(self) -> Bars:
        layout = self.tokens.layout
        context, start, end = self.cuts.T
        series = [
            Series("special", "special", layout.added),
            Series("context", "muted", start - context),
            Series("own", "accent", end - start),
            Series("padding", "padding", layout.width - layout.lengths),
        ]
        labels = [f"segment {number}" for number in range(len(end))]
        used = [each for each in series if each.values.any()]
        return Bars("Windows", labels, used, self._each_segment(), "tokens", layout.limit)

    def _each_segment(self) -> Places:
        return Places.of(len(self.cuts), np.arange(len(self.cuts)))

    def findings(self) -> Iterator[Finding]:
        yield from token_findings(self.tokens, expected=partial(is_context, self.tokens))
        yield from self._erased_words()
        last_subwords = self.cuts[:, 2] - 1
        for segment in np.flatnonzero(~self.document.word_ends[last_subwords]).tolist():
            word = int(self.document.subword_words[last_subwords[segment]])
            subject = "White space"
            place = Place(segment)
            if word >= 0:
                subject = f"Word {word}, {brief(self.document.words[word])},"
                place = self._place(segment, word, word + 1)
            message = f"{subject} is longer than a segment, so it is cut. Raise max_length."
            yield Finding("word_cut", "warning", message, place)

    def _erased_words(self) -> Iterator[Finding]:
        document = self.document
        starts, ends = document.word_subwords.T
        subwords_before = np.maximum.accumulate(ends)
        fault = (
            "is erased by the tokenizer. It keeps its number, but has no subword. Clean the text."
        )
        for word in np.flatnonzero(starts == ends).tolist():
            segment = self._owner(max(subwords_before[word] - 1, 0))
            if segment is not None or not len(document.ids):
                written = legible(document.words[word])
                message = f"Word {word}, {written}, {fault}"
                place = Place(0) if segment is None else self._place(segment, word, word + 1)
                cause = f"The word {written} {fault}"
                yield Finding("erased_word", "warning", message, place, cause=cause)

    def split_mentions(self, mentions: Sequence[Span], subwords: np.ndarray) -> Iterator[Finding]:
        """`mentions` are ranges of words, and `subwords` has the range of subwords of each."""
        contexts, _, ends = self.cuts.T
        for (first, last), (start, end) in zip(mentions, subwords, strict=True):
            segment = self._owner(start)
            if segment is None or end <= ends[segment]:
                continue
            advice = "Raise max_length, or set an overlap so that one segment holds it whole."
            if ((contexts <= start) & (end <= ends)).any():
                advice = "A later segment holds it whole, thanks to the overlap."
            message = (
                f"The mention {brief(' '.join(self.document.words[first:last]))} (words {first} to "
                f"{last}) is split by the cut after segment {segment}. {advice}"
            )
            yield Finding("mention_split", "warning", message, self._place(segment, first, last))

    def _owner(self, subword: int) -> int | None:
        """The segment that owns a subword, if it is in this result."""
        owners = np.flatnonzero((self.cuts[:, 1] <= subword) & (subword < self.cuts[:, 2]))
        return int(owners[0]) if len(owners) else None

    def _place(self, segment: int, first: int, end: int) -> Place:
        """Where a range of words lies in one segment."""
        assert self.tokens.text_starts is not None
        edges = [first, end - 1], [0, 1]  # the first word's start, and the last word's end
        chars = self.document.word_chars[edges] - self.tokens.text_starts[segment]
        own = self.document.word_subwords[edges] - self.cuts[segment, 0]
        columns = self.tokens.layout.columns(segment, own[None])[0]
        size = len(self.tokens.texts[segment])
        return place_of(segment, chars.clip(0, size), columns, (first, end))


def lost_labels(examples: Iterable[Example]) -> Iterator[Finding]:
    if count := sum(len(example.labels) for example in examples if example.labels is not None):
        message = (
            f"Segments hold no labels, so {counted(count, 'label')} of this document will not "
            "be trained on. Use tk.align_words, or train on this result's .pool(hidden), which "
            "has a vector for each word."
        )
        yield Finding("label_lost", "warning", message, Place(0))
