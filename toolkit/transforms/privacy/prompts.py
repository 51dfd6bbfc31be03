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
from toolkit.tokens.cutting import cutter_for
from toolkit.tokens.offsets import tokenize_ids
from toolkit.tokens.probe import Probe
from toolkit.transforms.privacy.chats import from_chat
from toolkit.transforms.privacy.findings import record_findings
from toolkit.transforms.privacy.markers import (
    Markers,
    Prompt,
    from_markers,
    from_spans,
    with_markers,
)


def read_prompts(
    tokenizer: Any, prompts: Any, spans: Any, markers: Markers, generation: bool
) -> tuple[list[Any], list[Any], list[Prompt]]:
    """For each example: the text or chat as given, its spans or None, and what they say.

    A record whose markers or spans would be ignored stays a record, so its call still says so.
    """
    items, single = as_batch(prompts, "prompts")
    if items and isinstance(items[0], Mapping):
        items, single = [items], True
    chats = [as_list(item, "A chat") if is_listlike(item) else None for item in items]
    chats = [chat if chat and isinstance(chat[0], Mapping) else None for chat in chats]
    texts = texts_of(["" if chat else item for item, chat in zip(items, chats, strict=True)])
    rows, asked = (for_each(each, single, "spans", spans) for each in (items, texts))
    listed = [
        [] if row is None else as_list(row, f"spans of example {example}", "(start, end) pairs")
        for example, row in enumerate(rows)
    ]
    for example, chat in enumerate(chats):
        if chat and rows[example] is not None:
            raise InputError(
                f"Example {example} is a chat, where a span could count the characters of any "
                "message. Put markers in the messages, and leave spans out."
            )
    checked = checked_spans(listed, lengths_of(texts), "span", "character").tolist()

    given: list[Any] = []
    read = []
    for example, (text, chat) in enumerate(zip(texts, chats, strict=True)):
        if chat:
            read.append(from_chat(tokenizer, chat, markers, generation, example))
        elif rows[example] is None:
            read.append(from_markers(text, markers))
        else:
            rows[example] = [tuple(span) for span in checked[example]]
            read.append(from_spans(text, rows[example]))
        given.append([dict(message) for message in chat] if chat else text)
        if isinstance(item := items[example], Example) and asked[example] is None:
            record = Example(text=text, spans=rows[example], origin=item.origin)
            if any(record_findings(record, read[-1], markers, example)):
                given[-1], rows[example] = record, None
    return given, rows, read


def tokenize_apart(
    probe: Probe, prompts: Sequence[Prompt], *, with_offsets: bool = False
) -> tuple[Ragged, Ragged, Ragged | None]:
    """Each prompt's ids, a flag on the sensitive ones, and if asked for, their characters.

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
    own = Ragged(pieces.values, pieces.bounds[running_total(lengths_of(groups))])
    sensitive = own.like(np.repeat(secret, pieces.lengths))
    return own, sensitive, None if offsets is None else own.like(offsets)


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
        message = (
            f"Cutting at a secret's edge gives “{cut} …” where the plain text has “{whole} …”. "
            "The mask is right, but the model may know these tokens less well."
        )
        chars = token_chars(probe, prompts[example])[first : first + 3]
        span = (int(chars[0, 0]), int(chars[-1, 1])) if len(chars) else None
        yield Finding("tokens_differ", "info", message, Place(example, span))


def with_secret(call: Call, example: int, prompt: Prompt, span: Span) -> Call:
    """The call with one more secret, written the way that its others are."""
    rows = [[span] if row == example else [] for row in range(example + 1)]
    start, end = checked_spans(rows, [len(prompt.text)] * len(rows), "span", "character")[example][
        0
    ]
    secrets, markers = [*prompt.secrets, (int(start), int(end))], call.arguments["markers"]
    prompts, spans = list(call.arguments["prompts"]), list(call.arguments["spans"] or [])
    if isinstance(record := prompts[example], Example) and record.spans is not None:
        prompts[example] = replace(record, spans=[*record.spans, secrets[-1]])
        return call.with_arguments(prompts=prompts)
    if spans and spans[example] is not None:
        spans[example] = [*spans[example], secrets[-1]]
        return call.with_arguments(spans=spans)
    if prompt.messages is None:
        prompts[example] = with_markers(prompt.text, secrets, markers, (0, len(prompt.text)))
        return call.with_arguments(prompts=prompts)

    located = [within for within in prompt.messages if within]
    if len(located) < len(prompt.messages) or not any(a <= start and end <= b for a, b in located):
        raise InputError(
            f"Characters {start} to {end} of example {example} do not lie in one message as it "
            "was written. Select text inside a message, or put the markers there yourself."
        )
    edited = []
    for message, within in zip(prompts[example], located, strict=True):
        content = message["content"]
        marked = with_markers(prompt.text, secrets, markers, within)
        edited.append({**message, "content": content.replace(content.strip(), marked, 1)})
    prompts[example] = edited
    return call.with_arguments(prompts=prompts)
