"""A document's mentions and clusters, in word numbers. Typed character spans become mentions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from toolkit.algorithms.spans import count_letters, covered_characters, overlapping
from toolkit.core.arguments import as_list, checked_spans
from toolkit.core.errors import brief
from toolkit.core.example import Example
from toolkit.core.places import Span
from toolkit.records.secrets import secret_spans

Clusters = list[list[Span]]


@dataclass(frozen=True)
class Mentions:
    """What a document's annotation says.

    Attributes:
        words: each mention's range of words. It is empty for a span that covers no word.
        clusters: the mentions that refer to one thing, if that is known.
        types: each mention's type, where the mentions were typed spans.
        faults: for each span that is no run of whole words, its finding's kind, its message and
            the words that it was given.
    """

    words: Sequence[Span] = ()
    clusters: Clusters | None = None
    types: Sequence[str] = ()
    faults: Sequence[tuple[str, str, Span]] = ()

    def clusters_or_singletons(self) -> Clusters:
        if self.clusters is not None:
            return self.clusters
        return [[mention] for mention in self.distinct()]

    def distinct(self) -> list[Span]:
        """Each mention that has a word, once, also if only a cluster lists it."""
        mentions = dict.fromkeys(chain(self.words, *self.clusters or ()))
        return [(start, end) for start, end in mentions if start < end]


NO_MENTIONS = Mentions()


def read_mentions(
    parts: Sequence[Example], given: object, text: str, word_chars: np.ndarray, number: int
) -> Mentions:
    """The `given` mentions, or else the example's, or else its clusters', or else its spans.

    `text` and `word_chars` are those of document `number`, which was read from the `parts`.
    """
    clusters = None
    if parts:
        given = parts[0].mentions if given is None else given
        if parts[0].clusters is not None:
            clusters = checked_clusters(parts[0].clusters, len(word_chars), number)
    if given is not None:
        return Mentions(_checked(as_list(given, "mentions"), len(word_chars), number), clusters)
    if clusters is not None:
        return Mentions(sorted(chain.from_iterable(clusters)), clusters)
    if any(map(has_typed_spans, parts)):
        return _from_spans(parts, text, word_chars, number)
    return NO_MENTIONS


def has_typed_spans(example: Example) -> bool:
    return example.spans is not None and len(example.spans) > len(secret_spans(example))


def checked_clusters(given: object, word_count: int, number: int) -> Clusters:
    """The clusters of document `number`, as plain lists."""
    listed = as_list(given, "clusters", "a list with each cluster's mentions")
    clusters = [as_list(cluster, "A cluster", "a list of (start, end) pairs") for cluster in listed]
    mentions = iter(_checked(list(chain.from_iterable(clusters)), word_count, number))
    return [[next(mentions) for _ in cluster] for cluster in clusters]


def _checked(mentions: list[object], word_count: int, number: int) -> list[Span]:
    spans = checked_spans([mentions], [word_count], "mention", "word", number)
    starts, ends = spans.values.T.tolist()
    return list(zip(starts, ends, strict=True))


def _from_spans(
    parts: Sequence[Example], text: str, word_chars: np.ndarray, number: int
) -> Mentions:
    """Each span takes the words that it touches."""
    mentions: list[Span] = []
    types: list[str] = []
    faults = []
    end = 0
    for part in parts:
        first = end
        words = part.words or list(chain.from_iterable(part.sentences or ()))
        end = first + len(words) if len(parts) > 1 else len(word_chars)
        if not has_typed_spans(part):
            continue
        own_text, own_chars = _words_in_text(part, text, word_chars[first:end])
        spans = checked_spans([part.spans or ()], [len(own_text)], "span", "character", number)
        ranges = overlapping(own_chars, np.ones(len(own_chars), bool), spans.values)
        covered = covered_characters(own_chars, ranges)
        letters = count_letters(own_text)
        is_exact = (letters[covered] == letters[spans.values]).all(1) & (ranges[:, 1] > 0)
        placed = list(map(tuple, (ranges + first).tolist()))
        for index in np.flatnonzero(~is_exact).tolist():
            kind, message = _fault(own_text, spans.values[index], covered[index])
            faults.append((kind, message, placed[index]))
        mentions += placed
        types += map(str, part.span_labels or [""] * len(placed))
    return Mentions(mentions, None, types, faults)


def _words_in_text(part: Example, text: str, word_chars: np.ndarray) -> tuple[str, np.ndarray]:
    """The text that an example's spans count in, and where its words lie in that text.

    `word_chars` are its words' characters in the `text` of its document.
    """
    if part.text is not None and part.word_spans is not None:
        return part.text, np.array(part.word_spans, np.int64).reshape(-1, 2)
    if part.words is None and part.sentences is None:
        return text, word_chars
    start = word_chars[:1, 0].sum()
    joined = text[start : word_chars[-1:, 1].sum()]
    if part.text in (None, joined):
        return joined, word_chars - start
    return part.text or "", word_chars[:0]


def _fault(text: str, span: np.ndarray, covered: np.ndarray) -> tuple[str, str]:
    start, end = span.tolist()
    subject = f"The span {brief(text[start:end])} (characters {start} to {end})"
    if covered[0] == covered[1]:
        advice = "Check its offsets, and give word_spans with words that are given."
        return "span_lost", f"{subject} covers no word, so it is no mention. {advice}"
    widened = brief(text[covered[0] : covered[1]])
    return "span_cuts_token", (
        f"{subject} has an edge inside a word, so its mention is {widened}. Check its offsets, or "
        "give a splitter that cuts the word there."
    )
