"""What counts as a secret in an example, whichever transform it is given to."""

import re
from collections.abc import Sequence

from toolkit.core.example import Example
from toolkit.core.places import Span

MARKERS = "<sensitive>", "</sensitive>"
SECRET_FIELDS = ("spans", "privacy_mask")  # spans under other names are entities, or may be
_MARKER = re.compile("|".join(MARKERS), re.IGNORECASE)


def count_markers(value: object) -> int:
    """How many markers a text holds, or any nesting of texts.

    >>> count_markers([{"role": "user", "content": "I am <sensitive>Bo</sensitive>"}])
    2
    """
    return 0 if value is None else len(_MARKER.findall(str(value)))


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
