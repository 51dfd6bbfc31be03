"""A chat's turns, recovered from its ids by what the tokenizer's template writes around them.

Turns are looked for whatever their white space, so that they are found in a faulty chat too.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from toolkit.checks.batch.spelled import SpelledText, spell
from toolkit.checks.batch.template_text import Frames, any_of, frames_of
from toolkit.tokens.chats.borders import Borders
from toolkit.tokens.chats.template import MARKUP, Template

Pattern = re.Pattern[bytes]
_LONGEST_TAG = 64  # bytes
REASONING_TAG = re.compile(r"</?\w*think\w*>")


@dataclass(frozen=True, eq=False)
class TurnMarks:
    """What a template writes around an assistant's turn. Patterns are for the text that ids spell.

    Attributes:
        header: group 1 is the usual one, and group 2 the end of a tool's result.
        stop: what ends a turn, as its last group.
        tail: white space and further stop tokens.
        prompt_rest: what only some headers go on with, such as <think>, without white space.
        evidence: what shows that a document is a chat.
        answer_stops: the tokens that end nothing but an assistant's turn.
        resumes: a second answer in a row has no header.
    """

    frames: Frames
    header: Pattern
    stop: Pattern
    tail: Pattern
    tag: Pattern
    evidence: Pattern
    roles: dict[str, Pattern]
    prompt_rest: bytes
    answer_stops: list[int]
    resumes: bool
    closes_last_turn: bool
    always_prompts: bool

    def turns_in(self, text: bytes) -> Iterator[tuple[int, int, int, int, int]]:
        """The bytes where each turn's header, text, stop and tail start, and where that ends."""
        headers = list(self.header.finditer(text))
        begins = [found.start(found.lastindex or 0) for found in headers]
        limits = zip(
            [*begins[1:], len(text)], [*(x.end() for x in headers[1:]), len(text)], strict=True
        )
        for found, begin, (limit, reach) in zip(headers, begins, limits, strict=False):
            start = min(found.end(), limit)
            is_usual = found.lastindex == 1
            stop = self.stop.search(text, start, reach)  # the next header may begin with it
            stop = stop if stop and stop.start() <= limit else None
            if stop is None and (start < limit or limit == len(text)):
                yield begin, start, limit, limit, reach
            while stop:
                first, end = stop.span(stop.lastindex or 0)
                tail = self.tail.match(text, end, max(end, limit)).end()  # type: ignore[union-attr]
                if start < first or is_usual:
                    yield begin, start, first, end, tail
                # An answer may go on past a stop, with no header of its own.
                stop = self.stop.search(text, tail, limit) if self.resumes or not is_usual else None
                if stop and any(x.search(text, first, stop.end()) for x in self.roles.values()):
                    break
                begin = start = tail

    def is_preamble(self, lead: bytes, *, before_text: bool = False) -> bool:
        """Whether a turn starts with only tags; or, `before_text`, with a block of reasoning."""
        solid = b"".join(lead.split())
        ends = {found.end() for found in self.tag.finditer(solid[-_LONGEST_TAG:])}
        is_block = before_text and len(solid[-_LONGEST_TAG:]) in ends
        return is_block or self.prompt_rest.startswith(solid) or not self.tag.sub(b"", solid)


@dataclass(frozen=True, eq=False)
class FoundChats:
    """The chats of a batch, in the token numbers of its `SpelledText`.

    Attributes:
        marks: None if the tokenizer has no template that marks the assistant's turns.
        is_chat: a flag for each document.
        known: for each document, where it is sure not to be the end of an answer that was cut.
        document: that of each turn.
        header, start, stop, end, tail: for each turn, where its header, its text, its stop token
            and the white space after that start, and where this ends. With no stop, `stop` is
            `end`, and the tail is the next header.
    """

    marks: TurnMarks | None
    text: SpelledText
    is_chat: np.ndarray
    known: np.ndarray
    document: np.ndarray
    header: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    end: np.ndarray
    tail: np.ndarray

    @cached_property
    def is_open(self) -> np.ndarray:
        """For each turn, whether its document ends inside it."""
        return (self.stop == self.end) & (self.end == self.text.ids.bounds[self.document + 1])

    @cached_property
    def is_prompt(self) -> np.ndarray:
        """For each turn, whether it is only a generation prompt."""
        flags = self.is_open.copy()
        for turn in np.flatnonzero(flags):
            assert self.marks is not None
            flags[turn] = self.marks.is_preamble(
                self.text.between(self.start[turn], self.end[turn])
            )
        return flags

    def speakers(self) -> Iterator[tuple[int, int, str]]:
        """Who speaks in which tokens."""
        yield from ((a, b, "assistant") for a, b in zip(self.header, self.end, strict=True))
        text = self.text
        roles = self.marks.roles if self.marks else {}
        for number in np.flatnonzero(self.is_chat):
            own = self.document == number
            starts = text.edges[[self.known[number], *self.end[own]]]
            ends = text.edges[[*self.header[own], text.ids.bounds[number + 1]]]
            for start, end in zip(starts, ends, strict=True):
                found = {
                    int(text.token_at(x.start())): role
                    for role, pattern in roles.items()
                    for x in pattern.finditer(text.text, start, end)
                }
                if not found and end - start > _LONGEST_TAG / 2:
                    found = {int(text.token_at(start)): "prompt"}
                edges = [*sorted(found), int(text.token_at(end))]
                yield from ((a, b, found[a]) for a, b in pairwise(edges))


