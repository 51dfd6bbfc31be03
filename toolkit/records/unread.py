"""What a field that was not read may hold, so that no input is left out in silence.

A field is judged by its name and its structure. How long its text is says nothing.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from toolkit.core.errors import InputError
from toolkit.core.example import Origin
from toolkit.core.findings import Finding
from toolkit.core.markers import resembles_marker
from toolkit.core.places import Place
from toolkit.core.types import Message
from toolkit.records import values
from toolkit.records.messages import holds_messages

LOSS_SETTING = "a loss setting"

# Names of text that is fed to a model: an answer, a second text, or any other input.
_ANSWER = "answer|completion|highlight|output|reply|response|solution|summary|target|translation"
_SECOND = "context|hypothesis|passage|premise|query|question"
_OTHER_INPUT = (
    "article|body|choice|chosen|content|document|ending|history|input|instruction|message|neg"
    "|negative|option|paragraph|positive|prompt|rationale|reasoning|rejected|review|sent|sentence"
    "|system|text|thinking"
)
_INPUT = re.compile(rf"(^|_)({_ANSWER}|{_SECOND}|{_OTHER_INPUT})s?_?[0-9ab]?$")
_NAMES_AN_ANSWER = re.compile(_ANSWER)
_NAMES_A_SECOND = re.compile(rf"{_SECOND}|(2|_b)$")
_NAMES_A_CLASS = ("target", "positive", "negative", "neg")  # where they hold a number
# Names of what describes a record.
_ABOUT = re.compile(
    r"(^|_)(id|idx|uid|uuid|url|uri|link|label|class|category|split|type|name|tag|size|shape"
    r"|score|vote|count|page|year|time)s?$"
)
_NOTE = re.compile(r"(^|_)(note|remark|comment|title|source|author|file|url)s?$|(^|_)id$|^unnamed")
# Names of annotations, whatever their values.
_SPANS = re.compile(
    r"(^|_)(spans|entities|mentions|clusters|privacy_mask|pii|offsets|secrets?)$"
    r"|^(pii|privacy|secret|sensitive)_(?!.*(level|policy|type|class|category|label|score|id)s?$)"
)
_RELATIONS = re.compile(r"(^|_)(relations|triples|triplets)$")
_ONLY_OF_WORDS = ("ner_tags", "pos_tags", "upos", "ner")
# Names of annotations, if their values fit the record.
_OFFSET = re.compile(
    r"(^|_|char|span|token|word)(start|begin|end)s?"
    r"(_?(char|byte|token|word|pos|position|idx|index)s?)?_?\d*$"
    r"|(offsets?|spans?|positions|indices|indexes|boundaries|pii)$"
)
_TAGS = re.compile(r"(^|_)(label|tag|ner|pos|upos)s?(_ids)?$")
_FOR_EACH_TOKEN = re.compile(r"mask|(input|token|type|position)_ids")
_LOSS = re.compile(r"(^|_)(loss|train|trainable|weight)(_|$)|^(label|mask)$")

_CELL = re.compile(r"\[|\{(?!\{)")  # a list or a record in a table's cell, and no {{placeholder}}
_PAIR = re.compile(r"\((\d{1,9}), ?(\d{1,9})\)")  # as Python prints one span
_OFFSETS = re.compile(r"(\d{1,9})(\.0|[-:]\d+)?([;,\s]++\d++([-:]\d++)?)*+")  # "4" or "4-8;10-12"
_TAG = re.compile(r"[BIESLU]-.+")
_PRODIGY_ACCEPTS = "answer", "accept"
_DEEPEST = 8


class Extent(NamedTuple):
    """How much there is for a record's annotations to count: its words, and its characters."""

    words: int
    characters: int


def may_hold(name: str, value: Any, extent: Extent, depth: int = 0) -> str:
    """One of the values of `Origin.unread`; "" for an id, a note, a source or a class.

    `name` is in lower case.

    >>> fields = {"source": "The New York Times", "answer": "No", "pin_start": 4, "pin": [4, 8]}
    >>> [may_hold(name, value, Extent(0, 11)) for name, value in fields.items()]
    ['', 'text', 'spans', 'spans']
    """
    if isinstance(value, str):
        return _in_string(name, value, extent, depth)
    if isinstance(value, int | Real):
        return "spans" if _names_offsets(name) and _is_offset(value, extent) else ""
    is_group = isinstance(value, Mapping) or values.is_list(value)
    if not is_group or not len(value) or depth > _DEEPEST:
        return ""
    if values.are_spans(value):
        return "spans"
    if isinstance(value, Mapping):
        holds = _in_mapping(name, value, extent, depth)
    else:
        holds = _in_list(name, value, extent, depth)
    return holds if holds == "spans" else _annotation_named(name) or holds


def _in_string(name: str, value: str, extent: Extent, depth: int) -> str:
    if not value.isalnum() and resembles_marker(value):
        return "spans"
    if not depth and _CELL.match(value):
        with suppress(InputError):
            return may_hold(name, values.parse_cell(value, name), extent)
    if value.startswith("(") and (pair := _PAIR.fullmatch(value)):
        return may_hold(name, [int(pair[1]), int(pair[2])], extent, depth)
    if _names_offsets(name) and (numbers := _OFFSETS.fullmatch(value)):
        return "spans" if _is_offset(int(numbers[1]), extent) else ""
    if extent.words and not depth and _TAGS.search(name):
        items = value.split()
        if len(items) == extent.words > 1 or any(map(_TAG.fullmatch, items)):
            return "tags"
    holds = _kind_named(name)
    if not holds or not value.strip() or (name, value) == _PRODIGY_ACCEPTS:
        return ""
    is_number = value.replace(".", "", 1).isdecimal()
    if holds == "text":
        return "" if is_number and name in _NAMES_A_CLASS else holds
    return "" if is_number or values.as_flag(value) is not None else holds


