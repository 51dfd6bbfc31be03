"""The input of `segment_document`: documents of words or of raw text, each a run of subwords."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, groupby, pairwise
from typing import Any

import numpy as np
import regex
import sentencex

from toolkit.algorithms import alignment, segments
from toolkit.algorithms.ranges import as_ranges, numbers_in, run_numbers
from toolkit.core.arguments import check_text, check_words, is_listlike, one_each, texts_of
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example, is_document
from toolkit.core.ragged import lengths_of
from toolkit.tokens.cutting import tokenize_words
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe
from toolkit.transforms.inputs.mentions import NO_MENTIONS, Mentions, read_mentions

Splitter = Callable[[str], Any]  # a spaCy pipeline
# Each word's start and end in one flat list, and each sentence's count of words. A pair for each
# word would set off the garbage collector again and again in a long text.
Split = tuple[list[int], list[int]]

_UNSPACED_RUN = re.compile(r"(?<!\S)\S{500,}")
_STRETCH = re.compile(r".{1,200}\W*")

# Letters and digits that run together; a Chinese character or anything else stands alone.
_LETTERS = r"[\w--\p{Han}--\p{Hiragana}]+"
WORD = regex.compile(rf"(?V1){_LETTERS}(?:['’]{_LETTERS})*|(?![\s\x1c-\x1f])\X")


@dataclass(eq=False)
class Document:
    """A document's words and subwords. The arrays have one entry a word, or one a subword."""

    text: str
    words: list[str]
    word_chars: np.ndarray
    word_sentences: np.ndarray
    word_subwords: np.ndarray  # ranges; empty for an erased word
    ids: np.ndarray
    subword_words: np.ndarray
    word_ends: np.ndarray  # true on a subword after which no word goes on
    offsets: np.ndarray | None = None  # None where words were tokenized one by one
    repaired: bool = False
    parts: Sequence[Example] = ()  # the examples that it was read from
    mentions: Mentions = NO_MENTIONS

    def chars(self, subwords: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The characters of those subwords. Without offsets, each has those of its whole word."""
        if self.offsets is None:
            return self.word_chars[self.subword_words[subwords]]
        return self.offsets[subwords]

    def segment_chars(self, start: int, end: int) -> np.ndarray:
        """The characters of a run of subwords, counted from where that run begins."""
        chars = self.chars(slice(start, end))
        return chars - chars[0, 0]

    @cached_property
    def mention_subwords(self) -> np.ndarray:
        mentions = np.array(self.mentions.words, np.int64).reshape(-1, 2)
        return segments.mention_subwords(self.word_subwords, mentions)

    @cached_property
    def subword_sentences(self) -> np.ndarray:
        return alignment.token_labels(self.word_sentences, self.subword_words)

    @cached_property
    def sentence_ends(self) -> np.ndarray:
        return self.word_ends & segments.run_ends(self.subword_sentences)


def read_documents(
    probe: Probe, examples: Sequence[Example], mentions: object, splitter: Splitter | None
) -> list[Document]:
    """The documents that the examples form. Given `mentions` replace the examples' own."""
    groups = _grouped(examples)
    if mentions is None or len(groups) == 1:
        given = [mentions] * len(groups)
    else:
        given = one_each(mentions, len(groups), "mentions")
    documents = []
    for number, parts in enumerate(groups):
        try:
            document = _read(probe, parts, splitter)
        except InputError as error:
            if len(groups) > 1:
                error.args = (f"Document {number}: {error}",)
            raise
        document.parts = parts
        document.mentions = read_mentions(
            parts, given[number], document.text, document.word_chars, number
        )
        documents.append(document)
    return documents


def _grouped(examples: Sequence[Example]) -> list[list[Example]]:
    """Each document's examples. Sentences that follow one another form one document."""
    if len(examples) < 2:
        return [list(examples)]
    if _may_be_words(examples):
        raise InputError(
            "Each string of a list is a document, but these look like the words of one sentence. "
            "Give [words] for a sentence, or a list of sentences that are each a list of words."
        )
    groups: list[list[Example]] = []
    for are_sentences, run in groupby(examples, _is_sentence):
        if are_sentences:
            groups.append(list(run))
        else:
            groups += [[example] for example in run]
    return groups


def _may_be_words(examples: Sequence[Example]) -> bool:
    """Whether all are raw texts without white space, and one of them is a single word."""
    texts = []
    for example in examples:
        text = example.text
        if not isinstance(text, str) or _sentences_of(example) or re.search(r"\s", text):
            return False
        texts.append(text)
    return any(map(WORD.fullmatch, texts))


def _is_sentence(example: Example) -> bool:
    if is_document(example) or example.clusters is not None:
        return False
    sentences = _sentences_of(example)
    return sentences is not None and sentences is not example.words


def _sentences_of(example: Example) -> Sequence[Sequence[str]] | None:
    """None for raw text. A document that was given as plain lists has its sentences in `words`."""
    words = example.words
    if example.sentences:
        return example.sentences
    if words is None:
        return None if example.sentences is None else [[]]
    if len(words) and type(words[0]) is not str and all(map(is_listlike, words)):
        return words
    return [words]


def _read(probe: Probe, parts: Sequence[Example], splitter: Splitter | None) -> Document:
    sentences: list[Sequence[str]] = []
    for part in parts:
        own = _sentences_of(part)
        if own is None:
            return from_text(probe, texts_of(parts)[0], splitter)
        sentences += own
    if splitter is not None:
        raise InputError("This document is split already. Give raw text, or leave splitter out.")
    return from_words(probe, sentences)


def from_words(probe: Probe, sentences: Sequence[Sequence[str]]) -> Document:
    """Each word is tokenized as it would be after a space, and each distinct word only once."""
    words = list(chain.from_iterable(sentences))
    try:
        text = " ".join(words)
        text.encode()
    except (TypeError, UnicodeEncodeError):
        check_words(sentences, "sentence")
        raise
    numbers: dict[str, int] = defaultdict(count().__next__)
    kinds = np.fromiter(map(numbers.__getitem__, words), np.int64, len(words))
    distinct = list(numbers)
    by_kind = tokenize_words(probe, distinct)
    sizes = by_kind.lengths[kinds]
    starts = by_kind.bounds[kinds]
    subword_words = run_numbers(sizes)
    subword_ends = sizes.cumsum()
    return Document(
        text=text,
        words=words,
        word_chars=alignment.word_spans(lengths_of(distinct)[kinds], np.array(1)),
        word_sentences=run_numbers(lengths_of(sentences)),
        word_subwords=as_ranges(subword_ends - sizes, subword_ends),
        ids=by_kind.values[numbers_in(starts, starts + sizes)],
        subword_words=subword_words,
        word_ends=segments.run_ends(subword_words),
    )


def from_text(probe: Probe, text: str, splitter: Splitter | None) -> Document:
    """The text is tokenized as written. A token between words goes with the word after it."""
    check_text(text, "The document")
    edges, sizes = _default_split(text) if splitter is None else _spacy_split(text, splitter)
    chars = np.array(edges, np.int64).reshape(-1, 2)
    tokens = tokenize(probe, [text])
    ranges = tokens.tokens_at(chars)
    owners, word_ends = segments.subword_words(ranges, len(tokens.ids.values))
    return Document(
        text=text,
        words=[text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)],
        word_chars=chars,
        word_sentences=run_numbers(np.array([size for size in sizes if size], np.int64)),
        word_subwords=ranges,
        ids=tokens.ids.values,
        subword_words=owners,
        word_ends=word_ends,
        offsets=tokens.offsets.values,
        repaired=bool(tokens.repaired[0]),
    )


