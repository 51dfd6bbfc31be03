"""A chat's own text against what its template writes between messages.

Small made-up chats show the *frames*: runs of the template's tags, with the role names and white
space among them. In a right chat every such tag stands in a frame. Prose, such as a default
system prompt, is left free.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from toolkit.checks.batch.spelled import spell
from toolkit.tokens.chats.borders import Borders
from toolkit.tokens.chats.passages import REASONING
from toolkit.tokens.chats.template import MARKUP, Refusal, Template

_MARK = "zq90417qz"  # stands for any text
_CHATS = (
    "user assistant user assistant",
    "system user assistant user",
    "system assistant",
    "developer user assistant",
    "assistant user assistant",
    "user user assistant assistant",
    "user assistant assistant user assistant",
    "user assistant system user system assistant",
    "user reasoner user reasoner",
    "user call",
    "user call user",
    "user call tool",
    "user call tool user",
    "user call tool assistant user assistant",
    "user calls tool tool reasoner",
    "user call tool call tool calls tool assistant",
    "user calls tool calls tool assistant",
)
_PARAMETERS = {"type": "object", "properties": {_MARK: {"type": "string", "description": _MARK}}}
_FUNCTION = {"name": _MARK, "description": _MARK, "parameters": _PARAMETERS}
_TOOLS = [{"type": "function", "function": _FUNCTION}]
_THINKING = ("enable_thinking", "thinking")  # the options that users switch
_CONTEXT = 8  # bytes
_LONGEST_LEAD = 32  # bytes before a chat's first tag; more is prose


@dataclass(frozen=True, eq=False)
class Frames:
    """All patterns are for the text that ids spell.

    Attributes:
        tags: those that the template writes between ordinary messages.
        opening: how a chat can start.
        scan: a frame, or the end of a chat; else a tag, as its one group.
        texts: the frames, and an ending joined to an opening, which rows may be cut inside.
    """

    tags: frozenset[bytes]
    openings: frozenset[bytes]
    opening: re.Pattern[bytes]
    scan: re.Pattern[bytes]
    texts: Sequence[bytes]

    def missing_start(self, text: bytes) -> str:
        """The tag that would make the text start as a chat does. Any other start may be a cut."""
        if not self.opening.match(text):
            for tag in sorted(self.tags):
                opened = self.opening.match(tag + text)
                if opened and opened.end() > len(tag):
                    return tag.decode()
        return ""

    def stray_tag(self, text: bytes) -> int | None:
        """The byte of the first tag that stands in no frame."""
        if opened := self.opening.match(text):
            start = opened.end()
        else:
            cuts = (frame[n:] for frame in self.texts for n in range(1, len(frame)))
            start = max(map(len, filter(text.startswith, cuts)), default=0)
        for found in self.scan.finditer(text, start):
            if found.lastindex:
                rest = text[found.start() :]
                is_cut = any(frame.lstrip().startswith(rest) for frame in self.texts)
                return None if is_cut else found.start()
        return None


def any_of(texts: Iterable[bytes]) -> bytes:
    """A pattern for any of these texts, the longest first."""
    ordered = sorted(set(texts), key=lambda text: (-len(text), text))
    return b"(?:%b)" % (b"|".join(map(re.escape, ordered)) if ordered else b"(?!)")


def frames_of(template: Template, header: str, stops: Iterable[bytes]) -> Frames:
    """`header` is what starts an assistant's turn, and `stops` are what may end one."""
    probe = template.probe
    borders = Borders(template)
    plain = borders.opening("system") + borders.gap(("user", "assistant", "user"), 1) + header
    plain += borders.gap(("user",), 0) + borders.gap(("system", "user"), 0)
    added = set(probe.pieces(sorted(probe.added_ids)))
    units = filter(str.strip, template.units.findall(plain))
    tags = frozenset(x.encode() for x in units if x in added or re.fullmatch(MARKUP, x))
    tag = any_of(tags)
    # Between two tags stand at most two words, and after the last one a role's name.
    glue = rb"\s*(?:[\w:=]+ ?[\w:=]*)?\s*"
    name = rb"(?:\n*[ \w:]{0,12}(?:\n+|\Z))?"
    frame = re.compile(rb"\s*%b(?:%b%b)*%b" % (tag, glue, tag, name))
    openings = set()
    endings = set()
    found = []
    for first, *middle, last in _renderings(template):
        lead = frame.search(first)
        size = lead.end() if lead and lead.start() <= _LONGEST_LEAD else _LONGEST_LEAD
        openings.add(first[:size].rstrip(b" "))
        found += [x for gap in (first[size:], *middle) for x in frame.finditer(gap)]
        if last is not None:
            closing = list(frame.finditer(last))
            endings.add(closing.pop()[0].rstrip(b" ") if closing else b"")
            found += closing
    inner = {x[0].rstrip(b" ") for x in found}
    placed = {_in_context(x, inner) for x in found}
    patterns = [
        b"(?<=%b)%b(?=%b)" % (*map(re.escape, parts),)
        for parts in sorted(placed, key=lambda x: (-len(x[1]), x))
    ]
    ends = (spell(probe, [x]) for x in (probe.eos_id, probe.pad_id) if x is not None)
    closer = any_of(closers := {*stops, *ends})
    # A chat may lack the white space at its end, have end-of-text added, and be joined to another.
    ending = any_of(endings | {text.rstrip() for text in endings} | closers)
    fresh = {x for x in openings if not any(text.endswith(x) for text in inner)}
    patterns[:0] = [
        rb"%b(?:\s*%b)*\s*(?:\Z|%b)" % (ending, closer, any_of(fresh)),
        rb"%b%b+%b" % (any_of(endings), closer, any_of(openings)),
    ]

    return Frames(
        tags,
        frozenset(openings),
        re.compile(any_of(openings)),
        re.compile(b"%b|(%b)" % (b"|".join(patterns), tag)),
        [*(a + b for _, a, b in placed), *(a + b for a, b in product(endings, openings))],
    )


