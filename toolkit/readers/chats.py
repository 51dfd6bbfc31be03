"""A record's chat, where it has one. `core.chats` knows the shapes; this finds them in a record."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from toolkit.core.chats import MEDIA_NAMES, chat_fields, chat_parts, is_message, not_text
from toolkit.core.errors import InputError
from toolkit.readers import values

_ANSWERS = ("completion", "output", "chosen", "rejected")


def read_chat(
    found: Mapping[str, Any], given: Mapping[str, Any], record: Mapping[Any, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The example's chat fields, and the parts of `given` that they were made of."""
    parts = {name: _from_cell(value, name) for name, value in given.items()}
    if "text" in parts and isinstance(parts.get("messages"), str):  # such as a conversation's id
        del parts["messages"]
    if not chat_parts(list(parts)):
        if _holds_messages(parts.get("text")):  # a prompt that has no answer yet
            return chat_fields({"messages": parts["text"]}), ["text"]
        parts |= {name: "" for name in _ANSWERS if name in found and name not in parts}
    if not (used := chat_parts(list(parts))):
        return {}, []
    for name in MEDIA_NAMES:
        if (value := record.get(name)) is not None and not (
            values.is_list(value) and not len(value)
        ):
            raise not_text("The record", repr(name))
    return chat_fields({name: parts[name] for name in used}), used


def _from_cell(value: Any, name: str) -> Any:
    """A table holds a list of messages as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")) and name != "tools":
        with suppress(InputError):
            parsed = values.parse_cell(value, name)
            if (
                name == "history"
                or _holds_messages(parsed)
                or (name in _ANSWERS and is_message(parsed))
            ):
                return parsed
    return value


def _holds_messages(value: Any) -> bool:
    return values.is_list(value) and len(value) > 0 and is_message(value[0])
