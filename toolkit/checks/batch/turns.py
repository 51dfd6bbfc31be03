"""A chat's turns, recovered from its ids by what the tokenizer's template writes around them.

Tokens merge across white space, so both the ids and the template's text are compared without it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from toolkit.tokens.chats.borders import Borders
from toolkit.tokens.chats.template import Template
from toolkit.tokens.probe import Probe

_OPENING = 12  # bytes; a default system prompt or today's date may follow


class Turn(NamedTuple):
    """Columns: where its header starts, then its text, then its stop token, and where it ends."""

    header: int
    start: int
    stop: int  # equal to `end` if nothing ends it
    end: int


@dataclass(frozen=True)
class Chat:
    """One document. Before `known`, its text may be the end of an answer that began elsewhere."""

    start: int
    known: int
    end: int
    turns: Sequence[Turn]


@dataclass(frozen=True, eq=False)
class ChatMarks:
    """What a template writes, without white space."""

    probe: Probe
    header: re.Pattern[bytes]
    stop: re.Pattern[bytes]
    stop_ids: frozenset[int]
    ends_last_turn: bool
    openings: tuple[bytes, ...]
    roles: dict[bytes, str]

    def chats_in(self, ids: np.ndarray, real: np.ndarray, new_document: np.ndarray) -> list[Chat]:
        """The documents of a row in which an assistant speaks."""
        pieces, columns = self.probe.solid_pieces(ids[real]), np.flatnonzero(real).tolist()
        edges = [0, *np.flatnonzero(new_document[real]).tolist(), len(columns)]
        documents = (_Solid(pieces[a:b], columns[a:b]) for a, b in pairwise(edges) if a < b)
        return [chat for solid in documents if (chat := self._chat_in(solid))]

    def _chat_in(self, solid: "_Solid") -> Chat | None:
        turns, headers = [], list(self.header.finditer(solid.text))
        for found, following in zip(headers, [*headers[1:], None], strict=False):
            begin, limit = found.start(found.lastindex or 0), len(solid.text)
            if following:
                limit = following.start(following.lastindex or 0)
            stop = self.stop.search(solid.text, found.end(), limit)
            edges = stop.span(stop.lastindex or 0) if stop else (limit, limit)
            # After a tool's result, an answer may go on past a stop, with no header of its own.
            while (
                stop
                and found.lastindex != 1
                and (more := self.stop.search(solid.text, edges[1], limit))
            ):
                if self._role_pattern.search(solid.text, edges[0], more.start()):
                    break
                edges = more.span(more.lastindex or 0)
            if found.end() < edges[0] or (stop and found.lastindex == 1):
                start, (stop_start, end) = solid.column(found.end()), solid.span(*edges)
                turns.append(Turn(solid.column(begin), start, stop_start, end))
        if not turns:
            return None
        known = solid.columns[0]
        if not any(
            opening in solid.text[: 2 * _OPENING + len(opening)] for opening in self.openings
        ):
            first = self.stop.search(solid.text)
            known = min(solid.column(first.end()), turns[0].header) if first else turns[0].header
        return Chat(solid.columns[0], known, solid.columns[-1], turns)

    def roles_in(self, ids: np.ndarray, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        """Who speaks where, in columns that are not the assistant's."""
        solid = _Solid(self.probe.solid_pieces(ids[start:end]), range(start, end))
        found = [(x.start(), self.roles[x[0]]) for x in self._role_pattern.finditer(solid.text)]
        found = found or [(0, "prompt")] * (len(solid.text) > 2 * _OPENING)
        edges = [*(solid.column(at) for at, _ in found), end]
        yield from ((edges[n], edges[n + 1], role) for n, (_, role) in enumerate(found))

    @cached_property
    def _role_pattern(self) -> re.Pattern[bytes]:
        return _any_of([re.escape(text) for text in sorted(self.roles, key=len, reverse=True)])


class _Solid:
    """A run of tokens as their text without white space."""

    def __init__(self, pieces: Sequence[bytes], columns: Sequence[int]) -> None:
        self.text, self.ends = b"".join(pieces), list(accumulate(map(len, pieces)))
        self.columns = [*columns, columns[-1] + 1]

    def column(self, byte: int) -> int:
        """That of the token which holds this byte."""
        return self.columns[bisect_right(self.ends, byte)]

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self.column(start), self.column(end - 1) + 1 if start < end else self.column(start)


def chat_marks(tokenizer: Any) -> ChatMarks | None:
    """None if the tokenizer has no template, or one that does not mark the assistant's turns."""
    template = Template(tokenizer)
    return template.remembered("marks", lambda: _marks(template)) if template else None


def _marks(template: Template) -> ChatMarks | None:
    borders, probe = Borders(template), template.probe

    def solid(text: str) -> bytes:
        return probe.solid_text(np.array(probe.ids(text), np.int64))

    def is_tagged(text: str) -> bool:
        return not probe.added_ids.isdisjoint(probe.ids(text))

    usual, after_tool = borders.header(("user",)), borders.header(("user", "call", "tool"))
    if usual is None or not solid(usual.core):
        return None
    # Plain words could as well stand inside a message, so they count only in their context.
    context = b"" if is_tagged(usual.core) else solid(borders.gap(("user",), 0))
    lead = b"(?<=%b)" % re.escape(context) if context and not usual.ends_last_message else b""
    headers = [b"%b(%b)" % (lead, re.escape(solid(usual.core)))]
    if after_tool and after_tool.ends_last_message and is_tagged(after_tool.core):
        headers.append(b"(%b)" % re.escape(solid(after_tool.core)))
    endings = ("assistant", None), ("assistant", "user"), ("call", None), ("call", "tool")
    stops = {stop for ending in endings if (stop := borders.stop(*ending)).text}
    between = solid(borders.gap(("user", "assistant", "user"), 1))
    patterns = [
        b"(?=%b)(%b)" % (re.escape(between), re.escape(solid(x.text)))
        if x.is_borrowed and not is_tagged(x.text)
        else b"(%b)" % re.escape(solid(x.text))
        for x in sorted(stops)
    ]
    own_stops = [solid(stop.text) for stop in stops if not stop.is_borrowed]
    openers = {
        "system": solid(borders.opening("system")),
        "tool": solid(borders.gap(("user", "call", "tool"), 1)),
        "user": between,
    }
    roles = {}
    for role, text in openers.items():
        for stop_text in own_stops if role != "system" else ():
            text = text.rpartition(stop_text)[2]
        before, name, _ = text.partition(role.encode())
        roles[before + name if role == "system" else text] = role
    return ChatMarks(
        probe,
        _any_of(headers),
        _any_of(patterns),
        frozenset(
            ids[0] for x in stops if len(ids := probe.ids(x.text)) == 1 and not x.is_borrowed
        ),
        bool(borders.stop("assistant", None).text),
        tuple(solid(borders.opening(role))[:_OPENING] for role in ("user", "system")),
        {text: role for text, role in roles.items() if text},
    )


def _any_of(patterns: Sequence[bytes]) -> re.Pattern[bytes]:
    return re.compile(b"|".join(patterns) or b"(?!)")