def _default_split(text: str) -> Split:
    """Only the sentence splitter's cuts are used, so it can drop no text."""
    edges: list[int] = []
    sizes = []
    for start, end in pairwise(sorted({0, len(text), *_sentence_ends(text)})):
        before = len(edges)
        # A search costs as much as its whole string, so each sentence is sliced out.
        for word in WORD.finditer(text[start:end]):
            edges += start + word.start(), start + word.end()
        sizes.append((len(edges) - before) // 2)
    return edges, sizes


def _sentence_ends(text: str) -> list[int]:
    """sentencex reads from each mark to the next space, so a long run with none is lent some."""
    lent = [
        stretch.end()
        for run in _UNSPACED_RUN.finditer(text)
        for stretch in _STRETCH.finditer(text, *run.span())
    ]
    spaced = " ".join(text[start:end] for start, end in pairwise([0, *lent, len(text)]))
    lent_positions = [position + number for number, position in enumerate(lent)]
    # The English rules add abbreviations to the sentence marks of every script.
    ends = (found["end_index"] for found in sentencex.get_sentence_boundaries("en", spaced))
    return [end - bisect_left(lent_positions, end) for end in ends]


def _spacy_split(text: str, splitter: Splitter) -> Split:
    edges: list[int] = []
    sizes = []
    try:
        for sentence in splitter(text).sents:
            words = [word for word in sentence if word.text.strip()]
            for word in words:
                edges += word.idx, word.idx + len(word.text)
            sizes.append(len(words))
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The splitter {brief(splitter)} gave no sentences. Pass a spaCy pipeline that sets "
            f"them, for instance after nlp.add_pipe('sentencizer'). The cause: {error}"
        ) from error
    return edges, sizes
