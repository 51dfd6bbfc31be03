"""The shapes that chats come in, for files and for calls alike, as transformers' messages."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.core.errors import InputError, brief, described

Message = dict[str, Any]

# The parts of a chat record, each with the names that it goes by. A prompt is a record's text.
CHAT_NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "instruction": ("instruction",),
    "input": ("input", "context"),
    "output": ("output", "response"),
    "history": ("history",),
    "completion": ("completion",),
    "chosen": ("chosen",),
    "rejected": ("rejected",),
    "system": ("system",),
    "tools": ("tools", "functions"),
}
MEDIA_NAMES = ("image", "images", "audio", "audios", "video", "videos")
_SHAREGPT_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "function_call": "assistant",
    "observation": "tool",
}
_TEXT_PARTS = ("text", "input_text", "output_text", "thinking", "reasoning", "refusal")


def chat_parts(present: Sequence[str]) -> list[str]:
    """Which of a record's parts make up a chat; none if they do not. "text" is its prompt."""
    has = set(present)
    answers = [x for x in (["chosen", "rejected"], ["completion"], ["output"]) if has >= set(x)]
    answer = answers[0] if answers else []
    if "messages" in has:
        prompt, answer = ["messages"], [] if answer == ["output"] else answer
    elif "instruction" in has and answer:
        prompt = ["instruction", "input", "history"]
    elif answer and answer != ["output"] and ("text" in has or "chosen" in has):
        prompt = ["text"]
    else:
        return []
    return [part for part in (*prompt, *answer, "system", "tools") if part in has]


def chat_fields(parts: Mapping[str, Any]) -> dict[str, Any]:
    """An example's fields, from the `chat_parts` of a record."""
    parts = {name: plain(value) for name, value in parts.items()}
    answers = [
        parts[name] for name in ("completion", "output", "chosen", "rejected") if name in parts
    ]
    prompt = _prompt(parts)
    needs_template = parts.get("system") or as_tools(parts.get("tools"))
    if not needs_template and all(isinstance(text, str) for text in (prompt, *answers)):
        return {"text": prompt, **dict(zip(("completion", "rejected"), answers, strict=False))}
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}] * bool(prompt)
    chats = [_answered(as_messages(prompt), answer) for answer in answers] or [as_messages(prompt)]
    if len(chats) == 2:
        same = [a == b for a, b in zip(chats[0][:-1], chats[1][:-1], strict=False)]
        shared = [*same, False].index(False)
        chats = [[*_as_context(chat[:shared]), *chat[shared:]] for chat in chats]
    if system := parts.get("system"):
        first = {"role": "system", "content": system}
        chats = [chat if chat[:1] == [first] else [first, *chat] for chat in chats]
    named = dict(zip(("messages", "rejected"), chats, strict=False))
    return named | {"tools": as_tools(parts.get("tools"))}


def _prompt(parts: Mapping[str, Any]) -> Any:
    if "instruction" not in parts:
        return as_messages(parts["messages"]) if "messages" in parts else parts.get("text", "")
    asked, history = [parts["instruction"], parts.get("input", "")], parts.get("history") or []
    if not all(isinstance(text, str) for text in asked):
        raise InputError("The instruction or its input is not text. Give strings.")
    if not isinstance(history, list) or any(
        not isinstance(x, list) or len(x) != 2 for x in history
    ):
        raise InputError(
            f"The history is {brief(history)}. Give pairs of a question and an answer."
        )
    texts = [*(text for pair in history for text in pair), "\n\n".join(filter(None, asked))]
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def _answered(prompt: list[Message], answer: Any) -> list[Message]:
    turns = as_answer(answer)
    is_whole_chat = bool(turns) and turns[0]["role"] in ("system", "user")
    return turns if is_whole_chat else [*_as_context(prompt), *turns]


def _as_context(messages: Sequence[Message]) -> list[Message]:
    return [x | {"weight": 0} if x["role"] == "assistant" else x for x in messages]


