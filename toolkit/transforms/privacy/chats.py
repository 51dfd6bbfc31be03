"""A chat with markers in its messages, as the chat template renders it."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from toolkit.core.errors import InputError
from toolkit.core.places import Span
from toolkit.core.types import Message
from toolkit.tokens.chats.passages import Passage, rewritten
from toolkit.tokens.chats.template import Template, Tools
from toolkit.tokens.chats.turns import Transcript, transcribe
from toolkit.transforms.privacy.markers import (
    Markers,
    Prompt,
    from_markers,
    split_at_markers,
    with_markers,
)


def from_chat(
    template: Template,
    messages: Sequence[Message],
    tools: Tools,
    markers: Markers,
    generation: bool,
    example: int,
) -> Prompt:
    """A chat that ends with the assistant's turn is a prompt and its completion."""
    where, is_prompt = f"Example {example}", not messages or messages[-1]["role"] != "assistant"
    prompting = generation and is_prompt
    chat = transcribe(template, messages, tools, where, is_prompt=is_prompt, prompting=prompting)

    def render(listed: Sequence[Message]) -> str:
        return template.rendered(listed, chat.tools, prompting, where)

    if not _secrets_survive(chat.messages, chat.text, render, markers):
        raise InputError(
            f"The chat template dropped or rewrote a marker in example {example}, which could "
            "leave a secret public. Render the chat yourself, and mark the rendered text."
        )
    if is_prompt:
        prompt = from_markers(chat.text, markers)
    elif chat.turns and (last := chat.turns[-1]).message == len(messages) - 1:
        answer = from_markers(chat.text[last.start : last.end], markers)
        prompt = from_markers(chat.text[: last.start], markers).followed_by(answer)
    else:
        raise InputError(f"The template left out the completion of example {example}. Use another.")
    return replace(prompt, chat=chat, own=_unmarked(chat, markers))


def _secrets_survive(
    chat: Any, rendered: str, render: Callable[[Any], str], markers: Markers
) -> bool:
    """Whether the public text stays the same when every secret, in any field, is another."""
    marked, unpaired = [], []

    def swapped(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {swapped(key): swapped(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [swapped(item) for item in value]
        if not isinstance(value, str) or not (prompt := from_markers(value, markers)).cuts:
            return value
        marked.append(value)
        if prompt.faults:
            unpaired.append(value)
            return value
        return f"{markers[0]}?{markers[1]}".join(_public_parts(prompt))

    other = swapped(chat)
    if not marked:
        return True
    # A marker's partner may be in another field, so such a text must come through whole.
    if not all(text.strip() in rendered for text in unpaired):
        return False
    ours, theirs = (_public_parts(from_markers(x, markers)) for x in (rendered, render(other)))
    return ours == theirs


def _public_parts(prompt: Prompt) -> list[str]:
    edges = [0, *(edge for span in prompt.secrets for edge in span), len(prompt.text)]
    return [prompt.text[start:end] for start, end in pairwise(edges)][::2]


def _unmarked(chat: Transcript, markers: Markers) -> tuple[tuple[Span, Passage], ...]:
    """Where each passage lies in the text without markers, from left to right."""
    parts = split_at_markers(chat.text, markers)
    marker_ends = list(accumulate(map(len, parts)))[1::2]
    removed = [0, *accumulate(map(len, parts[1::2]))]

    def unmarked(position: int) -> int:
        return position - removed[bisect_right(marker_ends, position)]

    return tuple(sorted(((unmarked(a), unmarked(b)), x) for x in chat.passages for a, b in x.spans))


def with_chat_secret(prompt: Prompt, span: Span, markers: Markers, example: int) -> list[Message]:
    """The chat's messages, with markers around one more secret."""
    assert prompt.chat is not None
    holding = [(at, x) for at, x in prompt.own if at[0] <= span[0] and span[1] <= at[1]]
    if (
        not holding
        or from_markers(holding[0][1].text, markers).text != prompt.text[slice(*holding[0][0])]
    ):
        raise InputError(
            f"Characters {span[0]} to {span[1]} of example {example} do not lie in one message as "
            "it was written. Select text inside a message, or put the markers there yourself."
        )
    within, passage = holding[0]
    marked = with_markers(prompt.text, [*prompt.secrets, span], markers, within)

    def change(number: int, _: bool, text: str) -> str:
        return text.replace(passage.text, marked) if number == passage.message else text

    return rewritten(prompt.chat.messages, change)
