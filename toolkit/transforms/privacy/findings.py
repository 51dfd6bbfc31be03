"""Markers that are misplaced, misspelt or ignored, and so may leave a secret public."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache
from html.entities import codepoint2name

from toolkit.core.errors import brief
from toolkit.core.example import Example
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place, Span
from toolkit.records.inputs import left_out
from toolkit.records.secrets import MARKERS, SECRET_FIELDS, count_markers, fed_parts, unread_spans
from toolkit.transforms.privacy.markers import Markers, Prompt, from_markers

READS = ("text", "messages", "completion")  # of an example's fields
_BRACKET = re.compile(r"[<>＜＞&%/\\]")  # Without one of these, no text is like a usual marker.
_GAP = r"[\s/\\\u200b-\u200d\ufeff]{0,8}"
_OTHER_OPENING, _OTHER_CLOSING = r"[\[({<«‹⟨〈《【]", r"[\])}>»›⟩〉》】]"


def marker_findings(prompt: Prompt, markers: Markers, example: int) -> Iterator[Finding]:
    """Markers that do not pair up."""
    opening, closing = markers
    for kind, position in prompt.faults:
        severity: Severity = "error"
        end = min(position + 1, len(prompt.text))
        if kind == "unclosed_marker":
            severity, end = "warning", len(prompt.text)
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
    record: Example, prompt: Prompt, markers: Markers, example: int
) -> Iterator[Finding]:
    """Secrets that a record marks and its prompt does not hide."""
    yield from near_misses(prompt, markers, example)
    if record.spans is not None and (cuts := from_markers(prompt.text, markers).cuts):
        message = (
            "The example has both spans and markers. Its spans switch the markers off, so what "
            'they mark is public. Remove one of the two, read it with fields={"spans": None}, '
            "or pass spans= to say that the markers are plain text."
        )
        marker = next(x for x in markers if prompt.text.startswith(x, cuts[0]))
        place = Place(example, (cuts[0], cuts[0] + len(marker)))
        yield Finding("ignored_marker", "error", message, place)
    for name in left_out(record, READS):
        if count_markers(getattr(record, name)):
            message = (
                f"The example's {name} marks a secret and is not read, so that secret may be "
                "public in what is. Move the markers there, and set it aside with "
                f'fields={{"{name}": None}}.'
            )
            yield Finding("ignored_marker", "error", message, Place(example))
    for name in unread_spans(record):
        if not prompt.secrets or name.lower() in SECRET_FIELDS:
            reading = f'Read it with fields={{"spans": "{name}"}}'
            advice = "Put markers in the chat's messages" if prompt.is_rendered else reading
            message = (
                f"The record's field {name!r} holds spans that were not read, and so hide nothing. "
                f'{advice}, or set it aside with fields={{"{name}": None}}.'
            )
            yield Finding("ignored_spans", "error", message, Place(example))


def may_be_marked(example: Example) -> bool:
    """Whether any of it holds one of the usual markers, or a near miss."""
    for text in (str(part) for part in fed_parts(example) if part is not None):
        if _BRACKET.search(text) and (
            count_markers(text) or any(near_misses(Prompt(text, (), ()), MARKERS, 0))
        ):
            return True
    return False


def near_misses(prompt: Prompt, markers: Markers, example: int) -> Iterator[Finding]:
    """Text that looks like a marker: other case, spaces, a typo, a lost or escaped bracket."""
    found: dict[int, int] = {}
    for marker in markers:
        # A marker with no bracket, or no word, cannot be told from ordinary text when misspelt.
        if parts := re.fullmatch(r"([^\w\s/]+)/?(\w.*?\w)([^\w\s]*)", marker):
            lookalikes = _lookalikes(prompt.text, *parts.groups())
            for start, end in (*lookalikes, *_in_other_brackets(prompt, parts[2])):
                found[start] = max(end, found.get(start, 0))
    covered = 0
    for start, end in sorted(found.items()):
        if end > covered:
            message = (
                f"{brief(prompt.text[start:end])} looks like a marker but is not one, so a secret "
                f"may be left public. Write exactly {markers[0]} and {markers[1]}, or use spans=."
            )
            yield Finding("near_miss_marker", "error", message, Place(example, (start, end)))
            covered = end


@cache
def bracket_spellings(bracket: str) -> str:
    """A pattern for the bracket as HTML, JSON, Python, URLs and full-width text write it."""

    def spellings(code: int) -> str:
        named = f"{codepoint2name[code]}|" if code in codepoint2name else ""
        wide = f"|{chr(code + 0xFEE0)}" if code < 0x7F else ""
        return (
            rf"(?:{re.escape(chr(code))}|&(?:amp;)*(?:{named}#0*{code}|#x0*{code:x});"
            rf"|\\+(?:u0*|x){code:x}|%(?:25)*{code:x}{wide})"
        )

    return "".join(spellings(ord(character)) for character in bracket)


def _lookalikes(text: str, left: str, word: str, right: str) -> Iterator[Span]:
    opening, closing, exact = bracket_spellings(left), bracket_spellings(right), re.escape(word)
    gap = rf"{_GAP}(?:{bracket_spellings('/')})?"
    shapes = [
        rf"{opening}{gap}{exact}\b(?:[^<>\n]{{0,40}}?{closing})?",
        rf"{opening}{gap}(?P<typo>[^<>\n]{{{len(word) - 1},{len(word) + 1}}}?){_GAP}{closing}",
        *([rf"\b{exact}{closing}"] if right else []),
    ]
    if not re.search(f"{opening}|{closing}", text, re.IGNORECASE):
        return
    for match in re.finditer("|".join(shapes), text, re.IGNORECASE):
        typo = match["typo"]
        if typo is None or SequenceMatcher(None, typo.lower(), word.lower()).ratio() > 0.85:
            yield match.span()


def _in_other_brackets(prompt: Prompt, word: str) -> Iterator[Span]:
    """[sensitive] is ordinary text, unless something after it closes it."""
    if word.lower() not in prompt.text.lower():
        return
    pattern = rf"{_OTHER_OPENING}\s?([/\\]*)\s?{re.escape(word)}\s?{_OTHER_CLOSING}"
    tags = list(re.finditer(pattern, prompt.text, re.IGNORECASE))
    closers = [position for kind, position in prompt.faults if kind == "stray_marker"]
    last_closer = max([*closers, *(tag.start() for tag in tags if tag[1])], default=0)
    yield from (tag.span() for tag in tags if not tag[1] and tag.end() <= last_closer)
