"""The ways in which a secret that was meant to be hidden may be left public."""

import re
from collections.abc import Callable, Iterator, Sequence

from toolkit.core.errors import shown_name
from toolkit.core.example import Example
from toolkit.core.findings import Finding, Severity
from toolkit.core.markers import MARKERS, Markers, count_markers, lookalikes, other_tags
from toolkit.core.places import Place, Span
from toolkit.core.words import UTF16_ADVICE, from_utf8, from_utf16
from toolkit.records.secrets import fed_parts, is_marked, unread_spans
from toolkit.records.transform_input import left_out
from toolkit.tokens.edges import in_a_word
from toolkit.transforms.inputs.markers import Prompt, from_markers

READS = ("text", "messages", "completion")  # of an example's fields
_AFTER_THE_WORD = re.compile(r"(?<=[^\W\d_]{3})[\W\d_].+")  # in <sensitive 4417>, it is a secret
_BYTES_ADVICE = (
    "The offsets seem to count UTF-8 bytes. Convert each with len(text.encode()[:offset].decode())."
)


def marker_findings(prompt: Prompt, markers: Markers, example: int) -> Iterator[Finding]:
    """Markers that do not pair up."""
    opening, closing = markers
    for kind, position in prompt.faults:
        severity: Severity = "error"
        end = min(position + 1, len(prompt.text))
        if kind == "unclosed_marker":
            severity = "warning"
            end = len(prompt.text)
            message = (
                f"{opening} at character {position} is never closed, so the rest of the text is "
                f"sensitive. Add {closing} where the secret ends."
            )
        elif kind == "nested_marker":
            message = (
                f"{opening} at character {position} lies inside a secret, and markers do not nest, "
                "so it is not clear where that secret ends. Remove the inner marker or pair."
            )
        else:
            message = (
                f"{closing} at character {position} closes nothing, so the secret before it is "
                f"public. Add {opening} where that secret begins."
            )
        start = max(min(position, end - 1), 0)
        yield Finding(kind, severity, message, Place(example, (start, end) if end else None))


def record_findings(
    record: Example, prompt: Prompt, markers: Markers, example: int, has_given_spans: bool = False
) -> Iterator[Finding]:
    """Secrets that a record marks and its prompt does not hide.

    Spans that are given as an argument say that the prompt's markers are plain text, and that the
    record's other fields were dealt with. An empty list of them says neither.
    """
    edge = len(prompt.text) if prompt.answer_start is None else prompt.answer_start
    spans = [span for span in prompt.secrets if span[0] < edge]
    has_spans = has_given_spans or record.spans is not None
    if has_spans:
        yield from _miscounted(prompt.text[:edge], spans, example)
    if has_given_spans and spans:
        yield from (x for x in near_misses(prompt, markers, example) if _lies_after(x, edge))
        return
    yield from near_misses(prompt, markers, example)
    if has_spans and (cuts := from_markers(prompt.text, markers).cuts):
        message = (
            "The example has both spans and markers. Its spans switch the markers off, even if "
            "they are an empty list, so what the markers mark is public. Remove one of the two, "
            'give None for its spans, or read it with fields={"spans": None}.'
        )
        marker = next(x for x in markers if prompt.text.startswith(x, cuts[0]))
        place = Place(example, (cuts[0], cuts[0] + len(marker)))
        yield Finding("ignored_marker", "error", message, place)
    for name in left_out(record, READS):
        value = getattr(record, name)
        if is_marked(value) or markers[0] in str(value):
            message = (
                f"The example's {name} marks a secret and is not read, so that secret may be "
                "public in what is. Move the markers there, and set it aside with "
                f'fields={{"{name}": None}}.'
            )
            yield Finding("ignored_marker", "error", message, Place(example))
    if has_given_spans:
        return
    for name in map(shown_name, unread_spans(record)):
        reading = f'Read it with fields={{"spans": "{name}"}}'
        advice = "Put markers in the chat's messages" if prompt.is_rendered else reading
        message = (
            f"The record's field {name!r} holds spans that were not read, and so hide nothing. "
            f'{advice}, or set it aside with fields={{"{name}": None}}.'
        )
        yield Finding("ignored_spans", "error", message, Place(example))


