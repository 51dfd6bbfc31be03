"""Messages and tools as ShareGPT, OpenAI and Anthropic write them, in transformers' form."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from toolkit.core.arguments import plain
from toolkit.core.errors import InputError, brief, described
from toolkit.core.types import Message
from toolkit.records import values

MEDIA_NAMES = ("image", "images", "audio", "audios", "video", "videos")
ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython")},
    **dict.fromkeys(("gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function"), "tool"),
    "human": "user",
}
TEXT_PARTS = ("text", "input_text", "output_text", "thinking", "reasoning", "refusal")
_WEIGHTS = ("weight", "loss", "train")


def is_message(value: Any) -> bool:
    if isinstance(value, dict | Mapping):
        return ("role" in value or "from" in value) and not {"text", "words"} & value.keys()
    return hasattr(value, "model_dump") and hasattr(value, "role")  # an API client's object


def holds_messages(value: Any) -> bool:
    return values.is_list(value) and len(value) > 0 and is_message(value[0])


def as_answer(answer: Any) -> list[Message]:
    """The messages of an answer that is a text, one message or several."""
    if isinstance(answer, str):
        return [{"role": "assistant", "content": answer}]
    return as_messages([answer] if is_message(answer) else answer)


def as_messages(value: Any) -> list[Message]:
    """A new list of messages, checked.

    >>> as_messages([{"from": "GPT", "value": "Hi", "loss": False}])
    [{'role': 'assistant', 'content': 'Hi', 'weight': 0}]
    """
    listed = value
    if type(value) is not list:
        values.check_depth(value)
        listed = plain(value)
    if isinstance(listed, dict) and listed and all(isinstance(x, list) for x in listed.values()):
        listed = values.as_list(listed, "messages")
    if not isinstance(listed, list):
        raise InputError(f"The messages are {described(value)}. Give a list of them.")
    return [x for number, message in enumerate(listed) for x in _translated(message, number)]


def _translated(given: Any, number: int) -> list[Message]:
    """One message in transformers' form, or several if it holds Anthropic's results of tools."""
    role = given.get("role") if type(given) is dict and len(given) == 2 else None
    if type(role) is str and ROLES.get(role) == role and type(given.get("content")) is str:
        return [given.copy()]
    values.check_depth(given)
    given = plain(given)
    name = "from" if isinstance(given, dict) and given.get("role") is None else "role"
    if not isinstance(given, dict) or not isinstance(speaker := given.get(name), str):
        raise InputError(f"Message {number} is {described(given)}. Give its 'role' and 'content'.")
    others = {key: x for key, x in given.items() if key not in ("role", "from", "value")}
    speaks = speaker.strip().lower()
    message = {"role": ROLES.get(speaks, speaker), **others}
    if "value" in given and given.get("content") is None:
        message["content"] = given["value"]
    if speaks == "function_call":
        calls = _from_json(message.get("content"), f"The function_call in message {number}")
        message |= {"content": "", "function_call": calls}
    if "function_call" in message:
        calls = message.pop("function_call")
        if calls:
            calls = calls if isinstance(calls, list) else [calls]
            message["tool_calls"] = [_as_function(call) for call in calls]
        elif calls is None and message["role"] == "user":  # This null shows that Arrow was here.
            message.setdefault("tool_calls", None)
    _set_weight(message, number)
    return [_checked(part, number) for part in _without_tool_parts(message)]


def _set_weight(message: Message, number: int) -> None:
    for name in _WEIGHTS:
        if not values.is_missing(value := message.pop(name, None)):
            flag = value
            if value not in (0, 1):
                flag = {"0": 0, "1": 1}.get(str(value), values.as_flag(value))
            if flag is None:
                raise InputError(f"The {name} of message {number} is {brief(value)}. Give 0 or 1.")
            message["weight"] = int(flag and message.get("weight") != 0)


def _without_tool_parts(message: Message) -> Iterator[Message]:
    """Anthropic's parts for a tool's use and result become a call and a message of its own."""
    content = message.get("content")
    parts = content if isinstance(content, list) and message["role"] != "tool" else []
    kinds = [part.get("type") if isinstance(part, dict) else None for part in parts]
    if "tool_use" not in kinds and "tool_result" not in kinds:
        yield message
        return
    calls = []
    rest = []
    for kind, part in zip(kinds, parts, strict=True):
        if kind == "tool_result":
            result = {"tool_call_id": part.get("tool_use_id"), "content": part.get("content") or ""}
            yield {"role": "tool", **result}
        elif kind == "tool_use":
            function = {"name": part.get("name"), "arguments": part.get("input") or {}}
            calls.append({"id": part.get("id"), "type": "function", "function": function})
        else:
            rest.append(part)
    if calls or rest:
        yield message | {"content": rest or ""} | ({"tool_calls": calls} if calls else {})


def _checked(message: Message, number: int) -> Message:
    content = message.get("content")
    calls = message.get("tool_calls") or []
    is_tool = message["role"] == "tool"  # A tool's content may be any JSON.
    parts = content if isinstance(content, list) else []
    for part in parts:
        if isinstance(part, dict):
            kind = str(part.get("type") or next((x for x in MEDIA_NAMES if x in part), "text"))
            if kind not in TEXT_PARTS and (not is_tool or kind.startswith(MEDIA_NAMES)):
                raise not_text(f"Message {number}", f"a part of type {kind!r}")
        elif not is_tool:
            raise InputError(f"A part of message {number} is {described(part)}. Give its 'type'.")
    for name in MEDIA_NAMES:
        if message.get(name):
            raise not_text(f"Message {number}", repr(name))
    if not isinstance(content, str | list | None) and not is_tool:
        raise InputError(f"The content of message {number} is {described(content)}. Give text.")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise InputError(f"The tool_calls of message {number} are {described(calls)}. Give a list.")
    for call in calls:
        arguments = function_of(call).get("arguments")
        if isinstance(arguments, str) and values.may_be_too_deep(arguments):
            with suppress(json.JSONDecodeError):  # A template may write any string as it is.
                _parsed(arguments)
    return message


def function_of(call: Any) -> dict[str, Any]:
    """What a call or a tool has inside OpenAI's wrapper, if it has that wrapper."""
    function = call.get("function", call) if isinstance(call, dict) else None
    return function if isinstance(function, dict) else {}


def not_text(where: str, what: str) -> InputError:
    return InputError(f"{where} has {what}. Only text is handled: remove images, audio and video.")


def as_tools(value: Any) -> list[Any] | None:
    """A record's tools as transformers takes them; None if it has none."""
    tools = _from_json(value, "The list of tools") if value else None
    if tools and not isinstance(tools, list):
        raise InputError(f"The tools are {brief(tools)}. Give a list of JSON schemas.")
    return [_as_function(tool) for tool in tools] if tools else None


def _as_function(value: Any) -> Any:
    """A bare call or schema gets OpenAI's wrapper. Anthropic's `input_schema` is `parameters`."""
    if not isinstance(value, dict) or "name" not in value or value.keys() & {"type", "function"}:
        return value
    function = {("parameters" if key == "input_schema" else key): x for key, x in value.items()}
    return {"type": "function", "function": function}


def _from_json(value: Any, name: str) -> Any:
    if not isinstance(value, str):
        values.check_depth(value)
        return value
    try:
        return _parsed(value)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({error}). Correct it.") from None


def _parsed(spelled: str) -> Any:
    try:
        value = json.loads(spelled)
    except RecursionError:
        raise InputError(values.TOO_DEEP) from None
    if values.may_be_too_deep(spelled):
        values.check_depth(value)
    return value
