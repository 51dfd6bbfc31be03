"""Messages in the form that their template reads. Other trainers make none of these repairs."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

from toolkit.core.types import Message
from toolkit.records.messages import function_of
from toolkit.records.nulls import without_filled_nulls
from toolkit.tokens.chats.passages import REASONING
from toolkit.tokens.chats.template import Refusal, Template, Tools


class Repaired(NamedTuple):
    """A chat, its text unless the template refuses it, and a phrase for each repair."""

    messages: Sequence[Message]
    tools: Tools
    text: str | None
    repairs: tuple[str, ...] = ()


class Repair(NamedTuple):
    phrase: str
    change: Callable[[Message], Message]
    is_spoilt: Callable[[Sequence[Message], str], bool]  # whether the rendered text needs it


def repaired(
    template: Template, messages: Sequence[Message], tools: Tools, prompting: bool = False
) -> Repaired:
    """The chat with the fewest repairs after which the template writes all of it plainly."""

    def rendered(chat: Sequence[Message], schemas: Tools) -> str | None:
        with suppress(Refusal):
            return template.render(chat, schemas, prompting) if template and chat else None
        return None

    best = Repaired(messages, tools, rendered(messages, tools))
    if not tools and all(len(x) == 2 and type(x.get("content")) is str for x in messages):
        return best
    bare = without_filled_nulls(messages, tools)
    if bare != (messages, tools):
        text = rendered(*bare)
        best = Repaired(*bare, text, () if text == best.text else (_NULLS,))
    start = best
    useful = [x for x in _REPAIRS if list(map(x.change, start.messages)) != start.messages]

    def faults(chat: Repaired) -> int:
        if (text := chat.text) is None:
            return len(useful) + 1
        return sum(repair.is_spoilt(chat.messages, text) for repair in useful)

    for chosen in (x for size in range(len(useful)) for x in combinations(useful, size + 1)):
        if not faults(best):
            break
        changed = start.messages
        for repair in chosen:
            changed = list(map(repair.change, changed))
        phrases = (*start.repairs, *(repair.phrase for repair in chosen))
        tried = Repaired(changed, start.tools, rendered(changed, start.tools), phrases)
        if tried.text != best.text and faults(tried) < faults(best):
            best = tried
    return best


def _with_content(message: Message) -> Message:
    return message | {"content": ""} if message.get("content") is None else message


def _prints_none(messages: Sequence[Message], text: str) -> bool:
    return text.count("None") > str(list(map(_with_content, messages))).count("None")


def _parts(message: Message) -> list[tuple[str, str]]:
    """The type and text of each part, if the content is a list of such."""
    content = message.get("content")
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        return []
    parts = [(str(x.get("type")), x.get("text", x.get(str(x.get("type"))))) for x in content]
    return parts if all(isinstance(text, str) for _, text in parts) else []


def _with_parts_joined(message: Message) -> Message:
    if not (parts := _parts(message)):
        return message
    said = "\n".join(text for kind, text in parts if kind not in REASONING)
    thought = "\n".join(text for kind, text in parts if kind in REASONING)
    joined = message | {"content": said}
    return joined | dict.fromkeys(REASONING, thought) if thought else joined


def _spoils_parts(messages: Sequence[Message], text: str) -> bool:
    for message in messages:
        if parts := _parts(message):
            listed = repr(message["content"]), json.dumps(message["content"], ensure_ascii=False)
            is_lost = any(x.strip() not in text for kind, x in parts if kind not in REASONING)
            if is_lost or any(spelled in text for spelled in listed):
                return True
    return False


def _json_arguments(message: Message) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each call whose arguments are a JSON string: its number, that string, and what it holds."""
    for number, call in enumerate(message.get("tool_calls") or ()):
        text = function_of(call).get("arguments")
        if isinstance(text, str):
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(text), dict):
                    yield number, text, parsed


def _with_arguments_parsed(message: Message) -> Message:
    calls = list(message.get("tool_calls") or ())
    for number, _, parsed in _json_arguments(message):
        call = calls[number]
        if "function" in call:
            calls[number] = call | {"function": call["function"] | {"arguments": parsed}}
        else:
            calls[number] = call | {"arguments": parsed}
    return message | {"tool_calls": calls} if calls else message


def _spoils_arguments(messages: Sequence[Message], text: str) -> bool:
    return any(
        json.dumps(spelled, ensure_ascii=False) in text or spelled.strip() not in text
        for message in messages
        for _, spelled, _ in _json_arguments(message)
    )


_NULLS = "the nulls in its messages or tools, as Parquet and data sets fill in, were left out"
_REPAIRS = (
    Repair("a content of null was made empty text", _with_content, _prints_none),
    Repair("the parts of a message were joined into one text", _with_parts_joined, _spoils_parts),
    Repair(
        "a call's arguments were parsed from their JSON string",
        _with_arguments_parsed,
        _spoils_arguments,
    ),
)