def _lies_after(finding: Finding, edge: int) -> bool:
    return finding.place.chars is not None and finding.place.chars[0] >= edge


def _miscounted(text: str, spans: Sequence[Span], example: int) -> Iterator[Finding]:
    """Spans that leave a secret public if they count UTF-16 units or bytes, and not characters.

    It is an error if only the other count puts every edge between words. Where UTF-16 units just
    fit no worse than characters, as in Chinese, it is a warning, which training also refuses.
    """
    if not spans or text.isascii():
        return
    own = _misfits(text, spans)
    severity: Severity | None = None
    if meant := _if_counted(text, spans, from_utf16(text)):
        advice = UTF16_ADVICE
        if (other := _misfits(text, meant)) <= own:
            severity = "error" if other == 0 < own else "warning"
    if severity is None and own:
        meant = _if_counted(text, spans, from_utf8(text))
        if meant and not _misfits(text, meant):
            severity = "error"
            advice = _BYTES_ADVICE
    if severity is not None:
        span = next(ours for ours, theirs in zip(spans, meant, strict=True) if ours != theirs)
        message = (
            f"The span from {span[0]} to {span[1]} may miss its secret, which would be public. "
            f"{advice} If the offsets are right, put markers in their place."
        )
        yield Finding("utf16_offsets", severity, message, Place(example, span))


def _if_counted(
    text: str, spans: Sequence[Span], converted: Callable[[int], int] | None
) -> list[Span]:
    """The spans under another count of units; none if it is impossible, or hides no more."""
    if converted is None:
        return []
    if any(converted(edge) == converted(edge - 1) for span in spans for edge in span if edge):
        return []  # that edge would lie inside a character
    meant = [(converted(start), converted(end)) for start, end in spans]
    pairs = zip(spans, meant, strict=True)
    is_public = any(text[start : min(end, ours[0])].strip() for ours, (start, end) in pairs)
    return meant if is_public else []


def _misfits(text: str, spans: Sequence[Span]) -> int:
    """How many of the spans' edges cut a word, or have white space on their inner side."""
    cuts = sum(in_a_word(text, edge) for span in spans for edge in span)
    inner = [text[at] for start, end in spans if start < end for at in (start, end - 1)]
    return cuts + sum(map(str.isspace, inner))


def may_be_marked(example: Example) -> bool:
    """Whether any of it holds one of the usual markers, or a near miss."""
    for part in (x for x in fed_parts(example) if x is not None and is_marked(x)):
        if count_markers(part) or any(near_misses(Prompt(str(part), (), ()), MARKERS, 0)):
            return True
    return False


def near_misses(prompt: Prompt, markers: Markers, example: int) -> Iterator[Finding]:
    """Text that looks like a marker: other case, spaces, a typo, a lost or escaped bracket."""
    ends: dict[int, int] = {}
    for marker in markers:
        for start, end in (*lookalikes(prompt.text, marker), *_in_other_brackets(prompt, marker)):
            ends[start] = max(end, ends.get(start, 0))
    covered = 0
    for start, end in sorted(ends.items()):
        if end > covered:
            written = _AFTER_THE_WORD.sub("…", prompt.text[start:end])
            message = (
                f"{written!r} at character {start} looks like a marker but is not "
                f"one, so a secret may be left public. Write exactly {markers[0]} and "
                f"{markers[1]}, or use spans=."
            )
            yield Finding("near_miss_marker", "error", message, Place(example, (start, end)))
            covered = end


def _in_other_brackets(prompt: Prompt, marker: str) -> list[Span]:
    """[sensitive] is ordinary text, unless something after it closes it. [/sensitive] never is."""
    tags = other_tags(prompt.text, marker)
    closing = [tag.span() for tag in tags if tag[1]]
    strays = [position for kind, position in prompt.faults if kind == "stray_marker"]
    last = max([*strays, *(start for start, _ in closing)], default=0)
    return [tag.span() for tag in tags if not tag[1] and tag.end() <= last] or closing
