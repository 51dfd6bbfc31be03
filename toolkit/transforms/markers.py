"""Reading prompts: from marked text, spans or chat messages to plain text and its secrets."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, chain, pairwise
from typing import Any

from toolkit.core.errors import InputError, brief
from toolkit.core.findings import Finding
from toolkit.core.inputs import as_list, check_text
from toolkit.core.places import Place, Span

Markers = tuple[str, str]


@dataclass(frozen=True)
class Prompt:
    """Text without markers, its merged secrets, and where the tokenizer must cut it.

    `faults` holds the kind and character of each misplaced marker. `messages` holds, for a chat,
    where each message lies in the text, or None if the template rewrote it.
    """

    text: str
    secrets: tuple[Span, ...]
    cuts: tuple[int, ...]
    faults: tuple[tuple[str, int], ...] = ()
    messages: tuple[Span | None, ...] | None = None

    def absorbing_spaces(self) -> "Prompt":
        """One space just before a secret moves into it: "is␣|Bo" becomes "is|␣Bo"."""
        text = self.text
        moved = {start: start - 1 for start, _ in self.secrets if text[start - 1 : start] == " "}
        secrets = tuple([(moved.get(start, start), end) for start, end in self.secrets])
        cuts = tuple([moved.get(cut, cut) for cut in self.cuts])
        return Prompt(text, secrets, cuts, self.faults, self.messages)

    def pieces(self) -> list[str]:
        return [self.text[start:end] for start, end in pairwise((0, *self.cuts, len(self.text)))]

    def secret_pieces(self) -> list[bool]:
        """A piece is secret if an odd number of the secrets' edges lie at or before its start."""
        edges = list(chain.from_iterable(self.secrets))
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
    """The prompt `a <sensitive>b</sensitive>` gives the text "a b" with the secret (2, 3)."""
    parts = _split(marked, markers)
    text, cuts = "".join(parts[::2]), tuple(accumulate(map(len, parts[:-1:2])))
    opens = [marker == markers[0] for marker in parts[1::2]]
    secrets, faults = secret_ranges(zip(cuts, opens, strict=True), len(text))
    return Prompt(text, secrets, cuts, faults)


def secret_ranges(
    markers: Iterable[tuple[int, bool]], size: int
) -> tuple[tuple[Span, ...], tuple[tuple[str, int], ...]]:
    """The secrets and the faults, from each marker's position and whether it opens."""
    spans, faults, opened = [], [], None
    for position, opens in markers:
        if opens and opened is None:
            opened = position
        elif not opens and opened is not None:
            spans.append((opened, position))
            opened = None
        else:
            faults.append(("stray_marker", position))
    if opened is not None:
        spans.append((opened, size))
        faults.append(("unclosed_marker", opened))
    return tuple(span for span in merged(spans) if span[0] < span[1]), tuple(faults)


def _split(marked: str, markers: Markers) -> list[str]:
    """Text and markers in turn. The longer marker is tried first, since it may hold the other."""
    first, second = sorted(markers, key=len, reverse=True)
    return re.split(f"({re.escape(first)}|{re.escape(second)})", marked)