# Each record of a corpus has the same few names, so the answers on them are kept.
@lru_cache(maxsize=1024)
def _kind_named(name: str) -> str:
    return _annotation_named(name) or ("text" if _INPUT.search(name) else "")


@lru_cache(maxsize=1024)
def _names_offsets(name: str) -> bool:
    return _OFFSET.search(name) is not None


def _annotation_named(name: str) -> str:
    if _SPANS.search(name):
        return "spans"
    if _RELATIONS.search(name):
        return "relations"
    return "tags" if name in _ONLY_OF_WORDS else ""


def _in_mapping(name: str, value: Mapping[Any, Any], extent: Extent, depth: int) -> str:
    inner = _gravest(may_hold(str(key).lower(), x, extent, depth + 1) for key, x in value.items())
    if inner == "spans":
        return inner
    if values.names_both_ends(value):
        return "relations"
    if inner:
        return "records"
    return "text" if _INPUT.search(name) else ""


def _in_list(name: str, items: Sequence[Any], extent: Extent, depth: int) -> str:
    first = items[0]
    if isinstance(first, Real) and _are_offsets(name, items, extent, depth):
        return "spans"
    if isinstance(first, str) and resembles_marker(" ".join(map(str, items))):
        return "spans"
    # A table with a word in each row repeats a sentence's source for each of its words.
    is_one_a_word = len(items) == extent.words > 1 and not _NOTE.search(name)
    if extent.words and isinstance(first, str | Integral) and (is_one_a_word or _TAGS.search(name)):
        return "tags"
    if isinstance(first, Real):
        counts_words = extent.words and depth > 0  # as clusters of mentions do
        is_input = counts_words or _FOR_EACH_TOKEN.search(name)
        return "numbers" if is_input and isinstance(first, Integral) else ""
    if isinstance(first, str):
        if any(isinstance(item, str) and _TAG.fullmatch(item) for item in items):
            return "tags"
        if name == "pos":  # the positive passages of data for retrieval
            return "text"
    inner = _gravest(may_hold(name, item, extent, depth + 1) for item in items)
    return inner or ("records" if holds_messages(items) else "")


def _are_offsets(name: str, numbers: Sequence[Any], extent: Extent, depth: int) -> bool:
    """Whether these are a column of offsets, or one span: a start, an end and perhaps a class."""
    if _names_offsets(name):
        return any(_is_offset(number, extent) for number in numbers)
    is_one_span = len(numbers) == 2 or (len(numbers) == 3 and depth > 0)
    if not is_one_span or _ABOUT.search(name) or _TAGS.search(name) or _FOR_EACH_TOKEN.search(name):
        return False
    start, end = numbers[:2]
    return _is_offset(start, extent) and _is_offset(end, extent) and start < end


def _is_offset(value: Any, extent: Extent) -> bool:
    number = values.whole_number(value)
    return number is not None and extent.characters > 0 and 0 <= number <= extent.characters


def _gravest(kinds: Iterable[str]) -> str:
    """Spans may mark secrets, so they go before any other kind."""
    found = list(filter(None, kinds))
    return "spans" if "spans" in found else next(iter(found), "")


def are_word_tags(labels: Any) -> bool:
    """Whether the labels beside a text are one tag for each word, and not the text's classes."""
    with suppress(InputError):
        items = values.as_list(labels, "labels")
        return len(items) > 0 and all(x == "O" or _TAG.fullmatch(str(x)) for x in items)
    return False


def sets_loss(name: str, value: Any) -> bool:
    """Whether this field, in a chat, seems to say that some of it is to be learned less or not."""
    if not _LOSS.search(name) or values.is_missing(value):
        return False
    if values.is_list(value):
        return name != "label"
    if name == "label":  # most often a class, but 0 may mean an undesirable answer
        return value in (0, "0")
    return value in ("0", "false") or (isinstance(value, Real) and value != 1)


def likely_field(name: str, holds: str, messages: Sequence[Message] | None) -> str | None:
    """The field that an unread one seems meant as, in an example that may have `messages`."""
    if holds == "relations" or _RELATIONS.search(name):
        return "relations"
    if holds == "spans":
        return "mentions" if "mention" in name else "spans"
    if holds != "text":
        return "labels" if holds == "tags" else None
    if _NAMES_AN_ANSWER.search(name):
        is_answered = bool(messages and messages[-1]["role"] == "assistant")
        return None if is_answered else "completion"
    if "system" in name:
        return "system"
    if messages is not None:
        return None
    return "pair" if _NAMES_A_SECOND.search(name) else "text"


def unread_findings(origin: Origin) -> Iterator[Finding]:
    """A warning for each field that was not read and may matter."""
    readable = dict(origin.readable)
    for name, holds in origin.unread:
        if holds:
            message = _advice(name, holds, readable.get(name))
            yield Finding("unread_field", "warning", message, Place(), cause=message)


def _advice(name: str, holds: str, field: str | None) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    if holds == LOSS_SETTING:
        reading = 'Mark an answer that must not be trained with "label": false'
    elif field:
        reading = f'Read it with fields={{"{field}": {quoted}}}'
    else:
        reading = "Read it with convert="
    return (
        f"The field {name!r} was not read, and may hold {holds}, so nothing here covers it. "
        f"{reading}, or set it aside with fields={{{quoted}: None}}."
    )
