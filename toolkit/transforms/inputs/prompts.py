"""The input of `privacy_masks`: prompts, whose tokens hold only public or only secret text."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.algorithms import privacy
from toolkit.core.arguments import as_list, checked_spans, given_or_own, is_listlike, texts_of
from toolkit.core.errors import InputError
from toolkit.core.example import Example
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged, bounds_of, lengths_of
from toolkit.core.types import Message
from toolkit.records.messages import as_answer
from toolkit.records.transform_input import one_or_many
from toolkit.tokens.batch import SECRET, Column
from toolkit.tokens.chats.passages import Passage
from toolkit.tokens.chats.template import Template, Tools
from toolkit.tokens.chats.turns import Transcript, joined, transcribe
from toolkit.tokens.cutting import cutter_for
from toolkit.tokens.probe import Probe
from toolkit.transforms.inputs.markers import (
    Markers,
    Prompt,
    from_markers,
    from_spans,
    split_at_markers,
)


def listed_prompts(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    items, single = one_or_many(arguments["prompts"], "prompts")
    if single and is_listlike(arguments["completions"]):  # one prompt's answer may be in a list
        listed = as_list(arguments["completions"], "completions")
        arguments["completions"] = listed[0] if len(listed) == 1 else listed
    return items, single


def read_prompts(
    tokenizer: PreTrainedTokenizerBase,
    examples: Sequence[Example],
    spans: Any,
    completions: Any,
    tools: Any,
    markers: Markers,
    generation: bool,
    template_options: Mapping[str, object] | None,
) -> list[Prompt]:
    texts = texts_of([x if x.messages is None else "" for x in examples])
    rows = given_or_own(spans, examples, "spans")
    own_tools = given_or_own(tools, examples, "tools")
    answers = given_or_own(completions, examples, "completion")
    template = None if template_options is None else Template(tokenizer, None, template_options)
    listed = []
    for number, (example, row) in enumerate(zip(examples, rows, strict=True)):
        _check_shape(example, row, own_tools[number], number)
        name = f"spans of example {number}"
        listed.append([] if row is None else as_list(row, name, "(start, end) pairs"))
    if any(listed):
        listed = checked_spans(listed, lengths_of(texts), "span", "character").tolist()

    prompts = []
    for number, (example, text, answer) in enumerate(zip(examples, texts, answers, strict=True)):
        if example.messages is not None:
            if template is None:
                template = Template(tokenizer)
            messages = [*map(dict, example.messages), *_as_turn(answer, number)]
            own = template.with_options(example.template_options)
            prompts.append(
                from_chat(own, messages, own_tools[number] or None, markers, generation, number)
            )
            continue
        if listed[number] or not (rows[number] is None or _is_empty_label(example, rows[number])):
            prompt = from_spans(text, listed[number])
        else:
            prompt = from_markers(text, markers)
        if answer is not None:
            chat = joined(tokenizer, text, answer, f"Example {number}")
            completion = from_markers(chat.text[len(text) :], markers)
            prompt = replace(prompt.followed_by(completion), chat=chat)
        prompts.append(prompt)
    missing = [prompt.answer_start is None for prompt in prompts]
    if any(missing) and not all(missing):
        raise InputError(
            f"Example {missing.index(True)} has no completion, but others have. Give each one."
        )
    return prompts


def _is_empty_label(example: Example, spans: Any) -> bool:
    """doccano's `label: []` may as well be a class, so markers still count."""
    origin = example.origin
    return spans is example.spans and origin is not None and ("spans", "label") in origin.fields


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
    flags = [privacy.secret_pieces(prompt.secrets, prompt.cuts) for prompt in prompts]
    groups = [
        cutter.as_written(prompt.pieces(), secret) if prompt.absorbs else prompt.pieces()
        for prompt, secret in zip(prompts, flags, strict=True)
    ]
    pieces, offsets = cutter.tokenize(groups, with_offsets=with_offsets)
    secret = np.array([flag for row in flags for flag in row], bool)
    own = Ragged(pieces.values, pieces.bounds[bounds_of(groups)])
    columns = {SECRET: Column(own.like(secret.repeat(pieces.lengths)), False, "sensitive")}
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


def from_chat(
    template: Template,
    messages: Sequence[Message],
    tools: Tools,
    markers: Markers,
    generation: bool,
    example: int,
) -> Prompt:
    """A chat that ends with the assistant's turn is a prompt and its completion."""
    where = f"Example {example}"
    is_prompt = not messages or messages[-1]["role"] != "assistant"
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
    marked = []
    unpaired = []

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
