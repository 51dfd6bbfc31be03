"""From examples to prompts, and on to tokens that each hold only public or only secret text."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from toolkit.core.arguments import as_list, checked_spans, given_or_own, is_listlike, texts_of
from toolkit.core.errors import InputError
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span
from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.core.types import Message
from toolkit.records.messages import as_answer
from toolkit.records.transform_input import one_or_many
from toolkit.reports.calls import Call
from toolkit.tokens.batch import SECRET, Column
from toolkit.tokens.chats.passages import Passage, rewritten
from toolkit.tokens.chats.template import Template, Tools
from toolkit.tokens.chats.turns import Transcript, joined, transcribe
from toolkit.tokens.cutting import cutter_for
from toolkit.tokens.offsets import tokenize_ids
from toolkit.tokens.probe import Probe
from toolkit.transforms.privacy_markers import (
    Markers,
    Prompt,
    checked_markers,
    from_markers,
    from_spans,
    split_at_markers,
    with_markers,
)


def listed_prompts(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    items, single = one_or_many(arguments["prompts"], "prompts")
    if single and is_listlike(arguments["completions"]):  # one prompt's answer may be in a list
        listed = as_list(arguments["completions"], "completions")
        arguments["completions"] = listed[0] if len(listed) == 1 else listed
    return items, single


def read_prompts(
    template: Template,
    examples: Sequence[Example],
    spans: Any,
    completions: Any,
    tools: Any,
    markers: Markers,
    generation: bool,
) -> list[Prompt]:
    texts = texts_of([x if x.messages is None else "" for x in examples])
    rows, own_tools = given_or_own(spans, examples, "spans"), given_or_own(tools, examples, "tools")
    answers = given_or_own(completions, examples, "completion")
    for number, example in enumerate(examples):
        _check_shape(example, rows[number], own_tools[number], number)
    listed = [
        [] if row is None else as_list(row, f"spans of example {number}", "(start, end) pairs")
        for number, row in enumerate(rows)
    ]
    checked = checked_spans(listed, lengths_of(texts), "span", "character").tolist()
    prompts = []
    for number, (example, text, answer) in enumerate(zip(examples, texts, answers, strict=True)):
        if example.messages is not None:
            messages = [*map(dict, example.messages), *_as_turn(answer, number)]
            own = template.with_options(example.template_options)
            prompts.append(
                from_chat(own, messages, own_tools[number] or None, markers, generation, number)
            )
            continue
        has_spans = rows[number] is not None and (
            listed[number] or not _is_empty_label(example, rows[number])
        )
        prompt = from_spans(text, checked[number]) if has_spans else from_markers(text, markers)
        if answer is not None:
            chat = joined(template.tokenizer, text, answer, f"Example {number}")
            prompt = replace(
                prompt.followed_by(from_markers(chat.text[len(text) :], markers)), chat=chat
            )
        prompts.append(prompt)
    missing = [not prompt.has_completion for prompt in prompts]
    if any(missing) and not all(missing):
        raise InputError(
            f"Example {missing.index(True)} has no completion, but others have. Give each one."
        )
    return prompts


def _is_empty_label(example: Example, spans: Any) -> bool:
    """doccano's `label: []` may as well be a class, so markers still count."""
    is_own = spans is example.spans and example.origin is not None
    return is_own and ("spans", "label") in example.origin.fields  # type: ignore[union-attr]


def _check_shape(example: Example, spans: Any, tools: Any, number: int) -> None:
    if example.rejected is not None:
        raise InputError(
            f"Example {number} is a preference record, and a private prompt has one answer. Give "
            "each of its two chats by itself."
        )
    if example.messages is not None and spans is not None:
        raise InputError(
            f"Example {number} is a chat, where a span could count the characters of any message. "
            "Put markers in the messages, and leave spans out."
        )
    if example.messages is None and tools:
        raise InputError(f"Example {number} is plain text, with no place for tools. Give a chat.")


def _as_turn(completion: Any, number: int) -> list[Message]:
    answer = [] if completion is None else as_answer(completion)
    if completion is not None and [message["role"] for message in answer] != ["assistant"]:
        raise InputError(
            f"The completion of example {number} is not one assistant's turn. Give a text or one "
            "message, and put all that comes before it in the prompt."
        )
    return answer


