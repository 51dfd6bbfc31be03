"""From the prompts of a call to tokens, cut so that no token holds both public and secret text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.core.arguments import as_batch, as_list, checked_spans, for_each, is_listlike, texts_of
from toolkit.core.errors import InputError
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span
from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.reports.calls import Call
from toolkit.tokens.batch import Column
from toolkit.tokens.chats.template import Template
from toolkit.tokens.cutting import cutter_for
from toolkit.tokens.offsets import tokenize_ids
from toolkit.tokens.probe import Probe
from toolkit.transforms.chats.reading import as_example, joined, listed_chats, with_tools
from toolkit.transforms.privacy.chats import from_chat, with_chat_secret
from toolkit.transforms.privacy.findings import record_findings
from toolkit.transforms.privacy.markers import (
    Markers,
    Prompt,
    from_markers,
    from_spans,
    with_markers,
)

_NO_CHAT = Example()


def read_prompts(
    template: Template,
    prompts: Any,
    per_example: Mapping[str, Any],
    markers: Markers,
    generation: bool,
) -> tuple[dict[str, Any], list[Prompt]]:
    """The prompts, spans and completions as plain arguments, and what they say.

    A record whose markers or spans would be ignored stays a record, so its call still says so.
    """
    items, single = listed_chats(prompts) if _is_chat(prompts) else as_batch(prompts, "prompts")
    chats = with_tools([_as_chat(item, n) for n, item in enumerate(items)], per_example["tools"])
    plain = [
        chat.text or "" if _is_chat(item) else item for item, chat in zip(items, chats, strict=True)
    ]
    texts = texts_of(plain)
    rows, asked = (for_each(each, single, "spans", per_example["spans"]) for each in (items, texts))
    completions = _completions(items, chats, single, per_example["completions"])
    listed = [
        [] if row is None else as_list(row, f"spans of example {example}", "(start, end) pairs")
        for example, row in enumerate(rows)
    ]
    for example, chat in enumerate(chats):
        if chat.messages is not None and rows[example] is not None:
            raise InputError(
                f"Example {example} is a chat, where a span could count the characters of any "
                "message. Put markers in the messages, and leave spans out."
            )
        if chat.tools and chat.messages is None:
            raise InputError(
                f"Example {example} is plain text, with no place for tools. Give a chat."
            )
    checked = checked_spans(listed, lengths_of(texts), "span", "character").tolist()

    given: list[Any] = []
    read = []
    for example, (text, chat, answer) in enumerate(zip(texts, chats, completions, strict=True)):
        if chat.messages is not None:
            read.append(from_chat(template, chat, answer, markers, generation, example))
            given.append(chat if chat.tools else chat.messages)
            continue
        origin = getattr(items[example], "origin", None)
        if origin and ("spans", "label") in origin.fields and not listed[example]:
            rows[example] = asked[example]  # an empty label may be a class, so markers still count
        if rows[example] is None:
            prompt = from_markers(text, markers)
        else:
            rows[example] = [tuple(span) for span in checked[example]]
            prompt = from_spans(text, rows[example])
        given.append(text)
        if isinstance(item := items[example], Example) and asked[example] is None:
            record = Example(text=text, spans=rows[example], origin=item.origin)
            if any(record_findings(record, prompt, markers, example)):
                given[-1], rows[example] = record, None
        if answer is not None:
            ended = joined(template.tokenizer, "", answer, f"Example {example}").text
            prompt = prompt.followed_by(from_markers(ended, markers).text)
        read.append(prompt)
    others = {"spans": rows, "completions": completions}
    arguments = {name: x if any(y is not None for y in x) else None for name, x in others.items()}
    return {"prompts": given, **arguments}, read


def _is_chat(item: Any) -> bool:
    if isinstance(item, Example):
        return item.text is None and item.messages is not None
    return not isinstance(item, str) and (isinstance(item, Mapping) or is_listlike(item))


def _as_chat(item: Any, number: int) -> Example:
    if not _is_chat(item):
        return _NO_CHAT
    if (chat := as_example(item, number)).rejected is not None:
        raise InputError(
            f"Example {number} is a preference record, and a private prompt has one answer. Give "
            "each of its two chats by itself."
        )
    return chat


def _completions(
    items: Sequence[Any], chats: Sequence[Example], single: bool, given: Any
) -> list[Any]:
    if single and is_listlike(given) and len(listed := as_list(given, "completions")) == 1:
        given = listed[0]
    rows = for_each([None] * len(items), single, "completions", given)
    rows = [chat.completion if row is None else row for row, chat in zip(rows, chats, strict=True)]
    missing = [row is None for row in rows]
    if any(missing) and not all(missing):
        raise InputError(
            f"Example {missing.index(True)} has no completion, but others have. Give each one."
        )
    return rows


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
    columns = {"sensitive": Column(own.like(np.repeat(secret, pieces.lengths)), False, "sensitive")}
    if prompts and prompts[0].has_completion:
        is_last_piece = np.isin(pieces.rows, bounds[1:] - 1)
        columns["completion"] = Column(own.like(is_last_piece), False, "accent")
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


def with_secret(call: Call, example: int, prompt: Prompt, span: Span) -> Call:
    """The call with one more secret, written the way that its others are."""
    size = prompt.cuts[-1] if prompt.has_completion else len(prompt.text)
    rows = [[span] if row == example else [] for row in range(example + 1)]
    start, end = checked_spans(rows, [size] * len(rows), "span", "character")[example][0]
    secrets, markers = [*prompt.secrets, (int(start), int(end))], call.arguments["markers"]
    prompts, spans = list(call.arguments["prompts"]), list(call.arguments["spans"] or [])
    if isinstance(record := prompts[example], Example) and record.spans is not None:
        prompts[example] = replace(record, spans=[*record.spans, secrets[-1]])
        return call.with_arguments(prompts=prompts)
    if spans and spans[example] is not None:
        spans[example] = [*spans[example], secrets[-1]]
        return call.with_arguments(spans=spans)
    if prompt.chat is None:
        prompts[example] = with_markers(prompt.text, secrets, markers, (0, size))
        return call.with_arguments(prompts=prompts)
    count = len(prompt.chat.messages) - prompt.has_completion
    edited = with_chat_secret(prompt, count, secrets[-1], markers, example)
    prompts[example] = replace(record, messages=edited) if isinstance(record, Example) else edited
    return call.with_arguments(prompts=prompts)
