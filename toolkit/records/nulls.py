"""Telling the nulls that Arrow filled into a chat from those that its author wrote.

Arrow gives each object of a column the keys of all the others, with null for a value. A null among
a message's own keys means nothing, whoever put it there. In a call's arguments or a tool's result
it is data, so there it goes only if the chat is known to have been stored that way.
"""

from collections.abc import Sequence
from typing import Any

from toolkit.core.example import FilledArguments, WrittenArguments
from toolkit.core.types import Message
from toolkit.records.messages import TEXT_PARTS, function_of


def without_filled_nulls(
    messages: Sequence[Message], tools: Sequence[Any] | None
) -> tuple[list[Message], Any]:
    """The messages and the tools, with only the nulls that mean something.

    >>> call = {"role": "assistant", "tool_calls": [{"id": None, "arguments": {"day": None}}]}
    >>> without_filled_nulls([call], None)[0][0]["tool_calls"]
    [{'arguments': {'day': None}}]
    >>> without_filled_nulls([call, {"role": "user", "tool_calls": None}], None)[0][0]["tool_calls"]
    [{'arguments': {}}]
    """
    schemas = {str(function_of(tool).get("name")): _parameters(tool) for tool in tools or ()}
    is_filled = _shows_filling(messages, list(schemas.values()))

    def bare_call(call: dict[str, Any]) -> dict[str, Any]:
        bare: dict[str, Any] = _without_nulls(call)
        function = function_of(call)
        arguments = function.get("arguments")
        if not isinstance(arguments, dict):
            return bare
        was_filled = is_filled or isinstance(arguments, FilledArguments)
        if was_filled and not isinstance(arguments, WrittenArguments):
            required = schemas.get(str(function.get("name")), {}).get("required")
            arguments = _without_nulls(arguments, required if isinstance(required, list) else ())
        function_of(bare)["arguments"] = arguments
        return bare

    def bare_message(message: Message) -> Message:
        bare: Message = _without_nulls(message, kept=["content"])
        if message.get("tool_calls"):
            bare["tool_calls"] = [bare_call(call) for call in message["tool_calls"]]
        if message["role"] in ("tool", "ipython") and _is_data(message.get("content")):
            bare["content"] = message["content"]
        return bare

    return [bare_message(message) for message in messages], _without_nulls(tools, of_schema=True)


def _shows_filling(messages: Sequence[Message], schemas: Sequence[dict[str, Any]]) -> bool:
    """A row that comes as a plain dictionary shows it by nulls that nobody would write."""
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    arguments = [function_of(call).get("arguments") for call in calls]
    if len({frozenset(each) for each in arguments if isinstance(each, dict)}) > 1:
        return False  # Arrow would have given them all the same keys.
    for schema in schemas:
        properties = schema.get("properties")
        if isinstance(properties, dict) and None in properties.values():
            return True
    return any(_has_empty_call(message) for message in messages if message["role"] == "user")


def _has_empty_call(message: Message) -> bool:
    """Whether it has a null where other messages have a call, in OpenAI's form or Anthropic's."""
    if "tool_calls" in message:
        return message["tool_calls"] is None
    content = message.get("content")
    return isinstance(content, list) and any(part.get("input", {}) is None for part in content)


def _parameters(tool: Any) -> dict[str, Any]:
    parameters = function_of(tool).get("parameters")
    return parameters if isinstance(parameters, dict) else {}


def _is_data(content: Any) -> bool:
    """Whether a tool's result is an object or a list of its own, and not parts of a text."""
    if isinstance(content, list):
        return not all(isinstance(x, dict) and x.get("type") in TEXT_PARTS for x in content)
    return isinstance(content, dict)


def _without_nulls(value: Any, kept: Sequence[str] = (), of_schema: bool = False) -> Any:
    """A copy with no null under any key, but for the `kept` at its top and a schema's `default`."""
    if isinstance(value, list):
        return [_without_nulls(item, of_schema=of_schema) for item in value]
    if not isinstance(value, dict):
        return value
    if of_schema and (value.get("type") or "anyOf" in value):
        kept = ["default"]
    return {
        key: item if type(item) is str else _without_nulls(item, of_schema=of_schema)
        for key, item in value.items()
        if item is not None or key in kept
    }
