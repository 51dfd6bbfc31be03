"""What counts as a secret in an example, and which records a report must therefore not quote."""

import re
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from functools import lru_cache
from typing import Any

from toolkit.core.errors import InputError, resembles_marker
from toolkit.core.example import BadRecord, Example, Origin
from toolkit.core.places import Span
from toolkit.records import values
from toolkit.records.chats import CHAT_NAMES
from toolkit.records.fields import NAMES, plain_name

MARKERS = "<sensitive>", "</sensitive>"
SECRET_FIELDS = ("spans", "privacy_mask")  # spans under other names are entities, or may be
_MARKER = re.compile("|".join(MARKERS), re.IGNORECASE)
_ALWAYS_SECRET = {"privacy_mask", "sensitive"}  # spans whatever their types, and a stored column
_NO_TEXT = {"word_spans", "mentions", "clusters", "line", "origin"}


def count_markers(value: object) -> int:
    """How many markers a text holds, or any nesting of texts.

    >>> count_markers([{"role": "user", "content": "I am <sensitive>Bo</sensitive>"}])
    2
    """
    text = "" if value is None else str(value)
    return len(_MARKER.findall(text)) if "<" in text else 0


def fed_parts(example: Example) -> tuple[object, ...]:
    """All of an example that may reach a model as text."""
    x, words = example, None
    if x.text is None:
        words = x.words or x.sentences
    return x.text, words, x.pair, x.messages, x.completion, x.rejected, x.tools, x.template_options


def secret_spans(example: Example) -> Sequence[Span]:
    """Its spans, unless they are entities: those have types, or relations between them."""
    is_chat = example.completion is not None or example.messages is not None
    are_entities = example.span_labels is not None or example.relations is not None
    return () if example.spans is None or (are_entities and not is_chat) else example.spans


def unread_spans(example: Example) -> list[str]:
    """The record's fields that hold spans and were not read."""
    unread = example.origin.unread if example.origin else ()
    return [name for name, holds in unread if holds == "spans"]


def has_secret(example: Example) -> bool:
    is_marked = any(count_markers(part) for part in fed_parts(example) if part is not None)
    is_chat = example.completion is not None or example.messages is not None
    beside_a_chat = is_chat and any(x.lower() in SECRET_FIELDS for x in unread_spans(example))
    return is_marked or beside_a_chat or len(secret_spans(example)) > 0


def has_entities(example: Example) -> bool:
    """Spans with types are entities, and others secrets. With none, their field's name tells."""
    if example.spans is None or example.span_labels is None or example.completion is not None:
        return False
    field = dict(example.origin.fields).get("spans") if example.origin else None
    return len(example.span_labels) > 0 or field not in SECRET_FIELDS


def may_hold_secret(record: Any, spans_key: object = None) -> bool:
    """Whether an example, a raw record or a text marks a secret, or seems meant to.

    Reports go to logs and other people, and a secret's edges are unknown just where a record is
    faulty, so such a record is withheld whole. This rule is wider than the one that masks secrets:
    withholding too much costs little.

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
