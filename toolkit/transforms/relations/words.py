"""Relations between words: ranges of word numbers as characters, and the matrix by word."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolkit.core.arguments import as_list, check_words, checked_spans, example_words, is_listlike
from toolkit.core.errors import InputError
from toolkit.core.example import Example, Relation
from toolkit.core.ragged import lengths_of
from toolkit.core.words import locate_words, words_as_text
from toolkit.transforms.relations.checking import listed_relations


def with_words(item: Any, example: int) -> Example:
    """An example with its words' characters, from one, from words, or from a text with spaces."""
    text = item.text if isinstance(item, Example) else None if is_listlike(item) else item
    words = example_words(item) if isinstance(item, Example) else item if text is None else None
    if words is None:
        if not isinstance(text, str):
            raise InputError(f"Example {example} has no words. Give a list of words, or a text.")
        words = text.split()
    words = as_list(words, f"Example {example}", "a list of words")
    check_words([words], f"example {example}, list")
    if text is None:
        text, spans = words_as_text(words)
        return Example(text=text, words=words, word_spans=spans)
    own = getattr(item, "word_spans", None) or locate_words(words, text)
    if own is None:
        raise InputError(f"The words of example {example} do not spell its text. Give word_spans.")
    return Example(text=text, words=words, word_spans=own)


def in_characters(
    rows: Sequence[Sequence[Relation]], examples: Sequence[Example]
) -> list[list[Relation]]:
    ends = [[span for head, tail, _ in row for span in (head, tail)] for row in rows]
    spans = [example.word_spans or () for example in examples]
    ranges = checked_spans(ends, lengths_of(spans), "relation span", "word")
    for example, _ in ranges.where(ranges.values[:, 0] == ranges.values[:, 1]):
        raise InputError(
            f"A relation of example {example} has a span with no word. The end is exclusive, so "
            "word 3 alone is (3, 4)."
        )
    return [
        [
            ((own[a][0], own[b - 1][1]), (own[c][0], own[d - 1][1]), name)
            for (a, b), (c, d), name in row
        ]
        for row, own in zip(rows, spans, strict=True)
    ]


def counted_in_characters(example: Example) -> Example:
    """The same example, from one whose relations count words."""
    located = with_words(example, 0)
    (relations,) = in_characters([listed_relations(example.relations, 0)], [located])
    return replace(located, relations=relations)
