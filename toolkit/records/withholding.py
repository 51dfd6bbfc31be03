"""Which records a report must not quote, since its files and messages go to logs and other people.

A secret's edges are unknown just where a record is faulty, so a record is withheld whole. The rule
is wider than the one that masks secrets: withholding too much costs little.
"""

from collections.abc import Mapping, Sized
from contextlib import suppress
from functools import lru_cache
from typing import Any

from toolkit.core.errors import InputError, resembles_marker
from toolkit.core.example import BadRecord, Example, Origin
from toolkit.records import values
from toolkit.records.chats import CHAT_NAMES
from toolkit.records.fields import NAMES, plain_name
from toolkit.records.secrets import SECRET_FIELDS, has_entities

_ALWAYS_SECRET = {"privacy_mask", "sensitive"}  # spans whatever their types, and a stored column
_NO_TEXT = {"word_spans", "mentions", "clusters", "line", "origin"}


def may_hold_secret(record: Any, spans_key: object = None) -> bool:
    """Whether an example, a raw record or a text marks a secret, or seems meant to.

    >>> [may_hold_secret(x) for x in ("4417</Sensitve>", {"spans": [[0, 4]]}, "a sensitive topic")]
    [True, True, False]

    Args:
        spans_key: the caller's own name for a raw record's spans.
    """
    if isinstance(record, Example):
        if _has_secret_field(record):
            return True
        record = [x for name, x in vars(record).items() if x is not None and name not in _NO_TEXT]
    elif isinstance(record, Mapping) and _has_secret_key(record, spans_key):
        return True
    return resembles_marker(str(record))


def _has_secret_field(example: Example) -> bool:
    spans, ids = example.spans, example.tokenized
    has_spans = spans is not None and not (isinstance(spans, Sized) and len(spans) == 0)
    return (
        (example.origin is not None and _names_a_secret(example.origin))
        or (isinstance(ids, Mapping) and "sensitive" in ids)
        or (has_spans and (example.messages is not None or not has_entities(example)))
    )


@lru_cache(maxsize=256)
def _names_a_secret(origin: Origin) -> bool:
    names = {plain_name(x) for _, x in origin.fields} | {plain_name(x) for x, _ in origin.unread}
    has_spans = any(
        plain_name(x) in SECRET_FIELDS and holds == "spans" for x, holds in origin.unread
    )
    return has_spans or bool(names & _ALWAYS_SECRET) or resembles_marker(str(origin))


def _has_secret_key(record: Mapping[Any, Any], spans_key: object) -> bool:
    given = {plain_name(key): x for key, x in record.items() if not values.is_missing(x)}
    is_chat = any(not given.keys().isdisjoint(CHAT_NAMES[x]) for x in ("messages", "completion"))
    spans = [given[x] for x in given.keys() & {*NAMES["spans"], plain_name(spans_key)}]
    spans += [given[x] for x in given.keys() & {"label", "labels"} if values.are_spans(given[x])]
    if spans_key is not None and spans_key not in record:  # a path, which was not followed
        return True
    return bool(given.keys() & _ALWAYS_SECRET) or any(is_chat or not _are_typed(x) for x in spans)


def _are_typed(spans: Any) -> bool:
    with suppress(InputError, TypeError):
        listed = values.as_list(spans, "spans")
        return not any(isinstance(x, str) for x in listed) and values.span_types(listed) is not None
    return False


class PrivateRecord(BadRecord):
    """A bad record whose message may quote a secret. It is for the caller's eyes alone."""


def bad_record(
    record: Any, source: str | None, line: int | None, cause: object, spans_key: object = None
) -> BadRecord:
    """Why this raw `record`, or example, cannot be used."""
    is_private = may_hold_secret(record, spans_key)
    return (PrivateRecord if is_private else BadRecord)(source, line, str(cause))
