"""Markers: from marked text to plain text and its secrets."""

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
from toolkit.core.markers import Markers as Markers
from toolkit.core.places import Span
from toolkit.tokens.chats.passages import Passage
from toolkit.tokens.chats.turns import Transcript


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
