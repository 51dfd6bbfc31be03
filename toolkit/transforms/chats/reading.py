"""Reading a call's chats: from messages, records and examples to one transcript for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolkit.core.arguments import as_list, check_text, is_listlike
from toolkit.core.chats import (
    CHAT_NAMES,
    MEDIA_NAMES,
    as_answer,
    as_messages,
    chat_fields,
    chat_parts,
    is_message,
    not_text,
)
from toolkit.core.errors import InputError, brief, counted, described
from toolkit.core.example import Example
from toolkit.tokens.chats.passages import Passage
from toolkit.tokens.chats.template import Template
from toolkit.tokens.chats.turns import Transcript, Turn, transcribe

_FORMS = (
    "Give a list of messages, each with its 'role' and 'content', or a record with 'messages', "
    "or with 'prompt' and 'completion'."
)


def listed_chats(chats: Any) -> tuple[list[Any], bool]:
    """One chat or many, as a list, and whether it was one."""
    if isinstance(chats, Example | Mapping):
        return [chats], True
    if not is_listlike(chats):
        raise InputError(f"chats is {described(chats)}. {_FORMS}")
    items = as_list(chats, "chats")
    is_one = bool(items) and (is_message(items[0]) or hasattr(items[0], "role"))
    return ([items], True) if is_one else (items, False)


def as_example(item: Any, number: int) -> Example:
    """A chat in any of its shapes, as an example with `messages` or with a `completion`."""
    try:
        if isinstance(item, Mapping):
            return Example(**chat_fields(_parts(item)))
        if is_listlike(item):
            return Example(messages=as_messages(as_list(item, "The chat")))
        if not isinstance(item, Example):
            raise InputError(f"It is {described(item)}. {_FORMS}")
        if item.messages is not None:
            messages = as_messages(item.messages)
            rejected = None if item.rejected is None else _whole(messages, as_answer(item.rejected))
            return Example(messages=messages, rejected=rejected, tools=item.tools)
        if item.completion is None:
            raise InputError("It has neither messages nor a completion. Give it one of them.")
        return Example(text=item.text or "", completion=item.completion, rejected=item.rejected)
    except InputError as error:
        raise InputError(f"Example {number}: {error}") from None


def _whole(chosen: list[Any], rejected: list[Any]) -> list[Any]:
    is_only_the_answer = bool(rejected) and rejected[0]["role"] == "assistant"
    return [*chosen[:-1], *rejected] if is_only_the_answer else rejected


def _parts(record: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in record.items() if value is not None}
    for name in (name for name in MEDIA_NAMES if name in given and given[name] != []):
        raise not_text("The record", repr(name))
    if given.get("chat_template_kwargs"):
        raise InputError(
            "It has chat_template_kwargs of its own, which would be ignored. Encode the records "
            "that share them together, and pass them as template_options=."
        )
    names = {"text": ("prompt",), **CHAT_NAMES}
    found = {part: given[key] for part, keys in names.items() for key in keys[::-1] if key in given}
    if not (parts := chat_parts(list(found))):
        raise InputError(f"It has the keys {brief(list(record))}. {_FORMS}")
    return {part: found[part] for part in parts}


def with_tools(examples: Sequence[Example], tools: Any) -> list[Example]:
    """`tools` is one list for all chats, or one for each. A chat's own serve where it is None."""
    if tools is None:
        return list(examples)
    listed = as_list(tools, "tools", "a list of JSON schemas or functions")
    if not listed or not all(each is None or is_listlike(each) for each in listed):
        listed = [listed] * len(examples)
    if len(listed) != len(examples):
        raise InputError(
            f"tools has {counted(len(listed), 'list')} for {counted(len(examples), 'chat')}. "
            "Give one list for all, or one for each."
        )
    return [
        example if each is None else replace(example, tools=list(each) or None)
        for example, each in zip(examples, listed, strict=True)
    ]


def transcripts_of(template: Template, example: Example, number: int) -> list[Transcript]:
    """Two for a preference record, the chosen one first."""
    where, rejected = f"Example {number}", example.rejected
    if example.messages is not None:
        chats: Any = [example.messages, *([] if rejected is None else [rejected])]
        return [transcribe(template, chat, example.tools, where) for chat in chats]
    if example.tools:
        raise InputError(f"{where} is plain text, which has no place for tools. Give messages.")
    answers = [example.completion, *([] if rejected is None else [rejected])]
    return [joined(template.tokenizer, example.text, answer, where) for answer in answers]


def joined(tokenizer: Any, prompt: Any, completion: Any, where: str) -> Transcript:
    """A prompt, its completion, and end-of-text unless the completion ends with it."""
    check_text(prompt, f"The prompt of {where.lower()}")
    check_text(completion, f"The completion of {where.lower()}")
    stop = str(tokenizer.eos_token or tokenizer.sep_token or "")
    if tokenizer.split_special_tokens:  # it would be spelled out
        stop = ""
    texts = prompt, completion.removesuffix(stop)
    start, end = len(prompt), len(prompt) + len(texts[1])
    spans = (0, start), (start, end)
    return Transcript(
        "".join(texts) + stop,
        [
            {"role": role, "content": x}
            for role, x in zip(("user", "assistant"), texts, strict=True)
        ],
        [Passage(n, False, text, [spans[n]]) for n, text in enumerate(texts) if text.strip()],
        [Turn(1, start, end, end + len(stop))],
        has_template=False,
    )
