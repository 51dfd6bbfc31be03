"""A document as one run of subwords, from sentences of words or raw text, and where it is cut."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import regex
import sentencex

from toolkit.core.arguments import check_text, check_words, texts_of
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.tokens.cutting import tokenize_words
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe
from toolkit.transforms.word_tokens import chosen_tokens

# Letters and digits that run together; a Chinese character or anything else stands alone.
_LETTERS = r"[\w--\p{Han}--\p{Hiragana}]+"
WORD = regex.compile(rf"(?V1){_LETTERS}(?:['’]{_LETTERS})*|(?![\s\x1c-\x1f])\X")


@dataclass(frozen=True, eq=False)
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

    def chars(self, start: int, end: int) -> np.ndarray:
        """The characters of a run of subwords; without offsets, those of each one's word."""
        if self.offsets is None:
            return self.word_chars[self.subword_words[start:end]]
        return self.offsets[start:end]

    def segment_chars(self, start: int, end: int) -> np.ndarray:
        """The same, counted from where that run begins."""
        chars = self.chars(start, end)
        return chars - chars[0, 0]

    def subword_sentences(self) -> np.ndarray:
        return np.append(self.word_sentences, NONE)[self.subword_words.clip(-1)]

    def sentence_ends(self) -> np.ndarray:
        return self.word_ends & (np.diff(self.subword_sentences(), append=-1) != 0)


def plain_document(parts: Sequence[Example]) -> tuple[str | list[Sequence[str]], list[Any]]:
    """Raw text or sentences of words, and the mentions that the examples bring."""
    sentences: list[Sequence[str]] = []
    mentions: list[Any] = []
    for number, part in enumerate(parts):
        if part.sentences is not None or part.words is not None:
            if part.mentions:
                before = sum(map(len, sentences))
                mentions += [(start + before, end + before) for start, end in part.mentions]
            sentences += part.sentences or [part.words or []]
        elif len(parts) == 1:
            return texts_of(parts)[0], list(part.mentions or ())
        else:
            raise InputError(
                f"Sentence {number} has no words. Give one document at a time: raw text, or a list "
                "of sentences that are each a list of words."
            )
    return sentences, mentions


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
    subwords = tokenize_words(probe, distinct).take(kinds)
    starts = running_total(lengths_of(distinct)[kinds] + 1)
    return Document(
        text=text,
        words=words,
        word_chars=np.stack([starts[:-1], starts[1:] - 1], axis=1),
        word_sentences=np.repeat(np.arange(len(sentences)), lengths_of(sentences)),
        word_subwords=np.stack([subwords.bounds[:-1], subwords.bounds[1:]], axis=1),
        ids=subwords.values,
        subword_words=subwords.rows,
        word_ends=np.diff(subwords.rows, append=-1) != 0,
    )


def from_text(probe: Probe, text: str, splitter: Any) -> Document:
    """The text is tokenized as written. A token between words goes with the word after it."""
    check_text(text, "The document")
    sentences = _default_split(text) if splitter is None else _spacy_split(text, splitter)
    chars = np.array(list(chain.from_iterable(sentences)), np.int64).reshape(-1, 2)
    tokens, repaired = tokenize(probe, [text])
    ranges = tokens.tokens_of(Ragged.from_lengths(chars, [len(chars)])).values
    claimed = chosen_tokens(ranges, "all")
    size = len(tokens.ids.values)
    owners = np.full(size, len(chars))
    np.minimum.at(owners, claimed.values, claimed.rows)
    owners = np.minimum.accumulate(owners[::-1])[::-1]
    owners[owners == len(chars)] = claimed.rows.max(initial=NONE)
    word_ends = np.diff(owners, append=-1) != 0
    word_ends[claimed.values[claimed.values + 1 < ranges[claimed.rows, 1]]] = False
    return Document(
        text=text,
        words=[text[start:end] for start, end in chars.tolist()],
        word_chars=chars,
        word_sentences=np.repeat(np.arange(len(sentences)), lengths_of(sentences)),
        word_subwords=ranges,
        ids=tokens.ids.values,
        subword_words=owners,
        word_ends=word_ends,
        offsets=tokens.offsets.values,
        repaired=bool(repaired[0]),
    )


def _default_split(text: str) -> list[list[Any]]:
    """Each sentence's word spans. Only the splitter's cuts are used, so it can drop no text."""
    # The English rules add abbreviations to the sentence marks of every script.
    found = sentencex.get_sentence_boundaries("en", text)
    edges = sorted({0, len(text), *(sentence["end_index"] for sentence in found)})
    spans = ([word.span() for word in WORD.finditer(text, a, b)] for a, b in pairwise(edges))
    return [words for words in spans if words]


def _spacy_split(text: str, splitter: Any) -> list[list[Any]]:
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


def cut_points(
    sentence_ends: np.ndarray, word_ends: np.ndarray, room: int, overlap: int = 0
) -> np.ndarray:
    """Rows of (context start, start, end), from one flag a subword for each kind of end.

    A segment ends at the last sentence end that fits, else at the last word end, else where its
    room runs out. Its context is the whole words, up to `overlap` subwords, just before it.

    >>> cut_points(np.array([0, 1, 0, 0, 1], bool), np.ones(5, bool), room=4).tolist()
    [[0, 0, 2], [2, 2, 5]]
    """
    size = len(word_ends)
    sentences, words = (np.flatnonzero(np.r_[True, flags]) for flags in (sentence_ends, word_ends))
    words = np.append(words, size)
    rows, context, start = [], 0, 0
    while start < size:
        # Context gives way to the first new word, which it must never force to be cut.
        word_end = words[words.searchsorted(start, "right")]
        earliest = max(start - overlap, word_end - room, context)
        context = min(words[words.searchsorted(earliest)], start)
        limit = min(context + room, size)
        fitting = (ends[ends.searchsorted(limit, "right") - 1] for ends in (sentences, words))
        end = next((end for end in fitting if end > start), limit)
        rows.append((context, start, end))
        start = end
    return np.array(rows, np.int64).reshape(-1, 3)
