"""Markers: from marked text to plain text and its secrets, and the markers that go wrong."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, cached_property
from html.entities import codepoint2name
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import Any

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief, resembles_marker
from toolkit.core.example import Example
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place, Span
from toolkit.records.secrets import MARKERS, SECRET_FIELDS, count_markers, fed_parts, unread_spans
from toolkit.records.transform_input import left_out
from toolkit.tokens.chats.passages import Passage
from toolkit.tokens.chats.turns import Transcript

Markers = tuple[str, str]
READS = ("text", "messages", "completion")  # of an example's fields
_GAP = r"[\s/\\\u200b-\u200d\ufeff]{0,8}"
_OTHER_OPENING, _OTHER_CLOSING = r"[\[({<«‹⟨〈《【]", r"[\])}>»›⟩〉》】]"


@dataclass(frozen=True)
class Prompt:
    """Text without markers, its merged secrets, and where the tokenizer must cut it.

    `faults` holds the kind and character of each misplaced marker. A `chat` still has its markers,
    and `own` says where its messages' passages lie in the text without them. A plain prompt has a
    `chat` if it has a completion.
    """

    text: str
    secrets: tuple[Span, ...]
    cuts: tuple[int, ...]
    faults: tuple[tuple[str, int], ...] = ()
    chat: Transcript | None = None
    own: tuple[tuple[Span, Passage], ...] = ()
    answer_start: int | None = None  # where its completion begins
    absorbs: bool = False  # spaces were absorbed, and the tokenizer may add none at a cut

    @property
    def has_completion(self) -> bool:
        return self.answer_start is not None

    @property
    def is_rendered(self) -> bool:
        """Whether a chat template wrote it."""
        return self.chat is not None and self.chat.template is not None

    def absorbing_spaces(self) -> "Prompt":
        """One space just before a secret moves into it: "is␣|Bo" becomes "is|␣Bo"."""
        text, edge = self.text, self.answer_start
        moved = {a: a - 1 for a, _ in self.secrets if text[a - 1 : a] == " " and a != edge}
        secrets = tuple([(moved.get(start, start), end) for start, end in self.secrets])
        cuts = tuple([moved.get(cut, cut) for cut in self.cuts])
        return Prompt(text, secrets, cuts, self.faults, self.chat, self.own, edge, True)

    def followed_by(self, completion: "Prompt") -> "Prompt":
        """A cut comes before the completion, so the prompt keeps the tokens that it has alone."""
        edge = len(self.text)
        return replace(
            self,
            text=self.text + completion.text,
            secrets=(*self.secrets, *((a + edge, b + edge) for a, b in completion.secrets)),
            cuts=(*self.cuts, edge, *(cut + edge for cut in completion.cuts)),
            faults=(*self.faults, *((kind, at + edge) for kind, at in completion.faults)),
            answer_start=edge,
        )

    @cached_property
    def _located(self) -> list[Span]:
        return [span for span, _ in self.own]

    def is_template_text(self, chars: Span) -> bool:
        """Whether this is a chat, and these characters lie outside its messages."""
        after = bisect_right(self._located, chars[0], key=itemgetter(1))
        inside = after < len(self._located) and self._located[after][0] < chars[1]
        return self.is_rendered and not inside

    def pieces(self) -> list[str]:
        return [self.text[start:end] for start, end in pairwise((0, *self.cuts, len(self.text)))]

    def secret_pieces(self) -> list[bool]:
        """A piece is secret if an odd number of the secrets' edges lie at or before its start."""
        edges = tuple(chain.from_iterable(self.secrets))
        if edges == self.cuts:
            return [False, True] * len(self.secrets) + [False]
        return [bisect_right(edges, start) % 2 == 1 for start in (0, *self.cuts)]


def checked_markers(markers: Any) -> Markers:
    pair = as_list(markers, "markers", "an opening and a closing marker")
    if len(pair) != 2 or not all(isinstance(m, str) and m for m in pair) or pair[0] == pair[1]:
        raise InputError(
            f"markers is {brief(markers)}. Give two different, non-empty strings, such as "
            "('<sensitive>', '</sensitive>'): a marker that both opens and closes is ambiguous."
        )
    return pair[0], pair[1]


def merged(spans: Iterable[Sequence[int]]) -> list[Span]:
    """Sorted spans, with those that touch or overlap made one."""
    result: list[Span] = []
    for start, end in sorted(map(tuple, spans)):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end)
        else:
            result.append((start, end))
    return result


def from_spans(text: str, spans: Iterable[Sequence[int]]) -> Prompt:
    ranges = merged(spans)
    cuts = tuple(edge for span in ranges for edge in span)
    return Prompt(text, tuple(span for span in ranges if span[0] < span[1]), cuts)


def from_markers(marked: str, markers: Markers) -> Prompt:
    """The text without its markers, and its secrets.

    >>> prompt = from_markers("a [b] c", ("[", "]"))
    >>> prompt.text, prompt.secrets
    ('a b c', ((2, 3),))
    """
    parts = split_at_markers(marked, markers)
    text, cuts = "".join(parts[::2]), tuple(accumulate(map(len, parts[:-1:2])))
    if parts[1::2] == [*markers] * (len(cuts) // 2) and all(parts[2:-1:2]):  # the usual case
        return Prompt(text, tuple(zip(cuts[::2], cuts[1::2], strict=True)), cuts)
    opens = [marker == markers[0] for marker in parts[1::2]]
    secrets, faults = secret_ranges(zip(cuts, opens, strict=True), len(text))
    return Prompt(text, secrets, cuts, faults)


def secret_ranges(
    markers: Iterable[tuple[int, bool]], size: int
) -> tuple[tuple[Span, ...], tuple[tuple[str, int], ...]]:
    """The secrets and the faults, from each marker's position and whether it opens."""
    spans, faults, opened, depth = [], [], 0, 0
    for position, opens in markers:
        if opens and depth:
            faults.append(("nested_marker", position))
        elif opens:
            opened = position
        elif not depth:
            faults.append(("stray_marker", position))
        elif depth == 1:
            spans.append((opened, position))
        depth = max(depth + (1 if opens else -1), 0)
    if depth:
        spans.append((opened, size))
        if not faults or faults[-1][0] != "nested_marker":
            faults.append(("unclosed_marker", opened))
    return tuple(span for span in merged(spans) if span[0] < span[1]), tuple(faults)


def split_at_markers(marked: str, markers: Markers) -> list[str]:
    """Text and markers in turn. The longer marker is tried first, since it may hold the other."""
    first, second = sorted(markers, key=len, reverse=True)
    return re.split(f"({re.escape(first)}|{re.escape(second)})", marked)


def with_markers(text: str, spans: Iterable[Span], markers: Markers, within: Span) -> str:
    """A part of the text, with markers around the spans that lie in it."""
    parts, position = [], within[0]
    for start, end in merged(spans):
        start, end = max(start, within[0]), min(end, within[1])
        if start < end:
            parts += [text[position:start], markers[0], text[start:end], markers[1]]
            position = end
    return "".join(parts) + text[position : within[1]]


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
        if resembles_marker(text) and (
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
