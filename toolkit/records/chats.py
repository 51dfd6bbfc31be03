"""The shapes that chat records come in, and the `Example` fields that each of them gives."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from toolkit.core.arguments import plain
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example, example_of
from toolkit.core.types import Message
from toolkit.records import values
from toolkit.records.messages import as_answer, as_messages, as_tools, holds_messages, is_message

# The parts of a chat record, each with the names that it goes by. A prompt is a record's text.
CHAT_NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "instruction": ("instruction",),
    "question": ("question", "query"),
    "input": ("input", "context"),
    "output": ("output", "response", "answer"),
    "history": ("history",),
    "completion": ("completion",),
    "chosen": ("chosen", "preferred_output"),
    "rejected": ("rejected", "non_preferred_output"),
    "system": ("system",),
    "tools": ("tools", "functions"),
    "template_options": ("chat_template_kwargs", "template_options"),
    "documents": ("documents",),
    "desirable": ("kto_tag", "label"),
}
_ANSWERS = ("completion", "output", "chosen", "rejected")
_SETTINGS = ("system", "tools", "template_options", "documents")  # only a template can use these
_WHITE_SPACE = re.compile(r"\s+")


def chat_parts(present: Collection[str], is_prompt: bool = False) -> list[str]:
    """Which of a record's parts make up a chat; none if they do not.

    >>> chat_parts(["question", "chosen", "rejected", "system"]), chat_parts(["text", "system"])
    (['question', 'chosen', 'rejected', 'system'], [])
    """
    has = set(present)
    answers = [x for x in (["chosen", "rejected"], ["completion"], ["output"]) if has >= set(x)]
    answer = answers[0] if answers else []
    is_open = answer == ["output"]  # beside a text, an output need not be its continuation
    if "messages" in has:
        prompt = ["messages"]
        if is_open:
            answer = []
    elif is_prompt:
        prompt = ["text"]
    elif "instruction" in has and answer:
        prompt = ["instruction", "input", "history"]
    elif "text" in has and answer and not is_open:
        prompt = ["text", "history"]
    elif "text" not in has and (("question" in has and answer) or "chosen" in answer):
        prompt = ["question", "input", "history"]
    else:
        return []
    return [part for part in (*prompt, *answer, *_SETTINGS, "desirable") if part in has]


def read_chat(columns: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """An example's chat fields, and the parts that they were made of.

    `columns` has each part that the record names, with None where its value is missing.
    """
    parts = {name: _from_cell(x, name) for name, x in columns.items() if x is not None}
    if "text" in parts and isinstance(parts.get("messages"), str):  # such as a conversation's id
        del parts["messages"]
    request = parts.get("input")
    if isinstance(request, Mapping) and "messages" in request:  # as in OpenAI's preference files
        parts |= {name: request[name] for name in ("messages", "tools") if name in request}
    is_prompt = holds_messages(parts.get("text"))
    if not set(chat_parts(parts, is_prompt)) & {"messages", *_ANSWERS}:
        parts |= {name: "" for name in _ANSWERS if name in columns and name not in parts}
    used = chat_parts({*parts, *columns.keys() & _SETTINGS}, is_prompt)
    if not used:
        return {}, []
    if "desirable" in used and values.as_flag(parts["desirable"]) is None:
        used.remove("desirable")
    if "documents" in used and not _are_records(parts.get("documents", ())):
        used.remove("documents")
    chat = _chat_fields({name: plain(parts.get(name)) for name in used})
    if isinstance(request, Mapping):
        used.append("input")
    return chat, used


def _from_cell(value: Any, name: str) -> Any:
    """A table holds a list of messages as text, and may hold an answer as a number."""
    if name in _ANSWERS and isinstance(value, Real) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")) and name != "tools":
        with suppress(InputError):
            parsed = values.parse_cell(value, name)
            is_request = isinstance(parsed, dict) and holds_messages(parsed.get("messages"))
            if (
                name in ("history", "template_options", "documents")
                or holds_messages(parsed)
                or (name in _ANSWERS and is_message(parsed))
                or (name == "input" and is_request)
            ):
                return parsed
    return value


def _are_records(value: Any) -> bool:
    return values.is_list(value) and all(isinstance(item, Mapping) for item in value)


def _chat_fields(parts: Mapping[str, Any]) -> dict[str, Any]:
    prompt = _prompt(parts)
    answers = [parts[name] for name in _ANSWERS if name in parts]
    are_strings = all(isinstance(text, str) for text in (prompt, *answers))
    if are_strings and not prompt and len(answers) == 2:
        prompt = common_start(*answers)
        answers = [answer[len(prompt) :] for answer in answers]
    is_undesirable = values.as_flag(parts.get("desirable")) is False
    has_no_answer = "text" in parts and not answers
    fields: dict[str, Any] = {"is_trained": False} if is_undesirable or has_no_answer else {}
    # A setting makes a chat even where it is empty, so that all rows of a table have one shape.
    if are_strings and parts.keys().isdisjoint(_SETTINGS):
        return fields | dict(
            zip(("text", "completion", "rejected"), [prompt, *answers], strict=False)
        )
    if isinstance(prompt, str):
        # An empty prompt stays as a message if it has a column, so that it is reported.
        has_message = bool(prompt) or ("text" in parts and are_strings)
        prompt = [{"role": "user", "content": prompt}] if has_message else []
    chats = [_answered(prompt, as_answer(answer)) for answer in answers] or [prompt]
    if len(chats) == 2:
        same = [a == b for a, b in zip(chats[0][:-1], chats[1][:-1], strict=False)]
        shared = [*same, False].index(False)
        chats = [[*as_context(chat[:shared]), *chat[shared:]] for chat in chats]
    if system := parts.get("system"):
        first = {"role": "system", "content": system}
        chats = [chat if chat[:1] == [first] else [first, *chat] for chat in chats]
    fields |= dict(zip(("messages", "rejected"), chats, strict=False))
    return fields | {"tools": as_tools(parts.get("tools")), "template_options": _options(parts)}


def common_start(chosen: str, rejected: str) -> str:
    """The prompt that two whole texts share, up to the last white space before they part.

    >>> common_start("Q: When? A: At seven.", "Q: When? A: Always.")
    'Q: When? A:'
    """
    size = len(os.path.commonprefix([chosen, rejected]))  # noqa: RUF071 (these are texts, not paths)
    if not (chosen[size : size + 1] + rejected[size : size + 1]).strip():  # both words end here
        return chosen[:size].rstrip()
    return chosen[: max((x.start() for x in _WHITE_SPACE.finditer(chosen, 0, size)), default=0)]


def _prompt(parts: Mapping[str, Any]) -> str | list[Message]:
    """The prompt's messages, or its string where the record is plain text."""
    if "messages" in parts:
        return as_messages(parts["messages"])
    history = parts.get("history") or []
    if not isinstance(history, list) or any(
        not isinstance(x, list) or len(x) != 2 for x in history
    ):
        raise InputError(
            f"The history is {brief(history)}. Give pairs of a question and an answer."
        )
    earlier = as_messages(
        [
            {"role": role, "content": x}
            for pair in history
            for role, x in zip(("user", "assistant"), pair, strict=True)
        ]
    )
    asked = [parts[name] for name in ("text", "instruction", "question", "input") if name in parts]
    if len(asked) == 1 and values.is_list(asked[0]):
        return earlier + as_messages(asked[0])
    if not all(isinstance(text, str) for text in asked):
        raise InputError("The prompt, the instruction or its input is not text. Give strings.")
    text = "\n\n".join(filter(None, asked))
    is_plain = not earlier and ("text" in parts or not text) and "instruction" not in parts
    return text if is_plain else [*earlier, {"role": "user", "content": text}]


