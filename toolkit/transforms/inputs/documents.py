"""The input of `segment_document`: sentences of words, or raw text, as one run of subwords."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import regex
import sentencex

from toolkit.algorithms import alignment, segments
from toolkit.algorithms.ranges import as_ranges, numbers_in, run_numbers
from toolkit.core.arguments import check_text, check_words, texts_of
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example, is_document
from toolkit.core.places import Span
from toolkit.core.ragged import lengths_of
from toolkit.tokens.cutting import tokenize_words
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe

Splitter = Callable[[str], Any]  # a spaCy pipeline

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
    def subword_sentences(self) -> np.ndarray:
        return alignment.token_labels(self.word_sentences, self.subword_words)

    @cached_property
    def sentence_ends(self) -> np.ndarray:
        return self.word_ends & segments.run_ends(self.subword_sentences)


def plain_document(parts: Sequence[Example]) -> tuple[str | list[Sequence[str]], list[Any]]:
    """Raw text or sentences of words, and the mentions that the examples bring."""
    sentences: list[Sequence[str]] = []
    for number, part in enumerate(parts):
        if len(parts) > 1 and is_document(part):
            raise InputError(
                f"Example {number} has mentions or several sentences, so it is a document of its "
                "own, and must not share a segment with another. Give one document at a time."
            )
        if part.sentences is not None or part.words is not None:
            sentences += part.sentences or [part.words or []]
        elif len(parts) == 1:
            return texts_of(parts)[0], list(part.mentions or ())
        else:
            raise InputError(
                f"Sentence {number} has no words. Give one document at a time: raw text, or a list "
                "of sentences that are each a list of words."
            )
    return sentences, list(parts[0].mentions or ()) if parts else []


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
    sentences = _default_split(text) if splitter is None else _spacy_split(text, splitter)
    chars = np.array(list(chain.from_iterable(sentences)), np.int64).reshape(-1, 2)
    tokens = tokenize(probe, [text])
    ranges = tokens.tokens_at(chars)
    owners, word_ends = segments.subword_words(ranges, len(tokens.ids.values))
    return Document(
        text=text,
        words=[text[start:end] for start, end in chars.tolist()],
        word_chars=chars,
        word_sentences=run_numbers(lengths_of(sentences)),
        word_subwords=ranges,
        ids=tokens.ids.values,
        subword_words=owners,
        word_ends=word_ends,
        offsets=tokens.offsets.values,
        repaired=bool(tokens.repaired[0]),
    )


def _default_split(text: str) -> list[list[Span]]:
    """Each sentence's word spans. Only the splitter's cuts are used, so it can drop no text."""
    sentences = []
    for start, end in pairwise(sorted({0, len(text), *_sentence_ends(text)})):
        # A search costs as much as its whole string, so each sentence is sliced out.
        words = WORD.finditer(text[start:end])
        if spans := [(start + word.start(), start + word.end()) for word in words]:
            sentences.append(spans)
    return sentences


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


def _spacy_split(text: str, splitter: Splitter) -> list[list[Span]]:
    try:
        spans = [
            [(word.idx, word.idx + len(word.text)) for word in sentence if word.text.strip()]
            for sentence in splitter(text).sents
        ]
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The splitter {brief(splitter)} gave no sentences. Pass a spaCy pipeline that sets "
            f"them, for instance after nlp.add_pipe('sentencizer'). The cause: {error}"
        ) from error
    return [words for words in spans if words]
