"""Relations between words: ranges of word numbers as characters, and the matrix by word."""

from collections.abc import Sequence

from toolkit.core.arguments import as_list, check_words, checked_spans, example_words, texts_of
from toolkit.core.errors import InputError
from toolkit.core.example import Example, Relation
from toolkit.core.words import locate_words, words_as_text


def with_words(example: Example, number: int) -> Example:
    """The example with its words' characters. A text with no words is parted at white space."""
    words, text = example_words(example), example.text
    if words is None:
        words = texts_of([example])[0].split()
    words = as_list(words, f"Example {number}", "a list of words")
    check_words([words], f"example {number}, list")
    if text is None:
        text, spans = words_as_text(words)
        return Example(text=text, words=words, word_spans=spans)
    own = example.word_spans or locate_words(words, text)
    if own is None:
        raise InputError(f"The words of example {number} do not spell its text. Give word_spans.")
    return Example(text=text, words=words, word_spans=own)


def in_characters(relations: Sequence[Relation], example: Example, number: int) -> list[Relation]:
    """From relations that count the example's words."""
    own, ends = example.word_spans or (), [span for x in relations for span in x[:2]]
    ranges = checked_spans([ends], [len(own)], "relation span", "word", first=number).values
    if (ranges[:, 0] == ranges[:, 1]).any():
        raise InputError(
            f"A relation of example {number} has a span with no word. The end is exclusive, so "
            "word 3 alone is (3, 4)."
        )
    return [
        ((own[a][0], own[b - 1][1]), (own[c][0], own[d - 1][1]), name)
        for (a, b), (c, d), name in relations
    ]