def find_chats(tokenizer: Any, text: SpelledText) -> FoundChats:
    template = Template(tokenizer)
    marks = template.remembered("turn marks", lambda: _marks(template)) if template else None
    is_chat = np.zeros(len(text.ids), bool)
    known = text.edges[text.ids.bounds[:-1]]
    turns = []
    for number, (offset, own) in enumerate(text.documents):
        if marks is None:
            break
        found = list(marks.turns_in(own))
        is_chat[number] = bool(found or marks.evidence.search(own))
        turns += [(number, offset, *turn) for turn in found]
        if is_chat[number] and not marks.frames.opening.match(own):
            limit = found[0][0] if found else len(own)
            first_stop = marks.stop.search(own, 0, limit)
            known[number] += first_stop.end() if first_stop else limit
    document, offsets, *edges = np.array(turns, np.int64).reshape(-1, 7).T
    header, start, stop, end, tail = text.token_at(np.array(edges) + offsets)
    end = np.maximum(end, text.token_at(edges[3] + offsets - 1) + 1)  # it may end inside a token
    np.copyto(stop, end, where=edges[2] == edges[3])
    tail = np.maximum(tail, end)
    return FoundChats(
        marks, text, is_chat, text.token_at(known), document, header, start, stop, end, tail
    )


def _marks(template: Template) -> TurnMarks | None:
    borders = Borders(template)
    probe = template.probe

    def spelled(text: str) -> bytes:
        return spell(probe, probe.ids(text))

    def loose(text: str) -> bytes:
        """A pattern for this text with any white space."""
        units = template.units.findall(spelled(text).decode(errors="replace"))
        return rb"\s*".join(re.escape(unit.encode()) for unit in units if unit.strip())

    def is_tagged(text: str) -> bool:
        return bool(re.search(MARKUP, text)) or not probe.added_ids.isdisjoint(probe.ids(text))

    usual = borders.header(("user",))
    after_tool = borders.header(("user", "call", "tool"))
    if usual is None or not loose(usual.core):
        return None
    # Whether a tag of reasoning follows the header hangs on the template's options.
    core = REASONING_TAG.split(usual.core)[0].rstrip() or usual.core
    usual = usual._replace(core=core, rest=[usual.core.removeprefix(core), *usual.rest])
    # Plain words could as well stand inside a message, so they count only in their context.
    is_plain = not is_tagged(usual.core) and not usual.ends_last_message
    context = loose(borders.gap(("user",), 0)) if is_plain else b""
    headers = [rb"%b(%b)\s*" % (context and context + rb"\s*", loose(usual.core))]
    if after_tool and after_tool.ends_last_message and is_tagged(after_tool.core):
        headers.append(rb"(%b)\s*" % loose(after_tool.core))
    endings = ("assistant", None), ("assistant", "user"), ("call", None), ("call", "tool")
    stops = sorted({stop for ending in endings if (stop := borders.stop(*ending)).text})
    between = borders.gap(("user", "assistant", "user"), 1)
    patterns = []
    for stop in stops:
        ahead = between if stop.is_borrowed and not is_tagged(stop.text) else ""
        patterns.append(b"(?=%b)(%b)" % (loose(ahead), loose(stop.text)))
    own_stops = [stop.text for stop in stops if not stop.is_borrowed]
    closers = {spelled(x).strip() for x in (*own_stops, template.tokenizer.eos_token) if x}
    frames = frames_of(template, usual.core, closers)
    framing = {spelled(x).strip() for x in (template.tokenizer.bos_token,) if x} | closers | {b""}
    added = filter(str.strip, probe.pieces(sorted(probe.added_ids)))
    odd_tags = [x.encode() for x in added if not re.fullmatch(MARKUP, x)]
    before_answers = borders.opening("user") + borders.gap(("user", "call", "tool", "assistant"), 2)
    before_answers += borders.gap(("user", "assistant"), 0) + borders.gap(("system", "user"), 0)
    twice = borders.gap(("user", "assistant", "assistant"), 1)
    tagged_openings = {x for x in frames.openings if any(map(x.__contains__, frames.tags))}
    return TurnMarks(
        frames=frames,
        header=_either(headers),
        stop=_either(patterns),
        tail=re.compile(
            rb"(?:\s*(?!%b)%b)*\s*" % (any_of(frames.openings - framing), any_of(closers))
        ),
        tag=_either([any_of(odd_tags), MARKUP.encode()]),
        evidence=re.compile(any_of((frames.tags | tagged_openings) - framing)),
        roles={
            role: re.compile(pattern)
            for role, text in _role_openers(borders, own_stops)
            if (pattern := loose(text))
        },
        prompt_rest=b"".join(spelled("".join(usual.rest)).split()),
        resumes=bool(twice) and not re.search(loose(usual.core), spelled(twice)),
        closes_last_turn=bool(borders.stop("assistant", None).text),
        answer_stops=[
            ids[0]
            for text in own_stops
            if len(ids := probe.ids(text)) == 1 and text not in before_answers
        ],
        always_prompts=usual.core in borders.gap(("user", "assistant"), 1),
    )


def _role_openers(borders: Borders, stops: Iterable[str]) -> Iterator[tuple[str, str]]:
    before, name, _ = borders.opening("system").partition("system")
    yield "system", before + name
    for role, chat in ("tool", ("user", "call", "tool")), ("user", ("user", "assistant", "user")):
        text = borders.gap(chat, 1)
        for stop in stops:
            text = text.rpartition(stop)[2]
        yield role, text


def _either(patterns: Iterable[bytes]) -> Pattern:
    return re.compile(b"|".join(patterns) or b"(?!)")
