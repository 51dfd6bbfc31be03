"""What a field that was not read may hold, so that no input is left out in silence."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import regex

from toolkit.core.errors import InputError
from toolkit.core.example import Origin
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.records import values

# Under these names even one word is fed to a model.
_INPUT = re.compile(
    r"(^|_)(answer|chosen|completion|content|context|hypothesis|input|instruction|output|passage"
    r"|premise|prompt|query|question|rejected|response|sentence|summary|system|text|translation)"
    r"s?_?[12ab]?$"
)
_ANSWER = re.compile("(?i)answer|output|response|solution|target")
_SECOND = re.compile("(?i)context|hypothesis|passage|[2b]$")
_ABOUT = re.compile(r"(^|_)(id|idx|uid|uuid|url|uri|link|label|class|category|split|type|name)s?$")
_TAGS = re.compile(r"(^|_)(label|tag|ner|pos|upos)s?(_ids)?$")
_ONLY_OF_WORDS = ("ner_tags", "pos_tags", "upos")
_FOR_EACH_TOKEN = re.compile(r"mask|(input|token|type|position)_ids")
_CELL = re.compile(r"\[|\{(?!\{)")  # a list or a record in a table's cell, and no {{placeholder}}
_TAG = re.compile(r"[BIESLU]-.+")
# Four words in a row, or a run of a script that has no spaces.
_PROSE = regex.compile(
    r"(?:\p{L}[\p{M}\p{P}]{0,3}+\s++\p{P}?[\p{L}\p{M}'’-]*?){3}\p{L}"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{8}"
)
_PLAIN_PROSE = re.compile(" [a-z]++ [a-z]++ [a-z]++ [a-z]")  # most of that, and quicker to find
_PRODIGY_ACCEPTS = "answer", "accept"
_DEEPEST = 8
LOSS_SETTING = "a loss setting"
_LOSS = re.compile(r"(^|_)(loss|train|trainable|weight)(_|$)|^(label|mask)$")


def may_hold(name: str, value: Any, words: int, depth: int = 0) -> str:
    """One of "text", "spans", "tags", "numbers" and "records"; "" for an id, a URL or a class.

    `name` is in lower case, and `words` counts the record's words, if it has any.
    """
    if isinstance(value, str):
        return _in_string(name, value, words, depth)
    if value is None or isinstance(value, int | float):
        return ""
    if depth > _DEEPEST or not (isinstance(value, Mapping) or values.is_list(value)):
        return ""
    if values.are_spans(value):
        return "spans"
    if isinstance(value, Mapping):
        inner = (may_hold(str(key).lower(), x, words, depth + 1) for key, x in value.items())
        return "records" if any(inner) else "text" if _INPUT.search(name) and value else ""
    if not len(value):
        return ""
    if isinstance(value[0], str | Integral):
        if name in _ONLY_OF_WORDS or (words and (len(value) == words > 1 or _TAGS.search(name))):
            return "tags"
        if isinstance(value[0], Integral):
            counts_words = words and depth > 0  # as clusters of mentions do
            return "numbers" if counts_words or _FOR_EACH_TOKEN.search(name) else ""
        if any(isinstance(item, str) and _TAG.fullmatch(item) for item in value):
            return "tags"
    return next(filter(None, (may_hold(name, x, words, depth + 1) for x in value)), "")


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


def _in_string(name: str, value: str, words: int, depth: int) -> str:
    if not depth and _CELL.match(value):
        with suppress(InputError):
            return may_hold(name, values.parse_cell(value, name), words)
    if words and not depth and _TAGS.search(name):
        items = value.split()
        if len(items) == words > 1 or any(map(_TAG.fullmatch, items)):
            return "tags"
    if _ABOUT.search(name) or not value.strip() or (name, value) == _PRODIGY_ACCEPTS:
        return ""
    is_text = _PLAIN_PROSE.search(value, 0, 2000) or _INPUT.search(name)
    return "text" if is_text or _PROSE.search(value, 0, 2000) else ""


def unread_findings(origin: Origin) -> Iterator[Finding]:
    """A warning for each field that was not read and may matter."""
    for name, holds in origin.unread:
        if holds:
            message = _advice(name, holds)
            yield Finding("unread_field", "warning", message, Place(), cause=message)


def _advice(name: str, holds: str) -> str:
    field = {"text": "text", "spans": "spans", "tags": "labels"}.get(holds)
    if holds == "text" and _ANSWER.search(name):
        field = "completion"
    elif holds == "text" and _SECOND.search(name):
        field = "pair"
    reading = f'Read it with fields={{"{field}": "{name}"}}' if field else "Read it with convert="
    if holds == LOSS_SETTING:
        reading = 'Mark an answer that must not be trained with "label": false'
    return (
        f"The field {name!r} was not read, and may hold {holds}, so nothing here covers it. "
        f'{reading}, or set it aside with fields={{"{name}": None}}.'
    )
