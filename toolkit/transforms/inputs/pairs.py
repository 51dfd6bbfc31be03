"""The input of `encode_pairs`: each example's two texts, and its answers."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from toolkit.core.arguments import as_list, check_text, given_or_own, is_span, texts_of
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.records.transform_input import one_or_many
from toolkit.records.values import quoted_answers


class Answer(NamedTuple):
    start: int
    end: int
    quote: str | None  # its text, if that was given


def listed_pairs(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    """The first texts. One text on either side is paired with each of the other's."""
    items, single = one_or_many(arguments["first"], "first")
    second = arguments["second"]
    if second is None and items and all(_is_two_texts(item) for item in items):
        arguments["second"] = [pair[1] for pair in items]
        items = [pair[0] for pair in items]
    elif single and not isinstance(second, str | None):  # one query, and many passages
        arguments["second"] = as_list(second, "second")
        items = items * len(arguments["second"])
        single = False
    elif isinstance(second, str) and not single:  # many questions about one context
        arguments["second"] = [second] * len(items)
    return items, single


def _is_two_texts(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and not isinstance(item[1], Mapping)


def read_pairs(examples: Sequence[Example], second: Any) -> tuple[list[str], list[str]]:
    """Each example's two texts."""
    seconds = given_or_own(second, examples, "pair")
    for number, text in enumerate(seconds):
        if text is None:
            raise InputError(
                f"Example {number} has no second text. Pass second=, or give it a pair."
            )
        if not (isinstance(text, str) and text.isascii()):
            check_text(text, f"The second text of example {number}")
    return texts_of(examples), seconds


def read_answers(examples: Sequence[Example], given: Any) -> list[Sequence[Answer]] | None:
    """Each example's answers; None if none were given, and no example has any."""
    rows = given_or_own(given, examples, "answers")
    if given is None and all(row is None for row in rows):
        return None
    return [_answers(row, number) for number, row in enumerate(rows)]


def _answers(row: Any, example: int) -> list[Answer]:
    if row is None:
        return []
    listed = [row] if is_span(row) else quoted_answers(row)
    answers = as_list(listed, f"answers of example {example}", "a list of (start, end)")
    return [_answer(answer, example) for answer in answers]


def _answer(given: Any, example: int) -> Answer:
    if isinstance(given, Mapping):
        start = given.get("answer_start")
        quote = given.get("text")
        if isinstance(start, Integral) and isinstance(quote, str):
            return Answer(int(start), int(start) + len(quote), quote)
    elif is_span(given):
        return Answer(int(given[0]), int(given[1]), None)
    raise InputError(
        f"Example {example} has the answer {brief(given)}. Give (start, end) in the second "
        "text's characters, or SQuAD's 'text' and 'answer_start'."
    )
