"""`segment_document`: windows that a model can hold, cut at sentence ends where possible.

The algorithm is in `algorithms.segments`, and the story in `stories.segment_document`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch

from toolkit.algorithms import segments as algorithm
from toolkit.algorithms.ranges import NONE, running_total
from toolkit.algorithms.spans import overlapping
from toolkit.algorithms.windows import window_tokens
from toolkit.core import sample_texts
from toolkit.core.arguments import as_list, checked_spans, one_each
from toolkit.core.errors import InputError, check_integer, counted
from toolkit.core.example import Example, is_document
from toolkit.core.findings import Finding
from toolkit.core.limits import check_repeats
from toolkit.core.places import Place, Span
from toolkit.core.ragged import Ragged
from toolkit.core.types import Spans, Texts
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import lay_out
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import Probe, probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.tokens.windows import is_context
from toolkit.transforms.conll_text import conll_text
from toolkit.transforms.inputs.documents import Document, read_documents
from toolkit.transforms.inputs.mentions import checked_clusters
from toolkit.transforms.pooling import Pooling, pool
from toolkit.transforms.result import Result, Sizes, histogram
from toolkit.transforms.stories import segment_document as story

DEFAULT_LENGTH = 4096


@declared(
    reads=("text", "words"),
    one_at_a_time=True,
    fits=lambda x: x.mentions is not None or (is_document(x) and x.labels is None),
    rank=40,
    arrays=("word_ids", "sentence_ids", "subword_index"),
    sample={"document": sample_texts.DOCUMENT, "max_length": 32},
    notations={"document": (notations.TEXT, notations.ROWS)},
)
def segment_document(
    tokenizer: TokenizerLike,
    document: Texts | Iterable[Iterable[str]],
    *,
    max_length: int | None = None,
    overlap: int = 0,
    mentions: Spans | Iterable[Spans] | None = None,
    splitter: Callable[[str], Any] | None = None,
) -> "Segments":
    """Cut documents into segments that a model can hold.

    With BERT and max_length=6, [["I", "ran", "."], ["You", "sat", "."]] gives a segment for each
    sentence.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        document: raw text, a list of sentences of words, or `tk.Example`s; or a list of documents,
            which never share a segment.
        max_length: the most tokens in a segment, special ones counted. By default, the tokenizer's
            limit, or 4,096.
        overlap: repeat up to that many subwords, in whole words, as the next segment's context.
        mentions: (start, end) in word numbers; with several documents, a list for each. By default,
            the examples' mentions, or else their typed spans.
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
    documents = read_documents(probe, cast("list[Example]", document), mentions, splitter)
    cuts = [algorithm.cut_points(x.sentence_ends, x.word_ends, room, overlap) for x in documents]
    all_cuts = _joined(cuts)
    if overlap:
        check_repeats(int((all_cuts[:, 1] - all_cuts[:, 0]).sum()))
    return Segments(
        tokenizer=tokenizer,
        tokens=_rows(probe, documents, cuts, limit),
        _documents=tuple(documents),
        _cuts=all_cuts,
    )


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _rows(
    probe: Probe, documents: list[Document], cuts: list[np.ndarray], limit: int
) -> TokenBatch:
    """One row for each segment, with its context."""
    texts = []
    offsets: list[Callable[[], np.ndarray]] = []
    arrays = []
    for number, (document, own) in enumerate(zip(documents, cuts, strict=True)):
        starts = own[:, 0]
        ends = own[:, 2]
        if len(own) == 1:  # the whole document, which needs no windows
            subwords = np.arange(len(document.ids))
            context = np.zeros(len(subwords), bool)
        else:
            subwords, context = window_tokens(starts, own[:, 1:], ends)
        first_chars = document.chars(starts)[:, 0]
        last_chars = document.chars(ends - 1)[:, 1]
        edges = zip(first_chars.tolist(), last_chars.tolist(), strict=True)
        texts += [document.text[start:end] for start, end in edges]
        offsets += [partial(document.segment_chars, start, end) for start, _, end in own.tolist()]
        arrays.append(
            {
                "ids": document.ids[subwords],
                "subwords": subwords,
                "words": document.subword_words[subwords],
                "sentences": document.subword_sentences[subwords],
                "context": context,
                "lengths": ends - starts,
                "first_chars": first_chars,
                "documents": np.full(len(own), number),
                "repaired": own[:, 1] == 0 if document.repaired else np.zeros(len(own), bool),
            }
        )
    joined = {name: _joined([each[name] for each in arrays]) for name in arrays[0]}
    ids = Ragged.from_lengths(joined["ids"], joined["lengths"])
    return TokenBatch(
        probe=probe,
        own_ids=ids,
        layout=lay_out(probe, joined["lengths"], max_length=limit, overflow="error"),
        texts=texts,
        columns={
            "word_ids": Column(ids.like(joined["words"])),
            "sentence_ids": Column(ids.like(joined["sentences"])),
            "subword_index": Column(ids.like(joined["subwords"])),
            "context": Column(ids.like(joined["context"]), False, "muted"),
        },
        offsets=offsets,
        repaired=joined["repaired"],
        example_ids=joined["documents"],
        text_starts=joined["first_chars"],
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segments(Result):
    """Documents in windows. Its examples are the segments; the maps cover a whole document.

    With several documents, `example_ids` gives each row's, and each of `documents` has the maps.
    """

    _documents: tuple[Document, ...]
    _cuts: np.ndarray  # for each segment: context start, start and end, in its document's subwords

    @property
    def _document(self) -> Document:
        if len(self._documents) > 1:
            raise InputError(
                f"These segments are of {len(self._documents):,} documents, and each has its own "
                "words, maps and mentions. Take one first, as segments.documents[0]."
            )
        return self._documents[0]

    @cached_property
    def _document_rows(self) -> Ragged:
        """The rows of each document. A slice may have none of some."""
        numbers = cast(np.ndarray, self.tokens.example_ids)
        counts = np.bincount(numbers, minlength=len(self._documents))
        return Ragged.from_lengths(numbers.argsort(kind="stable"), counts)

    @cached_property
    def documents(self) -> list["Segments"]:
        """A `Segments` for each document, as if it had been given alone."""
        if len(self._documents) == 1:
            return [self]
        return [self._alone(number) for number in range(len(self._documents))]

    def _alone(self, number: int) -> "Segments":
        document = self._documents[number]
        rows = self._document_rows[number]
        call = self.call
        if call is not None:
            mentions = None if call.arguments["mentions"] is None else list(document.mentions.words)
            call = call.with_arguments(document=list(document.parts), mentions=mentions)
        return replace(
            self,
            tokens=replace(self.tokens.take(rows), example_ids=np.zeros(len(rows), np.int64)),
            call=call,
            _inputs_=replace(self._inputs_, examples=tuple(document.parts)),
            _documents=(document,),
            _cuts=self._cuts[rows],
        )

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
    def subword_index(self) -> torch.Tensor:
        """B×T: which subword of its document each column holds; -100 if it is added or padding."""
        return self._tensor("subword_index")

    @cached_property
    def subtoken_map(self) -> torch.Tensor:
        """The word of each of the document's subwords."""
        return self._tensor(self._document.subword_words.copy())

    @cached_property
    def sentence_map(self) -> torch.Tensor:
        """The sentence of each of the document's subwords."""
        return self._tensor(self._document.subword_sentences.copy())

    @cached_property
    def subtoken_spans(self) -> torch.Tensor:
        """N×2: each subword's characters in `text`; its whole word's, if words were given."""
        return self._tensor(self._document.chars().copy())

    @cached_property
    def word_subwords(self) -> torch.Tensor:
        """W×2: each word's range of the document's subwords; empty for an erased word."""
        return self._tensor(self._document.word_subwords.copy())

    @cached_property
    def mention_spans(self) -> torch.Tensor:
        """M×2: each mention's range of the document's subwords; -100 if it has none."""
        return self._tensor(self._document.mention_subwords.copy())

    @cached_property
    def clusters(self) -> list[list[Span]] | None:
        """The mentions that refer to one thing, as ranges of words; None if that is not known."""
        clusters = self._document.mentions.clusters
        return None if clusters is None else [list(cluster) for cluster in clusters]

    def to_conll(self, clusters: Iterable[Spans] | Iterable[Iterable[Spans]] | None = None) -> str:
        """CoNLL-2012 text for a scorer. A document that was read from such a file keeps its name.

        Args:
            clusters: lists of (start, end) in word numbers, such as a model's predictions; with
                several documents, one entry for each. By default, the document's own, or if it has
                none, a cluster for each mention.
        """
        count = len(self._documents)
        if clusters is None or count == 1:
            given = [clusters] * count
        else:
            given = one_each(clusters, count, "clusters")
        texts = []
        for number, document in enumerate(self._documents):
            if given[number] is None:
                chosen = document.mentions.clusters_or_singletons()
            else:
                chosen = checked_clusters(given[number], len(document.words), number)
            texts.append(conll_text(document, chosen, number))
        return "".join(texts)

    def mention_words(self, spans: Spans) -> torch.Tensor:
        """The way back: M×2 ranges of words, from `spans` of the document's subwords."""
        listed = as_list(spans, "spans", "a list of (start, end) pairs")
        listed = [(0, 0) if np.array_equal(span, [NONE, NONE]) else span for span in listed]
        ranges = checked_spans([listed], [len(self._document.ids)], "span", "subword").values
        words = overlapping(self._document.word_subwords, np.ones(len(self.words), bool), ranges)
        return self._tensor(np.where(words[:, 1:] > 0, words, NONE))

    def pool(self, hidden: torch.Tensor, how: Pooling = "first") -> torch.Tensor:
        """W×D vectors for the document's words, each from the segment that owns it.

        The words of several documents follow one another.

        Args:
            hidden: a model's B×T×D states.
            how: take each word's "first" subword, its "last", or their "mean". An erased word gets
                zeros.
        """
        bounds = running_total([len(document.ids) for document in self._documents])
        cuts = self._cuts + bounds[self.tokens.example_ids, None]
        subwords, context = window_tokens(cuts[:, 0], cuts[:, 1:], cuts[:, 2])
        cells = np.full(bounds[-1], -1)
        cells[subwords[~context]] = self.tokens.layout.cells()[~context]
        ranges = [
            x.word_subwords + start for x, start in zip(self._documents, bounds, strict=False)
        ]
        return pool(hidden, self.tokens.layout.shape, _joined(ranges), cells, how)

    def _story(self, number: int) -> story.Story:
        rows = self._document_rows[number]
        return story.Story(self.tokens, self._documents[number], rows, self._cuts[rows])

    def _sizes_(self) -> Sizes:
        ranges = _joined([document.word_subwords for document in self._documents])
        return Sizes(*self._texts_and_lengths_(), histogram(np.diff(ranges)[:, 0]))

    def _texts_and_lengths_(self) -> tuple[list[str], np.ndarray]:
        lengths = np.zeros(len(self._documents), np.int64)
        np.add.at(lengths, cast(np.ndarray, self.tokens.example_ids), self._whole_lengths_())
        return [document.text for document in self._documents], lengths

    def _left_out_(self) -> Iterable[Finding]:
        for number, document in enumerate(self._documents):
            first_row = self._document_rows[number][:1].tolist()
            if not first_row and len(document.ids):  # a slice has left this document out
                continue
            inputs = replace(self._inputs_, examples=tuple(document.parts))
            found = inputs.findings([self.texts[row] for row in first_row], hides_secrets=False)
            for finding in *found, *story.lost_annotations(document):
                yield replace(finding, place=Place(*first_row))

    def _find_(self) -> Iterable[Finding]:
        yield from token_findings(self.tokens, expected=partial(is_context, self.tokens))
        for number in range(len(self._documents)):
            yield from self._story(number).findings()

    def _story_(self, example: int) -> list[Step]:
        number = cast(np.ndarray, self.tokens.example_ids)[example]
        return self._story(number).steps(example)

    def _summary_(self) -> list[str]:
        headline, *lines = super()._summary_()
        if len(self._documents) > 1:
            headline += f", from {len(self._documents):,} documents"
        return [headline, *lines]

    def _table_(self) -> Mapping[str, Any]:
        table = dict(super()._table_())
        if len(self._documents) > 1:
            table["document"] = cast(np.ndarray, self.tokens.example_ids)[table["example"]]
        return table

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        documents = self._documents
        arrays = {
            **super()._arrays_(),
            "subtoken_spans": _joined([document.chars() for document in documents]),
            "mention_spans": _joined([document.mention_subwords for document in documents]),
        }
        members = [
            (number, index, *mention)
            for number, document in enumerate(documents)
            for index, cluster in enumerate(document.mentions.clusters or ())
            for mention in cluster
        ]
        if members:
            arrays["clusters"] = np.array(members)
        if len(documents) > 1:
            arrays["example_ids"] = cast(np.ndarray, self.tokens.example_ids)
        return arrays
