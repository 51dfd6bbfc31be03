"""What a template writes before and after an assistant's turn, found on small made-up chats.

A chat is given by its roles, where "call" and "reasoner" are assistants that call a tool or reason.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from toolkit.core.types import Message
from toolkit.tokens.chats.passages import REASONING, Marks
from toolkit.tokens.chats.template import MARKUP, Answer, Refusal, Template, Tools

Roles = tuple[str, ...]
Units = list[str]
FIELD = "call00001"  # every made-up name and id; Mistral's templates want nine characters


class Header(NamedTuple):
    """A generation prompt: `core` stands before every turn, and `rest` only before some."""

    core: str
    rest: Units
    ends_last_message: bool  # it is only how the message before ends, as "[/INST]" is

    def find(self, text: str, start: int, end: int, fields: Iterable[object] = ()) -> int | None:
        """Where `core` first ends in that part of a text, with a tool's `fields` filled in."""
        if FIELD not in self.core:
            at = text.find(self.core, start, end)
            return None if at < 0 else at + len(self.core)
        spelled = sorted(map(str, fields), key=len, reverse=True)
        field = f"(?:{'|'.join([*map(re.escape, spelled), '.*?'])})"
        pattern = field.join(map(re.escape, self.core.split(FIELD)))
        found = re.compile(pattern, re.DOTALL).search(text, start, end)
        return None if found is None else found.end()


class Stop(NamedTuple):
    text: str  # empty if nothing ends the turn
    is_borrowed: bool  # it opens the next turn


class Borders:
    """`fields` are those that a tool's result has besides its role and content."""

    def __init__(
        self,
        template: Template,
        tools: Tools = None,
        fields: tuple[str, ...] = ("name", "tool_call_id"),
    ) -> None:
        self.template = template
        self.tools = tools
        self.fields = fields

    def header(self, before: Roles) -> Header | None:
        """What starts a turn after these roles; None if the template takes no such chat."""
        return self._asked(self._header, before)

    def stop(self, role: str, following: str | None) -> Stop:
        """What ends an "assistant" turn or a "call", before a role or at the end of the chat."""
        # If the template refuses such a chat, a more usual one stands in for it.
        chats = [(role, following), ("assistant", None)]
        if following:
            chats = [(role, following), (role, _next_role(role)), ("assistant", "user")]
        for chat in chats:
            if found := self._asked(self._stop, *chat):
                return found
        return Stop("", is_borrowed=False)

    def writes_calls(self) -> bool:
        return bool(self._asked(self._after, ("user", "call"), 1))

    def sample(self) -> str:
        """The template's own text in an ordinary chat."""
        roles = "user", "assistant", "user", "assistant"
        return "".join(self.gap(roles, number) for number in range(4))

    def gap(self, roles: Roles, number: int) -> str:
        """The template's own text after that message."""
        return "".join(self._asked(self._after, roles, number) or ())

    def opening(self, role: str) -> str:
        """The template's own text before a first message with that role."""
        return self.gap((role, "user") if role == "system" else (role,), -1)

    def _asked(self, method: Callable[..., Answer], *question: Hashable) -> Answer | None:
        """The method's answer, which is remembered; None if the template refuses its chat."""

        def answer() -> Answer | None:
            try:
                return method(*question)
            except Refusal:
                return None

        key = method.__name__, question, bool(self.tools), self.fields
        return self.template.remembered(key, answer)

    def _header(self, before: Roles) -> Header:
        last = len(before) - 1
        prompt = self._after(before, last, prompting=True)
        plain = self._after(before, last)
        gaps = [self._after((*before, "assistant"), last)]
        # A turn may start otherwise when it reasons, or when it is not the last.
        for roles in ("reasoner",), ("assistant", "user", "assistant"):
            with suppress(Refusal):
                gaps.append(self._after((*before, *roles), last))
        added = prompt[shared(prompt, plain) :]
        # The core is the longest start of the generation prompt that every gap holds somewhere.
        size = min(max(shared(added, gap[n:]) for n in range(len(gap) + 1)) for gap in gaps)
        if core := "".join(added[:size]).lstrip():
            return Header(core, added[size:], ends_last_message=False)
        size = min(shared(prompt, gap) for gap in gaps)
        return Header("".join(prompt[:size]).lstrip(), prompt[size:], ends_last_message=True)

    def _stop(self, role: str, following: str | None) -> Stop:
        """The stop is the last thing that a final turn and an earlier turn both end with."""
        at_end = self._after(("user", role), 1)
        try:
            going_on = self._after(("user", role, following or _next_role(role)), 1)
        except Refusal:
            if following:
                raise
            going_on = at_end
        size = shared(at_end, going_on)
        written = going_on if following else at_end
        closing = _solid(at_end[:size])
        if role == "call":
            plain = self.stop("assistant", "user" if following else None)
            if not self.stop("assistant", None).text:  # then `closing` ends only the call's markup
                closing = []
            elif plain.text in written and not plain.is_borrowed:
                return plain
        if len(closing) > 1 and size < min(len(at_end), len(going_on)):
            # If a role's name comes next, the last tag opens a header and does not end the turn.
            opens_header = re.fullmatch(MARKUP, at_end[size - 1]) and going_on[size].isalpha()
            if opens_header:
                closing.pop()
        if closing:
            return Stop(closing[-1], is_borrowed=False)
        next_unit = "".join(_solid(written[size:])[:1])
        return Stop(next_unit, is_borrowed=not _solid(at_end[size:]))

    def _after(self, roles: Roles, number: int, prompting: bool = False) -> Units:
        """The template's text from the end of that message to the start of the next one's text."""
        marks = Marks(f"{self.tools}{self.template.options}")
        for as_parts, as_json in (False, False), (False, True), (True, False):
            chat = [
                _made_up(role, marks.around(n), as_parts, as_json, self.fields)
                for n, role in enumerate(roles)
            ]
            try:
                parts = marks.split(self.template.render(chat, self.tools, prompting))
            except Refusal:
                if as_parts:
                    raise
                continue
            if number < 0 and parts[1:]:
                return self.template.units.findall(parts[0])
            if earlier := [n for n in range(1, len(parts), 3) if int(parts[n]) == number]:
                return self.template.units.findall(parts[earlier[-1] + 2])
        raise Refusal("it leaves the message out")


def _made_up(role: str, text: str, as_parts: bool, as_json: bool, fields: Sequence[str]) -> Message:
    if role == "call":
        function = {"name": FIELD, "arguments": f'{{"a": "{text}"}}' if as_json else {"a": text}}
        calls = [{"type": "function", "id": FIELD, "function": function}]
        return {"role": "assistant", "content": [] if as_parts else "", "tool_calls": calls}
    content = [{"type": "text", "text": text}] if as_parts else text
    if role == "reasoner":
        return {"role": "assistant", "content": content, **dict.fromkeys(REASONING, text)}
    if role == "tool":
        return {"role": role, "content": content, **dict.fromkeys(fields, FIELD)}
    return {"role": role, "content": content}


def _next_role(role: str) -> str:
    return "tool" if role == "call" else "user"


def _solid(units: Sequence[str]) -> Units:
    """The units that are not white space."""
    return [unit for unit in units if unit.strip()]


def shared(one: Units, other: Units) -> int:
    """How many units both start with."""
    return sum(takewhile(bool, map(eq, one, other)))
