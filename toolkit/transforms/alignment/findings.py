"""Whether a sentence's annotations make sense: the order of its tags, and where its words lie."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from toolkit.core.errors import brief
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.core.tags import illegal_tags

Locate = Callable[[int], Place]
_BRACKET = re.compile("-[LR][RSC]B-")  # as the Penn Treebank spells them
_LONGEST_WORD = 4  # in parts between spaces, as Vietnamese has them


def tag_findings(
    words: Sequence[str], tags: Sequence[Any], strictness: int, locate: Locate
) -> Iterator[Finding]:
    numbers = [number for number, tag in enumerate(tags) if isinstance(tag, str)]
    for position, fault in illegal_tags([tags[number] for number in numbers], strictness):
        word = numbers[position]
        message = (
            f"Word {word}, {brief(words[word])}, has the tag {tags[word]!r}, which {fault}. Other "
            "tags here follow a scheme that forbids that, so it marks no entity. Correct it."
        )
        yield Finding("illegal_tags", "warning", message, locate(word))


def misplaced_words(
    text: str, words: Sequence[str], spans: Sequence[Sequence[int]], locate: Locate
) -> Iterator[Finding]:
    """Words may share characters, as "in" and "dem" do in "im", and quotes may be rewritten."""
    for number, (word, span) in enumerate(zip(words, spans, strict=True)):
        written = text[span[0] : span[1]]
        if written == word or spans[max(number - 1, 0) : number + 2].count(span) > 1:
            continue
        if _letters(written) != _letters(_BRACKET.sub("", word)) or (
            word.strip() and not written.strip()
        ):
            message = (
                f"Word {number}, {brief(word)}, has the span {tuple(span)}, where the text has "
                f"{brief(written)}. Correct word_spans; the end is exclusive."
            )
            yield Finding("word_misplaced", "warning", message, locate(number))


def pairs_as_words(sentences: Sequence[Sequence[str]]) -> Iterator[Finding]:
    """A word may hold spaces, as "New York" does, but not as many as a sentence."""
    for row, words in enumerate(sentences):
        if len(words) == 2 and max(len(word.split()) for word in words) > _LONGEST_WORD:
            message = (
                f"{brief(words[0])} and {brief(words[1])} were taken as two words of one text, "
                "with no separator and no type ids. For a pair of texts, use tk.encode_pairs."
            )
            yield Finding("pair_as_words", "warning", message, Place(row))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
