"""Whether annotated spans begin and end where tokens do, and where people would put them."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import regex

from toolkit.core.errors import brief
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span
from toolkit.core.words import UNSPACED, UTF16_ADVICE, from_utf16

# Korean has spaces, but writes particles on to a name.
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}]]"
_JOINED = regex.compile(rf"{_LETTER}{{2}}|[\p{{L}}\p{{M}}]\p{{M}}", regex.V1)


def trimmed(text: str, start: int, end: int) -> Span:
    """The span without white space at its edges.

    >>> trimmed("a heron ", 1, 8)
    (2, 7)
    """
    written = text[start:end]
    start += len(written) - len(written.lstrip())
    return start, start + len(written.strip())


def cut_token(text: str, span: Span, covered: Span, word_edges: Collection[int] = ()) -> str:
    """A message if the span's tokens, whose characters are `covered`, hold more than it does."""
    start, end = trimmed(text, *span)
    first, last = trimmed(text, *covered)
    if (first < start and start not in word_edges) or (last > end and end not in word_edges):
        return (
            f"{brief(text[start:end])} ({span[0]} to {span[1]}) has an edge inside a token, so it "
            f"takes all of {brief(text[first:last])}. Check its offsets; the end is exclusive."
        )
    return ""


def utf16_findings(text: str, spans: Sequence[Sequence[int]], example: int) -> Iterator[Finding]:
    """Spans that lie oddly in the text, and would all lie well if they counted UTF-16 units."""
    if not len(spans) or (converted := from_utf16(text)) is None:
        return
    odd = [(start, end) for start, end in spans if not _is_whole(text, start, end)]
    if odd and all(_is_whole(text, converted(start), converted(end)) for start, end in spans):
        start, end = odd[0]
        meant = text[converted(start) : converted(end)]
        message = f"A span holds {brief(text[start:end])}, where {brief(meant)} may be meant."
        place = Place(example, (start, end))
        yield Finding("utf16_offsets", "warning", f"{message} {UTF16_ADVICE}", place)


def _is_whole(text: str, start: int, end: int) -> bool:
    is_trimmed = trimmed(text, start, end) == (start, end)
    return is_trimmed and not in_a_word(text, start) and not in_a_word(text, end)


def in_a_word(text: str, edge: int) -> bool:
    """Whether letters or digits lie on both sides. In a script with no spaces each stands alone.

    >>> in_a_word("heron", 4), in_a_word("a heron", 2), in_a_word("北京", 1)
    (True, False, False)
    """
    return edge > 0 and _JOINED.match(text, edge - 1) is not None


def word_starts(text: str, token_starts: np.ndarray) -> np.ndarray:
    """For each token, whether it begins a word. The later bytes of a character begin none."""
    begins = np.array([not in_a_word(text, start) for start in token_starts.tolist()], bool)
    return begins & (np.diff(token_starts, prepend=-1) != 0)