def from_chat(
    tokenizer: Any, messages: Sequence[Any], markers: Markers, generation: bool, example: int
) -> Prompt:
    if not tokenizer.chat_template:
        raise InputError(
            f"Example {example} is a chat, but this tokenizer has no chat template. "
            "Use a chat model's tokenizer, set tokenizer.chat_template, or give plain text."
        )
    for number, message in enumerate(messages):
        where = f"message {number} of example {example}"
        if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
            raise InputError(f"The {where} is {brief(message)}. Give its 'role' and 'content'.")
        check_text(message["content"], f"The content of {where}")
    try:
        rendered = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=generation
        )
    except Exception as error:  # a template may raise anything
        raise InputError(
            f"The chat template refused example {example}: {error}. Change the messages to fit it."
        ) from error
    check_text(rendered, f"Example {example}")
    contents = [message["content"] for message in messages]
    if len(_split(rendered, markers)) < len(_split("\n".join(contents), markers)):
        raise InputError(
            f"The chat template dropped or rewrote a marker in example {example}, which could "
            "leave a secret public. Render the chat yourself, and mark the rendered text."
        )
    prompt = from_markers(rendered, markers)
    located: list[Span | None] = []
    position = 0
    for content in contents:
        # Search the marked text, so that a secret such as "user" is not found in a role's header.
        found = rendered.find(content.strip(), position)
        if found >= 0:
            position = found + len(content.strip())
            start, end = (len(from_markers(rendered[:i], markers).text) for i in (found, position))
        located.append((start, end) if found >= 0 else None)
    return replace(prompt, messages=tuple(located))


def with_markers(text: str, spans: Iterable[Span], markers: Markers, within: Span) -> str:
    """A part of the text, with markers around the spans that lie in it."""
    parts, position = [], within[0]
    for start, end in merged(spans):
        start, end = max(start, within[0]), min(end, within[1])
        if start < end:
            parts += [text[position:start], markers[0], text[start:end], markers[1]]
            position = end
    return "".join(parts) + text[position : within[1]]


def marker_faults(prompt: Prompt, markers: Markers, example: int) -> Iterator[Finding]:
    for kind, position in prompt.faults:
        if kind == "unclosed_marker":
            end = len(prompt.text)
            message = (
                f"{markers[0]} at character {position} is never closed, so the rest of the text "
                f"is sensitive. Add {markers[1]} where the secret ends."
            )
        else:
            end = min(position + 1, len(prompt.text))
            message = (
                f"The marker at character {position} opens or closes nothing, and was ignored. "
                "Markers do not nest: remove it, or add its partner."
            )
        start = max(min(position, end - 1), 0)
        yield Finding(kind, "warning", message, Place(example, (start, end) if end else None))


def near_misses(prompt: Prompt, markers: Markers, example: int) -> Iterator[Finding]:
    """Text that looks like a marker: other case, spaces, a typo, a lost or escaped bracket."""
    found: dict[int, int] = {}
    for marker in markers:
        # A marker with no bracket, or no word, cannot be told from ordinary text when misspelt.
        if parts := re.fullmatch(r"([^\w\s/]+)/?(\w.*?\w)([^\w\s]*)", marker):
            for start, end in _lookalikes(prompt.text, *parts.groups()):
                found[start] = max(end, found.get(start, 0))
    for start, end in sorted(found.items()):
        message = (
            f"{brief(prompt.text[start:end])} looks like a marker but is not one, so a secret "
            f"may be left public. Write exactly {markers[0]} and {markers[1]}, or use spans=."
        )
        yield Finding("near_miss_marker", "error", message, Place(example, (start, end)))


def _lookalikes(text: str, left: str, word: str, right: str) -> Iterator[Span]:
    opening = {"<": "(?:<|&lt;|＜)"}.get(left, re.escape(left))
    closing = {">": "(?:>|&gt;|＞)"}.get(right, re.escape(right))
    gap, exact = r"[\s/\\\u200b-\u200d\ufeff]{0,8}", re.escape(word)
    shapes = [
        rf"{opening}{gap}{exact}\b(?:[^<>\n]{{0,40}}?{closing})?",
        rf"{opening}{gap}(?P<typo>[^<>\n]{{{len(word) - 1},{len(word) + 1}}}?){gap}{closing}",
        *([rf"\b{exact}{closing}"] if right else []),
    ]
    if not re.search(f"{opening}|{closing}", text):
        return
    for match in re.finditer("|".join(shapes), text, re.IGNORECASE):
        typo = match["typo"]
        if typo is None or SequenceMatcher(None, typo.lower(), word.lower()).ratio() > 0.85:
            yield match.span()