def tokenize_apart(
    probe: Probe, prompts: Sequence[Prompt], *, with_offsets: bool = False
) -> tuple[Ragged, dict[str, Column], Ragged | None]:
    """Each prompt's ids, flags on those of secrets and completions, and perhaps their offsets.

    A token's piece decides, so sensitivity never rests on offsets.
    """
    cutter = cutter_for(probe, "".join([prompt.text for prompt in prompts]))
    flags = [prompt.secret_pieces() for prompt in prompts]
    groups = [
        cutter.as_written(prompt.pieces(), secret) if prompt.absorbs else prompt.pieces()
        for prompt, secret in zip(prompts, flags, strict=True)
    ]
    pieces, offsets = cutter.tokenize(groups, with_offsets=with_offsets)
    secret = np.array([flag for row in flags for flag in row], bool)
    bounds = running_total(lengths_of(groups))
    own = Ragged(pieces.values, pieces.bounds[bounds])
    columns = {SECRET: Column(own.like(np.repeat(secret, pieces.lengths)), False, "sensitive")}
    if prompts and prompts[0].has_completion:
        answered = [cut >= (x.answer_start or 0) for x in prompts for cut in (-1, *x.cuts)]
        columns["completion"] = Column(
            own.like(np.repeat(answered, pieces.lengths)), False, "accent"
        )
    return own, columns, None if offsets is None else own.like(offsets)


def token_chars(probe: Probe, prompt: Prompt) -> np.ndarray:
    """The characters of each token, for showing it."""
    _, _, offsets = tokenize_apart(probe, [prompt], with_offsets=True)
    assert offsets is not None
    return offsets.values


def differing_tokens(probe: Probe, prompts: Sequence[Prompt], ids: Ragged) -> Iterator[Finding]:
    if probe.is_random:  # then the plain text has no tokens of its own to differ from
        return
    examples = [example for example, prompt in enumerate(prompts) if prompt.cuts]
    plain = tokenize_ids(probe, [prompts[example].text for example in examples])
    for row, example in enumerate(examples):
        ours, theirs = ids[example], plain[row]
        if np.array_equal(ours, theirs):
            continue
        shared = min(len(ours), len(theirs))
        first = int(np.append(ours[:shared] != theirs[:shared], True).argmax())
        cut, whole = (" ".join(probe.labels(x.tolist())[first : first + 3]) for x in (ours, theirs))
        edge = "a secret's edge" + " or before the completion" * prompts[example].has_completion
        message = (
            f"Cutting at {edge} gives “{cut} …” where the plain text has “{whole} …”. "
            "The mask is right, but the model may know these tokens less well."
        )
        chars = token_chars(probe, prompts[example])[first : first + 3]
        span = (int(chars[0, 0]), int(chars[-1, 1])) if len(chars) else None
        yield Finding("tokens_differ", "info", message, Place(example, span))


def with_secret(call: Call, number: int, prompt: Prompt, span: Span) -> Call:
    """The call with one more secret, written the way that its others are."""
    chat, markers = prompt.chat, call.arguments["markers"]
    # A plain completion's stop token is not its text.
    stop = 0 if chat is None or prompt.is_rendered else chat.turns[0].end - chat.turns[0].stop_start
    size = len(prompt.text) - stop
    start, end = checked_spans([[span]], [size], "span", "character", number).values[0].tolist()
    secrets, edge = [*prompt.secrets, (start, end)], prompt.answer_start or size * (chat is None)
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
        in_prompt = [(start, min(end, edge))] * (start < edge)
        if rows["spans"][number] is not None:
            rows["spans"][number] = [*rows["spans"][number], *in_prompt]
        elif getattr(given, "spans", None) is not None and prompt.text.startswith(given.text):
            fields = {"spans": [*given.spans, *in_prompt], "span_labels": None}
        else:
            fields = {"text": with_markers(prompt.text, secrets, markers, (0, edge)), "spans": None}
        if prompt.has_completion:
            answer = with_markers(prompt.text, secrets, markers, (edge, size))
            if rows["completions"][number] is None:
                fields["completion"] = answer
            else:
                rows["completions"][number] = answer
    if isinstance(given, Example):
        rows["prompts"][number] = replace(given, **fields)
    else:
        rows["prompts"][number] = fields.get("messages", fields.get("text", given))
    return call.with_arguments(**{k: x for k, x in rows.items() if call.arguments[k] is not None})


def restated(value: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> Any:
    """Edited prompts with other markers in place of the old ones, so that they stay secret."""
    if isinstance(value, str):
        swap = dict(zip(old["markers"], checked_markers(new["markers"]), strict=True))
        return "".join(swap.get(part, part) for part in split_at_markers(value, old["markers"]))
    if isinstance(value, Example):
        names = ("messages", "completion", *["text"] * (value.spans is None))
        return replace(value, **{x: restated(getattr(value, x), old, new) for x in names})
    if isinstance(value, dict):
        return {key: restated(item, old, new) for key, item in value.items()}
    return [restated(item, old, new) for item in value] if isinstance(value, list) else value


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
