"""The steps of a chat, its name in a list, and its text form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import NONE, Places, Span
from toolkit.reports.panels import Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, runs_of, token_strip, trained_text
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.turns import Transcript, Turn


def chat_steps(tokens: TokenBatch, row: int, chat: Transcript, turns: Sequence[Turn]) -> list[Step]:
    strip = token_strip(tokens, row)
    owners = tokens.row("message_ids", row)
    trained = tokens.row("trained", row)
    roles = [message["role"] for message in chat.messages]
    own = _message_spans(chat)
    rendered = Text(
        "Rendered text; what is not marked is the template's own",
        chat.text,
        Places.of(len(own), row, chars=[span for span, _ in own]),
        ["category"] * len(own),
        [roles[number] for _, number in own],
        is_main=True,
    )
    tones: list[Tone] = ["special" if n == NONE else "category" for n in owners.tolist()]
    by_role = replace(
        strip,
        title="Tokens, with their roles",
        tones=tones,
        notes=["" if n == NONE else roles[n] for n in owners.tolist()],
    )
    stops = [(turn.stop_start, turn.end) for turn in turns if turn.stop_start < turn.end]
    lit = replace(
        strip,
        title="Tokens; those that are not lit have the label -100",
        tones=["accent" if on else "muted" for on in trained.tolist()],
    )
    how = "The chat template writes" if chat.template else "Prompt and completion join into"
    count = int(trained.sum())
    return [
        Step(
            "Messages",
            f"The chat has {counted(len(roles), 'message')}.",
            [_message_table(chat, row, own, owners, trained)],
        ),
        Step(
            "Rendered text",
            f"{how} one text of {counted(len(chat.text), 'character')}.",
            [rendered],
        ),
        Step(
            "Tokens by role",
            f"Of {counted(len(strip), 'token')}, {(owners == NONE).sum():,} are the template's.",
            [rendered, by_role],
        ),
        Step(
            "Trained tokens",
            f"The loss reads {count:,} of {counted(len(strip), 'token')} "
            f"({count / max(len(strip), 1):.0%}). The model learns to write the lit text.",
            [_transcript(chat.text, row, strip, trained, stops, tokens, rendered), lit],
            main=True,
        ),
        padding_step(tokens, row),
    ]


def _message_spans(chat: Transcript) -> list[tuple[Span, int]]:
    """The characters of each message, with its number. An assistant's are its whole turn."""
    spans = [((turn.start, turn.end), turn.message) for turn in chat.turns if turn.start < turn.end]
    for passage in chat.passages:
        if chat.messages[passage.message]["role"] != "assistant":
            spans += [(span, passage.message) for span in passage.spans]
    return sorted(spans)


def _message_table(
    chat: Transcript,
    row: int,
    own: Sequence[tuple[Span, int]],
    owners: np.ndarray,
    trained: np.ndarray,
) -> Table:
    count = len(chat.messages)
    chars = np.zeros((count, 2), np.int64)
    for span, number in own[::-1]:
        chars[number] = span[0], max(span[1], chars[number, 1])
    texts: list[list[str]] = [[] for _ in range(count)]
    for passage in chat.passages:
        texts[passage.message].append(f"({passage.text})" if passage.is_reasoning else passage.text)
    for text, message in zip(texts, chat.messages, strict=True):
        text += [f"calls {call.get('function', call)}" for call in message.get("tool_calls") or ()]
    columns: dict[str, Any] = {
        "#": np.arange(count),
        "role": [message["role"] for message in chat.messages],
        "tokens": np.bincount(owners[owners != NONE], minlength=count),
        "trained": np.bincount(owners[(owners != NONE) & trained], minlength=count),
        "text": [" ".join(parts) for parts in texts],
    }
    return Table("Messages", columns, Places.of(count, row, chars=chars))


def _trained_chars(strip: Strip, trained: np.ndarray) -> list[Span]:
    chars = strip.places.chars
    flags = trained & (chars[:, 0] < chars[:, 1])
    return [(int(chars[a, 0]), int(chars[b - 1, 1])) for a, b in runs_of(flags)]


def _kept_chars(strip: Strip) -> Span:
    """The part of the text that truncation left."""
    kept = strip.places.chars[strip.places.chars[:, 1] > 0]
    if not len(kept):
        return 0, 0
    return int(kept[0, 0]), int(kept[-1, 1])


def _transcript(
    text: str,
    row: int,
    strip: Strip,
    trained: np.ndarray,
    stops: Sequence[Span],
    tokens: TokenBatch,
    rendered: Text,
) -> Text:
    spans: list[tuple[Span, Tone, str]] = [
        (x, "accent", "") for x in _trained_chars(strip, trained)
    ]
    start, end = _kept_chars(strip)
    trained_ends = strip.places.chars[trained, 1]
    for (a, b), role in zip(rendered.places.chars.tolist(), rendered.labels, strict=True):
        is_trained = ((a < trained_ends) & (trained_ends <= b)).any()
        if start <= a and b <= end and not is_trained:
            spans.append(((a, b), "context", role))
    spans += [(stop, "special", "stop") for stop in stops if start <= stop[0] and stop[1] <= end]
    if tokens.layout.kept[row] < tokens.layout.sizes[row]:
        spans += [((a, b), "muted", "cut off") for a, b in ((0, start), (end, len(text))) if a < b]
    places = Places.of(len(spans), row, chars=[span for span, _, _ in spans])
    tones = [tone for _, tone, _ in spans]
    labels = [label for _, _, label in spans]
    return Text("Transcript", text, places, tones, labels, is_main=True)


def chat_name(chat: Transcript, is_rejected: bool) -> str:
    """The start of the user's first message."""
    asked = (x.text for x in chat.passages if chat.messages[x.message]["role"] == "user")
    name = next(asked, chat.text)
    if is_rejected:
        name = f"rejected: {name}"
    return name if len(name) <= 60 else f"{name[:59]}…"


def text_form(tokens: TokenBatch, row: int) -> str:
    """The row as `…assistant↵⟦Four.<|im_end|>⟧`."""
    strip = token_strip(tokens, row)
    start, end = _kept_chars(strip)
    spans = [(a - start, b - start) for a, b in _trained_chars(strip, tokens.row("trained", row))]
    return trained_text(tokens.texts[row][start:end], spans)
