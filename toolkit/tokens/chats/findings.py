"""Findings that a rendered chat can have, whichever transform rendered it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place, Span, place_of
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.borders import Borders, shared
from toolkit.tokens.chats.template import Refusal, Template
from toolkit.tokens.chats.turns import Transcript, Turn


def dropped_content(template: Template, chat: Transcript, row: int) -> Iterator[Finding]:
    """One finding for each kind of thing that the template left out."""
    answers = [n for n, message in enumerate(chat.messages) if message["role"] == "assistant"]
    shown = {(x.message, x.text) for x in chat.passages if x.spans}
    dropped: dict[tuple[Severity, str], dict[int, None]] = {}
    for passage in (x for x in chat.passages if (x.message, x.text) not in shown):
        is_earlier = passage.is_reasoning and [passage.message] != answers[-1:]
        role = chat.messages[passage.message]["role"]
        what = "reasoning" if passage.is_reasoning else f"{role} text"
        dropped.setdefault(("info" if is_earlier else "warning", what), {})[passage.message] = None
    for number in (number for number in answers if chat.messages[number].get("tool_calls")):
        if not _shows_calls(template, chat, number):
            dropped.setdefault(("warning", "tool call"), {})[number] = None
    for (severity, what), numbers in dropped.items():
        first, *others = numbers
        more = f" and {len(others):,} more" * bool(others)
        advice = (
            "Templates do so for earlier turns, which the model does not see again when it serves."
            if severity == "info"
            else "Use a template that writes it, or give it in the form that this one reads."
        )
        message = f"The template left out the {what} of message {first}{more}. {advice}"
        yield Finding("content_dropped", severity, message, Place(row))
    if chat.tools:
        with suppress(Refusal):
            if template.render(chat.messages, None) == chat.text:
                message = (
                    f"The template left out the {counted(len(chat.tools), 'tool')}, so the model "
                    "is not told of any. Use a template that writes tools."
                )
                yield Finding("content_dropped", "warning", message, Place(row))


def _shows_calls(template: Template, chat: Transcript, number: int) -> bool:
    if not Borders(template, chat.tools).writes_calls():
        return False
    written = "".join(chat.text[x.start : x.end] for x in chat.turns if x.message == number)
    calls = (call.get("function", call) for call in chat.messages[number]["tool_calls"])
    return all(str(call.get("name", "")) in written for call in calls if isinstance(call, dict))


def no_stop_token(chat: Transcript, turn: Turn, row: int) -> Iterator[Finding]:
    if turn.stop_start == turn.end:
        message = (
            f"Nothing ends message {turn.message}, so the model does not learn to stop. Use a "
            "template that closes its last turn, or for plain text set tokenizer.eos_token."
        )
        yield Finding("no_stop_token", "warning", message, place_of(row, (turn.start, turn.end)))


def prompt_differs(
    template: Template, chat: Transcript, turn: Turn, row: int, *, is_last: bool
) -> Iterator[Finding]:
    """Only the last turn's whole prompt is rendered, so that time stays linear in the turns."""
    at, served = turn.start, turn.unwritten
    if chat.has_template and is_last and turn.message:
        with suppress(Refusal):
            prompt = template.render(chat.messages[: turn.message], chat.tools, prompting=True)
            if chat.text.startswith(prompt):
                return
            units = template.units.findall(prompt)
            same = shared(units, template.units.findall(chat.text))
            at, served = len("".join(units[:same])), "".join(units[same:])
    if not served:
        return
    probe = template.probe
    ours, theirs = (probe.labels(probe.ids(x[:40]))[:1] for x in (served, chat.text[at:]))
    message = (
        f"The generation prompt for message {turn.message} has “{''.join(ours)}” at character "
        f"{at}, where the training text has “{''.join(theirs)}”. So the model is served another "
        "context than it learns from. Match template_options and the reasoning to how it serves."
    )
    place = place_of(row, (at, min(at + 1, len(chat.text))))
    yield Finding("prompt_differs", "warning" if is_last else "info", message, place)


class RenderedText:
    """Plain texts that a chat template has rendered already, whose special tokens are meant."""

    def __init__(self, tokenizer: object, tokens: TokenBatch) -> None:
        self._template, self._tokens = Template(tokenizer), tokens
        self._is_rendered: Callable[[int], bool] = cache(self._looks_rendered)

    def _looks_rendered(self, row: int) -> bool:
        if not self._template or not (header := Borders(self._template).header(("user",))):
            return False
        return bool(header.core.strip()) and header.core.strip() in self._tokens.texts[row]

    def is_meant(self, row: int, token: int, chars: Span) -> bool:
        if not self._is_rendered(row):
            return False
        tokenizer, written = (
            self._template.tokenizer,
            self._tokens.texts[row][slice(*chars)].strip(),
        )
        known = (tokenizer.bos_token, tokenizer.eos_token)
        return written in known or written in Borders(self._template).sample() + str(
            tokenizer.chat_template
        )

    def findings(self) -> Iterator[Finding]:
        ids, layout = self._tokens.own_ids, self._tokens.layout
        if not (layout.prefix and self._template):
            return
        for row, _ in ids.where((ids.positions == 0) & (ids.values == layout.prefix[-1])):
            if layout.framed[row] and self._is_rendered(row):
                message = (
                    f"The text starts with {self._tokens.probe.pieces(layout.prefix)[-1]} twice. A "
                    "chat template writes that token itself, so tokenize its text with "
                    "add_special_tokens=False, or give the messages to tk.encode_chats."
                )
                first = int(layout.text_begin[row])
                place = Place(row, tokens=(first - 1, first + 1))
                yield Finding("double_bos", "warning", message, place)