def _in_context(found: re.Match[bytes], frames: Iterable[bytes]) -> tuple[bytes, bytes, bytes]:
    """A frame that is part of a longer one counts only beside what else it was seen with."""
    text = found[0].rstrip(b" ")
    gap = found.string
    sides = [frame.partition(text) for frame in frames if text in frame]
    before = gap[: found.start()][-_CONTEXT:] if any(side[0] for side in sides) else b""
    after = gap[found.start() + len(text) :][:_CONTEXT] if any(side[2] for side in sides) else b""
    return before, text, after.rstrip(b" ")


def _renderings(template: Template) -> Iterator[list[Any]]:
    """For each made-up chat that the template takes, its own text around the messages'.

    One that ends in the generation prompt has None for its ending.
    """
    others = [
        Template(template.tokenizer, None, dict.fromkeys(_THINKING, x)) for x in (False, True)
    ]
    cases = [*product([template], _CHATS, (None, _TOOLS)), *product(others, _CHATS[:2], [None])]
    for (each, written, tools), prompting in product(cases, (False, True)):
        roles = written.split()
        if prompting and roles[-1] not in ("user", "tool"):
            continue
        for as_parts, as_json in (False, False), (False, True), (True, False):
            with suppress(Refusal):
                chat = [_made_up(role, as_parts, as_json) for role in roles]
                text = each.render(chat, tools, prompting) + (_MARK if prompting else "")
                parts = spell(template.probe, template.probe.ids(text)).split(_MARK.encode())
                # A call that is dropped leaves an empty turn, which is two frames and not one.
                if len(parts) > (len(roles) if "call" in roles else 1) + prompting:
                    yield [*parts[:-1], None if prompting else parts[-1]]
                    break


def _made_up(role: str, as_parts: bool, as_json: bool) -> dict[str, Any]:
    content = [{"type": "text", "text": _MARK}] if as_parts else _MARK
    if role in ("call", "calls"):
        function = {"name": _MARK, "arguments": '{"a": "b"}' if as_json else {"a": "b"}}
        calls = [{"type": "function", "id": "call00001", "function": function}]
        if role == "calls":
            return {"role": "assistant", "content": content, "tool_calls": calls * 2}
        return {"role": "assistant", "content": content[:0], "tool_calls": calls}
    if role == "reasoner":
        return {"role": "assistant", "content": content, **dict.fromkeys(REASONING, _MARK)}
    answers = {"name": _MARK, "tool_call_id": "call00001"} if role == "tool" else {}
    return {"role": role, "content": content, **answers}
