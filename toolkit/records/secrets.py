"""What counts as a secret in a record, and the one decision on whether a record may be quoted.

Errors, warnings and the reports of checks go to logs and to other people. Each asks
`may_hold_secret` about the record that it speaks of. If the answer is yes, an error loses its
quotations through `withhold`, and a finding loses its details through `findings.withheld`.
"""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from toolkit.core.errors import InputError, without_quotations
from toolkit.core.example import BadRecord, Example, Origin
from toolkit.core.markers import MARKERS as MARKERS
from toolkit.core.markers import count_markers as count_markers
from toolkit.core.markers import resembles_marker
from toolkit.core.places import Span
from toolkit.records import values
from toolkit.records.chats import CHAT_NAMES
from toolkit.records.fields import ALL_NAMES, NAMES, plain_name

SECRET_FIELDS = ("spans", "privacy_mask")  # spans under other names are entities, or may be
# "markers" is the argument of `privacy_masks`, and "sensitive" is a column of its stored rows.
_SECRET_NAME = re.compile(r"(^|_)(markers|pii|privacy|secrets?|sensitive)(_|$)")
# Numbers under these names are known to mean something else.
_OTHER_NUMBERS = re.compile(
    r"(.*_)?(ids|labels|offset_mapping|(attention|loss|completion|assistant|tokens)_masks?)"
    r"|attention_runs|answers|clusters|mentions|relations|tokens|words|word_spans"
)
_OFFSET_NAME = re.compile(rf"(.*_)?({'|'.join(values.SPAN_STARTS)})s?")
_NO_TEXT = {"word_spans", "mentions", "clusters", "source", "line", "origin"}
_ROLES = ("system", "user", "assistant", "tool")
_KNOWN_NAMES = {*_ROLES, *MARKERS, *ALL_NAMES, *chain.from_iterable(ALL_NAMES.values())}
_EXCERPT = reprlib.Repr()
_EXCERPT.maxstring = _EXCERPT.maxother = 300
_EXCERPT.maxlist = _EXCERPT.maxdict = 20
_EXCERPT.maxlevel = 3
_DEEPEST = 8  # levels of nesting in which spans are looked for


def fed_parts(example: Example) -> tuple[object, ...]:
    """All of an example that may reach a model as text."""
    words = (example.words or example.sentences) if example.text is None else None
    chat = example.messages, example.tools, example.template_options
    return example.text, words, example.pair, example.completion, example.rejected, *chat


def _is_chat(example: Example) -> bool:
    return example.completion is not None or example.messages is not None


def secret_spans(example: Example) -> Sequence[Span]:
    """Its spans, unless they are entities: those have types, or relations between them."""
    are_entities = example.span_labels is not None or example.relations is not None
    if example.spans is None or (are_entities and not _is_chat(example)):
        return ()
    return example.spans


def unread_spans(example: Example) -> list[str]:
    """The record's fields that were not read, and may say where a secret is."""
    return [] if example.origin is None else _unread_spans(example.origin)


def _unread_spans(origin: Origin) -> list[str]:
    names = (name for name, holds in origin.unread if holds in ("spans", "numbers"))
    return [name for name in names if not _OTHER_NUMBERS.fullmatch(plain_name(name))]


def has_secret(example: Example) -> bool:
    """Whether the example surely marks a secret."""
    if any(count_markers(part) for part in fed_parts(example) if part is not None):
        return True
    if _is_chat(example) and any(x.lower() in SECRET_FIELDS for x in unread_spans(example)):
        return True
    return len(secret_spans(example)) > 0


def has_entities(example: Example) -> bool:
    """Spans with types are entities, and others secrets. With none, their field's name tells."""
    if example.spans is None or example.span_labels is None or example.completion is not None:
        return False
    name = dict(example.origin.fields).get("spans") if example.origin else None
    return len(example.span_labels) > 0 or name not in SECRET_FIELDS


def may_hold_secret(record: object, spans_key: object = None) -> bool:
    """Whether a text, a raw record, an example, or a list of those, seems to mark a secret.

    A secret's edges are unknown just where a record is faulty, so such a record is withheld whole.
    This rule is wider than the one that masks secrets, since withholding too much costs little.

    >>> [may_hold_secret(x) for x in ("4417</Sensitve>", {"where": [[0, 4]]}, "a sensitive topic")]
    [True, True, False]

    Args:
        spans_key: the caller's own name for a raw record's spans.
    """
    if isinstance(record, list | tuple):
        return any(may_hold_secret(x, spans_key) for x in record if type(x) is not int)
    if isinstance(record, Example) and _has_secret_field(record):
        return True
    if isinstance(record, Mapping) and _has_secret_key(record, spans_key):
        return True
    return is_marked(record)


def is_marked(value: object) -> bool:
    """Whether any text in the value holds a marker, or a misspelt one."""
    if isinstance(value, str):
        return resembles_marker(value)
    return resembles_marker(" ".join(x for x in _nested(value) if isinstance(x, str)))


