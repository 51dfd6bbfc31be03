"""What a template writes before and after an assistant's turn, found on small made-up chats.

A chat is given by its roles, where "call" and "reasoner" are assistants that call a tool or reason.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from toolkit.core.chats import Message
from toolkit.tokens.chats.passages import MARKED, REASONING, mark
from toolkit.tokens.chats.template import MARKUP, Refusal, Template, Tools

Roles = tuple[str, ...]
Units = list[str]


class Header(NamedTuple):
    """A generation prompt: `core` stands before every turn, and `rest` only before some."""

    core: str
    rest: Units
    ends_last_message: bool  # it is only how the message before ends, as "[/INST]" is


class Stop(NamedTuple):
    text: str  # empty if nothing ends the turn
    is_borrowed: bool  # it opens the next turn


class Borders:
    def __init__(self, template: Template, tools: Tools = None) -> None:
        self.template, self.tools = template, tools

    def header(self, before: Roles) -> Header | None:
        """What starts a turn after these roles; None if the template takes no such chat."""
        return self._asked(self._header, before)

    def stop(self, role: str, following: str | None) -> Stop:
        """What ends an "assistant" turn or a "call", before a role or at the end of the chat."""
        usual = following and _next_role(role)
        found = self._asked(self._stop, role, following) or self._asked(self._stop, role, usual)
        return (
            found or self._asked(self._stop, "assistant", following and "user") or Stop("", False)
        )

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

    def _asked(self, method: Any, *question: Any) -> Any:
        def answer() -> Any:
            with suppress(Refusal):
                return method(*question)

        return self.template.remembered((method.__name__, question, bool(self.tools)), answer)

    def _header(self, before: Roles) -> Header:
        last = len(before) - 1
        prompt, plain = (self._after(before, last, prompting) for prompting in (True, False))
        gaps = [self._after((*before, "assistant"), last)]
        # A turn may start otherwise when it reasons, or when it is not the last.
        for roles in ("reasoner",), ("assistant", "user", "assistant"):
            with suppress(Refusal):
                gaps.append(self._after((*before, *roles), last))
        added = prompt[shared(prompt, plain) :]
        size = min(max(shared(added, gap[n:]) for n in range(len(gap) + 1)) for gap in gaps)
        if core := "".join(added[:size]).lstrip():
            return Header(core, added[size:], False)
        size = min(shared(prompt, gap) for gap in gaps)
        return Header("".join(prompt[:size]).lstrip(), prompt[size:], True)

    def _stop(self, role: str, following: str | None) -> Stop:
        at_end = self._after(("user", role), 1)
        try:
            going_on = self._after(("user", role, following or _next_role(role)), 1)
        except Refusal:
            if following:
                raise
            going_on = at_end
        size, written = shared(at_end, going_on), going_on if following else at_end
        closing = _solid(at_end[:size])
        if role == "call":
            plain = [self.stop("assistant", after) for after in (following and "user", None)]
            if not plain[1].text:  # what the two share only closes the call
                closing = []
            elif plain[0].text in written and not plain[0].is_borrowed:
                return plain[0]
        if len(closing) > 1 and size < min(len(at_end), len(going_on)):
            # Both go on with a role's name, so the tag before it opens a header.
            opens = re.fullmatch(MARKUP, at_end[size - 1]) and going_on[size].isalpha()
            closing = closing[:-1] if opens else closing
        if closing:
            return Stop(closing[-1], False)
        return Stop("".join(_solid(written[size:])[:1]), not _solid(at_end[size:]))

    def _after(self, roles: Roles, number: int, prompting: bool = False) -> Units:
        """The template's text from the end of that message to the start of the next one's text."""
        for as_parts, as_json in (False, False), (False, True), (True, False):
            chat = [_made_up(role, n, as_parts, as_json) for n, role in enumerate(roles)]
            try:
                parts = MARKED.split(self.template.render(chat, self.tools, prompting))
            except Refusal:
                if as_parts:
                    raise
                continue
            if number < 0 and parts[1:]:
                return self.template.units.findall(parts[0])
            if earlier := [n for n in range(1, len(parts), 3) if int(parts[n]) == number]:
                return self.template.units.findall(parts[earlier[-1] + 2])
        raise Refusal("it leaves the message out")


def _made_up(role: str, number: int, as_parts: bool, as_json: bool) -> Message:
    text = mark(number)
    if role == "call":
        function = {"name": "tool", "arguments": f'{{"a": "{text}"}}' if as_json else {"a": text}}
        calls = [{"type": "function", "id": "call00001", "function": function}]
        return {"role": "assistant", "content": [] if as_parts else "", "tool_calls": calls}
    if role == "reasoner":
        return _made_up("assistant", number, as_parts, as_json) | dict.fromkeys(REASONING, text)
    answers = {"name": "tool", "tool_call_id": "call00001"} if role == "tool" else {}
    content = [{"type": "text", "text": text}] if as_parts else text
    return {"role": role, "content": content, **answers}


def _next_role(role: str) -> str:
    return "tool" if role == "call" else "user"


def _solid(units: Sequence[str]) -> Units:
    return [unit for unit in units if unit.strip()]


def shared(one: Units, other: Units) -> int:
    """How many units both start with."""
    return sum(takewhile(bool, map(eq, one, other)))