def _answered(prompt: list[Message], answer: list[Message]) -> list[Message]:
    """An answer may be a whole chat, which repeats its prompt."""
    said = {str(message.get("content")).strip() for message in answer}
    asked = {str(x.get("content")).strip() for x in prompt if x["role"] != "assistant"}
    is_whole_chat = bool(answer) and answer[0]["role"] in ("system", "user") and asked <= said
    return answer if is_whole_chat else [*as_context(prompt), *answer]


def checked_chat(example: Example) -> Example:
    """An example that was made by hand, with its messages checked and its rejected chat whole."""
    messages = as_messages(example.messages)
    values.check_depth([example.tools, example.template_options])
    rejected = None if example.rejected is None else as_answer(example.rejected)
    if rejected and rejected[0]["role"] == "assistant":
        rejected = [*messages[:-1], *rejected]
    chat = {"messages": messages, "rejected": rejected}
    return example_of(vars(example) | chat)


def as_context(messages: Sequence[Message]) -> list[Message]:
    """The same messages, with no answer among them trained."""
    return [x | {"weight": 0} if x["role"] == "assistant" else x for x in messages]


def _options(parts: Mapping[str, Any]) -> dict[str, Any] | None:
    options = parts.get("template_options") or {}
    if not isinstance(options, dict):
        raise InputError(f"The chat_template_kwargs are {brief(options)}. Give a dictionary.")
    options = options | {"documents": parts.get("documents") or options.get("documents")}
    if any(options.values()):
        values.check_depth(options)
    return {name: value for name, value in options.items() if value is not None} or None