def as_answer(answer: Any) -> list[Message]:
    """The messages of an answer that is a text, one message or several."""
    if isinstance(answer, str):
        return [{"role": "assistant", "content": answer}]
    return as_messages([answer] if isinstance(answer, Mapping) else answer)


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and ("role" in value or "from" in value)


def as_messages(value: Any) -> list[Message]:
    """A new list of messages, checked. ShareGPT's are translated."""
    listed = plain(value)
    if isinstance(listed, dict) and listed and all(isinstance(x, list) for x in listed.values()):
        listed = [
            dict(zip(listed, row, strict=False)) for row in zip(*listed.values(), strict=False)
        ]
    if not isinstance(listed, list):
        raise InputError(f"The messages are {described(value)}. Give a list of them.")
    return [_message(message, number) for number, message in enumerate(listed)]


def _message(message: Any, number: int) -> Message:
    if isinstance(message, dict) and "role" not in message and isinstance(message.get("from"), str):
        message = _from_sharegpt(message, number)
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(
            f"Message {number} is {described(message)}. Give its 'role' and 'content'."
        )
    if len(message) == 2 and type(message.get("content")) is str:
        return message
    content, calls = message.get("content"), message.get("tool_calls") or []
    for part in content if isinstance(content, list) and message["role"] != "tool" else ():
        if not isinstance(part, dict):
            raise InputError(f"A part of message {number} is {described(part)}. Give its 'type'.")
    for part in (x for x in content if isinstance(x, dict)) if isinstance(content, list) else ():
        kind = str(part.get("type") or next((x for x in MEDIA_NAMES if x in part), "text"))
        if kind not in _TEXT_PARTS and (message["role"] != "tool" or kind.startswith(MEDIA_NAMES)):
            raise not_text(f"Message {number}", f"a part of type {kind!r}")
    for name in (name for name in MEDIA_NAMES if message.get(name)):
        raise not_text(f"Message {number}", repr(name))
    if not isinstance(content, str | list | None) and message["role"] != "tool":
        raise InputError(f"The content of message {number} is {described(content)}. Give text.")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise InputError(f"The tool_calls of message {number} are {described(calls)}. Give a list.")
    if message.get("weight") not in (None, 0, 1):
        raise InputError(
            f"The weight of message {number} is {brief(message['weight'])}. Give 0 or 1."
        )
    return message


def not_text(where: str, what: str) -> InputError:
    return InputError(f"{where} has {what}. Only text is handled: remove images, audio and video.")


def _from_sharegpt(message: Message, number: int) -> Message:
    speaker, value = message["from"], message.get("value")
    others = {key: item for key, item in message.items() if key not in ("from", "value")}
    read = {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": value, **others}
    if speaker != "function_call":
        return read
    calls = _from_json(value, f"The function_call in message {number}")
    calls = calls if isinstance(calls, list) else [calls]
    return read | {"content": "", "tool_calls": [_as_function(call) for call in calls]}


def as_tools(value: Any) -> list[Any] | None:
    """A record's tools as transformers takes them; None if it has none."""
    tools = _from_json(value, "The list of tools") if value else None
    if tools and not isinstance(tools, list):
        raise InputError(f"The tools are {brief(tools)}. Give a list of JSON schemas.")
    return [_as_function(tool) for tool in tools] if tools else None


def _as_function(value: Any) -> Any:
    bare = isinstance(value, dict) and "name" in value and not value.keys() & {"type", "function"}
    return {"type": "function", "function": value} if bare else value


def _from_json(value: Any, name: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}). Correct it.") from None


def plain(value: Any) -> Any:
    """A copy in built-in types, such as a frame's arrays of messages are not."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | Mapping):
        return {key: x if type(x) is str else plain(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "model_dump"):  # a message object of an API's client
        return value.model_dump(exclude_none=True)
    return plain(value.tolist()) if hasattr(value, "tolist") else value
