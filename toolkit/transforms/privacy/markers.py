"""Reading prompts: from marked text, spans or chat messages to plain text and its secrets."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import Any

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief
from toolkit.core.places import Span
from toolkit.tokens.chats.passages import Passage
from toolkit.tokens.chats.turns import Transcript

Markers = tuple[str, str]


@dataclass(frozen=True)
class Prompt:
    """Text without markers, its merged secrets, and where the tokenizer must cut it.

    `faults` holds the kind and character of each misplaced marker. A `chat` still has its markers,
    and `own` says where its messages' passages lie in the text without them.
    """

    text: str
    secrets: tuple[Span, ...]
    cuts: tuple[int, ...]
    faults: tuple[tuple[str, int], ...] = ()
    chat: Transcript | None = None
    own: tuple[tuple[Span, Passage], ...] = ()
    has_completion: bool = False  # which is the text after the last cut
    absorbs: bool = False  # spaces were absorbed, and the tokenizer may add none at a cut

    def absorbing_spaces(self) -> "Prompt":
        """One space just before a secret moves into it: "is␣|Bo" becomes "is|␣Bo"."""
        text = self.text
        moved = {start: start - 1 for start, _ in self.secrets if text[start - 1 : start] == " "}
        secrets = tuple([(moved.get(start, start), end) for start, end in self.secrets])
        cuts = tuple([moved.get(cut, cut) for cut in self.cuts])
        if self.has_completion:
            cuts = (*cuts[:-1], self.cuts[-1])
        return Prompt(
            text, secrets, cuts, self.faults, self.chat, self.own, self.has_completion, True
        )

    def followed_by(self, completion: str) -> "Prompt":
        """A cut comes before the completion, so the prompt keeps the tokens that it has alone."""
        cuts = (*self.cuts, len(self.text))
        return replace(self, text=self.text + completion, cuts=cuts, has_completion=True)

    @cached_property
    def _located(self) -> list[Span]:
        return [span for span, _ in self.own]

    def is_template_text(self, chars: Span) -> bool:
        """Whether this is a chat, and these characters lie outside its messages."""
        after = bisect_right(self._located, chars[0], key=itemgetter(1))
        inside = after < len(self._located) and self._located[after][0] < chars[1]
        return self.chat is not None and not inside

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
    """The prompt `a <sensitive>b</sensitive>` gives the text "a b" with the secret (2, 3)."""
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
    spans, faults, opened, nested = [], [], None, 0
    for position, opens in markers:
        if opens and opened is None:
            opened = position
        elif not opens and opened is not None:
            spans.append((opened, position))
            opened = None
        elif not opens and nested and position > spans[-1][1]:  # the outer one of a nested pair
            faults.append(("nested_marker", position))
            nested -= 1
        else:
            faults.append(("stray_marker", position))
            nested = max(nested + (1 if opens else -1), 0)
    if opened is not None:
        spans.append((opened, size))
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
