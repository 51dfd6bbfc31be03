"""Where each message's own text lies in a rendered chat.

Searching for it would find the wrong place when two messages say the same. So the chat is rendered
once more with marks around each text, and that counts only if it gives the real text back.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from toolkit.core.places import Span
from toolkit.core.types import Message
from toolkit.tokens.chats.template import MARKUP, Refusal, Template, Tools

REASONING = ("reasoning_content", "thinking", "reasoning")
_LONGEST_REMEMBERED = 64  # messages in a chat
_TAGS = re.compile(f"({MARKUP})")


class Passage(NamedTuple):
    """A run of one message's text, and each place where it is rendered; none if it is dropped."""

    message: int
    is_reasoning: bool
    text: str
    spans: list[Span]


class Marks:
    """What is written around a text to find it again. No filter of case or escaping changes it."""

    def __init__(self, avoided: str) -> None:
        """The marks hold a number that `avoided` does not spell."""
        self.key = next(str(n) for n in count(90417) if str(n) not in avoided)

    def around(self, number: int, text: str = "") -> str:
        return f"@{self.key}:{number}({text}){self.key}@"

    def split(self, rendered: str) -> list[str]:
        """Other text, a mark's number and its text, and so on."""
        return re.split(rf"(?s)@{self.key}:(\d+)\((.*?)\){self.key}@", rendered)


def passages_of(
    template: Template,
    messages: Sequence[Message],
    tools: Tools,
    text: str,
    prompting: bool = False,
) -> list[Passage] | None:
    """None if the template reads the messages in a way that marks would change."""
    marks = Marks(text)
    with suppress(Refusal):
        # Most templates copy the text, and then a rendering without it serves many chats.
        marked, passages = _marked(messages, lambda number, _: marks.around(number))
        shape = repr(marked), repr(tools), prompting

        def frame() -> list[str]:
            return marks.split(template.render(marked, tools, prompting))

        if len(marked) > _LONGEST_REMEMBERED:
            parts = frame()
        else:
            parts = template.remembered(shape, frame).copy()
        parts[2::3] = [passages[int(number)].text for number in parts[1::3]]
        if _placed(parts, passages, text):
            return passages
    for at_tags in False, True:  # some templates rewrite the text, or cut it at </think>
        marked, passages = _marked(messages, marks.around, at_tags)
        with suppress(Refusal):
            if _placed(marks.split(template.render(marked, tools, prompting)), passages, text):
                return passages
    return None


def _placed(parts: Sequence[str], passages: Sequence[Passage], text: str) -> bool:
    """Give the passages their spans, if `parts`, as `Marks.split` gives them, spell the text."""
    spelled = [*parts]
    del spelled[1::3]
    if "".join(spelled) != text:
        return False
    end = 0
    for before, number, inside in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        start = end + len(before)
        end = start + len(inside)
        passages[int(number)].spans.append((start, end))
    return True


def _marked(
    messages: Sequence[Message], write: Callable[[int, str], str], at_tags: bool = False
) -> tuple[list[Message], list[Passage]]:
    passages: list[Passage] = []

    def change(number: int, is_reasoning: bool, text: str) -> str:
        passages.append(Passage(number, is_reasoning, text, []))
        return write(len(passages) - 1, text)

    return rewritten(messages, change, at_tags), passages


def rewritten(
    messages: Sequence[Message], change: Callable[[int, bool, str], str], at_tags: bool = False
) -> list[Message]:
    """The messages with each passage changed. White space around one, and tool calls, stay."""

    def run(number: int, is_reasoning: bool, text: str) -> str:
        bare = text.strip()
        return text.replace(bare, change(number, is_reasoning, bare), 1) if bare else text

    def runs(number: int, is_reasoning: bool, text: str) -> str:
        parts = _TAGS.split(text)
        # What an assistant writes before a closing tag, and a template drops, is its reasoning.
        closed = 0
        if messages[number]["role"] == "assistant":
            closed = max((n for n in range(1, len(parts), 2) if "/" in parts[n]), default=0)
        for n in range(0, len(parts), 2):  # the parts between the tags
            parts[n] = run(number, is_reasoning or n < closed, parts[n])
        return "".join(parts)

    def within(number: int, key: str, value: Any) -> Any:
        if isinstance(value, str) and key != "type":
            return (runs if at_tags else run)(number, key in REASONING, value)
        if isinstance(value, dict):
            return {name: within(number, name, item) for name, item in value.items()}
        return [within(number, key, item) for item in value] if isinstance(value, list) else value

    return [
        {
            key: within(number, key, value) if key == "content" or key in REASONING else value
            for key, value in message.items()
        }
        for number, message in enumerate(messages)
    ]
