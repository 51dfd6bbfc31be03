"""A chat with markers in its messages, as the chat template renders it."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from toolkit.core.arguments import check_text
from toolkit.core.errors import InputError, described
from toolkit.core.places import Span
from toolkit.transforms.privacy.markers import Markers, Prompt, from_markers, split_at_markers


def from_chat(
    tokenizer: Any, messages: Sequence[Any], markers: Markers, generation: bool, example: int
) -> Prompt:
    if not tokenizer.chat_template:
        raise InputError(
            f"Example {example} is a chat, but this tokenizer has no chat template. "
            "Use a chat model's tokenizer, set tokenizer.chat_template, or give plain text."
        )
    for number, message in enumerate(messages):
        where = f"message {number} of example {example}"
        if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
            raise InputError(f"The {where} is {described(message)}. Give its 'role' and 'content'.")
        check_text(message["content"], f"The content of {where}")

    def render(chat: Sequence[Any]) -> str:
        try:
            return tokenizer.apply_chat_template(
                chat, tokenize=False, add_generation_prompt=generation
            )
        except Exception as error:  # a template may raise anything
            raise InputError(
                f"The chat template refused example {example}: {error}. "
                "Change the messages to fit it."
            ) from error

    rendered = render(messages)
    check_text(rendered, f"Example {example}")
    if not _secrets_survive(messages, rendered, render, markers):
        raise InputError(
            f"The chat template dropped or rewrote a marker in example {example}, which could "
            "leave a secret public. Render the chat yourself, and mark the rendered text."
        )
    contents = [message["content"] for message in messages]
    return replace(from_markers(rendered, markers), messages=_located(contents, rendered, markers))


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


def _located(contents: Sequence[str], rendered: str, markers: Markers) -> tuple[Span | None, ...]:
    """Where each content lies in the text without markers."""
    parts = split_at_markers(rendered, markers)
    marker_ends = list(accumulate(map(len, parts)))[1::2]
    removed = [0, *accumulate(map(len, parts[1::2]))]
    located: list[Span | None] = []
    position = 0
    for content in contents:
        # Search the marked text, so that a secret such as "user" is not found in a role's header.
        found = rendered.find(content.strip(), position)
        if found >= 0:
            position = found + len(content.strip())
            start, end = (i - removed[bisect_right(marker_ends, i)] for i in (found, position))
        located.append((start, end) if found >= 0 else None)
    return tuple(located)
