"""Where words lie in a text."""

from collections.abc import Sequence
from itertools import accumulate

from toolkit.core.places import Span


def join_words(
    words: Sequence[str], space_after: Sequence[bool] | None = None
) -> tuple[str, list[int]]:
    """The text of the words, and where each starts. By default one space stands between them."""
    starts, start = [], 0
    if space_after is None:
        for word in words:
            starts.append(start)
            start += len(word) + 1
        return " ".join(words), starts
    spaced = [word + " " * bool(space) for word, space in zip(words, space_after, strict=True)]
    return "".join(spaced), list(accumulate(map(len, spaced), initial=0))[:-1]


def words_as_text(words: Sequence[str]) -> tuple[str, list[Span]]:
    """The words with a space between them, and each one's characters."""
    text, starts = join_words(words)
    return text, [(start, start + len(word)) for start, word in zip(starts, words, strict=True)]


def locate_words(words: Sequence[str], text: str) -> list[Span] | None:
    """Each word's characters, or None unless the words and white space spell the whole text."""
    spans, end = [], 0
    for word in words:
        start = text.find(word, end)
        if start != end and (start < 0 or not text[end:start].isspace()):
            return None
        end = start + len(word)
        spans.append((start, end))
    return None if text[end:].strip() else spans
