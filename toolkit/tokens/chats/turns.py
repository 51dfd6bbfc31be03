"""A chat's turns. A turn is what the model would have to write.

It runs from where the generation prompt ends, or first departs from the text, through the token
that ends it. So it takes in reasoning and tool calls, and leaves out headers and all other text.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

from transformers import PreTrainedTokenizerBase

from toolkit.core.arguments import check_text
from toolkit.core.errors import InputError
from toolkit.core.places import NONE, Span
from toolkit.core.types import Message
from toolkit.tokens.chats.borders import Borders, Header, Roles
from toolkit.tokens.chats.passages import Passage, passages_of
from toolkit.tokens.chats.repairs import repaired
from toolkit.tokens.chats.template import Refusal, Template, Tools


class Turn(NamedTuple):
    """Characters of the rendered chat. A template may cut one message into several turns."""

    message: int
    start: int
    stop_start: int  # equal to `end` if nothing ends it
    end: int
    unwritten: str = ""  # the part of the generation prompt that the text departs from


@dataclass(frozen=True, eq=False)
class Transcript:
    """A rendered chat. Without a template, it is a prompt and a completion that were joined."""

    text: str
    messages: Sequence[Message]
    passages: Sequence[Passage]
    turns: Sequence[Turn]
    tools: Tools = None
    template: Template | None = None
    repairs: tuple[str, ...] = ()
    is_prompt: bool = False  # it is not for training, so its turns were not looked for

    def is_own_text(self, chars: Span, message: int) -> bool:
        """Whether a message wrote these characters, and not the template around or within it."""
        if message == NONE:
            return False
        first = bisect_left(self.passages, message, key=itemgetter(0))
        end = bisect_left(self.passages, message + 1, key=itemgetter(0))
        spans = (span for passage in self.passages[first:end] for span in passage.spans)
        in_call = self.text[slice(*chars)] in str(self.messages[message].get("tool_calls"))
        return in_call or any(start < chars[1] and chars[0] < end for start, end in spans)


def transcribe(
    template: Template,
    messages: Sequence[Message],
    tools: Tools,
    where: str,
    *,
    is_prompt: bool = False,
    prompting: bool = False,
) -> Transcript:
    """The chat as its template writes it. If `prompting`, the generation prompt follows."""
    messages, tools, text, repairs = repaired(template, messages, tools, prompting)
    if text is None:  # the template refused the chat, and this raises the error that says why
        text = template.rendered(messages, tools, prompting, where)
    if not text.isascii():
        check_text(text, where)
    passages = passages_of(template, messages, tools, text, prompting)
    if is_prompt:
        return Transcript(text, messages, passages or [], [], tools, template, repairs, True)
    if passages is None:
        raise _lost(where, _first_unplaced(template, messages, tools), "the template rewrites it")
    turns = _Walk(Borders(template, tools), messages, passages, text, where).turns()
    return Transcript(text, messages, passages, turns, tools, template, repairs)


def joined(
    tokenizer: PreTrainedTokenizerBase, prompt: Any, completion: Any, where: str
) -> Transcript:
    """A prompt, its completion, and end-of-text unless the completion ends with it."""
    check_text(prompt, f"The prompt of {where.lower()}")
    check_text(completion, f"The completion of {where.lower()}")
    stop = str(tokenizer.eos_token or tokenizer.sep_token or "")
    if tokenizer.split_special_tokens:  # it would be spelled out
        stop = ""
    completion = completion.removesuffix(stop)
    start = len(prompt)
    end = start + len(completion)
    passages = [
        Passage(0, False, prompt, [(0, start)]),
        Passage(1, False, completion, [(start, end)]),
    ]
    return Transcript(
        text=prompt + completion + stop,
        messages=[
            {"role": "user", "content": prompt},
            {"role": "assistant", "content": completion},
        ],
        passages=[passage for passage in passages if passage.text.strip()],
        turns=[Turn(1, start, end, end + len(stop))],
    )


def _first_unplaced(template: Template, messages: Sequence[Message], tools: Tools) -> int:
    def is_unplaced(last: int) -> bool:
        first = messages[: last + 1]
        with suppress(Refusal):
            return passages_of(template, first, tools, template.render(first, tools)) is None
        return False

    return bisect_left(range(len(messages) - 1), True, key=is_unplaced)


def _lost(where: str, number: int, cause: str) -> InputError:
    return InputError(
        f"In {where.lower()}, message {number} cannot be located in the rendered text: {cause}. "
        "No mask is guessed. Change that message, or use another template."
    )


def role_of(message: Message) -> str:
    if message["role"] == "assistant" and message.get("tool_calls"):
        return "call"
    return message["role"]


class _Walk:
    """Goes through the text once. Borders are looked for only between the messages' own text."""

    def __init__(
        self,
        borders: Borders,
        messages: Sequence[Message],
        passages: Sequence[Passage],
        text: str,
        where: str,
    ) -> None:
        self.borders = borders
        self.messages = messages
        self.text = text
        self.where = where
        self.roles = list(map(role_of, messages))
        placed = ((*span, passage.message) for passage in passages for span in passage.spans)
        # The passages still to come, as (start, end, message), with the next one last.
        self.ahead = sorted(placed, reverse=True)
        self.has_text = {message for _, _, message in self.ahead}
        self.cursor = 0  # the end of the last passage, or the start of the last turn
        self.found: list[Turn] = []

    def turns(self) -> list[Turn]:
        for number, role in enumerate(self.roles):
            if role in ("assistant", "call"):
                is_resumed = self._pass_messages_before(number)
                if begun := self._start(number, is_resumed):
                    self._finish(number, *begun, role)
        self._pass_messages_before(len(self.roles))
        return self.found

    @property
    def _limit(self) -> int:
        """Where the next passage begins."""
        return self.ahead[-1][0] if self.ahead else len(self.text)

    def _pass_messages_before(self, number: int) -> bool:
        """Move past them. True if the last was more text of an earlier turn.

        Some templates write a turn's text after the result of the tool that it called.
        """
        is_resumed = False
        while self.ahead and self.ahead[-1][2] < number:
            start, end, message = self.ahead[-1]
            is_resumed = bool(self.found) and self.found[-1].message == message
            if is_resumed:
                self._finish(message, start, "", "assistant")
            else:
                self.cursor = end
                self.ahead.pop()
        return is_resumed

    def _start(self, number: int, is_resumed: bool) -> tuple[int, str] | None:
        """Where the turn begins, and the part of the generation prompt that it does not write."""
        last = self.found[-1] if self.found else Turn(0, 0, 0, 0)
        borders = self.borders
        fields = {}
        if number and self.roles[number - 1] == "tool":  # its other fields may lie in the header
            before = self.messages[number - 1]
            fields = {key: x for key, x in before.items() if key not in ("role", "content")}
            own = Borders(borders.template, borders.tools, tuple(fields))
            # A template may refuse a made-up result that lacks its call's id.
            borders = own if own.header(("user", "call", "tool")) else borders
        for header in self._headers(borders, number, is_resumed):
            first = self.cursor if header.ends_last_message else max(self.cursor, last.stop_start)
            if (end := header.find(self.text, first, self._limit, fields.values())) is not None:
                return self._departure(header, max(end, last.end))
        if is_resumed:
            gap = self.text[last.end : self._limit]
            return self._limit - len(gap.lstrip()), ""
        if number in self.has_text:
            raise _lost(self.where, number, "the generation prompt does not come before it")
        return None

    def _headers(self, borders: Borders, number: int, is_resumed: bool) -> Iterator[Header]:
        """The headers that this turn may have, the likeliest first.

        Ever shorter starts of the first come last, since a turn's text may replace a header's end.
        """
        headers = []
        for header in filter(None, map(borders.header, self._contexts(number))):
            headers.append(header)
            yield header
        if headers and number in self.has_text and not is_resumed:
            header = headers[0]
            units = self.borders.template.units.findall(header.core)
            for size in range(len(units) - 1, 0, -1):
                yield header._replace(core="".join(units[:size]), rest=units[size:] + header.rest)

    def _contexts(self, number: int) -> list[Roles]:
        """Short chats that end as the chat does before this message, the closest first."""
        previous = self.roles[number - 1] if number else "user"
        if previous in ("user", "system"):
            return [("user",), ("system",)]
        return [("user", "call", "tool") if previous == "tool" else ("user", previous), ("user",)]

    def _departure(self, header: Header, start: int) -> tuple[int, str]:
        for count, unit in enumerate(header.rest):
            if not self.text.startswith(unit, start):
                return start, "".join(header.rest[count:])
            start += len(unit)
        return start, ""

    def _finish(self, number: int, start: int, unwritten: str, role: str) -> None:
        self.cursor = start
        while self.ahead and self.ahead[-1][2] == number:
            self.cursor = max(self.cursor, self.ahead.pop()[1])
        if start > self._limit:
            raise _lost(self.where, number, "another message's text lies in its header")
        following = self.roles[number + 1] if number + 1 < len(self.roles) else None
        stop = self._stop(number, role, following)
        if stop is None:  # the next message may have been dropped
            stop = self._stop(number, role, None) or self._stop(number, "assistant", "user")
        if stop is None:
            if following and role == "call" and self.ahead:
                raise _lost(self.where, number, "nothing shows where its tool call ends")
            end = self.cursor
            if not self.ahead:  # the last turn takes in the rest of the text
                end += len(self.text[self.cursor :].rstrip())
            stop = end, end
        self.found.append(Turn(number, start, *stop, unwritten))

    def _stop(self, number: int, role: str, following: str | None) -> Span | None:
        stop = self.borders.stop(role, following).text
        if not stop:
            return None
        at = self.cursor - len(stop)
        # A call's arguments may spell the stop too.
        spelled = str(self.messages[number]["tool_calls"]).count(stop) if role == "call" else 0
        for _ in range(spelled + 1):
            if (found := self.text.find(stop, at + len(stop), self._limit)) >= 0:
                at = found
        return (at, at + len(stop)) if at >= self.cursor else None