def _nested(value: object) -> Iterator[object]:
    """The value and all that it holds, keys too. Each container is opened once, however deep."""
    waiting = [value]
    opened: dict[int, object] = {}
    while waiting:
        yield (item := waiting.pop())
        if item is None or isinstance(item, str | int) or id(item) in opened:
            continue
        opened[id(item)] = item
        if isinstance(item, Example):
            waiting += [x for name, x in vars(item).items() if name not in _NO_TEXT]
        elif isinstance(item, Mapping):
            waiting += [*item.keys(), *item.values()]
        elif isinstance(item, list | tuple):
            are_words = set(map(type, item)) == {str}
            waiting += [" ".join(item)] if are_words else reversed(item)
        elif isinstance(item, np.ndarray) and item.dtype.kind in "OU":
            waiting.append(item.tolist())


def _has_secret_field(example: Example) -> bool:
    if example.origin is not None and _names_a_secret(example.origin):
        return True
    if isinstance(example.tokenized, Mapping) and "sensitive" in example.tokenized:
        return True
    spans = example.spans
    if spans is None or (isinstance(spans, Sized) and len(spans) == 0):
        return False
    return example.messages is not None or not has_entities(example)


@lru_cache(maxsize=256)
def _names_a_secret(origin: Origin) -> bool:
    names = [name for _, name in origin.fields] + [name for name, _ in origin.unread]
    has_secret_name = any(_SECRET_NAME.search(plain_name(name)) for name in names)
    return has_secret_name or bool(_unread_spans(origin)) or is_marked(names)


def _has_secret_key(record: Mapping[Any, Any], spans_key: object) -> bool:
    if spans_key is not None and spans_key not in record:  # a path, which was not followed
        return True
    given = {plain_name(key): x for key, x in record.items() if not values.is_missing(x)}
    is_chat = not given.keys().isdisjoint([*CHAT_NAMES["messages"], *CHAT_NAMES["completion"]])
    for name, value in given.items():
        if _SECRET_NAME.search(name):
            return True
        is_read = name in NAMES["spans"] or (spans_key and name == plain_name(spans_key))
        if is_read or (name in ("label", "labels") and values.are_spans(value)):
            if is_chat or not _are_typed(value):
                return True
        elif _holds_offsets(name, value):
            return True
    return False


def _are_typed(spans: object) -> bool:
    with suppress(InputError, TypeError):
        listed = values.as_list(spans, "spans")
        return not any(isinstance(x, str) for x in listed) and values.span_types(listed) is not None
    return False


def _holds_offsets(name: str, value: object, depth: int = 0) -> bool:
    if _OTHER_NUMBERS.fullmatch(name) or depth > _DEEPEST:
        return False
    if _OFFSET_NAME.fullmatch(name) or values.are_spans(value):
        return True
    if isinstance(value, Mapping):
        return any(_holds_offsets(plain_name(key), x, depth + 1) for key, x in value.items())
    if isinstance(value, list | tuple):
        return any(_holds_offsets(name, x, depth + 1) for x in value if isinstance(x, Mapping))
    return False


def quotable(message: str, record: object, spans_key: object = None) -> str:
    """The message, which is about a record that may hold a secret, without its quotations.

    >>> quotable("The 'pin' quotes 'Bo', not 'Al'.", {"pin": "Bo"}).split(" Quotations")[0]
    "The 'pin' quotes (withheld), not (withheld)."
    """
    names = {*_KNOWN_NAMES, str(spans_key)}
    content = []
    for item in _nested(record):
        if isinstance(item, Mapping):
            names.update(key for key in item if isinstance(key, str) and key.isidentifier())
        elif isinstance(item, str | int | float) and item not in names:
            content.append(str(item))
        elif hasattr(item, "tolist"):
            content.append(str(item.tolist()))
    return without_quotations(message, names, " ".join(content))


def withhold(error: Exception, *records: object) -> None:
    """Take the quotations out of an error that is on its way up, if a record may hold a secret.

    The errors that led to it go too, since a traceback prints them.
    """
    if may_hold_secret(records):
        error.args = (quotable(str(error), records),)
        error.__cause__ = error.__context__ = None


@dataclass(frozen=True)
class PrivateRecord(BadRecord):
    """A bad record that may hold a secret. Only `private_message` has its cause's quotations."""

    private_message: str = field(default="", repr=False, compare=False)


def bad_record(
    record: object, source: str | None, line: int | None, cause: object, spans_key: object = None
) -> BadRecord:
    """Why this raw `record`, or example, cannot be used."""
    if may_hold_secret(record, spans_key):
        return PrivateRecord(source, line, quotable(str(cause), record, spans_key), str(cause))
    if isinstance(record, Example):  # its place is given beside its text
        record = replace(record, source=None, line=None)
    # Spans are known by their field's name, so a record with no names is not shown.
    text = _EXCERPT.repr(record) if isinstance(record, str | Mapping | Example) else ""
    return BadRecord(source, line, str(cause), text=text)
