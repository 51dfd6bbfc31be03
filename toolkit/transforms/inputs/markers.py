"""Markers: from marked text to plain text and its secrets."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from operator import itemgetter

from toolkit.algorithms import privacy
from toolkit.algorithms.ranges import merged
from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, brief
from toolkit.core.markers import MARKERS
from toolkit.core.markers import Markers as Markers
from toolkit.core.places import Span
from toolkit.tokens.chats.passages import Passage
from toolkit.tokens.chats.turns import Transcript


@dataclass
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
        secrets, cuts = privacy.absorb_spaces(self.text, self.secrets, self.cuts, self.answer_start)
        return Prompt(
            self.text, secrets, cuts, self.faults, self.chat, self.own, self.answer_start, True
        )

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


def checked_markers(markers: Iterable[str]) -> Markers:
    if markers is MARKERS:
        return MARKERS
    pair = as_list(markers, "markers", "an opening and a closing marker")
    if len(pair) != 2 or not all(isinstance(m, str) and m for m in pair) or pair[0] == pair[1]:
        raise InputError(
            f"markers is {brief(markers)}. Give two different, non-empty strings, such as "
            "('<sensitive>', '</sensitive>'): a marker that both opens and closes is ambiguous."
        )
    return pair[0], pair[1]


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
    text = "".join(parts[::2])
    cuts = tuple(accumulate(map(len, parts[:-1:2])))
    if parts[1::2] == [*markers] * (len(cuts) // 2) and all(parts[2:-1:2]):  # the usual case
        return Prompt(text, tuple(zip(cuts[::2], cuts[1::2], strict=True)), cuts)
    opens = [marker == markers[0] for marker in parts[1::2]]
    secrets, faults = privacy.secret_ranges(zip(cuts, opens, strict=True), len(text))
    return Prompt(text, secrets, cuts, faults)


def split_at_markers(marked: str, markers: Markers) -> list[str]:
    """Text and markers in turn."""
    return _either(*markers).split(marked)


@lru_cache(maxsize=16)
def _either(*markers: str) -> re.Pattern[str]:
    """The longer marker is tried first, since it may hold the other."""
    longer, shorter = sorted(markers, key=len, reverse=True)
    return re.compile(f"({re.escape(longer)}|{re.escape(shorter)})")


def with_markers(text: str, spans: Iterable[Span], markers: Markers, within: Span) -> str:
    """A part of the text, with markers around the spans that lie in it."""
    parts = []
    position = within[0]
    for start, end in merged(spans):
        start = max(start, within[0])
        end = min(end, within[1])
        if start < end:
            parts += [text[position:start], markers[0], text[start:end], markers[1]]
            position = end
    return "".join(parts) + text[position : within[1]]
