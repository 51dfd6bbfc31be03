"""Where words lie in a text."""

from collections.abc import Sequence

from toolkit.core.places import Span

# Scripts that are written without spaces, for a character class of the `regex` package.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def join_words(words: Sequence[str], space_after: Sequence[bool] | None = None) -> str:
    """The text of the words. By default one space stands between them."""
    if space_after is None:
        return " ".join(words)
    return "".join([x + " " * bool(space) for x, space in zip(words, space_after, strict=True)])


def words_as_text(words: Sequence[str]) -> tuple[str, list[Span]]:
    """The words with a space between them, and each one's characters.

    >>> words_as_text(["a", "heron"])
    ('a heron', [(0, 1), (2, 7)])
    """
    spans, end = [], -1
    for word in words:
        spans.append((end + 1, end := end + 1 + len(word)))
    return join_words(words), spans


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
