"""Reading pairs of texts, and answers in the shapes that data sets give them."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from toolkit.core.arguments import as_batch, as_list, check_text, for_each, is_span, texts_of
from toolkit.core.errors import InputError, brief
from toolkit.core.relations import quoted_answers


class Answer(NamedTuple):
    start: int
    end: int
    quote: str | None  # its text, if that was given

    def as_given(self) -> Any:
        return self[:2] if self.quote is None else {"text": self.quote, "answer_start": self.start}


def read_pairs(first: Any, second: Any) -> tuple[list[Any], bool, list[str], list[str]]:
    """The items as given, whether there was one, and each one's two texts."""
    items, single = as_batch(first, "first")
    if second is None and all(isinstance(x, list | tuple) and len(x) == 2 for x in items):
        items, second = [x[0] for x in items], [x[1] for x in items]
    elif single and not isinstance(second, str | None):  # one query, and many passages
        second = as_list(second, "second")
        items, single = items * len(second), False
    elif isinstance(second, str) and not single:  # many questions about one context
        second = [second] * len(items)
    seconds = (
        for_each(items, single, "pair", None)
        if second is None
        else for_each([None] * len(items), single, "second", second)
    )
    for number, text in enumerate(seconds):
        if text is None:
            raise InputError(
                f"Example {number} has no second text. Pass second=, or give it a pair."
            )
        if not (isinstance(text, str) and text.isascii()):
            check_text(text, f"The second text of example {number}")
    return items, single, texts_of(items), seconds


def read_answers(items: Sequence[Any], single: bool, given: Any) -> list[Sequence[Answer]] | None:
    """Each example's answers; None if no example has any."""
    rows = for_each(items, single, "answers", given)
    if all(row is None for row in rows):
        return None
    return [_answers(row, number) for number, row in enumerate(rows)]


def _answers(row: Any, example: int) -> list[Answer]:
    listed = [] if row is None else [row] if is_span(row) else quoted_answers(row)
    answers = as_list(listed, f"answers of example {example}", "a list of (start, end)")
    return [_answer(answer, example) for answer in answers]


def _answer(given: Any, example: int) -> Answer:
    if isinstance(given, Mapping):
        start, quote = given.get("answer_start"), given.get("text")
        if isinstance(start, Integral) and isinstance(quote, str):
            return Answer(int(start), int(start) + len(quote), quote)
    elif is_span(given):
        return Answer(int(given[0]), int(given[1]), None)
    raise InputError(
        f"Example {example} has the answer {brief(given)}. Give (start, end) in the second "
        "text's characters, or SQuAD's 'text' and 'answer_start'."
    )
