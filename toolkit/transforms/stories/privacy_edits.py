"""The edit of a privacy mask: one more secret, written into the call as its others are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from toolkit.core.arguments import checked_spans
from toolkit.core.errors import InputError
from toolkit.core.example import Example
from toolkit.core.markers import Markers
from toolkit.core.places import Span
from toolkit.core.types import Message
from toolkit.reports.calls import Call
from toolkit.tokens.chats.passages import rewritten
from toolkit.transforms.inputs.markers import (
    Prompt,
    checked_markers,
    from_markers,
    split_at_markers,
    with_markers,
)


def with_secret(call: Call, number: int, prompt: Prompt, span: Span) -> Call:
    """The call with one more secret in the example of that `number`."""
    markers = call.arguments["markers"]
    size = len(prompt.text)
    if prompt.chat is not None and not prompt.is_rendered:  # its stop token is not its text
        size -= prompt.chat.turns[0].end - prompt.chat.turns[0].stop_start
    start, end = checked_spans([[span]], [size], "span", "character", number).values[0].tolist()
    secrets = [*prompt.secrets, (start, end)]
    prompt_end = size if prompt.answer_start is None else prompt.answer_start
    rows = {
        name: list(call.arguments[name] or [None] * len(call.arguments["prompts"]))
        for name in ("prompts", "spans", "completions")
    }
    given = rows["prompts"][number]
    fields: dict[str, Any] = {}
    if prompt.is_rendered:
        fields["messages"] = with_chat_secret(prompt, (start, end), markers, number)
        if rows["completions"][number] is not None:
            rows["completions"][number] = fields["messages"].pop()
    else:
        in_prompt = [(start, min(end, prompt_end))] if start < prompt_end else []
        if rows["spans"][number] is not None:
            rows["spans"][number] = [*rows["spans"][number], *in_prompt]
        elif getattr(given, "spans", None) is not None and prompt.text.startswith(given.text):
            fields = {"spans": [*given.spans, *in_prompt], "span_labels": None}
        else:
            marked = with_markers(prompt.text, secrets, markers, (0, prompt_end))
            fields = {"text": marked, "spans": None}
        if prompt.has_completion:
            answer = with_markers(prompt.text, secrets, markers, (prompt_end, size))
            if rows["completions"][number] is None:
                fields["completion"] = answer
            else:
                rows["completions"][number] = answer
    if isinstance(given, Example):
        rows["prompts"][number] = replace(given, **fields)
    else:
        rows["prompts"][number] = fields.get("messages", fields.get("text", given))
    return call.with_arguments(**{k: x for k, x in rows.items() if call.arguments[k] is not None})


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


def restated(value: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> Any:
    """Edited prompts with other markers in place of the old ones, so that they stay secret."""
    if isinstance(value, str):
        swap = dict(zip(old["markers"], checked_markers(new["markers"]), strict=True))
        return "".join(swap.get(part, part) for part in split_at_markers(value, old["markers"]))
    if isinstance(value, Example):
        names = ["messages", "completion"]
        if value.spans is None:  # else the markers in its text are plain text
            names.append("text")
        return replace(value, **{x: restated(getattr(value, x), old, new) for x in names})
    if isinstance(value, dict):
        return {key: restated(item, old, new) for key, item in value.items()}
    return [restated(item, old, new) for item in value] if isinstance(value, list) else value
